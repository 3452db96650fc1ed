//! The vocabulary that matrix functions and their derivative rules are written in. All of it works on stacks.

use sumac_array::{DType, Result, Shape, bail, shape};
use sumac_graph::Tensor;
use sumac_math::{tril, triu};
use sumac_runtime::Args;

/// A tensor of at least two axes, seen as a stack of matrices.
pub(crate) trait Matrices {
    /// The axes before the matrices.
    fn stack_shape(&self) -> &[usize];
    fn rows(&self) -> usize;
    fn columns(&self) -> usize;
    /// The conjugate transpose.
    fn adjoint(&self) -> Result<Tensor>;
    /// The diagonal `offset` places right of the main one and all below it; zeros elsewhere.
    fn lower(&self, offset: i64) -> Result<Tensor>;
    /// The diagonal `offset` places right of the main one and all above it; zeros elsewhere.
    fn upper(&self, offset: i64) -> Result<Tensor>;
    /// The main diagonal; zeros elsewhere.
    fn only_diagonal(&self) -> Result<Tensor>;
    /// The first `at` rows, and the rest.
    fn split_rows(&self, at: usize) -> Result<(Tensor, Tensor)>;
    /// The first `at` columns, and the rest.
    fn split_columns(&self, at: usize) -> Result<(Tensor, Tensor)>;
    fn above(&self, other: &Tensor) -> Result<Tensor>;
    fn beside(&self, other: &Tensor) -> Result<Tensor>;
}

impl Matrices for Tensor {
    fn stack_shape(&self) -> &[usize] {
        &self.shape()[..self.rank() - 2]
    }

    fn rows(&self) -> usize {
        self.shape()[self.rank() - 2]
    }

    fn columns(&self) -> usize {
        self.shape()[self.rank() - 1]
    }

    fn adjoint(&self) -> Result<Tensor> {
        self.conj()?.matrix_transpose()
    }

    fn lower(&self, offset: i64) -> Result<Tensor> {
        tril(self, offset)
    }

    fn upper(&self, offset: i64) -> Result<Tensor> {
        triu(self, offset)
    }

    fn only_diagonal(&self) -> Result<Tensor> {
        on_diagonal(self.rows(), self.columns())?.select(self, 0)
    }

    fn split_rows(&self, at: usize) -> Result<(Tensor, Tensor)> {
        Ok((self.slice(self.rank() - 2, 0, at)?, self.slice(self.rank() - 2, at, self.rows())?))
    }

    fn split_columns(&self, at: usize) -> Result<(Tensor, Tensor)> {
        Ok((self.slice(self.rank() - 1, 0, at)?, self.slice(self.rank() - 1, at, self.columns())?))
    }

    fn above(&self, other: &Tensor) -> Result<Tensor> {
        Tensor::concat(&[self.clone(), other.clone()], self.rank() - 2)
    }

    fn beside(&self, other: &Tensor) -> Result<Tensor> {
        Tensor::concat(&[self.clone(), other.clone()], self.rank() - 1)
    }
}

pub(crate) fn on_diagonal(m: usize, n: usize) -> Result<Tensor> {
    Tensor::iota(n)?.eq(as_column(&Tensor::iota(m)?)?)
}

pub(crate) fn identity(m: usize, n: usize, dtype: DType) -> Result<Tensor> {
    on_diagonal(m, n)?.cast(dtype)
}

/// Vectors along the last axis as matrices of one column.
pub(crate) fn as_column(vectors: &Tensor) -> Result<Tensor> {
    vectors.expand_dims(vectors.rank())
}

/// Vectors along the last axis as matrices of one row.
pub(crate) fn as_row(vectors: &Tensor) -> Result<Tensor> {
    vectors.expand_dims(vectors.rank() - 1)
}

/// Numbers as matrices of one entry.
pub(crate) fn as_entry(numbers: &Tensor) -> Result<Tensor> {
    as_column(&as_column(numbers)?)
}

/// Square matrices with these vectors on their diagonals.
pub(crate) fn diagonal_matrix(vectors: &Tensor) -> Result<Tensor> {
    let row = as_row(vectors)?;
    on_diagonal(row.columns(), row.columns())?.select(row, 0)
}

/// The same matrices in a larger stack.
pub(crate) fn restack(matrices: &Tensor, stack: &[usize]) -> Result<Tensor> {
    matrices.broadcast_to(&stack.iter().copied().chain([matrices.rows(), matrices.columns()]).collect::<Shape>())
}

/// The spacing of a float or complex dtype at one.
pub(crate) fn epsilon(dtype: DType) -> f64 {
    if dtype == DType::F32 { f32::EPSILON.into() } else { f64::EPSILON }
}

/// The argument of `function` as a stack of float or complex matrices.
pub(crate) fn matrices(function: &str, a: &Tensor) -> Result<Tensor> {
    if a.rank() < 2 {
        bail!("`{function}` needs a matrix or a stack of them, but the shape is {}", shape::format(a.shape()));
    }
    a.inexact()
}

/// The argument `name`. With `hermitian=true`, it is the matrices that its lower triangles define, as in NumPy.
pub(crate) fn maybe_hermitian(args: &Args, name: &str) -> Result<Tensor> {
    if !args.flag("hermitian")? {
        return args.tensor(name);
    }
    let a = square(args.name(), &args.tensor(name)?)?;
    a.lower(-1)?.add(a.lower(-1)?.adjoint()?)?.add(a.real()?.only_diagonal()?)
}

/// As [`matrices`], and square.
pub(crate) fn square(function: &str, a: &Tensor) -> Result<Tensor> {
    let a = matrices(function, a)?;
    if a.rows() != a.columns() {
        let hint = match function {
            "solve" => "`lstsq` finds the best fit of a rectangular system",
            "inv" => "`pinv` gives the pseudo-inverse of a rectangular matrix",
            _ => "the last two axes must have the same length",
        };
        bail!("`{function}` needs a square matrix, but the shape is {}", shape::format(a.shape()); "{hint}");
    }
    Ok(a)
}

/// Lets `solver`, which takes stacks of matrices of one dtype and stack shape, solve `a x = b` by NumPy's rules:
/// `b` is one vector or a stack of matrices, and the stacks broadcast.
pub(crate) fn solve_with(
    function: &str,
    a: &Tensor,
    b: &Tensor,
    solver: &mut dyn FnMut(Tensor, Tensor) -> Result<Tensor>,
) -> Result<Tensor> {
    let shapes = || format!("{} and {}", shape::format(a.shape()), shape::format(b.shape()));
    if b.shape().get(b.rank().saturating_sub(2)) != Some(&a.rows()) {
        bail!("`{function}` needs a right-hand side with {} rows, but the shapes are {}", a.rows(), shapes();
            "it is one vector, or matrices whose columns are vectors; for a stack of vectors, write `b[..., none]`");
    }
    let dtype = a.dtype().promote(b.dtype().inexact());
    let (matrix, sides) = (a.cast(dtype)?, if b.rank() == 1 { as_column(b)? } else { b.clone() }.cast(dtype)?);
    let x = if a.rank() == 2 && b.rank() > 2 {
        // One factorisation serves the whole stack, laid side by side.
        let moved = sides.move_axis(b.rank() - 2, 0)?;
        let x = solver(matrix, moved.reshape(&[a.rows(), moved.shape()[1..].iter().product()])?)?;
        let shape: Shape = [a.columns()].iter().chain(&moved.shape()[1..]).copied().collect();
        x.reshape(&shape)?.move_axis(0, b.rank() - 2)?
    } else {
        let Ok(stack) = shape::broadcast(matrix.stack_shape(), sides.stack_shape()) else {
            bail!("`{function}` cannot pair the stacks of matrices in shapes {}", shapes());
        };
        solver(restack(&matrix, &stack)?, restack(&sides, &stack)?)?
    };
    if b.rank() == 1 { x.reshape(&x.shape()[..x.rank() - 1]) } else { Ok(x) }
}
