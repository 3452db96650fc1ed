//! What the user said of one axis, how two such sayings merge, and the ticks that follow.

use std::collections::HashMap;
use std::sync::Arc;

use sumac_array::{Result, bail};

use crate::axis::Axis;
use crate::dates;
use crate::layer::{Mark, Series};
use crate::text::{Label, printable};
use crate::ticks::{self, Tick, Ticks};

/// What the numbers along an axis stand for.
#[derive(Clone, Default, PartialEq)]
pub(crate) enum Kind {
    /// No data has said yet.
    #[default]
    Open,
    Numbers,
    /// The names of the positions 0, 1, 2…
    Names(Arc<[String]>),
    /// Seconds since 1970. If the dates had offsets, the axis says that it shows UTC.
    Dates {
        is_zoned: bool,
    },
}

#[derive(Clone, Default)]
pub(crate) struct AxisOptions {
    pub kind: Kind,
    pub label: Option<Label>,
    pub limits: [Option<f64>; 2],
    pub is_log: Option<bool>,
    pub ticks: Option<Arc<[f64]>>,
    /// One for each of the chosen ticks, or else for each name. If there are none, the ticks are bare.
    pub tick_labels: Option<Arc<[Label]>>,
    /// The range of all the panels that share this axis.
    pub shared: Option<Axis>,
    /// A panel beside this one labels the shared axis.
    pub is_inner: bool,
}

impl Kind {
    pub fn is_dates(&self) -> bool {
        matches!(self, Kind::Dates { .. })
    }

    pub fn names(&self) -> Option<&[String]> {
        if let Kind::Names(names) = self { Some(names) } else { None }
    }
}

impl AxisOptions {
    pub fn of(kind: Kind) -> AxisOptions {
        AxisOptions { kind, ..AxisOptions::default() }
    }

    /// `over` wins. If both have names, its `positions` move to where their names are in the joint list.
    pub fn merge<'a>(&self, over: &Self, positions: impl Iterator<Item = (&'a Mark, &'a mut Series)>) -> Result<Self> {
        let kind = match (&self.kind, &over.kind) {
            (Kind::Names(first), Kind::Names(second)) if first != second => join(first, second, positions)?,
            (kind, Kind::Open) | (Kind::Open, kind) => kind.clone(),
            (Kind::Dates { is_zoned: a }, Kind::Dates { is_zoned: b }) => Kind::Dates { is_zoned: a | b },
            (Kind::Dates { .. }, other) | (other, Kind::Dates { .. }) => {
                let other = if *other == Kind::Numbers { "numbers" } else { "names" };
                bail!("one axis cannot hold both dates and {other}"; "give both as dates: `date(seconds)` makes them")
            }
            (Kind::Numbers, kind) | (kind, _) => kind.clone(),
        };
        Ok(AxisOptions {
            kind,
            label: over.label.clone().or(self.label.clone()),
            limits: [0, 1].map(|end| over.limits[end].or(self.limits[end])),
            is_log: over.is_log.or(self.is_log),
            ticks: over.ticks.clone().or(self.ticks.clone()),
            tick_labels: over.tick_labels.clone().or(self.tick_labels.clone().filter(|_| over.ticks.is_none())),
            shared: None,
            is_inner: false,
        })
    }

    /// `name` is "x", "y" or "z", and `values` the data along the axis.
    pub fn check<'a>(&self, name: &str, values: impl Iterator<Item = &'a f64> + Clone) -> Result<()> {
        let places = self.ticks.as_deref().map(<[f64]>::len).or(self.kind.names().map(<[String]>::len));
        match (self.tick_labels.as_deref().map_or(0, <[Label]>::len), places) {
            (0, _) => {}
            (_, None) => bail!("{name}ticklabels= needs {name}ticks= to say where they go"),
            (labels, Some(places)) if labels != places => {
                bail!("{name}ticklabels= has {labels} labels for {places} ticks")
            }
            _ => {}
        }
        if self.is_log != Some(true) {
            return Ok(());
        }
        if matches!(self.kind, Kind::Names(_) | Kind::Dates { .. }) {
            bail!("an axis of text or dates cannot have a log scale");
        }
        if self.limits.iter().flatten().chain(self.ticks.as_deref().unwrap_or(&[])).any(|&value| value <= 0.0) {
            bail!("{name}lim and {name}ticks must be positive on a log scale");
        }
        let mut finite = values.filter(|value| value.is_finite());
        if finite.clone().next().is_some() && !finite.any(|&value| value > 0.0) {
            bail!("{name}scale=\"log\" needs positive values, and there are none"; "plot their `abs`, or use a linear scale");
        }
        Ok(())
    }
}

fn join<'a>(
    first: &[String],
    second: &[String],
    positions: impl Iterator<Item = (&'a Mark, &'a mut Series)>,
) -> Result<Kind> {
    let (joint, moved) = categorize(first.iter().chain(second).map(String::as_str));
    if !joint.starts_with(first) {
        bail!("cannot overlay these plots: their categories differ, and some repeat");
    }
    for (mark, series) in positions {
        if mark.is_ground() || matches!(mark, Mark::Histogram { .. }) {
            bail!("cannot overlay a {} on a plot with other categories", mark.noun());
        }
        let move_one = |old: f64| moved[first.len()..].get(old as usize).filter(|_| old >= 0.0 && old.fract() == 0.0);
        *series = Series::from_fn(series.len(), |at| move_one(series[at]).map_or(series[at], |&new| new as f64))?;
    }
    Ok(Kind::Names(joint.into()))
}

/// The different texts in order of appearance, and each text's position among them.
pub(crate) fn categorize<'a>(texts: impl Iterator<Item = &'a str>) -> (Vec<String>, Vec<usize>) {
    let (mut names, mut known) = (Vec::new(), HashMap::new());
    let positions = texts
        .map(|text| {
            *known.entry(text).or_insert_with(|| {
                names.push(printable(text));
                names.len() - 1
            })
        })
        .collect();
    (names, positions)
}

/// An axis with its range settled.
pub(crate) struct Scale<'a> {
    pub axis: Axis,
    pub options: &'a AxisOptions,
    /// The data is positions, counts or days, so ticks belong at whole ones.
    pub is_whole: bool,
}

impl Scale<'_> {
    /// Whether the ticks are given, so that crowded labels must turn rather than thin out.
    pub fn has_fixed_ticks(&self) -> bool {
        self.options.ticks.is_some() || self.options.kind.names().is_some()
    }

    /// The chosen ticks; or else about `most` round values, or at most `most_names` names.
    pub fn ticks(&self, most: usize, most_names: usize) -> Ticks {
        let AxisOptions { kind, ticks: chosen, tick_labels, .. } = self.options;
        let given = tick_labels.as_deref().filter(|labels| !labels.is_empty());
        let mut ticks = match (chosen, given, kind) {
            (_, Some(labels), _) => {
                let place = |at: usize| self.axis.share(chosen.as_ref().map_or(at as f64, |values| values[at]));
                let tick = |(at, label): (usize, &Label)| Tick { share: place(at), label: Some(label.clone()) };
                Ticks::new(labels.iter().enumerate().map(tick), None)
            }
            (Some(values), None, _) => {
                let labels = match kind {
                    Kind::Dates { .. } => dates::spell_all(values),
                    Kind::Names(names) => {
                        let name = |&at: &f64| names.get(at as usize).filter(|_| at >= 0.0 && at.fract() == 0.0);
                        values.iter().map(|at| name(at).cloned().unwrap_or_default()).collect()
                    }
                    _ => ticks::spell_all(values, self.axis.is_log),
                };
                Ticks::new(values.iter().zip(labels).map(|(&at, label)| Tick::named(self.axis.share(at), label)), None)
            }
            (None, None, Kind::Names(names)) => ticks::categorical(self.axis, names, most_names),
            (None, None, Kind::Dates { .. }) => dates::ticks(self.axis, most, self.is_whole),
            (None, None, _) => ticks::numeric(self.axis, most, self.is_whole),
        };
        if *kind == (Kind::Dates { is_zoned: true }) {
            ticks.offset = Some(ticks.offset.map_or("UTC".to_owned(), |date| date + ", UTC"));
        }
        if tick_labels.is_some() && given.is_none() {
            ticks.blank();
        }
        ticks
    }
}

impl Ticks {
    /// Keeps the ticks, but not what they say.
    pub fn blank(&mut self) {
        self.marks.iter_mut().flat_map(|tick| &mut tick.label).for_each(|label| *label = Label::Plain(String::new()));
        self.offset = None;
    }
}
