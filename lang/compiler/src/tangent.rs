//! Forward mode through branches and loops: each carries the tangents beside its values, and saves nothing.

use sumac_array::{Result, site};
use sumac_graph::{Combine, Prim, Program, Tensor, Type, bind_any};

use crate::Control;
use crate::reverse::{input_types, marked, program, results_activity, spread, with_replaced};

/// A value, and its tangent unless that is zero.
type Dual = (Tensor, Option<Tensor>);

fn tangent_of((value, tangent): &Dual) -> Result<Tensor> {
    tangent.clone().map_or_else(|| value.zeros_like(), Ok)
}

/// The values, and then the tangents of those that are `active`.
fn flat(duals: &[Dual], active: &[bool]) -> Result<Vec<Tensor>> {
    let tangents = marked(duals, active);
    duals.iter().map(|dual| Ok(dual.0.clone())).chain(tangents.iter().map(tangent_of)).collect()
}

fn paired(flat: &[Tensor], active: &[bool]) -> Vec<Dual> {
    flat.iter().cloned().zip(spread(active, &flat[active.len()..])).collect()
}

fn flat_types(types: &[Type], active: &[bool]) -> Vec<Type> {
    [types, &marked(types, active)].concat()
}

/// From the inputs and the tangents of the `active` ones to the outputs and the tangents of those in `results`.
pub(crate) fn with_tangents(body: &Program, active: &[bool], results: &[bool]) -> Result<Program> {
    program(&flat_types(&input_types(body), active), |inputs| flat(&push(body, paired(inputs, active))?, results))
}

fn push(body: &Program, inputs: Vec<Dual>) -> Result<Vec<Dual>> {
    let mut values: Vec<Option<Dual>> = vec![None; body.types.len()];
    body.inputs.iter().zip(inputs).for_each(|(&var, input)| values[var] = Some(input));
    body.constants.iter().for_each(|(var, array)| values[*var] = Some((array.clone().into(), None)));
    let read = |values: &[Option<Dual>], vars: &[usize]| vars.iter().filter_map(|&var| values[var].clone()).collect();
    for equation in &body.equations {
        site::set(equation.site);
        let results = apply(&equation.prim, read(&values, &equation.inputs))?;
        equation.outputs.iter().zip(results).for_each(|(&var, result)| values[var] = Some(result));
    }
    Ok(read(&values, &body.outputs))
}

fn apply(prim: &Prim, operands: Vec<Dual>) -> Result<Vec<Dual>> {
    let active: Vec<bool> = operands.iter().map(|operand| operand.1.is_some()).collect();
    let values: Vec<Tensor> = operands.iter().map(|operand| operand.0.clone()).collect();
    if !active.contains(&true) || matches!(prim, Prim::StopGradient) {
        return Ok(bind_any(prim, values)?.into_iter().map(|result| (result, None)).collect());
    }
    let control = Control::of(prim);
    match (control, control.and_then(|control| results_activity(control, &active))) {
        (Some(Control::Block(body)), _) => push(body, operands),
        (Some(Control::Branch(sides)), Some(results)) => {
            let [yes, no] = sides.each_ref().map(|side| with_tangents(side, &active[1..], &results));
            Ok(paired(&Control::Branch([yes?, no?]).apply(&flat(&operands, &active)?)?, &results))
        }
        (Some(Control::Loop { body, .. }), Some(results)) => {
            // The end stands where the body has its counter.
            let (state, captures) = operands[1..].split_at(results.len());
            let captured = &active[1 + results.len()..];
            let (state, captures) = (flat(state, &results)?, flat(captures, captured)?);
            let types: Vec<Type> = state.iter().chain(&captures).map(Tensor::ty).collect();
            let pass = program(&types, |inputs| {
                let (own, others) = inputs.split_at(state.len());
                flat(&push(body, [paired(own, &results), paired(others, captured)].concat())?, &results)
            })?;
            let inputs = [&values[..1], &state, &captures].concat();
            Ok(paired(&Control::Loop { body: pass, keeps_records: false }.apply(&inputs)?, &results))
        }
        _ if moves_elements(prim) => {
            let moved = |own: &Dual| if own.0.dtype().is_inexact() { tangent_of(own) } else { Ok(own.0.clone()) };
            let tangents = bind_any(prim, operands.iter().map(moved).collect::<Result<_>>()?)?;
            Ok(bind_any(prim, values)?.into_iter().zip(tangents.into_iter().map(Some)).collect())
        }
        _ => {
            let mut results = Vec::new();
            let (watched, tangents) = (marked(&values, &active), flat(&operands, &active)?.split_off(values.len()));
            let (_, tangents) = sumac_graph::jvp(&watched, &tangents, &mut |watched| {
                results = bind_any(prim, with_replaced(&values, &active, watched))?;
                Ok(results.iter().filter(|result| result.dtype().is_inexact()).cloned().collect())
            })?;
            let has_tangent: Vec<bool> = results.iter().map(|result| result.dtype().is_inexact()).collect();
            Ok(results.iter().map(Tensor::settled).zip(spread(&has_tangent, &tangents)).collect())
        }
    }
}

/// Whether it does the same to tangents as to values. So a write stays a write, and costs only its part.
fn moves_elements(prim: &Prim) -> bool {
    match (prim, Control::of(prim)) {
        (Prim::Update(_, combine) | Prim::Scatter(combine), _) | (_, Some(Control::Place(combine))) => {
            matches!(combine, Combine::Set | Combine::Add)
        }
        (Prim::View(_) | Prim::Reshape(_) | Prim::Concat(_) | Prim::Gather, _) | (_, Some(Control::Window(_))) => true,
        _ => false,
    }
}
