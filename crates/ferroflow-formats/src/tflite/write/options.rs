//! The options of builtins, and where the schema puts each.

/// The value of one option, in the schema's type for it.
#[derive(Clone, Debug, PartialEq)]
pub enum Field {
    /// A boolean.
    Flag(bool),
    /// A case of an enum.
    Case(i8),
    /// A 32-bit integer.
    Int(i32),
    /// A 64-bit integer.
    Long(i64),
    /// A float.
    Float(f32),
    /// A vector of 32-bit integers.
    Ints(Vec<i32>),
    /// A vector of floats.
    Floats(Vec<f32>),
    /// A string.
    Text(String),
}

/// An operator's options by name.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Options(pub(super) Vec<(&'static str, Field)>);

impl Options {
    /// The options with one more, or with a new value for one.
    #[must_use]
    pub fn with(mut self, name: &'static str, value: Field) -> Self {
        self.0.retain(|(given, _)| *given != name);
        self.0.push((name, value));
        self
    }

    /// An option, if it is given.
    pub fn get(&self, name: &str) -> Option<&Field> {
        self.0.iter().find(|(given, _)| *given == name).map(|(_, value)| value)
    }

    /// An option that is a number, a case or a flag, if it is given.
    pub fn int(&self, name: &str) -> Option<i32> {
        match *self.get(name)? {
            Field::Flag(flag) => Some(flag.into()),
            Field::Case(case) => Some(case.into()),
            Field::Int(int) => Some(int),
            _ => None,
        }
    }

    /// Whether such an option is given, and is not zero.
    pub fn is_set(&self, name: &str) -> bool {
        self.int(name).is_some_and(|value| value != 0)
    }
}

/// A table of options: its case in the schema's union, and its fields in order.
pub(super) struct Layout {
    pub case: u8,
    pub fields: &'static str,
}

/// The table that a builtin takes. Interpreters do not look for the tables that have no fields.
pub(super) fn layout(builtin: &str) -> Option<Layout> {
    let (case, fields) = match builtin {
        "CONV_2D" => (1, "padding stride_w stride_h activation dilation_w dilation_h"),
        "DEPTHWISE_CONV_2D" => (2, "padding stride_w stride_h depth_multiplier activation dilation_w dilation_h"),
        "AVERAGE_POOL_2D" | "MAX_POOL_2D" => (5, "padding stride_w stride_h filter_w filter_h activation"),
        "FULLY_CONNECTED" => (8, "activation weights_format keep_num_dims asymmetric_quantize_inputs"),
        "SOFTMAX" => (9, "beta"),
        "CONCATENATION" => (10, "axis activation"),
        "ADD" => (11, "activation"),
        "LOCAL_RESPONSE_NORMALIZATION" => (13, "radius bias alpha beta"),
        "RESIZE_BILINEAR" => (15, "new_height new_width align_corners half_pixel_centers"),
        "SPACE_TO_DEPTH" => (19, "block_size"),
        "MUL" => (21, "activation"),
        "GATHER" => (23, "axis batch_dims"),
        "MEAN" | "SUM" | "REDUCE_PROD" | "REDUCE_MAX" | "REDUCE_MIN" | "REDUCE_ANY" | "REDUCE_ALL" => (27, "keep_dims"),
        "SUB" => (28, "activation"),
        "DIV" => (29, "activation"),
        "SQUEEZE" => (30, "squeeze_dims"),
        "STRIDED_SLICE" => (32, "begin_mask end_mask ellipsis_mask new_axis_mask shrink_axis_mask"),
        "SPLIT" => (35, "num_splits"),
        "ARG_MAX" => (40, "output_type"),
        "TRANSPOSE_CONV" => (49, "padding stride_w stride_h activation"),
        "SPARSE_TO_DENSE" => (50, "validate_indices"),
        "SHAPE" => (55, "out_type"),
        "ARG_MIN" => (57, "output_type"),
        "FAKE_QUANT" => (58, "min max num_bits narrow_range"),
        "PACK" => (59, "values_count axis"),
        "ONE_HOT" => (61, "axis"),
        "UNPACK" => (64, "num axis"),
        "RESIZE_NEAREST_NEIGHBOR" => (74, "align_corners half_pixel_centers"),
        "LEAKY_RELU" => (75, "alpha"),
        "MIRROR_PAD" => (77, "mode"),
        "SPLIT_V" => (79, "num_splits"),
        "UNIQUE" => (80, "idx_out_type"),
        "REVERSE_SEQUENCE" => (87, "seq_dim batch_dim"),
        "IF" => (92, "then_subgraph else_subgraph"),
        "WHILE" => (93, "cond_subgraph body_subgraph"),
        "DEPTH_TO_SPACE" => (94, "block_size"),
        "BATCH_MATMUL" => (101, "adj_x adj_y asymmetric_quantize_inputs"),
        "CUMSUM" => (102, "exclusive reverse"),
        "CALL_ONCE" => (103, "init_subgraph"),
        "CONV_3D" | "CONV_3D_TRANSPOSE" => {
            (106, "padding stride_d stride_w stride_h activation dilation_d dilation_w dilation_h")
        }
        "HASHTABLE" => (107, "table_id key_dtype value_dtype"),
        "VAR_HANDLE" => (111, "container shared_name"),
        "RANDOM_UNIFORM" | "RANDOM_STANDARD_NORMAL" | "MULTINOMIAL" => (114, "seed seed2"),
        "BUCKETIZE" => (115, "boundaries"),
        "GELU" => (116, "approximate"),
        _ => return None,
    };
    Some(Layout { case, fields })
}
