//! Statuses as errors.

use std::ffi::{CStr, CString, c_char};

use crate::api::{Api, Owned, Status};

/// A value, or why the runtime could not give it.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A status that is not OK.
#[derive(Clone, Debug)]
pub struct Error {
    /// A `TF_Code`.
    pub code: i32,
    /// What the runtime said.
    pub message: String,
}

/// The `TF_Code`s of the errors that are raised here.
pub(crate) enum Code {
    InvalidArgument = 3,
    NotFound = 5,
    ResourceExhausted = 8,
    FailedPrecondition = 9,
}

impl Error {
    pub(crate) fn new(code: Code, message: impl ToString) -> Self {
        Self { code: code as i32, message: message.to_string() }
    }
}

impl From<ferroflow_formats::Error> for Error {
    fn from(cause: ferroflow_formats::Error) -> Self {
        Self::new(Code::InvalidArgument, cause)
    }
}

impl Api {
    /// Makes a call that takes a status, and checks it. What the call returns is dropped if it failed.
    pub(crate) fn checked<T>(&self, call: impl FnOnce(*mut Status) -> T) -> Result<T> {
        // SAFETY: The status is new, and its message is copied while it is live.
        unsafe {
            let status = Owned::new((self.TF_NewStatus)(), self.TF_DeleteStatus)?;
            let value = call(status.get());
            match (self.TF_GetCode)(status.get()) {
                0 => Ok(value),
                code => Err(Error { code, message: text((self.TF_Message)(status.get())) }),
            }
        }
    }
}

/// # Safety
/// `pointer` is to a string that ends in a NUL.
pub(crate) unsafe fn text(pointer: *const c_char) -> String {
    // SAFETY: By this function's contract.
    unsafe { CStr::from_ptr(pointer) }.to_string_lossy().into_owned()
}

pub(crate) fn c_string(name: &str) -> Result<CString> {
    CString::new(name).map_err(|cause| Error::new(Code::InvalidArgument, cause))
}
