//! A function of a vector and a time as the steps of a differential equation call it: by machine code if it is listed.

use std::cell::RefCell;

use sumac_array::{Array, DType, Result, bail};
use sumac_compiler::Repeated;
use sumac_graph::{Recorder, Type};
use sumac_runtime::{Args, Host, Object, Value};

use crate::constants::hoist;
use crate::vectors::{Floats, vector};

/// No solution takes fewer.
const FEWEST_CALLS: u64 = 400;

pub(crate) struct Evaluator {
    f: Value,
    code: Option<RefCell<Repeated>>,
}

impl Object for Evaluator {
    fn kind(&self) -> &'static str {
        "evaluator"
    }
}

impl Evaluator {
    pub fn of(value: &Value) -> Result<&Evaluator> {
        value.as_object().ok_or_else(|| sumac_array::error!("internal error: a solver lacks its function"))
    }

    pub fn call(&self, host: &mut dyn Host, y: &[f64], t: f64, result: &mut [f64]) -> Result<()> {
        if let Some(code) = &self.code
            && code.borrow_mut().call(&[y, &[t]], result)?
        {
            return Ok(());
        }
        let found = Floats::of(&host.call_often(&self.f, vec![vector(y)?, t.into()], FEWEST_CALLS)?)?;
        if found.len() != result.len() {
            bail!("internal error: a solver's function has changed its size");
        }
        result.copy_from_slice(&found);
        Ok(())
    }
}

/// `f` must only apply a listing, so that one call shows all that it does.
fn compiled(host: &mut dyn Host, f: &Value, size: usize) -> Result<Repeated> {
    sumac_graph::flush()?;
    let recorder = Recorder::default();
    let inputs = [&[size][..], &[]].map(|shape| Value::from(recorder.parameter(Type::new(shape, DType::F64))));
    let result = recorder.enter(|| host.call(f, inputs.into())?.into_tensor())?;
    let (mut program, captured) = recorder.finish(&[result])?;
    let mut fixed: Vec<Array> = captured.iter().map(|own| own.peek()).collect::<Result<_>>()?;
    fixed.extend(hoist(&mut program));
    let code = Repeated::compile(&program, fixed)?;
    sumac_graph::note_compiling(|| "machine code for the function of a differential equation".to_owned());
    Ok(code)
}

pub(super) fn make(host: &mut dyn Host, args: &mut Args) -> Result<Value> {
    crate::modules::interpreted()?;
    let (f, size) = (args.function("f")?, args.size("size")?);
    let code = match args.flag("is_listed")?.then(|| sumac_graph::without_derivatives(|| compiled(host, &f, size))) {
        Some(Err(error)) if error.is_failure() => {
            sumac_graph::discard_pending();
            None
        }
        code => code.transpose()?,
    };
    Ok(Value::object(Evaluator { f, code: code.map(RefCell::new) }))
}
