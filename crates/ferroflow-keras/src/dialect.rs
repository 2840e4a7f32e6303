//! Which Keras a layer or optimizer follows, and every way in which the versions differ.
//!
//! What comes from a file keeps the version that saved it, and so computes and trains as it did there. Code never
//! compares versions. It asks whether a dialect [has](Dialect::has) a [`Quirk`], and the table here answers.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use crate::prelude::*;

/// A major and a minor version.
type Version = (u32, u32);

/// The first version that was TensorFlow's own. Those before it are the Keras of several back ends.
const TF_KERAS: Version = (2, 4);
const KERAS_2: Version = (2, 0);
const KERAS_3: Version = (3, 0);
/// The version that files written here claim.
const CURRENT: Version = (3, 16);
const FUTURE: Version = (4, 0);

/// The Keras whose meaning counts. By default that is the current one, except where it contradicts its documentation.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Dialect {
    /// `None` for what is built here.
    version: Option<Version>,
    /// The quirks with effects up to this one are those of [`CURRENT`] instead.
    overruled: Option<Effect>,
}

/// What a quirk changes.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(crate) enum Effect {
    /// The dtype of the same values, which a later layer may notice.
    Dtypes,
    Predictions,
    Other,
}

/// Who has a quirk, and what it touches.
struct Reach {
    versions: &'static [Range<Version>],
    is_built_here: bool,
    effect: Effect,
}

/// Declares the quirks by what they change. `here` marks those that models built here have too.
macro_rules! quirks {
    (@here) => { false };
    (@here here) => { true };
    ($($effect:ident { $($(#[$doc:meta])* $name:ident: $versions:tt $($here:ident)?,)* })*) => {
        /// Something that only some versions of Keras do.
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub enum Quirk {
            $($($(#[$doc])* $name,)*)*
        }

        impl Quirk {
            #[allow(clippy::single_range_in_vec_init, reason = "these are lists of ranges")]
            fn reach(self) -> Reach {
                match self {
                    $($(Self::$name => Reach {
                        versions: &$versions,
                        is_built_here: quirks!(@here $($here)?),
                        effect: Effect::$effect,
                    },)*)*
                }
            }
        }
    };
}

quirks! {
    Predictions {
        /// Merging layers mask a step that any input masks.
        MergingIntersectsMasks: [KERAS_2..KERAS_3],
        /// Merging layers pass no mask on.
        MergingLosesMasks: [KERAS_3..(3, 4)],
        /// `Multiply`, `Maximum` and `Minimum` leave out masked values.
        MergingSkipsMaskedValues: [(3, 4)..FUTURE] here,
        /// `MultiHeadAttention` takes the masks off the tensors that it is given, for later layers too.
        AttentionStripsMasks: [(3, 8)..FUTURE],
        /// `Attention` gives masked steps a weight of zero, even where all are masked.
        AttentionZeroesMaskedWeights: [(3, 16)..FUTURE] here,
        /// `Softmax` does the same, and so does `MultiHeadAttention` where it uses that layer.
        SoftmaxZeroesMaskedWeights: [(3, 10)..FUTURE] here,
        /// `MultiHeadAttention` goes without its `Softmax` layer where it can.
        FastAttention: [(3, 7)..FUTURE] here,
        /// Negative `attention_axes` count from the end of the projected tensors, which have an axis of heads more.
        AttentionAxesCountHeads: [KERAS_2..(3, 12)],
        /// `Softmax` takes no mask.
        SoftmaxIgnoresMasks: [KERAS_2..TF_KERAS],
        /// `Softmax` lines up even a sequence's mask with the last axes, rather than with the first.
        SoftmaxBroadcastsMasks: [KERAS_2..FUTURE],
        /// A recurrent layer that is given states heeds only a mask that is an argument.
        StatesHideMasks: [KERAS_3..FUTURE],
        /// Recurrent layers and `TimeDistributed` pass no mask on.
        RecurrenceLosesMasks: [(3, 16)..FUTURE],
        /// `TimeDistributed` passes on the mask that its layer makes.
        TimeDistributedPassesInnerMasks: [KERAS_2..KERAS_3],
        /// `Rescaling`, `Normalization` and `Identity` pass no mask on.
        ScalingLosesMasks: [KERAS_2..KERAS_3],
        /// `GroupNormalization` leaves masked entries out of its statistics.
        GroupNormHeedsMasks: [(2, 14)..KERAS_3],
        /// Resized integers are cut back to integers.
        TruncatesResizedIntegers: [KERAS_3..(3, 6)],
        /// Resized integers are rounded back to integers.
        RoundsResizedIntegers: [(3, 6)..FUTURE] here,
        /// `LayerNormalization` of integers gives whole numbers.
        LayerNormTruncatesIntegers: [KERAS_3..(3, 6), (3, 11)..FUTURE] here,
        /// `GroupNormalization` of integers gives whole numbers.
        GroupNormTruncatesIntegers: [(3, 7)..FUTURE] here,
        /// `RMSNormalization` of integers gives integers.
        RmsNormKeepsIntegers: [(3, 11)..FUTURE] here,
        /// `SpectralNormalization` of integers gives integers.
        SpectralNormKeepsIntegers: [KERAS_3..FUTURE],
        /// `RandomCrop` does not crop outside of training. That is not imitated, but counts in what Keras would compute.
        RandomCropIdles: [(3, 8)..FUTURE],
        /// Outside of training, most layers that change colours hand integers on as they are.
        IdleRecolouringKeepsIntegers: [(3, 6)..FUTURE],
        /// Global average pooling of integers gives integers.
        AveragesStayIntegers: [KERAS_2..KERAS_3],
        /// Ops between layers have TensorFlow's dtypes, and not NumPy's.
        OpsKeepDtypes: [KERAS_2..KERAS_3],
        /// `1 // 0.1` is 9, as in NumPy, and not 10.
        ExactFloorDivision: [(3, 16)..FUTURE] here,
    }

    Dtypes {
        /// Lookups encode as floats, and `Discretization` numbers its bins in `int64`.
        EncodesAsFloats: [KERAS_2..KERAS_3],
    }

    // These touch training, files, or at most the last digits of a prediction.
    Other {
        /// A vector is scaled to length 1 only if its norm is above 1e-6.
        CoarseUnitNorm: [KERAS_2..(3, 6)],
        /// `Softmax` lowers masked scores instead of replacing them, so a row that is all masked has a gradient.
        SoftmaxLowersMaskedScores: [KERAS_2..(3, 13)],
        /// `Attention` does the same.
        AttentionLowersMaskedScores: [KERAS_2..(3, 16)],
        /// The mean of 64-bit integers, and any other fraction of them, is a `float64`.
        WideIntegersGiveFloat64: [(3, 16)..FUTURE] here,
        /// A model's `training` overrides that of a call inside it.
        ModelOverridesTraining: [KERAS_3..(3, 16)],
        /// `TimeDistributed` takes all steps as one batch, which a batch norm inside it notices.
        TimeDistributedFoldsSteps: [KERAS_2..KERAS_3],
        /// Batch norm counts masked entries too.
        BatchNormIgnoresMasks: [KERAS_2..(2, 12)],
        /// On images and volumes, batch norm ignores masks and keeps the unbiased variance.
        FusesBatchNorm: [TF_KERAS..KERAS_3],
        /// Batch norm keeps the unbiased variance on any rank.
        UnbiasedMovingVariance: [(2, 1)..TF_KERAS],
        /// A frozen batch norm still uses the batch's statistics in training.
        FrozenBatchNormUsesBatch: [KERAS_2..TF_KERAS],
        /// Nothing inside a frozen model trains, whatever its layers' flags say.
        FreezesWholeModels: [KERAS_2..KERAS_3],
        /// The penalties of frozen weights count in the loss.
        PenalizesFrozenWeights: [KERAS_2..KERAS_3],
        /// An activity penalty is not divided by the batch size.
        SumsActivityPenalties: [KERAS_2..TF_KERAS, KERAS_3..(3, 14)],
        /// Masked steps count as zeros in the mean of a loss.
        MaskedStepsDiluteLoss: [(2, 3)..(2, 10)],
        /// Samples of weight zero do not count in the mean of a loss.
        ZeroWeightsDoNotDiluteLoss: [KERAS_2..(2, 3)],
        /// The categorical focal loss takes the softmax of the logits even behind a sigmoid.
        FocalLossFindsLogits: [KERAS_2..KERAS_3],
        /// In an output's own logged loss, a short batch counts as one sample.
        ShortBatchCountsOnce: [KERAS_3..FUTURE] here,
        /// The adjusted `R2Score` counts each output of a sample as a sample.
        R2CountsValues: [KERAS_2..(3, 16)],
        /// `"accuracy"` is binary wherever the loss is.
        AccuracyFollowsLoss: [KERAS_2..TF_KERAS],
        /// The repeated rows of a sparse gradient are summed before they are squared.
        SumsRepeatedRowsFirst: [KERAS_2..KERAS_3],
        /// Some rules leave the rows alone that a sparse gradient lacks, momentum and all.
        UpdatesOnlyGivenRows: [TF_KERAS..(2, 11)],
        /// Adagrad, and RMSprop without momentum, add epsilon to the root rather than under it.
        EpsilonOutsideRoot: [KERAS_2..(2, 11)],
        /// Nadam's momentum warms up 250 times more slowly.
        SlowNadamWarmUp: [KERAS_2..(2, 11)],
        /// `clipnorm` limits the norm of all gradients together, and Adagrad starts from zero.
        StandaloneOptimizers: [KERAS_2..TF_KERAS],
        /// The first step does not replace the moving average of the weights.
        AverageKeepsFirstWeights: [KERAS_2..KERAS_3],
        /// The weights of `LayerNormalization` have their sizes in the order in which its axes were given.
        LayerNormKeepsAxisOrder: [KERAS_2..KERAS_3],
        /// A file lists an optimizer's step count and slots, and not its learning rate.
        StateLacksLearningRate: [KERAS_2..KERAS_3],
        /// A file lists one slot of all weights after another.
        StateGoesSlotBySlot: [KERAS_2..(2, 11)],
        /// A file lists Nadam's product of momenta before the slots.
        SharedSlotsComeFirst: [KERAS_3..(3, 10)],
        /// A file does not say whose a loss function is.
        FunctionsLackModules: [KERAS_2..(3, 16)],
        /// Configs have Keras 2's form.
        WritesKeras2Configs: [KERAS_2..KERAS_3],
    }
}

impl Dialect {
    pub(crate) const CURRENT: Self = Self::of(CURRENT);
    pub(crate) const LAST_KERAS_2: Self = Self::of((2, 21));

    pub(crate) const fn of(version: Version) -> Self {
        Self { version: Some(version), overruled: None }
    }

    pub(crate) fn has(self, quirk: Quirk) -> bool {
        let Reach { versions, is_built_here, effect } = quirk.reach();
        match if Some(effect) <= self.overruled { Some(CURRENT) } else { self.version } {
            Some(version) => versions.iter().any(|range| range.contains(&version)),
            None => is_built_here,
        }
    }

    pub(crate) fn is_built_here(self) -> bool {
        self.version.is_none()
    }

    /// This dialect with some of the current Keras's quirks, as that would apply them to a layer that it loads.
    pub(crate) fn overruled(self, overruled: Option<Effect>) -> Self {
        Self { overruled, ..self }
    }

    /// Keras 2 had two families of optimizers side by side. Each counts as of a version where it was the default.
    pub(crate) fn of_keras2_optimizer(self, is_legacy: bool) -> Self {
        let version = self.version.unwrap_or(CURRENT);
        Self::of(if is_legacy { version.min((2, 10)) } else { version.max((2, 11)) })
    }
}

/// Reads a file's `keras_version`.
impl FromStr for Dialect {
    type Err = tf::Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut numbers = text.split('.').map(|number| number.parse::<u32>().ok());
        let version = match (numbers.next().flatten(), numbers.next().flatten()) {
            // TensorFlow's Keras used to borrow the other's numbers.
            (Some(2), _) if text.ends_with("-tf") => TF_KERAS,
            (Some(major @ (2 | 3)), Some(minor)) => (major, minor),
            _ => return Err(error!(Unimplemented, "files of Keras {text} are not supported")),
        };
        Ok(Self::of(version))
    }
}

impl fmt::Display for Dialect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (major, minor) = self.version.unwrap_or(CURRENT);
        write!(f, "{major}.{minor}")
    }
}

tf::plain_data!(Dialect);
