//! Arrays, by Python's buffer protocol: NumPy's are copied in, and Sumac's are seen in place.

use std::ffi::{CStr, c_int, c_long};
use std::mem::MaybeUninit;
use std::{ptr, slice};

use pyo3::exceptions::{PyBufferError, PyTypeError};
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyType;
use sumac::{Array, C128, DType, Element};

use crate::calls::raised;
use crate::python;

/// Each dtype with its name in NumPy and its buffer format, which for 64 bits is that of NumPy's own `int64`.
const DTYPES: [(DType, &str, &CStr); 8] = [
    (DType::F64, "float64", c"d"),
    (DType::F32, "float32", c"f"),
    (DType::I64, "int64", if size_of::<c_long>() == 8 { c"l" } else { c"q" }),
    (DType::I32, "int32", if size_of::<c_long>() == 4 { c"l" } else { c"i" }),
    (DType::U64, "uint64", if size_of::<c_long>() == 8 { c"L" } else { c"Q" }),
    (DType::U32, "uint32", if size_of::<c_long>() == 4 { c"L" } else { c"I" }),
    (DType::C128, "complex128", c"Zd"),
    (DType::Bool, "bool", c"?"),
];

fn described(dtype: DType) -> PyResult<&'static (DType, &'static str, &'static CStr)> {
    DTYPES.iter().find(|entry| entry.0 == dtype).ok_or_else(|| PyTypeError::new_err(format!("NumPy has no {dtype}")))
}

pub fn numpy_name(dtype: DType) -> PyResult<&'static str> {
    Ok(described(dtype)?.1)
}

/// A copy, if the object is a plain NumPy array in row-major order, of one of Sumac's dtypes as this machine stores it.
pub fn copy_of(object: &Bound<PyAny>) -> PyResult<Option<Array>> {
    static NDARRAY: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    let (py, mut view) = (object.py(), MaybeUninit::<ffi::Py_buffer>::uninit());
    if !object.is_exact_instance(NDARRAY.import(py, "numpy", "ndarray")?) {
        return Ok(None);
    }
    // SAFETY: the GIL is held throughout. The view is read only once it is filled in, and is then released.
    unsafe {
        if ffi::PyObject_GetBuffer(object.as_ptr(), view.as_mut_ptr(), ffi::PyBUF_C_CONTIGUOUS | ffi::PyBUF_FORMAT) != 0
        {
            PyErr::take(py);
            return Ok(None);
        }
        let copy = copy_of_view(view.assume_init_ref());
        ffi::PyBuffer_Release(view.as_mut_ptr());
        copy.transpose().map_err(|error| raised(py, &error))
    }
}

/// # Safety
/// The view must be live and row-major, and have its shape and format.
unsafe fn copy_of_view(view: &ffi::Py_buffer) -> Option<Result<Array, sumac::Error>> {
    /// # Safety
    /// As for the view, whose elements must be valid as `T`.
    unsafe fn elements<T>(view: &ffi::Py_buffer) -> Option<&[T]> {
        let (start, count) = (view.buf.cast::<T>(), view.len as usize / size_of::<T>());
        // SAFETY: a row-major view is `len` bytes from its start.
        if count == 0 { Some(&[]) } else { start.is_aligned().then(|| unsafe { slice::from_raw_parts(start, count) }) }
    }
    fn array<T: Element>(shape: &[usize], values: Option<&[T]>) -> Option<Result<Array, sumac::Error>> {
        Some(Array::new(shape, values?))
    }
    // SAFETY: the format ends in a zero, there is a length for each axis, and any bits are a number of these types.
    unsafe {
        let shape = if view.ndim == 0 { &[] } else { slice::from_raw_parts(view.shape.cast(), view.ndim as usize) };
        let format = CStr::from_ptr(view.format).to_bytes();
        let is_own_order = |mark: &u8| b"@=".contains(mark) || (*mark == b'<' && cfg!(target_endian = "little"));
        match (&format[usize::from(format.first().is_some_and(is_own_order))..], view.itemsize) {
            (b"d", 8) => array::<f64>(shape, elements(view)),
            (b"f", 4) => array::<f32>(shape, elements(view)),
            (b"l" | b"q", 8) => array::<i64>(shape, elements(view)),
            (b"l" | b"i", 4) => array::<i32>(shape, elements(view)),
            (b"L" | b"Q", 8) => array::<u64>(shape, elements(view)),
            (b"L" | b"I", 4) => array::<u32>(shape, elements(view)),
            (b"Zd", 16) => array::<C128>(shape, elements(view)),
            // NumPy's bools may hold any byte.
            (b"?", 1) => {
                Some(Array::new(shape, &elements::<u8>(view)?.iter().map(|&byte| byte != 0).collect::<Vec<_>>()))
            }
            _ => None,
        }
    }
}

/// A NumPy array of the same elements, which is read-only unless nothing else sees them.
pub fn view_of(py: Python<'_>, mut array: Array) -> PyResult<Bound<'_, PyAny>> {
    let (size, format) = (array.dtype().size() as isize, described(array.dtype())?.2);
    let lengths = array.shape().iter().map(|&length| length as isize);
    let layout = lengths.chain(array.strides().iter().map(|stride| stride.wrapping_mul(size))).collect();
    python!(py, "numpy", "asarray", Elements { is_writable: array.as_mut_ptr().is_some(), array, layout, format })
}

/// Keeps the elements of a Sumac array for NumPy.
#[pyclass(frozen, module = "sumac._native")]
struct Elements {
    array: Array,
    /// The lengths, and then the strides in bytes.
    layout: Vec<isize>,
    format: &'static CStr,
    is_writable: bool,
}

#[pymethods]
impl Elements {
    /// # Safety
    /// `view` must be a view to fill in.
    unsafe fn __getbuffer__(own: Bound<Self>, view: *mut ffi::Py_buffer, flags: c_int) -> PyResult<()> {
        let Elements { array, layout, format, is_writable } = own.get();
        let (asks, rank) = (|flag: c_int| flags & flag == flag, array.shape().len());
        let orders = [ffi::PyBUF_C_CONTIGUOUS, ffi::PyBUF_F_CONTIGUOUS, ffi::PyBUF_ANY_CONTIGUOUS];
        if (asks(ffi::PyBUF_WRITABLE) && !is_writable) || !asks(ffi::PyBUF_STRIDES) || orders.into_iter().any(asks) {
            return Err(PyBufferError::new_err("these elements have strides, and may be read-only"));
        }
        let axes = |start: usize| if rank == 0 { ptr::null_mut() } else { layout[start..].as_ptr().cast_mut() };
        let mut filled = ffi::Py_buffer::new();
        filled.buf = array.as_ptr().cast_mut().cast();
        filled.itemsize = array.dtype().size() as isize;
        filled.len = layout[..rank].iter().fold(filled.itemsize, |bytes, &length| bytes.saturating_mul(length));
        filled.readonly = c_int::from(!is_writable);
        filled.format = if asks(ffi::PyBUF_FORMAT) { format.as_ptr().cast_mut() } else { ptr::null_mut() };
        (filled.ndim, filled.shape, filled.strides) = (rank as c_int, axes(0), axes(rank));
        filled.obj = own.into_ptr();
        // SAFETY: the caller gives a view. All that it points to belongs to the object that it now holds.
        unsafe { view.write(filled) };
        Ok(())
    }
}
