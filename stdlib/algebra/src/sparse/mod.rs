//! Making sparse matrices, and the methods by which the library's functions take them with no dense copy.

pub(crate) mod create;
mod entrywise;
mod least_squares;
mod reductions;
mod shaping;
pub(crate) mod systems;

use sumac_array::{Result, bail};
use sumac_runtime::{Args, Body, Host, SparseMethod, Value};

type Method = fn(&mut dyn Host, &mut Args) -> Result<Option<Value>>;

const fn method(names: &'static str, body: Method) -> SparseMethod {
    SparseMethod { names, body }
}

/// Scalar functions need no entry here: the VM keeps a matrix sparse under any that keeps zero.
pub static METHODS: &[SparseMethod] = &[
    method(
        "sqrt square round clip nan_to_num real imag conj angle complex deg2rad rad2deg astype copy popcount where",
        entrywise::keeping_zero,
    ),
    method("zeros_like", entrywise::zeros_like),
    method("allclose array_equal", entrywise::comparison),
    method("nonzero", entrywise::nonzero),
    method("sum prod max min any all count_nonzero nansum nanmax nanmin", reductions::plain),
    method("argmax argmin", reductions::position),
    method("mean", reductions::mean),
    method("var std nanmean nanvar nanstd", reductions::moment),
    method("median nanmedian", reductions::median),
    method("logsumexp", reductions::logsumexp),
    method("norm", reductions::norm),
    method("matmul dot", shaping::product),
    method("matrix_power", shaping::power),
    method("kron", shaping::kron),
    method("transpose swapaxes", shaping::transpose),
    method("flip", shaping::flip),
    method("tril triu", shaping::triangle),
    method("diag diagonal trace", shaping::diagonal),
    method("concat hstack vstack column_stack", shaping::concat),
    method("block", shaping::block),
    method("solve", systems::solve),
    method("solve_triangular", systems::solve_triangular),
    method("lu_factor", systems::lu_factor),
    method("slogdet", systems::slogdet),
    method("lstsq", least_squares::lstsq),
];

/// Runs the function's own body with some arguments replaced, each given with its position, and puts them back.
fn dense_body(host: &mut dyn Host, args: &mut Args, mut changes: Vec<(usize, Value)>) -> Result<Value> {
    let Some(Body::Native(body)) = host.library().def(args.name()).map(|def| def.body) else {
        bail!("internal error: `{}` has no body in Rust", args.name());
    };
    let mut swap =
        |args: &mut Args| changes.iter_mut().for_each(|(at, value)| std::mem::swap(args.value_mut(*at), value));
    swap(args);
    let result = body(host, args);
    swap(args);
    result
}
