//! Arrays on their way to the devices and back, and those that stay there.

use std::any::Any;
use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use sumac_array::{Array, DType, Result, Shape, Stamp, View};
use sumac_graph::{Lazy, Remote, Tensor, Type, note};

use crate::pjrt::{Buffer, Buffers};
use crate::platform::Devices;

/// A result, whole on each of the devices. Its memory is freed with the last tensor that has it.
struct Resident {
    number: u64,
    devices: Devices,
    buffers: Buffers,
}

impl Remote for Resident {
    fn fetch(&self) -> Result<Array> {
        let array = self.buffers[0].download().map_err(|error| error.context("XLA could not give an array back"))?;
        note(|| format!("download {}", Type::new(array.shape(), array.dtype())));
        Ok(array)
    }
}

fn resident(tensor: &Tensor) -> Option<&Resident> {
    (tensor.lazy()?.remote()? as &dyn Any).downcast_ref()
}

pub fn is_on(tensor: &Tensor, devices: Devices) -> bool {
    resident(tensor).is_some_and(|own| own.devices == devices)
}

/// A result as a tensor. A single number comes back at once, since the interpreter keeps those unboxed.
pub fn keep(buffers: Buffers, ty: &Type, devices: Devices) -> Result<Tensor> {
    static RESULTS: AtomicU64 = AtomicU64::new(0);
    if ty.shape.is_empty() || ty.shape.contains(&0) {
        return buffers[0].download().map(Tensor::from);
    }
    let resident = Resident { number: RESULTS.fetch_add(1, Ordering::Relaxed), devices, buffers };
    Ok(Lazy::from_remote(&ty.shape, ty.dtype, resident).into())
}

/// Equal only for arrays with the same elements. It keeps no array alive, and so makes no write copy one.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Identity {
    Resident(u64),
    Stamped(Stamp),
    /// An array that stores too little to have a stamp: its dtype, its shape, the axes that vary, and the bytes along those.
    Tiny(DType, Shape, Shape, Vec<u8>),
}

impl Identity {
    /// The tensor must not be traced.
    pub fn of(tensor: &Tensor) -> Result<Identity> {
        if let Some(resident) = resident(tensor) {
            return Ok(Identity::Resident(resident.number));
        }
        let array = tensor.array()?;
        if let Some(stamp) = array.stamp() {
            return Ok(Identity::Stamped(stamp));
        }
        let varying: Shape =
            (0..array.rank()).filter(|&axis| array.strides()[axis] != 0 || array.size() == 0).collect();
        let stored = array.view(&View::permute(array.shape(), &varying))?.contiguous()?;
        Ok(Identity::Tiny(array.dtype(), array.shape().into(), varying, stored.as_bytes().unwrap_or_default().to_vec()))
    }
}

#[derive(Default)]
struct Uploads {
    copies: HashMap<(Identity, Devices, Option<usize>), Weak<[Buffer]>>,
    /// How many were alive at the last sweep.
    alive: usize,
}

thread_local! {
    static UPLOADS: RefCell<Uploads> = RefCell::default();
}

/// The tensor on these devices: split along `axis`, or else whole on each. While an earlier upload is held, it serves.
pub fn place(tensor: &Tensor, devices: Devices, axis: Option<usize>) -> Result<Buffers> {
    if let Some(own) = resident(tensor).filter(|own| own.devices == devices && axis.is_none()) {
        return Ok(own.buffers.clone());
    }
    let key = (Identity::of(tensor)?, devices, axis);
    if let Some(buffers) = UPLOADS.with_borrow(|uploads| uploads.copies.get(&key)?.upgrade()) {
        return Ok(buffers);
    }
    let array = tensor.array()?;
    note(|| format!("upload {}", tensor.ty()));
    let part = |device: usize| {
        let Some(axis) = axis else { return devices.client.upload(&array, device) };
        let share = array.shape()[axis] / devices.count;
        devices.client.upload(&array.view(&View::slice(array.shape(), axis, device * share, share, 1))?, device)
    };
    let buffers: Result<Buffers> = (0..devices.count).map(part).collect();
    let buffers = buffers.map_err(|error| error.context("XLA could not take an array"))?;
    UPLOADS.with_borrow_mut(|uploads| {
        if uploads.copies.len() > 2 * uploads.alive + 64 {
            uploads.copies.retain(|_, copy| copy.strong_count() > 0);
            uploads.alive = uploads.copies.len();
        }
        uploads.copies.insert(key, Arc::downgrade(&buffers));
    });
    Ok(buffers)
}
