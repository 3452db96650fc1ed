//! The solvers' source, how a call gets into it, and what it can call that programs cannot.

use std::cell::{Cell, OnceCell};

use sumac_array::{Array, Error, Result, Scoped, bail, error, memory};
use sumac_graph::{Linearized, Probe, Tensor};
use sumac_runtime::{Args, Def, Function, Host, Module, ParamKind, Tree, Value, lending};

use super::packing::{Packing, join};
use super::{bands, descent, evaluator, kinds, patterns, stepping, switches};

macro_rules! module {
    ($($file:literal),*) => {
        Def::source("solvers()", "", &Module::new(&[$(include_str!($file)),*]).with(PRIVATE))
    };
}

/// Each gives a record of its solvers.
static MODULES: [Def; 3] = [
    module!(
        "arguments.sm",
        "implicit.sm",
        "search/bracketed.sm",
        "search/constrained.sm",
        "search/fitting.sm",
        "search/interior.sm",
        "search/kinks.sm",
        "search/lbfgs.sm",
        "search/marquardt.sm",
        "search/minimize.sm",
        "search/nnls.sm",
        "search/programs.sm",
        "search/root.sm",
        "search/simplex.sm"
    ),
    module!(
        "arguments.sm",
        "implicit.sm",
        "calculus/crossings.sm",
        "calculus/jumps.sm",
        "calculus/quad.sm",
        "calculus/quadrature.sm"
    ),
    module!(
        "arguments.sm",
        "implicit.sm",
        "calculus/pieces.sm",
        "calculus/boundary.sm",
        "calculus/crossings.sm",
        "calculus/explicit.sm",
        "calculus/initial.sm",
        "calculus/jacobians.sm",
        "calculus/jumps.sm",
        "calculus/march.sm",
        "calculus/radau.sm",
        "calculus/systems.sm"
    ),
];

thread_local! {
    static ENTRIES: [OnceCell<Value>; MODULES.len()] = Default::default();
    /// How many integrals are running directly inside one another.
    static INTEGRALS: Cell<usize> = const { Cell::new(0) };
}

pub(super) fn search(host: &mut dyn Host, args: &mut Args) -> Result<Value> {
    enter(host, args, 0, 0)
}

pub(super) fn integral(host: &mut dyn Host, args: &mut Args) -> Result<Value> {
    enter(host, args, 1, INTEGRALS.get() + 1)
}

pub(super) fn equation(host: &mut dyn Host, args: &mut Args) -> Result<Value> {
    enter(host, args, 2, 0)
}

/// Calls the module's function of the solver's name, with all of the arguments.
fn enter(host: &mut dyn Host, args: &Args, module: usize, integrals: usize) -> Result<Value> {
    interpreted()?;
    if integrals == 0 || (integrals == 1 && !sumac_graph::is_listing()) {
        args.values().iter().try_for_each(singly)?;
    }
    let _nesting = Scoped::set(&INTEGRALS, integrals);
    let entries = ENTRIES.with(|all| all[module].get_or_init(|| (&MODULES[module]).into()).clone());
    let solvers = host.call(&entries, Vec::new())?;
    let Some(solver) = solvers.as_record().and_then(|solvers| solvers.get(args.name())) else {
        bail!("internal error: the library's code lacks `{}`", args.name());
    };
    sumac_graph::without_warnings(|| host.call(solver, args.values().to_vec()))
}

/// Machine code runs under whatever transforms are running then, so it cannot ask about those.
pub(super) fn interpreted() -> Result<()> {
    if sumac_graph::is_compiling() {
        bail!("it calls a solver");
    }
    Ok(())
}

/// Under `vmap` or an index, asks for the loop that a solver needs if any of these numbers varies.
fn singly(value: &Value) -> Result<()> {
    for leaf in Tree::flatten(value)?.1 {
        // A broadcast can be far larger than anything that could be computed from it.
        memory::check(leaf.size().saturating_mul(8))?;
        if leaf.is_batched() || leaf.is_staged() {
            leaf.peek()?;
        }
    }
    Ok(())
}

fn problem(args: &Args) -> Result<Error> {
    let problem = error!("{}", args.text("message")?);
    Ok(if args.is_none("hint") { problem } else { problem.with_hint(args.text("hint")?) })
}

fn packing(_: &mut dyn Host, args: &mut Args) -> Result<Value> {
    let name = args.text("name")?;
    let (packing, vector) = Packing::new(args.value(0)).map_err(|error| error.context(format!("argument `{name}`")))?;
    let layout = packing.clone();
    let pack = Function::native("pack(value, context)", move |_, args| {
        let context = args.text(1)?;
        Ok(layout.pack(args.value(0)).map_err(|error| error.context(context))?.into())
    });
    let unpack = Function::native("unpack(vectors)", move |_, args| packing.unpack(&args.tensor(0)?));
    Ok(Value::record([("vector", vector.into()), ("pack", pack), ("unpack", unpack)]))
}

fn parameters(_: &mut dyn Host, args: &mut Args) -> Result<Value> {
    let params = args.value(0).as_function().map_or(&[][..], |f| &f.signature().params[..]);
    let required = params.iter().filter(|param| param.kind == ParamKind::Positional && param.default.is_none());
    Ok(Value::tuple(required.map(|param| Value::from(&*param.name))))
}

fn prober(_: &mut dyn Host, args: &mut Args) -> Result<Value> {
    let probe = Probe::new(args.size(0)?);
    Ok(Function::native("probe(f)", move |host, args| {
        interpreted()?;
        let work = || sumac_runtime::with_lent_host("a solver", |host| host.call(args.value(0), Vec::new()));
        Ok(Tensor::stack(&lending(host, || probe.run(|| work()?.into_tensor()))?, 0)?.into())
    }))
}

fn linearized(host: &mut dyn Host, args: &mut Args) -> Result<Value> {
    let f = args.function("f")?;
    let linear = Linearized::new(&[args.tensor("x")?], &mut |x| {
        Ok(vec![host.call(&f, vec![x[0].clone().into()])?.into_tensor()?])
    })?;
    let value = linear.outputs().remove(0).into();
    let jacobian = Function::native("jacobian()", move |host, _| {
        Ok(lending(host, || linear.partials())?.remove(0).remove(0).into())
    });
    Ok(Value::tuple([value, jacobian]))
}

fn every_item(_: &mut dyn Host, args: &mut Args) -> Result<Value> {
    interpreted()?;
    let own = args.tensor(0)?;
    let all = sumac_graph::every_item(&own)?;
    let count = all.shape()[..all.rank() - own.rank()].iter().product();
    Ok(all.reshape(&[&[count], own.shape()].concat())?.into())
}

const PRIVATE: &[Def] = &[
    Def::native("refuse(message, hint=none)", "An error.", |_, args| Err(problem(args)?)),
    Def::native("warn(message, hint=none)", "A warning.", |host, args| {
        host.warn(problem(args)?);
        Ok(Value::None)
    }),
    Def::native("packing(value, name)", "A structure as `{vector, pack, unpack}`.", packing),
    Def::native("numbers(value)", "All the numbers in a structure, as one vector.", |_, args| {
        Ok(join(&Tree::flatten_dense(args.value(0))?.1)?.into())
    }),
    Def::native("described(value)", "What kind of value it is, in words.", |_, args| {
        Ok(args.value(0).describe().into())
    }),
    Def::native("parameters(f)", "The names of the parameters that a call must give.", parameters),
    Def::native("plainly(f)", "`f()`, with no derivative recorded.", |host, args| {
        interpreted()?;
        sumac_graph::without_derivatives(|| host.call(args.value(0), Vec::new())?.computed())
    }),
    Def::native("derivative_order()", "The highest derivative that may be taken of what is computed now.", |_, _| {
        Ok(Value::length(sumac_graph::derivative_order()))
    }),
    Def::native("next_draw()", "Text that changes whenever random numbers are drawn.", |host, _| {
        interpreted()?;
        Ok(format!("{:?}", host.upcoming_stream()).as_str().into())
    }),
    Def::native("is_taped(x)", "Whether its derivative is being recorded.", |_, args| {
        interpreted()?;
        Ok(args.tensor(0)?.is_taped().into())
    }),
    Def::native("prober(most)", "Gives a function that stacks `f()` and its slopes by what `f` captures.", prober),
    Def::native("linearized(f, x)", "`f(x)`, and a function that gives its Jacobian from the same call.", linearized),
    Def::native("singly(value)", "The value, once it no longer varies along an index or `vmap`.", |_, args| {
        singly(args.value(0)).map(|()| args.take(0))
    }),
    Def::native("is_batched(x)", "Whether it varies along an index or `vmap`.", |_, args| {
        interpreted()?;
        Ok(args.tensor(0)?.is_batched().into())
    }),
    Def::native("every_item(x)", "What `x` is for each item of the running batches, stacked.", every_item),
    Def::native("this_item()", "The position in such a stack.", |_, _| {
        interpreted()?;
        Ok(sumac_graph::per_element(&[], |shape| Array::from_fn(shape, |at| at as i64))?.into())
    }),
    Def::native("is_inner()", "Whether the running integral is part of another's integrand.", |_, _| {
        interpreted()?;
        Ok((INTEGRALS.get() > 1).into())
    }),
    Def::native(
        "listing(f, n, all_kinks=false)",
        "`f(y, t)` with its switches laid open, or `none`.",
        switches::listing,
    ),
    Def::native(
        "gaps_met(f)",
        "The gaps of the switches and the singular points that `f()` comes to.",
        kinds::gaps_met,
    ),
    Def::native("is_listing()", "Whether a function is being listed.", |_, _| Ok(sumac_graph::is_listing().into())),
    Def::native("unknown(sample)", "Stands for an integral in a function that is being listed.", |_, args| {
        Ok(Tensor::call_one(switches::Unknown, &[args.tensor(0)?])?.into())
    }),
    Def::native("colours(rows, columns, height, width)", "Rows of one colour share no column.", patterns::colours),
    Def::native("narrow_order(rows, columns, n)", "An order that narrows the band.", patterns::narrow_order),
    Def::native("band_factors(band, values, shifts)", "Of `shift - J`.", bands::factors),
    Def::native("band_solve(band, factors, rows)", "Solves with those.", bands::solve),
    Def::native("for_steps(f, size, is_listed)", "`f(y, t)` as `advance` calls it.", evaluator::make),
    Def::native("advance(method, system, run, origin, end, count, limits)", "Takes some steps.", stepping::advance),
    Def::native("line_search(evaluate, at, way, box)", "A lower point along `way`.", descent::line_search),
    Def::native("descend(evaluate, at, metric, scaled, box, budget)", "Iterates by L-BFGS.", descent::descend),
];
