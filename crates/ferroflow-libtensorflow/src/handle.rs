//! Tensors that the runtime holds, and copies to and from them.

use ferroflow_formats::proto::{self, TensorProto};
use ferroflow_formats::{DataType, RawArray};

use crate::Runtime;
use crate::api::{self, Api, Buffer, Owned, Text, items};
use crate::status::{Code, Error, Result};

/// An immutable tensor on one of the runtime's devices. It is freed when dropped.
pub struct Handle {
    api: &'static Api,
    pub(crate) raw: Owned<api::TensorHandle>,
}

// SAFETY: A `TFE_TensorHandle` is reference-counted and locks its own state; Python shares them between threads too.
unsafe impl Send for Handle {}
// SAFETY: As for `Send`.
unsafe impl Sync for Handle {}

impl Handle {
    /// # Safety
    /// `raw` is null, or a live handle that nothing else owns.
    pub(crate) unsafe fn new(api: &'static Api, raw: *mut api::TensorHandle) -> Result<Self> {
        // SAFETY: By this function's contract.
        Ok(Self { api, raw: unsafe { Owned::new(raw, api.TFE_DeleteTensorHandle) }? })
    }

    /// The type of the elements.
    pub fn dtype(&self) -> Result<DataType> {
        // SAFETY: The handle is live.
        Ok(DataType::from_code(unsafe { (self.api.TFE_TensorHandleDataType)(self.raw.get()) })?)
    }

    /// The size of each axis.
    pub fn shape(&self) -> Result<Vec<usize>> {
        let (api, raw) = (self.api, self.raw.get());
        // SAFETY: The handle is live, and each axis is below its rank.
        unsafe {
            let rank = api.checked(|status| (api.TFE_TensorHandleNumDims)(raw, status))?;
            (0..rank).map(|axis| api.checked(|status| (api.TFE_TensorHandleDim)(raw, axis, status) as usize)).collect()
        }
    }

    /// A copy of the elements.
    pub fn download(&self) -> Result<RawArray> {
        let (api, dtype, shape) = (self.api, self.dtype()?, self.shape()?);
        // SAFETY: The resolved tensor is in host memory, and lives to the end of the block. Its data is `TF_TString`s
        // if it is a string tensor, and `TF_TensorByteSize` bytes in any case.
        unsafe {
            let resolved = api.checked(|status| (api.TFE_TensorHandleResolve)(self.raw.get(), status))?;
            let tensor = Owned::new(resolved, api.TF_DeleteTensor)?;
            let data = (api.TF_TensorData)(tensor.get());
            Ok(if dtype == DataType::String {
                let texts = items(data.cast::<Text>(), (api.TF_TensorElementCount)(tensor.get()) as usize);
                let copy = |text| items((api.TF_StringGetDataPointer)(text), (api.TF_StringGetSize)(text)).to_vec();
                RawArray::from_strings(shape, texts.iter().map(|text| copy(std::ptr::from_ref(text))).collect())?
            } else {
                RawArray::from_bytes(dtype, shape, items(data, (api.TF_TensorByteSize)(tensor.get())).to_vec())?
            })
        }
    }
}

impl Runtime {
    /// A tensor with a copy of these elements, of a dtype that has a fixed size.
    pub fn upload(&self, dtype: DataType, shape: &[usize], bytes: &[u8]) -> Result<Handle> {
        self.handle_of(&self.host_tensor(dtype, shape, bytes)?)
    }

    /// A tensor with a copy of an array of any dtype. This is slower than [`upload`](Self::upload).
    pub fn upload_array(&self, array: RawArray) -> Result<Handle> {
        // The runtime frees the strings of a tensor only if it made them itself.
        let encoded = proto::encode(&TensorProto::from_array(array)?);
        let (api, tensor) = (self.api, self.host_tensor(DataType::UInt8, &[0], &[])?);
        // SAFETY: The buffer and the tensor, which is replaced, outlive the call.
        api.checked(|status| unsafe { (api.TF_TensorFromProto)(&Buffer::lending(&encoded), tensor.get(), status) })?;
        self.handle_of(&tensor)
    }

    fn host_tensor(&self, dtype: DataType, shape: &[usize], bytes: &[u8]) -> Result<Owned<api::Tensor>> {
        let needed = dtype.size().and_then(|size| shape.iter().try_fold(size, |len, &size| len.checked_mul(size)));
        if needed != Some(bytes.len()) {
            return Err(Error::new(Code::InvalidArgument, format!("the bytes are not {dtype} of shape {shape:?}")));
        }
        let (api, sizes) = (self.api, Vec::from_iter(shape.iter().map(|&size| size as i64)));
        // SAFETY: The new tensor's data, unless its allocation failed, is as long as `bytes`, and fits its shape.
        unsafe {
            let allocated = (api.TF_AllocateTensor)(dtype.code(), sizes.as_ptr(), sizes.len() as _, bytes.len());
            let tensor = Owned::new(allocated, api.TF_DeleteTensor)?;
            match (api.TF_TensorData)(tensor.get()) {
                _ if bytes.is_empty() => {}
                data if data.is_null() => return Err(Error::new(Code::ResourceExhausted, "out of memory")),
                data => data.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()),
            }
            Ok(tensor)
        }
    }

    fn handle_of(&self, tensor: &Owned<api::Tensor>) -> Result<Handle> {
        let api = self.api;
        // SAFETY: The tensor is live, and the new handle has a reference of its own to the data.
        unsafe { Handle::new(api, api.checked(|status| (api.TFE_NewTensorHandle)(tensor.get(), status))?) }
    }
}
