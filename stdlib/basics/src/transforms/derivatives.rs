//! `grad`, `jacobian`, `jvp` and `vjp`, on nested tuples and records.

use sumac_array::{Result, bail};
use sumac_graph::Tensor;
use sumac_runtime::{Args, Function, Host, Tree, Value, lending, tree_map};

use super::call::{Argnums, Call, Recorded};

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

fn jacobian_value(recorded: &Recorded) -> Result<Value> {
    Ok(recorded.output.rebuild(recorded.linear.partials()?.into_iter().map(|row| recorded.input.rebuild(row))))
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
