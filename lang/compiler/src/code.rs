//! Executable memory, Cranelift, and a bounded memory of what has been compiled.
//!
//! Code is found by all that went into it, so a hit only ever saves time.

use std::cell::RefCell;
use std::sync::{Arc, LazyLock};

use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::ir::Function;
use cranelift_codegen::ir::function::FunctionStencil;
use cranelift_codegen::isa::OwnedTargetIsa;
use cranelift_codegen::settings::{self, Configurable};
use memmap2::{Mmap, MmapMut};
use rustc_hash::FxHashMap;
use sumac_array::{Result, error};

/// When what is remembered has this many instructions in all, it is forgotten.
const MOST_REMEMBERED: usize = 100_000;
/// What a piece of code counts as at least, since it takes a page.
const LEAST_COUNTED: usize = 200;

pub static TARGET: LazyLock<Option<OwnedTargetIsa>> = LazyLock::new(|| {
    let mut flags = settings::builder();
    flags.set("opt_level", "speed").ok()?;
    flags.set("enable_verifier", if cfg!(debug_assertions) { "true" } else { "false" }).ok()?;
    // A recursive function reads the stack pointer, which Cranelift allows only with frame pointers.
    flags.set("preserve_frame_pointers", "true").ok()?;
    flags.set("enable_probestack", "true").and(flags.set("probestack_strategy", "inline")).ok()?;
    let target = cranelift_native::builder().ok()?;
    target.finish(settings::Flags::new(flags)).ok()
});

#[derive(PartialEq)]
pub enum Policy {
    Never,
    WhenHot,
    Always,
}

/// When to compile.
pub static POLICY: LazyLock<Policy> = LazyLock::new(|| match std::env::var("SUMAC_NATIVE").as_deref() {
    _ if !cfg!(any(target_arch = "x86_64", target_arch = "aarch64")) => Policy::Never,
    Ok("never") => Policy::Never,
    Ok("always") => Policy::Always,
    _ => Policy::WhenHot,
});

/// Machine code, which keeps alive the code that it calls.
pub struct Code {
    memory: Mmap,
    _callees: Vec<Arc<Code>>,
}

#[derive(Default)]
struct Remembered {
    functions: FxHashMap<Stencil, Arc<Code>>,
    loops: FxHashMap<Vec<u8>, Arc<Code>>,
    size: usize,
}

thread_local! {
    static REMEMBERED: RefCell<Remembered> = RefCell::default();
}

fn remember(size: usize, insert: impl FnOnce(&mut Remembered)) {
    REMEMBERED.with_borrow_mut(|remembered| {
        if remembered.size > MOST_REMEMBERED {
            *remembered = Remembered::default();
        }
        remembered.size += size.max(LEAST_COUNTED);
        insert(remembered);
    });
}

#[derive(PartialEq, Hash)]
struct Stencil(FunctionStencil);

/// Cranelift compares the floats in a function by their bits.
impl Eq for Stencil {}

impl Code {
    fn new(bytes: &[u8], callees: Vec<Arc<Code>>) -> Result<Arc<Code>> {
        let refused = |_| error!("the system gives no executable memory");
        let mut memory = MmapMut::map_anon(bytes.len()).map_err(refused)?;
        memory.copy_from_slice(bytes);
        let memory = memory.make_exec().map_err(refused)?;
        sumac_system::memory::publish_code(&memory);
        Ok(Arc::new(Code { memory, _callees: callees }))
    }

    pub fn assembled(bytes: Vec<u8>) -> Result<Arc<Code>> {
        if let Some(known) = REMEMBERED.with_borrow(|remembered| remembered.loops.get(&bytes).cloned()) {
            return Ok(known);
        }
        let code = Code::new(&bytes, Vec::new())?;
        remember(0, |remembered| _ = remembered.loops.insert(bytes, code.clone()));
        Ok(code)
    }

    /// `callees` is the code whose addresses the function holds.
    pub fn compiled(target: &OwnedTargetIsa, function: Function, callees: Vec<Arc<Code>>) -> Result<Arc<Code>> {
        let key = Stencil(function.stencil.clone());
        if let Some(known) = REMEMBERED.with_borrow(|remembered| remembered.functions.get(&key).cloned()) {
            return Ok(known);
        }
        let mut context = cranelift_codegen::Context::for_function(function);
        let compiled = context.compile(&**target, &mut ControlPlane::default());
        debug_assert!(compiled.is_ok(), "a program was emitted wrongly: {:?}", compiled.as_ref().err());
        // On old processors Cranelift calls out for some operations, and there is no linker here to resolve that.
        let compiled = compiled.ok().filter(|compiled| compiled.buffer.relocs().is_empty());
        let code =
            Code::new(compiled.ok_or_else(|| error!("this processor lacks an instruction"))?.code_buffer(), callees)?;
        remember(key.0.dfg.num_insts(), |remembered| _ = remembered.functions.insert(key, code.clone()));
        Ok(code)
    }

    pub fn address(&self) -> usize {
        self.memory.as_ptr().expose_provenance()
    }
}
