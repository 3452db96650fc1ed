//! Takes apart the ways in which a date is written.

use jiff::civil::DateTime;

use crate::Moment;

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const WEEKDAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

/// The numbers of a date, not yet checked against the calendar.
pub(crate) struct Spelling {
    year: i16,
    /// The month and the day, unless `is_ordered` is false: they then stand as they were written.
    pair: [i8; 2],
    is_ordered: bool,
    clock: Option<Clock>,
}

#[derive(Clone, Copy, Default)]
struct Clock {
    parts: [i8; 3],
    nanoseconds: i32,
    offset: Option<i32>,
}

#[derive(Clone, Copy)]
enum Field {
    /// A number, and how many digits it has.
    Number(i32, usize),
    Month(i8),
}

struct Cursor<'a>(&'a str);

impl<'a> Cursor<'a> {
    fn run(&mut self, belongs: fn(&u8) -> bool) -> &'a str {
        let (run, rest) = self.0.split_at(self.0.bytes().take_while(belongs).count());
        self.0 = rest;
        run
    }

    fn eat(&mut self, prefixes: &[&str]) -> bool {
        let starts =
            |prefix: &&&str| self.0.get(..prefix.len()).is_some_and(|start| start.eq_ignore_ascii_case(prefix));
        prefixes.iter().find(starts).map(|prefix| self.0 = &self.0[prefix.len()..]).is_some()
    }

    fn two_digits(&mut self) -> Option<i8> {
        let digits = self.0.get(..2).filter(|digits| digits.bytes().all(|byte| byte.is_ascii_digit()))?;
        self.0 = &self.0[2..];
        digits.parse().ok()
    }

    /// What follows the hour: `:05:09.25 pm +01:00`, or in ISO's compact form, `0509`.
    fn clock(&mut self, hour: i8) -> Option<Clock> {
        let mut clock = Clock { parts: [hour, 0, 0], ..Clock::default() };
        let mut has_seconds = false;
        for part in &mut clock.parts[1..] {
            has_seconds = self.eat(&[":"]) || self.0.starts_with(|c: char| c.is_ascii_digit());
            if has_seconds {
                *part = self.two_digits()?;
            }
        }
        if self.0.as_bytes().get(1).is_some_and(u8::is_ascii_digit) && self.eat(&[".", ","]) {
            // `10:30.5` may be minutes and seconds, or have a fraction of a minute.
            has_seconds.then_some(())?;
            let digits = self.run(u8::is_ascii_digit).bytes().chain(std::iter::repeat(b'0'));
            clock.nanoseconds = digits.take(9).fold(0, |sum, digit| 10 * sum + i32::from(digit - b'0'));
        }
        self.0 = self.0.trim_start();
        for (spellings, start) in [(["am", "a.m."], 0), (["pm", "p.m."], 12)] {
            if self.eat(&spellings) {
                clock.parts[0] = (1..=12).contains(&hour).then_some(hour % 12 + start)?;
            }
        }
        self.0 = self.0.trim_start();
        clock.offset = self.eat(&["z", "utc", "gmt"]).then_some(0);
        let sign = if self.0.starts_with('-') { -1 } else { 1 };
        if self.eat(&["+", "-"]) {
            let hours = self.two_digits().filter(|&hours| hours < 24)?;
            let minutes = if self.eat(&[":"]) { self.two_digits()? } else { self.two_digits().unwrap_or(0) };
            clock.offset = Some((minutes < 60).then_some(sign * (3600 * i32::from(hours) + 60 * i32::from(minutes)))?);
        }
        Some(clock)
    }
}

/// The position of the name that `word` is, or begins with at least three letters of.
fn position(names: &[&str], word: &str) -> Option<usize> {
    let starts = |name: &&str| name.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word));
    names.iter().position(starts).filter(|_| word.len() >= 3)
}

impl Spelling {
    pub fn of(text: &str) -> Option<Spelling> {
        use Field::{Month, Number};
        let (mut cursor, mut clock) = (Cursor(text), None);
        let (mut fields, mut count) = ([Month(0); 3], 0);
        while !cursor.0.is_empty() {
            let digits = cursor.run(u8::is_ascii_digit);
            let word = if digits.is_empty() { cursor.run(u8::is_ascii_alphabetic) } else { "" };
            let field = if word.eq_ignore_ascii_case("t") && clock.is_none() {
                let hour = cursor.two_digits()?;
                clock = Some(cursor.clock(hour)?);
                None
            } else if cursor.0.starts_with(':') && clock.is_none() {
                clock = Some(cursor.clock(digits.parse().ok()?)?);
                None
            } else if !digits.is_empty() {
                cursor.eat(&["st", "nd", "rd", "th"]);
                Some(Number(digits.parse().ok()?, digits.len()))
            } else if let Some(month) = position(&MONTHS, word) {
                Some(Month(month as i8 + 1))
            } else if position(&WEEKDAYS, word).is_some() || ["of", "at"].contains(&word) {
                None
            } else {
                (word.is_empty() && count + usize::from(text.starts_with(char::is_alphabetic)) > 0).then_some(())?;
                cursor.eat(&[" ", "-", "/", ".", ",", "\u{a0}", "年", "月", "日", "년", "월", "일"]).then_some(None)?
            };
            if let Some(field) = field {
                *fields.get_mut(count)? = field;
                count += 1;
            }
        }
        let (year, month, day, is_ordered) = match fields[..count] {
            [Number(all, 8)] => (all / 10000, all / 100 % 100, all % 100, true),
            [Number(year, 4), Number(month, 1..=2), Number(day, 1..=2)] => (year, month, day, true),
            [Number(first, 1..=2), Number(second, 1..=2), Number(year, 4)] => (year, first, second, false),
            [Number(year, 4), Month(month), Number(day, 1..=2)]
            | [Number(day, 1..=2), Month(month), Number(year, 4)]
            | [Month(month), Number(day, 1..=2), Number(year, 4)] => (year, month.into(), day, true),
            [Number(year, 4), Month(month)] | [Month(month), Number(year, 4)] => (year, month.into(), 1, true),
            // With a dot it is more likely a decimal number.
            [Number(year, 4), Number(month, 2)] if !text.contains('.') => (year, month, 1, true),
            _ => return None,
        };
        Some(Spelling { year: year as i16, pair: [month as i8, day as i8], is_ordered, clock })
    }

    /// Whether the day comes before the month, if only one of the two numbers can be a month.
    pub fn proves_day_first(&self) -> Option<bool> {
        let [first, second] = self.pair.map(|number| number > 12);
        (!self.is_ordered && first != second).then_some(first)
    }

    /// `None` if the order matters and is not known.
    pub fn moment(&self, day_first: Option<bool>) -> Option<Result<Moment, jiff::Error>> {
        let [first, second] = self.pair;
        let is_swapped = !self.is_ordered && first != second && first.min(second) <= 12 && day_first?;
        let (month, day) = if is_swapped { (second, first) } else { (first, second) };
        let Clock { parts: [hour, minute, second], nanoseconds, offset } = self.clock.unwrap_or_default();
        let civil = DateTime::new(self.year, month, day, hour, minute, second, nanoseconds);
        Some(civil.map(|civil| Moment { civil, has_time: self.clock.is_some(), offset }))
    }
}

#[cfg(test)]
mod tests {
    fn read(texts: &[&str]) -> String {
        let shown = |moment: Option<crate::Moment>| moment.map(|moment| moment.to_string()).unwrap_or_default();
        crate::read_all(texts)
            .map_or_else(|error| error.to_string(), |all| all.into_iter().map(shown).collect::<Vec<_>>().join(" "))
    }

    #[test]
    fn unambiguous_spellings_are_read() {
        for text in
            ["2024-03-14", "2024/3/14", "20240314", "14.03.2024", "3/14/2024", "14-Mar-2024", " March 14th, 2024"]
        {
            assert_eq!(read(&[text]), "2024-03-14", "{text}");
        }
        for (text, expected) in [
            ("2024-03", "2024-03-01"),
            ("2024年3月4日 9:05", "2024-03-04T09:05:00"),
            ("Sept. 2024", "2024-09-01"),
            ("2024-03-04 09:05", "2024-03-04T09:05:00"),
            ("20240304T090501Z", "2024-03-04T09:05:01+00:00"),
            ("2024-03-04T09:05:01.25-0330", "2024-03-04T09:05:01.25-03:30"),
            ("Thu, 14 Mar 2024 23:00:00 GMT", "2024-03-14T23:00:00+00:00"),
            ("Thu Mar 14 23:00:00 2024", "2024-03-14T23:00:00"),
            ("3/3/2024 12:30 AM", "2024-03-03T00:30:00"),
        ] {
            assert_eq!(read(&[text]), expected);
        }
        assert_eq!(read(&["03/04/2024", "", "31/12/2023"]), "2024-04-03  2023-12-31");
    }

    #[test]
    fn the_rest_is_refused() {
        for text in
            ["3/4/24", "2024", "2024.03", "-2024-03-04", "soon", "2024-03-04 10:00 EST", "2024-03-04 13:00 pm", "é"]
        {
            assert!(read(&[text]).starts_with("cannot read"), "{text}");
        }
        assert!(read(&["03/04/2024"]).contains("needs a format"));
        assert!(read(&["13/04/2024", "04/13/2024"]).contains("no one format"));
        assert!(read(&["2023-02-29"]).contains("not a valid date"));
    }
}
