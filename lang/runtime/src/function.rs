//! Function values: library entries, closures written in Rust, and closures written in Sumac.

use std::any::Any;
use std::cell::OnceCell;
use std::fmt;
use std::rc::Rc;

use sumac_array::Result;

use crate::{Args, Def, Host, Signature, SparseMethod, Tuple, Value};

pub enum Function {
    Library(LibraryFunction),
    Native(Native),
    Closure(Closure),
}

pub struct LibraryFunction {
    pub def: &'static Def,
    pub signature: Signature,
    pub sparse: Option<SparseMethod>,
    /// What a body written in Sumac compiled to.
    pub compiled: OnceCell<Value>,
}

type NativeBody = dyn Fn(&mut dyn Host, &mut Args) -> Result<Value>;

/// A function made while the program runs, such as `grad(f)`.
pub struct Native {
    pub signature: Signature,
    pub body: Box<NativeBody>,
}

pub struct Closure {
    pub code: Rc<dyn Code>,
    pub captures: Tuple,
}

/// Compiled Sumac code. Only the VM knows what is inside.
pub trait Code: Any {
    fn signature(&self) -> &Signature;
}

impl Function {
    /// A function value from a Rust closure. With the signature `name(*args, **options)` it takes any call.
    pub fn native(signature: &str, body: impl Fn(&mut dyn Host, &mut Args) -> Result<Value> + 'static) -> Value {
        Function::with_signature(Signature::parse(signature), body)
    }

    pub fn with_signature(
        signature: Signature,
        body: impl Fn(&mut dyn Host, &mut Args) -> Result<Value> + 'static,
    ) -> Value {
        Value::Function(Rc::new(Function::Native(Native { signature, body: Box::new(body) })))
    }

    pub fn signature(&self) -> &Signature {
        match self {
            Function::Library(function) => &function.signature,
            Function::Native(function) => &function.signature,
            Function::Closure(function) => function.code.signature(),
        }
    }

    pub fn name(&self) -> &str {
        &self.signature().name
    }

    pub fn def(&self) -> Option<&'static Def> {
        match self {
            Function::Library(function) => Some(function.def),
            _ => None,
        }
    }
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "<fn {}>", self.signature())
    }
}

impl From<&'static Def> for Value {
    fn from(def: &'static Def) -> Value {
        LibraryFunction::value(def, None)
    }
}

impl LibraryFunction {
    pub(crate) fn value(def: &'static Def, sparse: Option<SparseMethod>) -> Value {
        let mut signature = Signature::parse(def.signature);
        signature.advice = def.advice;
        Value::Function(Rc::new(Function::Library(LibraryFunction {
            def,
            signature,
            sparse,
            compiled: OnceCell::new(),
        })))
    }
}
