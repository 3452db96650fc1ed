//! Recognising a program that was recorded before with other constants, so that what was made of it serves again.

use std::cell::RefCell;
use std::rc::Rc;

use sumac_array::{Array, Result};
use sumac_graph::{Equation, Prim, Program, Var};

const MOST_REMEMBERED: usize = 16;

/// The latest programs, each with what was made of it.
pub(crate) struct Remembered<T>(RefCell<Vec<(Rc<Program>, T)>>);

impl<T: Clone> Remembered<T> {
    pub const fn new() -> Self {
        Remembered(RefCell::new(Vec::new()))
    }

    /// What was made of the same program, if that `fits`; or else what `make` makes now.
    pub fn made(
        &self,
        program: Program,
        fits: impl Fn(&T) -> bool,
        make: impl FnOnce(&Rc<Program>) -> Result<T>,
    ) -> Result<T> {
        if let Some(known) = self.0.borrow().iter().find(|known| fits(&known.1) && same_program(&known.0, &program)) {
            return Ok(known.1.clone());
        }
        let program = Rc::new(program);
        let made = make(&program)?;
        if is_small(&program) {
            let mut all = self.0.borrow_mut();
            let forgotten = usize::from(all.len() == MOST_REMEMBERED);
            all.drain(..forgotten);
            all.push((program, made.clone()));
        }
        Ok(made)
    }
}

fn same_prim(a: &Prim, b: &Prim) -> bool {
    match (a, b) {
        (Prim::Map(a), Prim::Map(b)) => a.is(b),
        (Prim::Select, Prim::Select) | (Prim::Gather, Prim::Gather) | (Prim::Reshape(_), Prim::Reshape(_)) => true,
        (Prim::Cast(_, a), Prim::Cast(_, b)) => a == b,
        (Prim::Reduce(a, axes), Prim::Reduce(b, others)) => (a, axes) == (b, others),
        (Prim::View(a), Prim::View(b)) => a == b,
        (Prim::Contract(a), Prim::Contract(b)) => {
            (&a.inputs, &a.output, a.wrapping) == (&b.inputs, &b.output, b.wrapping)
        }
        (Prim::Concat(a), Prim::Concat(b)) => a == b,
        (Prim::Update(a, how), Prim::Update(b, other)) => (a, how) == (b, other),
        (Prim::Scatter(a), Prim::Scatter(b)) => a == b,
        _ => false,
    }
}

fn same_program(a: &Program, b: &Program) -> bool {
    let same_equation = |(a, b): (&Equation, &Equation)| {
        (a.site, &a.inputs, &a.outputs) == (b.site, &b.inputs, &b.outputs) && same_prim(&a.prim, &b.prim)
    };
    (&a.types, &a.inputs, &a.outputs, a.equations.len()) == (&b.types, &b.inputs, &b.outputs, b.equations.len())
        && a.equations.iter().zip(&b.equations).all(same_equation)
        && a.constants.iter().zip(&b.constants).all(|(a, b)| a.0 == b.0 && a.1.same_bits(&b.1))
}

/// Makes the program's float constants its last inputs, and gives them. An exponent stays, as a square is no power.
pub(crate) fn hoist(program: &mut Program) -> Vec<Array> {
    let mut is_movable: Vec<bool> = program.types.iter().map(|ty| ty.dtype.is_inexact()).collect();
    let powers = program.equations.iter().filter(|equation| matches!(equation.prim, Prim::Map(op) if op.name == "^"));
    powers.for_each(|power| is_movable[power.inputs[1]] = false);
    let hoisted: Vec<(Var, Array)> = program.constants.extract_if(.., |constant| is_movable[constant.0]).collect();
    program.inputs.extend(hoisted.iter().map(|constant| constant.0));
    hoisted.into_iter().map(|constant| constant.1).collect()
}

/// Whether remembering it keeps nothing large alive.
fn is_small(program: &Program) -> bool {
    program.constants.iter().map(|constant| constant.1.buffer_bytes()).sum::<usize>() < 1 << 16
        && program.equations.iter().all(|equation| same_prim(&equation.prim, &equation.prim))
}
