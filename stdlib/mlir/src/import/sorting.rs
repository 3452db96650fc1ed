//! `sort` and `top_k`. A comparator that orders by keys uses the library's sort; any other runs in a sorting network.

use super::bits::total_order;
use super::indexing::take_along;
use super::layout::iota;
use super::machine::{Call, Item, Machine, items};
use super::region::elementwise;
use crate::arithmetic::convert;
use crate::ir::{Op, Region, ValueId};
use sumac_array::{Array, DType, Result, bail, shape};
use sumac_graph::Tensor;

/// A value of the comparator that depends on its left element alone.
struct Key {
    value: ValueId,
    descending: bool,
    total: bool,
}

/// Whether `right` is computed from the right element just as `left` is from the left one.
fn mirrored(region: &Region, left: ValueId, right: ValueId, budget: &mut usize) -> bool {
    let Some(remaining) = budget.checked_sub(1) else { return false };
    *budget = remaining;
    if let Some(position) = region.arguments.iter().position(|&argument| argument == left) {
        return position % 2 == 0 && region.arguments.get(position + 1) == Some(&right);
    }
    let (Some(a), Some(b)) = (region.definition(left), region.definition(right)) else { return left == right };
    (a.name, a.operands.len(), a.results.len(), b.results.len()) == (b.name, b.operands.len(), 1, 1)
        && a.regions.is_empty()
        && a.attributes.equals(&b.attributes)
        && a.operands.iter().zip(&b.operands).all(|(&left, &right)| mirrored(region, left, right, budget))
}

fn defined_by<'r>(region: &'r Region, value: ValueId, name: &str) -> Option<&'r Op> {
    region.definition(value).filter(|op| op.name == name)
}

fn comparison(region: &Region, value: ValueId) -> Option<(&str, &[ValueId], bool)> {
    let op = defined_by(region, value, "stablehlo.compare")?;
    let total = op.attributes.text("compare_type").is_ok_and(|kind| kind == "TOTALORDER");
    Some((op.attributes.text("comparison_direction").ok()?, &op.operands, total))
}

/// The keys, most significant first, of a comparator of the form `a₁ < b₁ or (a₁ == b₁ and …)`.
fn keys(region: &Region) -> Option<Vec<Key>> {
    let (mut keys, mut rest) = (Vec::new(), *region.yields.first()?);
    loop {
        let either = defined_by(region, rest, "stablehlo.or");
        let (direction, operands, total) = comparison(region, either.map_or(rest, |op| op.operands[0]))?;
        if !matches!(direction, "LT" | "GT") || !mirrored(region, operands[0], operands[1], &mut 200) {
            return None;
        }
        keys.push(Key { value: operands[0], descending: direction == "GT", total });
        let Some(either) = either else { return Some(keys) };
        let both = defined_by(region, either.operands[1], "stablehlo.and")?;
        if comparison(region, both.operands[0])? != ("EQ", operands, total) {
            return None;
        }
        rest = both.operands[1];
    }
}

/// The stable order of the last axis.
fn argsort(machine: &mut Machine, key: &Tensor, descending: bool, total: bool) -> Result<Tensor> {
    let key = if total { total_order(machine, key)? } else { key.stop_gradient() };
    let key = if key.dtype().is_bool() { convert(&key, DType::I32)? } else { key };
    machine.library_named("argsort", vec![key.into(), descending.into()], &["descending"])
}

fn order_by_keys<'a>(machine: &mut Machine<'a>, region: &'a Region, inputs: &[Tensor], keys: &[Key]) -> Result<Tensor> {
    let doubled: Vec<Tensor> = inputs.iter().flat_map(|x| [x.clone(), x.clone()]).collect();
    let wanted: Vec<ValueId> = keys.iter().map(|key| key.value).collect();
    let columns = elementwise(&doubled, &mut |scalars| machine.probe(region, scalars, &wanted))?;
    let axis = inputs[0].rank() - 1;
    let mut order: Option<Tensor> = None;
    for (key, column) in keys.iter().zip(&columns).rev() {
        order = Some(match order {
            None => argsort(machine, column, key.descending, key.total)?,
            Some(order) => take_along(
                &order,
                &argsort(machine, &take_along(column, &order, axis)?, key.descending, key.total)?,
                axis,
            )?,
        });
    }
    order.map_or_else(|| iota(inputs[0].shape(), axis, DType::I64), Ok)
}

/// Decides, for two arrays of positions along the last axis, where the first must come before the second.
pub type Precedes<'f> = &'f mut dyn FnMut(&Tensor, &Tensor) -> Result<Tensor>;

/// The order that a strict total order gives the last axis, by a bitonic network whose exchanges all point one way.
/// An element whose partner would lie past the end is its own partner, so any length works.
pub fn network_order(lengths: &[usize], precedes: Precedes) -> Result<Tensor> {
    let (axis, length) = (lengths.len() - 1, lengths[lengths.len() - 1]);
    let mut order = iota(lengths, axis, DType::I64)?;
    for stage in 1..=length.next_power_of_two().trailing_zeros() {
        for mask in [(1 << stage) - 1].into_iter().chain((0..stage - 1).rev().map(|step| 1usize << step)) {
            let partner = |k: usize| if k ^ mask < length { k ^ mask } else { k };
            let partners = Tensor::from(Array::from_fn(&[length], |k| partner(k) as i64)?);
            let is_first = Tensor::from(Array::from_fn(&[length], |k| k < partner(k))?);
            let other = take_along(&order, &partners, axis)?.computed()?;
            order = precedes(&other, &order)?.eq(is_first)?.select(&other, &order)?.computed()?;
        }
    }
    Ok(order)
}

pub fn sort(c: &mut Call) -> Result<Vec<Item>> {
    let (inputs, region) = (c.tensors(..)?, c.region(0)?);
    if inputs.iter().any(|x| x.shape() != inputs[0].shape()) {
        bail!("the inputs of a sort must have one shape");
    }
    let axis = shape::axis(c.attributes().int_or("dimension", -1)?, inputs[0].rank())?;
    let last = inputs[0].rank() - 1;
    let inputs: Vec<Tensor> = inputs.iter().map(|x| x.move_axis(axis, last)?.computed()).collect::<Result<_>>()?;
    let fixed: Vec<Tensor> = inputs.iter().map(Tensor::stop_gradient).collect();
    let is_real = |key: &Key| {
        c.machine.type_of(key.value).shaped().is_some_and(|ty| !ty.dtype().is_complex() && ty.shape.is_empty())
    };
    let order = match keys(region).filter(|keys| keys.iter().all(is_real)) {
        Some(keys) => order_by_keys(c.machine, region, &fixed, &keys)?,
        None => network_order(fixed[0].shape(), &mut |left, right| {
            let mut compare = |left: &Tensor, right: &Tensor| {
                let pairs = fixed.iter().flat_map(|x| [take_along(x, left, last), take_along(x, right, last)]);
                c.machine.map(region, &pairs.collect::<Result<Vec<_>>>()?, 1).map(|mut results| results.remove(0))
            };
            let (before, after) = (compare(left, right)?, compare(right, left)?);
            before.eq(&after)?.select(left.lt(right)?, before)
        })?,
    };
    inputs.iter().map(|x| take_along(x, &order, last)?.move_axis(last, axis).map(Item::Tensor)).collect()
}

pub fn top_k(c: &mut Call) -> Result<Vec<Item>> {
    let (x, count) = (c.tensor(0)?, c.attributes().size("k")?);
    let axis = shape::axis(-1, x.rank())?;
    let order = argsort(c.machine, &x, true, true)?.slice(axis, 0, count)?;
    Ok(items([take_along(&x, &order, axis)?, convert(&order, DType::I32)?]))
}
