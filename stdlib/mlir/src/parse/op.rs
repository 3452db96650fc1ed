//! Parses regions and operations: the generic form, and the custom form that most ops share.

use super::cursor::{Cursor, Fault, Parsed};
use super::grammar::{Grammar, Signature, Typing, compatible};
use super::token;
use crate::ir::{Attribute, Attributes, DYNAMIC, Op, Region, ValueId};
use crate::types::Type;
use nom::branch::alt;

const TERMINATORS: &[&str] = &[
    "func.return",
    "stablehlo.return",
    "linalg.yield",
    "scf.yield",
    "scf.condition",
    "scf.reduce.return",
    "tensor.yield",
    "spirv.Return",
    "spirv.ReturnValue",
];

/// An op whose results have no names yet.
#[derive(Default)]
pub struct Draft {
    pub operands: Vec<ValueId>,
    pub results: Vec<Type>,
    pub attributes: Attributes,
    pub regions: Vec<Region>,
}

/// An argument that a custom form declares ahead of its region.
pub type Argument<'a> = (&'a str, Type);

impl<'a> Cursor<'a> {
    pub fn operand(&mut self) -> Parsed<ValueId> {
        let start = self.rest;
        let (name, index) = self.need(token::value_use, "a value such as `%0`")?;
        self.scopes.read(name, index.unwrap_or(0)).map_or_else(
            || {
                self.rest = start;
                let index = index.map_or(String::new(), |index| format!("#{index}"));
                self.fail(format!("`%{name}{index}` is not defined"))
            },
            Ok,
        )
    }

    pub fn value_name(&mut self) -> Parsed<&'a str> {
        self.need(token::marked('%'), "a name such as `%0`")
    }

    /// `%name: type`, with any location.
    pub fn argument(&mut self) -> Parsed<Argument<'a>> {
        let name = self.value_name()?;
        self.expect(":")?;
        let ty = self.ty()?;
        self.skip_location().map(|()| (name, ty))
    }

    /// Checks values against the types that the text states for them, as far as it states any.
    pub fn check_types(&self, line: usize, operands: &[ValueId], stated: &[Type]) -> Parsed<()> {
        let fault = |message| Err(Fault { line, message });
        if stated.len() > operands.len() {
            return fault(format!("there are {} types for {} operands", stated.len(), operands.len()));
        }
        for (position, (&operand, stated)) in operands.iter().zip(stated).enumerate() {
            let actual = &self.scopes.types[operand];
            if !compatible(actual, stated) {
                return fault(format!("operand {} is {actual}, but is used as {stated}", position + 1));
            }
        }
        Ok(())
    }

    /// `(operand types) -> results`, checked against the draft's operands.
    pub fn functional_signature(&mut self, draft: &mut Draft) -> Parsed<()> {
        let line = self.line();
        let (stated, results) = self.function_type()?;
        draft.results = results;
        if stated.len() < draft.operands.len() {
            let message = format!("there are {} types for {} operands", stated.len(), draft.operands.len());
            return Err(Fault { line, message });
        }
        self.check_types(line, &draft.operands, &stated)
    }

    /// `%a, %b : A, B`, or nothing.
    pub fn typed_operands(&mut self) -> Parsed<Vec<ValueId>> {
        if !self.sees("%") {
            return Ok(Vec::new());
        }
        let line = self.line();
        let operands = self.separated(Self::operand)?;
        self.expect(":")?;
        let stated = if self.sees("(") { self.function_type()?.0 } else { self.separated(Self::ty)? };
        self.check_types(line, &operands, &stated).map(|()| operands)
    }

    pub fn region(&mut self, arguments: Vec<Argument<'a>>) -> Parsed<Region> {
        self.expect("{")?;
        self.scopes.enter();
        let mut region = self.nested(|cursor| cursor.block(arguments))?;
        self.scopes.leave(&mut region);
        Ok(region)
    }

    fn block(&mut self, mut arguments: Vec<Argument<'a>>) -> Parsed<Region> {
        if self.take(token::marked('^')).is_some() {
            if self.sees("(") {
                arguments.extend(self.list("(", ")", Self::argument)?);
            }
            self.expect(":")?;
        }
        let mut region = Region::default();
        for (name, ty) in arguments {
            let value = self.scopes.define([ty]);
            region.arguments.push(value.start);
            if !self.scopes.name(name, value) {
                return self.fail(format!("`%{name}` is defined twice"));
            }
        }
        while !self.sees("}") && !self.operation(&mut region)? {}
        if self.sees("^") {
            return self.fail("a region may have only one block: write control flow with `scf`");
        }
        self.expect("}").map(|()| region)
    }

    /// Adds the next op to the region; true if it was the terminator.
    fn operation(&mut self, region: &mut Region) -> Parsed<bool> {
        let line = self.line();
        let names = if self.sees("%") { self.result_names()? } else { Vec::new() };
        let generic = self.sees("\"");
        let name = match self.need(alt((token::word, token::plain_string)), "an operation or `}`")? {
            "return" => "func.return",
            "call" => "func.call",
            name => name,
        };
        if TERMINATORS.contains(&name) && names.is_empty() {
            region.yields = if generic { self.generic_form()?.operands } else { self.terminator()? };
            return self.skip_location().map(|()| true);
        }
        let Some(grammar) = (self.grammar)(name) else {
            return Err(Fault { line, message: format!("unknown op `{}`", name.escape_debug()) });
        };
        let draft = if generic { self.generic_form()? } else { self.custom_form(&grammar, line)? };
        self.skip_location()?;
        let op = self.finish(&grammar, draft, line)?;
        let named = names.iter().fold(0usize, |total, (_, count)| total.saturating_add(*count));
        if !names.is_empty() && named != op.results.len() {
            let message = format!("`{name}` has {} results here, but {named} are named", op.results.len());
            return Err(Fault { line, message });
        }
        let mut next = op.results.start;
        for (name, count) in names {
            if !self.scopes.name(name, next..next + count) {
                return Err(Fault { line, message: format!("`%{name}` is defined twice") });
            }
            next += count;
        }
        region.ops.push(op);
        Ok(false)
    }

    /// Checks a draft's types and numbers its results.
    pub fn finish(&mut self, grammar: &Grammar, draft: Draft, line: usize) -> Parsed<Op> {
        let Draft { operands, results, attributes, regions } = draft;
        let types: Vec<&Type> = operands.iter().map(|&operand| &self.scopes.types[operand]).collect();
        if let Some(objection) = grammar.objection(&types, &results) {
            return Err(Fault { line, message: format!("`{}` {objection}", grammar.name) });
        }
        let results = self.scopes.define(results);
        self.scopes.finish_op();
        let Grammar { name, id, .. } = *grammar;
        Ok(Op { name, id, line, operands, results, attributes, regions, last_uses: Vec::new() })
    }

    fn result_names(&mut self) -> Parsed<Vec<(&'a str, usize)>> {
        let names = self.separated(|cursor| {
            let name = cursor.value_name()?;
            Ok((name, if cursor.eat(":") { cursor.need(token::natural, "a number of results")? } else { 1 }))
        })?;
        self.expect("=").map(|()| names)
    }

    fn terminator(&mut self) -> Parsed<Vec<ValueId>> {
        let condition = if self.sees("(") { self.list("(", ")", Self::operand)? } else { Vec::new() };
        self.optional_dictionary()?;
        Ok([condition, self.typed_operands()?].concat())
    }

    pub fn properties(&mut self) -> Parsed<Attributes> {
        if !self.eat("<") {
            return Ok(Attributes::default());
        }
        let properties = self.dictionary()?;
        self.expect(">").map(|()| properties)
    }

    fn generic_form(&mut self) -> Parsed<Draft> {
        let mut draft = Draft { operands: self.list("(", ")", Self::operand)?, ..Draft::default() };
        draft.attributes = self.properties()?;
        if self.eat("(") {
            draft.regions = self.separated(|cursor| cursor.region(Vec::new()))?;
            self.expect(")")?;
        }
        draft.attributes.extend(self.optional_dictionary()?);
        self.expect(":")?;
        self.functional_signature(&mut draft).map(|()| draft)
    }

    /// Operands, attributes and subscripts in any order, then a colon and types.
    pub fn common_form(&mut self, grammar: &Grammar, mut draft: Draft, line: usize) -> Parsed<Draft> {
        let mut positionals = 0;
        while !self.eat(":") {
            if self.sees("%") {
                draft.operands.push(self.operand()?);
                if self.sees("%") {
                    return self.expected("`,`");
                }
            } else if self.sees("{") && self.sees_region() {
                draft.regions.push(self.region(Vec::new())?);
            } else if self.sees("{") {
                draft.attributes.extend(self.dictionary()?);
            } else if self.sees("<") {
                self.skip_brackets()?;
            } else if !(self.eat(",") || self.eat("(") || self.eat(")") || self.eat_word("into")) {
                self.form_attribute(grammar, &mut draft, &mut positionals)?;
            }
        }
        self.short_signature(grammar, &mut draft, line).map(|()| draft)
    }

    fn sees_region(&self) -> bool {
        self.rest[1..].trim_ascii_start().starts_with('^')
    }

    /// `: [`, as opposed to the colon before an op's types.
    fn sees_labelled_list(&self) -> bool {
        self.rest.strip_prefix(':').is_some_and(|rest| rest.trim_ascii_start().starts_with('['))
    }

    fn form_attribute(&mut self, grammar: &Grammar, draft: &mut Draft, positionals: &mut usize) -> Parsed<()> {
        let start = self.rest;
        if let Some(word) = self.take(token::word) {
            if matches!(word, "fastmath" | "overflow") && self.sees("<") {
                return self.skip_brackets().map(drop);
            }
            if let Some(name) = grammar.keyed(word) {
                let value = match () {
                    () if self.eat("=") || self.eat("(") => self.bare_attribute()?,
                    () if self.sees("[") || (self.sees_labelled_list() && self.eat(":")) => {
                        self.subscripts(&mut draft.operands)?
                    }
                    () => Attribute::Unit,
                };
                draft.attributes.push(name, value);
                return Ok(());
            }
            self.rest = start;
        }
        let value = match grammar.positional(*positionals) {
            _ if !self.sees("[") && grammar.positional(*positionals).is_none() => {
                return self.expected(&format!("an operand of `{}`, or `:` and its types", grammar.name));
            }
            _ if self.sees("[") => self.subscripts(&mut draft.operands)?,
            _ => self.bare_attribute()?,
        };
        draft.attributes.push(grammar.positional(*positionals).unwrap_or("subscripts"), value);
        *positionals += 1;
        Ok(())
    }

    pub fn subscripts(&mut self, operands: &mut Vec<ValueId>) -> Parsed<Attribute> {
        self.mixed_list("[", "]", operands)
    }

    /// A list in which values stand among the numbers; they join the operands.
    pub fn mixed_list(&mut self, open: &str, close: &str, operands: &mut Vec<ValueId>) -> Parsed<Attribute> {
        let items = self.list(open, close, |cursor| {
            if cursor.sees("%") {
                operands.push(cursor.operand()?);
                return Ok(Attribute::Int(DYNAMIC));
            }
            cursor.attribute()
        })?;
        Ok(Attribute::List(items))
    }

    /// What follows the colon of a custom form.
    pub fn short_signature(&mut self, grammar: &Grammar, draft: &mut Draft, line: usize) -> Parsed<()> {
        if self.sees("(") {
            return self.functional_signature(draft);
        }
        let mut given = vec![self.ty()?];
        while self.eat(",") {
            // Some SPIR-V ops put each type after its operand: `%x : f32, %e : i32 -> f32`.
            if self.sees("%") {
                draft.operands.push(self.operand()?);
                self.expect(":")?;
            }
            given.push(self.ty()?);
        }
        let arrow = self.eat("->") || self.eat_word("to") || self.eat_word("into");
        let target = if arrow { Some(self.result_types()?) } else { None };
        let Some(Signature { operands, results }) =
            grammar.typing.signature(given, target, draft.operands.len(), &draft.attributes)
        else {
            return Err(Fault { line, message: format!("these types do not fit `{}`", grammar.name) });
        };
        draft.results = results;
        let stated = if grammar.typing == Typing::Result { &operands[..operands.len().min(1)] } else { &operands };
        self.check_types(line, &draft.operands, stated)
    }
}
