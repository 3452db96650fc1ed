//! What a running cell sends to the notebook: the session's events as iopub messages.

use std::time::{Duration, Instant};

use serde_json::{Value, json};
use sumac_session::{Event, Shown, markup};

use crate::last_line::LastLine;
use crate::message::Origin;
use crate::outbox::{Outbox, Stream};
use crate::progress::{Meter, Reading};
use crate::quota::{Quota, bounded};

const PROGRESS_INTERVAL: Duration = Duration::from_millis(250);
/// Jupyter's server drops output past 1,000 messages a second. After a first burst, a cell is held to this pace.
const MESSAGE_INTERVAL: Duration = Duration::from_millis(3);
const BURST: Duration = MESSAGE_INTERVAL.saturating_mul(100);
/// Grey enough to stay in the background in both the light and the dark theme.
const QUIET_STYLE: &str = "opacity:0.65;font-size:0.9em";

pub struct Cell<'a> {
    outbox: &'a Outbox,
    origin: &'a Origin,
    result: Option<Value>,
    meter: Meter,
    quota: Quota,
    /// The display that holds the progress bar. All the loops of a cell share one.
    bar: Option<String>,
    bar_is_visible: bool,
    /// The display that `show(value, update=true)` writes to.
    live: Option<String>,
    last_line: LastLine,
    /// When the messages sent so far would have gone out at the steady pace.
    paced_until: Instant,
}

impl<'a> Cell<'a> {
    pub fn new(outbox: &'a Outbox, origin: &'a Origin) -> Cell<'a> {
        let meter = Meter::new(PROGRESS_INTERVAL);
        Cell {
            outbox,
            origin,
            result: None,
            meter,
            quota: Quota::default(),
            bar: None,
            bar_is_visible: false,
            live: None,
            last_line: LastLine::default(),
            paced_until: Instant::now(),
        }
    }

    pub fn report(&mut self, event: Event) {
        match event {
            Event::Print(text) => {
                let (head, notice) = self.quota.admit(text);
                self.print(Stream::Stdout, head);
                self.print(Stream::Stderr, notice.unwrap_or_default());
            }
            Event::Warning(warning) => self.print(Stream::Stderr, &format!("{}\n", warning.render(false).trim_end())),
            Event::Show(shown) => self.display(bundle(shown)),
            Event::Update(shown) => self.live = Some(self.redraw(self.live.clone(), bundle(shown))),
            Event::Result(shown) => {
                if let Some(earlier) = self.result.replace(bundle(shown)) {
                    self.display(earlier);
                }
            }
            Event::Stale(note) => {
                let html = format!(r#"<div style="{QUIET_STYLE}">{}</div>"#, markup(note));
                self.display(json!({"text/plain": note, "text/html": html}));
            }
            Event::Progress { label, done, total } => {
                if let Some(reading) = self.meter.update(label, done, total) {
                    self.draw_bar(progress_bundle(label, &reading));
                    self.bar_is_visible = true;
                }
            }
            Event::ProgressEnd => self.end_progress(),
        }
    }

    /// Takes away any progress bar, and gives the MIME bundle of the cell's value.
    pub fn finish(mut self) -> Option<Value> {
        self.end_progress();
        let tail = std::mem::take(&mut self.quota).into_tail();
        self.print(Stream::Stdout, &tail);
        self.result
    }

    fn end_progress(&mut self) {
        self.meter.end();
        if std::mem::take(&mut self.bar_is_visible) {
            self.draw_bar(json!({"text/plain": "", "text/html": ""}));
        }
    }

    fn draw_bar(&mut self, data: Value) {
        self.bar = Some(self.redraw(self.bar.clone(), data));
    }

    /// Fills the display that has this id, or else a new one, and gives the id.
    fn redraw(&mut self, id: Option<String>, data: Value) -> String {
        // A new display ends the text before it, where `\r` can no longer reach. So a line that is being written over
        // moves below it.
        let (kind, moved) = match id {
            Some(_) => ("update_display_data", None),
            None => ("display_data", Some(std::mem::take(&mut self.last_line))),
        };
        let (eraser, line) = moved.as_ref().and_then(|line| line.eraser().zip(line.text())).unwrap_or_default();
        let id = id.unwrap_or_else(|| self.outbox.codec.fresh_id());
        self.print(Stream::Stdout, &eraser);
        self.outbox.publish(self.origin, kind, &json!({"data": data, "metadata": {}, "transient": {"display_id": id}}));
        self.print(Stream::Stdout, line);
        id
    }

    fn print(&mut self, stream: Stream, text: &str) {
        self.last_line.note(text);
        if !text.is_empty() && self.outbox.print(self.origin, stream, text) {
            self.keep_pace();
        }
    }

    fn display(&mut self, data: Value) {
        self.last_line = LastLine::default();
        self.outbox.publish(self.origin, "display_data", &json!({"data": data, "metadata": {}, "transient": {}}));
        self.keep_pace();
    }

    fn keep_pace(&mut self) {
        let now = Instant::now();
        self.paced_until = self.paced_until.max(now) + MESSAGE_INTERVAL;
        std::thread::sleep((self.paced_until - now).saturating_sub(BURST));
    }
}

/// Every form of a value that a notebook might choose from.
pub fn bundle(shown: &Shown) -> Value {
    let mut data = json!({"text/plain": bounded(&shown.summary())});
    if let Some(svg) = shown.svg() {
        data["image/svg+xml"] = svg.into();
    } else if let Some(html) = shown.html() {
        data["text/html"] = html.into();
    }
    data
}

fn progress_bundle(label: &str, reading: &Reading) -> Value {
    let value = reading.fraction.map_or(String::new(), |fraction| format!(r#" value="{fraction:.4}""#));
    let text = format!("{label}: {}", reading.words);
    let bar = format!(r#"<progress{value} style="width:16em;vertical-align:middle"></progress>"#);
    json!({"text/plain": text, "text/html": format!(r#"{bar} <span style="{QUIET_STYLE}">{}</span>"#, markup(&text))})
}
