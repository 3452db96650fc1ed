//! MLIR text: parsed, checked, and run if it has a `@main` without parameters.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    sumac_fuzz::check_file("mlir", bytes, |session, path| session.run_file(path, &mut |_| {}).map(drop));
});
