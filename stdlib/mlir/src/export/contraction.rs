//! Brings a contraction to pairs of operands, and sees which of them are convolutions.

use super::body::Operation;
use super::crop::Crop;
use super::emit::{Deferred, Emitter};
use crate::arithmetic::Fold;
use sumac_array::{Result, Scalar, View};
use sumac_graph::{Contraction, Type};

/// A value with a label for each axis.
#[derive(Clone)]
pub struct Labelled {
    pub value: Deferred,
    pub labels: Vec<u32>,
}

impl Labelled {
    pub fn axes(&self, labels: &[u32]) -> Vec<usize> {
        labels.iter().filter_map(|label| self.labels.iter().position(|own| own == label)).collect()
    }

    pub fn lengths(&self, labels: &[u32]) -> Vec<usize> {
        self.axes(labels).iter().map(|&axis| self.value.shape()[axis]).collect()
    }

    fn count(&self, labels: &[u32]) -> usize {
        self.lengths(labels).iter().product()
    }
}

/// The labels of a product of two operands, by the part that they play.
pub struct Roles {
    pub batch: Vec<u32>,
    pub left: Vec<u32>,
    pub right: Vec<u32>,
    pub summed: Vec<u32>,
}

impl Roles {
    fn new(a: &Labelled, b: &Labelled, kept: &[u32]) -> Roles {
        let of = |x: &Labelled, wanted: &dyn Fn(&u32) -> bool| x.labels.iter().copied().filter(wanted).collect();
        Roles {
            batch: of(a, &|label| b.labels.contains(label) && kept.contains(label)),
            left: of(a, &|label| !b.labels.contains(label)),
            right: of(b, &|label| !a.labels.contains(label)),
            summed: of(a, &|label| b.labels.contains(label) && !kept.contains(label)),
        }
    }

    /// The result's labels and type.
    pub fn result(&self, a: &Labelled, b: &Labelled) -> (Vec<u32>, Type) {
        let lengths = [a.lengths(&self.batch), a.lengths(&self.left), b.lengths(&self.right)].concat();
        ([&self.batch[..], &self.left, &self.right].concat(), Type::new(&lengths, a.value.dtype()))
    }
}

/// Channels last: the input is N…C and the kernel …IO.
pub struct Convolution {
    pub input: Deferred,
    pub kernel: Deferred,
    pub strides: Vec<usize>,
    pub dilations: Vec<usize>,
    pub groups: usize,
    pub result: Type,
}

impl Emitter {
    pub fn contract(&mut self, contraction: &Contraction, operands: &[Deferred]) -> Result<Deferred> {
        let (all, lengths) = contraction.space(&operands.iter().map(Deferred::shape).collect::<Vec<_>>());
        let (output, result) = (&contraction.output[..], &lengths[..contraction.output.len()]);
        if lengths.contains(&0) {
            return Ok(Deferred::splat(Scalar::zero(operands[0].dtype()), result));
        }
        let length = |label: &u32| all.iter().position(|known| known == label).map_or(1, |axis| lengths[axis]);
        let labelled = operands.iter().zip(&contraction.inputs);
        let mut factors: Vec<Labelled> =
            labelled.map(|(value, labels)| Labelled { value: value.clone(), labels: labels.to_vec() }).collect();
        let needed = |others: &[Labelled]| {
            others.iter().flat_map(|other| &other.labels).chain(output).copied().collect::<Vec<u32>>()
        };
        while factors.len() > 1 {
            // The pair whose product has the smallest iteration space goes first.
            let work = |&(j, k): &(usize, usize)| {
                let extra = factors[k].labels.iter().filter(|label| !factors[j].labels.contains(label));
                factors[j].labels.iter().chain(extra).map(length).fold(1usize, usize::saturating_mul)
            };
            let (j, k) =
                (0..factors.len()).flat_map(|k| (0..k).map(move |j| (j, k))).min_by_key(work).unwrap_or((0, 1));
            let (b, a) = (factors.remove(k), factors.remove(j));
            let kept = needed(&factors);
            let (a, b) = (
                self.sum_out(&a, &[&kept[..], &b.labels].concat())?,
                self.sum_out(&b, &[&kept[..], &a.labels].concat())?,
            );
            factors.insert(j, self.multiply(a, b, &kept)?);
        }
        let last = self.sum_out(&factors[0], output)?;
        self.permute(&last.value, &last.axes(output))
    }

    /// Sums over the labels that are not `kept`.
    fn sum_out(&mut self, x: &Labelled, kept: &[u32]) -> Result<Labelled> {
        let (labels, summed): (Vec<u32>, Vec<u32>) = x.labels.iter().partition(|label| kept.contains(label));
        Ok(Labelled { value: self.reduce(Fold::Sum, &x.value, &x.axes(&summed))?, labels })
    }

    fn multiply(&mut self, mut a: Labelled, mut b: Labelled, kept: &[u32]) -> Result<Labelled> {
        for (input, kernel) in [(&a, &b), (&b, &a)] {
            if let Some(result) = self.convolve(input, kernel, kept)? {
                return Ok(result);
            }
        }
        // The operand whose own axes come first in the result goes on the left, which saves a transpose.
        let place = |x: &Labelled, other: &Labelled| {
            kept.iter().position(|label| x.labels.contains(label) && !other.labels.contains(label))
        };
        if place(&a, &b).zip(place(&b, &a)).is_some_and(|(first, second)| second < first) {
            std::mem::swap(&mut a, &mut b);
        }
        if !self.is_linalg() {
            return self.dot_general(&a, &b, kept);
        }
        let roles = Roles::new(&a, &b, kept);
        let (labels, ty) = roles.result(&a, &b);
        if let Some(value) = self.named_product(&a, &b, &roles, &ty)? {
            return Ok(Labelled { value, labels });
        }
        let space = [&labels[..], &roles.summed].concat();
        let lengths = [&ty.shape[..], &a.lengths(&roles.summed)].concat();
        let mut spread = |x: &Labelled| {
            let axes = x.labels.iter().filter_map(|label| space.iter().position(|known| known == label));
            self.view(&x.value, &View::spread(x.value.shape(), &lengths, axes))
        };
        let factors = [spread(&a)?, spread(&b)?];
        let product = Operation::Spelled(self.fold_spelling(Fold::Product, ty.dtype)?);
        let terms = self.elementwise(product, &factors, &Type::new(&lengths, ty.dtype))?;
        Ok(Labelled {
            value: self.reduce(Fold::Sum, &terms, &(labels.len()..space.len()).collect::<Vec<_>>())?,
            labels,
        })
    }

    /// `dot_general` names its axes, so an operand that is only transposed is read as it lies.
    fn dot_general(&mut self, a: &Labelled, b: &Labelled, kept: &[u32]) -> Result<Labelled> {
        let untransposed = |x: &Labelled| {
            let places = x.value.view.as_ref().and_then(|view| view.as_spread(&x.value.base.shape));
            let labels = places
                .and_then(|places| places.iter().map(|place| Some(x.labels[(*place)?])).collect::<Option<Vec<_>>>());
            labels
                .filter(|labels| labels.len() == x.labels.len())
                .map_or_else(|| x.clone(), |labels| Labelled { value: x.value.unviewed(), labels })
        };
        let (a, b) = (untransposed(a), untransposed(b));
        let roles = Roles::new(&a, &b, kept);
        let (labels, ty) = roles.result(&a, &b);
        Ok(Labelled { value: self.dot_stablehlo(&a, &b, &roles, ty)?, labels })
    }

    /// If `input` is a view of windows whose inner axes `kernel` sums over: their convolution.
    fn convolve(&mut self, input: &Labelled, kernel: &Labelled, kept: &[u32]) -> Result<Option<Labelled>> {
        let Some(crop) = input.value.view.as_ref().and_then(Crop::new) else { return Ok(None) };
        let roles = Roles::new(input, kernel, kept);
        let long = input.value.shape().iter().filter(|&&length| length > 1).count();
        if !crop.flipped.is_empty() || !crop.uses_each_axis_once() || crop.terms.iter().flatten().count() != long {
            return Ok(None);
        }
        // The box gets a label for each of its axes: a window's is that of its position.
        let (mut labels, mut places, mut taps, mut strides, mut dilations) = (vec![], vec![], vec![], vec![], vec![]);
        for terms in crop.terms.iter().filter(|terms| !terms.is_empty()) {
            let mut terms: Vec<(u32, usize)> = terms.iter().map(|&(axis, by)| (input.labels[axis], by)).collect();
            terms.sort_by_key(|term| roles.summed.contains(&term.0));
            labels.push(terms[0].0);
            match terms[..] {
                [_] => {}
                [(place, stride), (tap, dilation)] if roles.left.contains(&place) && roles.summed.contains(&tap) => {
                    places.push(place);
                    taps.push(tap);
                    strides.push(stride);
                    dilations.push(dilation);
                }
                _ => return Ok(None),
            }
        }
        let groups = input.count(&roles.batch);
        if places.is_empty()
            || (self.is_linalg() && (groups > 1 || places.len() > 3 || !input.value.dtype().is_float()))
        {
            return Ok(None);
        }
        let without =
            |all: &[u32], some: &[u32]| all.iter().copied().filter(|label| !some.contains(label)).collect::<Vec<_>>();
        let (images, features) = (without(&roles.left, &places), without(&roles.summed, &taps));
        let boxed = self.view(&input.value.unviewed(), &crop.boxed())?;
        let boxed =
            self.reshape(&boxed, &crop.lengths.iter().copied().filter(|&length| length > 1).collect::<Vec<_>>())?;
        let boxed = Labelled { value: boxed, labels };
        let (count, depth, outputs) =
            (input.count(&images), input.count(&features), groups * kernel.count(&roles.right));
        let mut arrange = |x: &Labelled, order: &[&[u32]], lengths: &[&[usize]]| {
            let moved = self.permute(&x.value, &x.axes(&order.concat()))?;
            self.reshape(&moved, &lengths.concat())
        };
        let convolution = Convolution {
            input: arrange(
                &boxed,
                &[&images, &places, &roles.batch, &features],
                &[&[count], &boxed.lengths(&places), &[groups * depth]],
            )?,
            kernel: arrange(
                kernel,
                &[&taps, &features, &roles.batch, &roles.right],
                &[&kernel.lengths(&taps), &[depth, outputs]],
            )?,
            strides,
            dilations,
            groups,
            result: Type::new(&[&[count], &input.lengths(&places)[..], &[outputs]].concat(), input.value.dtype()),
        };
        let result =
            if self.is_linalg() { self.convolve_linalg(convolution)? } else { self.convolve_stablehlo(convolution)? };
        let own = [&images[..], &places, &roles.batch].concat();
        let value = self.reshape(&result, &[input.lengths(&own), kernel.lengths(&roles.right)].concat())?;
        Ok(Some(Labelled { value, labels: [own, roles.right].concat() }))
    }
}
