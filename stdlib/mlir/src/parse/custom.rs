//! Parses the custom forms that are an op's own: those of StableHLO, linalg and the constants.

use super::cursor::{Cursor, Parsed};
use super::grammar::Grammar;
use super::op::{Argument, Draft};
use super::token;
use crate::ir::{Attribute, Attributes, Region, ValueId};
use crate::types::{Container, Element, Shaped, Type};
use sumac_array::DType;

impl<'a> Cursor<'a> {
    pub fn custom_form(&mut self, grammar: &Grammar, line: usize) -> Parsed<Draft> {
        let mut draft = Draft::default();
        match grammar.name {
            "stablehlo.constant" | "chlo.constant" | "arith.constant" | "complex.constant" | "spirv.Constant" => {
                self.constant(grammar.name, &mut draft)?
            }
            "check.expect_eq_const" | "check.expect_almost_eq_const" => {
                draft.operands.push(self.operand()?);
                self.expect(",")?;
                draft.attributes.push("value", self.attribute()?);
                draft.attributes.extend(self.optional_dictionary()?);
            }
            "stablehlo.reduce" => self.reduce(&mut draft)?,
            "stablehlo.while" => self.stablehlo_while(&mut draft)?,
            "stablehlo.optimization_barrier" if self.eat("()") => {}
            "stablehlo.slice" => return self.slice(&mut draft).and_then(|()| self.common_form(grammar, draft, line)),
            "stablehlo.dot_general" => {
                return self.dot_general(&mut draft).and_then(|()| self.common_form(grammar, draft, line));
            }
            "stablehlo.convolution" | "stablehlo.dynamic_conv" => {
                return self.convolution(&mut draft).and_then(|()| self.common_form(grammar, draft, line));
            }
            "memref.transpose" => {
                draft.operands.push(self.operand()?);
                draft.attributes.push("permutation", self.affine_map()?);
                return self.common_form(grammar, draft, line);
            }
            "affine.apply" | "affine.min" | "affine.max" => self.affine(&mut draft)?,
            "cf.assert" => {
                draft.operands.push(self.operand()?);
                self.expect(",")?;
                draft.attributes.push("msg", self.bare_attribute()?);
            }
            "scf.for" => self.scf_for(&mut draft)?,
            "scf.forall" => self.scf_forall(&mut draft)?,
            "scf.forall.in_parallel" => draft.regions.push(self.region(Vec::new())?),
            "tensor.pack" | "tensor.unpack" | "linalg.pack" | "linalg.unpack" => {
                return self.packing(&mut draft).and_then(|()| self.common_form(grammar, draft, line));
            }
            "scf.while" => self.scf_while(&mut draft)?,
            "scf.parallel" => self.scf_parallel(&mut draft)?,
            "scf.reduce" => self.scf_reduce(&mut draft)?,
            "scf.if" | "scf.index_switch" | "scf.execute_region" => self.scf_branches(grammar.name, &mut draft)?,
            name if name.starts_with("linalg.") && name != "linalg.index" => self.structured(&mut draft, line)?,
            _ => return self.common_form(grammar, draft, line),
        }
        Ok(draft)
    }

    fn constant(&mut self, name: &str, draft: &mut Draft) -> Parsed<()> {
        self.optional_dictionary()?;
        let value = match name {
            "complex.constant" => self.skip_brackets().and_then(|parts| self.complex_constant(parts))?,
            _ => self.attribute()?,
        };
        let ty = match value.resolved() {
            Attribute::Dense(_, ty) => ty.clone(),
            Attribute::Bool(_) => Type::scalar(Element::Number(DType::Bool)),
            Attribute::Int(_) => Type::scalar(Element::Number(DType::I64)),
            Attribute::Float(_) => Type::scalar(Element::Number(DType::F64)),
            Attribute::List(_) if self.sees(":") => Type::Tuple([].into()),
            _ => return self.fail(format!("`{name}` needs a number or `dense<…>`, with its type")),
        };
        draft.results.push(if self.eat(":") { self.ty()? } else { ty });
        draft.attributes.push("value", value);
        Ok(())
    }

    /// The region that applies one op to its arguments, which short forms leave unwritten.
    fn applying(&mut self, name: &str, attributes: Attributes, types: Vec<Type>, result: Type) -> Parsed<Region> {
        let Some(grammar) = (self.grammar)(name) else { return self.fail(format!("unknown op `{name}`")) };
        self.scopes.enter();
        let arguments: Vec<ValueId> = self.scopes.define(types).collect();
        let draft = Draft { operands: arguments.clone(), results: vec![result], attributes, regions: Vec::new() };
        let op = self.finish(&grammar, draft, self.line())?;
        self.scopes.touch(op.results.start);
        let mut region = Region { arguments, yields: vec![op.results.start], ops: vec![op] };
        self.scopes.leave(&mut region);
        Ok(region)
    }

    fn reduce(&mut self, draft: &mut Draft) -> Parsed<()> {
        let pairs = self.separated(|cursor| {
            cursor.expect("(")?;
            let input = cursor.operand()?;
            cursor.expect_word("init")?;
            cursor.expect(":")?;
            let initial = cursor.operand()?;
            cursor.expect(")").map(|()| (input, initial))
        })?;
        draft.operands = pairs.iter().map(|pair| pair.0).chain(pairs.iter().map(|pair| pair.1)).collect();
        let applied = if self.eat_word("applies") { Some(self.need(token::word, "an op")?) } else { None };
        self.expect_word("across")?;
        self.expect_word("dimensions")?;
        self.expect("=")?;
        draft.attributes.push("dimensions", self.bare_attribute()?);
        self.optional_dictionary()?;
        self.expect(":")?;
        self.functional_signature(draft)?;
        let region = if let Some(name) = applied {
            let ty = self.scopes.types[pairs[0].1].clone();
            self.applying(name, Attributes::default(), vec![ty.clone(), ty.clone()], ty)?
        } else {
            self.expect_word("reducer")?;
            let (mut left, mut right) = (Vec::new(), Vec::new());
            while self.eat("(") {
                left.push(self.argument()?);
                self.expect(",")?;
                right.push(self.argument()?);
                self.expect(")")?;
            }
            self.region([left, right].concat())?
        };
        draft.regions.push(region);
        Ok(())
    }

    /// `(%inner = %outer, …)`: the outer values join the operands, and the inner names take their types.
    pub(super) fn carried(&mut self, draft: &mut Draft) -> Parsed<Vec<Argument<'a>>> {
        self.list("(", ")", |cursor| {
            let name = cursor.value_name()?;
            cursor.expect("=")?;
            let initial = cursor.operand()?;
            draft.operands.push(initial);
            Ok((name, cursor.scopes.types[initial].clone()))
        })
    }

    fn stablehlo_while(&mut self, draft: &mut Draft) -> Parsed<()> {
        let arguments = self.carried(draft)?;
        if self.eat(":") {
            let line = self.line();
            draft.results = self.separated(Self::ty)?;
            self.check_types(line, &draft.operands, &draft.results)?;
        }
        self.announced_dictionary()?;
        for keyword in ["cond", "do"] {
            self.expect_word(keyword)?;
            draft.regions.push(self.region(arguments.clone())?);
        }
        Ok(())
    }

    fn slice(&mut self, draft: &mut Draft) -> Parsed<()> {
        draft.operands.push(self.operand()?);
        let ranges = self.list("[", "]", |cursor| {
            let start = cursor.need(nom::character::complete::i64, "a start")?;
            cursor.expect(":")?;
            let limit = cursor.need(nom::character::complete::i64, "a limit")?;
            Ok([
                start,
                limit,
                if cursor.eat(":") { cursor.need(nom::character::complete::i64, "a stride")? } else { 1 },
            ])
        })?;
        for (position, name) in ["start_indices", "limit_indices", "strides"].into_iter().enumerate() {
            draft.attributes.push(name, Attribute::from_ints(ranges.iter().map(|range| range[position])));
        }
        Ok(())
    }

    fn dot_general(&mut self, draft: &mut Draft) -> Parsed<()> {
        draft.operands.push(self.operand()?);
        self.expect(",")?;
        draft.operands.push(self.operand()?);
        let mut axes = Attributes::default();
        for role in ["batching", "contracting"] {
            self.eat(",");
            if self.eat_word(&format!("{role}_dims")) {
                for (before, side) in [("=", "lhs"), ("x", "rhs")] {
                    self.expect(before)?;
                    axes.push(format!("{side}_{role}_dimensions"), self.bare_attribute()?);
                }
            }
        }
        draft.attributes.push("dot_dimension_numbers", Attribute::Record(axes));
        Ok(())
    }

    fn convolution(&mut self, draft: &mut Draft) -> Parsed<()> {
        draft.operands = self.list("(", ")", Self::operand)?;
        self.expect_word("dim_numbers")?;
        self.expect("=")?;
        draft.attributes.push("dimension_numbers", self.convolution_axes()?);
        self.expect(",")?;
        self.expect_word("window")?;
        self.expect("=")?;
        self.list("{", "}", |cursor| {
            let name = match cursor.need(token::word, "a property of the window")? {
                "stride" => "window_strides",
                "pad" => "padding",
                "lhs_dilate" => "lhs_dilation",
                "rhs_dilate" => "rhs_dilation",
                "reverse" => "window_reversal",
                other => return cursor.fail(format!("a window has no `{other}`")),
            };
            cursor.expect("=")?;
            draft.attributes.push(name, cursor.bare_attribute()?);
            Ok(())
        })
        .map(drop)
    }

    fn affine(&mut self, draft: &mut Draft) -> Parsed<()> {
        draft.attributes.push("map", self.bare_attribute()?);
        draft.operands = self.list("(", ")", Self::operand)?;
        if self.sees("[") {
            self.subscripts(&mut draft.operands)?;
        }
        draft.results.push(Type::scalar(Element::Index));
        Ok(())
    }

    /// The destination comes last in the text, and second among the operands.
    fn packing(&mut self, draft: &mut Draft) -> Parsed<()> {
        let source = self.operand()?;
        let (padding, mut tiles) = (self.operand_group("padding_value")?, Vec::new());
        for key in ["outer_dims_perm", "inner_dims_pos", "inner_tiles"] {
            if self.eat_word(key) {
                self.expect("=")?;
                draft.attributes.push(key, self.subscripts(&mut tiles)?);
            }
        }
        self.expect_word("into")?;
        let segments = [1, 1, padding.len(), tiles.len()].map(|count| count as i64);
        draft.attributes.push("operandSegmentSizes", Attribute::from_ints(segments));
        draft.operands = [vec![source, self.operand()?], padding, tiles].concat();
        Ok(())
    }

    /// The op inside `{ arith.addf }`, which `linalg.map` and `linalg.reduce` may have in place of a region.
    fn payload(&mut self) -> Parsed<Option<(&'a str, Attributes)>> {
        let start = self.rest;
        if self.eat("{")
            && let Some(name) = self.take(token::word).filter(|name| name.contains('.'))
            && (self.sees("}") || self.sees("{"))
            && (self.grammar)(name).is_some()
        {
            let attributes = self.optional_dictionary()?;
            return self.expect("}").map(|()| Some((name, attributes)));
        }
        self.rest = start;
        Ok(None)
    }

    fn operand_group(&mut self, keyword: &str) -> Parsed<Vec<ValueId>> {
        if !self.eat_word(keyword) {
            return Ok(Vec::new());
        }
        self.expect("(")?;
        let operands = self.typed_operands()?;
        self.expect(")").map(|()| operands)
    }

    /// `key = value` pairs and dictionaries, as they stand around a linalg op's operands.
    fn structured_attributes(&mut self, attributes: &mut Attributes) -> Parsed<()> {
        loop {
            let keys = ["indexing_maps", "permutation", "dimensions", "kind"];
            if let Some(key) = keys.into_iter().find(|key| self.eat_word(key)) {
                self.expect("=")?;
                attributes.push(key, self.bare_attribute()?);
            } else if self.eat_word("dimension") {
                attributes.push("dimension", Attribute::List(self.list("(", ")", Self::bare_attribute)?));
            } else if self.sees("#") {
                match self.attribute()?.as_record() {
                    Some(aliased) => attributes.extend(aliased.clone()),
                    None => return self.fail("this alias must stand for a dictionary of attributes"),
                }
            } else if self.eat_word("attrs") {
                self.expect("=")?;
                attributes.extend(self.dictionary()?);
            } else if self.sees("{") && !self.rest[1..].trim_ascii_start().starts_with(['^', '%']) {
                attributes.extend(self.dictionary()?);
            } else {
                return Ok(());
            }
        }
    }

    fn structured(&mut self, draft: &mut Draft, line: usize) -> Parsed<()> {
        let payload = self.payload()?;
        self.structured_attributes(&mut draft.attributes)?;
        let inputs = self.operand_group("ins")?;
        if !self.sees_word("outs") {
            return self.expected("`outs`");
        }
        let outputs = self.operand_group("outs")?;
        self.structured_attributes(&mut draft.attributes)?;
        let type_of = |value: &ValueId| self.scopes.types[*value].clone();
        draft.results = outputs.iter().map(type_of).filter(|ty| ty.is(Container::Tensor)).collect();
        if let Some((name, attributes)) = payload {
            // A reduction's op takes the accumulator too, and takes it first.
            let reduces = draft.attributes.has("dimensions");
            let read = if reduces { [&inputs[..], &outputs[..]].concat() } else { inputs.clone() };
            let element = |value| type_of(value).shaped().map(|shaped: &Shaped| Type::scalar(shaped.element));
            let types: Option<Vec<Type>> = read.iter().map(element).collect();
            let (Some(types), Some(result)) = (types, outputs.first().and_then(element)) else {
                return self.fail("a linalg op needs tensors or memrefs");
            };
            let mut region = self.applying(name, attributes, types, result)?;
            if reduces {
                region.ops[0].operands.rotate_right(1);
            }
            draft.regions.push(region);
        } else if self.sees("(") || self.sees("{") {
            let arguments = if self.sees("(") { self.list("(", ")", Self::argument)? } else { Vec::new() };
            draft.regions.push(self.region(arguments)?);
        }
        if self.eat("->") {
            let stated = if self.sees("(") { self.result_types()? } else { self.separated(Self::ty)? };
            if !draft.results.is_empty() {
                self.check_types(line, &outputs, &stated)?;
            }
        }
        let segments = [inputs.len(), outputs.len()].map(|count| count as i64);
        draft.attributes.push("operandSegmentSizes", Attribute::from_ints(segments));
        draft.operands = [inputs, outputs].concat();
        Ok(())
    }
}
