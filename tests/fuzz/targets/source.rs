//! Sumac source, as the parser and the editors see it. It is never run, since a program can write files.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = String::from_utf8_lossy(bytes);
    let _ = sumac_syntax::completeness(&text);
    for token in sumac_syntax::tokenize(&text) {
        assert!(text.get(token.range).is_some(), "a token splits a character");
    }
    let is_wrong = sumac_syntax::parse(&text).is_err();
    sumac_fuzz::check(|session| {
        let cursor = text.floor_char_boundary(text.len() * 3 / 4);
        let _ = (session.signature_hint(&text, cursor), session.inspect(&text, cursor));
        assert!(text.get(session.complete(&text, cursor).range).is_some(), "a completion splits a character");
        // This only reports the syntax error, which puts its marks to the test.
        if is_wrong { session.evaluate(&text).map(drop) } else { Ok(()) }
    });
});
