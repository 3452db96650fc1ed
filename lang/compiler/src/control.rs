//! The operations that compiled programs have besides the graph's primitives.

use std::any::Any;
use std::rc::Rc;

use sumac_array::{Array, DType, Result, Shape, bail};
use sumac_graph::{Combine, Opaque, Prim, Program, Pullback, Recorded, Tensor, Type};

use crate::reverse;

/// Shapes hold numbers, so a length that is known only at run time stands in them as a number from here on. No
/// array that compiled code is given has such a length.
const FIRST_PLACEHOLDER: usize = 99_999_001;
const PLACEHOLDERS: usize = 4096;

/// The length of the first axis of an array that is passed along without its length.
pub const ROOM: usize = FIRST_PLACEHOLDER;

/// The stand-in with this number, if there are that many.
pub fn placeholder(number: usize) -> Option<usize> {
    (number + 1 < PLACEHOLDERS).then_some(FIRST_PLACEHOLDER + 1 + number)
}

#[inline]
pub fn is_placeholder(length: usize) -> bool {
    length.wrapping_sub(FIRST_PLACEHOLDER) < PLACEHOLDERS
}

pub fn varies(shape: &[usize]) -> bool {
    shape.iter().any(|&length| is_placeholder(length))
}

pub fn integer() -> Type {
    Type::new(&[], DType::I64)
}

#[derive(Clone)]
pub enum Control {
    /// Runs a program.
    Block(Program),
    /// Takes a bool and the inputs of both programs, and runs the first if it is true.
    Branch([Program; 2]),
    /// Takes the counter's start and end, the state and the captures; gives the count reached and the last state.
    /// The body takes the counter, the state and the captures; it gives whether to go on, and the next state.
    Loop { body: Program, keeps_records: bool },
    /// Takes `arity` arguments, and the captures. The body takes the same, and may call itself.
    Procedure { body: Program, arity: usize, calls_left: usize },
    /// Calls the innermost procedure, which gives these types.
    Recur(Vec<Type>),

    /// From here on, whatever fails leaves by this exit with these values.
    Mark(usize),
    /// Leaves by this exit with these values, or else as a failure does.
    Leave(Option<usize>),
    /// Fails if the user has interrupted.
    Poll,
    /// A value that nothing will read.
    Undefined(Type),
    /// Zeros, as a cotangent to which nothing has been added.
    Nothing(Type),

    /// Says that this placeholder stands for its operand.
    Length(usize),
    /// Takes an array and a start for each axis, and gives the part of this shape, which must lie inside. A step for
    /// each axis may follow the starts.
    Window(Shape),
    /// Takes an array, a value and the same, and combines the value into the part that has its shape.
    Place(Combine),
    /// The same array under this shape. It fails unless the lengths are equal, or the old one is [`ROOM`].
    Resize(Shape),
    /// The same array with [`ROOM`] for its first length.
    Pack,
    /// The same, for a part that has outlived its array, and so may have that array's buffer.
    Trim,
    /// Takes an array and an item, and gives the longer array, whose first length this placeholder stands for.
    Append(usize),

    /// Puts its operands in a record, which lasts until the pass of the enclosing loop ends, and gives the address.
    Save,
    /// Takes the address of a record that holds these types, and gives them.
    Load(Vec<Type>),
}

impl Control {
    pub fn apply(self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        Tensor::call(self, inputs)
    }

    pub fn apply_one(self, inputs: &[Tensor]) -> Result<Tensor> {
        Tensor::call_one(self, inputs)
    }

    pub(crate) fn of(prim: &Prim) -> Option<&Control> {
        let Prim::Call(op) = prim else { return None };
        (&**op as &dyn Any).downcast_ref()
    }

    pub(crate) fn programs(&self) -> &[Program] {
        match self {
            Control::Block(body) | Control::Loop { body, .. } | Control::Procedure { body, .. } => {
                std::slice::from_ref(body)
            }
            Control::Branch(sides) => sides,
            _ => &[],
        }
    }
}

/// Applies the first program or the second, each given with the tracers that are its inputs.
pub fn branch(condition: &Tensor, sides: [(Program, Vec<Tensor>); 2]) -> Result<Vec<Tensor>> {
    // A value that both sides use is passed once, so that either may write it in place.
    let mut inputs = vec![condition.clone()];
    let places = sides.each_ref().map(|(_, captured)| -> Vec<usize> {
        let place = |tensor: &Tensor| {
            let is_it = |other: &Tensor| {
                other.same(tensor) || tensor.identity().is_some_and(|own| other.identity() == Some(own))
            };
            inputs[1..].iter().position(is_it).unwrap_or_else(|| {
                inputs.push(tensor.clone());
                inputs.len() - 2
            })
        };
        captured.iter().map(place).collect()
    });
    let mut sides = sides.map(|side| side.0);
    for (program, places) in sides.iter_mut().zip(places) {
        let first = program.types.len();
        program.types.extend(inputs[1..].iter().map(Tensor::ty));
        let own = std::mem::replace(&mut program.inputs, (first..program.types.len()).collect());
        let mut renamed: Vec<usize> = (0..first).collect();
        own.into_iter().zip(places).for_each(|(var, place)| renamed[var] = first + place);
        let uses = program.equations.iter_mut().flat_map(|equation| &mut equation.inputs);
        uses.chain(&mut program.outputs).for_each(|var| *var = renamed[*var]);
    }
    Control::Branch(sides).apply(&inputs)
}

pub fn window(source: &Tensor, starts: &[Tensor], shape: &[usize]) -> Result<Tensor> {
    Control::Window(Shape::from_slice(shape)).apply_one(&[std::slice::from_ref(source), starts].concat())
}

impl Opaque for Control {
    fn name(&self) -> &str {
        match self {
            Control::Block(_) | Control::Loop { .. } => "for",
            Control::Branch(_) => "if",
            Control::Procedure { .. } | Control::Recur(_) => "recursion",
            Control::Append(_) => "append",
            _ => "a slice",
        }
    }

    fn types(&self, inputs: &[Type]) -> Result<Vec<Type>> {
        let with_first = |length: usize| {
            let mut ty = inputs[0].clone();
            ty.shape[0] = length;
            vec![ty]
        };
        Ok(match self {
            Control::Block(body) | Control::Branch([body, _]) | Control::Procedure { body, .. } => body.output_types(),
            Control::Loop { body, .. } => [integer()].into_iter().chain(body.output_types().drain(1..)).collect(),
            Control::Recur(types) | Control::Load(types) => types.clone(),
            Control::Mark(_) | Control::Leave(_) | Control::Poll | Control::Length(_) => Vec::new(),
            Control::Undefined(ty) | Control::Nothing(ty) => vec![ty.clone()],
            Control::Window(shape) | Control::Resize(shape) => vec![Type::new(shape, inputs[0].dtype)],
            Control::Place(_) => vec![inputs[0].clone()],
            Control::Pack | Control::Trim => with_first(ROOM),
            &Control::Append(length) => with_first(length),
            Control::Save => vec![integer()],
        })
    }

    fn run(&self, _inputs: &[Array]) -> Result<Vec<Array>> {
        bail!("internal error: an operation of compiled code was run by itself")
    }

    fn is_control(&self) -> bool {
        true
    }

    fn record(&self, inputs: &[Tensor], active: &[bool]) -> Option<Result<Recorded>> {
        match self {
            Control::Branch(_) | Control::Loop { .. } => Some(reverse::record_inline(self, inputs, active)),
            // A record's address has no derivative, so what is saved in it would lose its own unnoticed.
            Control::Save => Some(Err(sumac_array::error!("it takes a second derivative through a loop"))),
            _ => None,
        }
    }

    fn accumulates(&self) -> bool {
        matches!(self, Control::Window(_))
    }

    fn pullback(&self, at: &Pullback) -> Result<Vec<Option<Tensor>>> {
        if at.inputs.iter().chain(at.outputs).any(|tensor| varies(tensor.shape())) {
            bail!("it takes a derivative through an array whose length varies");
        }
        let cotangent = at.cotangent(0)?;
        let place = |target: Tensor, value: Tensor, starts: &[Tensor], combine| {
            Control::Place(combine).apply_one(&[&[target, value], starts].concat())
        };
        Ok(match self {
            Control::Window(_) => {
                let sum = at.sums[0].take().map_or_else(|| at.inputs[0].zeros_like(), Ok)?;
                vec![Some(place(sum, cotangent, &at.inputs[1..], Combine::Add)?)]
            }
            &Control::Place(combine) => {
                let (value, starts) = (&at.inputs[1], &at.inputs[2..]);
                let part = window(&cotangent, starts, value.shape())?;
                let rest = match combine {
                    Combine::Set => place(cotangent, value.zeros_like()?, starts, combine)?,
                    _ => cotangent,
                };
                vec![Some(rest), Some(part)]
            }
            _ => bail!("it takes a derivative through {}", self.name()),
        })
    }

    fn batch(&self, inputs: &[Tensor], batched: &[bool], length: usize) -> Option<Result<Vec<Tensor>>> {
        let op: Rc<dyn Opaque> = Rc::new(self.clone());
        Some(crate::nests::for_each_item(&op, inputs, batched, length))
    }
}
