//! Calls in machine code: conversions, scalar functions, and a program's own functions, which are copied in.
//!
//! A function that is copied in only reads, so on any trouble inside it the interpreter just makes the whole call again.

use cranelift_codegen::ir;
use sumac_graph::ops;
use sumac_runtime::{Body, Def, Function};

use super::inputs::{Sort, Source};
use super::numbers::{Kind, Number};
use super::translate::{MOST_REGISTERS, Role, Slot, Translator};
use crate::exec::proto_of;

/// How deep calls are copied in.
const DEEPEST: usize = 6;

/// For each type that a call can give, the block that goes on with it.
pub type Returns = Vec<(ir::Block, Number)>;

pub enum Called {
    Number(Number),
    Returns(Returns),
}

impl Translator<'_> {
    pub fn call(&mut self, callee: usize, args: &[Slot]) -> Option<Called> {
        let number = match (&self.inputs[callee].sort, args) {
            (&Sort::DType(dtype), &[Slot::Number(x)]) => Number::new(Kind::new(dtype, false), self.convert(x, dtype)?),
            (&Sort::Library(def), _) => self.call_library(def, args)?,
            _ => return self.recur(callee, args).or_else(|| self.copy_in(callee, args)).map(Called::Returns),
        };
        Some(Called::Number(number))
    }

    fn call_library(&mut self, def: &'static Def, args: &[Slot]) -> Option<Number> {
        let op = match (def.body, def.name, args) {
            (_, "len", &[Slot::Input(array)]) => return Some(Number::new(Kind::COUNTER, self.length(array)?)),
            (_, "max", _) => &ops::MAXIMUM,
            (_, "min", _) => &ops::MINIMUM,
            (Body::Scalar(op), ..) => op,
            _ => return None,
        };
        let numbers = args.iter().map(|arg| arg.number()).collect::<Option<Vec<_>>>()?;
        self.apply(op, &numbers)
    }

    fn copy_in(&mut self, callee: usize, args: &[Slot]) -> Option<Returns> {
        let function = self.samples[callee].clone();
        let Function::Closure(closure) = function.as_function()? else { return None };
        let proto = proto_of(closure).filter(|proto| proto.signature.params.len() == args.len())?;
        if self.callers.len() > DEEPEST
            || proto.template.len() > MOST_REGISTERS
            || self.callers.contains(&std::ptr::from_ref(proto))
        {
            return None;
        }
        let mut state = vec![Slot::Unset; proto.template.len()];
        state[..args.len()].copy_from_slice(args);
        // The defaults come before the captures.
        for (&reg, position) in proto.captures.iter().rev().zip((0..closure.captures.len()).rev()) {
            state[reg as usize] = self.input(Source::Capture(callee, position))?;
        }
        if let Some(own) = proto.own {
            state[own as usize] = Slot::Input(callee);
        }
        match self.body(proto, Role::Callee(Vec::new()), 0, state) {
            Role::Callee(returns) => Some(returns),
            Role::Loop(_) => unreachable!("a body keeps its role"),
        }
    }
}
