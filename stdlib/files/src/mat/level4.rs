//! Level 4 MAT-files (`-v4`): a row of matrices, each after a header of five integers.

use std::io::Read;

use sumac_array::{Array, DType, Result, View, bail, memory};
use sumac_runtime::Value;

use crate::elements::{Endian, Stored, cast, check_size, complex, from_column_major};
use crate::input::{Input, io_error, quote};
use crate::sparse::{assemble, damaged, indices};

pub(super) fn read(input: &mut Input) -> Result<Vec<(String, Value)>> {
    let mut variables = Vec::new();
    while input.remaining() > 0 {
        memory::watch()?;
        let mut header = [[0; 4]; 5];
        input.read_exact(header.as_flattened_mut()).map_err(io_error)?;
        let endian = if Endian::Little.u32(header[0]) < 1000 { Endian::Little } else { Endian::Big };
        let [kind, rows, columns, is_complex, name_len] = header.map(|word| endian.u32(word) as usize);
        // The decimal digits of the first are the byte order, a zero, the element type and the class.
        let types = [Stored::F64, Stored::F32, Stored::I32, Stored::I16, Stored::U16, Stored::U8];
        let (0 | 10, Some(&stored), class @ 0..=2, 0..=1) =
            (kind / 100, types.get(kind / 10 % 10), kind % 10, is_complex)
        else {
            bail!("it is damaged, or not a MAT-file: a variable has the type {kind}");
        };
        let mut name = vec![0; check_size(&[name_len], 1, input.remaining())?];
        input.read_exact(&mut name).map_err(io_error)?;
        let name = String::from_utf8_lossy(&name).trim_end_matches('\0').to_owned();
        let mut part = || {
            check_size(&[rows, columns], stored.size(), input.remaining())?;
            stored.read(input, endian, &[columns, rows])
        };
        let value = part().and_then(|real| {
            let transposed = if is_complex == 1 { complex(real, part()?)? } else { cast(real, DType::F64)? };
            match class {
                0 => Ok(from_column_major(transposed)?.into()),
                1 => super::text(&super::codes(&transposed)?, &[rows, columns]),
                _ => sparse(&transposed),
            }
        });
        let value = value.map_err(|error| error.context(format_args!("in {}", quote(&name))))?;
        variables.push((name, value));
    }
    Ok(variables)
}

/// `lists` has the rows, the columns, and the real and any imaginary parts. Their last entry is the shape.
fn sparse(lists: &Array) -> Result<Value> {
    let &[count @ (3 | 4), (1..)] = lists.shape() else { return Err(damaged()) };
    let list = |at| lists.view(&View::pick(lists.shape(), 0, at));
    let (mut rows, mut columns) = (indices(&list(0)?)?, indices(&list(1)?)?);
    let shape = [rows.pop(), columns.pop()].map(|length| length.unwrap_or(0) as usize);
    rows.iter_mut().chain(&mut columns).for_each(|index| *index -= 1);
    assemble(shape, &rows, &columns, &if count == 4 { complex(list(2)?, list(3)?)? } else { list(2)? })
}
