//! Reads one Parquet column, from all its row groups, as numbers or text.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use bytes::Bytes;
use parquet::basic::{ConvertedType, LogicalType, TimeUnit, Type};
use parquet::column::reader::ColumnReaderImpl;
use parquet::data_type::{
    BoolType, ByteArray, ByteArrayType, DataType, DoubleType, FixedLenByteArrayType, FloatType, Int32Type, Int64Type,
    Int96, Int96Type,
};
use parquet::file::metadata::RowGroupMetaData;
use parquet::schema::types::ColumnDescPtr;
use rayon::prelude::*;
use sumac_array::interrupt::Flag;
use sumac_array::{Array, Element, Result, bail, memory};
use sumac_runtime::Text;

use super::damaged;
use super::pages::Pages;
use crate::texts::SharedTexts;
use crate::time::{self, Spelling};

/// The rows that are decoded at a time, which stay in cache.
const BATCH: usize = 4096;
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
    /// Text cannot cross threads, so it is left for [`Column::texts`].
    Text,
    Foreign,
}

impl Column<'_> {
    pub fn decode(&self) -> Result<Decoded> {
        if self.descriptor.max_rep_level() > 0 {
            return Ok(Decoded::Foreign);
        } else if self.groups.iter().any(|group| group.column(self.index).num_values() != group.num_rows()) {
            bail!("the file is damaged: the column does not have a value for each row");
        }
        let is_half = self.descriptor.logical_type_ref() == Some(&LogicalType::Float16);
        match (self.descriptor.physical_type(), self.descriptor.converted_type()) {
            _ if self.time().is_some() => Ok(Decoded::Text),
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
            _ => Ok(Decoded::Text),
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
        Ok(array.map_or(Decoded::Foreign, |array| Decoded::Numbers { array, is_rounded: is_rounded.into_inner() }))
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
            if reader.read_records(batch.len(), Some(&mut levels), None, &mut values).map_err(damaged)?.0 < batch.len()
            {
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

    /// The whole column on this thread, with the default for what is missing.
    fn list<P: DataType, T: Clone + Default>(&self, mut convert: impl FnMut(&P::T) -> T) -> Result<Vec<T>> {
        memory::check(self.rows.saturating_mul(size_of::<T>()))?;
        let (mut list, mut start) = (vec![T::default(); self.rows], 0);
        for group in self.groups {
            let rows = group.num_rows() as usize;
            self.fill::<P, T>(group, &mut list[start..start + rows], Some(&T::default()), &mut convert)?;
            start += rows;
        }
        Ok(list)
    }

    /// There is no text if the column has bytes that are not UTF-8.
    pub fn texts(&self) -> Result<Option<Vec<Text>>> {
        if let Some((tick, spelling)) = self.time() {
            let nanoseconds = |ticks: i64| Some(i128::from(ticks) * i128::from(tick));
            let times = match self.descriptor.physical_type() {
                Type::INT32 => self.list::<Int32Type, _>(|&ticks| nanoseconds(ticks.into()))?,
                Type::INT64 => self.list::<Int64Type, _>(|&ticks| nanoseconds(ticks))?,
                _ => self.list::<Int96Type, _>(|time| Some(since_1970(time)))?,
            };
            return spelling.column(times.into_iter()).map(Some);
        }
        let is_uuid = self.descriptor.logical_type_ref() == Some(&LogicalType::Uuid);
        let (mut shared, mut is_text) = (SharedTexts::default(), true);
        let mut text = |bytes: &ByteArray| match str::from_utf8(bytes.data()) {
            _ if is_uuid => uuid(bytes.data()).into(),
            Ok(text) => shared.get(text),
            Err(_) => {
                is_text = false;
                shared.get("")
            }
        };
        let texts = match self.descriptor.physical_type() {
            Type::BYTE_ARRAY => self.list::<ByteArrayType, _>(text)?,
            _ => self.list::<FixedLenByteArrayType, _>(|bytes| text(bytes))?,
        };
        Ok(is_text.then_some(texts))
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
