//! What compiled code takes from the interpreter: registers and top-level names, each with the form that it must have.

use sumac_array::{Result, bail};
use sumac_compiler::{Input, ROOM};
use sumac_graph::{Recorder, Tensor, Type};
use sumac_runtime::Value;

use super::filling::padded;
use super::form::{Container, Foreign, Form, MOST_PARTS, array_type, has_room, identical, is_small};
use super::{Frame, Lack, Machine};
use crate::Globals;
use crate::bytecode::{Op, Reg, flag};
use crate::globals::{Found, is_set};

#[derive(Clone)]
pub enum Source {
    Register(Reg),
    Global(Globals, u32),
}

impl PartialEq for Source {
    fn eq(&self, other: &Source) -> bool {
        match (self, other) {
            (Source::Register(a), Source::Register(b)) => a == b,
            (Source::Global(one, a), Source::Global(other, b)) => a == b && one.same(other),
            _ => false,
        }
    }
}

/// Which scalars are constants of the code, unless the code writes them.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
pub enum Constants {
    /// Integers and bools that have not been seen to change.
    #[default]
    Few,
    Exact,
    All,
}

/// What is known of how a source is used.
#[derive(Clone, Copy, Default)]
pub struct Usage {
    pub is_written: bool,
    /// Whether it is likely to differ at the next entry.
    pub changes: bool,
    pub is_appended_to: bool,
    /// Whether something in it may be.
    pub may_grow: bool,
}

#[derive(Default)]
pub struct Sources {
    /// The program that takes them. Without one, the code runs only once, and they are its constants.
    pub recorder: Option<Recorder>,
    pub constants: Constants,
    /// Those of the last trace from the same place.
    pub earlier: Vec<(Source, Form)>,
    pub forms: Vec<(Source, Form)>,
    /// One for each of the program's inputs.
    pub inputs: Vec<Input>,
    globals: Vec<(Source, Value)>,
    /// The values that must be the very same at each entry.
    pub fixed: Vec<Value>,
    /// What stands for each closure and foreign value that comes in.
    pub stand_ins: Vec<Value>,
    pub has_drawn: bool,
    /// Under a transform, how many more rows a history is given room for, at least.
    pub room: Option<usize>,
    /// The cost of a pass of the loop that was traced last.
    pub pass_cost: u64,
}

/// What an entry has found in the sources.
#[derive(Default)]
pub struct Given {
    pub leaves: Vec<Value>,
    pub foreign: Vec<Value>,
}

impl Given {
    /// Takes a value apart, and gives whether it has the form.
    pub fn add(&mut self, form: &Form, value: &Value) -> bool {
        match form {
            Form::Fixed(own) => return identical(own, value),
            Form::Number(ty, weak) => {
                let skipped = usize::from(has_room(ty));
                let Some((dtype, shape)) =
                    array_type(value).filter(|(_, shape)| shape.get(skipped..) == Some(&ty.shape[skipped..]))
                else {
                    return false;
                };
                self.leaves.push(value.clone());
                self.leaves.extend(shape[..skipped].iter().map(|&length| Value::length(length)));
                return (dtype, value.is_weak()) == (ty.dtype, *weak);
            }
            Form::Filling(ty, weak) => {
                let Some(leaves) = padded(value, ty).filter(|_| value.is_weak() == *weak) else { return false };
                self.leaves.extend(leaves);
            }
            Form::Tree(container, parts) => {
                if !container.is_of(value, parts.len())
                    || !parts.iter().zip(value.children()).all(|(part, child)| self.add(part, child))
                {
                    return false;
                }
                self.foreign.extend(matches!(container, Container::Closure(_)).then(|| value.clone()));
            }
            Form::Foreign(_) if is_set(value) => self.foreign.push(value.clone()),
            Form::Foreign(_) | Form::Either(_) => return false,
        }
        true
    }
}

impl Sources {
    pub fn parameter(&mut self, ty: Type, input: Input) -> Tensor {
        self.inputs.push(input);
        self.recorder.as_ref().expect("there is a program").parameter(ty)
    }

    /// Whether any of them may come in as something that only the tracer knows.
    pub fn may_be_special(&self) -> bool {
        self.room.is_some() || !self.stand_ins.is_empty()
    }

    /// What stands for a source's value in the trace.
    pub fn take(&mut self, source: Source, value: &Value, usage: Usage) -> Result<Value> {
        if self.recorder.is_none() {
            return Ok(value.clone());
        }
        let earlier = self.earlier.iter().find(|known| known.0 == source).map(|known| known.1.clone());
        let (form, traced) = self.admit(value, earlier.as_ref(), usage, true)?;
        self.forms.push((source, form));
        Ok(traced)
    }

    fn admit(&mut self, value: &Value, earlier: Option<&Form>, usage: Usage, is_whole: bool) -> Result<(Form, Value)> {
        let has_changed = earlier.is_some_and(|form| !matches!(form, Form::Fixed(own) if identical(own, value)));
        if let Some((dtype, shape)) = array_type(value) {
            let varies = match self.constants {
                _ if value.owns_memory() || (usage.is_written && (is_whole || has_changed)) => true,
                Constants::Few => has_changed || usage.changes || dtype.is_inexact(),
                Constants::Exact => dtype.is_inexact(),
                Constants::All => false,
            };
            if varies {
                let has_grown = matches!(earlier, Some(Form::Number(ty, _) | Form::Filling(ty, _)) if usage.may_grow && ty.shape[..] != *shape);
                let mut ty = Type::new(shape, dtype);
                if shape.first().is_some_and(|&length| length > 0) && (has_grown || (usage.is_appended_to && is_whole))
                {
                    ty.shape[0] = self.room.map_or(ROOM, |room| shape[0] + room.max(shape[0]));
                }
                let form = if ty.shape[..] == *shape || has_room(&ty) { Form::Number } else { Form::Filling };
                return self.admit_number(value, form(ty, value.is_weak()), usage.is_written);
            }
        }
        let is_foreign = match (Container::of(value), earlier) {
            _ if !value.owns_memory() => false,
            (_, Some(Form::Foreign(_))) => true,
            (Some(_), _) if is_whole && !is_small(value, &mut { MOST_PARTS }) => true,
            (Some(Container::Tuple), _) if usage.is_appended_to && is_whole => true,
            (Some(Container::Tuple | Container::Record(_)), Some(Form::Tree(container, parts)))
                if !container.is_of(value, parts.len()) && usage.is_written =>
            {
                true
            }
            (Some(container), _) => return self.admit_parts(value, container, earlier, usage),
            _ => matches!(value, Value::Object(_)) || (has_changed && !value.is_callable() && usage.is_written),
        };
        if is_foreign {
            self.stand_ins.push(Value::object(Foreign));
            return Ok((Form::Foreign(self.stand_ins.len() - 1), self.stand_ins[self.stand_ins.len() - 1].clone()));
        }
        self.fixed.extend(value.owns_memory().then(|| value.clone()));
        Ok((Form::Fixed(value.clone()), value.clone()))
    }

    fn admit_number(&mut self, value: &Value, form: Form, is_movable: bool) -> Result<(Form, Value)> {
        let array = if let Value::Tensor(tensor) = value { tensor.ready() } else { None };
        let strides = array.filter(|array| !is_movable && !array.is_contiguous()).map(|array| array.strides().into());
        let inputs = [Input { is_movable, strides }, Input::default()];
        let leaves: Vec<Value> =
            form.types().into_iter().zip(inputs).map(|(ty, input)| Value::Tensor(self.parameter(ty, input))).collect();
        let traced = form.build(&mut leaves.into_iter(), &[])?;
        Ok((form, traced))
    }

    fn admit_parts(
        &mut self,
        value: &Value,
        container: Container,
        earlier: Option<&Form>,
        usage: Usage,
    ) -> Result<(Form, Value)> {
        let earlier = match earlier {
            Some(Form::Tree(own, parts)) if own.is_of(value, parts.len()) => &parts[..],
            _ => &[],
        };
        let parts =
            value.children().iter().enumerate().map(|(at, child)| self.admit(child, earlier.get(at), usage, false));
        let (forms, children) = parts.collect::<Result<(Vec<_>, Vec<_>)>>()?;
        let traced = container.around(children);
        self.stand_ins.extend(matches!(container, Container::Closure(_)).then(|| traced.clone()));
        Ok((Form::Tree(container, forms), traced))
    }
}

impl Machine<'_> {
    /// What a top-level name means, unless reading it is still to be logged.
    pub(super) fn look_up(&self, globals: &Globals, slot: u32) -> Option<Value> {
        match globals.read_again(slot)? {
            Found::Value(value) => Some(value),
            Found::Held(position) => self.vm.stack.get(position).filter(|value| is_set(value)).cloned(),
            Found::Nothing => Some(Value::Unset),
        }
    }

    /// Fills the registers of those names that a frame's instructions may fetch, and that can be had without an
    /// effect. Then they are the same on every path.
    pub(super) fn fetch_early(&mut self, frame: Frame, fetches: impl IntoIterator<Item = usize>) {
        for pc in fetches {
            let instr = &frame.proto.code[pc];
            if instr.op != Op::Fetch || is_set(self.get(frame, instr.a)) {
                continue;
            }
            if frame.proto.source.is_none() {
                // Nothing keeps a log of what the library reads.
                frame.proto.globals.read(instr.d);
            }
            if self.look_up(&frame.proto.globals, instr.d).is_some()
                && let Ok(value) = self.fetch(frame, pc)
            {
                self.set(frame, instr.a, value);
            }
        }
    }

    #[inline(never)]
    pub(in crate::exec) fn fetch_traced(&mut self, frame: Frame, pc: usize) -> Result<Value> {
        let (globals, instr) = (&frame.proto.globals, &frame.proto.code[pc]);
        let (source, (base, saved)) = (Source::Global(globals.clone(), instr.d), &self.tracer().saved);
        let traced = *base..*base + saved.len();
        match (self.look_up(globals, instr.d), globals.read_again(instr.d)) {
            (Some(value), Some(Found::Held(position))) if traced.contains(&position) => return Ok(value),
            // The registers of the frame that is entered were filled just before, as far as they can be.
            (Some(Value::Unset), _) if traced.contains(&frame.base) && instr.has(flag::SOFT) => {
                return Ok(Value::Unset);
            }
            (Some(_), _) if !traced.contains(&frame.base) => {}
            _ => {
                self.tracer().lacks.push(Lack::Read(globals.clone(), instr.d));
                bail!("it has not run yet");
            }
        }
        let value = self.fetch_plainly(frame, pc)?;
        let found = self.look_up(globals, instr.d).unwrap_or_default();
        let sources = &mut self.tracer().sources;
        let known = sources.globals.iter().find(|known| known.0 == source).map(|known| known.1.clone());
        let traced = known.map_or_else(|| sources.take(source.clone(), &found, Usage::default()), Ok)?;
        sources.globals.push((source, traced.clone()));
        Ok(if is_set(&found) { traced } else { value })
    }
}
