//! All that Sumac does differently on Linux, macOS and Windows. Where a system lacks a thing, its function does nothing
//! or gives `None`.

pub mod files;
pub mod memory;
pub mod placement;
pub mod process;
pub mod sockets;
pub mod terminal;
