//! Names and types of SSA values, and where each value is last used.

use crate::ir::{Region, ValueId};
use crate::types::Type;
use rustc_hash::FxHashMap;
use std::ops::Range;

/// The values of the function being parsed.
#[derive(Default)]
pub struct Scopes<'a> {
    pub types: Vec<Type>,
    /// For each value, the depth of its region and the last op there that reads it, however deep inside.
    lives: Vec<(usize, usize)>,
    visible: FxHashMap<&'a str, Range<ValueId>>,
    open: Vec<Open<'a>>,
}

#[derive(Default)]
struct Open<'a> {
    names: Vec<&'a str>,
    values: Vec<ValueId>,
    finished_ops: usize,
}

impl<'a> Scopes<'a> {
    pub fn enter(&mut self) {
        self.open.push(Open::default());
    }

    /// Closes the innermost region, and tells each of its ops which values end there.
    pub fn leave(&mut self, region: &mut Region) {
        let Some(open) = self.open.pop() else { return };
        for name in open.names {
            self.visible.remove(name);
        }
        for value in open.values {
            // A value that the terminator reads points past the last op.
            if let Some(op) = region.ops.get_mut(self.lives[value].1) {
                op.last_uses.push(value);
            }
        }
    }

    pub fn finish_op(&mut self) {
        if let Some(open) = self.open.last_mut() {
            open.finished_ops += 1;
        }
    }

    pub fn define(&mut self, types: impl IntoIterator<Item = Type>) -> Range<ValueId> {
        let first = self.types.len();
        self.types.extend(types);
        let depth = self.open.len().saturating_sub(1);
        if let Some(open) = self.open.last_mut() {
            open.values.extend(first..self.types.len());
            self.lives.resize(self.types.len(), (depth, open.finished_ops));
        }
        first..self.types.len()
    }

    /// Gives values a name; false if it is taken.
    pub fn name(&mut self, name: &'a str, values: Range<ValueId>) -> bool {
        if let Some(open) = self.open.last_mut() {
            open.names.push(name);
        }
        self.visible.insert(name, values).is_none()
    }

    /// Looks a name up, on behalf of the op being parsed.
    pub fn read(&mut self, name: &str, index: usize) -> Option<ValueId> {
        let value = self.visible.get(name)?.clone().nth(index)?;
        self.touch(value);
        Some(value)
    }

    pub fn touch(&mut self, value: ValueId) {
        let (depth, last) = &mut self.lives[value];
        *last = self.open[*depth].finished_ops;
    }
}
