//! What a program takes from outside itself: the time, other files of code, and its arguments.

use std::sync::LazyLock;
use std::time::Instant;

use sumac_array::{Result, interrupt};
use sumac_graph::{flush, require_unbatched};
use sumac_runtime::{Args, Def, Host, Value};

pub(crate) const DEFS: &[Def] = &[
    Def::native("clock()", "Seconds since an arbitrary start, once all earlier work is done.", |_, _| {
        static START: LazyLock<Instant> = LazyLock::new(Instant::now);
        require_unbatched("clock")?;
        flush()?;
        Ok(START.elapsed().as_secs_f64().into())
    })
    .input()
    .examples(&[("clock() <= clock()", "true")]),
    Def::native("timeit(f)", "The median time of `f()` in seconds, with its result computed.", timeit)
        .input()
        .examples(&[("timeit(() => sum(0..1000)) < 10", "true")]),
    Def::native(
        "import(path)",
        "Runs a file, named relative to this one, and gives its names as a record.",
        |host, a| {
            require_unbatched("import")?;
            host.import(a.text(0)?)
        },
    )
    .input()
    .examples(&[("write_text(\"units.sm\", \"inch = 2.54\"); import(\"units.sm\").inch", "2.54")]),
    Def::constant("args", "The script's command-line arguments, as a tuple of text.", |host, _| {
        Ok(Value::tuple(host.script_args()))
    })
    .examples(&[("args", "()")]),
];

fn timeit(host: &mut dyn Host, a: &mut Args) -> Result<Value> {
    const ENOUGH_SECONDS: f64 = 0.2;
    const RUNS: std::ops::Range<usize> = 3..10_001;
    require_unbatched("timeit")?;
    let function = a.function(0)?;
    flush()?;
    let (began, mut times) = (Instant::now(), Vec::new());
    while times.len() < RUNS.start || (times.len() < RUNS.end && began.elapsed().as_secs_f64() < ENOUGH_SECONDS) {
        interrupt::check()?;
        let start = Instant::now();
        host.call(&function, Vec::new())?.force()?;
        times.push(start.elapsed().as_secs_f64());
    }
    times.sort_by(f64::total_cmp);
    Ok(times[times.len() / 2].into())
}
