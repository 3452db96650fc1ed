//! The Matrix Market format: its coordinate layout is a sparse matrix, and its array layout a dense one.

use std::io::Write;

use sumac_array::{Array, C128, DType, Element, Result, Scalar, bail, error, interrupt, memory, shape, with_dtype};
use sumac_runtime::Value;

use crate::input::{io_error, quote};
use crate::sparse;

#[derive(Clone, Copy, PartialEq)]
enum Symmetry {
    General,
    Symmetric,
    Skew,
    Hermitian,
}

struct Banner {
    coordinate: bool,
    dtype: DType,
    /// The numbers that make one value: none for a pattern, two if complex.
    parts: usize,
    symmetry: Symmetry,
}

pub(crate) fn read(text: &str) -> Result<Value> {
    let line_end = if text.contains('\n') { '\n' } else { '\r' };
    let mut lines = (1..).zip(text.split(line_end).map(str::trim)).filter(|(_, line)| !line.is_empty());
    let (number, first) = lines.next().unwrap_or((1, ""));
    let banner = Banner::parse(first).map_err(|error| error.context(format_args!("line {number}")))?;
    let mut lines = lines.filter(|(_, line)| !line.starts_with('%'));
    let Some((number, sizes)) = lines.next() else { bail!("the file is truncated: it ends before the matrix's size") };
    let (shape, count) = banner.sizes(sizes).map_err(|error| error.context(format_args!("line {number}")))?;
    // All entries are read before the matrix is made, so that a short file with a large claim costs nothing.
    let room = count.min(text.len() / 2) * if banner.symmetry == Symmetry::General { 1 } else { 2 };
    memory::check(room * (16 + banner.dtype.size()))?;
    let body = Body { banner, shape, count, room, size_line: number };
    with_dtype!(body.banner.dtype, T => body.read::<T>(&mut lines))
}

/// What the first lines say of the entries.
struct Body {
    banner: Banner,
    shape: [usize; 2],
    /// How many are listed.
    count: usize,
    /// How many there can be, with their mirror images.
    room: usize,
    size_line: usize,
}

impl Body {
    fn read<T: Element>(&self, lines: &mut dyn Iterator<Item = (usize, &str)>) -> Result<Value> {
        let Body { ref banner, shape: [height, width], count, room, size_line } = *self;
        let (mut rows, mut columns) = (Vec::with_capacity(room), Vec::with_capacity(room));
        let (mut values, mut listed) = (Vec::with_capacity(room), 0);
        let mut push = |row: usize, column: usize, value: Scalar| {
            rows.push(row as i64);
            columns.push(column as i64);
            values.push(T::from_scalar(value));
        };
        let below = usize::from(banner.symmetry == Symmetry::Skew);
        let top = |column: usize| if banner.symmetry == Symmetry::General { 0 } else { column + below };
        let mut next = (top(0), 0);
        for (number, line) in lines {
            if number % 4096 == 0 {
                interrupt::check()?;
            }
            let at_line = |error: sumac_array::Error| error.context(format_args!("line {number}"));
            let mut words = line.split_ascii_whitespace().peekable();
            while words.peek().is_some() {
                if listed == count {
                    bail!("line {number}: there are more entries than the {count} that the size line gives");
                }
                let (row, column, value) = banner.entry(&mut words, (height, width), next).map_err(at_line)?;
                push(row, column, value);
                if row != column && banner.symmetry != Symmetry::General {
                    push(column, row, mirror(value, banner.symmetry).map_err(at_line)?);
                }
                listed += 1;
                next = if next.0 + 1 < height { (next.0 + 1, next.1) } else { (top(next.1 + 1), next.1 + 1) };
                if let Some(extra) = words.peek().filter(|_| banner.coordinate) {
                    bail!("line {number}: {} follows a complete entry", quote(extra));
                }
            }
        }
        if listed < count {
            bail!("the file is truncated: line {size_line} promises {count} entries, but only {listed} follow");
        }
        if banner.coordinate {
            let values = Array::vector(&{ values })?;
            return sparse::assemble(self.shape, &rows, &columns, &values);
        }
        let mut matrix = Array::zeros(&self.shape, T::DTYPE)?;
        let slots = matrix.values_mut::<T>()?;
        (0..values.len()).for_each(|k| slots[rows[k] as usize * width + columns[k] as usize] = values[k]);
        Ok(matrix.into())
    }
}

impl Banner {
    fn parse(line: &str) -> Result<Banner> {
        let lower = line.to_ascii_lowercase();
        let words: Vec<&str> = lower.split_ascii_whitespace().take(6).collect();
        let ["%%matrixmarket" | "%matrixmarket", "matrix", layout @ ("coordinate" | "array"), field, symmetry] =
            words[..]
        else {
            bail!("{} is not a Matrix Market banner", quote(line);
                "the file should start like \"%%MatrixMarket matrix coordinate real general\"");
        };
        let (dtype, parts) = match field {
            "real" | "double" => (DType::F64, 1),
            "integer" => (DType::I64, 1),
            "unsigned-integer" => (DType::U64, 1),
            "complex" => (DType::C128, 2),
            "pattern" if layout == "coordinate" => (DType::F64, 0),
            _ => bail!("{} is not a field of the {layout} layout", quote(field)),
        };
        let symmetry = match symmetry {
            "general" => Symmetry::General,
            "symmetric" => Symmetry::Symmetric,
            "skew-symmetric" => Symmetry::Skew,
            "hermitian" => Symmetry::Hermitian,
            _ => bail!("unknown symmetry {}", quote(symmetry)),
        };
        Ok(Banner { coordinate: layout == "coordinate", dtype, parts, symmetry })
    }

    /// The shape, and the number of listed entries.
    fn sizes(&self, line: &str) -> Result<([usize; 2], usize)> {
        let sizes: Option<Vec<usize>> = line.split_ascii_whitespace().take(4).map(|word| word.parse().ok()).collect();
        let (rows, columns, listed) = match (sizes.as_deref(), self.coordinate) {
            (Some(&[rows, columns, listed]), true) => (rows, columns, Some(listed)),
            (Some(&[rows, columns]), false) => (rows, columns, None),
            (_, true) => bail!("expected the numbers of rows, columns and entries, found {}", quote(line)),
            (_, false) => bail!("expected the numbers of rows and columns, found {}", quote(line)),
        };
        if self.symmetry != Symmetry::General && rows != columns {
            bail!("a matrix with a symmetry must be square, and this one is {rows} by {columns}");
        }
        if let Some(listed) = listed {
            return Ok(([rows, columns], listed));
        }
        let size = shape::checked_size(&[rows, columns])?;
        memory::check(size.saturating_mul(self.dtype.size()))
            .map_err(|error| error.context(format_args!("a dense {rows} by {columns} matrix")))?;
        let dense = match self.symmetry {
            Symmetry::General => size,
            Symmetry::Skew => (size - rows) / 2,
            _ => (size + rows) / 2,
        };
        Ok(([rows, columns], dense))
    }

    /// One entry, which in the array layout belongs at `next`.
    fn entry<'a>(
        &self,
        words: &mut impl Iterator<Item = &'a str>,
        (rows, columns): (usize, usize),
        next: (usize, usize),
    ) -> Result<(usize, usize, Scalar)> {
        let mut word = || words.next().ok_or_else(|| error!("the entry is cut short"));
        let mut index = |what: &str, length: usize| {
            let word = word()?;
            let index = word.parse::<usize>().ok().filter(|index| (1..=length).contains(index));
            index.map(|index| index - 1).ok_or_else(|| error!("{} is not a {what} from 1 to {length}", quote(word)))
        };
        let (row, column) = if self.coordinate { (index("row", rows)?, index("column", columns)?) } else { next };
        let value = match (self.parts, self.dtype) {
            (0, _) => Scalar::F64(1.0),
            (2, _) => Scalar::C128(C128::new(real(word()?)?, real(word()?)?)),
            (_, DType::F64) => Scalar::F64(real(word()?)?),
            (_, dtype) => {
                let word = word()?;
                let value = word.parse().map(Scalar::I64).or_else(|_| word.parse().map(Scalar::U64));
                value.map_err(|_| error!("{} is not an integer", quote(word)))?.cast(dtype)?
            }
        };
        Ok((row, column, value))
    }
}

fn real(word: &str) -> Result<f64> {
    fast_float2::parse(word)
        .or_else(|_| fast_float2::parse(word.replace(['D', 'd'], "e")))
        .map_err(|_| error!("{} is not a number", quote(word)))
}

fn mirror(value: Scalar, symmetry: Symmetry) -> Result<Scalar> {
    Ok(match (symmetry, value) {
        (Symmetry::Hermitian, Scalar::C128(value)) => Scalar::C128(value.conj()),
        (Symmetry::Skew, Scalar::C128(value)) => Scalar::C128(-value),
        (Symmetry::Skew, Scalar::F64(value)) => Scalar::F64(-value),
        (Symmetry::Skew, Scalar::I64(value)) if value != i64::MIN => Scalar::I64(-value),
        (Symmetry::Skew, _) => bail!("{value} has no negative in {}", value.dtype()),
        _ => value,
    })
}

pub(crate) fn write(out: &mut dyn Write, value: &Value) -> Result<()> {
    let pattern = value.as_sparse().map(|matrix| matrix.pattern());
    let values = value.as_sparse().map_or_else(|| value.to_array(), |matrix| matrix.values().array())?;
    let &[rows, columns] = pattern.map_or(values.shape(), |pattern| pattern.shape()) else {
        bail!("mtx files hold a matrix, and this array has shape {}", shape::format(values.shape());
            "reshape it to two axes, or save it as .npy");
    };
    let field = match values.dtype() {
        DType::C128 => "complex",
        DType::F32 | DType::F64 => "real",
        DType::U64 => "unsigned-integer",
        _ => "integer",
    };
    let (layout, sizes, values) = match pattern {
        Some(pattern) => ("coordinate", format!("{rows} {columns} {}", pattern.len()), values),
        None => ("array", format!("{rows} {columns}"), values.permute(&[1, 0])?),
    };
    writeln!(out, "%%MatrixMarket matrix {layout} {field} general\n{sizes}").map_err(io_error)?;
    let mut places = pattern.into_iter().flat_map(|pattern| pattern.entries());
    for scalar in values.scalars() {
        if let Some((row, column)) = places.next() {
            write!(out, "{} {} ", row + 1, column + 1).map_err(io_error)?;
        }
        let written = match (scalar, scalar.to_integer()) {
            (_, Some(integer)) => writeln!(out, "{integer}"),
            (Scalar::C128(value), _) => writeln!(out, "{:?} {:?}", value.re, value.im),
            _ => writeln!(out, "{:?}", scalar.to_f64()),
        };
        written.map_err(io_error)?;
    }
    Ok(())
}
