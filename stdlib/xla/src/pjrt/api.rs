//! The part of PJRT's C interface that is used here: where each function is in a plugin's table, and what it takes.

use std::ffi::c_void;
use std::path::Path;

use sumac_array::{Error, ErrorKind, Result, bail, error};

/// An object that a plugin owns.
pub type Handle = *mut c_void;

/// The oldest interface whose table and arguments are known to be laid out as here. Its major version is 0.
const OLDEST: i32 = 61;
/// The status of an allocation that failed.
const RESOURCE_EXHAUSTED: i32 = 8;

/// Every structure of the interface starts with its size, and a list of extensions.
#[repr(C)]
pub struct Framed<T> {
    size: usize,
    extensions: usize,
    fields: T,
    /// Later versions add fields at the end, refuse a structure without them, and take zero as their default.
    later: [usize; 16],
}

impl<T> Framed<T> {
    pub fn new(fields: T) -> Framed<T> {
        Framed { size: size_of::<Self>(), extensions: 0, fields, later: [0; 16] }
    }
}

/// An address and a number of items.
#[repr(C)]
pub struct Span<T>(pub *const T, pub usize);

impl<T> Span<T> {
    pub fn of(items: &[T]) -> Span<T> {
        Span(items.as_ptr(), items.len())
    }

    /// # Safety
    /// A plugin must have filled it in, and the object that it describes must outlive the result.
    pub unsafe fn items<'a>(&self) -> &'a [T] {
        // SAFETY: passed on from the caller.
        if self.1 == 0 { &[] } else { unsafe { std::slice::from_raw_parts(self.0, self.1) } }
    }
}

impl Span<u8> {
    /// # Safety
    /// A plugin must have filled it in, and the object that it describes must be alive.
    pub unsafe fn text(&self) -> String {
        // SAFETY: passed on from the caller.
        String::from_utf8_lossy(unsafe { self.items() }).into_owned()
    }
}

impl<T> Default for Span<T> {
    fn default() -> Span<T> {
        Span(std::ptr::null(), 0)
    }
}

/// The arguments of the function at this place in the table.
pub trait Function: Default {
    const PLACE: usize;
}

macro_rules! functions {
    ($($place:literal $name:ident { $($field:ident: $type:ty),* $(,)? })*) => {$(
        #[repr(C)]
        #[derive(Default)]
        pub struct $name {
            $(pub $field: $type),*
        }

        impl Function for $name {
            const PLACE: usize = $place;
        }
    )*};
}

functions! {
    0 DestroyError { error: Handle }
    1 Message { error: Handle, text: Span<u8> }
    2 Status { error: Handle, code: i32, padding: i32 }
    3 Initialise {}
    5 DestroyEvent { event: Handle }
    8 Await { event: Handle }
    10 CreateClient { settings: Span<Setting>, store: [usize; 4], client: Handle }
    12 PlatformName { client: Handle, name: Span<u8> }
    16 LocalDevices { client: Handle, devices: Span<Handle> }
    20 Compile { client: Handle, module: *const Framed<Source>, options: Span<u8>, executable: Handle }
    22 Upload {
        client: Handle, data: *const u8, element: i32, shape: Span<i64>, byte_strides: Span<i64>, loan: i32,
        device: Handle, memory: Handle, layout: Handle, done: Handle, buffer: Handle,
    }
    26 DeviceKind { description: Handle, kind: Span<u8> }
    29 Describe { device: Handle, description: Handle }
    50 DestroyExecutable { executable: Handle }
    55 Execute {
        executable: Handle, options: *const Framed<()>, inputs: *const *const Handle, devices: usize, count: usize,
        outputs: *const *mut Handle, done: *mut Handle,
    }
    58 DestroyBuffer { buffer: Handle }
    70 Download { buffer: Handle, layout: Handle, into: Span<u8>, done: Handle }
    74 Hold { buffer: Handle }
    75 Release { buffer: Handle }
    76 Locate { buffer: Handle, address: Handle }
}

#[repr(C)]
pub struct Source {
    pub text: Span<u8>,
    pub format: Span<u8>,
}

/// An option of a client. These lie side by side in an array, so they are not [`Framed`].
#[repr(C)]
pub struct Setting {
    size: usize,
    extensions: usize,
    name: Span<u8>,
    kind: i32,
    value: [i64; 1],
    count: usize,
}

impl Setting {
    pub fn integer(name: &'static str, value: i64) -> Setting {
        let name = Span::of(name.as_bytes());
        Setting { size: size_of::<Setting>(), extensions: 0, name, kind: 1, value: [value], count: 1 }
    }

    /// A bool that is false.
    pub fn off(name: &'static str) -> Setting {
        Setting { kind: 4, ..Setting::integer(name, 0) }
    }
}

type Entry = unsafe extern "C" fn(*mut c_void) -> Handle;

#[repr(C)]
struct Table {
    size: usize,
    headers: [usize; 3],
    version: [i32; 2],
    entries: [Option<Entry>; Locate::PLACE + 1],
}

/// A plugin that has been loaded. None is ever unloaded, since each starts threads.
#[derive(Clone, Copy)]
pub struct Api(&'static Table);

impl Api {
    pub fn load(path: &Path) -> Result<Api> {
        let described = |fault: libloading::Error| match std::error::Error::source(&fault) {
            Some(cause) => error!("{cause}"),
            None => error!("{fault}"),
        };
        // SAFETY: the user has installed or named this library as a plugin, and a plugin's `GetPjrtApi` takes nothing
        // and gives a table that lasts as long as the library, which is leaked. The table starts with its size.
        let api = unsafe {
            let library = Box::leak(Box::new(libloading::Library::new(path).map_err(described)?));
            let table = library.get::<unsafe extern "C" fn() -> *const Table>("GetPjrtApi").map_err(described)?();
            if table.is_null() || table.cast::<usize>().read() < size_of::<Table>() {
                bail!("its table of functions is incomplete");
            }
            Api(&*table)
        };
        if let [major, minor] = api.0.version
            && (major != 0 || minor < OLDEST)
        {
            bail!("it has version {major}.{minor} of PJRT, and Sumac needs 0.{OLDEST} or a later 0.x");
        }
        // SAFETY: there are no arguments.
        unsafe { api.call(Initialise {}) }.map(|_| api)
    }

    /// Gives the arguments back, with the results filled in.
    ///
    /// # Safety
    /// The handles must be live ones of this plugin, and the addresses must be valid for what the function does.
    pub unsafe fn call<F: Function>(self, arguments: F) -> Result<F> {
        // SAFETY: passed on from the caller. What a function returns is an error object, for its caller to destroy.
        unsafe {
            let (results, error) = self.enter(arguments)?;
            if error.is_null() {
                return Ok(results);
            }
            let text = self.enter(Message { error, ..Message::default() })?.0.text.text();
            let code = self.enter(Status { error, ..Status::default() })?.0.code;
            self.enter(DestroyError { error })?;
            let kind = if code == RESOURCE_EXHAUSTED { ErrorKind::Memory } else { ErrorKind::Program };
            Err(Error::new(brief(&text)).with_kind(kind))
        }
    }

    /// # Safety
    /// As for [`Api::call`]. The second result means nothing for `Message` and `DestroyError`, which return nothing.
    unsafe fn enter<F: Function>(self, arguments: F) -> Result<(F, Handle)> {
        let Some(entry) = self.0.entries[F::PLACE] else { bail!("the plugin lacks function {} of PJRT", F::PLACE) };
        let mut framed = Framed::new(arguments);
        let address = (&raw mut framed).cast();
        // SAFETY: `F` is the structure that this entry takes, and the first two entries are called as what they are.
        let error = unsafe {
            if F::PLACE <= Message::PLACE {
                std::mem::transmute::<Entry, unsafe extern "C" fn(*mut c_void)>(entry)(address);
                std::ptr::null_mut()
            } else {
                entry(address)
            }
        };
        Ok((framed.fields, error))
    }
}

/// XLA's messages can quote a whole module.
fn brief(message: &str) -> String {
    const MOST_CHARACTERS: usize = 600;
    match message.char_indices().nth(MOST_CHARACTERS) {
        Some((end, _)) => format!("{}…", &message[..end]),
        None => message.trim_end().to_owned(),
    }
}
