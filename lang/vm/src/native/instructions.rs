//! What each instruction becomes in machine code.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{self, InstBuilder};
use sumac_array::DType;
use sumac_graph::ops;
use sumac_syntax::ast::{BinaryOp, UnaryOp};

use super::calls::Called;
use super::inputs::Source;
use super::numbers::{Kind, Number};
use super::translate::{Body, Role, Slot, State, Translator};
use crate::bytecode::{Detail, Instr, Op, Proto, Reg, Selector, flag};
use crate::operators::{binary_op, comparison_op};

impl Translator<'_> {
    /// Gives whether the block goes on to the next instruction; `None` leaves this one to the interpreter.
    pub fn instruction(&mut self, body: &mut Body, pc: usize, state: &mut State) -> Option<bool> {
        let (proto, instr) = (body.proto, &body.proto.code[pc]);
        let result = match instr.op {
            Op::Jump | Op::Loop | Op::RangeStart | Op::RangeNext | Op::EachStart | Op::EachNext | Op::Return => {
                return self.transfer(body, pc, state).map(|()| false);
            }
            Op::If | Op::IfEq | Op::IfNe | Op::IfLt | Op::IfLe | Op::IfGt | Op::IfGe => {
                let holds = match instr.op {
                    Op::If => self.truth(proto, state, instr.b)?,
                    _ => self.compute(proto, &Instr { op: Op::Compare, ..*instr }, state)?,
                };
                let mut ways = [pc + 1, instr.d as usize];
                ways.rotate_left(instr.has(flag::SENSE).into());
                self.branch(body, holds.value, [(ways[0], state), (ways[1], state)]);
                return Some(false);
            }
            Op::Call => {
                let group = proto.group(instr);
                let is_plain = group.is_plain_call() && !instr.has(flag::DROPPED);
                let callee = input(state, instr.b).filter(|_| is_plain)?;
                let args = group.operands.iter().map(|operand| self.slot(proto, state, operand.reg));
                let args = args.collect::<Option<Vec<_>>>()?;
                match self.call(callee, &args)? {
                    Called::Number(number) => Slot::Number(number),
                    Called::Returns(returns) => {
                        for (block, number) in returns {
                            self.builder.switch_to_block(block);
                            state[instr.a as usize] = Slot::Number(number);
                            self.jump(body, pc + 1, state);
                        }
                        return Some(false);
                    }
                }
            }
            Op::Set1 | Op::Set2 | Op::Set => return self.set(&body.role, proto, instr, state).map(|()| true),
            Op::CheckBool => return self.truth(proto, state, instr.b).map(|_| true),
            Op::Discard => return self.number(proto, state, instr.b).filter(|_| instr.flags == 0).map(|_| true),
            Op::LoopEnd => {
                state[instr.c as usize] = Slot::Unknown;
                Slot::Unknown
            }
            Op::Fetch => match state[instr.a as usize] {
                Slot::Unset => self.input(Source::Global(proto.globals.clone(), instr.d)).or_else(|| self.not_yet())?,
                _ => self.slot(proto, state, instr.a)?,
            },
            Op::Store if !self.context.written[instr.a as usize] => return self.not_yet(),
            Op::Store => Slot::Number(self.number(proto, state, instr.b)?),
            Op::Move => {
                let slot = self.slot(proto, state, instr.b)?;
                if let (Slot::Input(input), Role::Loop(_)) = (slot, &body.role) {
                    self.inputs[input].is_shared = true;
                }
                slot
            }
            Op::Get
                if let Detail::Path(path) = &proto.group(instr).detail
                    && let Selector::Field(name) = &path[0] =>
            {
                self.input(Source::Field(input(state, instr.b)?, name.clone()))?
            }
            _ => Slot::Number(self.compute(proto, instr, state)?),
        };
        state[instr.a as usize] = result;
        Some(true)
    }

    /// What a register holds, if it has a value.
    fn slot(&mut self, proto: &Proto, state: &State, reg: Reg) -> Option<Slot> {
        let constant = self.constant(&proto.template[reg as usize]).map(Slot::Number);
        constant.or(Some(state[reg as usize]).filter(|slot| matches!(slot, Slot::Number(_) | Slot::Input(_))))
    }

    fn number(&mut self, proto: &Proto, state: &State, reg: Reg) -> Option<Number> {
        self.slot(proto, state, reg)?.number()
    }

    fn truth(&mut self, proto: &Proto, state: &State, reg: Reg) -> Option<Number> {
        self.number(proto, state, reg).filter(|number| number.kind.dtype == DType::Bool)
    }

    /// The instructions that give a number, and do nothing else.
    fn compute(&mut self, proto: &Proto, instr: &Instr, state: &State) -> Option<Number> {
        match instr.op {
            Op::Constant => self.constant(&proto.constants[instr.d as usize]),
            Op::Add | Op::Sub | Op::Mul | Op::Div | Op::FloorDiv | Op::Mod | Op::Binary => {
                let args = [self.number(proto, state, instr.b)?, self.number(proto, state, instr.c)?];
                let is_plain = !instr.has(flag::NEGATED) || args[0].kind.dtype.is_float();
                self.apply(binary_op(instr.binary()).filter(|_| is_plain)?, &args)
            }
            Op::Compare => {
                let mut args = [self.number(proto, state, instr.b)?, self.number(proto, state, instr.c)?];
                let (op, is_swapped) = comparison_op(instr.comparison());
                args.rotate_left(is_swapped.into());
                self.apply(op, &args)
            }
            Op::Negate | Op::Unary => {
                let (op, operand) = match UnaryOp::ALL[instr.operator()] {
                    UnaryOp::Neg => (&ops::NEG, self.number(proto, state, instr.b)?),
                    UnaryOp::Invert => (&ops::NOT, self.number(proto, state, instr.b)?),
                    UnaryOp::Not => (&ops::NOT, self.truth(proto, state, instr.b)?),
                    UnaryOp::Plus => return None,
                };
                self.apply(op, &[operand])
            }
            Op::Get1 | Op::Get2 | Op::Get => {
                let indices = self.indices(proto, instr, state)?;
                let element = self.locate(input(state, instr.b)?, &indices)?;
                Some(self.load(element))
            }
            _ => None,
        }
    }

    /// The subscripts of a read or a write, if they are all numbers.
    fn indices(&mut self, proto: &Proto, instr: &Instr, state: &State) -> Option<Vec<Number>> {
        let regs = match instr.op {
            Op::Get1 | Op::Set1 => vec![instr.c],
            Op::Get2 | Op::Set2 => vec![instr.c, instr.d],
            _ => {
                let group = proto.group(instr);
                let Detail::Path(path) = &group.detail else { return None };
                let [selector] = &path[..] else { return None };
                group.plain_subscripts(selector)?.into_vec()
            }
        };
        regs.into_iter().map(|reg| self.number(proto, state, reg)).collect()
    }

    fn set(&mut self, role: &Role, proto: &Proto, instr: &Instr, state: &State) -> Option<()> {
        let array = input(state, instr.a).filter(|_| matches!(role, Role::Loop(_)))?;
        if instr.has(flag::GLOBAL) && !self.context.written[instr.a as usize] {
            return self.not_yet();
        }
        let (indices, number) = (self.indices(proto, instr, state)?, self.number(proto, state, instr.b)?);
        let update = match instr.binary() {
            _ if !instr.has(flag::UPDATE) => None,
            BinaryOp::Pow => return None,
            op => Some(binary_op(op)?),
        };
        self.write(array, &indices, update, number)
    }

    /// Takes the first way if the condition holds.
    fn branch(&mut self, body: &mut Body, condition: ir::Value, ways: [(usize, &State); 2]) {
        let [(first, first_args), (second, second_args)] = ways.map(|(pc, state)| self.version(body, pc, state));
        self.builder.ins().brif(condition, first, &first_args, second, &second_args);
    }

    /// Jumps, loops and returns.
    fn transfer(&mut self, body: &mut Body, pc: usize, state: &mut State) -> Option<()> {
        let (proto, instr) = (body.proto, &body.proto.code[pc]);
        let target = instr.d as usize;
        let bound = |reg: Reg| Some(state[reg as usize].number().filter(|bound| bound.kind.dtype == DType::I64)?.value);
        match instr.op {
            Op::Return => {
                let number = self.number(proto, state, instr.b)?;
                let Role::Callee(returns) = &mut body.role else { return None };
                self.charge(pc);
                let known = returns.iter().find(|(_, result)| result.kind == number.kind).map(|&(block, _)| block);
                let block = known.unwrap_or_else(|| {
                    let block = self.builder.create_block();
                    let result = self.builder.append_block_param(block, number.kind.register());
                    returns.push((block, Number::new(number.kind, result)));
                    block
                });
                self.builder.ins().jump(block, &[number.value.into()]);
                return Some(());
            }
            Op::RangeNext | Op::EachNext => {
                let walked = input(state, instr.c).filter(|_| instr.op == Op::EachNext);
                let (counter, end) = match (instr.op, bound(instr.b)?) {
                    (Op::RangeNext, counter) => (counter, bound(instr.c)?),
                    (_, counter) => (counter, self.vector_length(walked?)?),
                };
                self.spend(&body.role, pc + 1 - target);
                let (again, (done, args)) = (self.builder.create_block(), self.version(body, pc + 1, state));
                let goes_on = self.builder.ins().icmp(IntCC::SignedLessThan, counter, end);
                self.builder.ins().brif(goes_on, again, &[], done, &args);

                self.builder.switch_to_block(again);
                let mut item = Number::new(Kind::COUNTER, counter);
                if let Some(vector) = walked {
                    let element = self.locate(vector, &[item])?;
                    item = self.load(element);
                }
                let one = self.integer(1);
                let next = self.builder.ins().iadd(counter, one);
                state[instr.a as usize] = Slot::Number(item);
                state[instr.b as usize] = Slot::Number(Number::new(Kind::COUNTER, next));
            }
            Op::RangeStart => _ = (bound(instr.b)?, bound(instr.c)?),
            Op::EachStart => {
                self.vector_length(input(state, instr.c)?)?;
                state[instr.a as usize] = Slot::Number(Number::new(Kind::COUNTER, self.integer(0)));
            }
            Op::Loop => self.spend(&body.role, pc + 1 - target),
            _ => {}
        }
        self.jump(body, target, state);
        Some(())
    }
}

fn input(state: &State, reg: Reg) -> Option<usize> {
    if let Slot::Input(input) = state[reg as usize] { Some(input) } else { None }
}
