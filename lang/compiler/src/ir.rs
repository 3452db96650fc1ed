//! The flat form of a program: one set of variables, and statements in nested blocks.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::rc::Rc;

use rustc_hash::FxHashMap;
use sumac_array::{Array, Scalar, Shape, Site, View};
use sumac_engine::{CastMode, Combine, Func, Reducer, SmallReduction};
use sumac_graph::{Labels, Opaque, Type};

use crate::control::{ROOM, is_placeholder, varies};

/// An index into [`Unit::types`].
pub type Var = usize;

/// An array of up to this many elements lives in registers, and its operations are written out.
pub const TINY: usize = SmallReduction::IN_ROWS;

/// Compared by address.
pub struct Shared<T: ?Sized>(pub Rc<T>);

impl<T: ?Sized> Clone for Shared<T> {
    fn clone(&self) -> Self {
        Shared(self.0.clone())
    }
}

impl<T: ?Sized> PartialEq for Shared<T> {
    fn eq(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.0, &other.0)
    }
}

impl<T: ?Sized> Eq for Shared<T> {}

impl<T: ?Sized> Hash for Shared<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Rc::as_ptr(&self.0).addr().hash(state);
    }
}

impl fmt::Debug for Shared<dyn Opaque> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.name())
    }
}

/// A part of an array that strides can describe.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Access {
    View(View),
    /// Takes a position for each of the first axes.
    Item,
    /// Takes a start for each axis, and perhaps then a step for each. The part has these of the axes, and one position of each other.
    Window(Shape),
}

/// Whatever picks elements takes positions that are known to be in range.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    Map(Func),
    Select,
    Cast(CastMode),
    /// Elementwise statements, and perhaps a write or a reduction at their end, that run as one loop.
    Fused,
    Reduce(Reducer, Shape),
    Contract(Vec<Labels>, Labels, bool),
    Scan(Reducer, usize, bool),
    Concat(usize),
    Reshape,
    /// The same array, row-major.
    Dense,
    /// (source, positions…)
    Read(Access),
    /// (target, value, positions…)
    Write(Access, Combine),
    Gather,
    Scatter(Combine),
    Call(Shared<dyn Opaque>),

    /// The same array under another shape, whose lengths are the same at run time.
    Resize,
    Pack,
    Trim,
    Append,
    Undefined,
    Save,
    Load,

    Check,
    Poll,
    Leave,
    /// Takes a bool.
    If,
    /// Takes the counter's start and end, and the state. Says whether the records of a pass outlast it.
    Loop(bool),
    /// Says how deep it may call itself.
    Procedure(usize),
    Recur,
}

/// A set of variables.
#[derive(Clone, Default, PartialEq)]
pub struct Vars(Vec<u64>);

impl Vars {
    pub fn contains(&self, var: Var) -> bool {
        self.0.get(var / 64).is_some_and(|word| word >> (var % 64) & 1 == 1)
    }

    /// Gives whether it was absent.
    pub fn insert(&mut self, var: Var) -> bool {
        let is_new = !self.contains(var);
        self.0.resize(self.0.len().max(var / 64 + 1), 0);
        self.0[var / 64] |= 1 << (var % 64);
        is_new
    }

    pub fn remove(&mut self, var: Var) {
        if let Some(word) = self.0.get_mut(var / 64) {
            *word &= !(1 << (var % 64));
        }
    }

    pub fn add(&mut self, other: &Vars) {
        self.0.resize(self.0.len().max(other.0.len()), 0);
        self.0.iter_mut().zip(&other.0).for_each(|(word, more)| *word |= more);
    }
}

impl Extend<Var> for Vars {
    fn extend<I: IntoIterator<Item = Var>>(&mut self, vars: I) {
        vars.into_iter().for_each(|var| _ = self.insert(var));
    }
}

#[derive(Clone)]
pub struct Statement {
    pub op: Op,
    pub inputs: Vec<Var>,
    pub outputs: Vec<Var>,
    pub blocks: Vec<Block>,
    /// Where it leaves, if it can: an index into [`Unit::exits`].
    pub exit: Option<usize>,
    /// Whether it must run even if nothing uses its results, as the interpreter might raise an error there.
    pub is_check: bool,
    pub site: Site,
    /// The variables that are still needed after it, once `storage` has run.
    pub live: Vars,
}

impl Op {
    /// Whether its result may lie in the buffer of its first operand.
    pub fn is_view(&self, unit: &Unit, inputs: &[Var]) -> bool {
        match self {
            Op::Read(_) | Op::Reshape | Op::Dense | Op::Resize => true,
            Op::Pack => unit.size(inputs[0]).is_none(),
            _ => false,
        }
    }
}

impl Statement {
    /// The blocks that control passes through.
    pub fn inner(&self) -> &[Block] {
        if self.op == Op::Fused { &[] } else { &self.blocks }
    }

    /// The statement itself, or the last one of those fused in it.
    pub fn last(&self) -> &Statement {
        self.blocks.first().filter(|_| self.op == Op::Fused).and_then(|block| block.statements.last()).unwrap_or(self)
    }
}

#[derive(Clone, Default)]
pub struct Block {
    pub params: Vec<Var>,
    pub statements: Vec<Statement>,
    pub results: Vec<Var>,
    /// Whether its last statement is a branch whose sides give the results in its place.
    pub ends_in_branch: bool,
    /// Where it leaves if there is no memory to pass its results on.
    pub exit: Option<usize>,
    /// The variables that are still needed once its results are passed on.
    pub live: Vars,
}

impl Block {
    /// Whether it always leaves, and so gives no results.
    pub fn leaves(&self) -> bool {
        self.statements.last().is_some_and(|last| last.op == Op::Leave)
    }

    /// Visits every statement, outer ones first.
    pub fn visit<'a>(&'a self, visitor: &mut dyn FnMut(&'a Statement)) {
        for statement in &self.statements {
            visitor(statement);
            statement.inner().iter().for_each(|block| block.visit(visitor));
        }
    }
}

#[derive(Clone)]
pub struct Exit {
    /// As the program numbered it. The exit that gives nothing has none.
    pub number: Option<usize>,
    pub values: Vec<Var>,
}

#[derive(Default)]
pub struct Unit {
    pub types: Vec<Type>,
    pub constants: FxHashMap<Var, Array>,
    /// What each placeholder stands for.
    pub lengths: FxHashMap<usize, Var>,
    pub exits: Vec<Exit>,
    /// Its parameters are the inputs, and it ends by leaving.
    pub body: Block,
}

impl Unit {
    pub fn declare(&mut self, ty: Type) -> Var {
        self.types.push(ty);
        self.types.len() - 1
    }

    /// The number of elements, unless it varies.
    pub fn size(&self, var: Var) -> Option<usize> {
        (!varies(&self.types[var].shape)).then(|| self.types[var].shape.iter().product())
    }

    pub fn is_tiny(&self, var: Var) -> bool {
        self.size(var).is_some_and(|size| size <= TINY)
    }

    pub fn is_room(&self, var: Var) -> bool {
        self.types[var].shape.first() == Some(&ROOM)
    }

    pub fn scalar(&self, var: Var) -> Option<Scalar> {
        self.constants.get(&var)?.get(&[])
    }

    /// The variables that hold the lengths of `var`.
    pub fn lengths_of(&self, var: Var) -> impl Iterator<Item = Var> {
        let varying = self.types[var].shape.iter().filter(|&&length| is_placeholder(length));
        varying.filter_map(|length| self.lengths.get(length).copied())
    }

    /// The variables, with those that hold their lengths.
    pub fn with_lengths<'a>(&'a self, vars: &'a [Var]) -> impl Iterator<Item = Var> {
        vars.iter().flat_map(|&var| self.lengths_of(var).chain([var]))
    }

    /// What a statement reads, apart from its blocks and its exit.
    pub fn reads<'a>(&'a self, statement: &'a Statement) -> impl Iterator<Item = Var> {
        self.with_lengths(&statement.inputs).chain(statement.outputs.iter().flat_map(|&var| self.lengths_of(var)))
    }

    pub fn exit_values(&self, exit: Option<usize>) -> impl Iterator<Item = Var> {
        self.with_lengths(exit.map_or(&[], |exit| &self.exits[exit].values))
    }

    /// Panics unless every variable is defined once, and before it is used. The passes must keep it so.
    pub fn verify(&self) {
        fn block(unit: &Unit, body: &Block, mut known: Vars, defined: &mut Vars) {
            let define = |known: &mut Vars, vars: &[Var], defined: &mut Vars| {
                assert!(vars.iter().all(|&var| defined.insert(var) && known.insert(var)), "defined twice\n{unit}");
            };
            define(&mut known, &body.params, defined);
            for statement in &body.statements {
                let mut used = unit.reads(statement).chain(unit.exit_values(statement.exit));
                assert!(used.all(|var| known.contains(var)), "{:?} uses what is not defined\n{unit}", statement.op);
                statement.inner().iter().for_each(|inner| block(unit, inner, known.clone(), defined));
                define(&mut known, &statement.outputs, defined);
            }
            assert!(body.results.iter().all(|&var| known.contains(var)), "a result is not defined\n{unit}");
        }
        let mut known = Vars::default();
        known.extend(self.constants.keys().copied());
        block(self, &self.body, known, &mut Vars::default());
    }

    fn show(&self, f: &mut fmt::Formatter<'_>, block: &Block, depth: usize) -> fmt::Result {
        let list = |vars: &[Var], typed: bool| {
            let name = |&var: &Var| match self.scalar(var) {
                Some(value) => value.to_string(),
                None if typed => format!("v{var}: {}", self.types[var]),
                None => format!("v{var}"),
            };
            vars.iter().map(name).collect::<Vec<_>>().join(", ")
        };
        writeln!(f, "{:depth$}({}) {{", "", list(&block.params, true))?;
        for Statement { op, inputs, outputs, blocks, exit, .. } in &block.statements {
            let exit = exit
                .map(|exit| format!(" or {:?}({})", self.exits[exit].number, list(&self.exits[exit].values, false)));
            writeln!(
                f,
                "{:depth$}  {} = {op:?} {}{}",
                "",
                list(outputs, true),
                list(inputs, false),
                exit.unwrap_or_default()
            )?;
            blocks.iter().try_for_each(|inner| self.show(f, inner, depth + 4))?;
        }
        writeln!(f, "{:depth$}}} {}", "", list(&block.results, false))
    }
}

impl fmt::Display for Unit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.show(f, &self.body, 0)
    }
}
