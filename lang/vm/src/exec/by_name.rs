//! Running `lift(y, a)` and `grad(y, a)`.

use std::cell::RefCell;

use sumac_array::{Result, bail};
use sumac_graph::{Tape, Tensor};
use sumac_runtime::{Name, Object, Tree, Value};

use super::{Frame, Machine};
use crate::bytecode::{Detail, Instr, Reg, flag};

/// The tape of one run of a body.
struct BodyTape {
    tape: Tape,
    /// In the order in which they were watched.
    watched: RefCell<Vec<Watched>>,
}

struct Watched {
    /// `None` for a gradient that this body took, which is watched only to find out whether a later one needs its
    /// derivative.
    name: Option<Name>,
    tree: Tree,
    leaves: Vec<Tensor>,
    /// A variable to put back as it was: integers count as floats only while the tape runs, and an outer tape must find
    /// its own marks in order to do the same.
    original: Option<(Reg, Value)>,
}

impl Object for BodyTape {
    fn kind(&self) -> &'static str {
        "tape"
    }
}

impl BodyTape {
    fn of(value: &Value) -> &BodyTape {
        value.as_object().expect("the register holds a tape")
    }

    fn watch(&self, name: Option<Name>, value: &Value, reg: Option<Reg>) -> Result<Value> {
        let (tree, plain) = Tree::flatten_dense(value)?;
        let leaves: Vec<Tensor> = plain.iter().map(|leaf| self.tape.watch(leaf)).collect::<Result<_>>()?;
        let original = reg
            .filter(|_| value.is_sparse() || plain.iter().any(|leaf| !leaf.dtype().is_inexact() || leaf.is_taped()))
            .map(|reg| (reg, value.clone()));
        let traced = tree.rebuild(leaves.iter().cloned());
        let mut watched = self.watched.borrow_mut();
        watched.retain(|earlier| name.is_none() || earlier.name != name);
        watched.push(Watched { name, tree, leaves, original });
        Ok(traced)
    }
}

fn refuse_function(result: &Value) -> Result<()> {
    if result.is_callable() {
        bail!("`grad(y, a)` takes a result and a name, but this is a function"; "for a function, write `grad(f)(x)`");
    }
    Ok(())
}

impl Machine<'_> {
    pub(super) fn lift(&mut self, frame: Frame, instr: &Instr) -> Result<Value> {
        let group = frame.proto.group(instr);
        let Detail::Lift { result, names, gradient } = &group.detail else { unreachable!("a lift has names") };
        self.operands(frame, group).iter().skip(names.len()).try_for_each(refuse_function)?;
        self.world.lift(self.vm, result, frame.proto.source.unwrap_or_default(), names, *gradient)?.computed()
    }

    pub(super) fn start_tape(&mut self) -> Value {
        Value::object(BodyTape { tape: Tape::new(), watched: RefCell::default() })
    }

    pub(super) fn watch(&mut self, frame: Frame, instr: &Instr) -> Result<()> {
        let name = if let Detail::Name(name) = &frame.proto.group(instr).detail { Some(name.clone()) } else { None };
        let value = self.get(frame, instr.a);
        if value.is_callable() || !crate::globals::is_set(value) {
            return Ok(());
        }
        let traced = BodyTape::of(self.get(frame, instr.b)).watch(name, value, Some(instr.a))?;
        if instr.has(flag::GLOBAL) {
            self.hold(frame, instr.a);
        }
        self.set(frame, instr.a, traced);
        Ok(())
    }

    pub(super) fn gradient(&mut self, frame: Frame, instr: &Instr) -> Result<Value> {
        let Detail::Names(names) = &frame.proto.group(instr).detail else { unreachable!("a gradient has names") };
        let (tape, result) = (self.get(frame, instr.b).clone(), self.c(frame, instr));
        let own = BodyTape::of(&tape);
        refuse_function(&result)?;
        let watched = own.watched.borrow();
        let mut positions = Vec::new();
        for name in names {
            let Some(at) =
                watched.iter().position(|entry| entry.name.as_ref() == Some(&name.name) && !entry.leaves.is_empty())
            else {
                bail!("cannot differentiate with respect to `{}`: it holds no numbers here", name.name);
            };
            positions.push(at);
        }
        let first = positions.iter().copied().min().unwrap_or(0);
        let gradients = watched[first..].iter().filter(|entry| entry.name.is_none());
        let inputs = positions.iter().map(|&at| &watched[at]).chain(gradients).flat_map(|entry| entry.leaves.clone());
        let found =
            sumac_runtime::lending(self, || own.tape.gradient(&result.to_tensor()?, &inputs.collect::<Vec<_>>()))?;
        let asked: usize = positions.iter().map(|&at| watched[at].leaves.len()).sum();
        if found[asked..].iter().any(Option::is_some) {
            bail!("this depends on the results of earlier `grad(y, a)`s in a way that the body cannot follow";
"wrap one in `stop_gradient(…)` to count it as a constant; for higher derivatives, write `grad(f)` inside `grad`");
        }
        let mut found = found.into_iter();
        let mut results = Vec::new();
        for (name, &at) in names.iter().zip(&positions) {
            let Watched { tree, leaves, .. } = &watched[at];
            let parts: Vec<Option<Tensor>> = found.by_ref().take(leaves.len()).collect();
            if parts.iter().all(Option::is_none) {
                bail!("this does not depend on `{0}`, or came from an earlier `{0}`", name.name;
                    "compute it from `{}` in this same body, after that name's last assignment", name.name);
            }
            let filled = parts
                .into_iter()
                .zip(leaves)
                .map(|(part, leaf)| part.map_or_else(|| leaf.zeros_like(), |part| part.computed()));
            results.push(tree.rebuild(filled.collect::<Result<Vec<_>>>()?));
        }

        drop(watched);
        let gradient = if results.len() == 1 { results.swap_remove(0) } else { results.into() };
        if instr.has(flag::FINAL) { Ok(gradient) } else { own.watch(None, &gradient, None) }
    }

    pub(super) fn end_tape(&mut self, frame: Frame, instr: &Instr) {
        let tape = self.vm.stack[frame.at(instr.b)].take();
        let Some(own) = tape.as_object::<BodyTape>() else { return };
        own.tape.close();
        for Watched { leaves, original, .. } in own.watched.take() {
            let Some((reg, before)) = original else { continue };
            let is_unchanged =
                |now: Vec<Tensor>| now.len() == leaves.len() && now.iter().zip(&leaves).all(|(a, b)| a.same(b));
            if Tree::flatten(self.get(frame, reg)).is_ok_and(|(_, now)| is_unchanged(now)) {
                self.set(frame, reg, before);
            }
        }
    }
}
