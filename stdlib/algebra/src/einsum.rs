//! Einstein summation: reads NumPy's subscripts into a contraction.

use sumac_array::{Result, bail, error, shape};
use sumac_graph::Tensor;
use sumac_runtime::{Def, Value};

pub(crate) const DEFS: &[Def] = &[Def::native(
    "einsum(subscripts, *operands, optimize=true)",
    "Multiplies the operands, matching axes by letter, and sums over the letters that are not after `->`. Without \
     `->`, the result has the letters that appear once, in alphabetical order. `...` stands for the remaining axes. \
     Lists of numbers may stand for the letters: `einsum(A, [0, 1], x, [1], [0])`. The cheapest order is used \
     whatever `optimize` says.",
    |_, args| {
        let Some(subscripts) = args.value("subscripts").as_text() else {
            return Ok(numbered(&[&[args.value(0).clone()], args.rest()].concat())?.into());
        };
        let operands: Vec<Tensor> = args.rest().iter().map(Value::to_tensor).collect::<Result<_>>()?;
        Ok(einsum(subscripts, &operands)?.into())
    },
)
.examples(&[("einsum(\"ij,j->i\", [[1, 2], [3, 4]], [1, 1])", "[3, 7]")])];

/// Letters are their own labels. The axes under `...` are labelled from here up, counting from the last.
const ELLIPSIS: u32 = 1 << 8;

/// The letters before and after a term's `...`; `after` is `None` if it has none.
struct Term {
    before: Vec<u32>,
    after: Option<Vec<u32>>,
}

impl Term {
    fn parse(text: &str) -> Result<Term> {
        let letters = |text: &str| -> Result<Vec<u32>> {
            let letter = |c: char| match c.is_ascii_alphabetic() {
                true => Ok(c.into()),
                false => bail!("`einsum` subscripts are letters and one `...`, but there is a {c:?}"),
            };
            text.chars().filter(|&c| c != ' ').map(letter).collect()
        };
        Ok(match text.split_once("...") {
            Some((before, after)) => Term { before: letters(before)?, after: Some(letters(after)?) },
            None => Term { before: letters(text)?, after: None },
        })
    }

    fn letters(&self) -> usize {
        self.before.len() + self.after.as_ref().map_or(0, Vec::len)
    }

    /// The labels, with `hidden` axes under the `...`.
    fn labels(&self, hidden: usize) -> Vec<u32> {
        let middle = (ELLIPSIS..ELLIPSIS + hidden as u32).rev();
        self.before.iter().copied().chain(middle).chain(self.after.iter().flatten().copied()).collect()
    }
}

fn spelt(label: u32) -> String {
    if label < ELLIPSIS { char::from(label as u8).to_string() } else { "...".to_owned() }
}

/// Each operand is followed by the numbers of its axes, and those of the result may come last.
fn numbered(values: &[Value]) -> Result<Tensor> {
    let letters = |axes: &Value| -> Result<String> {
        let letter = |number: i64| usize::try_from(number).ok().and_then(|at| ('A'..='Z').chain('a'..='z').nth(at));
        let numbers = axes.to_ints().map_err(|error| error.context("the axes of an operand of `einsum`"))?;
        numbers
            .into_iter()
            .map(letter)
            .collect::<Option<_>>()
            .ok_or_else(|| error!("`einsum` numbers axes from 0 to 51"))
    };
    let (pairs, result) = values.as_chunks::<2>();
    if pairs.is_empty() {
        bail!("`einsum` needs subscripts"; "write `einsum(\"ij,j->i\", A, x)`");
    }
    let mut subscripts = pairs.iter().map(|[_, axes]| letters(axes)).collect::<Result<Vec<_>>>()?.join(",");
    if let [axes] = result {
        subscripts = format!("{subscripts}->{}", letters(axes)?);
    }
    einsum(&subscripts, &pairs.iter().map(|[operand, _]| operand.to_tensor()).collect::<Result<Vec<_>>>()?)
}

fn einsum(subscripts: &str, operands: &[Tensor]) -> Result<Tensor> {
    let (left, right) = subscripts.split_once("->").map_or((subscripts, None), |(left, right)| (left, Some(right)));
    let terms: Vec<Term> = left.split(',').map(Term::parse).collect::<Result<_>>()?;
    if terms.len() != operands.len() {
        bail!("the subscripts of `einsum` describe {} operands, but it was given {}", terms.len(), operands.len());
    }
    let (mut inputs, mut hidden) = (Vec::new(), 0);
    for (at, (term, operand)) in terms.iter().zip(operands).enumerate() {
        let Some(extra) =
            operand.rank().checked_sub(term.letters()).filter(|&extra| extra == 0 || term.after.is_some())
        else {
            let shape = shape::format(operand.shape());
            bail!("`einsum` names {} axes of operand {at}, whose shape is {shape}", term.letters());
        };
        hidden = hidden.max(extra);
        inputs.push(term.labels(extra));
    }
    check_lengths(&inputs, operands)?;

    let count = |label: u32| inputs.iter().flatten().filter(|&&other| other == label).count();
    let output = match right {
        Some(right) => Term::parse(right)?,
        None => Term { before: Vec::new(), after: Some((0..ELLIPSIS).filter(|&label| count(label) == 1).collect()) },
    };
    if hidden > 0 && output.after.is_none() {
        bail!("the operands of `einsum` have axes under `...`, but its result has no `...`");
    }
    let output = output.labels(hidden);
    for (at, &label) in output.iter().enumerate() {
        if count(label) == 0 {
            bail!("`{}` is in the result of `einsum`, but in no operand", spelt(label));
        } else if output[..at].contains(&label) {
            bail!("`{}` appears twice in the result of `einsum`", spelt(label));
        }
    }
    Tensor::contract(&operands.iter().zip(inputs.iter().map(Vec::as_slice)).collect::<Vec<_>>(), &output)
}

/// Axes of one label must have one length. Between operands, a length of one broadcasts.
fn check_lengths(inputs: &[Vec<u32>], operands: &[Tensor]) -> Result<()> {
    let mut seen: Vec<(u32, usize, usize)> = Vec::new();
    for (at, (labels, operand)) in inputs.iter().zip(operands).enumerate() {
        for (&label, &length) in labels.iter().zip(operand.shape()) {
            let clashes = |&&(known, other, place): &&(u32, usize, usize)| {
                known == label && other != length && (place == at || (other != 1 && length != 1))
            };
            if let Some(&(_, other, place)) = seen.iter().find(clashes) {
                let (first, second) = (shape::format(operands[place].shape()), shape::format(operand.shape()));
                bail!(
                    "`{}` has two lengths in `einsum`: {other} in shape {first}, and {length} in shape {second}",
                    spelt(label)
                );
            }
            seen.retain(|&(known, other, _)| (known, other) != (label, length));
            seen.push((label, length, at));
        }
    }
    Ok(())
}
