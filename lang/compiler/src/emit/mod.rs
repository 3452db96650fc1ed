//! Writes a [`Unit`] as a Cranelift function.
//!
//! The function takes the address of its frame, an array of words that holds the inputs, the addresses of its buffers,
//! the operands of routines and the values of exits. It gives the position of the exit that it took.

mod arrays;
mod flow;
mod loops;
mod numbers;
mod products;
mod slots;
mod values;
mod vectors;

use std::rc::Rc;
use std::sync::Arc;

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{self, AbiParam, InstBuilder, MemFlagsData, Signature, types};
use cranelift_codegen::isa::OwnedTargetIsa;
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use rustc_hash::FxHashMap;
use sumac_array::{Array, DType, Result, error};
use sumac_graph::{Opaque, Type};

use self::values::{Count, Held, Memory};
use crate::code::{Code, TARGET};
use crate::executable::Input;
use crate::ir::{Op, Statement, Unit, Var, Vars};
use crate::passes::Storage;
use crate::routines::{self, Routine};

/// The first words of every frame.
pub mod word {
    /// The address of the [`crate::routines::State`].
    pub const STATE: usize = 0;
    /// The address of the interrupt flag.
    pub const INTERRUPT: usize = 1;
    /// Where the next record goes, and where the room for records ends.
    pub const RECORDS: usize = 2;
    pub const RECORDS_END: usize = 3;
    pub const STACK_FLOOR: usize = 4;
    /// How many passes of an outermost loop have ended.
    pub const PASSES: usize = 5;
    pub const COUNT: usize = 6;
}

/// A buffer that the code owns. Slots of one size may trade their buffers.
pub struct Slot {
    /// The word that holds its address. The next holds the bytes from there to the buffer's end.
    pub word: usize,
    /// `None` if it grows.
    pub bytes: Option<usize>,
    /// One that grows keeps to one dtype, since its address may move on by any number of elements.
    dtype: DType,
    /// The input that it starts with, and whether the code writes to that.
    pub input: Option<(usize, bool)>,
}

/// Where an exit leaves one value.
pub struct Output {
    pub ty: Type,
    pub word: usize,
    /// Whether the words are its elements. Otherwise they are its address, its lengths and its strides.
    pub is_inline: bool,
}

/// All that the code expects of its frame.
#[derive(Default)]
pub struct Layout {
    pub words: usize,
    /// For each input: its type, and the word of its value or its address.
    pub inputs: Vec<(Type, usize)>,
    pub constants: Vec<(Array, usize)>,
    pub slots: Vec<Slot>,
    pub routines: Vec<Routine>,
    /// Whether it may put a strided matrix in row-major order, where the interpreter would leave it.
    pub reorders: bool,
    /// Whether it computes a large array in a way that is slower than the engine's.
    pub is_unsuited: bool,
    /// For each exit: its number and its values.
    pub exits: Vec<(Option<usize>, Vec<Output>)>,
}

/// What the functions of one unit share.
struct Common<'a> {
    unit: &'a Unit,
    storage: &'a Storage,
    target: &'a OwnedTargetIsa,
    layout: Layout,
    calls: Vec<Rc<dyn Opaque>>,
    /// The word of each constant's address.
    constants: FxHashMap<Var, usize>,
}

struct Emitter<'e, 'a> {
    builder: FunctionBuilder<'e>,
    common: &'e mut Common<'a>,
    unit: &'a Unit,
    storage: &'a Storage,
    frame: ir::Value,
    held: Vec<Option<Held>>,
    callees: Vec<Arc<Code>>,
    /// The block of each exit that is used.
    exits: FxHashMap<usize, ir::Block>,
    /// The exit of the statement being emitted.
    exit: Option<usize>,
    /// For each slot, the last variable that was put in it on the way here.
    owners: Vec<Option<Var>>,
    /// For each view, the variable that it was taken from.
    parents: FxHashMap<Var, Var>,
    /// The variables, and the slots of temporaries, that the statement being emitted must not overwrite.
    busy: Vars,
    pinned: Vec<usize>,
    loops: usize,
    procedure: Option<flow::Procedure>,
}

type Emitted = (Arc<Code>, Layout, Vec<Rc<dyn Opaque>>);

pub fn emit(unit: &Unit, storage: &Storage, inputs: &[Input]) -> Result<Emitted> {
    let target = TARGET.as_ref().ok_or_else(|| error!("there is no code generator for this processor"))?;
    let layout = Layout { words: word::COUNT, ..Layout::default() };
    let mut common = Common { unit, storage, target, layout, calls: Vec::new(), constants: FxHashMap::default() };
    let code = common.function(&[], |emitter, _| {
        for (position, (&var, input)) in unit.body.params.iter().zip(inputs).enumerate() {
            emitter.input(position, var, input);
        }
        emitter.block(&unit.body, &mut flow::Target::None)?;
        emitter.fill_exits()
    })?;
    Ok((code, common.layout, common.calls))
}

fn signature(target: &OwnedTargetIsa, params: &[ir::Type], result: Option<ir::Type>) -> Signature {
    let described = |&ty: &ir::Type| AbiParam::new(ty);
    let returns = result.iter().map(described).collect();
    Signature { params: params.iter().map(described).collect(), returns, call_conv: target.default_call_conv() }
}

impl<'a> Common<'a> {
    /// Compiles a function from the frame and more `params` to a word.
    fn function(
        &mut self,
        params: &[ir::Type],
        body: impl FnOnce(&mut Emitter<'_, 'a>, &[ir::Value]) -> Result<()>,
    ) -> Result<Arc<Code>> {
        let (unit, storage, target) = (self.unit, self.storage, self.target);
        let signature = signature(target, &[&[types::I64], params].concat(), Some(types::I64));
        let mut function = ir::Function::with_name_signature(Default::default(), signature);
        let mut scratch = FunctionBuilderContext::new();
        let mut builder = FunctionBuilder::new(&mut function, &mut scratch);
        let entry = builder.create_block();
        builder.append_block_params_for_function_params(entry);
        builder.switch_to_block(entry);
        let params = builder.block_params(entry).to_vec();
        let mut emitter = Emitter {
            builder,
            common: self,
            unit,
            storage,
            frame: params[0],
            held: vec![None; unit.types.len()],
            callees: Vec::new(),
            exits: FxHashMap::default(),
            exit: None,
            owners: Vec::new(),
            parents: FxHashMap::default(),
            busy: Vars::default(),
            pinned: Vec::new(),
            loops: 0,
            procedure: None,
        };
        body(&mut emitter, &params[1..])?;
        let Emitter { mut builder, callees, .. } = emitter;
        builder.seal_all_blocks();
        builder.finalize(target.frontend_config());
        Code::compiled(target, function, callees)
    }
}

impl Emitter<'_, '_> {
    /// Sets aside words of the frame, and gives the first.
    fn words(&mut self, count: usize) -> usize {
        self.common.layout.words += count;
        self.common.layout.words - count
    }

    fn integer(&mut self, value: i64) -> ir::Value {
        self.builder.ins().iconst(types::I64, value)
    }

    fn offset(&mut self, address: ir::Value, bytes: i64) -> ir::Value {
        let distance = self.integer(bytes);
        if bytes == 0 { address } else { self.builder.ins().iadd(address, distance) }
    }

    fn load_word(&mut self, word: usize) -> ir::Value {
        self.builder.ins().load(types::I64, MemFlagsData::trusted(), self.frame, 8 * word as i32)
    }

    /// A word that never changes while the code runs, so that its load can be moved.
    fn fixed_word(&mut self, word: usize, ty: ir::Type) -> ir::Value {
        let flags = MemFlagsData::trusted().with_readonly().with_can_move();
        self.builder.ins().load(ty, flags, self.frame, 8 * word as i32)
    }

    fn store_word(&mut self, word: usize, value: ir::Value) {
        self.builder.ins().store(MemFlagsData::trusted(), value, self.frame, 8 * word as i32);
    }

    /// Puts values in new words, and gives the address of the first.
    fn arguments(&mut self, values: &[ir::Value]) -> ir::Value {
        let first = self.words(values.len());
        (first..).zip(values).for_each(|(word, &value)| self.store_word(word, value));
        self.offset(self.frame, 8 * first as i64)
    }

    fn call(&mut self, address: ir::Value, args: &[ir::Value], result: Option<ir::Type>) -> Option<ir::Value> {
        let params: Vec<ir::Type> = args.iter().map(|&arg| self.builder.func.dfg.value_type(arg)).collect();
        let signature = self.builder.import_signature(signature(self.common.target, &params, result));
        let call = self.builder.ins().call_indirect(signature, address, args);
        self.builder.inst_results(call).first().copied()
    }

    /// Calls a routine, and leaves if that fails.
    fn run(&mut self, routine: Routine, args: &[ir::Value]) {
        self.common.layout.routines.push(routine);
        let position = self.integer(self.common.layout.routines.len() as i64 - 1);
        let (state, words, count) =
            (self.fixed_word(word::STATE, types::I64), self.arguments(args), self.integer(args.len() as i64));
        let address = self.integer((routines::enter as *const ()).expose_provenance() as i64);
        let succeeded = self.call(address, &[state, position, words, count], Some(types::I64));
        if let (Some(succeeded), Some(_)) = (succeeded, self.exit) {
            self.require(succeeded);
        }
    }

    fn exit_block(&mut self) -> ir::Block {
        // A statement that is taken not to fail has the exit that gives nothing, should it do so after all.
        let exit = self.exit.unwrap_or(0);
        *self.exits.entry(exit).or_insert_with(|| self.builder.create_block())
    }

    fn leave_if(&mut self, condition: ir::Value) {
        let (exit, rest) = (self.exit_block(), self.builder.create_block());
        self.builder.ins().brif(condition, exit, &[], rest, &[]);
        self.builder.switch_to_block(rest);
    }

    fn require(&mut self, condition: ir::Value) {
        let (exit, rest) = (self.exit_block(), self.builder.create_block());
        self.builder.ins().brif(condition, rest, &[], exit, &[]);
        self.builder.switch_to_block(rest);
    }

    /// Emits `work` to run only if the condition holds.
    fn when(&mut self, condition: ir::Value, is_rare: bool, work: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let (then, rest) = (self.builder.create_block(), self.builder.create_block());
        self.builder.ins().brif(condition, then, &[], rest, &[]);
        if is_rare {
            self.builder.set_cold_block(then);
        }
        self.builder.switch_to_block(then);
        work(self)?;
        self.builder.ins().jump(rest, &[]);
        self.builder.switch_to_block(rest);
        Ok(())
    }

    fn compare(&mut self, condition: IntCC, value: ir::Value, with: i64) -> ir::Value {
        let ty = self.builder.func.dfg.value_type(value);
        let with = self.builder.ins().iconst(ty, if ty == types::I64 { with } else { with & ((1 << ty.bits()) - 1) });
        self.builder.ins().icmp(condition, value, with)
    }

    fn input(&mut self, position: usize, var: Var, input: &Input) {
        let (ty, word) = (self.unit.types[var].clone(), self.words(2));
        self.held[var] = Some(if ty.shape.is_empty() {
            Held::Elements(vec![self.load(self.frame, 8 * word as i32, ty.dtype)])
        } else if input.is_movable || self.unit.is_room(var) {
            self.common.layout.slots.push(Slot {
                word,
                bytes: self.bytes(var),
                dtype: ty.dtype,
                input: Some((position, false)),
            });
            Held::Memory(self.in_slot(self.common.layout.slots.len() - 1, var))
        } else {
            let address = self.fixed_word(word, types::I64);
            let mut memory = Memory::dense(self, address, var);
            memory.strides = input.strides.as_ref().map_or(memory.strides, |strides| Count::all(strides));
            Held::Memory(memory)
        });
        self.common.layout.inputs.push((ty, word));
    }

    /// Each exit stores its values, and gives its position.
    fn fill_exits(&mut self) -> Result<()> {
        let mut exits: Vec<(usize, ir::Block)> = self.exits.drain().collect();
        exits.sort_unstable();
        for (exit, block) in exits {
            self.builder.set_cold_block(block);
            self.builder.switch_to_block(block);
            let exit = &self.unit.exits[exit];
            let outputs = exit.values.iter().map(|&var| self.output(var)).collect();
            self.common.layout.exits.push((exit.number, outputs));
            let position = self.integer(self.common.layout.exits.len() as i64 - 1);
            self.builder.ins().return_(&[position]);
        }
        Ok(())
    }

    fn output(&mut self, var: Var) -> Output {
        let (ty, held, word) = (self.unit.types[var].clone(), self.held(var), self.common.layout.words);
        match held {
            Held::Elements(elements) => {
                let memory = self.scratch(var);
                self.store_all(&memory, &elements);
                let word = self.common.layout.words - self.bytes(var).unwrap_or(0).div_ceil(8);
                Output { ty, word, is_inline: true }
            }
            Held::Memory(mut memory) => {
                // Its length is another of the exit's values, so it is given with all the rows that there is room for.
                if let Some(slot) = memory.slot.filter(|_| self.unit.is_room(var)) {
                    let row = ty.shape[1..].iter().product::<usize>() * ty.dtype.size();
                    let (room, each) =
                        (self.load_word(self.common.layout.slots[slot].word + 1), self.integer(row as i64));
                    memory.shape[0] = match row {
                        0 => Count::Fixed(crate::ROOM as i64),
                        _ => Count::Varying(self.builder.ins().udiv(room, each)),
                    };
                }
                let description = self.description(&memory);
                self.arguments(&description);
                Output { ty, word, is_inline: false }
            }
        }
    }

    /// Any statement that holds no block and lets control pass.
    fn statement(&mut self, statement: &Statement) -> Result<()> {
        let Statement { op, inputs, outputs, .. } = statement;
        let held = match op {
            Op::Check | Op::Poll | Op::Save | Op::Load => return self.effect(statement),
            Op::Call(op) => return self.opaque(&op.0, inputs, outputs),
            Op::Recur => return self.recur(inputs, outputs),
            Op::Map(_) | Op::Select | Op::Cast(_) => self.elementwise(statement)?,
            Op::Fused => self.fused(statement)?,
            Op::Reduce(reducer, axes) => self.reduce(*reducer, axes, inputs[0], outputs[0])?,
            Op::Contract(labels, output, wrapping) => self.contract(labels, output, *wrapping, inputs, outputs[0])?,
            &Op::Scan(reducer, axis, reverse) => self.scan(reducer, axis, reverse, inputs[0], outputs[0])?,
            _ => self.movement(statement)?,
        };
        self.held[outputs[0]] = Some(held);
        Ok(())
    }
}
