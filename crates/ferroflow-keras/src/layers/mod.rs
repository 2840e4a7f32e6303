//! The built-in layers, and what it takes to write one. `use ferroflow::keras::layers::*` brings in all of it.
//!
//! Each layer is its own builder: `Conv2D::new(32, 3).padding("same")`. Options have Keras's names and defaults.

mod activation;
pub(crate) mod adaptive_pooling;
mod attention;
mod batch_normalization;
pub(crate) mod convolution;
mod dense;
mod einsum_dense;
mod embedding;
mod fourier_features;
pub(crate) mod geometry;
pub(crate) mod interpolation;
mod locally_connected;
pub(crate) mod lora;
mod merging;
mod noise;
pub(crate) mod normalization;
mod pooling;
pub(crate) mod preprocessing;
mod recurrent;
mod renormalization;
mod rescaling;
mod reshaping;
mod residual;
mod resizing;
pub(crate) mod saved_model;
mod spectral;
mod standardizing;
mod ternary_dense;
mod wrappers;

pub use activation::*;
pub use adaptive_pooling::*;
pub use attention::*;
pub use batch_normalization::BatchNormalization;
pub use convolution::*;
pub use dense::Dense;
pub use einsum_dense::EinsumDense;
pub use embedding::*;
pub use fourier_features::{Directions, RandomFourierFeatures};
pub use geometry::{Axes, DataFormat, Margins, Padding, Sizes};
pub use locally_connected::*;
pub use lora::Lora;
pub use merging::*;
pub use noise::*;
pub use normalization::*;
pub use pooling::*;
pub use preprocessing::{
    audio::*,
    encoding::*,
    images::*,
    lookup::*,
    pipeline::Pipeline,
    vocabulary::{Token, Vocabulary},
};
pub use recurrent::*;
pub use rescaling::*;
pub use reshaping::*;
pub use residual::*;
pub use resizing::*;
pub use saved_model::{Endpoints, TFSMLayer};
pub use spectral::SpectralNormalization;
pub use standardizing::{Normalization, Numbers};
pub use ternary_dense::TernaryDense;
pub use wrappers::*;

use crate::utils::FeatureSpace;

pub use crate::{BuildContext, Call, CallContext, Input, Layer, Shared};

/// The first item of a [`Sequential`](crate::Sequential) model, which is its [`Input`].
pub type InputLayer = crate::Input;

crate::config::family! {
    Layer "layer" in "keras.layers":
    Activation, ELU, LeakyReLU, PReLU, ReLU, Softmax,
    AdditiveAttention, Attention, GroupedQueryAttention, MultiHeadAttention,
    Conv1D, Conv2D, Conv3D, Conv1DTranspose, Conv2DTranspose, Conv3DTranspose,
    DepthwiseConv1D, DepthwiseConv2D, SeparableConv1D, SeparableConv2D,
    Dense, EinsumDense, Embedding, Masking,
    Add, Average, Concatenate, Dot, Maximum, Minimum, Multiply, Subtract,
    AlphaDropout, Dropout, GaussianDropout, GaussianNoise, SpatialDropout1D, SpatialDropout2D, SpatialDropout3D,
    BatchNormalization, GroupNormalization, LayerNormalization, Normalization, RMSNormalization, Rescaling,
    UnitNormalization,
    AveragePooling1D, AveragePooling2D, AveragePooling3D, MaxPooling1D, MaxPooling2D, MaxPooling3D,
    GlobalAveragePooling1D, GlobalAveragePooling2D, GlobalAveragePooling3D,
    GlobalMaxPooling1D, GlobalMaxPooling2D, GlobalMaxPooling3D,
    Bidirectional, GRU, GRUCell, LSTM, LSTMCell, RNN, SimpleRNN, SimpleRNNCell, StackedRNNCells,
    Flatten, Identity, Permute, RepeatVector, Reshape,
    Cropping1D, Cropping2D, Cropping3D, UpSampling1D, UpSampling2D, UpSampling3D,
    ZeroPadding1D, ZeroPadding2D, ZeroPadding3D,
    CategoryEncoding, Discretization, Hashing, IntegerLookup, StringLookup, TextVectorization, CenterCrop, Resizing,
    RandomBrightness, RandomContrast, RandomCrop, RandomFlip, RandomRotation, RandomTranslation, RandomZoom,
    AugMix, AutoContrast, ContrastLimitedAdaptiveHistogramEqualization, CutMix, Equalization, MaxNumBoundingBoxes,
    MixUp, Mosaic, RandAugment, RandomColorDegeneration, RandomColorJitter, RandomElasticTransform, RandomErasing,
    RandomGaussianBlur, RandomGrayscale, RandomHeight, RandomHue, RandomInvert, RandomPerspective, RandomPosterization,
    RandomSaturation, RandomSharpness, RandomShear, RandomWidth, Solarization,
    FeatureSpace, HashedCrossing, MelSpectrogram, Pipeline, STFTSpectrogram,
    AdaptiveAveragePooling1D, AdaptiveAveragePooling2D, AdaptiveAveragePooling3D,
    AdaptiveMaxPooling1D, AdaptiveMaxPooling2D, AdaptiveMaxPooling3D,
    ConvLSTM1D, ConvLSTM2D, ConvLSTM3D, LocallyConnected1D, LocallyConnected2D,
    ActivityRegularization, RandomFourierFeatures, ReversibleEmbedding, SpectralNormalization, TernaryDense,
    CustomScaleLayer, LayerScale, StochasticDepth, Lambda, TFSMLayer, TimeDistributed;
    "TFDConcat" = Concatenate, "TFDIdentity" = Identity,
    "BatchNormalizationV1" = BatchNormalization, "BatchNormalizationV2" = BatchNormalization,
    "SyncBatchNormalization" = BatchNormalization, "GroupQueryAttention" = GroupedQueryAttention,
}

/// What the files of layers have in common.
mod prelude {
    pub(super) use super::geometry::*;
    pub(super) use super::{aliases, loses_masks_with, passes_masks};
    pub(super) use crate::activations::AnyActivation;
    pub(super) use crate::constraints::AnyConstraint;
    pub(super) use crate::dialect::Quirk;
    pub(super) use crate::engine::notes::{mask_of, rows_of, with_mask};
    pub(super) use crate::engine::{DtypeRule, RaggedRule, built, dtype_rule, precision, ragged_rule};
    pub(super) use crate::initializers::AnyInitializer;
    pub(super) use crate::prelude::*;
    pub(super) use crate::regularizers::AnyRegularizer;
    pub(super) use crate::{AnyLayer, BuildContext, CallContext, Layer, Weight};
}

/// Names a layer for each count of spatial axes: `Conv2D` for `Conv<2>`.
macro_rules! aliases {
    ($($layer:ident: $($alias:ident $rank:literal),*;)*) => {$($(
        #[doc = concat!("[`", stringify!($layer), "`] in ", $rank, "D.")]
        pub type $alias = $layer<$rank>;
    )*)*};
}

macro_rules! passes_masks {
    () => {
        fn supports_masking(&self) -> bool {
            true
        }
    };
}

macro_rules! loses_masks_with {
    ($quirk:ident) => {
        fn loses_masks_with(&self) -> Option<Quirk> {
            Some(Quirk::$quirk)
        }
    };
}

use {aliases, loses_masks_with, passes_masks};
