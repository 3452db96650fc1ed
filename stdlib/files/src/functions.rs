//! `load`, `save`, `read_text` and `write_text`.

use std::io::Write;
use std::path::Path;

use sumac_array::{DType, Result, bail};
use sumac_runtime::{Args, Def, Host, Value};

use crate::delimited::{self, Decimal, Delimiter, Type};
use crate::format::Format;
use crate::input::{Input, expand_home, io_error, quote};
use crate::{encoding, hdf5, image, json, mat, matrix_market, npy, npz, output, parquet, safetensors, wav, xlsx};

pub(crate) const DEFS: &[Def] = &[
    Def::native(
        "load(path, *, format=none, delimiter=none, decimal=none, header=none, skip=none, types=none, totals=none, \
         encoding=none, sheet=none)",
        "Reads a file, by its extension or `format`: npy, npz, safetensors, h5, mat, csv, tsv, txt, dat, xlsx, \
         parquet, json, jsonl, mtx, png, jpg, wav or mlir; `.gz` may follow. Delimited text gives a table if it has a \
         header, else a matrix. `delimiter`, `decimal`, `header` (true or false), `skip` (lines) and `encoding` \
         settle what is ambiguous. `types` is a dtype or \"text\" for every column, or a record of them by name. \
         `totals=true` keeps a last row of sums. `sheet` is a worksheet's name or position.",
        load,
    )
    .input()
    .not_exportable()
    .examples(&[(r#"write_text("lab.csv", "t;v\n1;0,5\n2;2,25\n"); load("lab.csv").v"#, "[0.5, 2.25]")]),
    Def::native(
        "save(path, value, *, format=none, delimiter=none, compress=none, dpi=none)",
        "Writes a file, by its extension or `format`: an array as npy or mtx; a sparse matrix as mtx or npz; \
         nested records and tuples as npz, safetensors, h5 or mat; a table, matrix or vector as csv, tsv, txt or dat; \
         any of them as json or jsonl; a table as parquet; pixels as png or jpg; `{rate, data}` as wav; a plot as svg, \
         pdf or png. `.gz` may follow. If it fails, the old file stays whole. `compress=true` deflates an npz, h5 or mat. \
         `dpi` is a plot's resolution.",
        save,
    )
    .output()
    .not_exportable()
    .examples(&[(r#"save("model.npz", {w: [1, 2], b: 3}); load("model.npz").w"#, "[1, 2]")]),
    Def::native(
        "read_text(path, *, encoding=none)",
        "A file's text. Its encoding is detected, unless `encoding` names it.",
        read_text,
    )
    .input()
    .not_exportable()
    .examples(&[(r#"write_text("note.txt", "Größe"); read_text("note.txt")"#, "Größe")]),
    Def::native(
        "write_text(path, text)",
        "Writes text to a file as UTF-8. If it fails, the old file stays whole.",
        write_text,
    )
    .output()
    .not_exportable()
    .examples(&[(r#"write_text("note.txt", f"{2^10}"); read_text("note.txt")"#, "1024")]),
];

fn load(host: &mut dyn Host, args: &mut Args) -> Result<Value> {
    let name = args.text("path")?;
    let path = expand_home(name);
    let format =
        format_of(args, &path, &["delimiter", "decimal", "header", "skip", "types", "totals", "encoding", "sheet"])
            .map_err(|error| error.context(format_args!("cannot load {name}")))?;
    let options = table_options(args, format)?;
    let label = options.encoding.as_deref();
    if format == Format::Mlir {
        let text = read(host, name, |input| encoding::read_all(input, label))?;
        return sumac_mlir::load(name, &text);
    }
    let sheet = args.value("sheet");
    read(host, name, |input| match format {
        Format::Npy => npy::read(input),
        Format::Hdf5 => hdf5::read(input),
        Format::Parquet => parquet::read(input),
        Format::Npz => npz::read(input),
        Format::Safetensors => safetensors::read(input),
        Format::Csv | Format::Tsv | Format::Text => delimited::read(input, &options),
        Format::Json => json::read(input, label, false),
        Format::JsonLines => json::read(input, label, true),
        Format::MatrixMarket => matrix_market::read(&encoding::read_all(input, label)?),
        Format::Mat => mat::read(input),
        Format::Xlsx => xlsx::read(input, sheet, &options),
        Format::Png | Format::Jpeg => image::read(input),
        Format::Wav => wav::read(input),
        Format::Mlir | Format::Svg | Format::Pdf => bail!("{} files can be saved but not loaded", format.name()),
    })
}

fn save(host: &mut dyn Host, args: &mut Args) -> Result<Value> {
    if matches!(args.value("value"), Value::Text(_)) && !matches!(args.value("path"), Value::Text(_)) {
        bail!("`save` takes the path first"; "write `save(path, value)`");
    }
    let name = args.text("path")?;
    let path = expand_home(name);
    let cannot_save = |error: sumac_array::Error| error.context(format_args!("cannot save {name}"));
    let format = format_of(args, &path, &["delimiter", "compress", "dpi"]).map_err(cannot_save)?;
    let compress = args.optional("compress", Args::flag)?.unwrap_or(false);
    let delimiter = match delimiter(args)? {
        Some(Delimiter::Byte(byte)) => byte,
        Some(_) => b' ',
        None if format == Format::Csv => b',',
        None => b'\t',
    };
    let (value, dpi) = (args.value("value"), args.optional("dpi", Args::float)?);
    let mut warnings = Vec::new();
    let written = output::replace(host, &path, |out| match (format, value) {
        (Format::Svg | Format::Pdf | Format::Png, Value::Object(object)) => {
            match object.encode(format.name(), dpi, &mut warnings) {
                Some(bytes) => out.write_all(&bytes?).map_err(io_error),
                None => bail!("only a plot can be saved as {}", format.name()),
            }
        }
        (Format::Svg | Format::Pdf, _) => {
            bail!("only a plot can be saved as {}", format.name(); "make one with `plot`, `heatmap` or `imshow`")
        }
        (_, Value::Object(_)) => bail!("a plot can be saved as svg, pdf or png, not as {}", format.name()),
        (Format::Mlir, Value::Text(text)) => out.write_all(text.as_bytes()).map_err(io_error),
        (Format::Mlir, _) => bail!("mlir files are text"; "make it with `to_stablehlo` or `to_linalg`"),
        (Format::Png, _) if dpi.is_some() => bail!("dpi= applies to a plot, and an array is saved pixel for pixel"),
        (Format::Png, _) => image::write_png(out, value, &mut warnings),
        (Format::Jpeg, _) => image::write_jpeg(out, value, &mut warnings),
        (Format::Wav, _) => wav::write(out, value, &mut warnings),
        (Format::Hdf5, _) => hdf5::write(out, value, compress),
        (Format::Parquet, _) => parquet::write(out, value),
        (Format::JsonLines, _) => json::write_lines(out, value),
        (Format::Npy, _) => npy::write(out, value),
        (Format::Npz, _) => npz::write(out, value, compress),
        (Format::Safetensors, _) => safetensors::write(out, value),
        (Format::Csv | Format::Tsv | Format::Text, _) => delimited::write(out, value, delimiter, &mut warnings),
        (Format::Json, _) => json::write(out, value),
        (Format::MatrixMarket, _) => matrix_market::write(out, value),
        (Format::Mat, _) => mat::write(out, value, compress),
        (Format::Xlsx, _) => bail!("xlsx files can be loaded but not saved"; "spreadsheets open .csv"),
    });
    written.map_err(cannot_save)?;
    host.note_write(&path);
    warnings.into_iter().for_each(|warning| host.warn(warning.context(name)));
    Ok(Value::None)
}

fn read_text(host: &mut dyn Host, args: &mut Args) -> Result<Value> {
    let (name, label) = (args.text("path")?, args.optional("encoding", Args::text)?);
    read(host, name, |input| encoding::read_all(input, label)).map(Value::from)
}

fn write_text(host: &mut dyn Host, args: &mut Args) -> Result<Value> {
    let (name, text) = (args.text("path")?, args.text("text")?);
    output::replace(host, &expand_home(name), |out| out.write_all(text.as_bytes()).map_err(io_error))
        .map(|()| Value::None)
        .map_err(|error| error.context(format_args!("cannot write {name}")))
}

/// Opens a file for `reader`, and tells the host of the read, its progress and its warnings.
fn read<T>(host: &mut dyn Host, name: &str, reader: impl FnOnce(&mut Input) -> Result<T>) -> Result<T> {
    let path = expand_home(name);
    let cannot_read = |error: sumac_array::Error| error.context(format_args!("cannot read {name}"));
    if !path.exists() && !host.is_replaying() {
        return Err(cannot_read(crate::input::not_found(&path)));
    }
    host.note_read(&path)?;
    let mut reported = None;
    let mut progress = |done: u64, total: u64| {
        reported = Some(total);
        host.progress(name, done.min(total.saturating_sub(1)), Some(total));
    };
    let outcome = Input::open(&path, &mut progress).and_then(|mut input| Ok((reader(&mut input)?, input.warnings)));
    if let Some(total) = reported {
        host.progress(name, total, Some(total));
    }
    let (value, warnings) = outcome.map_err(cannot_read)?;
    for warning in warnings {
        host.warn(warning.context(name));
    }
    Ok(value)
}

/// The format, once it is known to use each of the `options` that is given.
fn format_of(args: &Args, path: &Path, options: &[&'static str]) -> Result<Format> {
    let format = Format::choose(path, args.optional("format", Args::text)?)?;
    for &option in options {
        if !args.is_none(option) && !format.takes(option) {
            bail!("{option}= does not apply to {} files", format.name());
        }
    }
    Ok(format)
}

fn table_options(args: &Args, format: Format) -> Result<delimited::Options> {
    let decimal = match args.optional("decimal", Args::text)? {
        None => None,
        Some(".") => Some(Decimal::Point),
        Some(",") => Some(Decimal::Comma),
        Some(other) => bail!("decimal= must be \".\" or \",\", not {}", quote(other)),
    };
    let header = match args.value("header") {
        Value::None => None,
        Value::Bool(header) => Some(*header),
        _ => bail!("header= must be true or false"; "to start at a later line, pass skip="),
    };
    let standard = match format {
        Format::Csv => Some(b','),
        Format::Tsv => Some(b'\t'),
        _ => None,
    };
    let named = args.value("types").as_record();
    let types =
        named.iter().flat_map(|named| named.iter()).map(|(name, value)| Ok((name.to_string(), column_type(value)?)));
    let every_type = (named.is_none() && !args.is_none("types")).then(|| column_type(args.value("types")));
    let (types, every_type) = (types.collect::<Result<_>>()?, every_type.transpose()?);
    let totals = args.optional("totals", Args::flag)?.unwrap_or(false);
    let skip = args.optional("skip", Args::size)?.unwrap_or(0);
    let encoding = args.optional("encoding", Args::text)?.map(String::from);
    let delimiter = delimiter(args)?;
    Ok(delimited::Options {
        delimiter,
        standard,
        decimal,
        header,
        skip,
        types,
        every_type,
        totals,
        encoding,
        is_sheet: false,
    })
}

fn column_type(value: &Value) -> Result<Type> {
    match value.as_text().map_or(value.to_dtype().ok(), DType::from_name) {
        _ if value.as_text() == Some("text") => Ok(Type::Text),
        Some(dtype) if !dtype.is_complex() => Ok(Type::Number(dtype)),
        _ => {
            bail!("a column's type is a real dtype or \"text\", not {}", value.as_text().map_or(value.describe(), quote);
            "write types={{zip: \"text\", n: f32}}, or types=f64 for every column")
        }
    }
}

fn delimiter(args: &Args) -> Result<Option<Delimiter>> {
    let Some(text) = args.optional("delimiter", Args::text)? else { return Ok(None) };
    match *text.as_bytes() {
        [b' '] => Ok(Some(Delimiter::Spaces)),
        [byte] if byte == b'\t' || (byte.is_ascii_punctuation() && !b"\"#.+-".contains(&byte)) => {
            Ok(Some(Delimiter::Byte(byte)))
        }
        _ => bail!("{} cannot be a delimiter", quote(text);
            "pass one character, such as \",\", \";\", \"|\" or \"\\t\", or \" \" for runs of spaces"),
    }
}
