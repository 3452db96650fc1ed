//! Tuples and records, and how nests of any depth are freed without recursion.

use std::cell::{Cell, OnceCell, RefCell};
use std::ops::{Deref, DerefMut};
use std::rc::Rc;

use rustc_hash::FxHashMap;

use crate::{Name, Value};

/// The items of a tuple.
#[derive(Clone, Debug, Default)]
pub struct Tuple(pub Vec<Value>);

impl Deref for Tuple {
    type Target = Vec<Value>;

    fn deref(&self) -> &Vec<Value> {
        &self.0
    }
}

impl DerefMut for Tuple {
    fn deref_mut(&mut self) -> &mut Vec<Value> {
        &mut self.0
    }
}

impl Drop for Tuple {
    fn drop(&mut self) {
        if self.0.iter().any(|item| matches!(item, Value::Tuple(_) | Value::Record(_) | Value::Function(_))) {
            free_nested(std::mem::take(&mut self.0));
        }
    }
}

/// A loop can nest a value a million deep (`t = (t,)`), so only the outermost call frees; the inner ones queue.
fn free_nested(values: Vec<Value>) {
    thread_local! {
        static FREEING: Cell<bool> = const { Cell::new(false) };
        static QUEUE: RefCell<Vec<Vec<Value>>> = const { RefCell::new(Vec::new()) };
    }
    if FREEING.replace(true) {
        // This fails only while the thread ends, and the values are then dropped here.
        let _ = QUEUE.try_with(|queue| queue.borrow_mut().push(values));
        return;
    }
    drop(values);
    while let Ok(Some(next)) = QUEUE.try_with(|queue| queue.borrow_mut().pop()) {
        drop(next);
    }
    FREEING.set(false);
}

/// Named values, in the order in which they were first set.
#[derive(Clone, Debug, Default)]
pub struct Record {
    names: Vec<Name>,
    values: Tuple,
    /// The position of each name, once one has been looked up among many.
    index: OnceCell<Rc<FxHashMap<Name, usize>>>,
}

/// Among up to this many fields, a search is as quick as an index.
const FEW_FIELDS: usize = 24;

impl Record {
    pub fn new() -> Record {
        Record::default()
    }

    /// `names` must differ from each other, and be as many as `values`.
    pub fn from_parts(names: Vec<Name>, values: Vec<Value>) -> Record {
        assert_eq!(names.len(), values.len(), "each field needs one value");
        Record { names, values: Tuple(values), index: OnceCell::new() }
    }

    pub fn len(&self) -> usize {
        self.names.len()
    }

    pub fn is_empty(&self) -> bool {
        self.names.is_empty()
    }

    pub fn names(&self) -> &[Name] {
        &self.names
    }

    pub fn values(&self) -> &[Value] {
        &self.values
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&Name, &Value)> + Clone {
        self.names.iter().zip(self.values.iter())
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        if self.len() <= FEW_FIELDS {
            return self.names.iter().position(|field| **field == *name);
        }
        self.index.get_or_init(|| Rc::new(self.names.iter().cloned().zip(0..).collect())).get(name).copied()
    }

    pub fn get(&self, name: &str) -> Option<&Value> {
        self.position(name).map(|at| &self.values[at])
    }

    pub fn get_mut(&mut self, name: &str) -> Option<&mut Value> {
        self.position(name).map(|at| &mut self.values[at])
    }

    pub fn remove_last(&mut self) {
        self.names.pop();
        self.values.pop();
        self.index.take();
    }

    /// Replaces the field, or adds it last.
    pub fn set(&mut self, name: impl Into<Name>, value: impl Into<Value>) {
        let name = name.into();
        match self.get_mut(&name) {
            Some(field) => *field = value.into(),
            None => {
                self.index.get_mut().map(|index| Rc::make_mut(index).insert(name.clone(), self.names.len()));
                self.names.push(name);
                self.values.push(value.into());
            }
        }
    }
}

/// Takes linear time. Of two fields with one name, the later value wins.
impl<N: Into<Name>> FromIterator<(N, Value)> for Record {
    fn from_iter<I: IntoIterator<Item = (N, Value)>>(fields: I) -> Record {
        let mut record = Record::new();
        fields.into_iter().for_each(|(name, value)| record.set(name, value));
        record
    }
}
