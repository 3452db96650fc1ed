//! A step of the Radau method, whose tables are in `calculus/radau.sm`.
//!
//! The error is judged by how far the collocation polynomial is from solving the equation between its nodes, damped as
//! the problem damps it. That bounds the dense output, and the step's end is far better.

use std::array::from_fn;

use sumac_array::{Array, Result};
use sumac_runtime::{Host, Value};

use super::{Attempt, Method, Step, TERMS};
use crate::bands::{Band, Lanes, as_rows, interleaved, lanes_of};
use crate::evaluator::Evaluator;
use crate::vectors::{Fields, Floats, greatest, vector};

const NODES: usize = 7;
const MOST_ITERATIONS: usize = 12;

/// What one unknown has at each node, or in each mode.
type Row = [f64; 8];

/// A small matrix, by columns.
struct Matrix([Row; 8]);

impl Matrix {
    /// Its rows go to these `outputs`, and its columns take these `inputs`.
    fn read(table: &Value, name: &str, outputs: &[usize], inputs: &[usize]) -> Result<Matrix> {
        let mut columns = [Row::default(); 8];
        for (row, &output) in table.floats(name)?.chunks(NODES).zip(outputs) {
            row.iter().zip(inputs).for_each(|(&entry, &input)| columns[input][output] = entry);
        }
        Ok(Matrix(columns))
    }

    #[inline(always)]
    fn times(&self, x: &Row) -> Row {
        self.0.iter().zip(x).fold(Row::default(), |sum, (column, x)| from_fn(|lane| sum[lane] + column[lane] * x))
    }
}

/// The systems of `calculus/jacobians.sm`. A band is solved here, with no call of the Sumac code.
struct Linear<'a> {
    system: &'a Value,
    band: Option<Banded<'a>>,
}

struct Banded<'a> {
    band: Band,
    order: Vec<i64>,
    places: Vec<i64>,
    jacobian: &'a Evaluator,
    values: Vec<f64>,
}

impl<'a> Linear<'a> {
    fn new(system: &'a Value) -> Result<Linear<'a>> {
        let given = system.field("linear")?.field("band")?;
        if matches!(given, Value::None) {
            return Ok(Linear { system, band: None });
        }
        let integers = |name| -> Result<Vec<i64>> { Ok(given.field(name)?.to_array()?.values()?.into_owned()) };
        let (order, places, jacobian) = (integers("order")?, integers("places")?, system.field("jacobian")?);
        let (band, jacobian, values) = (Band::read(given)?, Evaluator::of(jacobian)?, vec![0.0; places.len() / 2]);
        Ok(Linear { system, band: Some(Banded { band, order, places, jacobian, values }) })
    }

    fn factorise(&mut self, host: &mut dyn Host, step: &Step, shifts: Lanes) -> Result<Value> {
        if let Some(Banded { band, order, places, jacobian, values }) = &mut self.band {
            jacobian.call(host, &step.y[..order.len()], step.t, values)?;
            return band.factors(values, places, shifts).map(Value::from);
        }
        let shifts = Array::from_slice(&[2, 4], shifts.as_flattened())?.into();
        let args = vec![self.system.field("plain")?.clone(), vector(step.y)?, step.t.into(), shifts];
        host.call(self.system.field("linear")?.field("factorise")?, args)
    }

    fn solve(&self, host: &mut dyn Host, factors: &Value, rows: usize, sides: &mut Vec<Row>) -> Result<()> {
        if let Some(Banded { band, order, .. }) = &self.band {
            band.solve_each(&factors.to_array()?.values()?, order, rows, false, sides);
            return Ok(());
        }
        let args = vec![factors.clone(), as_rows(sides, rows)?.into()];
        *sides = interleaved(&host.call(self.system.field("linear")?.field("solve")?, args)?.to_array()?)?;
        Ok(())
    }
}

struct Tables {
    nodes: Floats,
    checks: Floats,
    shifts: Floats,
    to_terms: Matrix,
    to_slopes: Matrix,
    to_checks: Matrix,
    to_checked_slopes: Matrix,
    to_modes: Matrix,
    from_modes: Matrix,
}

pub(super) struct Implicit<'a> {
    f: &'a Evaluator,
    tables: Tables,
    linear: Linear<'a>,
    noise: Vec<f64>,
    /// Of the last step.
    terms: Vec<f64>,
    width: f64,
    /// For steps of the length `factored`.
    factors: Value,
    factored: f64,
    is_slow: bool,
    /// The changes from the start at the nodes.
    changes: Vec<Row>,
    sides: Vec<Row>,
    point: Vec<f64>,
    slope: Vec<f64>,
}

impl<'a> Implicit<'a> {
    pub fn new(table: &Value, system: &'a Value, memory: &Value) -> Result<Implicit<'a>> {
        let (noise, plain) = (memory.floats("noise")?.to_vec(), &[0, 1, 2, 3, 4, 5, 6][..]);
        let (size, matrix) = (noise.len(), |name| Matrix::read(table, name, plain, plain));
        let tables = Tables {
            nodes: table.floats("nodes")?,
            checks: table.floats("checks")?,
            shifts: table.floats("shifts")?,
            to_terms: matrix("to_terms")?,
            to_slopes: matrix("to_slopes")?,
            to_checks: matrix("to_checks")?,
            to_checked_slopes: matrix("to_checked_slopes")?,
            to_modes: Matrix::read(table, "to_modes", lanes_of(NODES), plain)?,
            from_modes: Matrix::read(table, "from_modes", plain, lanes_of(NODES))?,
        };
        Ok(Implicit {
            f: Evaluator::of(system.field("slopes")?)?,
            tables,
            linear: Linear::new(system)?,
            noise,
            terms: memory.floats("terms")?.to_vec(),
            width: memory.number("width")?,
            factors: memory.field("factors")?.clone(),
            factored: memory.number("factored")?,
            is_slow: memory.field("is_slow")?.to_bool()?,
            changes: vec![Row::default(); size],
            sides: vec![Row::default(); size],
            point: vec![0.0; size],
            slope: vec![0.0; size],
        })
    }

    /// Puts the slope at `self.point` in a lane of the sides.
    fn evaluate(&mut self, host: &mut dyn Host, t: f64, lane: usize) -> Result<()> {
        self.f.call(host, &self.point, t, &mut self.slope)?;
        self.sides.iter_mut().zip(&self.slope).for_each(|(side, &slope)| side[lane] = slope);
        Ok(())
    }

    /// Leaves the allowed errors in `self.point`.
    fn allow(&mut self, step: &Step) {
        let noise = |at: usize| self.noise[at] + step.h * step.limits.noise[at];
        step.allowance(|at| self.changes[at][NODES - 1], noise, &mut self.point);
    }

    /// Starts from the last step's polynomial, unless that was far shorter.
    fn guess(&mut self, step: &Step) {
        if step.h > 4.0 * self.width {
            return self.changes.fill(Row::default());
        }
        let u: Row = from_fn(|lane| 1.0 + step.h / self.width * self.tables.nodes.get(lane).unwrap_or(&0.0));
        let (v, size) = (u.map(|u| 1.0 - u), step.y.len());
        for (at, change) in self.changes.iter_mut().enumerate() {
            let mut value = [self.terms[(TERMS - 1) * size + at]; 8];
            for row in (0..TERMS - 1).rev() {
                let (term, share) = (self.terms[row * size + at], if row % 2 == 0 { &u } else { &v });
                value = from_fn(|lane| term + share[lane] * value[lane]);
            }
            *change = value.map(|value| value - step.y[at]);
        }
    }

    /// Newton's method, with the factors at hand. Gives whether it has converged, and at what rate.
    fn iterate(&mut self, host: &mut dyn Host, step: &Step) -> Result<(bool, f64)> {
        let (mut size, mut rate, pace) = (f64::INFINITY, 0.0, step.h.recip());
        for iteration in 0..MOST_ITERATIONS {
            for node in 0..NODES {
                let points = self.point.iter_mut().zip(step.y).zip(&self.changes);
                points.for_each(|((point, y), change)| *point = y + change[node]);
                self.evaluate(host, step.t + step.h * self.tables.nodes[node], node)?;
            }
            for (side, change) in self.sides.iter_mut().zip(&self.changes) {
                let slopes = self.tables.to_slopes.times(change);
                let defects = from_fn(|lane| if lane < NODES { side[lane] - slopes[lane] * pace } else { 0.0 });
                *side = self.tables.to_modes.times(&defects);
            }
            self.linear.solve(host, &self.factors, NODES, &mut self.sides)?;
            for (side, change) in self.sides.iter_mut().zip(&mut self.changes) {
                *side = self.tables.from_modes.times(side);
                *change = from_fn(|lane| change[lane] + side[lane]);
            }
            self.allow(step);
            let shares = self.sides.iter().zip(&self.point).map(|(side, own)| greatest(side.map(f64::abs)) / own);
            let last = std::mem::replace(&mut size, greatest(shares));
            rate = size / last;
            // Rounding can keep the changes from shrinking, once they are small.
            if size < 0.01 || (iteration > 0 && (size * rate < 0.01 * (1.0 - rate) || (size < 0.5 && rate > 0.5))) {
                return Ok((true, rate));
            }
            if !size.is_finite() || (iteration > 1 && rate > 0.8) {
                break;
            }
        }
        Ok((false, rate))
    }

    /// The error over what is allowed, from the defects at the start and inside the step. It also measures the noise.
    fn judge(&mut self, host: &mut dyn Host, step: &Step) -> Result<f64> {
        for check in 0..2 {
            let weights: Row = from_fn(|lane| self.tables.to_checks.0[lane][check]);
            for ((point, y), change) in self.point.iter_mut().zip(step.y).zip(&self.changes) {
                *point = y + weights.iter().zip(change).map(|(weight, change)| weight * change).sum::<f64>();
            }
            self.evaluate(host, step.t + step.h * self.tables.checks[check], check)?;
        }
        let time = step.nudged(|at| self.changes[at][0], &mut self.point);
        self.evaluate(host, time, 2)?;
        for (side, change) in self.sides.iter_mut().zip(&self.changes) {
            let slopes = self.tables.to_checked_slopes.times(change);
            let defects = [side[0] - slopes[0] / step.h, side[1] - slopes[1] / step.h, side[2] - side[0]];
            *side = from_fn(|lane| defects.get(lane).copied().unwrap_or(0.0));
        }
        self.linear.solve(host, &self.factors, 3, &mut self.sides)?;
        self.noise.iter_mut().zip(&self.sides).for_each(|(noise, side)| *noise = side[2].abs().max(0.7 * *noise));
        self.allow(step);
        let shares = self.sides.iter().zip(&self.point);
        Ok(greatest(shares.map(|(side, own)| greatest([side[0].abs() / 8.0, side[1].abs()]) / own)))
    }
}

impl Method for Implicit<'_> {
    fn attempt(&mut self, host: &mut dyn Host, step: &Step, terms: &mut [f64]) -> Result<Attempt> {
        let (h, size) = (step.h, step.y.len());
        if self.is_slow || (h - self.factored).abs() > 0.1 * h {
            let shifts = from_fn(|part| from_fn(|lane| self.tables.shifts[4 * part + lane] / h));
            (self.factors, self.factored) = (self.linear.factorise(host, step, shifts)?, h);
        }
        self.guess(step);
        let (is_solved, rate) = self.iterate(host, step)?;
        self.is_slow = !is_solved || rate > 0.1;
        let error = self.judge(host, step)?;
        // An error of 100 halves the step.
        let error = if is_solved { error } else { 100.0 };
        terms[..size].copy_from_slice(step.y);
        for (at, change) in self.changes.iter().enumerate() {
            let own = self.tables.to_terms.times(change);
            (1..TERMS).for_each(|row| terms[row * size + at] = own[row - 1]);
        }
        if error <= 1.0 {
            self.terms.copy_from_slice(terms);
            self.width = h;
        }
        Ok(Attempt { error, push: f64::INFINITY, pauses: false })
    }

    fn memory(&self) -> Result<Value> {
        Ok(Value::record([
            ("noise", vector(&self.noise)?),
            ("terms", vector(&self.terms)?),
            ("width", self.width.into()),
            ("factors", self.factors.clone()),
            ("factored", self.factored.into()),
            ("is_slow", self.is_slow.into()),
        ]))
    }
}
