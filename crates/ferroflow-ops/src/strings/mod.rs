//! `tf.strings`. A string is any bytes; only the functions that say so read it as text.
//!
//! ```
//! # use ferroflow::{self as tf, strings};
//! let words = strings::split(strings::lower(["To be", "Or NOT to"], ()), ())?;
//! assert_eq!(words.row_lengths()?.to_vec::<i64>()?, [2, 3]);
//! assert_eq!(words.flat_values().as_slice::<tf::ByteString>()?[3], "not");
//! # tf::Result::<()>::Ok(())
//! ```

pub(crate) mod ops;
pub(super) mod tokens;

pub use tokens::*;

use ferroflow_core::internal::TensorOption;
use ferroflow_core::internal::ops::op_functions;
use ferroflow_core::raw_ops::op;
use ferroflow_core::{self as tf, DType, IntoTensor, IntoTensors, Result, Tensor, WithDType, options};

op_functions! {
    /// Drops ASCII white space from both ends.
    strip(input) = "StringStrip";
    /// The number that ICU gives the script of each code point, or -1 for what is not one.
    unicode_script(input) = "UnicodeScript";
    /// Whether the whole string matches a pattern in RE2's syntax.
    regex_full_match(input, pattern) = "RegexFullMatch";
}

options! {
    /// Python's lone `encoding` keyword: `"utf-8"`, or `()` for ASCII.
    WithEncoding {
        /// `utf-8`, or empty to change only ASCII letters.
        encoding: String as into = String::new(),
    }
    from &str => encoding
}

/// The strings in lower case.
#[track_caller]
pub fn lower(input: impl IntoTensor, encoding: impl Into<WithEncoding>) -> Result<Tensor> {
    op("StringLower").input(input).attr("encoding", encoding.into().encoding).output()
}

/// The strings in upper case.
#[track_caller]
pub fn upper(input: impl IntoTensor, encoding: impl Into<WithEncoding>) -> Result<Tensor> {
    op("StringUpper").input(input).attr("encoding", encoding.into().encoding).output()
}

options! {
    /// Python's lone `unit` keyword: `"UTF8_CHAR"`, or `()` for bytes.
    WithUnit {
        /// `BYTE` or `UTF8_CHAR`.
        unit: String as into = "BYTE".into(),
    }
    from &str => unit
}

/// The length of each string.
#[track_caller]
pub fn length(input: impl IntoTensor, unit: impl Into<WithUnit>) -> Result<Tensor> {
    op("StringLength").input(input).attr("unit", unit.into().unit).output()
}

/// Up to `len` units of each string from `pos`, which counts from the end if it is negative.
///
/// # Errors
/// If a position is outside its string.
#[track_caller]
pub fn substr(
    input: impl IntoTensor,
    pos: impl IntoTensor,
    len: impl IntoTensor,
    unit: impl Into<WithUnit>,
) -> Result<Tensor> {
    op("Substr").input(input).input(pos).input(len).attr("unit", unit.into().unit).output()
}

options! {
    /// The keyword arguments of [`regex_replace`].
    RegexReplace {
        /// Whether all matches are replaced, which is the default, or only the first.
        replace_global: bool = true,
    }
}

/// Replaces the matches of a pattern in RE2's syntax. In `rewrite`, `\1` stands for the first group.
#[track_caller]
pub fn regex_replace(
    input: impl IntoTensor,
    pattern: impl IntoTensor,
    rewrite: impl IntoTensor,
    options: impl Into<RegexReplace>,
) -> Result<Tensor> {
    op("RegexReplace")
        .input(input)
        .input(pattern)
        .input(rewrite)
        .attr("replace_global", options.into().replace_global)
        .output()
}

/// Joins several tensors element by element, with `separator` between them. A scalar joins every element.
#[track_caller]
pub fn join(inputs: impl IntoIterator<Item = impl IntoTensor>, separator: &str) -> Result<Tensor> {
    op("StringJoin").inputs(inputs).attr("separator", separator).output()
}

options! {
    /// The keyword arguments of [`reduce_join`]. An axis or a separator converts into it.
    ReduceJoin {
        /// The axis or axes to join along; all by default.
        axis: TensorOption as tensor = None,
        /// Keeps each joined axis, with size 1.
        keepdims: bool = false,
        /// What goes between the strings; nothing by default.
        separator: String as into = String::new(),
    }
    from i32 => axis
    from &str => separator
}

/// Joins the strings along axes.
#[track_caller]
pub fn reduce_join(inputs: impl IntoTensor, options: impl Into<ReduceJoin>) -> Result<Tensor> {
    let inputs = inputs.into_tensor()?;
    let ReduceJoin { axis, keepdims, separator } = options.into();
    let all = || tf::range((tf::rank(&inputs)? - 1, -1, -1));
    let axes = axis.map_or_else(all, |axes| tf::cast(axes, DType::Int32));
    op("ReduceJoin").input(&inputs).input(axes).attr("keep_dims", keepdims).attr("separator", separator).output()
}

options! {
    /// The keyword arguments of [`format()`].
    Format {
        /// What stands for a tensor in the template; `{}` by default.
        placeholder: String as into = "{}".into(),
        /// How many items to show at each end of each axis: 3 by default, and -1 for all.
        summarize: i64 = 3,
    }
}

/// One string: the template with a summary of the next tensor at each placeholder.
#[track_caller]
pub fn format(template: &str, inputs: impl IntoTensors, options: impl Into<Format>) -> Result<Tensor> {
    let Format { placeholder, summarize } = options.into();
    let call = op("StringFormat").inputs(inputs.into_tensors()?).attr("template", template);
    call.attr("placeholder", placeholder).attr("summarize", summarize).output()
}

/// Parses each string as a number: float32 unless a dtype is given.
///
/// # Errors
/// If one is not such a number.
#[track_caller]
pub fn to_number(input: impl IntoTensor, out_type: impl Into<WithDType>) -> Result<Tensor> {
    op("StringToNumber").input(input).attr("out_type", out_type.into().dtype_or(DType::Float32)).output()
}

options! {
    /// The keyword arguments of [`as_string`], which follow C's `printf`.
    AsString {
        /// The digits after a float's point; 6 by default.
        precision: i64 = -1,
        /// Writes floats with an exponent.
        scientific: bool = false,
        /// Writes floats in the shorter of the two notations.
        shortest: bool = false,
        /// The least length, up to which the text is padded.
        width: i64 = -1,
        /// `0` pads with zeros and `-` on the right, and `+` always writes a sign.
        fill: String as into = String::new(),
    }
}

/// The text of each element.
#[track_caller]
pub fn as_string(input: impl IntoTensor, options: impl Into<AsString>) -> Result<Tensor> {
    let AsString { precision, scientific, shortest, width, fill } = options.into();
    let call = op("AsString").input(input).attr("precision", precision).attr("scientific", scientific);
    call.attr("shortest", shortest).attr("width", width).attr("fill", fill).output()
}

/// A bucket for each string, from a hash that never changes but that an attacker can make collide.
#[track_caller]
pub fn to_hash_bucket_fast(input: impl IntoTensor, num_buckets: usize) -> Result<Tensor> {
    op("StringToHashBucketFast").input(input).attr("num_buckets", num_buckets).output()
}

/// A bucket for each string, from a hash that cannot be predicted without `key`.
#[track_caller]
pub fn to_hash_bucket_strong(input: impl IntoTensor, num_buckets: usize, key: [i64; 2]) -> Result<Tensor> {
    op("StringToHashBucketStrong").input(input).attr("num_buckets", num_buckets).attr("key", key).output()
}
