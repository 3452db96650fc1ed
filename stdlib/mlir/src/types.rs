//! The MLIR types that have a meaning on Sumac's dtypes.

use std::fmt;
use std::rc::Rc;
use sumac_array::DType;

/// An element type. Signless and signed integers both hold our signed dtypes.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Element {
    Number(DType),
    /// `complex<f32>`, which is held and computed as `c128`.
    NarrowComplex,
    Index,
}

impl Element {
    pub fn dtype(self) -> DType {
        match self {
            Element::Number(dtype) => dtype,
            Element::NarrowComplex => DType::C128,
            Element::Index => DType::I64,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Container {
    Scalar,
    Tensor,
    /// The layout is dropped: an argument brings its own strides, and a view's follow from its operands.
    MemRef,
    Vector,
    /// SPIR-V's, held as (rows, columns).
    Matrix,
    /// SPIR-V's array, with its items along the first axis.
    Array,
}

#[derive(Clone, PartialEq, Eq, Debug)]
pub struct Shaped {
    pub container: Container,
    /// `None` is a dynamic length, `?`.
    pub shape: Rc<[Option<usize>]>,
    pub element: Element,
}

impl Shaped {
    pub fn dtype(&self) -> DType {
        self.element.dtype()
    }

    pub fn static_shape(&self) -> Option<Vec<usize>> {
        self.shape.iter().copied().collect()
    }

    pub fn admits(&self, shape: &[usize]) -> bool {
        self.shape.len() == shape.len() && self.shape.iter().zip(shape).all(|(want, n)| want.is_none_or(|m| m == *n))
    }
}

#[derive(Clone, PartialEq, Eq, Debug)]
pub enum Type {
    Shaped(Shaped),
    /// A tuple or a SPIR-V struct. A token is the empty tuple.
    Tuple(Rc<[Type]>),
    Function(Rc<[Type]>, Rc<[Type]>),
}

impl Type {
    pub fn scalar(element: Element) -> Type {
        Type::Shaped(Shaped { container: Container::Scalar, shape: Rc::new([]), element })
    }

    pub fn shaped(&self) -> Option<&Shaped> {
        match self {
            Type::Shaped(shaped) => Some(shaped),
            _ => None,
        }
    }

    pub fn is(&self, container: Container) -> bool {
        self.shaped().is_some_and(|shaped| shaped.container == container)
    }

    /// The same container and shape around another element type.
    pub fn with_element(&self, element: Element) -> Option<Type> {
        Some(Type::Shaped(Shaped { element, ..self.shaped()?.clone() }))
    }

    /// The type of item `index` of a composite: a field, a matrix's column or a vector's element.
    pub fn part(&self, index: usize) -> Option<Type> {
        let shaped = match self {
            Type::Tuple(items) => return items.get(index).cloned(),
            other => other.shaped()?,
        };
        let (count, shape) = match shaped.container {
            Container::Matrix => shaped.shape.split_last()?,
            _ => shaped.shape.split_first()?,
        };
        let container = if shape.is_empty() { Container::Scalar } else { Container::Vector };
        (index < (*count)?).then(|| Type::Shaped(Shaped { container, shape: shape.into(), element: shaped.element }))
    }

    /// How many types this one spells out, counting no further than just past `limit`.
    pub fn weight(&self, limit: usize) -> usize {
        let items: &[&[Type]] = match self {
            Type::Shaped(_) => &[],
            Type::Tuple(items) => &[items],
            Type::Function(inputs, results) => &[inputs, results],
        };
        let mut total = 1;
        for item in items.iter().copied().flatten() {
            if total > limit {
                break;
            }
            total += item.weight(limit - total);
        }
        total
    }
}

/// The spelling of a dtype in the dialects that tell signed from unsigned.
pub fn spelling(dtype: DType) -> &'static str {
    match dtype {
        DType::Bool => "i1",
        DType::I32 => "i32",
        DType::I64 => "i64",
        DType::U32 => "ui32",
        DType::U64 => "ui64",
        DType::F32 => "f32",
        DType::F64 => "f64",
        DType::C128 => "complex<f64>",
    }
}

impl fmt::Display for Element {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Element::Number(dtype) => out.write_str(spelling(*dtype)),
            Element::NarrowComplex => out.write_str("complex<f32>"),
            Element::Index => out.write_str("index"),
        }
    }
}

impl fmt::Display for Shaped {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let name = match self.container {
            Container::Scalar => return self.element.fmt(out),
            Container::Tensor => "tensor",
            Container::MemRef => "memref",
            Container::Vector => "vector",
            Container::Matrix => "matrix",
            Container::Array => "array",
        };
        write!(out, "{name}<")?;
        for length in self.shape.iter() {
            match length {
                Some(length) => write!(out, "{length}x")?,
                None => out.write_str("?x")?,
            }
        }
        write!(out, "{}>", self.element)
    }
}

impl fmt::Display for Type {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let list = |types: &[Type]| types.iter().map(Type::to_string).collect::<Vec<_>>().join(", ");
        match self {
            Type::Shaped(shaped) => shaped.fmt(out),
            Type::Tuple(items) => write!(out, "tuple<{}>", list(items)),
            Type::Function(inputs, results) => write!(out, "({}) -> ({})", list(inputs), list(results)),
        }
    }
}
