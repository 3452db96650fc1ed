"""Filters, spectra, peaks and interpolation, against SciPy."""

import numpy as np
import pytest
import scipy.fft
from peers import compare, lines, refused
from scipy import interpolate, ndimage, signal

rng = np.random.default_rng(5)
NAMES = {
    name: getattr(module, name) for module in (np, scipy.fft, interpolate, ndimage, signal) for name in module.__all__
}
ARRAYS = {
    "x": rng.normal(size=300),
    "z": rng.normal(size=41) + 1j * rng.normal(size=41),
    "A": rng.normal(size=(40, 7)),
    "T": rng.normal(size=(3, 4, 5)),
    "steps": np.float64(rng.integers(0, 5, 120)),
    "knots": np.cumsum(rng.uniform(0.01, 1, 40)),
    "at": np.array([[-1, 0.5, 3], [7.25, 11, 30]]),
    "gaps": np.r_[1:11, np.nan, 1:11, np.inf, 1:11],
    "sos": signal.butter(11, 0.3, output="sos"),
}
BANDS = ["0.2", '0.7, "highpass"', '[0.1, 0.3], "bandpass"', '[0.2, 0.9], "band"', '[0.25, 0.4], "bandstop"']
WINDOWS = '"boxcar" "hann" "hamming" "blackman" "blackmanharris" "nuttall" "flattop" "bartlett" "triang" "cosine" "parzen" "bohman" ("tukey",0.3) ("kaiser",6) ("gaussian",2)'
ENDS = ['"not-a-knot"', '"natural"', '"clamped"', "((1, 0.5), (2, -3))", '("not-a-knot", (1, 2))']
MODES = ["reflect", "mirror", "nearest", "wrap", "constant"]

CASES = {
    "design": [f'butter({n}, {band}, output="{form}")' for n in (1, 5) for band in BANDS for form in ("ba", "sos")]
    + [f'cheby1({n}, 0.5, {band}, output="sos")' for n in (3, 4) for band in BANDS]
    + [f"get_window({window}, {size})" for window in WINDOWS.split() for size in ("8", "8, false")]
    + lines("""
        butter(4, 30, fs=200, output="zpk") ;; butter(3, [2, 5], "bandpass", analog=true) ;; cheby1(4, 1, 9, analog=true) ;; get_window("hann", 1)
        firwin(21, 40, fs=200) ;; firwin(21, 0.3, pass_zero=false) ;; firwin(20, [0.2, 0.5], pass_zero="bandpass", window=("kaiser", 5))
        firwin(21, 30, width=2, fs=200) ;; firwin(21, 0.3, width=0.2) ;; firwin(41, 0.3, width=0.2)
        firwin(31, [0.1, 0.3, 0.6], scale=false) ;; freqz([1, 2, 3], [1, 0.5], 9) ;; freqz([1, 2], worN=5, whole=true, fs=10) ;; freqz([1, 2], 1, [0.1, 2.0])
    """),
    "filters": lines("""
        lfilter([1, 2], [2, 0.5, 0.1], x) ;; lfilter([2], [4], x) ;; lfilter([1, 2, 3, 4], 1, A, axis=0) ;; lfilter([1, 1j], [1, 0.5], z)
        lfilter([1, 2], [2, 0.5, 0.1], A, axis=0, zi=A[:2]) ;; lfilter([1, 2, 3, 4], [1, 0.5], x[:2], zi=[1, 2, 3]) ;; lfilter([1], [1, -1], [1, 2, 3]) ==> [1, 3, 6]
        filtfilt([1, 2, 1], [4, 1, 0.5], x) ;; filtfilt([1, 1], [2], A, axis=0, padtype="even") ;; filtfilt([1], [1, 0.3], z, padtype=none)
        sosfilt(sos, x) ;; sosfilt(sos, z) ;; sosfilt(sos, A, axis=0, zi=x[:84].reshape(6, 2, 7)) ;; sosfilt(sos[:2], z, zi=z[:4].reshape(2, 2))
        sosfiltfilt(sos, x) ;; sosfiltfilt(sos, A, axis=0) ;; sosfiltfilt(sos[:3], A, padtype="constant", padlen=6)
        vjp(x => sosfiltfilt(sos, x), x)[0] ==> sosfiltfilt(sos, x) ;; vmap(k => lfilter([1], [1, k], A))([0.1, 0.5]) ==> [lfilter([1], [1, k], A) for k in (0.1, 0.5)]
        lfilter([0.5, 0.5], 1, gaps) ;; lfilter([2], [4], gaps) ;; lfilter([1, 0, 3], 2, gaps) ;; lfilter([1, 2], [1, 0.5], gaps)
        lfilter([1, 2, 3], 1, gaps[:13], zi=[1, 2]) ;; lfilter([1, 2, 3], 1, gaps[:12], zi=[1, 2]) ;; filtfilt([1, 2, 1], 4, gaps)
        sosfilt(sos, f32(x)).dtype == f32 ==> True
    """),
    "spectra": [
        f"{name}(x[:{n}], type={kind}, norm={norm})"
        for name in ("dct", "idct")
        for kind in (1, 2, 3, 4)
        for n, norm in ((7, "none"), (8, '"ortho"'), (2, '"forward"'))
    ]
    + [f"resample({given}, {n})" for given in ("x[:8]", "x[:9]", "z[:8]") for n in (1, 4, 5, 8, 20)]
    + lines("""
        welch(x) ;; welch(x[:50], 10) ;; welch(x, nperseg=33, noverlap=5, nfft=64, detrend="linear", scaling="spectrum") ;; welch(z, nperseg=16)
        welch(A, window=x[:10], axis=0, detrend=false, average="median") ;; welch(x, nperseg=20, return_onesided=false)
        spectrogram(x, 8000, nperseg=32) ;; spectrogram(A, nperseg=9, axis=0, mode="magnitude") ;; spectrogram(A.T, window="hann", nperseg=8, mode="complex")
        resample(x, 50, window="hann") ;; resample(x[:9], 20, window=("kaiser", 5)) ;; resample(x[:8], 20, window="hamming")
        resample(A, 11, knots) ;; resample(A, 10, axis=1) ;; dct(A, n=9, axis=0) ;; dct(z) ;; dct(T)
        unwrap(9 * x) ;; unwrap(400 * A, axis=0, period=360) ;; unwrap(9 * x, discont=5) ;; unwrap([0, pi, 0, -pi])
    """),
    "smoothing": [
        f'{call}, mode="{mode}", cval=2)'
        for mode in MODES
        for call in ("gaussian_filter(A, 2.2", "median_filter(x, 6", "median_filter(A, (3, 2)")
    ]
    + [
        f'convolve2d(A, T[0, :2], "{mode}", "{edge}")'
        for mode in ("full", "same", "valid")
        for edge in ("fill", "wrap", "symm")
    ]
    + lines("""
        savgol_filter(x, 5, 2) ;; savgol_filter(x, 21, 4, deriv=2, delta=0.1) ;; savgol_filter(A, 7, 3, deriv=1, axis=0, mode="mirror") ;; savgol_filter(x, 6, 2)
        savgol_filter(x, 5, 1, deriv=2) ;; convolve2d(T[0, :2], A, "valid") ;; convolve2d(T[0, :2], A, "same") ;; convolve2d([[1, 2]], [[3], [4]], fillvalue=5)
        gaussian_filter(T, (1, 0, 0.5), order=(1, 0, 2)) ;; gaussian_filter(T, 1, axes=(0, 1), truncate=2) ;; gaussian_filter(x, 3, 3) ;; gaussian_filter(A, 2, radius=(1, 3))
        median_filter(steps, 21) ;; median_filter(x, 1) ;; median_filter(T, 3, axes=(1, 2)) ;; median_filter([3, 1, 2], 2) ;; median_filter(tile(x, 60), 9)
    """),
    "peaks": lines("""
        find_peaks(x) ;; find_peaks(x, prominence=2, distance=5) ;; find_peaks(x, height=(0.5, 2), threshold=0.2) ;; find_peaks(x, height=x[::-1])
        find_peaks(x, width=(none, 3), rel_height=0.8, wlen=11) ;; find_peaks(steps, plateau_size=1, width=1) ;; find_peaks([1.0], width=1) ;; find_peaks([0, 2, nan, 0, 1, 0], prominence=0)
    """),
    "interpolation": [f"CubicSpline(knots[:{n}], x[:{n}], bc_type={ends})(at)" for n in (2, 3, 4, 40) for ends in ENDS]
    + [f'CubicSpline(knots[:{n + 1}], concatenate([x[:{n}], x[:1]]), bc_type="periodic")(at)' for n in (1, 2, 30)]
    + [f"PchipInterpolator(knots[:{n}], {values}[:{n}])(at)" for n in (2, 3, 40) for values in ("x", "steps")]
    + [f"CubicSpline(knots, A)(at, {order})" for order in range(5)]
    + lines("""
        CubicSpline(knots, A.T, axis=1, extrapolate=false)(at) ;; CubicSpline(knots, z[:40])(2) ;; PchipInterpolator(knots, A)(knots, 1)
        CubicSpline([0, 1, 1.001, 5, 5.01], x[:5])(at) ;; grad(CubicSpline(knots, x[:40]))(3.3) ==> CubicSpline(knots, x[:40])(3.3, 1)
        interpn((knots[:3], knots[3:7]), T, [[knots[1], knots[6]], [knots[1] + 0.001, knots[3]]]) ;; interpn((knots,), x[:40], [3.0, 5.5])
        interpn((knots, -knots[:7]), A, (at, -1.5), bounds_error=false) ;; interpn((knots, knots[:7]), A, (at, 1.5), "nearest", false, 0)
        interpn((knots, knots[:7]), A, [-1, 20], bounds_error=false, fill_value=none)
    """),
}


@pytest.mark.parametrize("family", CASES)
def test_answers_match_scipy(family):
    compare(CASES[family], NAMES, rtol=1e-9, floor=1e-10, **ARRAYS)


def test_bad_parameters_are_named():
    cases = """
        butter(4, 40) ==> `Wn` must lie between 0 and 1 ;; butter(0, 0.1) ==> `N` ;; butter(2, 0.1, "bandpass") ==> `Wn` must be two
        butter(2, [0.3, 0.1], "bandpass") ==> `Wn` ;; butter(2, 0.1, "notch") ==> `btype` ;; cheby1(2, -1, 0.1) ==> `rp`
        firwin(20, 0.3, pass_zero=false) ==> `numtaps` ;; lfilter([1], [0, 1], x) ==> `a` ;; filtfilt([1, 1], [1], x[:5]) ==> `padlen`
        sosfilt(butter(2, 0.1), x) ==> `sos` ;; welch(x, nperseg=8, noverlap=8) ==> `noverlap` ;; welch(x, fs=0) ==> `fs` ;; get_window("kaiser", 8) ==> `window`
        savgol_filter(x, 3, 3) ==> `polyorder` ;; gaussian_filter(x, -1) ==> `sigma` ;; median_filter(x, 0) ==> `size` ;; find_peaks(x, distance=0) ==> `distance`
        CubicSpline([0, 1, 1], [1, 2, 3]) ==> `x` must rise ;; CubicSpline([0, 1], [1, nan]) ==> `y` ;; interpn((x,), x, [99]) ==> `xi` lies outside
    """
    refused(lines(cases), "x = f64(0..20)")
