//! Where a pass reads the element that the pass before wrote last, as recurrences and tables do, keeps that in a
//! register. Its way through memory would be a large part of each pass.

use sumac_array::{DType, Scalar};
use sumac_engine::{Combine, funcs};
use sumac_graph::Type;

use crate::ir::{Access, Block, Op, Statement, Unit, Var};

pub fn carry(unit: &mut Unit) {
    let mut body = std::mem::take(&mut unit.body);
    carry_within(unit, &mut body);
    unit.body = body;
}

fn carry_within(unit: &mut Unit, block: &mut Block) {
    for statement in &mut block.statements {
        statement.blocks.iter_mut().for_each(|inner| carry_within(unit, inner));
        if let Op::Loop(_) = statement.op {
            (1..statement.blocks[0].results.len()).for_each(|state| _ = carry_element(unit, statement, state));
        }
    }
}

fn definition(body: &Block, var: Var) -> Option<&Statement> {
    body.statements.iter().find(|statement| statement.outputs.contains(&var))
}

/// What a position adds to the loop's counter, before it is checked.
fn distance(unit: &Unit, body: &Block, position: Var, is_checked: bool) -> Option<i64> {
    if position == body.params[0] {
        return Some(0);
    }
    let Statement { op: Op::Map(func), inputs, .. } = definition(body, position)? else { return None };
    let Some(Scalar::I64(by)) = unit.scalar(*inputs.get(1)?) else { return None };
    let before = distance(unit, body, inputs[0], false)?;
    match () {
        _ if [funcs::ADD, funcs::WRAPPING_ADD].contains(func) => before.checked_add(by),
        _ if [funcs::SUB, funcs::WRAPPING_SUB].contains(func) => before.checked_sub(by),
        _ => (is_checked && [funcs::INDEX, funcs::INDEX_WRAP].contains(func)).then_some(before),
    }
}

fn carry_element(unit: &mut Unit, repeat: &mut Statement, state: usize) -> Option<()> {
    let body = &repeat.blocks[0];
    let write =
        definition(body, body.results[state]).filter(|write| write.op == Op::Write(Access::Item, Combine::Set))?;
    let (value, positions) = (write.inputs[1], &write.inputs[2..]);
    let is_fixed = |var: Var| !body.params.contains(&var) && definition(body, var).is_none();
    let is_a_pass_behind = |(&read, &written): (&Var, &Var)| match read == written {
        true => is_fixed(read),
        false => {
            let [read, written] = [read, written].map(|position| distance(unit, body, position, true));
            read.is_some() && read == written.and_then(|written| written.checked_sub(1))
        }
    };
    let at = body.statements.iter().position(|Statement { op, inputs, .. }| {
        *op == Op::Read(Access::Item)
            && (inputs[0], inputs.len() - 1) == (body.params[state], positions.len())
            && inputs[1..].iter().zip(positions).all(is_a_pass_behind)
    })?;
    let ty = Some(unit.types[value].clone()).filter(|ty| ty.shape.is_empty())?;

    let [unknown, kept, loaded, last] = [(); 4].map(|()| unit.declare(ty.clone()));
    unit.constants.insert(unknown, sumac_array::Array::scalar(Scalar::zero(ty.dtype)));
    let (is_first, body) = (unit.declare(Type::new(&[], DType::Bool)), &mut repeat.blocks[0]);
    let read = body.statements[at].clone();
    let first_pass = Block {
        statements: vec![Statement { outputs: vec![loaded], ..read.clone() }],
        results: vec![loaded],
        ..Block::default()
    };
    let blocks = vec![first_pass, Block { results: vec![kept], ..Block::default() }];
    let inputs = vec![body.params[0], repeat.inputs[0]];
    let test = Statement { op: Op::Map(funcs::EQ), inputs, outputs: vec![is_first], ..read.clone() };
    body.statements.splice(at..=at, [test, Statement { op: Op::If, inputs: vec![is_first], blocks, ..read }]);
    body.params.push(kept);
    body.results.push(value);
    repeat.inputs.push(unknown);
    repeat.outputs.push(last);
    Some(())
}
