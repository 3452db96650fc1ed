//! What is checked and worked out about a whole module when it loads.

use super::{Loaded, check};
use crate::ir::{Function, Module, Op, Region, ValueId};
use crate::parse::compatible;
use crate::types::{Container, Type};
use std::collections::VecDeque;
use sumac_array::{Result, bail, error};

/// The name of the function that an op calls, if it is a call.
pub fn callee(op: &Op) -> Option<&str> {
    let key = match op.name {
        "func.call" | "spirv.FunctionCall" => "callee",
        "stablehlo.composite" => "decomposition",
        _ => return None,
    };
    Some(op.attributes.text(key).unwrap_or(""))
}

pub fn function<'a>(module: &'a Module, name: &str) -> Result<&'a Function> {
    let index = module.by_name.get(name).ok_or_else(|| error!("there is no function `@{}`", name.escape_debug()))?;
    Ok(&module.functions[*index])
}

/// A call must name a function of its type, or a custom call that we know.
fn call(module: &Module, caller: &Function, op: &Op) -> Result<()> {
    if op.name == "stablehlo.custom_call" {
        return check::custom_target(op).map(drop);
    }
    let Some(name) = callee(op) else { return Ok(()) };
    let callee = function(module, name)?;
    let name = name.escape_debug();
    for (role, values, ports) in
        [("takes", op.operands.clone(), &callee.parameters), ("returns", op.results.clone().collect(), &callee.results)]
    {
        if values.len() != ports.len() {
            bail!("`@{name}` {role} {} values, not {}", ports.len(), values.len());
        }
        let mut pairs = values.iter().map(|&value| &caller.types[value]).zip(ports);
        if let Some((ty, port)) = pairs.find(|(ty, port)| !compatible(ty, &port.ty)) {
            bail!("`@{name}` {role} {}, not {ty}", port.ty);
        }
    }
    Ok(())
}

/// CHLO's broadcasting ops run by NumPy's rule, which aligns the last axes.
fn broadcast(function: &Function, op: &Op) -> Result<()> {
    if op.name.starts_with("chlo.broadcast_") {
        let ranks = op.operands.iter().filter_map(|&value| Some(function.types[value].shaped()?.shape.len()));
        let (rank, axes) = (ranks.max().unwrap_or(0), op.attributes.sizes("broadcast_dimensions")?);
        if !axes.iter().copied().eq(rank.saturating_sub(axes.len())..rank) {
            bail!("`broadcast_dimensions` must be the last axes"; "use `stablehlo.broadcast_in_dim` first");
        }
    }
    Ok(())
}

/// A body over elements runs once for all of them, so a write in it would happen once too.
fn element_body(function: &Function, op: &Op) -> Result<()> {
    let over_elements = op.name.starts_with("linalg.") || matches!(op.name, "tensor.generate" | "tensor.pad");
    let only_reads = |inner: &Op| matches!(inner.name, "memref.load" | "memref.dim" | "memref.rank");
    op.regions.iter().filter(|_| over_elements).try_for_each(|body| {
        body.walk(&mut |inner| {
            if !only_reads(inner) && inner.operands.iter().any(|&value| function.types[value].is(Container::MemRef)) {
                bail!("its body may only read a memref, but has `{}`", inner.name; "write the loops out with `scf.for`");
            }
            Ok(())
        })
    })
}

/// Refuses the ops that could not run as they are meant to.
pub(super) fn ops(loaded: &Loaded) -> Result<()> {
    for function in &loaded.module.functions {
        let Some(body) = &function.body else { continue };
        body.walk(&mut |op| {
            let verdict =
                call(&loaded.module, function, op).and(broadcast(function, op)).and(element_body(function, op));
            verdict.map_err(|error| loaded.place(op.line, op.name, error))
        })?;
    }
    Ok(())
}

/// Marks the memrefs that may be written, from the last op to the first, so that a view's mark reaches its source.
fn mark(module: &Module, written: &[Vec<bool>], types: &[Type], region: &Region, marks: &mut [bool]) {
    let is_memref = |value: ValueId| types[value].is(Container::MemRef);
    for op in region.ops.iter().rev() {
        let mut aliased = op.results.clone().any(|value| marks[value]);
        for inner in &op.regions {
            inner.yields.iter().for_each(|&value| marks[value] |= aliased && is_memref(value));
            mark(module, written, types, inner, marks);
            aliased |= inner.arguments.iter().any(|&value| marks[value]);
        }
        let called = callee(op).and_then(|name| module.by_name.get(name)).map(|&index| &written[index]);
        let inputs = op.name.starts_with("linalg.").then(|| super::named::input_count(op));
        for (position, &value) in op.operands.iter().enumerate().filter(|(_, value)| is_memref(**value)) {
            marks[value] |= aliased
                || (position == 1 && matches!(op.name, "memref.store" | "memref.copy"))
                || called.is_some_and(|parameters| parameters.get(position) == Some(&true))
                || inputs.is_some_and(|inputs| position >= inputs);
        }
    }
}

/// For each function, the memref parameters that it may write. The answer does not depend on the arguments, so a
/// function always returns as many values.
pub fn written_parameters(module: &Module) -> Vec<Vec<bool>> {
    let functions = &module.functions;
    let mut written: Vec<Vec<bool>> = functions.iter().map(|function| vec![false; function.parameters.len()]).collect();
    let mut callers = vec![Vec::new(); functions.len()];
    let mut waiting = VecDeque::new();
    for (index, function) in functions.iter().enumerate() {
        let Some(body) = &function.body else { continue };
        if function.parameters.iter().any(|port| port.ty.is(Container::MemRef)) {
            waiting.push_back(index);
            let _ = body.walk(&mut |op| {
                if let Some(&called) = callee(op).and_then(|name| module.by_name.get(name)) {
                    callers[called].push(index);
                }
                Ok(())
            });
        }
    }
    let mut queued = vec![true; functions.len()];
    while let Some(index) = waiting.pop_front() {
        queued[index] = false;
        let Function { body: Some(body), types, .. } = &functions[index] else { continue };
        let mut marks = vec![false; types.len()];
        mark(module, &written, types, body, &mut marks);
        let found: Vec<bool> = body.arguments.iter().map(|&value| marks[value]).collect();
        if found != written[index] {
            written[index] = found;
            waiting.extend(callers[index].iter().filter(|&&caller| !std::mem::replace(&mut queued[caller], true)));
        }
    }
    written
}
