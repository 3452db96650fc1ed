//! Sumac's file formats, and the library functions that read and write them.

#![forbid(unsafe_code)]

mod checkpoint;
mod delimited;
mod elements;
mod encoding;
mod folders;
mod format;
mod functions;
mod hdf5;
mod image;
mod input;
mod json;
mod mat;
mod matrix_market;
mod npy;
mod npz;
mod output;
mod parquet;
mod safetensors;
mod sparse;
mod texts;
mod time;
mod wav;
mod xlsx;

use sumac_runtime::Family;

pub static FAMILIES: &[Family] = &[Family::new("Files", functions::DEFS), Family::new("Folders", folders::DEFS)];
