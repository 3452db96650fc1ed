//! The vector maths against the platform's and libm's, over every exponent, at every instruction set.

use sumac_simd::{self as simd, Isa, Lane, Operands, Power, Real, Table, table, tables};

/// The ready-made loops of a function, and loops made from its plain form.
macro_rules! both_forms {
    ($loops:ident, [$x:ident] $($plain:tt)+) => {{
        static READY: Table = table!(stringify!($loops), cost 1, [$x] { use simd::transcendental::$loops; });
        static PLAIN: Table = table!(stringify!($loops), cost 1, [$x] { [f32, f64] -> T $($plain)+ });
        [&READY, &PLAIN]
    }};
}

const SAMPLES: usize = if cfg!(debug_assertions) { 1_000 } else { 300_000 };
const SPECIAL: [f64; 14] =
    [0.0, 1.0, 0.5, 1.5, 2.0, 3.0, 5.0, 1e-45, 5e-324, 88.7, 709.78, f64::MAX, f64::INFINITY, f64::NAN];

struct Random(u64);

impl Random {
    fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    }

    fn within(&mut self, size: f64) -> f64 {
        self.bits() as i64 as f64 / i64::MAX as f64 * size
    }
}

fn special() -> impl Iterator<Item = f64> {
    SPECIAL.into_iter().flat_map(|x| [x, -x])
}

fn inputs() -> Vec<f64> {
    let mut random = Random(1);
    let mut inputs: Vec<f64> = special().collect();
    for size in [1.0, 4.0, 20.0, 110.0, 750.0, 1.3e5, 4e6] {
        inputs.extend((0..SAMPLES).map(|_| random.within(size)));
    }
    inputs.extend((0..SAMPLES).map(|_| f64::from_bits(random.bits())));
    inputs.extend((0..SAMPLES).map(|_| f64::from(f32::from_bits(random.bits() as u32))));
    inputs.extend((0..SAMPLES).map(|_| random.within(2.6e6).round() * std::f64::consts::FRAC_PI_2));
    inputs
}

/// In units of the last place of `T`.
fn error<T: Real>(got: T, exact: f64) -> f64 {
    let (got, rounded) = (got.to_f64(), T::of(exact).to_f64());
    if got.is_nan() || rounded.is_nan() {
        return if got.is_nan() == rounded.is_nan() { 0.0 } else { f64::INFINITY };
    }
    if got.is_sign_negative() != rounded.is_sign_negative() {
        return f64::INFINITY;
    }
    let binade = f64::from_bits(exact.abs().max(T::MIN_POSITIVE.to_f64()).to_bits() & (0x7ff << 52));
    let unit = binade * (1.5 / T::ROUNDER.to_f64());
    if got == rounded { 0.0 } else { ((got - exact).abs() / unit).min(f64::MAX) }
}

fn check<T: Real + Lane>(table: &Table, x: &[f64], y: &[f64], exact: impl Fn(f64, f64) -> f64) {
    let [x, y] = [x, y].map(|values| values.iter().map(|&value| T::of(value)).collect::<Vec<T>>());
    let routine = table.loops[T::KIND as usize].unwrap();
    let run = |isa: Option<Isa>| {
        isa.map(Isa::select);
        let mut results = x.clone();
        // With every instruction set this length has whole packs, whole registers and a part of one.
        for ((output, x), y) in results.chunks_mut(93).zip(x.chunks(93)).zip(y.chunks(93)) {
            let inputs = [x.as_ptr().cast(), y.as_ptr().cast(), std::ptr::null()];
            let operands = Operands { output: output.as_mut_ptr().cast(), inputs, count: output.len() };
            // SAFETY: the three chunks are distinct, equally long, and of the loop's type.
            unsafe { if isa.is_some() { routine.run(&operands) } else { routine.run_scalar(&operands) } }.unwrap();
        }
        results
    };
    let results = run(None);
    for isa in Isa::available() {
        let same = run(Some(isa)).iter().zip(&results).all(|(&a, b)| error(a, b.to_f64()) == 0.0);
        assert!(same, "{} differs at {isa:?}", table.name);
    }
    let errors = (0..x.len()).map(|k| (error(results[k], exact(x[k].to_f64(), y[k].to_f64())), k));
    let (worst, k) = errors.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap();
    let report = format!("{} {}: {worst:.2} ULP at {:e}, {:e}", table.name, T::NAME, x[k].to_f64(), y[k].to_f64());
    println!("{report}");
    assert!(worst <= 3.0, "{report}");
}

#[test]
fn functions_are_within_three_ulp_and_alike_at_every_level() {
    let sigmoid = |x: f64| if x > 0.0 { 1.0 / (1.0 + (-x).exp()) } else { x.exp() / (1.0 + x.exp()) };
    let functions = [
        (both_forms!(EXP, [x] { simd::exp(x) }), f64::exp as fn(f64) -> f64),
        (both_forms!(LOG, [x] { simd::log(x) }), f64::ln),
        (both_forms!(EXPM1, [x] { simd::expm1(x) }), f64::exp_m1),
        (both_forms!(LOG1P, [x] { simd::log1p(x) }), f64::ln_1p),
        (both_forms!(SIN, [x] { simd::sin_near(x) } else if (simd::is_far(x)) { simd::sin(x) }), f64::sin),
        (both_forms!(COS, [x] { simd::cos_near(x) } else if (simd::is_far(x)) { simd::cos(x) }), f64::cos),
        (both_forms!(TANH, [x] { simd::tanh(x) }), f64::tanh),
        (both_forms!(ERF, [x] { simd::erf(x) }), libm::erf),
        (both_forms!(SIGMOID, [x] { simd::sigmoid(x) }), sigmoid),
    ];
    let x = inputs();
    for (table, exact) in functions.into_iter().flat_map(|(tables, exact)| tables.map(|table| (table, exact))) {
        check::<f64>(table, &x, &x, |x, _| exact(x));
        check::<f32>(table, &x, &x, |x, _| exact(x));
    }
    static SLOPE: Table = table!("TANH_SLOPE", cost 1, [x] { use simd::transcendental::TANH_SLOPE; });
    let (near, slope) = (x.iter().map(|x| x % 40.0).collect::<Vec<_>>(), |x: f64, _| 2.0 / (1.0 + (2.0 * x).cosh()));
    check::<f64>(&SLOPE, &near, &near, slope);
    check::<f32>(&SLOPE, &near, &near, slope);

    let mut random = Random(2);
    let mut pairs: Vec<(f64, f64)> = special().flat_map(|x| special().map(move |y| (x, y))).collect();
    for &base in &x {
        pairs.push((base.abs(), random.within(760.0) / base.abs().ln()));
        pairs.push((base, random.within(18.0).round() / 2.0));
    }
    let (x, y): (Vec<f64>, Vec<f64>) = pairs.into_iter().unzip();
    check::<f64>(&tables::POW, &x, &y, f64::powf);
    check::<f32>(&tables::POW, &x, &y, f64::powf);
}

#[test]
fn familiar_values_are_exact() {
    let (one, mut e) = (1f64, 0f64);
    let operands = Operands { output: (&raw mut e).cast(), inputs: [(&raw const one).cast(); 3], count: 1 };
    // SAFETY: the operands are one `f64` each.
    unsafe { tables::EXP.loops[f64::KIND as usize].unwrap().run(&operands) }.unwrap();
    assert_eq!([e, simd::exp(1.0)], [std::f64::consts::E; 2]);
    assert_eq!(simd::log(std::f64::consts::E), 1.0);
    assert_eq!((simd::exp(0.0), simd::cos(0.0), simd::sin(std::f64::consts::FRAC_PI_2)), (1.0, 1.0, 1.0));
    assert_eq!((simd::erf(7.0), simd::erf(5f32), simd::tanh(30.0)), (1.0, 1.0, 1.0));
    assert_eq!((10f64.power(-3.0), 1.5f64.power(7.0), 16f64.power(0.25)), (0.001, 17.0859375, 2.0));
    assert!((1..2000).map(f64::from).all(|k| (k * k).power(1.5) == k * k * k));
}
