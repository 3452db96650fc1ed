//! What the engine promises at real sizes: what it stores, when it fails, and how it adds.

use std::sync::{Mutex, MutexGuard, PoisonError};

use sumac_array::interrupt::{self, Flag};
use sumac_array::{Array, DType, ErrorKind, Scalar, Site, View, memory, site};
use sumac_engine::funcs::*;
use sumac_engine::{CastMode, Func, Lazy, Reducer, contract, discard_pending, explain, flush};

/// The count of allocated bytes is the process's.
fn alone() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

fn waves(shape: &[usize]) -> Lazy {
    Array::from_fn(shape, |k| (k as f64 * 0.7).sin()).unwrap().into()
}

fn number(value: impl Into<Scalar>) -> Lazy {
    Array::scalar(value.into()).into()
}

fn unary(func: &Func, x: &Lazy) -> Lazy {
    Lazy::map(func, &[x]).unwrap()
}

fn binary(a: &Lazy, func: &Func, b: &Lazy) -> Lazy {
    Lazy::map(func, &[a, b]).unwrap()
}

fn reduce(x: &Lazy, reducer: Reducer, axes: &[usize]) -> Lazy {
    x.reduce(reducer, axes).unwrap()
}

/// The bytes of arrays that computing a value allocates, and the nests that it runs.
fn cost(value: &Lazy) -> (usize, Vec<String>) {
    let before = memory::total();
    let (_, nests) = explain(|| value.force().unwrap());
    (memory::total() - before, nests)
}

#[test]
fn fused_work_stores_only_its_result() {
    let _turn = alone();
    let (x, bytes) = (waves(&[200, 500]), 200 * 500 * 8);
    let product = binary(&binary(&number(3.0), &MUL, &x), &MUL, &x);
    let arithmetic = binary(&binary(&binary(&number(2.0), &MUL, &x), &ADD, &product), &SUB, &x);
    assert!((bytes..bytes * 9 / 8).contains(&cost(&arithmetic).0));
    assert_eq!(cost(&reduce(&unary(&EXP, &x).reshape(&[100_000]).unwrap(), Reducer::Sum, &[0])).0, 0);

    let by_row = |x: &Lazy, reducer| reduce(x, reducer, &[1]).reshape(&[200, 1]).unwrap();
    let weights = unary(&EXP, &binary(&x, &SUB, &by_row(&x, Reducer::Max)));
    let (allocated, nests) = cost(&binary(&weights, &DIV, &by_row(&weights, Reducer::Sum)));
    assert!(allocated < bytes * 9 / 8);
    assert_eq!(nests.iter().map(|line| line.matches("exp").count()).collect::<Vec<_>>(), [1]);
}

#[test]
fn nested_reductions_never_store_their_iteration_space() {
    let _turn = alone();
    for width in [2, 9] {
        let differences = binary(&waves(&[500, 1, width]), &SUB, &waves(&[300, width]));
        let squares = reduce(&binary(&differences, &MUL, &differences), Reducer::Sum, &[2]);
        assert!(cost(&reduce(&squares, Reducer::ArgMin, &[1])).0 < 100_000);
        assert!(cost(&reduce(&unary(&SQRT, &squares), Reducer::Sum, &[0, 1])).0 < 100_000);
    }
}

#[test]
fn a_costly_value_that_is_used_again_is_kept() {
    let _turn = alone();
    let costly = unary(&EXP, &waves(&[10_000]));
    let nests = (0..6).flat_map(|k| cost(&reduce(&binary(&costly, &ADD, &number(f64::from(k))), Reducer::Sum, &[0])).1);
    assert_eq!(nests.filter(|line| line.contains("exp")).count(), 2);
}

#[test]
fn a_long_chain_needs_little_stack() {
    let _turn = alone();
    let one = number(1.0);
    let chain = (0..1500).fold(Lazy::from(Array::zeros(&[4100], DType::F64).unwrap()), |x, _| binary(&x, &ADD, &one));
    assert_eq!(chain.force().unwrap().get(&[7]), Some(Scalar::F64(1500.0)));
}

#[test]
fn an_error_is_found_even_if_its_value_is_dropped_or_partly_used() {
    let _turn = alone();
    let overflowing = || {
        site::set(Site(7));
        let product = binary(&Lazy::iota(200_000).unwrap(), &MUL, &number(i64::MAX / 100_000));
        site::set(Site(8));
        product
    };
    drop(overflowing());
    let error = flush().unwrap_err();
    assert!(error.message().contains("overflow: 100001 *"), "{error}");
    assert_eq!(error.site(), Some(Site(7)));

    overflowing().view(&View::slice(&[200_000], 0, 0, 10, 1)).unwrap().force().unwrap();
    assert!(flush().is_err());
    drop(overflowing());
    discard_pending();
    flush().unwrap();

    let gathered = waves(&[5000]).gather(&[&Lazy::iota(5001).unwrap()]).unwrap();
    assert_eq!(gathered.force().unwrap_err().message(), "index 5000 is out of range for an axis of length 5000");
    discard_pending();
}

#[test]
fn integer_reductions_fail_only_if_the_result_does_not_fit() {
    let _turn = alone();
    for length in [10, 10_000] {
        let of = |element: &dyn Fn(usize) -> i64, reducer| {
            let result =
                Lazy::from(Array::from_fn(&[length], element)?).reduce(reducer, &[0]).and_then(Lazy::into_array);
            discard_pending();
            result.map(|total| total.get(&[]))
        };
        let cancelling = |k| if k < length / 2 { i64::MAX } else { -i64::MAX };
        assert_eq!(of(&cancelling, Reducer::Sum).unwrap(), Some(Scalar::I64(0)));
        assert_eq!(of(&|k| if k == length - 1 { 0 } else { 1 << 40 }, Reducer::Prod).unwrap(), Some(Scalar::I64(0)));
        assert!(of(&|_| i64::MAX / 9, Reducer::Sum).is_err());
        assert!(of(&|k| if k == 0 { i64::MIN } else { -1 }, Reducer::Prod).is_err());
    }
}

#[test]
fn checked_conversions_agree_with_those_of_scalars() {
    let floats = [0.0, 1.0, -0.9, -1.0, 2.5, 2147483647.5, -2147483648.9, 4294967296.0, f64::NAN, f64::INFINITY];
    let edges = [2f64.powi(63), -(2f64.powi(63)), 2f64.powi(64), -9.3e18];
    for value in floats.into_iter().chain(edges).map(Scalar::F64) {
        for (from, to) in DType::ALL[..7].iter().flat_map(|&from| DType::ALL.map(|to| (from, to))) {
            let value = value.wrapping_cast(from);
            for (mode, expected) in [(CastMode::Checked, value.cast(to)), (CastMode::Exact, value.exact_cast(to))] {
                let got = number(value).cast(to, mode).and_then(Lazy::into_array).ok().and_then(|array| array.get(&[]));
                assert_eq!(format!("{got:?}"), format!("{:?}", expected.ok()), "{value:?} to {to} by {mode:?}");
            }
        }
    }
}

#[test]
fn sums_are_accurate_along_every_axis_and_do_not_depend_on_threads() {
    let _turn = alone();
    let tenths = Array::full(&[100_000, 3], Scalar::F64(0.1)).unwrap();
    let (uneven, wide) = (waves(&[3000, 100]).force().unwrap(), waves(&[100, 3000]).force().unwrap());
    let on = |threads: usize| {
        rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(|| {
            let sum = |x: &Array, axes: &[usize]| reduce(&x.clone().into(), Reducer::Sum, axes).force().unwrap();
            let dot = contract(&[(&uneven, &[0, 1]), (&wide, &[1, 0])], &[], false).unwrap();
            [sum(&tenths, &[0]), sum(&uneven, &[0]), sum(&uneven, &[0, 1]), sum(&wide, &[1]), dot]
        })
    };
    let (serial, parallel) = (on(1), on(5));
    assert!(serial.iter().zip(&parallel).all(|(a, b)| a.same_bits(b)));
    // Adding in order would be out by 2e-8.
    assert!(serial[0].scalars().all(|total| (total.to_f64() - 10_000.0).abs() < 3e-11));
}

#[test]
fn endless_work_can_be_interrupted() {
    let flag = Flag::default();
    interrupt::install(flag.clone());
    let endless = Lazy::from(Array::splat(&[1 << 50], Scalar::F64(1.0)).unwrap());
    let total = reduce(&unary(&EXP, &endless), Reducer::Sum, &[0]);
    std::thread::spawn(move || {
        std::thread::sleep(std::time::Duration::from_millis(20));
        flag.raise();
    });
    assert_eq!(total.force().unwrap_err().kind(), ErrorKind::Interrupted);
}
