//! An axis: a finite, non-empty range made from any data, and the map from values to shares of its length.

/// Ranges narrower than this part of their magnitude have too few floats in them to draw.
const NARROWEST: f64 = 1e-13;
/// Points further out than this many axis lengths are moved in to it, which keeps the geometry finite.
const FARTHEST: f64 = 1e7;

/// The least and greatest of the values that an axis can show.
#[derive(Clone, Copy)]
pub(crate) struct Extent {
    pub low: f64,
    pub high: f64,
    is_log: bool,
}

impl Extent {
    pub fn new(is_log: bool) -> Extent {
        Extent { low: f64::INFINITY, high: f64::NEG_INFINITY, is_log }
    }

    pub fn of(values: &[f64], is_log: bool) -> Extent {
        let mut extent = Extent::new(is_log);
        extent.include_all(values);
        extent
    }

    pub fn admits(self, value: f64) -> bool {
        value.is_finite() && (value > 0.0 || !self.is_log)
    }

    pub fn include(&mut self, value: f64) {
        if self.admits(value) {
            (self.low, self.high) = (self.low.min(value), self.high.max(value));
        }
    }

    pub fn include_all(&mut self, values: &[f64]) {
        values.iter().for_each(|&value| self.include(value));
    }

    pub fn is_empty(self) -> bool {
        self.low > self.high
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Axis {
    /// The values at the two ends, or their base-10 logarithms. `start` may be the greater.
    pub start: f64,
    pub end: f64,
    pub is_log: bool,
}

impl Axis {
    /// Covers `extent` with `margins`, as shares of it, at the ends that `limits` leaves open.
    pub fn new(extent: Extent, margins: [f64; 2], limits: [Option<f64>; 2]) -> Axis {
        let is_log = extent.is_log;
        let scaled = |value: f64| if is_log { value.log10() } else { value };
        let (mut low, mut high) =
            if extent.is_empty() { (0.0, 1.0) } else { (scaled(extent.low), scaled(extent.high)) };
        let is_narrow = |a: f64, b: f64| (a - b).abs() <= (NARROWEST * a.abs().max(f64::from(is_log))).max(1e-305);
        let room_around = |value: f64| {
            if is_log {
                0.5
            } else if value.abs() < 1e-300 {
                1.0
            } else {
                0.1 * value.abs()
            }
        };
        if is_narrow(low, high) {
            (low, high) = (low - room_around(low), high + room_around(high));
        } else if !extent.is_empty() {
            let half = high / 2.0 - low / 2.0;
            (low, high) = (low - 2.0 * margins[0] * half, high + 2.0 * margins[1] * half);
        }
        let (start, end) = match limits.map(|limit| limit.map(scaled).filter(|limit| limit.is_finite())) {
            [Some(start), Some(end)] if is_narrow(start, end) => (start - room_around(start), end + room_around(end)),
            [Some(start), Some(end)] => (start, end),
            [Some(start), None] if start >= high || is_narrow(start, high) => (start, start + room_around(start)),
            [None, Some(end)] if end <= low || is_narrow(low, end) => (end - room_around(end), end),
            [start, end] => (start.unwrap_or(low), end.unwrap_or(high)),
        };
        let (start, end) = (start.clamp(f64::MIN, f64::MAX), end.clamp(f64::MIN, f64::MAX));
        // Only a limit at the very end of the floats leaves no room.
        Axis { start: if start == end { start * 0.9 } else { start }, end, is_log }
    }

    pub fn reversed(self) -> Axis {
        Axis { start: self.end, end: self.start, ..self }
    }

    /// Stretched to reach a scaled value, unless the end that would move is fixed.
    pub fn reaching(self, scaled: f64, is_fixed: [bool; 2]) -> Axis {
        match self.share_of_scaled(scaled) {
            share if share < 0.0 && !is_fixed[0] => Axis { start: scaled, ..self },
            share if share > 1.0 && !is_fixed[1] => Axis { end: scaled, ..self },
            _ => self,
        }
    }

    /// Half the scaled distance between the ends, which cannot overflow.
    pub fn half_span(self) -> f64 {
        (self.end / 2.0 - self.start / 2.0).abs()
    }

    /// 0 at the start and 1 at the end; NaN for a value that the axis has no place for.
    #[inline]
    pub fn share(self, value: f64) -> f64 {
        self.share_of_scaled(if self.is_log { value.log10() } else { value })
    }

    #[inline]
    pub fn share_of_scaled(self, scaled: f64) -> f64 {
        if !scaled.is_finite() {
            return f64::NAN;
        }
        // Halves, since the differences themselves may overflow.
        ((0.5 * scaled - 0.5 * self.start) / (0.5 * self.end - 0.5 * self.start)).clamp(-FARTHEST, FARTHEST)
    }

    /// The scaled values at the ends, the lesser first.
    pub fn bounds(self) -> (f64, f64) {
        (self.start.min(self.end), self.start.max(self.end))
    }
}
