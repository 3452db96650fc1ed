//! Taking the constants out of a program, so that one recorded with other numbers is the same program.

use sumac_array::Array;
use sumac_graph::{Prim, Program, Var};

/// Makes the program's float constants its last inputs, and gives them. An exponent stays, as a square is no power.
pub(crate) fn hoist(program: &mut Program) -> Vec<Array> {
    let mut is_movable: Vec<bool> = program.types.iter().map(|ty| ty.dtype.is_inexact()).collect();
    let powers = program.equations.iter().filter(|equation| matches!(equation.prim, Prim::Map(op) if op.name == "^"));
    powers.for_each(|power| is_movable[power.inputs[1]] = false);
    let hoisted: Vec<(Var, Array)> = program.constants.extract_if(.., |constant| is_movable[constant.0]).collect();
    program.inputs.extend(hoisted.iter().map(|constant| constant.0));
    hoisted.into_iter().map(|constant| constant.1).collect()
}
