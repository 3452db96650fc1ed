//! Stable sorting, with NaN last.

use rayon::prelude::*;
use sumac_array::{Array, C128, DType, Element, Result, Shape, bail, interrupt, memory};
use sumac_graph::{Batching, Cotangent, Dialect, Opaque, Operand, Pullback, Shortcut, Tensor, Type};
use sumac_runtime::{Args, Def, Value};

use crate::scalar::logic::isnan;
use crate::shaping::axis_or_ravel;
use crate::take::{take_along_axis, take_items};
use crate::text::{Alphabet, rearranged};

pub(crate) const DEFS: &[Def] = &[
    Def::native(
        "sort(a, *, axis=-1, descending=false, stable=true, kind=none, by=none)",
        "Sorts along an axis. It is always stable, and NaN goes last. Complex numbers go by their real part first. A \
         table's rows are sorted `by` the columns that are named, for each of which `descending` may differ.",
        |_, a| {
            if a.value(0).as_table().is_some() || !a.is_none("by") {
                return sort_rows(a);
            }
            rearranged(a, |x| {
                let (x, axis) = axis_or_ravel(x, a)?;
                sort(&x, axis, is_descending(a)?)
            })
        },
    )
    .examples(&[
        ("sort([3.0, 1.0, 2.0])", "[1.0, 2.0, 3.0]"),
        ("sort([1, nan, 2], descending=true)", "[2.0, 1.0, nan]"),
        ("sort(table({k: [2, 1], v: [\"a\", \"b\"]}), by=\"k\").v", "[\"b\", \"a\"]"),
    ]),
    Def::native(
        "argsort(a, *, axis=-1, descending=false, stable=true, kind=none)",
        "The positions that would sort an array. Equal elements keep their order, and NaN goes last.",
        |_, a| {
            let (_, [x]) = Alphabet::arguments(a, [0])?;
            let (x, axis) = axis_or_ravel(&x, a)?;
            Ok(argsort(&x, axis, is_descending(a)?)?.into())
        },
    )
    .examples(&[("argsort([3.0, 1.0, 2.0])", "[1, 2, 0]")]),
];

/// A stable sort is a right answer to every `kind` and `stable`.
fn is_descending(a: &Args) -> Result<bool> {
    a.optional("stable", Args::flag)?;
    a.optional("kind", |a, key| a.choice(key, &["stable", "quicksort", "mergesort", "heapsort"]))?;
    a.flag("descending")
}

fn sort_rows(a: &Args) -> Result<Value> {
    let Some(table) = a.value(0).as_table() else {
        bail!("`by` names the columns of a table, but this is {}", a.value(0).describe(); "write `x[argsort(keys)]`");
    };
    let by = a.value("by").as_tuple().map_or_else(|| Ok(a.value("by").clone()), sumac_runtime::stack)?;
    let Some(names) = by.as_texts() else {
        bail!("`sort` needs the names of the columns to sort a table `by`"; "write `sort(t, by=\"x\")` or `by=[\"x\", \"y\"]`");
    };
    let directions = a.read("descending", |value| value.to_tensor()?.broadcast_to(&[names.len()]))?;
    let mut order = Tensor::iota(table.rows())?;
    for (at, name) in names.iter().enumerate().rev() {
        let Some(column) = table.column(name) else {
            bail!("the table has no column `{name}` to sort `by`"; "it has {}", table.names().join(", "));
        };
        let keys = Alphabet::encode(std::slice::from_ref(column))?.1[0].gather(std::slice::from_ref(&order))?;
        let descending = a.read("descending", |_| Value::from(directions.pick(0, at)?).to_bool())?;
        order = order.gather(&[argsort(&keys, 0, descending)?])?.computed()?;
    }
    take_items(a.value(0), &order)
}

/// Applies a function of the last axis along `axis`.
pub(crate) fn along_last(x: &Tensor, axis: usize, apply: impl FnOnce(Tensor) -> Result<Tensor>) -> Result<Tensor> {
    let last = x.rank().saturating_sub(1);
    apply(x.move_axis(axis, last)?)?.move_axis(last, axis)
}

pub(crate) fn sort(x: &Tensor, axis: usize, descending: bool) -> Result<Tensor> {
    along_last(x, axis, |x| Tensor::call_one(Sort { descending }, &[x]))
}

pub(crate) fn argsort(x: &Tensor, axis: usize, descending: bool) -> Result<Tensor> {
    along_last(&x.stop_gradient(), axis, |x| Tensor::call_one(ArgSort { descending }, &[x]))
}

/// An element's place in the order, as an unsigned number. Equal elements, such as the two zeros, have equal keys.
pub(crate) trait Ranked: Element {
    type Key: Ord + Copy + Send + Sync;

    fn key(self, descending: bool) -> Self::Key;
}

macro_rules! ranked {
    ($($type:ty: |$x:ident| $ascending:expr, $is_nan:expr;)*) => {$(
        impl Ranked for $type {
            type Key = u64;

            #[inline(always)]
            fn key(self, descending: bool) -> u64 {
                let $x = self;
                if $is_nan { u64::MAX } else if descending { !$ascending } else { $ascending }
            }
        }
    )*};
}

#[inline(always)]
fn float_key(x: f64) -> u64 {
    let bits = (x + 0.0).to_bits();
    bits ^ ((bits as i64 >> 63) as u64 | 1 << 63)
}

ranked! {
    bool: |x| u64::from(x), false;
    u32: |x| u64::from(x), false;
    u64: |x| x, false;
    i32: |x| i64::from(x) as u64 ^ 1 << 63, false;
    i64: |x| x as u64 ^ 1 << 63, false;
    f32: |x| float_key(x.into()), x.is_nan();
    f64: |x| float_key(x), x.is_nan();
}

impl Ranked for C128 {
    type Key = (u64, u64);

    fn key(self, descending: bool) -> (u64, u64) {
        if self.is_nan() { (u64::MAX, u64::MAX) } else { (self.re.key(descending), self.im.key(descending)) }
    }
}

/// Sorts every lane along the last axis.
fn sort_lanes(x: &Array, descending: bool) -> Result<Array> {
    if !x.dtype().is_complex() {
        return sumac_engine::sort(x, descending);
    }
    let (values, order, length) = (x.values::<C128>()?, order_lanes(x, descending)?, lane_length(x));
    let order = order.values::<i64>()?;
    Array::from_fn(x.shape(), |k| values[k - k % length + order[k] as usize])
}

fn order_lanes(x: &Array, descending: bool) -> Result<Array> {
    if !x.dtype().is_complex() {
        return sumac_engine::argsort(x, descending);
    }
    let (values, length) = (x.values::<C128>()?, lane_length(x));
    let mut order = Array::from_fn(x.shape(), |k| (k % length) as i64)?;
    memory::check(length.min(values.len()) * size_of::<i64>())?;
    for (lane, order) in values.chunks(length).zip(order.values_mut::<i64>()?.chunks_mut(length)) {
        interrupt::check()?;
        order.par_sort_by_key(|&position| lane[position as usize].key(descending));
    }
    Ok(order)
}

fn lane_length(x: &Array) -> usize {
    x.shape().last().map_or(1, |&length| length.max(1))
}

/// For a short vector of `f64` or `i64`: gives its elements in order, or else their positions.
fn sorting_few(inputs: &[Type], descending: bool, gives_positions: bool) -> Option<Shortcut> {
    const FEW: usize = 32;
    let &[Type { ref shape, dtype: dtype @ (DType::F64 | DType::I64) }] = inputs else { return None };
    let &[length @ 1..=FEW] = &shape[..] else { return None };
    Some(Shortcut::new(move |addresses: &[*mut u8]| {
        // SAFETY: the addresses are of the vector and of room for the result, whose elements are as large.
        let (words, result) =
            unsafe { (std::slice::from_raw_parts(addresses[0].cast::<i64>(), length), addresses[1].cast::<i64>()) };
        let key = |&word: &i64| {
            if dtype.is_float() { f64::from_bits(word as u64).key(descending) } else { word.key(descending) }
        };
        let mut keys = [0; FEW];
        keys.iter_mut().zip(words).for_each(|(own, word)| *own = key(word));
        for (at, (&own, &word)) in keys.iter().zip(words).enumerate() {
            let earlier = keys[..at].iter().filter(|&&other| other <= own).count();
            let place = earlier + keys[at..length].iter().filter(|&&other| other < own).count();
            // SAFETY: the place counts other elements only, so it is inside the result.
            unsafe { result.add(place).write(if gives_positions { at as i64 } else { word }) };
        }
        true
    }))
}

/// Sorts its first input along the last axis, and moves the elements of any others alike.
struct Sort {
    descending: bool,
}

impl Sort {
    fn by_gathering(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let last = inputs[0].rank() - 1;
        let order = argsort(&inputs[0], last, self.descending)?;
        inputs.iter().map(|input| take_along_axis(input, &order, last)).collect()
    }
}

impl Opaque for Sort {
    fn name(&self) -> &str {
        "sort"
    }

    fn types(&self, inputs: &[Type]) -> Result<Vec<Type>> {
        Ok(inputs.to_vec())
    }

    fn run(&self, inputs: &[Array]) -> Result<Vec<Array>> {
        match inputs {
            [only] => Ok(vec![sort_lanes(only, self.descending)?]),
            _ => self
                .by_gathering(&inputs.iter().cloned().map(Tensor::from).collect::<Vec<_>>())?
                .iter()
                .map(Tensor::array)
                .collect(),
        }
    }

    fn shortcut(&self, inputs: &[Type]) -> Option<Shortcut> {
        sorting_few(inputs, self.descending, false)
    }

    fn pull(&self, at: &Pullback) -> Result<Vec<Option<Cotangent>>> {
        let last = at.inputs[0].rank() - 1;
        let ranks = argsort(&argsort(&at.inputs[0], last, self.descending)?, last, false)?;
        let unsorted = |k: usize| at.masked(k)?.rearranged(|x, _| take_along_axis(x, &ranks, last));
        (0..at.outputs.len()).map(|k| at.cotangents[k].as_ref().map(|_| unsorted(k)).transpose()).collect()
    }

    fn batching(&self) -> Batching {
        Batching::Leading
    }

    fn expand(&self, dialect: Dialect, inputs: &[Tensor]) -> Option<Result<Vec<Tensor>>> {
        (dialect == Dialect::Linalg || inputs[0].dtype().is_complex()).then(|| self.by_gathering(inputs))
    }

    fn spell(&self, _: Dialect, operands: &[Operand], results: &[String]) -> Option<String> {
        let element =
            |operand: &Operand| format!("tensor<{}", operand.type_text.rsplit(['x', '<']).next().unwrap_or(""));
        let list = |part: &dyn Fn(usize, &Operand) -> String| {
            operands.iter().enumerate().map(|(k, operand)| part(k, operand)).collect::<Vec<_>>().join(", ")
        };
        let compare = |how: &str, left: &str, right: &str| {
            format!("stablehlo.compare {how}, %{left}0, %{right}0 : ({0}, {0}) -> tensor<i1>", element(&operands[0]))
        };
        let lines = [
            format!("\"stablehlo.sort\"({}) ({{", list(&|_, operand| operand.name.clone())),
            format!("^bb0({}):", list(&|k, operand| format!("%left{k}: {0}, %right{k}: {0}", element(operand)))),
            format!("  %ordered = {}", compare(if self.descending { "GT" } else { "LT" }, "left", "right")),
            format!("  %left_is_number = {}", compare("EQ", "left", "left")),
            format!("  %right_is_nan = {}", compare("NE", "right", "right")),
            "  %before_nan = stablehlo.and %left_is_number, %right_is_nan : tensor<i1>".to_owned(),
            "  %before = stablehlo.or %ordered, %before_nan : tensor<i1>".to_owned(),
            "  stablehlo.return %before : tensor<i1>".to_owned(),
            format!(
                "}}) {{dimension = {} : i64, is_stable = true}} : ({}) -> ({})",
                operands[0].ty.shape.len() - 1,
                list(&|_, operand| operand.type_text.clone()),
                results.join(", ")
            ),
        ];
        Some(lines.join("\n    "))
    }
}

/// The positions that sort the last axis.
struct ArgSort {
    descending: bool,
}

/// Whether `a` comes strictly before `b` in ascending order.
pub(crate) fn precedes(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    a.lt(b)?.or(isnan(b)?.and(isnan(a)?.not()?)?)
}

impl ArgSort {
    fn exported(&self, dialect: Dialect, x: &Tensor) -> Result<Tensor> {
        if x.dtype().is_complex() {
            bail!("cannot export a sort of complex numbers");
        }
        let last = x.rank() - 1;
        let positions = Tensor::iota(x.shape()[last])?;
        if dialect == Dialect::StableHlo {
            let pairs = [x.clone(), positions.broadcast_to(x.shape())?];
            return Ok(Tensor::call(Sort { descending: self.descending }, &pairs)?.remove(1));
        }
        // Linalg has no sort, so each element counts those that come before it.
        let reversed = if x.dtype().is_float() { x.neg()? } else { x.not()? };
        let keys = if self.descending { &reversed } else { x };
        let (own, other, column) = (keys.expand_dims(last + 1)?, keys.expand_dims(last)?, positions.expand_dims(1)?);
        let before = positions.lt(&column)?.select(precedes(&own, &other)?.not()?, precedes(&other, &own)?)?;
        let axes: Shape = [last + 1].into_iter().collect();
        before.sum(&axes)?.expand_dims(last)?.eq(column)?.select(positions, 0)?.sum(&axes)
    }
}

impl Opaque for ArgSort {
    fn name(&self) -> &str {
        "argsort"
    }

    fn types(&self, inputs: &[Type]) -> Result<Vec<Type>> {
        Ok(vec![Type::new(&inputs[0].shape, DType::I64)])
    }

    fn run(&self, inputs: &[Array]) -> Result<Vec<Array>> {
        Ok(vec![order_lanes(&inputs[0], self.descending)?])
    }

    fn shortcut(&self, inputs: &[Type]) -> Option<Shortcut> {
        sorting_few(inputs, self.descending, true)
    }

    fn batching(&self) -> Batching {
        Batching::Leading
    }

    fn expand(&self, dialect: Dialect, inputs: &[Tensor]) -> Option<Result<Vec<Tensor>>> {
        Some(self.exported(dialect, &inputs[0]).map(|order| vec![order]))
    }
}
