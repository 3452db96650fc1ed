//! Chooses a stage's loop order: the two loops that a tile spans, and the leaves that the rest is cut into.

use std::cmp::Reverse;

use smallvec::smallvec;
use sumac_array::shape::contiguous_strides;
use sumac_array::{Array, Result, Shape, Strides};

use super::lower::{Address, Links, Lowered, Source, Stage};
use crate::strided::{self, Axis, Shared};
use crate::tuning::{CACHED, LEAF, LONGEST_CHAIN, TILE_BYTES, TRANSPOSING_SIDE};

/// A tile is dense, `rows` by `columns`. Two loops of length 1 are always appended to a stage's own, to stand in where
/// it has too few.
pub(crate) struct Tiling {
    pub row: usize,
    pub column: usize,
    pub rows: usize,
    pub columns: usize,
    /// The loops longer than 1, outermost first, each with how far a tile moves along it.
    pub order: smallvec::SmallVec<[(usize, usize); 4]>,
    /// How much of each loop is run without splitting it further.
    pub leaf: Shape,
}

impl Tiling {
    /// Lets a tile of one row cover several times the columns, as far as the leaf goes.
    pub(super) fn widen(&mut self) {
        self.columns = self.leaf[self.column].min(4 * self.columns);
        self.order.iter_mut().filter(|(var, _)| *var == self.column).for_each(|(_, step)| *step = self.columns);
    }
}

/// Merges loops that every operand steps through as one, unless they are blocked, and appends the two spare loops.
pub(super) fn merge_loops(stage: &mut Stage, extents: &mut Shape, output: &mut Strides, links: &Links) {
    let is_free = |stage: &Stage, var: usize| links[var].is_none() && stage.lengths[var] > 1;
    let rank = extents.len();
    let pairs = || (0..rank).rev().flat_map(|inner| (0..rank).rev().map(move |outer| (outer, inner)));
    while let Some((outer, inner)) = pairs().find(|&(outer, inner)| {
        let is_run = |strides: &Strides| strides[outer] == strides[inner] * stage.lengths[inner] as isize;
        (outer != inner && is_free(stage, outer) && is_free(stage, inner))
            && stage.reduces(outer) == stage.reduces(inner)
            && is_run(output)
            && stage.addresses().all(|address| is_run(&address.strides))
    }) {
        stage.lengths[inner] *= std::mem::replace(&mut stage.lengths[outer], 1);
        (extents[outer], extents[inner]) = (1, stage.lengths[inner]);
    }
    stage.addresses_mut().for_each(|address| address.strides.extend([0, 0]));
    output.extend([0, 0]);
    stage.lengths.extend([1, 1]);
    extents.extend([1, 1]);
}

/// `extents` are the lengths of the loops within one block.
pub(super) fn choose(stage: &mut Stage, extents: &[usize], output: &[isize]) -> Result<Tiling> {
    let mut tiling = best_tile(stage, extents, output);
    pack_operands(stage, &tiling)?;
    let step = |var| match var {
        _ if var == tiling.column => tiling.columns,
        _ if var == tiling.row => tiling.rows,
        _ => 1,
    };
    let mut order: smallvec::SmallVec<[(usize, usize); 4]> =
        (0..extents.len()).filter(|&var| stage.lengths[var] > 1).map(|var| (var, step(var))).collect();
    let distance = |var: usize| {
        let strides = stage.addresses().map(|address| address.strides[var]).chain([output[var]]);
        strides.fold(0usize, |total, stride| total.saturating_add(stride.unsigned_abs()))
    };
    order.sort_by_key(|&(var, step)| Reverse(distance(var).saturating_mul(step)));
    tiling.order = order;
    tiling.leaf = leaf(stage, extents, &tiling);
    Ok(tiling)
}

fn best_tile(stage: &Stage, extents: &[usize], output: &[isize]) -> Tiling {
    let widest = stage.values.iter().map(|value| match value {
        Lowered::Load(address) | Lowered::Iota(address) | Lowered::Gather { address, .. } => address.dtype.size(),
        Lowered::Map { dtype, .. } => dtype.size(),
        Lowered::Unknown => 1,
    });
    let capacity = TILE_BYTES / widest.max().unwrap_or(1).max(4);
    let tile = |row: usize, column: usize, rows: usize, columns: usize| Tiling {
        row,
        column,
        rows: rows.min(extents[row]),
        columns: columns.min(extents[column]),
        order: smallvec![],
        leaf: smallvec![],
    };
    let spare = extents.len() - 1;
    let long: Shape = (0..extents.len()).rev().filter(|&var| extents[var] > 1).collect();
    if long.len() <= 1 {
        return tile(spare, long.first().copied().unwrap_or(spare - 1), 1, capacity);
    }
    let mut best = (f64::INFINITY, tile(spare, long[0], 1, capacity));
    let mut consider = |tiling: Tiling| {
        let cost = tile_cost(stage, extents, output, &tiling);
        if cost < best.0 {
            best = (cost, tiling);
        }
    };
    for &column in &long {
        consider(tile(spare, column, 1, capacity));
        for &row in long.iter().filter(|&&row| row != column) {
            if extents[column] * 2 <= capacity {
                consider(tile(row, column, capacity / extents[column], capacity));
            }
            // An array that is folded where it lies needs no register, so more of its rows can go at once.
            if let [Lowered::Load(address)] = &stage.values[..]
                && (address.strides[row], address.strides[column]) == (extents[column] as isize, 1)
                && (stage.reduces(row) && !stage.reduces(column) && extents[column] <= TILE_BYTES / 2)
            {
                consider(tile(row, column, (TILE_BYTES / extents[column]).min(LONGEST_CHAIN), TILE_BYTES));
            }
            let transposes = |strides: &[isize]| strides[row].abs() == 1 && strides[column].abs() > 1;
            if stage.addresses().any(|address| transposes(&address.strides)) {
                consider(tile(row, column, TRANSPOSING_SIDE, TRANSPOSING_SIDE));
            }
        }
    }
    best.1
}

/// Whether an operand is read so many times over that it pays to copy it into the tile's order first.
fn is_worth_packing(address: &Address, stage: &Stage) -> bool {
    let reach = address.reach(&stage.lengths);
    matches!(address.source, Source::Memory(_)) && reach <= CACHED * 8 && reach * 16 <= stage.volume()
}

/// Roughly, the cycles per element that this tile spends on anything but arithmetic.
fn tile_cost(stage: &Stage, extents: &[usize], output: &[isize], tiling: &Tiling) -> f64 {
    let &Tiling { row, column, rows, columns, .. } = tiling;
    let (width, count) = (columns as f64, (rows * columns) as f64);
    let transfer = |strides: &[isize], is_large: bool, is_packed: bool| {
        let (down, across) = (if rows > 1 { strides[row] } else { 0 }, strides[column]);
        let is_dense = across == 1 && (rows == 1 || down == columns as isize);
        let is_invariant = (0..extents.len()).all(|var| strides[var] == 0 || extents[var] == 1 || var == column);
        match across {
            _ if is_dense || (is_invariant && columns == extents[column]) => 0.0,
            0 if down == 0 => 0.1,
            0 => 0.25 + 2.0 / width,
            _ if is_packed => {
                f64::from(rows > 1 && (down == 0 || columns < stage.lengths[column])) * (0.3 + 2.0 / width)
            }
            1 => 0.3 + if is_large { 16.0 } else { 2.0 } / width,
            _ if down.abs() == 1 && rows >= 4 => 0.8 + if is_large { 16.0 / rows as f64 } else { 0.0 },
            _ => 1.0 + if is_large { across.unsigned_abs().min(32) as f64 / 4.0 } else { 0.0 },
        }
    };
    let loads = stage.addresses().map(|address| {
        let is_large = matches!(address.source, Source::Memory(_)) && address.reach(&stage.lengths) > CACHED;
        transfer(&address.strides, is_large, is_worth_packing(address, stage))
    });
    let result = match (stage.reduction.is_some(), stage.reduces(column)) {
        (false, _) => 1.5 * transfer(output, stage.volume() > CACHED, false),
        (true, false) => 0.3 + 8.0 / width,
        (true, true) if stage.reduces(row) => 0.15 + 20.0 / count,
        (true, true) if matches!(columns, 2 | 3 | 4 | 8) && stage.node.dtype.is_float() => 0.5,
        (true, true) => 0.15 + 16.0 / width,
    };
    let spills = if count > TILE_BYTES as f64 { 0.2 } else { 0.0 };
    loads.sum::<f64>() + result + stage.values.len() as f64 * (spills + 25.0 / count) + 50.0 / count
}

fn pack_operands(stage: &mut Stage, tiling: &Tiling) -> Result<()> {
    for k in 0..stage.values.len() {
        let Lowered::Load(address @ Address { source: Source::Memory(start), strides, .. }) = &stage.values[k] else {
            continue;
        };
        if matches!(strides[tiling.column], 0 | 1) || tiling.columns == 1 || !is_worth_packing(address, stage) {
            continue;
        }
        let mut vars: Shape = (0..strides.len()).filter(|&var| strides[var] != 0 && stage.lengths[var] > 1).collect();
        vars.sort_by_key(|&var| (var == tiling.column, var == tiling.row));
        let shape: Shape = vars.iter().map(|&var| stage.lengths[var]).collect();
        let mut dense: Strides = smallvec![0; strides.len()];
        vars.iter().zip(contiguous_strides(&shape)).for_each(|(&var, stride)| dense[var] = stride);
        let axes = vars.iter().map(|&var| Axis { length: stage.lengths[var], strides: [dense[var], strides[var]] });
        let (dtype, size) = (address.dtype, address.dtype.size());
        // SAFETY: the axes reach just what the stage would read, and every element of the new array.
        let packed = unsafe {
            let packed = Array::uninit(&shape, dtype)?;
            strided::copy(size, packed.as_ptr().cast_mut(), start.at(address.offset, size), axes);
            packed
        };
        let source = Source::Memory(Shared::new(packed.as_ptr()));
        stage.values[k] = Lowered::Load(Address { source, offset: 0, strides: dense, dtype });
        stage.packed.push(packed);
    }
    Ok(())
}

/// A leaf is large enough to hide the cost of reaching it, and bounds each accumulator's chain of additions. It depends
/// on nothing but the stage, so neither does the order of a sum.
fn leaf(stage: &Stage, extents: &[usize], tiling: &Tiling) -> Shape {
    let mut leaf: Shape = smallvec![1; extents.len()];
    let mut chain = LONGEST_CHAIN;
    for &(var, step) in tiling.order.iter().rev().filter(|(var, _)| stage.reduces(*var)) {
        // Where the columns are reduced, a whole tile is one addition.
        let per_addition = if stage.reduces(tiling.column) { step } else { 1 };
        leaf[var] = extents[var].min(chain * per_addition);
        chain = (chain / leaf[var].div_ceil(per_addition)).max(1);
    }
    let iterations = (16 * LEAF / stage.cost()).clamp(LEAF / 16, LEAF);
    let kept = || tiling.order.iter().rev().filter(|(var, _)| !stage.reduces(*var));
    kept().for_each(|&(var, step)| leaf[var] = step);
    if tiling.rows == 1 && !stage.reduces(tiling.column) {
        leaf[tiling.column] = extents[tiling.column].min(4 * tiling.columns);
    }
    for &(var, _) in kept() {
        let room = iterations / leaf.iter().product::<usize>();
        leaf[var] = extents[var].min(leaf[var] * room.max(1));
    }
    leaf
}
