//! Recognising a program that was recorded before, so that what was made of it serves again.

use std::any::Any;
use std::cell::RefCell;
use std::rc::Rc;

use sumac_array::{Array, Result};
use sumac_graph::{Check, Equation, Prim, Program, Var};

use crate::Control;

const MOST_REMEMBERED: usize = 16;
/// A program with a larger constant is like no other, so that nothing large is kept alive.
const MOST_BYTES: usize = 16 << 10;

/// The latest programs, each with what was made of it.
pub struct Remembered<T>(RefCell<Vec<(Rc<Program>, T)>>);

impl<T> Default for Remembered<T> {
    fn default() -> Self {
        Remembered(RefCell::default())
    }
}

impl<T: Clone> Remembered<T> {
    /// What was made of the same program, from any place in the source, if that `fits`; or else what `make` makes now.
    pub fn made(
        &self,
        program: &Program,
        fits: impl Fn(&Program, &T) -> bool,
        make: impl FnOnce(&Rc<Program>) -> Result<T>,
    ) -> Result<T> {
        if let Some(known) =
            self.0.borrow().iter().find(|known| same_program(&known.0, program) && fits(&known.0, &known.1))
        {
            return Ok(known.1.clone());
        }
        let program = Rc::new(program.clone());
        let made = make(&program)?;
        if same_program(&program, &program) {
            let mut all = self.0.borrow_mut();
            let forgotten = usize::from(all.len() == MOST_REMEMBERED);
            all.drain(..forgotten);
            all.push((program, made.clone()));
        }
        Ok(made)
    }
}

/// Whatever the types of the results show need not be compared.
fn same_control(a: &Control, b: &Control) -> bool {
    use Control::*;
    let are_alike = match (a, b) {
        (Loop { keeps_records: a, .. }, Loop { keeps_records: b, .. }) => a == b,
        (Procedure { arity, calls_left: a, .. }, Procedure { arity: other, calls_left: b, .. }) => {
            (arity, a) == (other, b)
        }
        (Mark(a), Mark(b)) | (Length(a), Length(b)) => a == b,
        (Leave(a), Leave(b)) => a == b,
        (Place(a), Place(b)) => a == b,
        (Block(_) | Branch(_) | Recur(_) | Poll | Undefined(_) | Nothing(_) | Window(_) | Resize(_), _)
        | (Pack | Append(_) | Save | Load(_), _) => std::mem::discriminant(a) == std::mem::discriminant(b),
        _ => false,
    };
    are_alike && a.programs().iter().zip(b.programs()).all(|(a, b)| same_program(a, b))
}

fn same_prim(a: &Prim, b: &Prim) -> bool {
    match (a, b) {
        (Prim::Map(a), Prim::Map(b)) => a.is(b),
        (Prim::Select | Prim::Gather | Prim::Reshape(_) | Prim::StopGradient, _) => {
            std::mem::discriminant(a) == std::mem::discriminant(b)
        }
        (Prim::Cast(_, a), Prim::Cast(_, b)) => a == b,
        (Prim::Reduce(a, axes), Prim::Reduce(b, others)) => (a, axes) == (b, others),
        (Prim::View(a), Prim::View(b)) => a == b,
        (Prim::Contract(a), Prim::Contract(b)) => {
            (&a.inputs, &a.output, a.wrapping) == (&b.inputs, &b.output, b.wrapping)
        }
        (Prim::Concat(a), Prim::Concat(b)) => a == b,
        (Prim::Update(a, how), Prim::Update(b, other)) => (a, how) == (b, other),
        (Prim::Scatter(a), Prim::Scatter(b)) => a == b,
        _ if let (Some(a), Some(b)) = (Control::of(a), Control::of(b)) => same_control(a, b),
        (Prim::Call(a), Prim::Call(b)) => [a, b].iter().all(|op| (&***op as &dyn Any).is::<Check>()),
        _ => false,
    }
}

fn same_program(a: &Program, b: &Program) -> bool {
    let same_equation = |(a, b): (&Equation, &Equation)| {
        (&a.inputs, &a.outputs) == (&b.inputs, &b.outputs) && same_prim(&a.prim, &b.prim)
    };
    // A constant's strides may decide the order of a sum.
    let same_constant = |((var, a), (other, b)): (&(Var, Array), &(Var, Array))| {
        var == other && a.buffer_bytes() <= MOST_BYTES && a.strides() == b.strides() && a.same_bits(b)
    };
    (a.equations.len(), a.constants.len()) == (b.equations.len(), b.constants.len())
        && (&a.types, &a.inputs, &a.outputs) == (&b.types, &b.inputs, &b.outputs)
        && a.constants.iter().zip(&b.constants).all(same_constant)
        && a.equations.iter().zip(&b.equations).all(same_equation)
}
