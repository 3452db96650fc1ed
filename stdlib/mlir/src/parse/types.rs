//! Parses types.

use super::cursor::{Cursor, Parsed};
use super::token;
use crate::types::{Container, Element, Shaped, Type};
use nom::Parser;
use nom::branch::alt;
use nom::character::complete::{char, space0};
use nom::sequence::terminated;
use std::rc::Rc;
use sumac_array::DType;
use sumac_array::shape::MAX_RANK;

/// The most types that an alias may spell out; aliases of aliases could otherwise double with each line.
const MAX_ALIAS_WEIGHT: usize = 64;

impl Cursor<'_> {
    pub fn ty(&mut self) -> Parsed<Type> {
        if self.sees("(") {
            let (inputs, results) = self.function_type()?;
            return Ok(Type::Function(inputs.into(), results.into()));
        }
        if let Some(name) = self.take(token::marked('!')) {
            return self.dialect_type(name);
        }
        let start = self.rest;
        let dtype = match self.need(token::word, "a type")? {
            "tensor" => return self.shaped(Container::Tensor),
            "memref" => return self.shaped(Container::MemRef),
            "vector" => return self.shaped(Container::Vector),
            "tuple" => return Ok(Type::Tuple(self.list("<", ">", Self::ty)?.into())),
            "index" => return Ok(Type::scalar(Element::Index)),
            "i1" => DType::Bool,
            "i32" | "si32" => DType::I32,
            "i64" | "si64" => DType::I64,
            "ui32" => DType::U32,
            "ui64" => DType::U64,
            "f32" => DType::F32,
            "f64" => DType::F64,
            "complex" if self.eat("<f64>") => DType::C128,
            "complex" if self.eat("<f32>") => return Ok(Type::scalar(Element::NarrowComplex)),
            name => {
                self.rest = start;
                return self.fail(format!(
                    "unknown type `{name}`: elements may be i1, i32, i64, ui32, ui64, f32, f64, a complex of those two, or index"
                ));
            }
        };
        Ok(Type::scalar(Element::Number(dtype)))
    }

    pub fn function_type(&mut self) -> Parsed<(Vec<Type>, Vec<Type>)> {
        let inputs = self.list("(", ")", Self::ty)?;
        self.expect("->")?;
        Ok((inputs, self.nested(Self::result_types)?))
    }

    /// One type, or any number in parentheses.
    pub fn result_types(&mut self) -> Parsed<Vec<Type>> {
        if self.sees("(") { self.list("(", ")", Self::ty) } else { Ok(vec![self.ty()?]) }
    }

    pub fn aliased_type(&mut self) -> Parsed<Type> {
        let ty = self.ty()?;
        if ty.weight(MAX_ALIAS_WEIGHT) > MAX_ALIAS_WEIGHT {
            return self.fail(format!("a type alias may stand for at most {MAX_ALIAS_WEIGHT} types"));
        }
        Ok(ty)
    }

    fn lengths(&mut self) -> Parsed<Vec<Option<usize>>> {
        if self.sees("*") {
            return self.fail("a type without a rank is not supported: write its axes, with `?` for unknown lengths");
        }
        let mut shape = Vec::new();
        let length = || alt((token::natural.map(Some), char('?').map(|_| None)));
        while let Some(length) = self.take(terminated(length(), (space0, char('x')))) {
            shape.push(length);
        }
        Ok(shape)
    }

    fn checked(&self, container: Container, shape: Vec<Option<usize>>, element: Element) -> Parsed<Type> {
        if shape.len() > MAX_RANK {
            return self.fail(format!("this type has {} axes; the most is {MAX_RANK}", shape.len()));
        }
        let size = shape.iter().flatten().try_fold(1usize, |size, &length| size.checked_mul(length.max(1)));
        if size.is_none_or(|size| size > 1 << 56) {
            return self.fail("this type has more elements than any memory holds");
        }
        Ok(Type::Shaped(Shaped { container, shape: shape.into(), element }))
    }

    fn shaped(&mut self, container: Container) -> Parsed<Type> {
        self.expect("<")?;
        let shape = self.lengths()?;
        let element = match self.nested(Self::ty)? {
            Type::Shaped(Shaped { container: Container::Scalar, element, .. }) => element,
            other => return self.fail(format!("{other} cannot be an element type")),
        };
        while self.eat(",") {
            // The older spelling of a strided layout: `offset: ?, strides: [?, 1]`.
            if self.eat_word("offset") {
                self.expect(":")?;
                self.need(alt((token::number, nom::bytes::complete::tag("?"))), "an offset")?;
            } else if self.eat_word("strides") {
                self.expect(":")?;
                self.skip_brackets()?;
            } else {
                self.attribute()?;
            }
        }
        self.expect(">")?;
        self.checked(container, shape, element)
    }

    fn dialect_type(&mut self, name: &str) -> Parsed<Type> {
        match name {
            "stablehlo.token" => Ok(Type::Tuple(Rc::new([]))),
            "spirv.struct" => {
                self.expect("<")?;
                let fields = self.list("(", ")", |cursor| {
                    let field = cursor.ty()?;
                    if cursor.sees("[") {
                        cursor.skip_brackets()?;
                    }
                    Ok(field)
                })?;
                self.expect(">")?;
                Ok(Type::Tuple(fields.into()))
            }
            "spirv.matrix" | "spirv.array" => {
                self.expect("<")?;
                let count = self.lengths()?;
                let item = self.nested(Self::ty)?;
                if self.eat(",") {
                    self.expect_word("stride")?;
                    self.expect("=")?;
                    self.need(token::natural, "a stride")?;
                }
                self.expect(">")?;
                let item = item.shaped().filter(|item| matches!(item.container, Container::Scalar | Container::Vector));
                match (name, &count[..], item) {
                    ("spirv.array", [Some(_)], Some(item)) => {
                        self.checked(Container::Array, [&count, &item.shape[..]].concat(), item.element)
                    }
                    (_, [Some(_)], Some(column)) if column.shape.len() == 1 => {
                        self.checked(Container::Matrix, [&column.shape[..], &count].concat(), column.element)
                    }
                    _ => self.fail(format!("`!{name}` is written like `!{name}<3 x vector<4xf32>>`")),
                }
            }
            _ => match self.type_aliases.get(name) {
                Some(ty) => Ok(ty.clone()),
                None => self.fail(format!("unknown type `!{name}`")),
            },
        }
    }
}
