//! A program on its way to machine code: lowered, judged, and then compiled.

use std::cell::OnceCell;
use std::rc::Rc;
use std::sync::Arc;

use sumac_array::{Error, Result, error};
use sumac_engine::SMALL;
use sumac_graph::{Opaque, Program};

use crate::emit::emit;
use crate::executable::{Compiled, Executable, Input};
use crate::ir::{Op, Statement, Unit, Var, Vars};
use crate::passes::{Storage, lower, takes_vectors};
use crate::tiled::LARGE;
use crate::{Remembered, wide};

/// An elementwise operation is large if it takes more additions than this, or has a [`LARGE`] result. Unless it runs in
/// tiles, it is better left to the engine, which has threads and keeps blocks in cache.
const MOST_WORK: usize = 1 << 20;
/// Code keeps a few more buffers than the engine needs, which from this many elements matters more than its speed.
const MOST_TILED: usize = 1 << 24;

/// A program that has been through the passes, so that it can be judged before the cost of compiling it.
pub struct Prepared {
    unit: Unit,
    storage: Storage,
    inputs: Vec<Input>,
    compiled: OnceCell<(Arc<Compiled>, Calls)>,
}

type Calls = Vec<Rc<dyn Opaque>>;

thread_local! {
    static REMEMBERED: Remembered<Rc<Prepared>> = Remembered::default();
}

pub(crate) fn too_large() -> Error {
    error!("its arrays are so large that whole operations are quicker")
}

impl Prepared {
    pub fn new(program: &Program, inputs: Vec<Input>) -> Result<Rc<Prepared>> {
        let prepare = |program: &Rc<Program>| {
            let (unit, storage) = lower(program, &inputs.iter().map(|input| input.is_movable).collect::<Vec<_>>())?;
            Ok(Rc::new(Prepared { unit, storage, inputs: inputs.clone(), compiled: OnceCell::new() }))
        };
        REMEMBERED.with(|all| all.made(program, |_, known| known.inputs == inputs, prepare))
    }

    /// About how many instructions it will take.
    pub fn size(&self) -> usize {
        let mut size = 0;
        self.unit.body.visit(&mut |statement| {
            let elements = |&var: &usize| self.unit.size(var).filter(|_| self.unit.is_tiny(var)).unwrap_or(20);
            let each = if matches!(statement.op, Op::Contract(..)) { 4 } else { 1 };
            size += 2 + each * statement.outputs.iter().map(elements).sum::<usize>();
        });
        size
    }

    /// Fails if it works on arrays so large that the interpreter's cost is nothing.
    pub fn require_small(&self) -> Result<()> {
        self.require_of_large(|_| false)
    }

    /// The same, unless all such work runs in tiles, and nothing is stored or copied that the engine would do without.
    pub fn require_small_or_tiled(&self) -> Result<()> {
        let (unit, mut made, mut wanted) = (&self.unit, Vec::new(), Vars::default());
        let (size, mut wastes) = (|var: Var| unit.size(var).unwrap_or(0), false);
        let mut want = |vars: &[Var]| {
            let roots = vars.iter().map(|&var| (self.storage.root(var), size(var)));
            wanted.extend(roots.filter(|&(root, part)| 2 * part > size(root)).map(|whole| whole.0));
        };
        unit.exits.iter().for_each(|exit| want(&exit.values));
        unit.body.visit(&mut |statement| {
            let Statement { op, inputs, outputs, .. } = statement;
            statement.inner().iter().for_each(|block| want(&block.results));
            // The engine would compute only the part that these read.
            if !matches!(op, Op::Read(_) | Op::Reshape) {
                want(inputs);
            }
            let is_new = *op == Op::Fused && !matches!(statement.last().op, Op::Write(..));
            made.extend(outputs.iter().copied().filter(|&var| is_new && size(var) > LARGE));
            // The engine shares these out, or passes blocks of rows through them while those are in cache.
            wastes |= matches!(op, Op::Call(_) | Op::Reduce(..) | Op::Scan(..))
                && inputs.iter().any(|&var| size(var) > LARGE);
        });
        let largest_input = unit.body.params.iter().map(|&var| size(var)).max().unwrap_or(0);
        wastes |= made.iter().any(|&var| !wanted.contains(var) || size(var) > largest_input);
        self.require_of_large(|members| !wastes && wide::is_available() && takes_vectors(unit, members))
    }

    fn require_of_large(&self, suits: impl Fn(&[Statement]) -> bool) -> Result<()> {
        let mut is_refused = false;
        self.unit.body.visit(&mut |statement| {
            let is_fused = statement.op == Op::Fused;
            let members = if is_fused { &statement.blocks[0].statements[..] } else { std::slice::from_ref(statement) };
            for member in members {
                let (var, cost) = match &member.op {
                    Op::Map(func) => (member.outputs[0], func.cost() as usize),
                    Op::Select | Op::Cast(_) | Op::Gather => (member.outputs[0], 1),
                    Op::Write(..) => (member.inputs[1], 1),
                    _ => continue,
                };
                let size = self.unit.size(var).unwrap_or(0);
                let is_large = size > LARGE || size * cost > MOST_WORK;
                is_refused |= is_large && !(is_fused && size <= MOST_TILED && suits(members));
            }
        });
        if is_refused {
            return Err(too_large());
        }
        Ok(())
    }

    pub fn compile(&self) -> Result<Executable> {
        let (compiled, calls) = match self.compiled.get() {
            Some(known) => known,
            None => self.emit().map(|new| self.compiled.get_or_init(|| new))?,
        };
        Ok(Executable::new(compiled.clone(), calls.clone()))
    }

    fn emit(&self) -> Result<(Arc<Compiled>, Calls)> {
        let (code, layout, calls) = emit(&self.unit, &self.storage, &self.inputs)?;
        let is_dense = self.inputs.iter().map(|input| input.strides.is_none()).collect();
        // The engine may order the terms of a larger sum by how it fuses them.
        let (unit, mut is_exact) = (&self.unit, !layout.reorders);
        unit.body.visit(&mut |statement| {
            let Statement { op, inputs, outputs, .. } = statement.last();
            let adds = matches!(op, Op::Reduce(..) | Op::Contract(..)) && unit.types[inputs[0]].dtype.is_inexact();
            is_exact &= inputs.iter().chain(outputs).all(|&var| unit.size(var).map_or(!adds, |size| size <= SMALL));
        });
        Ok((Arc::new(Compiled { code, layout, is_dense, is_exact }), calls))
    }
}
