//! Between tensors and the plain arrays, dtypes and errors of `ferroflow-formats`.

use ferroflow_formats::{ArrayData, DataType, RawArray};

use crate::{ByteString, DType, Error, ErrorKind, Result, Tensor, error};

#[doc(hidden)]
impl From<ferroflow_formats::Error> for Error {
    fn from(error: ferroflow_formats::Error) -> Self {
        use ferroflow_formats::ErrorKind as Kind;
        let kind = match error.kind() {
            Kind::NotFound => ErrorKind::NotFound,
            Kind::Corrupt => ErrorKind::DataLoss,
            Kind::Unsupported => ErrorKind::Unimplemented,
            Kind::TooLarge => ErrorKind::ResourceExhausted,
            Kind::InvalidArgument => ErrorKind::InvalidArgument,
            Kind::PermissionDenied => ErrorKind::PermissionDenied,
            _ => ErrorKind::Unknown,
        };
        error.io_error().into_iter().fold(Self::new(kind, error.to_string()), |error, cause| error.caused_by(cause))
    }
}

macro_rules! same_names {
    ($($name:ident)*) => {
        /// A dtype as files name it.
        pub fn to_data_type(dtype: DType) -> DataType {
            match dtype {
                $(DType::$name => DataType::$name,)*
            }
        }

        /// The dtype that a file names.
        ///
        /// # Errors
        /// `Unimplemented` for the quantized types.
        pub fn from_data_type(dtype: DataType) -> Result<DType> {
            match dtype {
                $(DataType::$name => Ok(DType::$name),)*
                _ => Err(error!(Unimplemented, "the dtype {dtype} is not supported")),
            }
        }
    };
}

same_names!(
    Bool Int8 Int16 Int32 Int64 UInt8 UInt16 UInt32 UInt64 Float16 BFloat16 Float32 Float64 Complex64 Complex128 String
    Resource Variant
);

/// A copy of a tensor's values, to be written to a file.
///
/// # Errors
/// If the tensor is symbolic or a handle, or there is no memory for the copy.
pub fn to_raw(tensor: &Tensor) -> Result<RawArray> {
    tensor.check_readable_as(tensor.dtype())?;
    let data = match tensor.dtype() {
        DType::String => ArrayData::Strings(tensor.strings().iter().map(|string| string.to_vec()).collect()),
        _ => ArrayData::Bytes(tensor.copied_bytes()?),
    };
    Ok(RawArray { dtype: to_data_type(tensor.dtype()), shape: tensor.dims().to_vec(), data })
}

/// A tensor that takes over the memory of an array read from a file.
///
/// # Errors
/// If the dtype is not supported, or the data does not fill the shape.
pub fn from_raw(array: RawArray) -> Result<Tensor> {
    match array.data {
        ArrayData::Bytes(bytes) => Tensor::from_bytes(bytes, from_data_type(array.dtype)?, array.shape),
        ArrayData::Strings(strings) => {
            Tensor::from_vec(strings.into_iter().map(ByteString::from).collect(), array.shape)
        }
    }
}
