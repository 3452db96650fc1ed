//! Machine code for hot loops and recursive functions over scalars and single elements.
//!
//! A loop that has run long enough is translated for the types that its registers then hold. The code has no errors of
//! its own: at an overflow, an index out of range or an instruction that it lacks, it writes its registers back and
//! leaves that instruction to the interpreter. So nothing but the time depends on whether a loop was compiled.

mod calls;
mod elements;
mod executable;
mod inputs;
mod instructions;
mod numbers;
mod recursion;
mod translate;

use std::cell::{Cell, RefCell};
use std::sync::LazyLock;

use smallvec::{SmallVec, smallvec};
use sumac_array::interrupt::Flag;
use sumac_runtime::Value;

use self::executable::Executable;
use self::inputs::Input;
use self::numbers::Kind;
pub use self::recursion::Call;
use self::recursion::Recursion;
use crate::bytecode::{Op, Proto, ProtoKind, Reg};

/// The passes after which a loop is compiled. Interpreting them takes about as long as compiling does.
static HOT: LazyLock<u32> = LazyLock::new(|| match std::env::var("SUMAC_NATIVE").as_deref() {
    Ok("never") => NEVER,
    Ok("always") => 1,
    _ => 20_000,
});
const NEVER: u32 = u32::MAX;
/// How often one loop is translated, for other types or because more of it has become known.
const MOST_TRANSLATIONS: u32 = 6;
/// A run of fewer passes does not repay the cost of entering and leaving.
const FEWEST_PASSES: i64 = 4;
/// How many instructions' worth of passes run before the interpreter gets to look at the interrupt flag and the clock.
const FUEL: i64 = 1 << 21;

/// What is known of the loops of one function or statement. The function's calls count as one more loop, whose
/// backward jump is its last instruction.
#[derive(Default)]
pub struct Loops {
    /// By the position of a loop's backward jump: the passes to interpret before machine code is tried.
    waits: Vec<Cell<u32>>,
    records: RefCell<Vec<Record>>,
}

struct Record {
    /// Of the backward jump.
    pc: usize,
    versions: Vec<Compiled>,
    translations: u32,
    /// The last wait. It doubles with each try that gains nothing.
    patience: u32,
    /// Whether translating the loop now might give better code than any version has.
    is_outdated: bool,
}

/// One loop or function, for one set of types.
struct Compiled {
    code: Executable,
    inputs: Vec<Input>,
    exits: Vec<Exit>,
    /// How many words the code may write.
    outputs: usize,
    recursion: Option<Recursion>,
}

/// A place where the interpreter takes over.
struct Exit {
    pc: usize,
    /// The registers to which the code has written a word each.
    numbers: Vec<(Reg, Kind)>,
    /// The registers that now hold an input.
    inputs: Vec<(Reg, usize)>,
    /// Whether the instruction was left out only because it had not run yet.
    is_provisional: bool,
}

/// The running frame.
pub struct Context<'a> {
    pub proto: &'a Proto,
    pub registers: &'a mut [Value],
    /// For a statement, whether it has assigned the top-level name of each register.
    pub written: &'a [bool],
    pub interrupt: &'a Flag,
    /// Set at the start of a function.
    pub call: Option<Call<'a>>,
}

/// Where the interpreter goes on, and how many instructions' worth of passes it was spared. Past the last instruction,
/// the function has returned, and its result is in the spare register.
pub struct Resumed {
    pub pc: usize,
    pub work: i64,
}

impl Loops {
    pub fn new(proto: &Proto) -> Loops {
        let may_recur = proto.kind == ProtoKind::Function && proto.code.iter().any(|instr| instr.op == Op::Call);
        let exits = proto.loops.iter().map(|extent| extent.exit).chain(may_recur.then_some(proto.code.len()));
        let length = exits.max().filter(|_| *HOT != NEVER).unwrap_or(0);
        Loops { waits: vec![Cell::new(*HOT); length], records: RefCell::default() }
    }

    /// Counts a pass of the loop whose backward jump is at `pc`, and gives whether to call [`run`] now.
    #[inline(always)]
    pub fn is_due(&self, pc: usize) -> bool {
        let Some(wait) = self.waits.get(pc) else { return false };
        let before = wait.get();
        wait.set(before.saturating_sub(1));
        before == 0
    }
}

/// Runs as much as it can of the loop whose backward jump, at `pc`, is the next instruction; or of the call.
#[inline(never)]
pub fn run(mut context: Context, pc: usize) -> Resumed {
    let loops = &context.proto.native;
    let mut records = loops.records.borrow_mut();
    let position = records.iter().position(|record| record.pc == pc).unwrap_or_else(|| {
        records.push(Record { pc, versions: Vec::new(), translations: 0, patience: *HOT, is_outdated: true });
        records.len() - 1
    });
    let record = &mut records[position];
    let extent = context.proto.loops.iter().find(|extent| extent.exit == pc + 1);
    let region = extent.map_or(0, |extent| extent.head)..pc + 1;
    if record.is_outdated && record.patience >= *HOT && record.translations < MOST_TRANSLATIONS {
        record.translations += 1;
        record.versions.extend(match context.call {
            Some(call) => recursion::compile(&context, call),
            None => translate::compile_loop(&context, region.clone()),
        });
    }
    let outcome = record.versions.iter().rev().find_map(|version| version.enter(&mut context));
    let gained = outcome.is_some_and(|(_, work)| work >= FEWEST_PASSES * region.len() as i64);
    record.is_outdated = outcome.is_none_or(|(exit, _)| exit.is_provisional);
    record.patience = if gained { 0 } else { record.patience.saturating_mul(2).clamp(1, *HOT) };
    loops.waits[pc].set(record.patience);
    outcome.map_or(Resumed { pc, work: 0 }, |(exit, work)| Resumed { pc: exit.pc, work })
}

impl Compiled {
    /// Runs the code if the frame has its types. Gives the exit that it took, and the fuel that it used.
    fn enter(&self, context: &mut Context) -> Option<(&Exit, i64)> {
        let (values, words) = inputs::gather(&self.inputs, context.registers)?;
        let mut outputs: SmallVec<[u64; 24]> = smallvec![0; self.outputs];
        if let Some(recursion) = &self.recursion {
            recursion.prepare(context, &values, self.code.address(), &mut outputs)?;
        }
        // SAFETY: the words describe inputs of the kinds that the code was made for, and `values` keeps their arrays
        // alive. The code checks every index, and writes only to arrays that nothing shared when they were gathered.
        let exit = &self.exits[unsafe { self.code.call(&words, &mut outputs, context.interrupt) }];
        for (&(reg, kind), &word) in exit.numbers.iter().zip(&outputs[1..]) {
            context.registers[reg as usize] = kind.value(word);
        }
        for &(reg, input) in &exit.inputs {
            context.registers[reg as usize] = values[input].clone();
        }
        Some((exit, FUEL - outputs[0] as i64))
    }
}
