//! Reads a plotting function's data arguments.

use std::sync::Arc;

use sumac_array::{Array, Result, View, bail, shape};
use sumac_runtime::{Args, Text, Value};

use crate::figure::{MAX_LAYERS, Series, categorize};

/// Numbers of any real type. No derivative passes through a plot, so it may show values that are being differentiated.
pub(super) fn real(args: &Args, name: &str) -> Result<Array> {
    if let Value::Table(_) | Value::Record(_) = args.value(name) {
        bail!("`{}` takes arrays, not {}", args.name(), args.value(name).describe(); "pass its columns, as in `t.x`");
    }
    let array = args.tensor(name)?.peek()?;
    if array.dtype().is_complex() {
        bail!("`{}` cannot draw complex numbers", args.name(); "pass `abs(z)`, `z.real` or `z.imag`");
    }
    Ok(array)
}

/// The texts of a text array, or of a tuple of text.
pub(super) fn texts(value: &Value) -> Option<Vec<Text>> {
    match value {
        Value::Tuple(items) if !items.is_empty() => items.iter().map(|item| item.as_text().map(Text::from)).collect(),
        _ => value.as_texts().map(<[Text]>::to_vec),
    }
}

/// The data along one axis: one series, or one for each column of a matrix. Text becomes numbered categories.
pub(super) struct Columns {
    pub series: Vec<Series>,
    pub categories: Option<Arc<[String]>>,
    pub shape: Vec<usize>,
}

impl Columns {
    pub fn read(args: &Args, name: &str) -> Result<Columns> {
        if let Some(texts) = texts(args.value(name)) {
            let (names, positions) = categorize(texts.iter().map(Text::as_str));
            let series = vec![Series::from_fn(texts.len(), |at| positions[at] as f64)?];
            return Ok(Columns { series, categories: Some(names.into()), shape: vec![texts.len()] });
        }
        Columns::of(&real(args, name)?).map_err(|error| args.blame(name, error))
    }

    pub fn of(array: &Array) -> Result<Columns> {
        let series = match *array.shape() {
            [] | [_] => vec![Series::new(array)?],
            [_, cols] if cols > MAX_LAYERS => {
                bail!("each column is a series, and {cols} are too many"; "transpose it with `.T`, or use `heatmap`")
            }
            [_, cols] => {
                let column = |col| Series::new(&array.view(&View::pick(array.shape(), 1, col))?);
                (0..cols).map(column).collect::<Result<_>>()?
            }
            _ => bail!("expected a vector or a matrix, found shape {}", shape::format(array.shape())),
        };
        Ok(Columns { series, categories: None, shape: array.shape().to_vec() })
    }

    /// All the elements as one series, whatever the shape.
    pub fn read_flat(args: &Args, name: &str) -> Result<Columns> {
        if texts(args.value(name)).is_some() {
            return Columns::read(args, name);
        }
        let array = real(args, name)?;
        Ok(Columns { series: vec![Series::new(&array)?], categories: None, shape: vec![array.size()] })
    }

    pub fn positions(len: usize) -> Result<Columns> {
        Ok(Columns { series: vec![Series::positions(len)?], categories: None, shape: vec![len] })
    }

    pub fn len(&self) -> usize {
        self.shape.first().copied().unwrap_or(1)
    }

    /// Each series of `self` with its partner in `other`; a single series goes with all.
    pub fn pair(&self, other: &Columns, args: &Args, names: [&str; 2]) -> Result<Vec<(Series, Series)>> {
        let counts = (self.series.len(), other.series.len());
        if self.len() != other.len() || (counts.0 != counts.1 && counts.0 != 1 && counts.1 != 1) {
            let (first, second) = (shape::format(&self.shape), shape::format(&other.shape));
            let hint = match other.shape[..] {
                [_, cols] if cols == self.len() => "each column is a series, so transpose the matrix with `.T`",
                _ => "they must have the same length",
            };
            bail!("`{}`: {} has shape {first}, but {} has shape {second}", args.name(), names[0], names[1]; "{hint}");
        }
        let count = if counts.0 == 1 { counts.1 } else { counts.0 };
        Ok(self.series.iter().cloned().cycle().zip(other.series.iter().cloned().cycle()).take(count).collect())
    }
}

/// [`per_point`] of an argument.
pub(super) fn per_point_of(args: &Args, name: &str, len: usize) -> Result<Series> {
    per_point(&real(args, name)?, len).map_err(|error| args.blame(name, error))
}

/// One number for each of `len` points, from a vector or a single number.
pub(super) fn per_point(array: &Array, len: usize) -> Result<Series> {
    match *array.shape() {
        [] | [1] => Series::new(&array.reshape(&[])?.broadcast_to(&[len])?),
        [count] if count == len => Series::new(array),
        _ => bail!("expected one number or {len}, found shape {}", shape::format(array.shape())),
    }
}
