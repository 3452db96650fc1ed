//! Where a sparse matrix has entries, in compressed rows.

use std::any::Any;
use std::cell::OnceCell;
use std::fmt;
use std::ops::Range;
use std::rc::Rc;

use sumac_array::{Array, DType, Result, bail, interrupt, memory, shape};
use sumac_graph::Tensor;

use crate::moves::{ABSENT, Moves};

/// The most rows, columns or entries.
const LIMIT: usize = i32::MAX as usize;

/// Invariant: `starts` has one item more than there are rows, and ascends from zero to the length of `columns`. The
/// columns of each row ascend strictly, and are in range.
#[derive(Clone)]
pub struct Pattern {
    shape: [usize; 2],
    starts: Vec<u32>,
    columns: Vec<u32>,
    transposed: OnceCell<(Rc<Pattern>, Moves)>,
    is_filled: OnceCell<[bool; 2]>,
    /// What a solver has found out from the pattern alone, for the next matrix that shares it.
    pub analysis: OnceCell<Rc<dyn Any>>,
}

/// Fails unless a matrix of this shape, with this many entries, is within the limits.
pub(crate) fn check_room(shape: [usize; 2], entries: usize) -> Result<()> {
    if shape[0].max(shape[1]) > LIMIT || entries > LIMIT {
        bail!(
            "a sparse matrix has at most {LIMIT} rows, columns and entries, but this one has shape {} and {entries} entries",
            shape::format(&shape)
        );
    }
    shape::checked_size(&shape)?;
    memory::check(entries * 16 + shape[0].max(shape[1]) * 4)
}

/// Makes a pattern row by row.
pub(crate) struct Builder(Pattern);

impl Builder {
    /// `entries` is the most that will be pushed.
    pub fn new(shape: [usize; 2], entries: usize) -> Result<Builder> {
        check_room(shape, entries)?;
        let mut starts = Vec::with_capacity(shape[0] + 1);
        starts.push(0);
        Ok(Builder(Pattern::from_parts(shape, starts, Vec::with_capacity(entries))))
    }

    /// The column must be in range, and beyond those that the row has.
    #[inline]
    pub fn push(&mut self, column: u32) {
        self.0.columns.push(column);
    }

    #[inline]
    pub fn end_row(&mut self) -> Result<()> {
        self.0.starts.push(self.0.columns.len() as u32);
        if self.0.starts.len().is_multiple_of(1024) { interrupt::check() } else { Ok(()) }
    }

    /// Any rows that are left are empty.
    pub fn finish(mut self) -> Rc<Pattern> {
        self.0.starts.resize(self.0.shape[0] + 1, self.0.len() as u32);
        self.0.columns.shrink_to_fit();
        // Products read without checks, and rely on this.
        assert!(self.0.columns.iter().max().is_none_or(|&last| (last as usize) < self.0.shape[1]));
        Rc::new(self.0)
    }
}

impl Pattern {
    fn from_parts(shape: [usize; 2], starts: Vec<u32>, columns: Vec<u32>) -> Pattern {
        Pattern {
            shape,
            starts,
            columns,
            transposed: OnceCell::new(),
            is_filled: OnceCell::new(),
            analysis: OnceCell::new(),
        }
    }

    pub fn shape(&self) -> &[usize; 2] {
        &self.shape
    }

    /// The number of entries.
    pub fn len(&self) -> usize {
        self.columns.len()
    }

    pub fn is_empty(&self) -> bool {
        self.columns.is_empty()
    }

    /// Where each row begins among the entries, and then their number.
    pub fn starts(&self) -> &[u32] {
        &self.starts
    }

    /// The column of each entry.
    pub fn columns(&self) -> &[u32] {
        &self.columns
    }

    /// The positions of a row's entries.
    #[inline]
    pub fn span(&self, row: usize) -> Range<usize> {
        self.starts[row] as usize..self.starts[row + 1] as usize
    }

    /// The columns of a row's entries.
    #[inline]
    pub fn row(&self, row: usize) -> &[u32] {
        &self.columns[self.span(row)]
    }

    /// The row and column of each entry.
    pub fn entries(&self) -> impl Iterator<Item = (usize, usize)> {
        (0..self.shape[0]).flat_map(|row| self.row(row).iter().map(move |&column| (row, column as usize)))
    }

    /// The row and column of the entry at a position.
    pub fn place(&self, position: usize) -> (usize, usize) {
        (self.starts.partition_point(|&start| start as usize <= position) - 1, self.columns[position] as usize)
    }

    /// The position of an entry, or else where it would go.
    pub fn find(&self, row: usize, column: usize) -> Result<usize, usize> {
        let start = self.starts[row] as usize;
        self.row(row).binary_search(&(column as u32)).map(|at| start + at).map_err(|at| start + at)
    }

    /// Each entry's row (axis 0) or column (axis 1), as `i64`.
    pub fn indices(&self, axis: usize) -> Result<Tensor> {
        if axis == 1 {
            return Ok(Array::from_fn(&[self.len()], |at| i64::from(self.columns[at]))?.into());
        }
        let mut rows = Array::zeros(&[self.len()], DType::I64)?;
        let slots = rows.values_mut::<i64>()?;
        (0..self.shape[0]).for_each(|row| slots[self.span(row)].fill(row as i64));
        Ok(rows.into())
    }

    /// Whether every row has an entry, and whether every column has.
    pub(crate) fn is_filled(&self) -> [bool; 2] {
        *self.is_filled.get_or_init(|| {
            let mut is_seen = vec![false; self.shape[1]];
            self.columns.iter().for_each(|&column| is_seen[column as usize] = true);
            [self.starts.windows(2).all(|pair| pair[0] < pair[1]), !is_seen.contains(&false)]
        })
    }

    /// Adds an entry, where [`Pattern::find`] said that it would go.
    pub(crate) fn insert(&mut self, row: usize, column: usize, position: usize) {
        self.columns.insert(position, column as u32);
        self.starts[row + 1..].iter_mut().for_each(|start| *start += 1);
        (self.transposed, self.is_filled, self.analysis) = Default::default();
    }

    /// The transpose's pattern, and how values get there.
    pub(crate) fn transposed(&self) -> Result<&(Rc<Pattern>, Moves)> {
        if let Some(known) = self.transposed.get() {
            return Ok(known);
        }
        let shape = [self.shape[1], self.shape[0]];
        check_room(shape, self.len())?;
        // Shifted by one, so that the counters end up as the starts.
        let mut starts = vec![0u32; shape[0] + 2];
        self.columns.iter().for_each(|&column| starts[column as usize + 2] += 1);
        (1..starts.len()).for_each(|at| starts[at] += starts[at - 1]);
        let (mut columns, mut from) = (vec![0; self.len()], vec![0; self.len()]);
        for (position, (row, column)) in self.entries().enumerate() {
            let next = &mut starts[column + 1];
            (columns[*next as usize], from[*next as usize]) = (row as u32, position as u32);
            *next += 1;
        }
        starts.pop();
        let pattern = Rc::new(Pattern::from_parts(shape, starts, columns));
        Ok(self.transposed.get_or_init(|| (pattern, Moves::picking(from, self.len()))))
    }

    /// The entries that `keeps(position, row, column)` accepts, and how values get there.
    pub(crate) fn filtered(&self, mut keeps: impl FnMut(usize, usize, usize) -> bool) -> Result<(Rc<Pattern>, Moves)> {
        let (mut builder, mut from) = (Builder::new(self.shape, self.len())?, Vec::new());
        for row in 0..self.shape[0] {
            for position in self.span(row).filter(|&at| keeps(at, row, self.columns[at] as usize)) {
                builder.push(self.columns[position]);
                from.push(position as u32);
            }
            builder.end_row()?;
        }
        Ok((builder.finish(), Moves::picking(from, self.len())))
    }

    /// The entries that both patterns have, or that either has, and how each one's values get there.
    pub(crate) fn merged(&self, other: &Pattern, needs_both: bool) -> Result<(Rc<Pattern>, [Moves; 2])> {
        let most = if needs_both { self.len().min(other.len()) } else { self.len() + other.len() };
        let mut builder = Builder::new(self.shape, most)?;
        let (mut left, mut right) = (Vec::with_capacity(most), Vec::with_capacity(most));
        for row in 0..self.shape[0] {
            let (mut a, mut b) = (self.span(row), other.span(row));
            while !(a.is_empty() && b.is_empty()) {
                let i = if a.is_empty() { ABSENT } else { self.columns[a.start] };
                let j = if b.is_empty() { ABSENT } else { other.columns[b.start] };
                if i == j || !needs_both {
                    builder.push(i.min(j));
                    left.push(if i <= j { a.start as u32 } else { ABSENT });
                    right.push(if j <= i { b.start as u32 } else { ABSENT });
                }
                a.start += usize::from(i <= j);
                b.start += usize::from(j <= i);
            }
            builder.end_row()?;
        }
        Ok((builder.finish(), [Moves::picking(left, self.len()), Moves::picking(right, other.len())]))
    }
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Pattern) -> bool {
        std::ptr::eq(self, other)
            || (self.shape == other.shape && self.starts == other.starts && self.columns == other.columns)
    }
}

impl fmt::Debug for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} entries in {}", self.len(), shape::format(&self.shape))
    }
}
