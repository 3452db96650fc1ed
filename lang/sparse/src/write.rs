//! Writing into a part of a sparse matrix. A zero that is written is not stored.

use std::collections::HashMap;
use std::rc::Rc;

use sumac_array::{Array, Result, bail, shape};
use sumac_graph::{Combine, Index, Tensor};

use crate::matrix::varies;
use crate::moves::{ABSENT, Moves};
use crate::pattern::check_room;
use crate::subscripts::{Selection, listed};
use crate::{Operand, Sparse};

/// For each position along an axis, its last place in `list`.
fn last_places(list: &[i64], length: usize) -> Vec<u32> {
    let mut places = vec![ABSENT; length];
    (0..).zip(list).for_each(|(place, &position)| places[position as usize] = place);
    places
}

/// `value` without leading unit axes that `place` lacks, if it can fill that.
fn fitted(value: &Tensor, place: &[usize]) -> Result<Tensor> {
    let (extra, own) = value.shape().split_at(value.rank().saturating_sub(place.len()));
    if extra.iter().any(|&length| length != 1) || shape::broadcast(own, place).ok().as_deref() != Some(place) {
        let (value, place) = (shape::format(value.shape()), shape::format(place));
        bail!("cannot store a value of shape {value} in a place of shape {place}");
    }
    value.reshape(own)
}

impl Sparse {
    /// `self[indices] = value`, or with `adds`, `+=`. Gives false, and changes nothing, if only a dense copy can take
    /// these subscripts. On failure the matrix keeps its value.
    pub fn set(&mut self, indices: &[Index], value: &Operand, adds: bool) -> Result<bool> {
        if adds && self.dtype().is_bool() {
            bail!("cannot do arithmetic in place on an array of bool"; "convert the array with `i64(…)`");
        }
        match Selection::new(*self.shape(), indices)? {
            Some(Selection::Block { rows, columns, shape }) => {
                let lengths = [rows.len(), columns.len()];
                let block = match value {
                    Operand::Sparse(block) if block.shape()[..] == shape[..] => block.clone(),
                    _ => match fitted(&value.dense()?, &shape)? {
                        zero if zero.size() == 1 && !varies(&zero) && !zero.item()?.is_true() => {
                            Sparse::zeros(lengths, zero.dtype())?
                        }
                        value => Sparse::from_dense(&value.broadcast_to(&shape)?.reshape(&lengths)?)?,
                    },
                };
                *self = self.with_block(&rows, &columns, &block, adds)?;
            }
            Some(Selection::Places { rows, columns }) if !varies(&rows) && !varies(&columns) => {
                let values = fitted(&value.dense()?, rows.shape())?.cast_for_storing(self.dtype())?;
                let values = values.broadcast_to(rows.shape())?.ravel()?;
                match (&listed(&rows)?[..], &listed(&columns)?[..]) {
                    (&[row], &[column]) => self.set_one(row as usize, column as usize, &values, adds)?,
                    (rows, columns) => *self = self.with_places(rows, columns, &values, adds)?,
                }
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// Whether the subscripts may select a place twice.
    pub fn repeats(&self, indices: &[Index]) -> Result<bool> {
        fn has_twins<T: Ord>(mut items: Vec<T>) -> bool {
            items.sort_unstable();
            items.windows(2).any(|pair| pair[0] == pair[1])
        }
        Ok(match Selection::new(*self.shape(), indices)? {
            Some(Selection::Block { rows, columns, .. }) => has_twins(rows) || has_twins(columns),
            Some(Selection::Places { rows, columns }) if !varies(&rows) && !varies(&columns) => {
                has_twins(listed(&rows)?.into_iter().zip(listed(&columns)?).collect())
            }
            _ => true,
        })
    }

    /// In place if the entry is there. `value` has one item.
    fn set_one(&mut self, row: usize, column: usize, value: &Tensor, adds: bool) -> Result<()> {
        match self.pattern.find(row, column) {
            Ok(at) => {
                self.values.set(&[Index::At(at as i64)], value, if adds { Combine::Add } else { Combine::Set })?;
            }
            Err(_) if !varies(value) && !value.item()?.is_true() => self.values = self.values.clone().typed(),
            Err(at) => {
                let count = self.pattern.len();
                check_room(*self.shape(), count + 1)?;
                let parts = [self.values.slice(0, 0, at)?, value.clone(), self.values.slice(0, at, count)?];
                self.values = Tensor::concat(&parts, 0)?;
                Rc::make_mut(&mut self.pattern).insert(row, column, at);
            }
        }
        Ok(())
    }

    fn with_block(&self, rows: &[i64], columns: &[i64], block: &Sparse, adds: bool) -> Result<Sparse> {
        let mut block = block.with_values(block.values.cast_for_storing(self.dtype())?)?;
        let mut kept = self.clone();
        if !adds {
            // Of the values for one place, the last stays.
            let (down, across) = (last_places(rows, self.shape()[0]), last_places(columns, self.shape()[1]));
            block =
                block.filter(|i, j| down[rows[i] as usize] == i as u32 && across[columns[j] as usize] == j as u32)?;
            kept = self.filter(|row, column| down[row] == ABSENT || across[column] == ABSENT)?;
        }
        let (rows, columns): (Vec<i64>, Vec<i64>) = block.pattern.entries().map(|(i, j)| (rows[i], columns[j])).unzip();
        kept.plus_entries(&rows, &columns, &block.values)
    }

    fn with_places(&self, rows: &[i64], columns: &[i64], values: &Tensor, adds: bool) -> Result<Sparse> {
        check_room(*self.shape(), self.pattern.len() + 2 * rows.len())?;
        if adds {
            return self.plus_entries(rows, columns, values);
        }
        let last: HashMap<(i64, i64), usize> = (0..rows.len()).map(|k| ((rows[k], columns[k]), k)).collect();
        let from = (0..rows.len()).map(|k| if last[&(rows[k], columns[k])] == k { k as u32 } else { ABSENT });
        let values = Moves::picking(from.collect(), rows.len()).apply(values)?;
        let mut is_kept = vec![true; self.pattern.len()];
        let found = last.keys().filter_map(|&(row, column)| self.pattern.find(row as usize, column as usize).ok());
        found.for_each(|at| is_kept[at] = false);
        self.nonzero_in(&Array::vector(&is_kept)?)?.plus_entries(rows, columns, &values)
    }

    fn plus_entries(&self, rows: &[i64], columns: &[i64], values: &Tensor) -> Result<Sparse> {
        let more = Sparse::assemble(*self.shape(), rows, columns, values)?.pruned()?;
        let (pattern, [old, new]) = self.pattern.merged(&more.pattern, false)?;
        let (old, new) = (old.apply(&self.values)?, new.apply(&more.values)?);
        Sparse::new(pattern, if self.dtype().is_bool() { old.or(new)? } else { old.add(new)? })
    }
}
