//! What the Sumac files here can call, and programs cannot.

use sumac_array::{Array, DType, Result, bail, memory};
use sumac_graph::{Reducer, Tensor, without_derivatives};
use sumac_runtime::{Args, Def, Function, Tree, Value};

use crate::factorise::reorder::reordered;
use crate::factorise::triangular::Transform;
use crate::sparse::systems::{System, analysis, is_unsolvable};

/// Eigenvalues that are closer than this, in a matrix whose rows are of size 1, count as repeated.
const LEAST_GAP: f64 = 1024.0 * f64::EPSILON;

pub(super) const DEFS: &[Def] = &[
    Def::native(
        "constant(x)",
        "`x` as known numbers with no derivative. Under `vmap`, this asks for a loop.",
        |_, args| {
            let (tree, leaves) = Tree::flatten(args.value(0))?;
            let known = |leaf: &Tensor| Ok(Tensor::from(leaf.stop_gradient().array()?).with_weak(leaf.is_weak()));
            Ok(tree.rebuild(leaves.iter().map(known).collect::<Result<Vec<_>>>()?))
        },
    ),
    Def::native("derivative_order(*values)", "The highest derivative that may be taken by these values.", |_, args| {
        let is_taped = Tree::flatten(args.value(0))?.1.iter().any(Tensor::is_taped);
        Ok(if is_taped { sumac_graph::derivative_order() } else { 0 }.into())
    }),
    Def::native(
        "dtype_of(x)",
        "The dtype of an array, or of a tuple of them, with no copy of a sparse one.",
        |_, args| Ok(args.value(0).dtype().map_or_else(|| args.tensor(0).map(|x| x.dtype()), Ok)?.into()),
    ),
    Def::native("widened(x)", "`x` as `f64` or `c128`.", |_, args| Ok(widened(&args.tensor(0)?)?.into())),
    Def::native("as_square(a, name)", "The parameter `name` as one finite square matrix of floats.", |_, args| {
        let a = matrix_argument(args)?.to_tensor()?;
        if a.shape()[0] != a.shape()[1] {
            bail!("`{}` must be square, not {}", args.text(1)?, args.value(0).describe());
        }
        memory::check(a.size().saturating_mul(4 * a.dtype().size()))?;
        Ok(finite(args, a.inexact()?)?.into())
    }),
    Def::native(
        "as_sparse(a, name)",
        "The parameter `name` as a finite sparse matrix of `f64` or `c128`.",
        |_, args| {
            let a = matrix_argument(args)?.to_sparse()?;
            Ok(a.with_values(finite(args, widened(a.values())?)?)?.into())
        },
    ),
    Def::native("schur_form(a)", "`(T, Z)` of a constant matrix.", crate::factorise::schur::decomposition),
    Def::native("reordered(t, z, priority, count, slack)", "A Schur form with its blocks in order.", reordered),
    Def::native("detached(f)", "The function `f` of one array, with no derivative recorded.", |_, args| {
        let f = args.value(0).clone();
        Ok(Function::native("detached(x)", move |host, args| {
            let y = without_derivatives(|| host.call(&f, vec![args.value(0).clone()]))?;
            Ok(y.to_tensor()?.stop_gradient().array()?.into())
        }))
    }),
    Def::native(
        "inverse_of(a, definite)",
        "The function that solves with a constant matrix, if one can.",
        |_, args| {
            let system = System::new("solve", &args.value(0).to_sparse()?, f64::EPSILON)?;
            let system = if args.flag("definite")? { system.definite() } else { system };
            match system.prepare() {
                Err(error) if is_unsolvable(&error) => Ok(Value::None),
                outcome => outcome.map(|()| solver(system)),
            }
        },
    ),
    Def::native(
        "response_of(a)",
        "As `inverse_of`, but it factorises only for a vector that is not zero.",
        |_, args| {
            Ok(solver(
                System::new("eigenvector", &args.value(0).to_sparse()?, f64::EPSILON)?.for_gradients(1.0 / LEAST_GAP),
            ))
        },
    ),
    Def::native("fill(a)", "How many numbers the factor of a symmetric sparse matrix holds.", |_, args| {
        let a = args.value(0).to_sparse()?;
        let count = analysis(a.pattern()).fill(a.pattern().starts(), a.pattern().columns());
        Ok(count.map_or(f64::INFINITY, |count| count as f64).into())
    }),
    Def::native(
        "probe(n, seed)",
        "A vector with no structure, which leaves the program's random numbers alone.",
        |_, args| {
            let mut state = (args.size("seed")? as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            let next = |_| {
                state = state.wrapping_mul(0x5851_f42d_4c95_7f2d).wrapping_add(0x1405_7b7e_f767_814f);
                (state >> 11) as f64 / (1u64 << 52) as f64 - 1.0
            };
            Ok(Array::from_fn(&[args.size("n")?], next)?.into())
        },
    ),
];

fn widened(x: &Tensor) -> Result<Tensor> {
    x.cast(x.dtype().promote(DType::F64))
}

/// The first argument, which the second names, if it is one matrix.
fn matrix_argument(args: &Args) -> Result<Value> {
    let value = args.value(0).as_tuple().map_or_else(|| Ok(args.value(0).clone()), sumac_runtime::stack)?;
    if !value.is_numeric() || value.shape().is_none_or(|shape| shape.len() != 2) {
        bail!("`{}` must be a matrix, not {}", args.text(1)?, value.describe());
    }
    Ok(value)
}

fn finite(args: &Args, x: Tensor) -> Result<Tensor> {
    if !x.stop_gradient().abs()?.lt(f64::INFINITY)?.reduce_all(Reducer::All)?.item()?.is_true() {
        bail!("`{}` needs finite numbers, but it holds NaN or infinity", args.text(1)?; "`isfinite` shows where");
    }
    Ok(x)
}

fn solver(system: System) -> Value {
    Function::native("inverse(b)", move |_, args| Ok(system.solve(&args.tensor(0)?, Transform::None)?.into()))
}
