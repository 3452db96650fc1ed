//! A step of the explicit method, whose tables are in `calculus/explicit.sm`.

use sumac_array::Result;
use sumac_runtime::{Host, Value};

use super::{Attempt, Method, Step, TERMS};
use crate::evaluator::Evaluator;
use crate::vectors::{Fields, Floats, greatest, vector};

const STAGES: usize = 16;
/// The unknowns are taken so many at a time.
const WIDTH: usize = 4;

type Block = [[f64; WIDTH]; STAGES];

pub(super) struct Explicit<'a> {
    f: &'a Evaluator,
    stages: Floats,
    times: Floats,
    outcomes: Floats,
    stiff_evidence: f64,
    /// How many more steps stability has limited than not.
    evidence: f64,
    noise: Vec<f64>,
    slopes: Vec<Block>,
    /// Room for a point and its slope, in whole blocks.
    point: Vec<f64>,
    slope: Vec<f64>,
}

#[inline(always)]
fn combined(weights: &[f64], block: &Block) -> [f64; WIDTH] {
    let add = |sum: [f64; WIDTH], (weight, slope): (&f64, &[f64; WIDTH])| {
        std::array::from_fn(|lane| sum[lane] + weight * slope[lane])
    };
    weights.iter().zip(block).fold([0.0; WIDTH], add)
}

impl<'a> Explicit<'a> {
    pub fn new(table: &Value, system: &'a Value, memory: &Value) -> Result<Explicit<'a>> {
        let noise = memory.floats("noise")?.to_vec();
        let blocks = noise.len().div_ceil(WIDTH);
        Ok(Explicit {
            f: Evaluator::of(system.field("slopes")?)?,
            stages: table.floats("stages")?,
            times: table.floats("times")?,
            outcomes: table.floats("outcomes")?,
            stiff_evidence: table.number("stiff_evidence")?,
            evidence: memory.number("evidence")?,
            noise,
            slopes: vec![Block::default(); blocks],
            point: vec![0.0; WIDTH * blocks],
            slope: vec![0.0; WIDTH * blocks],
        })
    }
}

impl Method for Explicit<'_> {
    fn attempt(&mut self, host: &mut dyn Host, step: &Step, terms: &mut [f64]) -> Result<Attempt> {
        let (&Step { y, t, h, .. }, size) = (step, step.y.len());
        let (stages, outcomes) = (self.stages.as_chunks::<STAGES>().0, self.outcomes.as_chunks::<STAGES>().0);
        for (stage, (weights, share)) in stages.iter().zip(&*self.times).enumerate() {
            for (point, block) in self.point.as_chunks_mut::<WIDTH>().0.iter_mut().zip(&self.slopes) {
                *point = combined(&weights[..stage], block);
            }
            self.point.iter_mut().zip(y).for_each(|(point, y)| *point = y + h * *point);
            self.f.call(host, &self.point[..size], t + h * share, &mut self.slope[..size])?;
            self.slopes.iter_mut().zip(self.slope.as_chunks().0).for_each(|(block, slope)| block[stage] = *slope);
        }
        let slopes = &self.slopes;
        let at_stage = |stage: usize, at: usize| slopes[at / WIDTH][stage][at % WIDTH];
        let time = step.nudged(|at| at_stage(0, at), &mut self.point[..size]);
        self.f.call(host, &self.point[..size], time, &mut self.slope[..size])?;
        for (at, (noise, slope)) in self.noise.iter_mut().zip(&self.slope).enumerate() {
            *noise = (slope - at_stage(0, at)).abs().max(0.7 * *noise);
        }

        terms[..size].copy_from_slice(y);
        for (first, block) in (0..).step_by(WIDTH).zip(slopes) {
            for (row, weights) in terms.chunks_mut(size).zip(outcomes).skip(1) {
                row[first..].iter_mut().zip(combined(weights, block)).for_each(|(term, sum)| *term = h * sum);
            }
        }
        let allowed = &mut self.point[..size];
        step.allowance(|at| terms[size + at], |at| h * (self.noise[at] + step.limits.noise[at]), allowed);
        let mut sizes = [0.0; 4];
        for (allowed, block) in allowed.chunks(WIDTH).zip(slopes) {
            for (size, weights) in sizes.iter_mut().zip(&outcomes[TERMS..]) {
                let shares = combined(weights, block).into_iter().zip(allowed).map(|(sum, own)| (h * sum).abs() / own);
                *size = greatest(shares.chain([*size]));
            }
        }
        let [fifth, third, apart, change] = sizes;
        let error = if fifth == 0.0 { 0.0 } else { 4.0 * fifth * (fifth / fifth.hypot(0.1 * third)) };
        if error <= 1.0 {
            // The change of slope over the distance is about the Jacobian's largest eigenvalue.
            let fewer = self.evidence.min((self.evidence - 1.0).max(0.0));
            self.evidence = if change > 1.5 * apart { self.evidence + 1.0 } else { fewer };
        }
        self.evidence += f64::from(self.evidence < 0.0);
        // The first slope that is not zero tells the size of what is coming.
        let pushes = (0..STAGES).map(|stage| greatest((0..size).map(|at| at_stage(stage, at).abs())));
        let is_at_rest = step.peak.iter().all(|&peak| peak == 0.0);
        let push = h * pushes.take_while(|_| is_at_rest).filter(|&push| push > 0.0).fold(f64::INFINITY, f64::min);
        Ok(Attempt { error, push, pauses: self.evidence >= self.stiff_evidence })
    }

    fn memory(&self) -> Result<Value> {
        Ok(Value::record([("noise", vector(&self.noise)?), ("evidence", self.evidence.into())]))
    }
}
