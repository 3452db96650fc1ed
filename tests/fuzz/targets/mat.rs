//! MAT-files of every version.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| sumac_fuzz::check_file("mat", bytes, sumac_fuzz::load));
