//! `vmap`, on nested tuples and records.

use sumac_array::{Result, bail, shape};
use sumac_graph::{Index, Tensor, stacked_kind};
use sumac_runtime::{Args, Function, Host, Tree, Value};

use super::call::Call;

/// Adds an axis for each array in `tree`, from `axes`, which is nested like the top of it.
fn axes_of(axes: &Value, tree: &Tree, option: &str, found: &mut Vec<Option<i64>>) -> Result<()> {
    match (axes, tree) {
        (Value::None, _) => found.extend(vec![None; tree.leaves()]),
        (Value::Record(record), Tree::Record(names, children) | Tree::Table(names, children)) => {
            for (name, child) in names.iter().zip(children) {
                let Some(own) = record.get(name) else { bail!("`{option}` has no field `{name}`") };
                axes_of(own, child, option, found)?;
            }
        }
        _ if axes.as_scalar().is_some() => found.extend(vec![Some(axes.to_int()?); tree.leaves()]),
        (Value::Tuple(_) | Value::Tensor(_), Tree::Tuple(children)) if axes.count()? == children.len() => {
            for (own, child) in axes.to_items()?.iter().zip(children) {
                axes_of(own, child, option, found)?;
            }
        }
        _ => bail!("`{option}` is {}, which does not match the values that it is for", axes.describe();
            "give an axis, `none`, or a tuple with one of those for each value"),
    }
    Ok(())
}

fn run(host: &mut dyn Host, call: &Call, in_axes: &Value, out_axes: &Value) -> Result<Value> {
    let (unnamed, named) = call.values.split_at(call.values.len() - call.names.len());
    // A sparse matrix stays one only if it is passed whole.
    let is_whole = |at: usize| in_axes.as_tuple().and_then(|axes| axes.get(at)).is_some_and(Value::is_none);
    let stored = |(at, value): (usize, &Value)| if is_whole(at) { Ok(value.clone()) } else { value.densified() };
    let (unnamed, mut leaves) =
        Tree::flatten(&unnamed.iter().enumerate().map(stored).collect::<Result<Vec<_>>>()?.into())?;
    let (named, named_leaves) = Tree::flatten_dense(&Value::tuple(named.to_vec()))?;
    let mut axes = Vec::new();
    axes_of(in_axes, &unnamed, "in_axes", &mut axes)?;
    // As in JAX, arguments passed by name are mapped along their first axis.
    axes.extend(vec![Some(0); named_leaves.len()]);
    leaves.extend(named_leaves);
    for (leaf, axis) in leaves.iter_mut().zip(&axes) {
        if let (Some(axis), 1..) = (axis, leaf.rank()) {
            *leaf = leaf.move_axis(shape::axis(*axis, leaf.rank())?, 0)?;
        }
    }
    let mapped: Vec<bool> = axes.iter().map(Option::is_some).collect();
    let mut output: Option<Tree> = None;
    let mut apply = |host: &mut dyn Host, items: &[Tensor]| {
        let (first, second) = items.split_at(unnamed.leaves());
        let values = [unnamed.rebuild(first.to_vec()).to_items()?, named.rebuild(second.to_vec()).to_items()?].concat();
        let (tree, results) = Tree::flatten_dense(&host.call_named(&call.function, values, &call.names)?)?;
        if *output.get_or_insert_with(|| tree.clone()) != tree {
            bail!("`vmap` can only stack numbers, nested alike for every item");
        }
        Ok(results)
    };
    let (mut done, mut compiled) = (0, None);
    let stacks = sumac_graph::vmap(&leaves, &mapped, &mut |items| {
        if let Some(first) = mapped.iter().position(|&is_mapped| is_mapped).filter(|&first| !items[first].is_batched())
        {
            compiled = host.compile_items(leaves[first].shape()[0], done, &mut |host, position| {
                let at = [Index::Strict(position.clone())];
                let item =
                    |(leaf, &is_mapped): (&Tensor, &bool)| if is_mapped { leaf.get(&at) } else { Ok(leaf.clone()) };
                apply(host, &leaves.iter().zip(&mapped).map(item).collect::<Result<Vec<_>>>()?)
            })?;
            done += 1;
        }
        if compiled.is_some() {
            bail!("the other items are done");
        }
        apply(host, items)
    });
    let stacks = match compiled {
        Some(stacks) => stacks.into_iter().map(|stack| stacked_kind(stack, &leaves)).collect(),
        None => stacks?,
    };
    let (output, mut axes) = (output.unwrap_or(Tree::Leaf), Vec::new());
    axes_of(out_axes, &output, "out_axes", &mut axes)?;
    let place = |(stack, axis): (&Tensor, Option<i64>)| match axis {
        Some(axis) => stack.move_axis(0, shape::axis(axis, stack.rank())?),
        None => common_item(stack),
    };
    Ok(output.rebuild(stacks.iter().zip(axes).map(place).collect::<Result<Vec<_>>>()?))
}

/// The one value that all the items of `stack` have.
fn common_item(stack: &Tensor) -> Result<Tensor> {
    let first = stack.pick(0, 0)?;
    let differs = stack.ne(&first)?.and(stack.eq(stack)?)?.reduce_all(sumac_graph::Reducer::Any)?;
    if differs.item()?.is_true() {
        bail!("`out_axes` is `none` for a result that differs between the items");
    }
    Ok(first)
}

pub(crate) fn vmap(args: &Args) -> Result<Value> {
    let (function, in_axes, out_axes) =
        (args.function("f")?, args.value("in_axes").clone(), args.value("out_axes").clone());
    Ok(Function::native("vmap(*args, **options)", move |host, args| {
        run(host, &Call::new(&function, args), &in_axes, &out_axes)
    }))
}
