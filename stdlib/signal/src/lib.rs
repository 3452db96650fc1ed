//! Sumac's signal processing and interpolation, with SciPy's names and results.
//!
//! Rust runs the recursive filters and the running median. The rest is written in Sumac.

mod recursion;
mod sliding;

use sumac_array::Error;
use sumac_runtime::{Def, Family, Module, Value};

pub static FAMILIES: &[Family] = &[Family::new("Filters", FILTERS), Family::new("Signal", SIGNAL)];

static CODE: Module = Module::new(&[
    include_str!("axes.sm"),
    include_str!("windows.sm"),
    include_str!("design.sm"),
    include_str!("filters.sm"),
    include_str!("spectra.sm"),
    include_str!("smoothing.sm"),
])
.with(&[
    Def::native("filtered(b, a, x, state)", "", |_, a| recursion::filtered(a)),
    Def::native("cascade(sos, x, states)", "", |_, a| recursion::cascade(a)),
    Def::native("frames(x, size, step)", "", |_, a| sliding::frames(a)),
    Def::native("running_median(x, size)", "", |_, a| sliding::running_median(a)),
    Def::native("warn(message)", "", |host, a| {
        host.warn(Error::new(a.text(0)?));
        Ok(Value::None)
    }),
]);

static PEAKS: Module = Module::new(&[include_str!("peaks.sm")]);

static INTERPOLATION: Module = Module::new(&[include_str!("interpolation.sm")]);

const FILTERS: &[Def] = &[
    Def::source(
        "butter(N, Wn, btype=\"lowpass\", analog=false, output=\"ba\", fs=none)",
        "A Butterworth filter of order `N`. `Wn` is its cutoff, or a band's two, in the units of the sampling rate `fs`, \
         which by default is 2. `btype` is \"lowpass\", \"highpass\", \"bandpass\" or \"bandstop\". `output` is \"ba\" for \
         `(b, a)`, \"zpk\" for zeros, poles and gain, or \"sos\" for sections, which stay accurate at high orders.",
        &CODE,
    )
    .examples(&[("round(butter(2, 0.25)[1], 4)", "[1.0, -0.9428, 0.3333]")]),
    Def::source(
        "cheby1(N, rp, Wn, btype=\"lowpass\", analog=false, output=\"ba\", fs=none)",
        "As `butter`, but a Chebyshev filter, which falls off faster and ripples by `rp` decibels in its pass band.",
        &CODE,
    )
    .examples(&[("round(cheby1(2, 1.0, 0.25)[1], 4)", "[1.0, -0.9865, 0.4468]")]),
    Def::source(
        "firwin(numtaps, cutoff, *, width=none, window=\"hamming\", pass_zero=true, scale=true, fs=none)",
        "The taps of a filter without feedback, whose bands end at each `cutoff`. `pass_zero` says whether the first band \
         passes, or is a `btype` of `butter`. Given the `width` of the bands' edges, it chooses a Kaiser window.",
        &CODE,
    )
    .examples(&[("round(firwin(3, 0.5), 4)", "[0.0462, 0.9076, 0.0462]")]),
    Def::source(
        "freqz(b, a=1, worN=512, whole=false, *, fs=2*pi)",
        "`(frequencies, response)` of a filter, at `worN` frequencies up to half of `fs`, or at those that `worN` lists.",
        &CODE,
    )
    .examples(&[("round(abs(freqz([0.5, 0.5], [1.0], 2)[1]), 4)", "[1.0, 0.7071]")]),
    Def::source(
        "lfilter(b, a, x, axis=-1, zi=none)",
        "Filters `x`, so that `y` convolved with `a` is `x` convolved with `b`. Given the first state `zi`, it gives \
         `(y, last state)`.",
        &CODE,
    )
    .not_exportable()
    .examples(&[("lfilter([1.0], [1.0, -0.5], [1.0, 0.0, 4.0])", "[1.0, 0.5, 4.25]")]),
    Def::source(
        "filtfilt(b, a, x, axis=-1, padtype=\"odd\", padlen=none)",
        "Filters forwards and then backwards, which shifts no phase. The ends are first extended by `padlen` samples, by \
         default three times the filter's length, in a way that is \"odd\", \"even\", \"constant\" or `none`.",
        &CODE,
    )
    .not_exportable()
    .examples(&[("filtfilt([0.5, 0.5], [1.0], [0.0, 0.0, 4.0, 0.0, 0.0], padlen=2)", "[0.0, 1.0, 2.0, 1.0, 0.0]")]),
    Def::source("sosfilt(sos, x, axis=-1, zi=none)", "As `lfilter`, for a filter in sections, each a row of `b` and then `a`.", &CODE)
        .not_exportable()
        .examples(&[("sosfilt([[1.0, 0.0, 0.0, 1.0, -0.5, 0.0]], [1.0, 0.0, 4.0])", "[1.0, 0.5, 4.25]")]),
    Def::source("sosfiltfilt(sos, x, axis=-1, padtype=\"odd\", padlen=none)", "As `filtfilt`, for a filter in sections.", &CODE)
        .not_exportable()
        .examples(&[("sosfiltfilt([[0.5, 0.5, 0.0, 1.0, 0.0, 0.0]], [0.0, 0.0, 4.0, 0.0, 0.0], padlen=2)", "[0.0, 1.0, 2.0, 1.0, 0.0]")]),
    Def::source(
        "savgol_filter(x, window_length, polyorder, deriv=0, delta=1.0, axis=-1, mode=\"interp\", cval=0.0)",
        "Smooths by a polynomial fitted around each sample, or gives its derivative for samples `delta` apart. At the \
         ends, \"interp\" uses the last window's polynomial, and the other modes are those of `gaussian_filter`.",
        &CODE,
    )
    .examples(&[("round(savgol_filter([0.0, 3.0, 0.0, 3.0], 3, 1), 6)", "[1.0, 1.0, 2.0, 2.0]")]),
    Def::source(
        "convolve2d(in1, in2, mode=\"full\", boundary=\"fill\", fillvalue=0)",
        "The convolution of two matrices. `mode` is \"full\", \"same\" (the shape of `in1`) or \"valid\", and `boundary` \
         is \"fill\", \"wrap\" or \"symm\".",
        &CODE,
    )
    .examples(&[("convolve2d([1.0, 2.0; 3.0, 4.0], [[1.0, 10.0]])", "[[1.0, 12.0, 20.0], [3.0, 34.0, 40.0]]")]),
    Def::source(
        "gaussian_filter(input, sigma, order=0, *, mode=\"reflect\", cval=0.0, truncate=4.0, radius=none, axes=none)",
        "Blurs along every axis, or along `axes`, with a Gaussian or its derivative of this `order`; the result is floats. \
         Past an edge, `mode` goes on by \"reflect\", \"mirror\", \"nearest\", \"wrap\" or the \"constant\" `cval`. \
         The kernel reaches `truncate` deviations, or `radius` elements.",
        &CODE,
    )
    .examples(&[("round(gaussian_filter([0.0, 1.0, 0.0], 0.5), 3)", "[0.107, 0.787, 0.107]")]),
    Def::source(
        "median_filter(input, size, *, mode=\"reflect\", cval=0.0, axes=none)",
        "The median of the box of this `size` around each element; of an even count, the upper one. NaN counts as the \
         largest. The modes are those of `gaussian_filter`.",
        &CODE,
    )
    .examples(&[("median_filter([1.0, 9.0, 2.0, 3.0], 3)", "[1.0, 2.0, 3.0, 3.0]")]),
];

const SIGNAL: &[Def] = &[
    Def::source(
        "get_window(window, Nx, fftbins=true)",
        "A window of `Nx` points, periodic for spectra, or with `fftbins=false` symmetric: \"boxcar\", \"hann\", \
         \"hamming\", \"blackman\", \"blackmanharris\", \"nuttall\", \"flattop\", \"bartlett\", \"triang\", \"cosine\", \
         \"parzen\", \"bohman\", `(\"tukey\", share)`, `(\"kaiser\", beta)` or `(\"gaussian\", deviation)`.",
        &CODE,
    )
    .examples(&[("round(get_window(\"hann\", 4), 6)", "[0.0, 0.5, 1.0, 0.5]"), ("round(get_window(8.0, 3, false), 4)", "[0.0023, 1.0, 0.0023]")]),
    Def::source(
        "welch(x, fs=1.0, window=\"hann\", nperseg=none, noverlap=none, nfft=none, detrend=\"constant\", return_onesided=true, \
         scaling=\"density\", axis=-1, average=\"mean\")",
        "`(frequencies, power)`: the spectral density, averaged over segments of `nperseg` or 256 samples that overlap by half. `detrend` is \
         \"constant\", \"linear\" or `false`, `scaling` is \"density\" or \"spectrum\", and `average` is \"mean\" or \"median\".",
        &CODE,
    )
    .examples(&[("round(welch([1.0, 0.0, -1.0, 0.0, 1.0, 0.0], nperseg=4)[1], 4)", "[0.6667, 1.3333, 0.6667]")]),
    Def::source(
        "spectrogram(x, fs=1.0, window=(\"tukey\", 0.25), nperseg=none, noverlap=none, nfft=none, detrend=\"constant\", \
         return_onesided=true, scaling=\"density\", axis=-1, mode=\"psd\")",
        "`(frequencies, times, power)`, with a column for each segment. The segments overlap by an eighth, and the options \
         are those of `welch`. `mode` is \"psd\", \"complex\", \"magnitude\", \"angle\" or \"phase\".",
        &CODE,
    )
    .examples(&[("spectrogram([1.0, 0.0, -1.0, 0.0, 2.0, 0.0, -2.0, 0.0], nperseg=4)[1]", "[2.0, 6.0]")]),
    Def::source(
        "find_peaks(x, height=none, threshold=none, distance=none, prominence=none, width=none, wlen=none, rel_height=0.5, \
         plateau_size=none)",
        "`(positions, properties)` of the local maxima. Each condition is a least value or `(least, most)`, and adds what \
         it measured to the record of properties. Of peaks nearer than `distance`, the highest stays.",
        &PEAKS,
    )
    .not_exportable()
    .examples(&[("find_peaks([0.0, 2.0, 1.0, 5.0, 0.0], prominence=2)", "([3], {prominences: [5.0], left_bases: [0], right_bases: [4]})")]),
    Def::source(
        "resample(x, num, t=none, axis=0, window=none)",
        "A periodic signal at `num` evenly spaced points, by its Fourier transform. Given the times `t`, it gives \
         `(y, times)`. A `window` of `get_window` tapers the spectrum.",
        &CODE,
    )
    .examples(&[("round(resample([3.0, 1.0], 4), 6)", "[3.0, 2.0, 1.0, 2.0]")]),
    Def::source(
        "unwrap(p, discont=period/2, axis=-1, *, period=2*pi)",
        "Adds whole periods to phases, so that no step is larger than `discont`.",
        &CODE,
    )
    .examples(&[("unwrap([340.0, 350.0, 10.0], period=360)", "[340.0, 350.0, 370.0]")]),
    Def::source(
        "dct(x, type=2, n=none, axis=-1, norm=none)",
        "The discrete cosine transform of type 1, 2, 3 or 4. `norm` is \"backward\", \"ortho\" or \"forward\".",
        &CODE,
    )
    .examples(&[("round(dct([1.0, 2.0]), 4)", "[6.0, -1.4142]")]),
    Def::source("idct(x, type=2, n=none, axis=-1, norm=none)", "The inverse of `dct`.", &CODE)
        .examples(&[("round(idct([6.0, -1.4142]), 4)", "[1.0, 2.0]")]),
    Def::source(
        "CubicSpline(x, y, axis=0, bc_type=\"not-a-knot\", extrapolate=none)",
        "The cubic spline through the points, as a function `(at, nu=0)` that gives its `nu`th derivative. `bc_type` is \
         \"not-a-knot\", \"natural\", \"clamped\" or \"periodic\", or a pair in which an end may be `(order, value)`. With \
         `extrapolate=false`, it is NaN beyond the points.",
        &INTERPOLATION,
    )
    .examples(&[("round(CubicSpline(0..4, [0, 1, 8, 27])(1.5), 6)", "3.375")]),
    Def::source(
        "PchipInterpolator(x, y, axis=0, extrapolate=true)",
        "As `CubicSpline`, but the curve never overshoots: it rises where the points do. Only its first derivative is continuous.",
        &INTERPOLATION,
    )
    .examples(&[("PchipInterpolator(0..4, [0, 0, 1, 1])([0.5, 1.5])", "[0.0, 0.5]")]),
    Def::source(
        "interpn([points], values, xi, method=\"linear\", bounds_error=true, fill_value=nan)",
        "Interpolates `values` on the grid whose axes are `points`, at the coordinates along the last axis of `xi`. \
         `method` is \"linear\" or \"nearest\". With `bounds_error=false`, a point outside gets `fill_value`, or if that is \
         `none`, is extrapolated.",
        &INTERPOLATION,
    )
    .examples(&[("interpn(([0.0, 1.0], [0.0, 2.0]), [0.0, 4.0; 2.0, 6.0], [[0.5, 0.5]])", "[2.0]")]),
];
