//! The tensor: a value, or a transform's stand-in for one.

use std::cell::Cell;
use std::fmt;
use std::rc::Rc;

use sumac_array::{Array, C128, DType, Error, ErrorKind, Result, Scalar, bail, error, shape};
use sumac_engine::Lazy;

use super::recording::Recording;
use super::stage::{Builder, Var};
use crate::Type;

/// An array as programs see it. One pointer wide, and cheap to clone.
#[derive(Clone)]
pub struct Tensor(pub(crate) Rc<Inner>);

/// A function on flat lists of tensors.
pub type TensorFn<'a> = &'a mut dyn FnMut(&[Tensor]) -> Result<Vec<Tensor>>;

#[derive(Clone)]
pub(crate) struct Inner {
    /// A weak value takes the dtype of what it is combined with: see [`crate::Kind`].
    pub weak: bool,
    pub repr: Repr,
    /// See [`Tensor::with_square`].
    pub square: Option<Tensor>,
}

#[derive(Clone)]
pub(crate) enum Repr {
    Value(Lazy),
    /// Entry `id` of a tape.
    Taped {
        tape: Rc<Recording>,
        id: u32,
        primal: Tensor,
    },
    /// One item of `stack`, whose first axis is the batch level's.
    Batched {
        level: u32,
        stack: Tensor,
    },
    Staged {
        builder: Rc<Builder>,
        var: Var,
        ty: Type,
    },
}

thread_local! {
    static WANTED: Cell<usize> = const { Cell::new(0) };
}

/// How often code that was being compiled has needed a value which was not known, and has failed for that.
pub fn values_wanted() -> usize {
    WANTED.get()
}

#[cold]
fn value_wanted() -> Error {
    WANTED.set(WANTED.get() + 1);
    error!("it needs to know a value that varies")
}

impl From<Lazy> for Tensor {
    #[inline]
    fn from(value: Lazy) -> Tensor {
        Tensor::new(Repr::Value(value))
    }
}

impl From<Array> for Tensor {
    #[inline]
    fn from(array: Array) -> Tensor {
        Lazy::from(array).into()
    }
}

impl From<Scalar> for Tensor {
    #[inline]
    fn from(value: Scalar) -> Tensor {
        Tensor::scalar(value)
    }
}

impl From<&Tensor> for Tensor {
    #[inline]
    fn from(tensor: &Tensor) -> Tensor {
        tensor.clone()
    }
}

macro_rules! weak_from {
    ($($rust:ty),*) => {$(
        /// A weak scalar, as a literal is.
        impl From<$rust> for Tensor {
            fn from(value: $rust) -> Tensor {
                Tensor::scalar(value.into()).weak()
            }
        }
    )*};
}

weak_from!(bool, i64, f64, C128);

impl Tensor {
    #[inline]
    pub(crate) fn new(repr: Repr) -> Tensor {
        Tensor(Rc::new(Inner { weak: false, repr, square: None }))
    }

    #[inline]
    pub(crate) fn repr(&self) -> &Repr {
        &self.0.repr
    }

    /// A typed scalar.
    #[inline]
    pub fn scalar(value: Scalar) -> Tensor {
        Array::scalar(value).into()
    }

    /// One value, broadcast: it takes no memory until it is written.
    pub fn full(shape: &[usize], value: Scalar) -> Result<Tensor> {
        if shape.iter().any(|&length| length > 1) {
            sumac_engine::note(|| format!("fill {} {}", shape::format(shape), value.dtype()));
        }
        Ok(Array::splat(shape, value)?.into())
    }

    pub fn zeros(shape: &[usize], dtype: DType) -> Result<Tensor> {
        Tensor::full(shape, Scalar::zero(dtype))
    }

    pub fn ones(shape: &[usize], dtype: DType) -> Result<Tensor> {
        Tensor::full(shape, Scalar::one(dtype))
    }

    pub fn zeros_like(&self) -> Result<Tensor> {
        Tensor::zeros(self.shape(), self.dtype())
    }

    /// `0..length`, as `i64`.
    pub fn iota(length: usize) -> Result<Tensor> {
        shape::checked_size(&[length])?;
        Ok(Lazy::iota(length)?.into())
    }

    #[inline]
    pub fn shape(&self) -> &[usize] {
        match self.repr() {
            Repr::Value(value) => value.shape(),
            Repr::Taped { primal, .. } => primal.shape(),
            Repr::Batched { stack, .. } => &stack.shape()[1..],
            Repr::Staged { ty, .. } => &ty.shape,
        }
    }

    #[inline]
    pub fn dtype(&self) -> DType {
        match self.repr() {
            Repr::Value(value) => value.dtype(),
            Repr::Taped { primal: inner, .. } | Repr::Batched { stack: inner, .. } => inner.dtype(),
            Repr::Staged { ty, .. } => ty.dtype,
        }
    }

    #[inline]
    pub fn rank(&self) -> usize {
        self.shape().len()
    }

    pub fn size(&self) -> usize {
        self.shape().iter().product()
    }

    pub fn ty(&self) -> Type {
        Type::new(self.shape(), self.dtype())
    }

    #[inline]
    pub fn is_weak(&self) -> bool {
        self.0.weak
    }

    #[inline]
    pub fn with_weak(mut self, weak: bool) -> Tensor {
        if self.0.weak != weak {
            Rc::make_mut(&mut self.0).weak = weak;
        }
        self
    }

    pub fn weak(self) -> Tensor {
        self.with_weak(true)
    }

    pub fn typed(self) -> Tensor {
        self.with_weak(false)
    }

    /// Whether both are one and the same tensor, which says nothing of tensors that are merely equal.
    #[inline]
    pub fn same(&self, other: &Tensor) -> bool {
        Rc::ptr_eq(&self.0, &other.0)
    }

    /// This tensor without the marks of tapes that have stopped recording.
    #[inline]
    pub(crate) fn live(&self) -> &Tensor {
        let mut tensor = self;
        while let Repr::Taped { tape, primal, .. } = tensor.repr()
            && !tape.is_open()
        {
            tensor = primal;
        }
        tensor
    }

    /// The same value, no longer tied to tapes that have stopped recording.
    pub fn settled(&self) -> Tensor {
        self.live().clone().with_weak(self.is_weak())
    }

    /// The level of the outermost transform that traces it; 0 for a plain value.
    #[inline]
    pub(crate) fn level(&self) -> u32 {
        match self.live().repr() {
            Repr::Value(_) => 0,
            Repr::Taped { tape, .. } => tape.level,
            Repr::Batched { level, .. } => *level,
            Repr::Staged { builder, .. } => builder.level,
        }
    }

    /// This tensor, then each one that it stands in for.
    pub(crate) fn layers(&self) -> impl Iterator<Item = &Tensor> {
        std::iter::successors(Some(self.live()), |tensor| match tensor.repr() {
            Repr::Taped { primal: inner, .. } | Repr::Batched { stack: inner, .. } => Some(inner.live()),
            _ => None,
        })
    }

    #[inline]
    pub fn is_traced(&self) -> bool {
        self.level() != 0
    }

    /// Whether a derivative with respect to it is being recorded, or may be once the code being compiled runs.
    pub fn is_taped(&self) -> bool {
        self.layers().any(|layer| match layer.repr() {
            Repr::Staged { builder, ty, .. } => {
                builder.dialect.is_none() && ty.dtype.is_inexact() && super::level::is_under_tape(builder.level)
            }
            repr => matches!(repr, Repr::Taped { .. }),
        })
    }

    /// Whether it varies along an index or a `vmap`.
    pub fn is_batched(&self) -> bool {
        self.batch_level().is_some()
    }

    pub(crate) fn batch_level(&self) -> Option<u32> {
        self.layers().find_map(|layer| match layer.repr() {
            Repr::Batched { level, .. } => Some(*level),
            _ => None,
        })
    }

    /// Whether it depends on the arguments of code that is being exported or compiled.
    pub fn is_staged(&self) -> bool {
        self.layers().any(|layer| matches!(layer.repr(), Repr::Staged { .. }))
    }

    /// The engine's value, unless it is traced.
    #[inline]
    pub fn lazy(&self) -> Option<&Lazy> {
        match self.live().repr() {
            Repr::Value(value) => Some(value),
            _ => None,
        }
    }

    /// The array, if it is untraced and already computed.
    #[inline]
    pub fn ready(&self) -> Option<&Array> {
        self.lazy()?.ready()
    }

    /// Computes the array. A traced tensor is an error, so that no derivative is ever dropped unnoticed.
    pub fn array(&self) -> Result<Array> {
        self.lazy().ok_or_else(|| self.not_concrete())?.force()
    }

    /// Computes the array even while its derivative is being recorded: for printing, and for decisions.
    pub fn peek(&self) -> Result<Array> {
        match self.repr() {
            Repr::Taped { primal, .. } => primal.peek(),
            _ => self.array(),
        }
    }

    /// The one element of an untraced tensor of size 1.
    pub fn item(&self) -> Result<Scalar> {
        let only = (self.size() == 1).then(|| self.array()).transpose()?.and_then(|array| array.get_flat(0));
        only.ok_or_else(|| error!("expected one number, found an array of shape {}", shape::format(self.shape())))
    }

    /// The array, for writing in place. Other holders of this tensor keep the old value. A write makes it typed.
    #[inline]
    pub fn array_mut(&mut self) -> Result<&mut Array> {
        if !matches!(self.repr(), Repr::Value(_)) {
            *self = self.array()?.into();
        }
        let inner = Rc::make_mut(&mut self.0);
        inner.weak = false;
        match &mut inner.repr {
            Repr::Value(value) => value.array_mut(),
            _ => bail!("internal error: a computed tensor holds no array"),
        }
    }

    /// The computed array that lies under any tracers.
    pub fn storage(&self) -> Option<&Array> {
        self.layers().last()?.ready()
    }

    /// The same value, for every transform too, with a buffer of its own.
    pub fn copied(&self) -> Result<Tensor> {
        let mut inner = (*self.0).clone();
        match &mut inner.repr {
            Repr::Value(value) => *value = value.force()?.copy()?.into(),
            Repr::Taped { primal: below, .. } | Repr::Batched { stack: below, .. } => *below = below.copied()?,
            Repr::Staged { .. } => {}
        }
        Ok(Tensor(Rc::new(inner)))
    }

    /// Computes whatever is pending, under any tracers.
    pub fn force(&self) -> Result<()> {
        match self.layers().last().map(Tensor::repr) {
            Some(Repr::Value(value)) => value.compute(),
            _ => Ok(()),
        }
    }

    /// The same value with nothing pending, so that [`Tensor::ready`] gives it unless it is traced or on a device.
    pub fn computed(&self) -> Result<Tensor> {
        match self.repr() {
            Repr::Value(value) => value.compute().map(|()| self.clone()),
            _ => self.force().map(|()| self.settled()),
        }
    }

    #[cold]
    fn not_concrete(&self) -> Error {
        if let Some(level) = self.batch_level() {
            error!("this needs one value, but it varies along an index").with_kind(ErrorKind::NeedsLoop(level))
        } else if self.is_staged() && crate::is_compiling() {
            value_wanted()
        } else if self.is_staged() {
            error!("cannot export this: it needs a value that depends on the function's arguments";
                "shapes, slice bounds and options must be known when exporting; `where` can often replace a mask")
        } else {
            error!("there is no derivative rule for this use of the value";
                "if it should count as a constant, wrap it in `stop_gradient(…)`")
        }
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.ready() {
            Some(array) => array.fmt(f),
            None => write!(f, "<{}>", self.ty()),
        }
    }
}
