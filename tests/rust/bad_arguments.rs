//! Calls every function with wrong, empty, huge and non-finite arguments. Each call must answer or give an error.
//!
//! `SUMAC_ONLY="sum mean"` tries only those functions.

use std::io::Write;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use sumac_runtime::{Def, ParamKind, Signature};
use sumac_session::Session;
use sumac_session::array::interrupt::Flag;

use super::calls::{Call, attempt};
use super::sandbox::sandboxed;

/// The huge arrays are broadcasts, which take no memory until a function copies them.
const VALUES: &[&str] = &[
    "none",
    "true",
    "0",
    "-1",
    "2^40",
    "9223372036854775807",
    "-9223372036854775807 - 1",
    "u64(0) - 1",
    "1e308",
    "nan",
    "-inf",
    "1j",
    "\"\"",
    "[\"b\", \"a\"]",
    "[\"a\"][:0]",
    "()",
    "(2^40, 2^40)",
    "(1, \"a\", none)",
    "{a: 1}",
    "table({x: [1, 2], y: [\"a\", \"b\"]})",
    "f32",
    "x => x",
    "[]",
    "zeros(0, 0, dtype=i64)",
    "zeros(2, 0, 3)",
    "zeros(2^40, 0)",
    "zeros(0, 2^40)",
    "[true, false]",
    "[nan, inf, -inf]",
    "[nan, 1; inf, 2]",
    "[1j, nan]",
    "[9223372036854775807, -9223372036854775807]",
    "ones(full(32, 1))",
    "ones(2^40)",
    "ones(2^20, 2^20, dtype=i64)",
];

/// Work of a huge size may rightly take hours, so a call is interrupted after a while: sooner if that is likely.
fn patience(value: &str) -> Duration {
    let is_huge = ["2^", "807", "u64", "e308"].iter().any(|part| value.contains(part));
    Duration::from_millis(if is_huge { 10 } else { 300 })
}

/// A call has hung if it still runs this long after the interrupt.
const HANG: Duration = Duration::from_secs(60);

/// Calls with `bad` in place of each argument of the examples, of all at once, and of each option.
fn calls(def: &Def) -> Vec<(&'static str, String)> {
    let signature = Signature::parse(def.signature);
    let required = signature.params.iter().filter(|param| param.default.is_none() && param.kind != ParamKind::Options);
    let mut calls = vec![("", format!("{}({})", def.name, vec!["bad"; required.count()].join(", ")))];
    if let Some(call) = def.examples.iter().find_map(|(code, _)| Call::find(def.name, code)) {
        calls.extend(call.arguments.iter().map(|(place, _)| (call.setup, call.with(place, "bad"))));
        let (end, comma) = (call.text.len() - 1, if call.arguments.is_empty() { "" } else { ", " });
        let options = signature.params.iter().skip(call.arguments.iter().filter(|argument| !argument.1).count());
        let unused =
            options.filter(|param| param.default.is_some() && !call.text.contains(&format!("{}=", param.name)));
        calls.extend(unused.map(|param| (call.setup, call.with(&(end..end), &format!("{comma}{}=bad", param.name)))));
    }
    calls.dedup();
    calls
}

/// Gets a message before each call and one after it. Interrupts a long call, and ends the process if that does not stop it.
fn watch(flag: &Flag, calls: &mpsc::Receiver<(String, Duration)>) {
    let has_ended = |wait| calls.recv_timeout(wait) != Err(RecvTimeoutError::Timeout);
    while let Ok((call, patience)) = calls.recv() {
        if has_ended(patience) {
            continue;
        }
        flag.raise();
        if !has_ended(HANG) {
            // The test harness would capture `eprintln!`, and lose it when the process ends.
            let _ = writeln!(std::io::stderr(), "hung: {call}");
            std::process::exit(1);
        }
    }
}

#[test]
fn no_argument_causes_a_panic_or_a_hang() {
    let only = std::env::var("SUMAC_ONLY").unwrap_or_default();
    let functions =
        |def: &&Def| def.signature.contains('(') && (only.is_empty() || only.split(' ').any(|name| name == def.name));
    let defs: Vec<&Def> = Session::new(sumac_stdlib::library()).library().defs().filter(functions).collect();
    let (flag, (announce, announced)) = (Flag::default(), mpsc::channel());
    let watched = flag.clone();
    let watchdog = std::thread::spawn(move || watch(&watched, &announced));
    let mut faults = Vec::new();
    for def in defs {
        sandboxed(|| {
            let mut session = Session::new(sumac_stdlib::library());
            session.set_interrupt_flag(flag.clone());
            let prepare = |session: &mut Session, code: &str| {
                // A late interrupt, meant for the call before, may still arrive.
                while let Err(error) = attempt(session, code) {
                    assert!(error.is_interrupt(), "{code}\n{error}");
                }
            };
            let calls = calls(def);
            calls.iter().for_each(|(setup, _)| prepare(&mut session, setup));
            for value in VALUES {
                prepare(&mut session, &format!("bad = {value}"));
                for (_, call) in &calls {
                    let described = format!("{call} with bad = {value}");
                    announce.send((described.clone(), patience(value))).unwrap();
                    let outcome = attempt(&mut session, &format!("result = {call}"));
                    announce.send(Default::default()).unwrap();
                    flag.clear();
                    let message = outcome.err().map(|error| error.message().to_owned());
                    faults.extend(
                        message
                            .filter(|text| text.contains("internal error"))
                            .map(|text| format!("{described}: {text}")),
                    );
                }
            }
        });
    }
    drop(announce);
    watchdog.join().unwrap();
    assert!(faults.is_empty(), "{} faults:\n{}", faults.len(), faults.join("\n"));
}
