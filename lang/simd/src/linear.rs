//! Steps that do several operations in one pass: `s₀·a₀ + (s₁·a₁)·b₁ + … + c`, summed from the left.
//!
//! Each operation rounds, as it would alone. A scale of ±1 and a constant of -0 change nothing, so one family of loops
//! serves every chain of additions, subtractions and multiplications by a scalar.

use std::marker::PhantomData;

use crate::{Body, LaneType, Real, Versions};

pub const MAX_TERMS: usize = 6;
/// The most terms in a sum where some term has two factors.
pub const MAX_MIXED_TERMS: usize = 4;

/// The output, and each factor that the loop has, must hold `count` elements; the output must overlap no factor.
#[derive(Clone, Copy)]
pub struct Terms {
    pub output: *mut u8,
    pub count: usize,
    pub scales: [f64; MAX_TERMS],
    pub factors: [[*const u8; 2]; MAX_TERMS],
    pub constant: f64,
}

/// `N` terms; bit `k` of `PRODUCTS` says that term `k` has a second factor.
struct Sum<T, const N: usize, const PRODUCTS: usize>(PhantomData<T>);

impl<T: Real, const N: usize, const PRODUCTS: usize> Body for Sum<T, N, PRODUCTS> {
    type Args = Terms;

    #[inline(always)]
    unsafe fn run(&Terms { output, count, scales, factors, constant }: &Terms) -> bool {
        // SAFETY: the output holds `count` elements, and overlaps no factor.
        let output = unsafe { std::slice::from_raw_parts_mut(output.cast(), count) };
        // SAFETY: the factors are as long as the output.
        unsafe { Self::write(output, scales.map(T::of), factors, T::of(constant)) };
        true
    }
}

impl<T: Real, const N: usize, const PRODUCTS: usize> Sum<T, N, PRODUCTS> {
    /// # Safety
    /// Each factor that this sum has must hold as many elements as the output.
    #[inline(always)]
    unsafe fn write(
        output: &mut [std::mem::MaybeUninit<T>],
        scales: [T; MAX_TERMS],
        factors: [[*const u8; 2]; MAX_TERMS],
        constant: T,
    ) {
        for (position, slot) in output.iter_mut().enumerate() {
            let mut sum = constant;
            for k in 0..N {
                // SAFETY: the caller vouches for the factors that this loop has.
                let term = unsafe {
                    let scaled = scales[k] * *factors[k][0].cast::<T>().add(position);
                    if PRODUCTS >> k & 1 == 1 { scaled * *factors[k][1].cast::<T>().add(position) } else { scaled }
                };
                sum = if k == 0 { term } else { sum + term };
            }
            slot.write(sum + constant);
        }
    }
}

fn find_for<T: Real>(terms: usize, products: usize) -> Option<Versions<Terms>> {
    macro_rules! shapes {
        ($($terms:literal: $($products:literal)*;)*) => {
            match (terms, products) {
                $($(($terms, $products) => Some(Versions::of::<Sum<T, $terms, $products>>()),)*)*
                _ => None,
            }
        };
    }
    shapes! {
        1: 0 1;
        2: 0 1 3;
        3: 0 1 3 4 5 7;
        4: 0 1 3 4 5 7 8 9 11 12 13 15;
        5: 0;
        6: 0;
    }
}

/// The loop for `terms` terms, where bit `k` of `products` marks a term with two factors. The first two terms commute,
/// and a lone product must be the first of them.
pub fn find(kind: LaneType, terms: usize, products: usize) -> Option<Versions<Terms>> {
    match kind {
        LaneType::F32 => find_for::<f32>(terms, products),
        LaneType::F64 => find_for::<f64>(terms, products),
        _ => None,
    }
}
