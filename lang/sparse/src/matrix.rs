//! The sparse matrix, and its passage to and from the dense one.

use std::rc::Rc;

use sumac_array::{Array, DType, ErrorKind, Result, bail, error, memory, shape};
use sumac_graph::{Combine, Tensor};

use crate::Pattern;
use crate::moves::Moves;
use crate::pattern::Builder;

/// Invariant: `values` is a vector with one item for each entry of the pattern.
#[derive(Clone, Debug)]
pub struct Sparse {
    pub(crate) pattern: Rc<Pattern>,
    pub(crate) values: Tensor,
}

/// The payload of the error that a dense copy does not fit. Each library function that it passes names itself in that.
pub struct NeedsDense;

impl NeedsDense {
    /// Puts `function` in front of such an error, and leaves any other alone.
    pub fn blame(function: &str, error: sumac_array::Error) -> sumac_array::Error {
        match (error.payload::<NeedsDense>(), error.message().split_once("needs a dense")) {
            (Some(_), Some((_, rest))) => error!("`{function}` needs a dense{rest}")
                .with_hint(error.hint().unwrap_or_default())
                .with_kind(ErrorKind::Memory)
                .with_payload(NeedsDense),
            _ => error,
        }
    }
}

/// Whether a transform traces the values, so that no pattern may depend on them. The compiler does not count: it must
/// get the interpreter's pattern, so the values are asked for, and that leaves the step to the interpreter.
pub(crate) fn varies(values: &Tensor) -> bool {
    values.is_taped() || values.is_batched() || (values.is_staged() && !sumac_graph::is_compiling())
}

impl Sparse {
    pub fn new(pattern: Rc<Pattern>, values: Tensor) -> Result<Sparse> {
        Sparse::holding(pattern, values.computed()?)
    }

    /// As [`Sparse::new`], but computes nothing, and so fails only if the shapes disagree.
    pub fn holding(pattern: Rc<Pattern>, values: Tensor) -> Result<Sparse> {
        if values.shape() != [pattern.len()] {
            bail!("a sparse matrix with {pattern:?} cannot hold values of shape {}", shape::format(values.shape()));
        }
        Ok(Sparse { pattern, values })
    }

    pub fn zeros(shape: [usize; 2], dtype: DType) -> Result<Sparse> {
        Sparse::new(Builder::new(shape, 0)?.finish(), Tensor::zeros(&[0], dtype)?)
    }

    /// The entries of a matrix that are not zero. If a transform traces it, they are all kept: a zero has a derivative.
    pub fn from_dense(matrix: &Tensor) -> Result<Sparse> {
        let &[height, width] = matrix.shape() else {
            bail!("a sparse matrix has two axes, but the shape is {}", shape::format(matrix.shape()));
        };
        crate::pattern::check_room([height, width], 0)?;
        if varies(matrix) {
            let mut builder = Builder::new([height, width], matrix.size())?;
            for _ in 0..height {
                (0..width as u32).for_each(|column| builder.push(column));
                builder.end_row()?;
            }
            return Sparse::new(builder.finish(), matrix.ravel()?);
        }
        let mask = matrix.cast(DType::Bool)?.array()?;
        let mask = mask.values::<bool>()?;
        let mut builder = Builder::new([height, width], mask.iter().filter(|&&is_set| is_set).count())?;
        for row in mask.chunks_exact(width.max(1)) {
            (0..).zip(row).filter(|entry| *entry.1).for_each(|entry| builder.push(entry.0));
            builder.end_row()?;
        }
        let pattern = builder.finish();
        let values = matrix.gather(&[pattern.indices(0)?, pattern.indices(1)?])?;
        Sparse::new(pattern, values)
    }

    /// Fails, with the payload [`NeedsDense`], unless a dense copy fits in memory.
    pub fn check_dense(&self) -> Result<()> {
        let bytes = self.size().saturating_mul(self.dtype().size());
        memory::check(bytes).map_err(|_| {
            let (shape, bytes) = (shape::format(self.shape()), memory::format_bytes(bytes as f64));
            error!("this needs a dense matrix, and there is not enough memory: one of shape {shape} takes {bytes}";
                "work on a part of the matrix, or on its entries: `i, j = nonzero(A)` and `A[i, j]`")
            .with_kind(ErrorKind::Memory)
            .with_payload(NeedsDense)
        })
    }

    pub fn dense(&self) -> Result<Tensor> {
        self.check_dense()?;
        let mut matrix = Tensor::zeros(self.shape(), self.dtype())?;
        if !self.pattern.is_empty() {
            matrix.scatter(&[self.pattern.indices(0)?, self.pattern.indices(1)?], &self.values, Combine::Set)?;
        }
        Ok(matrix.made_of([&self.values]))
    }

    pub fn pattern(&self) -> &Rc<Pattern> {
        &self.pattern
    }

    /// The value of each entry, row by row.
    pub fn values(&self) -> &Tensor {
        &self.values
    }

    pub fn shape(&self) -> &[usize; 2] {
        self.pattern.shape()
    }

    /// The number of elements, absent ones too.
    pub fn size(&self) -> usize {
        self.shape()[0] * self.shape()[1]
    }

    pub fn dtype(&self) -> DType {
        self.values.dtype()
    }

    /// The memory that the pattern and the values take.
    pub fn bytes(&self) -> usize {
        self.pattern.len() * (4 + self.dtype().size()) + 4 * self.shape()[0]
    }

    /// Other values at the same places.
    pub fn with_values(&self, values: Tensor) -> Result<Sparse> {
        Sparse::new(self.pattern.clone(), values)
    }

    pub fn cast(&self, dtype: DType) -> Result<Sparse> {
        self.with_values(self.values.cast(dtype)?)
    }

    pub fn conj(&self) -> Result<Sparse> {
        self.with_values(self.values.conj()?)
    }

    pub(crate) fn moved(&self, (pattern, moves): &(Rc<Pattern>, Moves)) -> Result<Sparse> {
        Sparse::new(pattern.clone(), moves.apply(&self.values)?)
    }

    pub fn transpose(&self) -> Result<Sparse> {
        self.moved(self.pattern.transposed()?)
    }

    /// The entries whose row and column `keeps` accepts.
    pub fn filter(&self, mut keeps: impl FnMut(usize, usize) -> bool) -> Result<Sparse> {
        self.moved(&self.pattern.filtered(|_, row, column| keeps(row, column))?)
    }

    /// The same matrix without the zeros that it stores, unless a transform traces them.
    pub fn pruned(&self) -> Result<Sparse> {
        if varies(&self.values) { Ok(self.clone()) } else { self.nonzero_in(&self.values.array()?) }
    }

    /// The entries where `known`, which has an item for each, is not zero.
    pub fn nonzero_in(&self, known: &Array) -> Result<Sparse> {
        let mask = Tensor::from(known.clone()).cast(DType::Bool)?.array()?;
        let mask = mask.values::<bool>()?;
        if mask.contains(&false) { self.moved(&self.pattern.filtered(|at, _, _| mask[at])?) } else { Ok(self.clone()) }
    }
}
