//! Turns a file's bytes into text.

use std::borrow::Cow;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8, WINDOWS_1252};
use sumac_array::{Error, Result, bail, error, memory};

use crate::input::{Input, quote};

/// The detector reads a few megabytes a second, so it sees only this much past the ASCII at the start.
const DETECTED_BYTES: usize = 256 << 10;

/// A whole file as text.
pub(crate) fn read_all(input: &mut Input, label: Option<&str>) -> Result<String> {
    let bytes = input.contents()?;
    memory::check(bytes.len())?;
    Ok(decode(&bytes, label, &mut input.warnings)?.into_owned())
}

pub(crate) fn decode<'a>(bytes: &'a [u8], label: Option<&str>, warnings: &mut Vec<Error>) -> Result<Cow<'a, str>> {
    let name_it = "name the file's encoding, as in encoding=\"shift_jis\" or \"utf-16le\"";
    let named = label.map(|label| {
        Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(|| {
            error!("unknown encoding {}", quote(label);
                "the names are those that browsers know, such as \"utf-8\", \"windows-1252\", \"shift_jis\" and \"gbk\"")
        })
    });
    let encoding = match named.transpose()? {
        Some(encoding) => encoding,
        None if let Some(Cow::Borrowed(text)) = UTF_8.decode_without_bom_handling_and_without_replacement(bytes) => {
            return refuse_binary(bytes, text).map(|()| text.trim_start_matches('\u{feff}').into());
        }
        None => {
            let seen = &bytes[..bytes.len().min(Encoding::ascii_valid_up_to(bytes) + DETECTED_BYTES)];
            let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
            detector.feed(seen, seen.len() == bytes.len());
            // A table has too few letters to go by, so the detector is told to expect a Western language.
            detector.guess(Some(b"de"), Utf8Detection::Allow)
        }
    };
    memory::check(3 * bytes.len())?;
    // A byte-order mark overrules both the name and the guess.
    let (text, used, is_malformed) = encoding.decode(bytes);
    refuse_binary(bytes, &text)?;
    if is_malformed {
        let line = text.split('\u{fffd}').next().unwrap_or("").matches('\n').count() + 1;
        bail!("line {line} is not valid {} text", used.name(); "{name_it}");
    }
    if label.is_none() && used == encoding && used != WINDOWS_1252 {
        warnings.push(error!("it is not UTF-8, and was read as {}", used.name(); "if that garbles it, {name_it}"));
    }
    Ok(text)
}

fn refuse_binary(bytes: &[u8], text: &str) -> Result<()> {
    let hint = match bytes {
        [b'P', b'K', 3, 4, ..] => "it is a zip archive; for a workbook, pass format=\"xlsx\"",
        [0x1f, 0x8b, ..] => "it is compressed with gzip; put .gz at the end of its name",
        [0x93, b'N', b'U', b'M', ..] => "pass format=\"npy\"",
        _ if text.bytes().take(4096).any(|byte| byte == 0) => {
            "for UTF-16 with no byte-order mark, pass encoding=\"utf-16le\"; UTF-32 must be saved as UTF-8"
        }
        _ => return Ok(()),
    };
    Err(Error::new("it holds binary data, not text").with_hint(hint))
}
