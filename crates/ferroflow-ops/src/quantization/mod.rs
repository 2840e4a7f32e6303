//! `tf.quantization`: rounding floats to the levels of a narrow type, for quantisation-aware training.
//!
//! ```
//! # use ferroflow as tf;
//! use tf::quantization::{FakeQuant, fake_quant_with_min_max_vars};
//!
//! let rounded = fake_quant_with_min_max_vars([0.4f32, 1.6, 9.0], 0, 3, FakeQuant::new().num_bits(2))?;
//! assert_eq!(rounded.to_vec::<f32>()?, [0.0, 2.0, 3.0]);
//! # tf::Result::<()>::Ok(())
//! ```

pub(crate) mod ops;

use ferroflow_core::raw_ops::{OpBuilder, op};
use ferroflow_core::{IntoTensor, Result, Tensor, options};

options! {
    /// The keyword arguments of the `fake_quant` functions.
    FakeQuant {
        /// The width of the quantised type, from 2 to 16; 8 by default.
        num_bits: i64 = 8,
        /// Leaves the lowest level unused.
        narrow_range: bool = false,
    }
}

impl FakeQuant {
    #[track_caller]
    fn call(self, name: &str) -> OpBuilder {
        op(name).attr("num_bits", self.num_bits).attr("narrow_range", self.narrow_range)
    }
}

/// Clamps float32 values to a fixed range, and rounds them to its levels. Python's default range is from -6 to 6.
#[track_caller]
pub fn fake_quant_with_min_max_args(
    inputs: impl IntoTensor,
    min: f32,
    max: f32,
    options: impl Into<FakeQuant>,
) -> Result<Tensor> {
    options.into().call("FakeQuantWithMinMaxArgs").input(inputs).attr("min", min).attr("max", max).output()
}

/// As [`fake_quant_with_min_max_args`], with scalar bounds that get gradients.
#[track_caller]
pub fn fake_quant_with_min_max_vars(
    inputs: impl IntoTensor,
    min: impl IntoTensor,
    max: impl IntoTensor,
    options: impl Into<FakeQuant>,
) -> Result<Tensor> {
    options.into().call("FakeQuantWithMinMaxVars").input(inputs).input(min).input(max).output()
}

/// As [`fake_quant_with_min_max_vars`], with bounds for each position along the last axis.
#[track_caller]
pub fn fake_quant_with_min_max_vars_per_channel(
    inputs: impl IntoTensor,
    min: impl IntoTensor,
    max: impl IntoTensor,
    options: impl Into<FakeQuant>,
) -> Result<Tensor> {
    options.into().call("FakeQuantWithMinMaxVarsPerChannel").input(inputs).input(min).input(max).output()
}

options! {
    /// The keyword arguments of [`quantize_and_dequantize_v2`].
    QuantizeAndDequantize {
        /// Whether the quantised type is signed, which is the default.
        signed_input: bool = true,
        /// The width of the quantised type; 8 by default.
        num_bits: i64 = 8,
        /// Whether the bounds are used. By default the range is that of the input.
        range_given: bool = false,
        /// `HALF_TO_EVEN`, which is the default, or `HALF_UP`.
        round_mode: String as into = "HALF_TO_EVEN".into(),
        /// Leaves the lowest level of a signed type unused.
        narrow_range: bool = false,
        /// The axis along which each slice has its own range.
        axis: i64 as some = None,
    }
}

/// Rounds to the multiples of the step that makes a range fill a quantised type. No gradient flows outside the bounds.
#[track_caller]
pub fn quantize_and_dequantize_v2(
    input: impl IntoTensor,
    input_min: impl IntoTensor,
    input_max: impl IntoTensor,
    options: impl Into<QuantizeAndDequantize>,
) -> Result<Tensor> {
    let QuantizeAndDequantize { signed_input, num_bits, range_given, round_mode, narrow_range, axis } = options.into();
    let input = input.into_tensor()?;
    let axis = match (axis, input.rank()) {
        (None, _) => -1,
        (Some(axis @ 0..), _) => axis,
        (Some(axis), rank) => ferroflow_core::internal::ops::resolve_axis(axis, rank.unwrap_or(0))? as i64,
    };
    let call = op("QuantizeAndDequantizeV4").input(input).input(input_min).input(input_max);
    let call = call.attr("signed_input", signed_input).attr("num_bits", num_bits).attr("range_given", range_given);
    call.attr("round_mode", round_mode).attr("narrow_range", narrow_range).attr("axis", axis).output()
}
