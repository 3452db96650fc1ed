//! Operators on values of any kind.

use sumac_array::{DType, Error, Result, Scalar, bail, error, interrupt, memory, shape};
use sumac_graph::{Reducer, ScalarOp, Tensor, ops};
use sumac_runtime::{MAX_DEPTH, Text, Value};
use sumac_syntax::ast::{BinaryOp, CompareOp, UnaryOp};

use crate::hints;

/// Applies a scalar function to numbers or arrays.
pub fn elementwise(op: &'static ScalarOp, args: &[Value]) -> Result<Value> {
    if args.len() <= 3 && args.iter().all(|arg| !arg.owns_memory() && arg.is_numeric()) {
        let mut scalars = [(Scalar::Bool(false), false); 3];
        for (slot, arg) in scalars.iter_mut().zip(args) {
            *slot = (arg.to_scalar()?, arg.is_weak());
        }
        let (result, weak) = op.apply(&scalars[..args.len()])?;
        return Ok(Value::from_scalar(result, weak));
    }
    let result = match args {
        [Value::Tensor(a)] => Tensor::map(op, &[a]),
        [Value::Tensor(a), Value::Tensor(b)] => Tensor::map(op, &[a, b]),
        _ if args.iter().any(Value::is_sparse) => return crate::sparse::elementwise(op, args),
        [a, b] => Tensor::map(op, &[&a.to_tensor()?, &b.to_tensor()?]),
        _ => {
            let tensors = args.iter().map(Value::to_tensor).collect::<Result<Vec<_>>>()?;
            Tensor::map(op, &tensors.iter().collect::<Vec<_>>())
        }
    };
    result.map(Value::from)
}

pub fn binary(op: BinaryOp, left: Value, right: Value) -> Result<Value> {
    if !(left.is_numeric() && right.is_numeric()) {
        return other_binary(op, left, &right);
    }
    match binary_op(op) {
        Some(op) => elementwise(op, &[left, right]),
        None if left.is_sparse() || right.is_sparse() => Ok(left.to_operand()?.matmul(&right.to_operand()?)?.into()),
        None => Ok(left.into_tensor()?.matmul(&right.into_tensor()?)?.into()),
    }
}

/// The scalar function of every operator but `@`.
#[inline]
pub fn binary_op(op: BinaryOp) -> Option<&'static ScalarOp> {
    Some(match op {
        BinaryOp::Add => &ops::ADD,
        BinaryOp::Sub => &ops::SUB,
        BinaryOp::Mul => &ops::MUL,
        BinaryOp::Div => &ops::DIV,
        BinaryOp::FloorDiv => &ops::FLOOR_DIV,
        BinaryOp::Mod => &ops::MOD,
        BinaryOp::Pow => &ops::POW,
        BinaryOp::Shl => &ops::SHL,
        BinaryOp::Shr => &ops::SHR,
        BinaryOp::BitAnd => &ops::AND,
        BinaryOp::BitOr => &ops::OR,
        BinaryOp::MatMul => return None,
    })
}

/// A comparison's scalar function, and whether that takes the operands the other way round.
pub fn comparison_op(op: CompareOp) -> (&'static ScalarOp, bool) {
    match op {
        CompareOp::Eq => (&ops::EQ, false),
        CompareOp::Ne => (&ops::NE, false),
        CompareOp::Lt => (&ops::LT, false),
        CompareOp::Le => (&ops::LE, false),
        CompareOp::Gt => (&ops::LT, true),
        CompareOp::Ge => (&ops::LE, true),
    }
}

/// An exponent that is written with a minus sign, as the float that it counts as.
pub fn negated_exponent(base: &Value, exponent: Value) -> Result<Value> {
    let is_exact = |value: &Value| value.dtype().is_some_and(|dtype| !dtype.is_inexact());
    if is_exact(base) && is_exact(&exponent) { Ok(exponent.into_tensor()?.inexact()?.into()) } else { Ok(exponent) }
}

fn other_binary(op: BinaryOp, left: Value, right: &Value) -> Result<Value> {
    match (op, left, right) {
        (BinaryOp::Add, Value::Text(mut text), Value::Text(more)) => {
            memory::check((text.len() + more.len()) * 2)?;
            text.push_str(more);
            Ok(text.into())
        }
        (BinaryOp::Add, left, _) if left.as_texts().is_some() && right.as_texts().is_some() => {
            let (shape, joined) = zip_texts(&left, right, |a, b| Text::from(format!("{a}{b}")))?;
            Ok(Value::from_texts(&shape, joined))
        }
        (BinaryOp::Mul, Value::Text(text), &Value::Int(_, count)) => repeat(&text, count),
        (BinaryOp::Mul, Value::Int(_, count), Value::Text(text)) => repeat(text, count),
        (BinaryOp::Add, Value::Object(object), _) if let Some(sum) = object.add(right) => sum,
        (op, left, _) => Err(misapplied(op.spelling(), &[&left, right])),
    }
}

fn repeat(text: &str, count: i64) -> Result<Value> {
    let count = usize::try_from(count).unwrap_or(0);
    memory::check(text.len().saturating_mul(count))?;
    Ok(text.repeat(count).into())
}

#[cold]
fn misapplied(op: &str, operands: &[&Value]) -> Error {
    let described: Vec<String> = operands.iter().map(|operand| operand.describe()).collect();
    let error = error!("cannot apply `{op}` to {}", described.join(" and "));
    let hint = operands.iter().find_map(|operand| match operand {
        Value::Tuple(_) => Some("tuples have no arithmetic: `array(t)` makes an array, and `(...a, ...b)` joins two"),
        Value::Record(_) => Some("records have no arithmetic: `tree_map((a, b) => a + b, r, s)` works field by field"),
        Value::Table(_) => Some("take a column with `t.name`, or all of them with `array(t)`"),
        Value::Text(_) => Some("`str(x)` and `f\"{x}\"` make text of a number, and `f64(text)` reads one"),
        Value::Function(_) => Some("to use the function's result, call it: `f(x)`"),
        Value::None => Some("a function whose last statement is not an expression gives `none`"),
        _ => None,
    });
    hints::with_optional(error, hint.map(str::to_owned))
}

/// Combines the elements of two arrays of text, with broadcasting.
fn zip_texts<T>(
    left: &Value,
    right: &Value,
    combine: impl Fn(&Text, &Text) -> T,
) -> Result<(sumac_array::Shape, Vec<T>)> {
    let whole = shape::broadcast(left.shape().unwrap_or(&[]), right.shape().unwrap_or(&[]))?;
    let size = shape::checked_size(&whole)?;
    memory::check(size.saturating_mul(64))?;
    fn element<'a>(texts: &'a Value, index: &[usize]) -> &'a Text {
        let own = texts.shape().unwrap_or(&[]);
        let along = index[index.len() - own.len()..].iter().zip(own);
        &texts.as_texts().unwrap_or(&[])[along.fold(0, |position, (at, length)| position * length + at % length)]
    }
    let (mut index, mut results) = (vec![0; whole.len()], Vec::with_capacity(size));
    for _ in 0..size {
        interrupt::check()?;
        results.push(combine(element(left, &index), element(right, &index)));
        shape::advance(&mut index, &whole);
    }
    Ok((whole, results))
}

#[inline(always)]
pub fn holds<T: PartialOrd>(op: CompareOp, a: T, b: T) -> bool {
    match op {
        CompareOp::Eq => a == b,
        CompareOp::Ne => a != b,
        CompareOp::Lt => a < b,
        CompareOp::Le => a <= b,
        CompareOp::Gt => a > b,
        CompareOp::Ge => a >= b,
    }
}

pub fn compare(op: CompareOp, left: Value, right: Value) -> Result<Value> {
    if left.is_numeric() && right.is_numeric() {
        let (op, is_swapped) = comparison_op(op);
        return elementwise(op, &if is_swapped { [right, left] } else { [left, right] });
    }
    if let (Value::Text(a), Value::Text(b)) = (&left, &right) {
        return Ok(holds(op, a, b).into());
    }
    if left.as_texts().is_some() && right.as_texts().is_some() {
        let (shape, results) = zip_texts(&left, &right, |a, b| holds(op, a, b))?;
        return Ok(sumac_array::Array::from_slice(&shape, &results)?.into());
    }
    // Answering `false` where an elementwise comparison was meant would hide a mistake.
    let is_array = |value: &Value| value.shape().is_some_and(|shape| !shape.is_empty());
    let is_data = |value: &Value| value.shape().is_some() || matches!(value, Value::Tuple(_) | Value::Table(_));
    let is_mistake = (is_array(&left) && is_data(&right)) || (is_array(&right) && is_data(&left));
    if is_mistake || !matches!(op, CompareOp::Eq | CompareOp::Ne) {
        return Err(misapplied(op.spelling(), &[&left, &right]));
    }
    Ok((equal(&left, &right, 0)? == (op == CompareOp::Eq)).into())
}

/// Whether two values are alike all the way down.
pub fn equal(left: &Value, right: &Value, depth: usize) -> Result<bool> {
    interrupt::check()?;
    if depth > MAX_DEPTH {
        bail!("tuples and records are nested more than {MAX_DEPTH} deep");
    }
    let all = |pairs: &mut dyn Iterator<Item = (&Value, Option<&Value>)>| {
        for (a, b) in pairs {
            if !b.map_or(Ok(false), |b| equal(a, b, depth + 1))? {
                return Ok(false);
            }
        }
        Ok(true)
    };
    let fields = |a: &sumac_runtime::Record, b: &sumac_runtime::Record| {
        if a.len() == b.len() { all(&mut a.iter().map(|(name, value)| (value, b.get(name)))) } else { Ok(false) }
    };
    Ok(match (left, right) {
        (Value::None, Value::None) => true,
        (Value::DType(a), Value::DType(b)) => a == b,
        (Value::Text(a), Value::Text(b)) => a == b,
        (Value::TextArray(a), Value::TextArray(b)) => a == b,
        (Value::Function(a), Value::Function(b)) => std::rc::Rc::ptr_eq(a, b),
        (Value::Object(a), Value::Object(b)) => std::rc::Rc::ptr_eq(a, b),
        (Value::Tuple(a), Value::Tuple(b)) => a.len() == b.len() && all(&mut a.iter().zip(b.iter().map(Some)))?,
        (Value::Record(a), Value::Record(b)) => fields(a, b)?,
        (Value::Table(a), Value::Table(b)) => fields(a.columns(), b.columns())?,
        _ if left.is_numeric() && right.is_numeric() && left.shape() == right.shape() => {
            left.to_tensor()?.eq(right.to_tensor()?)?.reduce_all(Reducer::All)?.item()?.is_true()
        }
        _ => false,
    })
}

pub fn unary(op: UnaryOp, operand: Value) -> Result<Value> {
    if op == UnaryOp::Not {
        check_condition(&operand, "the operand of `not`")?;
    } else if !operand.is_numeric() {
        return Err(misapplied(op.spelling(), &[&operand]));
    }
    match op {
        UnaryOp::Neg => elementwise(&ops::NEG, &[operand]),
        UnaryOp::Plus if operand.dtype() == Some(DType::Bool) => convert(operand, DType::I64),
        UnaryOp::Plus => Ok(operand),
        UnaryOp::Invert | UnaryOp::Not => elementwise(&ops::NOT, &[operand]),
    }
}

pub fn check_condition(value: &Value, what: &str) -> Result<()> {
    let hint = match (value.dtype(), value.shape()) {
        (Some(DType::Bool), Some([])) => return Ok(()),
        (Some(DType::Bool), _) => "use `any(…)` or `all(…)`; elementwise, use `where`, `&`, `|` and `~`",
        (Some(_), _) => "compare it, as in `x != 0`",
        _ => "compare it, as in `x != none` or `len(x) > 0`",
    };
    bail!("{what} must be one bool, but this is {}", value.describe(); "{hint}")
}

pub fn check_bound(bound: &Value) -> Result<()> {
    if !(bound.dtype().is_some_and(DType::is_integer) && bound.shape() == Some(&[])) {
        bail!("the bounds of a range must be integers, but this is {}", bound.describe();
            "`//` divides integers, and `i64(x)` converts; for steps that are fractions, use `linspace` or `arange`");
    }
    Ok(())
}

pub fn range(start: &Value, end: &Value) -> Result<Value> {
    check_bound(start)?;
    check_bound(end)?;
    let (start, end) = (start.to_int()?, end.to_int()?);
    let counted = Tensor::iota(end.saturating_sub(start).max(0) as usize)?;
    Ok(if start == 0 { counted } else { Tensor::map(&ops::WRAPPING_ADD, &[&counted, &start.into()])? }.into())
}

/// What a loop needs to walk `range(start, end, step)` without building it: the start, the step and the length.
pub fn steps(arguments: [&Value; 3]) -> Result<Value> {
    let [start, end, step] = arguments.map(|bound| check_bound(bound).and_then(|()| bound.to_int()));
    let (start, end, step) = (start?, end?, step?);
    if step == 0 {
        bail!("a range's step cannot be zero");
    }
    let length = if (end > start) == (step > 0) { end.abs_diff(start).div_ceil(step.unsigned_abs()) } else { 0 };
    Ok(Value::tuple([start, step, length.try_into().unwrap_or(i64::MAX)].map(Value::weak_int)))
}

/// What calling a dtype does. Text is read as a number.
pub fn convert(value: Value, dtype: DType) -> Result<Value> {
    let read = |text: &Text| {
        let text = text.trim();
        let integer = || text.parse().map(Scalar::I64).or_else(|_| text.parse().map(Scalar::U64)).ok();
        let number = match dtype {
            DType::Bool => text.parse().map(Scalar::Bool).ok(),
            DType::F32 => text.parse().map(Scalar::F32).ok(),
            _ if dtype.is_integer() => integer(),
            _ => text.parse().map(Scalar::F64).ok(),
        };
        number.ok_or_else(|| error!("cannot read {} as {dtype}", sumac_runtime::quote(text)))?.cast(dtype)
    };
    if let Some(scalar) = value.as_scalar() {
        return Ok(scalar.cast(dtype)?.into());
    }
    if let (Some(texts), Some(shape)) = (value.as_texts(), value.shape()) {
        let numbers = texts.iter().map(|text| read(text).map(Value::from)).collect::<Result<Vec<_>>>()?;
        return Ok(sumac_runtime::stack(&numbers)?.into_tensor()?.cast(dtype)?.reshape(shape)?.into());
    }
    if let Some(matrix) = value.as_sparse() {
        return matrix.cast(dtype).map(Value::from);
    }
    Ok(value.into_tensor()?.cast(dtype)?.into())
}
