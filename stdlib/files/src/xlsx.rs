//! Excel workbooks. A sheet is spelt out as delimited text, so that it gets the same reading as its CSV export.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Cursor, Read, Seek};

use calamine::{DataRef, ExcelDateTime, Reader, SheetType, SheetVisible, Xlsx, XlsxError};
use sumac_array::{Error, Result, bail, error, interrupt, memory};
use sumac_runtime::Value;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use crate::delimited::{self, Delimiter, Options};
use crate::input::{Input, io_error, quote};
use crate::npz::{Sink, open_archive, zip_error};
use crate::time;

/// A row and a column.
type Position = (u32, u32);

#[derive(Default)]
struct Sheet {
    name: String,
    /// The cells that are not empty.
    cells: BTreeMap<Position, String>,
    /// The cells that the file lists with no value.
    blanks: BTreeSet<Position>,
    has_numbers: bool,
}

const MAX_ROWS: u32 = 1 << 20;

pub(crate) fn read(input: &mut Input, sheet: &Value, options: &Options) -> Result<Value> {
    let mut workbook = Xlsx::new(unpack(input)?).map_err(workbook_error)?;
    let (sheet, note) = choose_sheet(&mut workbook, sheet)?;
    let uncomputed = uncomputed_formula(&mut workbook, &sheet)?;
    let in_sheet = |error: Error| error.context(format_args!("sheet {}", quote(&sheet.name)));
    let (text, mut warnings) = (spell_out(&sheet.cells).map_err(in_sheet)?, Vec::new());
    let options = Options { delimiter: Some(Delimiter::Byte(b'\t')), is_sheet: true, ..options.clone() };
    let table =
        delimited::parse(&text, &options, &mut warnings).and_then(|columns| columns.join()).map_err(in_sheet)?;
    input.warnings.extend(note.into_iter().chain(uncomputed.into_iter().chain(warnings).map(in_sheet)));
    Ok(table)
}

/// The same archive, uncompressed. `calamine` trusts the sizes that parts claim, and refuses a part whose two headers
/// give different times, as those of some programs do.
fn unpack(input: &mut Input) -> Result<Cursor<Vec<u8>>> {
    if input.head(4)? == b"\xd0\xcf\x11\xe0" {
        bail!("it is an old .xls workbook, or is protected by a password"; "save it as a plain .xlsx or .csv");
    }
    let mut bytes = Cursor::new(Vec::new());
    let (mut archive, mut copy) = (open_archive(input)?, ZipWriter::new(&mut bytes as &mut dyn Sink));
    let stored = SimpleFileOptions::default().compression_method(CompressionMethod::Stored).large_file(true);
    for index in 0..archive.len() {
        let part = archive.by_index(index).map_err(zip_error)?;
        let size = part.size();
        copy.start_file(part.name().map_err(zip_error)?, stored).map_err(zip_error)?;
        if io::copy(&mut part.take(size + 1), &mut copy).map_err(io_error)? > size {
            bail!("the archive is damaged: a part expands past the size that it claims");
        }
    }
    copy.finish().map_err(zip_error)?;
    Ok(bytes)
}

fn workbook_error(error: XlsxError) -> Error {
    interrupt::check().err().unwrap_or_else(|| error!("it is not a readable workbook: {error}"))
}

/// The sheet that was asked for. By default it is the first that holds numbers, with a note if that passes any over.
fn choose_sheet(workbook: &mut Xlsx<impl Read + Seek>, sheet: &Value) -> Result<(Sheet, Option<Error>)> {
    let sheets: Vec<_> = workbook.sheets_metadata().iter().filter(|s| s.typ == SheetType::WorkSheet).cloned().collect();
    let listing = sheets.iter().take(20).map(|sheet| quote(&sheet.name)).collect::<Vec<_>>().join(", ");
    let chosen = match sheet {
        Value::None => {
            let mut passed_over: Option<Sheet> = None;
            for sheet in sheets.iter().filter(|sheet| sheet.visible == SheetVisible::Visible) {
                let sheet = read_sheet(workbook, &sheet.name)?;
                let is_table = sheet.cells.keys().zip(sheet.cells.keys().skip(1)).any(|(a, b)| a.0 == b.0);
                if sheet.has_numbers || (is_table && passed_over.is_none()) {
                    let note = passed_over.map(|first| {
                        error!("sheet {} holds no table, so {} was read", quote(&first.name), quote(&sheet.name);
                            "choose with sheet=; the sheets are {listing}")
                    });
                    return Ok((sheet, note));
                }
                passed_over = passed_over.or((!sheet.cells.is_empty()).then_some(sheet));
            }
            return Ok((passed_over.ok_or_else(|| error!("all its visible sheets are empty"))?, None));
        }
        Value::Text(name) => sheets
            .iter()
            .find(|sheet| sheet.name.trim().to_lowercase() == name.trim().to_lowercase())
            .ok_or_else(|| error!("it has no sheet {}", quote(name); "its sheets are {listing}"))?,
        other => {
            let scalar = other.to_array().ok().filter(|array| array.rank() == 0).and_then(|array| array.get(&[]));
            let Some(position) = scalar.and_then(|scalar| scalar.to_integer()) else {
                bail!("sheet= takes a name or a position from 0"; "its sheets are {listing}");
            };
            let index = usize::try_from(if position < 0 { position + sheets.len() as i128 } else { position });
            let sheet = index.ok().and_then(|index| sheets.get(index));
            sheet.ok_or_else(|| error!("it has no sheet {position}"; "counting from 0, its sheets are {listing}"))?
        }
    };
    Ok((read_sheet(workbook, &chosen.name)?, None))
}

/// The cells are streamed, since a sheet's claimed extent may be vast.
fn read_sheet(workbook: &mut Xlsx<impl Read + Seek>, name: &str) -> Result<Sheet> {
    let mut reader = workbook.worksheet_cells_reader(name).map_err(workbook_error)?;
    let (mut sheet, mut bytes) = (Sheet { name: name.to_owned(), ..Sheet::default() }, 0usize);
    while let Some(cell) = reader.next_cell().map_err(workbook_error)? {
        interrupt::check()?;
        sheet.has_numbers |= matches!(cell.get_value(), DataRef::Int(_) | DataRef::Float(_));
        let text = match cell.get_value() {
            DataRef::Int(value) => value.to_string(),
            DataRef::Float(value) => spell_number(*value),
            DataRef::Bool(value) => value.to_string(),
            DataRef::DateTime(time) => spell_time(time),
            DataRef::Error(error) => error.to_string(),
            DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => spell_text(text),
            DataRef::SharedString(text) => spell_text(text),
            DataRef::Empty => String::new(),
        };
        if cell.get_position().0 >= MAX_ROWS {
            bail!("sheet {} has a cell below Excel's last row", quote(name));
        }
        bytes += 2 * text.len() + 100;
        memory::check(bytes)?;
        if *cell.get_value() == DataRef::Empty {
            sheet.blanks.insert(cell.get_position());
        } else if !text.is_empty() {
            sheet.cells.insert(cell.get_position(), text);
        }
    }
    Ok(sheet)
}

/// Programs that write workbooks leave their formulas without values, which would pass for missing data.
fn uncomputed_formula(workbook: &mut Xlsx<impl Read + Seek>, sheet: &Sheet) -> Result<Option<Error>> {
    let mut reader = workbook.worksheet_cells_reader(&sheet.name).map_err(workbook_error)?;
    while !sheet.blanks.is_empty()
        && let Some(cell) = reader.next_formula().map_err(workbook_error)?
    {
        interrupt::check()?;
        if !cell.get_value().is_empty() && sheet.blanks.contains(&cell.get_position()) {
            let (line, formula) = (cell.get_position().0 + 1, quote(&format!("={}", cell.get_value())));
            return Ok(Some(
                error!("line {line}: the formula {formula} was saved without a value, and was read as empty";
                "open the workbook in a spreadsheet program, and save it"),
            ));
        }
    }
    Ok(None)
}

fn spell_text(text: &str) -> String {
    match text.trim() {
        text if !text.contains(['"', '\t', '\n', '\r']) => text.to_owned(),
        text => format!("\"{}\"", text.replace('"', "\"\"")),
    }
}

fn spell_number(value: f64) -> String {
    if value.fract() == 0.0 && value.abs() < 1e15 {
        return format!("{value}");
    }
    let text = format!("{value:?}");
    // Three decimals could be taken for thousands.
    if text.split_once('.').is_some_and(|(_, decimals)| decimals.len() == 3) && !text.contains('e') {
        return text + "0";
    }
    text
}

/// ISO 8601, which sorts as text.
fn spell_time(time: &ExcelDateTime) -> String {
    let days = time.as_f64();
    let (sign, days) = if time.is_duration() && days < 0.0 { ("-", -days) } else { ("", days) };
    if !(0.0..3e6).contains(&days) {
        return spell_number(time.as_f64());
    }
    let milliseconds = (days * 86_400_000.0).round() as i128;
    let clock = time::clock(milliseconds * 1_000_000, if milliseconds % 1000 == 0 { 0 } else { 3 });
    if time.is_duration() || days < 1.0 {
        return format!("{sign}{clock}");
    }
    let (year, month, day, hour, minute, second, milli) = time.to_ymd_hms_milli();
    let date = format!("{year:04}-{month:02}-{day:02}");
    match milli {
        _ if milliseconds % 86_400_000 == 0 => date,
        0 => format!("{date} {hour:02}:{minute:02}:{second:02}"),
        _ => format!("{date} {hour:02}:{minute:02}:{second:02}.{milli:03}"),
    }
}

/// One line for each row of the sheet, up to the last cell that holds something.
fn spell_out(cells: &BTreeMap<Position, String>) -> Result<Vec<u8>> {
    let last = cells.keys().fold((0, 0), |last, &(row, column)| (row, last.1.max(column)));
    let (rows, columns) = (last.0 as usize + 1, last.1 as usize + 1);
    memory::check(rows.saturating_mul(columns).saturating_mul(9))
        .map_err(|error| error.context(format_args!("its cells span {rows} rows and {columns} columns")))?;
    let (mut text, mut cells) = (Vec::new(), cells.iter().peekable());
    for row in 0..=last.0 {
        interrupt::check()?;
        for column in 0..=last.1 {
            text.extend(cells.next_if(|cell| *cell.0 == (row, column)).iter().flat_map(|cell| cell.1.bytes()));
            text.push(if column < last.1 { b'\t' } else { b'\n' });
        }
    }
    Ok(text)
}
