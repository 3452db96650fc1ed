//! Slopes by the traced values that a function captures, so that a solver can control the error of a derivative that
//! is yet to be taken.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use sumac_array::{Array, Result};

use crate::dispatch::batch;
use crate::dispatch::open_tapes::{enrol, open_tapes};
use crate::dispatch::recording::{Entry, Recording};
use crate::dispatch::tensor::Repr;
use crate::{Linearized, Tape, Tensor};

/// Differentiates by what the open tapes had recorded when it was made.
pub struct Probe {
    /// Each tape, with its length then.
    marks: Vec<(Rc<Recording>, usize)>,
    /// The level and id of each value that has been met, with its size.
    met: RefCell<Vec<((u32, u32), usize)>>,
    most: usize,
}

/// Gives a tape its own entries back.
struct Restore {
    recording: Rc<Recording>,
    mark: usize,
    entries: Vec<Entry>,
}

impl Drop for Restore {
    fn drop(&mut self) {
        self.recording.entries.replace(std::mem::take(&mut self.entries));
        enrol(&self.recording);
        self.recording.open.set(true);
    }
}

impl Probe {
    /// Each captured number gets a slope of its own, up to `most`; further ones are mixed into those.
    pub fn new(most: usize) -> Probe {
        let marks = open_tapes().into_iter().map(|tape| (tape.clone(), tape.entries.borrow().len())).collect();
        Probe { marks, met: RefCell::default(), most }
    }

    /// The result of `work` and then its slopes, all as constants. The tapes keep nothing of it, and it must read no
    /// traced value that is newer than the probe.
    pub fn run(&self, work: impl FnOnce() -> Result<Tensor>) -> Result<Vec<Tensor>> {
        let swap = |(recording, length): &(Rc<Recording>, usize)| {
            let entries = recording.entries.replace((0..*length).map(|_| Entry::Watched(None)).collect());
            let stand_in = Tape { recording: recording.clone(), level: Cell::new(None) };
            // The stand-in is dropped first, which closes the tape.
            (stand_in, Restore { recording: recording.clone(), mark: *length, entries })
        };
        let tapes: Vec<(Tape, Restore)> = self.marks.iter().filter(|mark| mark.0.is_open()).map(swap).collect();
        let result = work()?.computed()?;
        let slopes = self.slopes(&tapes, &result)?;
        [result].into_iter().chain(slopes).map(|part| part.stop_gradient().computed()).collect()
    }

    fn slopes(&self, tapes: &[(Tape, Restore)], value: &Tensor) -> Result<Vec<Tensor>> {
        match value.live().repr() {
            Repr::Batched { level, stack } => {
                Ok(self.slopes(tapes, stack)?.iter().map(|slope| batch::wrap(*level, slope.stop_gradient())).collect())
            }
            Repr::Taped { tape, id, primal } => {
                let mut sums = self.slopes(tapes, primal)?;
                if let Some((tape, own)) = tapes.iter().find(|pair| Rc::ptr_eq(&pair.1.recording, tape)) {
                    for (column, slope) in self.on_tape(tape, own.mark, value, *id)?.iter().enumerate() {
                        match sums.get_mut(column) {
                            Some(sum) => *sum = sum.add(slope)?,
                            None => sums.push(slope.clone()),
                        }
                    }
                }
                Ok(sums)
            }
            _ => Ok(Vec::new()),
        }
    }

    fn on_tape(&self, tape: &Tape, mark: usize, value: &Tensor, id: u32) -> Result<Vec<Tensor>> {
        let recording = &tape.recording;
        let mut ids: Vec<u32> = recording.entries.borrow()[mark..].iter().flat_map(Entry::inputs).chain([id]).collect();
        ids.retain(|&id| (id as usize) < mark);
        ids.sort_unstable();
        ids.dedup();
        let named = |&id: &u32| Tensor::new(Repr::Taped { tape: recording.clone(), id, primal: 0.0.into() });
        let (captured, mut reached): (Vec<Tensor>, Vec<u32>) = (ids.iter().map(named).collect(), Vec::new());
        let transposed = Linearized::new(&[value.zeros_like()?], &mut |seed| {
            let pulled = tape.pull(&[(value, &seed[0])], &captured)?;
            reached.extend(ids.iter().zip(&pulled).filter(|pair| pair.1.is_some()).map(|pair| *pair.0));
            Ok(pulled.into_iter().flatten().collect())
        })?;
        let outputs = transposed.outputs();
        let firsts: Vec<usize> = reached
            .iter()
            .zip(&outputs)
            .map(|(&id, output)| self.first((recording.level, id), output.size()))
            .collect();
        let count = self.met.borrow().iter().map(|entry| entry.1).sum::<usize>().min(self.most);
        let slope = |column: usize| {
            let weight = |at: usize| if at % self.most == column { (at as f64).cos() } else { 0.0 };
            let direction = |(output, first): (&Tensor, &usize)| {
                Ok(Tensor::from(Array::from_fn(output.shape(), |at| weight(first + at))?))
            };
            Ok(transposed.pull(&outputs.iter().zip(&firsts).map(direction).collect::<Result<Vec<_>>>()?)?.remove(0))
        };
        (0..count).map(slope).collect()
    }

    /// How many numbers were met before those of this value.
    fn first(&self, key: (u32, u32), size: usize) -> usize {
        let mut met = self.met.borrow_mut();
        if !met.iter().any(|entry| entry.0 == key) {
            met.push((key, size));
        }
        met.iter().take_while(|entry| entry.0 != key).map(|entry| entry.1).sum()
    }
}
