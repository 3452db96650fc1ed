//! What is known of the values of `i64`s, so that checks which cannot fail are left out.

use sumac_array::Array;
use sumac_engine::{Func, funcs};

/// The least and the greatest value, of every element.
#[derive(Clone, Copy)]
pub struct Range(pub i128, pub i128);

/// A result that the operands' ranges alone show.
pub enum Decided {
    Operand(usize),
    Truth(bool),
}

impl Range {
    pub const ANY: Range = Range(i64::MIN as i128, i64::MAX as i128);

    pub fn of(array: &Array) -> Option<Range> {
        let values = array.as_slice::<i64>().filter(|values| values.len() <= 4096)?;
        Some(Range((*values.iter().min()?).into(), (*values.iter().max()?).into()))
    }

    pub fn fits(self) -> bool {
        self.0 >= Range::ANY.0 && self.1 <= Range::ANY.1
    }

    pub fn or(self, other: Range) -> Range {
        Range(self.0.min(other.0), self.1.max(other.1))
    }

    pub fn decides(self, func: &Func, other: Range) -> Option<Decided> {
        let lesser = if self.1 <= other.0 { Some(0) } else { (other.1 <= self.0).then_some(1) };
        match () {
            _ if *func == funcs::MINIMUM => lesser.map(Decided::Operand),
            _ if *func == funcs::MAXIMUM => lesser.map(|at| Decided::Operand(1 - at)),
            _ if *func == funcs::LT && (self.1 < other.0 || other.1 <= self.0) => {
                Some(Decided::Truth(self.1 < other.0))
            }
            _ if *func == funcs::LE && (self.1 <= other.0 || other.1 < self.0) => {
                Some(Decided::Truth(self.1 <= other.0))
            }
            _ => None,
        }
    }

    /// The exact results of a function of two operands, before any check. They may not [fit](Range::fits).
    pub fn after(func: &Func, a: Range, b: Range) -> Option<Range> {
        let is = |others: &[&Func]| others.contains(&func);
        Some(match () {
            _ if is(&[&funcs::ADD, &funcs::WRAPPING_ADD]) => Range(a.0 + b.0, a.1 + b.1),
            _ if is(&[&funcs::SUB, &funcs::WRAPPING_SUB]) => Range(a.0 - b.1, a.1 - b.0),
            _ if is(&[&funcs::MUL, &funcs::WRAPPING_MUL]) => {
                let corners = [a.0 * b.0, a.0 * b.1, a.1 * b.0, a.1 * b.1];
                Range(corners.into_iter().min()?, corners.into_iter().max()?)
            }
            _ if is(&[&funcs::MINIMUM]) => Range(a.0.min(b.0), a.1.min(b.1)),
            _ if is(&[&funcs::MAXIMUM]) => Range(a.0.max(b.0), a.1.max(b.1)),
            _ if is(&[&funcs::INDEX, &funcs::INDEX_WRAP]) => Range(0, (b.1 - 1).max(0)),
            _ if is(&[&funcs::MOD]) && b.0 > 0 => Range(0, b.1 - 1),
            _ if is(&[&funcs::FLOOR_DIV]) && b.0 > 0 => Range(a.0.min(0), a.1.max(0) / b.0),
            _ if is(&[&funcs::AND]) && b.0 >= 0 => Range(0, b.1),
            _ => return None,
        })
    }
}
