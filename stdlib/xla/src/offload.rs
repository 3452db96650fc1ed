//! A function that runs on devices: its recordings, and the choice among them at each call.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use sumac_array::{ErrorKind, Result, bail};
use sumac_graph::{Checks, Tensor, flush, is_compiling, is_listing, is_staging, note};
use sumac_mlir::Sharding;
use sumac_runtime::{Global, Host, Reads, Value};

use crate::arrays::{is_on, place};
use crate::pjrt::Buffers;
use crate::platform::{self, Devices};
use crate::recording::{CallKind, Outline, Recording, Verdict};
use crate::transforms::{self, Rule};

const MOST_RECORDINGS: usize = 32;

/// Takes all the arguments as one value.
pub type Body = Rc<dyn Fn(&mut dyn Host, &Value) -> Result<Value>>;

pub struct Offload {
    devices: Cell<Devices>,
    /// Hopeful until a flag has come down.
    checks: Cell<Checks>,
    body: Body,
    /// Whether it is a derivative or a map of the user's function, which the interpreter may do if the devices cannot.
    is_derived: bool,
    /// The one last used comes first.
    recordings: RefCell<Vec<Rc<Recording>>>,
    /// The top-level names that have been seen to change, and whether each can be an input of the module.
    changing: RefCell<Vec<(Global, bool)>>,
    /// What the last call uploaded, since the next may be given the same arrays.
    uploads: RefCell<Vec<Buffers>>,
    derived: RefCell<Vec<(Rule, Rc<Offload>)>>,
}

impl Offload {
    pub fn new(devices: Devices, body: impl Fn(&mut dyn Host, &Value) -> Result<Value> + 'static) -> Rc<Offload> {
        Offload::with_body(devices, Rc::new(body), false)
    }

    fn with_body(devices: Devices, body: Body, is_derived: bool) -> Rc<Offload> {
        let (recordings, changing, uploads, derived) = Default::default();
        let (devices, checks) = (Cell::new(devices), Cell::new(Checks::Hopeful));
        Rc::new(Offload { devices, checks, body, is_derived, recordings, changing, uploads, derived })
    }

    /// This function's derivative or map.
    pub fn derive(&self, rule: Rule) -> Rc<Offload> {
        let mut derived = self.derived.borrow_mut();
        let known = derived.extract_if(.., |known| known.0 == rule).next();
        let offload =
            known.map_or_else(|| Offload::with_body(self.devices.get(), rule.apply(&self.body), true), |known| known.1);
        derived.insert(0, (rule, offload.clone()));
        derived.truncate(MOST_RECORDINGS);
        offload
    }

    /// `axes` has, for the first arrays of `arguments`, the axis to split among the devices.
    pub fn call(self: &Rc<Self>, host: &mut dyn Host, arguments: &Value, axes: &[Option<usize>]) -> Result<Value> {
        if is_compiling() || is_listing() {
            bail!("it runs on XLA");
        }
        if is_staging() {
            return (self.body)(host, arguments);
        }
        if let Some(fresh) = platform::replacement(self.devices.get())? {
            self.devices.set(fresh);
            self.recordings.take();
        }
        let (outline, leaves) = Outline::of(arguments)?;
        leaves.iter().try_for_each(Tensor::force).and_then(|()| flush())?;
        let whole =
            (0..axes.len()).filter(|&at| axes[at].is_some() && is_on(&leaves[at], self.devices.get())).collect();
        let kind = CallKind::new(outline, Sharding { devices: self.devices.get().count, axes: axes.to_vec(), whole });
        let outcome = if leaves.iter().any(Tensor::is_traced) {
            let (mut reads, mut found) = (Reads::default(), None);
            host.watch(&mut reads, &mut |host| self.recording(host, &kind).map(|own| found = own))?;
            found.map(|(recording, _)| transforms::call(host, self, recording, reads, &leaves)).transpose()?
        } else {
            self.run(host, &kind, &leaves)?
        };
        outcome.map_or_else(|| (self.body)(host, arguments), Ok)
    }

    /// The result, unless the interpreter has to give it.
    fn run(&self, host: &mut dyn Host, kind: &CallKind, arguments: &[Tensor]) -> Result<Option<Value>> {
        let Some((recording, extra)) = self.recording(host, kind)? else { return Ok(None) };
        let (devices, inputs) = (self.devices.get(), || arguments.iter().chain(&extra));
        let placed = inputs().enumerate().map(|(at, input)| place(input, devices, kind.sharding.arriving_axis(at)));
        let buffers: Vec<Buffers> = placed.collect::<Result<_>>()?;
        let uploaded = inputs().zip(&buffers).filter(|(input, _)| !is_on(input, devices));
        self.uploads.replace(uploaded.map(|(_, buffers)| buffers.clone()).collect());
        match recording.run(host, devices, buffers)? {
            Some(leaves) => Ok(Some(recording.result.fill(&leaves))),
            None if self.checks.replace(Checks::Kept) == Checks::Hopeful => {
                self.recordings.take();
                self.run(host, kind, arguments)
            }
            None => Ok(without_xla("a check did not pass there")),
        }
    }

    /// A recording that holds now, and the arrays that it takes from top-level names. Without one, the interpreter runs.
    fn recording(&self, host: &mut dyn Host, kind: &CallKind) -> Result<Option<(Rc<Recording>, Vec<Tensor>)>> {
        let (mut found, mut changed) = (None, Vec::new());
        let candidates: Vec<_> = self.recordings.borrow().iter().filter(|own| own.kind == *kind).cloned().collect();
        for candidate in candidates {
            match candidate.review(host)? {
                Verdict::Holds(extra) => {
                    found = Some((candidate, extra));
                    break;
                }
                Verdict::Changed(names) => {
                    self.recordings.borrow_mut().retain(|own| !Rc::ptr_eq(own, &candidate));
                    changed = names;
                }
                Verdict::Fails => {}
            }
        }
        if found.is_none() {
            found = match self.record(host, kind, changed) {
                Ok(Some((recording, extra))) => Some((Rc::new(recording), extra)),
                Ok(None) => return Ok(without_xla("it captures a value that is being differentiated or mapped")),
                Err(error) if self.is_derived && error.kind() == ErrorKind::Program => {
                    return Ok(without_xla(error.message()));
                }
                Err(error) => return Err(error),
            };
        }
        if let Some((used, _)) = &found {
            let mut recordings = self.recordings.borrow_mut();
            recordings.retain(|own| !Rc::ptr_eq(own, used));
            recordings.insert(0, used.clone());
            recordings.truncate(MOST_RECORDINGS);
        }
        Ok(found)
    }

    /// A name that has `changed` becomes an input, unless the function needs its value, as for a shape.
    fn record(
        &self,
        host: &mut dyn Host,
        kind: &CallKind,
        changed: Vec<Global>,
    ) -> Result<Option<(Recording, Vec<Tensor>)>> {
        let attempt = |host: &mut dyn Host, varying: &[Global]| match Recording::new(
            host,
            &self.body,
            kind,
            varying,
            self.checks.get(),
        ) {
            Err(error) if error.kind() == ErrorKind::Program && !varying.is_empty() => Ok(None),
            outcome => outcome.map(Some),
        };
        let mut names = self.changing.borrow().clone();
        let new: Vec<Global> = changed.into_iter().filter(|name| names.iter().all(|known| known.0 != *name)).collect();
        names.extend(new.into_iter().map(|name| (name, true)));
        let wanted: Vec<Global> = names.iter().filter(|name| name.1).map(|name| name.0.clone()).collect();
        let mut outcome = attempt(host, &wanted)?;
        if outcome.is_none() {
            let mut varying = Vec::new();
            outcome = attempt(host, &varying)?;
            for (name, can_vary) in names.iter_mut().filter(|name| name.1) {
                varying.push(name.clone());
                match attempt(host, &varying)? {
                    Some(recording) => outcome = Some(recording),
                    None => *can_vary = varying.pop().is_none(),
                }
            }
        }
        self.changing.replace(names);
        Ok(outcome.flatten())
    }
}

fn without_xla<T>(reason: &str) -> Option<T> {
    note(|| format!("run without XLA: {reason}"));
    None
}
