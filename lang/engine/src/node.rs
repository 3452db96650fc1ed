//! Pending operations.

use std::cell::{Cell, OnceCell, RefCell};

use smallvec::SmallVec;
use sumac_array::{Array, DType, Result, Shape, Site, View, site};
use sumac_simd::Loop;

use crate::tuning::AFFORDABLE;
use crate::{Func, Lazy, Reducer};

/// Planning and dropping recurse once per level, so a deeper graph is computed first.
const MAX_DEPTH: u32 = 64;
/// The same, for a node that is better never stored.
const MAX_VIRTUAL_DEPTH: u32 = 192;

/// What an elementwise node does with its operands.
#[derive(Clone, Copy)]
pub(crate) enum Scalarwise {
    Func(Func, &'static Loop),
    /// The operands are the condition and the two choices.
    Select,
}

impl Scalarwise {
    pub fn name(self) -> &'static str {
        match self {
            Scalarwise::Func(func, _) => func.name(),
            Scalarwise::Select => "where",
        }
    }

    pub fn cost(self) -> u32 {
        match self {
            Scalarwise::Func(func, _) => func.cost(),
            Scalarwise::Select => 1,
        }
    }
}

pub(crate) enum Op {
    Map(Scalarwise, SmallVec<[Lazy; 2]>),
    Reduce(Reducer, Shape, Lazy),
    View(View, Lazy),
    /// Of an operand that [`Node::is_flat`].
    Reshape(Lazy),
    Iota,
    Gather(Array, Vec<Lazy>),
}

impl Op {
    pub fn operands(&self) -> &[Lazy] {
        match self {
            Op::Map(_, operands) => operands,
            Op::Gather(_, indices) => indices,
            Op::Reduce(.., operand) | Op::View(_, operand) | Op::Reshape(operand) => std::slice::from_ref(operand),
            Op::Iota => &[],
        }
    }
}

pub(crate) const GATHER_COST: u32 = 6;

/// An operation that has not run yet, or has and keeps its result. It is never empty.
pub(crate) struct Node {
    pub shape: Shape,
    pub dtype: DType,
    pub site: Site,
    /// Greater than that of any pending operand.
    pub depth: u32,
    /// Of computing one element from arrays and reductions, counting shared work each time that it is used.
    pub cost: u32,
    /// The most elements that any array beneath this node stores.
    pub footprint: usize,
    /// Whether every array beneath this node is a scalar, or row-major and of this size. Such a node can be addressed
    /// by row-major position, so it fuses through any reshape.
    pub is_flat: bool,
    /// Taken once there is a result, which frees the operands.
    pub op: RefCell<Option<Op>>,
    pub result: OnceCell<Array>,
    /// Whether it can fail, and some of its elements have never been computed.
    pub is_unchecked: Cell<bool>,
    /// How many nests have computed it without keeping it.
    pub fusions: Cell<u32>,
}

/// The elements that an array stores, as far as broadcasting shows.
pub(crate) fn stored(array: &Array) -> usize {
    let moving = array.shape().iter().zip(array.strides()).filter(|(_, stride)| **stride != 0);
    moving.map(|(length, _)| length).product::<usize>().min(array.buffer_bytes() / array.dtype().size())
}

impl Node {
    pub fn new(op: Op, shape: Shape, dtype: DType) -> Result<Node> {
        let size: usize = shape.iter().product();
        let (mut depth, mut cost, mut footprint, mut is_flat) = (0, 0u32, 0, true);
        for operand in op.operands() {
            let too_deep = |node: &Node| node.depth >= if node.is_virtual() { MAX_VIRTUAL_DEPTH } else { MAX_DEPTH };
            if operand.pending().map_or(operand.ready().is_none(), |node| too_deep(node)) {
                operand.force()?;
            }
            if let Some(node) = operand.pending() {
                depth = depth.max(node.depth);
                cost = cost.saturating_add(if node.size() * 2 > size { node.cost } else { 0 });
                footprint = footprint.max(node.footprint);
            }
            footprint = footprint.max(operand.ready().map_or(0, stored));
            is_flat &= operand.size() == 1 || (operand.shape() == &shape[..] && operand.is_flat());
        }
        let (cost, is_flat) = match &op {
            Op::Map(scalarwise, _) => (cost.saturating_add(scalarwise.cost()), is_flat),
            Op::Reduce(..) | Op::Iota => (0, true),
            Op::View(..) => (cost, false),
            Op::Reshape(_) => (cost, true),
            Op::Gather(source, _) => {
                footprint = footprint.max(stored(source));
                (cost.saturating_add(GATHER_COST), false)
            }
        };
        Ok(Node {
            shape,
            dtype,
            site: site::current(),
            depth: depth + 1,
            cost,
            footprint,
            is_flat,
            op: RefCell::new(Some(op)),
            result: OnceCell::new(),
            is_unchecked: Cell::new(false),
            fusions: Cell::new(0),
        })
    }

    pub fn size(&self) -> usize {
        self.shape.iter().product()
    }

    /// Whether storing it would take more memory than any of its inputs does, as an iteration space would.
    pub fn is_virtual(&self) -> bool {
        self.size() > self.footprint.max(AFFORDABLE)
    }

    pub fn is_reduction(&self) -> bool {
        matches!(*self.op.borrow(), Some(Op::Reduce(..)))
    }

    pub fn finish(&self, result: Array) -> &Array {
        self.is_unchecked.set(false);
        self.op.take();
        self.result.get_or_init(|| result)
    }
}
