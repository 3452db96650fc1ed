//! Writes a table as Parquet, compressed with Snappy.

use std::ops::Range;
use std::sync::Arc;

use parquet::basic::{Compression, LogicalType, Repetition, Type};
use parquet::data_type::{BoolType, ByteArray, ByteArrayType, DataType, DoubleType, FloatType, Int32Type, Int64Type};
use parquet::errors::ParquetError;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::{SerializedColumnWriter, SerializedFileWriter};
use parquet::schema::types::Type as Schema;
use sumac_array::{Array, DType, Element, Error, Result, View, bail, interrupt};
use sumac_runtime::{Table, Value};

use crate::delimited::Column;
use crate::input::io_error;
use crate::output::Output;

const GROUP_ROWS: usize = 1 << 20;

pub(crate) fn write(out: &mut Output, value: &Value) -> Result<()> {
    let table = match value {
        Value::Table(table) => (**table).clone(),
        Value::Record(record) => Table::new((**record).clone())?,
        _ => bail!("a parquet file holds a table, not {}", value.describe(); "name the columns: table({{x: x, y: y}})"),
    };
    let columns = Column::of_table(&table)?;
    let fields = table.names().iter().zip(&columns).map(|(name, column)| field(name, column).map(Arc::new));
    let schema =
        Schema::group_type_builder("schema").with_fields(fields.collect::<Result<_>>()?).build().map_err(failed)?;
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
    let mut file = SerializedFileWriter::new(out, Arc::new(schema), Arc::new(properties)).map_err(failed)?;
    for start in (0..table.rows()).step_by(GROUP_ROWS) {
        let mut group = file.next_row_group().map_err(failed)?;
        for column in &columns {
            interrupt::check()?;
            let Some(mut writer) = group.next_column().map_err(failed)? else { break };
            write_rows(&mut writer, column, start..table.rows().min(start + GROUP_ROWS))?;
            writer.close().map_err(failed)?;
        }
        group.close().map_err(failed)?;
    }
    file.close().map(drop).map_err(failed)
}

fn failed(error: ParquetError) -> Error {
    io_error(std::io::Error::other(error.to_string().trim_start_matches("External: ")))
}

fn field(name: &str, column: &Column) -> Result<Schema> {
    let (physical, logical) = match column {
        Column::Text(_) => (Type::BYTE_ARRAY, Some(LogicalType::String)),
        Column::Numbers(array) => match array.dtype() {
            DType::Bool => (Type::BOOLEAN, None),
            DType::I32 => (Type::INT32, None),
            DType::I64 => (Type::INT64, None),
            DType::U32 => (Type::INT32, Some(LogicalType::integer(32, false))),
            DType::U64 => (Type::INT64, Some(LogicalType::integer(64, false))),
            DType::F32 => (Type::FLOAT, None),
            _ => (Type::DOUBLE, None),
        },
    };
    let field = Schema::primitive_type_builder(name, physical).with_repetition(Repetition::REQUIRED);
    field.with_logical_type(logical).build().map_err(failed)
}

fn write_rows(writer: &mut SerializedColumnWriter, column: &Column, rows: Range<usize>) -> Result<()> {
    fn numbers<P: DataType<T: Element>>(writer: &mut SerializedColumnWriter, array: &Array) -> Result<()> {
        let array = array.bitcast(P::T::DTYPE)?;
        writer.typed::<P>().write_batch(&array.values()?, None, None).map(drop).map_err(failed)
    }
    match column {
        Column::Text(texts) => texts[rows].chunks(4096).try_for_each(|batch| {
            let batch: Vec<ByteArray> = batch.iter().map(|text| text.as_str().into()).collect();
            writer.typed::<ByteArrayType>().write_batch(&batch, None, None).map(drop).map_err(failed)
        }),
        Column::Numbers(array) => {
            let part = array.view(&View::slice(array.shape(), 0, rows.start, rows.len(), 1))?;
            match array.dtype() {
                DType::Bool => numbers::<BoolType>(writer, &part),
                DType::I32 | DType::U32 => numbers::<Int32Type>(writer, &part),
                DType::I64 | DType::U64 => numbers::<Int64Type>(writer, &part),
                DType::F32 => numbers::<FloatType>(writer, &part),
                _ => numbers::<DoubleType>(writer, &part),
            }
        }
    }
}
