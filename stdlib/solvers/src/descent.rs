//! The iterations of limited-memory BFGS, projected onto the bounds. `search/lbfgs.sm` judges where they end.

use std::collections::VecDeque;

use sumac_array::{Result, interrupt, memory};
use sumac_runtime::{Args, Host, Value};

use crate::vectors::{Fields, Floats, dot, greatest, norm, total, vector};

/// How many steps are remembered.
const MEMORY: usize = 12;
const MOST_TRIALS: usize = 400;
const EPSILON: f64 = f64::EPSILON;

/// What `evaluate` gives.
#[derive(Clone)]
struct Point {
    record: Value,
    x: Floats,
    f: f64,
    g: Floats,
}

impl Point {
    fn read(record: Value) -> Result<Point> {
        Ok(Point { x: record.floats("x")?, f: record.number("f")?, g: record.floats("g")?, record })
    }

    /// One for each variable that its slope does not press against a bound, and zero for the others.
    fn free(&self) -> Result<Vec<f64>> {
        Ok(spread(&self.record.floats("free")?, self.x.len()))
    }
}

fn spread(values: &[f64], n: usize) -> Vec<f64> {
    if values.len() == n { values.to_vec() } else { vec![values[0]; n] }
}

struct Problem<'a> {
    evaluate: &'a Value,
    bounds: Option<[Floats; 2]>,
}

impl<'a> Problem<'a> {
    fn read(args: &'a Args) -> Result<Problem<'a>> {
        crate::modules::interpreted()?;
        let given = args.value("box");
        let bounds =
            if given.field("is_open")?.to_bool()? { None } else { Some([given.floats("low")?, given.floats("high")?]) };
        Ok(Problem { evaluate: args.value("evaluate"), bounds })
    }

    /// A point along `d` that meets Wolfe's weak conditions, or else the lowest found; and whether the function fell
    /// however far the search went. Once values differ only by rounding, the slope alone judges a step (Hager and Zhang).
    fn search(&self, host: &mut dyn Host, at: &Point, d: &[f64], mut t: f64) -> Result<(Point, bool)> {
        let (slope, mut best) = (dot(&at.g, d), at.clone());
        let (mut low, mut low_slope, mut high) = (0.0, slope, f64::INFINITY);
        let noise = |f: f64| f + 8.0 * EPSILON * f.abs();
        for _ in 0..MOST_TRIALS {
            let aim: Vec<f64> = at.x.iter().zip(d).map(|(x, d)| x + t * d).collect();
            let inside = |[low, high]: &[Floats; 2]| -> Vec<f64> {
                aim.iter().zip(low.iter().zip(&**high)).map(|(x, (&low, &high))| x.clamp(low, high)).collect()
            };
            let inside = self.bounds.as_ref().map(inside);
            let x = inside.as_ref().unwrap_or(&aim);
            if high.is_finite() && (x[..] == best.x[..] || high - low <= 1e-15 * high) {
                break;
            }
            let calls = 30 + 2 * d.len().min(500) as u64;
            let next = Point::read(host.call_often(self.evaluate, vec![vector(x)?], calls)?)?;
            if (high.is_infinite() && x.iter().any(|x| !x.is_finite())) || next.f == f64::NEG_INFINITY {
                return Ok((best, true));
            }
            let (next_slope, promised) = match &inside {
                None => (dot(&next.g, d), t * slope),
                Some(x) => (
                    total([&next.g, d, x, &aim], |[g, d, x, aim]| g * if x == aim { d } else { 0.0 }),
                    total([&at.g, x, &at.x], |[g, x, start]| g * (x - start)).min(0.0),
                ),
            };
            let is_lower = next.f < at.f + 1e-4 * promised || (next.f <= noise(at.f) && next_slope <= -0.8 * slope);
            if !next_slope.is_finite() || !is_lower || next.f > noise(best.f) {
                high = t;
                // The secant of the slopes finds a quadratic's minimum; a NaN gets a plain step back.
                let share = if next_slope > 0.0 { low_slope / (low_slope - next_slope) } else { 0.3 };
                t = low + (high - low) * share.max(if low == 0.0 { 1e-3 } else { 0.2 }).min(0.5);
            } else if next_slope < 0.9 * slope {
                (low, low_slope, best) = (t, next_slope, next);
                t = if high.is_infinite() { 4.0 * t } else { (low + high) / 2.0 };
            } else {
                return Ok((next, false));
            }
        }
        Ok((best, high.is_infinite()))
    }
}

/// Minus the gradient, times the inverse Hessian that the remembered steps and changes of the gradient imply on top of
/// the diagonal `metric`, for the variables that are `free`. It is the two-loop recursion.
fn direction(g: &[f64], free: &[f64], pairs: &VecDeque<[Vec<f64>; 2]>, metric: &[f64]) -> Vec<f64> {
    let add = |d: &mut [f64], weight: f64, other: &[f64]| {
        d.iter_mut().zip(other).zip(free).for_each(|((d, other), free)| *d += weight * (other * free));
    };
    let (mut d, mut used, mut stretch) = (g.to_vec(), Vec::new(), 1.0);
    for (age, [step, change]) in pairs.iter().rev().enumerate() {
        let curvature = total([step, change, free], |[step, change, free]| step * free * change);
        if curvature > 0.0 && curvature.is_finite() {
            let weight = dot(step, &d) / curvature;
            add(&mut d, -weight, change);
            used.push((step, change, curvature, weight));
            if age == 0 {
                let scaled =
                    change.iter().zip(free).zip(metric).map(|((own, free), metric)| metric.sqrt() * own * free);
                let size = norm(&scaled.collect::<Vec<_>>());
                stretch = curvature / size / size;
            }
        }
    }
    d.iter_mut().zip(metric).for_each(|(d, metric)| *d *= metric * stretch);
    for (step, change, curvature, weight) in used.into_iter().rev() {
        let rest = weight - dot(change, &d) / curvature;
        add(&mut d, rest, step);
    }
    match total([&d], |[own]| own).is_finite() {
        true => d.iter().map(|own| -own).collect(),
        false => g.iter().zip(metric).map(|(g, metric)| -metric * g).collect(),
    }
}

/// Gives `{at, endless}`.
pub(super) fn line_search(host: &mut dyn Host, args: &mut Args) -> Result<Value> {
    let (at, way) = (Point::read(args.value("at").clone())?, Floats::of(args.value("way"))?);
    let (found, is_endless) = Problem::read(args)?.search(host, &at, &way, 1.0)?;
    Ok(Value::record([("at", found.record), ("endless", is_endless.into())]))
}

/// Iterates from `at` until neither the value nor the gradient improves, or the budget is spent. Gives the value after
/// each iteration. `scaled` says that `metric` is a measured inverse curvature, so that the first step needs no guess.
pub(super) fn descend(host: &mut dyn Host, args: &mut Args) -> Result<Value> {
    let (problem, mut at) = (Problem::read(args)?, Point::read(args.value("at").clone())?);
    let (n, budget, is_scaled) = (at.x.len(), args.int("budget")?, args.flag("scaled")?);
    memory::check(n.saturating_mul(8 * (2 * MEMORY + 10)))?;
    let (metric, mut free) = (spread(&Floats::of(args.value("metric"))?, n), at.free()?);
    let (mut pairs, mut history) = (VecDeque::new(), Vec::new());
    let mut reach: Vec<f64> = at.x.iter().map(|x| x.abs()).collect();
    let (first, steepest) = (greatest(reach.iter().copied()).max(1.0), norm(&at.g));
    let (mut lowest, mut flattest, mut idle) = (at.f, steepest, 0);
    let end = loop {
        interrupt::check()?;
        if history.len() as i64 >= budget {
            break "spent";
        }
        let mut d = direction(&at.g, &free, &pairs, &metric);
        if let Some([low, high]) = &problem.bounds {
            for ((d, x), (low, high)) in d.iter_mut().zip(&*at.x).zip(low.iter().zip(&**high)) {
                *d = if (x <= low && *d < 0.0) || (x >= high && *d > 0.0) { 0.0 } else { *d };
            }
        }
        let slope = dot(&at.g, &d);
        if idle >= 10 || !(slope.is_finite() && slope < 0.0) {
            break "stalled";
        }
        // A first trial that is no longer than the way here keeps the search near its start.
        let stride = norm(&reach).max(1.0) / norm(&d);
        let trial = if history.is_empty() && !is_scaled { 0.1 * stride } else { stride.min(1.0) };
        let (next, is_endless) = problem.search(host, &at, &d, trial)?;
        let were_free = std::mem::replace(&mut free, next.free()?);
        let step: Vec<f64> = next.x.iter().zip(&*at.x).map(|(next, last)| next - last).collect();
        let changes = next.g.iter().zip(&*at.g).zip(free.iter().zip(&were_free));
        let change: Vec<f64> = changes.map(|((next, last), (is, was))| (next - last) * (is * was)).collect();
        at = next;
        history.push(at.f);
        reach.iter_mut().zip(&*at.x).for_each(|(reach, x)| *reach = reach.max(x.abs()));
        if is_endless {
            break "endless";
        }
        let is_lost = |((step, x), reach): ((&f64, &f64), &f64)| step.abs() <= EPSILON * x.abs().max(1e-6 * reach);
        if step.iter().zip(&*at.x).zip(&reach).all(is_lost) {
            break "stalled";
        }
        if dot(&step, &change) > 0.0 {
            pairs.drain(..usize::from(pairs.len() == MEMORY));
            pairs.push_back([step, change]);
        }
        let steepness = norm(&at.g);
        if steepness < 1e-100 * steepest && greatest(reach.iter().copied()) > 1e40 * first {
            break "levels";
        }
        idle = if at.f < lowest || steepness < 0.9 * flattest { 0 } else { idle + 1 };
        (lowest, flattest) = (lowest.min(at.f), flattest.min(steepness));
    };
    let (history, reach) = (vector(&history)?, vector(&reach)?);
    Ok(Value::record([("at", at.record), ("history", history), ("reach", reach), ("end", end.into())]))
}
