//! Batch renormalisation, which corrects a small batch's statistics towards those of the whole data.

use super::prelude::*;

/// The further moving averages of a batch norm with `renorm`, in Keras's order.
#[derive(Debug, Module)]
pub(crate) struct Renormalization {
    moving_stddev: Variable,
    renorm_mean: Variable,
    renorm_stddev: Variable,
}

/// The statistics of one batch, with a value for each channel.
pub(super) struct Statistics {
    pub mean: Tensor,
    /// With the layer's epsilon in it.
    pub stddev: Tensor,
}

/// Moves an average towards the latest value.
pub(super) fn follow(average: &Variable, latest: &Tensor, momentum: f64) -> Result<()> {
    average.assign(average * momentum + latest * (1.0 - momentum))
}

impl Renormalization {
    /// Starts from the layer's first moving mean and variance.
    pub(super) fn new(mean: &Variable, variance: &Variable, context: &BuildContext) -> Result<Self> {
        let average = |name: &str, first: Tensor| {
            let average = context.add_weight(name, first.shape(), Weight::from("zeros").trainable(false))?;
            average.assign(first).map(|()| average)
        };
        Ok(Self {
            moving_stddev: average("moving_stddev", tf::sqrt(variance)?)?,
            renorm_mean: average("renorm_mean", mean.read_value()?)?,
            renorm_stddev: average("renorm_stddev", tf::sqrt(variance)?)?,
        })
    }

    /// The scale and the offset, r and d in the paper, that correct values which `batch` has normalised.
    pub(super) fn correction(
        &self,
        batch: &Statistics,
        clipping: Option<&Config>,
        epsilon: f64,
    ) -> Result<[Tensor; 2]> {
        let clipping = clipping.cloned().unwrap_or_default();
        clipping.refuse_unknown(&["rmin", "rmax", "dmax"], &[])?;
        let limit = |name| clipping.get::<Option<f64>>(name);
        let stddev = tf::maximum(&self.renorm_stddev, epsilon.sqrt())?;
        let scale = limit("rmin")?.into_iter().try_fold(tf::divide(&batch.stddev, &stddev)?, tf::maximum)?;
        let scale = limit("rmax")?.into_iter().try_fold(scale, tf::minimum)?;
        let offset = ((&batch.mean - &self.renorm_mean) / stddev).eval()?;
        let offset =
            limit("dmax")?.into_iter().try_fold(offset, |offset, most| tf::clip_by_value(offset, -most, most))?;
        Ok([scale, offset])
    }

    /// Follows the batch, and gives the standard deviation to predict with.
    pub(super) fn follow(&self, batch: &Statistics, momentum: f64, renorm_momentum: f64) -> Result<Tensor> {
        follow(&self.renorm_mean, &batch.mean, renorm_momentum)?;
        follow(&self.renorm_stddev, &batch.stddev, renorm_momentum)?;
        follow(&self.moving_stddev, &batch.stddev, momentum)?;
        self.moving_stddev.read_value()
    }
}
