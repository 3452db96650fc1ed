//! JSON, whose bare NaN and long integers are found by us.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| sumac_fuzz::check_file("json", bytes, sumac_fuzz::load));
