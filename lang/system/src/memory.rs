//! This process's memory: how much it holds and may hold, and what the system must be told of it.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

/// The bytes of the process that are in memory and belong to no file; 0 where the system does not say.
pub fn resident() -> usize {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    status.lines().find_map(|line| bytes_after("RssAnon:", line)).unwrap_or(0)
}

/// How much of that is this thread's stack.
pub fn resident_stack() -> Option<usize> {
    let maps = std::fs::read_to_string("/proc/self/smaps").ok()?;
    let here = std::ptr::from_ref(&maps).addr();
    let holds_stack = |line: &str| {
        let (start, end) = line.split_once(' ')?.0.split_once('-')?;
        Some((usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?).contains(&here))
    };
    maps.lines().skip_while(|line| holds_stack(line) != Some(true)).find_map(|line| bytes_after("Rss:", line))
}

/// Reads a line such as `Rss:   12 kB`.
fn bytes_after(label: &str, line: &str) -> Option<usize> {
    Some(line.strip_prefix(label)?.trim_end_matches("kB").trim().parse::<usize>().ok()? << 10)
}

/// Returns freed memory to the system.
pub fn give_back() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it releases only pages that hold no allocation.
    unsafe {
        libc::malloc_trim(0);
    }
}

/// The files that hold the memory limits of this process's control groups and of those above them, in either version.
/// The arguments are `/proc/self/cgroup` and `/proc/self/mountinfo`.
fn limit_files(groups: &str, mounts: &str) -> Vec<PathBuf> {
    let has_memory = |controllers: &str| controllers.split(',').any(|controller| controller == "memory");
    let files_of = |mount: &str| {
        let (place, system) = mount.split_once(" - ")?;
        let [_, _, _, root, point, ..] = place.split(' ').collect::<Vec<_>>()[..] else { return None };
        let (file, is_own): (_, &dyn Fn(&str) -> bool) = match system.split(' ').collect::<Vec<_>>()[..] {
            ["cgroup2", ..] => ("memory.max", &str::is_empty),
            ["cgroup", _, options] if has_memory(options) => ("memory.limit_in_bytes", &has_memory),
            _ => return None,
        };
        let mut entries = groups.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
        let group = Path::new(entries.find(|(controllers, _)| is_own(controllers))?.1);
        // A container mounts only its own part of the tree.
        let inside = group.strip_prefix(root).unwrap_or(Path::new(""));
        Some(inside.ancestors().map(|group| Path::new(point).join(group).join(file)).collect::<Vec<_>>())
    };
    mounts.lines().filter_map(files_of).flatten().collect()
}

pub fn machine_limit() -> usize {
    let [groups, mounts] =
        ["cgroup", "mountinfo"].map(|name| std::fs::read_to_string(format!("/proc/self/{name}")).unwrap_or_default());
    let files = limit_files(&groups, &mounts).into_iter();
    let containers = files.filter_map(|path| std::fs::read_to_string(path).ok()?.trim().parse::<usize>().ok());
    // A tenth is left for all that is not an array, since the system kills a process that takes the last page.
    containers.chain(physical_memory()).chain(address_cap()).min().unwrap_or(isize::MAX as usize) / 10 * 9
}

/// What `ulimit -v` or `ulimit -d` allows. Memory counts against these once it is reserved, even if it is never used.
pub fn address_cap() -> Option<usize> {
    static CAP: OnceLock<Option<usize>> = OnceLock::new();
    *CAP.get_or_init(|| {
        #[cfg(unix)]
        let caps = [libc::RLIMIT_AS, libc::RLIMIT_DATA].map(|resource| {
            let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
            // SAFETY: the call only fills in `limit`.
            unsafe { libc::getrlimit(resource, &mut limit) };
            usize::try_from(limit.rlim_cur).ok().filter(|_| limit.rlim_cur != libc::RLIM_INFINITY)
        });
        #[cfg(not(unix))]
        let caps = [None];
        caps.into_iter().flatten().min()
    })
}

/// Keeps the allocator from reserving 64 MiB for each thread.
pub fn share_one_heap() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it changes only where later allocations go.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1);
    }
}

/// The size of the processor's last cache, or a large one's where the system does not say.
pub fn last_cache() -> usize {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: `sysconf` only reads system constants.
    if let Ok(bytes @ 1..) = usize::try_from(unsafe { libc::sysconf(libc::_SC_LEVEL3_CACHE_SIZE) }) {
        return bytes;
    }
    64 << 20
}

#[cfg(unix)]
fn physical_memory() -> Option<usize> {
    // SAFETY: `sysconf` only reads system constants.
    let (pages, size) = unsafe { (libc::sysconf(libc::_SC_PHYS_PAGES), libc::sysconf(libc::_SC_PAGESIZE)) };
    usize::try_from(pages).ok()?.checked_mul(usize::try_from(size).ok()?)
}

#[cfg(windows)]
fn physical_memory() -> Option<usize> {
    use windows_sys::Win32::System::SystemInformation::{GlobalMemoryStatusEx, MEMORYSTATUSEX};
    let mut status = MEMORYSTATUSEX { dwLength: size_of::<MEMORYSTATUSEX>() as u32, ..Default::default() };
    // SAFETY: the call only fills in `status`, whose size it has been told.
    (unsafe { GlobalMemoryStatusEx(&mut status) } != 0).then_some(status.ullTotalPhys as usize)
}

#[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
pub fn prefer_huge_pages(start: *mut u8, bytes: usize) {
    #[cfg(target_os = "linux")]
    // SAFETY: the advice changes no contents, and for a range that is not mapped it only fails.
    unsafe {
        libc::madvise(start.addr() as *mut libc::c_void, bytes, libc::MADV_HUGEPAGE);
    }
}

/// Makes machine code that has just been written visible to the processor's instruction cache, as Arm needs.
pub fn publish_code(code: &[u8]) {
    cfg_select! {
        windows => {
            use windows_sys::Win32::System::{Diagnostics::Debug::FlushInstructionCache, Threading::GetCurrentProcess};
            // SAFETY: the range is mapped, and the call changes no contents.
            unsafe { FlushInstructionCache(GetCurrentProcess(), code.as_ptr().cast(), code.len()) };
        }
        target_vendor = "apple" => {
            unsafe extern "C" {
                fn sys_icache_invalidate(start: *const u8, bytes: usize);
            }
            // SAFETY: the range is mapped, and the call changes no contents.
            unsafe { sys_icache_invalidate(code.as_ptr(), code.len()) };
        }
        target_arch = "aarch64" => {
            unsafe extern "C" {
                fn __clear_cache(start: *const u8, end: *const u8);
            }
            // SAFETY: the range is mapped, and the call changes no contents.
            unsafe { __clear_cache(code.as_ptr_range().start, code.as_ptr_range().end) };
        }
        _ => {
            let _ = code;
        }
    }
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn every_enclosing_group_is_asked() {
        let files = |groups, mounts| {
            limit_files(groups, mounts).iter().map(|path| path.display().to_string()).collect::<Vec<_>>()
        };
        let first =
            "1 0 0:1 / /g/cpu rw - cgroup cgroup rw,cpu\n2 0 0:2 /box /g/m rw shared:1 - cgroup cgroup rw,memory";
        assert_eq!(
            files("5:cpu:/other\n4:memory:/box/slurm/job\n0::/", first),
            ["/g/m/slurm/job", "/g/m/slurm", "/g/m"].map(|group| format!("{group}/memory.limit_in_bytes"))
        );
        assert_eq!(files("0::/a", "3 0 0:3 / /g rw - cgroup2 cgroup2 rw"), ["/g/a/memory.max", "/g/memory.max"]);
    }
}
