//! `tf.io`.

mod example;
pub mod gfile;
pub(crate) mod ops;
mod records;
mod saving;
mod sequence_example;

pub use example::{Feature, parse_example, parse_single_example, serialize_example};
pub use records::{TFRecordOptions, TFRecordWriter};
pub use saving::{restore_v2, save_v2, write_graph};
pub use sequence_example::{parse_sequence_example, parse_single_sequence_example};

use ferroflow_core::internal::ops::op_functions;
use ferroflow_core::raw_ops::op;
use ferroflow_core::{DType, IntoTensor, IntoTensors, Result, Tensor, Tensors, options};

op_functions! {
    /// A whole file as one string.
    read_file(filename) = "ReadFile";
    /// A tensor as one string, which holds a `TensorProto`.
    serialize_tensor(tensor) = "SerializeTensor";
    /// Each string in web-safe base64, without padding.
    encode_base64(input) = "EncodeBase64";
    /// The bytes of each string of web-safe base64.
    decode_base64(input) = "DecodeBase64";
}

/// Writes one string as a whole file, making its folder if need be. A write that fails leaves the earlier file.
#[track_caller]
pub fn write_file(filename: impl IntoTensor, contents: impl IntoTensor) -> Result<()> {
    op("WriteFile").input(filename).input(contents).unpack().map(|[]| ())
}

/// The inverse of [`serialize_tensor`].
///
/// # Errors
/// If the string holds no tensor of `out_type`.
#[track_caller]
pub fn parse_tensor(serialized: impl IntoTensor, out_type: DType) -> Result<Tensor> {
    op("ParseTensor").input(serialized).attr("out_type", out_type).output()
}

options! {
    /// The keyword arguments of [`decode_raw`].
    DecodeRaw {
        /// Whether the least significant byte comes first, which is the default.
        little_endian: bool = true,
        /// The bytes to cut each string to, or to pad it to with zeros.
        fixed_length: usize as some = None,
    }
}

/// Reads the bytes of each string as a row of numbers.
///
/// # Errors
/// If the strings differ in length, or do not hold whole numbers.
#[track_caller]
pub fn decode_raw(input_bytes: impl IntoTensor, out_type: DType, options: impl Into<DecodeRaw>) -> Result<Tensor> {
    let DecodeRaw { little_endian, fixed_length } = options.into();
    let call = op(if fixed_length.is_some() { "DecodePaddedRaw" } else { "DecodeRaw" }).input(input_bytes);
    call.inputs(fixed_length).attr("out_type", out_type).attr("little_endian", little_endian).output()
}

options! {
    /// The keyword arguments of [`decode_csv`]. A delimiter converts into it.
    DecodeCsv {
        /// What separates the fields; a comma by default.
        field_delim: char = ',',
        /// Whether double quotes enclose a field, which is the default.
        use_quote_delim: bool = true,
        /// A further spelling of a missing value, besides the empty field.
        na_value: String as into = String::new(),
        /// The columns to read, in rising order; all by default.
        select_cols: Vec<usize> as into = Vec::new(),
    }
    from char => field_delim
}

/// Splits each string into fields, and returns one tensor for each column.
///
/// Each of `record_defaults` gives its column's dtype and the value of a missing field. An empty one makes the column
/// required.
#[track_caller]
pub fn decode_csv(
    records: impl IntoTensor,
    record_defaults: impl IntoTensors,
    options: impl Into<DecodeCsv>,
) -> Result<Tensors> {
    let DecodeCsv { field_delim, use_quote_delim, na_value, select_cols } = options.into();
    let call = op("DecodeCSV").input(records).inputs(record_defaults.into_tensors()?);
    let call = call.attr("field_delim", field_delim.to_string()).attr("use_quote_delim", use_quote_delim);
    call.attr("na_value", na_value).attr("select_cols", select_cols).outputs()
}
