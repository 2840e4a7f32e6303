//! Layers that augment images by choosing among the others, or by chaining them.

use super::prelude::*;
use super::{
    AutoContrast, Equalization, RandomBrightness, RandomColorDegeneration, RandomContrast, RandomHue,
    RandomPosterization, RandomRotation, RandomSaturation, RandomSharpness, RandomShear, RandomTranslation,
    Solarization,
};

/// Each choice puts all augmentations into the traced graph.
const MAX_CHOICES: usize = 256;

augmentations! {
    /// Changes the brightness, contrast, saturation and hue in turn, each if it has a factor.
    RandomColorJitter: Recoloured {
        new()
        options {
            /// The range of the pixels; 0 to 255 by default.
            value_range: ValueRange as into = ValueRange::bytes(),
            /// As for [`RandomBrightness`].
            brightness_factor: Numbers as some_into = None,
            /// As for [`RandomContrast`].
            contrast_factor: Numbers as some_into = None,
            /// As for [`RandomSaturation`].
            saturation_factor: Numbers as some_into = None,
            /// As for [`RandomHue`].
            hue_factor: Numbers as some_into = None,
        }
    }

    /// Applies a few of eleven augmentations, which are chosen anew for each batch.
    ///
    /// ```
    /// use ferroflow::{self as tf, keras::layers::*};
    ///
    /// let (images, augment) = (tf::ones([2, 8, 8, 3], ())?, RandAugment::new().num_ops(3).shared());
    /// assert_eq!(augment.apply(&images)?.shape()?, [2, 8, 8, 3]);
    /// let unchanged = augment.apply_with(&images, Call::new().training(false))?;
    /// assert_eq!(unchanged[0].to_vec::<f32>()?, images.to_vec::<f32>()?);
    /// # tf::Result::<()>::Ok(())
    /// ```
    RandAugment: Pixels {
        new()
        options {
            /// The range of the pixels; 0 to 255 by default.
            value_range: ValueRange as into = ValueRange::bytes(),
            /// How many are applied; 2 by default.
            num_ops: usize = 2,
            /// Their strength: between a pair, or up to a number, which is 0.5 by default.
            factor: Numbers as into = 0.5.into(),
            /// `"bilinear"`, the default, or `"nearest"`.
            interpolation: String as into = "bilinear".into(),
        }
    }

    /// Blends images with the results of several random chains of augmentations. Bounding boxes stay where they are.
    AugMix: Pixels {
        new()
        options {
            /// The range of the pixels; 0 to 255 by default.
            value_range: ValueRange as into = ValueRange::bytes(),
            /// The number of chains; 3 by default.
            num_chains: usize = 3,
            /// The most augmentations in a chain; 3 by default.
            chain_depth: usize = 3,
            /// Their strength: between a pair, or up to a number, which is 0.3 by default.
            factor: Numbers as into = 0.3.into(),
            /// The parameter of the Dirichlet and Beta distributions that the shares follow; 1 by default.
            alpha: f64 = 1.0,
            /// Whether brightness, colour, contrast and sharpness are among them, as they are by default.
            all_ops: bool = true,
            /// `"bilinear"`, the default, or `"nearest"`.
            interpolation: String as into = "bilinear".into(),
        }
    }
}

impl Augmentation for RandomColorJitter {
    fn augment(&self, mut sample: Sample, draws: &Draws) -> Result<Sample> {
        let range = || self.value_range.clone();
        if let Some(factor) = self.brightness_factor.clone() {
            sample = RandomBrightness::new(factor).value_range(range()).augment(sample, draws)?;
        }
        if let Some(factor) = self.contrast_factor.clone() {
            sample = RandomContrast::new(factor).value_range(range()).augment(sample, draws)?;
        }
        if let Some(factor) = self.saturation_factor.clone() {
            sample = RandomSaturation::new(factor).value_range(range()).augment(sample, draws)?;
        }
        if let Some(factor) = self.hue_factor.clone() {
            sample = RandomHue::new(factor).value_range(range()).augment(sample, draws)?;
        }
        Ok(sample)
    }
}

/// The augmentations that a policy chooses among.
struct Repertoire(Vec<Box<dyn Augmentation>>);

struct Unchanged;

impl Augmentation for Unchanged {
    fn augment(&self, sample: Sample, _: &Draws) -> Result<Sample> {
        Ok(sample)
    }
}

impl Repertoire {
    fn new(factor: &Numbers, range: &ValueRange, interpolation: &str, has_all: bool) -> Result<Self> {
        let factor = shares(factor)?;
        let bits = (8.0 * factor[1]).floor().max(1.0);
        let mut all: Vec<Box<dyn Augmentation>> = vec![
            Box::new(RandomShear::new().x_factor(factor).y_factor(factor).interpolation(interpolation)),
            Box::new(RandomTranslation::new(factor, factor).interpolation(interpolation)),
            Box::new(RandomRotation::new(factor).interpolation(interpolation)),
            Box::new(RandomPosterization::new(bits).value_range(range.clone())),
            Box::new(Solarization::new().addition_factor(factor).threshold_factor(factor).value_range(range.clone())),
            Box::new(AutoContrast::new().value_range(range.clone())),
            Box::new(Equalization::new().value_range(range.clone())),
        ];
        if has_all {
            all.push(Box::new(RandomBrightness::new(factor).value_range(range.clone())));
            all.push(Box::new(RandomColorDegeneration::new(factor).value_range(range.clone())));
            all.push(Box::new(RandomContrast::new(factor).value_range(range.clone())));
            all.push(Box::new(RandomSharpness::new(factor).value_range(range.clone())));
        }
        Ok(Self(all))
    }

    /// Applies `count` random ones in turn. Only those that are chosen run.
    fn chain(&self, count: usize, sample: &Sample, draws: &Draws) -> Result<Sample> {
        let closures: Vec<_> = self.0.iter().map(|each| move |sample| each.augment(sample, draws)).collect();
        let branches: Vec<_> = closures.iter().map(|closure| closure as &dyn Fn(Sample) -> Result<Sample>).collect();
        (0..count).try_fold(sample.clone(), |sample, _| {
            sample.switch(&tf::squeeze(draws.indices([1], size(branches.len())), 0)?, &branches)
        })
    }
}

impl Augmentation for RandAugment {
    fn augment(&self, sample: Sample, draws: &Draws) -> Result<Sample> {
        ensure!(self.num_ops <= MAX_CHOICES, "num_ops must be at most {MAX_CHOICES}");
        Repertoire::new(&self.factor, &self.value_range, &self.interpolation, true)?.chain(self.num_ops, &sample, draws)
    }
}

impl Augmentation for AugMix {
    fn augment(&self, sample: Sample, draws: &Draws) -> Result<Sample> {
        let choices = self.num_chains.saturating_mul(self.chain_depth);
        ensure!((1..=MAX_CHOICES).contains(&choices), "num_chains times chain_depth must be from 1 to {MAX_CHOICES}");
        ensure!(self.alpha > 0.0, "alpha must be positive, not {}", self.alpha);
        let mut repertoire = Repertoire::new(&self.factor, &self.value_range, &self.interpolation, self.all_ops)?;
        repertoire.0.push(Box::new(Unchanged));

        let pixels = Sample { masks: sample.masks.clone(), ..Sample::of(sample.images.clone()) };
        let chain = |_| repertoire.chain(self.chain_depth, &pixels, draws);
        let mut versions = (0..self.num_chains).map(chain).collect::<Result<Vec<_>>>()?;
        versions.push(pixels);
        let [own, augmented]: [Tensor; 2] = tf::unstack(draws.dirichlet([1, 2], self.alpha), 1)?.unpack()?;
        let of_chains = tf::squeeze(draws.dirichlet([1, self.num_chains], self.alpha), 0)?;
        let weights = tf::concat([tf::multiply(of_chains, augmented)?, own], 0)?;
        let blend = |all: Vec<&Tensor>| {
            let stacked = crate::engine::dtypes::as_float(&tf::stack(all, -1)?)?;
            tf::reduce_sum(tf::cast(&weights, stacked.dtype())? * stacked, -1)
        };

        let images = self.value_range.clip(blend(versions.iter().map(|version| &version.images).collect()))?;
        let masks = sample.masks.as_ref().map(|_| blend(versions.iter().flat_map(|version| &version.masks).collect()));
        Ok(Sample { images, masks: masks.transpose()?, ..sample })
    }
}
