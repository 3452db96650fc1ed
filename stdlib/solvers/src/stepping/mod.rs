//! Taking the steps of a differential equation, each as long as its error allows. `calculus/march.sm` does the rest.

mod explicit;
mod implicit;

use sumac_array::{Array, Result, interrupt, memory};
use sumac_runtime::{Args, Host, Value};

use self::explicit::Explicit;
use self::implicit::Implicit;
use crate::vectors::{Fields, Floats, greatest, total, vector};

/// A step's polynomial has so many terms for each unknown.
const TERMS: usize = 8;

/// What `step_limits` gives.
struct Limits {
    rtol: f64,
    atol: f64,
    share: f64,
    least: f64,
    nudge: Floats,
    noise: Floats,
}

/// The start of a step.
struct Step<'a> {
    y: &'a [f64],
    t: f64,
    h: f64,
    /// The largest that each unknown has been.
    peak: &'a [f64],
    limits: &'a Limits,
}

impl Step<'_> {
    /// The error that this step may make in each unknown, given its change and the noise in that. One of many counts as
    /// no smaller than it once was beside the others, since some are always passing through zero.
    #[inline(always)]
    fn allowance(&self, change: impl Fn(usize) -> f64, noise: impl Fn(usize) -> f64, allowed: &mut [f64]) {
        let Limits { rtol, atol, share, least, .. } = *self.limits;
        let size = |at: usize| self.y[at].abs().max((self.y[at] + change(at)).abs());
        let top = greatest((0..allowed.len()).map(size));
        let highest = top.max(greatest(self.peak.iter().copied()));
        let (of_peak, floor) = (share * (top / (highest + 1e-300)), share * 1e-11 * top + least * highest);
        for (at, (allowed, peak)) in allowed.iter_mut().zip(self.peak).enumerate() {
            let rounding = (12.0 * noise(at)).min(1e-12 * highest + 1e-5 * change(at).abs());
            *allowed = rtol * (size(at) + of_peak * peak + floor) + rounding + atol;
        }
    }

    /// The point a few roundings further along `way`, and its time. What the slope changes by there is its noise. How
    /// many differs with the step's length, since some counts round alike.
    fn nudged(&self, way: impl Fn(usize) -> f64, point: &mut [f64]) -> f64 {
        let count = 1.0 + (1234.5 * self.h.ln()).rem_euclid(1.0);
        for (at, (point, (y, nudge))) in point.iter_mut().zip(self.y.iter().zip(&*self.limits.nudge)).enumerate() {
            *point = y + nudge * count * if way(at) < 0.0 { -y.abs() } else { y.abs() };
        }
        self.t + f64::EPSILON * self.t.abs()
    }
}

struct Attempt {
    /// Over what is allowed.
    error: f64,
    /// Where nothing has moved yet, the size of what is coming.
    push: f64,
    /// Whether another method may be better.
    pauses: bool,
}

trait Method {
    /// Writes the rows of the step's polynomial, as `polynomial` in `calculus/pieces.sm` takes them.
    fn attempt(&mut self, host: &mut dyn Host, step: &Step, terms: &mut [f64]) -> Result<Attempt>;

    /// What it has to know when it goes on.
    fn memory(&self) -> Result<Value>;
}

/// Takes up to `count` steps from the `run`, which is `{y, s, h, peak, memory}`, towards the local time `end`.
pub(super) fn advance(host: &mut dyn Host, args: &mut Args) -> Result<Value> {
    crate::modules::interpreted()?;
    let (system, run, given) = (args.value("system"), args.value("run"), args.value("limits"));
    let (origin, end, count) = (args.float("origin")?, args.float("end")?, args.float("count")?);
    let [rtol, atol, share, least, longest, growth, inertia] =
        ["rtol", "atol", "share", "least", "longest", "growth", "inertia"].map(|name| given.number(name));
    let (nudge, noise) = (given.floats("nudge")?, given.floats("noise")?);
    let limits = Limits { rtol: rtol?, atol: atol?, share: share?, least: least?, nudge, noise };
    let (longest, growth, inertia, size) = (longest?, growth?, inertia?, limits.nudge.len());
    // The stages, and the steps twice over.
    memory::check(size.saturating_mul(8 * (48 + 2 * TERMS * count as usize)))?;
    let (mut y, mut peak) = (run.floats("y")?.to_vec(), run.floats("peak")?.to_vec());
    let (mut s, mut h, table, memory) =
        (run.number("s")?, run.number("h")?, args.value("method"), run.field("memory")?);
    let mut method: Box<dyn Method> = match system.field("linear")? {
        Value::None => Box::new(Explicit::new(table, system, memory)?),
        _ => Box::new(Implicit::new(table, system, memory)?),
    };

    let (mut starts, mut widths, mut all_terms) = (Vec::new(), Vec::new(), Vec::new());
    let (mut terms, mut tried, mut is_spoilt, mut may_grow) = (vec![0.0; TERMS * size], 0.0, false, true);
    while tried < 2.0 * count + 8.0 {
        interrupt::check()?;
        h = h.min(longest);
        let next = if end - s <= 1.02 * h { end } else { s + h };
        let step = Step { y: &y, t: origin + s, h: next - s, peak: &peak, limits: &limits };
        let (width, found) = (step.h, method.attempt(host, &step, &mut terms)?);
        let is_finite = (found.error + total([&terms], |[term]| term.abs())).is_finite();
        let error = if is_finite { found.error } else { f64::INFINITY };
        let factor = (0.85 / error.sqrt().sqrt().sqrt()).clamp(0.2, if may_grow { growth } else { 1.0 });
        (tried, is_spoilt, may_grow) = (tried + 1.0, is_spoilt || !is_finite, error <= 1.0);
        if error <= 1.0 {
            starts.push(s);
            widths.push(width);
            all_terms.extend_from_slice(&terms);
            for ((y, peak), change) in y.iter_mut().zip(&mut peak).zip(&terms[size..]) {
                *y += change;
                *peak = peak.max(y.abs());
            }
            s = next;
            // A step that was cut short says little about the next, and a small change is not worth new factors.
            if next < end && !(0.9 < factor && factor < inertia) {
                h = width * factor;
            }
        } else {
            h = width * factor;
            if found.push.is_finite() && peak.iter().all(|&peak| peak == 0.0) {
                peak.fill(1e-3 * found.push);
            }
        }
        if s == end || starts.len() as f64 >= count || found.pauses || h < 1e-12 * s + 1e-290 {
            break;
        }
    }
    let terms = Array::from_slice(&[starts.len(), TERMS, size], &all_terms)?.into();
    let steps = Value::record([("start", vector(&starts)?), ("width", vector(&widths)?), ("terms", terms)]);
    let (y, peak, memory) = (vector(&y)?, vector(&peak)?, method.memory()?);
    let run = Value::record([("y", y), ("s", s.into()), ("h", h.into()), ("peak", peak), ("memory", memory)]);
    Ok(Value::record([("run", run), ("steps", steps), ("tried", tried.into()), ("is_spoilt", is_spoilt.into())]))
}
