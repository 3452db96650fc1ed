//! Rust cells: starting the `sumac-rust` helper, and passing code and arrays to it and back.
//!
//! The protocol is described in the helper's `main.rs`.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::mpsc::{Receiver, RecvTimeoutError, sync_channel};
use std::time::Duration;

use serde_json::{Value, json};
use sumac_session::RustCells;
use sumac_session::array::{Array, C128, DType, Element, Error, Result, bail, error, interrupt};
use tempfile::TempDir;

const HELPER: &str = "sumac-rust";
const PROTOCOL: &str = "1";
const INSTALL: &str = "in a checkout of Sumac, run `cargo install --locked --path kernel/rust`";
const CHUNK: usize = 1 << 13;
const INTERRUPT_POLL: Duration = Duration::from_millis(20);
/// How long an interrupted cell gets to stop before its helper is replaced.
const STOPPING_POLLS: u32 = 500;

/// Runs Rust cells in a helper process, which starts with the first of them.
#[derive(Default)]
pub struct Evcxr {
    helper: Option<Helper>,
}

impl RustCells for Evcxr {
    fn run(
        &mut self,
        code: &str,
        inputs: &[(String, Array)],
        outputs: &[String],
        print: &mut dyn FnMut(&str),
    ) -> Result<Vec<Array>> {
        if let Some(helper) = &mut self.helper
            && !helper.becomes_ready()?
        {
            print("The Rust helper had stopped, so the items of earlier Rust cells are gone.\n");
            self.helper = None;
        }
        let helper = match &mut self.helper {
            Some(helper) => helper,
            none => none.insert(Helper::start()?),
        };
        helper.send_cell(code, inputs, outputs)?;
        let Some(verdict) = helper.await_verdict(print)? else {
            self.helper = None;
            bail!("the Rust helper crashed"; "the session's names are intact; run again the Rust cells that define items");
        };
        if let Some(message) = verdict["error"].as_str() {
            let error = Error::new(message);
            return Err(if let Some(hint) = verdict["hint"].as_str() { error.with_hint(hint) } else { error });
        }
        let folder = helper.folder.path();
        let read = |(k, name)| read_array(&folder.join(format!("out-{k}"))).map_err(|why| why.context(name));
        outputs.iter().enumerate().map(read).collect()
    }

    fn reset(&mut self) {
        self.helper = None;
    }
}

struct Helper {
    process: Child,
    requests: ChildStdin,
    answers: Receiver<Value>,
    /// Holds the arrays in transit and all that evcxr builds.
    folder: TempDir,
    /// Whether the verdict on an interrupted cell has yet to come.
    owes_verdict: bool,
}

impl Helper {
    fn start() -> Result<Helper> {
        let folder = tempfile::Builder::new().prefix("sumac-rust-").tempdir();
        let folder = folder.map_err(|why| error!("cannot make a folder for Rust cells: {why}"))?;
        let program = helper_path();
        let mut command = Command::new(&program);
        // In a group of its own, it can interrupt its compilers without touching us, and Ctrl-C reaches us alone.
        sumac_system::process::set_apart(command.arg(PROTOCOL).arg(folder.path()));
        let started = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn();
        let mut process = started.map_err(|why| {
            error!("Rust cells need the helper `{}`, which cannot be started: {why}", program.display(); "{INSTALL}")
        })?;
        let (Some(requests), Some(output)) = (process.stdin.take(), process.stdout.take()) else {
            bail!("cannot connect to the Rust helper");
        };
        let (sender, answers) = sync_channel(64);
        std::thread::spawn(move || {
            let lines = BufReader::new(output).lines().map_while(|line| line.ok());
            lines.filter_map(|line| serde_json::from_str(&line).ok()).try_for_each(|answer| sender.send(answer))
        });
        Ok(Helper { process, requests, answers, folder, owes_verdict: false })
    }

    /// Waits for an interrupted cell to stop. False means that this helper is of no more use.
    fn becomes_ready(&mut self) -> Result<bool> {
        let mut polls = 0;
        while self.owes_verdict {
            interrupt::check()?;
            match self.answers.recv_timeout(INTERRUPT_POLL) {
                Ok(answer) => self.owes_verdict = answer.get("print").is_some(),
                Err(RecvTimeoutError::Timeout) if polls < STOPPING_POLLS => polls += 1,
                Err(_) => return Ok(false),
            }
        }
        Ok(matches!(self.process.try_wait(), Ok(None)))
    }

    fn send_cell(&mut self, code: &str, inputs: &[(String, Array)], outputs: &[String]) -> Result<()> {
        let mut described = Vec::new();
        for (k, (name, array)) in inputs.iter().enumerate() {
            let elements = array.contiguous()?;
            std::fs::write(self.folder.path().join(format!("in-{k}")), elements.as_bytes().unwrap_or_default())
                .map_err(|why| error!("cannot pass `{name}` to the Rust helper: {why}"))?;
            described.push(json!({"name": name, "dtype": array.dtype().name(), "shape": array.shape()}));
        }
        self.send(&json!({"code": code, "inputs": described, "outputs": outputs}));
        Ok(())
    }

    fn send(&mut self, request: &Value) {
        // A helper that has died shows as the end of its answers.
        let _ = self.requests.write_all(format!("{request}\n").as_bytes());
    }

    /// Passes on what the cell prints until it ends. `None` means that the helper died.
    fn await_verdict(&mut self, print: &mut dyn FnMut(&str)) -> Result<Option<Value>> {
        loop {
            if let Err(interrupted) = interrupt::check() {
                self.send(&json!({"interrupt": true}));
                self.owes_verdict = true;
                return Err(interrupted);
            }
            match self.answers.recv_timeout(INTERRUPT_POLL) {
                Ok(answer) => match answer["print"].as_str() {
                    Some(text) => print(text),
                    None => return Ok(Some(answer)),
                },
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return Ok(None),
            }
        }
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        sumac_system::process::end_group(&mut self.process);
    }
}

/// `SUMAC_RUST`, else the helper beside this executable, else the one on the `PATH`.
fn helper_path() -> PathBuf {
    let beside = || Some(std::env::current_exe().ok()?.with_file_name(HELPER)).filter(|path| path.is_file());
    let chosen = std::env::var_os("SUMAC_RUST").filter(|path| !path.is_empty());
    chosen.map(PathBuf::from).or_else(beside).unwrap_or_else(|| HELPER.into())
}

/// Reads a line that holds a dtype and axis lengths, then the elements in row-major order.
fn read_array(path: &Path) -> Result<Array> {
    let mut file = BufReader::new(File::open(path).map_err(unreadable)?);
    let mut header = String::new();
    file.by_ref().take(4096).read_line(&mut header).map_err(unreadable)?;
    let mut words = header.split_whitespace();
    let dtype = words.next().and_then(DType::from_name);
    let shape: Option<Vec<usize>> = words.map(|length| length.parse().ok()).collect();
    let (Some(dtype), Some(shape)) = (dtype, shape) else { bail!("the Rust cell made something that is no array") };
    let _ = std::fs::remove_file(path);
    match dtype {
        DType::Bool => read_elements(&shape, file, |[byte]| byte != 0),
        DType::I32 => read_elements(&shape, file, i32::from_ne_bytes),
        DType::I64 => read_elements(&shape, file, i64::from_ne_bytes),
        DType::U32 => read_elements(&shape, file, u32::from_ne_bytes),
        DType::U64 => read_elements(&shape, file, u64::from_ne_bytes),
        DType::F32 => read_elements(&shape, file, f32::from_ne_bytes),
        DType::F64 => read_elements(&shape, file, f64::from_ne_bytes),
        DType::C128 => read_elements(&shape, file, |bytes: [u8; 16]| {
            let parts = bytes.as_chunks().0;
            C128::new(f64::from_ne_bytes(parts[0]), f64::from_ne_bytes(parts[1]))
        }),
    }
}

fn read_elements<T: Element, const SIZE: usize>(
    shape: &[usize],
    mut file: impl Read,
    decode: fn([u8; SIZE]) -> T,
) -> Result<Array> {
    let mut array = Array::zeros(shape, T::DTYPE)?;
    let mut bytes = vec![[0; SIZE]; CHUNK];
    for elements in array.values_mut::<T>()?.chunks_mut(CHUNK) {
        interrupt::check()?;
        file.read_exact(bytes[..elements.len()].as_flattened_mut()).map_err(unreadable)?;
        elements.iter_mut().zip(&bytes).for_each(|(element, &bytes)| *element = decode(bytes));
    }
    Ok(array)
}

fn unreadable(why: std::io::Error) -> Error {
    error!("cannot read what the Rust cell made: {why}")
}
