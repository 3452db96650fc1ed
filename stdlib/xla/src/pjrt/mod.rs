//! Clients, executables and buffers of a PJRT plugin, as safe types that free what they own.

mod api;

use std::ptr::null_mut;
use std::sync::{Arc, Mutex, PoisonError, Weak};

pub use api::{Api, Setting};
use api::{Framed, Handle, Source, Span};
use sumac_array::{Array, DType, ErrorKind, Result, aside};
use sumac_graph::Type;

/// PJRT's objects may be used from any thread, and from several at once.
#[derive(Clone, Copy)]
struct Shared(Handle);

// SAFETY: see above.
unsafe impl Send for Shared {}
// SAFETY: see above.
unsafe impl Sync for Shared {}

/// A platform's devices. It lasts as long as the process, so nothing that it has made can outlive it.
pub struct Client {
    api: Api,
    handle: Shared,
    devices: Vec<Shared>,
    /// Such as `cpu` or `cuda`.
    pub platform: String,
    /// The model of each device.
    pub kinds: Vec<String>,
    /// A token for each run that was interrupted. The run holds it until it ends.
    abandoned: Mutex<Vec<Weak<()>>>,
}

impl Client {
    pub fn new(api: Api, settings: &[Setting]) -> Result<&'static Client> {
        // SAFETY: each handle comes from the call before, and the client keeps its devices and their names.
        unsafe {
            let client = api.call(api::CreateClient { settings: Span::of(settings), ..Default::default() })?.client;
            let platform = api.call(api::PlatformName { client, ..Default::default() })?.name.text().to_lowercase();
            let devices = api.call(api::LocalDevices { client, ..Default::default() })?.devices.items();
            let kind = |&device: &Handle| {
                let description = api.call(api::Describe { device, ..Default::default() })?.description;
                Ok(api.call(api::DeviceKind { description, ..Default::default() })?.kind.text())
            };
            let kinds = devices.iter().map(kind).collect::<Result<_>>()?;
            let devices = devices.iter().copied().map(Shared).collect();
            Ok(Box::leak(Box::new(Client {
                api,
                handle: Shared(client),
                devices,
                platform,
                kinds,
                abandoned: Mutex::default(),
            })))
        }
    }

    /// Whether a run that nobody waits for is still going on.
    pub fn has_abandoned_run(&self) -> bool {
        let mut abandoned = self.abandoned.lock().unwrap_or_else(PoisonError::into_inner);
        abandoned.retain(|token| token.strong_count() > 0);
        !abandoned.is_empty()
    }

    /// Compiles StableHLO text for the first `count` devices. Each of its results must be whole on every device.
    pub fn compile(&'static self, text: &str, count: usize, results: Vec<Type>) -> Result<Executable> {
        let module = Framed::new(Source { text: Span::of(text.as_bytes()), format: Span::of(b"mlir") });
        let options = compile_options(count);
        let arguments = api::Compile {
            client: self.handle.0,
            module: &raw const module,
            options: Span::of(&options),
            ..Default::default()
        };
        // SAFETY: the text and the options outlive the call.
        let handle = Shared(unsafe { self.api.call(arguments) }?.executable);
        Ok(Executable { client: self, handle, count, results })
    }

    /// A copy of `array` on a device.
    pub fn upload(&'static self, array: &Array, device: usize) -> Result<Buffer> {
        /// The plugin copies the data during the call, and so needs no other thread.
        const DURING_CALL: i32 = 0;
        let array = array.contiguous()?;
        let shape: Vec<i64> = array.shape().iter().map(|&length| length as i64).collect();
        let arguments = api::Upload {
            client: self.handle.0,
            data: array.as_ptr(),
            element: element_code(array.dtype()),
            shape: Span::of(&shape),
            loan: DURING_CALL,
            device: self.devices[device].0,
            ..Default::default()
        };
        // SAFETY: the data is row-major, has this shape and type, and is held until the plugin is done with it.
        unsafe {
            let api::Upload { done, buffer, .. } = self.api.call(arguments)?;
            let buffer = Buffer { client: self, handle: Shared(buffer), ty: Type::new(array.shape(), array.dtype()) };
            self.wait(done).map(|()| buffer)
        }
    }

    /// # Safety
    /// The event must be one of this client's, and is gone afterwards.
    unsafe fn wait(&self, event: Handle) -> Result<()> {
        // SAFETY: passed on from the caller.
        unsafe { self.api.call(api::Await { event }).and(self.api.call(api::DestroyEvent { event })).map(drop) }
    }
}

fn element_code(dtype: DType) -> i32 {
    match dtype {
        DType::Bool => 1,
        DType::I32 => 4,
        DType::I64 => 5,
        DType::U32 => 8,
        DType::U64 => 9,
        DType::F32 => 11,
        DType::F64 => 12,
        DType::C128 => 15,
    }
}

/// Protobuf's encoding of an integer.
fn varint(mut value: usize) -> Vec<u8> {
    let mut bytes = Vec::new();
    while value >= 0x80 {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    [bytes, vec![value as u8]].concat()
}

fn number_field(field: usize, value: usize) -> Vec<u8> {
    [varint(field << 3), varint(value)].concat()
}

fn bytes_field(field: usize, bytes: &[u8]) -> Vec<u8> {
    [&varint(field << 3 | 2), &varint(bytes.len()), bytes].concat()
}

/// XLA's `CompileOptionsProto`.
fn compile_options(count: usize) -> Vec<u8> {
    // A plugin ends the process if it is not told the numbers of replicas and partitions.
    let [replicas, partitions, partitioning, with_shardy] = [4, 5, 6, 19];
    let is_split = usize::from(count > 1);
    let build = [(replicas, 1), (partitions, count), (partitioning, is_split), (with_shardy, is_split)];
    // Unless this flag is false, a maximum on the CPU passes over NaN.
    let flag = [bytes_field(1, b"xla_cpu_enable_fast_min_max"), bytes_field(2, &number_field(2, 0))].concat();
    [bytes_field(3, &build.map(|(field, value)| number_field(field, value)).concat()), bytes_field(7, &flag)].concat()
}

/// An array on one device.
pub struct Buffer {
    client: &'static Client,
    handle: Shared,
    ty: Type,
}

impl Buffer {
    /// It must be the result of a run that has ended.
    pub fn download(&self) -> Result<Array> {
        let (Client { api, platform, .. }, buffer) = (self.client, self.handle.0);
        // SAFETY: every element is copied, in row-major order, which is the layout of a module's results. A buffer stays
        // in its place while it is held. The plugin has finished when the event is ready, and after a failure the array
        // is dropped.
        unsafe {
            let mut array = Array::uninit(&self.ty.shape, self.ty.dtype)?;
            let (target, bytes) = (array.make_mut()?, array.size() * array.dtype().size());
            if bytes > 0 && platform == "cpu" {
                // The plugin would hand the copy to another thread, which takes longer than a small run.
                api.call(api::Hold { buffer })?;
                let found = api.call(api::Locate { buffer, ..Default::default() });
                found.iter().for_each(|found| target.copy_from_nonoverlapping(found.address.cast(), bytes));
                api.call(api::Release { buffer }).and(found)?;
            } else if bytes > 0 {
                let arguments = api::Download { buffer, into: Span(target.cast_const(), bytes), ..Default::default() };
                self.client.wait(api.call(arguments)?.done)?;
            }
            Ok(array)
        }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // SAFETY: this is the handle's one owner.
        let _ = unsafe { self.client.api.call(api::DestroyBuffer { buffer: self.handle.0 }) };
    }
}

/// One array's buffers, in the order of the devices.
pub type Buffers = Arc<[Buffer]>;

pub struct Executable {
    client: &'static Client,
    handle: Shared,
    count: usize,
    results: Vec<Type>,
}

impl Executable {
    /// As [`Executable::run`], but an interrupt does not wait for it.
    pub fn run_aside(self: Arc<Self>, inputs: Vec<Buffers>) -> Result<Vec<Buffers>> {
        let (client, token) = (self.client, Arc::new(()));
        let watched = Arc::downgrade(&token);
        let results = aside(move || (self.run(&inputs), drop(token)).0);
        if results.as_ref().is_err_and(|error| error.kind() == ErrorKind::Interrupted) {
            client.abandoned.lock().unwrap_or_else(PoisonError::into_inner).push(watched);
        }
        results
    }

    /// Runs to the end. The plugin checks the inputs' number and sizes.
    pub fn run(&self, inputs: &[Buffers]) -> Result<Vec<Buffers>> {
        let (client, devices) = (self.client, 0..self.count);
        assert!(inputs.iter().all(|input| input.len() == self.count && std::ptr::eq(input[0].client, client)));
        let taken: Vec<Vec<Handle>> =
            devices.clone().map(|device| inputs.iter().map(|input| input[device].handle.0).collect()).collect();
        let mut given = vec![vec![null_mut(); self.results.len()]; self.count];
        let taken_rows: Vec<*const Handle> = taken.iter().map(|row| row.as_ptr()).collect();
        let given_rows: Vec<*mut Handle> = given.iter_mut().map(|row| row.as_mut_ptr()).collect();
        let (options, mut events) = (Framed::new(()), vec![null_mut(); self.count]);
        let arguments = api::Execute {
            executable: self.handle.0,
            options: &raw const options,
            inputs: taken_rows.as_ptr(),
            devices: self.count,
            count: inputs.len(),
            outputs: given_rows.as_ptr(),
            done: events.as_mut_ptr(),
        };
        // SAFETY: each device has a row of live buffers of this client, and room for each result and for an event.
        unsafe { client.api.call(arguments) }?;
        let result = |(at, ty): (usize, &Type)| {
            given.iter().map(|row| Buffer { client, handle: Shared(row[at]), ty: ty.clone() }).collect()
        };
        let results = self.results.iter().enumerate().map(result).collect();
        // SAFETY: the call has made these events, and each is used once.
        let outcomes: Vec<Result<()>> = events.into_iter().map(|event| unsafe { client.wait(event) }).collect();
        outcomes.into_iter().collect::<Result<()>>().map(|()| results)
    }
}

impl Drop for Executable {
    fn drop(&mut self) {
        // SAFETY: this is the handle's one owner.
        let _ = unsafe { self.client.api.call(api::DestroyExecutable { executable: self.handle.0 }) };
    }
}
