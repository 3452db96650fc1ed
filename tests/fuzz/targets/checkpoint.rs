//! A safetensors file, with the outline of a checkpoint.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| sumac_fuzz::check_file("safetensors", bytes, sumac_fuzz::load));
