//! Imports a module: each function becomes a Sumac function that walks its ops, calling tensor operations.

mod arith;
mod bits;
mod check;
mod chlo;
mod control;
mod convolution;
mod indexing;
mod lapack;
mod layout;
mod linalg;
mod machine;
mod matrices;
mod memref;
mod named;
mod products;
mod random;
mod reduction;
mod region;
mod sorting;
mod special;
mod spirv;
mod spirv_rules;
mod stablehlo;
mod table;
mod tensor;
mod tiling;
mod verify;

use crate::arithmetic::{convert, unsigned};
use crate::ir::{Function, Module, Port};
use crate::parse::{Fault, parse};
use crate::types::{Container, Type};
use machine::{Item, Machine};
use std::rc::Rc;
use sumac_array::{Array, DType, Error, Result, bail, error, shape};
use sumac_runtime::{Host, RandomStream, Signature, Value};

/// A signature binds only so many parameters by name. A function with more takes `*args`.
const MOST_NAMED: usize = 32;

/// A module that has passed its checks.
struct Loaded {
    path: String,
    module: Module,
    /// For each function, which of its parameters are memrefs that it may write.
    written: Vec<Vec<bool>>,
}

/// Marks an error that already says where in the module it arose.
struct Placed;

impl Loaded {
    fn new(path: &str, text: &str) -> Result<Loaded> {
        let module =
            parse(text, &table::grammar).map_err(|Fault { line, message }| error!("{path}:{line}: {message}"))?;
        let mut loaded = Loaded { path: path.to_owned(), module, written: Vec::new() };
        verify::ops(&loaded)?;
        loaded.written = verify::written_parameters(&loaded.module);
        Ok(loaded)
    }

    fn place(&self, line: usize, what: &str, error: Error) -> Error {
        match error.payload::<Placed>() {
            Some(Placed) => error,
            None => error.context(format_args!("{}:{line}: `{}`", self.path, what.escape_debug())).with_payload(Placed),
        }
    }

    /// Gives `none`, one value or a tuple. A function that draws, and is given no stream, draws from the session's.
    fn call(&self, host: &mut dyn Host, index: usize, arguments: &[Value]) -> Result<Value> {
        let function = &self.module.functions[index];
        let own = &arguments[..arguments.len() - usize::from(arguments.last().is_some_and(Value::is_none))];
        let mut values = if draws(function) && own.len() + 1 == function.parameters.len() {
            sumac_graph::require_unbatched(&function.name).map_err(|error| {
                error.with_hint("it draws, so pass it the seed and the stream as its last argument")
            })?;
            let RandomStream { seed, stream } = host.next_stream();
            let mut values = self.results(host, index, &[own, &[Array::vector(&[seed, stream])?.into()]].concat())?;
            if let [seed, stream] = values.pop().unwrap_or_default().to_array()?.values::<u64>()?[..] {
                host.seed(RandomStream { seed, stream });
            }
            values
        } else {
            self.results(host, index, arguments)?
        };
        Ok(match values.len() {
            0 => Value::None,
            1 => values.remove(0),
            _ => Value::tuple(values),
        })
    }

    /// The results, then the memref arguments that the function writes.
    fn results(&self, host: &mut dyn Host, index: usize, arguments: &[Value]) -> Result<Vec<Value>> {
        let function = &self.module.functions[index];
        let name = format!("@{}", function.name);
        if arguments.len() != function.parameters.len() {
            let error = error!("takes {} arguments, not {}", function.parameters.len(), arguments.len());
            return Err(self.place(function.line, &name, error));
        }
        let mut machine = Machine::new(host, self, function);
        let mut items = Vec::new();
        for (position, (value, Port { ty, unsigned, .. })) in arguments.iter().zip(&function.parameters).enumerate() {
            let blame = |error: Error| {
                self.place(function.line, &name, error.context(format_args!("argument {}", position + 1)))
            };
            items.push(accept(&mut machine, value, ty, *unsigned).map_err(blame)?);
        }
        let written = items.iter().zip(&self.written[index]).filter(|(_, written)| **written);
        let written: Vec<Item> = written.map(|(item, _)| item.clone()).collect();
        let results = machine.invoke(function, items).map_err(|error| self.place(function.line, &name, error))?;
        let marks = function.results.iter().map(|port| port.unsigned).chain(std::iter::repeat(false));
        results.iter().chain(&written).zip(marks).map(|(item, mark)| give(&machine, item, mark)).collect()
    }
}

/// Whether it was exported from a function that draws.
fn draws(function: &Function) -> bool {
    [&function.parameters, &function.results].iter().all(|ports| ports.last().is_some_and(|port| port.is_stream))
}

/// An argument must have its parameter's type, but for conversions that lose nothing.
fn accept(machine: &mut Machine, value: &Value, ty: &Type, marked_unsigned: bool) -> Result<Item> {
    let shaped = match (ty, value.as_tuple()) {
        (Type::Shaped(shaped), _) => shaped,
        (Type::Tuple(types), Some(values)) if types.len() == values.len() => {
            let items = values.iter().zip(types.iter()).map(|(value, ty)| accept(machine, value, ty, false));
            return items.collect::<Result<_>>().map(Item::Tuple);
        }
        _ => bail!("expected {ty}, found {}", value.describe()),
    };
    let (given, dtype) = (value.to_tensor()?, shaped.dtype());
    if !shaped.admits(given.shape()) {
        bail!("expected {ty}, found shape {}", shape::format(given.shape()));
    }
    let signless = marked_unsigned || shaped.container != Container::Tensor;
    let tensor = match given.dtype() {
        same if same == dtype => given.typed(),
        other if other.is_unsigned() && dtype.is_signed() && other.size() == dtype.size() && signless => {
            convert(&given, dtype)?
        }
        other if given.is_weak() || (other.is_integer() && dtype == DType::F64) => given.cast_for_storing(dtype)?,
        other => bail!("expected {ty}, found {other} elements"; "convert the argument with `{dtype}(…)`"),
    };
    Ok(if shaped.container == Container::MemRef { machine.allocate(tensor) } else { Item::Tensor(tensor) })
}

fn give(machine: &Machine, item: &Item, marked_unsigned: bool) -> Result<Value> {
    match item {
        Item::Tuple(items) => {
            Ok(Value::tuple(items.iter().map(|item| give(machine, item, false)).collect::<Result<Vec<_>>>()?))
        }
        _ if marked_unsigned => Ok(unsigned(&machine.read(item)?)?.into()),
        _ => Ok(machine.read(item)?.into()),
    }
}

fn signature(function: &Function) -> Signature {
    let mut parameters: Vec<String> = (0..function.parameters.len()).map(|position| format!("arg{position}")).collect();
    parameters.last_mut().filter(|_| draws(function)).into_iter().for_each(|last| *last = "stream=none".to_owned());
    let parameters = if parameters.len() > MOST_NAMED { "*args".to_owned() } else { parameters.join(", ") };
    let mut signature = Signature::parse(&format!("imported({parameters})"));
    signature.name = function.name.escape_debug().to_string().as_str().into();
    signature
}

/// A record of the functions that the module defines. `path` names the text in errors.
pub fn load(path: &str, text: &str) -> Result<Value> {
    let loaded = Rc::new(Loaded::new(path, text)?);
    let defined = loaded.module.functions.iter().enumerate().filter(|(_, function)| function.body.is_some());
    Ok(Value::record(defined.map(|(index, function)| {
        let (loaded, gathered) = (loaded.clone(), function.parameters.len() > MOST_NAMED);
        let value = sumac_runtime::Function::with_signature(signature(function), move |host, args| {
            loaded.call(host, index, if gathered { args.rest() } else { args.values() })
        });
        (function.name.as_str(), value)
    })))
}

/// Runs the module's `@main`, which must have no parameters.
pub fn run_main(host: &mut dyn Host, path: &str, text: &str) -> Result<Value> {
    let loaded = Loaded::new(path, text)?;
    let Some(&index) = loaded.module.by_name.get("main") else {
        bail!("{path} has no function `@main`"; "`load(\"{path}\")` gives a record of the functions that it has");
    };
    let main = &loaded.module.functions[index];
    if main.parameters.len() > usize::from(draws(main)) {
        bail!("{path}:{}: `@main` has parameters, so it cannot run alone", main.line; "call it as `load(\"{path}\").main(…)`");
    }
    loaded.call(host, index, &[])?.computed()
}
