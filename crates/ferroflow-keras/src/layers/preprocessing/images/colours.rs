//! Layers that change the colours of images at random, pixel by pixel.

use super::prelude::*;

/// [`augmentations!`] for layers that need to know the range of the pixels, and whose method `recolour` changes them.
macro_rules! recolourings {
    ($($(#[$doc:meta])* $name:ident: $rule:ident { new $arguments:tt options { $($options:tt)* } })*) => {$(
        augmentations! {
            $(#[$doc])*
            $name: $rule {
                new $arguments
                options {
                    $($options)*
                    /// The range of the pixels; 0 to 255 by default.
                    value_range: ValueRange as into = ValueRange::bytes(),
                }
            }
        }

        impl Augmentation for $name {
            fn augment(&self, sample: Sample, draws: &Draws) -> Result<Sample> {
                sample.recolour(|images| self.recolour(images, draws))
            }
        }
    )*};
}

pub(super) use recolourings;

recolourings! {
    /// Scales the contrast by 1 plus or minus up to `factor`, or, for a pair, from 1 − first to 1 + second.
    RandomContrast: Recoloured { new(factor: Numbers as into) options {} }

    /// Adds a share of the value range: up to `factor` either way, or between a pair.
    RandomBrightness: Recoloured { new(factor: Numbers as into) options {} }

    /// Moves colours a share of the way to grey: up to `factor` either way, or between a pair.
    RandomColorDegeneration: Recoloured { new(factor: Numbers as into) options {} }

    /// Turns the hue either way, by up to `factor` of half the colour wheel, or by a share between a pair.
    RandomHue: Recoloured { new(factor: Numbers as into) options {} }

    /// Scales the saturation by `f / (1 − f)` for an `f` between a pair, so that 0 gives grey and 0.5 changes nothing.
    RandomSaturation: Recoloured { new(factor: Numbers as into) options {} }

    /// Keeps only the highest bits of each 8-bit value: from the first of a pair to below the second, or that many if
    /// they are equal. One number is the second of a pair that starts with 1.
    RandomPosterization: Recoloured { new(factor: Numbers as into) options {} }

    /// Takes some images from the top of the value range.
    RandomInvert: Recoloured {
        new()
        options {
            /// The chance for each image: between a pair, or up to a number, which is 1 by default.
            factor: Numbers as into = 1.0.into(),
        }
    }

    /// Brightens images, and inverts the pixels that reach a threshold.
    Solarization: Pixels {
        new()
        options {
            /// What is added, as a share of the value range: between a pair, or up to a number.
            addition_factor: Numbers as into = 0.0.into(),
            /// The threshold, in the same way.
            threshold_factor: Numbers as into = 0.0.into(),
        }
    }
}

impl RandomContrast {
    fn recolour(&self, images: Tensor, draws: &Draws) -> Result<Tensor> {
        let &([less @ more] | [less, more]) = &self.factor.to_vec()?[..] else {
            bail!("factor must be a number or a pair");
        };
        let gain = per_image(draws.each(&images, [1.0 - less, 1.0 + more]), &images)?;
        let mean = tf::reduce_mean(&images, Axes::from([1, 2]).kept())?;
        self.value_range.clip((images - &mean) * gain + mean)
    }
}

impl RandomBrightness {
    fn recolour(&self, images: Tensor, draws: &Draws) -> Result<Tensor> {
        let [low, high] = self.value_range.ends()?;
        let share = per_image(draws.each(&images, bounds(&self.factor)?), &images)?;
        self.value_range.clip(share * (high - low) + images)
    }
}

/// Images of one channel.
fn grey(images: &Tensor) -> Result<Tensor> {
    if images.shape().get(3) == Some(1) { Ok(images.clone()) } else { tf::image::rgb_to_grayscale(images) }
}

impl RandomColorDegeneration {
    fn recolour(&self, images: Tensor, draws: &Draws) -> Result<Tensor> {
        let share = per_image(draws.each(&images, bounds(&self.factor)?), &images)?;
        self.value_range.clip((grey(&images)? - &images) * share + images)
    }
}

/// Changes the hue, for a `channel` of 0, or the saturation, for 1.
fn in_hsv(images: &Tensor, channel: usize, change: impl FnOnce(&Tensor) -> Result<Tensor>) -> Result<Tensor> {
    let mut channels = Vec::from(tf::split(tf::image::rgb_to_hsv(images), 3, -1)?);
    channels[channel] = change(&channels[channel])?;
    tf::image::hsv_to_rgb(tf::concat(channels, -1))
}

impl RandomHue {
    fn recolour(&self, images: Tensor, draws: &Draws) -> Result<Tensor> {
        let turn = per_image(draws.each(&images, shares(&self.factor)?)? * draws.signs(&images) * 0.5, &images)?;
        self.value_range.as_if_up_to(1.0, images, |images| {
            tf::clip_by_value(in_hsv(&images, 0, |hue| math::floormod(hue + turn, 1)), 0, 1)
        })
    }
}

impl RandomSaturation {
    fn recolour(&self, images: Tensor, draws: &Draws) -> Result<Tensor> {
        let share = draws.each(&images, bounds(&self.factor)?)?;
        let gain = per_image(&share / (1 - &share + crate::backend::epsilon()), &images)?;
        in_hsv(&images, 1, |saturation| self.value_range.clip(saturation * gain))
    }
}

impl RandomPosterization {
    fn recolour(&self, images: Tensor, draws: &Draws) -> Result<Tensor> {
        let given = self.factor.to_vec()?;
        ensure!(given.iter().all(|bits| (1.0..=8.0).contains(bits)), "factor must be from 1 to 8, not {given:?}");
        let [low, high] = bounds(&self.factor)?;
        let bits = math::floor(draws.each(&images, [low.max(1.0), high]))?;
        let step = per_image(tf::round(math::pow(2f32, 8 - bits)), &images)?;
        self.value_range.as_if_up_to(255.0, images, |images| {
            (math::floor(tf::clip_by_value(images, 0, 255)? / &step)? * &step).eval()
        })
    }
}

impl RandomInvert {
    fn recolour(&self, images: Tensor, draws: &Draws) -> Result<Tensor> {
        let [_, high] = self.value_range.ends()?;
        tf::where_(draws.chosen(&images, shares(&self.factor)?), high - &images, &images)
    }
}

impl Solarization {
    fn recolour(&self, images: Tensor, draws: &Draws) -> Result<Tensor> {
        let level = |factor| per_image(draws.each(&images, shares(factor)?)? * 255, &images);
        let (addition, threshold) = (level(&self.addition_factor)?, level(&self.threshold_factor)?);
        self.value_range.as_if_up_to(255.0, images, |images| {
            let brighter = tf::clip_by_value(images + addition, 0, 255)?;
            tf::where_(brighter.less(threshold), &brighter, 255 - &brighter)
        })
    }
}

augmentations! {
    /// Turns some images grey, and keeps their number of channels.
    RandomGrayscale: Recoloured {
        new()
        options {
            /// The chance for each image; 0.5 by default.
            factor: f64 = 0.5,
        }
    }
}

impl Augmentation for RandomGrayscale {
    fn augment(&self, sample: Sample, draws: &Draws) -> Result<Sample> {
        let chance = shares(&[self.factor; 2].into())?;
        sample.recolour(|images| tf::where_(draws.chosen(&images, chance), grey(&images), &images))
    }
}
