//! The graph's own branches and loops, which imported modules record, in terms of [`Control`].

use std::any::Any;

use sumac_array::Result;
use sumac_graph::{Cond, For, Opaque, Program, Tensor, Type, While};

use crate::control::{Control, integer};
use crate::reverse::program;

/// The program that does what `op` does with inputs of these types, if it is one of those.
pub(crate) fn restated(op: &dyn Opaque, types: &[Type]) -> Option<Result<Program>> {
    let op: &dyn Any = op;
    if let Some(For { count, body }) = op.downcast_ref() {
        return Some(repeated(types, *count as i64, |inputs| Ok([vec![true.into()], body.eval(inputs)?].concat())));
    }
    if let Some(While { condition, body }) = op.downcast_ref() {
        let (carried, split) = (body.outputs.len(), condition.inputs.len());
        let pass =
            |own: &[Tensor]| Ok([vec![true.into()], body.eval(&[&own[..carried], &own[split..]].concat())?].concat());
        let stop = |own: &[Tensor]| Ok([&[false.into()], &own[..carried]].concat());
        return Some(repeated(types, i64::MAX, |inputs| {
            let sides = [program(types, pass)?, program(types, stop)?];
            Control::Branch(sides).apply(&[&condition.eval(&inputs[1..=split])?, &inputs[1..]].concat())
        }));
    }
    let Cond { yes, no } = op.downcast_ref()?;
    Some(program(types, |inputs| {
        let (own, split) = (&types[1..], yes.inputs.len());
        Control::Branch([program(own, |own| yes.eval(&own[..split]))?, program(own, |own| no.eval(&own[split..]))?])
            .apply(inputs)
    }))
}

/// `pass` takes the counter and the inputs, and gives whether to go on and the next state.
fn repeated(types: &[Type], count: i64, pass: impl Fn(&[Tensor]) -> Result<Vec<Tensor>>) -> Result<Program> {
    let body = program(&[&[integer()], types].concat(), |inputs| Control::Poll.apply(&[]).and_then(|_| pass(inputs)))?;
    program(types, |inputs| {
        Ok(Control::Loop { body, keeps_records: false }
            .apply(&[&[0.into(), count.into()], inputs].concat())?
            .split_off(1))
    })
}
