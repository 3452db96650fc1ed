//! `grad`, `jacobian`, `jvp` and `vjp`, on nested tuples and records.

use sumac_array::{Result, bail};
use sumac_graph::{Linearized, Tensor, vmap};
use sumac_runtime::{Args, Function, Host, Tree, Value, lending, tree_map};

use super::call::{Argnums, Call, Recorded};

/// A Jacobian is computed in blocks of rows whose seeds and results have about this many elements.
const BLOCK_ELEMENTS: usize = 1 << 23;

/// The value and the gradient.
fn gradient(recorded: &Recorded) -> Result<(Value, Value)> {
    let outputs = recorded.linear.outputs();
    let value = recorded.output.rebuild(outputs.iter().cloned());
    let (Tree::Leaf, [y]) = (&recorded.output, &outputs[..]) else {
        bail!("a gradient is of one number, but the function returned {}", value.describe();
            "use `jacobian`, or `has_aux=true` to pass a second result through");
    };
    sumac_graph::check_objective(y)?;
    Ok((value, recorded.input.rebuild(recorded.linear.pull(&[1.0.into()])?)))
}

pub(crate) fn grad(args: &Args, with_value: bool) -> Result<Value> {
    let (function, argnums, has_aux) = (args.function("f")?, Argnums::read(args)?, args.flag("has_aux")?);
    Ok(Function::native(&format!("{}(*args, **options)", args.name()), move |host, args| {
        let recorded = Call::new(&function, args).record(host, &argnums, has_aux)?;
        let (value, gradient) = lending(host, || gradient(&recorded))?;
        Ok(match (with_value, recorded.extra) {
            (false, None) => gradient,
            (false, Some(extra)) => Value::tuple([gradient, extra]),
            (true, None) => Value::tuple([value, gradient]),
            (true, Some(extra)) => Value::tuple([Value::tuple([value, extra]), gradient]),
        })
    }))
}

/// Pulls each element of output `k` in turn: per input, the output's axes and then the input's.
fn rows(linear: &Linearized, k: usize) -> Result<Vec<Tensor>> {
    let (inputs, outputs) = (linear.inputs(), linear.outputs());
    let (count, shape) = (outputs[k].size(), outputs[k].shape());
    let per_row: usize = inputs.iter().chain(&outputs).map(Tensor::size).sum();
    let block = (BLOCK_ELEMENTS / per_row.max(1)).max(1);
    let positions = Tensor::iota(count)?;
    let mut blocks = vec![Vec::new(); inputs.len()];
    for start in (0..count.max(1)).step_by(block) {
        let pulled = vmap(&[positions.slice(0, start, count.min(start + block))?], &[true], &mut |position| {
            let mut seeds: Vec<Tensor> = outputs.iter().map(Tensor::zeros_like).collect::<Result<_>>()?;
            seeds[k] = positions.eq(&position[0])?.reshape(shape)?;
            linear.pull(&seeds)
        })?;
        for (parts, part) in blocks.iter_mut().zip(pulled) {
            parts.push(part.computed()?);
        }
    }
    let join =
        |(parts, input): (&Vec<Tensor>, &Tensor)| Tensor::concat(parts, 0)?.reshape(&[shape, input.shape()].concat());
    blocks.iter().zip(&inputs).map(join).collect()
}

/// For each output, its derivative by each input.
fn partials(linear: &Linearized) -> Result<Vec<Vec<Tensor>>> {
    let (inputs, outputs) = (linear.inputs(), linear.outputs());
    let size = |tensors: &[Tensor]| tensors.iter().map(Tensor::size).sum::<usize>();
    let complex = |tensors: &[Tensor]| tensors.iter().any(|tensor| tensor.dtype().is_complex());
    if complex(&inputs) && complex(&outputs) {
        bail!("a Jacobian needs real arguments or real results"; "use `jvp`, or split into real and imaginary parts");
    }
    // A forward pass costs about two backward ones.
    if !complex(&outputs) && (complex(&inputs) || size(&outputs) <= 2 * size(&inputs)) {
        return (0..outputs.len()).map(|k| rows(linear, k)).collect();
    }
    let transposed = linear.transposed()?;
    let mut table = vec![Vec::new(); outputs.len()];
    for (k, input) in inputs.iter().enumerate() {
        for (row, columns) in table.iter_mut().zip(rows(&transposed, k)?) {
            row.push(columns.permute(&(input.rank()..columns.rank()).chain(0..input.rank()).collect::<Vec<_>>())?);
        }
    }
    Ok(table)
}

fn jacobian_value(recorded: &Recorded) -> Result<Value> {
    Ok(recorded.output.rebuild(partials(&recorded.linear)?.into_iter().map(|row| recorded.input.rebuild(row))))
}

pub(crate) fn jacobian(args: &Args, order: usize) -> Result<Value> {
    let (mut function, argnums) = (args.function("f")?, Argnums::read(args)?);
    for _ in 0..order {
        let argnums = argnums.clone();
        function = Function::native(&format!("{}(*args, **options)", args.name()), move |host, args| {
            let recorded = Call::new(&function, args).record(host, &argnums, false)?;
            lending(host, || jacobian_value(&recorded))
        });
    }
    Ok(function)
}

/// The arrays of `value`, which must be nested as `tree` is.
fn leaves_like(tree: &Tree, value: &Value, what: &str) -> Result<Vec<Tensor>> {
    let (own, leaves) = Tree::flatten_dense(value)?;
    if own != *tree {
        let layout = tree.rebuild(std::iter::repeat(Value::weak_int(0)));
        tree_map(&[layout, value.clone()], &mut |_| Ok(Value::None)).map_err(|error| error.context(what))?;
        bail!("{what}, but got {}", value.describe());
    }
    Ok(leaves)
}

pub(crate) fn jvp(host: &mut dyn Host, args: &mut Args) -> Result<Value> {
    let Some(primals) = args.value("primals").as_tuple() else {
        bail!("`jvp` takes its primals and tangents as tuples, with one item per argument"; "write `jvp(f, (x,), (v,))`");
    };
    let recorded =
        Call::positional(args.function("f")?, primals.to_vec()).record(host, &Argnums::all(primals.len()), false)?;
    let tangents =
        leaves_like(&recorded.input, args.value("tangents"), "`jvp` needs tangents nested like the primals")?;
    let changes = lending(host, || recorded.linear.transposed()?.pull(&tangents))?;
    Ok(Value::tuple([recorded.output.rebuild(recorded.linear.outputs()), recorded.output.rebuild(changes)]))
}

pub(crate) fn vjp(host: &mut dyn Host, args: &mut Args) -> Result<Value> {
    let call = Call::positional(args.function("f")?, args.rest().to_vec());
    let Recorded { linear, input, output, extra } =
        call.record(host, &Argnums::all(call.values.len()), args.flag("has_aux")?)?;
    let value = output.rebuild(linear.outputs());
    let back = Function::native("back(cotangent)", move |host, args| {
        let cotangents =
            leaves_like(&output, args.value(0), "the cotangent must be nested like the function's result")?;
        Ok(input.rebuild(lending(host, || linear.pull(&cotangents))?))
    });
    Ok(Value::tuple([value, back].into_iter().chain(extra)))
}
