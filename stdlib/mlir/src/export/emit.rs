//! Walks a staged program. Views, and in linalg elementwise work, are put off so that the op which reads them can absorb them.

use super::body::{Node, Operation};
use super::crop::Crop;
use super::text::{self, Text, joined};
use crate::arithmetic::Fold;
use std::any::Any;
use std::rc::Rc;
use sumac_array::{Array, DType, Result, Scalar, Step, View, bail, error, interrupt};
use sumac_graph::{Cond, Dialect, For, Opaque, Operand, Prim, Program, Tensor, Type, While, stage};

/// A shorter arithmetic progression reads better as its numbers.
const MIN_IOTA: usize = 8;
/// A smaller constant is not worth a parameter.
const MIN_HOISTED: usize = 17;

#[derive(Clone)]
pub enum Source {
    Named(Rc<str>),
    Splat(Scalar),
    /// `0..n`, as `i64`.
    Iota,
    /// Elementwise work that has not been written yet.
    Fused(Rc<Node>),
}

/// A value of the module, whose op may not have been written yet.
#[derive(Clone)]
pub struct Deferred {
    pub source: Source,
    /// The source's type.
    pub base: Type,
    pub view: Option<View>,
}

impl Deferred {
    pub fn named(name: String, base: Type) -> Deferred {
        Deferred { source: Source::Named(name.into()), base, view: None }
    }

    pub fn splat(value: Scalar, lengths: &[usize]) -> Deferred {
        Deferred { source: Source::Splat(value), base: Type::new(lengths, value.dtype()), view: None }
    }

    pub fn iota(length: usize) -> Deferred {
        Deferred { source: Source::Iota, base: Type::new(&[length], DType::I64), view: None }
    }

    pub fn shape(&self) -> &[usize] {
        self.view.as_ref().map_or(&self.base.shape, |view| &view.shape)
    }

    pub fn dtype(&self) -> DType {
        self.base.dtype
    }

    pub fn ty(&self) -> Type {
        Type::new(self.shape(), self.dtype())
    }

    pub fn is_empty(&self) -> bool {
        self.shape().contains(&0)
    }

    pub fn whole_view(&self) -> View {
        self.view.clone().unwrap_or_else(|| View::identity(&self.base.shape))
    }

    pub fn unviewed(&self) -> Deferred {
        Deferred { view: None, ..self.clone() }
    }
}

pub struct Emitter {
    pub dialect: Dialect,
    pub text: Text,
    /// If large constants are to be parameters, those so far.
    pub hoisted: Option<Vec<Array>>,
}

impl Emitter {
    pub fn new(dialect: Dialect) -> Emitter {
        Emitter { dialect, text: Text::default(), hoisted: None }
    }

    pub fn is_linalg(&self) -> bool {
        self.dialect == Dialect::Linalg
    }

    pub fn type_text(&self, ty: &Type) -> String {
        text::tensor_type(self.dialect, ty)
    }

    /// Writes an op with one result.
    pub fn op(&mut self, text: String, ty: Type) -> Deferred {
        Deferred::named(self.text.op(text), ty)
    }

    /// Writes whatever has been put off, and gives the value's name and type.
    pub fn operand(&mut self, value: &Deferred) -> Result<Operand> {
        let name = match (&value.source, &value.view) {
            (Source::Named(name), None) => name.to_string(),
            _ => {
                let written = if self.is_linalg() { self.write_linalg(value)? } else { self.write_stablehlo(value)? };
                return self.operand(&written);
            }
        };
        Ok(Operand { name, type_text: self.type_text(&value.base), ty: value.ty() })
    }

    /// The names of some values, and their types, each with commas between.
    pub fn operands(&mut self, values: &[Deferred]) -> Result<(String, String)> {
        let operands = values.iter().map(|value| self.operand(value)).collect::<Result<Vec<_>>>()?;
        Ok((
            joined(operands.iter().map(|operand| &operand.name)),
            joined(operands.iter().map(|operand| &operand.type_text)),
        ))
    }

    pub fn written(&mut self, value: &Deferred) -> Result<Deferred> {
        self.operand(value).map(|operand| Deferred::named(operand.name, operand.ty))
    }

    /// The value without pending work, which must not be repeated for each reader or each pass of a loop.
    fn settled(&mut self, value: &Deferred) -> Result<Deferred> {
        if matches!(value.source, Source::Fused(_)) { self.written(value) } else { Ok(value.clone()) }
    }

    pub fn view(&mut self, value: &Deferred, view: &View) -> Result<Deferred> {
        let is_identity = |view: &View, source: &[usize]| {
            let in_place = |places: &[Option<usize>]| {
                places.iter().enumerate().all(|(k, place)| place.is_none_or(|axis| axis == k))
            };
            *view.shape == *source && view.as_spread(source).is_some_and(|places| in_place(&places))
        };
        match value.source {
            _ if view.shape.contains(&0) => Ok(Deferred::splat(Scalar::zero(value.dtype()), &view.shape)),
            _ if is_identity(view, value.shape()) => Ok(value.clone()),
            Source::Splat(scalar) => Ok(Deferred::splat(scalar, &view.shape)),
            _ => {
                let value = self.settled(value)?;
                let view = value.whole_view().then(view);
                Ok(Deferred { view: (!is_identity(&view, &value.base.shape)).then_some(view), ..value })
            }
        }
    }

    pub fn permute(&mut self, value: &Deferred, order: &[usize]) -> Result<Deferred> {
        self.view(value, &View::permute(value.shape(), order))
    }

    pub fn broadcast(&mut self, value: &Deferred, lengths: &[usize]) -> Result<Deferred> {
        self.view(value, &View::broadcast(value.shape(), lengths))
    }

    pub fn reshape(&mut self, value: &Deferred, lengths: &[usize]) -> Result<Deferred> {
        let long = |lengths: &[usize]| (0..lengths.len()).filter(|&axis| lengths[axis] != 1).collect::<Vec<_>>();
        let (from, to) = (long(value.shape()), long(lengths));
        if from.iter().map(|&axis| value.shape()[axis]).eq(to.iter().map(|&axis| lengths[axis])) {
            let steps = from.iter().zip(&to).map(|(&source, &axis)| Step { axis, source, by: 1 }).collect();
            return self
                .view(value, &View { shape: lengths.into(), starts: vec![0; value.shape().len()].into(), steps });
        }
        match value.source {
            Source::Splat(scalar) => Ok(Deferred::splat(scalar, lengths)),
            _ if self.is_linalg() => self.reshape_linalg(value, lengths),
            _ => self.reshape_stablehlo(value, lengths),
        }
    }

    /// Writes, in place, the program that `f` makes of tensors like these values.
    pub fn lowered(&mut self, inputs: &[Deferred], f: &dyn Fn(&[Tensor]) -> Result<Tensor>) -> Result<Deferred> {
        let types: Vec<Type> = inputs.iter().map(Deferred::ty).collect();
        let program = stage(self.dialect, &types, &mut |inputs| Ok(vec![f(inputs)?]))?;
        Ok(self.inline(&program, inputs.to_vec())?.remove(0))
    }

    /// Writes a program as the rest of the open region.
    pub fn block(&mut self, program: &Program, inputs: Vec<Deferred>, terminator: &str) -> Result<()> {
        let outputs = self.inline(program, inputs)?;
        self.terminate(terminator, &outputs)
    }

    pub fn terminate(&mut self, terminator: &str, values: &[Deferred]) -> Result<()> {
        let (names, types) = self.operands(values)?;
        self.text.line(&if values.is_empty() {
            terminator.to_owned()
        } else {
            format!("{terminator} {names} : {types}")
        });
        Ok(())
    }

    pub fn inline(&mut self, program: &Program, inputs: Vec<Deferred>) -> Result<Vec<Deferred>> {
        let mut readers = vec![0usize; program.types.len()];
        program
            .equations
            .iter()
            .flat_map(|equation| &equation.inputs)
            .chain(&program.outputs)
            .for_each(|&var| readers[var] += 1);
        let mut values: Vec<Option<Deferred>> = vec![None; program.types.len()];
        for (&var, value) in program.inputs.iter().zip(inputs) {
            values[var] = Some(value);
        }
        for (var, array) in &program.constants {
            values[*var] = Some(self.constant(array)?);
        }
        let read = |values: &[Option<Deferred>], vars: &[usize]| {
            vars.iter()
                .map(|&var| values[var].clone())
                .collect::<Option<Vec<_>>>()
                .ok_or_else(|| error!("internal error: a staged value is missing"))
        };
        for equation in &program.equations {
            interrupt::check()?;
            let types: Vec<Type> = equation.outputs.iter().map(|&var| program.types[var].clone()).collect();
            let inputs = read(&values, &equation.inputs)?;
            let results = match &equation.prim {
                Prim::Call(op) => self.call(&**op, &inputs, &types),
                prim => self.primitive(prim, &inputs, &types[0]).map(|result| vec![result]),
            };
            for (&var, result) in equation.outputs.iter().zip(results.map_err(|error| error.at(equation.site))?) {
                values[var] = Some(if readers[var] > 1 { self.settled(&result)? } else { result });
            }
        }
        read(&values, &program.outputs)
    }

    fn constant(&mut self, array: &Array) -> Result<Deferred> {
        let (ty, first) =
            (Type::new(array.shape(), array.dtype()), array.get_flat(0).unwrap_or(Scalar::zero(array.dtype())));
        // Compared by bits, so that -0 is not 0.
        let bits = |x: Scalar| (x.to_integer(), x.to_c128().re.to_bits(), x.to_c128().im.to_bits());
        let same = |a: Scalar, b: Scalar| bits(a) == bits(b);
        if array.scalars().all(|value| same(value, first)) {
            return Ok(Deferred::splat(first, array.shape()));
        }
        let counts =
            |(position, value): (usize, Scalar)| same(value, Scalar::U64(position as u64).wrapping_cast(ty.dtype));
        if array.size() >= MIN_IOTA && !ty.dtype.is_bool() && array.scalars().enumerate().all(counts) {
            return self.lowered(&[Deferred::iota(array.size())], &|x| {
                crate::arithmetic::convert(&x[0], ty.dtype)?.reshape(&ty.shape)
            });
        }
        if let Some(hoisted) = self.hoisted.as_mut().filter(|_| array.size() >= MIN_HOISTED) {
            let is_it = |other: &Array| {
                other.as_ptr() == array.as_ptr() && other.strides() == array.strides() && other.same_bits(array)
            };
            let position = hoisted.iter().position(is_it).unwrap_or(hoisted.len());
            hoisted.extend((position == hoisted.len()).then(|| array.clone()));
            return Ok(Deferred::named(format!("%constant{position}"), ty));
        }
        let dialect = if self.is_linalg() { "arith" } else { "stablehlo" };
        Ok(self.op(format!("{dialect}.constant {} : {}", text::dense(self.dialect, array)?, self.type_text(&ty)), ty))
    }

    fn primitive(&mut self, prim: &Prim, x: &[Deferred], ty: &Type) -> Result<Deferred> {
        if ty.shape.contains(&0) {
            return Ok(Deferred::splat(Scalar::zero(ty.dtype), &ty.shape));
        }
        if let Some(lowered) = self.lower(prim, x, ty)? {
            return Ok(lowered);
        }
        match prim {
            Prim::Map(op) => match op.spelling.get(self.dialect, x[0].dtype()) {
                Some(spelling) => self.elementwise(Operation::Spelled(spelling), x, ty),
                None => bail!("`{}` of {} cannot be exported to {}", op.name, x[0].dtype(), self.dialect_name()),
            },
            Prim::Select => self.elementwise(Operation::Select, x, ty),
            Prim::Cast(..) => self.elementwise(Operation::Convert, x, ty),
            Prim::StopGradient => Ok(x[0].clone()),
            Prim::View(view) => self.view(&x[0], view),
            Prim::Reshape(lengths) => self.reshape(&x[0], lengths),
            Prim::Contract(contraction) => self.contract(contraction, x),
            Prim::Reduce(reducer, axes) if let Some(fold) = Fold::of_reducer(*reducer) => {
                self.reduce(fold, &x[0], axes)
            }
            Prim::Concat(axis) => {
                let parts: Vec<Deferred> = x.iter().filter(|part| !part.is_empty()).cloned().collect();
                if self.is_linalg() {
                    self.concat_linalg(&parts, *axis, ty)
                } else {
                    self.concat_stablehlo(&parts, *axis, ty)
                }
            }
            Prim::Gather if self.is_linalg() => self.gather_linalg(&x[0], &x[1..], ty),
            Prim::Gather => self.gather_stablehlo(&x[0], &x[1..], ty),
            Prim::Update(view, _)
                if let Some(crop) = Crop::new(view)
                    && let Some(inverse) = crop.inverse(view) =>
            {
                let value = self.view(&x[1], &inverse)?;
                match () {
                    () if *crop.lengths == *ty.shape => Ok(value),
                    () if self.is_linalg() => self.insert_linalg(&x[0], &value, &crop),
                    () => self.insert_stablehlo(&x[0], &value, &crop),
                }
            }
            Prim::Scatter(_) if self.is_linalg() => self.scatter_linalg(&x[0], &x[1], &x[2..]),
            Prim::Scatter(combine) => self.scatter_stablehlo(Fold::of_combine(*combine), &x[0], &x[1], &x[2..]),
            &Prim::Scan { reducer, axis, reverse } if let Some(fold) = Fold::of_reducer(reducer) => {
                self.scan_stablehlo(fold, &x[0], axis, reverse)
            }
            _ => bail!("internal error: a primitive was not lowered for {}", self.dialect_name()),
        }
    }

    fn dialect_name(&self) -> &'static str {
        if self.is_linalg() { "linalg" } else { "StableHLO" }
    }

    pub fn elementwise(&mut self, operation: Operation, operands: &[Deferred], ty: &Type) -> Result<Deferred> {
        let operands = operands.iter().map(|operand| self.broadcast(operand, &ty.shape)).collect::<Result<Vec<_>>>()?;
        if self.is_linalg() {
            self.fuse(operation, operands, ty)
        } else {
            self.elementwise_stablehlo(&operation, &operands, ty)
        }
    }

    /// How this dialect writes the op that a fold applies.
    pub fn fold_spelling(&self, fold: Fold, dtype: DType) -> Result<&'static str> {
        fold.op(dtype).spelling.get(self.dialect, dtype).ok_or_else(|| error!("{dtype} values have no order"))
    }

    pub fn reduce(&mut self, fold: Fold, x: &Deferred, axes: &[usize]) -> Result<Deferred> {
        let kept: Vec<usize> = (0..x.shape().len()).filter(|axis| !axes.contains(axis)).collect();
        let ty = Type::new(&kept.iter().map(|&axis| x.shape()[axis]).collect::<Vec<_>>(), x.dtype());
        match () {
            () if x.is_empty() => Ok(Deferred::splat(fold.identity(ty.dtype), &ty.shape)),
            () if axes.iter().all(|&axis| x.shape()[axis] == 1) => self.reshape(x, &ty.shape),
            () if self.is_linalg() => self.generic(x, Some(fold), &kept, ty),
            () => self.reduce_stablehlo(fold, x, axes, ty),
        }
    }

    fn call(&mut self, op: &dyn Opaque, inputs: &[Deferred], types: &[Type]) -> Result<Vec<Deferred>> {
        let inputs = inputs.iter().map(|input| self.settled(input)).collect::<Result<Vec<_>>>()?;
        let (any, linalg): (&dyn Any, _) = (op, self.is_linalg());
        let names = if let Some(branch) = any.downcast_ref::<Cond>() {
            let (yes, no) = inputs[1..].split_at(branch.yes.inputs.len());
            let arms = [(&branch.yes, yes), (&branch.no, no)];
            if linalg { self.if_linalg(&inputs[0], arms, types)? } else { self.if_stablehlo(&inputs[0], arms, types)? }
        } else if let Some(counted) = any.downcast_ref::<For>() {
            let (state, captured) = inputs.split_at(types.len());
            if linalg {
                self.for_linalg(counted, state, captured)?
            } else {
                self.for_stablehlo(counted, state, captured)?
            }
        } else if let Some(repeated) = any.downcast_ref::<While>() {
            let (state, captured) = inputs.split_at(types.len());
            let captured = captured.split_at(repeated.condition.inputs.len() - state.len());
            if linalg {
                self.while_linalg(repeated, state, captured)?
            } else {
                self.while_stablehlo(repeated, state, captured)?
            }
        } else if let Some(results) = self.expanded(op, &inputs)? {
            return Ok(results);
        } else {
            let operands = inputs.iter().map(|input| self.operand(input)).collect::<Result<Vec<_>>>()?;
            let results: Vec<String> = types.iter().map(|ty| self.type_text(ty)).collect();
            let Some(text) = op.spell(self.dialect, &operands, &results) else {
                bail!("`{}` cannot be exported to {}", op.name(), self.dialect_name(); "compute it outside the function, and pass the result in");
            };
            let (head, names) = self.text.results(types.len());
            self.text.line(&(head + &text));
            names
        };
        Ok(names.into_iter().zip(types).map(|(name, ty)| Deferred::named(name, ty.clone())).collect())
    }

    /// An operation in a loop or branch may put off its expansion, so that a derivative of that still finds its rule.
    fn expanded(&mut self, op: &dyn Opaque, inputs: &[Deferred]) -> Result<Option<Vec<Deferred>>> {
        let (types, mut expands): (Vec<Type>, _) = (inputs.iter().map(Deferred::ty).collect(), false);
        let program = stage(self.dialect, &types, &mut |inputs| {
            op.expand(self.dialect, inputs).inspect(|_| expands = true).unwrap_or(Ok(Vec::new()))
        })?;
        expands.then(|| self.inline(&program, inputs.to_vec())).transpose()
    }

    /// Names for a loop's state: the values that its regions see, and `%inner = %outer, …`.
    pub fn carry(&mut self, state: &[Deferred]) -> Result<(Vec<Deferred>, String)> {
        let (mut inner, mut pairs) = (Vec::new(), Vec::new());
        for value in state {
            let (outer, name) = (self.operand(value)?, self.text.fresh("state"));
            pairs.push(format!("{name} = {}", outer.name));
            inner.push(Deferred::named(name, outer.ty));
        }
        Ok((inner, joined(pairs)))
    }
}
