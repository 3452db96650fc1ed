//! The SPIR-V ops that take more than a line.

use super::bits::{self, reinterpret};
use super::layout::concatenate;
use super::machine::{Call, Item};
use super::tensor;
use crate::arithmetic::{self as exact, Fold, convert, number, shift_left, signed, unsigned, width};
use crate::types::{Container, Type};
use sumac_array::{DType, Result, View, bail, error};
use sumac_graph::{Combine, Reducer, Tensor};

type Reading = fn(&Tensor) -> Result<Tensor>;

/// The sum and its carry, or the difference and its borrow.
pub fn carrying(c: &Call, adding: bool) -> Result<[Tensor; 2]> {
    let [a, b] = c.first()?;
    let result = if adding { exact::add(&a, &b)? } else { exact::subtract(&a, &b)? };
    let carry = if adding { unsigned(&result)?.lt(unsigned(&a)?)? } else { unsigned(&a)?.lt(unsigned(&b)?)? };
    Ok([result, convert(&carry, a.dtype())?])
}

/// A scalar operand packs four bytes. A third operand is added with saturation.
pub fn integer_dot(c: &mut Call, with_sign: [bool; 2]) -> Result<Tensor> {
    let dtype = c.dtype()?;
    let factor = |position: usize| {
        let x = if with_sign[position] { signed(&c.tensor(position)?)? } else { unsigned(&c.tensor(position)?)? };
        let top = width(x.dtype()) - 8;
        let lanes = if x.rank() == 0 {
            shift_left(&x, &Tensor::from(top).sub(Tensor::iota(4)?.mul(8)?)?)?.shr(top)?
        } else {
            x
        };
        convert(&lanes, dtype)
    };
    let dot = Fold::Sum.reduce(&exact::multiply(&factor(0)?, &factor(1)?)?, &[0])?;
    if c.operands.len() == 2 {
        return Ok(dot);
    }
    let read: Reading = if with_sign[0] { signed } else { unsigned };
    let (dot, initial) = (read(&dot)?, read(&c.tensor(2)?)?);
    let (sum, falling) = (exact::add(&dot, &initial)?, dot.lt(0)?);
    let limit = falling.select(exact::lowest(dot.dtype()), exact::highest(dot.dtype()))?;
    convert(&sum.lt(&initial)?.ne(falling)?.select(limit, sum)?, dtype)
}

pub fn insert_field(c: &mut Call) -> Result<Tensor> {
    let [base, field, offset, count] = c.first()?;
    let mask = shift_left(&shift_left(&number(-1, base.dtype()), &count)?.not()?, &offset)?;
    base.and(mask.not()?)?.or(shift_left(&field, &offset)?.and(mask)?)
}

/// Moves the field to the top, then down by `shift_right`, which decides what fills in.
pub fn extract_field(c: &mut Call, shift_right: fn(&Tensor, &Tensor) -> Result<Tensor>) -> Result<Tensor> {
    let [base, offset, count] = c.first()?;
    let spare = exact::subtract(&number(width(base.dtype()), DType::I64), &convert(&count, DType::I64)?)?;
    let on_top = shift_left(&base, &exact::subtract(&spare, &convert(&offset, DType::I64)?)?)?;
    count.eq(0)?.select(0, shift_right(&on_top, &spare)?)
}

pub fn find_bit(c: &mut Call, function: &str, read: Reading) -> Result<Tensor> {
    let x = read(&c.tensor(0)?)?;
    convert(&c.library(function, &[&x])?, c.dtype()?)
}

/// Unlike StableHLO's, it keeps a vector flat when the elements' width changes.
pub fn bitcast(c: &mut Call) -> Result<Tensor> {
    let (x, dtype, lengths) = (c.tensor(0)?, c.dtype()?, c.shape()?);
    let parts = dtype.size() / x.dtype().size();
    let grouped = if parts > 1 { x.reshape(&[&lengths[..], &[parts]].concat())? } else { x };
    bits::bitcast(c.machine, &grouped, dtype)?.reshape(&lengths)
}

pub fn construct(c: &mut Call) -> Result<Vec<Item>> {
    let whole = match c.result_type(0)? {
        Type::Tuple(_) => return Ok(vec![Item::Tuple(c.operands.clone())]),
        ty if ty.is(Container::Matrix) => Tensor::stack(&c.tensors(..)?, 1)?,
        ty if ty.is(Container::Array) => Tensor::stack(&c.tensors(..)?, 0)?,
        _ => concatenate(&c.tensors(..)?.iter().map(Tensor::ravel).collect::<Result<Vec<_>>>()?, 0)?,
    };
    Ok(vec![Item::Tensor(whole)])
}

/// The view of part `index` of an array: a matrix's column, or else an item of the first axis.
fn part_view(x: &Tensor, ty: &Type, index: usize) -> View {
    View::pick(x.shape(), usize::from(ty.is(Container::Matrix)), index)
}

/// Part `index` of a composite, and its type.
fn part(whole: &Item, ty: &Type, index: usize) -> Result<(Item, Type)> {
    let inner = ty.part(index).ok_or_else(|| error!("{ty} has no part {index}"))?;
    match whole {
        Item::Tuple(fields) => Ok((fields[index].clone(), inner)),
        Item::Tensor(x) => Ok((Item::Tensor(x.view(&part_view(x, ty, index))?), inner)),
        Item::MemRef(_) => bail!("a memref is not a composite"),
    }
}

pub fn extract(c: &mut Call) -> Result<Vec<Item>> {
    let whole = (c.operands[0].clone(), c.machine.type_of(c.op.operands[0]).clone());
    Ok(vec![
        c.attributes().sizes("indices")?.into_iter().try_fold(whole, |(item, ty), index| part(&item, &ty, index))?.0,
    ])
}

fn replaced(mut whole: Item, ty: &Type, indices: &[usize], new: &Item) -> Result<Item> {
    let Some((&index, deeper)) = indices.split_first() else { return Ok(new.clone()) };
    let (old, inner) = part(&whole, ty, index)?;
    match (&mut whole, replaced(old, &inner, deeper, new)?) {
        (Item::Tuple(fields), new) => fields[index] = new,
        (Item::Tensor(x), Item::Tensor(new)) => x.update(&part_view(x, ty, index), &new, Combine::Set)?,
        _ => bail!("the new part is not {inner}"),
    }
    Ok(whole)
}

pub fn insert(c: &mut Call) -> Result<Vec<Item>> {
    let ty = c.machine.type_of(c.op.operands[1]);
    Ok(vec![replaced(c.operands[1].clone(), ty, &c.attributes().sizes("indices")?, &c.operands[0])?])
}

/// The custom form writes the component first, and the generic form the vector.
pub fn insert_dynamic(c: &mut Call) -> Result<Tensor> {
    let [a, b, index] = c.first()?;
    let (mut vector, component) = if a.rank() > 0 { (a, b) } else { (b, a) };
    tensor::insert(&mut vector, &[index], &component).map(|()| vector)
}

/// A component of -1 is undefined, so any will do.
pub fn shuffle(c: &mut Call) -> Result<Tensor> {
    let both = concatenate(&c.tensors(..)?, 0)?;
    let picked =
        c.attributes().ints("components")?.into_iter().map(|component| both.pick(0, component.max(0) as usize));
    Tensor::stack(&picked.collect::<Result<Vec<_>>>()?, 0)
}

/// A negative number has a root of odd degree.
pub fn root(x: &Tensor, degree: &Tensor) -> Result<Tensor> {
    let exponent = Tensor::from(1).div(convert(&signed(degree)?, x.dtype())?)?;
    let odd = degree.and(1)?.ne(0)?;
    degree.eq(0)?.select(f64::NAN, odd.and(x.lt(0)?)?.select(x.neg()?.pow(&exponent)?.neg()?, x.pow(&exponent)?)?)
}

pub fn clamp_floats(c: &mut Call) -> Result<Tensor> {
    let [x, low, high] = c.first()?;
    let raised = c.library("fmax", &[&x, &low])?;
    c.library("fmin", &[&raised, &high])
}

pub fn clamp_integers(c: &mut Call, read: Reading) -> Result<Tensor> {
    let [x, low, high] = c.first()?;
    convert(&read(&x)?.maximum(read(&low)?)?.minimum(read(&high)?)?, x.dtype())
}

pub fn smooth_step(c: &mut Call) -> Result<Tensor> {
    let [low, high, x] = c.first()?;
    let t = x.sub(&low)?.div(high.sub(&low)?)?.maximum(0)?.minimum(1)?;
    t.mul(&t)?.mul(Tensor::from(3).sub(t.mul(2)?)?)
}

/// `x * 2^exponent`, in three steps so that no factor overflows alone.
pub fn scale(c: &mut Call, x: &Tensor, exponent: &Tensor) -> Result<Tensor> {
    let exponent = convert(&signed(exponent)?, DType::I64)?.maximum(-2200)?.minimum(2200)?;
    let third = exact::divide(&exponent, &number(3, DType::I64))?;
    let mut scaled = convert(x, DType::F64)?;
    for step in [exponent.sub(third.mul(2)?)?, third.clone(), third] {
        scaled = scaled.mul(reinterpret(c.machine, &step.add(1023)?.shl(52)?, DType::F64)?)?;
    }
    convert(&scaled, x.dtype())
}

/// A fraction of size `0.5..1`, and the power of two that scales it back.
pub fn split_exponent(c: &mut Call) -> Result<[Tensor; 2]> {
    let x = c.tensor(0)?;
    let size = convert(&x, DType::F64)?.abs()?;
    let lift = size.lt(f64::MIN_POSITIVE)?;
    let field = reinterpret(c.machine, &lift.select(size.mul(2f64.powi(64))?, &size)?, DType::I64)?.shr(52)?;
    let exponent = size.gt(0)?.and(size.lt(f64::INFINITY)?)?.select(field.sub(lift.select(1022 + 64, 1022)?)?, 0)?;
    let dtype = c.result_type(0)?.part(1).and_then(|ty| Some(ty.shaped()?.dtype())).unwrap_or(DType::I32);
    Ok([scale(c, &x, &exponent.neg()?)?, convert(&exponent, dtype)?])
}

pub fn inner(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    a.mul(b)?.reduce_all(Reducer::Sum)
}

pub fn length(x: &Tensor) -> Result<Tensor> {
    inner(x, x)?.sqrt()
}

pub fn refract(c: &mut Call) -> Result<Tensor> {
    let [v, n, ratio] = c.first()?;
    let (along, ratio) = (inner(&n, &v)?, convert(&ratio, v.dtype())?);
    let k = along.mul(&along)?.sub(1)?.mul(&ratio)?.mul(&ratio)?.add(1)?;
    k.lt(0)?.select(0, v.mul(&ratio)?.sub(ratio.mul(along)?.add(k.sqrt()?)?.mul(n)?)?)
}
