//! Writes a recorded function as a whole module, with its `@main`.

use super::emit::{Deferred, Emitter};
use super::sharding::Sharding;
use super::text::{self, joined};
use sumac_array::{Array, Result};
use sumac_graph::{Dialect, Export, Type};

/// Marks the parameter that names the first random stream, and the result that names the next.
pub const STREAM_MARK: &str = "sumac.stream";

pub struct Module {
    pub text: String,
    /// What to pass after the function's own inputs.
    pub constants: Vec<Array>,
}

/// With `hoists`, large constants become parameters, so that the text stays short and does not change with them.
pub fn write_module(export: &Export, dialect: Dialect, sharding: Option<&Sharding>, hoists: bool) -> Result<Module> {
    let Export { program, draws, has_flag } = export;
    let mut emitter = Emitter { hoisted: hoists.then(Vec::new), ..Emitter::new(dialect) };
    let port = |ty: &Type, axis: Option<usize>, is_stream: bool| {
        let marks = [
            sharding.map(|_| Sharding::annotation(ty, axis)),
            (dialect == Dialect::Linalg && ty.dtype.is_unsigned()).then(|| "sumac.unsigned".to_owned()),
            (is_stream && *draws).then(|| STREAM_MARK.to_owned()),
        ];
        let marks = joined(marks.into_iter().flatten());
        text::tensor_type(dialect, ty) + &if marks.is_empty() { marks } else { format!(" {{{marks}}}") }
    };
    let types: Vec<&Type> = program.inputs.iter().map(|&var| &program.types[var]).collect();
    let arriving = |k: usize| sharding.and_then(|sharding| sharding.arriving_axis(k));
    let mut parameters: Vec<String> =
        (0..types.len()).map(|k| format!("%arg{k}: {}", port(types[k], arriving(k), k + 1 == types.len()))).collect();
    let count = program.outputs.len() - usize::from(*has_flag);
    let results = joined(program.output_types().iter().enumerate().map(|(k, ty)| port(ty, None, k + 1 == count)));

    match sharding {
        Some(sharding) => sharding.open_module(&mut emitter.text),
        None => emitter.text.open("module @sumac {"),
    }
    let (visibility, tail) =
        (if dialect == Dialect::StableHlo { "public " } else { "" }, format!(") -> ({results}) {{"));
    emitter.text.open(&format!("func.func {visibility}@main({tail}"));
    let place_of_parameters = emitter.text.end() - tail.len() - 1;
    let inputs = types.iter().enumerate().map(|(k, &ty)| {
        let parameter = Deferred::named(format!("%arg{k}"), ty.clone());
        match sharding.and_then(|sharding| sharding.constraint(k, ty)) {
            Some(split) => {
                emitter.op(format!("sdy.sharding_constraint %arg{k} {split} : {}", emitter.type_text(ty)), ty.clone())
            }
            None => parameter,
        }
    });
    let inputs = inputs.collect();
    emitter.block(program, inputs, "return")?;
    emitter.text.close("}");
    emitter.text.close("}");

    let constants = emitter.hoisted.unwrap_or_default();
    let constant = |(k, array): (usize, &Array)| {
        format!("%constant{k}: {}", port(&Type::new(array.shape(), array.dtype()), None, false))
    };
    parameters.extend(constants.iter().enumerate().map(constant));
    emitter.text.insert(place_of_parameters, &parameters.join(", "));
    Ok(Module { text: emitter.text.finish(), constants })
}
