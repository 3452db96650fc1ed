//! The batching rule of every primitive. A batched tensor keeps its batch axis first.

use std::rc::Rc;

use sumac_array::{Result, Shape, View, interrupt};

use super::tensor::Repr;
use crate::{Batching, Opaque, Prim, Tensor};

pub(crate) fn wrap(level: u32, stack: Tensor) -> Tensor {
    Tensor::new(Repr::Batched { level, stack })
}

/// All the items, if `tensor` varies along this level.
pub(crate) fn stack_at(tensor: &Tensor, level: u32) -> Option<&Tensor> {
    match tensor.live().repr() {
        Repr::Batched { level: own, stack } if *own == level => Some(stack),
        _ => None,
    }
}

fn with_leading(length: usize, shape: &[usize]) -> Shape {
    [length].into_iter().chain(shape.iter().copied()).collect()
}

/// All the items, broadcast if `tensor` is the same for all.
pub(crate) fn unwrap_whole(tensor: &Tensor, level: u32, length: usize) -> Result<Tensor> {
    match stack_at(tensor, level) {
        Some(stack) => Ok(stack.clone()),
        None => tensor.view_unchecked(View::broadcast(tensor.shape(), &with_leading(length, tensor.shape()))),
    }
}

/// Operands that broadcast together item by item, ready to broadcast together as wholes.
fn aligned(args: &[&Tensor], level: u32) -> Result<Vec<Tensor>> {
    let rank = args.iter().map(|arg| arg.rank()).max().unwrap_or(0);
    let align = |arg: &&Tensor| match stack_at(arg, level) {
        Some(stack) => {
            let mut shape = Shape::from_slice(stack.shape());
            (arg.rank()..rank).for_each(|_| shape.insert(1, 1));
            stack.reshape_unchecked(&shape)
        }
        None => Ok((*arg).clone()),
    };
    args.iter().map(align).collect()
}

/// Index arrays for a source or target that has the batch axis too.
fn with_batch_index(indices: &[&Tensor], level: u32, length: usize) -> Result<Vec<Tensor>> {
    let own = wrap(level, Tensor::iota(length)?);
    aligned(&[&[&own], indices].concat(), level)
}

pub(crate) fn bind(level: u32, length: usize, prim: &Prim, args: &[&Tensor]) -> Result<Tensor> {
    let lower = |prim: &Prim, args: &[Tensor]| super::bind::bind(prim, &args.iter().collect::<Vec<_>>());
    let wholes = || args.iter().map(|arg| unwrap_whole(arg, level, length)).collect::<Result<Vec<_>>>();
    let stack = match prim {
        Prim::Map(_) | Prim::Select | Prim::Cast(..) | Prim::StopGradient => lower(prim, &aligned(args, level)?)?,
        Prim::Reduce(reducer, axes) => {
            lower(&Prim::Reduce(*reducer, axes.iter().map(|axis| axis + 1).collect()), &wholes()?)?
        }
        Prim::View(view) => wholes()?[0].view_unchecked(view.batched(length))?,
        Prim::Reshape(shape) => lower(&Prim::Reshape(with_leading(length, shape)), &wholes()?)?,
        Prim::Concat(axis) => lower(&Prim::Concat(axis + 1), &wholes()?)?,
        &Prim::Scan { reducer, axis, reverse } => lower(&Prim::Scan { reducer, axis: axis + 1, reverse }, &wholes()?)?,
        Prim::Contract(contraction) => {
            let mut contraction = contraction.clone();
            let label = contraction.inputs.iter().flatten().max().map_or(0, |last| last + 1);
            contraction.output.insert(0, label);
            let mut operands = args.to_vec();
            for (operand, labels) in operands.iter_mut().zip(&mut contraction.inputs) {
                if let Some(stack) = stack_at(operand, level) {
                    *operand = stack;
                    labels.insert(0, label);
                }
            }
            contraction.bind(&operands)?
        }
        Prim::Gather => match stack_at(args[0], level) {
            None => args[0].gather(&aligned(&args[1..], level)?)?,
            Some(source) => source.gather(&with_batch_index(&args[1..], level, length)?)?,
        },
        Prim::Update(..) | Prim::Scatter(_) | Prim::Call(_) => lower(prim, &wholes()?)?,
    };
    Ok(wrap(level, stack))
}

pub(crate) fn write(level: u32, length: usize, prim: &Prim, target: &mut Tensor, rest: &[&Tensor]) -> Result<()> {
    let mut operands = vec![unwrap_whole(rest[0], level, length)?];
    let prim = match prim {
        Prim::Update(view, combine) => Prim::Update(view.batched(length), *combine),
        other => {
            operands.extend(with_batch_index(&rest[1..], level, length)?);
            other.clone()
        }
    };
    let operands: Vec<&Tensor> = operands.iter().collect();
    if stack_at(target, level).is_some()
        && let Repr::Batched { stack, .. } = &mut Rc::make_mut(&mut target.0).repr
    {
        return super::bind::write(&prim, stack, &operands);
    }
    let mut stack = unwrap_whole(target, level, length)?;
    super::bind::write(&prim, &mut stack, &operands)?;
    *target = wrap(level, stack);
    Ok(())
}

pub(crate) fn call(level: u32, length: usize, op: &Rc<dyn Opaque>, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    let batched: Vec<bool> = inputs.iter().map(|input| stack_at(input, level).is_some()).collect();
    let lowered: Vec<Tensor> = inputs.iter().map(|input| stack_at(input, level).unwrap_or(input).clone()).collect();
    let stacks = match (op.batch(&lowered, &batched, length), op.batching()) {
        (Some(stacks), _) => stacks?,
        (None, Batching::Leading) => {
            let wholes = inputs.iter().map(|input| unwrap_whole(input, level, length));
            Tensor::call_shared(op, &wholes.collect::<Result<Vec<_>>>()?)?
        }
        (None, Batching::Loop) if length == 0 => {
            let types = op.types(&inputs.iter().map(Tensor::ty).collect::<Vec<_>>())?;
            types.iter().map(|ty| Tensor::zeros(&with_leading(0, &ty.shape), ty.dtype)).collect::<Result<_>>()?
        }
        (None, Batching::Loop) => call_each(op, &lowered, &batched, length)?,
    };
    Ok(stacks.into_iter().map(|stack| wrap(level, stack)).collect())
}

fn call_each(op: &Rc<dyn Opaque>, inputs: &[Tensor], batched: &[bool], length: usize) -> Result<Vec<Tensor>> {
    let mut columns: Vec<Vec<Tensor>> = Vec::new();
    for position in 0..length {
        interrupt::check()?;
        let item =
            |(input, &batched): (&Tensor, &bool)| if batched { input.pick(0, position) } else { Ok(input.clone()) };
        let results = Tensor::call_shared(op, &inputs.iter().zip(batched).map(item).collect::<Result<Vec<_>>>()?)?;
        columns.resize_with(results.len(), Vec::new);
        columns.iter_mut().zip(results).for_each(|(column, result)| column.push(result));
    }
    columns.iter().map(|column| Tensor::stack(column, 0)).collect()
}
