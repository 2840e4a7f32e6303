//! The layer that normalises each channel over a whole batch.

use super::normalization::{affine, broadcastable, in_shape, moments, suits_group_norm};
use super::prelude::*;
use super::renormalization::{Renormalization, Statistics, follow};

affine! {
    /// Normalises each channel by the batch's statistics in training, and by their moving averages otherwise. A frozen
    /// layer always uses the averages.
    BatchNormalization {
        new()
        options {
            /// The axis of the channels; by default the last. Keras 3 cannot load a layer with several.
            axis: Axes as into = (-1).into(),
            /// How much of the moving averages each step keeps; by default 0.99.
            momentum: f64 = 0.99,
            /// The moving mean's first value; by default zeros.
            moving_mean_initializer: AnyInitializer as into = "zeros".into(),
            /// The moving variance's first value; by default ones.
            moving_variance_initializer: AnyInitializer as into = "ones".into(),
            /// Whether training corrects the batch's statistics towards further moving averages.
            renorm: bool = false,
            /// Limits for that correction: `rmin` and `rmax` for its scale, and `dmax` for its offset.
            renorm_clipping: Config as some = None,
            /// The momentum of those averages; by default 0.99.
            renorm_momentum: f64 = 0.99,
            /// In training, how many samples share their statistics. It must divide the batch size. Keras 3 cannot load
            /// a layer with this.
            virtual_batch_size: usize as some = None,
        }
        state {
            moving_mean: Option<Variable>,
            moving_variance: Option<Variable>,
            renormalization: Option<Renormalization>,
        }
        harmless ["synchronized", "fused", "mode=0"]
    }
}

/// The axis that numbers the virtual batches, once a batch is split. So each takes samples at even distances.
const VIRTUAL_AXIS: usize = 1;

impl BatchNormalization {
    /// The axes of `x` that a statistic is taken over.
    fn other_axes(&self, x: &Tensor, kept: &[usize]) -> Result<Axes> {
        let is_kept = |axis: &usize| kept.contains(axis) || self.virtual_batch_size.is_some() && *axis == VIRTUAL_AXIS;
        Ok(Axes((0..rank_of(x.shape())?).filter(|axis| !is_kept(axis)).map(|axis| axis as i64).collect()))
    }

    fn in_training(&self, x: &Tensor, axes: &[usize], context: &CallContext) -> Result<Tensor> {
        let normalize = |x: &Tensor, axes: &[usize]| match &self.renormalization {
            Some(averages) => self.renormalize(x, axes, averages, context),
            None => self.by_batch(x, axes, context),
        };
        let Some(samples) = self.virtual_batch_size else { return normalize(x, axes) };
        let split = |whole: &Tensor| {
            let rest = (1..rank_of(whole.shape())? as i64).map(|axis| size_of(whole, axis));
            tf::reshape(whole, tf::stack([size(samples), tf::constant(-1)].into_iter().chain(rest), 0))
                .map_err(|error| error.context(format_args!("virtual_batch_size {samples}")))
        };
        let batches = with_mask(&split(x)?, mask_of(x).map(split).transpose()?.as_ref())?;
        let y = normalize(&batches, &Vec::from_iter(axes.iter().map(|axis| axis + 1)))?;
        tf::ensure_shape(tf::reshape(y, tf::shape(x, ())), x.shape())
    }

    /// Normalises by the batch's mean and variance. Unless the layer is frozen, the moving averages follow them.
    fn by_batch(&self, x: &Tensor, axes: &[usize], context: &CallContext) -> Result<Tensor> {
        let rank = rank_of(x.shape())?;
        let suits_fusing = matches!(rank, 4 | 5) && (axes == [1] || axes == [rank - 1]) && x.dtype() != DType::Float64;
        let is_whole = self.virtual_batch_size.is_none();
        let is_fused = is_whole && suits_fusing && context.has(Quirk::FusesBatchNorm);
        let mask = mask_of(x).filter(|_| !is_fused && !context.has(Quirk::BatchNormIgnoresMasks));
        let shape = broadcastable(x.shape(), axes)?;
        let (beta, gamma) = self.affine(&shape, x.dtype())?;
        let [y, mean, variance] = if is_whole && mask.is_none() && axes == [rank - 1] && suits_group_norm(x) {
            let call = op("FusedGroupNorm").inputs([x, &gamma, &beta]).attr("epsilon", self.epsilon);
            call.attr("groups", shape[0]).attr("across_batch", true).outputs()?.unpack()?
        } else {
            let (mean, variance) = moments(x, mask, &self.other_axes(x, axes)?)?;
            [nn::batch_normalization(x, &mean, &variance, beta, gamma, self.epsilon)?, mean, variance]
        };
        if context.trainable() {
            self.follow(x, mean, variance, is_fused, context)?;
        }
        Ok(y)
    }

    /// [`by_batch`](Self::by_batch) with the correction of `renorm`.
    fn renormalize(
        &self,
        x: &Tensor,
        axes: &[usize],
        averages: &Renormalization,
        context: &CallContext,
    ) -> Result<Tensor> {
        let mask = mask_of(x).filter(|_| !context.has(Quirk::BatchNormIgnoresMasks));
        let (mean, variance) = moments(x, mask, &self.other_axes(x, axes)?)?;
        let stddev = tf::sqrt(self.as_average(&variance)? + self.epsilon)?;
        let batch = Statistics { mean: self.as_average(&mean)?, stddev };
        let shape = broadcastable(x.shape(), axes)?;
        let correction = averages.correction(&batch, self.renorm_clipping.as_ref(), self.epsilon)?;
        let [scale, offset] = correction.map(|part| tf::reshape(part, &shape[..]));
        if context.trainable() {
            follow(built(&self.moving_mean)?, &batch.mean, self.momentum)?;
            let stddev = averages.follow(&batch, self.momentum, self.renorm_momentum)?;
            built(&self.moving_variance)?.assign(nn::relu(tf::square(stddev)? - self.epsilon))?;
        }
        let (beta, gamma) = self.affine(&shape, x.dtype())?;
        nn::batch_normalization(x, mean, variance, offset? * &gamma + beta, scale? * &gamma, self.epsilon)
    }

    /// A statistic of the batch in the shape of the moving averages, and without a gradient.
    fn as_average(&self, statistic: &Tensor) -> Result<Tensor> {
        let statistic = match self.virtual_batch_size {
            Some(_) => tf::reduce_mean(statistic, VIRTUAL_AXIS as i64)?,
            None => statistic.clone(),
        };
        tf::stop_gradient(tf::reshape(statistic, built(&self.moving_mean)?.shape().dims()?))
    }

    /// Moves the averages towards the statistics of `x`. `is_fused` says that Keras would use TensorFlow's fused op.
    fn follow(&self, x: &Tensor, mean: Tensor, variance: Tensor, is_fused: bool, context: &CallContext) -> Result<()> {
        let samples = || tf::cast(math::floordiv(tf::size(x, ()), tf::size(&mean, ())), x.dtype());
        let kept_variance = if is_fused {
            (&variance * samples() / tf::maximum(samples()? - 1, 1)).eval()?
        } else if context.has(Quirk::UnbiasedMovingVariance) {
            (&variance * samples() / (samples()? - (1.0 + self.epsilon))).eval()?
        } else {
            variance
        };
        for (moving, latest) in [(built(&self.moving_mean)?, &mean), (built(&self.moving_variance)?, &kept_variance)] {
            follow(moving, &self.as_average(latest)?, self.momentum)?;
        }
        Ok(())
    }
}

impl Layer for BatchNormalization {
    configured!();
    ragged_rule!(|layer, x| if layer.virtual_batch_size.is_some() {
        RaggedRule::Refused
    } else {
        RaggedRule::along(&layer.axis, x)
    });
    passes_masks!();
    dtype_rule!(Float);
    precision!(Float32);

    fn build(&mut self, context: &BuildContext) -> Result<()> {
        let (input, axes) = (context.shape()?, self.axis.resolved(context.shape()?)?);
        let size = |axis: usize| if axes.contains(&axis) { input.dim(axis as i64) } else { Ok(1) };
        // Weights over several axes have the input's rank.
        let mut shape = match axes[..] {
            [] => bail!("axis must name at least one axis"),
            [only] if self.virtual_batch_size.is_none() => vec![size(only)?],
            _ => (0..rank_of(input)?).map(size).collect::<Result<_>>()?,
        };
        if let Some(samples) = self.virtual_batch_size {
            ensure!(samples > 0, "virtual_batch_size must be positive");
            ensure!(!axes.contains(&0), "with a virtual_batch_size, axis cannot name the batch");
            shape.insert(VIRTUAL_AXIS, 1);
        }
        self.add_affine(context, &shape)?;
        let statistic = |name, first: &AnyInitializer| {
            context.add_weight(name, &shape[..], Weight::from(first.clone()).trainable(false))
        };
        self.moving_mean = Some(statistic("moving_mean", &self.moving_mean_initializer)?);
        self.moving_variance = Some(statistic("moving_variance", &self.moving_variance_initializer)?);
        if self.renorm {
            self.renormalization =
                Some(Renormalization::new(built(&self.moving_mean)?, built(&self.moving_variance)?, context)?);
        }
        Ok(())
    }

    fn call(&self, inputs: &Tensors, context: &CallContext) -> Result<Tensors> {
        let x = inputs.single()?;
        let axes = &self.axis.resolved(x.shape())?;
        if context.training() && (context.trainable() || context.has(Quirk::FrozenBatchNormUsesBatch)) {
            return self.in_training(x, axes, context).into_tensors();
        }
        let shape = broadcastable(x.shape(), axes)?;
        let mean = in_shape(built(&self.moving_mean)?, &shape)?;
        let variance = in_shape(built(&self.moving_variance)?, &shape)?;
        let (beta, gamma) = self.affine(&shape, x.dtype())?;
        nn::batch_normalization(x, mean, variance, beta, gamma, self.epsilon).into_tensors()
    }
}
