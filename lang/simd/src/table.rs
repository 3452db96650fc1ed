//! A scalar function's loops, one per element type, and the macro that makes them from expressions.

use std::marker::PhantomData;

use crate::{Body, C128, Isa, Versions};

/// The element types, in the order of the array crate's dtypes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LaneType {
    Bool,
    I32,
    I64,
    U32,
    U64,
    F32,
    F64,
    C128,
}

impl LaneType {
    pub const ALL: [LaneType; 8] = [
        LaneType::Bool,
        LaneType::I32,
        LaneType::I64,
        LaneType::U32,
        LaneType::U64,
        LaneType::F32,
        LaneType::F64,
        LaneType::C128,
    ];
}

/// A type that loops work on.
pub trait Lane: Copy + PartialEq + 'static {
    const KIND: LaneType;
    const NAME: &'static str;
}

macro_rules! lanes {
    ($($rust:ty, $kind:ident, $name:literal;)*) => {$(
        impl Lane for $rust {
            const KIND: LaneType = LaneType::$kind;
            const NAME: &'static str = $name;
        }
    )*};
}

lanes! {
    bool, Bool, "bool"; i32, I32, "i32"; i64, I64, "i64"; u32, U32, "u32";
    u64, U64, "u64"; f32, F32, "f32"; f64, F64, "f64"; C128, C128, "c128";
}

/// The arguments of an elementwise loop. Each input that the function has, and the output, must hold `count` aligned
/// elements of the loop's types; the output must overlap no input.
#[derive(Clone, Copy)]
pub struct Operands {
    pub output: *mut u8,
    pub inputs: [*const u8; 3],
    pub count: usize,
}

/// A function of `N` elements of one type. [`table!`](crate::table) implements it.
pub trait Formula<const N: usize> {
    type In: Lane;
    type Out: Lane;

    /// Branch-free, and right wherever `is_special` is false.
    fn common(inputs: [Self::In; N]) -> Self::Out;
    fn is_special(inputs: [Self::In; N]) -> bool;
    /// Right everywhere.
    fn complete(inputs: [Self::In; N]) -> Result<Self::Out, String>;
}

struct Elementwise<K, const N: usize>(PhantomData<K>);

/// # Safety
/// The first `N` inputs must have an element at `position`.
#[inline(always)]
unsafe fn read<T: Copy, const N: usize>(inputs: &[*const u8; 3], position: usize) -> [T; N] {
    // SAFETY: passed on from the caller.
    unsafe {
        let mut values = [*inputs[0].cast::<T>().add(position); N];
        if N > 1 {
            values[1] = *inputs[1].cast::<T>().add(position);
        }
        if N > 2 {
            values[2] = *inputs[2].cast::<T>().add(position);
        }
        values
    }
}

impl<K: Formula<N>, const N: usize> Body for Elementwise<K, N> {
    type Args = Operands;

    #[inline(always)]
    unsafe fn run(&Operands { output, inputs, count }: &Operands) -> bool {
        let mut special = false;
        for position in 0..count {
            // SAFETY: every operand has `count` elements.
            unsafe {
                let values = read(&inputs, position);
                output.cast::<K::Out>().add(position).write(K::common(values));
                special |= K::is_special(values);
            }
        }
        !special
    }
}

/// # Safety
/// As [`Operands`] documents.
unsafe fn one_by_one<K: Formula<N>, const N: usize>(operands: &Operands) -> Result<(), String> {
    for position in 0..operands.count {
        // SAFETY: every operand has `count` elements.
        unsafe { operands.output.cast::<K::Out>().add(position).write(K::complete(read(&operands.inputs, position))?) }
    }
    Ok(())
}

/// For machine code to call. The parameters past the function's own are ignored.
extern "C" fn direct<K: Formula<N>, const N: usize>(first: K::In, second: K::In, third: K::In) -> K::Out {
    let inputs = std::array::from_fn(|position| [first, second, third][position]);
    K::complete(inputs).unwrap_or_else(|_| K::common(inputs))
}

/// A C function that takes one element of each operand, and gives the result.
#[derive(Clone, Copy)]
pub struct Direct {
    pub(crate) plain: *const (),
    /// For a processor with fused multiply-adds.
    pub(crate) fused: *const (),
}

impl Direct {
    pub fn address(self) -> usize {
        (if Isa::can_fuse() { self.fused } else { self.plain }).expose_provenance()
    }
}

// SAFETY: they are addresses of code, which nothing writes.
unsafe impl Sync for Direct {}
// SAFETY: as above.
unsafe impl Send for Direct {}

/// One function on one element type.
#[derive(Clone, Copy)]
pub struct Loop {
    pub output: LaneType,
    /// Whether some input is an error.
    pub can_fail: bool,
    /// For a function of floats or of 64-bit integers that cannot fail, and gives no complex number.
    pub direct: Option<Direct>,
    pub(crate) vector: Versions<Operands>,
    pub(crate) scalar: unsafe fn(&Operands) -> Result<(), String>,
}

impl Loop {
    pub const fn of<K: Formula<N>, const N: usize>(can_fail: bool) -> Loop {
        let is_direct = matches!(K::In::KIND, LaneType::F32 | LaneType::F64 | LaneType::I64 | LaneType::U64)
            && !matches!(K::Out::KIND, LaneType::C128);
        let plain = direct::<K, N> as *const ();
        let direct = if is_direct && !can_fail { Some(Direct { plain, fused: plain }) } else { None };
        let vector = Versions::of::<Elementwise<K, N>>();
        Loop { output: K::Out::KIND, can_fail, direct, vector, scalar: one_by_one::<K, N> }
    }

    /// # Safety
    /// As [`Operands`] documents.
    #[inline]
    pub unsafe fn run(&self, operands: &Operands) -> Result<(), String> {
        // SAFETY: passed on from the caller.
        unsafe { if self.vector.run(operands) { Ok(()) } else { (self.scalar)(operands) } }
    }

    /// The same results, without vector instructions: quicker for a single element.
    ///
    /// # Safety
    /// As [`Operands`] documents.
    #[inline]
    pub unsafe fn run_scalar(&self, operands: &Operands) -> Result<(), String> {
        // SAFETY: passed on from the caller.
        unsafe { (self.scalar)(operands) }
    }
}

/// One function on every element type that it takes.
pub struct Table {
    pub name: &'static str,
    pub arity: usize,
    /// Roughly, the time per element in units of one addition.
    pub cost: u32,
    /// By the operands' [`LaneType`].
    pub loops: [Option<Loop>; 8],
}

/// Makes a [`Table`]. The engine's `func!` takes the same arguments, and documents them.
#[macro_export]
macro_rules! table {
    ($name:expr, cost $cost:expr, $parameters:tt {$(use $shared:path;)? $(
        [$($input:ty),+] -> $output:ty $common:block
        $(else if ($special:expr) $fallback:block)?
        $(fail if ($bad:expr) $message:block)?
    )*}) => {{
        const ARITY: usize = $crate::table!(@count $parameters);
        #[allow(unused_mut, unused_variables)]
        let mut loops: [Option<$crate::Loop>; 8] = [None; 8];
        $(#[allow(unused_mut)]
        let mut loops = $shared;)?
        $($crate::table!(@types loops, $parameters, [$($input),+], {
            $output, $common, [$($special, $fallback)?], [$($bad, $message)?]
        });)*
        $crate::Table { name: $name, arity: ARITY, cost: $cost, loops }
    }};
    (@count [$($parameter:ident),+]) => { [$(stringify!($parameter)),+].len() };
    (@types $loops:ident, $parameters:tt, [$($input:ty),+], $rule:tt) => {
        $($crate::table!(@loop $loops, $parameters, $input, $rule);)+
    };
    (@loop $loops:ident, $parameters:tt, $input:ty, {
        $output:ty, $common:block, [$($special:expr, $fallback:block)?], [$($bad:expr, $message:block)?]
    }) => {{
        type T = $input;
        struct Rule;
        // One expression serves many types, and is needlessly general for some of them.
        #[allow(unused_variables, unused_comparisons, clippy::all)]
        impl $crate::Formula<ARITY> for Rule {
            type In = T;
            type Out = $output;

            #[inline(always)]
            fn common($parameters: [T; ARITY]) -> $output $common

            #[inline(always)]
            fn is_special($parameters: [T; ARITY]) -> bool {
                false $(| $special)? $(| $bad)?
            }

            #[inline(always)]
            fn complete($parameters: [T; ARITY]) -> ::std::result::Result<$output, String> {
                $(if $bad { return Err(String::from($message)); })?
                $(if $special { return Ok($fallback); })?
                Ok(Self::common($parameters))
            }
        }
        let failures: &[&str] = &[$(stringify!($bad))?];
        $loops[<T as $crate::Lane>::KIND as usize] = Some($crate::Loop::of::<Rule, ARITY>(!failures.is_empty()));
    }};
}
