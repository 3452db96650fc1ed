//! What a compiled loop takes from outside, and the check that each is still of the kind that it was compiled for.

use std::rc::{Rc, Weak};

use smallvec::SmallVec;
use sumac_array::{Array, DType};
use sumac_runtime::{Code, Def, Function, Name, Value};

use super::numbers::{Kind, word};
use crate::Globals;
use crate::bytecode::Reg;

/// Nothing that a compiled loop does can change what a source gives, apart from the elements of an array.
#[derive(Clone)]
pub enum Source {
    Register(Reg),
    Global(Globals, u32),
    /// Of the record that an earlier input is.
    Field(usize, Name),
    /// Of the closure that an earlier input is.
    Capture(usize, usize),
}

impl Source {
    /// A top-level name is found only if the statement has read it already, so its history stays exact.
    pub fn find(&self, registers: &[Value], earlier: &[Value]) -> Option<Value> {
        match self {
            Source::Register(reg) => Some(registers[*reg as usize].clone()),
            Source::Global(globals, slot) => globals.find_quietly(*slot),
            Source::Field(record, name) => earlier[*record].as_record()?.get(name).cloned(),
            Source::Capture(closure, position) => match earlier[*closure].as_function()? {
                Function::Closure(closure) => closure.captures.get(*position).cloned(),
                _ => None,
            },
        }
    }

    pub fn is(&self, other: &Source) -> bool {
        match (self, other) {
            (Source::Register(a), Source::Register(b)) => a == b,
            (Source::Global(a, i), Source::Global(b, j)) => a.same(b) && i == j,
            (Source::Field(a, i), Source::Field(b, j)) => a == b && i == j,
            (Source::Capture(a, i), Source::Capture(b, j)) => a == b && i == j,
            _ => false,
        }
    }
}

/// All that the code assumes about a value.
#[derive(Clone)]
pub enum Sort {
    Unset,
    /// Passed as one word.
    Number(Kind),
    /// Passed as its address, and then the length and the stride of each axis.
    Array {
        dtype: DType,
        rank: usize,
        weak: bool,
    },
    DType(DType),
    Library(&'static Def),
    Closure(Weak<dyn Code>),
    Other,
}

fn array(value: &Value) -> Option<&Array> {
    let Value::Tensor(tensor) = value else { return None };
    tensor.ready().filter(|array| array.rank() > 0 && !array.dtype().is_complex())
}

impl Sort {
    pub fn of(value: &Value) -> Sort {
        match (value, value.as_function()) {
            (Value::Unset, _) => Sort::Unset,
            (Value::DType(dtype), _) => Sort::DType(*dtype),
            (_, Some(Function::Library(function))) => Sort::Library(function.def),
            (_, Some(Function::Closure(closure))) => Sort::Closure(Rc::downgrade(&closure.code)),
            _ if let Some(array) = array(value) => {
                Sort::Array { dtype: array.dtype(), rank: array.rank(), weak: value.is_weak() }
            }
            _ => Kind::of(value).map_or(Sort::Other, Sort::Number),
        }
    }

    fn admits(&self, value: &Value) -> bool {
        match (self, Sort::of(value)) {
            (Sort::Unset, Sort::Unset) => true,
            (_, Sort::Unset) => false,
            (Sort::Other, _) => true,
            (Sort::Number(a), Sort::Number(b)) => *a == b,
            (&Sort::Array { dtype, rank, weak }, Sort::Array { dtype: d, rank: r, weak: w }) => {
                (dtype, rank, weak) == (d, r, w)
            }
            (Sort::DType(a), Sort::DType(b)) => *a == b,
            (Sort::Library(a), Sort::Library(b)) => std::ptr::eq(*a, b),
            (Sort::Closure(a), Sort::Closure(b)) => a.ptr_eq(&b),
            _ => false,
        }
    }

    pub fn words(&self) -> usize {
        match self {
            Sort::Number(_) => 1,
            Sort::Array { rank, .. } => 1 + 2 * rank,
            _ => 0,
        }
    }
}

pub struct Input {
    pub source: Source,
    pub sort: Sort,
    /// Among the words of all inputs.
    pub first_word: usize,
    /// Whether the code writes its elements. Such an input is a register.
    pub is_written: bool,
    /// Whether the code gives it a second name, which a write must not show through.
    pub is_shared: bool,
}

/// Whether the array can be written in place: nothing shares it, and no element of it shows in two places.
fn is_writable(value: &mut Value) -> bool {
    let Value::Tensor(tensor) = value else { return false };
    tensor.ready().is_some() && tensor.array_mut().is_ok_and(|array| array.is_unique() && array.is_contiguous())
}

type Gathered = (SmallVec<[Value; 16]>, SmallVec<[u64; 32]>);

/// The inputs' values and their words, if each is of its sort.
pub fn gather(inputs: &[Input], registers: &mut [Value]) -> Option<Gathered> {
    // This comes first, as the values below are shares.
    for input in inputs.iter().filter(|input| input.is_written) {
        matches!(input.source, Source::Register(reg) if is_writable(&mut registers[reg as usize])).then_some(())?;
    }
    let (mut values, mut words) = Gathered::default();
    for input in inputs {
        let value = input.source.find(registers, &values).filter(|value| input.sort.admits(value))?;
        match input.sort {
            Sort::Number(_) => words.push(word(value.as_scalar()?)),
            Sort::Array { .. } => {
                let array = array(&value)?;
                words.push(array.as_ptr().expose_provenance() as u64);
                for (&length, &stride) in array.shape().iter().zip(array.strides()) {
                    words.extend([length as u64, (stride * array.dtype().size() as isize) as u64]);
                }
            }
            _ => {}
        }
        values.push(value);
    }
    Some((values, words))
}
