//! Exports a function: stages it for its arguments' types, and prints the program as StableHLO or as linalg.

mod body;
mod contraction;
mod crop;
mod emit;
mod linalg;
mod lower;
mod sharding;
mod stablehlo;
mod text;

use emit::Emitter;
use sharding::Sharding;
use sumac_array::{Result, bail};
use sumac_graph::{Dialect, Tensor, Type, stage};
use sumac_runtime::{Args, Def, Family, Host, Tree, Value};

pub static FAMILIES: &[Family] = &[Family::new("MLIR", DEFS)];

const DEFS: &[Def] = &[
    Def::native(
        "to_stablehlo(f, *args, devices=none, shard=none)",
        "StableHLO text with a public `@main` that computes `f` for arguments of these shapes and dtypes. Tuples and records \
         flatten in field order. With `devices`, `shard` gives for each argument the axis to split among them, or `none` to \
         replicate it.",
        |host, args| {
            let sharding = Sharding::from_options(args)?;
            export(host, args, Dialect::StableHlo, sharding)
        },
    )
    .examples(&[(
        "to_stablehlo(x => x * x, [1.0, 2.0])",
        "module @sumac {\n  func.func public @main(%arg0: tensor<2xf64>) -> (tensor<2xf64>) {\n    \
         %0 = stablehlo.multiply %arg0, %arg0 : tensor<2xf64>\n    return %0 : tensor<2xf64>\n  }\n}\n",
    )])
    .not_exportable(),
    Def::native(
        "to_linalg(f, *args)",
        "MLIR text in the linalg dialect, on tensors, with a `@main` that computes `f` for arguments of these shapes and dtypes.",
        |host, args| export(host, args, Dialect::Linalg, None),
    )
    .examples(&[(
        "write_text(\"m.mlir\", to_linalg(x => x * x, 1.0)); load(\"m.mlir\").main(3.0)",
        "9.0",
    )])
    .not_exportable(),
];

fn export(host: &mut dyn Host, args: &Args, dialect: Dialect, sharding: Option<Sharding>) -> Result<Value> {
    let function = args.function("f")?;
    let (tree, examples) = Tree::flatten_dense(&Value::tuple(args.rest().to_vec()))?;
    let types: Vec<Type> = examples.iter().map(Tensor::ty).collect();
    let program = stage(dialect, &types, &mut |parameters| {
        // A literal stays weak, so that the module has the dtypes that a call would.
        let parameters =
            parameters.iter().zip(&examples).map(|(parameter, example)| parameter.clone().with_weak(example.is_weak()));
        let result = host.call(&function, tree.rebuild(parameters).to_items()?)?;
        let (_, results) = Tree::flatten_dense(&result)?;
        if results.is_empty() {
            bail!("there is nothing to export: the function gives {}", result.describe(); "it must give arrays, alone or in tuples and records");
        }
        Ok(results)
    })?;

    let mut emitter = Emitter::new(dialect);
    let port = |ty: &Type, parameter: Option<usize>| {
        let mark = match &sharding {
            Some(sharding) => sharding.annotation(ty, parameter),
            None if dialect == Dialect::Linalg && ty.dtype.is_unsigned() => " {sumac.unsigned}".to_owned(),
            None => String::new(),
        };
        text::tensor_type(dialect, ty) + &mark
    };
    let parameters = text::joined(types.iter().enumerate().map(|(k, ty)| format!("%arg{k}: {}", port(ty, Some(k)))));
    let results = text::joined(program.output_types().iter().map(|ty| port(ty, None)));
    match &sharding {
        Some(sharding) => sharding.open_module(&mut emitter.text),
        None => emitter.text.open("module @sumac {"),
    }
    let visibility = if dialect == Dialect::StableHlo { "public " } else { "" };
    emitter.text.open(&format!("func.func {visibility}@main({parameters}) -> ({results}) {{"));
    let inputs = types.iter().enumerate().map(|(k, ty)| emit::Value::named(format!("%arg{k}"), ty.clone()));
    emitter.block(&program, inputs.collect(), "return")?;
    emitter.text.close("}");
    emitter.text.close("}");
    Ok(Value::from(emitter.text.finish().as_str()))
}
