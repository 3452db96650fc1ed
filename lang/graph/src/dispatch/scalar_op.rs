//! The definition of a scalar function: its loops, dtypes, derivative and names in the export dialects.

use sumac_array::{DType, Result, Scalar, bail};
use sumac_engine::Func;

use crate::{Class, Dialect, Kind, Tensor, Typing};

/// Writes a function with other operations.
type Expansion = fn(&[&Tensor]) -> Result<Tensor>;

/// An elementwise function. Built as a `static`, from [`ScalarOp::new`] or [`ScalarOp::float`].
pub struct ScalarOp {
    /// As users write it.
    pub name: &'static str,
    pub func: &'static Func,
    pub typing: Typing,
    pub class: Class,
    pub derivative: Derivative,
    pub spelling: Spelling,
    /// Used in export where `spelling` has no name for the dialect and dtype.
    pub expansion: Option<Expansion>,
    /// For the dtypes in which `func` can fail: where it does not. An export that keeps its checks uses this.
    pub requirement: Option<Expansion>,
    /// For a length: its square, which is smooth at zero. See [`Tensor::with_square`].
    pub square: Option<Expansion>,
}

/// What a derivative rule may use.
pub struct Partial<'a> {
    pub args: &'a [Tensor],
    pub out: &'a Tensor,
    /// The position of the argument in question.
    pub wrt: usize,
}

impl Partial<'_> {
    /// The first argument.
    pub fn x(&self) -> &Tensor {
        &self.args[0]
    }

    /// The second argument.
    pub fn y(&self) -> &Tensor {
        &self.args[1]
    }
}

#[derive(Clone, Copy)]
pub enum Derivative {
    /// Differentiating is an error that names the function.
    Missing,
    /// Piecewise constant, so that its arguments count as not used.
    Zero,
    /// It picks one of its arguments, as `maximum` does: gives a mask of where it picks this one. Equal arguments share.
    Picks(fn(&Partial) -> Result<Tensor>),
    /// Gives the partial derivative (for complex functions, the holomorphic one).
    Partial(fn(&Partial) -> Result<Tensor>),
    /// Gives an argument's cotangent from the result's alone, so the tape keeps nothing.
    Linear(fn(cotangent: &Tensor, wrt: usize) -> Result<Tensor>),
    /// Gives an argument's cotangent. It must be linear in `cotangent`.
    Pullback(fn(cotangent: &Tensor, &Partial) -> Result<Tensor>),
}

/// The text that stands before the operands in each dialect, such as `math.sin` or `arith.cmpf olt,`; empty if none.
#[derive(Clone, Copy)]
pub struct Spelling {
    pub stablehlo: &'static str,
    /// For linalg bodies: float, signed, unsigned or bool, complex.
    pub linalg: [&'static str; 4],
}

impl Spelling {
    pub fn get(&self, dialect: Dialect, dtype: DType) -> Option<&'static str> {
        let column = match dtype {
            DType::F32 | DType::F64 => 0,
            DType::I32 | DType::I64 => 1,
            DType::U32 | DType::U64 | DType::Bool => 2,
            DType::C128 => 3,
        };
        Some(if dialect == Dialect::StableHlo { self.stablehlo } else { self.linalg[column] }).filter(|s| !s.is_empty())
    }
}

impl ScalarOp {
    pub const fn new(name: &'static str, func: &'static Func, typing: Typing, class: Class) -> ScalarOp {
        let spelling = Spelling { stablehlo: "", linalg: [""; 4] };
        ScalarOp {
            name,
            func,
            typing,
            class,
            derivative: Derivative::Missing,
            spelling,
            expansion: None,
            requirement: None,
            square: None,
        }
    }

    /// A function of floats, which takes integers as `f64`, and complex numbers if `func` has a loop for them.
    pub const fn float(name: &'static str, func: &'static Func) -> ScalarOp {
        ScalarOp::new(name, func, Typing::Inexact, Class::Inexact)
    }

    pub const fn derivative(mut self, derivative: Derivative) -> ScalarOp {
        self.derivative = derivative;
        self
    }

    pub const fn partial(self, rule: fn(&Partial) -> Result<Tensor>) -> ScalarOp {
        self.derivative(Derivative::Partial(rule))
    }

    /// Its name in StableHLO or CHLO, and in a linalg body for floats.
    pub const fn exports(self, stablehlo: &'static str, float: &'static str) -> ScalarOp {
        self.exports_by_dtype(stablehlo, [float, "", "", ""])
    }

    /// See [`Spelling`].
    pub const fn exports_by_dtype(mut self, stablehlo: &'static str, linalg: [&'static str; 4]) -> ScalarOp {
        self.spelling = Spelling { stablehlo, linalg };
        self
    }

    pub const fn expands(mut self, expansion: Expansion) -> ScalarOp {
        self.expansion = Some(expansion);
        self
    }

    pub const fn requires(mut self, requirement: Expansion) -> ScalarOp {
        self.requirement = Some(requirement);
        self
    }

    pub const fn root_of(mut self, square: Expansion) -> ScalarOp {
        self.square = Some(square);
        self
    }

    /// Whether this is that very op.
    #[inline]
    pub fn is(&self, other: &ScalarOp) -> bool {
        std::ptr::eq(self, other)
    }

    /// The result's dtype for operands converted to `dtype`.
    #[inline]
    pub fn output(&self, dtype: DType) -> Result<DType> {
        self.class.check(self.name, dtype)?;
        match self.func.output(dtype) {
            Some(output) => Ok(output),
            None if dtype.is_complex() => bail!("`{}` takes {} values, not {dtype}", self.name, Class::Float.name()),
            None => bail!("`{}` is not defined for {dtype}", self.name),
        }
    }

    /// Applies the op to scalars given as (value, weak), as [`Tensor::map`] would but with no allocation.
    pub fn apply(&'static self, args: &[(Scalar, bool)]) -> Result<(Scalar, bool)> {
        let kinds = args.iter().map(|&(value, weak)| Kind::scalar(value.dtype(), weak));
        let dtype = self.typing.resolve(self.name, kinds.clone())?;
        let weak = Kind::of_result(self.output(dtype)?, true, kinds).weak;
        let mut operands = [Scalar::Bool(false); 3];
        let exact = match *args {
            [(a, _), (b, _)] if self.typing == Typing::Compare => a.to_integer().zip(b.to_integer()),
            _ => None,
        };
        if let Some((a, b)) = exact {
            operands[..2].copy_from_slice(&[Scalar::I64((a - b).signum() as i64), Scalar::I64(0)]);
        } else {
            for (operand, (value, _)) in operands.iter_mut().zip(args) {
                *operand = value.cast(dtype)?;
            }
        }
        Ok((self.func.apply(&operands[..args.len().min(3)])?, weak))
    }
}
