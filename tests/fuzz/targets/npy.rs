//! NumPy's arrays.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| sumac_fuzz::check_file("npy", bytes, sumac_fuzz::load));
