//! A function of a state and a time as a list of operations, whose switches can be gauged, or held so that it is smooth.

use std::rc::Rc;

use sumac_array::{Array, DType, ErrorKind, Result, bail, site};
use sumac_compiler::Remembered;
use sumac_graph::{Batching, Equation, Opaque, Prim, Program, Tensor, Type, Var, bind_any};
use sumac_runtime::{Args, Function, Host, Value};

use super::constants::hoist;
use super::kinds::Kind;
use super::modules::interpreted;
use super::packing::join;

/// Up to this many constants become arguments, so that functions which differ only in those share what is made of them.
const MOST_HOISTED: usize = 64;

/// What a value depends on: the state in any way, and the state and the time other than through a level.
const STATE: u8 = 1;
const MOVES_WITH_STATE: u8 = 2;
const MOVES_WITH_TIME: u8 = 4;

/// Stands for an integral while the function around it is listed. Its operand is a sample of the integrand.
pub(super) struct Unknown;

impl Opaque for Unknown {
    fn name(&self) -> &str {
        "quad"
    }

    fn types(&self, inputs: &[Type]) -> Result<Vec<Type>> {
        Ok(inputs.to_vec())
    }

    fn run(&self, _: &[Array]) -> Result<Vec<Array>> {
        bail!("the value of an integral cannot be listed")
    }

    fn batching(&self) -> Batching {
        Batching::Leading
    }
}

struct Switch {
    equation: usize,
    kind: Kind,
    /// Whether it depends on the time alone.
    is_timed: bool,
    /// Where its levels lie among all.
    start: usize,
    size: usize,
}

/// The equations that a result needs, each with its switch, and how often they read each value.
#[derive(Default)]
struct Plan {
    steps: Vec<(usize, Option<usize>)>,
    uses: Vec<usize>,
    /// How many switches it gauges.
    gauged: usize,
}

struct Listed {
    /// It takes the state, the time, the traced values and the other constants.
    program: Rc<Program>,
    traced: usize,
    /// Those of the time alone come first.
    switches: Vec<Switch>,
}

thread_local! {
    /// The record that [`listing`] made of each function, with its count of traced values and whether it has all kinks.
    static REMEMBERED: Remembered<((usize, bool), Value)> = Remembered::default();
}

impl Listed {
    /// With `gauged` switches, the plan that gauges them; without, the one that gives the function's result.
    fn plan(&self, gauged: Option<usize>) -> Plan {
        let Program { equations, types, outputs, .. } = &*self.program;
        let mut plan = Plan { steps: Vec::new(), uses: vec![0; types.len()], gauged: gauged.unwrap_or(0) };
        let mut switches = vec![None; equations.len()];
        self.switches.iter().enumerate().for_each(|(at, switch)| switches[switch.equation] = Some(at));
        plan.uses[outputs[0]] = usize::from(gauged.is_none());
        for (at, equation) in equations.iter().enumerate().rev() {
            // A call may be a check of arguments, whose result nothing reads.
            let is_wanted = match gauged {
                Some(count) => switches[at].is_some_and(|switch| switch < count),
                None => matches!(equation.prim, Prim::Call(_)),
            };
            if is_wanted || equation.outputs.iter().any(|&var| plan.uses[var] > 0) {
                equation.inputs.iter().for_each(|&var| plan.uses[var] += 1);
                plan.steps.push((at, switches[at]));
            }
        }
        plan.steps.reverse();
        plan
    }

    /// The program's inputs, from the arguments `(y, t, traced, constants, held)`.
    fn inputs(&self, args: &Args) -> Result<Vec<Tensor>> {
        let (program, packed, mut stop) = (&self.program, args.tensor(2)?, 0);
        let mut inputs = vec![args.tensor(0)?.expand_dims(0)?, args.tensor(1)?.cast(DType::F64)?.expand_dims(0)?];
        for &var in &program.inputs[2..2 + self.traced] {
            let Type { shape, dtype } = &program.types[var];
            let mut next = || {
                let start = stop;
                stop += shape.iter().product::<usize>();
                packed.slice(0, start, stop)?.reshape(shape)
            };
            inputs.push(if dtype.is_complex() { next()?.complex(next()?)? } else { next()?.cast(*dtype)? });
        }
        args.value(3).children().iter().try_for_each(|constant| constant.to_tensor().map(|own| inputs.push(own)))?;
        Ok(inputs)
    }

    /// The function's result, or the levels and gaps of the switches that the plan gauges.
    fn run(&self, plan: &Plan, args: &Args) -> Result<Value> {
        let (program, caller, mut uses) = (&self.program, site::current(), plan.uses.clone());
        let held = args.optional(4, Args::tensor)?;
        let mut values: Vec<Option<Tensor>> = vec![None; program.types.len()];
        program.inputs.iter().zip(self.inputs(args)?).for_each(|(&var, input)| values[var] = Some(input));
        program.constants.iter().for_each(|(var, array)| values[*var] = Some(array.clone().into()));
        // An operand is moved at its last use, so that a write finds its target unshared.
        let mut read = |values: &mut [Option<Tensor>], vars: &[Var]| -> Vec<Tensor> {
            let one = |&var: &Var| {
                uses[var] -= 1;
                if uses[var] == 0 { values[var].take() } else { values[var].clone() }
            };
            vars.iter().filter_map(one).collect()
        };
        let mut gauges = vec![None; plan.gauged];
        for &(at, switch) in &plan.steps {
            let equation = &program.equations[at];
            let operands = read(&mut values, &equation.inputs);
            let kept = if switch.is_some() { operands.clone() } else { Vec::new() };
            site::set(equation.site);
            let mut results = bind_any(&equation.prim, operands)?;
            if let Some(number) = switch {
                let (Switch { kind, is_timed, start, size, .. }, result) = (&self.switches[number], &mut results[0]);
                if let Some(gauge) = gauges.get_mut(number) {
                    *gauge = Some([kind.level(&kept, result)?.ravel()?, kind.gap(&kept, result)?.ravel()?]);
                }
                if let Some(held) = &held {
                    let own = held.slice(0, *start, start + size)?.reshape(result.shape())?;
                    *result = kind.at_level(&kept, result.clone(), &own, *is_timed)?;
                }
            }
            equation.outputs.iter().zip(results).for_each(|(&var, result)| values[var] = Some(result));
        }
        site::set(caller);
        if plan.gauged == 0 {
            return read(&mut values, &program.outputs)[0].ravel().map(Value::from);
        }
        let joined = |part: usize| join(&gauges.iter().flatten().map(|gauge| gauge[part].clone()).collect::<Vec<_>>());
        Ok(Value::tuple([joined(0)?, joined(1)?]))
    }

    fn function(self: &Rc<Self>, gauged: Option<usize>) -> Value {
        let (listed, plan) = (self.clone(), self.plan(gauged));
        match gauged {
            Some(0) => Value::None,
            _ => Function::native("f(y, t, traced, constants, held)", move |_, args| listed.run(&plan, args)),
        }
    }
}

/// The program's switches, those of the time alone first; how many of those there are; and what its result depends on.
/// Kinks of the state are too many and too mild to stop at, unless all kinks are asked for.
fn find_switches(program: &Program, all_kinks: bool) -> (Vec<Switch>, usize, u8) {
    let mut depends = vec![0; program.types.len()];
    (depends[program.inputs[0]], depends[program.inputs[1]]) = (STATE | MOVES_WITH_STATE, MOVES_WITH_TIME);
    let (mut timed, mut others) = (Vec::new(), Vec::new());
    for (at, equation) in program.equations.iter().enumerate() {
        let mut own = equation.inputs.iter().fold(0, |all, &var| all | depends[var]);
        own |= if is_unknown(equation) { STATE } else { 0 };
        let size = equation.outputs.first().map_or(0, |&var| program.types[var].shape.iter().product());
        let counts = |kind: &Kind| own & !STATE != 0 && size > 0 && (!kind.is_kink() || all_kinks || own & STATE == 0);
        if let Some(kind) =
            equation.inputs.first().and_then(|&first| Kind::of(&equation.prim, &program.types[first])).filter(counts)
        {
            let is_timed = own & STATE == 0;
            if is_timed { &mut timed } else { &mut others }.push(Switch {
                equation: at,
                kind,
                is_timed,
                start: 0,
                size,
            });
            own &= if kind.is_flat() { STATE } else { own };
        }
        equation.outputs.iter().for_each(|&var| depends[var] = own);
    }
    let (count, mut stop) = (timed.len(), 0);
    timed.append(&mut others);
    for switch in &mut timed {
        switch.start = stop;
        stop += switch.size;
    }
    (timed, count, depends[program.outputs[0]])
}

fn is_unknown(equation: &Equation) -> bool {
    matches!(&equation.prim, Prim::Call(op) if op.name() == Unknown.name())
}

fn describe(listed: &Rc<Listed>, timed: usize, depends: u8) -> Value {
    let levels = |count: usize| Value::length(listed.switches[..count].iter().map(|switch| switch.size).sum());
    let is_known = !listed.program.equations.iter().any(is_unknown);
    Value::record([
        ("apply", if is_known { listed.function(None) } else { Value::None }),
        ("gauge", listed.function(Some(listed.switches.len()))),
        ("gauge_timed", listed.function(Some(timed))),
        ("levels", levels(listed.switches.len())),
        ("timed", levels(timed)),
        ("is_forced", (depends & MOVES_WITH_TIME != 0).into()),
        ("operations", Value::length(listed.program.equations.len())),
    ])
}

/// Lists `f(y, t)` for a vector of `n` numbers: gives its functions, the captured numbers whose derivatives are being
/// taken, and its other constants.
pub(super) fn listing(host: &mut dyn Host, args: &mut Args) -> Result<Value> {
    interpreted()?;
    let (f, types) = (args.function("f")?, [Type::new(&[args.size("n")?], DType::F64), Type::new(&[], DType::F64)]);
    let outcome = sumac_graph::list(&types, &mut |inputs| {
        Ok(vec![host.call(&f, inputs.iter().cloned().map(Value::from).collect())?.into_tensor()?])
    });
    let (mut program, captured) = match outcome {
        Err(error) if error.kind() == ErrorKind::Program => return Ok(Value::None),
        outcome => outcome?,
    };
    let (traced, others): (Vec<_>, Vec<_>) =
        program.inputs.drain(2..).zip(captured).partition(|input| input.1.is_taped());
    program.inputs.extend(traced.iter().chain(&others).map(|input| input.0));
    let hoisted = if program.constants.len() <= MOST_HOISTED { hoist(&mut program) } else { Vec::new() };
    let constants = others.into_iter().map(|input| input.1).chain(hoisted.into_iter().map(Tensor::from));
    let mut parts = Vec::new();
    for (_, value) in &traced {
        parts.push(value.real()?);
        parts.extend(value.dtype().is_complex().then(|| value.imag()).transpose()?);
    }

    let variant = (traced.len(), args.flag("all_kinks")?);
    let make = |program: &Rc<Program>| {
        let (switches, timed, depends) = find_switches(program, variant.1);
        let listed = Rc::new(Listed { program: program.clone(), traced: traced.len(), switches });
        Ok((variant, describe(&listed, timed, depends)))
    };
    let fits = |own: &Program, (made, _): &((usize, bool), Value)| {
        *made == variant && own.equations.iter().zip(&program.equations).all(|(a, b)| a.site == b.site)
    };
    let functions = REMEMBERED.with(|all| all.made(&program, fits, make))?.1;
    Ok(Value::tuple([functions, join(&parts)?.into(), Value::tuple(constants)]))
}
