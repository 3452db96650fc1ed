//! What subscripts select from a matrix: a block of rows and columns, or single places.

use sumac_array::{DType, Result, Shape, bail, shape};
use sumac_graph::{Index, Tensor};

use crate::matrix::varies;

pub(crate) enum Selection {
    /// Every pair of a row and a column. `shape` is the result's, which lacks an axis that had a single position.
    Block { rows: Vec<i64>, columns: Vec<i64>, shape: Shape },
    /// Rows and columns of one shape, in range, which a transform may trace.
    Places { rows: Tensor, columns: Tensor },
}

pub(crate) fn listed(positions: &Tensor) -> Result<Vec<i64>> {
    Ok(positions.array()?.values::<i64>()?.into_owned())
}

impl Selection {
    /// `None` for the subscripts that only a dense copy can take.
    pub fn new(shape: [usize; 2], indices: &[Index]) -> Result<Option<Selection>> {
        if let [Index::Array(mask)] = indices
            && mask.dtype().is_bool()
            && mask.shape() == shape
            && let [rows, columns] = &mask.nonzero()?[..]
        {
            return Ok(Some(Selection::Places { rows: rows.clone(), columns: columns.clone() }));
        }
        let taken: usize = indices.iter().map(Index::width).sum();
        if taken > 2 {
            bail!("too many indices: {taken} for an array of shape {}", shape::format(&shape));
        }
        let pair = match indices {
            [] | [Index::Ellipsis] => [&Index::ALL; 2],
            [Index::Ellipsis, a, b] | [a, Index::Ellipsis, b] | [a, b, Index::Ellipsis] => [a, b],
            [a] | [a, Index::Ellipsis] => [a, &Index::ALL],
            [Index::Ellipsis, b] => [&Index::ALL, b],
            [a, b] => [a, b],
            _ => return Ok(None),
        };
        if pair.iter().any(|index| index.width() != 1) {
            return Ok(None);
        }
        let positions = |axis: usize| match pair[axis] {
            &Index::At(at) if (0..shape[axis] as i64).contains(&at) => Ok(Tensor::from(at).typed()),
            index => Tensor::iota(shape[axis])?.get(std::slice::from_ref(index))?.cast(DType::I64),
        };
        let (rows, columns) = (positions(0)?, positions(1)?);
        let has_slice = pair.iter().any(|index| matches!(index, Index::Slice { .. }));
        let is_known = !varies(&rows) && !varies(&columns);
        let shape: Shape = match (rows.shape(), columns.shape()) {
            (a @ ([] | [_]), b @ ([] | [_])) if has_slice && is_known => [a, b].concat().into(),
            _ if has_slice => return Ok(None),
            (&[height, 1], &[width] | &[1, width]) if is_known => Shape::from_slice(&[height, width]),
            (a, b) => {
                let common = shape::broadcast(a, b).map_err(|error| error.context("index arrays"))?;
                let (rows, columns) = (rows.broadcast_to(&common)?, columns.broadcast_to(&common)?);
                return Ok(Some(Selection::Places { rows, columns }));
            }
        };
        Ok(Some(Selection::Block { rows: listed(&rows)?, columns: listed(&columns)?, shape }))
    }
}
