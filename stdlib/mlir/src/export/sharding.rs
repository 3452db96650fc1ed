//! The `devices` and `shard` options, and the Shardy annotations that they become.

use super::text::{Text, joined};
use sumac_array::{Result, bail, shape};
use sumac_graph::Type;
use sumac_runtime::{Args, Tree, Value};

#[derive(Clone, PartialEq)]
pub struct Sharding {
    pub devices: usize,
    /// For each parameter, the axis that is split. Any further parameters are replicated.
    pub axes: Vec<Option<usize>>,
    /// The parameters that every device has whole already, and that the module is to split itself.
    pub whole: Vec<usize>,
}

impl Sharding {
    /// The `devices` option, which `shard` needs.
    pub fn count_devices(args: &Args) -> Result<Option<usize>> {
        match args.optional("devices", Args::size)? {
            None if !args.is_none("shard") => {
                bail!("`shard` needs to know how many devices there are"; "add `devices=4`, say")
            }
            Some(devices) if !(1..=i32::MAX as usize).contains(&devices) => {
                bail!("`devices` must be from 1 to {}, not {devices}", i32::MAX)
            }
            devices => Ok(devices),
        }
    }

    /// `layout` is the `shard` option, for a tuple of arguments.
    pub fn new(devices: usize, arguments: &Value, layout: &Value) -> Result<Sharding> {
        let mut sharding = Sharding { devices, axes: Vec::new(), whole: Vec::new() };
        sharding.add(arguments, layout).map(|()| sharding)
    }

    /// `layout` is nested like `value`, or stops early with one axis, or `none`, for all that is below.
    fn add(&mut self, value: &Value, layout: &Value) -> Result<()> {
        if let (Some(values), Some(layouts)) = (value.as_tuple(), layout.as_tuple()) {
            if values.len() != layouts.len() {
                bail!("there are {} entries for {} values", layouts.len(), values.len(); "give an axis, or `none`, for each");
            }
            return values.iter().zip(layouts).try_for_each(|(value, layout)| self.add(value, layout));
        }
        if let (Some(values), Some(layouts)) = (value.as_record(), layout.as_record()) {
            if values.len() != layouts.len() {
                bail!("a record of {} fields has a layout of {}", values.len(), layouts.len());
            }
            return values.iter().try_for_each(|(name, value)| match layouts.get(name) {
                Some(layout) => self.add(value, layout),
                None => bail!("there is no entry for the field `{name}`"),
            });
        }
        for array in Tree::flatten_dense(value)?.1 {
            let axis = if layout.is_none() { None } else { Some(shape::axis(layout.to_int()?, array.rank())?) };
            if let Some(axis) = axis.filter(|&axis| array.shape()[axis] % self.devices != 0) {
                bail!("axis {axis} of shape {} does not divide among {} devices", shape::format(array.shape()), self.devices;
                    "pad that axis, or replicate the argument with `none`");
            }
            self.axes.push(axis);
        }
        Ok(())
    }

    pub(super) fn open_module(&self, text: &mut Text) {
        text.open(&format!(
            "module @sumac attributes {{mhlo.num_partitions = {} : i32, mhlo.num_replicas = 1 : i32}} {{",
            self.devices
        ));
        text.line(&format!("sdy.mesh @mesh = <[\"x\"={}]>", self.devices));
    }

    /// The axis along which a parameter is split when it is passed.
    pub fn arriving_axis(&self, parameter: usize) -> Option<usize> {
        self.axes.get(parameter).copied().flatten().filter(|_| !self.whole.contains(&parameter))
    }

    /// How to split a parameter that is passed whole.
    pub(super) fn constraint(&self, parameter: usize, ty: &Type) -> Option<String> {
        self.whole.contains(&parameter).then(|| on_mesh(ty, self.axes[parameter]))
    }

    pub(super) fn annotation(ty: &Type, split: Option<usize>) -> String {
        format!("sdy.sharding = #sdy.sharding{}", on_mesh(ty, split))
    }
}

fn on_mesh(ty: &Type, split: Option<usize>) -> String {
    format!("<@mesh, [{}]>", joined((0..ty.shape.len()).map(|axis| if split == Some(axis) { "{\"x\"}" } else { "{}" })))
}
