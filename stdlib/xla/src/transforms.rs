//! `grad` and `vmap` around a function that runs on devices. Each rule is another such function, made from its body.

use std::rc::Rc;

use sumac_array::{Array, Result, error};
use sumac_graph::{Cotangent, Linearized, Opaque, Pullback, Tensor, Type, vmap};
use sumac_runtime::{Host, RandomStream, Reads, Tree, Value, lending, with_lent_host};

use crate::offload::{Body, Offload};
use crate::recording::{Outline, Recording};

#[derive(PartialEq)]
pub enum Rule {
    /// Takes the arguments and the results' cotangents, and gives the cotangents of the arrays that are marked.
    Pull(Vec<bool>),
    /// Takes and gives tuples of arrays. The items are like these arguments, and those marked have an axis more.
    Map(Outline, Vec<bool>),
}

fn packed(cotangent: Cotangent) -> Value {
    Value::tuple([cotangent.value.into(), cotangent.used.map_or(Value::None, Value::from)])
}

fn unpacked(pair: &Value) -> Result<Cotangent> {
    let [value, used] = [0, 1].map(|part| &pair.children()[part]);
    Ok(Cotangent { value: value.to_tensor()?, used: (!used.is_none()).then(|| used.to_tensor()).transpose()? })
}

/// Puts `values` at the places that are marked.
fn spread<T>(marks: &[bool], values: impl IntoIterator<Item = T>) -> Vec<Option<T>> {
    let mut values = values.into_iter();
    marks.iter().map(|&is_marked| if is_marked { values.next() } else { None }).collect()
}

fn leaves(value: &Value) -> Result<Vec<Tensor>> {
    Ok(Tree::flatten(value)?.1)
}

impl Rule {
    pub fn apply(&self, body: &Body) -> Body {
        let body = body.clone();
        match self {
            Rule::Pull(wanted) => {
                let wanted = wanted.clone();
                Rc::new(move |host, both| {
                    pull(host, &body, &wanted, &both.children()[0], both.children()[1].children())
                })
            }
            Rule::Map(item, batched) => {
                let (item, batched) = (item.clone(), batched.clone());
                Rc::new(move |host, stacks| {
                    vmap(&leaves(stacks)?, &batched, &mut |own| leaves(&body(host, &item.fill(own))?)).map(Value::tuple)
                })
            }
        }
    }
}

fn pull(host: &mut dyn Host, body: &Body, wanted: &[bool], arguments: &Value, cotangents: &[Value]) -> Result<Value> {
    let (outline, all) = Outline::of(arguments)?;
    let chosen: Vec<Tensor> = all.iter().zip(wanted).filter(|pair| *pair.1).map(|pair| pair.0.clone()).collect();
    let linear = Linearized::new(&chosen, &mut |watched| {
        let merged =
            spread(wanted, watched).into_iter().zip(&all).map(|(watched, plain)| watched.unwrap_or(plain).clone());
        let results = leaves(&body(host, &outline.fill(&merged.collect::<Vec<_>>()))?)?;
        Ok(results.into_iter().zip(cotangents).filter(|pair| !pair.1.is_none()).map(|pair| pair.0).collect())
    })?;
    let seeds: Vec<Cotangent> =
        cotangents.iter().filter(|pair| !pair.is_none()).map(unpacked).collect::<Result<_>>()?;
    Ok(Value::tuple(lending(host, || linear.pull_in_rule(&seeds))?.into_iter().map(packed)))
}

/// One call, as the transforms see it.
struct Call {
    offload: Rc<Offload>,
    recording: Rc<Recording>,
    /// The way back must see the top-level names and the draws that the way there saw.
    reads: Reads,
    stream: Option<RandomStream>,
}

/// Calls a function on arrays of which some are traced.
pub fn call(
    host: &mut dyn Host,
    offload: &Rc<Offload>,
    recording: Rc<Recording>,
    reads: Reads,
    inputs: &[Tensor],
) -> Result<Value> {
    let stream = recording.draws.then(|| host.upcoming_stream());
    let call = Call { offload: offload.clone(), recording: recording.clone(), reads, stream };
    Ok(recording.result.fill(&lending(host, || Tensor::call(call, inputs))?))
}

impl Call {
    fn axes(&self) -> &[Option<usize>] {
        &self.recording.kind.sharding.axes
    }

    fn again(
        &self,
        host: &mut dyn Host,
        offload: &Rc<Offload>,
        arguments: Value,
        axes: &[Option<usize>],
    ) -> Result<Value> {
        let mut result = None;
        host.watch(&mut self.reads.clone(), &mut |host| {
            offload.call(host, &arguments, axes).map(|own| result = Some(own))
        })?;
        result.ok_or_else(|| error!("internal error: a call gave nothing"))
    }
}

impl Opaque for Call {
    fn name(&self) -> &str {
        "xla"
    }

    fn types(&self, _inputs: &[Type]) -> Result<Vec<Type>> {
        Ok(self.recording.result.types.iter().map(|ty| ty.0.clone()).collect())
    }

    fn run(&self, inputs: &[Array]) -> Result<Vec<Array>> {
        let arguments =
            self.recording.kind.arguments.fill(&inputs.iter().cloned().map(Tensor::from).collect::<Vec<_>>());
        let result = with_lent_host("xla", |host| self.again(host, &self.offload, arguments, self.axes()))?;
        leaves(&result)?.iter().map(Tensor::array).collect()
    }

    fn pull(&self, at: &Pullback) -> Result<Vec<Option<Cotangent>>> {
        let given = |k: usize| at.cotangents[k].as_ref().map_or(Ok(Value::None), |_| at.masked(k).map(packed));
        let cotangents: Vec<Value> = (0..at.outputs.len()).map(given).collect::<Result<_>>()?;
        let both = Value::tuple([self.recording.kind.arguments.fill(at.inputs), cotangents.into()]);
        let pulled = with_lent_host("xla", |host| {
            let resumed = host.upcoming_stream();
            host.wind(self.stream.unwrap_or(resumed));
            let pulled = self.again(host, &self.offload.derive(Rule::Pull(at.wanted.to_vec())), both, self.axes());
            host.wind(resumed);
            pulled
        })?;
        Ok(spread(at.wanted, pulled.children().iter().map(unpacked).collect::<Result<Vec<_>>>()?))
    }

    fn batch(&self, inputs: &[Tensor], batched: &[bool], _length: usize) -> Option<Result<Vec<Tensor>>> {
        let mapped = self.offload.derive(Rule::Map(self.recording.kind.arguments.clone(), batched.to_vec()));
        let axes: Vec<_> =
            self.axes().iter().zip(batched).map(|(axis, &more)| Some((*axis)? + usize::from(more))).collect();
        Some(with_lent_host("xla", |host| leaves(&self.again(host, &mapped, Value::tuple(inputs.to_vec()), &axes)?)))
    }
}
