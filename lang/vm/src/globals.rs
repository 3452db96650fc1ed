//! The top-level names of a session or file, and the log of which ones a statement reads.

use std::cell::RefCell;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use sumac_runtime::{Global, Name, Value};
use sumac_syntax::ast::{Expr, ExprKind, Stmt, StmtKind, Target};

/// A function that reads a name and later assigns it must not get the user's outer value, since the update would be
/// lost. Its fetches go to one of these slots, which never hold anything, so the VM decides if and when one runs.
pub const OUTER_TOP_LEVEL: &str = "#top-level";
/// As above, where an enclosing function has the name.
pub const OUTER_LOCAL: &str = "#enclosing";

/// A handle to a table of names. Clones share the table, and each function holds the one that it was defined in,
/// so a table with functions in it is freed only after [`Globals::clear`].
#[derive(Clone, Default)]
pub struct Globals(Rc<RefCell<Table>>);

#[derive(Default)]
struct Table {
    slots: Vec<Slot>,
    positions: FxHashMap<Name, u32>,
    redirect: Option<Globals>,
    log: ReadLog,
    logs_begun: u64,
}

#[derive(Default)]
pub(crate) struct ReadLog {
    id: u64,
    slots: Vec<u32>,
}

struct Slot {
    name: Name,
    value: Value,
    /// While a statement writes the name, its value lives here on the VM's stack, so that nothing shares it.
    held: Option<usize>,
    /// The log that has this slot in it.
    logged: u64,
    /// What the name means while it has no value, once that has been looked up.
    predefined: Value,
    /// Whether a function of this name is about to be defined.
    announced: bool,
    left_by_loop: bool,
}

pub(crate) enum Found {
    Value(Value),
    Held(usize),
    Nothing,
}

impl Globals {
    pub fn new() -> Globals {
        Globals::default()
    }

    /// Gives nothing for a name that the running statement has already written.
    pub fn get(&self, name: &str) -> Option<Value> {
        let table = self.0.borrow();
        Some(table.slots[*table.positions.get(name)? as usize].value.clone()).filter(is_set)
    }

    pub fn set(&self, name: &str, value: Value) {
        self.put(self.slot(name), value);
    }

    pub fn remove(&self, name: &str) -> Option<Value> {
        let slot = *self.0.borrow().positions.get(name)?;
        Some(self.put(slot, Value::Unset)).filter(is_set)
    }

    /// Removes every name.
    pub fn clear(&self) {
        let count = self.0.borrow().slots.len();
        (0..count as u32).for_each(|slot| drop(self.put(slot, Value::Unset)));
    }

    pub fn defines(&self, name: &str) -> bool {
        let table = self.0.borrow();
        table.positions.get(name).is_some_and(|&slot| table.slots[slot as usize].is_defined())
    }

    /// The names that have a value, in the order in which programs first mentioned them.
    pub fn names(&self) -> Vec<Name> {
        self.0.borrow().slots.iter().filter(|slot| slot.is_defined()).map(|slot| slot.name.clone()).collect()
    }

    /// [`Globals::names`], with their values.
    pub fn entries(&self) -> Vec<(Name, Value)> {
        let table = self.0.borrow();
        table
            .slots
            .iter()
            .filter(|slot| is_set(&slot.value))
            .map(|slot| (slot.name.clone(), slot.value.clone()))
            .collect()
    }

    /// Makes the functions that were defined here look their names up in another table, as a replay needs.
    /// Gives the redirection that was in force.
    pub fn redirect(&self, to: Option<Globals>) -> Option<Globals> {
        std::mem::replace(&mut self.0.borrow_mut().redirect, to.filter(|to| !to.same(self)))
    }

    /// To be called before a script or cell runs. Its functions will then call a `grad` or `range` that it defines
    /// further down, instead of taking those names as syntax.
    pub fn announce(&self, stmts: &[Stmt]) {
        for stmt in stmts {
            let name = match &stmt.kind {
                StmtKind::Function(function) => function.name.as_ref(),
                StmtKind::Assign { targets, value: Expr { kind: ExprKind::Lambda(_), .. } }
                    if let [Target::Place(place)] = &targets[..] =>
                {
                    Some(&place.name)
                }
                _ => None,
            };
            if let Some(name) = name {
                let slot = self.slot(&name.name);
                self.0.borrow_mut().slots[slot as usize].announced = true;
            }
        }
    }

    pub(crate) fn is_announced(&self, name: &str) -> bool {
        let table = self.0.borrow();
        table.positions.get(name).is_some_and(|&slot| table.slots[slot as usize].announced)
    }

    /// Whether the name was last the variable of a loop that can `break`, so that a read would seem to ask where that
    /// loop stopped. An assignment ends this.
    pub(crate) fn was_left_by_loop(&self, name: &str) -> bool {
        let table = self.0.borrow();
        table.positions.get(name).is_some_and(|&slot| table.slots[slot as usize].left_by_loop)
    }

    pub(crate) fn leave_by_loop(&self, name: &str) {
        let slot = self.slot(name);
        self.0.borrow_mut().slots[slot as usize].left_by_loop = true;
    }

    /// Runs statements again that came before the loops of the session, or include them.
    pub fn apart_from_loops<T>(&self, work: impl FnOnce() -> T) -> T {
        let take = |slot: &mut Slot| std::mem::take(&mut slot.left_by_loop);
        let mut left = self.0.borrow_mut().slots.iter_mut().map(take).collect::<Vec<_>>().into_iter();
        let result = work();
        self.0.borrow_mut().slots.iter_mut().for_each(|slot| slot.left_by_loop = left.next().unwrap_or(false));
        result
    }

    pub fn same(&self, other: &Globals) -> bool {
        Rc::ptr_eq(&self.0, &other.0)
    }

    pub(crate) fn slot(&self, name: &str) -> u32 {
        let table = &mut *self.0.borrow_mut();
        if let Some(&slot) = table.positions.get(name) {
            return slot;
        }
        let (name, slot): (Name, _) = (name.into(), table.slots.len() as u32);
        table.positions.insert(name.clone(), slot);
        table.slots.push(Slot {
            name,
            value: Value::Unset,
            held: None,
            logged: 0,
            predefined: Value::Unset,
            announced: false,
            left_by_loop: false,
        });
        slot
    }

    pub(crate) fn global(&self, slot: u32) -> Global {
        Global { table: self.0.clone(), slot }
    }

    pub(crate) fn of(global: &Global) -> Option<Globals> {
        global.table.clone().downcast().ok().map(Globals)
    }

    pub(crate) fn name(&self, slot: u32) -> Name {
        self.0.borrow().slots[slot as usize].name.clone()
    }

    /// Looks a name up for a program, and logs that it was read.
    #[inline]
    pub(crate) fn read(&self, at: u32) -> Found {
        let table = &mut *self.0.borrow_mut();
        let slot = &mut table.slots[at as usize];
        if let Some(other) = &table.redirect {
            return match other.read(other.slot(&slot.name)) {
                Found::Nothing if is_set(&slot.predefined) => Found::Value(slot.predefined.clone()),
                found => found,
            };
        }
        if is_set(&slot.value) {
            if std::mem::replace(&mut slot.logged, table.log.id) != table.log.id {
                table.log.slots.push(at);
            }
            return Found::Value(slot.value.clone());
        }
        match slot.held {
            Some(position) => Found::Held(position),
            None if is_set(&slot.predefined) => Found::Value(slot.predefined.clone()),
            None => Found::Nothing,
        }
    }

    /// Hands `take` what the name means, if [`Globals::read`] would find it and have nothing to log.
    #[inline(always)]
    pub(crate) fn peek<T>(&self, at: u32, take: impl FnOnce(&Value) -> T) -> Option<T> {
        let table = self.0.borrow();
        let slot = table.slots.get(at as usize).filter(|_| table.redirect.is_none())?;
        match slot {
            _ if is_set(&slot.value) => (slot.logged == table.log.id).then(|| take(&slot.value)),
            _ => (slot.held.is_none() && is_set(&slot.predefined)).then(|| take(&slot.predefined)),
        }
    }

    /// What [`Globals::read`] gives, if it would have nothing to log.
    pub(crate) fn read_again(&self, at: u32) -> Option<Found> {
        let table = self.0.borrow();
        let slot = &table.slots[at as usize];
        let found = match (&table.redirect, slot.held) {
            (Some(other), _) => other.read_again(other.slot(&slot.name))?,
            _ if is_set(&slot.value) => (slot.logged == table.log.id).then(|| Found::Value(slot.value.clone()))?,
            (_, Some(position)) => Found::Held(position),
            _ => Found::Nothing,
        };
        Some(if matches!(found, Found::Nothing) && is_set(&slot.predefined) {
            Found::Value(slot.predefined.clone())
        } else {
            found
        })
    }

    pub(crate) fn remember_predefined(&self, slot: u32, value: Value) {
        self.0.borrow_mut().slots[slot as usize].predefined = value;
    }

    /// Lets go of the value, since the name now lives at `position` on the stack.
    pub(crate) fn hold(&self, slot: u32, position: usize) {
        let _old = self.put(slot, Value::Unset);
        self.0.borrow_mut().slots[slot as usize].held = Some(position);
    }

    /// Takes back the values of names that are still held, and ends any redirection.
    pub(crate) fn reclaim(&self, stack: &mut [Value]) {
        let table = &mut *self.0.borrow_mut();
        table.redirect = None;
        for slot in &mut table.slots {
            if let Some(value) = slot.held.take().and_then(|position| stack.get_mut(position)) {
                slot.value = value.take();
            }
        }
    }

    pub(crate) fn is_held_at(&self, slot: u32, position: usize) -> bool {
        self.0.borrow().slots[slot as usize].held == Some(position)
    }

    /// Gives the old value.
    pub(crate) fn put(&self, slot: u32, value: Value) -> Value {
        let slot = &mut self.0.borrow_mut().slots[slot as usize];
        (slot.held, slot.announced, slot.left_by_loop) = (None, false, false);
        std::mem::replace(&mut slot.value, value)
    }

    /// Starts a new log, and gives the one to go back to.
    pub(crate) fn begin_log(&self) -> ReadLog {
        let table = &mut *self.0.borrow_mut();
        table.logs_begun += 1;
        std::mem::replace(&mut table.log, ReadLog { id: table.logs_begun, slots: Vec::new() })
    }

    pub(crate) fn end_log(&self, outer: ReadLog) -> Vec<Name> {
        let mut slots = std::mem::replace(&mut self.0.borrow_mut().log, outer).slots;
        slots.sort_unstable();
        slots.dedup();
        slots.into_iter().map(|slot| self.name(slot)).collect()
    }
}

impl Slot {
    fn is_defined(&self) -> bool {
        self.held.is_some() || is_set(&self.value)
    }
}

#[inline(always)]
pub(crate) fn is_set(value: &Value) -> bool {
    !matches!(value, Value::Unset)
}
