//! A compiled program: giving it its inputs, and reading what it leaves.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use smallvec::SmallVec;
use sumac_array::interrupt::{self, Flag};
use sumac_array::{Array, DType, Result, Scalar, Strides, with_dtype};
use sumac_graph::{Opaque, Type};

use crate::code::Code;
use crate::emit::{Layout, Output, word};
use crate::routines::{Owner, State, bytes};

/// A buffer of more bytes goes back to the pool after each run, so that the interpreter has the room.
const MOST_KEPT: usize = 1 << 20;

/// What the code may assume of an array that it is given.
#[derive(Clone, Default, PartialEq)]
pub struct Input {
    /// Whether the caller gives it up, so that it may be written in place.
    pub is_movable: bool,
    /// Those that it always has. Otherwise it is made row-major.
    pub strides: Option<Strides>,
}

pub enum Datum {
    Scalar(Scalar),
    Array(Array),
}

impl Datum {
    pub fn into_array(self) -> Array {
        match self {
            Datum::Scalar(value) => Array::scalar(value),
            Datum::Array(array) => array,
        }
    }
}

/// How a run ended.
pub struct Left {
    /// The exit's number; `None` for a failure that came before any mark. A program that ends takes exit 0.
    pub exit: Option<usize>,
    pub values: Vec<Datum>,
    /// How many passes of its outermost loop came before the last that was begun.
    pub passes: usize,
}

/// The part that threads can share.
pub(crate) struct Compiled {
    pub code: Arc<Code>,
    pub layout: Layout,
    pub is_dense: Vec<bool>,
    pub is_exact: bool,
}

/// The memory that one thread keeps from run to run.
#[derive(Default)]
pub(crate) struct Workspace {
    frame: Option<Array>,
    buffers: Vec<Option<Array>>,
}

impl Workspace {
    /// A word of the frame, once [`Compiled::prepare`] has made that.
    pub fn word(&self, position: usize) -> *mut usize {
        self.frame.as_ref().expect("it was prepared").as_ptr().cast_mut().cast::<usize>().wrapping_add(position)
    }
}

/// What a run needs besides its inputs.
pub(crate) struct Context<'a> {
    pub calls: &'a [Rc<dyn Opaque>],
    pub records: &'a mut Vec<Array>,
    pub interrupt: &'a Flag,
    /// Recursion stops before the stack falls below this address.
    pub stack_floor: usize,
}

pub struct Executable {
    pub(crate) compiled: Arc<Compiled>,
    pub(crate) calls: Vec<Rc<dyn Opaque>>,
    workspace: RefCell<Workspace>,
}

impl Executable {
    pub(crate) fn new(compiled: Arc<Compiled>, calls: Vec<Rc<dyn Opaque>>) -> Executable {
        Executable { compiled, calls, workspace: RefCell::default() }
    }

    /// Whether its arrays are small, and it is sure to give the interpreter's bits for inputs that it need not copy.
    pub fn is_exact(&self) -> bool {
        self.compiled.is_exact
    }

    /// Fails if a large loop has turned out to have rows or strides that do not suit tiles.
    pub fn require_suited(self) -> Result<Executable> {
        if self.compiled.layout.is_unsuited { Err(crate::prepared::too_large()) } else { Ok(self) }
    }

    /// The inputs must have the types and strides that it was made for. On an error it has not begun, and they are
    /// still there.
    pub fn run(&self, inputs: &mut [Datum], stack_floor: usize) -> Result<Left> {
        self.run_with(inputs, &mut Vec::new(), stack_floor)
    }

    pub(crate) fn run_with(&self, inputs: &mut [Datum], records: &mut Vec<Array>, stack_floor: usize) -> Result<Left> {
        let context = Context { calls: &self.calls, records, interrupt: &interrupt::current(), stack_floor };
        self.compiled.run(&mut self.workspace.borrow_mut(), inputs, context)
    }
}

fn is_of(datum: &Datum, ty: &Type) -> bool {
    match datum {
        Datum::Scalar(value) => ty.shape.is_empty() && value.dtype() == ty.dtype,
        Datum::Array(array) => {
            let skipped = usize::from(ty.shape.first() == Some(&crate::ROOM));
            array.dtype() == ty.dtype && array.rank() > 0 && array.shape()[skipped..] == ty.shape[skipped..]
        }
    }
}

impl Compiled {
    /// Everything that can fail: making the inputs fit, and giving each slot a buffer.
    pub fn prepare(&self, workspace: &mut Workspace, inputs: &mut [Datum]) -> Result<()> {
        let layout = &self.layout;
        assert!(inputs.len() == layout.inputs.len(), "compiled code was given the wrong number of inputs");
        for ((input, (ty, _)), &is_dense) in inputs.iter_mut().zip(&layout.inputs).zip(&self.is_dense) {
            match input {
                Datum::Array(array) if array.rank() == 0 => {
                    *input = Datum::Scalar(array.get(&[]).unwrap_or(Scalar::Bool(false)))
                }
                Datum::Array(array) if is_dense && !array.is_contiguous() => *array = array.copy()?,
                _ => {}
            }
            assert!(is_of(input, ty), "compiled code was given an input that is not of {ty}");
        }
        workspace.buffers.resize(layout.slots.len(), None);
        for (slot, buffer) in layout.slots.iter().zip(&mut workspace.buffers) {
            match slot.input {
                Some((position, true)) if let Datum::Array(array) = &mut inputs[position] => array.take_over()?,
                // SAFETY: it becomes the slot's buffer.
                None if buffer.is_none() => *buffer = Some(unsafe { bytes(slot.bytes.unwrap_or(0))? }),
                _ => {}
            }
        }
        if workspace.frame.is_none() {
            workspace.frame = Some(Array::zeros(&[layout.words + 2], DType::U64)?);
        }
        Ok(())
    }

    /// Describes the inputs and the constants in the frame. Both must have been through [`Compiled::prepare`].
    pub fn write_inputs(&self, workspace: &Workspace, inputs: &[Datum]) {
        assert!(workspace.frame.as_ref().is_some_and(|frame| frame.size() > self.layout.words));
        // SAFETY: the frame has all of the layout's words, and two for each input.
        let write = |position: usize, value: usize| unsafe { workspace.word(position).write(value) };
        for (input, &(_, position)) in inputs.iter().zip(&self.layout.inputs) {
            match input {
                // SAFETY: two words hold an element of any type.
                Datum::Scalar(value) => with_dtype!(value.dtype(), T => unsafe {
                    workspace.word(position).cast::<T>().write(<T as sumac_array::Element>::from_scalar(*value));
                }),
                Datum::Array(array) => {
                    write(position, array.as_ptr().expose_provenance());
                    write(position + 1, array.size() * array.dtype().size());
                }
            }
        }
        self.layout.constants.iter().for_each(|(array, position)| write(*position, array.as_ptr().expose_provenance()));
    }

    /// Runs the code, and gives what it worked on and the exit that it took.
    ///
    /// # Safety
    /// The workspace must have been prepared for this code and have its inputs written. Those that the code writes must
    /// be the buffers of their slots, and `lent` must hold the other arrays.
    #[inline]
    pub unsafe fn enter<'a>(
        &'a self,
        workspace: &'a mut Workspace,
        lent: &'a [Array],
        context: Context<'a>,
    ) -> (State<'a>, &'a (Option<usize>, Vec<Output>)) {
        let (layout, base) = (&self.layout, workspace.word(0));
        let Workspace { frame: Some(frame), buffers } = workspace else { unreachable!("it was prepared") };
        // SAFETY: the frame has all of the layout's words, and two for each slot.
        let write = |position: usize, value: usize| unsafe { base.add(position).write(value) };
        for (slot, buffer) in layout.slots.iter().zip(&*buffers) {
            if let Some(buffer) = buffer {
                write(slot.word, buffer.as_ptr().expose_provenance());
                write(slot.word + 1, buffer.room());
            }
        }
        // Records that are there already belong to earlier runs, so new ones go in a chunk after theirs.
        let end = context.records.last().map_or(0, |chunk| chunk.as_ptr().expose_provenance() + chunk.room());
        let (routines, constants, Context { calls, records, stack_floor, interrupt }) =
            (&layout.routines[..], &layout.constants[..], context);
        let mut state = State { routines, calls, frame, buffers, lent, constants, records, outgrown: None };
        let flag = interrupt.atomic().as_ptr().expose_provenance();
        let first = [(&raw mut state).expose_provenance(), flag, end, end, stack_floor, 0];
        (word::STATE..word::COUNT).zip(first).for_each(|(position, value)| write(position, value));

        // SAFETY: the code was made for this layout, whose words now describe arrays of the types that it expects. It
        // checks every position, and writes only to buffers that nothing shares.
        let exit = unsafe {
            let entry: unsafe extern "C" fn(*mut usize) -> usize = std::mem::transmute(self.code.address());
            entry(base)
        };
        (state, &layout.exits[exit])
    }

    pub fn run(&self, workspace: &mut Workspace, inputs: &mut [Datum], context: Context) -> Result<Left> {
        self.prepare(workspace, inputs).inspect_err(|_| workspace.buffers.clear())?;
        self.write_inputs(workspace, inputs);
        let layout = &self.layout;
        for (slot, buffer) in layout.slots.iter().zip(&mut workspace.buffers) {
            if let Some((position, true)) = slot.input {
                *buffer =
                    Some(std::mem::replace(&mut inputs[position], Datum::Scalar(Scalar::Bool(false))).into_array());
            }
        }
        let lent: SmallVec<[Array; 8]> = inputs
            .iter()
            .filter_map(|input| if let Datum::Array(array) = input { Some(array.clone()) } else { None })
            .collect();
        // SAFETY: all of that has just been done.
        let (state, exit) = unsafe { self.enter(workspace, &lent, context) };
        // SAFETY: every frame has this word.
        let passes = unsafe { state.word(word::PASSES).read() };
        let mut escaped = SmallVec::<[usize; 8]>::new();
        // The run cannot be undone, so what it leaves must not be lost to a limit. Only tiny arrays are allocated.
        let values = exit.1.iter().map(|output| read(&state, output, &mut escaped)).collect::<Result<_>>();
        for (position, (slot, buffer)) in layout.slots.iter().zip(state.buffers.iter_mut()).enumerate() {
            let is_given = slot.input.is_some() || escaped.contains(&position);
            buffer.take_if(|own| is_given || own.room() > MOST_KEPT);
        }
        Ok(Left { exit: exit.0, values: values.expect("a tiny array can be allocated"), passes })
    }
}

fn read(state: &State, Output { ty, word, is_inline }: &Output, escaped: &mut SmallVec<[usize; 8]>) -> Result<Datum> {
    let (first, size) = (state.word(*word), ty.shape.iter().product());
    // SAFETY: the exit has filled these words, with the elements or with a description of them.
    unsafe {
        if *is_inline {
            return Ok(with_dtype!(ty.dtype, T => match std::slice::from_raw_parts(first.cast::<T>(), size) {
                [value] if ty.shape.is_empty() => Datum::Scalar((*value).into()),
                values => Datum::Array(Array::from_slice(&ty.shape, values)?),
            }));
        }
        let (array, owner) = state.array(std::slice::from_raw_parts(first, 1 + 2 * ty.shape.len()), ty.dtype)?;
        Ok(Datum::Array(match owner {
            Owner::Buffer(position) => {
                escaped.push(position);
                array
            }
            // It is a broadcast of a tiny array, so its own elements are few.
            Owner::Passing if state.frame.holds(array.as_ptr().addr()) => {
                let kept = state.frame.copy()?;
                let address = kept.as_ptr().addr() + (array.as_ptr().addr() - state.frame.as_ptr().addr());
                kept.reinterpreted(address, array.shape(), array.strides(), ty.dtype)
            }
            Owner::Lent | Owner::Passing => array,
        }))
    }
}
