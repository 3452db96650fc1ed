//! Reads one Parquet column, from all its row groups, as numbers or text.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use bytes::Bytes;
use parquet::basic::{ConvertedType, LogicalType, TimeUnit, Type};
use parquet::column::reader::ColumnReaderImpl;
use parquet::data_type::{
    AsBytes, BoolType, ByteArrayType, DataType, DoubleType, FixedLenByteArrayType, FloatType, Int32Type, Int64Type,
    Int96, Int96Type,
};
use parquet::file::metadata::RowGroupMetaData;
use parquet::schema::types::ColumnDescPtr;
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use sumac_array::interrupt::{self, Flag};
use sumac_array::{Array, Element, Result, bail, memory};
use sumac_runtime::Text;

use super::pages::{Pages, decoding};
use crate::time::{self, Spelling};

/// The rows that are decoded at a time, which stay in cache.
const BATCH: usize = 4096;
/// Equal values share their text, for this many different ones in a row group.
const MOST_SHARED: usize = 1 << 14;
/// The Julian day of 1970-01-01, from which Spark's old timestamps count.
const JULIAN_EPOCH: i128 = 2_440_588;

pub(super) struct Column<'a> {
    pub file: &'a Bytes,
    pub groups: &'a [RowGroupMetaData],
    pub index: usize,
    pub descriptor: ColumnDescPtr,
    pub rows: usize,
    pub flag: &'a Flag,
}

pub(super) enum Decoded {
    Numbers {
        array: Array,
        is_rounded: bool,
    },
    Words(Vec<Words>),
    /// What it holds that a table cannot.
    Foreign(&'static str),
}

/// A row group's text, in a form that can cross threads.
pub(super) struct Words {
    spellings: Vec<String>,
    /// Each row's place among the spellings.
    codes: Vec<usize>,
}

impl Column<'_> {
    pub fn decode(&self) -> Result<Decoded> {
        if self.descriptor.max_rep_level() > 0 {
            return Ok(Decoded::Foreign("lists"));
        } else if self.groups.iter().any(|group| group.column(self.index).num_values() != group.num_rows()) {
            bail!("the file is damaged: the column does not have a value for each row");
        }
        let is_half = self.descriptor.logical_type_ref() == Some(&LogicalType::Float16);
        match (self.descriptor.physical_type(), self.descriptor.converted_type()) {
            _ if let Some((tick, spelling)) = self.time() => self.times(tick, spelling),
            (Type::INT32, ConvertedType::DECIMAL) => self.decimals::<Int32Type>(|&digits| Some(digits.into())),
            (Type::INT64, ConvertedType::DECIMAL) => self.decimals::<Int64Type>(|&digits| Some(digits.into())),
            (Type::BYTE_ARRAY, ConvertedType::DECIMAL) => {
                self.decimals::<ByteArrayType>(|digits| signed(digits.data()))
            }
            (_, ConvertedType::DECIMAL) => self.decimals::<FixedLenByteArrayType>(|digits| signed(digits.data())),
            (Type::BOOLEAN, _) => self.integers::<BoolType, _>(|&truth| truth),
            (Type::INT32, ConvertedType::UINT_32) => self.integers::<Int32Type, _>(|&bits| bits as u32),
            (Type::INT32, _) => self.integers::<Int32Type, _>(|&integer| integer),
            (Type::INT64, ConvertedType::UINT_64) => self.integers::<Int64Type, _>(|&bits| bits as u64),
            (Type::INT64, _) => self.integers::<Int64Type, _>(|&integer| integer),
            (Type::FLOAT, _) => self.floats::<FloatType, _>(f32::NAN, |&float| (float, false)),
            (Type::DOUBLE, _) => self.floats::<DoubleType, _>(f64::NAN, |&float| (float, false)),
            (Type::FIXED_LEN_BYTE_ARRAY, _) if is_half => self.floats::<FixedLenByteArrayType, _>(f32::NAN, |bytes| {
                (bytes.data().first_chunk().map_or(f32::NAN, |&bytes| half::f16::from_le_bytes(bytes).to_f32()), false)
            }),
            (Type::BYTE_ARRAY, _) => self.strings::<ByteArrayType>(),
            _ => self.strings::<FixedLenByteArrayType>(),
        }
    }

    /// The nanoseconds of one tick, if the column holds times, and their spelling.
    fn time(&self) -> Option<(i64, Spelling)> {
        let tick = |unit: &TimeUnit| match unit {
            TimeUnit::MILLIS => 1_000_000,
            TimeUnit::MICROS => 1000,
            TimeUnit::NANOS => 1,
        };
        Some(match (self.descriptor.logical_type_ref(), self.descriptor.converted_type()) {
            (Some(LogicalType::Timestamp(time)), _) => {
                (tick(&time.unit), if time.is_adjusted_to_u_t_c { Spelling::Utc } else { Spelling::Local })
            }
            (Some(LogicalType::Time(time)), _) => (tick(&time.unit), Spelling::Clock),
            (_, ConvertedType::DATE) => (time::DAY, Spelling::Date),
            (_, ConvertedType::TIMESTAMP_MILLIS) => (1_000_000, Spelling::Utc),
            (_, ConvertedType::TIMESTAMP_MICROS) => (1000, Spelling::Utc),
            (_, ConvertedType::TIME_MILLIS) => (1_000_000, Spelling::Clock),
            (_, ConvertedType::TIME_MICROS) => (1000, Spelling::Clock),
            _ => return (self.descriptor.physical_type() == Type::INT96).then_some((1, Spelling::Local)),
        })
    }

    /// A missing value makes the column `f64`.
    fn integers<P: DataType, T: Element>(&self, convert: impl Fn(&P::T) -> T + Sync) -> Result<Decoded> {
        if let Some(array) = self.array::<P, T>(None, &convert)? {
            return Ok(Decoded::Numbers { array, is_rounded: false });
        }
        self.floats::<P, f64>(f64::NAN, |value| {
            let scalar = convert(value).to_scalar();
            (scalar.to_f64(), scalar.to_integer().is_some_and(|integer| integer as f64 as i128 != integer))
        })
    }

    fn decimals<P: DataType>(&self, digits: impl Fn(&P::T) -> Option<i128> + Sync) -> Result<Decoded> {
        let scale = self.descriptor.type_scale();
        self.floats::<P, f64>(f64::NAN, |value| match digits(value) {
            // Both operands are exact, so the quotient is correctly rounded.
            Some(digits) if digits.unsigned_abs() < 1 << 53 && scale <= 15 => {
                (digits as f64 / 10f64.powi(scale), false)
            }
            Some(digits) => {
                let text = digits.to_string();
                (format!("{text}e-{scale}").parse().unwrap_or(f64::NAN), text.trim_matches(['-', '0']).len() > 15)
            }
            None => (f64::NAN, true),
        })
    }

    /// `convert` also says whether it rounded.
    fn floats<P: DataType, T: Element>(&self, nan: T, convert: impl Fn(&P::T) -> (T, bool) + Sync) -> Result<Decoded> {
        let is_rounded = AtomicBool::new(false);
        let array = self.array::<P, T>(Some(nan), |value| {
            let (float, rounds) = convert(value);
            if rounds {
                is_rounded.store(true, Relaxed);
            }
            float
        })?;
        Ok(Decoded::Numbers {
            array: array.expect("NaN stands for what is missing"),
            is_rounded: is_rounded.into_inner(),
        })
    }

    /// There is no array if a value is missing and nothing stands for that.
    fn array<P: DataType, T: Element>(
        &self,
        missing: Option<T>,
        convert: impl Fn(&P::T) -> T + Sync,
    ) -> Result<Option<Array>> {
        let mut array = Array::zeros(&[self.rows], T::DTYPE)?;
        let mut rest = array.values_mut::<T>()?;
        let parts: Vec<_> =
            self.groups.iter().filter_map(|group| rest.split_off_mut(..group.num_rows() as usize)).collect();
        let fill = |(group, part)| self.fill::<P, T>(group, part, missing.as_ref(), &convert);
        let is_whole = self.groups.par_iter().zip(parts).map(fill).try_reduce(|| true, |all, this| Ok(all && this))?;
        Ok(is_whole.then_some(array))
    }

    /// Reads one row group into `slots`. False if a value is missing and nothing stands for that.
    fn fill<P: DataType, T: Clone>(
        &self,
        group: &RowGroupMetaData,
        slots: &mut [T],
        missing: Option<&T>,
        mut convert: impl FnMut(&P::T) -> T,
    ) -> Result<bool> {
        if slots.is_empty() {
            return Ok(true);
        }
        let pages = Pages::new(self.file, group.column(self.index), slots.len())?;
        let mut reader = ColumnReaderImpl::<P>::new(self.descriptor.clone(), Box::new(pages));
        let (mut levels, mut values, defined) = (Vec::new(), Vec::new(), self.descriptor.max_def_level());
        for batch in slots.chunks_mut(BATCH) {
            self.flag.check()?;
            memory::watch()?;
            levels.clear();
            values.clear();
            let (rows, ..) = decoding(|| reader.read_records(batch.len(), Some(&mut levels), None, &mut values))?;
            if rows < batch.len() {
                bail!("the file is truncated or damaged: the column ends before its last row");
            } else if values.len() == batch.len() {
                batch.iter_mut().zip(&values).for_each(|(slot, value)| *slot = convert(value));
                continue;
            }
            let (Some(missing), mut values) = (missing, values.iter()) else { return Ok(false) };
            for (slot, &level) in batch.iter_mut().zip(&levels) {
                *slot =
                    (level == defined).then(|| values.next()).flatten().map_or_else(|| missing.clone(), &mut convert);
            }
        }
        Ok(true)
    }

    fn times(&self, tick: i64, spelling: Spelling) -> Result<Decoded> {
        let (spell, far) = (|time: i128| spelling.spell(time).ok(), "times outside the years -9999 to 9999");
        match self.descriptor.physical_type() {
            Type::INT32 => self.words::<Int32Type>(far, |&ticks| spell(i128::from(ticks) * i128::from(tick))),
            Type::INT64 => self.words::<Int64Type>(far, |&ticks| spell(i128::from(ticks) * i128::from(tick))),
            _ => self.words::<Int96Type>(far, |time| spell(since_1970(time))),
        }
    }

    fn strings<P: DataType>(&self) -> Result<Decoded> {
        let is_uuid = self.descriptor.logical_type_ref() == Some(&LogicalType::Uuid);
        self.words::<P>("bytes that are not text", |value| match is_uuid {
            true => Some(uuid(value.as_bytes())),
            false => str::from_utf8(value.as_bytes()).ok().map(String::from),
        })
    }

    /// If `spell` has no text for a value, the column is said to hold what is `foreign`.
    fn words<P: DataType>(
        &self,
        foreign: &'static str,
        spell: impl Fn(&P::T) -> Option<String> + Sync,
    ) -> Result<Decoded> {
        memory::check(self.rows.saturating_mul(2 * size_of::<usize>()))?;
        let read = |group: &RowGroupMetaData| {
            let (mut spellings, mut codes) = (vec![String::new()], vec![0; group.num_rows() as usize]);
            let (mut known, mut is_text) = (FxHashMap::<Box<[u8]>, usize>::default(), true);
            self.fill::<P, usize>(group, &mut codes, Some(&0), |value| {
                if known.len() < MOST_SHARED {
                    if let Some(&code) = known.get(value.as_bytes()) {
                        return code;
                    }
                    known.insert(value.as_bytes().into(), spellings.len());
                }
                let spelling = spell(value);
                is_text &= spelling.is_some();
                spellings.push(spelling.unwrap_or_default());
                spellings.len() - 1
            })?;
            Ok(is_text.then_some(Words { spellings, codes }))
        };
        let groups: Option<Vec<Words>> = self.groups.par_iter().map(read).collect::<Result<_>>()?;
        Ok(groups.map_or(Decoded::Foreign(foreign), Decoded::Words))
    }
}

impl Words {
    pub fn texts(groups: Vec<Words>) -> Result<Vec<Text>> {
        let mut texts = Vec::with_capacity(groups.iter().map(|group| group.codes.len()).sum());
        for Words { spellings, codes } in groups {
            interrupt::check().and(memory::check(64 * spellings.len()))?;
            let distinct: Vec<Text> = spellings.into_iter().map(Text::from).collect();
            texts.extend(codes.into_iter().map(|code| distinct[code].clone()));
        }
        Ok(texts)
    }
}

/// A big-endian integer in two's complement, if it fits.
fn signed(bytes: &[u8]) -> Option<i128> {
    let (&first, rest) = bytes.split_first()?;
    rest.iter().try_fold(i128::from(first as i8), |value, &byte| value.checked_mul(256)?.checked_add(byte.into()))
}

fn since_1970(time: &Int96) -> i128 {
    let [low, high, day] = [0, 1, 2].map(|word| i128::from(time.data()[word]));
    (day - JULIAN_EPOCH) * i128::from(time::DAY) + (high << 32 | low)
}

fn uuid(bytes: &[u8]) -> String {
    let digits =
        |(at, byte): (usize, &u8)| format!("{}{byte:02x}", if matches!(at, 4 | 6 | 8 | 10) { "-" } else { "" });
    bytes.iter().enumerate().map(digits).collect()
}
