//! A function recorded for one kind of call, with all that the recording has assumed.

use std::cell::RefCell;
use std::rc::Rc;

use sumac_array::{Array, Result, Scalar};
use sumac_graph::{Checks, Dialect, Export, Tensor, Type, derivative_order, is_batching};
use sumac_mlir::Sharding;
use sumac_runtime::{Global, Host, RandomStream, Reads, Tree, Value};

use crate::arrays::{Identity, keep, place};
use crate::loaded::Loaded;
use crate::offload::Body;
use crate::pjrt::Buffers;
use crate::platform::Devices;

/// All of a value but the elements of its arrays.
#[derive(Clone, PartialEq)]
pub struct Outline {
    tree: Tree,
    /// With whether each is weak.
    pub types: Vec<(Type, bool)>,
}

impl Outline {
    pub fn of(value: &Value) -> Result<(Outline, Vec<Tensor>)> {
        let (tree, leaves) = Tree::flatten(value)?;
        Ok((Outline { tree, types: leaves.iter().map(|leaf| (leaf.ty(), leaf.is_weak())).collect() }, leaves))
    }

    pub fn fill(&self, leaves: &[Tensor]) -> Value {
        self.tree.rebuild(leaves.iter().zip(&self.types).map(|(leaf, ty)| leaf.clone().with_weak(ty.1)))
    }
}

/// What selects a recording, apart from top-level names.
#[derive(Clone, PartialEq)]
pub struct CallKind {
    pub arguments: Outline,
    pub sharding: Sharding,
    /// What a function captures, and what it draws, depend on the transforms around it.
    transforms: (usize, bool),
}

impl CallKind {
    pub fn new(arguments: Outline, sharding: Sharding) -> CallKind {
        CallKind { arguments, sharding, transforms: (derivative_order(), is_batching()) }
    }
}

/// A top-level name that the function read.
struct Assumption {
    name: Global,
    outline: Outline,
    /// The arrays that were built in. Without these, they are inputs of the module.
    constants: Option<Vec<Identity>>,
}

pub enum Verdict {
    /// With the arrays of the names that are inputs.
    Holds(Vec<Tensor>),
    /// Only the elements of these names have changed.
    Changed(Vec<Global>),
    Fails,
}

enum Code {
    Recorded(Export),
    Loaded(Rc<Loaded>),
}

pub struct Recording {
    pub kind: CallKind,
    assumptions: Vec<Assumption>,
    /// Whether it has read a file, say, and so serves only once.
    has_input: bool,
    pub result: Outline,
    pub draws: bool,
    has_flag: bool,
    code: RefCell<Code>,
}

fn identities(leaves: &[Tensor]) -> Result<Vec<Identity>> {
    leaves.iter().map(Identity::of).collect()
}

impl Recording {
    /// The `varying` names become inputs, whose arrays it also gives. It is `None` if the function uses a value that a
    /// transform traces, other than its arguments.
    pub fn new(
        host: &mut dyn Host,
        body: &Body,
        kind: &CallKind,
        varying: &[Global],
        checks: Checks,
    ) -> Result<Option<(Recording, Vec<Tensor>)>> {
        let (mut outlines, mut extra) = (vec![kind.arguments.clone()], Vec::new());
        for name in varying {
            let (outline, leaves) = Outline::of(&host.read_global(name)?)?;
            outlines.push(outline);
            extra.extend(leaves);
        }
        let types: Vec<Type> = outlines.iter().flat_map(|outline| &outline.types).map(|ty| ty.0.clone()).collect();
        let (mut reads, mut result) = (Reads::default(), None);
        let export = sumac_graph::export(Dialect::StableHlo, &types, checks, &mut |mut parameters| {
            let mut values =
                outlines.iter().map(|own| own.fill(parameters.split_off(..own.types.len()).unwrap_or_default()));
            let arguments = values.next().unwrap_or_default();
            reads.globals = varying.iter().cloned().zip(values).collect();
            let mut leaves = Vec::new();
            host.watch(&mut reads, &mut |host| {
                let (outline, own) = Outline::of(&body(host, &arguments)?)?;
                (result, leaves) = (Some(outline), own);
                Ok(())
            })?;
            Ok(leaves)
        })?;
        let (Some(export), Some(result)) = (export, result) else { return Ok(None) };
        let mut assumptions = Vec::new();
        for (position, (name, value)) in reads.globals.into_iter().enumerate() {
            let (outline, leaves) = Outline::of(&value)?;
            let is_input = position < varying.len();
            if (if is_input { &extra } else { &leaves }).iter().any(Tensor::is_traced) {
                return Ok(None);
            }
            let constants = (!is_input).then(|| identities(&leaves)).transpose()?;
            assumptions.push(Assumption { name, outline, constants });
        }
        let (Export { draws, has_flag, .. }, has_input) = (&export, reads.has_input);
        let (draws, has_flag, code) = (*draws, *has_flag, RefCell::new(Code::Recorded(export)));
        Ok(Some((Recording { kind: kind.clone(), assumptions, has_input, result, draws, has_flag, code }, extra)))
    }

    /// Reads the top-level names again, which also tells the session's history that the statement needs them.
    pub fn review(&self, host: &mut dyn Host) -> Result<Verdict> {
        let (mut inputs, mut changed) = (Vec::new(), Vec::new());
        for assumed in &self.assumptions {
            let (outline, leaves) = Outline::of(&host.read_global(&assumed.name)?)?;
            match &assumed.constants {
                _ if outline != assumed.outline || leaves.iter().any(Tensor::is_traced) => return Ok(Verdict::Fails),
                Some(constants) if *constants != identities(&leaves)? => changed.push(assumed.name.clone()),
                Some(_) => {}
                None => inputs.extend(leaves),
            }
        }
        Ok(if changed.is_empty() && !self.has_input { Verdict::Holds(inputs) } else { Verdict::Changed(changed) })
    }

    fn loaded(&self, devices: Devices) -> Result<Rc<Loaded>> {
        let loaded = match &*self.code.borrow() {
            Code::Loaded(loaded) => return Ok(loaded.clone()),
            Code::Recorded(export) => Rc::new(Loaded::new(export, devices, &self.kind.sharding)?),
        };
        self.code.replace(Code::Loaded(loaded.clone()));
        Ok(loaded)
    }

    /// The results' arrays, or `None` if the flag came down. Then the random stream is as it was.
    pub fn run(&self, host: &mut dyn Host, devices: Devices, mut inputs: Vec<Buffers>) -> Result<Option<Vec<Tensor>>> {
        if self.result.types.is_empty() && !self.draws && !self.has_flag {
            return Ok(Some(Vec::new()));
        }
        let loaded = self.loaded(devices)?;
        let first = self.draws.then(|| host.next_stream());
        if let Some(RandomStream { seed, stream }) = first {
            inputs.push(place(&Array::vector(&[seed, stream])?.into(), devices, None)?);
        }
        let mut results = loaded.run(inputs)?;
        let mut last = |is_there: bool| results.pop_if(|_| is_there).map(|buffers| buffers[0].download()).transpose();
        let (flag, next) = (last(self.has_flag)?, last(self.draws)?);
        let holds = flag.is_none_or(|flag| flag.scalars().all(Scalar::is_true));
        if let Some((first, next)) = first.zip(next) {
            let stream = if holds { next.values::<u64>()?[1] } else { first.stream };
            if stream != first.stream.wrapping_add(1) {
                host.seed(RandomStream { stream, ..first });
            }
        }
        let kept = results.into_iter().zip(&loaded.results).map(|(buffers, ty)| keep(buffers, ty, devices));
        holds.then(|| kept.collect()).transpose()
    }
}
