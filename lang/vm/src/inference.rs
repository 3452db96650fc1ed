//! Range inference: from the subscripts in an index expression to the range of each index.

use std::ops::Range;

use sumac_array::{DType, Error, Result, bail, error, shape};
use sumac_graph::Tensor;
use sumac_runtime::Value;
use sumac_syntax::ast::Span;

use crate::affine::{Affine, Linear};
use crate::bytecode::{Access, Bounding, Indexing, Leaf, Proto};
use crate::{hints, operators, report, select};

/// An affine subscript, which must stay below the length of its axis.
struct Constraint<'a> {
    subscript: Linear,
    length: usize,
    /// The index, if the subscript is nothing else.
    bare: Option<usize>,
    access: &'a Access,
    span: Span,
}

/// Whether it is an integer that is not known until compiled code runs.
fn varies(value: &Value) -> bool {
    matches!(value, Value::Tensor(own) if own.is_staged() && own.is_plain() && own.rank() == 0 && own.dtype().is_signed())
}

/// For each index: its start, its end, and the length of the axes that it subscripts bare, or -1 if there are none.
pub fn infer(indexing: &Indexing, operands: &[Value], proto: &Proto) -> Result<Vec<[Value; 3]>> {
    let bounds = |at: usize| [&operands[at], &operands[at + 1]];
    // Among the terms of a subscript, an operand that varies is numbered after the indices.
    let is_varying = |term: usize| {
        indexing.indices.get(term).is_none_or(|index| index.given.is_some_and(|at| bounds(at).into_iter().any(varies)))
    };
    let mut ranges: Vec<Option<Range<i64>>> = Vec::new();
    for index in &indexing.indices {
        let known = |bound: &Value| if varies(bound) { Ok(0) } else { bound.to_int() };
        let bound = |at: usize| operators::check_bound(&operands[at]).and_then(|()| known(&operands[at]));
        let given = index.given.map(|at| Ok(bound(at)?..bound(at + 1)?)).transpose();
        ranges.push(given.map_err(|error| report::place(error, proto.locate(index.name.span)))?);
    }
    let mut constraints = Vec::new();
    for access in &indexing.accesses {
        constrain(indexing, access, operands, proto, &mut constraints)?;
    }
    let is_inferred = |term: usize| indexing.indices.get(term).is_some_and(|index| index.given.is_none());
    let has_term = |constraint: &Constraint, test: &dyn Fn(usize) -> bool| {
        constraint.subscript.terms.iter().any(|term| test(term.0))
    };
    let unknown: Vec<Constraint> = constraints
        .extract_if(.., |constraint| constraint.bare.is_none() && has_term(constraint, &is_varying))
        .collect();
    for (index, own) in indexing.indices.iter().enumerate().filter(|(_, own)| own.given.is_none()) {
        let mut bare = constraints.iter().filter(|constraint| constraint.bare == Some(index));
        if let Some(first) = bare.next()
            && let Some(other) = bare.find(|other| other.length != first.length)
        {
            return Err(two_lengths(&own.name.name, [first, other], operands, proto));
        }
    }
    while let Some(first) = ranges.iter().position(Option::is_none) {
        let mut ends: Vec<Option<i64>> = vec![None; ranges.len()];
        for (index, end) in constraints.iter().filter_map(|constraint| constraint.bound(&ranges)) {
            ends[index] = Some(ends[index].map_or(end, |other| other.min(end)));
        }
        if ends.iter().all(Option::is_none) {
            if !unknown.is_empty() {
                bail!("the range of an index varies");
            }
            let name = &indexing.indices[first].name;
            return Err(report::place(hints::unbounded_index(&name.name), proto.locate(name.span)));
        }
        for (range, end) in ranges.iter_mut().zip(ends) {
            *range = range.take().or(end.map(|end| 0..end));
        }
    }
    let bare = |index| {
        constraints.iter().find(|constraint| constraint.bare == Some(index)).map_or(-1, |bare| bare.length as i64)
    };
    let described = |(at, range): (usize, Range<i64>)| {
        let [start, end] = match indexing.indices[at].given.filter(|_| is_varying(at)) {
            Some(given) => {
                let [start, end] = bounds(given).map(|bound| Ok(bound.to_tensor()?.cast(DType::I64)?.weak()));
                let start: Tensor = start?;
                [start.clone(), start.maximum(end?)?].map(Value::from)
            }
            None => [range.start, range.end.max(range.start)].map(Value::weak_int),
        };
        Ok([start, end, Value::weak_int(bare(at))])
    };
    let ranges: Vec<[Value; 3]> = ranges.into_iter().flatten().enumerate().map(described).collect::<Result<_>>()?;
    // Compiled code takes it that what varies does not shorten a range, and checks.
    for constraint in unknown.iter().filter(|constraint| has_term(constraint, &is_inferred)) {
        let mut highest = Tensor::from(constraint.subscript.constant);
        for &(term, by) in &constraint.subscript.terms {
            let extreme = match ranges.get(term) {
                _ if is_inferred(term) && bare(term) < 0 => bail!("the range of an index varies"),
                Some([start, end, _]) if by > 0 => end.to_tensor()?.sub(1)?.maximum(start.to_tensor()?)?,
                Some([start, ..]) => start.to_tensor()?,
                None => operands[term - ranges.len()].to_tensor()?,
            };
            highest = highest.add(extreme.cast(DType::I64)?.mul(by)?)?;
        }
        highest.lt(constraint.length as i64)?.holds_everywhere()?;
    }
    Ok(ranges)
}

fn constrain<'a>(
    indexing: &Indexing,
    access: &'a Access,
    operands: &[Value],
    proto: &Proto,
    constraints: &mut Vec<Constraint<'a>>,
) -> Result<()> {
    let array = &operands[access.array];
    let counted = [array.count().unwrap_or(0)];
    let (lengths, is_array) = match array {
        Value::Tuple(_) | Value::Table(_) | Value::Text(_) => (&counted[..], false),
        _ => (array.shape().unwrap_or(&[]), true),
    };
    let width = |slot: &Bounding| match *slot {
        Bounding::NewAxis | Bounding::Ellipsis => 0,
        Bounding::Named(at) => select::index(operands[at].clone()).map_or(1, |index| index.width()),
        Bounding::Other | Bounding::Affine(..) => 1,
    };
    let taken: usize = access.subscripts.iter().map(width).sum();
    let mut axis = 0;
    for slot in &access.subscripts {
        match slot {
            Bounding::Ellipsis => axis += lengths.len().saturating_sub(taken),
            Bounding::NewAxis | Bounding::Named(_) | Bounding::Other => axis += width(slot),
            Bounding::Affine(_, _, span) if axis >= lengths.len() && is_array => {
                let name = access.name.as_ref().map_or("this".to_owned(), |name| format!("`{name}`"));
                let error = error!("too many indices: {name} is {}, and cannot take {taken}", array.describe());
                return Err(report::place(error, proto.locate(*span)));
            }
            Bounding::Affine(form, leaves, span) => {
                let mut forms = leaves.iter().map(|leaf| match *leaf {
                    Leaf::Index(index) => Some(Linear::index(index)),
                    Leaf::Operand(at) if varies(&operands[at]) => Some(Linear::index(indexing.indices.len() + at)),
                    Leaf::Operand(at) if operands[at].dtype().is_some_and(DType::is_integer) => {
                        operands[at].to_int().ok().map(Linear::constant)
                    }
                    Leaf::Operand(_) => None,
                });
                let bare =
                    if let (Affine::Leaf, [Leaf::Index(index)]) = (form, &leaves[..]) { Some(*index) } else { None };
                let is_varying = |leaf: &Leaf| matches!(*leaf, Leaf::Operand(at) if varies(&operands[at]));
                let is_inferred =
                    |leaf: &Leaf| matches!(*leaf, Leaf::Index(at) if indexing.indices[at].given.is_none());
                match (form.linear(&mut forms), lengths.get(axis)) {
                    (Some(subscript), Some(&length)) => {
                        constraints.push(Constraint { subscript, length, bare, access, span: *span });
                    }
                    _ if leaves.iter().any(is_varying) && leaves.iter().any(is_inferred) => {
                        bail!("the range of an index varies")
                    }
                    _ => {}
                }
                axis += 1;
            }
        }
    }
    Ok(())
}

impl Constraint<'_> {
    /// If exactly one of its indices has no range yet: that index, and the largest end that it can have.
    fn bound(&self, ranges: &[Option<Range<i64>>]) -> Option<(usize, i64)> {
        let mut unknown = self.subscript.terms.iter().filter(|term| ranges[term.0].is_none());
        let (index, by) = *unknown.next().filter(|term| term.1 > 0 && unknown.next().is_none())?;
        let highest = self.subscript.terms.iter().fold(i128::from(self.subscript.constant), |sum, &(other, by)| {
            let extreme = ranges[other]
                .as_ref()
                .map_or(0, |range| if by > 0 { range.end.max(range.start.saturating_add(1)) - 1 } else { range.start });
            sum.saturating_add(i128::from(by) * i128::from(extreme))
        });
        let room = (self.length as i128 - 1).saturating_sub(highest);
        Some((index, (room.div_euclid(by.into()) + 1).clamp(0, i64::MAX.into()) as i64))
    }
}

fn two_lengths(index: &str, pair: [&Constraint; 2], operands: &[Value], proto: &Proto) -> Error {
    let error = error!("index `{index}` has two lengths, {} and {}", pair[0].length, pair[1].length;
        "to run over a part, give the range: `{index} in 0..{}`", pair[0].length.min(pair[1].length));
    pair.iter().fold(report::place(error, proto.locate(pair[0].span)), |error, constraint| {
        let (name, array) = (constraint.access.name.as_deref().unwrap_or("this"), &operands[constraint.access.array]);
        let about =
            array.shape().map_or(format!("is {}", array.describe()), |own| format!("has shape {}", shape::format(own)));
        report::label(error, proto.locate(constraint.span), format!("{} here: {name} {about}", constraint.length))
    })
}
