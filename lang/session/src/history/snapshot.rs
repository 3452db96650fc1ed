//! History's own copies of small values that are costly or impossible to compute again, within a budget.

use std::collections::VecDeque;
use std::rc::{Rc, Weak};

use sumac_array::memory;
use sumac_runtime::{Record, Table, Value};

use super::Version;

/// The largest value kept from a file, a Rust cell or a statement that cannot be run again.
pub const IRREPLACEABLE: usize = 1 << 20;
/// The largest value kept from a slow statement.
pub const COSTLY: usize = 64 << 10;

const BUDGET: usize = 16 << 20;
/// What one item of a value, or one entry in the queue, counts for.
const OVERHEAD: usize = 256;
const DEEPEST: usize = 8;

#[derive(Default)]
pub struct Snapshots {
    /// Oldest first, with their sizes.
    queue: VecDeque<(Weak<Version>, usize)>,
    bytes: usize,
}

impl Snapshots {
    /// Keeps a scalar always, and a copy of anything else of at most `most_bytes`.
    pub fn take(&mut self, version: &Rc<Version>, value: &Value, most_bytes: usize) {
        if !value.owns_memory() {
            version.snapshot.replace(Some(value.clone()));
            return;
        }
        let mut room = most_bytes;
        let Some(copy) = copy(value, &mut room, DEEPEST) else { return };
        version.snapshot.replace(Some(copy));
        self.queue.push_back((Rc::downgrade(version), most_bytes - room));
        self.bytes += most_bytes - room;
        while self.bytes > IRREPLACEABLE / 16
            && self.bytes > BUDGET.min(memory::limit() / 64)
            && let Some((oldest, bytes)) = self.queue.pop_front()
        {
            self.bytes -= bytes;
            oldest.upgrade().inspect(|oldest| _ = oldest.snapshot.take());
        }
    }
}

/// A copy that shares no buffer with `value`, if the value is plain data and fits in `room`.
fn copy(value: &Value, room: &mut usize, depth: usize) -> Option<Value> {
    *room = room.checked_sub(OVERHEAD)?;
    let mut copy_all = |values: &[Value]| -> Option<Vec<Value>> {
        values.iter().map(|value| copy(value, room, depth.checked_sub(1)?)).collect()
    };
    Some(match value {
        Value::Tuple(items) => copy_all(items)?.into(),
        Value::Record(record) => Record::from_parts(record.names().to_vec(), copy_all(record.values())?).into(),
        Value::Table(table) => {
            Table::new(Record::from_parts(table.names().to_vec(), copy_all(table.columns().values())?)).ok()?.into()
        }
        Value::Tensor(tensor) => {
            let array = tensor.ready()?;
            *room = room.checked_sub(array.size().checked_mul(array.dtype().size())?)?;
            tensor.copied().ok()?.into()
        }
        Value::Sparse(matrix) => {
            *room = room.checked_sub(matrix.bytes())?;
            matrix.with_values(matrix.values().ready().and_then(|_| matrix.values().copied().ok())?).ok()?.into()
        }
        Value::Text(text) => {
            *room = room.checked_sub(text.len())?;
            text.as_str().into()
        }
        Value::TextArray(texts) => {
            *room = texts.items().iter().try_fold(*room, |room, text| room.checked_sub(text.len() + 32))?;
            Value::from_texts(texts.shape(), texts.items().to_vec())
        }
        Value::Function(_) | Value::Object(_) => return None,
        _ => value.clone(),
    })
}

/// Looks at a bounded number of items, and says yes if that does not settle it.
pub fn may_hold_function(value: &Value) -> bool {
    let (mut queue, mut left) = (vec![value], 256usize);
    while let Some(value) = queue.pop() {
        match left.checked_sub(value.children().len()) {
            Some(rest) if !matches!(value, Value::Function(_)) => left = rest,
            _ => return true,
        }
        queue.extend(value.children());
    }
    false
}
