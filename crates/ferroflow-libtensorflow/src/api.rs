//! The functions of TensorFlow's C API that are used, and ownership of the objects that they return.

use std::ffi::{c_char, c_int, c_uchar, c_void};
use std::path::Path;
use std::ptr::NonNull;

use libloading::Library;

use crate::status::{Code, Error, Result};

macro_rules! opaque {
    ($($name:ident)*) => {$(
        #[repr(C)]
        pub(crate) struct $name([u8; 0]);
    )*};
}

opaque!(Status ContextOptions Context DeviceList Tensor TensorHandle Op Graph ImportOptions Operation);

/// `TF_Buffer`.
#[repr(C)]
pub(crate) struct Buffer {
    pub data: *const u8,
    pub length: usize,
    deallocator: Option<unsafe extern "C" fn(*mut c_void, usize)>,
}

impl Buffer {
    /// A buffer that is valid for as long as `bytes` is.
    pub(crate) fn lending(bytes: &[u8]) -> Self {
        Self { data: bytes.as_ptr(), length: bytes.len(), deallocator: None }
    }
}

/// `TF_Output`.
#[repr(C)]
#[derive(Clone, Copy)]
pub(crate) struct Output(pub *mut Operation, pub c_int);

/// `TF_TString`, an element of a string tensor.
#[repr(C)]
pub(crate) struct Text([usize; 3]);

macro_rules! functions {
    ($($name:ident($($argument:ty),*) $(-> $result:ty)?;)*) => {
        #[allow(non_snake_case)]
        pub(crate) struct Api {
            $(pub $name: unsafe extern "C" fn($($argument),*) $(-> $result)?,)*
        }

        impl Api {
            fn find(library: &'static Library) -> Result<Self, &'static str> {
                Ok(Self {$(
                    // SAFETY: The type is the one in TensorFlow's headers, and the library is never unloaded.
                    $name: *unsafe { library.get(stringify!($name).as_bytes()) }.map_err(|_| stringify!($name))?,
                )*})
            }
        }
    };
}

functions! {
    TF_Version() -> *const c_char;
    TF_NewStatus() -> *mut Status;
    TF_DeleteStatus(*mut Status);
    TF_GetCode(*const Status) -> c_int;
    TF_Message(*const Status) -> *const c_char;
    TF_GetAllOpList() -> *mut Buffer;
    TF_DeleteBuffer(*mut Buffer);

    TFE_NewContextOptions() -> *mut ContextOptions;
    TFE_DeleteContextOptions(*mut ContextOptions);
    TFE_ContextOptionsSetConfig(*mut ContextOptions, *const u8, usize, *mut Status);
    TFE_NewContext(*const ContextOptions, *mut Status) -> *mut Context;
    TFE_DeleteContext(*mut Context);
    TFE_ContextSetSoftDevicePlacement(*mut Context, c_uchar, *mut Status);
    TFE_ContextListDevices(*mut Context, *mut Status) -> *mut DeviceList;
    TF_DeleteDeviceList(*mut DeviceList);
    TF_DeviceListCount(*const DeviceList) -> c_int;
    TF_DeviceListName(*const DeviceList, c_int, *mut Status) -> *const c_char;
    TFE_ContextAddFunctionDef(*mut Context, *const u8, usize, *mut Status);
    TFE_ContextRemoveFunction(*mut Context, *const c_char, *mut Status);

    TF_AllocateTensor(c_int, *const i64, c_int, usize) -> *mut Tensor;
    TF_TensorFromProto(*const Buffer, *mut Tensor, *mut Status);
    TF_DeleteTensor(*mut Tensor);
    TF_TensorData(*const Tensor) -> *mut u8;
    TF_TensorByteSize(*const Tensor) -> usize;
    TF_TensorElementCount(*const Tensor) -> i64;
    TF_StringGetDataPointer(*const Text) -> *const u8;
    TF_StringGetSize(*const Text) -> usize;

    TFE_NewTensorHandle(*const Tensor, *mut Status) -> *mut TensorHandle;
    TFE_DeleteTensorHandle(*mut TensorHandle);
    TFE_TensorHandleDataType(*mut TensorHandle) -> c_int;
    TFE_TensorHandleNumDims(*mut TensorHandle, *mut Status) -> c_int;
    TFE_TensorHandleDim(*mut TensorHandle, c_int, *mut Status) -> i64;
    TFE_TensorHandleResolve(*mut TensorHandle, *mut Status) -> *mut Tensor;

    TFE_NewOp(*mut Context, *const c_char, *mut Status) -> *mut Op;
    TFE_DeleteOp(*mut Op);
    TFE_OpSetDevice(*mut Op, *const c_char, *mut Status);
    TFE_OpSetAttrValueProto(*const Op, *const c_char, *const u8, usize, *mut Status);
    TFE_OpAddInput(*mut Op, *mut TensorHandle, *mut Status);
    TFE_Execute(*mut Op, *mut *mut TensorHandle, *mut c_int, *mut Status);

    TF_NewGraph() -> *mut Graph;
    TF_DeleteGraph(*mut Graph);
    TF_NewImportGraphDefOptions() -> *mut ImportOptions;
    TF_DeleteImportGraphDefOptions(*mut ImportOptions);
    TF_GraphImportGraphDef(*mut Graph, *const Buffer, *const ImportOptions, *mut Status);
    TF_GraphOperationByName(*mut Graph, *const c_char) -> *mut Operation;
    TF_OperationNumOutputs(*mut Operation) -> c_int;
    TF_GraphGetTensorNumDims(*mut Graph, Output, *mut Status) -> c_int;
    TF_GraphGetTensorShape(*mut Graph, Output, *mut i64, c_int, *mut Status);
}

impl Api {
    pub(crate) fn load(path: &Path) -> Result<&'static Self> {
        // SAFETY: Loading runs the library's initialisers, which is what the user asked for by naming it.
        let library = unsafe { Library::new(path) }.map_err(|cause| Error::new(Code::NotFound, cause))?;
        // TensorFlow's threads and registries outlive any use of it, so it cannot be unloaded.
        let api = Self::find(Box::leak(Box::new(library))).map_err(|name| {
            let message = format!("it lacks {name}, so it is not TensorFlow's C library, or is too old a version");
            Error::new(Code::FailedPrecondition, message)
        })?;
        Ok(Box::leak(Box::new(api)))
    }
}

/// An object of the runtime, which is deleted when this is dropped.
pub(crate) struct Owned<T> {
    object: NonNull<T>,
    delete: unsafe extern "C" fn(*mut T),
}

impl<T> Owned<T> {
    /// # Safety
    /// `object` is null, or is live, owned by nothing else and freed by `delete`.
    pub(crate) unsafe fn new(object: *mut T, delete: unsafe extern "C" fn(*mut T)) -> Result<Self> {
        let failure = || Error::new(Code::ResourceExhausted, "TensorFlow could not allocate an object");
        Ok(Self { object: NonNull::new(object).ok_or_else(failure)?, delete })
    }

    pub(crate) fn get(&self) -> *mut T {
        self.object.as_ptr()
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: By the contract of `new`.
        unsafe { (self.delete)(self.get()) }
    }
}

/// The items at a pointer, which may be null if there are none.
///
/// # Safety
/// As for [`std::slice::from_raw_parts`], unless `len` is zero.
pub(crate) unsafe fn items<'a, T>(first: *const T, len: usize) -> &'a [T] {
    // SAFETY: By this function's contract.
    if len == 0 { &[] } else { unsafe { std::slice::from_raw_parts(first, len) } }
}
