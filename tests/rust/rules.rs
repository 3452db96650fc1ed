//! Checks every function's derivatives against finite differences, and its batching against a loop.
//!
//! The calls come from the registry's examples, and each array argument is varied in turn. A function that none of
//! this reaches fails the test unless it is listed here, so a new one cannot skip it.
//! `SUMAC_ONLY="sum mean"` checks just those.

use std::ops::Range;

use sumac_runtime::{Def, Effect, Signature};
use sumac_session::Session;

use super::calls::{Call, attempt, items};
use super::sandbox::sandboxed;

/// They take or give no arrays of numbers, and nor do plots.
const NO_ARRAYS: &str = "fields lift str table tree_map grad value_and_grad jacobian hessian jvp vjp vmap to_stablehlo \
    to_linalg xla devices";

/// They take tables, trees or text, or give distributions or functions. The tests of their families check their slopes.
const STRUCTURED: &str = "summarize merge pivot value_counts describe drop regress tree_leaves tree_map_with_path \
    custom_vjp checkpoint join strip replace upper lower startswith endswith contains isalpha isnumeric isspace ord chr \
    date timestamp year month day weekday hour minute Normal LogNormal StudentT ChiSquared FisherF Gamma Beta Exponential \
    Uniform Poisson Binomial Bernoulli Categorical Dirichlet MultivariateNormal sample CubicSpline PchipInterpolator \
    solve_bvp";

/// They take only integers or bools.
const DISCRETE: &str = "range zeros ones eye gcd lcm xor popcount find_lsb find_msb bit_reverse one_hot hanning randint \
    rand randn choice speye hilbert";

/// Their slope is not that of their values, on purpose.
const OWN_SLOPE: &str = "stop_gradient eps round_bf16 round_tf32 bitcast";

const PRELUDE: &str = "
    # Uneven, and no steeper than 1. A square matrix keeps its symmetry and its zeros.
    fn wiggle(x, phase) {
        w = reshape(sin(phase + 1.7 * arange(x.size)), x.shape)
        if x.ndim == 2 and x.shape[0] == x.shape[1] { (w + w.T) / 2 * (x != 0) } else { w }
    }
    numbers(tree) = tree_map(y => y + 0, tree)
    # Counts and NaNs have no slope.
    smooth(tree) = tree_map(y => if (y / 1).dtype == y.dtype { where(isnan(y), 0, y) } else { 0.0 }, tree)
    fn check_slope(g, x, v) {
        f = t => smooth(g(t))
        h = 1e-6
        estimate = tree_map((up, down) => (up - down) / (2 * h), f(x + h * v), f(x - h * v))
        assert_close(jvp(f, (x,), (v,))[1], estimate, rtol=1e-5, atol=1e-6)
    }
    # The results and their squares, which are often smooth where the results are not.
    with_squares(tree) = tree_map(y => [real(y), real(y)^2], smooth(tree))
    fn joined(tree) {
        if str(tree_map(y => 0, tree)) == \"0\" { return ravel(tree) }
        parts = if str(tree_map(y => 0, tree))[0] == \"(\" { tree } else { (tree[name] for name in fields(tree)) }
        concat((joined(part) for part in parts))
    }
    # Where differences show a first or second derivative at `x`, and no result jumps, a finite answer must be it.
    fn is_honest(g, x, v, w, order) {
        f = t => joined(with_squares(g(t)))
        h = if order == 1 { 1e-6 } else { 1e-4 }
        at = f(x); change = u => f(x + h * u) - at
        up = change(v); down = change(-v)
        if any(abs(up) > 0.1 * (1 + abs(at))) { return true }
        along = p => t => jvp(p, (t,), (v,))[1]
        if order == 1 {
            expected = (up - down) / 2; found = h * along(f)(x)
            doubt = abs(up + down) + abs(up + change(w) - change(v + w))
        } else {
            expected = up + down; found = h^2 * along(along(f))(x)
            across = change(v + w) + change(-v - w) + change(v - w) + change(w - v) - 2 * (change(w) + change(-w))
            doubt = abs(change(2 * v) - 2 * up - expected) + abs(across - 2 * expected)
        }
        room = 1e-2 * abs(expected) + 1e-13 * abs(at) + 1e-3 * h^order
        not any(doubt <= room & isfinite(found) & abs(found - expected) > 5 * room)
    }
    looped(f, xs) = tree_map((first, second) => [first, second], f(xs[0]), f(xs[1]))
";

fn listed(list: &str, name: &str) -> bool {
    list.split_whitespace().any(|entry| entry == name)
}

/// The places in a call that hold an array: arguments, and the first item of those that are lists.
/// With each, whether its parameter is optional.
fn array_places(session: &mut Session, def: &Def, call: &Call) -> Vec<(Range<usize>, bool)> {
    let mut is_array =
        |place: &Range<usize>| attempt(session, &format!("abs(({}).real);", &call.text[place.clone()])).is_ok();
    let mut places = Vec::new();
    let signature = Signature::parse(def.signature);
    for (position, (mut place, named)) in call.arguments.iter().cloned().enumerate() {
        let optional = named || signature.receiver(position, None).is_some_and(|param| param.default.is_some());
        while !is_array(&place) && call.text[place.clone()].starts_with(['[', '(']) {
            let Some(first) = items(call.text, place.start).0.into_iter().next() else { break };
            place = first;
        }
        places.extend(is_array(&place).then_some((place, optional)));
    }
    places
}

/// Runs `check` with `f` as each call's function of each array argument `given`. It says whether it applied.
fn for_each_argument(
    wanted: fn(&Def) -> bool,
    exempt: fn(&str) -> bool,
    check: fn(&mut Session, &Def, bool) -> Result<bool, String>,
) {
    let defs: Vec<&Def> = Session::new(sumac_stdlib::library())
        .library()
        .families()
        .iter()
        .filter(|family| family.name != "Plots")
        .flat_map(|family| family.defs)
        .filter(|def| wanted(def) && !listed(NO_ARRAYS, def.name) && !listed(STRUCTURED, def.name))
        .collect();
    let mut faults = Vec::new();
    let only = std::env::var("SUMAC_ONLY").ok();
    for def in defs.into_iter().filter(|def| only.as_ref().is_none_or(|names| listed(names, def.name))) {
        sandboxed(|| {
            let (mut session, mut reached) = (Session::new(sumac_stdlib::library()), false);
            attempt(&mut session, PRELUDE).unwrap();
            for call in def.examples.iter().filter_map(|(code, _)| Call::find(def.name, code)) {
                attempt(&mut session, call.setup).unwrap();
                for (place, optional) in array_places(&mut session, def, &call) {
                    let seed = if def.effect == Effect::Random { "seed(1);" } else { "" };
                    let (body, given) = (call.with(&place, "varied") + call.field, &call.text[place]);
                    attempt(&mut session, &format!("given = {given}; fn f(varied) {{ {seed} numbers({body}) }}"))
                        .unwrap();
                    match check(&mut session, def, optional) {
                        Ok(applied) => reached |= applied,
                        Err(fault) => {
                            reached = true;
                            faults.push(format!("{body} at {given}: {fault}"));
                        }
                    }
                }
            }
            if !reached && !exempt(def.name) {
                faults.push(format!(
                    "{}: no example has an array argument to vary; add one, or list the function",
                    def.name
                ));
            }
        });
    }
    assert!(faults.is_empty(), "{} faults:\n{}", faults.len(), faults.join("\n"));
}

fn is_function(def: &Def) -> bool {
    def.signature.contains('(')
}

fn derivative(session: &mut Session, def: &Def, is_option: bool) -> Result<bool, String> {
    // Moving off the example's round numbers avoids ties and steps.
    let start =
        "x = given * 1.0; x = astype(x, if x.dtype == c128 { c128 } else { f64 }) + 0.01 * wiggle(x, 0.4); f(x);";
    if listed(OWN_SLOPE, def.name) || attempt(session, start).is_err() {
        return Ok(false);
    }
    let first = "v = wiggle(x, 2.0); check_slope(f, x, v)";
    let second = "check_slope(t => jvp(s => smooth(f(s)), (t,), (wiggle(x, 3.0),))[1], x, v)";
    let complex = "z = x + 0.2j * wiggle(x, 1.0); f(z);";
    let mut outcome = attempt(session, first).and_then(|()| attempt(session, second));
    if outcome.is_ok() && attempt(session, complex).is_ok() {
        outcome = attempt(session, "check_slope(f, z, v + 1j * wiggle(x, 5.0))");
    }
    match outcome {
        Err(error) if error.message().contains("no derivative") && is_option => Ok(false),
        Err(error) => Err(error.message().to_owned()),
        Ok(()) => Ok(true),
    }
}

#[test]
fn derivatives_match_finite_differences() {
    for_each_argument(
        |def| is_function(def) && matches!(def.effect, Effect::Pure | Effect::Random),
        |name| [DISCRETE, OWN_SLOPE].iter().any(|list| listed(list, name)),
        derivative,
    );
}

/// Zeros, ties (which make a matrix singular), the identity and huge values; each with the size of a step there, and the
/// highest order to check. At huge values, second derivatives underflow.
const SPECIAL_POINTS: [(&str, f64, usize); 4] = [
    ("0 * plain", 1.0, 2),
    ("0 * plain + 1", 1.0, 2),
    ("eye(...plain.shape[-2:])", 1.0, 2),
    ("1e200 * plain", 1e200, 1),
];

/// A huge step crosses many of their stairs or waves.
const STAIRS: &str = "round floor ceil trunc rint fract fmod unwrap jv yv";

/// They refuse every special point, as a cutoff lies strictly between 0 and 1.
const CUTOFFS: &str = "butter firwin";

fn special_points(session: &mut Session, def: &Def, _: bool) -> Result<bool, String> {
    if listed(OWN_SLOPE, def.name) || attempt(session, "plain = f64(real(given)); f(plain);").is_err() {
        return Ok(false);
    }
    let mut applied = false;
    let points = SPECIAL_POINTS.into_iter().filter(|point| point.1 == 1.0 || !listed(STAIRS, def.name));
    for (point, size, order) in points.flat_map(|(point, size, top)| (1..=top).map(move |order| (point, size, order))) {
        let steps = format!("{size:e} * wiggle(plain, 2.0), {size:e} * wiggle(plain, 3.7)");
        let check = format!(
            "x = {point}; assert(x.shape == plain.shape)
            if not is_honest(f, x, {steps}, {order}) {{ error(\"a wrong derivative of order {order} at {point}\") }}"
        );
        // Any other error is a function's way to say that it has no value or derivative there.
        match attempt(session, &check) {
            Err(error) if error.message().contains("a wrong derivative") => return Err(error.message().to_owned()),
            outcome => applied |= outcome.is_ok(),
        }
    }
    Ok(applied)
}

#[test]
fn derivatives_at_special_points_are_right_or_not_finite() {
    for_each_argument(
        |def| is_function(def) && def.effect == Effect::Pure,
        |name| [DISCRETE, OWN_SLOPE, CUTOFFS].iter().any(|list| listed(list, name)),
        special_points,
    );
}

fn batching(session: &mut Session, _: &Def, _: bool) -> Result<bool, String> {
    // The first of these pairs that the function takes, with results of one shape.
    let pairs = ["given + 0.01 * wiggle(given, 0.4)", "flip(given)", "given"];
    let takes = |other: &&str| attempt(session, &format!("xs = [given, {other}]; expected = looped(f, xs);")).is_ok();
    if pairs.into_iter().find(takes).is_none() {
        return Ok(false);
    }
    let check = "assert_close(vmap(f)(xs), expected, rtol=1e-9, atol=1e-12)
        assert_close(vmap(vmap(f), in_axes=1)([xs, xs]), tree_map(y => stack((y, y), axis=1), expected), rtol=1e-9, atol=1e-12)";
    attempt(session, check).map(|()| true).map_err(|error| error.message().to_owned())
}

/// Random draws are fresh for each item, so they have tests of their own.
#[test]
fn batches_match_loops() {
    for_each_argument(|def| is_function(def) && def.effect == Effect::Pure, |_| false, batching);
}
