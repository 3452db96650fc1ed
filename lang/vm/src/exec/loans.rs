//! `x = put(x, i)`, where `x` must keep its value should the call fail: the function writes in place all the same, and
//! what it overwrites is noted, so that the writes can be undone.

use sumac_array::{Result, interrupt};
use sumac_runtime::Value;

use super::registers::Registers;
use super::{Frame, Machine, finished};
use crate::bytecode::{Detail, Group, Home};
use crate::select::{self, Key};
use crate::store::{self, Change};

/// A smaller array is copied sooner than a write to it is noted.
const WORTH_A_LOAN: usize = 1024;
/// This many writes are noted, and one more for this many elements of the array written. Then it is copied.
const FEW_WRITES: usize = 64;

pub struct Loan {
    /// Where the variable belongs on the stack. It is empty meanwhile, so nothing can see the writes.
    position: usize,
    variable: Value,
    /// From the variable to the value that was lent.
    path: Vec<Key<'static>>,
    /// For each write, its path within that value and what was there; nothing, for a new field.
    overwritten: Vec<(Vec<Key<'static>>, Option<Value>)>,
}

fn is_worth_lending(value: &Value) -> bool {
    match value {
        Value::Tensor(tensor) => tensor.size() >= WORTH_A_LOAN && !tensor.is_traced(),
        Value::Record(_) | Value::Tuple(_) | Value::Table(_) | Value::TextArray(_) => true,
        _ => false,
    }
}

/// Whether a call could be one that [`Machine::lend`] takes up.
#[inline(always)]
pub fn may_lend(regs: &Registers, group: &Group) -> bool {
    matches!(&group.detail, Detail::Call(site) if site.home.is_some())
        && group.operands.iter().any(|operand| is_worth_lending(regs.get(operand.reg)))
}

fn is_transforming() -> bool {
    sumac_graph::is_batching() || sumac_graph::is_differentiating() || sumac_graph::is_staging()
}

/// What a write along `keys` is about to replace, and the size of what it goes into.
fn about_to_go(target: &Value, keys: &[Key]) -> Option<(Option<Value>, usize)> {
    let (last, earlier) = keys.split_last()?;
    let parent = earlier.iter().try_fold(target.clone(), |part, key| select::get(&part, key)).ok()?;
    let size = parent.shape().map_or(parent.children().len(), |shape| shape.iter().product());
    if parent.as_record().zip(last.name()).is_some_and(|(record, name)| record.get(name).is_none()) {
        return Some((None, size));
    }
    match select::get(&parent, last).and_then(finished).ok()? {
        Value::Tensor(part) if part.is_traced() => None,
        Value::Tensor(part) if parent.is_numeric() => Some((Some(part.copied().ok()?.into()), size)),
        part => Some((Some(part), size)),
    }
}

impl Loan {
    /// Puts the variable back as it was before the call.
    pub fn repay(self, stack: &mut [Value]) -> Result<()> {
        stack[self.position] = self.variable;
        let Some(lent) = store::part_mut(&mut stack[self.position], &self.path) else { return Ok(()) };
        for (keys, old) in self.overwritten.into_iter().rev() {
            match old {
                Some(value) => interrupt::shielded(|| store::assign(lent, &keys, Change { value, update: None }))?,
                None if let Some(Value::Record(record)) = store::part_mut(lent, &keys[..keys.len() - 1]) => {
                    std::rc::Rc::make_mut(record).remove_last();
                }
                None => {}
            }
        }
        Ok(())
    }
}

impl Machine<'_> {
    /// Makes a `call` whose result goes `home`. If that holds one of `args`, it is on loan meanwhile.
    pub(super) fn lend(
        &mut self,
        frame: Frame,
        home: &Home,
        args: &mut [Value],
        call: impl FnOnce(&mut Self, &mut [Value]) -> Result<Value>,
    ) -> Result<Value> {
        let is_lent = |part: &Value| is_worth_lending(part) && args.iter().any(|arg| store::is_same(arg, part));
        let Some(path) = (!is_transforming()).then(|| self.leave_home(frame, home, &is_lent)).flatten() else {
            return call(self, args);
        };
        let position = frame.at(home.variable);
        let variable = self.vm.stack[position].take();
        self.vm.loans.push(Some(Loan { position, variable, path, overwritten: Vec::new() }));
        let result = call(self, args).and_then(finished);
        if let Some(mut loan) = self.vm.loans.pop().flatten() {
            match (&result, store::part_mut(&mut loan.variable, &loan.path)) {
                (Ok(value), Some(place)) => {
                    *place = value.clone();
                    self.note_return(frame, home);
                    self.vm.stack[position] = loan.variable;
                }
                _ => loan.repay(&mut self.vm.stack)?,
            }
        }
        result
    }

    /// Ends any loan of the variable at this position, which something is about to read.
    pub(super) fn recall(&mut self, position: usize) -> Result<()> {
        if let Some(loan) = self.vm.loans.iter_mut().find_map(|loan| loan.take_if(|loan| loan.position == position)) {
            loan.repay(&mut self.vm.stack)?;
        }
        Ok(())
    }

    /// Runs a `write` along `keys`. If the target is on loan, the lender lets go of it for that time.
    pub(super) fn write_on_loan(
        &mut self,
        target: &mut Value,
        keys: &[Key],
        write: impl FnOnce(&mut Self, &mut Value) -> Result<()>,
    ) -> Result<()> {
        let mut note = || {
            let loan = self.vm.loans.last_mut()?.as_mut().filter(|_| !is_transforming())?;
            let lent = store::part_mut(&mut loan.variable, &loan.path).filter(|lent| store::is_same(lent, target))?;
            let keys: Vec<_> = keys.iter().map(Key::owned).collect::<Option<_>>()?;
            let (old, size) = about_to_go(target, &keys)?;
            (loan.overwritten.len() < FEW_WRITES + size / FEW_WRITES).then(|| {
                *lent = Value::None;
                (keys, old)
            })
        };
        let Some(entry) = note() else { return write(self, target) };
        let result = write(self, target);
        if let Some(Some(loan)) = self.vm.loans.last_mut()
            && let Some(lent) = store::part_mut(&mut loan.variable, &loan.path)
        {
            *lent = target.clone();
            loan.overwritten.extend(result.is_ok().then_some(entry));
        }
        result
    }
}
