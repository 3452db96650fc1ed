//! Exports a function: stages it for its arguments' types, and prints the program as StableHLO or as linalg.

mod body;
mod contraction;
mod crop;
mod emit;
mod linalg;
mod lower;
mod module;
mod sharding;
mod stablehlo;
mod text;

pub use module::{Module, STREAM_MARK, write_module};
pub use sharding::Sharding;
use sumac_array::{Result, bail};
use sumac_graph::{Checks, Dialect, Tensor, Type};
use sumac_runtime::{Args, Def, Family, Host, Tree, Value};

pub static FAMILIES: &[Family] = &[Family::new("MLIR", DEFS)];

const DEFS: &[Def] = &[
    Def::native(
        "to_stablehlo(f, *args, devices=none, shard=none)",
        "StableHLO text with a public `@main` that computes `f` for arguments of these shapes and dtypes. Tuples and records \
         flatten in field order. With `devices`, `shard` gives for each argument the axis to split among them, or `none` to \
         replicate it. If `f` draws, `@main` takes and gives one more array: the seed and the number of the next stream.",
        |host, args| {
            let arguments = Value::tuple(args.rest().to_vec());
            let sharding = |devices| args.read("shard", |layout| Sharding::new(devices, &arguments, layout));
            export(host, args, Dialect::StableHlo, Sharding::count_devices(args)?.map(sharding).transpose()?)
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
    let recorded = sumac_graph::export(dialect, &types, Checks::Dropped, &mut |parameters| {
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
    let Some(recorded) = recorded else {
        bail!("cannot export a function that captures a value which is being differentiated, mapped or exported");
    };
    Ok(Value::from(write_module(&recorded, dialect, sharding.as_ref(), false)?.text.as_str()))
}
