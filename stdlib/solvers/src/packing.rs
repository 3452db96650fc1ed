//! Lays a structure of arrays out as one vector, which is all that the algorithms see.

use sumac_array::{DType, Result, Shape, bail, shape};
use sumac_graph::Tensor;
use sumac_runtime::{Tree, Value, tree_map};

#[derive(Clone)]
pub(super) struct Packing {
    tree: Tree,
    shapes: Vec<Shape>,
}

/// A structure's arrays end to end, as `f64` or `c128`.
pub(super) fn join(leaves: &[Tensor]) -> Result<Tensor> {
    let flat = |leaf: &Tensor| leaf.cast(leaf.dtype().promote(DType::F64))?.ravel();
    match leaves {
        [] => Tensor::zeros(&[0], DType::F64),
        [only] => flat(only),
        _ => Tensor::concat(&leaves.iter().map(flat).collect::<Result<Vec<_>>>()?, 0),
    }
}

impl Packing {
    /// The layout of `value`, and its vector.
    pub fn new(value: &Value) -> Result<(Packing, Tensor)> {
        let (tree, leaves) = Tree::flatten_dense(value)?;
        let vector = join(&leaves)?;
        if vector.size() == 0 {
            bail!("expected numbers, found {}", value.describe());
        }
        Ok((Packing { tree, shapes: leaves.iter().map(|leaf| Shape::from_slice(leaf.shape())).collect() }, vector))
    }

    /// The vector of a value that should be laid out in this way. A tuple of numbers passes for an array, and back.
    pub fn pack(&self, value: &Value) -> Result<Tensor> {
        let leaves = match (&self.tree, value) {
            (Tree::Leaf, _) => vec![value.to_tensor()?],
            (Tree::Tuple(_), Value::Tensor(_)) => {
                value.to_items()?.into_iter().map(Value::into_tensor).collect::<Result<_>>()?
            }
            _ => match Tree::flatten_dense(value)? {
                (tree, leaves) if tree == self.tree => leaves,
                _ => self.leaves_by_name(value)?,
            },
        };
        if leaves.len() != self.shapes.len() {
            bail!("expected {} items, found {}", self.shapes.len(), value.describe());
        }
        for (leaf, expected) in leaves.iter().zip(&self.shapes) {
            if leaf.shape() != expected.as_slice() {
                bail!("expected shape {}, found shape {}", shape::format(expected), shape::format(leaf.shape()));
            }
        }
        join(&leaves)
    }

    /// The arrays of a structure whose fields may be in another order.
    fn leaves_by_name(&self, value: &Value) -> Result<Vec<Tensor>> {
        let layout = self.tree.rebuild(self.shapes.iter().map(|_| 0.0));
        let reordered = tree_map(&[layout, value.clone()], &mut |mut pair| Ok(pair.swap_remove(1)))?;
        Ok(Tree::flatten_dense(&reordered)?.1)
    }

    /// The structure from the last axis of `vectors`. Their other axes go in front of each array's own.
    pub fn unpack(&self, vectors: &Tensor) -> Result<Value> {
        let (axis, mut stop) = (vectors.rank() - 1, 0);
        let leaf = |own: &Shape| {
            let start = stop;
            stop += own.iter().product::<usize>();
            let part = if self.shapes.len() == 1 { vectors.clone() } else { vectors.slice(axis, start, stop)? };
            part.reshape(&vectors.shape()[..axis].iter().chain(own).copied().collect::<Shape>())
        };
        Ok(self.tree.rebuild(self.shapes.iter().map(leaf).collect::<Result<Vec<_>>>()?))
    }
}
