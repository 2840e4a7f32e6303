//! Layers that shift and scale their input by its statistics.

use super::prelude::*;
use super::renormalization::{Renormalization, Statistics, follow};

/// [`configurable!`], with the options and weights of a learned scale and offset added.
macro_rules! affine {
    ($(#[$doc:meta])* $name:ident { new $arguments:tt options { $($options:tt)* } state { $($state:tt)* } $($rest:tt)* }) => {
        configurable! {
            $(#[$doc])*
            $name {
                new $arguments
                options {
                    $($options)*
                    /// What is added to the variance; by default 0.001.
                    epsilon: f64 = 1e-3,
                    /// Whether a learned offset, beta, is added, as it is by default.
                    center: bool = true,
                    /// Whether a learned scale, gamma, is applied, as it is by default.
                    scale: bool = true,
                    /// The offset's first value; by default zeros.
                    beta_initializer: AnyInitializer as into = "zeros".into(),
                    /// The scale's first value; by default ones.
                    gamma_initializer: AnyInitializer as into = "ones".into(),
                    /// A penalty on the offset.
                    beta_regularizer: AnyRegularizer as some_into = None,
                    /// A penalty on the scale.
                    gamma_regularizer: AnyRegularizer as some_into = None,
                    /// What the offset is kept to.
                    beta_constraint: AnyConstraint as some_into = None,
                    /// What the scale is kept to.
                    gamma_constraint: AnyConstraint as some_into = None,
                }
                state { gamma: Option<Variable>, beta: Option<Variable>, $($state)* }
                $($rest)*
            }
        }

        impl $name {
            fn add_affine(&mut self, context: &BuildContext, shape: &[usize]) -> Result<()> {
                let rules = Weight::of(&self.gamma_initializer, &self.gamma_regularizer, &self.gamma_constraint);
                self.gamma = self.scale.then(|| context.add_weight("gamma", shape, rules)).transpose()?;
                let rules = Weight::of(&self.beta_initializer, &self.beta_regularizer, &self.beta_constraint);
                self.beta = self.center.then(|| context.add_weight("beta", shape, rules)).transpose()?;
                Ok(())
            }

            /// The offset and the scale in the given shape, or numbers that change nothing.
            fn affine(&self, shape: &[usize], dtype: DType) -> Result<(Tensor, Tensor)> {
                let beta = self.beta.as_ref().map_or_else(|| tf::zeros(shape, dtype), |beta| in_shape(beta, shape))?;
                let gamma = self.gamma.as_ref().map_or_else(|| tf::ones(shape, dtype), |gamma| in_shape(gamma, shape))?;
                Ok((beta, gamma))
            }
        }
    };
}

affine! {
    /// Normalises each channel by the batch's statistics in training, and by their moving averages otherwise. A frozen
    /// layer always uses the averages.
    BatchNormalization {
        new()
        options {
            /// The axis of the channels; by default the last.
            axis: i64 = -1,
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
        }
        state {
            moving_mean: Option<Variable>,
            moving_variance: Option<Variable>,
            renormalization: Option<Renormalization>,
        }
        harmless ["synchronized", "fused", "mode=0"]
    }
}

affine! {
    /// Normalises each sample over some of its axes.
    LayerNormalization {
        new()
        options {
            /// The axes; by default the last.
            axis: Axes as into = (-1).into(),
            /// Whether to divide by the standard deviation and apply the scale, and neither centre nor offset.
            rms_scaling: bool = false,
        }
        state {}
    }
}

affine! {
    /// Normalises each sample over its spatial axes and over groups of its channels.
    GroupNormalization {
        new()
        options {
            /// The count of groups, or -1 for one to a channel; by default 32.
            groups: i64 = 32,
            /// The axis of the channels; by default the last.
            axis: i64 = -1,
        }
        state {}
    }
}

configurable! {
    /// Divides each sample by its root mean square, and multiplies it by a learned scale. As in Keras, it passes no
    /// mask on.
    RMSNormalization {
        new()
        options {
            /// The axes that the mean is over; by default the last. As in Keras, the scale has their sizes, but is
            /// lined up with the last axes.
            axis: Axes as into = (-1).into(),
            /// What is added to the mean square; by default 1e-6.
            epsilon: f64 = 1e-6,
        }
        state { scale: Option<Variable>, }
    }

    /// Scales each sample to a Euclidean norm of 1.
    UnitNormalization {
        new()
        options {
            /// The axes that the norm is over; by default the last.
            axis: Axes as some_into = Some((-1).into()),
        }
    }
}

fn in_shape(weight: &Variable, shape: &[usize]) -> Result<Tensor> {
    if weight.shape().dims()? == shape { weight.read_value() } else { tf::reshape(weight, shape) }
}

/// The shape in which a weight over `axes` broadcasts against the input.
fn broadcastable(input: &TensorShape, axes: &[usize]) -> Result<Vec<usize>> {
    let size = |axis| if axes.contains(&axis) { input.dim(axis as i64) } else { Ok(1) };
    (axes.first().copied().unwrap_or(0)..rank_of(input)?).map(size).collect()
}

/// The mean and variance over `axes`, of the entries that are not masked.
fn moments(x: &Tensor, mask: Option<&Tensor>, axes: &Axes) -> Result<(Tensor, Tensor)> {
    let Some(mask) = mask else { return nn::moments(x, axes.kept()) };
    let mask = tf::broadcast_to(aligned_mask(mask, x), tf::shape(x, ()))?;
    let count = tf::add(tf::reduce_sum(tf::cast(&mask, x.dtype()), axes.kept()), crate::backend::epsilon())?;
    let mean = tf::divide(tf::reduce_sum(tf::where_(&mask, x, 0), axes.kept()), &count)?;
    let deviations = tf::where_(&mask, x - &mean, 0);
    Ok((mean, tf::divide(tf::reduce_sum(tf::square(deviations), axes.kept()), count)?))
}

/// Whether `FusedGroupNorm` has a tuned kernel for `x`, whose channels are last.
fn suits_group_norm(x: &Tensor) -> bool {
    x.dtype() == DType::Float32 && x.rank() >= Some(2) && x.shape().get(-1) > Some(0)
}

impl BatchNormalization {
    /// Normalises by the batch's mean and variance. Unless the layer is frozen, the moving averages follow them.
    fn by_batch(&self, x: &Tensor, axis: usize, context: &CallContext) -> Result<Tensor> {
        let rank = rank_of(x.shape())?;
        let suits_fusing = matches!(rank, 4 | 5) && [1, rank - 1].contains(&axis) && x.dtype() != DType::Float64;
        let is_fused = suits_fusing && context.has(Quirk::FusesBatchNorm);
        let mask = mask_of(x).filter(|_| !is_fused && !context.has(Quirk::BatchNormIgnoresMasks));
        let shape = broadcastable(x.shape(), &[axis])?;
        let (beta, gamma) = self.affine(&shape, x.dtype())?;
        let [y, mean, variance] = if mask.is_none() && axis == rank - 1 && suits_group_norm(x) {
            let call = op("FusedGroupNorm").inputs([x, &gamma, &beta]).attr("epsilon", self.epsilon);
            call.attr("groups", shape[0]).attr("across_batch", true).outputs()?.unpack()?
        } else {
            let others = Axes((0..rank as i64).filter(|&other| other != axis as i64).collect());
            let (mean, variance) = moments(x, mask, &others)?;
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
        axis: usize,
        averages: &Renormalization,
        context: &CallContext,
    ) -> Result<Tensor> {
        let mask = mask_of(x).filter(|_| !context.has(Quirk::BatchNormIgnoresMasks));
        let others = Axes((0..rank_of(x.shape())? as i64).filter(|&other| other != axis as i64).collect());
        let (mean, variance) = moments(x, mask, &others)?;
        let fixed = |statistic: Tensor| tf::stop_gradient(tf::reshape(statistic, [-1]));
        let batch = Statistics { mean: fixed(mean.clone())?, stddev: fixed(tf::sqrt(&variance + self.epsilon)?)? };
        let shape = broadcastable(x.shape(), &[axis])?;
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
            follow(moving, &tf::stop_gradient(tf::reshape(latest, [-1]))?, self.momentum)?;
        }
        Ok(())
    }
}

impl Layer for BatchNormalization {
    configured!();
    passes_masks!();
    dtype_rule!(Float);

    fn build(&mut self, context: &BuildContext) -> Result<()> {
        let shape = [context.shape()?.dim(self.axis)?];
        self.add_affine(context, &shape)?;
        let statistic = |name, first: &AnyInitializer| {
            context.add_weight(name, shape, Weight::from(first.clone()).trainable(false))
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
        let axis = resolve(self.axis, x.shape())?;
        if context.training() && (context.trainable() || context.has(Quirk::FrozenBatchNormUsesBatch)) {
            return match &self.renormalization {
                Some(averages) => self.renormalize(x, axis, averages, context).into_tensors(),
                None => self.by_batch(x, axis, context).into_tensors(),
            };
        }
        let shape = broadcastable(x.shape(), &[axis])?;
        let mean = in_shape(built(&self.moving_mean)?, &shape)?;
        let variance = in_shape(built(&self.moving_variance)?, &shape)?;
        let (beta, gamma) = self.affine(&shape, x.dtype())?;
        nn::batch_normalization(x, mean, variance, beta, gamma, self.epsilon).into_tensors()
    }
}

impl Layer for RMSNormalization {
    configured!();
    dtype_rule!(Averaged(RmsNormKeepsIntegers));

    fn build(&mut self, context: &BuildContext) -> Result<()> {
        let input = context.shape()?;
        let sizes = self.axis.resolved(input)?.into_iter().map(|axis| input.dim(axis as i64));
        self.scale = Some(context.add_weight("scale", sizes.collect::<Result<Vec<_>>>()?, "ones")?);
        Ok(())
    }

    fn call(&self, inputs: &Tensors, _: &CallContext) -> Result<Tensors> {
        let x = inputs.single()?;
        let scale = tf::cast(built(&self.scale)?, x.dtype())?;
        if x.dtype() == DType::Float32 && self.axis.resolved(x.shape())? == [rank_of(x.shape())? - 1] {
            return op("FusedRMSNorm").inputs([x, &scale]).attr("epsilon", self.epsilon).output().into_tensors();
        }
        let mean_square = tf::reduce_mean(tf::square(x), self.axis.kept())?;
        (x * math::rsqrt(mean_square + self.epsilon) * scale).into_tensors()
    }
}

impl Layer for LayerNormalization {
    configured!();
    passes_masks!();
    dtype_rule!(Normalized(LayerNormTruncatesIntegers));

    fn build(&mut self, context: &BuildContext) -> Result<()> {
        let input = context.shape()?;
        let sizes = self.axis.resolved(input)?.into_iter().map(|axis| input.dim(axis as i64));
        if self.rms_scaling {
            (self.center, self.scale) = (false, true);
        }
        self.add_affine(context, &sizes.collect::<Result<Vec<_>>>()?)
    }

    fn call(&self, inputs: &Tensors, _: &CallContext) -> Result<Tensors> {
        let x = inputs.single()?;
        let (beta, gamma) = self.affine(&broadcastable(x.shape(), &self.axis.resolved(x.shape())?)?, x.dtype())?;
        if x.dtype() == DType::Float32 && gamma.rank() == Some(1) && !self.rms_scaling {
            return op("FusedLayerNorm")
                .inputs([x, &gamma, &beta])
                .attr("epsilon", self.epsilon)
                .output()
                .into_tensors();
        }
        let (mean, variance) = nn::moments(x, self.axis.kept())?;
        let centred = if self.rms_scaling { x.clone() } else { tf::subtract(x, mean)? };
        (centred * math::rsqrt(variance + self.epsilon) * gamma + beta).into_tensors()
    }
}

impl GroupNormalization {
    /// The count of groups and the size of each.
    fn split(&self, channels: usize) -> Result<[usize; 2]> {
        let groups = if self.groups == -1 { channels } else { self.groups.try_into().unwrap_or(0) };
        ensure!(
            groups > 0 && channels.is_multiple_of(groups),
            "{} groups do not divide {channels} channels",
            self.groups
        );
        Ok([groups, channels / groups])
    }
}

impl Layer for GroupNormalization {
    configured!();
    passes_masks!();
    dtype_rule!(Normalized(GroupNormTruncatesIntegers));

    fn build(&mut self, context: &BuildContext) -> Result<()> {
        let channels = context.shape()?.dim(self.axis)?;
        self.split(channels)?;
        self.add_affine(context, &[channels])
    }

    fn call(&self, inputs: &Tensors, context: &CallContext) -> Result<Tensors> {
        let x = move_axis(inputs.single()?, self.axis, -1)?;
        let (split, rank) = (self.split(x.shape().dim(-1)?)?, rank_of(x.shape())? as i64);
        let mask = mask_of(&inputs[0]).filter(|_| context.has(Quirk::GroupNormHeedsMasks));
        if mask.is_none() && suits_group_norm(&x) {
            let (beta, gamma) = self.affine(&[split[0] * split[1]], x.dtype())?;
            let call = op("FusedGroupNorm").inputs([x, gamma, beta]).attr("epsilon", self.epsilon);
            return move_axis(&call.attr("groups", split[0]).outputs()?[0], -1, self.axis).into_tensors();
        }
        let grouped = with_leading_axes(x.clone(), &x, &split)?;
        let grouped_mask = |mask: &Tensor| {
            let whole = tf::broadcast_to(mask, tf::shape(&inputs[0], ()))?;
            with_leading_axes(move_axis(&whole, self.axis, -1)?, &x, &split)
        };
        let mask = mask.map(grouped_mask).transpose()?;
        let (mean, variance) = moments(&grouped, mask.as_ref(), &Axes((1..rank - 1).chain([rank]).collect()))?;
        let (beta, gamma) = self.affine(&split, x.dtype())?;
        let normal = nn::batch_normalization(grouped, mean, variance, beta, gamma, self.epsilon);
        move_axis(&tf::reshape(normal, tf::shape(&x, ()))?, -1, self.axis).into_tensors()
    }
}

impl Layer for UnitNormalization {
    configured!();
    passes_masks!();
    dtype_rule!(Float);

    fn call(&self, inputs: &Tensors, context: &CallContext) -> Result<Tensors> {
        let x = inputs.single()?;
        let least_norm = if context.has(Quirk::CoarseUnitNorm) { 1e-6 } else { 1e-12 };
        unit_vectors(x, &Axes::or_all(self.axis.as_ref(), x.shape())?, least_norm).into_tensors()
    }
}

/// Divides by the Euclidean norm over `axes`, or by `least_norm` where that is greater.
pub(crate) fn unit_vectors(x: &Tensor, axes: &Axes, least_norm: f64) -> Result<Tensor> {
    let squared_norm = tf::reduce_sum(tf::square(x), axes.kept());
    tf::multiply(x, math::rsqrt(tf::maximum(squared_norm, least_norm * least_norm)))
}
