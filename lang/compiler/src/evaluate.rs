//! Runs a program one operation at a time, with its branches and loops decided by their values.
//!
//! This is what a program means. It also serves where compiled code cannot: a tape sees each operation, just as it
//! does when the interpreter runs the source.

use sumac_array::{Result, View, bail, interrupt, site};
use sumac_graph::{Program, Tensor, bind_any};

use crate::Control;

fn integer(tensor: &Tensor) -> Result<i64> {
    Ok(tensor.item()?.to_integer().unwrap_or(0) as i64)
}

fn part(whole: &Tensor, starts: &[Tensor], shape: &[usize]) -> Result<View> {
    let mut view = View { shape: shape.into(), ..View::identity(whole.shape()) };
    for (axis, start) in starts[..shape.len()].iter().enumerate() {
        view.starts[axis] = integer(start)? as usize;
        view.steps[axis].by = starts.get(shape.len() + axis).map_or(Ok(1), integer)? as isize;
    }
    Ok(view)
}

pub(crate) fn evaluate(program: &Program, inputs: Vec<Tensor>) -> Result<Vec<Tensor>> {
    // An operand is moved at its last use, so that a write finds its target unshared.
    let mut uses = vec![0; program.types.len()];
    let operands = program.equations.iter().flat_map(|equation| &equation.inputs);
    operands.chain(&program.outputs).for_each(|&var| uses[var] += 1);
    let mut values: Vec<Option<Tensor>> = vec![None; program.types.len()];
    program.inputs.iter().zip(inputs).for_each(|(&var, input)| values[var] = Some(input));
    program.constants.iter().for_each(|(var, array)| values[*var] = Some(array.clone().into()));
    let mut read = |values: &mut [Option<Tensor>], vars: &[usize]| -> Vec<Tensor> {
        let one = |&var: &usize| {
            uses[var] -= 1;
            if uses[var] == 0 { values[var].take() } else { values[var].clone() }
        };
        vars.iter().filter_map(one).collect()
    };
    for equation in &program.equations {
        site::set(equation.site);
        let operands = read(&mut values, &equation.inputs);
        let results = match Control::of(&equation.prim) {
            Some(control) => apply(control, operands)?,
            None => bind_any(&equation.prim, operands)?,
        };
        equation.outputs.iter().zip(results).for_each(|(&var, result)| values[var] = Some(result));
    }
    Ok(read(&mut values, &program.outputs))
}

fn apply(control: &Control, mut operands: Vec<Tensor>) -> Result<Vec<Tensor>> {
    Ok(match control {
        Control::Block(body) => evaluate(body, operands)?,
        Control::Branch(sides) => evaluate(&sides[usize::from(integer(&operands.remove(0))? == 0)], operands)?,
        Control::Loop { body, .. } => {
            let captures = operands.split_off(body.outputs.len() + 1);
            let (mut counter, end) = (integer(&operands.remove(0))?, integer(&operands[0])?);
            let mut goes_on = true;
            while goes_on && counter < end {
                operands[0] = Tensor::from(counter).typed();
                operands.extend_from_slice(&captures);
                operands = evaluate(body, operands)?;
                operands.iter().try_for_each(Tensor::force)?;
                (goes_on, counter) = (integer(&operands[0])? != 0, counter + 1);
            }
            operands[0] = Tensor::from(counter).typed();
            operands
        }
        Control::Poll => interrupt::check().map(|()| Vec::new())?,
        Control::Undefined(ty) | Control::Nothing(ty) => vec![Tensor::zeros(&ty.shape, ty.dtype)?],
        Control::Window(shape) => vec![operands[0].view(&part(&operands[0], &operands[1..], shape)?)?],
        &Control::Place(combine) => {
            let mut target = operands.remove(0);
            let view = part(&target, &operands[1..], operands[0].shape())?;
            target.update(&view, &operands[0], combine)?;
            vec![target]
        }
        _ => bail!("internal error: this operation runs only as compiled code"),
    })
}
