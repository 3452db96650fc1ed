//! Frames on the stack, and unchecked access to their registers.

use std::hint::cold_path;
use std::marker::PhantomData;
use std::mem::{ManuallyDrop, MaybeUninit};

use sumac_runtime::Value;

use super::{Frame, Machine};
use crate::bytecode::{Instr, Proto, Reg, last};

/// A frame's registers, read without bounds checks: see [`Machine::registers`]. It borrows as a `&mut [Value]` does.
pub struct Registers<'a>(*mut Value, PhantomData<&'a mut Value>);

/// All of a frame's registers but one, which is being written.
#[derive(Clone, Copy)]
pub struct Others<'a> {
    first: *const Value,
    without: Reg,
    frame: PhantomData<&'a Value>,
}

impl<'a> Others<'a> {
    #[inline(always)]
    pub fn get(self, reg: Reg) -> Option<&'a Value> {
        // SAFETY: the register exists, and is not the one that is being written.
        (reg != self.without).then(|| unsafe { &*self.first.add(reg as usize) })
    }
}

impl Registers<'_> {
    /// To pass on by value, which unlike a reference can stay in a register of the processor.
    #[inline(always)]
    pub fn lend(&mut self) -> Registers<'_> {
        Registers(self.0, PhantomData)
    }

    #[inline(always)]
    pub fn get(&self, reg: Reg) -> &Value {
        // SAFETY: whoever made `self` vouches that the register exists, and that nothing else writes it.
        unsafe { &*self.0.add(reg as usize) }
    }

    #[inline(always)]
    pub fn get_mut(&mut self, reg: Reg) -> &mut Value {
        self.split(reg).0
    }

    /// One register to write, and the others to read.
    #[inline(always)]
    pub fn split(&mut self, reg: Reg) -> (&mut Value, Others<'_>) {
        // SAFETY: as for `get`; `self` is borrowed exclusively, and the others leave this register out.
        (unsafe { &mut *self.0.add(reg as usize) }, Others { first: self.0, without: reg, frame: PhantomData })
    }

    #[inline(always)]
    pub fn set(&mut self, reg: Reg, value: Value) {
        put(self.get_mut(reg), value);
    }

    /// Gives an instruction its result, and lets go of its operand `b` if that was its last use.
    #[inline(always)]
    pub fn finish(&mut self, instr: &Instr, value: Value) {
        let words = into_words(value);
        if instr.last & last::B != 0 {
            clear(self.get_mut(instr.b));
        }
        overwrite(self.get_mut(instr.a), words);
    }

    /// Sets a register to a value that something else holds too.
    #[inline(always)]
    pub fn share(&mut self, reg: Reg, value: &Value) {
        overwrite(self.get_mut(reg), shared_words(value));
    }

    /// Sets a register to another, which is emptied if this is its last use.
    #[inline(always)]
    pub fn transfer(&mut self, reg: Reg, source: Reg, is_last: bool) {
        let words = taken_words(self.get_mut(source), is_last);
        overwrite(self.get_mut(reg), words);
    }

    /// The same from a register of another frame.
    #[inline(always)]
    pub fn receive(&mut self, reg: Reg, source: &mut Value, is_last: bool) {
        overwrite(self.get_mut(reg), taken_words(source, is_last));
    }
}

/// A value's sixteen bytes: the tag with any small payload, and any large payload.
///
/// The compiler would build a value in parts and copy it whole, but a processor cannot forward several narrow stores
/// to one wide load, and that stall costs more than the rest of an instruction. So the fast paths move two words.
/// They own the value.
struct Words([MaybeUninit<u64>; 2]);

/// # Safety
/// The caller must give up `value`, or a clone of it, without dropping it.
#[inline(always)]
unsafe fn words(value: &Value) -> Words {
    let first = std::ptr::from_ref(value).cast::<MaybeUninit<u64>>();
    // SAFETY: a value is two aligned words. Volatile reads keep them from being merged into one.
    Words(unsafe { [first.read_volatile(), first.add(1).read_volatile()] })
}

/// The words of a clone, which are the value's own: cloning only ever counts a reference.
#[inline(always)]
fn shared_words(value: &Value) -> Words {
    match value {
        Value::Function(function) => std::mem::forget(function.clone()),
        Value::Tensor(tensor) => std::mem::forget(tensor.clone()),
        _ if value.owns_memory() => std::mem::forget(value.clone()),
        _ => {}
    }
    // SAFETY: a clone has been forgotten, unless the value owns nothing.
    unsafe { words(value) }
}

/// The words of a register's value, which leaves the register on its last use.
#[inline(always)]
fn taken_words(source: &mut Value, is_last: bool) -> Words {
    if !is_last {
        return shared_words(source);
    }
    // SAFETY: the value is forgotten next, unless it owns nothing.
    let words = unsafe { words(source) };
    if source.owns_memory() {
        std::mem::forget(source.take());
    }
    words
}

#[inline(always)]
fn overwrite(slot: &mut Value, Words(words): Words) {
    if slot.owns_memory() {
        cold_path();
        clear(slot);
    }
    let first = std::ptr::from_mut(slot).cast::<MaybeUninit<u64>>();
    // SAFETY: the words make a valid value, and the old one owns nothing.
    unsafe {
        first.write_volatile(words[0]);
        first.add(1).write_volatile(words[1]);
    }
}

/// The tag of a variant.
const fn tag(value: Value) -> u8 {
    // SAFETY: `Value` is `repr(u8)`, so its first byte is its tag.
    let tag = unsafe { *std::ptr::from_ref(&value).cast::<u8>() };
    std::mem::forget(value);
    tag
}

/// `*slot = value`.
#[inline(always)]
pub fn put(slot: &mut Value, value: Value) {
    overwrite(slot, into_words(value));
}

#[inline(always)]
fn into_words(value: Value) -> Words {
    // Under `repr(u8)` each variant is laid out as a C struct: the tag, then the bool, then the aligned payload.
    let made = |tag: u8, flag: bool, payload: u64| {
        Words([MaybeUninit::new(u64::from_le(u64::from(tag) | u64::from(flag) << 8)), MaybeUninit::new(payload)])
    };
    let value = ManuallyDrop::new(value);
    match *value {
        Value::Int(weak, number) => made(const { tag(Value::Int(false, 0)) }, weak, number as u64),
        Value::Float(weak, number) => made(const { tag(Value::Float(false, 0.0)) }, weak, number.to_bits()),
        Value::Bool(truth) => made(const { tag(Value::Bool(false)) }, truth, 0),
        // SAFETY: the value is never dropped.
        _ => unsafe { words(&value) },
    }
}

#[inline(never)]
pub fn clear(slot: &mut Value) {
    *slot = Value::Unset;
}

impl Machine<'_> {
    /// # Safety
    /// The result must be used only with registers that `flow::is_well_formed` has checked for this frame, and only
    /// until anything else writes the frame or moves the stack.
    #[inline(always)]
    pub(super) unsafe fn registers<'a>(&mut self, frame: Frame) -> Registers<'a> {
        debug_assert!(frame.registers().end <= self.vm.stack.len());
        // Not through a slice, which would borrow the other frames too.
        Registers(self.vm.stack.as_mut_ptr().wrapping_add(frame.base), PhantomData)
    }

    #[inline(always)]
    pub(super) fn push_frame<'p>(&mut self, proto: &'p Proto) -> Frame<'p> {
        let (stack, template) = (&mut self.vm.stack, &proto.template);
        let base = stack.len();
        stack.reserve(template.len());
        // SAFETY: there is room, and a template's values own nothing, so their bits can be copied.
        unsafe {
            stack.as_mut_ptr().add(base).copy_from_nonoverlapping(template.as_ptr(), template.len());
            stack.set_len(base + template.len());
        }
        Frame { proto, base }
    }

    #[inline(always)]
    pub(super) fn pop_frame(&mut self, frame: Frame) {
        for slot in &mut self.vm.stack[frame.base..] {
            if slot.owns_memory() {
                clear(slot);
            }
        }
        // SAFETY: the length only shrinks, and the values left behind own nothing.
        unsafe { self.vm.stack.set_len(frame.base) };
    }
}
