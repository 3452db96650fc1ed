//! Operators, subscripts and index notation on sparse matrices.

use std::rc::Rc;

use sumac_array::Result;
use sumac_graph::{Axis, Index, ScalarOp, Tensor};
use sumac_runtime::{Host, Value};
use sumac_sparse::{Entry, NeedsDense, Operand, Sparse};
use sumac_syntax::ast::{BinaryOp, Reducer};

use crate::select::Key;
use crate::store::{self, Change};

/// Applies a scalar function to arguments of which one at least is sparse.
pub fn elementwise(op: &'static ScalarOp, args: &[Value]) -> Result<Value> {
    let entry = args.iter().find_map(|arg| if let Value::SparseEntry(entry) = arg { Some(entry) } else { None });
    let kept = match entry {
        Some(entry) => {
            let whole = |arg: &Value| match arg {
                Value::SparseEntry(other) => Ok(other.along(entry.axes)?.map(Operand::Sparse)),
                _ => entry.spread(&arg.to_tensor()?),
            };
            let operands: Option<Vec<Operand>> = args.iter().map(whole).collect::<Result<_>>()?;
            operands.map(|operands| entry.map(op, &operands)).transpose()?.flatten().map(Value::from)
        }
        None => Sparse::map(op, &args.iter().map(Value::to_operand).collect::<Result<Vec<_>>>()?)?.map(Value::from),
    };
    let on_dense_copies = || {
        let tensors: Result<Vec<Tensor>> = args.iter().map(Value::to_tensor).collect();
        let tensors = tensors.map_err(|error| NeedsDense::blame(op.name, error))?;
        Ok(Tensor::map(op, &tensors.iter().collect::<Vec<_>>())?.into())
    };
    kept.map_or_else(on_dense_copies, Ok)
}

/// A property that is sparse too.
pub fn property(matrix: &Sparse, name: &str) -> Option<Result<Value>> {
    let result = match name {
        "T" | "mT" => matrix.transpose(),
        "real" => matrix.values().real().and_then(|values| matrix.with_values(values)),
        "imag" => matrix.values().imag().and_then(|values| matrix.with_values(values)),
        _ => return None,
    };
    Some(result.map(Value::from))
}

pub fn get(matrix: &Sparse, indices: &[Index]) -> Result<Value> {
    match Entry::new(matrix, indices)? {
        Some(entry) => Ok(entry.into()),
        None => matrix.get(indices).map(Value::from),
    }
}

/// The key that a lone subscript of `base` stands for. A sparse mask gives the places where it is true.
pub fn key(base: &Value, subscript: Value) -> Result<Key<'static>> {
    match subscript.as_sparse() {
        Some(mask) if mask.dtype().is_bool() && base.shape() == Some(mask.shape()) && !mask.values().is_traced() => {
            let mask = mask.pruned()?;
            let indices = [0, 1].into_iter().map(|axis| mask.pattern().indices(axis).map(Index::Array));
            Ok(Key::Indices(indices.collect::<Result<_>>()?))
        }
        _ => Key::of(subscript),
    }
}

/// Writes into the part of a matrix that `key` selects.
pub fn write(target: &mut Rc<Sparse>, key: &Key, mut change: Change) -> Result<()> {
    if let (Key::Indices(indices), true) = (key, change.value.is_numeric()) {
        let (value, adds) = match &mut change.update {
            None => (Some(change.value.clone()), false),
            Some((BinaryOp::Add, _)) => (Some(change.value.clone()), true),
            Some((BinaryOp::Sub, _))
                if !target.dtype().is_unsigned() && !change.value.dtype().is_some_and(|dtype| dtype.is_unsigned()) =>
            {
                (
                    Some(crate::operators::elementwise(&sumac_graph::ops::NEG, std::slice::from_ref(&change.value))?),
                    true,
                )
            }
            Some(_) if target.repeats(indices)? => (None, false),
            Some((_, apply)) => (Some(apply(target.get(indices)?.into(), change.value.clone())?), false),
        };
        if let Some(value) = value
            && Rc::make_mut(target).set(indices, &value.to_operand()?, adds)?
        {
            return Ok(());
        }
    }
    let mut copy = target.dense()?.into();
    store::assign(&mut copy, std::slice::from_ref(key), change)?;
    *target = Rc::new(copy.to_sparse()?);
    Ok(())
}

/// The value of an index expression whose body gave `terms` (its factors, under a sum) while `axes` ran, if entries of
/// sparse matrices are among those and it can be had with no dense copy.
pub fn over(host: &mut dyn Host, reducer: Option<Reducer>, terms: &[Value], axes: &[Axis]) -> Result<Option<Value>> {
    let entry = |term: &Value| if let Value::SparseEntry(entry) = term { Some(Entry::clone(entry)) } else { None };
    let entries: Vec<Entry> = terms.iter().filter_map(entry).collect();
    if entries.is_empty() || axes.iter().any(|axis| axis.fixed().is_some()) {
        return Ok(None);
    }
    if let Some(Reducer::Sum | Reducer::Mean) = reducer {
        let factors = terms.iter().filter(|term| !matches!(term, Value::SparseEntry(_))).map(Value::to_tensor);
        let mut factors: Vec<Tensor> = factors.collect::<Result<_>>()?;
        if reducer == Some(Reducer::Mean) {
            factors.push((1.0 / axes.iter().map(|axis| axis.length() as f64).product::<f64>()).into());
        }
        let sum = Entry::sum_of_products(entries, factors, axes)?;
        let finished = |number: Tensor| if number.dtype().is_inexact() { number } else { number.typed() };
        return Ok(sum.map(|sum| sum.map_or_else(|number| finished(number).into(), Value::from)));
    }
    let Entry { matrix, axes: own } = &entries[0];
    if axes.iter().any(|axis| !own.contains(axis) || axis.varies(matrix.values())) {
        return Ok(None);
    }
    let function = reducer.and_then(|reducer| host.library().function(reducer.spelling()).cloned());
    match (function, axes) {
        (None, &[i, j]) => Ok(entries[0].along([i, j])?.map(Value::from)),
        (Some(function), &[axis]) => {
            let along = usize::from(own[1] == axis);
            let mut each = host
                .call_named(&function, vec![matrix.clone().into(), along.into()], &["axis".into()])?
                .into_tensor()?;
            if matches!(reducer, Some(Reducer::ArgMax | Reducer::ArgMin)) {
                each = each.add(axis.start())?;
            }
            Ok(Some(own[1 - along].item_of(&each)?.into()))
        }
        (Some(function), _) => host.call(&function, vec![matrix.clone().into()]).map(Some),
        _ => Ok(None),
    }
}
