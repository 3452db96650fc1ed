//! Parquet, whose pages are unpacked by us and decoded by the `parquet` crate.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| sumac_fuzz::check_file("parquet", bytes, sumac_fuzz::load));
