//! One pass over a table's rows. Blocks of lines are parsed in parallel, each into its own part of every column.

use std::ops::Range;

use sumac_array::{Array, DType, Error, Result, View, error, interrupt, memory, threads};
use sumac_runtime::TextBatch;

use super::cell::{Cell, Number, Sort, classify, unguarded};
use super::column::{Evidence, Sighting, Storage};
use super::layout::Layout;
use super::records::{Field, Records, count_line_ends, is_blank, line_at};
use super::sample::is_comment;
use crate::texts::Texts;

const BLOCK: usize = 512 << 10;
/// A block holds at least this much text for each column, so that its bookkeeping stays small beside its cells.
const BYTES_PER_COLUMN: usize = 2048;

pub(super) struct Scanned {
    /// Integers or floats. A column of text has none.
    pub numbers: Array,
    pub texts: Vec<TextBatch>,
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
    /// The most rows that it can have.
    room: usize,
    rows: usize,
    empty_rows: Sighting,
    /// Where the last record ends, or where one starts that is not a row.
    end: Result<usize, usize>,
}

/// A column's cells within one block: numbers, as bits, or text.
struct Part<'a> {
    storage: Storage,
    slots: &'a mut [u64],
    texts: Option<Texts>,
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
    let room = threads::map(cuts.windows(2), most_rows);
    let (total, texts) = (room.iter().sum::<usize>(), storage.iter().filter(|storage| storage.is_text()).count());
    memory::check(cuts.len() * layout.width * size_of::<Part>() + 16 * total * texts)?;
    let zeros = |storage: &Storage| Array::zeros(&[if storage.is_text() { 0 } else { total }], DType::U64);
    let mut arrays = storage.iter().map(zeros).collect::<Result<Vec<_>>>()?;
    let mut free = arrays.iter_mut().map(Array::values_mut::<u64>).collect::<Result<Vec<_>>>()?;
    let part = |(slots, &storage)| Part { storage, slots, texts: None, is_float: false, evidence: Evidence::default() };
    let block = |(cut, &room): (&[usize], &usize)| {
        let slots = free.iter_mut().map(|slots| slots.split_off_mut(..room).unwrap_or_default());
        let parts = slots.zip(storage).map(part).collect();
        Block { lines: cut[0]..cut[1], parts, room, rows: 0, empty_rows: Sighting::default(), end: Ok(cut[0]) }
    };
    let mut blocks: Vec<Block> = cuts.windows(2).zip(&room).map(block).collect();
    let parse = |block: &mut Block| flag.check().and_then(|()| memory::watch()).map(|()| block.parse(text, layout));
    threads::map(&mut blocks, parse).into_iter().collect::<Result<()>>()?;

    let (mut offset, mut empty_rows) = (body.start, Sighting::default());
    for block in &mut blocks {
        // The cut fell inside a quoted cell.
        if block.lines.start != offset {
            block.lines.start = offset;
            parse(block)?;
        }
        offset = block.end.map_err(|start| explain(text, start, layout))?;
        empty_rows.add(block.empty_rows);
    }
    let gather = |column: usize| {
        let is_float = blocks.iter().any(|block| block.parts[column].is_float);
        let (mut evidence, mut texts) = (Evidence::default(), Vec::new());
        for Block { parts, rows, .. } in &mut blocks {
            let part = &mut parts[column];
            evidence.0.iter_mut().zip(part.evidence.0).for_each(|(sighting, later)| sighting.add(later));
            texts.extend(part.texts.take().map(|texts| texts.batch));
            if is_float && !part.is_float {
                part.make_floats(*rows);
            }
        }
        (evidence, texts, is_float)
    };
    let gathered: Vec<_> = (0..layout.width).map(gather).collect();
    let filled: Vec<(usize, usize)> = blocks.into_iter().map(|block| (block.rows, block.room)).collect();
    let finish = |(mut array, (evidence, texts, is_float)): (Array, (Evidence, Vec<TextBatch>, bool))| {
        let (slots, mut from, mut rows) = (array.values_mut::<u64>()?, 0, 0);
        for &(count, room) in filled.iter().filter(|_| texts.is_empty()) {
            if from > rows {
                slots.copy_within(from..from + count, rows);
            }
            (from, rows) = (from + room, rows + count);
        }
        let bits = if rows < from { array.view(&View::slice(&[from], 0, 0, rows, 1))? } else { array };
        Ok(Scanned {
            numbers: bits.bitcast(if is_float || rows == 0 { DType::F64 } else { DType::I64 })?,
            texts,
            evidence,
        })
    };
    Ok(Scan { columns: arrays.into_iter().zip(gathered).map(finish).collect::<Result<_>>()?, empty_rows })
}

impl Block<'_> {
    fn parse(&mut self, text: &[u8], layout: &Layout) {
        for part in &mut self.parts {
            (part.is_float, part.evidence) = Default::default();
            part.texts = part.storage.is_text().then(|| Texts::with_capacity(self.room));
        }
        (self.rows, self.empty_rows) = Default::default();
        let (mut offset, mut fields) = (self.lines.start, Vec::new());
        while offset < self.lines.end {
            let (start, mut records) = (offset, Records { text, delimiter: layout.delimiter, offset });
            // Most lines show by their start that they are neither blank nor comments.
            let first = text[start..].iter().find(|byte| !matches!(byte, b' ' | b'-' | b'"'));
            if first.is_none_or(|byte| byte.is_ascii() && !byte.is_ascii_alphanumeric()) {
                let mut ahead = records;
                let count = if ahead.read(&mut fields) { fields.len() } else { 0 };
                if count > 0 && is_blank(&fields) {
                    if count < layout.width {
                        offset = ahead.offset;
                        continue;
                    }
                    self.empty_rows.add(Sighting { count: 1, row: start });
                } else if is_comment(text[start..ahead.offset].trim_ascii(), count, layout.width, layout.delimiter) {
                    // A quote in a comment means nothing.
                    records.skip_line();
                    offset = records.offset;
                    continue;
                }
            }
            let (row, mut parts) = (self.rows, self.parts.iter_mut());
            let is_row = records.read_by(|records| match parts.next() {
                Some(part) => part.read(records, row, start),
                None => records.field().filter(Field::is_empty).map(drop),
            });
            if !is_row || parts.next().is_some() {
                self.end = Err(start);
                return;
            }
            (offset, self.rows) = (records.offset, row + 1);
        }
        self.end = Ok(offset);
    }
}

impl Part<'_> {
    /// Stores the next cell of a row that starts at `start`. None if its quote is never closed.
    #[inline(always)]
    fn read(&mut self, records: &mut Records, row: usize, start: usize) -> Option<()> {
        if let Storage::Numbers(decimal) = self.storage {
            let cell = records.number().or_else(|| Some(classify(records.field()?.bytes)))?;
            self.evidence.note(cell, start);
            self.put(row, cell.under(decimal));
        } else {
            self.push(records.field()?, start);
        }
        Some(())
    }

    #[inline(never)]
    fn push(&mut self, field: Field, start: usize) {
        let is_word = self.storage == Storage::Words && !field.is_empty();
        self.evidence.note(if is_word { Cell::of(Sort::Word) } else { classify(field.bytes) }, start);
        if let Some(texts) = &mut self.texts
            && (field.quoted || field.bytes.starts_with(b"'") || !texts.push(field.bytes))
        {
            texts.push(unguarded(&field.text()).as_bytes());
        }
    }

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
