//! The formats, and how a file's name or `format=` chooses one.

use std::path::Path;

use sumac_array::{Result, bail};

use crate::input::quote;

#[derive(Clone, Copy, PartialEq, Debug)]
pub(crate) enum Format {
    Npy,
    Npz,
    Safetensors,
    Hdf5,
    Parquet,
    Csv,
    Tsv,
    /// Delimited text whose name says nothing of its delimiter.
    Text,
    Json,
    JsonLines,
    MatrixMarket,
    Mat,
    Xlsx,
    Mlir,
    Svg,
    Pdf,
    Png,
    Jpeg,
    Wav,
}

const NAMES: &[(&str, Format)] = &[
    ("npy", Format::Npy),
    ("npz", Format::Npz),
    ("safetensors", Format::Safetensors),
    ("h5", Format::Hdf5),
    ("hdf5", Format::Hdf5),
    ("parquet", Format::Parquet),
    ("csv", Format::Csv),
    ("tsv", Format::Tsv),
    ("txt", Format::Text),
    ("dat", Format::Text),
    ("json", Format::Json),
    ("jsonl", Format::JsonLines),
    ("ndjson", Format::JsonLines),
    ("mtx", Format::MatrixMarket),
    ("mat", Format::Mat),
    ("xlsx", Format::Xlsx),
    ("mlir", Format::Mlir),
    ("svg", Format::Svg),
    ("pdf", Format::Pdf),
    ("png", Format::Png),
    ("jpg", Format::Jpeg),
    ("jpeg", Format::Jpeg),
    ("wav", Format::Wav),
];

pub(crate) fn is_gzip(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gz"))
}

impl Format {
    pub fn choose(path: &Path, given: Option<&str>) -> Result<Format> {
        let unpacked = if is_gzip(path) { path.with_extension("") } else { path.to_owned() };
        let extension = unpacked.extension().map(|extension| extension.to_string_lossy());
        let name = given.or(extension.as_deref()).unwrap_or("").trim_start_matches('.').to_ascii_lowercase();
        if let Some(&(_, format)) = NAMES.iter().find(|(known, _)| *known == name) {
            return Ok(format);
        }
        let known = NAMES.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(" ");
        match name.as_str() {
            "" => bail!("the name has no extension to tell its format"; "pass format= with one of: {known}"),
            "xls" | "ods" => bail!("unknown format {}", quote(&name); "save the workbook as .xlsx or .csv"),
            "pkl" | "pickle" | "pt" | "pth" => {
                bail!("pickle files can run code, so they are never read or written"; "use .npz or .safetensors")
            }
            "sm" => bail!("a script is not data"; "run it with `import(path)`, or use read_text and write_text"),
            _ => bail!("unknown format {}", quote(&name); "pass format= with one of: {known}"),
        }
    }

    pub fn name(self) -> &'static str {
        NAMES.iter().find(|(_, format)| *format == self).map_or("", |(name, _)| name)
    }

    fn is_delimited(self) -> bool {
        matches!(self, Format::Csv | Format::Tsv | Format::Text)
    }

    /// Whether an option of `load` or `save` means anything for this format.
    pub fn takes(self, option: &str) -> bool {
        match option {
            "sheet" => self == Format::Xlsx,
            "dpi" => matches!(self, Format::Png | Format::Pdf),
            "compress" => matches!(self, Format::Npz | Format::Hdf5 | Format::Mat),
            "header" | "skip" | "decimal" | "types" | "totals" => self.is_delimited() || self == Format::Xlsx,
            "encoding" => {
                self.is_delimited()
                    || matches!(self, Format::Json | Format::JsonLines | Format::MatrixMarket | Format::Mlir)
            }
            _ => self.is_delimited(),
        }
    }
}
