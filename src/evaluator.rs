//! A session's own thread: its jobs, and the passage of values between their public and their inner form.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::{Arc, Weak};

use rustc_hash::FxHashMap;
use sumac_runtime::{self as runtime, MAX_DEPTH, Name, Value as Inner};
use sumac_session::array::interrupt::{self, Flag};
use sumac_session::array::{self, Result, Scalar, bail, error, memory};
use sumac_session::{Diagnostic, Origin};

use crate::handles::{Callee, Handle};
use crate::link::{Caller, Link};
use crate::value::Rows;
use crate::{Array, DType, Event, Function, Object, Output, Record, Shown, Sparse, TextArray, Value};

pub struct Evaluator {
    pub session: sumac_session::Session,
    border: Rc<Border>,
}

impl Evaluator {
    pub fn new(link: Weak<Link>, interrupt: Flag) -> Evaluator {
        let mut session = sumac_session::Session::new(sumac_stdlib::library());
        session.set_interrupt_flag(interrupt.clone());
        interrupt::install(interrupt);
        Evaluator { session, border: Rc::new(Border { link, ..Border::default() }) }
    }

    pub fn serving<T>(&mut self, caller: Caller, job: impl FnOnce(&mut Evaluator) -> T) -> T {
        self.border.caller.replace(Some(caller));
        let result = job(self);
        self.border.caller.take();
        result
    }

    pub fn run(&mut self, code: &str) -> Result<Output, Diagnostic> {
        let (border, mut output) = (&self.border, Output::default());
        self.session.run("code", code, &mut |event| {
            if !border.report(event) {
                output.gather(event);
            }
        })?;
        Ok(output)
    }

    pub fn compute(&mut self, expression: &str) -> Result<Value, Diagnostic> {
        let (value, origin) = self.session.compute(expression, &mut |event| _ = self.border.report(event))?;
        Ok(self.border.outward(&value, Some(&origin), 0)?)
    }

    pub fn get(&self, name: &str) -> Result<Option<Value>, Diagnostic> {
        Ok(self.session.get(name).map(|(value, origin)| self.border.outward(&value, Some(&origin), 0)).transpose()?)
    }

    pub fn set(&mut self, name: &str, value: Value) -> Result<(), Diagnostic> {
        self.session.define(name, self.border.inward(value, 0)?)
    }

    pub fn call(&mut self, id: u64, arguments: Vec<Value>, named: Record) -> Result<Value, Diagnostic> {
        let border = &self.border;
        let (function, origin) = border.held(id)?;
        let names: Vec<Name> = named.fields().iter().map(|field| field.0.as_str().into()).collect();
        let arguments = arguments.into_iter().chain(named.into_iter().map(|field| field.1));
        let arguments = arguments.map(|value| border.inward(value, 0)).collect::<Result<_>>()?;
        let result = self.session.call(&function, arguments, &names, &mut |event| _ = border.report(event))?;
        Ok(border.outward(&result, origin.as_ref(), 0)?)
    }

    pub fn show(&self, id: u64) -> Result<Shown, Diagnostic> {
        Ok(Shown::of(&self.session.shown(self.border.held(id)?.0)))
    }

    pub fn release(&self, id: u64) {
        let _value = self.border.held.borrow_mut().remove(&id);
    }
}

/// What values need in order to cross.
#[derive(Default)]
struct Border {
    link: Weak<Link>,
    caller: RefCell<Option<Caller>>,
    /// The values that handles stand for.
    held: RefCell<FxHashMap<u64, (Inner, Option<Origin>)>>,
    last_id: Cell<u64>,
    /// Counts the values that have gone out, round and round.
    passed: Cell<u8>,
}

impl Border {
    /// Gives whether anyone listens.
    fn report(&self, event: sumac_session::Event) -> bool {
        let caller = self.caller.borrow();
        let Some(caller) = caller.as_ref().filter(|caller| caller.is_listening) else { return false };
        Event::of(event).into_iter().for_each(|event| caller.report(event));
        true
    }

    fn held(&self, id: u64) -> Result<(Inner, Option<Origin>)> {
        self.held.borrow().get(&id).cloned().ok_or_else(|| error!("internal error: a handle has outlived its value"))
    }

    fn hold(&self, value: &Inner, origin: Option<&Origin>, description: String) -> Result<Arc<Handle>> {
        let (link, id) = (self.link.upgrade().ok_or_else(array::Error::interrupted)?, self.last_id.get() + 1);
        self.last_id.set(id);
        self.held.borrow_mut().insert(id, (value.clone(), origin.cloned()));
        Ok(Arc::new(Handle { link, id, description }))
    }

    fn is_own(&self, handle: &Handle) -> bool {
        std::ptr::eq(self.link.as_ptr(), &*handle.link)
    }

    fn outward(&self, value: &Inner, origin: Option<&Origin>, depth: usize) -> Result<Value> {
        check_depth(depth)?;
        // Sharing can make a small value exponentially large as a tree.
        if self.passed.replace(self.passed.get().wrapping_add(1)) == u8::MAX {
            interrupt::check().and_then(|()| memory::watch())?;
        }
        let part = |part: &Inner| self.outward(part, origin, depth + 1);
        let fields = |record: &runtime::Record| -> Result<Record> {
            record.iter().map(|(name, value)| Ok((&**name, part(value)?))).collect()
        };
        Ok(match value {
            Inner::None => Value::None,
            &Inner::Bool(value) => Value::Bool(value),
            &Inner::Int(true, value) => Value::Int(value),
            &Inner::Float(true, value) => Value::Float(value),
            &Inner::DType(dtype) => Value::DType(DType::of(dtype)),
            Inner::Text(text) => {
                memory::check(text.len())?;
                Value::Text(text.to_string())
            }
            Inner::TextArray(texts) => {
                memory::check(texts.items().iter().map(|text| text.len() + size_of::<String>()).sum())?;
                let items = texts.items().iter().map(ToString::to_string).collect();
                Value::TextArray(TextArray { shape: texts.shape().to_vec(), items })
            }
            Inner::Tuple(items) => Value::Tuple(items.iter().map(part).collect::<Result<_>>()?),
            Inner::Record(record) => Value::Record(fields(record)?),
            Inner::Table(table) => Value::Table(fields(table.columns())?),
            Inner::Sparse(matrix) => {
                memory::check(matrix.bytes())?;
                let (pattern, values) = (matrix.pattern(), Array(matrix.values().array()?));
                let (starts, columns) = (pattern.starts().to_vec(), pattern.columns().to_vec());
                Value::Sparse(Sparse(Box::new(Rows { shape: *matrix.shape(), starts, columns, values })))
            }
            Inner::Function(function) => {
                Value::Function(Function(Callee::Held(self.hold(value, origin, function.signature().to_string())?)))
            }
            Inner::Object(object) => Value::Object(Object(self.hold(value, origin, object.summary())?)),
            _ => {
                let array = value.to_array()?;
                match (array.get(&[]), value.is_weak()) {
                    (Some(Scalar::Bool(value)), _) => Value::Bool(value),
                    (Some(Scalar::I64(value)), true) => Value::Int(value),
                    (Some(Scalar::F64(value)), true) => Value::Float(value),
                    (Some(Scalar::C128(value)), true) => Value::Complex(value),
                    _ => Value::Array(Array(array)),
                }
            }
        })
    }

    fn inward(self: &Rc<Self>, value: Value, depth: usize) -> Result<Inner> {
        check_depth(depth)?;
        let part = |part: Value| self.inward(part, depth + 1);
        let fields = |record: Record| -> Result<runtime::Record> {
            record.into_iter().map(|(name, value)| Ok((name, part(value)?))).collect()
        };
        Ok(match value {
            Value::None => Inner::None,
            Value::Bool(value) => Inner::Bool(value),
            Value::Int(value) => Inner::weak_int(value),
            Value::Float(value) => Inner::weak_float(value),
            Value::Complex(value) => Inner::from_scalar(Scalar::C128(value), true),
            Value::Array(array) => array.0.into(),
            Value::DType(dtype) => dtype.inner().into(),
            Value::Text(text) => text.into(),
            Value::TextArray(texts) => {
                Inner::from_texts(&texts.shape, texts.items.into_iter().map(Into::into).collect())
            }
            Value::Tuple(items) => items.into_iter().map(part).collect::<Result<Vec<_>>>()?.into(),
            Value::Record(record) => fields(record)?.into(),
            Value::Table(columns) => runtime::Table::new(fields(columns)?)?.into(),
            Value::Sparse(matrix) => assembled(*matrix.0)?.into(),
            Value::Function(Function(Callee::Held(handle))) | Value::Object(Object(handle)) if self.is_own(&handle) => {
                self.held(handle.id)?.0
            }
            Value::Function(function) => self.foreign(function),
            Value::Object(object) => bail!("{object} belongs to another session"),
        })
    }

    /// A function that has the caller's thread call `function`.
    fn foreign(self: &Rc<Self>, function: Function) -> Inner {
        let name: String = function.name().chars().filter(|&letter| letter != '(').collect();
        let border = Rc::downgrade(self);
        runtime::Function::native(&format!("{name}(*args, **options)"), move |_, args| {
            let name = args.name();
            // Nothing is known of its effects, so it must run exactly when, and as often as, the program says.
            sumac_graph::require_unbatched(name)?;
            sumac_graph::flush()?;
            let border = border.upgrade().ok_or_else(array::Error::interrupted)?;
            let outward = |value: &Inner| {
                border
                    .outward(value, None, 0)
                    .map_err(|error| error.context(format_args!("`{name}` is not Sumac code")))
            };
            let arguments = args.rest().iter().map(outward).collect::<Result<_>>()?;
            let named = args.options().map(|(name, value)| Ok((&**name, outward(value)?))).collect::<Result<_>>()?;
            let (function, caller) = (function.clone(), border.caller.borrow().clone());
            match caller.ok_or_else(array::Error::interrupted)?.run(move || function.call_named(arguments, named))? {
                Ok(result) => border.inward(result, 0),
                Err(error) if error.is_interrupt() => Err(array::Error::interrupted()),
                Err(error) => bail!("`{name}` failed: {}", error.message()),
            }
        })
    }
}

fn check_depth(depth: usize) -> Result<()> {
    if depth > MAX_DEPTH {
        bail!("a value that enters or leaves a session may nest at most {MAX_DEPTH} deep");
    }
    Ok(())
}

fn assembled(Rows { shape, starts, columns, values }: Rows) -> Result<runtime::Sparse> {
    memory::check(columns.len() * 2 * size_of::<i64>())?;
    let mut rows = Vec::with_capacity(columns.len());
    (0..).zip(&starts[1..]).for_each(|(row, &end)| rows.resize(end as usize, row));
    let columns: Vec<i64> = columns.into_iter().map(i64::from).collect();
    runtime::Sparse::assemble(shape, &rows, &columns, &values.0.into())
}
