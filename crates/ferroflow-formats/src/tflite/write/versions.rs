//! The version of a builtin that a call needs. An interpreter that is too old for it then refuses the file, where it
//! might otherwise ignore an option.

use super::{Operator, Tensor};
use crate::DataType::{self, Bool, Complex64, Float16, Float32, Float64, Int8, Int16, Int32, Int64, String, UInt8};

/// The builtins whose second version added int8, and whose later ones add nothing that is written here.
const SECOND_FOR_INT8: &str = "AVERAGE_POOL_2D MAX_POOL_2D CONCATENATION PACK TANH LOGISTIC SOFTMAX LOG_SOFTMAX MEAN SUM \
    REDUCE_MAX REDUCE_MIN MIRROR_PAD RELU RELU6 RSQRT EXP GELU SPACE_TO_DEPTH DEPTH_TO_SPACE SPLIT_V TOPK_V2 \
    SQUARED_DIFFERENCE LESS LESS_EQUAL GREATER GREATER_EQUAL";

struct Call<'a> {
    operator: &'a Operator,
    tensors: &'a [Tensor],
}

impl Call<'_> {
    fn input(&self, index: usize) -> Option<&Tensor> {
        self.tensors.get(*self.operator.inputs.get(index)?)
    }

    fn takes(&self, index: usize, dtype: DataType) -> bool {
        self.input(index).is_some_and(|input| input.dtype == dtype)
    }

    fn takes_or_gives(&self, dtype: DataType) -> bool {
        let first_output = self.operator.outputs.first().and_then(|&output| self.tensors.get(output));
        self.takes(0, dtype) || first_output.is_some_and(|output| output.dtype == dtype)
    }

    fn shape(&self, index: usize) -> &[Option<usize>] {
        self.input(index).and_then(|input| input.shape.as_deref()).unwrap_or_default()
    }

    fn scales(&self, tensor: Option<&usize>) -> &[f32] {
        let quantization = tensor.and_then(|&tensor| self.tensors.get(tensor)?.quantization.as_ref());
        quantization.map_or(&[], |quantization| &quantization.scales)
    }

    fn is_per_channel(&self, index: usize) -> bool {
        self.scales(self.operator.inputs.get(index)).len() > 1
    }

    /// Whether it multiplies floats by int8 weights.
    fn is_hybrid(&self) -> bool {
        self.takes(0, Float32) && self.takes(1, Int8)
    }

    fn broadcasts_over_four_axes(&self) -> bool {
        self.shape(0) != self.shape(1) && self.shape(0).len().max(self.shape(1).len()) > 4
    }

    /// Whether a step of a product of integers is at least a step of the output.
    fn scales_up(&self) -> bool {
        let Operator { inputs, outputs, .. } = self.operator;
        match [inputs.first(), inputs.get(1), outputs.first()].map(|tensor| self.scales(tensor)) {
            [[left], [right], [output]] => left * right / output >= 1.,
            _ => false,
        }
    }
}

pub(super) fn version(operator: &Operator, tensors: &[Tensor]) -> i32 {
    let call = Call { operator, tensors };
    let has = |option| operator.options.is_set(option);
    let is = |dtype| call.takes(0, dtype);
    let rank = call.shape(0).len();
    let is_dilated = ["dilation_w", "dilation_h"].iter().any(|name| operator.options.int(name) > Some(1));
    let is_grouped = matches!((call.shape(0), call.shape(1)), ([.., Some(all)], [.., Some(own)]) if all != own);

    // The first condition that holds decides.
    let versions: &[(bool, i32)] = match operator.name {
        "CONV_2D" => {
            &[(is_grouped, 6), (is(Int8), 3), (call.is_hybrid() && call.is_per_channel(1), 5), (call.is_hybrid(), 2)]
        }
        "DEPTHWISE_CONV_2D" => {
            &[(call.is_hybrid() && call.is_per_channel(1), 6), (call.is_hybrid(), 4), (is(Int8), 3), (is_dilated, 2)]
        }
        "FULLY_CONNECTED" => &[
            (call.is_hybrid() && call.is_per_channel(1), 12),
            (call.is_hybrid() && has("asymmetric_quantize_inputs"), 9),
            (has("keep_num_dims"), 5),
            (is(Int8), 4),
            (call.is_hybrid(), 3),
        ],
        "TRANSPOSE_CONV" => &[(has("activation"), 4), (operator.inputs.len() == 4, 3), (call.takes(1, Int8), 2)],
        "BATCH_MATMUL" => &[(is(Int8), 2), (call.is_hybrid() && has("asymmetric_quantize_inputs"), 4)],
        "ADD" => &[(is(Int64), 4), (is(Int8), 2)],
        "SUB" => &[(is(Int64), 4), (call.broadcasts_over_four_axes(), 3), (is(Int8), 2)],
        "MUL" => &[(is(Complex64), 6), (is(Int64), 5), (call.scales_up(), 3), (is(Int8), 2)],
        "DIV" => &[(call.broadcasts_over_four_axes(), 2)],
        "MAXIMUM" | "MINIMUM" => &[(call.broadcasts_over_four_axes(), 3), (is(Int8), 2)],
        "FLOOR_DIV" => &[(is(Float32), 2)],
        "ABS" => &[(is(Int32), 5), (is(Int8), 2)],
        "SIGN" => &[(is(Int32), 2)],
        "EQUAL" | "NOT_EQUAL" => &[(is(String), 3), (is(Int8), 2)],
        "GATHER" => &[(has("batch_dims"), 5), (is(Int16), 4), (is(Bool), 3), (is(Int8), 2)],
        "GATHER_ND" => &[(is(Bool), 5), (is(Int16), 3), (is(String), 2)],
        "TRANSPOSE" => &[(rank > 5, 6), (is(Int16), 5), (rank > 4, 4), (is(Bool), 3), (is(Int8), 2)],
        "SLICE" => &[(rank > 4, 5), (is(Int16), 4), (is(String), 3), (is(Int8), 2)],
        "STRIDED_SLICE" => &[
            (has("ellipsis_mask") || has("new_axis_mask"), 6),
            (is(String), 5),
            (rank > 4, 4),
            (is(Bool), 3),
            (is(Int8), 2),
        ],
        "SPLIT" => &[(call.takes(1, Int16), 4), (call.takes(1, Int32), 3), (call.takes(1, Int8), 2)],
        "UNPACK" => &[(is(Int8) || is(UInt8), 2), (is(Bool), 3), (is(Int16), 4)],
        "PAD" | "PADV2" => &[(is(Bool), 5), (rank > 4, 4), (is(Int16), 3), (is(Int8), 2)],
        "REVERSE_V2" => &[(is(Int8), 3), (is(Bool), 2)],
        "TILE" => &[(is(Int8), 3), (is(String), 2)],
        "SQUEEZE" => &[(is(String), 2)],
        "RESIZE_BILINEAR" => &[(has("half_pixel_centers"), 3), (is(Int8), 2)],
        "RESIZE_NEAREST_NEIGHBOR" => &[(has("half_pixel_centers") || has("align_corners"), 3), (is(Int8), 2)],
        "SPACE_TO_BATCH_ND" | "BATCH_TO_SPACE_ND" => &[(rank != 4, 3), (is(Int8), 2)],
        "ARG_MAX" | "ARG_MIN" => &[(is(Bool), 3), (is(Int8), 2)],
        "SELECT" => &[(call.shape(1).len() == 5, 3)],
        "FILL" => {
            &[(call.takes(1, Int8) || call.takes(1, Int16), 3), (call.takes(1, Bool) || call.takes(1, String), 2)]
        }
        "RANGE" => &[(is(Int64), 2)],
        "SPARSE_TO_DENSE" => &[(call.takes(2, Int64), 2)],
        "WHERE" => &[(!is(Bool), 2)],
        "DYNAMIC_UPDATE_SLICE" => &[(is(Int16), 4), (call.takes(2, Int64), 2)],
        // Its first version was withdrawn.
        "BROADCAST_TO" => &[(is(Int8) || is(Int16), 3), (true, 2)],
        "CAST" => &[(call.takes_or_gives(Float64) || call.takes_or_gives(Float16), 5), (call.takes_or_gives(Int8), 3)],
        "DEQUANTIZE" => &[(is(Float16), 3), (is(Int8) && call.is_per_channel(0), 5), (is(Int8), 2)],
        name => &[(is(Int8) && SECOND_FOR_INT8.split_whitespace().any(|listed| listed == name), 2)],
    };
    versions.iter().find(|(holds, _)| *holds).map_or(1, |&(_, version)| version)
}
