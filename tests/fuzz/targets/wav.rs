//! WAV sound.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| sumac_fuzz::check_file("wav", bytes, sumac_fuzz::load));
