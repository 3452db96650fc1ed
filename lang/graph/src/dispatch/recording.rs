//! What a tape records: an arena of the primitives applied, in order, with what their derivative rules will need.

use std::borrow::Cow;
use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::rc::Rc;

use smallvec::SmallVec;
use sumac_array::{Result, Site, memory, site};
use sumac_engine::{Combine, Reducer};

use super::bind::{bind, write};
use super::tensor::Repr;
use crate::{Derivative, Opaque, Prim, Recorded, ScalarOp, Tensor, Type};

pub(crate) type Name = Cow<'static, str>;

thread_local! {
    /// The operation whose derivative rule is running, if one is.
    static RULE: RefCell<Option<Name>> = const { RefCell::new(None) };
}

pub(crate) struct Recording {
    pub level: u32,
    pub open: Cell<bool>,
    pub entries: RefCell<Vec<Entry>>,
}

/// An operand as the walk back sees it.
pub(crate) struct Input {
    /// `None` for a constant.
    pub id: Option<u32>,
    pub ty: Type,
}

pub(crate) struct Applied {
    pub prim: Prim,
    pub inputs: SmallVec<[Input; 2]>,
    /// The operands and then the results, or only those that the rule needs: see [`Needs`].
    pub saved: SmallVec<[Tensor; 3]>,
    pub site: Site,
    pub name: Name,
}

impl Applied {
    pub fn is_compiled(&self) -> bool {
        matches!(&self.prim, Prim::Call(op) if op.accumulates())
    }
}

/// Entry `k` describes the value with id `k`.
pub(crate) enum Entry {
    /// A watched value, with its earlier id if it was on this tape already.
    Watched(Option<u32>),
    /// A result of the next `Applied`, other than its last.
    Result,
    Applied(Box<Applied>),
}

impl Entry {
    pub fn applied(&self) -> Option<&Applied> {
        if let Entry::Applied(applied) = self { Some(applied) } else { None }
    }

    /// The ids that its cotangent goes to.
    pub fn inputs(&self) -> impl Iterator<Item = u32> {
        let earlier = if let Entry::Watched(earlier) = self { *earlier } else { None };
        let operands = self.applied().into_iter().flat_map(|applied| &applied.inputs);
        earlier.into_iter().chain(operands.filter_map(|input| input.id))
    }
}

/// What the tape must save for a rule. Writes always save their indices.
enum Needs {
    Nothing,
    Operands(Range<usize>),
    /// The operands and the result; for a write, the old target and the value.
    All,
}

fn needs(prim: &Prim) -> Needs {
    match prim {
        Prim::Map(ScalarOp {
            derivative: Derivative::Partial(_) | Derivative::Picks(_) | Derivative::Pullback(_),
            ..
        })
        | Prim::Reduce(Reducer::Max | Reducer::Min | Reducer::Prod | Reducer::WrappingProd, _)
        | Prim::Update(_, Combine::Mul | Combine::Max | Combine::Min)
        | Prim::Scatter(Combine::Mul | Combine::Max | Combine::Min) => Needs::All,
        Prim::Scan { reducer: Reducer::Sum | Reducer::WrappingSum, .. } => Needs::Nothing,
        Prim::Select | Prim::Scan { .. } => Needs::Operands(0..1),
        Prim::Contract(_) => Needs::Operands(0..usize::MAX),
        Prim::Gather => Needs::Operands(1..usize::MAX),
        _ => Needs::Nothing,
    }
}

/// What a warning calls an operation that is being recorded: within a rule, the operation that the rule is of.
fn name_of(prim: &Prim) -> Name {
    RULE.with_borrow(Clone::clone).unwrap_or_else(|| match prim {
        Prim::Map(op) => op.name.into(),
        Prim::Reduce(reducer, _) | Prim::Scan { reducer, .. } => reducer.name().into(),
        Prim::Contract(_) => "@".into(),
        Prim::Call(op) => op.name().to_owned().into(),
        _ => "=".into(),
    })
}

pub(crate) fn within_rule<T>(name: Option<Name>, rule: impl FnOnce() -> T) -> T {
    let outer = RULE.replace(name);
    let result = rule();
    RULE.set(outer);
    result
}

/// A small view of a large buffer is copied, so that the tape does not make the next write to that buffer copy it all.
fn detached(tensor: &Tensor) -> Result<Tensor> {
    match tensor.repr() {
        Repr::Value(value) => match value.ready() {
            Some(array) if array.size() * array.dtype().size() * 8 < array.buffer_bytes() => Ok(array.copy()?.into()),
            _ => Ok(tensor.clone().typed()),
        },
        _ => Ok(tensor.clone().typed()),
    }
}

impl Recording {
    #[inline]
    pub fn is_open(&self) -> bool {
        self.open.get()
    }

    /// A tensor's id on this tape, if it has one, and the tensor that it stands for.
    pub fn split<'a>(&self, tensor: &'a Tensor) -> (Option<u32>, &'a Tensor) {
        match tensor.repr() {
            Repr::Taped { tape, id, primal } if std::ptr::eq(&**tape, self) => (Some(*id), primal),
            Repr::Taped { tape, primal, .. } if !tape.is_open() => self.split(primal),
            _ => (None, tensor),
        }
    }

    fn id_of(&self, tensor: &Tensor) -> Option<u32> {
        self.split(tensor).0
    }

    /// The same, for a tensor that tapes inside this one may still be recording.
    pub fn id_beneath(&self, tensor: &Tensor) -> Option<u32> {
        match tensor.repr() {
            Repr::Taped { tape, primal, .. } if tape.level > self.level => self.id_beneath(primal),
            _ => self.id_of(tensor),
        }
    }

    fn next_id(&self, entry: Entry) -> Result<u32> {
        let mut entries = self.entries.borrow_mut();
        if entries.len() % (1 << 16) == (1 << 16) - 1 {
            // What the entries save is mostly too small for the arrays' own count to see.
            memory::check(entries.len() * size_of::<Applied>())
                .map_err(|error| error.context("recording a derivative"))?;
        }
        entries.push(entry);
        Ok(entries.len() as u32 - 1)
    }

    pub fn push(self: &Rc<Self>, entry: Entry, primal: Tensor) -> Result<Tensor> {
        Ok(Tensor::new(Repr::Taped { tape: self.clone(), id: self.next_id(entry)?, primal }))
    }

    fn applied(&self, prim: &Prim, args: &[&Tensor]) -> Box<Applied> {
        let inputs = args.iter().map(|arg| Input { id: self.id_of(arg), ty: arg.ty() }).collect();
        Box::new(Applied {
            prim: prim.clone(),
            inputs,
            saved: SmallVec::new(),
            site: site::current(),
            name: name_of(prim),
        })
    }

    pub fn bind(self: &Rc<Self>, prim: &Prim, args: &[&Tensor]) -> Result<Tensor> {
        let primals: SmallVec<[&Tensor; 3]> = args.iter().map(|arg| self.split(arg).1).collect();
        let result = bind(prim, &primals)?;
        if !result.dtype().is_inexact() {
            return Ok(result);
        }
        let mut applied = self.applied(prim, args);
        applied.saved = match needs(prim) {
            Needs::Nothing => SmallVec::new(),
            Needs::Operands(range) => {
                primals[range.start..range.end.min(args.len())].iter().map(|x| detached(x)).collect::<Result<_>>()?
            }
            Needs::All => primals.iter().map(|x| detached(x)).chain([Ok(result.clone())]).collect::<Result<_>>()?,
        };
        self.push(Entry::Applied(applied), result)
    }

    pub fn write(self: &Rc<Self>, prim: &Prim, target: &mut Tensor, rest: &[&Tensor]) -> Result<()> {
        let mut applied = self.applied(prim, &[&[&*target], rest].concat());
        let primals: SmallVec<[&Tensor; 3]> = rest.iter().map(|arg| self.split(arg).1).collect();
        applied.saved = primals[1..].iter().map(|index| detached(index)).collect::<Result<_>>()?;
        if !matches!(needs(prim), Needs::Nothing) {
            applied.saved.extend([self.split(target).1.clone(), primals[0].clone()]);
        }
        let was_taped = applied.inputs[0].id.is_some();
        let new_id = self.next_id(Entry::Applied(applied))?;
        if was_taped && let Repr::Taped { id, primal, .. } = &mut Rc::make_mut(&mut target.0).repr {
            write(prim, primal, &primals)?;
            *id = new_id;
        } else {
            write(prim, target, &primals)?;
            *target = Tensor::new(Repr::Taped { tape: self.clone(), id: new_id, primal: target.clone() });
        }
        Ok(())
    }

    pub fn call(self: &Rc<Self>, op: &Rc<dyn Opaque>, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let primals: Vec<Tensor> = inputs.iter().map(|input| detached(self.split(input).1)).collect::<Result<_>>()?;
        let watched: Vec<bool> = inputs.iter().map(|input| self.id_of(input).is_some()).collect();
        let Recorded { results, active, rule } = op.record(&primals, &watched).unwrap_or_else(|| {
            let results = Tensor::call_shared(op, &primals)?;
            let active = results.iter().map(|result| result.dtype().is_inexact()).collect();
            Ok(Recorded { results, active, rule: op.clone() })
        })?;
        let mut applied = self.applied(&Prim::Call(rule), &inputs.iter().collect::<Vec<_>>());
        applied.saved = primals.into_iter().chain(results.iter().cloned()).collect();
        let entries = (1..results.len()).map(|_| Entry::Result).chain([Entry::Applied(applied)]);
        let trace = |((result, entry), is_active): ((Tensor, Entry), bool)| match is_active {
            true => self.push(entry, result),
            false => self.next_id(entry).map(|_| result),
        };
        results.into_iter().zip(entries).zip(active).map(trace).collect()
    }
}
