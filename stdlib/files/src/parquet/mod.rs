//! Parquet files, as tables.

mod column;
mod pages;
mod write;

use bytes::Bytes;
use parquet::errors::ParquetError;
use parquet::file::metadata::{ParquetMetaDataReader, RowGroupMetaData};
use rayon::prelude::*;
use sumac_array::{Error, Result, bail, error, interrupt, memory};
use sumac_runtime::{Table, TextArray, Value};

use self::column::{Column, Decoded, Words};
pub(crate) use self::write::write;
use crate::input::{Input, quote};

pub(crate) fn read(input: &mut Input) -> Result<Value> {
    let file = Bytes::from_owner(input.contents()?);
    match (file.starts_with(b"PAR"), file.last_chunk::<8>()) {
        // The description of a column takes far more memory than it takes in the footer.
        (true, Some(&[a, b, c, d, b'P', b'A', b'R', b'1'])) => {
            memory::check(file.len().min(u32::from_le_bytes([a, b, c, d]) as usize).saturating_mul(64))?;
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
    let (schema, flag) = (metadata.file_metadata().schema_descr(), interrupt::current());
    let column = |index| Column { file: &file, groups, index, descriptor: schema.column(index), rows, flag: &flag };
    let columns: Vec<Column> = (0..schema.num_columns()).map(column).collect();
    let decoded: Vec<_> = columns.par_iter().with_max_len(1).map(Column::decode).collect();
    let mut fields = Vec::new();
    for (column, decoded) in columns.iter().zip(decoded) {
        // A struct's fields are columns, but a list's items are not.
        let path = column.descriptor.path();
        let name = if column.descriptor.max_rep_level() == 0 { path.string() } else { path.parts()[0].clone() };
        let inside = |error: Error| error.context(format_args!("in column {}", quote(&name)));
        match decoded.map_err(inside)? {
            Decoded::Numbers { array, is_rounded } => {
                let rounded = || error!("column {} has too many digits for f64, and was rounded", quote(&name));
                input.warnings.extend(is_rounded.then(rounded));
                fields.push((name, array.into()));
            }
            Decoded::Words(groups) => fields.push((name, TextArray::vector(Words::texts(groups)?).into())),
            Decoded::Foreign(what) => {
                input.warnings.push(error!("column {} was left out: it holds {what}", quote(&name)))
            }
        }
    }
    let count = fields.len();
    let table = Table::new(fields.into_iter().collect())?;
    if table.names().len() < count {
        bail!("two of its columns have the same name");
    }
    Ok(table.into())
}

fn damaged(error: ParquetError) -> Error {
    error!("the file is truncated or damaged: {}", error.to_string().trim_start_matches("Parquet error: "))
}
