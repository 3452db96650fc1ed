//! Turns a stage's values into code for registers, in which chains of float additions and multiplications are one step.

use smallvec::{SmallVec, smallvec};
use sumac_array::{DType, Site};
use sumac_simd::linear::{self, Terms};
use sumac_simd::{Loop, Versions};

use super::lower::{Address, Index, Lowered, Source, Stage};
use super::tiling::Tiling;
use crate::func::kind;
use crate::node::Scalarwise;
use crate::tuning::{STREAMED, UNCACHED_BYTES};
use crate::{Func, funcs};

/// A number that is the same over a whole tile: `factor`, times the element that a step points at.
#[derive(Clone, Copy)]
pub(crate) struct Scale {
    pub step: Option<usize>,
    pub factor: f64,
}

/// `(scale * first) * second`.
#[derive(Clone, Copy)]
pub(crate) struct Term {
    pub scale: Scale,
    pub first: usize,
    pub second: Option<usize>,
}

/// Terms added from the left, and then a constant.
pub(crate) struct Sum {
    pub terms: SmallVec<[Term; 2]>,
    pub constant: Option<Scale>,
}

/// Operands are the positions of earlier steps.
pub(crate) enum Action {
    /// Points at the operand if the tile lies densely in it, and copies the tile otherwise.
    Load(Address),
    /// Points at the tile's first element.
    Point(Address),
    Iota(Address),
    Func(&'static Loop, SmallVec<[usize; 3]>, Site),
    Select(SmallVec<[usize; 3]>),
    Linear(Versions<Terms>, Sum),
    /// The distance to each element of a gather.
    Locate(Vec<Index>, Site),
    Take(Address, usize),
    /// A gather whose indices, read where they lie, are the same along each row of the tile.
    TakeRows(Address, Vec<(Index, Address)>, Site),
}

pub(crate) struct Step {
    pub action: Action,
    pub dtype: DType,
    /// Never that of an operand.
    pub register: usize,
    /// Whether the register is this step's alone, so that a tile loaded again need not be copied again.
    pub owns_register: bool,
}

/// The last step gives the stage's body.
pub(crate) struct TileCode {
    pub steps: Vec<Step>,
    pub registers: usize,
    pub register_bytes: usize,
    /// The loads whose next tile follows in memory, and is worth fetching while this one is worked on.
    pub streams: SmallVec<[usize; 4]>,
    /// Whether the same goes for the output.
    pub streams_output: bool,
    /// Whether the output is too large to stay in cache, and so is written past it.
    pub bypasses_cache: bool,
    /// Into how many parts the fetching is cut: one goes before each step that is not a load.
    pub pauses: usize,
}

struct Compiler<'a> {
    stage: &'a Stage,
    tiling: &'a Tiling,
    uses: Vec<u32>,
    /// The step that gives each value as a tile.
    emitted: Vec<Option<usize>>,
    steps: Vec<Step>,
}

/// Widens the tile if the code turns out to need no register.
pub(super) fn compile(stage: &Stage, tiling: &mut Tiling, output: &[isize]) -> TileCode {
    let mut uses = vec![0; stage.values.len()];
    for value in &stage.values {
        match value {
            Lowered::Map { operands, .. } => operands.iter().for_each(|&operand| uses[operand] += 1),
            Lowered::Gather { indices, .. } => indices.iter().for_each(|index| uses[index.value] += 1),
            _ => {}
        }
    }
    let (emitted, steps) = (vec![None; uses.len()], Vec::with_capacity(uses.len()));
    let mut compiler = Compiler { stage, tiling, uses, emitted, steps };
    compiler.emit(stage.body);
    let mut steps = compiler.steps;
    let registers = assign_registers(&mut steps);
    let is_result = stage.reduction.is_none() && stage.readers.is_empty();
    let bypasses_cache = is_result && stage.volume() * stage.node.dtype.size() >= UNCACHED_BYTES;
    let is_in_place = |step: &Step| match &step.action {
        Action::Load(address) => address.strides[tiling.column] == 1,
        action => action.is_load(),
    };
    if stage.reduction.is_none()
        && !bypasses_cache
        && (tiling.rows, output[tiling.column]) == (1, 1)
        && steps.iter().rev().skip(1).all(is_in_place)
    {
        tiling.widen();
    }
    let widest = steps.iter().map(|step| step.dtype.size()).max().unwrap_or(1);
    // The extra lines keep registers from all starting in the same set of the cache.
    let register_bytes = (tiling.rows * tiling.columns * widest).next_multiple_of(64) + 192;
    let pauses = steps.iter().filter(|step| !step.action.is_load()).count();
    // Code of few steps streams well enough by itself.
    let follows = |strides: &[isize]| {
        let is_next =
            |&(var, step): &(usize, usize)| strides[var] * step as isize == (tiling.rows * tiling.columns) as isize;
        pauses >= 4 && strides[tiling.column] == 1 && tiling.order.last().is_some_and(is_next)
    };
    let is_stream = |&k: &usize| match &steps[k].action {
        Action::Load(address @ Address { source: Source::Memory(_), strides, .. }) => {
            follows(strides) && address.reach(&stage.lengths) > STREAMED
        }
        _ => false,
    };
    let streams = (0..steps.len()).filter(is_stream).collect();
    let streams_output = is_result && !bypasses_cache && follows(output) && stage.volume() > STREAMED;
    TileCode { steps, registers, register_bytes, streams, streams_output, bypasses_cache, pauses }
}

impl Compiler<'_> {
    fn push(&mut self, action: Action, dtype: DType) -> usize {
        let repeats = |address: &Address| self.tiling.order.iter().any(|&(var, _)| address.strides[var] == 0);
        let owns_register = matches!(&action, Action::Load(address) if repeats(address));
        self.steps.push(Step { action, dtype, register: 0, owns_register });
        self.steps.len() - 1
    }

    fn emit(&mut self, value: usize) -> usize {
        if let Some(step) = self.emitted[value] {
            return step;
        }
        let step = match &self.stage.values[value] {
            Lowered::Load(address) => self.push(Action::Load(address.clone()), address.dtype),
            Lowered::Iota(address) => self.push(Action::Iota(address.clone()), address.dtype),
            Lowered::Gather { address, indices, site } if let Some(indices) = self.per_row(indices) => {
                self.push(Action::TakeRows(address.clone(), indices, *site), address.dtype)
            }
            Lowered::Gather { address, indices, site } => {
                let indices = indices.iter().map(|index| Index { value: self.emit(index.value), ..*index }).collect();
                let offsets = self.push(Action::Locate(indices, *site), DType::I64);
                self.push(Action::Take(address.clone(), offsets), address.dtype)
            }
            Lowered::Map { op, operands, dtype, site } => {
                let action = self.emit_linear(value, *dtype).unwrap_or_else(|| {
                    let operands = operands.iter().map(|&operand| self.emit(operand)).collect();
                    match op {
                        Scalarwise::Func(_, routine) => Action::Func(routine, operands, *site),
                        Scalarwise::Select => Action::Select(operands),
                    }
                });
                self.push(action, *dtype)
            }
            Lowered::Unknown => unreachable!("lowering fills in every value"),
        };
        self.emitted[value] = Some(step);
        step
    }

    fn per_row(&self, indices: &[Index]) -> Option<Vec<(Index, Address)>> {
        let loaded = |index: &Index| match &self.stage.values[index.value] {
            Lowered::Load(address) if address.strides[self.tiling.column] == 0 && self.tiling.columns >= 8 => {
                Some((*index, address.clone()))
            }
            _ => None,
        };
        indices.iter().map(loaded).collect()
    }

    fn emit_linear(&mut self, value: usize, dtype: DType) -> Option<Action> {
        let mut sum = self.sum(value, dtype).or_else(|| self.product(value).map(Sum::of))?;
        let is_plain = |term: &Term| term.scale.step.is_none();
        let operations = sum.terms.len() + sum.terms.iter().filter(|term| term.second.is_some()).count() - 1;
        let operands_are_final = sum.terms.iter().all(is_plain) && sum.constant.is_none();
        if operations == 1 && operands_are_final && sum.terms[0].scale.factor == 1.0 {
            return None;
        }
        let routine = sum.routine(dtype)?;
        for term in &mut sum.terms {
            term.first = self.emit(term.first);
            term.second = term.second.map(|second| self.emit(second));
        }
        for scale in sum.terms.iter_mut().map(|term| &mut term.scale).chain(&mut sum.constant) {
            let Some(Lowered::Load(address)) = scale.step.take().map(|value| &self.stage.values[value]) else {
                continue;
            };
            match address.source {
                Source::Memory(start) if address.is_constant() => {
                    // SAFETY: the address is that of an element of the sum's type, which the graph keeps alive.
                    scale.factor *= unsafe { read_float(start.at(address.offset, dtype.size()), dtype) };
                }
                _ => scale.step = Some(self.push(Action::Point(address.clone()), dtype)),
            }
        }
        Some(Action::Linear(routine, sum))
    }

    fn operands_of(&self, value: usize, func: &Func) -> Option<&[usize]> {
        match &self.stage.values[value] {
            Lowered::Map { op: Scalarwise::Func(own, _), operands, dtype, .. } if own == func && dtype.is_float() => {
                Some(operands)
            }
            _ => None,
        }
    }

    /// Whether the step that uses a value may take over its work.
    fn is_private(&self, value: usize) -> bool {
        self.uses[value] == 1
    }

    fn is_uniform(&self, value: usize) -> bool {
        let Tiling { row, column, rows, .. } = *self.tiling;
        matches!(&self.stage.values[value], Lowered::Load(Address { strides, .. })
            if strides[column] == 0 && (rows == 1 || strides[row] == 0))
    }

    /// A value that is `scale * first`, as a term. Until it is emitted, a term holds values in place of steps.
    fn scaled(&self, value: usize) -> Option<Term> {
        let &[a, b] = self.operands_of(value, &funcs::MUL)? else { return None };
        let (scale, first) = [(a, b), (b, a)].into_iter().find(|&(scale, _)| self.is_uniform(scale))?;
        Some(Term { scale: Scale { step: Some(scale), factor: 1.0 }, first, second: None })
    }

    fn product(&self, value: usize) -> Option<Term> {
        let &[a, b] = self.operands_of(value, &funcs::MUL)? else { return None };
        let negated = |factor| self.operands_of(factor, &funcs::NEG).map(|operand| Term::of(operand[0]).negated(true));
        let times = |factor: usize, other: usize| {
            let inner = self.scaled(factor).or_else(|| negated(factor)).filter(|_| self.is_private(factor))?;
            Some(Term { second: Some(other), ..inner })
        };
        let plain = Term { second: Some(b), ..Term::of(a) };
        Some(self.scaled(value).or_else(|| times(a, b)).or_else(|| times(b, a)).unwrap_or(plain))
    }

    fn term(&self, value: usize) -> Term {
        self.product(value).filter(|_| self.is_private(value)).unwrap_or(Term::of(value))
    }

    /// An addition or subtraction, with as much of the work beneath it as one loop can do.
    fn sum(&self, value: usize, dtype: DType) -> Option<Sum> {
        let subtracts = self.operands_of(value, &funcs::SUB).is_some();
        let &[mut a, mut b] = self.operands_of(value, if subtracts { &funcs::SUB } else { &funcs::ADD })? else {
            return None;
        };
        let is_sum = |value| [&funcs::ADD, &funcs::SUB].iter().any(|func| self.operands_of(value, func).is_some());
        if subtracts && self.is_uniform(a) {
            let constant = Some(Scale { step: Some(a), factor: 1.0 });
            return Some(Sum { constant, ..Sum::of(self.term(b).negated(true)) });
        }
        if !subtracts && (self.is_uniform(a) || (is_sum(b) && !is_sum(a))) {
            (a, b) = (b, a);
        }
        let chain = self.is_private(a).then(|| self.sum(a, dtype)).flatten().filter(|sum| sum.constant.is_none());
        let mut sum = chain.unwrap_or_else(|| Sum::of(self.term(a)));
        if self.is_uniform(b) {
            sum.constant = Some(Scale { step: Some(b), factor: if subtracts { -1.0 } else { 1.0 } });
            return Some(sum);
        }
        let last = self.term(b).negated(subtracts);
        sum.push(last);
        if sum.routine(dtype).is_none() {
            sum = Sum::of(Term::of(a));
            sum.push(last);
        }
        Some(sum)
    }
}

/// # Safety
/// There must be an element of the float type `dtype` at the address.
#[inline]
pub(crate) unsafe fn read_float(element: *const u8, dtype: DType) -> f64 {
    // SAFETY: passed on from the caller.
    unsafe { if dtype == DType::F32 { f64::from(*element.cast::<f32>()) } else { *element.cast::<f64>() } }
}

impl Term {
    fn of(first: usize) -> Term {
        Term { scale: Scale { step: None, factor: 1.0 }, first, second: None }
    }

    fn negated(mut self, negate: bool) -> Term {
        self.scale.factor *= if negate { -1.0 } else { 1.0 };
        self
    }
}

impl Sum {
    fn of(term: Term) -> Sum {
        Sum { terms: smallvec![term], constant: None }
    }

    fn push(&mut self, term: Term) {
        self.terms.push(term);
        if self.terms.len() == 2 && term.second.is_some() {
            self.terms.swap(0, 1);
        }
    }

    fn routine(&self, dtype: DType) -> Option<Versions<Terms>> {
        let products = self.terms.iter().enumerate().map(|(k, term)| usize::from(term.second.is_some()) << k).sum();
        linear::find(kind(dtype), self.terms.len(), products)
    }
}

impl Action {
    pub fn is_load(&self) -> bool {
        matches!(self, Action::Load(_) | Action::Point(_))
    }

    fn tile_operands(&self) -> SmallVec<[usize; 8]> {
        match self {
            Action::Load(_) | Action::Point(_) | Action::Iota(_) | Action::TakeRows(..) => smallvec![],
            Action::Func(_, operands, _) | Action::Select(operands) => SmallVec::from_slice(operands),
            Action::Linear(_, sum) => {
                sum.terms.iter().flat_map(|term| [Some(term.first), term.second]).flatten().collect()
            }
            Action::Locate(indices, _) => indices.iter().map(|index| index.value).collect(),
            Action::Take(_, offsets) => smallvec![*offsets],
        }
    }
}

/// Reuses each register as soon as its last reader has run, and gives how many there are.
fn assign_registers(steps: &mut [Step]) -> usize {
    let mut last_reader = vec![usize::MAX; steps.len()];
    for (k, step) in steps.iter().enumerate() {
        step.action.tile_operands().into_iter().for_each(|operand| last_reader[operand] = k);
    }
    let (mut free, mut count) = (SmallVec::<[usize; 8]>::new(), 0);
    for k in 0..steps.len() {
        if matches!(steps[k].action, Action::Point(_)) {
            continue;
        }
        let reused = if steps[k].owns_register { None } else { free.pop() };
        steps[k].register = reused.unwrap_or(count);
        count += usize::from(reused.is_none());
        for operand in steps[k].action.tile_operands() {
            if last_reader[operand] == k && !steps[operand].owns_register {
                last_reader[operand] = usize::MAX;
                free.push(steps[operand].register);
            }
        }
    }
    count
}
