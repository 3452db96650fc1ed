//! The product of two sparse matrices, by Gustavson's method: each row of it is a sum of rows of the second.

use std::rc::Rc;

use sumac_array::{Array, Result, interrupt, with_dtype};
use sumac_graph::{Combine, Cotangent, Dialect, Opaque, Pullback, Tensor, Type};

use crate::moves::ABSENT;
use crate::pattern::Builder;
use crate::product::check_product;
use crate::term::Term;
use crate::used::pull_products;
use crate::{Pattern, Sparse};

/// Calls `found` with the columns, in no order, of each row of the product.
fn for_each_row(a: &Pattern, b: &Pattern, mut found: impl FnMut(&mut [u32]) -> Result<()>) -> Result<()> {
    let (mut seen_in, mut columns) = (vec![ABSENT; b.shape()[1]], Vec::new());
    for row in 0..a.shape()[0] {
        columns.clear();
        for &column in a.row(row).iter().flat_map(|&inner| b.row(inner as usize)) {
            if std::mem::replace(&mut seen_in[column as usize], row as u32) != row as u32 {
                columns.push(column);
            }
        }
        found(&mut columns)?;
    }
    Ok(())
}

impl Sparse {
    /// `self @ other`.
    pub fn times_sparse(&self, other: &Sparse) -> Result<Sparse> {
        let dtype = check_product((self.shape(), &self.values), (other.shape(), &other.values))?;
        let (a, b, shape) = (&self.pattern, &other.pattern, [self.shape()[0], other.shape()[1]]);
        // Counting first refuses a product that is too large before any of it is stored.
        let (mut count, mut checked) = (0, 0);
        for_each_row(a, b, |columns| {
            count += columns.len();
            if count > checked + (1 << 20) {
                checked = count;
                interrupt::check()?;
                crate::pattern::check_room(shape, count)?;
            }
            Ok(())
        })?;
        let mut builder = Builder::new(shape, count)?;
        for_each_row(a, b, |columns| {
            columns.sort_unstable();
            columns.iter().for_each(|&column| builder.push(column));
            builder.end_row()
        })?;
        let pattern = builder.finish();
        let form = Trilinear { patterns: [a.clone(), b.clone(), pattern.clone()], open: 2 };
        let values = Tensor::call_one(form, &[self.values.cast(dtype)?, other.values.cast(dtype)?])?;
        Sparse::new(pattern, values.made_of([&self.values, &other.values]))
    }
}

/// The sum of `a[i, k] * b[k, j] * c[i, j]`, with one of the three left open, and the other two as inputs. Leaving `c`
/// open gives the product, and leaving another open gives a derivative.
struct Trilinear {
    patterns: [Rc<Pattern>; 3],
    open: usize,
}

impl Trilinear {
    /// The two that are not open.
    fn given(open: usize) -> [usize; 2] {
        [usize::from(open == 0), if open == 2 { 1 } else { 2 }]
    }

    /// Calls `visit` with the positions, in the three patterns, of each term.
    #[inline(always)]
    fn for_each_term(&self, mut visit: impl FnMut([usize; 3]) -> Result<()>) -> Result<()> {
        let [a, b, c] = &self.patterns;
        let mut places = vec![0u32; c.shape()[1]];
        for row in 0..a.shape()[0] {
            if row.is_multiple_of(256) {
                interrupt::check()?;
            }
            c.span(row).for_each(|r| places[c.columns()[r] as usize] = r as u32);
            for p in a.span(row) {
                for q in b.span(a.columns()[p] as usize) {
                    visit([p, q, places[b.columns()[q] as usize] as usize])?;
                }
            }
        }
        Ok(())
    }

    fn run_as<T: Term>(&self, inputs: &[Array]) -> Result<Array> {
        let mut output = Array::zeros(&[self.patterns[self.open].len()], T::DTYPE)?;
        let (sums, x, y) = (output.values_mut::<T>()?, inputs[0].values::<T>()?, inputs[1].values::<T>()?);
        let ([first, second], x, y) = (Trilinear::given(self.open), &*x, &*y);
        self.for_each_term(|at| sums[at[self.open]].add_product(x[at[first]], y[at[second]]))?;
        Ok(output)
    }

    fn by_gather_and_scatter(&self, inputs: &[Tensor]) -> Result<Tensor> {
        let mut terms = Vec::new();
        self.for_each_term(|at| {
            terms.push(at);
            Ok(())
        })?;
        let positions = |which: usize| {
            Ok::<_, sumac_array::Error>([Array::from_fn(&[terms.len()], |k| terms[k][which] as i64)?.into()])
        };
        let [first, second] = Trilinear::given(self.open);
        let products = inputs[0].gather(&positions(first)?)?.mul(inputs[1].gather(&positions(second)?)?)?;
        let mut sums = Tensor::zeros(&[self.patterns[self.open].len()], products.dtype())?;
        sums.scatter(&positions(self.open)?, &products, Combine::Add)?;
        Ok(sums)
    }
}

impl Opaque for Trilinear {
    fn name(&self) -> &str {
        "sparse @ sparse"
    }

    fn types(&self, inputs: &[Type]) -> Result<Vec<Type>> {
        Ok(vec![Type::new(&[self.patterns[self.open].len()], inputs[0].dtype)])
    }

    fn run(&self, inputs: &[Array]) -> Result<Vec<Array>> {
        Ok(vec![with_dtype!(inputs[0].dtype(), T => self.run_as::<T>(inputs))?])
    }

    fn pull(&self, at: &Pullback) -> Result<Vec<Option<Cotangent>>> {
        let given = Trilinear::given(self.open);
        let has_all = [self.patterns[1].is_filled()[0], self.patterns[0].is_filled()[1], true];
        pull_products(at, given.map(|which| has_all[which]), &|own, cotangent, other| {
            let inputs = Trilinear::given(given[own]).map(|which| if which == self.open { cotangent } else { other });
            Tensor::call_one(
                Trilinear { patterns: self.patterns.clone(), open: given[own] },
                &inputs.map(Tensor::clone),
            )
        })
    }

    fn expand(&self, _: Dialect, inputs: &[Tensor]) -> Option<Result<Vec<Tensor>>> {
        Some(self.by_gather_and_scatter(inputs).map(|result| vec![result]))
    }
}
