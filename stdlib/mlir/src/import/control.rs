//! Calls, branches and loops, of StableHLO and of `scf`. They stay control flow when a module is exported again.

use super::machine::{Call, Item, Machine, integer, items};
use super::table::{MANY, OpDef, many};
use super::verify;
use crate::arithmetic::{add, convert, number};
use crate::ir::Region;
use crate::parse::Typing::{Effect, Free};
use std::cell::RefCell;
use std::mem::take;
use sumac_array::{DType, Result, bail, error, interrupt, shape};
use sumac_compiler::{POLICY, Policy};
use sumac_graph::{Tensor, cond, is_batching, is_differentiating, is_staging, try_stage_for, while_loop};

/// A loop of this many passes is worth compiling.
const HOT: usize = 200;

pub static OPS: &[OpDef] = &[
    many("func.call spirv.FunctionCall", 0, Free, call).up_to(MANY).with("callee"),
    many("stablehlo.composite", 0, Free, call).up_to(MANY).with("name"),
    many("stablehlo.if scf.if", 1, Free, |c| {
        let regions = [c.region(1)?, c.region(0)?];
        branch(c.machine, &c.machine.read(&c.operands[0])?, &mut |machine, taken| {
            machine.run(regions[usize::from(taken)], vec![])
        })
    }),
    many("stablehlo.case", 1, Free, |c| {
        let Some((last, others)) = c.op.regions.split_last() else { bail!("there are no branches") };
        let index = c.tensor(0)?;
        switch(c.machine, &index, &(0..).zip(others).collect::<Vec<_>>(), last)
    }),
    many("scf.index_switch", 1, Free, |c| {
        let (index, default) = (c.tensor(0)?, c.region(0)?);
        let cases: Vec<_> = c.attributes().ints("cases")?.into_iter().zip(&c.op.regions[1..]).collect();
        switch(c.machine, &index, &cases, default)
    }),
    many("scf.execute_region", 0, Free, |c| c.machine.run(c.region(0)?, Vec::new())),
    many("stablehlo.while", 0, Free, stablehlo_while).up_to(MANY),
    many("scf.while", 0, Free, scf_while).up_to(MANY),
    many("scf.for", 3, Free, scf_for).up_to(MANY),
    many("scf.parallel", 3, Free, scf_parallel).up_to(MANY),
    // `scf.parallel` runs the regions of the one that ends its body.
    many("scf.reduce", 0, Effect, |_| Ok(Vec::new())).up_to(MANY),
    many("cf.assert", 1, Effect, |c| {
        let holds = c.tensor(0)?;
        if !condition(&holds)?.holds_everywhere()? {
            bail!("{}", c.attributes().text("msg")?.escape_debug());
        }
        Ok(Vec::new())
    }),
];

fn call(c: &mut Call) -> Result<Vec<Item>> {
    let function = verify::function(&c.machine.loaded.module, verify::callee(c.op).unwrap_or(""))?;
    c.machine.invoke(function, take(&mut c.operands))
}

fn condition(x: &Tensor) -> Result<&Tensor> {
    if x.rank() != 0 || !x.dtype().is_bool() {
        bail!("a condition must be one bool, not {}", x.ty());
    }
    Ok(x)
}

fn truth(x: &Tensor) -> Result<bool> {
    Ok(condition(x)?.item()?.is_true())
}

fn computed(state: Vec<Item>) -> Result<Vec<Item>> {
    interrupt::check()?;
    let compute = |item| match item {
        Item::Tensor(tensor) => tensor.computed().map(Item::Tensor),
        Item::Tuple(items) => computed(items).map(Item::Tuple),
        memref => Ok(memref),
    };
    state.into_iter().map(compute).collect()
}

fn flatten(items: &[Item], tensors: &mut Vec<Tensor>) -> Result<()> {
    for item in items {
        match item {
            Item::Tensor(tensor) => tensors.push(tensor.clone()),
            Item::Tuple(items) => flatten(items, tensors)?,
            Item::MemRef(_) => bail!("a memref cannot be the value of a branch or loop that is mapped or exported"),
        }
    }
    Ok(())
}

fn rebuild(like: &[Item], tensors: &mut dyn Iterator<Item = Tensor>) -> Result<Vec<Item>> {
    let rebuild = |item: &Item| match item {
        Item::Tuple(items) => rebuild(items, tensors).map(Item::Tuple),
        _ => tensors.next().map(Item::Tensor).ok_or_else(|| error!("a region gives too few values")),
    };
    like.iter().map(rebuild).collect()
}

impl Machine<'_> {
    /// Traced control flow sees only tensors, so the first `buffers` buffers travel with the values.
    fn pack(&self, buffers: usize, values: &[Item]) -> Result<Vec<Tensor>> {
        let mut tensors = self.buffers[..buffers].to_vec();
        flatten(values, &mut tensors).map(|()| tensors)
    }

    fn unpack(&mut self, buffers: usize, like: &[Item], tensors: &[Tensor]) -> Result<Vec<Item>> {
        self.buffers = tensors[..buffers].to_vec();
        rebuild(like, &mut tensors[buffers..].iter().cloned())
    }
}

type Arm<'f, 'a> = &'f mut dyn FnMut(&mut Machine<'a>, bool) -> Result<Vec<Item>>;

fn branch<'a>(machine: &mut Machine<'a>, choice: &Tensor, arm: Arm<'_, 'a>) -> Result<Vec<Item>> {
    if !condition(choice)?.is_traced() {
        return arm(machine, truth(choice)?);
    }
    let (before, mut like) = (machine.buffers.clone(), Vec::new());
    let merged = cond(choice, &mut |taken| {
        machine.buffers.clone_from(&before);
        like = arm(machine, taken)?;
        machine.pack(before.len(), &like)
    });
    machine.buffers.clone_from(&before);
    machine.unpack(before.len(), &like, &merged?)
}

fn switch<'a>(
    machine: &mut Machine<'a>,
    index: &Tensor,
    cases: &[(i64, &'a Region)],
    default: &'a Region,
) -> Result<Vec<Item>> {
    if !index.is_traced() {
        let index = integer(index)?;
        return machine.run(cases.iter().find(|case| case.0 == index).map_or(default, |case| case.1), Vec::new());
    }
    match cases {
        [] => machine.run(default, Vec::new()),
        [(value, region)] => branch(machine, &index.eq(*value)?, &mut |machine, taken| {
            machine.run(if taken { region } else { default }, Vec::new())
        }),
        // Halving keeps the nesting shallow however many cases there are.
        _ => {
            let mut sorted = cases.to_vec();
            sorted.sort_by_key(|case| case.0);
            let (low, high) = sorted.split_at(cases.len() / 2);
            branch(machine, &index.lt(high[0].0)?, &mut |machine, taken| {
                switch(machine, index, if taken { low } else { high }, default)
            })
        }
    }
}

type Pass<'f, 'a> = &'f mut dyn FnMut(&mut Machine<'a>, Vec<Item>) -> Result<Vec<Item>>;
type Going<'f, 'a> = &'f mut dyn FnMut(&mut Machine<'a>, &[Item]) -> Result<Tensor>;

fn is_hot(passes: usize) -> bool {
    let is_wanted = if *POLICY == Policy::WhenHot { passes >= HOT } else { *POLICY == Policy::Always };
    is_wanted && !is_staging() && !is_batching() && !is_differentiating()
}

/// The state that the `rest` of a loop leaves, unless that has to be interpreted.
fn compiled<'a>(machine: &mut Machine<'a>, state: &[Item], rest: Pass<'_, 'a>) -> Result<Option<Vec<Item>>> {
    let before = machine.buffers.clone();
    let Ok(first) = machine.pack(before.len(), state) else { return Ok(None) };
    let last = sumac_compiler::run_once(&first, &mut |tensors| {
        let state = machine.unpack(before.len(), state, tensors)?;
        let last = rest(machine, state)?;
        machine.pack(before.len(), &last)
    });
    machine.buffers.clone_from(&before);
    last?.map(|last| machine.unpack(before.len(), state, &last)).transpose()
}

fn repeat_while<'a>(
    machine: &mut Machine<'a>,
    mut state: Vec<Item>,
    going: Going<'_, 'a>,
    pass: Pass<'_, 'a>,
) -> Result<Vec<Item>> {
    if !is_staging() {
        // The state is moved through the body, so that it can be written in place.
        let (mut passes, mut has_tried) = (0, false);
        while truth(&going(machine, &state)?)? {
            if is_hot(passes)
                && !std::mem::replace(&mut has_tried, true)
                && let Some(last) =
                    compiled(machine, &state, &mut |machine, state| repeat_while(machine, state, going, pass))?
            {
                return Ok(last);
            }
            passes += 1;
            state = computed(pass(machine, state)?)?;
        }
        return Ok(state);
    }
    let (buffers, first) = (machine.buffers.len(), machine.pack(machine.buffers.len(), &state)?);
    let shared = RefCell::new(machine);
    let last = while_loop(
        &first,
        &mut |tensors| {
            let machine = &mut **shared.borrow_mut();
            let state = machine.unpack(buffers, &state, tensors)?;
            condition(&going(machine, &state)?).cloned()
        },
        &mut |tensors| {
            let machine = &mut **shared.borrow_mut();
            let state = machine.unpack(buffers, &state, tensors)?;
            let next = pass(machine, state)?;
            machine.pack(buffers, &next)
        },
    )?;
    shared.into_inner().unpack(buffers, &state, &last)
}

type CountedPass<'f, 'a> = &'f mut dyn FnMut(&mut Machine<'a>, &Tensor, Vec<Item>) -> Result<Vec<Item>>;

/// `count` passes, each given its number from 0.
pub fn repeat<'a>(
    machine: &mut Machine<'a>,
    count: usize,
    mut state: Vec<Item>,
    pass: CountedPass<'_, 'a>,
) -> Result<Vec<Item>> {
    if is_hot(count)
        && let Some(last) = compiled(machine, &state, &mut |machine, state| repeat(machine, count, state, pass))?
    {
        return Ok(last);
    }
    if is_staging()
        && let Ok(first) = machine.pack(machine.buffers.len(), &state)
    {
        let before = machine.buffers.clone();
        let staged = try_stage_for(count, &first, &mut |counter, tensors| {
            let state = machine.unpack(before.len(), &state, tensors)?;
            let next = pass(machine, &counter.clone().typed(), state)?;
            machine.pack(before.len(), &next)
        })?;
        match staged {
            Some(last) => return machine.unpack(before.len(), &state, &last),
            None => machine.buffers = before,
        }
    }
    for counter in 0..count {
        state = computed(pass(machine, &number(counter as i64, DType::I64), state)?)?;
    }
    Ok(state)
}

type TensorPass<'f, 'a> = &'f mut dyn FnMut(&mut Machine<'a>, &Tensor, Vec<Tensor>) -> Result<Vec<Tensor>>;

/// [`repeat`], for a state of tensors.
pub fn repeat_on<'a>(
    machine: &mut Machine<'a>,
    count: usize,
    state: Vec<Tensor>,
    pass: TensorPass<'_, 'a>,
) -> Result<Vec<Tensor>> {
    let unwrap = |machine: &Machine, state: Vec<Item>| {
        state.into_iter().map(|item| machine.read(&item)).collect::<Result<Vec<_>>>()
    };
    let last = repeat(machine, count, items(state), &mut |machine, counter, state| {
        let state = unwrap(machine, state)?;
        pass(machine, counter, state).map(items)
    })?;
    unwrap(machine, last)
}

fn first_tensor(machine: &Machine, values: &[Item]) -> Result<Tensor> {
    machine.read(values.first().ok_or_else(|| error!("the region must give a condition"))?)
}

fn stablehlo_while(c: &mut Call) -> Result<Vec<Item>> {
    let (test, body) = (c.region(0)?, c.region(1)?);
    repeat_while(
        c.machine,
        take(&mut c.operands),
        &mut |machine, state| machine.run(test, state.to_vec()).and_then(|results| first_tensor(machine, &results)),
        &mut |machine, state| machine.run(body, state),
    )
}

/// The state is what the first region gives: the condition, then the values that it forwards.
fn scf_while(c: &mut Call) -> Result<Vec<Item>> {
    let (before, after) = (c.region(0)?, c.region(1)?);
    let first = c.machine.run(before, take(&mut c.operands))?;
    let mut last = repeat_while(
        c.machine,
        first,
        &mut |machine, state| first_tensor(machine, state),
        &mut |machine, mut state| {
            let next = machine.run(after, state.split_off(1))?;
            machine.run(before, next)
        },
    )?;
    Ok(last.split_off(1))
}

fn trip_count(low: &Tensor, high: &Tensor, step: &Tensor) -> Result<usize> {
    let (low, high, step) = (i128::from(integer(low)?), i128::from(integer(high)?), i128::from(integer(step)?));
    if step <= 0 {
        bail!("the step must be positive, not {step}");
    }
    Ok(((high - low + step - 1) / step).max(0) as usize)
}

fn induction(low: &Tensor, step: &Tensor, counter: &Tensor) -> Result<Tensor> {
    add(low, &crate::arithmetic::multiply(&convert(counter, low.dtype())?, step)?)
}

fn scf_for(c: &mut Call) -> Result<Vec<Item>> {
    let ([low, high, step], body) = (c.first()?, c.region(0)?);
    let state = take(&mut c.operands).split_off(3);
    let with = |counter: Tensor, state: Vec<Item>| [Item::Tensor(counter)].into_iter().chain(state).collect::<Vec<_>>();
    if ![&low, &high, &step].into_iter().any(Tensor::is_staged) {
        let count = trip_count(&low, &high, &step)?;
        return repeat(c.machine, count, state, &mut |machine, counter, state| {
            machine.run(body, with(induction(&low, &step, counter)?, state))
        });
    }
    let mut last = repeat_while(
        c.machine,
        with(low, state),
        &mut |machine, state| first_tensor(machine, state)?.lt(&high),
        &mut |machine, state| {
            let next = add(&first_tensor(machine, &state)?, &step)?;
            Ok(with(next, machine.run(body, state)?))
        },
    )?;
    Ok(last.split_off(1))
}

/// The position along each axis of row-major position `flat`.
pub fn unravel(flat: &Tensor, lengths: &[usize]) -> Result<Vec<Tensor>> {
    if lengths.len() == 1 {
        return Ok(vec![flat.clone()]);
    }
    let strides = shape::contiguous_strides(lengths);
    strides
        .iter()
        .zip(lengths)
        .map(|(&stride, &length)| flat.floor_div(stride.max(1) as i64)?.modulo(length.max(1) as i64))
        .collect()
}

/// The points that a loop over several counters visits.
pub struct Grid {
    lows: Vec<Tensor>,
    steps: Vec<Tensor>,
    counts: Vec<usize>,
}

impl Grid {
    pub fn new(lows: &[Tensor], highs: &[Tensor], steps: &[Tensor]) -> Result<Grid> {
        if [highs.len(), steps.len()] != [lows.len(); 2] {
            bail!("each counter needs two bounds and a step");
        }
        let counts = (0..lows.len()).map(|k| trip_count(&lows[k], &highs[k], &steps[k])).collect::<Result<_>>()?;
        Ok(Grid { lows: lows.to_vec(), steps: steps.to_vec(), counts })
    }

    pub fn size(&self) -> Result<usize> {
        shape::checked_size(&self.counts)
    }

    /// The counters at a row-major position.
    pub fn point(&self, flat: &Tensor) -> Result<Vec<Tensor>> {
        let position = unravel(flat, &self.counts)?;
        position.iter().enumerate().map(|(k, at)| induction(&self.lows[k], &self.steps[k], at)).collect()
    }
}

fn scf_parallel(c: &mut Call) -> Result<Vec<Item>> {
    let body = c.region(0)?;
    let rank = body.arguments.len();
    let (bounds, initial) = (c.tensors(..3 * rank)?, c.tensors(3 * rank..)?);
    let grid = Grid::new(&bounds[..rank], &bounds[rank..2 * rank], &bounds[2 * rank..])?;
    let (terms, reducers) = body
        .ops
        .last()
        .filter(|op| op.name == "scf.reduce")
        .map_or((&[][..], &[][..]), |op| (&op.operands, &op.regions));
    let last = repeat_on(c.machine, grid.size()?, initial, &mut |machine, counter, totals| {
        let terms = machine.probe(body, &grid.point(counter)?, terms)?;
        let folded = totals
            .into_iter()
            .zip(terms)
            .zip(reducers)
            .map(|((total, term), reducer)| machine.apply(reducer, &[total, term]));
        Ok(folded.collect::<Result<Vec<_>>>()?.concat())
    })?;
    Ok(items(last))
}
