//! Builds `linalg.generic`: a chain of elementwise work becomes one body, and its operands' views become indexing maps.

use super::crop::Crop;
use super::emit::{Deferred, Emitter, Source};
use super::text::{element_type, joined, literal};
use crate::arithmetic::Fold;
use rustc_hash::FxHashMap;
use std::rc::Rc;
use sumac_array::{DType, Result, Scalar};
use sumac_graph::{Dialect, Operand, Type};

/// A longer chain is split, which keeps bodies readable and the recursion over them shallow.
const MAX_FUSED: usize = 48;

pub enum Operation {
    /// The text that stands before the operands.
    Spelled(&'static str),
    Select,
    Convert,
    /// The element of this tensor at the operands.
    Extract(Operand),
}

/// Its operands all have its shape.
pub struct Node {
    operation: Operation,
    operands: Vec<Deferred>,
    size: usize,
}

fn scalar_type(dtype: DType) -> &'static str {
    element_type(Dialect::Linalg, dtype)
}

struct Input {
    operand: Operand,
    /// The results of its indexing map.
    map: Vec<String>,
}

#[derive(Default)]
struct Body {
    inputs: Vec<Input>,
    lines: Vec<String>,
    known: FxHashMap<String, String>,
}

impl Body {
    fn op(&mut self, text: String) -> String {
        let name = format!("%t{}", self.lines.len());
        let lines = &mut self.lines;
        self.known
            .entry(text)
            .or_insert_with_key(|text| {
                lines.push(format!("  {name} = {text}\n"));
                name
            })
            .clone()
    }

    fn input(&mut self, operand: Operand, map: Vec<String>) -> String {
        let known = self.inputs.iter().position(|input| input.operand.name == operand.name && input.map == map);
        let position = known.unwrap_or_else(|| {
            self.inputs.push(Input { operand, map });
            self.inputs.len() - 1
        });
        format!("%in{position}")
    }

    fn convert(&mut self, x: &str, from: DType, to: DType) -> String {
        let sign = if from.is_signed() { "s" } else { "u" };
        let name = match (from.is_float(), to.is_float()) {
            (true, true) if to.size() > from.size() => "extf".to_owned(),
            (true, true) => "truncf".to_owned(),
            (true, false) => format!("fpto{}i", if to.is_signed() { "s" } else { "u" }),
            (false, true) => format!("{sign}itofp"),
            (false, false) if to.size() > from.size() => format!("ext{sign}i"),
            (false, false) if to.size() < from.size() => "trunci".to_owned(),
            (false, false) => return x.to_owned(),
        };
        self.op(format!("arith.{name} {x} : {} to {}", scalar_type(from), scalar_type(to)))
    }
}

fn dimensions(axes: impl IntoIterator<Item = usize>) -> Vec<String> {
    axes.into_iter().map(|axis| format!("d{axis}")).collect()
}

impl Emitter {
    pub fn fuse(&mut self, operation: Operation, operands: Vec<Deferred>, ty: &Type) -> Result<Deferred> {
        let size_of = |operand: &Deferred| if let Source::Fused(node) = &operand.source { node.size } else { 0 };
        let size = 1 + operands.iter().map(size_of).sum::<usize>();
        let value = Deferred {
            source: Source::Fused(Rc::new(Node { operation, operands, size })),
            base: ty.clone(),
            view: None,
        };
        if size > MAX_FUSED { self.written(&value) } else { Ok(value) }
    }

    pub fn scalar_constant(&mut self, value: Scalar) -> String {
        self.text.op(match value {
            Scalar::Bool(value) => format!("arith.constant {value}"),
            Scalar::C128(value) => {
                let parts = [value.re, value.im].map(|part| literal(Dialect::Linalg, Scalar::F64(part)) + " : f64");
                format!("complex.constant [{}] : complex<f64>", joined(parts))
            }
            _ => format!("arith.constant {} : {}", literal(Dialect::Linalg, value), scalar_type(value.dtype())),
        })
    }

    /// The name, inside the body, of the value's element at the loops' point.
    fn element(&mut self, body: &mut Body, value: &Deferred) -> Result<String> {
        let view = value.whole_view();
        match (&value.source, view.as_spread(&value.base.shape).as_deref()) {
            (Source::Splat(scalar), _) => return Ok(self.scalar_constant(*scalar)),
            (Source::Fused(node), _) => return self.node(body, node, value.dtype()),
            (Source::Iota, Some(&[None])) => return Ok(self.scalar_constant(Scalar::I64(0))),
            (Source::Iota, Some(&[Some(axis)])) => {
                let position = body.op(format!("linalg.index {axis} : index"));
                return Ok(body.op(format!("arith.index_cast {position} : index to i64")));
            }
            _ => {}
        }
        // Compilers tile an indexing map on the assumption that it never runs backwards.
        let Some(crop) = Crop::new(&view).filter(|crop| crop.flipped.is_empty()) else {
            let gathered = self.view_by_gathering(value)?;
            return self.element(body, &gathered);
        };
        let boxed = self.extract_slice(&value.unviewed(), &crop)?;
        let term = |&(axis, by): &(usize, usize)| if by == 1 { format!("d{axis}") } else { format!("d{axis} * {by}") };
        let sum = |terms: &Vec<_>| {
            if terms.is_empty() { "0".to_owned() } else { terms.iter().map(term).collect::<Vec<_>>().join(" + ") }
        };
        let map =
            if value.view.is_none() { dimensions(0..crop.terms.len()) } else { crop.terms.iter().map(sum).collect() };
        Ok(body.input(self.operand(&boxed)?, map))
    }

    fn node(&mut self, body: &mut Body, node: &Node, dtype: DType) -> Result<String> {
        let names = node.operands.iter().map(|operand| self.element(body, operand)).collect::<Result<Vec<_>>>()?;
        let (own, result, all) = (node.operands[0].dtype(), scalar_type(dtype), joined(&names));
        Ok(match &node.operation {
            Operation::Convert => body.convert(&names[0], own, dtype),
            Operation::Select => body.op(format!("arith.select {all} : {result}")),
            Operation::Spelled("arith.bitcast") => {
                body.op(format!("arith.bitcast {all} : {} to {result}", scalar_type(own)))
            }
            Operation::Spelled("complex.create") => body.op(format!("complex.create {all} : {result}")),
            Operation::Spelled(spelling) => body.op(format!("{spelling} {all} : {}", scalar_type(own))),
            Operation::Extract(source) => {
                let indices =
                    joined(names.iter().map(|name| body.op(format!("arith.index_cast {name} : i64 to index"))));
                body.op(format!("tensor.extract {}[{indices}] : {}", source.name, source.type_text))
            }
        })
    }

    /// Loops over all of `value`, and stores its elements, or folds them along the axes that are not `kept`.
    pub fn generic(&mut self, value: &Deferred, fold: Option<Fold>, kept: &[usize], ty: Type) -> Result<Deferred> {
        let (mut body, rank) = (Body::default(), value.shape().len());
        let mut result = self.element(&mut body, value)?;
        let output = match fold {
            Some(fold) => {
                result = body.op(format!(
                    "{} %out, {result} : {}",
                    self.fold_spelling(fold, ty.dtype)?,
                    scalar_type(ty.dtype)
                ));
                self.operand(&Deferred::splat(fold.identity(ty.dtype), &ty.shape))?
            }
            None => self.empty(&ty),
        };
        // A loop that indexes no operand on its own gets its length from an empty one, as pooling ops do.
        let indexes = |axis: &usize| {
            kept.contains(axis) || body.inputs.iter().any(|input| input.map.contains(&format!("d{axis}")))
        };
        let unbounded: Vec<usize> = (0..rank).filter(|axis| !indexes(axis)).collect();
        if !unbounded.is_empty() {
            let lengths: Vec<usize> = unbounded.iter().map(|&axis| value.shape()[axis]).collect();
            body.input(self.empty(&Type::new(&lengths, ty.dtype)), dimensions(unbounded));
        }

        let (loops, output_map) = (joined(dimensions(0..rank)), dimensions(kept.iter().copied()));
        let maps = body.inputs.iter().map(|input| &input.map).chain([&output_map]);
        let maps = joined(maps.map(|results| format!("affine_map<({loops}) -> ({})>", joined(results))));
        let iterators =
            joined((0..rank).map(|axis| if kept.contains(&axis) { "\"parallel\"" } else { "\"reduction\"" }));
        let operands = || body.inputs.iter().map(|input| &input.operand);
        let inputs = match body.inputs.len() {
            0 => String::new(),
            _ => {
                format!("ins({} : {}) ", joined(operands().map(|x| &x.name)), joined(operands().map(|x| &x.type_text)))
            }
        };
        let arguments: String =
            operands().enumerate().map(|(k, x)| format!("%in{k}: {}, ", scalar_type(x.ty.dtype))).collect();
        let (element, Operand { name, type_text, .. }) = (scalar_type(ty.dtype), output);
        let head = format!(
            "linalg.generic {{indexing_maps = [{maps}], iterator_types = [{iterators}]}}\n    {inputs}outs({name} : {type_text})"
        );
        let block =
            format!("^bb0({arguments}%out: {element}):\n{}  linalg.yield {result} : {element}", body.lines.concat());
        Ok(self.op(format!("{head} {{\n{block}\n}} -> {type_text}"), ty))
    }
}
