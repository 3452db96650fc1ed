//! Delimited text, in any encoding.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| sumac_fuzz::check_file("csv", bytes, sumac_fuzz::load));
