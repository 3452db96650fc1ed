//! Translates a loop's bytecode to Cranelift's.
//!
//! Each stretch of code is translated once for every combination of types that reaches it. So every type is known where
//! it is used, even when a sum starts as a weak integer and goes on as a float.

use std::ops::Range;

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{self, BlockArg, InstBuilder, MemFlagsData, types};
use cranelift_codegen::isa::OwnedTargetIsa;
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext, Variable};
use rustc_hash::FxHashMap;
use sumac_runtime::Value;

use super::calls::Returns;
use super::executable::{Executable, TARGET, signature};
use super::inputs::{Input, Sort, Source};
use super::numbers::{Kind, Number};
use super::recursion::Recursion;
use super::{Compiled, Context, Exit, FUEL};
use crate::bytecode::{Proto, Reg};
use crate::flow::{self, Liveness};
use crate::globals::is_set;

/// Bounds the time that compiling takes. Past this many instructions, the rest are exits.
const MOST_INSTRUCTIONS: usize = 2000;
/// A function with more registers is not compiled, as every block has its own list of them.
pub const MOST_REGISTERS: usize = 2000;

/// What a register holds.
#[derive(Clone, Copy)]
pub enum Slot {
    /// Nothing that the code knows of: it is dead, a constant, or not the loop's business.
    Unknown,
    Unset,
    Number(Number),
    Input(usize),
}

/// A slot without its value.
#[derive(PartialEq, Eq, Hash)]
pub enum Type {
    Unset,
    Number(Kind),
    Input(usize),
}

impl Slot {
    pub fn number(self) -> Option<Number> {
        if let Slot::Number(number) = self { Some(number) } else { None }
    }

    pub fn without_value(self) -> Option<Type> {
        match self {
            Slot::Unknown => None,
            Slot::Unset => Some(Type::Unset),
            Slot::Number(number) => Some(Type::Number(number.kind)),
            Slot::Input(input) => Some(Type::Input(input)),
        }
    }
}

pub type State = Vec<Slot>;

pub enum Role {
    /// The instructions of the loop itself.
    Loop(Range<usize>),
    /// A function that it calls.
    Callee(Returns),
}

/// The loop, or one call's copy of a function.
pub struct Body<'p> {
    pub proto: &'p Proto,
    pub role: Role,
    versions: FxHashMap<(usize, Vec<Option<Type>>), ir::Block>,
    /// Blocks that are yet to be filled, with their first instruction.
    pub waiting: Vec<(ir::Block, usize, State)>,
}

impl Body<'_> {
    fn jumps_back_at(&self, pc: usize) -> bool {
        matches!(&self.role, Role::Loop(region) if pc + 1 == region.end)
    }
}

/// An exit that is yet to be filled.
struct Departure {
    block: ir::Block,
    pc: usize,
    state: State,
    is_provisional: bool,
}

pub struct Translator<'a> {
    pub builder: FunctionBuilder<'a>,
    pub target: &'a OwnedTargetIsa,
    pub context: &'a Context<'a>,
    pub inputs: Vec<Input>,
    /// What each input is now.
    pub samples: Vec<Value>,
    /// The functions being translated, outermost first.
    pub callers: Vec<*const Proto>,
    /// Set while a whole function is translated.
    pub recursion: Option<Recursion>,
    /// The parameters of the machine code.
    pub words: ir::Value,
    pub outputs: ir::Value,
    pub interrupt: ir::Value,
    pub fuel: Variable,
    /// The exit before the loop's instruction that is being translated.
    departure: Option<Departure>,
    is_departure_used: bool,
    departures: Vec<Departure>,
    budget: usize,
    /// How many ways lead to the loop's backward jump, the entry included.
    jumps_back: usize,
}

/// Compiles what `work` writes, if it gives the exits and how many output words they need.
pub(super) fn translate(
    context: &Context,
    work: impl FnOnce(&mut Translator) -> Option<(Vec<Exit>, usize)>,
) -> Option<Compiled> {
    let target = TARGET.as_ref().filter(|_| context.proto.template.len() <= MOST_REGISTERS)?;
    let mut function = ir::Function::with_name_signature(Default::default(), signature(target, 3));
    let mut scratch = FunctionBuilderContext::new();
    let mut translator = Translator::new(FunctionBuilder::new(&mut function, &mut scratch), target, context);
    let (exits, outputs) = work(&mut translator)?;
    let Translator { mut builder, inputs, recursion, .. } = translator;
    builder.seal_all_blocks();
    builder.finalize(target.frontend_config());
    Some(Compiled { code: Executable::new(target, function)?, inputs, exits, outputs, recursion })
}

/// Compiles the loop that has these instructions, unless no pass could get all the way round.
pub(super) fn compile_loop(context: &Context, region: Range<usize>) -> Option<Compiled> {
    let (proto, pc) = (context.proto, region.end - 1);
    (region.len() <= MOST_INSTRUCTIONS).then_some(())?;
    translate(context, |translator| {
        let (mut state, live) = (vec![Slot::Unknown; proto.template.len()], liveness(proto).before(proto, pc));
        for reg in proto.code[region.clone()].iter().flat_map(|instr| flow::mentions(instr, &proto.groups)) {
            if live.contains(reg) && !is_set(&proto.template[reg as usize]) {
                state[reg as usize] = translator.input(Source::Register(reg))?;
            }
        }
        translator.body(proto, Role::Loop(region.clone()), pc, state);
        if translator.jumps_back < 2 || translator.inputs.iter().any(|input| input.is_written && input.is_shared) {
            return None;
        }
        sumac_graph::note(|| format!("machine code for a loop of {} instructions", region.len()));
        let exits = translator.fill_exits(region);
        let outputs = exits.iter().map(|exit| 1 + exit.numbers.len()).fold(3, usize::max);
        Some((exits, outputs))
    })
}

fn liveness(proto: &Proto) -> &Liveness {
    proto.liveness.get_or_init(|| Liveness::new(proto))
}

impl<'a> Translator<'a> {
    fn new(mut builder: FunctionBuilder<'a>, target: &'a OwnedTargetIsa, context: &'a Context<'a>) -> Translator<'a> {
        let entry = builder.create_block();
        builder.append_block_params_for_function_params(entry);
        builder.switch_to_block(entry);
        let [words, outputs, interrupt] = std::array::from_fn(|position| builder.block_params(entry)[position]);
        let (fuel, full) = (builder.declare_var(types::I64), builder.ins().iconst(types::I64, FUEL));
        builder.def_var(fuel, full);
        Translator {
            builder,
            target,
            context,
            inputs: Vec::new(),
            samples: Vec::new(),
            callers: Vec::new(),
            recursion: None,
            words,
            outputs,
            interrupt,
            fuel,
            departure: None,
            is_departure_used: false,
            departures: Vec::new(),
            budget: MOST_INSTRUCTIONS,
            jumps_back: 0,
        }
    }

    /// What a source gives, if anything does now.
    pub fn input(&mut self, source: Source) -> Option<Slot> {
        let input = self.inputs.iter().position(|input| input.source.is(&source)).or_else(|| {
            let sample = source.find(self.context.registers, &self.samples)?;
            let first_word = self.inputs.last().map_or(0, |last| last.first_word + last.sort.words());
            self.inputs.push(Input {
                source,
                sort: Sort::of(&sample),
                first_word,
                is_written: false,
                is_shared: false,
            });
            self.samples.push(sample);
            Some(self.inputs.len() - 1)
        })?;
        Some(match self.inputs[input].sort {
            Sort::Unset => Slot::Unset,
            Sort::Number(kind) => Slot::Number(Number::new(kind, self.input_word(input, 0, kind.register()))),
            _ => Slot::Input(input),
        })
    }

    /// The words never change, so Cranelift may hoist the load out of any loop.
    pub fn input_word(&mut self, input: usize, word: usize, register: ir::Type) -> ir::Value {
        let flags = MemFlagsData::trusted().with_readonly().with_can_move();
        self.builder.ins().load(register, flags, self.words, 8 * (self.inputs[input].first_word + word) as i32)
    }

    /// Ends the current block with a jump to `pc`, and translates all that can be reached from there.
    pub fn body(&mut self, proto: &Proto, role: Role, pc: usize, state: State) -> Role {
        let mut body = Body { proto, role, versions: FxHashMap::default(), waiting: Vec::new() };
        self.callers.push(proto);
        self.jump(&mut body, pc, &state);
        while let Some((block, pc, state)) = body.waiting.pop() {
            self.builder.switch_to_block(block);
            self.fill(&mut body, pc, state);
        }
        self.callers.pop();
        body.role
    }

    fn fill(&mut self, body: &mut Body, mut pc: usize, mut state: State) {
        loop {
            let is_inside = match &body.role {
                Role::Loop(region) => {
                    self.prepare_exit(pc, &state);
                    region.contains(&pc)
                }
                Role::Callee(_) => true,
            };
            self.budget = self.budget.saturating_sub(1);
            match (is_inside && self.budget > 0).then(|| self.instruction(body, pc, &mut state)).flatten() {
                Some(true) => pc += 1,
                Some(false) => return,
                None => {
                    let exit = self.exit();
                    self.builder.ins().jump(exit, &[]);
                    return;
                }
            }
            if liveness(body.proto).starts_block(pc) || body.jumps_back_at(pc) {
                return self.jump(body, pc, &state);
            }
        }
    }

    pub fn jump(&mut self, body: &mut Body, pc: usize, state: &State) {
        let (block, args) = self.version(body, pc, state);
        self.builder.ins().jump(block, &args);
    }

    /// The block that runs from `pc` with these types, and the arguments to pass it.
    pub fn version(&mut self, body: &mut Body, pc: usize, state: &State) -> (ir::Block, Vec<BlockArg>) {
        self.jumps_back += usize::from(body.jumps_back_at(pc));
        let live = liveness(body.proto).before(body.proto, pc);
        let keep = |(reg, &slot): (Reg, &Slot)| if live.contains(reg) { slot } else { Slot::Unknown };
        let mut state: State = (0..).zip(state).map(keep).collect();
        let args = state.iter().filter_map(|slot| Some(slot.number()?.value.into())).collect();
        let key = (pc, state.iter().map(|slot| slot.without_value()).collect());
        let block = *body.versions.entry(key).or_insert_with(|| {
            let block = self.builder.create_block();
            for slot in &mut state {
                if let Slot::Number(number) = slot {
                    *number = Number::new(number.kind, self.builder.append_block_param(block, number.kind.register()));
                }
            }
            // Finishing what was begun first spends the budget on the commonest types.
            body.waiting.insert(0, (block, pc, state));
            block
        });
        (block, args)
    }

    pub fn prepare_exit(&mut self, pc: usize, state: &State) {
        let departure =
            Departure { block: self.builder.create_block(), pc, state: state.clone(), is_provisional: false };
        let (earlier, was_used) = (self.departure.replace(departure), std::mem::take(&mut self.is_departure_used));
        self.departures.extend(earlier.filter(|_| was_used));
    }

    /// The block that hands the loop's current instruction to the interpreter.
    pub fn exit(&mut self) -> ir::Block {
        self.is_departure_used = true;
        self.departure.as_ref().expect("each instruction of the loop prepares its exit").block
    }

    /// Says that the current instruction could be translated once the interpreter has run it.
    pub fn not_yet<T>(&mut self) -> Option<T> {
        self.departure.as_mut()?.is_provisional = true;
        None
    }

    pub fn is_provisional(&self) -> bool {
        self.departure.as_ref().is_some_and(|departure| departure.is_provisional)
    }

    pub fn is_interrupted(&mut self) -> ir::Value {
        self.builder.ins().atomic_load(types::I8, MemFlagsData::trusted(), self.interrupt)
    }

    pub fn output(&mut self, position: usize, value: ir::Value) {
        self.builder.ins().store(MemFlagsData::trusted(), value, self.outputs, 8 * position as i32);
    }

    /// Writes the first output words, and returns the number of an exit.
    pub fn leave(&mut self, exit: usize, words: impl IntoIterator<Item = ir::Value>) {
        words.into_iter().enumerate().for_each(|(position, word)| self.output(position, word));
        let number = self.integer(exit as i64);
        self.builder.ins().return_(&[number]);
    }

    pub fn leave_if(&mut self, condition: ir::Value) {
        let (exit, rest) = (self.exit(), self.builder.create_block());
        self.builder.ins().brif(condition, exit, &[], rest, &[]);
        self.builder.switch_to_block(rest);
    }

    /// Comes before a backward jump over this many instructions. The loop leaves when its fuel has run out; a callee,
    /// whose work would be lost, only when it is interrupted.
    pub fn spend(&mut self, role: &Role, cost: usize) {
        let fuel = self.builder.use_var(self.fuel);
        let must_leave = match role {
            Role::Loop(_) => self.compare(IntCC::SignedLessThan, fuel, 0),
            Role::Callee(_) => self.is_interrupted(),
        };
        self.leave_if(must_leave);
        self.charge(cost);
    }

    /// Takes the fuel for this many instructions.
    pub fn charge(&mut self, cost: usize) {
        let (fuel, cost) = (self.builder.use_var(self.fuel), self.integer(cost as i64));
        let left = self.builder.ins().isub(fuel, cost);
        self.builder.def_var(self.fuel, left);
    }

    /// Each exit writes the fuel, and then the numbers that the loop may have changed and that are still needed.
    fn fill_exits(&mut self, region: Range<usize>) -> Vec<Exit> {
        let proto = self.context.proto;
        let mut changed: Vec<Reg> = proto.code[region].iter().flat_map(flow::changes).collect();
        changed.sort_unstable();
        changed.dedup();
        self.departures.extend(self.departure.take().filter(|_| self.is_departure_used));
        let mut exits = Vec::new();
        for Departure { block, pc, state, is_provisional } in std::mem::take(&mut self.departures) {
            self.builder.set_cold_block(block);
            self.builder.switch_to_block(block);
            let mut exit = Exit { pc, numbers: Vec::new(), inputs: Vec::new(), is_provisional };
            let (live, mut words) = (liveness(proto).before(proto, pc), vec![self.builder.use_var(self.fuel)]);
            for &reg in changed.iter().filter(|&&reg| live.contains(reg)) {
                match state[reg as usize] {
                    Slot::Number(number) => {
                        exit.numbers.push((reg, number.kind));
                        words.push(number.value);
                    }
                    Slot::Input(input) => exit.inputs.push((reg, input)),
                    Slot::Unknown | Slot::Unset => {}
                }
            }
            self.leave(exits.len(), words);
            exits.push(exit);
        }
        exits
    }
}
