//! Level 5 MAT-files (`-v6` and `-v7`): tagged elements, which may nest or be compressed.

use std::collections::HashSet;
use std::io::{self, Cursor, Read, Seek, SeekFrom, Take};

use flate2::read::ZlibDecoder;
use sumac_array::{Array, DType, Result, bail, interrupt, memory, shape};
use sumac_runtime::{Name, Record, Value};

use super::MAX_NESTING;
use crate::elements::{Endian, Stored, cast, check_size, complex, from_column_major};
use crate::input::{Input, io_error, quote};
use crate::npz::MAX_EXPANSION;

// Types of elements.
pub(super) const MATRIX: u32 = 14;
pub(super) const COMPRESSED: u32 = 15;
pub(super) const UTF8: u32 = 16;

// Classes of arrays, and the flags that go with them.
pub(super) const CELL: u32 = 1;
pub(super) const STRUCT: u32 = 2;
pub(super) const CHAR: u32 = 4;
pub(super) const SPARSE: u32 = 5;
const OPAQUE: u32 = 17;
pub(super) const LOGICAL: u32 = 0x200;
pub(super) const COMPLEX: u32 = 0x800;

/// The bytes of one element, or of the whole file.
type Body<'a> = Take<&'a mut dyn Read>;

struct Reader {
    endian: Endian,
    /// Whether the variable being read has a part of a class that we lack.
    has_objects: bool,
}

pub(super) fn read(input: &mut Input, endian: Endian) -> Result<Vec<(String, Value)>> {
    input.seek(SeekFrom::Start(128)).map_err(io_error)?;
    let (mut variables, mut warnings) = (Vec::new(), Vec::new());
    let len = input.len();
    let mut file = (input as &mut dyn Read).take(len - 128);
    while file.limit() > 0 {
        let (offset, mut reader) = (len - file.limit(), Reader { endian, has_objects: false });
        let variable = reader.element(&mut file, |reader, kind, body| match kind {
            COMPRESSED => {
                let limit = body.limit().saturating_mul(MAX_EXPANSION);
                let mut expanded = ZlibDecoder::new(body);
                let variable = reader.matrix_element(&mut (&mut expanded as &mut dyn Read).take(limit), 0)?;
                // The checksum is compared when the stream's end is reached.
                io::copy(&mut expanded.take(1 << 20), &mut io::sink()).map_err(io_error)?;
                Ok(variable)
            }
            MATRIX => reader.matrix(body, 0),
            _ => bail!("the file is damaged: an element of type {kind} stands where a variable should"),
        });
        let (name, value) = variable.map_err(|error| error.context(format_args!("at byte {offset}")))?;
        // The variable with no name holds the objects' data.
        if !name.is_empty() {
            warnings.extend(reader.has_objects.then(|| super::left_out(&name)));
            variables.extend((!value.is_none()).then_some((name, value)));
        }
    }
    input.warnings = warnings;
    Ok(variables)
}

impl Reader {
    /// Reads a tag, hands `visit` the element's type and bytes, and moves to the next element.
    fn element<T>(
        &mut self,
        outer: &mut Body,
        visit: impl FnOnce(&mut Self, u32, &mut Body) -> Result<T>,
    ) -> Result<T> {
        let mut tag = [[0; 4]; 2];
        outer.read_exact(tag.as_flattened_mut()).map_err(io_error)?;
        let (kind, size) = (self.endian.u32(tag[0]), u64::from(self.endian.u32(tag[1])));
        // Up to four bytes of data share the tag.
        if kind >> 16 != 0 {
            let mut data = Cursor::new(tag[1]);
            return visit(self, kind & 0xffff, &mut (&mut data as &mut dyn Read).take(u64::from(kind >> 16).min(4)));
        }
        if size > outer.limit() {
            bail!("the file is truncated: an element claims {size} bytes, but at most {} follow", outer.limit());
        }
        let mut body = (outer as &mut dyn Read).take(size);
        let result = visit(self, kind, &mut body)?;
        let padding = if kind == COMPRESSED { 0 } else { size.next_multiple_of(8) - size };
        let unread = body.limit() + padding;
        io::copy(&mut outer.by_ref().take(unread), &mut io::sink()).map_err(io_error)?;
        Ok(result)
    }

    fn matrix_element(&mut self, outer: &mut Body, depth: usize) -> Result<(String, Value)> {
        self.element(outer, |reader, kind, body| match (kind, body.limit()) {
            (MATRIX, 0) => Ok((String::new(), Array::zeros(&[0, 0], DType::F64)?.into())),
            (MATRIX, _) => reader.matrix(body, depth),
            _ => bail!("the file is damaged: an element of type {kind} stands where an array should"),
        })
    }

    /// A variable's name, and its value: `none` if it is of a class that we lack.
    fn matrix(&mut self, body: &mut Body, depth: usize) -> Result<(String, Value)> {
        interrupt::check()?;
        memory::watch()?;
        if depth > MAX_NESTING {
            bail!("its cells and structs nest more than {MAX_NESTING} deep");
        }
        let flags = self.counts(body)?.first().copied().unwrap_or(0) as u32;
        let (class, is_complex, is_logical) = (flags & 0xff, flags & COMPLEX != 0, flags & LOGICAL != 0);
        // Objects such as tables and strings have no dimensions before their name.
        let shape = if class == OPAQUE { Vec::new() } else { self.counts(body)? };
        let name = String::from_utf8_lossy(&self.bytes(body)?).into_owned();
        let dtype = match class {
            _ if is_complex => DType::C128,
            _ if is_logical => DType::Bool,
            7 => DType::F32,
            8..=12 => DType::I32,
            13 => DType::U32,
            14 => DType::I64,
            15 => DType::U64,
            _ => DType::F64,
        };
        let value = shape::check_rank(shape.len()).and_then(|()| match class {
            CELL => self.cells(body, &shape, depth),
            STRUCT => self.structs(body, &shape, depth),
            CHAR => self.text(body, &shape),
            SPARSE => self.sparse(body, &shape, dtype),
            6..=15 => self.dense(body, &shape, dtype),
            _ => {
                self.has_objects = true;
                Ok(Value::None)
            }
        });
        match value {
            Err(error) if !name.is_empty() => Err(error.context(format_args!("in {}", quote(&name)))),
            value => Ok((name, value?)),
        }
    }

    fn bytes(&mut self, outer: &mut Body) -> Result<Vec<u8>> {
        self.element(outer, |_, _, body| read_bytes(body))
    }

    /// An element's numbers, as the type that they are stored in.
    fn numbers(&mut self, outer: &mut Body) -> Result<Array> {
        self.element(outer, |reader, kind, body| reader.numbers_of(kind, body))
    }

    fn numbers_of(&self, kind: u32, body: &mut Body) -> Result<Array> {
        let stored = match kind {
            1 => Stored::I8,
            2 => Stored::U8,
            3 => Stored::I16,
            4 | 17 => Stored::U16,
            5 => Stored::I32,
            6 | 18 => Stored::U32,
            7 => Stored::F32,
            9 => Stored::F64,
            12 => Stored::I64,
            13 => Stored::U64,
            _ => bail!("the file is damaged: an element of type {kind} stands where numbers should"),
        };
        let count = body.limit() as usize / stored.size();
        stored.read(body, self.endian, &[count])
    }

    fn counts(&mut self, outer: &mut Body) -> Result<Vec<usize>> {
        super::counts(&self.numbers(outer)?)
    }

    /// The real and, if `dtype` is complex, the imaginary element, as one vector of `dtype`.
    fn values(&mut self, body: &mut Body, dtype: DType) -> Result<Array> {
        let real = self.numbers(body)?;
        // MATLAB stores doubles in the narrowest type that holds them.
        if dtype == DType::C128 { complex(real, self.numbers(body)?) } else { cast(real, dtype) }
    }

    fn dense(&mut self, body: &mut Body, shape: &[usize], dtype: DType) -> Result<Value> {
        let size = check_size(shape, 1, body.limit())?;
        let values = self.values(body, dtype)?;
        if values.size() != size {
            bail!("the file is damaged: shape {} comes with {} elements", shape::format(shape), values.size());
        }
        let reversed: Vec<usize> = shape.iter().rev().copied().collect();
        Ok(from_column_major(values.reshape(&reversed)?)?.into())
    }

    fn sparse(&mut self, body: &mut Body, shape: &[usize], dtype: DType) -> Result<Value> {
        let (rows, starts) = (self.numbers(body)?, self.numbers(body)?);
        let values = match dtype {
            // MATLAB tags the values of a logical matrix as doubles, but writes a byte for each.
            DType::Bool => self.element(body, |reader, kind, body| {
                let are_bytes =
                    kind == 9 && body.limit() / 8 < starts.scalars().last().map_or(0, |count| count.to_f64() as u64);
                cast(reader.numbers_of(if are_bytes { 2 } else { kind }, body)?, dtype)
            })?,
            _ => self.values(body, dtype)?,
        };
        super::sparse(shape, &rows, &starts, &values)
    }

    fn text(&mut self, body: &mut Body, shape: &[usize]) -> Result<Value> {
        let codes = self.element(body, |reader, kind, body| {
            memory::check(8 * body.limit() as usize)?;
            match kind {
                UTF8 => Ok(String::from_utf8_lossy(&read_bytes(body)?).chars().map(u32::from).collect()),
                _ => super::codes(&reader.numbers_of(kind, body)?),
            }
        })?;
        super::text(&codes, shape)
    }

    fn cells(&mut self, body: &mut Body, shape: &[usize], depth: usize) -> Result<Value> {
        let count = check_size(shape, 8, body.limit())? / 8;
        memory::check(count.saturating_mul(128))?;
        let items = (0..count).map(|_| Ok(self.matrix_element(body, depth + 1)?.1));
        super::cells(items.collect::<Result<_>>()?, shape)
    }

    fn structs(&mut self, body: &mut Body, shape: &[usize], depth: usize) -> Result<Value> {
        let width = self.counts(body)?.first().copied().unwrap_or(0).max(1);
        let padded = self.bytes(body)?;
        memory::check((padded.len() / width).saturating_mul(128))?;
        let mut taken = HashSet::new();
        // Old versions cut long names short, which can make two alike.
        let name = |(position, padded): (usize, &[u8])| {
            let name = String::from_utf8_lossy(padded.split(|&byte| byte == 0).next().unwrap_or(padded)).into_owned();
            Name::from(if taken.insert(name.clone()) { name } else { format!("{name}_{}", position + 1) })
        };
        let names: Vec<Name> = padded.chunks(width).enumerate().map(name).collect();
        let count = shape::checked_size(shape)?;
        check_size(shape, 8 * names.len(), body.limit())?;
        memory::check(count.saturating_mul(128 * (names.len() + 1)))?;
        let record = |_| {
            let fields = names.iter().map(|name| Ok((name.clone(), self.matrix_element(body, depth + 1)?.1)));
            Ok(fields.collect::<Result<Record>>()?.into())
        };
        super::structs((0..count).map(record).collect::<Result<_>>()?, shape)
    }
}

fn read_bytes(body: &mut Body) -> Result<Vec<u8>> {
    memory::check(body.limit() as usize)?;
    let mut bytes = Vec::new();
    body.read_to_end(&mut bytes).map_err(io_error)?;
    Ok(bytes)
}
