//! Predefined names, and the errors that say what to write when a name is not one.

use sumac_array::{DType, Error, error};
use sumac_runtime::{Library, Name, Value};

type Constant = (&'static str, fn() -> Value);

/// The predefined names that are neither dtypes nor in the library.
pub const PREDEFINED: [Constant; 6] = [
    ("pi", || Value::weak_float(std::f64::consts::PI)),
    ("inf", || Value::weak_float(f64::INFINITY)),
    ("nan", || Value::weak_float(f64::NAN)),
    ("True", || Value::Bool(true)),
    ("False", || Value::Bool(false)),
    ("None", || Value::None),
];

pub fn predefined(name: &str) -> Option<Value> {
    let constant = PREDEFINED.iter().find(|entry| entry.0 == name).map(|entry| entry.1());
    constant.or_else(|| DType::from_name(name).map(Value::DType))
}

/// What someone who learnt the name elsewhere should write.
fn habit(name: &str) -> Option<String> {
    let spelling = match name {
        "np" | "numpy" | "jnp" | "jax" | "scipy" | "sp" | "math" | "torch" | "linalg" | "plt" | "pd" | "la" => {
            return Some(format!(
                "the library is one flat namespace: leave out `{name}.`, as in `sum(x)` for `np.sum(x)`"
            ));
        }
        "random" => "rand(…)`, `randn(…)` or `randint(…)",
        "e" => "exp(x)` for e^x, or `exp(1)",
        "float" | "double" | "float64" => "f64",
        "float32" | "single" => "f32",
        "int" | "int64" => "i64",
        "int32" => "i32",
        "uint32" => "u32",
        "uint64" => "u64",
        "complex128" => "c128",
        "length" => "len(x)",
        "size" | "numel" => "x.size` or `x.shape",
        "ndim" | "ndims" => "x.ndim",
        "dtype" | "type" => "x.dtype",
        "disp" | "println" | "printf" | "fprintf" => "print",
        "null" | "nil" | "NULL" | "nothing" | "newaxis" => "none",
        "NaN" | "NA" => "nan",
        "Inf" => "inf",
        "π" | "PI" | "Pi" => "pi",
        "TRUE" => "true",
        "FALSE" => "false",
        "ln" => "log",
        "power" => "pow",
        "mod" => "a % b",
        "list" | "asarray" => "array(x)` or `[…]",
        "tuple" => "(...x,)",
        "dict" => "{name: value}",
        "map" => "[f(x) for x in xs]` or `vmap(f)(xs)",
        "sorted" => "sort",
        "reversed" => "flip(x)` or `x[::-1]",
        "identity" => "eye",
        "empty" => "zeros",
        "logical_and" => "a & b",
        "logical_or" => "a | b",
        "logical_not" => "~a",
        "average" => "mean(x)`, or with weights, `sum(w * x) / sum(w)",
        "ptp" => "max(x) - min(x)",
        "argwhere" => "stack(nonzero(x), axis=1)",
        "flatnonzero" | "find" => "nonzero(ravel(x))[0]",
        "digitize" => "searchsorted(edges, x, side=\"right\")",
        "repmat" => "tile",
        "keys" => "fields(r)",
        "end" => "-1` for the last element, or `x[k:]",
        "exit" | "quit" => ":quit",
        _ => return None,
    };
    Some(format!("write `{spelling}`"))
}

/// The candidate that `name` is most likely a misspelling of.
pub fn closest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let (lower, allowed) = (name.to_lowercase(), name.chars().count().min(9) / 3);
    let near = candidates
        .into_iter()
        .filter(|&other| other != name && other.len().abs_diff(name.len()) <= 4 && name.len() < 64);
    let scored = near.map(|other| (strsim::damerau_levenshtein(&lower, &other.to_lowercase()), other));
    scored.filter(|&(distance, _)| distance <= allowed).min().map(|(_, other)| other)
}

pub fn unknown_name(name: &str, visible: &[Name], library: &Library, in_subscript: Option<&str>) -> Error {
    let builtin = library.names().chain(PREDEFINED.map(|entry| entry.0)).chain(DType::ALL.map(DType::name));
    let candidates = visible.iter().map(|name| &**name).chain(builtin.map(|name| name as &str));
    let misspelt = || closest(name, candidates).map(|other| format!("did you mean `{other}`?"));
    let hint = match in_subscript {
        Some(hint) if name.len() <= 2 => Some(hint.to_owned()),
        _ if name == "end" => habit(name),
        Some(hint) => Some(habit(name).or_else(misspelt).map_or(hint.to_owned(), |other| format!("{other}\n{hint}"))),
        None => habit(name).or_else(misspelt),
    };
    with_optional(error!("`{name}` is not defined"), hint)
}

pub fn with_optional(error: Error, hint: Option<String>) -> Error {
    match hint {
        Some(hint) => error.with_hint(hint),
        None => error,
    }
}

pub const ARRAY_PROPERTIES: [&str; 8] = ["shape", "ndim", "size", "dtype", "T", "mT", "real", "imag"];

pub fn no_field(value: &Value, name: &str) -> Error {
    let (what, names): (_, Vec<&str>) = match value {
        Value::Record(record) => ("field", record.names().iter().map(|name| &**name).collect()),
        Value::Table(table) => ("column", table.names().iter().map(|name| &**name).collect()),
        _ if value.is_numeric() => ("property", ARRAY_PROPERTIES.to_vec()),
        _ if value.shape().is_some() => ("property", vec!["shape", "ndim", "size", "T"]),
        _ => ("field", Vec::new()),
    };
    let listed = || {
        let more = if names.len() > 20 { ", …" } else { "" };
        let call = if what == "property" { format!("; to call a function, write `x.{name}()`") } else { String::new() };
        (!names.is_empty()).then(|| format!("it has {}{more}{call}", names[..names.len().min(20)].join(", ")))
    };
    let hint = closest(name, names.iter().copied())
        .map(|other| format!("did you mean `{other}`?"))
        .or_else(|| habit(name).filter(|_| value.is_numeric()))
        .or_else(listed);
    with_optional(error!("{} has no {what} `{name}`", value.describe()), hint)
}

pub fn no_method(value: &Value, name: &str, library: &Library, is_own_function: bool) -> Error {
    let fields = value.as_record().map_or(&[][..], |record| record.names());
    let candidates = fields.iter().map(|name| &**name).chain(library.names().map(|name| name as &str));
    let hint = if is_own_function {
        Some(format!("only the library's functions are methods: write `{name}(x, …)`"))
    } else if ARRAY_PROPERTIES.contains(&name) {
        Some(format!("it is a property: write `x.{name}`"))
    } else {
        habit(name).or_else(|| closest(name, candidates).map(|other| format!("did you mean `{other}`?")))
    };
    with_optional(error!("{} has no field `{name}`, and the library has no such function", value.describe()), hint)
}

pub fn not_callable(value: &Value, name: Option<&str>, library: &Library) -> Error {
    let error = match name {
        Some(name) => error!("`{name}` is {}, not a function", value.describe()),
        None => error!("{} is not a function", value.describe()),
    };
    let written = name.unwrap_or("x");
    let hint = match value.shape() {
        _ if library.def(written).is_some() => {
            Some(format!("this hides the library's `{written}`: rename it, or call the library's as `x.{written}()`"))
        }
        Some([]) => value.is_numeric().then(|| format!("to multiply, write `{} * (…)`", name.unwrap_or("…"))),
        _ => value.count().is_ok().then(|| format!("index with brackets, counting from 0: `{written}[0]`")),
    };
    with_optional(error, hint)
}

pub fn unbounded_index(name: &str) -> Error {
    error!("nothing bounds the index `{name}`"; "give it a range, as in `{name} in 0..n`, or subscript an array with it")
}
