//! Samplers that reject. Each takes one uniform draw as the seed of the others that it needs, and so is an elementwise
//! function like any other, which fuses, batches and runs in parallel.
//!
//! Released draws must never change, so everything here is integer arithmetic, IEEE operations or the `libm` crate.

use std::f64::consts::TAU;

use libm::{cos, exp, lgamma, log, log1p, pow};
use sumac_graph::{Derivative, ScalarOp};

use crate::special::ops::{gamma_quantile_slope, in_f64};

/// Of (shape, seed). Its slope is that of the quantile at which it fell.
pub static GAMMA: ScalarOp =
    in_f64!("gamma_draw", cost 200, [a, seed] Uniforms::new(seed).gamma(a)).partial(gamma_quantile_slope);

pub static POISSON: ScalarOp =
    in_f64!("poisson_draw", cost 200, [mu, seed] Uniforms::new(seed).poisson(mu)).derivative(Derivative::Zero);

pub static BINOMIAL: ScalarOp =
    in_f64!("binomial_draw", cost 200, [n, p, seed] Uniforms::new(seed).binomial(n, p)).derivative(Derivative::Zero);

/// Above this mean, the logarithms of factorials have too few digits to accept or reject by.
const LARGEST_COUNT: f64 = 1e10;

/// SplitMix64, by Steele, Lea and Flood.
struct Uniforms(u64);

impl Uniforms {
    fn new(seed: f64) -> Uniforms {
        Uniforms(seed.to_bits())
    }

    /// Strictly between 0 and 1.
    fn next(&mut self) -> f64 {
        self.0 = self.0.wrapping_add(0x9E37_79B9_7F4A_7C15);
        let word = (self.0 ^ self.0 >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        let word = (word ^ word >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
        (((word ^ word >> 31) >> 12) as f64 + 0.5) / (1u64 << 52) as f64
    }

    fn normal(&mut self) -> f64 {
        (-2.0 * log(self.next())).sqrt() * cos(TAU * self.next())
    }

    /// By Marsaglia and Tsang.
    fn gamma(&mut self, shape: f64) -> f64 {
        if !(shape > 0.0 && shape.is_finite()) {
            return f64::NAN;
        }
        if shape < 1.0 {
            return self.gamma(shape + 1.0) * pow(self.next(), 1.0 / shape);
        }
        let centre = shape - 1.0 / 3.0;
        loop {
            let (z, u) = (self.normal(), self.next());
            let root = 1.0 + z / (3.0 * centre.sqrt());
            let cube = root * root * root;
            if root > 0.0
                && (u < 1.0 - 0.0331 * z * z * z * z || log(u) < 0.5 * z * z + centre * (1.0 - cube + log(cube)))
            {
                return centre * cube;
            }
        }
    }

    /// Walks up from a count of 0, whose probability is `first`.
    fn by_inversion(&mut self, first: f64, ratio: impl Fn(f64) -> f64) -> f64 {
        let (mut count, mut mass, mut left) = (0.0, first, self.next());
        while left > mass && mass * ratio(count) > 0.0 {
            (left, mass, count) = (left - mass, mass * ratio(count), count + 1.0);
        }
        count
    }

    /// Hörmann's transformed rejection. `accepts` gets a count and the logarithm of a height under the hat there.
    fn by_rejection(&mut self, [a, b, centre, squeeze]: [f64; 4], accepts: impl Fn(f64, f64) -> bool) -> f64 {
        loop {
            let (u, v) = (self.next() - 0.5, self.next());
            let edge = 0.5 - u.abs();
            let count = ((2.0 * a / edge + b) * u + centre).floor();
            if count >= 0.0 && ((edge >= 0.07 && v <= squeeze) || accepts(count, log(v / (a / (edge * edge) + b)))) {
                return count;
            }
        }
    }

    fn poisson(&mut self, mean: f64) -> f64 {
        if !(mean >= 0.0 && mean.is_finite()) {
            return f64::NAN;
        }
        if mean < 10.0 {
            return self.by_inversion(exp(-mean), |count| mean / (count + 1.0));
        }
        if mean > LARGEST_COUNT {
            // The time at which the arrivals reach a round number leaves far fewer to count.
            let most = (mean - 10.0 * mean.sqrt()).floor();
            let rest = mean - self.gamma(most);
            return if most == mean { mean } else { most + self.poisson(rest.max(0.0)) };
        }
        let b = 0.931 + 2.53 * mean.sqrt();
        let hat = [-0.059 + 0.02483 * b, b, mean + 0.43, 0.9277 - 3.6224 / (b - 2.0)];
        self.by_rejection(hat, |count, height| {
            height + log(1.1239 + 1.1328 / (b - 3.4)) <= count * log(mean) - mean - lgamma(count + 1.0)
        })
    }

    fn binomial(&mut self, n: f64, p: f64) -> f64 {
        if !((0.0..=1e19).contains(&n) && (0.0..=1.0).contains(&p)) {
            return f64::NAN;
        }
        if p > 0.5 {
            return n - self.binomial(n, 1.0 - p);
        }
        let odds = p / (1.0 - p);
        if n * p < 10.0 {
            return self.by_inversion(exp(n * log1p(-p)), |count| odds * (n - count) / (count + 1.0));
        }
        if n > LARGEST_COUNT {
            // Half of the trials lie below the middle one, whose place has a beta distribution.
            let half = (n / 2.0).floor();
            let (below, above) = (self.gamma(half), self.gamma(n + 1.0 - half));
            let middle = below / (below + above);
            return if middle > p {
                self.binomial(half - 1.0, p / middle)
            } else {
                half + self.binomial(n - half, (p - middle) / (1.0 - middle))
            };
        }
        let (deviation, mode) = ((n * p * (1.0 - p)).sqrt(), ((n + 1.0) * p).floor());
        let b = 1.15 + 2.53 * deviation;
        let log_mass = |count: f64| count * log(odds) - lgamma(count + 1.0) - lgamma(n - count + 1.0);
        self.by_rejection([-0.0873 + 0.0248 * b + 0.01 * p, b, n * p + 0.5, 0.92 - 4.2 / b], |count, height| {
            count <= n && height + log((2.83 + 5.1 / b) * deviation) <= log_mass(count) - log_mass(mode)
        })
    }
}
