//! Blocks, branches, loops, recursion, and the records of derivatives.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{self, BlockArg, InstBuilder, MemFlagsData, types};
use sumac_array::{Result, Scalar, bail};

use super::values::{Count, Held, Memory, Number, register};
use super::{Emitter, word};
use crate::ir::{Block, Op, Statement, Var, Vars};
use crate::passes::outer_reads;
use crate::routines;

/// The recursive function being emitted.
#[derive(Clone, Copy)]
pub struct Procedure {
    /// The word that holds its own address. Its results go in the words that follow.
    word: usize,
    /// How much deeper calls may go.
    calls_left: ir::Value,
}

/// Where the results of a block go.
pub enum Target<'t> {
    /// It leaves.
    None,
    /// To these variables after a branch. The first side to get there chooses their slots.
    Join { block: ir::Block, vars: &'t [Var], slots: &'t mut Option<Vec<usize>> },
    /// To the next pass, or out of the loop.
    Repeat { blocks: [ir::Block; 2], vars: &'t [Var], slots: &'t [usize], counter: ir::Value, end: ir::Value },
    /// To the words from this one on, for the caller.
    Return(usize),
}

fn as_args(values: &[ir::Value]) -> Vec<BlockArg> {
    values.iter().map(|&value| value.into()).collect()
}

impl Emitter<'_, '_> {
    pub fn block(&mut self, block: &Block, target: &mut Target) -> Result<()> {
        for (position, statement) in block.statements.iter().enumerate() {
            (self.exit, self.busy) = (statement.exit, statement.live.clone());
            self.busy.extend(self.unit.reads(statement).chain(self.unit.exit_values(statement.exit)));
            self.pinned.clear();
            match statement.op {
                Op::Leave => {
                    let exit = self.exit_block();
                    self.builder.ins().jump(exit, &[]);
                    return Ok(());
                }
                Op::If if block.ends_in_branch && position + 1 == block.statements.len() => {
                    return self.sides(statement, target);
                }
                Op::If => self.branch(statement)?,
                Op::Loop(keeps_records) => self.repeat(statement, keeps_records)?,
                Op::Procedure(calls_left) => self.procedure(statement, calls_left)?,
                _ => self.statement(statement)?,
            }
        }
        (self.exit, self.busy) = (block.exit, block.live.clone());
        self.busy.extend(block.results.iter().copied().chain(self.unit.exit_values(block.exit)));
        self.pinned.clear();
        self.pass_on(block, target)
    }

    /// The registers and the slots that carry `values` to the variables `vars`.
    fn carriers(&mut self, values: &[Var], vars: &[Var], live: &Vars) -> Result<(Vec<ir::Value>, Vec<usize>)> {
        let (mut registers, mut slots) = (Vec::new(), Vec::new());
        for (&value, &var) in values.iter().zip(vars) {
            if let Some(Held::Memory(memory)) = self.held[value].clone().filter(|_| !self.unit.is_tiny(value)) {
                self.common.layout.reorders |= memory.shape.len() > 1 && !self.is_dense(&memory);
            }
            match self.is_in_memory(var) {
                true => slots.push(self.take(value, live)?),
                false => registers.extend(self.elements(value).into_iter().flat_map(Number::parts)),
            }
        }
        Ok((registers, slots))
    }

    /// Switches to a block whose next parameters, and these slots, hold `vars`.
    fn arrive(&mut self, block: ir::Block, vars: &[Var], slots: &[usize]) {
        for &var in vars.iter().filter(|&&var| !self.is_in_memory(var)).collect::<Vec<_>>() {
            let dtype = self.unit.types[var].dtype;
            let mut part = || self.builder.append_block_param(block, register(dtype));
            let elements =
                (0..self.unit.size(var).unwrap_or(0)).map(|_| Number(part(), dtype.is_complex().then(&mut part)));
            self.held[var] = Some(Held::Elements(elements.collect()));
        }
        self.builder.switch_to_block(block);
        let in_memory: Vec<Var> = vars.iter().copied().filter(|&var| self.is_in_memory(var)).collect();
        for (var, &slot) in in_memory.into_iter().zip(slots) {
            self.held[var] = Some(Held::Memory(self.in_slot(slot, var)));
        }
    }

    fn pass_on(&mut self, body: &Block, target: &mut Target) -> Result<()> {
        match target {
            Target::None => bail!("internal error: a program has no way out"),
            Target::Join { block, vars, slots } => {
                let (registers, own) = self.carriers(&body.results, vars, &body.live)?;
                let slots = slots.get_or_insert_with(|| own.clone());
                self.trade(own, slots);
                self.builder.ins().jump(*block, &as_args(&registers));
            }
            &mut Target::Repeat { blocks: [again, done], vars, slots, counter, end } => {
                let (mut registers, own) = self.carriers(&body.results[1..], vars, &body.live)?;
                self.trade(own, slots);
                let next = self.offset(counter, 1);
                registers.insert(0, next);
                let (args, mut goes_on) =
                    (as_args(&registers), self.builder.ins().icmp(IntCC::SignedLessThan, next, end));
                if self.unit.scalar(body.results[0]) != Some(Scalar::Bool(true)) {
                    let wishes = self.elements(body.results[0])[0].0;
                    goes_on = self.builder.ins().band(goes_on, wishes);
                }
                match self.unit.scalar(body.results[0]) {
                    Some(Scalar::Bool(false)) => self.builder.ins().jump(done, &args),
                    _ => self.builder.ins().brif(goes_on, again, &args, done, &args),
                };
            }
            &mut Target::Return(first) => {
                let elements: Vec<Number> = body.results.iter().flat_map(|&var| self.elements(var)).collect();
                (first..)
                    .zip(elements.into_iter().flat_map(Number::parts))
                    .for_each(|(word, part)| self.store_word(word, part));
                let succeeded = self.integer(1);
                self.builder.ins().return_(&[succeeded]);
            }
        }
        Ok(())
    }

    fn sides(&mut self, statement: &Statement, target: &mut Target) -> Result<()> {
        let (condition, owners) = (self.elements(statement.inputs[0])[0].0, self.owners.clone());
        let blocks = [self.builder.create_block(), self.builder.create_block()];
        self.builder.ins().brif(condition, blocks[0], &[], blocks[1], &[]);
        for (block, side) in blocks.into_iter().zip(&statement.blocks) {
            if side.leaves() {
                self.builder.set_cold_block(block);
            }
            self.builder.switch_to_block(block);
            self.block(side, target)?;
            self.owners.clone_from(&owners);
        }
        Ok(())
    }

    fn branch(&mut self, statement: &Statement) -> Result<()> {
        let (block, mut slots) = (self.builder.create_block(), None);
        self.sides(statement, &mut Target::Join { block, vars: &statement.outputs, slots: &mut slots })?;
        let slots = match slots {
            Some(slots) => slots,
            // Both sides leave, so this is never reached.
            None => statement
                .outputs
                .iter()
                .map(|&var| self.vacant_slot(self.bytes(var), self.unit.types[var].dtype))
                .collect::<Result<_>>()?,
        };
        self.arrive(block, &statement.outputs, &slots);
        Ok(())
    }

    fn repeat(&mut self, statement: &Statement, keeps_records: bool) -> Result<()> {
        let (body, [again, done]) = (&statement.blocks[0], [self.builder.create_block(), self.builder.create_block()]);
        let [start, end] = [0, 1].map(|at| self.elements(statement.inputs[at])[0].0);
        self.busy.add(&body.live);
        let (mut registers, slots) = self.carriers(&statement.inputs[2..], &body.params[1..], &body.live)?;
        registers.insert(0, start);
        let mut saves = false;
        body.visit(&mut |inner| saves |= inner.op == Op::Save);
        let records =
            (saves && !keeps_records).then(|| [word::RECORDS, word::RECORDS_END].map(|word| self.load_word(word)));
        let (args, has_pass) = (as_args(&registers), self.builder.ins().icmp(IntCC::SignedLessThan, start, end));
        self.builder.ins().brif(has_pass, again, &args, done, &args);

        let owners = self.owners.clone();
        self.arrive(again, &body.params, &slots);
        let counter = self.elements(body.params[0])[0].0;
        if self.loops == 0 && self.procedure.is_none() {
            let passes = self.builder.ins().isub(counter, start);
            self.store_word(word::PASSES, passes);
        }
        for (word, value) in [word::RECORDS, word::RECORDS_END].into_iter().zip(records.into_iter().flatten()) {
            self.store_word(word, value);
        }
        self.loops += 1;
        self.block(
            body,
            &mut Target::Repeat { blocks: [again, done], vars: &body.params[1..], slots: &slots, counter, end },
        )?;
        (self.loops, self.owners) = (self.loops - 1, owners);
        self.arrive(done, &statement.outputs, &slots);
        Ok(())
    }

    fn procedure(&mut self, statement: &Statement, calls_left: usize) -> Result<()> {
        let (unit, body, mut read) = (self.unit, &statement.blocks[0], Vars::default());
        if !statement.inputs.iter().chain(&statement.outputs).all(|&var| unit.is_tiny(var)) {
            bail!("it is recursive and passes arrays of more than {} elements", crate::ir::TINY);
        }
        outer_reads(unit, body, false, &mut read);
        // What the function reads from outside goes through the frame.
        let mut captures = Vec::new();
        for var in (0..unit.types.len()).filter(|&var| read.contains(var) && !unit.constants.contains_key(&var)) {
            let (mut held, mut words) = (self.held(var), Vec::new());
            held.each_value(&mut |value| {
                words.push((self.words(1), self.builder.func.dfg.value_type(*value)));
                self.store_word(words[words.len() - 1].0, *value);
            });
            captures.push((var, held, words));
        }
        let parts = |vars: &[Var]| -> Vec<ir::Type> {
            let of = |&var: &Var| {
                let dtype = unit.types[var].dtype;
                vec![register(dtype); unit.size(var).unwrap_or(0) * (1 + usize::from(dtype.is_complex()))]
            };
            vars.iter().flat_map(of).collect()
        };
        let word = self.words(1 + parts(&statement.outputs).len());
        let code = self.common.function(&[vec![types::I64], parts(&body.params)].concat(), |inner, params| {
            (inner.procedure, inner.exit) = (Some(Procedure { word, calls_left: params[0] }), Some(0));
            for (var, mut held, words) in captures {
                let mut loaded = words.into_iter().map(|(word, ty)| inner.fixed_word(word, ty));
                held.each_value(&mut |value| *value = loaded.next().unwrap_or(*value));
                inner.held[var] = Some(held);
            }
            let (floor, position) =
                (inner.fixed_word(word::STACK_FLOOR, types::I64), inner.builder.ins().get_stack_pointer(types::I64));
            let too_low = inner.builder.ins().icmp(IntCC::UnsignedLessThan, position, floor);
            let too_many = inner.compare(IntCC::SignedLessThanOrEqual, params[0], 0);
            [too_low, too_many].into_iter().for_each(|condition| inner.leave_if(condition));
            inner.poll();
            let entry = inner.builder.create_block();
            inner.builder.ins().jump(entry, &as_args(&params[1..]));
            inner.arrive(entry, &body.params, &[]);
            inner.block(body, &mut Target::Return(word + 1))?;
            for (_, block) in std::mem::take(&mut inner.exits) {
                inner.builder.set_cold_block(block);
                inner.builder.switch_to_block(block);
                let failed = inner.integer(0);
                inner.builder.ins().return_(&[failed]);
            }
            Ok(())
        })?;
        let (address, calls_left) = (self.integer(code.address() as i64), self.integer(calls_left as i64));
        self.callees.push(code);
        self.store_word(word, address);
        self.invoke(Procedure { word, calls_left }, &statement.inputs, &statement.outputs);
        Ok(())
    }

    pub fn recur(&mut self, inputs: &[Var], outputs: &[Var]) -> Result<()> {
        let Some(Procedure { word, calls_left }) = self.procedure else { bail!("internal error: nothing recurs here") };
        let calls_left = self.offset(calls_left, -1);
        self.invoke(Procedure { word, calls_left }, inputs, outputs);
        Ok(())
    }

    fn invoke(&mut self, Procedure { mut word, calls_left }: Procedure, inputs: &[Var], outputs: &[Var]) {
        let mut args = vec![self.frame, calls_left];
        inputs.iter().for_each(|&var| args.extend(self.elements(var).into_iter().flat_map(Number::parts)));
        let address = self.load_word(word);
        let succeeded = self.call(address, &args, Some(types::I64));
        succeeded.into_iter().for_each(|succeeded| self.require(succeeded));
        for &var in outputs {
            let (dtype, size) = (self.unit.types[var].dtype, self.unit.size(var).unwrap_or(0));
            let element = |_| {
                let number = self.load(self.frame, 8 * (word as i32 + 1), dtype);
                word += number.parts().count();
                number
            };
            let elements = (0..size).map(element).collect();
            self.held[var] = Some(Held::Elements(elements));
        }
    }

    fn poll(&mut self) {
        let flag = self.fixed_word(word::INTERRUPT, types::I64);
        let is_raised = self.builder.ins().atomic_load(types::I8, MemFlagsData::trusted(), flag);
        self.leave_if(is_raised);
    }

    /// Where each of `vars` lies in a record, and the record's size.
    fn record(&self, vars: &[Var]) -> (Vec<i64>, i64) {
        let mut size = 0;
        let place = |&var: &Var| {
            let start =
                size + if self.unit.types[var].dtype.is_complex() && !self.unit.is_tiny(var) { size % 16 } else { 0 };
            size = start + self.bytes(var).unwrap_or(0).next_multiple_of(8) as i64;
            start
        };
        let places = vars.iter().map(place).collect();
        (places, (size + 15) / 16 * 16)
    }

    pub fn effect(&mut self, Statement { op, inputs, outputs, .. }: &Statement) -> Result<()> {
        match op {
            Op::Check => {
                let holds = self.elements(inputs[0])[0].0;
                self.require(holds);
            }
            Op::Poll => self.poll(),
            Op::Save => {
                let (places, size) = self.record(inputs);
                let (top, end) = (self.load_word(word::RECORDS), self.load_word(word::RECORDS_END));
                let needed = self.offset(top, size);
                let is_full = self.builder.ins().icmp(IntCC::UnsignedGreaterThan, needed, end);
                self.when(is_full, true, |this| {
                    this.run(routines::more_records(size as usize), &[]);
                    Ok(())
                })?;
                let top = self.load_word(word::RECORDS);
                let next = self.offset(top, size);
                self.store_word(word::RECORDS, next);
                for (&var, place) in inputs.iter().zip(places) {
                    let address = self.offset(top, place);
                    let (target, source) = (Memory::dense(self, address, var), self.held(var));
                    self.copy(&target, &source)?;
                }
                self.held[outputs[0]] = Some(Held::Elements(vec![top.into()]));
            }
            _ => {
                let record = self.elements(inputs[0])[0].0;
                for (&var, place) in outputs.iter().zip(self.record(outputs).0) {
                    let address = self.offset(record, place);
                    let memory = Memory::dense(self, address, var);
                    self.held[var] = Some(self.settle(memory, var));
                }
            }
        }
        Ok(())
    }
}

impl Held {
    fn each_value(&mut self, visit: &mut dyn FnMut(&mut ir::Value)) {
        match self {
            Held::Elements(elements) => {
                elements.iter_mut().flat_map(|Number(first, second)| [first].into_iter().chain(second)).for_each(visit);
            }
            Held::Memory(Memory { address, shape, strides, .. }) => {
                visit(address);
                for count in shape.iter_mut().chain(strides) {
                    if let Count::Varying(value) = count {
                        visit(value);
                    }
                }
            }
        }
    }
}
