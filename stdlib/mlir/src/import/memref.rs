//! Memrefs: strided views of buffers that hold tensors, so that writes are differentiable like any others.

use super::layout::{self, strided_view};
use super::machine::{Call, Item, Machine, integer, items, length, lengths};
use super::table::{MANY, OpDef, many};
use super::tensor::{SLICE, Slice, collapsed, expanded, insert, positions};
use crate::arithmetic::number;
use crate::parse::Typing::{Effect, Free, Result as Gives};
use sumac_array::{DType, Result, Step, View, bail, error, shape};
use sumac_graph::{Combine, Tensor};

pub static OPS: &[OpDef] = &[
    many("memref.alloc memref.alloca", 0, Gives, |c| {
        let blank = Tensor::zeros(&c.filled_shape(0)?, c.dtype()?)?;
        Ok(vec![c.machine.allocate(blank)])
    })
    .up_to(MANY),
    many("memref.dealloc", 1, Effect, |c| {
        // Broadcast zeros take no memory, and keep the buffer's type for any loop that carries it.
        let freed = memref(c, 0)?;
        c.machine.buffers[freed.buffer] = c.machine.buffer(&freed)?.zeros_like()?;
        Ok(Vec::new())
    }),
    many("memref.get_global", 0, Gives, |c| {
        let name = c.attributes().text("name")?;
        let Some(value) = c.machine.loaded.module.globals.get(name) else {
            bail!("there is no constant global `@{}`", name.escape_debug());
        };
        Ok(vec![c.machine.allocate(value.clone().into())])
    })
    .with("name"),
    many("memref.store", 2, Effect, store).up_to(MANY),
    many("memref.copy", 2, Effect, |c| {
        let (value, target) = (c.tensor(0)?, memref(c, 1)?);
        c.machine.write(&target, value).map(|()| Vec::new())
    }),
    many("memref.cast memref.memory_space_cast", 1, Free, |c| Ok(c.operands.clone())),
    many("memref.subview", 1, Free, subview).up_to(MANY).with(SLICE),
    many("memref.collapse_shape", 1, Free, |c| reshape(c, &collapsed(c)?)).with("reassociation"),
    many("memref.expand_shape", 1, Free, |c| reshape(c, &expanded(c)?))
        .up_to(MANY)
        .with("reassociation output_shape=static_output_shape"),
    many("memref.reshape", 2, Free, |c| reshape(c, &lengths(&c.tensor(1)?)?)),
    many("memref.reinterpret_cast", 1, Free, |c| {
        let (source, slice) = (memref(c, 0)?, Slice::new(c, 1)?);
        let (Some(offset), true) = (slice.offsets.first(), slice.sizes.len() == slice.strides.len()) else {
            bail!("a cast needs an offset, and a stride for each size");
        };
        let cast = MemRef { offset: integer(offset)?, shape: slice.sizes, strides: slice.strides, ..source };
        shape::checked_size(&cast.shape)?;
        if !cast.flat_view().fits(&[c.machine.buffer(&cast)?.size()]) {
            bail!("the result reaches outside its buffer");
        }
        Ok(vec![Item::MemRef(cast)])
    })
    .up_to(MANY)
    .with("to= offset=static_offsets sizes=static_sizes strides=static_strides"),
    many("memref.transpose", 1, Free, |c| {
        let (source, map) = (memref(c, 0)?, c.attributes().map("permutation")?);
        let order: Vec<usize> = map.results.iter().filter_map(|result| result.as_input(map.dimensions)).collect();
        layout::check_axes(&order, source.shape.len())?;
        Ok(vec![Item::MemRef(source.picking(&order))])
    }),
    many("bufferization.to_tensor", 1, Free, |c| Ok(items([c.tensor(0)?]))).with("restrict= writable="),
];

/// Offsets and strides count elements of the buffer in row-major order, however the buffer's tensor is stored.
#[derive(Clone)]
pub struct MemRef {
    buffer: usize,
    offset: i64,
    pub shape: Vec<usize>,
    strides: Vec<i64>,
}

impl MemRef {
    fn flat_view(&self) -> View {
        let steps = self.strides.iter().enumerate().map(|(axis, &by)| Step { axis, source: 0, by: by as isize });
        View { shape: self.shape[..].into(), starts: [self.offset as usize][..].into(), steps: steps.collect() }
    }

    /// The same elements as a view of the buffer in its own shape, if each axis moves along just one of the buffer's.
    fn view_of(&self, buffer: &[usize]) -> Option<View> {
        let units = shape::contiguous_strides(buffer);
        let starts = units
            .iter()
            .zip(buffer)
            .map(|(&unit, &length)| self.offset as usize / unit.max(1) as usize % length.max(1));
        let step = |axis: usize| {
            let stride = self.strides[axis] as isize;
            let source = (0..buffer.len()).find(|&source| buffer[source] > 1 && stride % units[source].max(1) == 0)?;
            Some(Step { axis, source, by: stride / units[source].max(1) })
        };
        let steps = (0..self.shape.len()).filter(|&axis| self.shape[axis] > 1).map(step).collect::<Option<_>>()?;
        Some(View { shape: self.shape[..].into(), starts: starts.collect(), steps }).filter(|view| view.fits(buffer))
    }

    fn is_all_of(&self, buffer: &[usize]) -> bool {
        let units = shape::contiguous_strides(buffer);
        self.offset == 0
            && self.shape == buffer
            && (0..buffer.len()).all(|k| buffer[k] <= 1 || self.strides[k] == units[k] as i64)
    }

    fn picking(&self, axes: &[usize]) -> MemRef {
        MemRef {
            shape: layout::picked(&self.shape, axes),
            strides: axes.iter().map(|&axis| self.strides[axis]).collect(),
            ..*self
        }
    }
}

impl Machine<'_> {
    pub fn allocate(&mut self, contents: Tensor) -> Item {
        let strides = shape::contiguous_strides(contents.shape()).iter().map(|&stride| stride as i64).collect();
        let memref = MemRef { buffer: self.buffers.len(), offset: 0, shape: contents.shape().to_vec(), strides };
        self.buffers.push(contents);
        Item::MemRef(memref)
    }

    pub fn buffer(&self, memref: &MemRef) -> Result<&Tensor> {
        self.buffers.get(memref.buffer).ok_or_else(|| error!("a memref is used after the region that made it"))
    }

    /// The elements that a value holds now.
    pub fn read(&self, item: &Item) -> Result<Tensor> {
        let memref = match item {
            Item::Tensor(tensor) => return Ok(tensor.clone()),
            Item::MemRef(memref) => memref,
            Item::Tuple(_) => bail!("expected an array, found a tuple"),
        };
        let buffer = self.buffer(memref)?;
        if memref.is_all_of(buffer.shape()) {
            return Ok(buffer.clone());
        }
        memref
            .view_of(buffer.shape())
            .map_or_else(|| buffer.ravel()?.view(&memref.flat_view()), |view| buffer.view(&view))
    }

    /// Edits a buffer as a vector, moving it out meanwhile so that it stays unshared.
    fn edit_flat(&mut self, memref: &MemRef, edit: impl FnOnce(&mut Tensor) -> Result<()>) -> Result<()> {
        let lengths = self.buffer(memref)?.shape().to_vec();
        let mut flat = self.buffers[memref.buffer].ravel()?;
        self.buffers[memref.buffer] = Tensor::from(0);
        let outcome = edit(&mut flat);
        self.buffers[memref.buffer] = flat.reshape(&lengths)?;
        outcome
    }

    pub fn write(&mut self, memref: &MemRef, value: Tensor) -> Result<()> {
        let buffer = self.buffer(memref)?;
        layout::same_dtype(buffer, &value)?;
        if value.shape() != memref.shape {
            bail!(
                "cannot store shape {} in a memref of shape {}",
                shape::format(value.shape()),
                shape::format(&memref.shape)
            );
        }
        match memref.view_of(buffer.shape()) {
            _ if memref.is_all_of(buffer.shape()) => {
                self.buffers[memref.buffer] = value.computed()?;
                Ok(())
            }
            Some(view) => self.buffers[memref.buffer].update(&view, &value, Combine::Set),
            None => self.edit_flat(memref, |flat| flat.update(&memref.flat_view(), &value, Combine::Set)),
        }
    }
}

fn memref(c: &Call, position: usize) -> Result<MemRef> {
    match c.operand(position)? {
        Item::MemRef(memref) => Ok(memref.clone()),
        _ => bail!("operand {} must be a memref", position + 1),
    }
}

fn store(c: &mut Call) -> Result<Vec<Item>> {
    let (value, target, indices) = (c.tensor(0)?, memref(c, 1)?, c.tensors(2..)?);
    if target.is_all_of(c.machine.buffer(&target)?.shape()) {
        return insert(&mut c.machine.buffers[target.buffer], &indices, &value).map(|()| Vec::new());
    }
    let mut steps = positions(&target.shape, &indices)?.into_iter().zip(&target.strides);
    let address = steps
        .try_fold(number(target.offset, DType::I64), |address, (index, &stride)| address.add(index.mul(stride)?))?;
    c.machine.edit_flat(&target, |flat| insert(flat, &[address], &value)).map(|()| Vec::new())
}

fn subview(c: &mut Call) -> Result<Vec<Item>> {
    let (source, slice) = (memref(c, 0)?, Slice::new(c, 1)?);
    let starts: Vec<usize> = slice.offsets.iter().map(length).collect::<Result<_>>()?;
    let view = strided_view(&source.shape, &starts, &slice.sizes, &slice.strides)?;
    let (strides, offset) = view.layout(&source.strides.iter().map(|&stride| stride as isize).collect::<Vec<_>>());
    let strides = strides.iter().map(|&stride| stride as i64).collect();
    let whole = MemRef { offset: source.offset + offset as i64, shape: slice.sizes.clone(), strides, ..source };
    Ok(vec![Item::MemRef(whole.picking(&slice.kept_axes(c)?))])
}

/// Each new axis takes its stride from the run of old axes that it falls in; axes that merge must be evenly spaced.
fn reshape(c: &Call, lengths: &[usize]) -> Result<Vec<Item>> {
    let source = memref(c, 0)?;
    let size = shape::checked_size(lengths)?;
    let refuse = || {
        error!("cannot view this memref of shape {} as shape {}", shape::format(&source.shape), shape::format(lengths))
    };
    if size != source.shape.iter().product() {
        return Err(refuse());
    }
    let mut old = source.shape.iter().zip(&source.strides).filter(|(length, _)| **length > 1).rev();
    let (mut strides, mut left, mut stride) = (vec![0; lengths.len()], 1, 0);
    for axis in (0..lengths.len()).rev().filter(|&axis| size > 0 && lengths[axis] > 1) {
        while left % lengths[axis] != 0 {
            let (&length, &next) = old.next().ok_or_else(refuse)?;
            if left > 1 && next != stride * left as i64 {
                return Err(refuse());
            }
            (stride, left) = (if left == 1 { next } else { stride }, left * length);
        }
        strides[axis] = stride;
        (stride, left) = (stride * lengths[axis] as i64, left / lengths[axis]);
    }
    Ok(vec![Item::MemRef(MemRef { shape: lengths.to_vec(), strides, ..source })])
}
