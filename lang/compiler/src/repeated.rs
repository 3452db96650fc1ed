//! A program that Rust code calls many times, with its inputs set up once, so that a call takes nanoseconds.

use sumac_array::interrupt::{self, Flag};
use sumac_array::{Array, DType, Result, bail};
use sumac_graph::Program;

use crate::executable::{Context, Datum, Executable, Input, Workspace};
use crate::prepared::Prepared;
use crate::{POLICY, Policy};

/// The code of a program that has no loops and gives one array of `f64`, whose last inputs have been given for good.
pub struct Repeated {
    executable: Executable,
    workspace: Workspace,
    /// One for each input.
    inputs: Vec<Array>,
    interrupt: Flag,
}

impl Repeated {
    /// The inputs before `fixed` must be of `f64`. Fails if the interpreter is to run it instead.
    pub fn compile(program: &Program, fixed: Vec<Array>) -> Result<Repeated> {
        if *POLICY == Policy::Never || !matches!(&program.output_types()[..], [only] if only.dtype == DType::F64) {
            bail!("it is not for the compiler");
        }
        let prepared = Prepared::new(program, vec![Input::default(); program.inputs.len()])?;
        prepared.require_small()?;
        let executable = prepared.compile()?;
        if executable.compiled.layout.slots.iter().any(|slot| slot.input.is_some() || slot.bytes.is_none()) {
            bail!("its buffers do not last from call to call");
        }
        let (compiled, mut workspace) = (&executable.compiled, Workspace::default());
        let varying = &compiled.layout.inputs[..compiled.layout.inputs.len() - fixed.len()];
        let blanks = varying.iter().map(|(ty, _)| Array::zeros(&ty.shape, DType::F64));
        let mut inputs: Vec<Datum> =
            blanks.chain(fixed.into_iter().map(Ok)).map(|array| array.map(Datum::Array)).collect::<Result<_>>()?;
        compiled.prepare(&mut workspace, &mut inputs)?;
        compiled.write_inputs(&workspace, &inputs);
        let inputs = inputs.into_iter().map(Datum::into_array).collect();
        Ok(Repeated { executable, workspace, inputs, interrupt: interrupt::current() })
    }

    /// Takes the elements of each input that varies. Gives false if the code has failed: the interpreter knows why.
    pub fn call(&mut self, varying: &[&[f64]], result: &mut [f64]) -> Result<bool> {
        let Executable { compiled, calls, .. } = &self.executable;
        for ((values, input), (ty, position)) in varying.iter().zip(&mut self.inputs).zip(&compiled.layout.inputs) {
            let word = if ty.shape.is_empty() {
                values[0].to_bits() as usize
            } else {
                input.values_mut::<f64>()?.copy_from_slice(values);
                input.as_ptr().expose_provenance()
            };
            // SAFETY: the word is this input's, and holds its value or the address of its elements.
            unsafe { self.workspace.word(*position).write(word) };
        }
        let context = Context { calls, records: &mut Vec::new(), interrupt: &self.interrupt, stack_floor: 0 };
        // SAFETY: `compile` prepared the workspace and wrote the inputs, which `self.inputs` keeps alive. No slot takes
        // an input, so each has its buffer.
        let (state, exit) = unsafe { compiled.enter(&mut self.workspace, &self.inputs, context) };
        let (Some(_), [output]) = (exit.0, &exit.1[..]) else { return Ok(false) };
        let first = state.word(output.word);
        // SAFETY: the exit has filled these words, with the elements or with a description of them.
        unsafe {
            if output.is_inline {
                result.copy_from_slice(std::slice::from_raw_parts(first.cast(), output.ty.shape.iter().product()));
            } else {
                let description = std::slice::from_raw_parts(first, 1 + 2 * output.ty.shape.len());
                result.copy_from_slice(&state.array(description, DType::F64)?.0.values::<f64>()?);
            }
        }
        Ok(true)
    }
}
