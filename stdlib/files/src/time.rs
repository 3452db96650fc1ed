//! Spells the counts in which files store dates and times as ISO 8601 text, which sorts as they do.

use std::fmt::Write;

use sumac_array::{Result, error, interrupt, memory};
use sumac_calendar::Moment;
use sumac_calendar::jiff::{SignedDuration, civil};
use sumac_runtime::Text;

/// In nanoseconds.
pub(crate) const SECOND: i64 = 1_000_000_000;
pub(crate) const DAY: i64 = 86_400 * SECOND;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Spelling {
    Date,
    /// A date and a time of day, in no zone.
    Local,
    Utc,
    /// A time of day alone.
    Clock,
}

impl Spelling {
    /// Spells nanoseconds since 1970 as `date` would. A missing time is empty text.
    pub fn column(self, times: impl ExactSizeIterator<Item = Option<i128>>) -> Result<Vec<Text>> {
        memory::check(times.len().saturating_mul(96))?;
        let mut last = (None, Text::default());
        let spell = |time: Option<i128>| {
            if time != last.0 {
                interrupt::check()?;
                last = (time, time.map(|time| self.spell(time)).transpose()?.unwrap_or_default().into());
            }
            Ok(last.1.clone())
        };
        times.map(spell).collect()
    }

    pub fn spell(self, time: i128) -> Result<String> {
        let since = SignedDuration::try_from_nanos_i128(time);
        let civil = since.and_then(|since| civil::date(1970, 1, 1).at(0, 0, 0, 0).checked_add(since).ok());
        let civil = civil.ok_or_else(|| error!("it holds a time outside the years -9999 to 9999"))?;
        let moment = Moment { civil, has_time: self != Spelling::Date, offset: (self == Spelling::Utc).then_some(0) };
        let mut text = String::with_capacity(24);
        _ = if self == Spelling::Clock { write!(text, "{}", civil.time()) } else { write!(text, "{moment}") };
        Ok(text)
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
