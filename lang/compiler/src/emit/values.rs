//! How values are held: as numbers in registers, or as an address with lengths and strides.

use cranelift_codegen::ir::{self, InstBuilder, MemFlagsData, types};
use smallvec::SmallVec;
use sumac_array::{DType, Scalar, shape};

use super::Emitter;
use crate::control::ROOM;
use crate::ir::Var;

/// One element: its value, and for a complex number the imaginary part.
#[derive(Clone, Copy)]
pub struct Number(pub ir::Value, pub Option<ir::Value>);

impl Number {
    pub fn parts(self) -> impl Iterator<Item = ir::Value> {
        [self.0].into_iter().chain(self.1)
    }
}

impl From<ir::Value> for Number {
    fn from(value: ir::Value) -> Number {
        Number(value, None)
    }
}

/// The type of an element, or of each part of a complex one.
pub fn register(dtype: DType) -> ir::Type {
    match dtype {
        DType::Bool => types::I8,
        DType::I32 | DType::U32 => types::I32,
        DType::I64 | DType::U64 => types::I64,
        DType::F32 => types::F32,
        DType::F64 | DType::C128 => types::F64,
    }
}

/// A length, a position, or a stride in elements.
#[derive(Clone, Copy, PartialEq)]
pub enum Count {
    Fixed(i64),
    Varying(ir::Value),
}

pub type Counts = SmallVec<[Count; 4]>;

impl Count {
    pub fn all(strides: &[isize]) -> Counts {
        strides.iter().map(|&stride| Count::Fixed(stride as i64)).collect()
    }

    pub fn fixed(counts: &[Count]) -> Option<SmallVec<[isize; 4]>> {
        counts.iter().map(|count| if let Count::Fixed(count) = count { Some(*count as isize) } else { None }).collect()
    }
}

#[derive(Clone)]
pub struct Memory {
    pub address: ir::Value,
    pub shape: Counts,
    pub strides: Counts,
    pub dtype: DType,
    /// The slot that it fills from the start, in row-major order, if it does.
    pub slot: Option<usize>,
}

impl Memory {
    /// A row-major array with the type of `var`.
    pub fn dense(emitter: &mut Emitter, address: ir::Value, var: Var) -> Memory {
        let (shape, dtype) = (emitter.shape(var), emitter.unit.types[var].dtype);
        Memory { address, strides: emitter.row_major(&shape), shape, dtype, slot: None }
    }

    /// Broadcast to `shape`.
    pub fn spread(&self, shape: &[Count]) -> Memory {
        let mut strides: Counts = shape.iter().map(|_| Count::Fixed(0)).collect();
        for (stride, (&own, &length)) in strides.iter_mut().rev().zip(self.strides.iter().zip(&self.shape).rev()) {
            *stride = if length == Count::Fixed(1) { Count::Fixed(0) } else { own };
        }
        Memory { shape: shape.into(), strides, slot: None, ..*self }
    }
}

#[derive(Clone)]
pub enum Held {
    /// In row-major order.
    Elements(Vec<Number>),
    Memory(Memory),
}

/// The distance in elements of each position of `shape`, in row-major order.
pub fn distances(shape: &[usize], strides: &[isize]) -> Vec<isize> {
    let mut index = vec![0; shape.len()];
    let next = |_| {
        let distance = index.iter().zip(strides).map(|(&at, stride)| at as isize * stride).sum();
        shape::advance(&mut index, shape);
        distance
    };
    (0..shape.iter().product()).map(next).collect()
}

impl Emitter<'_, '_> {
    pub fn value(&mut self, count: Count) -> ir::Value {
        match count {
            Count::Fixed(count) => self.integer(count),
            Count::Varying(value) => value,
        }
    }

    pub fn plus(&mut self, a: Count, b: Count) -> Count {
        match (a, b) {
            (Count::Fixed(a), Count::Fixed(b)) => Count::Fixed(a + b),
            (Count::Fixed(0), other) | (other, Count::Fixed(0)) => other,
            _ => {
                let (a, b) = (self.value(a), self.value(b));
                Count::Varying(self.builder.ins().iadd(a, b))
            }
        }
    }

    pub fn times(&mut self, a: Count, b: Count) -> Count {
        match (a, b) {
            (Count::Fixed(a), Count::Fixed(b)) => Count::Fixed(a * b),
            (Count::Fixed(0), _) | (_, Count::Fixed(0)) => Count::Fixed(0),
            (Count::Fixed(1), other) | (other, Count::Fixed(1)) => other,
            _ => {
                let (a, b) = (self.value(a), self.value(b));
                Count::Varying(self.builder.ins().imul(a, b))
            }
        }
    }

    pub fn product(&mut self, counts: &[Count]) -> Count {
        counts.iter().fold(Count::Fixed(1), |product, &count| self.times(product, count))
    }

    pub fn in_bytes(&mut self, count: Count, dtype: DType) -> ir::Value {
        let bytes = self.times(count, Count::Fixed(dtype.size() as i64));
        self.value(bytes)
    }

    /// The value of an `i64` scalar.
    pub fn count(&mut self, var: Var) -> Count {
        match self.unit.scalar(var) {
            // No real position is so large that multiplying it would overflow.
            Some(Scalar::I64(count)) if count.unsigned_abs() < 1 << 31 => Count::Fixed(count),
            _ => Count::Varying(self.elements(var)[0].0),
        }
    }

    pub fn shape(&mut self, var: Var) -> Counts {
        let unit = self.unit;
        let count = |&length: &usize| match unit.lengths.get(&length) {
            Some(&var) => Count::Varying(self.elements(var)[0].0),
            None => Count::Fixed(if length == ROOM { 0 } else { length as i64 }),
        };
        unit.types[var].shape.iter().map(count).collect()
    }

    pub fn row_major(&mut self, shape: &[Count]) -> Counts {
        (1..=shape.len()).map(|axis| self.product(&shape[axis..])).collect()
    }

    pub fn is_dense(&mut self, memory: &Memory) -> bool {
        let expected = self.row_major(&memory.shape);
        let agrees = |axis: usize| memory.shape[axis] == Count::Fixed(1) || memory.strides[axis] == expected[axis];
        memory.slot.is_some() || (0..expected.len()).all(agrees)
    }

    /// The address at these positions on the first axes.
    pub fn locate(&mut self, memory: &Memory, positions: &[Count]) -> ir::Value {
        let mut distance = Count::Fixed(0);
        for (&position, &stride) in positions.iter().zip(&memory.strides) {
            let step = self.times(position, stride);
            distance = self.plus(distance, step);
        }
        match self.times(distance, Count::Fixed(memory.dtype.size() as i64)) {
            Count::Fixed(bytes) => self.offset(memory.address, bytes),
            Count::Varying(bytes) => self.builder.ins().iadd(memory.address, bytes),
        }
    }

    /// The address, the lengths and the strides, as routines and exits take them.
    pub fn description(&mut self, memory: &Memory) -> Vec<ir::Value> {
        let counts = memory.shape.iter().chain(&memory.strides).map(|&count| self.value(count));
        [memory.address].into_iter().chain(counts).collect()
    }

    pub fn load(&mut self, address: ir::Value, offset: i32, dtype: DType) -> Number {
        let mut part = |offset| self.builder.ins().load(register(dtype), MemFlagsData::trusted(), address, offset);
        Number(part(offset), dtype.is_complex().then(|| part(offset + 8)))
    }

    pub fn store(&mut self, address: ir::Value, offset: i32, number: Number) {
        for (part, offset) in number.parts().zip([offset, offset + 8]) {
            self.builder.ins().store(MemFlagsData::trusted(), part, address, offset);
        }
    }

    pub fn literal(&mut self, value: Scalar) -> Number {
        let emit = self.builder.ins();
        match value {
            Scalar::F32(value) => emit.f32const(value).into(),
            Scalar::F64(value) => emit.f64const(value).into(),
            Scalar::C128(value) => Number(emit.f64const(value.re), Some(self.builder.ins().f64const(value.im))),
            Scalar::I32(value) => emit.iconst(types::I32, i64::from(value as u32)).into(),
            _ => emit.iconst(register(value.dtype()), value.to_integer().unwrap_or(0) as i64).into(),
        }
    }

    pub fn number(&mut self, value: f64, dtype: DType) -> Number {
        self.literal(Scalar::F64(value).wrapping_cast(dtype))
    }

    pub fn held(&mut self, var: Var) -> Held {
        match self.unit.constants.get(&var) {
            Some(array) if self.unit.is_tiny(var) => {
                Held::Elements(array.scalars().map(|value| self.literal(value)).collect())
            }
            Some(_) => Held::Memory(self.memory(var)),
            None => self.held[var].clone().expect("a variable is defined before it is used"),
        }
    }

    pub fn elements(&mut self, var: Var) -> Vec<Number> {
        match self.held(var) {
            Held::Elements(elements) => elements,
            Held::Memory(memory) => self.load_all(&memory),
        }
    }

    /// The elements of `var`, broadcast to `shape`.
    pub fn spread_elements(&mut self, var: Var, shape: &[usize]) -> Vec<Number> {
        if shape.contains(&0) {
            return Vec::new();
        }
        let (own, elements) = (&self.unit.types[var].shape, self.elements(var));
        let strides = sumac_array::View::broadcast(own, shape).layout(&shape::contiguous_strides(own)).0;
        distances(shape, &strides).into_iter().map(|at| elements[at as usize]).collect()
    }

    /// The address of each element of an array whose shape is fixed, as a base and a distance in bytes.
    fn places(&mut self, memory: &Memory) -> Vec<(ir::Value, i32)> {
        let shape: Vec<usize> =
            Count::fixed(&memory.shape).into_iter().flatten().map(|length| length as usize).collect();
        let bytes = |distance: isize| {
            i32::try_from(distance * memory.dtype.size() as isize).ok().filter(|bytes| *bytes < i32::MAX - 8)
        };
        let near = |strides: SmallVec<[isize; 4]>| {
            distances(&shape, &strides).into_iter().map(|distance| Some((memory.address, bytes(distance)?))).collect()
        };
        Count::fixed(&memory.strides).and_then(near).unwrap_or_else(|| {
            let mut index = vec![0; shape.len()];
            let place = |_| {
                let positions: Counts = index.iter().map(|&at| Count::Fixed(at as i64)).collect();
                shape::advance(&mut index, &shape);
                (self.locate(memory, &positions), 0)
            };
            (0..shape.iter().product()).map(place).collect()
        })
    }

    pub fn load_all(&mut self, memory: &Memory) -> Vec<Number> {
        self.places(memory).into_iter().map(|(address, offset)| self.load(address, offset, memory.dtype)).collect()
    }

    pub fn store_all(&mut self, memory: &Memory, elements: &[Number]) {
        let places = self.places(memory).into_iter().zip(elements);
        places.for_each(|((address, offset), &number)| self.store(address, offset, number));
    }

    /// Room in the frame for a value with the type of `var`, which is tiny.
    pub fn scratch(&mut self, var: Var) -> Memory {
        // A complex number's distance from the start of its buffer is a multiple of its size.
        self.words(usize::from(self.unit.types[var].dtype.is_complex()) & self.common.layout.words);
        let first = self.words(self.bytes(var).unwrap_or(0).div_ceil(8));
        let address = self.offset(self.frame, 8 * first as i64);
        Memory::dense(self, address, var)
    }

    /// The value in memory. One that is in registers is put in the frame, where it lasts until this code runs again.
    pub fn memory(&mut self, var: Var) -> Memory {
        if let Some(array) = self.unit.constants.get(&var).filter(|array| array.rank() > 0) {
            let word = self.common.constants.get(&var).copied().unwrap_or_else(|| {
                let word = self.words(1);
                self.common.layout.constants.push((array.clone(), word));
                word
            });
            self.common.constants.insert(var, word);
            let address = self.fixed_word(word, types::I64);
            return Memory { strides: Count::all(array.strides()), ..Memory::dense(self, address, var) };
        }
        match self.held(var) {
            Held::Memory(memory) => memory,
            Held::Elements(elements) => {
                let memory = self.scratch(var);
                self.store_all(&memory, &elements);
                memory
            }
        }
    }
}
