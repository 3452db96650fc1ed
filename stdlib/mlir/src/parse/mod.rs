//! Parses MLIR text, in the custom and the generic form, in one pass: here, modules, aliases and functions.

mod attribute;
mod cursor;
mod custom;
mod dense;
mod grammar;
mod op;
mod scf;
mod scope;
mod token;
mod types;

pub use cursor::{Fault, MAX_NESTING};
pub use grammar::{Grammar, Typing, compatible};

use crate::ir::{Attribute, Attributes, Function, Module, Port, Region};
use crate::types::Type;
use cursor::{Cursor, Parsed};
use nom::Parser;
use nom::branch::alt;
use nom::character::complete::{char, multispace0};
use nom::sequence::separated_pair;
use std::rc::Rc;

/// `grammar` knows every op that may stand inside a function.
pub fn parse(text: &str, grammar: &dyn Fn(&str) -> Option<Grammar>) -> Result<Module, Fault> {
    let mut cursor = Cursor::new(text, grammar);
    if text.starts_with("ML\u{ef}R") || text.starts_with("ML\u{fffd}R") {
        return cursor.fail("this is MLIR bytecode: print it as text first");
    }
    cursor.find_resources();
    while !cursor.rest.is_empty() && !cursor.sees("{-#") {
        if !cursor.alias()? {
            cursor.item()?;
        }
    }
    Ok(cursor.module)
}

impl Cursor<'_> {
    /// Constants name their blobs before the text gives them, one a line, in a section at its end.
    fn find_resources(&mut self) {
        let Some((_, section)) = self.rest.split_once("\n{-#") else { return };
        let name = || alt((token::word, token::plain_string));
        for line in section.lines() {
            let mut entry = separated_pair(name(), (char(':'), multispace0), token::plain_string);
            if let Ok((_, (name, blob))) = entry.parse(line.trim_start()) {
                self.resources.insert(name, blob);
            }
        }
    }

    fn alias(&mut self) -> Parsed<bool> {
        if let Some(name) = self.take(token::marked('#')) {
            self.expect("=")?;
            self.deepest = 0;
            let value = match self.attribute()? {
                Attribute::Shared(value) => value,
                value => Rc::new(value),
            };
            self.attribute_aliases.insert(name, (value, self.deepest));
        } else if let Some(name) = self.take(token::marked('!')) {
            self.expect("=")?;
            self.eat_word("type");
            let ty = self.aliased_type()?;
            self.type_aliases.insert(name, ty);
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    /// Anything that stands directly in a module.
    fn item(&mut self) -> Parsed<()> {
        let (start, line, generic) = (self.rest, self.line(), self.sees("\""));
        match self.need(alt((token::word, token::plain_string)), "a module or a function")? {
            "module" | "builtin.module" | "spirv.module" if generic => {
                self.generic_item(Self::module_body)?;
            }
            "module" | "builtin.module" | "spirv.module" => {
                self.take(token::symbol);
                while !self.sees_word("attributes") && !self.sees("{") {
                    self.bare_attribute()?;
                }
                self.announced_dictionary()?;
                self.module_body()?;
            }
            "func" | "func.func" | "spirv.func" => {
                let function = if generic { self.generic_function(line)? } else { self.function(line)? };
                self.add(function)?;
            }
            "sdy.mesh" | "spirv.EntryPoint" | "spirv.ExecutionMode" if generic => drop(self.generic_item(|_| Ok(()))?),
            "sdy.mesh" => {
                self.need(token::symbol, "the mesh's name")?;
                self.expect("=")?;
                self.skip_brackets()?;
                self.optional_dictionary()?;
            }
            "spirv.EntryPoint" | "spirv.ExecutionMode" => {
                while self.eat(",")
                    || self.take(alt((token::string, token::symbol, token::number.map(String::from)))).is_some()
                {
                }
            }
            "memref.global" => self.global(generic)?,
            name => {
                self.rest = start;
                let known = (self.grammar)(name).is_some();
                let name = name.escape_debug();
                return self.fail(if known {
                    format!("`{name}` must stand in a function")
                } else {
                    format!("unknown op `{name}`")
                });
            }
        }
        self.skip_location()
    }

    fn module_body(&mut self) -> Parsed<()> {
        self.expect("{")?;
        if self.take(token::marked('^')).is_some() {
            self.expect(":")?;
        }
        while !self.eat("}") {
            self.nested(Self::item)?;
        }
        Ok(())
    }

    /// The generic form of an op without operands or results; `body` parses its region.
    fn generic_item(&mut self, body: impl FnOnce(&mut Self) -> Parsed<()>) -> Parsed<Attributes> {
        self.expect("(")?;
        self.expect(")")?;
        let mut attributes = self.properties()?;
        if self.eat("(") {
            body(self)?;
            self.expect(")")?;
        }
        attributes.extend(self.optional_dictionary()?);
        self.expect(":")?;
        self.function_type().map(|_| attributes)
    }

    fn global(&mut self, generic: bool) -> Parsed<()> {
        let (name, is_constant, value) = if generic {
            let attributes = self.generic_item(|_| Ok(()))?;
            let name = attributes.text("sym_name").unwrap_or_default().to_owned();
            (name, attributes.has("constant"), attributes.dense("initial_value").ok().cloned())
        } else {
            self.take(token::string);
            let is_constant = self.eat_word("constant");
            let name = self.need(token::symbol, "the global's name")?;
            self.expect(":")?;
            let ty = self.ty()?;
            let mut value = None;
            if self.eat("=") && !self.eat_word("uninitialized") {
                self.expect_word("dense")?;
                let Some((shape, element)) = ty.shaped().and_then(|ty| Some((ty.static_shape()?, ty.element))) else {
                    return self.fail(format!("a global needs a static shape, not {ty}"));
                };
                let elements = self.skip_brackets()?;
                value = Some(dense::elements(elements, &shape, element).or_else(|message| self.fail(message))?);
            }
            self.optional_dictionary()?;
            (name, is_constant, value)
        };
        // A call has no memory of the one before, so it could not keep what is written to a global.
        self.module.globals.extend(value.filter(|_| is_constant).map(|value| (name, value)));
        Ok(())
    }

    fn port(&mut self, may_have_attributes: bool) -> Parsed<Port> {
        let ty = self.ty()?;
        Ok(Port::new(ty, &if may_have_attributes { self.optional_dictionary()? } else { Attributes::default() }))
    }

    fn function(&mut self, line: usize) -> Parsed<Function> {
        let _ = self.eat_word("public") || self.eat_word("private") || self.eat_word("nested");
        let name = self.need(token::symbol, "the function's name")?;
        let mut arguments = Vec::new();
        let parameters = self.list("(", ")", |cursor| {
            let name = cursor.take(token::marked('%'));
            if name.is_some() {
                cursor.expect(":")?;
            }
            let port = cursor.port(true)?;
            arguments.extend(name.map(|name| (name, port.ty.clone())));
            cursor.skip_location().map(|()| port)
        })?;
        let results = match self.eat("->") {
            true if self.sees("(") => self.list("(", ")", |cursor| cursor.port(true))?,
            true => vec![self.port(false)?],
            false => Vec::new(),
        };
        // SPIR-V's function control, such as "None"; a generic op that follows has a dot in its name.
        self.take(nom::combinator::verify(token::plain_string, |text: &str| !text.contains('.')));
        self.announced_dictionary()?;
        let body = if self.sees("{") && !self.sees("{-#") { Some(self.region(arguments)?) } else { None };
        Ok(Function { name, line, parameters, results, body, types: std::mem::take(&mut self.scopes).types })
    }

    fn generic_function(&mut self, line: usize) -> Parsed<Function> {
        let mut body = Region::default();
        let attributes = self.generic_item(|cursor| cursor.region(Vec::new()).map(|region| body = region))?;
        let (Ok(name), Some(Attribute::Type(Type::Function(inputs, results)))) =
            (attributes.text("sym_name"), attributes.get("function_type"))
        else {
            return Err(Fault { line, message: "a function needs `sym_name` and `function_type`".into() });
        };
        let ports = |types: &[Type], key: &str| {
            let (marks, none) = (attributes.list(key).unwrap_or_default(), Attributes::default());
            let port = |(k, ty): (usize, &Type)| {
                Port::new(ty.clone(), marks.get(k).and_then(Attribute::as_record).unwrap_or(&none))
            };
            types.iter().enumerate().map(port).collect()
        };
        let declared = body.ops.is_empty() && body.arguments.is_empty() && inputs.len() + results.len() > 0;
        Ok(Function {
            name: name.to_owned(),
            line,
            parameters: ports(inputs, "arg_attrs"),
            results: ports(results, "res_attrs"),
            body: (!declared).then_some(body),
            types: std::mem::take(&mut self.scopes).types,
        })
    }

    fn add(&mut self, function: Function) -> Parsed<()> {
        let name = function.name.escape_debug();
        let fault = |message| Err(Fault { line: function.line, message });
        if let Some(body) = &function.body {
            for (role, values, ports) in
                [("takes", &body.arguments, &function.parameters), ("returns", &body.yields, &function.results)]
            {
                let actual: Vec<Type> = values.iter().map(|&value| function.types[value].clone()).collect();
                if actual.len() != ports.len() {
                    return fault(format!("`@{name}` {role} {} values, but declares {}", actual.len(), ports.len()));
                }
                if let Some((ty, port)) = actual.iter().zip(ports).find(|(ty, port)| !compatible(ty, &port.ty)) {
                    return fault(format!("`@{name}` {role} {ty}, but declares {}", port.ty));
                }
            }
        }
        if self.module.by_name.insert(function.name.clone(), self.module.functions.len()).is_some() {
            return fault(format!("`@{name}` is defined twice"));
        }
        self.module.functions.push(function);
        Ok(())
    }
}
