//! Walks a function's ops. Each op's rule calls tensor operations, so whatever transform is running sees them.

use super::memref::MemRef;
use super::{Loaded, table};
use crate::ir::{Attributes, Function, Op, Region, ValueId};
use crate::parse::MAX_NESTING;
use crate::types::{Container, Element, Shaped, Type};
use std::slice::SliceIndex;
use sumac_array::{DType, Result, bail, error, interrupt, shape};
use sumac_graph::Tensor;
use sumac_runtime::{Host, Name, Value};

/// What an SSA value holds.
#[derive(Clone)]
pub enum Item {
    Tensor(Tensor),
    Tuple(Vec<Item>),
    MemRef(MemRef),
}

pub fn items(tensors: impl IntoIterator<Item = Tensor>) -> Vec<Item> {
    tensors.into_iter().map(Item::Tensor).collect()
}

pub struct Machine<'a> {
    host: &'a mut dyn Host,
    pub(super) loaded: &'a Loaded,
    function: &'a Function,
    frame: Vec<Option<Item>>,
    /// What memrefs point into.
    pub buffers: Vec<Tensor>,
    /// The loop indices of the linalg op whose body is running.
    pub indices: Vec<Tensor>,
    depth: usize,
}

impl<'a> Machine<'a> {
    pub(super) fn new(host: &'a mut dyn Host, loaded: &'a Loaded, function: &'a Function) -> Machine<'a> {
        Machine { host, loaded, function, frame: Vec::new(), buffers: Vec::new(), indices: Vec::new(), depth: 0 }
    }

    pub fn invoke(&mut self, function: &'a Function, arguments: Vec<Item>) -> Result<Vec<Item>> {
        let Some(body) = &function.body else {
            bail!("`@{}` is declared, but has no body", function.name.escape_debug())
        };
        let frame = std::mem::replace(&mut self.frame, vec![None; function.types.len()]);
        let caller = std::mem::replace(&mut self.function, function);
        let results = self.run(body, arguments);
        (self.frame, self.function) = (frame, caller);
        results
    }

    pub fn type_of(&self, value: ValueId) -> &'a Type {
        &self.function.types[value]
    }

    pub fn run(&mut self, region: &'a Region, arguments: Vec<Item>) -> Result<Vec<Item>> {
        self.walk(region, arguments, true)?;
        let results = region.yields.iter().map(|&value| self.value(value)).collect();
        // Left in the frame, a result would keep its buffer shared, and the next write to it would copy.
        for &value in region
            .yields
            .iter()
            .filter(|&value| region.arguments.contains(value) || region.definition(*value).is_some())
        {
            self.frame[value] = None;
        }
        results
    }

    /// Runs a region for the sake of some of its values, rather than of what it yields.
    pub fn probe(&mut self, region: &'a Region, arguments: &[Tensor], wanted: &[ValueId]) -> Result<Vec<Tensor>> {
        self.walk(region, items(arguments.iter().cloned()), false)?;
        wanted.iter().map(|&value| self.read(&self.value(value)?)).collect()
    }

    /// Runs a region that takes and gives only tensors.
    pub fn apply(&mut self, region: &'a Region, arguments: &[Tensor]) -> Result<Vec<Tensor>> {
        self.run(region, items(arguments.iter().cloned()))?.iter().map(|item| self.read(item)).collect()
    }

    fn walk(&mut self, region: &'a Region, arguments: Vec<Item>, release: bool) -> Result<()> {
        if self.depth >= 2 * MAX_NESTING {
            bail!("calls and regions are nested more than {} deep", 2 * MAX_NESTING);
        }
        interrupt::check()?;
        self.bind(region.arguments.iter().copied(), arguments, "arguments")?;
        self.depth += 1;
        let outcome = region
            .ops
            .iter()
            .try_for_each(|op| self.step(op, release).map_err(|error| self.loaded.place(op.line, op.name, error)));
        self.depth -= 1;
        outcome
    }

    fn step(&mut self, op: &'a Op, release: bool) -> Result<()> {
        interrupt::check()?;
        let operands = op.operands.iter().map(|&value| self.value(value)).collect::<Result<_>>()?;
        let ending = if release { &op.last_uses[..] } else { &[] };
        // Released before the op runs, so that it may write in place, unless one of its regions still reads them.
        for &value in ending {
            if op.regions.iter().all(|region| op.operands.contains(&value) && region.reads(value) == 0) {
                self.frame[value] = None;
            }
        }
        let mut call = Call { machine: self, op, operands };
        let mut results = table::definition(op.id).run(&mut call)?;
        if call.has_narrow_complex() {
            for (result, value) in results.iter_mut().zip(op.results.clone()) {
                if let (Item::Tensor(wide), Some(declared)) = (result, self.type_of(value).shaped())
                    && (wide.dtype(), declared.dtype()) == (DType::F64, DType::F32)
                {
                    *wide = wide.cast(DType::F32)?;
                }
            }
        }
        self.bind(op.results.clone(), results, "results")?;
        ending.iter().for_each(|&value| self.frame[value] = None);
        Ok(())
    }

    fn value(&self, value: ValueId) -> Result<Item> {
        self.frame[value].clone().ok_or_else(|| error!("a value is used outside the region that defines it"))
    }

    fn bind(&mut self, values: impl ExactSizeIterator<Item = ValueId>, items: Vec<Item>, role: &str) -> Result<()> {
        if values.len() != items.len() {
            bail!("there are {} {role}, but {} are declared", items.len(), values.len());
        }
        for (value, item) in values.zip(items) {
            self.frame[value] = Some(self.conform(item, self.type_of(value))?);
        }
        Ok(())
    }

    /// Holds every value to its declared type, so that no rule needs to trust an op's attributes.
    fn conform(&self, item: Item, ty: &Type) -> Result<Item> {
        let (dtype, lengths) = match (&item, ty) {
            (Item::Tuple(items), Type::Tuple(types)) if items.len() == types.len() => {
                let conformed = items.iter().zip(types.iter()).map(|(item, ty)| self.conform(item.clone(), ty));
                return conformed.collect::<Result<_>>().map(Item::Tuple);
            }
            (Item::Tensor(tensor), _) if !ty.is(Container::MemRef) => (tensor.dtype(), tensor.shape()),
            (Item::MemRef(memref), _) if ty.is(Container::MemRef) => (self.buffer(memref)?.dtype(), &memref.shape[..]),
            _ => bail!("a value of another kind is declared as {ty}"),
        };
        if !ty.shaped().is_some_and(|shaped| shaped.dtype() == dtype && shaped.admits(lengths)) {
            bail!("a value is {dtype} of shape {}, but is declared as {ty}", shape::format(lengths));
        }
        Ok(match item {
            Item::Tensor(tensor) => Item::Tensor(tensor.typed()),
            other => other,
        })
    }

    /// Calls a function of the library; the last of `arguments` go by `names`.
    pub fn library_named(&mut self, function: &str, arguments: Vec<Value>, names: &[&str]) -> Result<Tensor> {
        let Some(function) = self.host.library().function(function).cloned() else {
            bail!("the library has no function `{function}`");
        };
        let names: Vec<Name> = names.iter().map(|&name| name.into()).collect();
        Ok(self.host.call_named(&function, arguments, &names)?.into_tensor()?.typed())
    }

    /// The same for a function that gives a tuple.
    pub fn library_results(&mut self, function: &str, arguments: Vec<Value>) -> Result<Vec<Tensor>> {
        self.host
            .call_library(function, arguments)?
            .children()
            .iter()
            .map(|part| Ok(part.to_tensor()?.typed()))
            .collect()
    }

    pub fn library(&mut self, function: &str, arguments: &[&Tensor]) -> Result<Tensor> {
        self.library_named(function, arguments.iter().map(|&argument| argument.clone().into()).collect(), &[])
    }
}

/// One op about to run, with its operands.
pub struct Call<'m, 'a> {
    pub machine: &'m mut Machine<'a>,
    pub op: &'a Op,
    pub operands: Vec<Item>,
}

impl<'a> Call<'_, 'a> {
    pub fn attributes(&self) -> &'a Attributes {
        &self.op.attributes
    }

    /// Whether an operand or a result is `complex<f32>`. Then a real result may have been computed wider too.
    pub fn has_narrow_complex(&self) -> bool {
        let is_narrow =
            |value| self.machine.type_of(value).shaped().is_some_and(|ty| ty.element == Element::NarrowComplex);
        self.op.operands.iter().copied().chain(self.op.results.clone()).any(is_narrow)
    }

    pub fn operand(&self, position: usize) -> Result<&Item> {
        self.operands.get(position).ok_or_else(|| error!("operand {} is missing", position + 1))
    }

    /// An operand's elements, whether it is a tensor or a memref.
    pub fn tensor(&self, position: usize) -> Result<Tensor> {
        self.machine.read(self.operand(position)?)
    }

    /// The first `N` operands.
    pub fn first<const N: usize>(&self) -> Result<[Tensor; N]> {
        self.tensors(..N)?.try_into().map_err(|_| error!("there are too few operands"))
    }

    pub fn tensors(&self, positions: impl SliceIndex<[Item], Output = [Item]>) -> Result<Vec<Tensor>> {
        let operands = self.operands.get(positions).ok_or_else(|| error!("there are too few operands"))?;
        operands.iter().map(|item| self.machine.read(item)).collect()
    }

    /// Moves an operand out, so that it can be written in place if nothing else holds it.
    pub fn take(&mut self, position: usize) -> Result<Tensor> {
        let tensor = self.tensor(position)?;
        self.operands[position] = Item::Tuple(Vec::new());
        Ok(tensor)
    }

    pub fn region(&self, position: usize) -> Result<&'a Region> {
        self.op.regions.get(position).ok_or_else(|| error!("region {} is missing", position + 1))
    }

    pub fn result_type(&self, position: usize) -> Result<&'a Type> {
        let value =
            self.op.results.clone().nth(position).ok_or_else(|| error!("result {} is missing", position + 1))?;
        Ok(self.machine.type_of(value))
    }

    pub fn result(&self, position: usize) -> Result<&'a Shaped> {
        let ty = self.result_type(position)?;
        ty.shaped().ok_or_else(|| error!("the result cannot be {ty}"))
    }

    /// The first result's dtype.
    pub fn dtype(&self) -> Result<DType> {
        Ok(self.result(0)?.dtype())
    }

    /// The first result's shape, which must be static.
    pub fn shape(&self) -> Result<Vec<usize>> {
        let result = self.result(0)?;
        result.static_shape().ok_or_else(|| error!("the result needs a static shape, not {result}"))
    }

    /// The first result's shape, with its dynamic lengths from the operands that start at `first`.
    pub fn filled_shape(&self, first: usize) -> Result<Vec<usize>> {
        let mut positions = first..;
        let mut next = || length(&self.tensor(positions.next().unwrap_or(first))?);
        let shape: Vec<usize> =
            self.result(0)?.shape.iter().map(|known| known.map_or_else(&mut next, Ok)).collect::<Result<_>>()?;
        shape::checked_size(&shape).map(|_| shape)
    }

    pub fn library(&mut self, function: &str, arguments: &[&Tensor]) -> Result<Tensor> {
        self.machine.library(function, arguments)
    }
}

/// The value of an integer that decides a shape or a branch.
pub fn integer(x: &Tensor) -> Result<i64> {
    let value = x.item()?.to_integer().ok_or_else(|| error!("expected an integer, found {}", x.dtype()))?;
    Ok(value.clamp(i64::MIN.into(), i64::MAX.into()) as i64)
}

/// The values of a short vector that decides a shape.
pub fn integers(x: &Tensor) -> Result<Vec<i64>> {
    shape::check_rank(x.size() / 2)?;
    x.array()?.scalars().map(|value| integer(&Tensor::scalar(value))).collect()
}

pub fn to_length(value: i64) -> Result<usize> {
    usize::try_from(value).map_err(|_| error!("a length cannot be {value}"))
}

pub fn length(x: &Tensor) -> Result<usize> {
    to_length(integer(x)?)
}

pub fn lengths(x: &Tensor) -> Result<Vec<usize>> {
    integers(x)?.into_iter().map(to_length).collect()
}
