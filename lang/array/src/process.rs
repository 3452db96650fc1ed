//! What the operating system says about this process's memory.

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

pub fn machine_limit() -> usize {
    let own_group = std::fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let own_group = own_group.lines().find_map(|line| line.strip_prefix("0::")).unwrap_or("/");
    let groups = std::path::Path::new(own_group).ancestors();
    let files = groups
        .map(|group| format!("/sys/fs/cgroup{}/memory.max", group.display()))
        .chain(["/sys/fs/cgroup/memory/memory.limit_in_bytes".to_owned()]);
    let containers = files.filter_map(|path| std::fs::read_to_string(path).ok()?.trim().parse::<usize>().ok());
    // A tenth is left for all that is not an array, since the system kills a process that takes the last page.
    containers.chain(physical_memory()).min().unwrap_or(isize::MAX as usize) / 10 * 9
}

#[cfg(unix)]
fn physical_memory() -> Option<usize> {
    // SAFETY: `sysconf` only reads system constants.
    let (pages, size) = unsafe { (libc::sysconf(libc::_SC_PHYS_PAGES), libc::sysconf(libc::_SC_PAGESIZE)) };
    usize::try_from(pages).ok()?.checked_mul(usize::try_from(size).ok()?)
}

#[cfg(not(unix))]
fn physical_memory() -> Option<usize> {
    None
}
