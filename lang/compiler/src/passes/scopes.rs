//! Building a [`Unit`] a statement at a time. Each goes outside the loops that it does not depend on, and is left out
//! if an equal one has come before.

use rustc_hash::FxHashMap;
use sumac_array::{Array, DType, Scalar, Site};
use sumac_graph::Type;

use super::ranges::Range;
use crate::control::varies;
use crate::ir::{Block, Exit, Op, Statement, Unit, Var};
use crate::tiled::LARGE;
use crate::wide;

/// What the rest of the program may assume of a statement.
#[derive(Clone, Copy, PartialEq)]
pub enum Conduct {
    /// It can run anywhere that its operands exist.
    Free,
    /// It may fail, and has no other effect.
    Fails,
    /// It must stay where it is. It may fail if so marked.
    Stays { fails: bool },
}

#[derive(Default)]
pub struct Scope {
    pub block: Block,
    pub is_loop: bool,
    /// The exit that a failure takes.
    pub mark: usize,
    known: FxHashMap<(Op, Vec<Var>, DType, sumac_array::Shape), Var>,
}

pub struct Scopes {
    pub unit: Unit,
    pub open: Vec<Scope>,
    /// For each variable: how many scopes enclose it, and what is known of its values.
    depths: Vec<usize>,
    pub ranges: Vec<Option<Range>>,
    pub definitions: FxHashMap<Var, (Op, Vec<Var>)>,
    /// Cotangents to which nothing has been added.
    pub nothings: Vec<Var>,
    scalars: FxHashMap<(DType, Vec<u8>), Var>,
    pub site: Site,
}

impl Scopes {
    pub fn new() -> Scopes {
        Scopes {
            unit: Unit { exits: vec![Exit { number: None, values: Vec::new() }], ..Unit::default() },
            open: vec![Scope::default()],
            depths: Vec::new(),
            ranges: Vec::new(),
            definitions: FxHashMap::default(),
            nothings: Vec::new(),
            scalars: FxHashMap::default(),
            site: Site::default(),
        }
    }

    pub fn ty(&self, var: Var) -> Type {
        self.unit.types[var].clone()
    }

    fn declare_at(&mut self, ty: Type, depth: usize) -> Var {
        self.depths.push(depth);
        self.ranges.push(None);
        self.unit.declare(ty)
    }

    pub fn declare(&mut self, ty: Type) -> Var {
        self.declare_at(ty, self.open.len() - 1)
    }

    pub fn scope(&mut self) -> &mut Scope {
        let last = self.open.len() - 1;
        &mut self.open[last]
    }

    pub fn enter(&mut self, is_loop: bool) {
        let mark = self.scope().mark;
        self.open.push(Scope { is_loop, mark, ..Scope::default() });
    }

    pub fn leave(&mut self, params: Vec<Var>, results: Vec<Var>) -> Block {
        let Scope { block, mark, .. } = self.open.pop().unwrap_or_default();
        // An array that the block has made is handed on as it is. Any other may have to be copied, into a larger buffer.
        let is_own = |var: Var| {
            let root = self.root(var);
            self.depths[root] == self.open.len()
                && results.iter().filter(|&&other| self.root(other) == root).count() == 1
        };
        let exit = results.iter().any(|&var| self.unit.is_room(var) && !is_own(var)).then_some(mark);
        Block { params, results, exit, ..block }
    }

    /// The variable in whose buffer this one may lie.
    fn root(&self, var: Var) -> Var {
        match self.definitions.get(&var) {
            Some((op, inputs)) if op.is_view(&self.unit, inputs) && !self.unit.is_tiny(var) => self.root(inputs[0]),
            _ => var,
        }
    }

    pub fn constant(&mut self, array: &Array) -> Var {
        let key = array.as_bytes().filter(|_| array.rank() == 0).map(|bytes| (array.dtype(), bytes.to_vec()));
        if let Some(&known) = key.as_ref().and_then(|key| self.scalars.get(key)) {
            return known;
        }
        let var = self.declare_at(Type::new(array.shape(), array.dtype()), 0);
        self.unit.constants.insert(var, array.clone());
        self.ranges[var] = Range::of(array);
        self.scalars.extend(key.map(|key| (key, var)));
        var
    }

    pub fn scalar(&mut self, value: Scalar) -> Var {
        self.constant(&Array::scalar(value))
    }

    pub fn number(&mut self, value: f64, dtype: DType) -> Var {
        self.scalar(Scalar::F64(value).wrapping_cast(dtype))
    }

    /// The outermost scope, just outside a loop, in which all of `vars` exist; or else the innermost.
    fn outermost(&self, vars: &[Var], ty: Option<&Type>) -> usize {
        let own = ty.iter().flat_map(|ty| &ty.shape).filter_map(|length| self.unit.lengths.get(length).copied());
        let deepest = self.unit.with_lengths(vars).chain(own).map(|var| self.depths[var]).max().unwrap_or(0);
        (deepest..self.open.len() - 1).find(|&depth| self.open[depth + 1].is_loop).unwrap_or(self.open.len() - 1)
    }

    /// Whether some loop runs many times for one value of `var`.
    pub fn is_invariant(&self, var: Var) -> bool {
        self.outermost(&[var], None) < self.open.len() - 1
    }

    /// Adds a statement with one result.
    pub fn emit(&mut self, op: Op, inputs: Vec<Var>, ty: Type, conduct: Conduct) -> Var {
        let key = (op, inputs, ty.dtype, ty.shape.clone());
        let stays = matches!(conduct, Conduct::Stays { .. });
        if let Some(&known) = self.open.iter().find_map(|scope| scope.known.get(&key)).filter(|_| !stays) {
            return known;
        }
        let (op, inputs) = (key.0.clone(), key.1.clone());
        // Cheap work on a large array is quicker to do again than to read from memory.
        let is_cheap = matches!(op, Op::Select | Op::Cast(_)) || matches!(op, Op::Map(func) if wide::takes(&func));
        let is_redone = is_cheap && !varies(&ty.shape) && ty.shape.iter().product::<usize>() > LARGE;
        let depth = if conduct == Conduct::Free && !is_redone {
            self.outermost(&inputs, Some(&ty))
        } else {
            self.open.len() - 1
        };
        let is_check = matches!(conduct, Conduct::Fails | Conduct::Stays { fails: true });
        // These may find no memory, or be interrupted in the engine.
        let may_stop = match op {
            Op::Resize => false,
            Op::Reduce(..) | Op::Contract(..) | Op::Scan(..) => inputs.iter().any(|&var| !self.unit.is_tiny(var)),
            Op::Save => true,
            Op::Pack => stays,
            Op::Write(..) | Op::Scatter(_) => inputs.iter().any(|&var| self.unit.size(var).is_none()),
            _ => varies(&ty.shape),
        };
        let var = self.declare_at(ty, depth);
        self.definitions.insert(var, (op.clone(), inputs.clone()));
        let (site, scope) = (self.site, &mut self.open[depth]);
        let (outputs, exit) = (vec![var], (is_check || may_stop || matches!(op, Op::Scan(..))).then_some(scope.mark));
        let live = Default::default();
        scope.block.statements.push(Statement { op, inputs, outputs, blocks: Vec::new(), exit, is_check, site, live });
        scope.known.extend((!stays).then_some((key, var)));
        var
    }

    /// Adds a statement that stays where it is.
    pub fn place(&mut self, op: Op, inputs: Vec<Var>, types: Vec<Type>, blocks: Vec<Block>, fails: bool) -> Vec<Var> {
        let outputs: Vec<Var> = types.into_iter().map(|ty| self.declare(ty)).collect();
        let may_stop = matches!(op, Op::Loop(_)) && inputs.iter().any(|&var| self.unit.is_room(var));
        let (exit, site) = ((fails || may_stop).then_some(self.scope().mark), self.site);
        let statement = Statement {
            op,
            inputs,
            outputs: outputs.clone(),
            blocks,
            exit,
            is_check: fails,
            site,
            live: Default::default(),
        };
        self.scope().block.statements.push(statement);
        outputs
    }

    /// Adds again the statements of a block that has just been left, all of which are free, and gives its results.
    pub fn repeat(&mut self, block: Block) -> Vec<Var> {
        let mut renamed = FxHashMap::default();
        for Statement { op, inputs, outputs, .. } in block.statements {
            let inputs = inputs.iter().map(|var| *renamed.get(var).unwrap_or(var)).collect();
            let var = self.emit(op, inputs, self.ty(outputs[0]), Conduct::Free);
            self.ranges[var] = self.ranges[outputs[0]];
            renamed.insert(outputs[0], var);
        }
        block.results.iter().map(|var| *renamed.get(var).unwrap_or(var)).collect()
    }

    /// Moves a statement out of a block that has just been left.
    pub fn adopt(&mut self, statement: Statement) {
        statement.outputs.iter().for_each(|&var| self.depths[var] = self.open.len() - 1);
        self.scope().block.statements.push(statement);
    }
}
