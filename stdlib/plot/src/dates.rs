//! Ticks on round dates and times. An axis of dates holds seconds since 1970 in UTC.

use sumac_calendar::Moment;
use sumac_calendar::jiff::civil::{Date, DateTime};

use crate::axis::Axis;
use crate::ticks::{self, Tick, Ticks};

pub(crate) const DAY: f64 = 86_400.0;
const MONTH: f64 = 30.44 * DAY;
/// The start of the year 0 and the end of the year 9999.
const CALENDAR: (f64, f64) = (-62_167_219_200.0, 253_402_300_799.0);

#[derive(Clone, Copy)]
enum Step {
    /// A day is a whole number of these.
    Seconds(f64),
    /// Counted from the first of each month.
    Days(i8),
    Months(i32),
}

impl Step {
    /// The finest that cuts the range into at most about `most` parts.
    fn within(low: f64, high: f64, most: usize) -> Step {
        let least = (high - low) / most.max(2) as f64;
        let clock = [1, 2, 5, 10, 15, 30].map(|count| [count, 60 * count]).into_iter().flatten();
        let clock = clock.chain([1, 2, 3, 6, 12, 24].map(|hours| 3600 * hours)).map(f64::from);
        if least < 0.5 {
            Step::Seconds(ticks::round_step(low, high, most).max(1e-6))
        } else if let Some(seconds) = clock.filter(|&seconds| seconds >= least).reduce(f64::min) {
            Step::Seconds(seconds)
        } else if let Some(days) = [2, 4, 7, 14].into_iter().find(|&days| f64::from(days) * DAY >= least) {
            Step::Days(days)
        } else {
            let months = [1, 2, 3, 6, 12].into_iter().find(|&months| f64::from(months) * MONTH >= least);
            Step::Months(
                months
                    .unwrap_or_else(|| 12 * ticks::round_step(0.0, (high - low) / (12.0 * MONTH), most).ceil() as i32),
            )
        }
    }

    /// The round instants from the last one at or before `low` to the first one after `high`.
    fn instants(self, low: f64, high: f64) -> Vec<f64> {
        let month =
            |seconds| civil(seconds).map_or(0, |time| 12 * i32::from(time.year()) + i32::from(time.month()) - 1);
        let date = |month: i32, day: i8| {
            let date = Date::new((month / 12) as i16, (month % 12) as i8 + 1, day).ok()?;
            Some(Moment { civil: date.at(0, 0, 0, 0), has_time: false, offset: None }.seconds())
        };
        let all: Vec<f64> = match self {
            Step::Seconds(step) => {
                let first = (low / step).floor();
                (0..=((high - low) / step) as u32 + 2).map(|count| (first + f64::from(count)) * step).collect()
            }
            // The last days of a month are left out where they would crowd the first of the next.
            Step::Days(step) => {
                let days = (1..=(31 - step).min(29 - step / 2 + 1)).step_by(step as usize);
                (month(low)..=month(high) + 1)
                    .flat_map(|month| days.clone().filter_map(move |day| date(month, day)))
                    .collect()
            }
            Step::Months(step) => {
                (month(low) / step..=month(high) / step + 1).filter_map(|count| date(count * step, 1)).collect()
            }
        };
        let [first, last] = [low, high].map(|end| all.partition_point(|&instant| instant <= end));
        all[first.saturating_sub(1)..(last + 1).min(all.len())].to_vec()
    }
}

fn civil(seconds: f64) -> Option<DateTime> {
    Moment::from_seconds(seconds).ok().map(|moment| moment.civil)
}

/// The edges of at most about `most` bins that start on round dates. Whole days get no finer bins than days.
pub(crate) fn edges(low: f64, high: f64, most: usize, is_daily: bool) -> Vec<f64> {
    let (low, high) = (low.clamp(CALENDAR.0, CALENDAR.1), high.clamp(CALENDAR.0, CALENDAR.1));
    match Step::within(low, high, most) {
        Step::Seconds(step) => Step::Seconds(if is_daily { DAY } else { step.max(1.0) }),
        // These would leave a longer bin at the end of each month.
        Step::Days(days) => Step::Seconds(f64::from(days) * DAY),
        months => months,
    }
    .instants(low, high)
}

/// Each label says what changes at its tick, and the offset says the rest. `is_daily` keeps ticks at midnight.
pub(crate) fn ticks(axis: Axis, most: usize, is_daily: bool) -> Ticks {
    let (low, high) = axis.bounds();
    let (low, high) = (low.max(CALENDAR.0), high.min(CALENDAR.1));
    if low >= high {
        return Ticks::default();
    }
    let inside = |most: usize| {
        let step = match Step::within(low, high, most) {
            Step::Seconds(_) if is_daily => Step::Seconds(DAY),
            step => step,
        };
        (step, step.instants(low, high).into_iter().filter(|at| (low..=high).contains(at)).collect::<Vec<_>>())
    };
    let (step, instants) =
        Some(inside(most)).filter(|found| found.1.len() >= 2).unwrap_or_else(|| inside(2 * most.max(2) + 1));
    let times: Vec<DateTime> = instants.iter().filter_map(|&seconds| civil(seconds)).collect();
    let is_midnight = |time: &DateTime| time.time() == Default::default();
    let label = |time: &DateTime| match step {
        Step::Months(_) => time.strftime(if time.month() == 1 { "%Y" } else { "%b" }).to_string(),
        Step::Seconds(step) if step < 1.0 => time.strftime("%H:%M:%S%.f").to_string(),
        Step::Seconds(step) if step < 60.0 => time.strftime("%H:%M:%S").to_string(),
        _ => time.strftime(if is_midnight(time) { "%-d %b" } else { "%H:%M" }).to_string(),
    };
    let offset = times.first().zip(times.last()).and_then(|(first, last)| match step {
        Step::Months(_) if times.iter().any(|time| time.month() == 1) => None,
        Step::Seconds(step) if step < 60.0 || !times.iter().any(is_midnight) => {
            Some(first.strftime("%-d %b %Y").to_string())
        }
        _ if first.year() == last.year() => Some(first.year().to_string()),
        _ => Some(format!("{}–{}", first.year(), last.year())),
    });
    Ticks::new(instants.iter().zip(&times).map(|(&at, time)| Tick::named(axis.share(at), label(time))), offset)
}

/// Labels for chosen instants, as short as all of them allow.
pub(crate) fn spell_all(instants: &[f64]) -> Vec<String> {
    let all = |holds: fn(DateTime) -> bool| instants.iter().filter_map(|&seconds| civil(seconds)).all(holds);
    let format = match () {
        () if !all(|time| time.second() == 0) => "%Y-%m-%d %H:%M:%S",
        () if !all(|time| time.time() == Default::default()) => "%Y-%m-%d %H:%M",
        () if !all(|time| time.day() == 1) => "%-d %b %Y",
        () if !all(|time| time.month() == 1) => "%b %Y",
        () => "%Y",
    };
    instants
        .iter()
        .map(|&seconds| civil(seconds).map_or(String::new(), |time| time.strftime(format).to_string()))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(from: &str, to: &str) -> String {
        let [start, end] = [from, to].map(|text| sumac_calendar::read_all(&[text]).unwrap()[0].unwrap().seconds());
        let ticks = ticks(Axis { start, end, is_log: false }, 5, false);
        ticks.major().map(|(_, label)| label.plain()).chain(ticks.offset.clone()).collect::<Vec<_>>().join("|")
    }

    #[test]
    fn ticks_fall_on_round_dates() {
        assert_eq!(labels("1958-03-01", "2024-01-01"), "1960|1980|2000|2020");
        assert_eq!(labels("2019-12-20", "2021-06-20"), "2020|Jul|2021");
        assert_eq!(labels("2020-02-10", "2020-06-20"), "Mar|Apr|May|Jun|2020");
        assert_eq!(labels("2020-12-20", "2021-01-16"), "22 Dec|1 Jan|8 Jan|15 Jan|2020–2021");
        assert_eq!(labels("2024-02-28 11:00", "2024-02-29 13:00"), "12:00|18:00|29 Feb|06:00|12:00|2024");
        assert_eq!(
            labels("1969-07-20 20:17:01", "1969-07-20 20:17:40"),
            "20:17:10|20:17:20|20:17:30|20:17:40|20 Jul 1969"
        );
        assert_eq!(labels("0001-01-01", "9999-12-31"), "2000|4000|6000|8000");
    }
}
