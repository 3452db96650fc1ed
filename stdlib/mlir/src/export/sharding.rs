//! The `devices` and `shard` options, and the Shardy annotations that they become.

use super::text::{Text, joined};
use sumac_array::{Result, bail, shape};
use sumac_graph::Type;
use sumac_runtime::{Args, Tree, Value};

pub struct Sharding {
    devices: usize,
    /// For each parameter, the axis that is split.
    axes: Vec<Option<usize>>,
}

impl Sharding {
    pub fn from_options(args: &Args) -> Result<Option<Sharding>> {
        let Some(devices) = args.optional("devices", Args::size)? else {
            if !args.is_none("shard") {
                bail!("`shard` needs to know how many devices there are"; "add `devices=4`, say");
            }
            return Ok(None);
        };
        if !(1..=i32::MAX as usize).contains(&devices) {
            bail!("`devices` must be from 1 to {}, not {devices}", i32::MAX);
        }
        let mut sharding = Sharding { devices, axes: Vec::new() };
        let arguments = Value::tuple(args.rest().to_vec());
        args.read("shard", |layout| sharding.add(&arguments, layout))?;
        Ok(Some(sharding))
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

    pub fn open_module(&self, text: &mut Text) {
        text.open(&format!(
            "module @sumac attributes {{mhlo.num_partitions = {} : i32, mhlo.num_replicas = 1 : i32}} {{",
            self.devices
        ));
        text.line(&format!("sdy.mesh @mesh = <[\"x\"={}]>", self.devices));
    }

    /// For a parameter, or with `None` for a result, which is replicated.
    pub fn annotation(&self, ty: &Type, parameter: Option<usize>) -> String {
        let split = parameter.and_then(|position| self.axes[position]);
        let axes = joined((0..ty.shape.len()).map(|axis| if split == Some(axis) { "{\"x\"}" } else { "{}" }));
        format!(" {{sdy.sharding = #sdy.sharding<@mesh, [{axes}]>}}")
    }
}
