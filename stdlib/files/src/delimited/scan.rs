//! One pass over a table's rows. Blocks of lines are parsed in parallel, each into its own part of every column.

use std::ops::Range;

use rayon::prelude::*;
use sumac_array::{Array, DType, Error, Result, View, error, interrupt, memory};

use super::cell::{Cell, Number, classify};
use super::column::{Evidence, Sighting, Sort, Storage};
use super::layout::Layout;
use super::plain;
use super::records::{Field, Records, count_line_ends, is_blank, line_at};
use super::sample::is_comment;

const BLOCK: usize = 512 << 10;
/// A block holds at least this much text for each column, so that its bookkeeping stays small beside its cells.
const BYTES_PER_COLUMN: usize = 2048;

pub(super) struct Scanned {
    /// Integers or floats. For text, the offset of each cell.
    pub cells: Array,
    pub evidence: Evidence,
}

pub(super) struct Scan {
    pub columns: Vec<Scanned>,
    /// The rows that have no value at all.
    pub empty_rows: Sighting,
}

/// The records that start within `lines`.
struct Block<'a> {
    lines: Range<usize>,
    parts: Vec<Part<'a>>,
    rows: usize,
    empty_rows: Sighting,
    /// Where the last record ends, or where one starts that is not a row.
    end: Result<usize, usize>,
}

/// A column's cells within one block, as bits.
struct Part<'a> {
    slots: &'a mut [u64],
    is_float: bool,
    evidence: Evidence,
}

pub(super) fn scan(text: &[u8], layout: &Layout, body: Range<usize>, storage: &[Storage]) -> Result<Scan> {
    let (text, flag) = (&text[..body.end], interrupt::current());
    let next = |&start: &usize| {
        let offset = (start + BLOCK.max(BYTES_PER_COLUMN * layout.width)).min(text.len());
        let mut lines = Records { text, delimiter: layout.delimiter, offset };
        (start < text.len()).then(|| lines.skip_line()).map(|_| lines.offset)
    };
    let cuts: Vec<usize> = std::iter::successors(Some(body.start), next).collect();
    // A row takes a line, and a byte for each cell.
    let most_rows = |cut: &[usize]| {
        let is_ended = matches!(text[cut[1] - 1], b'\n' | b'\r');
        (count_line_ends(&text[cut[0]..cut[1]]) + usize::from(!is_ended)).min((cut[1] - cut[0]) / layout.width + 1)
    };
    let room: Vec<usize> = match cuts[..] {
        [_] | [_, _] => cuts.windows(2).map(most_rows).collect(),
        _ => cuts.par_windows(2).map(most_rows).collect(),
    };
    memory::check(cuts.len() * layout.width * size_of::<Part>())?;
    let mut arrays =
        storage.iter().map(|_| Array::zeros(&[room.iter().sum()], DType::U64)).collect::<Result<Vec<_>>>()?;
    let mut free = arrays.iter_mut().map(Array::values_mut::<u64>).collect::<Result<Vec<_>>>()?;
    let block = |(cut, &room): (&[usize], &usize)| {
        let part = |slots| Part { slots, is_float: false, evidence: Evidence::default() };
        let parts = free.iter_mut().filter_map(|slots| slots.split_off_mut(..room)).map(part).collect();
        Block { lines: cut[0]..cut[1], parts, rows: 0, empty_rows: Sighting::default(), end: Ok(cut[0]) }
    };
    let mut blocks: Vec<Block> = cuts.windows(2).zip(&room).map(block).collect();
    match &mut blocks[..] {
        [only] => only.parse(text, layout, storage),
        all => all
            .par_iter_mut()
            .with_max_len(1)
            .try_for_each(|block| flag.check().map(|()| block.parse(text, layout, storage)))?,
    }

    let (mut offset, mut empty_rows) = (body.start, Sighting::default());
    let mut totals = vec![(Evidence::default(), false); layout.width];
    for block in &mut blocks {
        // The cut fell inside a quoted cell.
        if block.lines.start != offset {
            flag.check()?;
            block.lines.start = offset;
            block.parse(text, layout, storage);
        }
        offset = block.end.map_err(|start| explain(text, start, layout))?;
        empty_rows.add(block.empty_rows);
        for ((evidence, is_float), part) in totals.iter_mut().zip(&block.parts) {
            evidence.0.iter_mut().zip(part.evidence.0).for_each(|(sighting, later)| sighting.add(later));
            *is_float |= part.is_float;
        }
    }
    for block in &mut blocks {
        let floats = block.parts.iter_mut().zip(&totals).filter(|(part, total)| total.1 && !part.is_float);
        floats.for_each(|(part, _)| part.make_floats(block.rows));
    }
    let filled: Vec<(usize, usize)> = blocks.iter().map(|block| block.rows).zip(room).collect();
    let finish = |(mut array, (evidence, is_float)): (Array, (Evidence, bool))| {
        let (slots, mut from, mut rows) = (array.values_mut::<u64>()?, 0, 0);
        for &(count, room) in &filled {
            if from > rows {
                slots.copy_within(from..from + count, rows);
            }
            (from, rows) = (from + room, rows + count);
        }
        let cells = if rows < from { array.view(&View::slice(&[from], 0, 0, rows, 1))? } else { array };
        Ok(Scanned { cells: cells.bitcast(if is_float || rows == 0 { DType::F64 } else { DType::I64 })?, evidence })
    };
    Ok(Scan { columns: arrays.into_iter().zip(totals).map(finish).collect::<Result<_>>()?, empty_rows })
}

impl Block<'_> {
    fn parse(&mut self, text: &[u8], layout: &Layout, storage: &[Storage]) {
        self.parts.iter_mut().for_each(|part| (part.is_float, part.evidence) = Default::default());
        (self.rows, self.empty_rows) = Default::default();
        let (mut records, mut fields) =
            (Records { text, delimiter: layout.delimiter, offset: self.lines.start }, Vec::new());
        let marks = plain::marks(storage, layout.delimiter);
        let mut numbers = vec![(Sort::Plain, Number::Integer(0)); layout.width];
        while records.offset < self.lines.end {
            let start = records.offset;
            if let Some(next) =
                marks.as_ref().and_then(|marks| plain::row(text, start, layout.delimiter, marks, &mut numbers))
            {
                for (&(sort, number), part) in numbers.iter().zip(&mut self.parts) {
                    part.evidence.tally(sort, start);
                    part.put(self.rows, number);
                }
                (records.offset, self.rows) = (next, self.rows + 1);
                continue;
            }
            let cells = if records.read(&mut fields) { fields.len() } else { 0 };
            if cells > 0 && is_blank(&fields) {
                if cells < layout.width {
                    continue;
                }
                self.empty_rows.add(Sighting { count: 1, row: start });
            } else if is_comment(text[start..records.offset].trim_ascii(), cells, layout.width, layout.delimiter) {
                // A quote in a comment means nothing.
                records.offset = start;
                records.skip_line();
                continue;
            } else if cells < layout.width || !fields[layout.width..].iter().all(Field::is_empty) {
                self.end = Err(start);
                return;
            }
            for ((field, part), &storage) in fields.iter().zip(&mut self.parts).zip(storage) {
                let cell =
                    if storage == Storage::Words && !field.is_empty() { Cell::Word } else { classify(field.bytes) };
                part.evidence.note(cell, field.is_empty(), start);
                let number = match storage {
                    Storage::Numbers(decimal) => cell.number(decimal),
                    _ => Number::Integer(field.start as i64),
                };
                part.put(self.rows, number);
            }
            self.rows += 1;
        }
        self.end = Ok(records.offset);
    }
}

impl Part<'_> {
    #[inline(always)]
    fn put(&mut self, row: usize, number: Number) {
        self.slots[row] = match number {
            Number::Integer(value) if !self.is_float => value as u64,
            _ => {
                if !self.is_float {
                    self.make_floats(row);
                }
                number.to_f64().to_bits()
            }
        };
    }

    #[cold]
    fn make_floats(&mut self, rows: usize) {
        self.slots[..rows].iter_mut().for_each(|slot| *slot = (*slot as i64 as f64).to_bits());
        self.is_float = true;
    }
}

impl Scanned {
    /// The sums of the numbers and of their sizes, leaving out those that are missing.
    pub fn sums(&self) -> (f64, f64) {
        let numbers = self.cells.scalars().map(|number| number.to_f64()).filter(|number| !number.is_nan());
        numbers.fold((0.0, 0.0), |(sum, size), number| (sum + number, size + number.abs()))
    }
}

/// Says why the record at `offset` is not a row.
fn explain(text: &[u8], offset: usize, layout: &Layout) -> Error {
    let (line, mut fields) = (line_at(text, offset), Vec::new());
    if !(Records { text, delimiter: layout.delimiter, offset }).read(&mut fields) {
        return error!("line {line} opens a quote that is never closed";
            "a quote inside a quoted cell is written twice: \"5\"\" disk\"");
    }
    let others = if layout.header.is_some() { "the header has" } else { "the other rows have" };
    let (cells, plural) = (fields.len(), if fields.len() == 1 { "" } else { "s" });
    error!("line {line} has {cells} cell{plural}, but {others} {}", layout.width;
        "cells were split at {}; correct the line or start it with #, or pass delimiter=, decimal= or skip=", layout.delimiter)
}
