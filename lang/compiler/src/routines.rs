//! What machine code calls for the work that it does not do itself.
//!
//! A routine gets words: addresses, counts, and descriptions of arrays. Each trusts that they are what the emitter
//! that asked for it passes, which is what makes its accesses sound.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;

use smallvec::SmallVec;
use sumac_array::{Array, DType, Result, Shape, error};
use sumac_engine::simd::{Loop, Operands};
use sumac_engine::{Reducer, SmallProduct, SmallReduction, SmallScan};
use sumac_graph::{Labels, Opaque, Shortcut, Type};

use crate::emit::word;
use crate::tiled::Tiled;

type Work = dyn Fn(&mut State, &[usize]) -> bool + Send + Sync;

/// Gives false on failure. It trusts its words, so the only way to it is through [`enter`].
pub struct Routine(Box<Work>);

impl Routine {
    fn new(work: impl Fn(&mut State, &[usize]) -> bool + Send + Sync + 'static) -> Routine {
        Routine(Box::new(work))
    }
}

/// The first chunk of records has this many bytes, and each further one twice as many, up to the second size.
const CHUNK_BYTES: [usize; 2] = [64 << 10, 64 << 20];

/// What one run of the code works on.
pub struct State<'a> {
    pub routines: &'a [Routine],
    pub calls: &'a [Rc<dyn Opaque>],
    pub frame: &'a Array,
    /// The buffers of the slots, in any order.
    pub buffers: &'a mut [Option<Array>],
    /// The arrays that the code only reads.
    pub lent: &'a [Array],
    pub constants: &'a [(Array, usize)],
    /// The chunks that hold records.
    pub records: &'a mut Vec<Array>,
    /// The buffer that a slot last outgrew, from which an item may yet be appended.
    pub outgrown: Option<Array>,
}

/// Where an array's elements lie.
#[derive(Clone, Copy, PartialEq)]
pub enum Owner {
    Buffer(usize),
    Lent,
    /// In the frame or in a record, which do not last.
    Passing,
}

/// # Safety
/// It is only for compiled code, which writes an element before it reads it.
pub unsafe fn bytes(count: usize) -> Result<Array> {
    // SAFETY: passed on from the caller.
    unsafe { Array::uninit(&[count.div_ceil(8).max(2)], DType::U64) }
}

impl State<'_> {
    pub fn word(&self, position: usize) -> *mut usize {
        self.frame.as_ptr().cast_mut().cast::<usize>().wrapping_add(position)
    }

    /// The array that an address, lengths and strides describe.
    ///
    /// # Safety
    /// They must describe initialised elements of this dtype.
    pub unsafe fn array(&self, description: &[usize], dtype: DType) -> Result<(Array, Owner)> {
        let (address, (shape, strides)) = (description[0], description[1..].split_at(description.len() / 2));
        if shape.contains(&0) {
            return Ok((Array::zeros(shape, dtype)?, Owner::Lent));
        }
        let own =
            self.buffers.iter().enumerate().filter_map(|(at, buffer)| Some((buffer.as_ref()?, Owner::Buffer(at))));
        let lent =
            self.lent.iter().chain(self.constants.iter().map(|constant| &constant.0)).map(|array| (array, Owner::Lent));
        let passing = [self.frame].into_iter().chain(&*self.records).map(|array| (array, Owner::Passing));
        let found = own.chain(lent).chain(passing).find(|(array, _)| array.holds(address));
        let (whole, owner) = found.ok_or_else(|| error!("internal error: compiled code has lost an array"))?;
        let strides: SmallVec<[isize; 4]> = strides.iter().map(|&stride| stride as isize).collect();
        // SAFETY: passed on from the caller.
        Ok((unsafe { whole.reinterpreted(address, shape, &strides, dtype) }, owner))
    }
}

/// # Safety
/// `state` must be that of the running code, and `words` must be the `count` words that the routine was made to take.
pub unsafe extern "C" fn enter(state: &mut State, routine: usize, words: *const usize, count: usize) -> usize {
    // SAFETY: passed on from the caller.
    let (routines, words) = (state.routines, unsafe { std::slice::from_raw_parts(words, count) });
    // A panic cannot unwind through machine code. The interpreter will meet it again.
    catch_unwind(AssertUnwindSafe(|| (routines[routine].0)(state, words))).unwrap_or(false).into()
}

fn pointer(address: usize) -> *mut u8 {
    std::ptr::with_exposed_provenance_mut(address)
}

fn operands(count: usize, addresses: &[usize]) -> Operands {
    let inputs = std::array::from_fn(|at| pointer(addresses.get(at + 1).copied().unwrap_or(0)).cast_const());
    Operands { output: pointer(addresses[0]), inputs, count }
}

/// Takes the addresses of the result and of the operands.
pub fn one_element(routine: &'static Loop) -> Routine {
    // SAFETY: each address has one element.
    Routine::new(|_, words| unsafe { routine.run_scalar(&operands(1, words)) }.is_ok())
}

/// Takes a count, and then the same.
pub fn elements(routine: &'static Loop) -> Routine {
    // SAFETY: each address has that many elements, and the result lies apart.
    Routine::new(|_, words| unsafe { routine.run(&operands(words[0], &words[1..])) }.is_ok())
}

pub fn product(plan: SmallProduct) -> Routine {
    Routine::new(move |_, words| {
        // SAFETY: the plan was made for these operands.
        unsafe { plan.run([pointer(words[0]), pointer(words[1])].map(<*mut u8>::cast_const), pointer(words[2])) };
        true
    })
}

pub fn reduction(plan: SmallReduction) -> Routine {
    // SAFETY: the plan was made for this operand.
    Routine::new(move |_, words| unsafe { plan.run(pointer(words[0]), pointer(words[1])) })
}

pub fn scan(plan: SmallScan) -> Routine {
    // SAFETY: the plan was made for this operand, and the result has its own room.
    Routine::new(move |_, words| unsafe { plan.run(pointer(words[0]), pointer(words[1])) })
}

pub fn tiled(plan: Tiled) -> Routine {
    Routine::new(move |_, words| {
        // SAFETY: the plan was made for these arrays.
        unsafe { plan.run(words) };
        true
    })
}

pub fn shortcut(shortcut: Shortcut) -> Routine {
    // SAFETY: the words are the addresses of the operation's row-major inputs, and of its results' own slots.
    Routine::new(move |_, words| unsafe {
        shortcut.run(std::slice::from_raw_parts(words.as_ptr().cast(), words.len()))
    })
}

/// Takes the target, the source and the count.
pub fn copy_bytes() -> Routine {
    Routine::new(|_, words| {
        // SAFETY: they are two slots, each of that size at least.
        unsafe { pointer(words[0]).copy_from_nonoverlapping(pointer(words[1]), words[2]) };
        true
    })
}

/// Takes the bytes that the slot at this word must hold, and how many of its first must stay.
pub fn grow(word: usize, factor: usize) -> Routine {
    Routine::new(move |state, words| {
        let (needed, kept, place) = (words[0], words[1], state.word(word));
        // SAFETY: it becomes the slot's buffer.
        let Ok(larger) = (unsafe { bytes(needed.saturating_mul(factor)).or_else(|_| bytes(needed)) }) else {
            return false;
        };
        // SAFETY: the words are the slot's address and size, and both buffers hold what is kept.
        let old_end = unsafe {
            let old = place.replace(larger.as_ptr().expose_provenance());
            larger.as_ptr().cast_mut().copy_from_nonoverlapping(pointer(old), kept);
            old + place.add(1).replace(larger.room())
        };
        let own = state.buffers.iter_mut().flatten().find(|buffer| end_of(buffer) == old_end);
        state.outgrown = Some(std::mem::replace(own.expect("a slot that is written has a buffer"), larger));
        true
    })
}

fn end_of(buffer: &Array) -> usize {
    buffer.as_ptr().expose_provenance() + buffer.room()
}

/// Moves on to a chunk with room for a record of this size. One that an earlier pass has left is used again.
pub fn more_records(size: usize) -> Routine {
    Routine::new(move |state, _| {
        // SAFETY: every frame has this word.
        let end = unsafe { state.word(word::RECORDS_END).read() };
        let next = state.records.iter().position(|chunk| end_of(chunk) == end).map_or(0, |at| at + 1);
        if state.records.get(next).is_none_or(|chunk| chunk.room() < size) {
            // SAFETY: it is for the code's records.
            let Ok(chunk) = (unsafe { bytes((CHUNK_BYTES[0] << next.min(20)).min(CHUNK_BYTES[1]).max(size)) }) else {
                return false;
            };
            state.records.insert(next, chunk);
        }
        // SAFETY: as above.
        unsafe {
            state.word(word::RECORDS).write(state.records[next].as_ptr().expose_provenance());
            state.word(word::RECORDS_END).write(end_of(&state.records[next]));
        }
        true
    })
}

/// The address, the lengths and the strides that come first among `words`, which it takes from them.
fn described<'w>(words: &mut &'w [usize], rank: usize) -> (*mut u8, &'w [usize], &'w [isize]) {
    let description = words.split_off(..=2 * rank).unwrap_or_default();
    (pointer(description[0]), &description[1..=rank], bytemuck::cast_slice(&description[rank + 1..]))
}

/// A product that is planned each time, since its lengths vary. It takes the words of the routine for when it is large.
pub fn product_if_small(dtype: DType, labels: [Labels; 2], output: Labels, otherwise: Routine) -> Routine {
    Routine::new(move |state, words| {
        let mut rest = words;
        let [a, b] = labels.each_ref().map(|own| described(&mut rest, own.len()));
        let Some(plan) = SmallProduct::plan(dtype, [(a.1, a.2, &labels[0]), (b.1, b.2, &labels[1])], &output) else {
            return (otherwise.0)(state, words);
        };
        // SAFETY: the plan is for these operands, and the room for the result is described after them.
        unsafe { plan.run([a.0, b.0].map(<*mut u8>::cast_const), pointer(rest[0])) };
        true
    })
}

/// The same for a reduction.
pub fn reduction_if_small(reducer: Reducer, operand: &Type, axes: Shape, otherwise: Routine) -> Routine {
    let (dtype, rank) = (operand.dtype, operand.shape.len());
    Routine::new(move |state, words| {
        let mut rest = words;
        let (address, shape, strides) = described(&mut rest, rank);
        match SmallReduction::plan(reducer, dtype, shape, strides, &axes) {
            // SAFETY: as above.
            Some(plan) => unsafe { plan.run(address, pointer(rest[0])) },
            None => (otherwise.0)(state, words),
        }
    })
}

type OnArrays = dyn Fn(&[Array]) -> Result<Array> + Send + Sync;

pub enum Operation {
    Plain(Box<OnArrays>),
    /// The opaque operation at this position among the calls.
    Call(usize),
}

/// Takes a description of each operand and of each result's room, whose dtypes and ranks are `kinds`.
pub fn in_engine(operation: Operation, kinds: Vec<(DType, usize)>, operands: usize) -> Routine {
    let run = move |state: &State, mut words: &[usize]| -> Result<bool> {
        let mut descriptions =
            kinds.iter().map(|&(dtype, rank)| (words.split_off(..=2 * rank).unwrap_or_default(), dtype));
        let operand = |(description, dtype)| {
            // SAFETY: the description is of an operand.
            let (array, owner) = unsafe { state.array(description, dtype)? };
            // An opaque operation may keep its operand, or remember something of it, and a slot will change.
            if owner != Owner::Lent && matches!(operation, Operation::Call(_)) { array.copy() } else { Ok(array) }
        };
        let arrays: SmallVec<[Array; 3]> = descriptions.by_ref().take(operands).map(operand).collect::<Result<_>>()?;
        let results: SmallVec<[Array; 2]> = match &operation {
            Operation::Plain(run) => [run(&arrays)?].into_iter().collect(),
            &Operation::Call(position) => {
                let (op, results) = (&state.calls[position], state.calls[position].run(&arrays)?);
                if op.has_warned() {
                    return Ok(false);
                }
                results.into()
            }
        };
        for (result, (room, dtype)) in results.iter().zip(descriptions) {
            let result = result.contiguous()?;
            let is_expected = result.dtype() == dtype && *result.shape() == room[1..=room.len() / 2];
            let Some(bytes) = result.as_bytes().filter(|_| is_expected) else { return Ok(false) };
            // SAFETY: the room is row-major, and has the result's type.
            unsafe { pointer(room[0]).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        }
        Ok(true)
    };
    Routine::new(move |state, words| {
        run(state, words).inspect_err(|_| sumac_engine::discard_pending()).unwrap_or(false)
    })
}
