//! Spells the counts in which files store dates and times as ISO 8601 text, which sorts as they do.

use sumac_array::{Result, bail, interrupt, memory};
use sumac_calendar::jiff::{SignedDuration, civil};
use sumac_runtime::{Text, TextBatch};

use crate::texts::Texts;

/// In nanoseconds.
pub(crate) const SECOND: i64 = 1_000_000_000;
pub(crate) const DAY: i64 = 86_400 * SECOND;
/// NumPy's `NaT`, which is spelt as empty text.
pub(crate) const MISSING: i64 = i64::MIN;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Spelling {
    Date,
    /// A date and a time of day, in no zone.
    Local,
    Utc,
    /// A time of day alone.
    Clock,
}

/// Gathers counts of ticks since 1970 as a column of the text that `date` would give.
pub(crate) struct Times {
    pub texts: Texts,
    /// In nanoseconds. It divides a day, or is a number of days.
    tick: i64,
    each_day: i64,
    speller: Speller,
}

/// Fills in one pattern again and again, which is many times quicker than formatting.
struct Speller {
    spelling: Spelling,
    /// The day whose date is in the text.
    day: Option<i64>,
    text: [u8; 38],
}

const PATTERN: [u8; 38] = *b"-000000-00-00T00:00:00.000000000+00:00";

impl Times {
    pub fn new(spelling: Spelling, tick: i64, rows: usize) -> Times {
        let speller = Speller { spelling, day: None, text: PATTERN };
        // Dates recur, but times seldom do unless they are next to each other.
        let texts = if spelling == Spelling::Date { Texts::with_capacity(rows) } else { Texts::remembering(1, rows) };
        Times { texts, tick, each_day: DAY / tick, speller }
    }

    pub fn column(mut self, ticks: &[i64]) -> Result<Vec<Text>> {
        for batch in ticks.chunks(1 << 16) {
            interrupt::check().and_then(|()| memory::watch())?;
            if !batch.iter().all(|&ticks| self.push(ticks)) {
                bail!("it holds a time outside the years -9999 to 9999");
            }
        }
        Ok(TextBatch::join(vec![self.texts.batch]))
    }

    /// False if the time is outside the years -9999 to 9999.
    #[inline]
    pub fn push(&mut self, ticks: i64) -> bool {
        let Times { tick, each_day, .. } = *self;
        self.texts.push_keyed(ticks as u64, || match each_day {
            _ if ticks == MISSING => Some(b""),
            0 | 1 => self.speller.spell(ticks.checked_mul(tick / DAY)?, 0),
            _ => self.speller.spell(ticks.div_euclid(each_day), ticks.rem_euclid(each_day) * tick),
        })
    }

    /// As [`Times::push`], for a time that is too precise for one count.
    pub fn push_parts(&mut self, days: i64, nanoseconds: i64) -> bool {
        let text = self.speller.spell(days + nanoseconds.div_euclid(DAY), nanoseconds.rem_euclid(DAY));
        text.and_then(|text| self.texts.batch.push_bytes(text)).is_some()
    }
}

impl Speller {
    #[inline(always)]
    fn spell(&mut self, day: i64, nanoseconds: i64) -> Option<&[u8]> {
        let text = &mut self.text;
        if self.day != Some(day) {
            let date = civil::date(1970, 1, 1).checked_add(SignedDuration::from_secs(day.checked_mul(86_400)?)).ok()?;
            let year = u32::from(date.year().unsigned_abs());
            put_pairs(text, [(3, year / 100), (5, year % 100), (8, date.month() as u32), (11, date.day() as u32)]);
            (text[0], self.day) = (if date.year() < 0 { b'-' } else { b'+' }, Some(day));
        }
        // A year before 0 has a sign and six digits.
        let start = if text[0] == b'-' { 0 } else { 3 };
        if self.spelling == Spelling::Date {
            return Some(&text[start..13]);
        }
        let (seconds, fraction) = ((nanoseconds / SECOND) as u32, (nanoseconds % SECOND) as u32);
        put_pairs(text, [(14, seconds / 3600), (17, seconds / 60 % 60), (20, seconds % 60)]);
        let mut end = 22;
        if fraction > 0 {
            put_pairs(
                text,
                [(22, 100_000_000), (24, 1_000_000), (26, 10_000), (28, 100), (30, 1)]
                    .map(|(at, unit)| (at, fraction / unit % 100)),
            );
            text[22] = b'.';
            end = text[..32].iter().rposition(|&digit| digit != b'0')? + 1;
        }
        if self.spelling == Spelling::Utc {
            text[end..end + 6].copy_from_slice(b"+00:00");
            end += 6;
        }
        Some(&text[if self.spelling == Spelling::Clock { 14 } else { start }..end])
    }
}

/// Writes two digits at each position.
#[inline(always)]
fn put_pairs<const N: usize>(text: &mut [u8; 38], pairs: [(usize, u32); N]) {
    for (at, number) in pairs {
        text[at..at + 2].copy_from_slice(&[b'0' + (number / 10) as u8, b'0' + (number % 10) as u8]);
    }
}

/// A time of day or a duration, whose hours may pass 23.
pub(crate) fn clock(nanoseconds: i128, decimals: u32) -> String {
    let (seconds, fraction) = ((nanoseconds / i128::from(SECOND)) as i64, (nanoseconds % i128::from(SECOND)) as i64);
    let whole = format!("{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
    match decimals as usize {
        0 => whole,
        width => format!("{whole}.{:0width$}", fraction / 10i64.pow(9 - decimals)),
    }
}
