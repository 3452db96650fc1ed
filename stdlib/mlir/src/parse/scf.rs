//! Parses the custom forms of `scf`'s loops and branches.

use super::cursor::{Cursor, Parsed};
use super::op::{Argument, Draft};
use crate::ir::{Attribute, Region};
use crate::types::{Element, Type};

fn indices(counters: Vec<&str>) -> Vec<Argument<'_>> {
    counters.into_iter().map(|name| (name, Type::scalar(Element::Index))).collect()
}

impl Cursor<'_> {
    fn arrow_types(&mut self) -> Parsed<Vec<Type>> {
        if !self.eat("->") {
            Ok(Vec::new())
        } else if self.sees("(") {
            self.result_types()
        } else {
            self.separated(Self::ty)
        }
    }

    pub(super) fn scf_for(&mut self, draft: &mut Draft) -> Parsed<()> {
        let line = self.line();
        let counter = self.value_name()?;
        for keyword in ["=", "to", "step"] {
            self.expect(keyword)?;
            draft.operands.push(self.operand()?);
        }
        let mut arguments = vec![(counter, self.scopes.types[draft.operands[0]].clone())];
        if self.eat_word("iter_args") {
            arguments.extend(self.carried(draft)?);
            draft.results = self.arrow_types()?;
            self.check_types(line, &draft.operands[3..], &draft.results)?;
        }
        if self.eat(":") {
            self.ty()?;
        }
        draft.regions.push(self.region(arguments)?);
        self.optional_dictionary().map(drop)
    }

    pub(super) fn scf_forall(&mut self, draft: &mut Draft) -> Parsed<()> {
        let line = self.line();
        let counters = self.list("(", ")", Self::value_name)?;
        let bounds: &[_] = if self.sees_word("in") {
            draft.attributes.push("staticLowerBound", Attribute::from_ints(counters.iter().map(|_| 0)));
            draft.attributes.push("staticStep", Attribute::from_ints(counters.iter().map(|_| 1)));
            &[("in", "staticUpperBound")]
        } else {
            &[("=", "staticLowerBound"), ("to", "staticUpperBound"), ("step", "staticStep")]
        };
        for &(keyword, name) in bounds {
            self.expect(keyword)?;
            draft.attributes.push(name, self.mixed_list("(", ")", &mut draft.operands)?);
        }
        let mut arguments = indices(counters);
        if self.eat_word("shared_outs") {
            let first = draft.operands.len();
            arguments.extend(self.carried(draft)?);
            draft.results = self.arrow_types()?;
            self.check_types(line, &draft.operands[first..], &draft.results)?;
        }
        draft.regions.push(self.region(arguments)?);
        self.optional_dictionary().map(drop)
    }

    pub(super) fn scf_while(&mut self, draft: &mut Draft) -> Parsed<()> {
        let arguments = if self.sees("(") { self.carried(draft)? } else { Vec::new() };
        self.expect(":")?;
        self.functional_signature(draft)?;
        draft.regions.push(self.region(arguments)?);
        self.expect_word("do")?;
        draft.regions.push(self.region(Vec::new())?);
        self.announced_dictionary().map(drop)
    }

    pub(super) fn scf_parallel(&mut self, draft: &mut Draft) -> Parsed<()> {
        let counters = self.list("(", ")", Self::value_name)?;
        for keyword in ["=", "to", "step"] {
            self.expect(keyword)?;
            draft.operands.extend(self.list("(", ")", Self::operand)?);
        }
        if self.eat_word("init") {
            draft.operands.extend(self.list("(", ")", Self::operand)?);
        }
        draft.results = self.arrow_types()?;
        draft.regions.push(self.region(indices(counters))?);
        self.optional_dictionary().map(drop)
    }

    pub(super) fn scf_reduce(&mut self, draft: &mut Draft) -> Parsed<()> {
        if self.eat("(") {
            draft.operands = self.typed_operands()?;
            self.expect(")")?;
            draft.regions = self.separated(|cursor| cursor.region(Vec::new()))?;
        }
        Ok(())
    }

    pub(super) fn scf_branches(&mut self, name: &str, draft: &mut Draft) -> Parsed<()> {
        if name != "scf.execute_region" {
            draft.operands.push(self.operand()?);
        }
        draft.results = self.arrow_types()?;
        if name == "scf.index_switch" {
            let mut cases = Vec::new();
            while self.eat_word("case") {
                cases.push(self.bare_attribute()?);
                draft.regions.push(self.region(Vec::new())?);
            }
            self.expect_word("default")?;
            draft.attributes.push("cases", Attribute::List(cases));
        }
        let region = self.region(Vec::new())?;
        draft.regions.insert(0, region);
        if name == "scf.if" {
            draft.regions.push(if self.eat_word("else") { self.region(Vec::new())? } else { Region::default() });
        }
        self.optional_dictionary().map(drop)
    }
}
