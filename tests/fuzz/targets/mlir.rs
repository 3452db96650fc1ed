//! MLIR text: parsed, checked, and run if it has a `@main` without parameters.
#![no_main]

use std::hash::{DefaultHasher, Hash, Hasher};

const NUMBERS: &str =
    "0 1 2 3 5 64 65 1000 2147483647 4294967296 4611686018427387904 9223372036854775807 -1 -2 -9223372036854775807";
const ELEMENTS: &str = "i1 i32 i64 ui32 ui64 f32 f64 index complex<f64>";

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    sumac_fuzz::check_file("mlir", bytes, |session, path| session.run_file(path, &mut |_| {}).map(drop));
});

// Changed bytes seldom get past the parser, so most mutations exchange whole words.
libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, limit: usize, seed: u32| {
    let text = str::from_utf8(&data[..size]).ok().filter(|_| !seed.is_multiple_of(4));
    match text.and_then(|text| exchange(text, seed)).filter(|text| text.len() <= limit) {
        Some(text) => {
            data[..text.len()].copy_from_slice(text.as_bytes());
            text.len()
        }
        None => libfuzzer_sys::fuzzer_mutate(data, size, limit),
    }
});

/// Replaces a word by another of its kind: in one place, or everywhere, which keeps types in agreement.
fn exchange(text: &str, seed: u32) -> Option<String> {
    let mut hasher = DefaultHasher::new();
    let mut below = |count: usize| {
        seed.hash(&mut hasher);
        hasher.finish() as usize % count.max(1)
    };
    let mut words = words(text);
    let kind = below(4);
    let places: Vec<usize> = (0..words.len()).filter(|&at| kind_of(words[at]) == Some(kind)).collect();
    let place = *places.get(below(places.len()))?;
    let others: Vec<&str> = match kind {
        0 => NUMBERS.split(' ').collect(),
        1 => ELEMENTS.split(' ').collect(),
        _ => places.iter().map(|&at| words[at]).collect(),
    };
    let (old, new, everywhere) = (words[place], others[below(others.len())], below(2) == 0);
    for (at, word) in words.iter_mut().enumerate() {
        if at == place || (everywhere && *word == old) {
            *word = new;
        }
    }
    Some(words.concat())
}

/// Numbers, element types, values and ops, in that order.
fn kind_of(word: &str) -> Option<usize> {
    let is_element = ELEMENTS.split(' ').any(|element| element == word);
    [word.parse::<u64>().is_ok(), is_element, word.starts_with('%'), word.contains('.')].iter().position(|&is| is)
}

/// The text in pieces. A shape such as `2x3xf32` falls apart into its lengths and its element type.
fn words(mut text: &str) -> Vec<&str> {
    let mut words = Vec::new();
    while let Some(first) = text.chars().next() {
        let end = match first {
            '0'..='9' => text.find(|c: char| !c.is_ascii_digit()),
            'x' => Some(1),
            _ => text.find(|c: char| !c.is_ascii_alphanumeric() && !"%._".contains(c)),
        };
        let (word, rest) = text.split_at(end.unwrap_or(text.len()).max(first.len_utf8()));
        words.push(word);
        text = rest;
    }
    words
}
