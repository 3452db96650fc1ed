//! The tape's quick path for single `f64`s, which makes the gradient of a scalar loop cost a small multiple of the loop.
//!
//! It serves only values whose primals are plain, so a slope is a plain number and an entry needs no allocation.

use std::rc::Rc;

use smallvec::smallvec;
use sumac_array::{Array, DType, Result, Scalar, Shape, View};

use crate::cotangents::{Cotangents, Sum};
use crate::pullback::Place;
use crate::tape::{Entry, Input, Recording};
use crate::tensor::Repr;
use crate::{Derivative, ScalarOp, Tensor, Type, ops, pullback};

/// The id of an operand that is not on the tape.
const CONSTANT: u32 = u32::MAX;

/// An `f64` scalar, unboxed, that may be on a tape.
pub struct Number {
    pub value: f64,
    weak: bool,
    tape: Option<Rc<Recording>>,
    id: u32,
}

/// One element of a vector, or of a matrix. A vector counts as having no columns.
#[derive(Clone, Copy)]
pub(crate) struct Element {
    shape: [u32; 2],
    position: u32,
}

pub(crate) enum NumberEntry {
    Linear {
        ids: [u32; 2],
        slopes: [f64; 2],
    },
    /// The call at `position` among the [`Calls`] of the recording's function `function`.
    Call {
        ids: [u32; 2],
        function: u32,
        position: u32,
    },
    Read {
        array: u32,
        at: Element,
    },
    Write {
        array: u32,
        value: u32,
        at: Element,
    },
}

/// The arguments of every call of one scalar function. Their slopes are computed together, as one array.
pub(crate) struct Calls {
    op: &'static ScalarOp,
    args: [Vec<f64>; 2],
}

impl Element {
    /// `index` may count from the end.
    #[inline]
    fn locate(array: &Array, index: &[i64]) -> Option<Element> {
        let inside = |at: i64, length: usize| {
            Some(if at < 0 { at + length as i64 } else { at } as usize).filter(|&at| at < length)
        };
        let (rows, columns, position) = match (array.shape(), index) {
            (&[rows], &[row]) => (rows, 0, inside(row, rows)?),
            (&[rows, columns], &[row, column]) => {
                (rows, columns, inside(row, rows)? * columns + inside(column, columns)?)
            }
            _ => return None,
        };
        let fits = array.dtype() == DType::F64 && rows * columns.max(1) < u32::MAX as usize;
        fits.then_some(Element { shape: [rows as u32, columns as u32], position: position as u32 })
    }

    fn array_input(self, id: u32) -> Input {
        let shape: Shape = self.shape.iter().filter(|&&length| length > 0).map(|&length| length as usize).collect();
        Input { id: Some(id).filter(|&id| id != CONSTANT), ty: Type::new(&shape, DType::F64) }
    }

    fn view(self) -> View {
        let (position, columns) = (self.position as usize, self.shape[1] as usize);
        let starts =
            position.checked_div(columns).map_or(smallvec![position], |row| smallvec![row, position % columns]);
        View { starts, ..View::default() }
    }
}

/// The open tape that `tensor` is on, its id there, and its value, if no other transform traces it.
#[inline]
fn on_tape(tensor: &Tensor) -> Option<(&Rc<Recording>, u32, &Array)> {
    match tensor.repr() {
        Repr::Taped { tape, id, primal } if tape.is_open() => Some((tape, *id, primal.ready()?)),
        _ => None,
    }
}

/// A zero or an infinity may give a NaN, whose warning needs the place that only the general path records.
#[inline]
fn is_regular(value: f64) -> bool {
    value.is_finite() && value != 0.0
}

/// The one tape among `a` and `b`.
#[inline]
fn shared<'a>(a: Option<&'a Rc<Recording>>, b: Option<&'a Rc<Recording>>) -> Option<&'a Rc<Recording>> {
    match (a, b) {
        (Some(a), Some(b)) if !Rc::ptr_eq(a, b) => None,
        _ => a.or(b),
    }
}

// Every method gives `None`, and changes nothing, where the general path has to take over.
impl Number {
    #[inline]
    pub fn constant(value: f64, weak: bool) -> Number {
        Number { value, weak, tape: None, id: CONSTANT }
    }

    #[inline]
    pub fn of(tensor: &Tensor) -> Option<Number> {
        let (tape, id, array) = on_tape(tensor).filter(|found| found.2.rank() == 0)?;
        Some(Number { value: array.as_slice::<f64>()?[0], weak: tensor.is_weak(), tape: Some(tape.clone()), id })
    }

    #[inline]
    fn record(tape: &Rc<Recording>, entry: NumberEntry, value: f64, weak: bool) -> Option<Number> {
        Some(Number { value, weak, tape: Some(tape.clone()), id: tape.next_id(Entry::Number(entry)).ok()? })
    }

    /// Applies a function of one argument, or of two. One of them must be on a tape.
    #[inline]
    pub fn apply(op: &'static ScalarOp, a: &Number, b: Option<&Number>) -> Option<Number> {
        let tape = shared(a.tape.as_ref(), b.and_then(|b| b.tape.as_ref()))?;
        let (x, y, weak) = (a.value, b.map_or(0.0, |b| b.value), a.weak && b.is_none_or(|b| b.weak));
        let ids = [a.id, b.map_or(CONSTANT, |b| b.id)];
        let (value, slopes) = match op {
            _ if op.is(&ops::ADD) => (x + y, [1.0, 1.0]),
            _ if op.is(&ops::MUL) => (x * y, [y, x]),
            _ if op.is(&ops::SUB) => (x - y, [1.0, -1.0]),
            _ if op.is(&ops::DIV) => (x / y, [1.0 / y, -(x / y / y)]),
            _ if op.is(&ops::NEG) => (-x, [-1.0, 0.0]),
            _ => {
                let args = &[Scalar::F64(x), Scalar::F64(y)][..1 + usize::from(b.is_some())];
                let Scalar::F64(value) = op.class.accepts(DType::F64).then(|| op.func.apply(args))?.ok()? else {
                    return None;
                };
                (is_regular(value) && matches!(op.derivative, Derivative::Partial(_))).then_some(())?;
                return Number::record(tape, note_call(tape, op, ids, [x, y]), value, weak);
            }
        };
        slopes.iter().take(1 + usize::from(b.is_some())).all(|&slope| is_regular(slope)).then_some(())?;
        Number::record(tape, NumberEntry::Linear { ids, slopes }, value, weak)
    }

    /// `array[index]`.
    #[inline]
    pub fn read(array: &Tensor, index: &[i64]) -> Option<Number> {
        let (tape, id, values) = on_tape(array)?;
        let at = Element::locate(values, index)?;
        Number::record(
            tape,
            NumberEntry::Read { array: id, at },
            values.as_slice::<f64>()?[at.position as usize],
            array.is_weak(),
        )
    }

    /// `array[index] = self`, for an array that is on the tape already.
    #[inline]
    pub fn write(&self, array: &mut Tensor, index: &[i64]) -> Option<()> {
        let inner = Rc::get_mut(&mut array.0).filter(|inner| !inner.weak)?;
        let Repr::Taped { tape, id, primal } = &mut inner.repr else { return None };
        let at = Element::locate(primal.ready()?, index)?;
        shared(Some(tape), self.tape.as_ref()).filter(|tape| tape.is_open())?;
        let values = primal.array_mut().ok()?.values_mut::<f64>().ok()?;
        *id = tape.next_id(Entry::Number(NumberEntry::Write { array: *id, value: self.id, at })).ok()?;
        values[at.position as usize] = self.value;
        Some(())
    }

    /// Puts the number in the place of `old`, with no allocation if that is a number that nothing else holds.
    #[inline]
    pub fn replace(self, old: &mut Tensor) {
        if let (Some(inner), Some(own)) = (Rc::get_mut(&mut old.0), &self.tape)
            && let Repr::Taped { tape, id, primal } = &mut inner.repr
            && Rc::ptr_eq(tape, own)
            && primal.ready().is_some_and(|array| array.rank() == 0 && array.dtype() == DType::F64)
            && let Ok([value]) = primal.array_mut().and_then(Array::values_mut)
        {
            (*value, *id, inner.weak) = (self.value, self.id, self.weak);
        } else {
            *old = self.into();
        }
    }
}

impl From<Number> for Tensor {
    fn from(Number { value, weak, tape, id }: Number) -> Tensor {
        let primal = Tensor::scalar(value.into());
        match tape {
            Some(tape) => Tensor::new(Repr::Taped { tape, id, primal }).with_weak(weak),
            None => primal.with_weak(weak),
        }
    }
}

fn note_call(tape: &Recording, op: &'static ScalarOp, ids: [u32; 2], args: [f64; 2]) -> NumberEntry {
    let mut functions = tape.calls.borrow_mut();
    let function = functions.iter().position(|calls| calls.op.is(op)).unwrap_or(functions.len());
    if function == functions.len() {
        functions.push(Calls { op, args: Default::default() });
    }
    let columns = &mut functions[function].args;
    columns.iter_mut().zip(args).take(op.func.arity()).for_each(|(column, arg)| column.push(arg));
    NumberEntry::Call { ids, function: function as u32, position: columns[0].len() as u32 - 1 }
}

/// The slopes of the calls on a tape, by function and argument, each computed when it is first needed.
pub(crate) struct Slopes<'a> {
    functions: &'a [Calls],
    known: Vec<[Vec<f64>; 2]>,
}

impl Slopes<'_> {
    pub fn new(functions: &[Calls]) -> Slopes<'_> {
        Slopes { functions, known: vec![Default::default(); functions.len()] }
    }

    #[inline]
    fn get(&mut self, function: usize, wrt: usize, position: usize) -> Result<f64> {
        if self.known[function][wrt].is_empty() {
            let Calls { op, args } = &self.functions[function];
            let mut saved: Vec<Tensor> = args[..op.func.arity()]
                .iter()
                .map(|column| Ok(Array::vector(column)?.into()))
                .collect::<Result<_>>()?;
            saved.push(Tensor::map(op, &saved.iter().collect::<Vec<_>>())?);
            let slopes = pullback::scalar(op, &saved, wrt, &Tensor::ones(saved[0].shape(), DType::F64)?.into())?.value;
            self.known[function][wrt] = slopes.array()?.values()?.into_owned();
        }
        Ok(self.known[function][wrt][position])
    }
}

impl NumberEntry {
    pub(crate) fn inputs(&self) -> [Option<u32>; 2] {
        let ids = match *self {
            NumberEntry::Linear { ids, .. } | NumberEntry::Call { ids, .. } => ids,
            NumberEntry::Read { array, .. } => [array, CONSTANT],
            NumberEntry::Write { array, value, .. } => [array, value],
        };
        ids.map(|id| Some(id).filter(|&id| id != CONSTANT))
    }

    /// The slopes of a linear entry are finite.
    pub(crate) fn has_slope(&self) -> bool {
        matches!(self, NumberEntry::Call { .. })
    }

    /// Passes the cotangent of entry `id` on to its operands.
    #[inline]
    pub(crate) fn step_back(&self, id: usize, slopes: &mut Slopes, sums: &mut Cotangents) -> Result<()> {
        let cotangent = sums.take_sum(id);
        match (self, cotangent) {
            (_, Sum::Zero) => {}
            (NumberEntry::Linear { ids, slopes }, cotangent) => {
                for (&id, &slope) in ids.iter().zip(slopes).filter(|(id, _)| **id != CONSTANT) {
                    sums.add_scaled(id, &cotangent, slope)?;
                }
            }
            (&NumberEntry::Call { ids, function, position }, cotangent) => {
                for (wrt, id) in ids.into_iter().enumerate().filter(|operand| operand.1 != CONSTANT) {
                    sums.add_scaled(id, &cotangent, slopes.get(function as usize, wrt, position as usize)?)?;
                }
            }
            (&NumberEntry::Read { array, at }, cotangent) => match (cotangent, sums.plain_values(array)) {
                (Sum::Number(cotangent), Some(values)) => values[at.position as usize] += cotangent,
                (cotangent, _) => {
                    let part = cotangent.into_cotangent().unwrap_or_else(|| Tensor::from(0.0).into());
                    sums.accumulate(&at.array_input(array), Place::View(&at.view()), &part)?;
                }
            },
            (&NumberEntry::Write { array, value, at }, mut cotangent) => {
                let part = take_element(&mut cotangent, at, sums.needs_mask(&at.array_input(array)))?;
                if value != CONSTANT {
                    sums.add_scaled(value, &part, 1.0)?;
                }
                sums.add_sum(array, cotangent)?;
            }
        }
        Ok(())
    }
}

/// Takes one element out of an array's cotangent, and leaves zero.
#[inline]
fn take_element(cotangent: &mut Sum, at: Element, needs_mask: bool) -> Result<Sum> {
    if let Some(values) = cotangent.plain_values().filter(|_| !needs_mask) {
        return Ok(Sum::Number(std::mem::take(&mut values[at.position as usize])));
    }
    let Sum::Tensor(whole) = cotangent else { return Ok(Sum::Zero) };
    let part = Place::View(&at.view()).copy(whole)?;
    Place::View(&at.view()).clear(whole, needs_mask)?;
    Ok(Sum::Tensor(part))
}
