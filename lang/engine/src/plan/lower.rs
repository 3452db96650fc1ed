//! Cuts a graph of pending nodes into stages, each one loop nest with at most one reduction.
//!
//! Views and broadcasts vanish here: every node is asked for through an affine map from its stage's loops, and the maps
//! compose down to the arrays.

use std::collections::BinaryHeap;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};
use sumac_array::shape::contiguous_strides;
use sumac_array::{Array, DType, Shape, Site, Step, Strides, View};
use sumac_simd::fold::Folds;

use crate::func::kind;
use crate::node::{GATHER_COST, Node, Op, Scalarwise};
use crate::strided::Shared;
use crate::{Lazy, Reducer};

/// The repeated work per element, in additions, past which storing a node is cheaper than computing it again.
const WORTH_STORING: u32 = 8;

pub(crate) type Links = SmallVec<[Option<usize>; 4]>;

#[derive(Clone)]
pub(crate) enum Source {
    Memory(Shared),
    /// Another stage's output, read through this map.
    Stage(usize, Box<View>),
    /// Nothing is read: the offset is the value.
    Position,
}

/// The element `offset + Σ strides[var] * index[var]` of a source.
#[derive(Clone)]
pub(crate) struct Address {
    pub source: Source,
    pub offset: isize,
    pub strides: Strides,
    pub dtype: DType,
}

impl Address {
    fn new(source: Source, (strides, offset): (Strides, isize), dtype: DType) -> Address {
        Address { source, offset, strides, dtype }
    }

    pub fn is_constant(&self) -> bool {
        self.strides.iter().all(|&stride| stride == 0)
    }

    /// How many elements loops of these lengths read, counting an overlap each time.
    pub fn reach(&self, lengths: &[usize]) -> usize {
        lengths.iter().zip(&self.strides).filter(|(_, stride)| **stride != 0).map(|(length, _)| length).product()
    }
}

/// One index of a gather.
#[derive(Clone, Copy)]
pub(crate) struct Index {
    pub value: usize,
    pub length: usize,
    pub stride: isize,
}

/// One element of a loop body. Operands are positions among the stage's values.
pub(crate) enum Lowered {
    /// Asked for, and not yet lowered.
    Unknown,
    Load(Address),
    Iota(Address),
    Map {
        op: Scalarwise,
        operands: SmallVec<[usize; 3]>,
        dtype: DType,
        site: Site,
    },
    Gather {
        address: Address,
        indices: Vec<Index>,
        site: Site,
    },
}

#[derive(Clone)]
pub(crate) struct Reduction {
    pub reducer: Reducer,
    pub folds: &'static Folds,
    pub vars: Shape,
    pub dtype: DType,
    pub site: Site,
}

pub(crate) struct Stage {
    pub node: Rc<Node>,
    /// Of each loop: the node's axes or, for a reduction, its operand's.
    pub lengths: Shape,
    pub reduction: Option<Reduction>,
    pub values: Vec<Lowered>,
    /// The value that is stored or reduced.
    pub body: usize,
    /// The stages that read this one, and how.
    pub readers: Vec<(usize, View)>,
    /// Whether the node will be wanted again, so that it should keep its result.
    pub must_keep: bool,
    /// Copies of operands in a better order, which some addresses point into.
    pub packed: Vec<Array>,
}

impl Stage {
    pub fn reduces(&self, var: usize) -> bool {
        self.reduction.as_ref().is_some_and(|reduction| reduction.vars.contains(&var))
    }

    /// Those of these per-loop numbers that belong to the output's axes.
    pub fn kept(&self, per_loop: &[usize]) -> Shape {
        per_loop.iter().enumerate().filter(|&(var, _)| !self.reduces(var)).map(|(_, &number)| number).collect()
    }

    pub fn volume(&self) -> usize {
        self.lengths.iter().product()
    }

    /// Of one iteration, in additions.
    pub fn cost(&self) -> usize {
        let cost = |value: &Lowered| match value {
            Lowered::Map { op, .. } => op.cost(),
            Lowered::Gather { .. } => GATHER_COST,
            Lowered::Load(address) if address.is_constant() => 0,
            _ => 1,
        };
        1 + self.values.iter().map(|value| cost(value) as usize).sum::<usize>()
    }

    pub fn addresses(&self) -> impl Iterator<Item = &Address> + Clone {
        self.values.iter().filter_map(|value| match value {
            Lowered::Load(address) | Lowered::Iota(address) | Lowered::Gather { address, .. } => Some(address),
            _ => None,
        })
    }

    pub fn addresses_mut(&mut self) -> impl Iterator<Item = &mut Address> {
        self.values.iter_mut().filter_map(|value| match value {
            Lowered::Load(address) | Lowered::Iota(address) | Lowered::Gather { address, .. } => Some(address),
            _ => None,
        })
    }
}

/// A stage's need for a node's elements.
#[derive(Clone)]
struct Request {
    stage: usize,
    value: usize,
    /// From the stage's loops to the node's axes.
    access: View,
    /// Whether it covers every element.
    is_whole: bool,
}

struct Entry {
    node: Rc<Node>,
    requests: SmallVec<[Request; 1]>,
    /// How many references to the node belong to this graph.
    references: usize,
    is_whole: bool,
}

/// The stages of a node, the node's own first. Each reads only those after it.
#[derive(Default)]
pub(crate) struct Graph {
    pub stages: Vec<Stage>,
    entries: Vec<Entry>,
    positions: FxHashMap<*const Node, usize>,
    /// Entries by depth, so that a node is lowered after all that use it.
    queue: BinaryHeap<(u32, usize)>,
}

/// Elementwise nodes among `inlined` never get a stage of their own.
pub(crate) fn lower(root: &Rc<Node>, inlined: &[Rc<Node>]) -> Graph {
    let mut graph = Graph::default();
    graph.open_stage(root, Vec::new(), false);
    while let Some((_, position)) = graph.queue.pop() {
        let entry = &mut graph.entries[position];
        let (node, requests) = (entry.node.clone(), std::mem::take(&mut entry.requests));
        // Besides the graph's, this function and the entry hold a reference, and so may the unchecked list.
        let is_held = Rc::strong_count(&node) > entry.references + 2 + usize::from(node.is_unchecked.get());
        let is_reduction = node.is_reduction();
        let cost = if is_reduction { WORTH_STORING } else { node.cost };
        let must_keep = is_held && !node.is_virtual() && node.fusions.get().saturating_mul(cost) >= WORTH_STORING;
        let may_store = !inlined.iter().any(|other| Rc::ptr_eq(other, &node));
        if is_reduction || must_keep || (may_store && is_worth_storing(&node, &requests)) {
            entry.is_whole = true;
            let stage = graph.stages.len();
            for request in &requests {
                let source = Source::Stage(stage, Box::new(request.access.clone()));
                let address = Address::new(source, request.access.layout(&contiguous_strides(&node.shape)), node.dtype);
                graph.stages[request.stage].values[request.value] = Lowered::Load(address);
            }
            let readers = requests.into_iter().map(|request| (request.stage, request.access)).collect();
            graph.open_stage(&node, readers, must_keep);
        } else {
            entry.is_whole = requests.iter().any(|request| request.is_whole);
            for (k, request) in requests.iter().enumerate() {
                graph.inline(&node, request, k == 0);
            }
        }
    }
    graph
}

fn is_worth_storing(node: &Node, requests: &[Request]) -> bool {
    let computed = requests.iter().fold(0usize, |total, request| total.saturating_add(request.access.size()));
    let repeats = computed as f64 / node.size() as f64 - 1.0;
    // Without the bound on requests, a chain of cheap nodes that each view the last twice would double at each link.
    let wasted = if node.is_virtual() && node.cost < WORTH_STORING { 0.0 } else { repeats * f64::from(node.cost) };
    wasted >= f64::from(WORTH_STORING) || requests.len() > 16
}

impl Graph {
    fn open_stage(&mut self, node: &Rc<Node>, readers: Vec<(usize, View)>, must_keep: bool) {
        let (stage, op) = (self.stages.len(), node.op.borrow());
        let (lengths, reduction) = match &*op {
            Some(Op::Reduce(reducer, vars, operand)) => {
                let reduction = Folds::find(*reducer, kind(operand.dtype())).map(|folds| Reduction {
                    reducer: *reducer,
                    folds,
                    vars: vars.clone(),
                    dtype: node.dtype,
                    site: node.site,
                });
                (Shape::from_slice(operand.shape()), reduction)
            }
            _ => (node.shape.clone(), None),
        };
        let access = View::identity(&lengths);
        let (values, packed) = (Vec::with_capacity(8), Vec::new());
        self.stages.push(Stage { node: node.clone(), lengths, reduction, values, body: 0, readers, must_keep, packed });
        let request = Request { stage, value: 0, access, is_whole: true };
        self.stages[stage].body = match &*op {
            Some(Op::Reduce(.., operand)) => self.request(operand, request, true),
            Some(Op::View(view, base)) => self.request(base, request.through(view, base.shape()), true),
            _ => {
                let value = self.add(stage, Lowered::Unknown);
                self.inline(node, &request, true);
                value
            }
        };
    }

    fn add(&mut self, stage: usize, value: Lowered) -> usize {
        self.stages[stage].values.push(value);
        self.stages[stage].values.len() - 1
    }

    /// The value that gives `operand` to a stage. `is_new` says that this reference to it has not been counted.
    fn request(&mut self, operand: &Lazy, mut request: Request, is_new: bool) -> usize {
        if let Some(array) = operand.ready() {
            return self.load(array, &request);
        }
        let Some(node) = operand.pending() else { unreachable!("what is not ready is pending") };
        let is_private = is_new && Rc::strong_count(node) == 1;
        match &*node.op.borrow() {
            Some(Op::View(view, base)) => return self.request(base, request.through(view, base.shape()), is_private),
            Some(Op::Reshape(base)) => return self.request(base, request.flattened(node, base.shape()), is_private),
            _ => {}
        }
        let position = *self.positions.entry(Rc::as_ptr(node)).or_insert_with(|| {
            self.queue.push((node.depth, self.entries.len()));
            self.entries.push(Entry { node: node.clone(), requests: SmallVec::new(), references: 0, is_whole: false });
            self.entries.len() - 1
        });
        self.entries[position].references += usize::from(is_new);
        request.normalise();
        let same = |other: &&mut Request| other.stage == request.stage && other.access == request.access;
        if let Some(earlier) = self.entries[position].requests.iter_mut().find(same) {
            earlier.is_whole |= request.is_whole;
            return earlier.value;
        }
        let value = self.add(request.stage, Lowered::Unknown);
        self.entries[position].requests.push(Request { value, ..request });
        value
    }

    fn load(&mut self, array: &Array, request: &Request) -> usize {
        const RECENT: usize = 64;
        let (strides, offset) = request.access.layout(array.strides());
        let first = Shared::new(array.as_ptr()).at(offset, array.dtype().size());
        let same = |value: &Lowered| match value {
            Lowered::Load(Address { source: Source::Memory(start), strides: others, dtype, .. }) => {
                start.at(0, 0) == first && *others == strides && *dtype == array.dtype()
            }
            _ => false,
        };
        let values = &self.stages[request.stage].values;
        match (values.len().saturating_sub(RECENT)..values.len()).find(|&k| same(&values[k])) {
            Some(earlier) => earlier,
            None => {
                let address = Address::new(Source::Memory(Shared::new(first)), (strides, 0), array.dtype());
                self.add(request.stage, Lowered::Load(address))
            }
        }
    }

    /// Fills in the requested value with the node's own operation.
    fn inline(&mut self, node: &Node, request: &Request, is_new: bool) {
        // An operand whose axes end at the node's axis `end`.
        let mut broadcast = |operand: &Lazy, end: usize| {
            let (from, to) = (operand.shape(), &node.shape[..]);
            let inner = if from == to && end == to.len() {
                request.clone()
            } else {
                Request { access: View::spread(from, to, end - from.len()..end).then(&request.access), ..*request }
            };
            self.request(operand, inner, is_new)
        };
        let (dtype, site) = (node.dtype, node.site);
        let value = match &*node.op.borrow() {
            Some(Op::Map(op, operands)) => {
                let operands = operands.iter().map(|operand| broadcast(operand, node.shape.len())).collect();
                Lowered::Map { op: *op, operands, dtype, site }
            }
            Some(Op::Gather(source, indices)) => {
                let item = &source.strides()[indices.len()..];
                let end = node.shape.len() - item.len();
                let axes = indices.iter().zip(source.shape()).zip(source.strides());
                let indices =
                    axes.map(|((index, &length), &stride)| Index { value: broadcast(index, end), length, stride });
                let strides: Strides = std::iter::repeat_n(0, end).chain(item.iter().copied()).collect();
                let memory = Source::Memory(Shared::new(source.as_ptr()));
                let address = Address::new(memory, request.access.layout(&strides), dtype);
                Lowered::Gather { address, indices: indices.collect(), site }
            }
            Some(Op::Iota) => Lowered::Iota(Address::new(Source::Position, request.access.layout(&[1]), dtype)),
            _ => unreachable!("views are folded into requests, and reductions are stages"),
        };
        self.stages[request.stage].values[request.value] = value;
    }

    /// Records that every stage has run.
    pub fn mark_computed(&self) {
        self.stages[0].node.is_unchecked.set(false);
        for Entry { node, is_whole, .. } in &self.entries {
            node.fusions.set(node.fusions.get().saturating_add(1));
            node.is_unchecked.set(node.is_unchecked.get() && !is_whole);
        }
    }
}

impl Request {
    fn through(&self, view: &View, base: &[usize]) -> Request {
        let is_whole = self.is_whole && view.as_spread(base).is_some();
        Request { access: view.then(&self.access), is_whole, ..*self }
    }

    /// Addresses a flat node by row-major position, as if its last long axis were longer and the others stayed at 0.
    fn flattened(&self, reshaped: &Node, base: &[usize]) -> Request {
        let (strides, offset) = self.access.layout(&contiguous_strides(&reshaped.shape));
        let mut access = View { shape: self.access.shape.clone(), starts: smallvec![0; base.len()], ..View::default() };
        if let Some(source) = base.iter().rposition(|&length| length > 1) {
            access.starts[source] = offset as usize;
            access.steps.extend(strides.iter().enumerate().map(|(axis, &by)| Step { axis, source, by }));
        }
        Request { access, ..*self }
    }

    /// Makes equal maps compare equal.
    fn normalise(&mut self) {
        let View { shape, steps, .. } = &mut self.access;
        steps.retain(|step| step.by != 0 && shape[step.axis] != 1);
        steps.sort_unstable_by_key(|step| (step.source, step.axis));
    }
}
