//! A draw as an operation of compiled code, where its stream is not known until the code runs.

use sumac_array::{Array, Element, Result, Scalar, Shape};
use sumac_graph::{Class, Opaque, ScalarOp, Shortcut, Type, Typing};
use sumac_runtime::RandomStream;

use crate::random_bits::{Words, ZIGGURAT, fill, fill_from};

/// Larger draws go to the threads.
const MOST_DIRECT: usize = 1 << 14;

/// Makes one element from its words and a parameter.
pub(crate) trait Sampler<T>: Fn(&mut Words, u64) -> T + Copy + Send + Sync + 'static {}

impl<T, F: Fn(&mut Words, u64) -> T + Copy + Send + Sync + 'static> Sampler<T> for F {}

fn word(scalar: &Array) -> u64 {
    scalar.get(&[]).and_then(Scalar::to_integer).unwrap_or(0) as u64
}

/// The stream that the first two inputs of a draw name.
pub(crate) fn stream_of(inputs: &[Array]) -> RandomStream {
    RandomStream { seed: word(&inputs[0]), stream: word(&inputs[1]) }
}

macro_rules! single_draws {
    ($($name:ident -> $output:ty = |$words:ident, $parameter:pat_param| $sample:expr;)*) => {$(
        /// A [`Draw`] of one number. As a plain function of its operands, it needs no memory.
        pub(crate) static $name: ScalarOp = {
            sumac_engine::func! {
                static FUNC = "a draw", cost 20, [seed, stream, parameter] {
                    [i64] -> $output {
                        let stream = RandomStream { seed: seed as u64, stream: stream as u64 };
                        let ($words, $parameter) = (&mut Words::only(stream), parameter as u64);
                        $sample
                    }
                }
            }
            ScalarOp::new("a draw", &FUNC, Typing::Same, Class::Integer)
        };
    )*};
}

single_draws! {
    UNIFORM -> f64 = |words, _| words.uniform();
    NORMAL -> f64 = |words, _| words.normal(&ZIGGURAT);
    BELOW -> i64 = |words, count| words.below(count) as i64;
}

/// Takes the seed, the stream's number and the sampler's parameter, as `i64` scalars.
pub(crate) struct Draw<T, S> {
    pub shape: Shape,
    pub sample: S,
    pub element: std::marker::PhantomData<T>,
}

impl<T: Element, S: Sampler<T>> Opaque for Draw<T, S> {
    fn name(&self) -> &str {
        "a draw"
    }

    fn types(&self, _inputs: &[Type]) -> Result<Vec<Type>> {
        Ok(vec![Type::new(&self.shape, T::DTYPE)])
    }

    fn run(&self, inputs: &[Array]) -> Result<Vec<Array>> {
        let (sample, parameter) = (self.sample, word(&inputs[2]));
        Ok(vec![fill(&self.shape, stream_of(inputs), |words| sample(words, parameter))?])
    }

    fn shortcut(&self, _inputs: &[Type]) -> Option<Shortcut> {
        let (size, sample) = (self.shape.iter().product::<usize>(), self.sample);
        (1..=MOST_DIRECT).contains(&size).then_some(Shortcut::new(move |addresses: &[*mut u8]| {
            // SAFETY: the addresses are of the three scalars, and of room for the result.
            let ([seed, stream, parameter], values) = unsafe {
                (
                    [0, 1, 2].map(|at| addresses[at].cast::<u64>().read()),
                    std::slice::from_raw_parts_mut(addresses[3].cast::<T>(), size),
                )
            };
            fill_from(0, values, RandomStream { seed, stream }, |words| sample(words, parameter));
            true
        }))
    }
}
