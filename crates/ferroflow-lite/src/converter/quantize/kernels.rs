//! The builtins that have int8 kernels, and what each asks of its tensors' grids.

use super::grid::Grid;
use crate::converter::graph::Weighted;

#[derive(Clone, Copy)]
pub(super) enum Kernel {
    /// Symmetric weights with a scale for each channel, and an int32 bias.
    Weighted(Weighted),
    /// Each tensor has a grid of its own.
    Free,
    /// The output has this grid, whatever its values.
    Fixed(Grid),
    /// It picks or averages the elements of one input, and its outputs keep that one's grid.
    Moving,
    /// Its inputs must be on the output's grid.
    Joining,
    /// It gives sizes or positions, which are as well told from the integers.
    Inspecting,
}

impl Kernel {
    /// LiteRT has kernels for a few more, such as `LOG` and `DIV`, but 256 steps say too little about values near zero.
    pub(super) fn of(builtin: &str) -> Option<Self> {
        Some(match builtin {
            "CONV_2D" | "DEPTHWISE_CONV_2D" | "TRANSPOSE_CONV" | "FULLY_CONNECTED" => {
                Self::Weighted(Weighted::of(builtin)?)
            }
            "ADD" | "SUB" | "MUL" | "SQUARED_DIFFERENCE" | "BATCH_MATMUL" | "MEAN" | "SUM" | "ABS" | "EXP"
            | "RSQRT" | "RELU" | "RELU6" | "RELU_0_TO_1" | "RELU_N1_TO_1" | "LEAKY_RELU" | "PRELU" | "ELU" | "GELU"
            | "HARD_SWISH" => Self::Free,
            "LOGISTIC" | "SOFTMAX" => Self::Fixed(Grid { scale: 1. / 256., zero_point: -128 }),
            "TANH" => Self::Fixed(Grid { scale: 1. / 128., zero_point: 0 }),
            "LOG_SOFTMAX" => Self::Fixed(Grid { scale: 16. / 256., zero_point: 127 }),
            "RESHAPE"
            | "SQUEEZE"
            | "EXPAND_DIMS"
            | "TRANSPOSE"
            | "SLICE"
            | "STRIDED_SLICE"
            | "GATHER"
            | "GATHER_ND"
            | "SPLIT"
            | "SPLIT_V"
            | "UNPACK"
            | "PAD"
            | "MIRROR_PAD"
            | "TILE"
            | "BROADCAST_TO"
            | "REVERSE_V2"
            | "SPACE_TO_DEPTH"
            | "DEPTH_TO_SPACE"
            | "SPACE_TO_BATCH_ND"
            | "BATCH_TO_SPACE_ND"
            | "MAX_POOL_2D"
            | "AVERAGE_POOL_2D"
            | "RESIZE_BILINEAR"
            | "RESIZE_NEAREST_NEIGHBOR"
            | "REDUCE_MAX"
            | "REDUCE_MIN"
            | "TOPK_V2" => Self::Moving,
            "CONCATENATION" | "PACK" | "PADV2" | "MAXIMUM" | "MINIMUM" => Self::Joining,
            "SHAPE" | "ARG_MAX" | "ARG_MIN" => Self::Inspecting,
            _ => return None,
        })
    }
}
