//! Dates and times as people write them: reading them from text, and writing them as ISO 8601.
//!
//! [`read_all`] takes any unambiguous spelling. A time without an offset counts as UTC.

mod spelling;

use std::fmt;

pub use jiff;
use jiff::SignedDuration;
use jiff::civil::{DateTime, date};
use jiff::fmt::strtime::BrokenDownTime;
use sumac_array::{Error, Result, bail, error, interrupt};

use crate::spelling::Spelling;

const EPOCH: DateTime = date(1970, 1, 1).at(0, 0, 0, 0);

/// A date, perhaps with a time of day and an offset from UTC.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Moment {
    /// As the clock on the wall showed it.
    pub civil: DateTime,
    pub has_time: bool,
    /// In seconds east of Greenwich.
    pub offset: Option<i32>,
}

impl Moment {
    /// Seconds since 1970 began in UTC.
    pub fn seconds(&self) -> f64 {
        let since = self.civil.duration_since(EPOCH);
        (since.as_secs() - i64::from(self.offset.unwrap_or(0))) as f64 + f64::from(since.subsec_nanos()) / 1e9
    }

    /// The inverse of [`Moment::seconds`], to the microsecond, which is as fine as an `f64` holds today's times.
    pub fn from_seconds(seconds: f64) -> Result<Moment> {
        let (whole, micros) = (seconds.floor(), ((seconds - seconds.floor()) * 1e6).round());
        let since = (whole.abs() < 1e12).then(|| SignedDuration::from_micros(whole as i64 * 1_000_000 + micros as i64));
        match since.and_then(|since| EPOCH.checked_add(since).ok()).filter(|civil| civil.year() >= 0) {
            Some(civil) => Ok(Moment { civil, has_time: true, offset: None }),
            None => bail!("{seconds:e} seconds from 1970 is outside the years 0 to 9999";
                "divide milliseconds by 1e3, and nanoseconds by 1e9"),
        }
    }

    /// The same instant, with any offset made zero.
    pub fn in_utc(&self) -> Result<Moment> {
        let Some(offset) = self.offset else { return Ok(*self) };
        let civil = self.civil.checked_sub(SignedDuration::from_secs(offset.into()));
        Ok(Moment { civil: civil.map_err(|fault| error!("{fault}"))?, offset: Some(0), ..*self })
    }
}

/// ISO 8601.
impl fmt::Display for Moment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.has_time { write!(f, "{}", self.civil) } else { write!(f, "{}", self.civil.date()) }?;
        let Some(offset) = self.offset else { return Ok(()) };
        write!(f, "{}{:02}:{:02}", if offset < 0 { '-' } else { '+' }, offset.abs() / 3600, offset.abs() / 60 % 60)
    }
}

/// Reads dates in any unambiguous spelling. A missing date, such as blank text or `NA`, gives `None`.
///
/// `03/04/2024` is refused, unless another of the texts, such as `31/12/2023`, shows which number is the day.
pub fn read_all<T: AsRef<str>>(texts: &[T]) -> Result<Vec<Option<Moment>>> {
    let mut spellings = Vec::with_capacity(texts.len());
    // A text that can only have its day first, and one that can only have its month first.
    let mut proofs = [None, None];
    for text in texts.iter().map(|text| text.as_ref().trim()) {
        interrupt::check()?;
        let unknown = || error!("cannot read {} as a date", quoted(text); "{}", by_format(text));
        let spelling = (!is_missing(text)).then(|| Spelling::of(text).ok_or_else(unknown)).transpose()?;
        if let Some(day_first) = spelling.as_ref().and_then(Spelling::proves_day_first) {
            proofs[usize::from(!day_first)].get_or_insert(text);
        }
        spellings.push(spelling);
    }
    let day_first = match proofs {
        [Some(day), Some(month)] => {
            bail!("these dates have no one format: {} has its day first, and {} its month", quoted(day), quoted(month))
        }
        [None, None] => None,
        [day, _] => Some(day.is_some()),
    };
    let resolve = |(spelling, text): (Option<Spelling>, &T)| {
        let Some(spelling) = spelling else { return Ok(None) };
        match spelling.moment(day_first) {
            Some(moment) => moment.map(Some).map_err(|fault| invalid(text.as_ref(), &fault)),
            None => {
                bail!("{} could have its day or its month first, so it needs a format", quoted(text.as_ref()); "{}", by_format(text.as_ref().trim()))
            }
        }
    };
    spellings.into_iter().zip(texts).map(resolve).collect()
}

/// The format of a date in numbers that starts with its day, with the text's own separators.
fn day_first_format(text: &str) -> String {
    let is_half_day = text.ends_with(['m', 'M']);
    let mut fields = ["%d", "%m", "%Y", if is_half_day { "%I" } else { "%H" }, "%M", "%S"].into_iter();
    let mut format = String::new();
    for run in text.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()) {
        let written = String::from_utf8_lossy(run);
        let has_minutes = format.contains("%M");
        match run {
            [b'0'..=b'9', ..] if format.ends_with("%S.") => format += "%f",
            [b'0'..=b'9', ..] => {
                format += fields.next().map_or("", |field| if field == "%Y" && run.len() == 2 { "%y" } else { field })
            }
            [gap @ .., b'+' | b'-' | b'Z'] if has_minutes => return format + &written[..gap.len()] + "%z",
            [gap @ .., b'a' | b'A' | b'p' | b'P', b'm' | b'M'] => return format + &written[..gap.len()] + "%p",
            _ => format += &written,
        }
    }
    format
}

fn is_missing(text: &str) -> bool {
    ["", "NA", "N/A", "#N/A", "NaN", "NaT", "null"].iter().any(|word| word.eq_ignore_ascii_case(text))
}

fn by_format(text: &str) -> String {
    let numbers: Vec<&str> = text.splitn(4, |character: char| !character.is_ascii_digit()).take(3).collect();
    let is_numeric = matches!(numbers[..], [day, month, year] if [day, month].iter().all(|part| matches!(part.len(), 1 | 2)) && !year.is_empty());
    let format = day_first_format(if is_numeric { text } else { "31/12/2024" });
    format!("write `date(text, {format:?})`, or with another format of `strptime`")
}

/// Reads a date by a format of C's `strptime`. A day or month that the format lacks is the first.
pub fn read_with(text: &str, format: &str) -> Result<Option<Moment>> {
    if is_missing(text.trim()) {
        return Ok(None);
    }
    let mismatch = |fault| error!("{} does not fit the format {}: {fault}", quoted(text), quoted(format));
    // As in C, `%z` takes `+01:00` and `Z` too.
    let otherwise = |fault| {
        let spelled = text.trim().strip_suffix('Z').map_or(text.trim().to_owned(), |rest| format!("{rest}+00:00"));
        BrokenDownTime::parse(format.replace("%z", "%:z"), spelled).map_err(|_| mismatch(fault))
    };
    let mut parts = BrokenDownTime::parse(format, text.trim()).or_else(otherwise)?;
    if parts.year().is_some_and(|year| year < 1000 && !text.contains(&format!("{year:04}"))) {
        bail!("the year of {} lacks the four digits of `%Y`", quoted(text); "a year of two digits is `%y`");
    }
    if let Some(instant) = parts.timestamp() {
        return Moment::from_seconds(instant.as_duration().as_secs_f64()).map(Some);
    }
    let weeks = [parts.iso_week(), parts.sunday_based_week(), parts.monday_based_week()];
    if parts.day().is_none() && parts.day_of_year().is_none() && weeks.iter().all(Option::is_none) {
        parts.set_day(Some(1)).and_then(|()| parts.set_month(parts.month().or(Some(1)))).map_err(mismatch)?;
    }
    let civil = parts.to_datetime().map_err(|fault| invalid(text, &fault))?;
    Ok(Some(Moment { civil, has_time: parts.hour().is_some(), offset: parts.offset().map(|offset| offset.seconds()) }))
}

fn invalid(text: &str, fault: &jiff::Error) -> Error {
    error!("{} is not a valid date: {fault}", quoted(text))
}

fn quoted(text: &str) -> String {
    format!("{:?}", text.chars().take(60).collect::<String>())
}
