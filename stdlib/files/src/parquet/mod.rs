//! Parquet files, as tables.

mod column;
mod file;
mod pages;
mod write;

use std::io::{Read, Seek, SeekFrom};

use parquet::errors::ParquetError;
use parquet::file::metadata::{FileMetaData, ParquetMetaDataReader, RowGroupMetaData};
use serde_json::Value as Json;
use sumac_array::{Array, Error, Result, bail, error, interrupt, memory, threads};
use sumac_runtime::{Table, TextArray, TextBatch, Value};

use self::column::{Column, Decoded};
use self::file::File;
pub(crate) use self::write::write;
use crate::input::{Input, io_error, quote};

pub(crate) fn read(input: &mut Input) -> Result<Value> {
    let (head, mut tail) = (input.head(3)?, Vec::new());
    input
        .seek(SeekFrom::Start(input.len().saturating_sub(8)))
        .and_then(|_| input.read_to_end(&mut tail))
        .map_err(io_error)?;
    let file = File::new(input);
    match (head == b"PAR", tail.last_chunk::<8>()) {
        // The description of a column takes far more memory than it takes in the footer.
        (true, Some(&[a, b, c, d, b'P', b'A', b'R', b'1'])) => {
            memory::check((file.len.min(u32::from_le_bytes([a, b, c, d]).into()) as usize).saturating_mul(64))?;
        }
        (true, Some([.., b'P', b'A', b'R', b'E'])) => bail!("it is encrypted"),
        (true, _) => bail!("the file is truncated: it lacks the footer that describes its columns"),
        (false, _) => bail!("it is not a Parquet file: it does not start with PAR1"),
    }
    let metadata = ParquetMetaDataReader::new().parse_and_finish(&file).map_err(damaged)?;
    let (groups, claimed) = (metadata.row_groups(), metadata.file_metadata().num_rows());
    let add = |rows: usize, group: &RowGroupMetaData| rows.checked_add(usize::try_from(group.num_rows()).ok()?);
    let Some(rows) = groups.iter().try_fold(0, add).filter(|&rows| i64::try_from(rows) == Ok(claimed)) else {
        bail!("the file is damaged: it claims {claimed} rows, which its row groups do not add up to");
    };
    let groups: &[_] = &groups.iter().filter(|group| group.num_rows() > 0).collect::<Vec<_>>();
    let (schema, flag) = (metadata.file_metadata().schema_descr(), interrupt::current());
    let column = |index| Column { file: &file, groups, index, descriptor: schema.column(index), rows, flag: &flag };
    let columns: Vec<Column> = (0..schema.num_columns()).map(column).collect();
    // Text takes longest, so it is begun first.
    let mut order: Vec<&Column> = columns.iter().collect();
    order.sort_by_key(|column| !column.is_text());
    let mut decoded = threads::map(order, |column| (column.index, column.decode()));
    decoded.sort_by_key(|&(index, _)| index);
    let mut fields = Vec::new();
    for (column, (_, decoded)) in columns.iter().zip(decoded) {
        // A struct's fields are columns, but a list's items are not.
        let parts = column.descriptor.path().parts();
        let is_inner = |part: &String| matches!(part.as_str(), "list" | "key_value" | "array" | "bag");
        let items = parts.iter().skip(1).position(is_inner).filter(|_| column.descriptor.max_rep_level() > 0);
        let name = parts[..items.map_or(parts.len(), |at| at + 1)].join(".");
        let inside = |error: Error| error.context(format_args!("in column {}", quote(&name)));
        match decoded.map_err(inside)? {
            Decoded::Numbers { array, is_rounded } => {
                let rounded = || error!("column {} has too many digits for f64, and was rounded", quote(&name));
                input.warnings.extend(is_rounded.then(rounded));
                fields.push((name, array.into()));
            }
            Decoded::Words(groups) => fields.push((name, TextArray::vector(TextBatch::join(groups)).into())),
            Decoded::Foreign(what) => {
                input.warnings.push(error!("column {} was left out: it holds {what}", quote(&name)))
            }
        }
    }
    let notes = pandas_notes(metadata.file_metadata());
    input.warnings.extend(counted_times(&notes));
    if let Some((name, index)) = range_index(&notes, rows, &mut input.warnings)? {
        let is_free = |name: &String| fields.iter().all(|field| field.0 != *name);
        fields.push((name.filter(is_free).unwrap_or("__index_level_0__".to_owned()), index.into()));
    }
    let count = fields.len();
    let table = Table::new(fields.into_iter().collect())?;
    if table.names().len() < count {
        bail!("two of its columns have the same name");
    }
    Ok(table.into())
}

fn pandas_notes(metadata: &FileMetaData) -> Json {
    let notes = metadata.key_value_metadata().into_iter().flatten().find(|pair| pair.key == "pandas");
    notes.and_then(|pair| serde_json::from_str(pair.value.as_deref()?).ok()).unwrap_or_default()
}

/// The name and values of an evenly spaced index, which pandas keeps only in its notes. Mere row numbers give none.
fn range_index(notes: &Json, rows: usize, warnings: &mut Vec<Error>) -> Result<Option<(Option<String>, Array)>> {
    let index = &notes["index_columns"][0];
    let [Some(start), Some(stop), Some(step)] =
        ["start", "stop", "step"].map(|key| index[key].as_i64().map(i128::from))
    else {
        return Ok(None);
    };
    let name = match &index["name"] {
        Json::Null if (start, step) == (0, 1) => return Ok(None),
        Json::Null => None,
        name => Some(name.as_str().map_or_else(|| name.to_string(), String::from)),
    };
    // Arrow keeps the notes when it filters or joins tables.
    if (stop - start + step - step.signum()).checked_div(step).map(|count| count.max(0)) != Some(rows as i128) {
        warnings.push(error!("pandas' index, from {start} to {stop} by {step}, was left out: there are {rows} rows"));
        return Ok(None);
    }
    Ok(Some((name, Array::from_fn(&[rows], |row| (start + row as i128 * step) as i64)?)))
}

/// Parquet has no type for pandas' durations and periods, so only pandas' own notes tell them from integers.
fn counted_times(notes: &Json) -> Vec<Error> {
    let warning = |column: &Json| {
        let (name, dtype) = (column["field_name"].as_str()?, column["numpy_type"].as_str()?);
        let is_count = ["timedelta64[", "duration[", "period["].iter().any(|kind| dtype.starts_with(kind));
        is_count
            .then(|| error!("column {} is pandas' {}, and was read as counts of its unit", quote(name), quote(dtype)))
    };
    notes["columns"].as_array().into_iter().flatten().filter_map(warning).collect()
}

fn damaged(error: ParquetError) -> Error {
    error!("the file is truncated or damaged: {}", error.to_string().trim_start_matches("Parquet error: "))
}
