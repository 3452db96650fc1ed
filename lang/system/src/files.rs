//! Well-known folders, and what saving needs: files without a name, owners, and open streams.

use std::fs::{File, Metadata};
use std::path::{Path, PathBuf};
use std::{env, io};

use tempfile::{Builder, NamedTempFile};

const PREFIX: &str = ".sumac-";

/// The folder that holds a file.
pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// The folder that `jupyter --data-dir` prints, unless `JUPYTER_DATA_DIR` names another.
pub fn jupyter_folder() -> Option<PathBuf> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    match env::consts::OS {
        "macos" => Some(env::home_dir()?.join("Library/Jupyter")),
        "windows" => Some(variable("APPDATA")?.join("jupyter")),
        _ => Some(variable("XDG_DATA_HOME").or_else(|| Some(env::home_dir()?.join(".local/share")))?.join("jupyter")),
    }
}

/// A new file in the folder of the one that it is to replace.
pub enum Draft {
    /// It goes with the process, however that ends.
    #[cfg(target_os = "linux")]
    Nameless(File),
    Named(NamedTempFile),
}

impl Draft {
    /// Made as any new file is, so that the umask and not `tempfile` decides who may read it.
    pub fn new(folder: &Path) -> io::Result<Draft> {
        #[cfg(target_os = "linux")]
        {
            use rustix::fs::{Mode, OFlags, open};
            if Path::new("/proc/self/fd").is_dir()
                && let Ok(file) = open(folder, OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC, Mode::from(0o666))
            {
                return Ok(Draft::Nameless(file.into()));
            }
        }
        let create = |path: &Path| File::options().write(true).create_new(true).open(path);
        Builder::new().prefix(PREFIX).make_in(folder, create).map(Draft::Named)
    }

    pub fn file(&self) -> &File {
        match self {
            #[cfg(target_os = "linux")]
            Draft::Nameless(file) => file,
            Draft::Named(named) => named.as_file(),
        }
    }

    pub fn persist(self, target: &Path) -> io::Result<()> {
        let name = match self {
            // A link cannot replace a file, so the draft has a name of its own for a moment.
            #[cfg(target_os = "linux")]
            Draft::Nameless(file) => {
                use rustix::fs::{AtFlags, CWD, linkat};
                let open = format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(&file));
                let link = |path: &Path| Ok(linkat(CWD, &open, CWD, path, AtFlags::SYMLINK_FOLLOW)?);
                Builder::new().prefix(PREFIX).make_in(folder_of(target), link)?.into_temp_path()
            }
            Draft::Named(named) => named.into_temp_path(),
        };
        Ok(name.persist(target)?)
    }
}

/// Gives `draft` the old file's owner and permissions. False if it cannot, or if the old file has other names.
pub fn stands_in_for(draft: &File, old: &Metadata) -> bool {
    #[cfg(unix)]
    {
        use std::os::unix::fs::{MetadataExt, fchown};
        let has_owner = draft.metadata().is_ok_and(|new| (new.uid(), new.gid()) == (old.uid(), old.gid()));
        if old.nlink() > 1 || !(has_owner || fchown(draft, Some(old.uid()), Some(old.gid())).is_ok()) {
            return false;
        }
    }
    draft.set_permissions(old.permissions()).is_ok()
}

/// Where to add the bytes, if the path names a device, a pipe or a descriptor such as `/dev/stdout`, and no file that
/// may be replaced. `links` are the path and all that it links to.
pub fn stream(links: impl Iterator<Item = PathBuf>, old: &Metadata) -> io::Result<Option<File>> {
    let links: Vec<PathBuf> = links.collect();
    let is_descriptor = |link: &&PathBuf| {
        let folder = folder_of(link).canonicalize().unwrap_or_default();
        folder.ends_with("fd") && (folder.starts_with("/proc") || folder.starts_with("/dev"))
    };
    let descriptor = links.iter().find(is_descriptor);
    // Opened again, a redirected stream would have a position of its own, and later prints would overwrite these bytes.
    #[cfg(unix)]
    {
        use std::os::fd::AsFd;
        match descriptor.and_then(|link| link.file_name()?.to_str()) {
            Some("1") => return Ok(Some(io::stdout().as_fd().try_clone_to_owned()?.into())),
            Some("2") => return Ok(Some(io::stderr().as_fd().try_clone_to_owned()?.into())),
            _ => {}
        }
    }
    (descriptor.is_some() || !old.is_file()).then(|| File::options().append(true).open(&links[0])).transpose()
}
