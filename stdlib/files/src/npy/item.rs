//! NumPy's element types, and how an array of each is read.

use std::io::Read;

use sumac_array::{Error, Result, error, memory, shape};
use sumac_runtime::{Text, TextArray, Value};

use super::Foreign;
use crate::elements::{self, Endian, Stored};
use crate::input::{io_error, quote};
use crate::time::{self, Spelling, Times};

#[derive(Clone, Copy)]
pub(super) enum Item {
    Number(Stored, Endian),
    /// So many UTF-32 units.
    Unicode(usize, Endian),
    Bytes(usize),
    /// A `datetime64`, with the length of its unit.
    Time(Tick, Endian),
}

#[derive(Clone, Copy)]
pub(super) enum Tick {
    Months(i64),
    Nanoseconds(i64),
}

impl Item {
    pub fn parse(descr: &str) -> Result<Item> {
        let endian = match descr.as_bytes().first() {
            Some(b'>') => Endian::Big,
            Some(b'<') => Endian::Little,
            _ => Endian::NATIVE,
        };
        let code = descr.trim_start_matches(['<', '>', '|', '=']);
        let count = code.get(1..).and_then(|digits| digits.parse::<u32>().ok()).map(|count| count as usize);
        let stored = match (code, code.chars().next(), count) {
            ("b1" | "?", ..) => Stored::Bool,
            ("i1", ..) => Stored::I8,
            ("u1", ..) => Stored::U8,
            ("i2", ..) => Stored::I16,
            ("u2", ..) => Stored::U16,
            ("i4", ..) => Stored::I32,
            ("u4", ..) => Stored::U32,
            ("i8", ..) => Stored::I64,
            ("u8", ..) => Stored::U64,
            ("f2", ..) => Stored::F16,
            ("f4", ..) => Stored::F32,
            ("f8", ..) => Stored::F64,
            ("c8", ..) => Stored::C64,
            ("c16", ..) => Stored::C128,
            (_, Some('U'), Some(count @ 1..)) => return Ok(Item::Unicode(count, endian)),
            (_, Some('S'), Some(count @ 1..)) => return Ok(Item::Bytes(count)),
            _ if let Some(tick) = Tick::parse(code) => return Ok(Item::Time(tick, endian)),
            (_, Some('O'), _) => {
                return Err(error!("it holds pickled Python objects, which are never loaded since they can run code";
                    "in NumPy, convert it with astype(float) or astype(str) and save it again")
                .with_payload(Foreign));
            }
            _ => {
                return Err(error!("its dtype {} has no counterpart here", quote(descr);
                    "in NumPy, convert it with astype(\"float64\") or astype(\"int64\") and save it again")
                .with_payload(Foreign));
            }
        };
        Ok(Item::Number(stored, endian))
    }

    pub fn size(self) -> usize {
        match self {
            Item::Number(stored, _) => stored.size(),
            Item::Unicode(count, _) => 4 * count,
            Item::Bytes(count) => count,
            Item::Time(..) => 8,
        }
    }

    pub fn read(
        self,
        reader: &mut dyn Read,
        shape: &[usize],
        column_major: bool,
        warnings: &mut Vec<Error>,
    ) -> Result<Value> {
        let reversed: Vec<usize> = shape.iter().rev().copied().collect();
        match self {
            Item::Number(stored, endian) if column_major => {
                Ok(elements::from_column_major(stored.read(reader, endian, &reversed)?)?.into())
            }
            Item::Number(stored, endian) => Ok(stored.read(reader, endian, shape)?.into()),
            _ => self.read_texts(reader, shape, column_major, warnings),
        }
    }

    fn read_texts(
        self,
        reader: &mut dyn Read,
        shape: &[usize],
        column_major: bool,
        warnings: &mut Vec<Error>,
    ) -> Result<Value> {
        let count = shape::checked_size(shape)?;
        memory::check(count.saturating_mul(self.size() + 64))?;
        let mut bytes = vec![0; self.size() * count];
        reader.read_exact(&mut bytes).map_err(io_error)?;
        let mut texts = match self {
            Item::Time(tick, endian) => tick.spell(&bytes, endian)?,
            _ => self.decode(&bytes, warnings),
        };
        if column_major {
            let mut index = vec![0; shape.len()];
            let next = |_| {
                let position = index.iter().zip(shape).rev().fold(0, |position, (at, length)| position * length + at);
                shape::advance(&mut index, shape);
                texts[position].clone()
            };
            texts = (0..count).map(next).collect();
        }
        Ok(if shape.is_empty() { Value::Text(texts.remove(0)) } else { TextArray::new(shape, texts).into() })
    }

    fn decode(self, bytes: &[u8], warnings: &mut Vec<Error>) -> Vec<Text> {
        let mut fault = None;
        let text = |(position, item): (usize, &[u8])| {
            let text: String = match (self, str::from_utf8(item)) {
                (Item::Unicode(_, endian), _) => {
                    let characters = item.as_chunks().0.iter().map(|&unit| char::from_u32(endian.u32(unit)));
                    if characters.clone().any(|character| character.is_none()) {
                        fault.get_or_insert((position, "is not valid Unicode, and has U+FFFD where it is not"));
                    }
                    characters.map(|character| character.unwrap_or('\u{fffd}')).collect()
                }
                (_, Ok(text)) => text.to_owned(),
                _ => {
                    fault.get_or_insert((position, "is not UTF-8, and was read as Latin-1: a character for each byte"));
                    item.iter().map(|&byte| char::from(byte)).collect()
                }
            };
            text.trim_end_matches('\0').into()
        };
        let texts = bytes.chunks_exact(self.size()).enumerate().map(text).collect();
        warnings.extend(fault.map(|(position, what)| error!("text {position} {what}")));
        texts
    }
}

impl Tick {
    fn parse(code: &str) -> Option<Tick> {
        let nanoseconds = match code.strip_prefix("M8[")?.strip_suffix(']')? {
            "Y" => return Some(Tick::Months(12)),
            "M" => return Some(Tick::Months(1)),
            "W" => 7 * time::DAY,
            "D" => time::DAY,
            "h" => 3600 * time::SECOND,
            "m" => 60 * time::SECOND,
            "s" => time::SECOND,
            "ms" => 1_000_000,
            "us" => 1000,
            "ns" => 1,
            _ => return None,
        };
        Some(Tick::Nanoseconds(nanoseconds))
    }

    /// ISO text, which is empty for NumPy's `NaT`.
    fn spell(self, bytes: &[u8], endian: Endian) -> Result<Vec<Text>> {
        let ticks = Stored::I64.read(&mut { bytes }, endian, &[bytes.len() / 8])?;
        let ticks = ticks.values::<i64>()?;
        match self {
            Tick::Months(months) => {
                let spell = |at: i128| format!("{:04}-{:02}-01", 1970 + at.div_euclid(12), 1 + at.rem_euclid(12));
                let ticks = ticks.iter().map(|&ticks| (ticks != time::MISSING).then_some(i128::from(ticks)));
                Ok(ticks.map(|at| at.map(|at| spell(at * i128::from(months))).unwrap_or_default().into()).collect())
            }
            Tick::Nanoseconds(each) => {
                let spelling = if each >= time::DAY { Spelling::Date } else { Spelling::Local };
                Times::new(spelling, each, ticks.len()).column(&ticks)
            }
        }
    }
}
