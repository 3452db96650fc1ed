//! Predefined names, and the errors that say what to write when a name is not one.

use sumac_array::{DType, Error, Result, bail, error};
use sumac_runtime::{Body, Library, Name, Value};

use crate::Globals;
use crate::globals::{OUTER_LOCAL, OUTER_TOP_LEVEL};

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
        "length" => "len(x)` for the first axis, or `x.size",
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
        "erfcinv" => return Some("there is none; `erfinv(1 - x)` is the same, but inexact for tiny `x`".to_owned()),
        "ln" => "log",
        "power" => "pow",
        "mod" => "a % b",
        "list" | "asarray" => "array(x)` or `[…]",
        "tuple" => "(...x,)",
        "dict" => "{name: value}",
        "map" => "[f(x) for x in xs]` or `vmap(f)(xs)",
        "sorted" => "sort",
        "reversed" => "x[::-1]",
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
        "savefig" => "save(\"figure.pdf\", p)",
        "loglog" | "semilogx" | "semilogy" => "plot(x, y, yscale=\"log\")`, and likewise `xscale=",
        "pcolormesh" | "pcolor" | "imagesc" | "matshow" => "heatmap",
        "read_csv" | "read_excel" | "read_parquet" | "readtable" | "readmatrix" | "loadtxt" | "genfromtxt"
        | "loadmat" | "imread" => "load(path)",
        "to_csv" | "writetable" | "writematrix" | "savetxt" | "savemat" | "savez" | "imwrite" => "save(path, value)",
        "DataFrame" => "table({name: column})",
        "corr" => "corrcoef",
        "fminsearch" | "fminunc" | "fmincon" | "minimize_scalar" => "minimize",
        "lsqcurvefit" => "curve_fit",
        "fzero" | "fsolve" | "brentq" | "root_scalar" => "root",
        "ode45" | "ode15s" => "solve_ivp",
        "integral" => "quad",
        "linregress" | "fitlm" => "regress",
        "plot_surface" | "surf" => "surface",
        "xlabel" | "ylabel" | "xlim" | "ylim" | "xticks" | "yticks" | "legend" => {
            return Some(format!(
                "it is an option of every plot: write `plot(x, y, {name}=…)` or `p + plot({name}=…)`"
            ));
        }
        "csr_array" | "csr_matrix" | "csc_array" | "csc_matrix" | "coo_array" | "coo_matrix" | "lil_array"
        | "lil_matrix" | "tocsr" | "tocsc" | "tocoo" => "sparse(A)` or `sparse(rows, cols, values, shape=(m, n))",
        "toarray" | "todense" => "dense(A)",
        "spdiags" | "diags_array" => "diags(diagonals, offsets, shape)",
        "bmat" | "block_array" => "block",
        "spsolve" => "solve",
        "splu" | "factorized" => "lu_factor(A)`, then `lu_solve",
        "lsqr" | "lsmr" => "lstsq",
        "pcg" | "minres" | "bicgstab" => "cg` for a positive definite matrix, or `gmres",
        "repmat" => "tile",
        "keys" => "fields(r)",
        "end" => "-1` for the last element, or `x[k:]",
        "exit" | "quit" => ":quit",
        _ => return None,
    };
    Some(format!("write `{spelling}`"))
}

/// The candidate that `name` is most likely a misspelling of.
fn closest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let (lower, allowed) = (name.to_lowercase(), name.chars().count().min(9) / 3);
    let near = candidates
        .into_iter()
        .filter(|&other| other != name && other.len().abs_diff(name.len()) <= 4 && name.len() < 64);
    let scored = near.map(|other| (strsim::damerau_levenshtein(&lower, &other.to_lowercase()), other));
    scored.filter(|&(distance, _)| distance <= allowed).min().map(|(_, other)| other)
}

/// Whether `name` is a slip of the fingers for `function`. A letter more at an end, or another consonant or digit,
/// usually makes another function (`sqrtm`, `sind`, `idst`), for which this one would be a wrong answer.
fn is_slip(name: &str, function: &str) -> bool {
    let letters = |text: &str| text.to_lowercase().chars().filter(|&c| c != '_').collect::<Vec<_>>();
    let sorted = |mut letters: Vec<char>| {
        letters.sort_unstable();
        letters
    };
    let (typed, meant) = (letters(name), letters(function));
    let skeleton = |letters: &[char]| {
        let mut kept: Vec<char> = letters.iter().copied().filter(|&c| !"aeiou".contains(c)).collect();
        kept.dedup();
        kept
    };
    let same_ends = typed.first() == meant.first() && typed.last() == meant.last();
    match strsim::generic_damerau_levenshtein(&typed, &meant) {
        0 => true,
        1 if typed.len() < 3 => false,
        1 if typed.len() < meant.len() => typed.first() == meant.first(),
        1 => {
            (same_ends && meant.len() >= 4 && (meant.len() >= 8 || skeleton(&typed) == skeleton(&meant)))
                || sorted(typed) == sorted(meant)
        }
        _ => false,
    }
}

/// The predefined name that `name` is a misspelling of.
pub fn closest_predefined(name: &str, library: &Library) -> Option<&'static str> {
    let all = library.names().chain(PREDEFINED.map(|entry| entry.0)).chain(DType::ALL.map(DType::name));
    all.filter(|other| other.len().abs_diff(name.len()) <= 4 && *other != name && is_slip(name, other)).min()
}

/// For `sqrtm` and its kin, which the elementwise function is no stand-in for.
fn matrix_function(name: &str, library: &Library) -> Option<String> {
    let def = library.def(name.strip_suffix('m')?).filter(|def| matches!(def.body, Body::Scalar(_)))?;
    Some(format!("for a real symmetric matrix, write `w, Q = eigh(A); (Q * {}(w)) @ Q.T`", def.name))
}

/// The hint for a name that is none of `own`, and not predefined.
fn misspelling<'a>(name: &str, own: impl IntoIterator<Item = &'a str>, library: &Library) -> Option<String> {
    let meant = closest(name, own).or_else(|| closest_predefined(name, library));
    meant.map(|other| format!("did you mean `{other}`?")).or_else(|| matrix_function(name, library))
}

/// Fails if a function is about to update an outer name of the user's. `slot` is where its fetch of `name` looked.
/// Gives whether the function goes on to assign the name.
pub fn check_outer_update(globals: &Globals, name: &str, slot: u32) -> Result<bool> {
    let looked_up = globals.name(slot);
    if &*looked_up == OUTER_LOCAL || (&*looked_up == OUTER_TOP_LEVEL && globals.defines(name)) {
        bail!("this reads the outer `{name}` and then assigns it, but an outer name cannot be changed from here";
            "take `{name}` as an argument and return its new value: `{name} = f({name}, …)`; for a copy, use another name");
    }
    Ok(&*looked_up == OUTER_TOP_LEVEL)
}

pub fn read_after_loop(name: &str) -> Error {
    error!("`{name}` is read after a loop that can `break`, but a loop's variable exists only in its loop";
        "keep it under another name: `found = {name}; break`; if an outer `{name}` is meant, rename the loop's")
}

pub fn dropped_before_sign() -> Error {
    error!("this value is dropped, because the `-` on the next line starts a new statement")
        .with_hint(sumac_syntax::CONTINUATION_HINT)
}

pub fn unknown_name(name: &str, visible: &[Name], library: &Library, in_subscript: Option<&str>) -> Error {
    let misspelt = || misspelling(name, visible.iter().map(|name| &**name), library);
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
    let hint = if is_own_function {
        Some(format!("only the library's functions are methods: write `{name}(x, …)`"))
    } else if ARRAY_PROPERTIES.contains(&name) {
        Some(format!("it is a property: write `x.{name}`"))
    } else {
        habit(name).or_else(|| misspelling(name, fields.iter().map(|name| &**name), library))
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
