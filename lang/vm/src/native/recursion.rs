//! Machine code for a function of scalars that calls itself.
//!
//! Such a function only reads, so it has one exit for trouble, after which the interpreter makes the whole call. Its
//! other exits are returns, one for each type. Those types are found by translating until no new one turns up.

use std::rc::Rc;

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{self, InstBuilder, MemFlagsData, types};
use sumac_runtime::{Function, Value};

use super::calls::Returns;
use super::executable::signature;
use super::inputs::Source;
use super::numbers::{Kind, Number, word};
use super::translate::{Role, Slot, Translator, translate};
use super::{Compiled, Context, Exit, FUEL};

// The output words that the calls share. Those before them are free for any instruction.
const RESULT: usize = 1;
const CALLS_LEFT: usize = 3;
const STACK_FLOOR: usize = 4;
const OWN_ADDRESS: usize = 5;
const ARGUMENTS: usize = 6;

/// The call that is about to run.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub function: &'a Rc<Function>,
    /// How much deeper calls may nest.
    pub calls_left: usize,
    pub stack_floor: usize,
}

impl Call<'_> {
    fn is_of(&self, value: &Value) -> bool {
        matches!(value, Value::Function(function) if Rc::ptr_eq(function, self.function))
    }
}

#[derive(Default)]
pub struct Recursion {
    /// What each parameter is on entry. A call from within must pass the like.
    parameters: Vec<Slot>,
    /// The types that a call from within is taken to give.
    results: Vec<Kind>,
    /// The inputs that are taken to be the function itself.
    itself: Vec<usize>,
}

/// Compiles the function that `context` is about to start, if it calls itself and can return.
pub(super) fn compile(context: &Context, call: Call) -> Option<Compiled> {
    let mut results = Vec::new();
    loop {
        let assumed = results.len();
        let compiled = translate(context, |translator| translator.function(call, &mut results));
        if results.len() == assumed {
            return compiled;
        }
    }
}

impl Recursion {
    /// Fills in the shared words, unless the inputs call some other closure of the same code.
    pub fn prepare(&self, context: &Context, inputs: &[Value], address: usize, outputs: &mut [u64]) -> Option<()> {
        let call = context.call.filter(|call| self.itself.iter().all(|&input| call.is_of(&inputs[input])))?;
        outputs[CALLS_LEFT..ARGUMENTS].copy_from_slice(&[call.calls_left, call.stack_floor, address].map(|x| x as u64));
        for (output, argument) in outputs[ARGUMENTS..].iter_mut().zip(&*context.registers) {
            *output = argument.as_scalar().map_or(0, word);
        }
        Some(())
    }
}

impl Translator<'_> {
    fn shared_word(&mut self, position: usize, register: ir::Type) -> ir::Value {
        self.builder.ins().load(register, MemFlagsData::trusted(), self.outputs, 8 * position as i32)
    }

    /// Gives the exits and the number of output words, unless it had to add to the `results`.
    fn function(&mut self, call: Call, results: &mut Vec<Kind>) -> Option<(Vec<Exit>, usize)> {
        let (proto, count) = (self.context.proto, call.function.signature().params.len());
        let mut state = vec![Slot::Unset; proto.template.len()];
        for reg in (0..count as u32).chain(proto.captures.iter().copied()).chain(proto.own) {
            state[reg as usize] = match self.input(Source::Register(reg))? {
                Slot::Number(Number { kind, .. }) if (reg as usize) < count => {
                    Slot::Number(Number::new(kind, self.shared_word(ARGUMENTS + reg as usize, kind.register())))
                }
                slot => slot,
            };
        }
        self.recursion =
            Some(Recursion { parameters: state[..count].to_vec(), results: results.clone(), itself: Vec::new() });
        self.prepare_exit(0, &state);
        let trouble = self.exit();
        let Role::Callee(returns) = self.body(proto, Role::Callee(Vec::new()), 0, state) else { return None };

        let assumed = results.len();
        let found: Vec<Kind> =
            returns.iter().map(|(_, result)| result.kind).filter(|kind| !results.contains(kind)).collect();
        results.extend(found);
        if results.len() > assumed || assumed == 0 || self.recursion.as_ref()?.itself.is_empty() {
            return None;
        }
        sumac_graph::note(|| format!("machine code for `{}`", call.function.name()));
        self.builder.set_cold_block(trouble);
        self.fill_exit(trouble, 0, FUEL, None);
        for (block, result) in returns {
            self.fill_exit(block, 1 + results.iter().position(|&kind| kind == result.kind)?, 0, Some(result.value));
        }
        let exit = |pc, numbers| Exit { pc, numbers, inputs: Vec::new(), is_provisional: false };
        let failure = Exit { is_provisional: self.is_provisional(), ..exit(0, Vec::new()) };
        let returns = results.iter().map(|&kind| exit(proto.code.len(), vec![(proto.spare(), kind)]));
        Some(([failure].into_iter().chain(returns).collect(), ARGUMENTS + count))
    }

    fn fill_exit(&mut self, block: ir::Block, number: usize, fuel: i64, result: Option<ir::Value>) {
        self.builder.switch_to_block(block);
        let fuel = self.integer(fuel);
        self.leave(number, [fuel].into_iter().chain(result));
    }

    /// Calls the function that is being compiled, if that is the callee and the arguments are like its own.
    pub fn recur(&mut self, callee: usize, args: &[Slot]) -> Option<Returns> {
        let recursion = self
            .recursion
            .as_mut()
            .filter(|_| self.context.call.is_some_and(|call| call.is_of(&self.samples[callee])))?;
        let types = |slots: &[Slot]| slots.iter().map(|slot| slot.without_value()).collect::<Vec<_>>();
        (types(args) == types(&recursion.parameters)).then_some(())?;
        recursion.itself.push(callee);
        let results = recursion.results.clone();

        let [calls_left, floor, address] =
            [CALLS_LEFT, STACK_FLOOR, OWN_ADDRESS].map(|at| self.shared_word(at, types::I64));
        let too_many = self.compare(IntCC::Equal, calls_left, 0);
        let position = self.builder.ins().get_stack_pointer(types::I64);
        let too_low = self.builder.ins().icmp(IntCC::UnsignedLessThan, position, floor);
        for condition in [too_many, too_low, self.is_interrupted()] {
            self.leave_if(condition);
        }
        let one = self.integer(1);
        let fewer = self.builder.ins().isub(calls_left, one);
        let numbers = (ARGUMENTS..).zip(args).filter_map(|(at, arg)| Some((at, arg.number()?.value)));
        numbers.chain([(CALLS_LEFT, fewer)]).for_each(|(at, value)| self.output(at, value));
        let signature = self.builder.import_signature(signature(self.target, 3));
        let call = self.builder.ins().call_indirect(signature, address, &[self.words, self.outputs, self.interrupt]);
        let exit = self.builder.inst_results(call)[0];
        self.output(CALLS_LEFT, calls_left);

        let mut returns = Returns::new();
        for (number, kind) in (1..).zip(results) {
            let (block, other) = (self.builder.create_block(), self.builder.create_block());
            let (is_taken, result) =
                (self.compare(IntCC::Equal, exit, number), self.shared_word(RESULT, kind.register()));
            self.builder.ins().brif(is_taken, block, &[], other, &[]);
            self.builder.switch_to_block(other);
            returns.push((block, Number::new(kind, result)));
        }
        let trouble = self.exit();
        self.builder.ins().jump(trouble, &[]);
        Some(returns)
    }
}
