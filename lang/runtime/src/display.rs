//! Values as `print` and `str` write them.

use std::fmt::{LowerExp, Write};

use sumac_array::{Result, Scalar, Shape, interrupt, memory};

use crate::{FormatSpec, MAX_DEPTH, Record, Value};

/// As in NumPy, an array with more elements than this shows only the edges of each axis.
const MOST_ELEMENTS: usize = 1000;
const EDGE: usize = 3;

/// The shortest form that reads back the same, laid out as Python does: `0.1`, `3.0`, `1e+16`, `nan`.
pub fn show_float(value: impl LowerExp) -> String {
    let text = format!("{value:e}");
    let Some((mantissa, exponent)) = text.split_once('e') else { return text.to_lowercase() };
    let exponent: i32 = exponent.parse().unwrap_or(0);
    if !(-4..16).contains(&exponent) {
        return format!("{mantissa}e{exponent:+03}");
    }
    let sign = if mantissa.starts_with('-') { "-" } else { "" };
    let digits = mantissa.replace(['-', '.'], "");
    match usize::try_from(exponent).map(|exponent| exponent + 1) {
        Err(_) => format!("{sign}0.{}{digits}", "0".repeat((-exponent - 1) as usize)),
        Ok(whole) if whole >= digits.len() => format!("{sign}{digits:0<whole$}.0"),
        Ok(whole) => format!("{sign}{}.{}", &digits[..whole], &digits[whole..]),
    }
}

pub fn show_scalar(scalar: Scalar) -> String {
    match scalar {
        Scalar::F32(value) => show_float(value),
        Scalar::F64(value) => show_float(value),
        Scalar::C128(value) => {
            let part = |part: f64| show_float(part).trim_end_matches(".0").to_owned();
            let imaginary = part(value.im);
            if value.re.to_bits() == 0 {
                return format!("{imaginary}j");
            }
            format!("({}{}{imaginary}j)", part(value.re), if imaginary.starts_with('-') { "" } else { "+" })
        }
        exact => exact.to_string(),
    }
}

/// Text as a literal, with its control characters escaped.
pub fn quote(text: &str) -> String {
    let mut quoted = String::with_capacity(text.len() + 2);
    quoted.push('"');
    for letter in text.chars() {
        match letter {
            '"' | '\\' | '\n' | '\t' | '\r' => quoted.extend(letter.escape_default()),
            _ if letter.is_control() => _ = write!(quoted, "\\x{:02x}", u32::from(letter)),
            _ => quoted.push(letter),
        }
    }
    quoted + "\""
}

impl Value {
    /// What `print` and `str` give.
    pub fn to_display(&self) -> Result<String> {
        self.as_text().map_or_else(|| self.to_repr(), |text| Ok(text.to_owned()))
    }

    /// As [`Value::to_display`], but text is quoted.
    pub fn to_repr(&self) -> Result<String> {
        self.written_with(None)
    }

    /// What `f"{value:spec}"` gives. The spec applies to each number in an array, tuple or record.
    pub fn to_formatted(&self, spec: &str) -> Result<String> {
        if spec.is_empty() {
            return self.to_display();
        }
        let spec = FormatSpec::parse(spec)?;
        match self {
            Value::Tensor(_) | Value::Tuple(_) | Value::Record(_) | Value::Table(_) => self.written_with(Some(spec)),
            _ if self.is_sparse() => self.written_with(Some(spec)),
            _ => match self.as_scalar() {
                Some(scalar) => spec.number(scalar),
                None => spec.text(&self.to_display()?),
            },
        }
    }

    fn written_with(&self, spec: Option<FormatSpec>) -> Result<String> {
        let mut writer = Writer { out: String::new(), spec };
        writer.value(self, 0)?;
        Ok(writer.out)
    }
}

struct Writer {
    out: String,
    spec: Option<FormatSpec>,
}

impl Writer {
    fn value(&mut self, value: &Value, depth: usize) -> Result<()> {
        interrupt::check()?;
        memory::check(self.out.len() * 2)?;
        match value {
            _ if depth > MAX_DEPTH => self.out += "...",
            Value::Tensor(tensor) => {
                let array = tensor.peek()?;
                self.array(array.shape(), &|writer, index| array.get(index).map_or(Ok(()), |n| writer.number(n)))?;
            }
            _ if let Some(summary) = value.sparse_summary() => self.out += &format!("<{summary}>"),
            Value::Sparse(_) | Value::SparseEntry(_) => self.value(&Value::Tensor(value.to_tensor()?), depth)?,
            Value::TextArray(texts) => self.array(texts.shape(), &|writer, index| {
                let position = index.iter().zip(texts.shape()).fold(0, |position, (at, length)| position * length + at);
                writer.out += &quote(&texts.items()[position]);
                Ok(())
            })?,
            Value::Tuple(items) => {
                self.out += "(";
                for (at, item) in items.iter().enumerate() {
                    self.out += if at == 0 { "" } else { ", " };
                    self.value(item, depth + 1)?;
                }
                self.out += if items.len() == 1 { ",)" } else { ")" };
            }
            Value::Record(record) => self.record(record, depth)?,
            Value::Table(table) => {
                self.out += "table(";
                self.record(table.columns(), depth)?;
                self.out += ")";
            }
            Value::Text(text) => self.out += &quote(text),
            Value::DType(dtype) => self.out += dtype.name(),
            Value::Function(function) => self.out += &format!("{function:?}"),
            Value::Object(object) => self.out += &object.summary(),
            _ => match value.as_scalar() {
                Some(scalar) => self.number(scalar)?,
                None => self.out += "none",
            },
        }
        Ok(())
    }

    fn number(&mut self, scalar: Scalar) -> Result<()> {
        self.out += &self.spec.as_ref().map_or_else(|| Ok(show_scalar(scalar)), |spec| spec.number(scalar))?;
        Ok(())
    }

    fn record(&mut self, record: &Record, depth: usize) -> Result<()> {
        self.out += "{";
        for (at, (name, value)) in record.iter().enumerate() {
            let is_word =
                name.starts_with(|c: char| !c.is_numeric()) && name.chars().all(|c| c.is_alphanumeric() || c == '_');
            self.out += if at == 0 { "" } else { ", " };
            self.out += &if is_word { name.to_string() } else { quote(name) };
            self.out += ": ";
            self.value(value, depth + 1)?;
        }
        self.out += "}";
        Ok(())
    }

    fn array(&mut self, shape: &[usize], element: &Element) -> Result<()> {
        let cells: usize = shape.iter().take_while(|&&length| length > 0).product();
        let mut budget = MOST_ELEMENTS * 10;
        self.axis(shape, &mut Shape::new(), cells > MOST_ELEMENTS, &mut budget, element)
    }

    /// `budget` bounds the output of an array with many short axes, whose edges are all of it.
    fn axis(
        &mut self,
        shape: &[usize],
        index: &mut Shape,
        elide: bool,
        budget: &mut usize,
        element: &Element,
    ) -> Result<()> {
        let Some(&length) = shape.get(index.len()) else {
            *budget = budget.saturating_sub(1);
            return element(self, index);
        };
        *budget = budget.saturating_sub(usize::from(length == 0));
        self.out += "[";
        let mut at = 0;
        while at < length {
            self.out += if at == 0 { "" } else { ", " };
            if *budget == 0 || (elide && at == EDGE && length > 2 * EDGE) {
                self.out += "...";
                at = if *budget == 0 { length } else { length - EDGE };
                continue;
            }
            index.push(at);
            self.axis(shape, index, elide, budget, element)?;
            index.pop();
            at += 1;
        }
        self.out += "]";
        Ok(())
    }
}

type Element<'a> = dyn Fn(&mut Writer, &[usize]) -> Result<()> + 'a;
