//! Finds the plugins' files. Only absolute paths count, so nothing is ever loaded from the current folder by chance.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use sumac_array::{Result, bail};

/// Where the packages for GPUs and for the CPU put their libraries, in a Python's folder of packages.
const LIBRARIES: [&str; 2] = ["jax_plugins/xla_*/xla_*_plugin.*", "xla_plugins/xla_cpu_pjrt/xla_cpu_pjrt.*"];

pub const HOW_TO_INSTALL: &str = "run `pip install xla-cpu-pjrt`, or for an NVIDIA GPU `pip install \"jax[cuda12]\"`, in \
     the Python environment that is active or on the `PATH`; or set `SUMAC_PJRT` to a plugin's file";

/// The files that `SUMAC_PJRT` lists, or else those of the first Python environment that has any. GPUs come first.
pub fn find() -> Result<Vec<PathBuf>> {
    if let Some(listed) = env::var_os("SUMAC_PJRT").filter(|listed| !listed.is_empty()) {
        let paths: Vec<PathBuf> = env::split_paths(&listed).filter(|path| path != Path::new("")).collect();
        if let Some(relative) = paths.iter().find(|path| !path.is_absolute()) {
            bail!("`SUMAC_PJRT` must give a plugin's absolute path, not `{}`", relative.display());
        }
        return Ok(paths);
    }
    let environments = prefixes().map(|prefix| package_folders(&prefix)).chain(std::iter::once_with(folders_of_python));
    let plugins_in = |folders: Vec<PathBuf>| -> Vec<PathBuf> {
        let files = LIBRARIES.iter().flat_map(|pattern| folders.iter().flat_map(move |folder| below(folder, pattern)));
        files
            .filter(|file| file.extension().is_some_and(|end| end == "so" || end == env::consts::DLL_EXTENSION))
            .collect()
    };
    match environments.map(plugins_in).find(|found| !found.is_empty()) {
        Some(found) => Ok(found),
        None => bail!("XLA needs a PJRT plugin, and none is installed"; "{HOW_TO_INSTALL}"),
    }
}

/// The active environments, then the one that this program was started from, as an editor starts a notebook's kernel.
fn prefixes() -> impl Iterator<Item = PathBuf> {
    let active = ["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().filter_map(env::var_os).map(PathBuf::from);
    let own = env::args_os().next().map(PathBuf::from).and_then(|program| {
        let folder = program.parent().filter(|folder| folder.ends_with("bin") || folder.ends_with("Scripts"))?;
        folder.parent().map(Path::to_owned)
    });
    active.chain(own).filter(|prefix| prefix.is_absolute())
}

fn package_folders(prefix: &Path) -> Vec<PathBuf> {
    below(prefix, if cfg!(windows) { "Lib/site-packages" } else { "lib/python*/site-packages" })
}

/// Asks the first Python on the `PATH`, which may be a launcher that lies anywhere. `-I` keeps it out of this folder.
fn folders_of_python() -> Vec<PathBuf> {
    const QUESTION: &str = "import os, site, sys\n\
        sys.stdout.buffer.write(os.pathsep.join(site.getsitepackages() + [site.getusersitepackages()]).encode())";
    let name = if cfg!(windows) { "python.exe" } else { "python3" };
    let path = env::var_os("PATH").unwrap_or_default();
    let python =
        env::split_paths(&path).map(|folder| folder.join(name)).find(|file| file.is_absolute() && file.is_file());
    let answer =
        python.and_then(|python| Command::new(python).args(["-I", "-c", QUESTION]).stdin(Stdio::null()).output().ok());
    let listed = answer.map(|answer| String::from_utf8_lossy(&answer.stdout).into_owned()).unwrap_or_default();
    env::split_paths(&listed).filter(|folder| folder.is_absolute()).collect()
}

/// What matches `pattern` in `folder`, in falling order, so that the later of two versions comes first.
fn below(folder: &Path, pattern: &str) -> Vec<PathBuf> {
    let whole = format!("{}/{pattern}", glob::Pattern::escape(&folder.to_string_lossy()));
    let mut found: Vec<PathBuf> = glob::glob(&whole).into_iter().flatten().flatten().collect();
    found.reverse();
    found
}
