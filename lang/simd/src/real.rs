//! What the vector maths needs to know of `f32` and `f64`: their bit layouts, and polynomials fitted to each.
//!
//! The polynomials are weighted least-squares fits at Chebyshev nodes, lowest power first.

use std::ops::{Add, Div, Mul, Neg, Sub};

/// `f32` or `f64`.
pub trait Real:
    Copy
    + PartialOrd
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Neg<Output = Self>
    + 'static
{
    /// Adding this rounds a small number to an integer, and leaves that integer in the lowest bits.
    const ROUNDER: Self;
    const MIN_POSITIVE: Self;
    const MAX: Self;
    const FRACTION_BITS: u32;
    /// What is added to the exponent when it is stored.
    const BIAS: u64;
    /// ln 2 in two parts; the first times any exponent is exact.
    const LN_2: [Self; 2];
    /// Outside these bounds the exponential is zero or infinite.
    const EXP_RANGE: [Self; 2];

    fn of(value: f64) -> Self;
    fn to_f64(self) -> f64;
    fn abs(self) -> Self;
    fn mul_add(self, factor: Self, addend: Self) -> Self;
    /// The bits.
    fn word(self) -> u64;
    /// From as many of the low bits as it has.
    fn from_word(word: u64) -> Self;
    /// `(e^r - 1 - r) / r²`, for `|r| <= ln 2 / 2`.
    const EXP_TAIL: &'static [Self];
    /// `(2 atanh(s) / s - 2) / z` with `z = s²`, for `|s| <= 3 - √8`.
    const LOG_TAIL: &'static [Self];
    /// `(sin(r) / r - 1) / z` with `z = r²`, for `|r| <= π/4`.
    const SIN_TAIL: &'static [Self];
    /// `(cos(r) - 1 + z/2) / z²` with `z = r²`, for `|r| <= π/4`.
    const COS_TAIL: &'static [Self];
    /// `erf(x) / x - 1/2` in powers of `x² - 2`, for `|x| <= 2`.
    const ERF_NEAR: &'static [Self];
    /// `ln(erfc(x))` in powers of `x - 2`, as closely as `erf` needs it, for `x` from 2 to `ERF_END`.
    const ERF_FAR: &'static [Self];
    /// From here on, `erf` rounds to 1.
    const ERF_END: Self;
    /// Up to here, an angle's quadrant is found well enough.
    const NEAR: Self;
}

macro_rules! layout {
    ($float:ident, $bits:ty) => {
        const ROUNDER: $float = (3u64 << ($float::MANTISSA_DIGITS - 2)) as $float;
        const MIN_POSITIVE: $float = $float::MIN_POSITIVE;
        const MAX: $float = $float::MAX;
        const FRACTION_BITS: u32 = $float::MANTISSA_DIGITS - 1;
        const BIAS: u64 = $float::MAX_EXP as u64 - 1;

        #[inline(always)]
        fn of(value: f64) -> $float {
            value as $float
        }

        #[inline(always)]
        fn to_f64(self) -> f64 {
            self.into()
        }

        #[inline(always)]
        fn abs(self) -> $float {
            $float::abs(self)
        }

        #[inline(always)]
        fn mul_add(self, factor: $float, addend: $float) -> $float {
            $float::mul_add(self, factor, addend)
        }

        #[inline(always)]
        fn word(self) -> u64 {
            self.to_bits().into()
        }

        #[inline(always)]
        fn from_word(word: u64) -> $float {
            $float::from_bits(word as $bits)
        }
    };
}

impl Real for f64 {
    layout!(f64, u64);

    const LN_2: [f64; 2] = [0.6931471803691238, 1.9082149292705877e-10];
    const EXP_RANGE: [f64; 2] = [-746.0, 710.0];
    const ERF_END: f64 = 6.0;
    const NEAR: f64 = 4194304.0;
    #[rustfmt::skip]
    const EXP_TAIL: &[f64] = &[
        0.5, 0.16666666666666677, 0.04166666666666668, 0.008333333333321428, 0.0013888888888877432,
        0.00019841269886633755, 2.4801587340667657e-05, 2.755724369975914e-06, 2.755725914246846e-07,
        2.51092153493155e-08, 2.0919526380134854e-09,
    ];
    #[rustfmt::skip]
    const LOG_TAIL: &[f64] = &[
        0.6666666666666736, 0.3999999999940539, 0.28571428744097693, 0.22222198421269884, 0.18183571364339737,
        0.15313886675595248, 0.14797464964972445,
    ];
    #[rustfmt::skip]
    const SIN_TAIL: &[f64] = &[
        -0.1666666666666663, 0.008333333333321973, -0.00019841269829520535, 2.7557313606949655e-06,
        -2.505074642538514e-08, 1.5896187640359443e-10,
    ];
    #[rustfmt::skip]
    const COS_TAIL: &[f64] = &[
        0.041666666666666595, -0.0013888888888873457, 2.480158728911521e-05, -2.7557314256935547e-07,
        2.0875711424458533e-09, -1.1359080712496094e-11,
    ];
    #[rustfmt::skip]
    const ERF_NEAR: &[f64] = &[
        0.17493323603965505, -0.13055593046562267, 0.0298697846524629, -0.006082847181144539, 0.0010705215357389626,
        -0.0001635898698794847, 2.195455349350639e-05, -2.6183088563426294e-06, 2.804726905573162e-07,
        -2.7238815372341556e-08, 2.4177744723197485e-09, -1.9751462753037933e-10, 1.4940760503783923e-11,
        -1.0519025107692544e-12, 6.916290493352992e-14, -4.2853302737575714e-15, 2.627201242874584e-16,
        -1.3932799385716778e-17,
    ];
    #[rustfmt::skip]
    const ERF_FAR: &[f64] = &[
        -5.364941264616633, -4.4181608059958, -0.9237508417611368, -0.016465119198758465, 0.003570765264886353,
        -0.0007324419944568537, 0.0001354345231122832, -2.0943401813188702e-05, 2.2490282704467763e-06,
        -4.56586487493757e-08, -3.2271723880500364e-08, 4.102395285747713e-09,
    ];
}

impl Real for f32 {
    layout!(f32, u32);

    const LN_2: [f32; 2] = [0.69314575, 1.4286068e-6];
    const EXP_RANGE: [f32; 2] = [-104.5, 89.0];
    const ERF_END: f32 = 4.0;
    const NEAR: f32 = 131072.0;
    const EXP_TAIL: &[f32] = &[0.5, 0.1666654, 0.041666478, 0.008366838, 0.001393371];
    const LOG_TAIL: &[f32] = &[0.66666776, 0.39977586, 0.29870695];
    const SIN_TAIL: &[f32] = &[-0.16666655, 0.008332192, -0.00019518785];
    const COS_TAIL: &[f32] = &[0.041666646, -0.0013887313, 2.443297e-05];
    #[rustfmt::skip]
    const ERF_NEAR: &[f32] = &[
        0.17493325, -0.13055593, 0.029869676, -0.006082851, 0.0010706896, -0.00016359256, 2.1852133e-05, -2.613565e-06,
        3.0710183e-07, -2.9011552e-08,
    ];
    const ERF_FAR: &[f32] = &[-5.3649426, -4.418047, -0.9249867, -0.012695125];
}
