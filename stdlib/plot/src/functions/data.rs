//! Reads a plotting function's data arguments.

use sumac_array::{Array, Result, View, bail, shape};
use sumac_calendar::read_all;
use sumac_runtime::{Args, Text, Value};

use crate::figure::MAX_LAYERS;
use crate::layer::Series;
use crate::scale::{Kind, categorize};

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

/// Seconds since 1970, if the texts are dates. A blank one is a gap.
pub(super) fn dates(texts: &[Text]) -> Result<Option<(Series, Kind)>> {
    let moments = read_all(texts).unwrap_or_default();
    sumac_array::interrupt::check()?;
    if moments.iter().all(Option::is_none) {
        return Ok(None);
    }
    let is_zoned = moments.iter().flatten().any(|moment| moment.offset.is_some());
    let seconds = Series::from_fn(moments.len(), |at| moments[at].map_or(f64::NAN, |moment| moment.seconds()))?;
    Ok(Some((seconds, Kind::Dates { is_zoned })))
}

/// Places along an axis: dates, or else a numbered place for each name.
pub(super) fn places(texts: &[Text]) -> Result<(Series, Kind)> {
    dates(texts)?.map_or_else(|| named(texts), Ok)
}

pub(super) fn named(texts: &[Text]) -> Result<(Series, Kind)> {
    let (names, positions) = categorize(texts.iter().map(Text::as_str));
    Ok((Series::from_fn(texts.len(), |at| positions[at] as f64)?, Kind::Names(names.into())))
}

/// Places that an option or a guide names. Numbers suit any kind of axis.
pub(super) fn marks_on_axis(value: &Value) -> Result<(Series, Kind)> {
    if let Some(texts) = texts(value) {
        return places(&texts);
    }
    match value.to_tensor()?.peek()? {
        array if array.rank() <= 1 && !array.dtype().is_complex() => Ok((Series::new(&array)?, Kind::Open)),
        _ => bail!("expected real numbers, dates or names, found {}", value.describe()),
    }
}

/// The texts of a text array, or of a tuple of text.
pub(super) fn texts(value: &Value) -> Option<Vec<Text>> {
    match value {
        Value::Tuple(items) if !items.is_empty() => items.iter().map(|item| item.as_text().map(Text::from)).collect(),
        _ => value.as_texts().map(<[Text]>::to_vec),
    }
}

/// The data along one axis: one series, or one for each column of a matrix.
pub(super) struct Columns {
    pub series: Vec<Series>,
    pub kind: Kind,
    pub shape: Vec<usize>,
}

impl Columns {
    pub fn single(series: Series, kind: Kind) -> Columns {
        Columns {
            kind: if series.is_empty() { Kind::Open } else { kind },
            shape: vec![series.len()],
            series: vec![series],
        }
    }

    pub fn read(args: &Args, name: &str) -> Result<Columns> {
        if let Some(texts) = texts(args.value(name)) {
            return places(&texts).map(|(series, kind)| Columns::single(series, kind));
        }
        Columns::of(&real(args, name)?).map_err(|error| args.blame(name, error))
    }

    /// As in Matplotlib, each array of a list is a sample, and so is each column of a matrix.
    pub fn samples(args: &Args) -> Result<Columns> {
        let is_sample = |item: &Value| item.as_tuple().is_some() || item.shape().is_some_and(|shape| !shape.is_empty());
        let Some(items) = args.value("x").as_tuple().filter(|items| items.first().is_some_and(is_sample)) else {
            return Columns::read(args, "x");
        };
        let sample = |item: &Value| match item.to_tensor()?.peek()? {
            array if array.rank() == 1 && !array.dtype().is_complex() && items.len() <= MAX_LAYERS => {
                Series::new(&array)
            }
            _ => bail!("expected up to {MAX_LAYERS} vectors of real numbers, found {}", item.describe()),
        };
        let series = args.read("x", |_| items.iter().map(sample).collect())?;
        Ok(Columns { series, kind: Kind::Numbers, shape: Vec::new() })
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
        Ok(Columns {
            series,
            kind: if array.size() == 0 { Kind::Open } else { Kind::Numbers },
            shape: array.shape().to_vec(),
        })
    }

    /// All the elements as one series, whatever the shape.
    pub fn read_flat(args: &Args, name: &str) -> Result<Columns> {
        if texts(args.value(name)).is_some() {
            return Columns::read(args, name);
        }
        Ok(Columns::single(Series::new(&real(args, name)?)?, Kind::Numbers))
    }

    pub fn positions(len: usize) -> Result<Columns> {
        Ok(Columns::single(Series::positions(len)?, Kind::Numbers))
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

/// The x and y of each element of a matrix of this shape: from `meshgrid`, from vectors along the columns and down the
/// rows, or without `names`, the columns' and rows' numbers.
pub(super) fn mesh(args: &Args, names: Option<[&str; 2]>, shape @ [rows, cols]: [usize; 2]) -> Result<[Series; 2]> {
    let spread = |axis: usize| {
        let (line, count) = if axis == 0 { ([1, cols], cols) } else { ([rows, 1], rows) };
        let given = match names {
            Some(names) => real(args, names[axis])?,
            None => Array::from_fn(&[count], |at| at as f64)?,
        };
        match *given.shape() {
            [length] if length == count => Series::new(&given.reshape(&line)?.broadcast_to(&shape)?),
            _ if *given.shape() == shape => Series::new(&given),
            _ => bail!("`{}`: {} has shape {}, but the values have shape {}",
                args.name(), ["x", "y"][axis], shape::format(given.shape()), shape::format(&shape);
                "x runs along the columns and y down the rows, as `meshgrid(x, y)` makes them"),
        }
    };
    Ok([spread(0)?, spread(1)?])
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
