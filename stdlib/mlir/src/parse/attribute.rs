//! Parses attributes, affine maps among them.

use super::cursor::{Cursor, Parsed};
use super::{dense, token};
use crate::affine::{AffineMap, Expression, Operator, Term};
use crate::ir::{Attribute, Attributes};
use crate::types::Container;
use nom::Parser;
use nom::branch::alt;
use std::rc::Rc;

/// The most dimensions, and the most symbols, of an affine map.
const MAX_MAP_INPUTS: usize = 64;

impl<'a> Cursor<'a> {
    /// An attribute as it stands in a dictionary, where a number may have a type.
    pub fn attribute(&mut self) -> Parsed<Attribute> {
        let Some(number) = self.take(token::number) else { return self.bare_attribute() };
        if !self.eat(":") {
            return self.untyped(number);
        }
        // Enumerations and flags are stored in integers of widths that no array has.
        if ["i8", "i16", "ui8", "ui16"].iter().any(|narrow| self.sees_word(narrow)) {
            self.take(token::word);
            return self.untyped(number);
        }
        let ty = self.ty()?;
        let Some(shaped) = ty.shaped().filter(|shaped| shaped.container == Container::Scalar) else {
            return self.fail(format!("a number cannot have the type {ty}: write `dense<{number}>`"));
        };
        let array = dense::elements(number, &[], shaped.element).or_else(|message| self.fail(message))?;
        Ok(Attribute::Dense(array, ty))
    }

    fn untyped(&self, number: &str) -> Parsed<Attribute> {
        match (dense::integer(number).map(i64::try_from), number.parse()) {
            (Some(Ok(value)), _) => Ok(Attribute::Int(value)),
            (_, Ok(value)) => Ok(Attribute::Float(value)),
            _ => self.fail("this number is too large"),
        }
    }

    /// An attribute of a custom form, where a colon after a number starts the op's types.
    pub fn bare_attribute(&mut self) -> Parsed<Attribute> {
        if let Some(number) = self.take(token::number) {
            return self.untyped(number);
        }
        if let Some(text) = self.take(alt((token::string, token::symbol))) {
            return Ok(Attribute::Text(text));
        }
        if let Some(name) = self.take(token::marked('#')) {
            return self.dialect_attribute(name);
        }
        match self.rest.bytes().next() {
            Some(b'[') => return Ok(Attribute::List(self.list("[", "]", Self::attribute)?)),
            Some(b'{') => return Ok(Attribute::Record(self.dictionary()?)),
            Some(b'<') => return Ok(Attribute::Text(self.skip_brackets()?.to_owned())),
            Some(b'(' | b'!') => return Ok(Attribute::Type(self.ty()?)),
            _ => {}
        }
        let start = self.rest;
        Ok(match self.need(token::word, "an attribute")? {
            "true" => Attribute::Bool(true),
            "false" => Attribute::Bool(false),
            "unit" => Attribute::Unit,
            "dense" => self.dense(false)?,
            "dense_resource" => self.dense(true)?,
            "array" => self.number_array()?,
            "affine_map" => {
                self.expect("<")?;
                let map = self.affine_map()?;
                self.expect(">").map(|()| map)?
            }
            "tensor" | "memref" | "vector" => {
                self.rest = start;
                Attribute::Type(self.ty()?)
            }
            "sparse" => return self.fail("sparse constants are not supported: write `dense<…>`"),
            word => {
                if self.sees("<") || word == "loc" {
                    self.skip_brackets()?;
                }
                Attribute::Text(word.to_owned())
            }
        })
    }

    fn fields(&mut self, open: &str, close: &str) -> Parsed<Attributes> {
        let mut fields = Attributes::default();
        self.list(open, close, |cursor| {
            let name = cursor.need(alt((token::word.map(str::to_owned), token::string)), "the name of an attribute")?;
            fields.push(name, if cursor.eat("=") { cursor.attribute()? } else { Attribute::Unit });
            Ok(())
        })?;
        Ok(fields)
    }

    pub fn dictionary(&mut self) -> Parsed<Attributes> {
        self.fields("{", "}")
    }

    pub fn optional_dictionary(&mut self) -> Parsed<Attributes> {
        if self.sees("{") { self.dictionary() } else { Ok(Attributes::default()) }
    }

    /// A dictionary that follows the keyword `attributes`, as it does wherever a region could be mistaken for it.
    pub fn announced_dictionary(&mut self) -> Parsed<Attributes> {
        if self.eat_word("attributes") { self.dictionary() } else { Ok(Attributes::default()) }
    }

    fn dialect_attribute(&mut self, name: &'a str) -> Parsed<Attribute> {
        if !self.sees("<") {
            return match self.attribute_aliases.get(name).cloned() {
                Some((value, depth)) => self.reach(depth).map(|()| Attribute::Shared(value)),
                None if name.contains('.') => Ok(Attribute::Text(name.to_owned())),
                None => self.fail(format!("`#{name}` is not defined")),
            };
        }
        match name {
            "stablehlo.gather" | "stablehlo.scatter" | "stablehlo.dot" => Ok(Attribute::Record(self.fields("<", ">")?)),
            "stablehlo.conv" if self.sees("<raw") => Ok(Attribute::Record(self.fields("<raw", ">")?)),
            "stablehlo.conv" => {
                self.expect("<")?;
                let axes = self.convolution_axes()?;
                self.expect(">").map(|()| axes)
            }
            "complex.number" => {
                let inside = self.skip_brackets()?;
                self.complex_constant(inside.trim_start_matches(":f64").trim_start_matches(":f32"))
            }
            // An enumeration, `#linalg.iterator_type<parallel>` or `#stablehlo<fft_type FFT>`, or else an annotation.
            _ => Ok(Attribute::Text(self.skip_brackets()?.split_whitespace().next_back().unwrap_or("").to_owned())),
        }
    }

    /// `parts` is `real, imaginary`; the type comes next.
    pub fn complex_constant(&mut self, parts: &str) -> Parsed<Attribute> {
        self.expect(":")?;
        let ty = self.ty()?;
        let Some(element) = ty.shaped().map(|shaped| shaped.element).filter(|own| own.dtype().is_complex()) else {
            return self.fail(format!("a complex number cannot have the type {ty}"));
        };
        let array = dense::elements(&format!("({})", parts.replace(": f64", "").replace(": f32", "")), &[], element);
        Ok(Attribute::Dense(array.or_else(|message| self.fail(message))?, ty))
    }

    /// `[b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f]`, as the fields of its raw form.
    pub fn convolution_axes(&mut self) -> Parsed<Attribute> {
        let features = [("b", "batch"), ("f", "feature")];
        let kernel = [("i", "input_feature"), ("o", "output_feature")];
        let mut fields = Attributes::default();
        for (before, operand, roles) in [("", "input", features), ("x", "kernel", kernel), ("->", "output", features)] {
            self.expect(before)?;
            let labels = self.list("[", "]", |cursor| cursor.need(alt((token::word, token::number)), "an axis"))?;
            let labels = &labels[..labels.len().min(sumac_array::shape::MAX_RANK)];
            let find = |label: &str| match labels.iter().position(|&written| written == label) {
                Some(axis) => Ok(axis as i64),
                None => self.fail(format!("the {operand}'s axes lack `{label}`")),
            };
            for (label, role) in roles {
                fields.push(format!("{operand}_{role}_dimension"), Attribute::Int(find(label)?));
            }
            let spatial = (0..labels.len() - 2).map(|axis| find(&axis.to_string())).collect::<Parsed<Vec<_>>>()?;
            fields.push(format!("{operand}_spatial_dimensions"), Attribute::from_ints(spatial));
        }
        Ok(Attribute::Record(fields))
    }

    /// `<i64: 1, 2>`.
    fn number_array(&mut self) -> Parsed<Attribute> {
        self.expect("<")?;
        self.need(token::word, "an element type")?;
        let items = if self.eat(":") { self.nested(|cursor| cursor.separated(Self::bare_attribute))? } else { vec![] };
        self.expect(">").map(|()| Attribute::List(items))
    }

    fn dense(&mut self, resource: bool) -> Parsed<Attribute> {
        let start = self.rest;
        self.expect("<")?;
        let Some((inside, rest)) = self.rest.split_once('>') else { return self.fail("this constant is never closed") };
        self.advance(rest);
        self.expect(":")?;
        let ty = self.ty()?;
        let after = std::mem::replace(&mut self.rest, start);
        let Some((shaped, shape)) = ty.shaped().and_then(|shaped| Some((shaped, shaped.static_shape()?))) else {
            return self.fail(format!("a constant needs a static shape, not {ty}"));
        };
        let element = shaped.element;
        let array = match self.resources.get(inside.trim().trim_matches('"')) {
            // A blob opens with its alignment, in four bytes.
            Some(blob) if resource => dense::from_hex(blob.get(10..).unwrap_or(""), &shape, element),
            _ if resource => Err(format!("the file does not hold the resource `{}`", inside.escape_debug())),
            // SPIR-V lists a matrix column by column.
            _ if ty.is(Container::Matrix) => dense::elements(inside, &[shape[1], shape[0]], element)
                .and_then(|columns| columns.permute(&[1, 0]).map_err(|error| error.to_string())),
            _ => dense::elements(inside, &shape, element),
        };
        let array = array.or_else(|message| self.fail(message))?;
        self.rest = after;
        Ok(Attribute::Dense(array, ty))
    }

    pub fn affine_map(&mut self) -> Parsed<Attribute> {
        let name = |cursor: &mut Self| cursor.need(token::word, "a name");
        let dimensions = self.list("(", ")", name)?;
        let symbols = if self.sees("[") { self.list("[", "]", name)? } else { Vec::new() };
        if dimensions.len().max(symbols.len()) > MAX_MAP_INPUTS {
            return self.fail(format!("an affine map may have at most {MAX_MAP_INPUTS} dimensions"));
        }
        self.expect("->")?;
        let inputs = [&dimensions[..], &symbols[..]].concat();
        let results = self.list("(", ")", |cursor| {
            let mut terms = Vec::new();
            cursor.affine_sum(&inputs, &mut terms).map(|()| Expression(terms))
        })?;
        Ok(Attribute::Map(Rc::new(AffineMap { dimensions: dimensions.len(), symbols: symbols.len(), results })))
    }

    fn affine_sum(&mut self, inputs: &[&str], terms: &mut Vec<Term>) -> Parsed<()> {
        self.affine_product(inputs, terms)?;
        while self.sees("+") || self.sees("-") {
            let negated = !self.eat("+") && self.eat("-");
            self.affine_product(inputs, terms)?;
            if negated {
                terms.extend([Term::Constant(-1), Term::Operator(Operator::Multiply)]);
            }
            terms.push(Term::Operator(Operator::Add));
        }
        Ok(())
    }

    fn affine_product(&mut self, inputs: &[&str], terms: &mut Vec<Term>) -> Parsed<()> {
        self.affine_factor(inputs, terms)?;
        loop {
            let operator = match () {
                () if self.eat("*") => Operator::Multiply,
                () if self.eat_word("floordiv") => Operator::FloorDivide,
                () if self.eat_word("ceildiv") => Operator::CeilDivide,
                () if self.eat_word("mod") => Operator::Modulo,
                () => return Ok(()),
            };
            self.affine_factor(inputs, terms)?;
            terms.push(Term::Operator(operator));
        }
    }

    fn affine_factor(&mut self, inputs: &[&str], terms: &mut Vec<Term>) -> Parsed<()> {
        if self.eat("-") {
            self.nested(|cursor| cursor.affine_factor(inputs, terms))?;
            terms.extend([Term::Constant(-1), Term::Operator(Operator::Multiply)]);
        } else if self.eat("(") {
            self.nested(|cursor| cursor.affine_sum(inputs, terms))?;
            self.expect(")")?;
        } else if let Some(value) = self.take(nom::character::complete::i64) {
            terms.push(Term::Constant(value));
        } else {
            let name = self.need(token::word, "an affine expression")?;
            match inputs.iter().position(|&input| input == name) {
                Some(index) => terms.push(Term::Input(index)),
                None => return self.fail(format!("`{name}` is not a dimension or symbol of this map")),
            }
        }
        Ok(())
    }
}
