//! HDF5 files.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| sumac_fuzz::check_file("h5", bytes, sumac_fuzz::load));
