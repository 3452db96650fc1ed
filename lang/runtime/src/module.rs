//! Library code that is written in Sumac, and the checks on arguments that only such code can name.

use sumac_array::{Array, Error, Result, bail};
use sumac_graph::{Batching, Dialect, Opaque, Reducer, Tensor, Type};

use crate::{Args, Def, Value, quote};

/// Sumac files that share their top-level names. They are parsed when one of their functions is first called, and
/// no program can shadow what they call. An error in them points at the program's call, and names the function.
///
/// ```ignore
/// static WINDOWS: Module = Module::new(&[include_str!("windows.sm")]);
/// Def::source("get_window(window, n, periodic=true)", "The help.", &WINDOWS)
/// ```
pub struct Module {
    pub files: &'static [&'static str],
    /// Functions that these files can call, beside the library's and [`CHECKS`], and that programs cannot.
    pub private: &'static [Def],
}

impl Module {
    pub const fn new(files: &'static [&'static str]) -> Module {
        Module { files, private: &[] }
    }

    pub const fn with(self, private: &'static [Def]) -> Module {
        Module { private, ..self }
    }

    pub fn private_defs(&self) -> impl Iterator<Item = &'static Def> {
        CHECKS.iter().chain(self.private)
    }
}

/// What every [`Module`] can call.
const CHECKS: &[Def] = &[
    Def::native(
        "require(condition, *message)",
        "An error unless every element is true. Unlike `assert`, it stays vectorised, and joins its message only to fail.",
        |_, a| require(a).map(Value::from),
    )
    .shortcut(|args| matches!(args.first(), Some(Value::Bool(true))).then_some(Value::None)),
    Def::native("require_one_of(value, name, *choices)", "An error unless the parameter `name` is a choice.", |_, a| {
        let choices: Vec<&str> = a.rest().iter().map(Value::to_text).collect::<Result<_>>()?;
        if !a.value(0).as_text().is_some_and(|text| choices.contains(&text)) {
            let listed: Vec<String> = choices.iter().map(|choice| quote(choice)).collect();
            bail!("`{}` must be one of {}, not {}", a.text(1)?, listed.join(", "), brief(a.value(0)));
        }
        Ok(Value::None)
    }),
    Def::native("as_integer(value, name, least=none)", "The parameter `name` as one weak integer.", |_, a| {
        let value = named(a, Value::to_int)?;
        match a.optional("least", Args::int)? {
            Some(least) if value < least => bail!("`{}` must be at least {least}, not {value}", a.text(1)?),
            _ => Ok(Value::weak_int(value)),
        }
    }),
    Def::native("as_floats(value, name, ndim=none)", "The parameter `name` as an array of real floats.", |_, a| {
        let x = inexact(a)?;
        if x.dtype().is_complex() {
            bail!("`{}` must be real, not complex", a.text(1)?);
        }
        Ok(x.into())
    }),
    Def::native("as_inexact(value, name, ndim=none)", "As `as_floats`, but complex numbers may stay.", |_, a| {
        inexact(a).map(Value::from)
    }),
    Def::native("kind_of(value)", "One of numbers, text, tuple, record, table, function and other.", |_, a| {
        Ok(Value::from(match a.value(0) {
            value if value.is_numeric() => "numbers",
            Value::Text(_) | Value::TextArray(_) => "text",
            Value::Tuple(_) => "tuple",
            Value::Record(_) => "record",
            Value::Table(_) => "table",
            Value::Function(_) | Value::DType(_) => "function",
            _ => "other",
        }))
    }),
];

/// A value in a message: itself if it is one number or text, and else its kind.
fn brief(value: &Value) -> String {
    value
        .shape()
        .filter(|shape| shape.is_empty())
        .and_then(|_| value.to_repr().ok())
        .unwrap_or_else(|| value.describe())
}

/// Converts the first argument, and blames the parameter that the second names.
fn named<T>(a: &Args, convert: fn(&Value) -> Result<T>) -> Result<T> {
    let name = a.text(1)?;
    convert(a.value(0)).map_err(|error| error.context(format_args!("argument `{name}`")))
}

fn inexact(a: &Args) -> Result<Tensor> {
    let x = named(a, Value::to_tensor)?;
    if let Some(rank) = a.optional("ndim", Args::size)?.filter(|&rank| rank != x.rank()) {
        let wanted = ["one number", "a vector", "a matrix"].get(rank).map_or(format!("of rank {rank}"), |&s| s.into());
        bail!("`{}` must be {wanted}, not {}", a.text(1)?, a.value(0).describe());
    }
    // A broadcast can be far larger than anything that could be computed from it.
    sumac_array::memory::check(x.size().saturating_mul(x.dtype().size()))?;
    x.inexact()
}

fn require(a: &Args) -> Result<()> {
    let holds = a.tensor(0)?.reduce_all(Reducer::All)?;
    if !holds.is_traced() && holds.item()?.is_true() {
        return Ok(());
    }
    let piece = |part: &Value| match part {
        Value::Tensor(tensor) if tensor.is_batched() || tensor.is_staged() => Ok("the value given".to_owned()),
        Value::Tensor(tensor) if tensor.size() <= 8 => Value::from(tensor.stop_gradient()).to_display(),
        Value::Tensor(_) | Value::Record(_) | Value::Table(_) => Ok(part.describe()),
        _ => part.to_display(),
    };
    let message = a.rest().iter().map(piece).collect::<Result<String>>()?;
    Tensor::call(Requirement(message), &[holds]).map(drop)
}

/// Fails with its message unless all of its input is true.
struct Requirement(String);

impl Opaque for Requirement {
    fn name(&self) -> &str {
        "require"
    }

    fn types(&self, inputs: &[Type]) -> Result<Vec<Type>> {
        Ok(inputs.to_vec())
    }

    fn run(&self, inputs: &[Array]) -> Result<Vec<Array>> {
        let holds = inputs[0].scalars().all(|value| value.is_true());
        if holds { Ok(inputs.to_vec()) } else { Err(Error::new(&self.0)) }
    }

    fn batching(&self) -> Batching {
        Batching::Leading
    }

    fn expand(&self, _: Dialect, inputs: &[Tensor]) -> Option<Result<Vec<Tensor>>> {
        Some(inputs[0].holds_everywhere().map(|_| inputs.to_vec()))
    }
}
