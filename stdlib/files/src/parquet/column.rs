//! Reads one Parquet column, from all its row groups, as numbers or text.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use bytes::Bytes;
use parquet::basic::{ConvertedType, LogicalType, TimeUnit, Type};
use parquet::column::reader::ColumnReaderImpl;
use parquet::data_type::{
    AsBytes, BoolType, ByteArrayType, DataType, DoubleType, FixedLenByteArrayType, FloatType, Int32Type, Int64Type,
    Int96Type,
};
use parquet::file::metadata::RowGroupMetaData;
use parquet::schema::types::ColumnDescPtr;
use sumac_array::interrupt::Flag;
use sumac_array::{Array, Element, Result, bail, memory, threads};
use sumac_runtime::TextBatch;

use super::file::File;
use super::pages::{CODED, Pages, decoding};
use crate::texts::Texts;
use crate::time::{self, Spelling, Times};

/// The rows that are decoded at a time, which stay in cache.
const BATCH: usize = 4096;
/// The Julian day of 1970-01-01, from which Spark's old timestamps count.
const JULIAN_EPOCH: i64 = 2_440_588;

pub(super) struct Column<'a> {
    pub file: &'a File,
    /// Those that have rows.
    pub groups: &'a [&'a RowGroupMetaData],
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
    /// The text of each row group.
    Words(Vec<TextBatch>),
    /// What it holds that a table cannot.
    Foreign(&'static str),
}

/// Takes the values of some rows and, if any row lacks one, whether each row has one. False stops the reading.
type Visit<'a, T> = &'a mut dyn FnMut(&[T], Option<&[bool]>) -> bool;

/// Writes values to the first of the slots.
type Convert<'a, S, T> = &'a (dyn Fn(&[S], &mut [T]) + Sync);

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

    pub fn is_text(&self) -> bool {
        self.time().is_some() || self.descriptor.physical_type() == Type::BYTE_ARRAY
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
        if let Some(array) = self.array::<P, T>(None, &|values, slots| {
            slots.iter_mut().zip(values).for_each(|(slot, value)| *slot = convert(value))
        })? {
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
        let array = self.array::<P, T>(Some(nan), &|values, slots| {
            let mut any_rounds = false;
            for (slot, value) in slots.iter_mut().zip(values) {
                let (float, rounds) = convert(value);
                (*slot, any_rounds) = (float, any_rounds | rounds);
            }
            is_rounded.fetch_or(any_rounds, Relaxed);
        })?;
        Ok(Decoded::Numbers {
            array: array.expect("NaN stands for what is missing"),
            is_rounded: is_rounded.into_inner(),
        })
    }

    /// There is no array if a value is missing and nothing stands for that.
    fn array<P: DataType, T: Element>(&self, missing: Option<T>, convert: Convert<P::T, T>) -> Result<Option<Array>> {
        let mut array = Array::zeros(&[self.rows], T::DTYPE)?;
        let mut rest = array.values_mut::<T>()?;
        let parts =
            self.groups.iter().filter_map(|&group| Some((group, rest.split_off_mut(..group.num_rows() as usize)?)));
        let fill = |(group, mut part): (&RowGroupMetaData, &mut [T])| {
            self.read::<P>(self.pages(group)?, &mut |values, present| {
                let slots = part.split_off_mut(..present.map_or(values.len(), <[bool]>::len)).unwrap_or_default();
                convert(values, slots);
                present.is_none_or(|present| {
                    missing.map(|missing| spread(slots, values.len(), present, missing)).is_some()
                })
            })
        };
        let is_whole =
            threads::map(parts, fill).into_iter().try_fold(true, |all, this| this.map(|this| all && this))?;
        Ok(is_whole.then_some(array))
    }

    fn pages(&self, group: &RowGroupMetaData) -> Result<Pages> {
        Pages::new(self.file, group.column(self.index), group.num_rows() as usize)
    }

    /// Decodes one row group, a batch at a time. False if `visit` stopped it.
    fn read<P: DataType>(&self, pages: Pages, visit: Visit<P::T>) -> Result<bool> {
        let rows = pages.rows;
        let mut reader = ColumnReaderImpl::<P>::new(self.descriptor.clone(), Box::new(pages));
        let (mut levels, mut values, defined) = (Vec::new(), Vec::new(), self.descriptor.max_def_level());
        for start in (0..rows).step_by(BATCH) {
            self.flag.check()?;
            memory::watch()?;
            levels.clear();
            values.clear();
            let wanted = BATCH.min(rows - start);
            if decoding(|| reader.read_records(wanted, Some(&mut levels), None, &mut values))?.0 < wanted {
                bail!("the file is truncated or damaged: the column ends before its last row");
            }
            let present: Option<Vec<bool>> =
                (values.len() < wanted).then(|| levels.iter().map(|&level| level == defined).collect());
            if !visit(&values, present.as_deref()) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Gives `push` each row's value, if it has one. False if `push` stopped it.
    fn each_row<P: DataType>(&self, pages: Pages, mut push: impl FnMut(Option<&P::T>) -> bool) -> Result<bool> {
        self.read::<P>(pages, &mut |values, present| {
            let (rows, mut values) = (present.map_or(values.len(), <[bool]>::len), values.iter());
            (0..rows).all(|row| push(present.is_none_or(|present| present[row]).then(|| values.next()).flatten()))
        })
    }

    fn times(&self, tick: i64, spelling: Spelling) -> Result<Decoded> {
        self.words("times outside the years -9999 to 9999", &|group| {
            let (pages, mut times) = (self.pages(group)?, Times::new(spelling, tick, group.num_rows() as usize));
            let is_spelt = match self.descriptor.physical_type() {
                Type::INT32 => self.each_row::<Int32Type>(pages, |ticks| {
                    times.push(ticks.map_or(time::MISSING, |&ticks| ticks.into()))
                }),
                Type::INT64 => {
                    self.each_row::<Int64Type>(pages, |ticks| times.push(ticks.copied().unwrap_or(time::MISSING)))
                }
                _ => self.each_row::<Int96Type>(pages, |time| match time.map(|time| time.data()) {
                    Some(&[low, high, day]) => {
                        times.push_parts(i64::from(day) - JULIAN_EPOCH, i64::from(high) << 32 | i64::from(low))
                    }
                    _ => times.push(time::MISSING),
                }),
            };
            Ok(is_spelt?.then_some(times.texts.batch))
        })
    }

    fn strings<P: DataType>(&self) -> Result<Decoded> {
        let is_uuid = self.descriptor.logical_type_ref() == Some(&LogicalType::Uuid);
        self.words("bytes that are not text", &|group| {
            let used = group.column(self.index).page_encoding_stats_mask();
            if P::get_physical_type() == Type::BYTE_ARRAY
                && used.is_some_and(|used| CODED.iter().any(|&coded| used.is_only(coded)))
            {
                return self.coded_strings(self.pages(group)?);
            }
            let mut texts = Texts::with_capacity(group.num_rows() as usize);
            let is_text = self.each_row::<P>(self.pages(group)?, |value| match value.map(AsBytes::as_bytes) {
                Some(bytes) if is_uuid => texts.push(uuid(bytes).as_bytes()),
                bytes => texts.push(bytes.unwrap_or_default()),
            })?;
            Ok(is_text.then_some(texts.batch))
        })
    }

    /// Spells each entry of a dictionary once, where the crate would make a counted reference for each row.
    fn coded_strings(&self, mut pages: Pages) -> Result<Option<TextBatch>> {
        let mut entries = decoding(|| pages.take_dictionary())?;
        let missing = entries.len();
        entries.push(Bytes::new());
        let (mut batch, mut positions) = (TextBatch::with_capacity(pages.rows), vec![None; entries.len()]);
        let is_text = self.each_row::<Int32Type>(pages, |code| {
            let code = code.map_or(missing, |&code| missing.min(code as usize));
            match positions[code] {
                Some(position) => batch.repeat(position),
                None => positions[code] = batch.push_bytes(&entries[code]),
            }
            positions[code].is_some()
        })?;
        Ok(is_text.then_some(batch))
    }

    /// If `spell` has no text for a row group, the column is said to hold what is `foreign`.
    fn words(
        &self,
        foreign: &'static str,
        spell: &(dyn Fn(&RowGroupMetaData) -> Result<Option<TextBatch>> + Sync),
    ) -> Result<Decoded> {
        memory::check(self.rows.saturating_mul(2 * size_of::<usize>()))?;
        let groups: Option<Vec<TextBatch>> =
            threads::map(self.groups.iter().copied(), spell).into_iter().collect::<Result<_>>()?;
        Ok(groups.map_or(Decoded::Foreign(foreign), Decoded::Words))
    }
}

/// Moves the first `count` slots to the rows that are `present`.
fn spread<T: Copy>(slots: &mut [T], mut count: usize, present: &[bool], missing: T) {
    for (row, &is_present) in present.iter().enumerate().rev() {
        count = count.saturating_sub(is_present.into());
        slots[row] = std::hint::select_unpredictable(is_present, slots[count.min(row)], missing);
    }
}

/// A big-endian integer in two's complement, if it fits.
fn signed(bytes: &[u8]) -> Option<i128> {
    let (&first, rest) = bytes.split_first()?;
    rest.iter().try_fold(i128::from(first as i8), |value, &byte| value.checked_mul(256)?.checked_add(byte.into()))
}

fn uuid(bytes: &[u8]) -> String {
    let digits =
        |(at, byte): (usize, &u8)| format!("{}{byte:02x}", if matches!(at, 4 | 6 | 8 | 10) { "-" } else { "" });
    bytes.iter().enumerate().map(digits).collect()
}
