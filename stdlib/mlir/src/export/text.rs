//! Writes MLIR text: lines, value names, types and literals. Nothing that a user wrote goes into it but numbers.

use crate::types::spelling;
use rustc_hash::FxHashMap;
use std::fmt::Display;
use sumac_array::{Array, DType, Result, Scalar, interrupt, memory};
use sumac_graph::{Dialect, Type};

/// Larger constants are written in hexadecimal, which is exact, compact and quick to read back.
const MAX_DECIMAL_ELEMENTS: usize = 100;
/// The bytes that are spelt out between polls for an interrupt.
const HEX_CHUNK: usize = 1 << 20;
/// A longer op is a large constant, which is not worth remembering.
const MAX_SHARED_LENGTH: usize = 4000;

#[derive(Default)]
pub struct Text {
    out: String,
    names: usize,
    /// For each open region, the name that each op's text got. Every op is pure, so one text needs one op.
    scopes: Vec<FxHashMap<String, String>>,
}

impl Text {
    pub fn line(&mut self, text: &str) {
        for line in text.lines() {
            self.out.extend(std::iter::repeat_n("  ", self.scopes.len()));
            self.out.push_str(line);
            self.out.push('\n');
        }
    }

    pub fn open(&mut self, header: &str) {
        self.line(header);
        self.scopes.push(FxHashMap::default());
    }

    pub fn close(&mut self, footer: &str) {
        self.scopes.pop();
        self.line(footer);
    }

    /// Ends one region of an op and starts the next.
    pub fn turn(&mut self, between: &str) {
        self.scopes.pop();
        self.open(between);
    }

    pub fn fresh(&mut self, stem: &str) -> String {
        self.names += 1;
        format!("%{stem}{}", self.names - 1)
    }

    /// Writes an op with one result, unless it is there already, and gives its name.
    pub fn op(&mut self, text: String) -> String {
        let is_shared = text.len() <= MAX_SHARED_LENGTH;
        if is_shared && let Some(name) = self.scopes.iter().find_map(|scope| scope.get(&text)) {
            return name.clone();
        }
        let name = self.fresh("");
        self.line(&format!("{name} = {text}"));
        if let Some(scope) = self.scopes.last_mut().filter(|_| is_shared) {
            scope.insert(text, name.clone());
        }
        name
    }

    /// What stands before an op with `count` results, and their names.
    pub fn results(&mut self, count: usize) -> (String, Vec<String>) {
        let name = self.fresh("");
        match count {
            0 => (String::new(), Vec::new()),
            1 => (format!("{name} = "), vec![name]),
            _ => (format!("{name}:{count} = "), (0..count).map(|position| format!("{name}#{position}")).collect()),
        }
    }

    /// Where the next line will start.
    pub fn end(&self) -> usize {
        self.out.len()
    }

    /// Puts `more` into what has been written, at a position in bytes.
    pub fn insert(&mut self, at: usize, more: &str) {
        self.out.insert_str(at, more);
    }

    pub fn finish(self) -> String {
        self.out
    }
}

pub fn joined<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// Integers in linalg have no sign: the ops that read them say which they mean.
fn stored(dialect: Dialect, dtype: DType) -> DType {
    match (dialect, dtype) {
        (Dialect::Linalg, DType::U32) => DType::I32,
        (Dialect::Linalg, DType::U64) => DType::I64,
        _ => dtype,
    }
}

pub fn element_type(dialect: Dialect, dtype: DType) -> &'static str {
    spelling(stored(dialect, dtype))
}

pub fn tensor_type(dialect: Dialect, ty: &Type) -> String {
    let lengths: String = ty.shape.iter().map(|length| format!("{length}x")).collect();
    format!("tensor<{lengths}{}>", element_type(dialect, ty.dtype))
}

/// The shortest digits that read back as the same float, with the point that MLIR insists on.
fn with_point(digits: String) -> String {
    if digits.contains('.') { digits } else { digits.replace('e', ".0e") }
}

pub fn literal(dialect: Dialect, value: Scalar) -> String {
    match value.wrapping_cast(stored(dialect, value.dtype())) {
        Scalar::Bool(value) => value.to_string(),
        Scalar::F32(value) if value.is_finite() => with_point(format!("{value:?}")),
        Scalar::F64(value) if value.is_finite() => with_point(format!("{value:?}")),
        Scalar::F32(value) => format!("{:#010X}", value.to_bits()),
        Scalar::F64(value) => format!("{:#018X}", value.to_bits()),
        Scalar::C128(value) => {
            format!("({})", joined([value.re, value.im].map(|part| literal(dialect, Scalar::F64(part)))))
        }
        integer => integer.to_integer().unwrap_or_default().to_string(),
    }
}

fn nested(dialect: Dialect, lengths: &[usize], values: &mut dyn Iterator<Item = Scalar>) -> String {
    match lengths.split_first() {
        None => values.next().map_or_else(String::new, |value| literal(dialect, value)),
        Some((&length, inner)) => format!("[{}]", joined((0..length).map(|_| nested(dialect, inner, values)))),
    }
}

/// `dense<…>`. Versions of MLIR pack bools differently, so those are always listed.
pub fn dense(dialect: Dialect, array: &Array) -> Result<String> {
    memory::check(array.size().saturating_mul(8 * array.dtype().size().max(8)))?;
    let array = array.contiguous()?;
    let bytes = array.as_bytes().filter(|_| cfg!(target_endian = "little") && !array.dtype().is_bool());
    let Some(bytes) = bytes.filter(|_| array.size() > MAX_DECIMAL_ELEMENTS) else {
        return Ok(format!("dense<{}>", nested(dialect, array.shape(), &mut array.scalars())));
    };
    let mut text = String::with_capacity(2 * bytes.len() + 12);
    text.push_str("dense<\"0x");
    for chunk in bytes.chunks(HEX_CHUNK) {
        interrupt::check()?;
        let nibbles = chunk.iter().flat_map(|byte| [byte >> 4, byte & 15]);
        text.extend(nibbles.map(|nibble| char::from(b"0123456789ABCDEF"[usize::from(nibble)])));
    }
    Ok(text + "\">")
}
