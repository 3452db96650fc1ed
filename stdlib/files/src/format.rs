//! The formats, and how a file's name or `format=` chooses one.

use std::path::Path;

use sumac_array::{Result, bail};

use crate::input::quote;

#[derive(Clone, Copy, PartialEq, Debug)]
pub(crate) enum Format {
    Npy,
    Npz,
    Safetensors,
    Csv,
    Tsv,
    /// Delimited text whose name says nothing of its delimiter.
    Text,
    Json,
    MatrixMarket,
    Mat,
    Xlsx,
    Mlir,
    Svg,
    Pdf,
    Png,
}

const NAMES: [(&str, Format); 15] = [
    ("npy", Format::Npy),
    ("npz", Format::Npz),
    ("safetensors", Format::Safetensors),
    ("csv", Format::Csv),
    ("tsv", Format::Tsv),
    ("txt", Format::Text),
    ("dat", Format::Text),
    ("json", Format::Json),
    ("mtx", Format::MatrixMarket),
    ("mat", Format::Mat),
    ("xlsx", Format::Xlsx),
    ("mlir", Format::Mlir),
    ("svg", Format::Svg),
    ("pdf", Format::Pdf),
    ("png", Format::Png),
];

impl Format {
    pub fn choose(path: &Path, given: Option<&str>) -> Result<Format> {
        let extension = path.extension().map(|extension| extension.to_string_lossy());
        let name = given.or(extension.as_deref()).unwrap_or("").trim_start_matches('.').to_ascii_lowercase();
        if let Some(&(_, format)) = NAMES.iter().find(|(known, _)| *known == name) {
            return Ok(format);
        }
        let known = NAMES.map(|(name, _)| name).join(" ");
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

    pub fn is_delimited(self) -> bool {
        matches!(self, Format::Csv | Format::Tsv | Format::Text)
    }

    /// Whether an option of `load` or `save` means anything for this format.
    pub fn takes(self, option: &str) -> bool {
        match option {
            "sheet" => self == Format::Xlsx,
            "dpi" => matches!(self, Format::Png | Format::Pdf),
            "compress" => self == Format::Npz,
            "header" | "skip" | "decimal" => self.is_delimited() || self == Format::Xlsx,
            "encoding" => self.is_delimited() || matches!(self, Format::Json | Format::MatrixMarket | Format::Mlir),
            _ => self.is_delimited(),
        }
    }
}
