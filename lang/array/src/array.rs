//! The strided, copy-on-write array.

use std::borrow::Cow;
use std::fmt;

use smallvec::smallvec;

use crate::buffer::Buffer;
use crate::shape::{self, checked_size, contiguous_strides};
use crate::{DType, Element, Result, Scalar, Shape, Strides, View, bail, copy, memory, with_dtype};

/// A view of a shared buffer. Cloning shares; writing copies first unless nothing else sees the buffer.
///
/// Invariant: every index inside `shape` addresses an initialised element of the buffer.
#[derive(Clone)]
pub struct Array {
    buffer: Buffer,
    offset: usize,
    shape: Shape,
    strides: Strides,
    dtype: DType,
}

/// Equal only for arrays with the same elements, so that a fact about them can be remembered without keeping them.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Stamp(u64, usize, Shape, Strides, DType);

impl Array {
    /// A row-major array with arbitrary contents.
    ///
    /// # Safety
    /// Every element must be written before it is read.
    #[inline]
    pub unsafe fn uninit(shape: &[usize], dtype: DType) -> Result<Array> {
        let buffer = Buffer::new(checked_size(shape)? * dtype.size())?;
        Ok(Array { buffer, offset: 0, shape: Shape::from_slice(shape), strides: contiguous_strides(shape), dtype })
    }

    pub fn zeros(shape: &[usize], dtype: DType) -> Result<Array> {
        // SAFETY: all bytes are written here, and zero bytes are a zero of every dtype.
        unsafe {
            let array = Array::uninit(shape, dtype)?;
            crate::copy::clear(array.buffer.data(), array.size() * dtype.size())?;
            Ok(array)
        }
    }

    /// One value in a buffer of its own, row-major.
    pub fn full(shape: &[usize], value: Scalar) -> Result<Array> {
        Array::splat(shape, value)?.copy()
    }

    /// One value, broadcast to `shape`.
    pub fn splat(shape: &[usize], value: Scalar) -> Result<Array> {
        checked_size(shape)?;
        Ok(Array { shape: Shape::from_slice(shape), strides: smallvec![0; shape.len()], ..Array::scalar(value) })
    }

    /// An array of rank 0.
    #[inline]
    pub fn scalar(value: Scalar) -> Array {
        // SAFETY: the one element is written here.
        unsafe {
            let array = Array::uninit(&[], value.dtype()).expect("16 bytes can be allocated");
            with_dtype!(array.dtype, T => array.buffer.data().cast::<T>().write(T::from_scalar(value)));
            array
        }
    }

    /// Copies row-major `values`.
    pub fn from_slice<T: Element>(shape: &[usize], values: &[T]) -> Result<Array> {
        if checked_size(shape)? != values.len() {
            bail!("{} values do not fill shape {}", values.len(), shape::format(shape));
        }
        // SAFETY: the lengths agree, so the copy writes every element.
        unsafe {
            let array = Array::uninit(shape, T::DTYPE)?;
            array.buffer.data().cast::<T>().copy_from_nonoverlapping(values.as_ptr(), values.len());
            Ok(array)
        }
    }

    pub fn vector<T: Element>(values: &[T]) -> Result<Array> {
        Array::from_slice(&[values.len()], values)
    }

    /// Calls `element` with each row-major position in turn.
    pub fn from_fn<T: Element>(shape: &[usize], mut element: impl FnMut(usize) -> T) -> Result<Array> {
        // SAFETY: the loop writes every element.
        unsafe {
            let array = Array::uninit(shape, T::DTYPE)?;
            let data = array.buffer.data().cast::<T>();
            (0..array.size()).for_each(|k| data.add(k).write(element(k)));
            Ok(array)
        }
    }

    #[inline]
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// In elements. They may be negative, zero, or overlapping; that of a unit axis means nothing.
    #[inline]
    pub fn strides(&self) -> &[isize] {
        &self.strides
    }

    #[inline]
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    #[inline]
    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    #[inline]
    pub fn size(&self) -> usize {
        self.shape.iter().product()
    }

    /// The address of the element at index zero.
    #[inline]
    pub fn as_ptr(&self) -> *const u8 {
        self.buffer.data().wrapping_add(self.offset * self.dtype.size())
    }

    /// The size of the buffer that this array keeps alive, which a view may see only part of.
    pub fn buffer_bytes(&self) -> usize {
        self.buffer.capacity()
    }

    /// The bytes from the first element to the end of the buffer.
    #[inline]
    pub fn room(&self) -> usize {
        self.buffer.capacity() - self.offset * self.dtype.size()
    }

    /// Whether the address lies in the buffer.
    #[inline]
    pub fn holds(&self, address: usize) -> bool {
        address.wrapping_sub(self.buffer.data() as usize) < self.buffer.capacity()
    }

    /// Another array in the same buffer, whose first element is at `address`.
    ///
    /// # Safety
    /// The address must be aligned for `dtype`, and every element that the strides reach must be an initialised one.
    pub unsafe fn reinterpreted(&self, address: usize, shape: &[usize], strides: &[isize], dtype: DType) -> Array {
        let offset = (address - self.buffer.data() as usize) / dtype.size();
        let (shape, strides) = (Shape::from_slice(shape), Strides::from_slice(strides));
        Array { buffer: self.buffer.clone(), offset, shape, strides, dtype }
    }

    /// Equal for arrays that share a buffer.
    pub fn buffer_id(&self) -> usize {
        self.buffer.data() as usize
    }

    /// It changes with any write. Tiny arrays have none.
    pub fn stamp(&self) -> Option<Stamp> {
        Some(Stamp(self.buffer.stamp()?, self.offset, self.shape.clone(), self.strides.clone(), self.dtype))
    }

    /// Whether no other array shares the buffer.
    #[inline]
    pub fn is_unique(&self) -> bool {
        self.buffer.is_unique()
    }

    /// Whether the elements lie in row-major order with no gaps.
    #[inline]
    pub fn is_contiguous(&self) -> bool {
        let mut expected = 1;
        for (&length, &stride) in self.shape.iter().zip(&self.strides).rev() {
            if length != 1 && stride != expected {
                return self.shape.contains(&0);
            }
            expected *= length as isize;
        }
        true
    }

    /// A row-major copy in a buffer of its own.
    pub fn copy(&self) -> Result<Array> {
        // SAFETY: `pack` writes every element of the new buffer.
        unsafe {
            let array = Array::uninit(&self.shape, self.dtype)?;
            copy::pack(self, array.buffer.data())?;
            Ok(array)
        }
    }

    /// This array if it is row-major, else a copy that is.
    pub fn contiguous(&self) -> Result<Array> {
        if self.is_contiguous() { Ok(self.clone()) } else { self.copy() }
    }

    /// Makes the array row-major and unshared, copying if it must, and gives the address of its first element.
    #[inline]
    pub fn make_mut(&mut self) -> Result<*mut u8> {
        if !(self.is_unique() && self.is_contiguous()) {
            *self = self.copy()?;
        }
        Ok(self.as_ptr().cast_mut())
    }

    /// As [`Array::make_mut`], for a writer that may also use the [room](Array::room) after the elements.
    pub fn take_over(&mut self) -> Result<()> {
        self.make_mut()?;
        // SAFETY: zero makes no claim about what arrays see.
        unsafe { self.buffer.set_filled(0) };
        Ok(())
    }

    /// The elements, if they are row-major and of type `T`.
    #[inline]
    pub fn as_slice<T: Element>(&self) -> Option<&[T]> {
        // SAFETY: a contiguous array is `size` initialised elements from its first.
        (self.dtype == T::DTYPE && self.is_contiguous())
            .then(|| unsafe { std::slice::from_raw_parts(self.as_ptr().cast(), self.size()) })
    }

    /// The elements in row-major order, copied only if they lie otherwise. `T` must be the array's type.
    pub fn values<T: Element>(&self) -> Result<Cow<'_, [T]>> {
        self.require::<T>()?;
        if let Some(slice) = self.as_slice() {
            return Ok(Cow::Borrowed(slice));
        }
        let (size, mut values) = (self.size(), Vec::<T>::new());
        memory::check(size * size_of::<T>())?;
        values.try_reserve_exact(size).map_err(|_| memory::exhausted((size * size_of::<T>()) as f64))?;
        // SAFETY: the vector has room for every element, and `pack` writes them all.
        unsafe {
            copy::pack(self, values.as_mut_ptr().cast())?;
            values.set_len(size);
        }
        Ok(Cow::Owned(values))
    }

    /// The elements in row-major order, for writing: see [`Array::make_mut`]. `T` must be the array's type.
    #[inline]
    pub fn values_mut<T: Element>(&mut self) -> Result<&mut [T]> {
        self.require::<T>()?;
        let data = self.make_mut()?;
        // SAFETY: the array is now contiguous, and nothing else sees its buffer.
        Ok(unsafe { std::slice::from_raw_parts_mut(data.cast(), self.size()) })
    }

    /// The bytes of a row-major array, in the machine's byte order.
    pub fn as_bytes(&self) -> Option<&[u8]> {
        // SAFETY: a contiguous array is this many initialised bytes, as no dtype has padding.
        self.is_contiguous()
            .then(|| unsafe { std::slice::from_raw_parts(self.as_ptr(), self.size() * self.dtype.size()) })
    }

    #[inline]
    fn require<T: Element>(&self) -> Result<()> {
        if self.dtype != T::DTYPE {
            bail!("expected an array of {}, found {}", T::DTYPE, self.dtype);
        }
        Ok(())
    }

    /// The distance from the first element to the one at `index`, if there is such an element.
    #[inline]
    fn locate(&self, index: &[usize]) -> Option<isize> {
        let inside = index.len() == self.rank() && index.iter().zip(&self.shape).all(|(k, length)| k < length);
        inside.then(|| index.iter().zip(&self.strides).map(|(&k, stride)| k as isize * stride).sum())
    }

    /// The element at `index`, if there is one.
    #[inline]
    pub fn get(&self, index: &[usize]) -> Option<Scalar> {
        let distance = self.locate(index)?;
        // SAFETY: the index is inside the shape.
        Some(with_dtype!(self.dtype, T => unsafe { self.as_ptr().cast::<T>().offset(distance).read() }.to_scalar()))
    }

    /// The element at a row-major position, if there is one.
    pub fn get_flat(&self, mut position: usize) -> Option<Scalar> {
        if position >= self.size() {
            return None;
        }
        let mut index = self.shape.clone();
        for slot in index.iter_mut().rev() {
            (*slot, position) = (position % *slot, position / *slot);
        }
        self.get(&index)
    }

    /// Writes one element, converting as [`Scalar::exact_cast`] does. O(1) if the array is unshared and row-major.
    pub fn set(&mut self, index: &[usize], value: Scalar) -> Result<()> {
        let value = if value.dtype() == self.dtype { value } else { value.exact_cast(self.dtype)? };
        let data = self.make_mut()?;
        let Some(distance) = self.locate(index) else {
            bail!("index {} is out of range for shape {}", shape::format(index), shape::format(&self.shape));
        };
        // SAFETY: the index is inside the shape, and the buffer is unshared.
        with_dtype!(self.dtype, T => unsafe { data.cast::<T>().offset(distance).write(T::from_scalar(value)) });
        Ok(())
    }

    /// Adds `item` at the end of the first axis: see [`Array::extend`].
    pub fn push(&mut self, item: &Array) -> Result<()> {
        if self.shape.get(1..) != Some(item.shape()) || self.dtype != item.dtype {
            let (found, whole) = (shape::format(item.shape()), shape::format(&self.shape));
            bail!("cannot append an item of {} {found} to an array of {} {whole}", item.dtype, self.dtype);
        }
        self.add_items(item, 1)
    }

    /// Adds items at the end of the first axis, in amortised time proportional to them. That holds even if the buffer is
    /// shared, as long as nothing else has been added there: the others do not see that far.
    pub fn extend(&mut self, items: &Array) -> Result<()> {
        match (self.shape.split_first(), items.shape.split_first()) {
            (Some((_, own)), Some((&count, theirs))) if own == theirs && self.dtype == items.dtype => {
                self.add_items(items, count)
            }
            _ => bail!("cannot join shapes {} and {}", shape::format(&self.shape), shape::format(&items.shape)),
        }
    }

    fn end(&self) -> usize {
        (self.offset + self.size()) * self.dtype.size()
    }

    /// Whether this is the latest result of adding items, and so likely to get more.
    pub fn is_growing(&self) -> bool {
        self.is_contiguous() && self.buffer.is_filled_to(self.end())
    }

    /// Makes an unshared, row-major array one that [`Array::is_growing`].
    pub fn expect_growth(&mut self) {
        if self.is_unique() && self.is_contiguous() {
            // SAFETY: this array is the only one, and ends there.
            unsafe { self.buffer.set_filled(self.end()) };
        }
    }

    /// `items` has this dtype, and the elements of `count` items.
    fn add_items(&mut self, items: &Array, count: usize) -> Result<()> {
        let (used, more) = (self.size() * self.dtype.size(), items.size() * self.dtype.size());
        self.expect_growth();
        let is_own = self.is_unique() && self.end() + more <= self.buffer.capacity();
        if !(self.is_contiguous() && (self.buffer.claim(self.end(), self.end() + more) || is_own)) {
            let buffer = Buffer::new(2 * used + more).or_else(|_| Buffer::new(used + more))?;
            // SAFETY: the new buffer has room for the present elements, and nothing sees it beyond the new ones.
            unsafe {
                copy::pack(self, buffer.data())?;
                buffer.set_filled(used + more);
            }
            (self.buffer, self.offset) = (buffer, 0);
        }
        // SAFETY: the buffer has room after the present elements, which no other array sees.
        unsafe { copy::pack(items, self.as_ptr().cast_mut().add(used))? };
        self.shape[0] += count;
        self.strides = contiguous_strides(&self.shape);
        Ok(())
    }

    /// The elements in row-major order, one at a time: for showing and testing, not for speed.
    pub fn scalars(&self) -> impl Iterator<Item = Scalar> + '_ {
        let mut index: Shape = smallvec![0; self.rank()];
        (0..self.size()).filter_map(move |_| {
            let element = self.get(&index);
            shape::advance(&mut index, &self.shape);
            element
        })
    }

    /// Shares the buffer.
    pub fn view(&self, view: &View) -> Result<Array> {
        checked_size(&view.shape)?;
        view.check(&self.shape)?;
        let (strides, distance) = view.layout(&self.strides);
        let offset = self.offset.wrapping_add_signed(distance);
        Ok(Array { buffer: self.buffer.clone(), offset, shape: view.shape.clone(), strides, dtype: self.dtype })
    }

    /// Axis `k` of the result is axis `order[k]` of this array.
    pub fn permute(&self, order: &[usize]) -> Result<Array> {
        self.view(&View::permute(&self.shape, order))
    }

    pub fn broadcast_to(&self, shape: &[usize]) -> Result<Array> {
        if shape::broadcast(&self.shape, shape).ok().as_deref() != Some(shape) {
            bail!("cannot broadcast shape {} to {}", shape::format(&self.shape), shape::format(shape));
        }
        self.view(&View::broadcast(&self.shape, shape))
    }

    /// Shares the buffer whenever strides can express the new shape.
    pub fn reshape(&self, shape: &[usize]) -> Result<Array> {
        if checked_size(shape)? != self.size() {
            bail!("cannot reshape {} into {}", shape::format(&self.shape), shape::format(shape));
        }
        let (base, strides) = match self.restride(shape) {
            Some(strides) => (self.clone(), strides),
            None => (self.copy()?, contiguous_strides(shape)),
        };
        Ok(Array { shape: Shape::from_slice(shape), strides, ..base })
    }

    fn restride(&self, shape: &[usize]) -> Option<Strides> {
        let mut strides = contiguous_strides(shape);
        if self.is_contiguous() {
            return Some(strides);
        }
        let mut old = self.shape.iter().zip(&self.strides).rev().filter(|(length, _)| **length != 1);
        // What is left of the current run of evenly spaced elements, and their spacing.
        let (mut left, mut spacing) = (1, 1);
        for (slot, &length) in strides.iter_mut().zip(shape).rev() {
            while left % length != 0 {
                let (&more, &stride) = old.next()?;
                if left == 1 {
                    spacing = stride;
                } else if stride != spacing * left as isize {
                    return None;
                }
                left *= more;
            }
            *slot = spacing;
            (left, spacing) = (left / length, spacing * length as isize);
        }
        Some(strides)
    }

    /// The same bits as another dtype of the same size, other than bool.
    pub fn bitcast(&self, dtype: DType) -> Result<Array> {
        if dtype.size() != self.dtype.size() {
            bail!("cannot bitcast {} to {dtype}: their sizes differ", self.dtype);
        }
        Ok(Array { dtype, ..self.clone() })
    }

    /// Whether both have the same shape, dtype and bits, so that NaN equals itself.
    pub fn same_bits(&self, other: &Array) -> bool {
        let bits = |value: Scalar| (value.to_integer(), value.to_c128().re.to_bits(), value.to_c128().im.to_bits());
        self.dtype == other.dtype
            && self.shape == other.shape
            && match (self.as_bytes(), other.as_bytes()) {
                _ if self.as_ptr() == other.as_ptr() && self.strides == other.strides => true,
                (Some(a), Some(b)) => a == b,
                _ => self.scalars().map(bits).eq(other.scalars().map(bits)),
            }
    }
}

impl fmt::Debug for Array {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let first: Vec<String> = self.scalars().take(16).map(|value| value.to_string()).collect();
        let more = if self.size() > first.len() { ", …" } else { "" };
        write!(f, "{}{}[{}{more}]", self.dtype, shape::format(&self.shape), first.join(", "))
    }
}
