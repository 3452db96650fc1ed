//! Moving elements about: broadcasts, slices at known or traced offsets, padding and windows.

use super::machine::{Call, integer, integers, to_length};
use crate::arithmetic::{convert, number};
use sumac_array::{DType, Result, Step, View, bail, error, shape};
use sumac_graph::{Combine, Tensor};

/// Fails unless `axes` are distinct axes of an array of this rank.
pub fn check_axes(axes: &[usize], rank: usize) -> Result<()> {
    if axes.len() > rank || axes.iter().enumerate().any(|(k, axis)| *axis >= rank || axes[..k].contains(axis)) {
        bail!("{:?} are not distinct axes of an array of rank {rank}", &axes[..axes.len().min(40)]);
    }
    Ok(())
}

pub fn other_axes(axes: &[usize], rank: usize) -> Vec<usize> {
    (0..rank).filter(|axis| !axes.contains(axis)).collect()
}

/// The permutation that undoes `order`.
pub fn inverse(order: &[usize]) -> Vec<usize> {
    (0..order.len()).filter_map(|axis| order.iter().position(|&own| own == axis)).collect()
}

pub fn picked(lengths: &[usize], axes: &[usize]) -> Vec<usize> {
    axes.iter().map(|&axis| lengths[axis]).collect()
}

/// Places the axes of `x` at `axes` of `lengths`, and repeats it along the rest.
pub fn spread(x: &Tensor, lengths: &[usize], axes: &[usize]) -> Result<Tensor> {
    check_axes(axes, lengths.len())?;
    if axes.len() != x.rank() || x.shape().iter().zip(axes).any(|(&own, &axis)| own != 1 && own != lengths[axis]) {
        bail!("cannot broadcast shape {} to {} along axes {axes:?}", shape::format(x.shape()), shape::format(lengths));
    }
    x.view(&View::spread(x.shape(), lengths, axes.iter().copied()))
}

/// Each element's position along `axis`.
pub fn iota(lengths: &[usize], axis: usize, dtype: DType) -> Result<Tensor> {
    check_axes(&[axis], lengths.len())?;
    spread(&convert(&Tensor::iota(lengths[axis])?, dtype)?, lengths, &[axis])
}

/// `0..length` along `axis`, with unit axes elsewhere.
pub fn ramp(length: usize, axis: usize, rank: usize) -> Result<Tensor> {
    Tensor::iota(length)?.reshape(&(0..rank).map(|other| if other == axis { length } else { 1 }).collect::<Vec<_>>())
}

/// An integer of any type as the nearest `i64` in `0..=last`.
pub fn clamped(index: &Tensor, last: usize) -> Result<Tensor> {
    if !index.dtype().is_integer() {
        bail!("an index must be an integer, not {}", index.dtype());
    }
    let narrow = if index.dtype() == DType::U64 { index.minimum(last as i64)? } else { index.clone() };
    convert(&narrow, DType::I64)?.maximum(0)?.minimum(last as i64)
}

pub fn strided_view(source: &[usize], starts: &[usize], lengths: &[usize], strides: &[i64]) -> Result<View> {
    if [starts.len(), lengths.len(), strides.len()] != [source.len(); 3] {
        bail!("a slice of shape {} needs {} offsets, sizes and strides", shape::format(source), source.len());
    }
    shape::checked_size(lengths)?;
    let step =
        |(axis, &by): (usize, &i64)| Step { axis, source: axis, by: if lengths[axis] > 1 { by as isize } else { 1 } };
    let view =
        View { shape: lengths.into(), starts: starts.into(), steps: strides.iter().enumerate().map(step).collect() };
    if !view.fits(source) {
        bail!(
            "a slice of shape {} from {starts:?} reaches outside shape {}",
            shape::format(lengths),
            shape::format(source)
        );
    }
    Ok(view)
}

pub fn slice(x: &Tensor, starts: &[usize], limits: &[usize], strides: &[usize]) -> Result<Tensor> {
    let inside = |axis: usize| starts[axis] <= limits[axis] && limits[axis] <= x.shape()[axis] && strides[axis] > 0;
    if [starts.len(), limits.len(), strides.len()] != [x.rank(); 3] || !(0..x.rank()).all(inside) {
        bail!("cannot slice shape {} from {starts:?} to {limits:?}", shape::format(x.shape()));
    }
    let lengths: Vec<usize> = (0..x.rank()).map(|axis| (limits[axis] - starts[axis]).div_ceil(strides[axis])).collect();
    x.view(&strided_view(x.shape(), starts, &lengths, &strides.iter().map(|&by| by as i64).collect::<Vec<_>>())?)
}

/// A block of an array: a view if its offsets are known, and index arrays for the leading axes if they are traced.
pub enum Block {
    View(View),
    Indices { indices: Vec<Tensor>, gathered: Vec<usize>, lengths: Vec<usize> },
}

/// Compiled code leaves a position outside `0..=last` to the interpreter, for which that is an error.
pub fn expect_within(position: &Tensor, last: usize) -> Result<()> {
    if sumac_graph::is_compiling() && !position.is_batched() {
        let position = position.cast(DType::I64)?;
        position.ge(0)?.and(position.le(last as i64)?)?.holds_everywhere()?;
    }
    Ok(())
}

impl Block {
    /// With `clamp`, offsets move so that the block fits. Traced ones always do, since they cannot fail.
    pub fn new(source: &[usize], starts: &[Tensor], lengths: &[usize], strides: &[i64], clamp: bool) -> Result<Block> {
        if starts.len() != source.len() || starts.iter().any(|start| start.rank() != 0) {
            bail!("a slice of shape {} needs {} scalar offsets", shape::format(source), source.len());
        }
        let traced = starts.iter().any(Tensor::is_traced) && !lengths.contains(&0);
        if !traced && !clamp {
            let starts: Vec<usize> = starts.iter().map(|start| to_length(integer(start)?)).collect::<Result<_>>()?;
            return strided_view(source, &starts, lengths, strides).map(Block::View);
        }
        let mut view = strided_view(source, &vec![0; source.len()], lengths, strides)?;
        if lengths.contains(&0) {
            return Ok(Block::View(view));
        }
        let room: Vec<usize> = (0..source.len()).map(|axis| source[axis] - 1 - view.reach(axis).1 as usize).collect();
        if !traced {
            for axis in 0..source.len() {
                view.starts[axis] = integer(&starts[axis])?.clamp(0, room[axis] as i64) as usize;
            }
            return Ok(Block::View(view));
        }
        if !clamp {
            starts.iter().zip(&room).try_for_each(|(start, &room)| expect_within(start, room))?;
        }
        let leading = (0..source.len()).rfind(|&axis| lengths[axis] != source[axis]).map_or(0, |last| last + 1);
        let single = lengths[..leading].iter().all(|&length| length == 1);
        let index = |axis: usize| match clamped(&starts[axis], room[axis])? {
            start if single => Ok(start),
            start => ramp(lengths[axis], axis, leading)?.mul(strides[axis])?.add(start),
        };
        let gathered = lengths[if single { leading } else { 0 }..].to_vec();
        Ok(Block::Indices {
            indices: (0..leading).map(index).collect::<Result<_>>()?,
            gathered,
            lengths: lengths.to_vec(),
        })
    }

    pub fn read(&self, x: &Tensor) -> Result<Tensor> {
        match self {
            Block::View(view) => x.view(view),
            Block::Indices { indices, lengths, .. } => x.gather(indices)?.reshape(lengths),
        }
    }

    pub fn write(&self, mut target: Tensor, value: &Tensor) -> Result<Tensor> {
        same_dtype(&target, value)?;
        match self {
            Block::View(view) => target.update(view, &value.reshape(&view.shape)?, Combine::Set)?,
            Block::Indices { indices, gathered, .. } => {
                target.scatter(indices, &value.reshape(gathered)?, Combine::Set)?
            }
        }
        Ok(target)
    }
}

pub fn same_dtype(a: &Tensor, b: &Tensor) -> Result<()> {
    if a.dtype() != b.dtype() {
        bail!("the operands must have one element type, but have {} and {}", a.dtype(), b.dtype());
    }
    Ok(())
}

pub fn concatenate(parts: &[Tensor], axis: usize) -> Result<Tensor> {
    parts.iter().try_for_each(|part| same_dtype(&parts[0], part))?;
    Tensor::concat(parts, axis)
}

/// What to add along one axis. Negative edges remove elements.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Padding {
    pub low: i64,
    pub high: i64,
    pub interior: usize,
}

impl Padding {
    /// The padded length, which is negative if the edges remove more than there is.
    fn length(&self, length: usize) -> i128 {
        i128::from(self.low)
            + i128::from(self.high)
            + length as i128
            + length.saturating_sub(1) as i128 * self.interior as i128
    }
}

pub fn paddings(low: &[i64], high: &[i64], interior: &[i64]) -> Result<Vec<Padding>> {
    if low.len() != high.len() || low.len() != interior.len() {
        bail!("the lists of padding have different lengths");
    }
    (0..low.len()).map(|k| Ok(Padding { low: low[k], high: high[k], interior: to_length(interior[k])? })).collect()
}

pub fn pad(x: &Tensor, fill: &Tensor, padding: &[Padding]) -> Result<Tensor> {
    same_dtype(x, fill)?;
    if padding.len() != x.rank() {
        bail!("shape {} needs padding for {} axes, not {}", shape::format(x.shape()), x.rank(), padding.len());
    }
    if padding.iter().all(|padding| *padding == Padding::default()) {
        return Ok(x.clone());
    }
    let (mut kept, mut place) = (View::identity(x.shape()), View::identity(x.shape()));
    let mut lengths = Vec::new();
    for (axis, (padding, &length)) in padding.iter().zip(x.shape()).enumerate() {
        let (low, gap, total) = (i128::from(padding.low), padding.interior as i128 + 1, padding.length(length));
        lengths.push(usize::try_from(total).map_err(|_| error!("padding gives axis {axis} the length {total}"))?);
        // Element `i` lands at `low + i * gap`, which must lie in `0..total`.
        let first = (-low + gap - 1).div_euclid(gap).clamp(0, length as i128);
        let count = ((total - low + gap - 1).div_euclid(gap).clamp(0, length as i128) - first).max(0) as usize;
        (kept.starts[axis], kept.shape[axis]) = (first as usize, count);
        (place.starts[axis], place.shape[axis]) = ((low + first * gap).clamp(0, total) as usize, count);
        place.steps[axis].by = if count > 1 { gap as isize } else { 1 };
    }
    let mut padded = spread(fill, &lengths, &[])?;
    if !kept.shape.contains(&0) {
        padded.update(&place, &x.view(&kept)?, Combine::Set)?;
    }
    Ok(padded)
}

pub fn dynamic_pad(c: &mut Call) -> Result<Tensor> {
    let [x, fill, low, high, interior] = c.first()?;
    pad(&x, &fill, &paddings(&integers(&low)?, &integers(&high)?, &integers(&interior)?)?)
}

/// How windows slide along one axis.
#[derive(Clone, Copy)]
pub struct Window {
    pub size: usize,
    pub stride: usize,
    pub dilation: usize,
    pub padding: Padding,
}

impl Window {
    /// One for each of `sizes`. `edges` holds a low and a high for each.
    pub fn list(
        sizes: &[usize],
        strides: &[usize],
        dilations: &[usize],
        spacings: &[usize],
        edges: &[i64],
    ) -> Vec<Window> {
        let padding = |k: usize| Padding { low: edges[2 * k], high: edges[2 * k + 1], interior: spacings[k] - 1 };
        (0..sizes.len())
            .map(|k| Window { size: sizes[k], stride: strides[k], dilation: dilations[k], padding: padding(k) })
            .collect()
    }

    pub fn unit() -> Window {
        Window { size: 1, stride: 1, dilation: 1, padding: Padding::default() }
    }

    fn count(&self, length: usize) -> i128 {
        let span = if self.size == 0 { 0 } else { (self.size as i128 - 1) * self.dilation as i128 + 1 };
        let padded = self.padding.length(length);
        if padded <= 0 || span > padded { 0 } else { (padded - span) / self.stride as i128 + 1 }
    }
}

/// Every window of `x`, padded with `fill`: an axis for each of its own, then one for each of `within`, the axes
/// along which to step inside a window.
pub fn windows(x: &Tensor, fill: &Tensor, windows: &[Window], within: &[usize]) -> Result<Tensor> {
    let counts = windows.iter().zip(x.shape()).map(|(window, &length)| window.count(length).min(1 << 62) as usize);
    let lengths: Vec<usize> = counts.chain(within.iter().map(|&axis| windows[axis].size)).collect();
    if shape::checked_size(&lengths)? == 0 {
        return spread(&number(0, x.dtype()), &lengths, &[]);
    }
    let padded = pad(x, fill, &windows.iter().map(|window| window.padding).collect::<Vec<_>>())?;
    let slides =
        windows.iter().enumerate().map(|(axis, window)| Step { axis, source: axis, by: window.stride as isize });
    let inside =
        (x.rank()..).zip(within).map(|(axis, &source)| Step { axis, source, by: windows[source].dilation as isize });
    padded.view(&View {
        shape: lengths.into(),
        starts: vec![0; x.rank()].into(),
        steps: slides.chain(inside).collect(),
    })
}
