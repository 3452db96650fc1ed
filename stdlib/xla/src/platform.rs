//! Chooses the devices that a function runs on, and keeps the clients that the process has started.

use std::hash::{Hash, Hasher};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use sumac_array::{Error, Result, bail, error};

use crate::pjrt::{Api, Client, Setting};
use crate::plugins;

/// The CPU has as many devices as are asked for, and each is a thread.
const MOST_CPU_DEVICES: usize = 64;

/// Every call waits for its results, so handing it to another thread would only cost time.
const WORKER_THREAD: &str = "asynchronous";

/// The first `count` devices of a client.
#[derive(Clone, Copy)]
pub struct Devices {
    pub client: &'static Client,
    pub count: usize,
}

impl PartialEq for Devices {
    fn eq(&self, other: &Devices) -> bool {
        std::ptr::eq(self.client, other.client) && self.count == other.count
    }
}

impl Eq for Devices {}

impl Hash for Devices {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (std::ptr::from_ref(self.client), self.count).hash(state);
    }
}

struct Plugin {
    path: PathBuf,
    api: Api,
    /// The first has the devices that the plugin starts with.
    clients: Vec<&'static Client>,
}

struct Known {
    /// What the last search found, and why a plugin did not start, if it was tried.
    files: Vec<(PathBuf, Option<Error>)>,
    started: Vec<Plugin>,
}

static KNOWN: Mutex<Known> = Mutex::new(Known { files: Vec::new(), started: Vec::new() });

/// A plugin's platform is known only once it runs, but its file's name tells which are not worth starting.
fn platform_by_name(path: &Path) -> Option<&'static str> {
    let name = path.file_name()?.to_str()?;
    ["cpu", "cuda", "rocm"].into_iter().find(|platform| name.contains(platform))
}

fn is_gpu(platform: &str) -> bool {
    matches!(platform, "cuda" | "rocm")
}

fn start(path: &Path) -> Result<Plugin> {
    let api = Api::load(path)?;
    let settings = match platform_by_name(path) {
        Some("cpu") => vec![Setting::off(WORKER_THREAD)],
        // A GPU's client would otherwise take most of the memory at once, and leave none for a second notebook.
        Some(_) => vec![Setting::off("preallocate")],
        None => Vec::new(),
    };
    Ok(Plugin { path: path.to_owned(), api, clients: vec![Client::new(api, &settings)?] })
}

impl Known {
    /// The positions in `started` of up to `most` plugins for `wanted`, and the failures met on the way.
    fn matching(&mut self, wanted: Option<&str>, most: usize) -> Result<(Vec<usize>, Vec<Error>)> {
        if self.files.is_empty() {
            self.files = plugins::find()?.into_iter().map(|path| (path, None)).collect();
        }
        let suits = |name: &str| wanted.is_none_or(|wanted| wanted == name || (wanted == "gpu" && is_gpu(name)));
        let (mut found, mut failures) = (Vec::new(), Vec::new());
        for (path, failure) in self.files.iter_mut().filter(|file| platform_by_name(&file.0).is_none_or(suits)) {
            if found.len() == most {
                break;
            }
            if failure.is_none() && self.started.iter().all(|plugin| plugin.path != *path) {
                match start(path) {
                    Ok(plugin) => self.started.push(plugin),
                    Err(why) => {
                        *failure = Some(why.context(format_args!("the plugin `{}` did not start", path.display())))
                    }
                }
            }
            failures.extend(failure.clone());
            found.extend(
                self.started.iter().position(|plugin| plugin.path == *path && suits(&plugin.clients[0].platform)),
            );
        }
        if found.is_empty() {
            // The next call looks again, since the user may install what is missing.
            self.files.clear();
            let missing = || error!("no PJRT plugin has the platform `{}`", wanted.unwrap_or_default());
            let hint = format!("`devices()` lists those that are here; for more, {}", plugins::HOW_TO_INSTALL);
            return Err(failures.into_iter().next().unwrap_or_else(|| missing().with_hint(hint)));
        }
        Ok((found, failures))
    }
}

/// A client for each plugin of this platform, or of any, and why the other plugins did not start.
pub fn clients(platform: Option<&str>) -> Result<(Vec<&'static Client>, Vec<Error>)> {
    let known = &mut *KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
    let (found, failures) = known.matching(platform, usize::MAX)?;
    Ok((found.into_iter().map(|at| known.started[at].clients[0]).collect(), failures))
}

/// So many devices of the first plugin that starts, and why those before it did not.
pub fn choose(platform: Option<&str>, count: usize) -> Result<(Devices, Vec<Error>)> {
    let known = &mut *KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
    let (found, failures) = known.matching(platform, 1)?;
    Ok((known.started[found[0]].devices(count)?, failures))
}

/// XLA cannot stop a run, and on the CPU later ones may wait for it. While one that was interrupted goes on, another
/// client takes over.
pub fn replacement(devices: Devices) -> Result<Option<Devices>> {
    if !is_held_up(devices.client) {
        return Ok(None);
    }
    let known = &mut *KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
    let is_own = |plugin: &&mut Plugin| plugin.clients.iter().any(|&client| std::ptr::eq(client, devices.client));
    known.started.iter_mut().find(is_own).map(|plugin| plugin.devices(devices.count)).transpose()
}

fn is_held_up(client: &Client) -> bool {
    client.has_abandoned_run() && client.platform == "cpu"
}

impl Plugin {
    fn devices(&mut self, count: usize) -> Result<Devices> {
        let Client { platform, kinds, .. } = self.clients[0];
        let client = match self.clients.iter().find(|client| client.kinds.len() >= count && !is_held_up(client)) {
            Some(client) => client,
            None if platform != "cpu" => {
                bail!("`devices` is {count}, but the platform `{platform}` has {}", kinds.len(); "`devices()` lists them")
            }
            None if count > MOST_CPU_DEVICES => {
                bail!("the CPU can act as {MOST_CPU_DEVICES} devices at most, not {count}")
            }
            None => {
                let room = Setting::integer("cpu_device_count", count.next_power_of_two().max(kinds.len()) as i64);
                self.clients.push(Client::new(self.api, &[room, Setting::off(WORKER_THREAD)])?);
                self.clients[self.clients.len() - 1]
            }
        };
        Ok(Devices { client, count })
    }
}
