//! The versions of VHLO's ops that are understood, and the attributes that each stores.

use std::rc::Rc;

use ferroflow_core::Result;

use super::cursor::damaged;

const CONVOLUTION: &str = "batch_group_count feature_group_count input_batch_dimension input_feature_dimension \
    input_spatial_dimensions kernel_input_feature_dimension kernel_output_feature_dimension kernel_spatial_dimensions \
    lhs_dilation output_batch_dimension output_feature_dimension output_spatial_dimensions";

/// The names of an op's attributes, which the file stores in this order and without their names.
fn declared_attributes(op: &str) -> Option<&'static [&'static str]> {
    Some(match op {
        "batch_norm_inference_v1" => &["epsilon feature_index"],
        "broadcast_in_dim_v1" | "dynamic_broadcast_in_dim_v1" => &["broadcast_dimensions"],
        "call_v1" => &["callee"],
        "cholesky_v1" => &["lower"],
        "compare_v1" => &["compare_type comparison_direction"],
        "composite_v1" | "composite_v2" => &["composite_attributes decomposition name"],
        "concatenate_v1" | "get_dimension_size_v1" | "sort_v1" => &["dimension"],
        "constant_v1" => &["value"],
        "convolution_v1" | "dynamic_conv_v1" => {
            &[CONVOLUTION, "padding precision_config rhs_dilation window_reversal window_strides"]
        }
        "dynamic_conv_v2" => &[CONVOLUTION, "precision_config rhs_dilation window_reversal window_strides"],
        "custom_call_v1" => &["api_version backend_config call_target_name called_computations"],
        "dot_general_v1" => &[
            "lhs_batching_dimensions lhs_contracting_dimensions precision_config",
            "rhs_batching_dimensions rhs_contracting_dimensions",
        ],
        "dot_general_v2" => &[
            "accumulation_type allow_imprecise_accumulation lhs_batching_dimensions lhs_component_count",
            "lhs_contracting_dimensions lhs_precision_type num_primitive_operations precision_config",
            "rhs_batching_dimensions rhs_component_count rhs_contracting_dimensions",
        ],
        "dynamic_gather_v1" => {
            &["collapsed_slice_dims index_vector_dim indices_are_sorted offset_dims start_index_map"]
        }
        "dynamic_gather_v2" => &[
            "collapsed_slice_dims index_vector_dim indices_are_sorted offset_dims operand_batching_dims",
            "start_index_map start_indices_batching_dims",
        ],
        "dynamic_iota_v1" | "iota_v1" => &["iota_dimension"],
        "dynamic_slice_v1" => &["slice_sizes"],
        "fft_v1" => &["fft_length fft_type"],
        "func_v1" => &["arg_attrs function_type res_attrs sym_name"],
        "gather_v1" => {
            &["collapsed_slice_dims index_vector_dim indices_are_sorted offset_dims slice_sizes start_index_map"]
        }
        "gather_v2" => &[
            "collapsed_slice_dims index_vector_dim indices_are_sorted offset_dims operand_batching_dims slice_sizes",
            "start_index_map start_indices_batching_dims",
        ],
        "pad_v1" => &["edge_padding_high edge_padding_low interior_padding"],
        "reduce_v1" | "reverse_v1" => &["dimensions"],
        "reduce_precision_v1" => &["exponent_bits mantissa_bits"],
        "reduce_window_v1" => &["base_dilations padding window_dilations window_dimensions window_strides"],
        "scatter_v1" => &[
            "index_vector_dim indices_are_sorted inserted_window_dims scatter_dims_to_operand_dims unique_indices",
            "update_window_dims",
        ],
        "scatter_v2" => &[
            "index_vector_dim indices_are_sorted input_batching_dims inserted_window_dims",
            "scatter_dims_to_operand_dims scatter_indices_batching_dims unique_indices update_window_dims",
        ],
        "slice_v1" => &["limit_indices start_indices strides"],
        "transpose_v1" => &["permutation"],
        "triangular_solve_v1" => &["left_side lower transpose_a unit_diagonal"],
        // These only add a wish for how exact the result is to be.
        "cbrt_v2"
        | "cosine_v2"
        | "exponential_v2"
        | "exponential_minus_one_v2"
        | "log_v2"
        | "log_plus_one_v2"
        | "logistic_v2"
        | "rsqrt_v2"
        | "sine_v2"
        | "sqrt_v2"
        | "tan_v2"
        | "tanh_v2" => &[],
        _ if op.ends_with("_v1") => &[],
        _ => return None,
    })
}

/// A kind of op that a file uses.
pub(super) struct OpName {
    /// See [`Operation::name`](crate::module::Operation::name).
    pub name: Rc<str>,
    /// As many of its stored attributes as are needed, from the first on.
    pub attributes: Vec<Rc<str>>,
}

impl OpName {
    pub fn new(dialect: &str, op: &str) -> Result<Self> {
        const LONGEST: usize = 200;
        if dialect.len() + op.len() > LONGEST {
            return Err(damaged("an op's name is too long"));
        }
        let known = declared_attributes(op).zip(op.rsplit_once("_v")).filter(|_| dialect == "vhlo");
        let Some((attributes, (name, _version))) = known else {
            return Ok(Self { name: format!("{dialect}.{op}").into(), attributes: Vec::new() });
        };
        let attributes = attributes.iter().flat_map(|names| names.split_whitespace()).map(Rc::from).collect();
        Ok(Self { name: name.into(), attributes })
    }
}
