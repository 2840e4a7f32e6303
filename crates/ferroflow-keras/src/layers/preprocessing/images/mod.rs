//! Layers that resize and augment images.
//!
//! Each takes images alone, or named inputs: `images`, and any of `labels`, `segmentation_masks` and `bounding_boxes`,
//! which it keeps in step with them. The random ones work unless they are told that they are not training, as `predict`
//! and `evaluate` do.

mod boxes;
mod colours;
pub(crate) mod distorting;
mod draws;
mod filters;
mod histograms;
mod mixing;
mod policies;
mod ranges;
mod sample;
pub(crate) mod sizing;
mod warping;

pub use boxes::{BoundingBoxFormat, MaxNumBoundingBoxes};
pub use colours::*;
pub use distorting::{RandomElasticTransform, RandomPerspective};
pub use filters::{RandomGaussianBlur, RandomSharpness};
pub use histograms::{AutoContrast, ContrastLimitedAdaptiveHistogramEqualization, Equalization};
pub use mixing::{CutMix, MixUp, Mosaic, RandomErasing};
pub use policies::{AugMix, RandAugment, RandomColorJitter};
pub use ranges::ValueRange;
pub use sizing::{CenterCrop, RandomCrop, RandomHeight, RandomWidth, Resizing};
pub use warping::{FillMode, FlipMode, RandomFlip, RandomRotation, RandomShear, RandomTranslation, RandomZoom};

/// What the files of image layers have in common.
mod prelude {
    pub(super) use super::boxes::BoundingBoxFormat;
    pub(super) use super::draws::Draws;
    pub(super) use super::ranges::{ValueRange, bounds, shares};
    pub(super) use super::sample::{Sample, per_image};
    pub(super) use super::{Augmentation, augmentations, image_layers};
    pub(super) use crate::layers::Numbers;
    pub(super) use crate::layers::prelude::*;
}

use prelude::*;

/// What a layer does to images in training.
trait Augmentation {
    fn augment(&self, sample: Sample, draws: &Draws) -> Result<Sample>;

    /// What it does outside of training.
    fn idle(&self, sample: Sample, context: &CallContext) -> Result<Sample> {
        let _ = context;
        Ok(sample)
    }

    fn run(&self, sample: Sample, seed: Option<u64>, context: &CallContext) -> Result<Sample> {
        let is_idle = context.scope.training == Some(false);
        if is_idle { self.idle(sample, context) } else { self.augment(sample, &Draws::new(seed)) }
    }
}

/// [`configurable!`], with the options of all image layers added.
macro_rules! image_layers {
    ($($(#[$doc:meta])* $name:ident {
        new $arguments:tt options { $($options:tt)* } $(harmless $harmless:tt)?
    })*) => {$(
        configurable! {
            $(#[$doc])*
            $name {
                new $arguments
                options {
                    $($options)*
                    /// Where the channels are; last by default.
                    data_format: DataFormat as into = DataFormat::ChannelsLast,
                    /// How the inputs' bounding boxes are written, if they have any.
                    bounding_box_format: BoundingBoxFormat as some_into = None,
                }
                $(harmless $harmless)?
            }
        }

        impl $name {
            fn on_sample(&self, inputs: &Tensors, work: impl FnOnce(Sample) -> Result<Sample>) -> Result<Tensors> {
                Sample::around(inputs, &self.data_format, self.bounding_box_format.as_ref(), work)
            }
        }
    )*};
}

/// Declares layers, each with its dtype rule, that have a seed and implement [`Augmentation`].
macro_rules! augmentations {
    ($($(#[$doc:meta])* $name:ident: $rule:ident { new $arguments:tt options { $($options:tt)* } })*) => {$(
        image_layers! {
            $(#[$doc])*
            $name {
                new $arguments
                options {
                    $($options)*
                    /// Seeds the randomness, together with the global seed.
                    seed: u64 as some = None,
                }
            }
        }

        impl Layer for $name {
            configured!();
            dtype_rule!($rule);

            fn call(&self, inputs: &Tensors, context: &CallContext) -> Result<Tensors> {
                self.on_sample(inputs, |sample| self.run(sample, self.seed, context))
            }
        }
    )*};
}

use {augmentations, image_layers};
