//! The statements that use the random generator, in the order of a run from scratch, and where each finds it.
//!
//! Until a seed is set, each statement draws from a seed of its own, so none can disturb another.

use std::collections::VecDeque;
use std::rc::Rc;

use sumac_runtime::RandomStream;

use super::{MOST_STEPS, Step};

pub struct Turn {
    pub step: Rc<Step>,
    /// Where the turns before leave the generator, if they set a seed.
    pub start: Option<RandomStream>,
}

impl Turn {
    fn end(&self) -> Option<RandomStream> {
        let draws = self.step.draws;
        let count = draws.after.map_or(0, |after| after.stream.wrapping_sub(draws.before.stream));
        let moved = |start: RandomStream| RandomStream { stream: start.stream.wrapping_add(count), ..start };
        if draws.seeds { draws.after } else { self.start.map(moved) }
    }
}

#[derive(Default)]
pub struct Turns {
    /// By place.
    turns: VecDeque<Turn>,
    /// The place of the last turn that was forgotten, and where it left the generator.
    forgotten: (u64, Option<RandomStream>),
}

impl Turns {
    pub fn iter(&self) -> impl Iterator<Item = &Turn> {
        self.turns.iter()
    }

    fn position(&self, place: u64) -> usize {
        self.turns.partition_point(|turn| turn.step.place < place)
    }

    /// Where a run from scratch has the generator at this place, if it has set a seed by then.
    pub fn start_at(&self, place: u64) -> Option<RandomStream> {
        self.position(place).checked_sub(1).map_or(self.forgotten.1, |before| self.turns[before].end())
    }

    pub fn has_forgotten(&self, step: &Step) -> bool {
        step.place <= self.forgotten.0 && step.draws.used
    }

    /// Whether a run from scratch would give the step other draws than it had.
    pub fn displace(&self, step: &Step) -> bool {
        let had = step.draws.followed_seed.then_some(step.draws.before);
        step.draws.used && !self.has_forgotten(step) && self.start_at(step.place) != had
    }

    /// Enters a statement that used the generator or might have, in place of an earlier run of it.
    pub fn enter(&mut self, step: &Rc<Step>, might_draw: bool) {
        let at = self.position(step.place);
        let turn = Turn { step: step.clone(), start: self.start_at(step.place) };
        if self.turns.get(at).is_some_and(|earlier| earlier.step.place == step.place) {
            self.turns[at] = turn;
        } else if step.draws.may_seed || (at > 0 && (might_draw || step.draws.used)) {
            self.turns.insert(at, turn);
        } else {
            return;
        }
        for next in at + 1..self.turns.len() {
            let start = self.turns[next - 1].end();
            if std::mem::replace(&mut self.turns[next].start, start) == start {
                break;
            }
        }
        if self.turns.len() > MOST_STEPS
            && let Some(oldest) = self.turns.pop_front()
        {
            self.forgotten = (oldest.step.place, oldest.end());
        }
    }
}
