//! Dates, which are ISO 8601 text, and their parts. Blank text is a missing date.

use sumac_array::{Array, Error, Result, bail, error, interrupt, memory};
use sumac_calendar::jiff::civil::{DateTime, Time};
use sumac_calendar::{Moment, read_all, read_with};
use sumac_runtime::{Args, Def, Host, Text, Value};

use crate::{items, numbers_like, texts_like, texts_of};

pub(crate) const DEFS: &[Def] = &[
    Def::native(
        "date(text, format=none)",
        "ISO text, which sorts and compares by time, from a date as it was written or from seconds since 1970. `format` \
         is one of C's `strptime`. Without it, any unambiguous spelling is read, and `03/04/2024` only if another element \
         shows which number is the day. A time with an offset is converted to UTC. Blank text and NaN give `\"\"`.",
        |host, a| date(host, a),
    )
    .not_exportable()
    .examples(&[
        ("date(\"4 March 2024\")", "2024-03-04"),
        ("date(\"03/04/24 17:30\", \"%d/%m/%y %H:%M\")", "2024-04-03T17:30:00"),
        ("date(timestamp(\"2024-02-28\") + 2 * 86400)", "2024-03-01"),
    ]),
    Def::native("timestamp(date)", "Seconds since 1970 began. A time without an offset counts as UTC.", |_, a| {
        let texts = texts_of(a, 0)?;
        numbers_like(&texts, read_all(items(&texts))?.iter().map(|moment| moment.map_or(f64::NAN, |moment| moment.seconds())))
    })
    .examples(&[("timestamp(\"1970-01-02T01:00+01:00\")", "86400.0")]),
    Def::native(
        "year(date)",
        "The year. Like the other parts of a date, it is as written, whatever the offset, and it is an integer unless a \
         date is missing, which gives NaN.",
        |_, a| part(a, |civil| civil.year().into()),
    )
    .examples(&[("year([\"2023-12-31\", \"2024-01-01\"])", "[2023, 2024]")]),
    Def::native("month(date)", "The month, from 1 to 12.", |_, a| part(a, |civil| civil.month().into()))
        .examples(&[("month(\"2024-03-04\")", "3")]),
    Def::native("day(date)", "The day of the month, from 1.", |_, a| part(a, |civil| civil.day().into()))
        .examples(&[("day(\"2024-03-04\")", "4")]),
    Def::native("weekday(date)", "The day of the week, from 0 for Monday to 6 for Sunday.", |_, a| {
        part(a, |civil| civil.weekday().to_monday_zero_offset().into())
    })
    .examples(&[("weekday(\"2024-03-04\")", "0")]),
    Def::native("hour(date)", "The hour, from 0 to 23.", |_, a| part(a, |civil| civil.hour().into()))
        .examples(&[("hour(\"2024-03-04T17:30:00+02:00\")", "17")]),
    Def::native("minute(date)", "The minute, from 0 to 59.", |_, a| part(a, |civil| civil.minute().into()))
        .examples(&[("minute(\"2024-03-04T17:30:00+02:00\")", "30")]),
];

fn part(a: &Args, of: fn(DateTime) -> i64) -> Result<Value> {
    let texts = texts_of(a, 0)?;
    let parts: Vec<Option<i64>> =
        read_all(items(&texts))?.iter().map(|moment| moment.map(|moment| of(moment.civil))).collect();
    match parts.contains(&None) {
        true => numbers_like(&texts, parts.iter().map(|part| part.map_or(f64::NAN, |part| part as f64))),
        false => numbers_like(&texts, parts.into_iter().flatten()),
    }
}

fn date(host: &mut dyn Host, a: &Args) -> Result<Value> {
    let format = a.optional("format", Args::text)?;
    let (given, moments) = if a.value(0).is_numeric() {
        (a.value(0).clone(), of_numbers(host, a, format)?)
    } else {
        let texts = texts_of(a, 0)?;
        let moments = match format {
            Some(format) => {
                items(&texts).iter().map(|text| interrupt::check().and_then(|()| read_with(text, format))).collect()
            }
            None => read_all(items(&texts)),
        };
        (texts, moments?)
    };
    // One spelling for all, so that equal times are equal text.
    let is_timed =
        |moment: &Moment| if given.is_numeric() { moment.civil.time() != Time::midnight() } else { moment.has_time };
    let has_time = moments.iter().flatten().any(is_timed);
    let offset = moments.iter().flatten().find_map(|moment| moment.offset).map(|_| 0);
    let spelled = |moment: &Option<Moment>| match moment {
        Some(moment) => {
            Ok(Moment { has_time: has_time || offset.is_some(), offset, ..moment.in_utc()? }.to_string().into())
        }
        None => Ok(Text::default()),
    };
    texts_like(&given, moments.iter().map(spelled))
}

/// Numbers are seconds, unless they have a format, as `20240304` may.
fn of_numbers(host: &mut dyn Host, a: &Args, format: Option<&str>) -> Result<Vec<Option<Moment>>> {
    let numbers = a.array(0)?;
    if numbers.dtype().is_bool() || numbers.dtype().is_complex() {
        bail!("`date` takes text or seconds, not {}", a.value(0).describe());
    }
    memory::check(numbers.size().saturating_mul(100))?;
    if let Some(warning) = format.is_none().then(|| unlike_seconds(&numbers)).flatten() {
        host.warn(warning);
    }
    let moment = |number: f64| match format {
        _ if number.is_nan() => Ok(None),
        Some(format) => read_with(&number.to_string(), format),
        None => Moment::from_seconds(number).map(Some),
    };
    numbers.scalars().map(|number| interrupt::check().and_then(|()| moment(number.to_f64()))).collect()
}

/// Numbers that as seconds all fall on a few days of 1970, and that other programs write for dates of our time.
fn unlike_seconds(numbers: &Array) -> Option<Error> {
    let known = || numbers.scalars().map(|number| number.to_f64()).filter(|number| !number.is_nan());
    let first = known().next()?;
    let is_digits = |n: f64| (19e6..21e6).contains(&n) && read_with(&n.to_string(), "%Y%m%d").is_ok();
    let (kind, fix) = if known().all(|n| (25_569.0..55_000.0).contains(&n)) {
        ("a spreadsheet's count of days", "date(round((x - 25569) * 86400))")
    } else {
        known().all(is_digits).then_some(("a year, month and day", "date(x, \"%Y%m%d\")"))?
    };
    Some(error!("{first} was read as seconds since 1970, but looks like {kind}";
        "for that, write `{fix}`; `date(x, \"%s\")` reads seconds without this warning"))
}
