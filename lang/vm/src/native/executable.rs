//! Compiling a function with Cranelift, and calling the result.

use std::sync::LazyLock;
use std::sync::atomic::AtomicBool;

use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::ir::{AbiParam, Function, Signature, types};
use cranelift_codegen::isa::OwnedTargetIsa;
use cranelift_codegen::settings::{self, Configurable};
use memmap2::{Mmap, MmapMut};
use sumac_array::interrupt::Flag;

/// This processor, if it is x86-64. Other kinds need their instruction cache flushed, and have not been tested.
pub static TARGET: LazyLock<Option<OwnedTargetIsa>> = LazyLock::new(|| {
    let mut flags = settings::builder();
    flags.set("opt_level", "speed").ok()?;
    flags.set("enable_verifier", if cfg!(debug_assertions) { "true" } else { "false" }).ok()?;
    // A recursive function reads the stack pointer, which Cranelift allows only with frame pointers.
    flags.set("preserve_frame_pointers", "true").ok()?;
    let target = cranelift_native::builder().ok().filter(|_| cfg!(target_arch = "x86_64"))?;
    target.finish(settings::Flags::new(flags)).ok()
});

/// Takes the input words, the output words and the interrupt flag, and gives the number of an exit.
type Entry = unsafe extern "C" fn(*const u64, *mut u64, *const AtomicBool) -> usize;

/// That of a C function from words to a word.
pub fn signature(target: &OwnedTargetIsa, parameters: usize) -> Signature {
    let word = AbiParam::new(types::I64);
    Signature { params: vec![word; parameters], returns: vec![word], call_conv: target.default_call_conv() }
}

pub struct Executable(Mmap);

impl Executable {
    /// `function` must have the signature of an [`Entry`]. Gives nothing where the system forbids executable memory.
    pub fn new(target: &OwnedTargetIsa, function: Function) -> Option<Executable> {
        let mut context = cranelift_codegen::Context::for_function(function);
        let code = context.compile(&**target, &mut ControlPlane::default());
        debug_assert!(code.is_ok(), "a loop was translated wrongly: {:?}", code.as_ref().err());
        // On old processors Cranelift calls out for some operations, and there is no linker here to resolve that.
        let bytes = code.ok().filter(|code| code.buffer.relocs().is_empty())?.code_buffer();
        let mut memory = MmapMut::map_anon(bytes.len()).ok()?;
        memory.copy_from_slice(bytes);
        memory.make_exec().ok().map(Executable)
    }

    pub fn address(&self) -> usize {
        self.0.as_ptr().expose_provenance()
    }

    /// # Safety
    /// The words must be as many as the function expects, and the addresses among them valid for what it does there.
    pub unsafe fn call(&self, inputs: &[u64], outputs: &mut [u64], interrupt: &Flag) -> usize {
        // SAFETY: the memory holds a function of this type, and the caller vouches for its arguments.
        unsafe {
            let entry = std::mem::transmute::<*const u8, Entry>(self.0.as_ptr());
            entry(inputs.as_ptr(), outputs.as_mut_ptr(), &raw const *interrupt.atomic())
        }
    }
}
