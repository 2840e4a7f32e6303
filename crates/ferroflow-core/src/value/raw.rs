//! Between tensors and the plain arrays, dtypes and errors of `ferroflow-formats`.

use ferroflow_formats::{ArrayData, Bytes, DataType, RawArray};
use ferroflow_kernels::Buffer;

use super::tensor::check_byte_len;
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

/// Fewer bytes than a page are copied, rather than keep a whole file in memory for their sake.
const SMALLEST_SHARED: usize = 4096;

/// A tensor that lends its memory. While it is held, whatever would write to that makes a copy.
struct Lender(Tensor);

impl AsRef<[u8]> for Lender {
    fn as_ref(&self) -> &[u8] {
        self.0.bytes()
    }
}

/// A tensor's values, to be written to a file. Numbers are not copied.
///
/// # Errors
/// If the tensor is symbolic or a handle.
pub fn to_raw(tensor: &Tensor) -> Result<RawArray> {
    tensor.check_readable_as(tensor.dtype())?;
    let data = match tensor.dtype() {
        DType::String => ArrayData::Strings(tensor.strings().iter().map(|string| string.to_vec()).collect()),
        _ => ArrayData::Bytes(Bytes::from_owner(Lender(tensor.clone()))),
    };
    Ok(RawArray { dtype: to_data_type(tensor.dtype()), shape: tensor.dims().to_vec(), data })
}

/// A tensor that takes over the memory of an array read from a file, or shares it if others hold it too.
///
/// # Errors
/// If the dtype is not supported, or the data does not fill the shape.
pub fn from_raw(array: RawArray) -> Result<Tensor> {
    match array.data {
        ArrayData::Bytes(bytes) => match bytes.try_into_mut() {
            Ok(own) => Tensor::from_bytes(own.into(), from_data_type(array.dtype)?, array.shape),
            Err(shared) => from_shared(shared, from_data_type(array.dtype)?, &array.shape),
        },
        ArrayData::Strings(strings) => {
            Tensor::from_vec(strings.into_iter().map(ByteString::from).collect(), array.shape)
        }
    }
}

fn from_shared(bytes: Bytes, dtype: DType, dims: &[usize]) -> Result<Tensor> {
    check_byte_len(bytes.len(), dtype, dims)?;
    if dtype == DType::Bool {
        return Tensor::from_bytes(bytes.into(), dtype, dims);
    }
    if bytes.len() >= SMALLEST_SHARED && bytes.as_ptr().addr().is_multiple_of(dtype.size()) {
        return Ok(Tensor::over(Buffer::lent(bytes), dtype, dims));
    }
    let mut copy = Tensor::allocate(dtype, dims)?;
    copy.bytes_mut().copy_from_slice(&bytes);
    Ok(copy)
}
