//! Other processes: the one that started this, and those that this starts.

use std::process::{Child, Command};

/// Has a command lead a group of its own, which this terminal's Ctrl-C does not reach.
pub fn set_apart(command: &mut Command) {
    #[cfg(unix)]
    std::os::unix::process::CommandExt::process_group(command, 0);
    #[cfg(windows)]
    std::os::windows::process::CommandExt::creation_flags(
        command,
        windows_sys::Win32::System::Threading::CREATE_NEW_PROCESS_GROUP,
    );
}

/// Ends a process that was [set apart](set_apart), and on Unix its children too.
pub fn end_group(leader: &mut Child) {
    #[cfg(unix)]
    // SAFETY: sends a signal, to the group that was made for this process and its children.
    unsafe {
        libc::killpg(leader.id() as libc::pid_t, libc::SIGKILL);
    }
    let _ = leader.kill();
    let _ = leader.wait();
}

/// Gives a test of whether this process's parent still runs, and the launcher that named itself as `launcher`: by its
/// process number on Unix, and by an inherited handle on Windows.
pub fn watch_launcher(launcher: i32) -> impl Fn() -> bool {
    #[cfg(unix)]
    {
        use std::os::unix::process::parent_id;
        // SAFETY: signal 0 is never delivered; the call only asks whether the process exists.
        let exists = |id: libc::pid_t| unsafe { libc::kill(id, 0) } == 0;
        // Seen from inside a container, the launcher's number names no process.
        let (parent, launcher) = (parent_id(), Some(launcher).filter(|&id| id > 1 && exists(id)));
        move || parent_id() == parent && launcher.is_none_or(exists)
    }
    #[cfg(windows)]
    {
        use windows_sys::Win32::Foundation::{HANDLE, STILL_ACTIVE};
        use windows_sys::Win32::System::Threading::GetExitCodeProcess;
        move || {
            let mut code = 0;
            // SAFETY: the call only fills in `code`, and fails on a number that is no process's handle.
            unsafe { GetExitCodeProcess(launcher as usize as HANDLE, &mut code) == 0 || code == STILL_ACTIVE as u32 }
        }
    }
}

/// Whether another program can interrupt this one with a signal.
pub const HAS_SIGNALS: bool = cfg!(unix);

/// Ends the process as one whose output pipe has closed, where the system has a way of its own to.
pub fn end_by_closed_pipe() {
    #[cfg(unix)]
    let _ = signal_hook::low_level::emulate_default_handler(signal_hook::consts::SIGPIPE);
}
