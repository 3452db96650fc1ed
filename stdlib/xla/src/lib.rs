//! Runs functions on XLA's devices, through a PJRT plugin that is loaded when it is first needed.
//!
//! An [`Offload`] records its function for each kind of call, and notices when a name that the function reads has
//! changed. A recording becomes a `Loaded` module, whose results stay on the devices. The module cannot fail: it gives a
//! flag, and when that is down the interpreter runs the call again, and raises the error.

mod arrays;
mod loaded;
mod offload;
mod pjrt;
mod platform;
mod plugins;
mod recording;
mod transforms;

use offload::Offload;
use sumac_array::{Array, Result};
use sumac_mlir::Sharding;
use sumac_runtime::{Args, Def, Family, Function, Host, Record, Signature, Table, Text, Value};

pub static FAMILIES: &[Family] = &[Family::new("XLA", DEFS)];

const DEFS: &[Def] = &[
    Def::native(
        "xla(f, *, platform=none, devices=none, shard=none)",
        "A function that does what `f` does, compiled by XLA and run on a GPU if there is one. Its results stay there until \
         they are read. `platform` is `\"cpu\"`, `\"gpu\"` or one that `devices()` lists. With `devices`, `shard` gives for \
         each argument the axis to split among them, or `none` to replicate it. It needs a PJRT plugin.",
        |host, args| xla(host, args),
    )
    .examples(&[("double = xla(x => 2 * x); double([1.0, 2.0])", "[2.0, 4.0]")]),
    Def::native(
        "devices(platform=none)",
        "A table of the devices that `xla` can use, with the `platform`, `id` and `kind` of each. The default comes first.",
        |host, args| devices(host, args),
    )
    .input()
    .examples(&[("devices(\"cpu\").platform[0]", "cpu")]),
];

fn xla(host: &mut dyn Host, args: &Args) -> Result<Value> {
    let (function, layout) = (args.function("f")?, args.value("shard").clone());
    let count = Sharding::count_devices(args)?.unwrap_or(1);
    let (devices, failures) = platform::choose(args.optional("platform", Args::text)?, count)?;
    for failure in failures {
        host.warn(failure.with_hint(format!("this runs on `{}` instead", devices.client.platform)));
    }
    let mut signature = Signature::parse("xla(*args, **options)");
    signature.name = function.as_function().map_or(signature.name, |own| own.signature().name.clone());
    let own = function.clone();
    let offload = Offload::new(devices, move |host, call| {
        let [positional, named] = [0, 1].map(|part| &call.children()[part]);
        let names = named.as_record().map_or(&[][..], Record::names);
        host.call_named(&own, [positional.children(), named.children()].concat(), names)
    });
    Ok(Function::with_signature(signature, move |host, args| {
        let positional = Value::tuple(args.rest().to_vec());
        let axes = match layout.is_none() {
            true => Vec::new(),
            false => Sharding::new(count, &positional, &layout).map_err(|error| error.context("`shard`"))?.axes,
        };
        let named = Value::record(args.options().map(|(name, value)| (name.clone(), value.clone())));
        offload.call(host, &Value::tuple([positional, named]), &axes)
    }))
}

fn devices(host: &mut dyn Host, args: &Args) -> Result<Value> {
    let (clients, failures) = platform::clients(args.optional("platform", Args::text)?)?;
    failures.into_iter().for_each(|failure| host.warn(failure));
    let rows: Vec<(&str, usize, &str)> = clients
        .iter()
        .flat_map(|client| client.kinds.iter().enumerate().map(|(id, kind)| (&client.platform[..], id, &kind[..])))
        .collect();
    let texts = |items: Vec<Text>| Value::from_texts(&[items.len()], items);
    let columns = [
        ("platform", texts(rows.iter().map(|row| row.0.into()).collect())),
        ("id", Array::from_fn(&[rows.len()], |at| rows[at].1 as i64)?.into()),
        ("kind", texts(rows.iter().map(|row| row.2.into()).collect())),
    ];
    Table::new(Record::from_iter(columns)).map(Value::from)
}
