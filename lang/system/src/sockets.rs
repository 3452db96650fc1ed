//! Unix-domain sockets.

#![cfg(unix)]

use std::os::unix::fs::FileTypeExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::{fs, io};

/// Listens at `path`, in place of any socket that a process has left behind there.
pub fn listen(path: &str) -> io::Result<UnixListener> {
    let is_socket = fs::symlink_metadata(path).is_ok_and(|file| file.file_type().is_socket());
    if is_socket && UnixStream::connect(path).is_err() {
        fs::remove_file(path)?;
    }
    UnixListener::bind(path)
}

/// The one way to a socket whose file is already deleted, so that nothing is left behind.
pub struct Door(fs::File);

impl Door {
    /// Only Linux has such sockets.
    pub fn new() -> io::Result<(UnixListener, Door)> {
        #[cfg(target_os = "linux")]
        {
            use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
            let folder = tempfile::Builder::new().permissions(fs::Permissions::from_mode(0o700)).tempdir()?;
            let handle = Door(fs::File::open(folder.path())?);
            // This path is short enough for a socket however long the folder's own is, and it shows that /proc is there.
            let path = format!("{}/socket", handle.path());
            let listener = UnixListener::bind(&path)?;
            Ok((listener, Door(fs::File::options().read(true).custom_flags(libc::O_PATH).open(path)?)))
        }
        #[cfg(not(target_os = "linux"))]
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn path(&self) -> String {
        format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(&self.0))
    }
}
