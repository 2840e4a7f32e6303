//! How kernels allocate, read, share and overwrite an eager tensor's memory.
//!
//! Nothing here checks dtypes: dispatch has done that before a kernel runs.

use std::any::Any;
use std::sync::Arc;

use ferroflow_kernels::Buffer;

use super::{Inner, Tensor, Value, workspace};
use crate::limits::TENSOR_BYTES;
use crate::value::dtype::with_type;
use crate::value::element::Stored;
use crate::value::shape::{Show, check_rank};
use crate::{ByteString, DType, Element, Error, Result, TensorSpec, error};

/// A list of integers taken from a tensor, such as a shape or axes.
pub type Ints = smallvec::SmallVec<[i64; 6]>;

fn too_large(dtype: DType, dims: &[usize]) -> Error {
    error!(ResourceExhausted, "cannot allocate a {dtype} tensor of shape {}", Show(dims))
}

/// The number of elements. Zero sizes do not excuse the others, so no product of a tensor's sizes can overflow.
pub(super) fn checked_len(dtype: DType, dims: &[usize]) -> Result<usize> {
    check_rank(dims.len())?;
    let bytes = dims.iter().try_fold(dtype.size().max(1), |bytes, &size| bytes.checked_mul(size.max(1)));
    match bytes {
        Some(bytes) if bytes <= isize::MAX as usize => Ok(dims.iter().product()),
        _ => Err(too_large(dtype, dims)),
    }
}

/// Fails unless a tensor of this dtype and shape is `len` bytes.
pub(crate) fn check_byte_len(len: usize, dtype: DType, dims: &[usize]) -> Result<()> {
    crate::ensure!(dtype.size() > 0, "a {dtype} tensor cannot be made from raw bytes");
    let needed = checked_len(dtype, dims)? * dtype.size();
    crate::ensure!(len == needed, "{dtype} of shape {} takes {needed} bytes, not {len}", Show(dims));
    Ok(())
}

/// Fails if a tensor is larger than the process allows. As above, zero sizes do not excuse the others.
#[inline]
pub(crate) fn check_limit(dtype: DType, dims: &[usize]) -> Result<()> {
    let width = if dtype == DType::String { size_of::<ByteString>() } else { dtype.size() };
    if dims.iter().fold(width, |bytes, &size| bytes.saturating_mul(size.max(1))) > TENSOR_BYTES.get() {
        return Err(TENSOR_BYTES.exceeded(too_large(dtype, dims).message()));
    }
    Ok(())
}

impl Tensor {
    /// A tensor to be overwritten: it may hold an earlier tensor's values.
    #[doc(hidden)]
    pub fn allocate(dtype: DType, dims: &[usize]) -> Result<Self> {
        let len = checked_len(dtype, dims)?;
        if dtype == DType::Variant && len == 0 {
            return Ok(Self::from_variants(Vec::new(), dims));
        }
        crate::ensure!(!dtype.is_handle(), "a {dtype} tensor cannot have elements");
        check_limit(dtype, dims)?;
        if dtype == DType::String {
            let mut strings = Vec::new();
            strings.try_reserve_exact(len).map_err(|_| too_large(dtype, dims))?;
            strings.resize(len, ByteString::default());
            return Ok(Self::from_strings(strings, dims));
        }
        let buffer = workspace::take(len * dtype.size()).ok_or_else(|| too_large(dtype, dims))?;
        Ok(Self::new(TensorSpec::new(dims, dtype), Value::Bytes(Some(buffer))))
    }

    /// A tensor of zeros, `false` or empty strings.
    #[doc(hidden)]
    pub fn zeros(dtype: DType, dims: &[usize]) -> Result<Self> {
        if dtype == DType::Variant {
            return Self::zero_variants(dims);
        }
        let mut tensor = Self::allocate(dtype, dims)?;
        if workspace::is_active() {
            let cycles = tensor.bytes().len() / 16;
            ferroflow_kernels::parallel::for_each_rows(tensor.bytes_mut(), 1, cycles, |_, bytes| bytes.fill(0));
        }
        Ok(tensor)
    }

    /// As [`zeros`](Self::zeros), for a value that is likely to be replaced unread. It takes no memory until it is used.
    #[doc(hidden)]
    pub fn untouched_zeros(dtype: DType, dims: &[usize]) -> Result<Self> {
        if dtype.size() == 0 {
            return Self::zeros(dtype, dims);
        }
        let len = checked_len(dtype, dims)?;
        check_limit(dtype, dims)?;
        let buffer = Buffer::untouched(len * dtype.size()).ok_or_else(|| too_large(dtype, dims))?;
        Ok(Self::over(buffer, dtype, dims))
    }

    /// For the few values of a shape, an axis or a literal, whose allocation is not worth checking.
    #[doc(hidden)]
    pub fn small<T: Element>(values: &[T], dims: &[usize]) -> Self {
        T::adopt(values.to_vec(), T::DTYPE, dims).expect("a few elements can be allocated")
    }

    /// Shapes, axes and indices: int32 as in Python, unless they need more.
    pub(crate) fn from_ints(values: &[i64], dims: &[usize]) -> Self {
        match values.iter().map(|&value| i32::try_from(value)).collect::<Result<Vec<_>, _>>() {
            Ok(narrow) => Self::small(&narrow, dims),
            Err(_) => Self::small(values, dims),
        }
    }

    /// Integers as an int32 or int64 tensor, for ops whose attribute chooses between the two.
    #[doc(hidden)]
    pub fn from_indices(values: impl AsRef<[i64]>, dtype: DType, dims: &[usize]) -> Result<Self> {
        fn convert(values: &[i64], mut tensor: Tensor) -> Result<Tensor> {
            let dtype = tensor.dtype();
            with_type!(dtype, ints, T => for (slot, &value) in tensor.data_mut::<T>().iter_mut().zip(values) {
                *slot = T::try_from(i128::from(value)).map_err(|_| error!(InvalidArgument, "{value} does not fit in {dtype}"))?;
            });
            Ok(tensor)
        }

        convert(values.as_ref(), Self::allocate(dtype, dims)?)
    }

    /// The buffer must be long enough, and aligned for `dtype`.
    pub(crate) fn over(buffer: Buffer, dtype: DType, dims: &[usize]) -> Self {
        Self::new(TensorSpec::new(dims, dtype), Value::Bytes(Some(buffer)))
    }

    pub(crate) fn from_buffer(buffer: Buffer, dtype: DType, dims: &[usize]) -> Result<Self> {
        if buffer.fits_any_element() {
            return Ok(Self::over(buffer, dtype, dims));
        }
        let mut aligned = Self::allocate(dtype, dims)?;
        aligned.bytes_mut().copy_from_slice(buffer.bytes());
        Ok(aligned)
    }

    #[doc(hidden)]
    pub fn from_strings(strings: Vec<ByteString>, dims: &[usize]) -> Self {
        Self::new(TensorSpec::new(dims, DType::String), Value::Strings(strings))
    }

    /// A scalar resource or variant tensor.
    #[doc(hidden)]
    pub fn from_object(dtype: DType, object: Arc<dyn Any + Send + Sync>) -> Self {
        Self::new(TensorSpec::new((), dtype), Value::Object(object))
    }

    /// What a resource or variant tensor holds, if it is a `T`.
    #[doc(hidden)]
    pub fn object<T: Any>(&self) -> Option<&T> {
        self.shared_object()?.downcast_ref()
    }

    #[inline]
    pub(crate) fn shared_object(&self) -> Option<&Arc<dyn Any + Send + Sync>> {
        if let Value::Object(object) = &self.0.value { Some(object) } else { None }
    }

    /// The sizes of an eager tensor.
    #[inline]
    #[doc(hidden)]
    pub fn dims(&self) -> &[usize] {
        self.shape().raw()
    }

    /// The number of elements of an eager tensor.
    #[inline]
    #[doc(hidden)]
    pub fn count(&self) -> usize {
        self.dims().iter().product()
    }

    #[inline]
    #[doc(hidden)]
    pub fn data<T: Stored>(&self) -> &[T] {
        T::view(self)
    }

    /// The elements of a tensor that is [unshared](Self::is_unshared), as one just allocated is. Write bools as `u8`.
    #[inline]
    #[doc(hidden)]
    pub fn data_mut<T: Stored>(&mut self) -> &mut [T] {
        T::view_mut(self)
    }

    /// The elements of an eager tensor of any integer type; none for another type.
    #[doc(hidden)]
    pub fn ints(&self) -> Ints {
        with_type!(self.dtype(), ints, T => self.data::<T>().iter().map(|&n| i64::try_from(i128::from(n)).unwrap_or(i64::MAX)).collect(), else Ints::new())
    }

    /// The tensor that holds the memory, and where this one starts in it.
    #[inline]
    pub(super) fn owner(&self) -> (&Tensor, usize) {
        match &self.0.value {
            Value::Remote(remote) => remote.owner(),
            Value::View { owner, start } => (owner, *start),
            _ => (self, 0),
        }
    }

    fn owner_mut(&mut self) -> (&mut Value, usize) {
        let inner = Arc::get_mut(&mut self.0).expect("only an unshared tensor is written");
        inner.mirror.take();
        match &mut inner.value {
            Value::View { owner, start } => (owner.owner_mut().0, *start),
            value => (value, 0),
        }
    }

    #[inline]
    #[doc(hidden)]
    pub fn bytes(&self) -> &[u8] {
        let (owner, start) = self.owner();
        match &owner.0.value {
            Value::Bytes(Some(buffer)) => &buffer.bytes()[start..start + self.count() * self.dtype().size()],
            _ => &[],
        }
    }

    /// A copy of the bytes, or an error if there is no memory for one.
    pub(crate) fn copied_bytes(&self) -> Result<Vec<u8>> {
        let mut copy = Vec::new();
        copy.try_reserve_exact(self.bytes().len()).map_err(|_| too_large(self.dtype(), self.dims()))?;
        copy.extend_from_slice(self.bytes());
        Ok(copy)
    }

    #[doc(hidden)]
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        let len = self.count() * self.dtype().size();
        match self.owner_mut() {
            (Value::Bytes(Some(buffer)), start) => &mut buffer.bytes_mut()[start..start + len],
            _ => &mut [],
        }
    }

    #[doc(hidden)]
    pub fn strings(&self) -> &[ByteString] {
        let (owner, start) = self.owner();
        match &owner.0.value {
            Value::Strings(strings) => &strings[start..start + self.count()],
            _ => &[],
        }
    }

    #[doc(hidden)]
    pub fn strings_mut(&mut self) -> &mut [ByteString] {
        let len = self.count();
        match self.owner_mut() {
            (Value::Strings(strings), start) => &mut strings[start..start + len],
            _ => &mut [],
        }
    }

    /// The elements from `first` on under other sizes, without a copy.
    #[doc(hidden)]
    pub fn view(&self, first: usize, dims: &[usize]) -> Self {
        let (owner, start) = self.owner();
        let start = start + first * self.dtype().size().max(1);
        Self::new(TensorSpec::new(dims, self.dtype()), Value::View { owner: owner.clone(), start })
    }

    /// The same elements under other sizes, which must hold as many.
    #[doc(hidden)]
    pub fn reshaped(&self, dims: &[usize]) -> Self {
        if self.dtype() == DType::Variant && self.dims() != dims {
            return Self::from_variants(self.variants().to_vec(), dims);
        }
        if self.dtype().is_handle() {
            return self.alias();
        }
        let in_place = self.only_resident().and_then(|resident| resident.reshaped(dims));
        in_place.unwrap_or_else(|| self.view(0, dims).with_mirror_of(self))
    }

    /// The same values with an identity of their own, so that gradients tell the two apart.
    pub(crate) fn alias(&self) -> Self {
        match &self.0.value {
            Value::Object(object) => Self::new(self.spec().clone(), Value::Object(object.clone())),
            Value::Symbol(_) => self.clone(),
            Value::Remote(remote) => Self::new(self.spec().clone(), Value::Remote(remote.clone())),
            _ => self.view(0, self.dims()).with_mirror_of(self),
        }
    }

    /// Whether a clone of this tensor exists.
    #[inline]
    pub(crate) fn is_cloned(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }

    /// Whether nothing else can see this tensor's memory, so that it may be overwritten.
    #[inline]
    pub(crate) fn is_unshared(&self) -> bool {
        if self.is_cloned() || self.resident().is_some() {
            return false;
        }
        let (owner, _) = self.owner();
        !owner.is_cloned() && !matches!(&owner.0.value, Value::Bytes(Some(buffer)) if buffer.is_read_only())
    }

    /// Copies the elements if anything else can see them, so that they may be overwritten.
    #[doc(hidden)]
    pub fn unshare(&mut self) -> Result<()> {
        if !self.is_unshared() {
            let mut copy = Self::allocate(self.dtype(), self.dims())?;
            copy.bytes_mut().copy_from_slice(self.bytes());
            copy.strings_mut().clone_from_slice(self.strings());
            *self = copy;
        }
        Ok(())
    }

    /// Moves the tensor out, so that its memory may be overwritten if this was the last reference to it.
    pub(crate) fn take(&mut self) -> Self {
        thread_local! {
            static VACANT: Tensor = Tensor::from_strings(Vec::new(), &[0]);
        }
        std::mem::replace(self, VACANT.with(Tensor::clone))
    }
}

impl Drop for Inner {
    #[inline]
    fn drop(&mut self) {
        if let Value::Bytes(buffer) = &mut self.value
            && let Some(buffer) = buffer.take_if(|buffer| !buffer.is_read_only())
        {
            workspace::recycle(buffer);
        }
    }
}
