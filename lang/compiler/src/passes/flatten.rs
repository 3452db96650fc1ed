//! Turns closed, nested programs into one [`Unit`], and simplifies their branches and loops on the way.

use std::any::Any;

use rustc_hash::FxHashMap;
use sumac_array::{Result, Scalar, View, bail};
use sumac_graph::{Check, Equation, Prim, Program, Type};

use super::ranges::Range;
use super::scopes::{Conduct, Scopes};
use crate::control::{Control, ROOM, integer, is_placeholder};
use crate::imported::restated;
use crate::ir::{Access, Block, Exit, Op, Shared, Statement, Var};
use crate::tiled::is_tiled;

/// A branch with no more than this many cheap statements on a side runs both, and selects.
const SPECULATED: usize = 5;
/// The same for the second operand of `and` or `or`, whose result would be branched on again.
const SPECULATED_TEST: usize = 20;
/// A loop of so few passes, none of them long, does not look for an interrupt.
const BRIEF: i128 = 64;

struct Flattener {
    scopes: Scopes,
    /// Placeholders that stand for the same length as another, or for a known one.
    lengths: FxHashMap<usize, usize>,
    is_brief: bool,
}

/// The results, or `None` after something that always leaves.
type Outcome = Result<Option<Vec<Var>>>;

pub fn flatten(program: &Program) -> Result<crate::ir::Unit> {
    let mut this = Flattener { scopes: Scopes::new(), lengths: FxHashMap::default(), is_brief: false };
    let params: Vec<Var> = program.inputs.iter().map(|&var| this.scopes.declare(program.types[var].clone())).collect();
    if let Some(outputs) = this.inline(program, &params)? {
        this.leave(Some(0), outputs);
    }
    let body = this.scopes.leave(params, Vec::new());
    Ok(crate::ir::Unit { body, ..this.scopes.unit })
}

fn always_leaves(program: &Program) -> bool {
    program.equations.iter().any(|equation| match Control::of(&equation.prim) {
        Some(Control::Branch(sides)) => sides.iter().all(always_leaves),
        control => matches!(control, Some(Control::Leave(_))),
    })
}

fn has_long_step(program: &Program) -> bool {
    program.equations.iter().any(|equation| match (&equation.prim, Control::of(&equation.prim)) {
        (_, Some(control)) => control.programs().iter().any(has_long_step),
        (Prim::Map(_), _) => is_tiled(&program.types[equation.outputs[0]].shape),
        (Prim::Reduce(..) | Prim::Contract(_), _) => is_tiled(&program.types[equation.inputs[0]].shape),
        _ => false,
    })
}

/// Whether an operation from `source` to `result` has made no use of a placeholder's number.
fn is_blind(prim: &Prim, source: &Type, result: &Type) -> bool {
    let long = |ty: &Type| ty.shape.iter().copied().filter(|&length| length != 1).collect::<Vec<_>>();
    let is_whole = |view: &View, axis: usize| {
        let steps: Vec<_> = view.moving().filter(|step| step.source == axis).collect();
        view.starts[axis] == 0
            && matches!(steps[..], [step] if step.by == 1 && result.shape[step.axis] == source.shape[axis])
    };
    match prim {
        Prim::Reshape(_) => long(source) == long(result),
        Prim::View(view) => {
            (0..source.shape.len()).all(|axis| !is_placeholder(source.shape[axis]) || is_whole(view, axis))
        }
        Prim::Concat(_) | Prim::Update(..) => false,
        _ => true,
    }
}

impl Flattener {
    fn inline(&mut self, program: &Program, inputs: &[Var]) -> Outcome {
        let mut vars = vec![0; program.types.len()];
        program.inputs.iter().zip(inputs).for_each(|(&own, &var)| vars[own] = var);
        for (own, array) in &program.constants {
            if array.shape().iter().any(|&length| is_placeholder(length)) {
                bail!("an array is too long");
            }
            vars[*own] = self.scopes.constant(array);
        }
        for equation in &program.equations {
            let inputs: Vec<Var> = equation.inputs.iter().map(|&own| vars[own]).collect();
            let types = equation.outputs.iter().map(|&own| self.resolved(&program.types[own]));
            let Some(outputs) = self.equation(equation, inputs, types.collect::<Result<_>>()?)? else {
                return Ok(None);
            };
            equation.outputs.iter().zip(outputs).for_each(|(&own, var)| vars[own] = var);
        }
        Ok(Some(program.outputs.iter().map(|&own| vars[own]).collect()))
    }

    fn resolved(&self, ty: &Type) -> Result<Type> {
        let length = |&length: &usize| match self.lengths.get(&length) {
            Some(&known) => Ok(known),
            None if is_placeholder(length) && length != ROOM => bail!("an array is too long"),
            None => Ok(length),
        };
        Ok(Type { shape: ty.shape.iter().map(length).collect::<Result<_>>()?, dtype: ty.dtype })
    }

    fn equation(&mut self, equation: &Equation, inputs: Vec<Var>, mut types: Vec<Type>) -> Outcome {
        let scopes = &mut self.scopes;
        scopes.site = equation.site;
        if let Prim::Call(op) = &equation.prim {
            return match Control::of(&equation.prim) {
                Some(control) => self.control(control, inputs, types),
                None if (&**op as &dyn Any).is::<Check>() => {
                    if scopes.unit.scalar(inputs[0]) != Some(Scalar::Bool(true)) {
                        scopes.place(Op::Check, inputs, types, Vec::new(), true);
                    }
                    Ok(Some(Vec::new()))
                }
                None if let Some(program) =
                    restated(&**op, &inputs.iter().map(|&var| scopes.ty(var)).collect::<Vec<_>>()) =>
                {
                    self.inline(&program?, &inputs)
                }
                None if inputs.iter().any(|&var| scopes.unit.size(var).is_none()) => {
                    bail!("it calls `{}` with an array whose length varies", op.name())
                }
                None => Ok(Some(scopes.place(Op::Call(Shared(op.clone())), inputs, types, Vec::new(), true))),
            };
        }
        let (ty, first) = (types.swap_remove(0), inputs[0]);
        if inputs.iter().any(|&var| scopes.unit.size(var).is_none())
            && !is_blind(&equation.prim, &scopes.ty(first), &ty)
        {
            bail!("it does this with an array whose length varies");
        }
        Ok(Some(vec![match &equation.prim {
            Prim::Map(op) => scopes.map(op.func, &inputs),
            Prim::Select => scopes.select(&inputs),
            &Prim::Cast(dtype, mode) => scopes.cast(first, dtype, mode),
            Prim::Reduce(reducer, axes) => scopes.reduce(*reducer, axes, first, ty),
            Prim::View(view) => scopes.view(first, view, &ty.shape),
            Prim::Reshape(_) => scopes.reshape(first, ty),
            Prim::Contract(contraction) => scopes.contract(contraction, inputs, ty),
            &Prim::Concat(axis) => scopes.emit(Op::Concat(axis), inputs, ty, Conduct::Free),
            Prim::Gather => scopes.gather(first, &inputs[1..], ty)?,
            Prim::Update(view, combine) => scopes.write(Access::View(view.clone()), *combine, first, inputs[1], &[]),
            &Prim::Scatter(combine) => scopes.scatter(combine, first, inputs[1], &inputs[2..])?,
            &Prim::Scan { reducer, axis, reverse } => {
                scopes.emit(Op::Scan(reducer, axis, reverse), inputs, ty, Conduct::Fails)
            }
            Prim::StopGradient | Prim::Call(_) => first,
        }]))
    }

    fn exit(&mut self, number: usize, values: Vec<Var>) -> usize {
        self.scopes.unit.exits.push(Exit { number: Some(number), values });
        self.scopes.unit.exits.len() - 1
    }

    fn leave(&mut self, number: Option<usize>, values: Vec<Var>) {
        if let Some(number) = number {
            self.scopes.scope().mark = self.exit(number, values);
        }
        self.scopes.place(Op::Leave, Vec::new(), Vec::new(), Vec::new(), true);
    }

    fn control(&mut self, control: &Control, inputs: Vec<Var>, mut types: Vec<Type>) -> Outcome {
        let (scopes, stays) = (&mut self.scopes, Conduct::Stays { fails: false });
        Ok(Some(match control {
            Control::Block(body) => return self.inline(body, &inputs),
            Control::Branch(sides) => return self.branch(sides, inputs[0], &inputs[1..], types),
            Control::Loop { body, keeps_records } => self.repeat(body, *keeps_records, &inputs)?,
            Control::Procedure { body, arity, calls_left } => {
                scopes.enter(false);
                scopes.scope().mark = 0;
                let params: Vec<Var> = inputs[..*arity].iter().map(|&var| scopes.declare(scopes.ty(var))).collect();
                let results = self.inline(body, &[&params[..], &inputs[*arity..]].concat())?.unwrap_or_default();
                let blocks = vec![self.scopes.leave(params, results)];
                self.scopes.place(Op::Procedure(*calls_left), inputs[..*arity].to_vec(), types, blocks, true)
            }
            Control::Recur(_) => scopes.place(Op::Recur, inputs, types, Vec::new(), true),
            &Control::Mark(number) => {
                self.scopes.scope().mark = self.exit(number, inputs);
                Vec::new()
            }
            &Control::Leave(number) => {
                self.leave(number, inputs);
                return Ok(None);
            }
            Control::Poll if self.is_brief => Vec::new(),
            Control::Poll => scopes.place(Op::Poll, inputs, types, Vec::new(), true),
            Control::Undefined(ty) if ty.shape.is_empty() => vec![scopes.number(0.0, ty.dtype)],
            Control::Undefined(_) => vec![scopes.emit(Op::Undefined, inputs, types.swap_remove(0), stays)],
            Control::Nothing(ty) => {
                let zero = scopes.number(0.0, ty.dtype);
                let view = Access::View(sumac_array::View::broadcast(&[], &ty.shape));
                let nothing = scopes.emit(Op::Read(view), vec![zero], ty.clone(), stays);
                scopes.nothings.push(nothing);
                vec![nothing]
            }
            &Control::Length(length) => {
                let same = scopes.unit.lengths.iter().find(|entry| *entry.1 == inputs[0]).map(|entry| *entry.0);
                if same.is_none() && scopes.unit.lengths.insert(length, inputs[0]).is_some() {
                    bail!("it repeats a slice whose length varies");
                }
                self.lengths.insert(length, same.unwrap_or(length));
                Vec::new()
            }
            Control::Window(shape) => {
                vec![scopes.emit(
                    Op::Read(Access::Window((0..shape.len()).collect())),
                    inputs,
                    types.swap_remove(0),
                    Conduct::Free,
                )]
            }
            &Control::Place(combine) => {
                let (value, axes) = scopes.without_new_axes(inputs[1]);
                vec![scopes.write(Access::Window(axes), combine, inputs[0], value, &inputs[2..])]
            }
            Control::Resize(_) => vec![scopes.resize(inputs[0], types.swap_remove(0))],
            Control::Pack => vec![scopes.pack(inputs[0], types.swap_remove(0))],
            Control::Trim => vec![scopes.emit(Op::Trim, inputs, types.swap_remove(0), stays)],
            Control::Append(_) => vec![scopes.emit(Op::Append, inputs, types.swap_remove(0), stays)],
            Control::Save => vec![scopes.emit(Op::Save, inputs, integer(), stays)],
            Control::Load(_) => scopes.place(Op::Load, inputs, types, Vec::new(), false),
        }))
    }

    fn side(&mut self, program: &Program, inputs: &[Var]) -> Result<Block> {
        self.scopes.enter(false);
        let results = self.inline(program, inputs)?;
        Ok(self.scopes.leave(Vec::new(), results.unwrap_or_default()))
    }

    fn branch(&mut self, sides: &[Program; 2], condition: Var, inputs: &[Var], types: Vec<Type>) -> Outcome {
        if let Some(holds) = self.scopes.unit.scalar(condition) {
            return self.inline(&sides[usize::from(!holds.is_true())], inputs);
        }
        // What follows a way out is no longer in a branch.
        if let Some(out) = sides.iter().position(always_leaves) {
            let mut blocks = vec![Block::default(); 2];
            blocks[out] = self.side(&sides[out], inputs)?;
            self.scopes.place(Op::If, vec![condition], Vec::new(), blocks, false);
            return self.inline(&sides[1 - out], inputs);
        }
        let (site, mut yes, mut no) = (self.scopes.site, self.side(&sides[0], inputs)?, self.side(&sides[1], inputs)?);
        self.scopes.site = site;
        if yes.leaves() || no.leaves() {
            let both = yes.leaves() && no.leaves();
            let outputs = self.scopes.place(Op::If, vec![condition], types, vec![yes, no], false);
            if both {
                self.leave(None, Vec::new());
            }
            return Ok((!both).then_some(outputs));
        }
        if let Some(same) = matching(&yes, &no) {
            no.statements.clear();
            no.results.iter_mut().for_each(|var| *var = same.get(var).copied().unwrap_or(*var));
            std::mem::take(&mut yes.statements).into_iter().for_each(|statement| self.scopes.adopt(statement));
        }
        let differing: Vec<usize> = (0..types.len()).filter(|&at| yes.results[at] != no.results[at]).collect();
        let mut outputs = yes.results.clone();
        let are_scalars = differing.iter().all(|&at| types[at].shape.is_empty());
        let most = if differing.iter().all(|&at| types[at].dtype.is_bool()) { SPECULATED_TEST } else { SPECULATED };
        if are_scalars && differing.len() <= SPECULATED && self.is_cheap(&yes, most) && self.is_cheap(&no, most) {
            let (yes, no) = (self.scopes.repeat(yes), self.scopes.repeat(no));
            outputs.clone_from(&yes);
            differing.iter().for_each(|&at| outputs[at] = self.scopes.select(&[condition, yes[at], no[at]]));
            return Ok(Some(outputs));
        }
        for block in [&mut yes, &mut no] {
            block.results = differing.iter().map(|&at| block.results[at]).collect();
        }
        let range = |at: usize| Some(self.scopes.ranges[yes.results[at]]?.or(self.scopes.ranges[no.results[at]]?));
        let ranges: Vec<Option<Range>> = (0..differing.len()).map(range).collect();
        let types = differing.iter().map(|&at| types[at].clone()).collect();
        let merged = self.scopes.place(Op::If, vec![condition], types, vec![yes, no], false);
        for ((at, var), range) in differing.into_iter().zip(merged).zip(ranges) {
            (outputs[at], self.scopes.ranges[var]) = (var, range);
        }
        Ok(Some(outputs))
    }

    fn is_cheap(&self, block: &Block, most: usize) -> bool {
        let is_cheap = |statement: &Statement| {
            let is_quick = match &statement.op {
                Op::Map(func) => func.cost() <= 1,
                op => matches!(op, Op::Select | Op::Cast(_)),
            };
            is_quick && statement.exit.is_none() && self.scopes.unit.types[statement.outputs[0]].shape.is_empty()
        };
        block.statements.len() <= most && block.statements.iter().all(is_cheap)
    }

    fn repeat(&mut self, body: &Program, keeps_records: bool, inputs: &[Var]) -> Result<Vec<Var>> {
        let (site, start, end) = (self.scopes.site, self.scopes.range(inputs[0]), self.scopes.range(inputs[1]));
        let carried: Vec<usize> = (1..body.outputs.len()).filter(|&at| body.outputs[at] != body.inputs[at]).collect();
        let mut own = inputs[1..].to_vec();
        self.scopes.enter(true);
        for at in [0].iter().chain(&carried) {
            own[*at] = self.scopes.declare(self.scopes.ty(own[*at]));
        }
        self.scopes.ranges[own[0]] = Some(Range(start.0, (end.1 - 1).max(start.0)));
        let was_brief = std::mem::replace(&mut self.is_brief, end.1 - start.0 <= BRIEF && !has_long_step(body));
        let results = self.inline(body, &own)?;
        (self.is_brief, self.scopes.site) = (was_brief, site);
        let pick = |vars: &[Var]| [0].iter().chain(&carried).map(|&at| vars[at]).collect::<Vec<_>>();
        let block = self.scopes.leave(pick(&own), results.map(|results| pick(&results)).unwrap_or_default());
        let types = block.params.iter().map(|&var| self.scopes.ty(var)).collect();
        let operands = [vec![inputs[0]], pick(&inputs[1..])].concat();
        let last = self.scopes.place(Op::Loop(keeps_records), operands, types, vec![block], false);
        let mut outputs = inputs[1..=body.outputs.len()].to_vec();
        [0].iter().chain(&carried).zip(last).for_each(|(&at, var)| outputs[at] = var);
        Ok(outputs)
    }
}

/// If two blocks do the same: for each variable of the second, that of the first.
fn matching(first: &Block, second: &Block) -> Option<FxHashMap<Var, Var>> {
    let mut same = FxHashMap::default();
    (first.statements.len() == second.statements.len()).then_some(())?;
    for (a, b) in first.statements.iter().zip(&second.statements) {
        let inputs = b.inputs.iter().map(|var| same.get(var).unwrap_or(var));
        // These are the operations whose operands decide the type of their result.
        let is_plain = matches!(
            a.op,
            Op::Map(_)
                | Op::Select
                | Op::Reduce(..)
                | Op::Contract(..)
                | Op::Read(Access::View(_) | Access::Item)
                | Op::Write(..)
        );
        (is_plain && a.op == b.op && a.exit == b.exit && a.inputs.iter().eq(inputs)).then_some(())?;
        same.insert(b.outputs[0], a.outputs[0]);
    }
    Some(same)
}
