//! Derivatives that call the program back: a rule of its own, or a function that runs again in place of being recorded.
//!
//! Both compute the result from arguments that no derivative passes through, and then tie the result to those
//! arguments by one [`Tied`] operation. What else the function reads is recorded as usual.

use std::rc::Rc;

use sumac_array::{Array, Result, bail, interrupt};
use sumac_graph::{
    Dialect, Linearized, Opaque, Pullback, Reducer, Tensor, Type, is_batching, is_differentiating, is_exporting,
    is_staging_control_flow,
};
use sumac_runtime::{Closure, Def, Function, Host, MAX_DEPTH, Record, Tree, Tuple, Value, with_lent_host};

pub(crate) const DEFS: &[Def] = &[
    Def::native(
        "custom_vjp(f, rule)",
        "`f`, with a derivative of your own. `rule` gets the arguments, the result and the result's cotangent. It gives \
         the argument's cotangent, or for several arguments a tuple of them, in which `none` is zero.",
        |_, a| {
            let (function, rule) = (a.function(0)?, a.function(1)?);
            Ok(Function::native("custom_vjp(*args)", move |host, a| by_rule(host, &function, &rule, a.rest())))
        },
    )
    .examples(&[("grad(custom_vjp(round, (x, y, cotangent) => cotangent))(0.3)", "1.0")]),
    Def::native(
        "checkpoint(f)",
        "`f`, but a derivative keeps only its arguments, and runs it again on the way back, with the same random draws. \
         That trades time for memory. Under `vmap` or an index it is plain `f`.",
        |_, a| {
            let function = a.function(0)?;
            Ok(Function::native("checkpoint(*args, **options)", move |host, a| {
                let (args, names) = a.forwarded();
                let call = Value::from([vec![function.clone()], args].concat());
                checkpointed(host, call, move |host, call| host.call_named(&call[0], call[1..].to_vec(), &names))
            }))
        },
    )
    .aliases(&["remat"])
    .examples(&[("grad(checkpoint(x => x^3))(2.0)", "12.0")]),
];

/// Gives the arguments' cotangents, from the arguments, the results and the results' cotangents.
type Rule = dyn Fn(&mut dyn Host, [&[Tensor]; 3]) -> Result<Vec<Tensor>>;

/// Takes arguments and then results, and gives the results.
#[derive(Clone)]
struct Tied {
    name: &'static str,
    arguments: usize,
    rule: Rc<Rule>,
    /// How many leading axes come from `vmap`s, which the rule must not see.
    batch_axes: usize,
}

impl Tied {
    fn apply(name: &'static str, arguments: &[Tensor], result: &Value, rule: Rc<Rule>) -> Result<Value> {
        let (tree, results) = Tree::flatten(result)?;
        if results.is_empty() {
            return Ok(result.clone());
        }
        let tied = Tensor::call(
            Tied { name, arguments: arguments.len(), rule, batch_axes: 0 },
            &[arguments, &results].concat(),
        )?;
        Ok(tree.rebuild(tied.into_iter().zip(&results).map(|(tied, plain)| tied.with_weak(plain.is_weak()))))
    }

    fn pull(&self, axes: usize, all: &[Tensor]) -> Result<Vec<Tensor>> {
        if axes > 0 {
            return sumac_graph::vmap(all, &vec![true; all.len()], &mut |items| self.pull(axes - 1, items));
        }
        let (arguments, rest) = all.split_at(self.arguments);
        let (results, cotangents) = rest.split_at(rest.len() / 2);
        with_lent_host(self.name, |host| (self.rule)(host, [arguments, results, cotangents]))
    }
}

impl Opaque for Tied {
    fn name(&self) -> &str {
        self.name
    }

    fn types(&self, inputs: &[Type]) -> Result<Vec<Type>> {
        Ok(inputs[self.arguments..].to_vec())
    }

    fn run(&self, inputs: &[Array]) -> Result<Vec<Array>> {
        Ok(inputs[self.arguments..].to_vec())
    }

    fn pullback(&self, at: &Pullback) -> Result<Vec<Option<Tensor>>> {
        let cotangents: Vec<Tensor> = (0..at.outputs.len()).map(|k| at.cotangent(k)).collect::<Result<_>>()?;
        let pulled = self.pull(self.batch_axes, &[&at.inputs[..self.arguments], at.outputs, &cotangents].concat())?;
        Ok(pulled.into_iter().map(Some).chain(at.cotangents.iter().cloned()).collect())
    }

    fn batch(&self, inputs: &[Tensor], batched: &[bool], length: usize) -> Option<Result<Vec<Tensor>>> {
        let whole = |(input, &is_batched): (&Tensor, &bool)| match is_batched {
            true => Ok(input.clone()),
            false => input.broadcast_to(&[&[length], input.shape()].concat()),
        };
        let wholes = inputs.iter().zip(batched).map(whole).collect::<Result<Vec<_>>>();
        Some(wholes.and_then(|wholes| Tensor::call(Tied { batch_axes: self.batch_axes + 1, ..self.clone() }, &wholes)))
    }

    /// An exported loop or branch is differentiated after it has been recorded, so there the rule has to stay.
    fn expand(&self, _: Dialect, inputs: &[Tensor]) -> Option<Result<Vec<Tensor>>> {
        (!is_staging_control_flow()).then(|| Ok(inputs[self.arguments..].to_vec()))
    }
}

/// Replaces each array in a value, those that its closures have captured too.
fn replaced(value: &Value, depth: usize, with: &mut dyn FnMut(&Tensor) -> Tensor) -> Result<Value> {
    interrupt::check()?;
    if depth > MAX_DEPTH {
        bail!("tuples, records and closures are nested more than {MAX_DEPTH} deep");
    }
    let children = value.children().iter().map(|child| replaced(child, depth + 1, with)).collect::<Result<Vec<_>>>()?;
    Ok(match (value, value.as_function()) {
        (Value::Tensor(tensor), _) => Value::Tensor(with(tensor)),
        (Value::Tuple(_), _) => children.into(),
        (Value::Record(record), _) => Record::from_parts(record.names().to_vec(), children).into(),
        (_, Some(Function::Closure(closure))) if !children.is_empty() => {
            Value::Function(Rc::new(Function::Closure(Closure {
                code: closure.code.clone(),
                captures: Tuple(children),
            })))
        }
        _ => value.clone(),
    })
}

fn by_rule(host: &mut dyn Host, function: &Value, rule: &Value, args: &[Value]) -> Result<Value> {
    let (tree, leaves) = Tree::flatten(&args.to_vec().into())?;
    let may_be_taped =
        |leaf: &Tensor| leaf.is_taped() || (leaf.is_staged() && is_exporting() && is_staging_control_flow());
    if !is_differentiating() || !leaves.iter().any(may_be_taped) {
        return host.call(function, args.to_vec());
    }
    // The rule runs after the batch has ended, when what it captured from there would mean nothing.
    let mut captures_batch = false;
    replaced(rule, 0, &mut |tensor| {
        captures_batch |= tensor.is_batched();
        tensor.clone()
    })?;
    if captures_batch {
        sumac_graph::require_unbatched("custom_vjp")?;
    }
    let result = host.call(function, tree.rebuild(leaves.iter().map(Tensor::stop_gradient)).children().to_vec())?;
    let (weak, (output, _), rule) =
        (leaves.iter().map(Tensor::is_weak).collect::<Vec<_>>(), Tree::flatten(&result)?, rule.clone());
    let pull = move |host: &mut dyn Host, [arguments, results, cotangents]: [&[Tensor]; 3]| {
        let args = tree.rebuild(arguments.iter().zip(&weak).map(|(leaf, &weak)| leaf.clone().with_weak(weak)));
        let [result, cotangent] = [results, cotangents].map(|leaves| output.rebuild(leaves.iter().cloned()));
        let given = host.call(&rule, [args.children(), &[result, cotangent]].concat())?;
        let mut pulled = Vec::new();
        match (args.children(), given.as_tuple()) {
            ([only], Some([inner])) if only.as_tuple().is_none() => collect_like(only, inner, &mut pulled)?,
            ([only], _) => collect_like(only, &given, &mut pulled)?,
            _ => collect_like(&args, &given, &mut pulled)?,
        }
        Ok(pulled)
    };
    Tied::apply("custom_vjp", &leaves, &result, Rc::new(pull))
}

/// Adds a cotangent from `given` for each array of `argument`.
fn collect_like(argument: &Value, given: &Value, pulled: &mut Vec<Tensor>) -> Result<()> {
    let (tree, leaves) = Tree::flatten(argument)?;
    let fields = |value: &Value| value.as_record().or(value.as_table().map(|table| table.columns())).cloned();
    match (&tree, fields(given)) {
        _ if given.is_none() || leaves.is_empty() => {
            leaves.iter().try_for_each(|leaf| leaf.zeros_like().map(|zeros| pulled.push(zeros)))?;
        }
        (Tree::Leaf, _) if given.is_numeric() && given.shape() == argument.shape() => pulled.push(given.to_tensor()?),
        (Tree::Tuple(items), _) if given.as_tuple().is_some_and(|own| own.len() == items.len()) => {
            argument.children().iter().zip(given.children()).try_for_each(|(a, b)| collect_like(a, b, pulled))?;
        }
        (Tree::Record(names, _) | Tree::Table(names, _), Some(own))
            if own.len() == names.len() && names.iter().all(|name| own.get(name).is_some()) =>
        {
            let parts = argument.children().iter().zip(names.iter().filter_map(|name| own.get(name)));
            parts.into_iter().try_for_each(|(a, b)| collect_like(a, b, pulled))?;
        }
        _ => bail!("the rule of `custom_vjp` gave {} as the cotangent of {}", given.describe(), argument.describe();
            "give each argument's cotangent in that argument's shape, and for several arguments, a tuple of them"),
    }
    Ok(())
}

/// `call` is the function and its arguments, which `run` applies.
fn checkpointed(
    host: &mut dyn Host,
    call: Value,
    run: impl Fn(&mut dyn Host, &[Value]) -> Result<Value> + 'static,
) -> Result<Value> {
    if !is_differentiating() || is_batching() || (is_exporting() && is_staging_control_flow()) {
        return run(host, call.children());
    }
    let (mut traced, mut is_traced, stream) = (Vec::new(), Vec::new(), host.upcoming_stream());
    let exported_stream = sumac_graph::upcoming_stream();
    let plain = replaced(&call, 0, &mut |tensor| {
        is_traced.push(tensor.is_taped());
        traced.extend(tensor.is_taped().then(|| tensor.clone()));
        tensor.stop_gradient().with_weak(tensor.is_weak())
    })?;
    let result = run(host, plain.children())?.computed()?;
    if traced.is_empty() {
        return Ok(result);
    }
    let pull = move |host: &mut dyn Host, [arguments, results, cotangents]: [&[Tensor]; 3]| {
        let resumed = host.upcoming_stream();
        host.wind(stream);
        let again = Linearized::new(arguments, &mut |watched| {
            let (mut marks, mut watched) = (is_traced.iter(), watched.iter());
            let call = replaced(&plain, 0, &mut |tensor| {
                let own = marks.next().filter(|&&is_traced| is_traced).and_then(|_| watched.next());
                own.unwrap_or(tensor).clone().with_weak(tensor.is_weak())
            })?;
            Ok(Tree::flatten(&sumac_graph::drawing_from(|| exported_stream.clone(), || run(host, call.children()))?)?.1)
        });
        host.wind(resumed);
        let again = again?;
        check_repeated(results, &again.outputs())?;
        again.pull(cotangents)
    };
    Tied::apply("checkpoint", &traced, &result, Rc::new(pull))
}

/// A function that reads a top-level name which has changed since would silently give another function's derivative.
fn check_repeated(before: &[Tensor], now: &[Tensor]) -> Result<()> {
    let differs = |(before, now): (&Tensor, &Tensor)| -> Result<bool> {
        if before.shape() != now.shape() || before.size() == 0 || before.is_staged() || !before.dtype().is_inexact() {
            return Ok(before.shape() != now.shape());
        }
        let largest = |x: Tensor| x.stop_gradient().abs()?.reduce_all(Reducer::Max);
        Ok(largest(before.sub(now)?)?.gt(largest(before.clone())?.mul(1e-4)?)?.item()?.is_true())
    };
    if before.len() != now.len() || before.iter().zip(now).map(differs).collect::<Result<Vec<_>>>()?.contains(&true) {
        bail!("the function of `checkpoint` gave another result when it ran again";
            "it reads a name that has changed since: pass that as an argument");
    }
    Ok(())
}
