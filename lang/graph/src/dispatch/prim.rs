//! The primitives: their operands, their result types, and how the engine runs them.

use std::fmt;
use std::rc::Rc;

use smallvec::SmallVec;
use sumac_array::{Array, DType, Result, Shape, View, bail, error, shape};
use sumac_engine::{CastMode, Combine, Lazy, Reducer};

use crate::{Opaque, ScalarOp, Tensor};

/// A shape and a dtype.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Type {
    pub shape: Shape,
    pub dtype: DType,
}

impl Type {
    pub fn new(shape: &[usize], dtype: DType) -> Type {
        Type { shape: Shape::from_slice(shape), dtype }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.dtype, shape::format(&self.shape))
    }
}

pub type Labels = SmallVec<[u32; 4]>;

/// A label per axis of each operand and of the result. No operand repeats one, and equal labels have equal lengths.
#[derive(Clone, Debug)]
pub struct Contraction {
    pub inputs: Vec<Labels>,
    pub output: Labels,
    pub wrapping: bool,
}

/// Promotion and shape checks come before a primitive is bound, so its operands are always valid.
#[derive(Clone)]
pub enum Prim {
    /// Operands of one dtype, broadcast as in NumPy.
    Map(&'static ScalarOp),
    /// (bool condition, yes, no), broadcast as in NumPy.
    Select,
    Cast(DType, CastMode),
    /// The identity, with no derivative.
    StopGradient,
    /// The axes are sorted, and the result lacks them.
    Reduce(Reducer, Shape),
    View(View),
    Reshape(Shape),
    Contract(Contraction),
    Concat(usize),
    /// (source, indices…): see [`Tensor::gather`].
    Gather,
    /// (target, value): the target with the value, which has the view's shape, combined into the view.
    Update(View, Combine),
    /// (target, value, indices…): the inverse of `Gather`; the value has the shape that it would give.
    Scatter(Combine),
    Scan {
        reducer: Reducer,
        axis: usize,
        reverse: bool,
    },
    /// The only primitive with several results. Control flow is one too: `Cond`, `While` and `For`.
    Call(Rc<dyn Opaque>),
}

pub(crate) fn broadcast_shape(args: &[&Tensor]) -> Result<Shape> {
    args.iter().try_fold(Shape::new(), |so_far, arg| shape::broadcast(&so_far, arg.shape()))
}

pub(crate) fn gathered_shape(source: &[usize], indices: &[&Tensor]) -> Result<Shape> {
    if indices.len() > source.len() || indices.iter().any(|index| index.dtype() != DType::I64) {
        bail!("cannot index shape {} with these {} index arrays", shape::format(source), indices.len());
    }
    let mut shape = broadcast_shape(indices).map_err(|error| error.context("index arrays"))?;
    shape.extend_from_slice(&source[indices.len()..]);
    shape::checked_size(&shape)?;
    Ok(shape)
}

impl Prim {
    /// The type of the one result.
    pub(crate) fn result_type(&self, args: &[&Tensor]) -> Result<Type> {
        let Type { mut shape, mut dtype } = args[0].ty();
        match self {
            Prim::Map(op) => (shape, dtype) = (broadcast_shape(args)?, op.output(dtype)?),
            Prim::Select => (shape, dtype) = (broadcast_shape(args)?, args[1].dtype()),
            Prim::Cast(to, _) => dtype = *to,
            Prim::Reduce(reducer, axes) => {
                axes.iter().rev().for_each(|&axis| _ = shape.remove(axis));
                if matches!(reducer, Reducer::ArgMax | Reducer::ArgMin) {
                    dtype = DType::I64;
                }
            }
            Prim::View(View { shape: new, .. }) | Prim::Reshape(new) => shape = new.clone(),
            Prim::Contract(contraction) => {
                shape = contraction.space_of(args).1;
                shape.truncate(contraction.output.len());
            }
            Prim::Concat(axis) => shape[*axis] = args.iter().map(|arg| arg.shape()[*axis]).sum(),
            Prim::Gather => shape = gathered_shape(&shape, &args[1..])?,
            Prim::StopGradient | Prim::Update(..) | Prim::Scatter(_) | Prim::Scan { .. } | Prim::Call(_) => {}
        }
        Ok(Type { shape, dtype })
    }

    /// Hands a primitive with one result to the engine.
    #[inline]
    pub(crate) fn run(&self, args: &[&Lazy]) -> Result<Lazy> {
        let forced = || args.iter().map(|arg| arg.force()).collect::<Result<Vec<Array>>>();
        match self {
            Prim::Map(op) => Lazy::map(op.func, args),
            Prim::Select => Lazy::select(args[0], args[1], args[2]),
            Prim::Cast(dtype, mode) => args[0].cast(*dtype, *mode),
            Prim::StopGradient => Ok(args[0].clone()),
            Prim::Reduce(reducer, axes) => args[0].reduce(*reducer, axes),
            Prim::View(view) => match args[0].ready() {
                // One element is copied out, so that it does not keep a large buffer shared.
                Some(array)
                    if view.shape.is_empty()
                        && let Some(element) = array.get(&view.starts) =>
                {
                    Ok(Array::scalar(element).into())
                }
                _ => args[0].view(view),
            },
            Prim::Reshape(shape) => args[0].reshape(shape),
            Prim::Contract(Contraction { inputs, output, wrapping }) => {
                let arrays = forced()?;
                let operands: Vec<(&Array, &[u32])> =
                    arrays.iter().zip(inputs.iter().map(|labels| &labels[..])).collect();
                sumac_engine::contract(&operands, output, *wrapping).map(Lazy::from)
            }
            Prim::Concat(axis) => sumac_engine::concat(&forced()?, *axis).map(Lazy::from),
            Prim::Gather => args[0].gather(&args[1..]),
            Prim::Scan { reducer, axis, reverse } => {
                sumac_engine::scan(&args[0].force()?, *reducer, *axis, *reverse).map(Lazy::from)
            }
            Prim::Update(..) | Prim::Scatter(_) | Prim::Call(_) => {
                Err(error!("internal error: a primitive took the wrong path"))
            }
        }
    }

    /// Runs `Update` or `Scatter` in place.
    pub(crate) fn run_write(&self, target: &mut Tensor, rest: &[&Tensor]) -> Result<()> {
        // Forced first, since a pending operand may read the target and so keep its buffer shared.
        let arrays: SmallVec<[Array; 3]> = rest.iter().map(|operand| operand.array()).collect::<Result<_>>()?;
        match self {
            Prim::Update(view, combine) => {
                sumac_engine::update(target.array_mut()?, view, &arrays[0].clone().into(), *combine)
            }
            Prim::Scatter(combine) => sumac_engine::scatter(target.array_mut()?, &arrays[1..], &arrays[0], *combine),
            _ => bail!("internal error: this primitive writes nothing"),
        }
    }
}
