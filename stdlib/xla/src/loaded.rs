//! A recorded function as an executable, with its constants on the devices.

use std::any::Any;
use std::cell::Cell;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use sumac_array::{Result, aside, memory};
use sumac_graph::{Cond, Dialect, Export, For, Prim, Program, Type, While, note};
use sumac_mlir::{Sharding, write_module};

use crate::arrays::place;
use crate::pjrt::{Buffers, Executable};
use crate::platform::Devices;

/// Functions that differ only in their large constants share an executable, for as long as it is among these.
const MOST_EXECUTABLES: usize = 64;
/// A run that is known to take less than this is not worth handing to a thread that an interrupt can leave behind.
const BRIEF: Duration = Duration::from_millis(50);

type Entry = (Devices, Arc<str>, Arc<Executable>);

/// By their text, the one last used at the end.
static EXECUTABLES: Mutex<Vec<Entry>> = Mutex::new(Vec::new());

pub struct Loaded {
    devices: Devices,
    executable: Arc<Executable>,
    constants: Vec<Buffers>,
    pub results: Vec<Type>,
    may_not_end: bool,
    is_brief: Cell<bool>,
}

fn has_while(program: &Program) -> bool {
    program.equations.iter().any(|equation| {
        let Prim::Call(op) = &equation.prim else { return false };
        let op: &dyn Any = &**op;
        op.is::<While>()
            || op.downcast_ref().is_some_and(|For { body, .. }| has_while(body))
            || op.downcast_ref().is_some_and(|Cond { yes, no }| has_while(yes) || has_while(no))
    })
}

fn compile(devices: Devices, text: Arc<str>, results: Vec<Type>) -> Result<Arc<Executable>> {
    let cache = || EXECUTABLES.lock().unwrap_or_else(PoisonError::into_inner);
    let known = cache().extract_if(.., |entry| entry.0 == devices && entry.1 == text).next();
    let executable = match known {
        Some(entry) => entry.2,
        None => {
            note(|| format!("compile for {}", devices.client.platform));
            let text = text.clone();
            let compiled = aside(move || devices.client.compile(&text, devices.count, results));
            Arc::new(compiled.map_err(|error| error.context("XLA could not compile this"))?)
        }
    };
    let mut cache = cache();
    let excess = (cache.len() + 1).saturating_sub(MOST_EXECUTABLES);
    cache.drain(..excess);
    cache.push((devices, text, executable.clone()));
    Ok(executable)
}

impl Loaded {
    pub fn new(export: &Export, devices: Devices, sharding: &Sharding) -> Result<Loaded> {
        let module = write_module(export, Dialect::StableHlo, Some(sharding).filter(|_| devices.count > 1), true)?;
        let results = export.program.output_types();
        Ok(Loaded {
            devices,
            executable: compile(devices, module.text.into(), results.clone())?,
            constants: module
                .constants
                .into_iter()
                .map(|array| place(&array.into(), devices, None))
                .collect::<Result<_>>()?,
            results,
            may_not_end: has_while(&export.program),
            is_brief: Cell::new(false),
        })
    }

    pub fn run(&self, mut inputs: Vec<Buffers>) -> Result<Vec<Buffers>> {
        let Devices { client, count } = self.devices;
        if client.platform == "cpu" {
            let bytes = |ty: &Type| ty.shape.iter().product::<usize>().saturating_mul(count * ty.dtype.size());
            memory::check(self.results.iter().map(bytes).fold(0, usize::saturating_add))?;
        }
        note(|| {
            format!(
                "run on {}",
                if count == 1 { client.platform.clone() } else { format!("{count} × {}", client.platform) }
            )
        });
        inputs.extend_from_slice(&self.constants);
        let began = Instant::now();
        let results = if self.is_brief.get() && !client.has_abandoned_run() {
            self.executable.run(&inputs)
        } else {
            self.executable.clone().run_aside(inputs)
        };
        self.is_brief.set(results.is_ok() && !self.may_not_end && began.elapsed() < BRIEF);
        results.map_err(|error| error.context("XLA could not run this"))
    }
}
