//! Replacing the float weights of layers and models.

use regex::RegexSet;

use super::{Mode, QuantizationConfig};
use crate::layers::{Axes, Dense, EinsumDense, SpectralNormalization, TimeDistributed};
use crate::mixed_precision::DTypePolicy;
use crate::prelude::*;
use crate::{AnyLayer, Model};

/// The block size of the mode `"int4"`.
const BLOCK_SIZE: usize = 128;

/// The arguments of [`Model::quantize`]. A [`QuantizationConfig`] converts into it, and so do the names `"int8"` and
/// `"int4"`, which has blocks of 128.
#[derive(Clone, Debug)]
#[must_use]
pub struct Quantize {
    config: Result<QuantizationConfig>,
    filters: Option<Vec<String>>,
}

impl Quantize {
    /// A mode or a config, for every layer that can be quantised.
    pub fn new(mode: impl Into<Self>) -> Self {
        mode.into()
    }

    /// Quantises only the layers whose own names have a match of one of these regular expressions.
    pub fn filters(mut self, filters: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.filters = Some(filters.into_iter().map(Into::into).collect());
        self
    }
}

impl From<QuantizationConfig> for Quantize {
    fn from(config: QuantizationConfig) -> Self {
        Self { config: Ok(config), filters: None }
    }
}

impl From<&str> for Quantize {
    fn from(mode: &str) -> Self {
        let mode = if mode == "int4" { Ok(Mode::Int4 { block_size: Some(BLOCK_SIZE) }) } else { mode.parse() };
        Self { config: mode.map(Into::into), filters: None }
    }
}

impl AnyLayer {
    /// Quantises a built `Dense`, `EinsumDense`, `Embedding` or `ReversibleEmbedding`, or those inside this layer, as
    /// [`Model::quantize`] does. A model that has the layer frees the float weights at its next call.
    ///
    /// # Errors
    /// As `Model::quantize`.
    pub fn quantize(&self, options: impl Into<Quantize>) -> Result<()> {
        let (layers, config) = self.layers_to_quantize(options.into())?;
        layers.iter().try_for_each(|layer| layer.quantize_alone(&config))
    }

    /// How the layer is quantised, if it is.
    pub fn quantization_config(&self) -> Option<QuantizationConfig> {
        let state = self.state();
        let mode = state.policy.quantization?;
        Some(state.quantization.clone().unwrap_or_else(|| mode.into()))
    }

    /// The layers that `options` are for, once it is sure that all can take them.
    fn layers_to_quantize(&self, options: Quantize) -> Result<(Vec<AnyLayer>, QuantizationConfig)> {
        let config = options.config?;
        config.check()?;
        let filters = options.filters.map(RegexSet::new).transpose();
        let filters = filters.map_err(|cause| error!(InvalidArgument, "filters: {cause}"))?;
        let mut layers = self.flattened();
        // The first wrapper goes on rescaling the float kernel. Keras's second would take the codes for floats.
        let needs_floats = |layer: &&AnyLayer| {
            layer.get::<SpectralNormalization>().is_some() || layer.get::<TimeDistributed>().is_some()
        };
        let wrapped = Vec::from_iter(layers.iter().filter(needs_floats).flat_map(AnyLayer::layers));
        layers.retain(|layer| {
            let is_wanted = filters.as_ref().is_none_or(|filters| filters.is_match(layer.name()));
            is_wanted && layer.is_float_and_quantizable() && !wrapped.contains(layer)
        });
        for layer in &layers {
            layer.check_quantizable(&config).map_err(|error| layer.named_in(error))?;
        }
        if !self.built() && self.weights().is_empty() {
            return Err(error!(FailedPrecondition, "{:?} is not built; call it first", self.name()));
        }
        ensure!(!layers.is_empty(), "{:?} has no Dense, EinsumDense or Embedding left to quantize", self.name());
        Ok((layers, config))
    }

    pub(crate) fn is_float_and_quantizable(&self) -> bool {
        self.read().can_be_quantized() && self.dtype_policy().quantization.is_none()
    }

    fn check_quantizable(&self, config: &QuantizationConfig) -> Result<()> {
        if !self.built() {
            return Err(error!(FailedPrecondition, "the layer is not built; call it first"));
        }
        self.dtype_policy().quantized(config.mode)?;
        let (summed, rank) =
            match (self.get::<EinsumDense>().map(|layer| layer.summed_axes()).transpose()?, config.mode) {
                (Some(of_kernel), Mode::Int8) => of_kernel,
                (None, _) if self.get::<Dense>().is_none() => (vec![1], 2),
                _ => (vec![0], 2),
            };
        if let Some(given) = config.weight_quantizer.as_ref().and_then(|quantizer| quantizer.axis.as_ref()) {
            let fits = Axes(given.clone()).resolved(&TensorShape::of_rank(rank))? == summed;
            ensure!(fits, "the axis of the weight_quantizer must be {summed:?} for this layer, not {given:?}");
        }
        for weight in self.weights() {
            let is_finite = tf::init_scope(|| tf::reduce_all(math::is_finite(&weight), ())?.item::<bool>())?;
            ensure!(is_finite, "weight {:?} has NaNs or infinities", weight.name());
        }
        Ok(())
    }

    fn named_in(&self, error: tf::Error) -> tf::Error {
        error.context(format_args!("layer {:?}", self.name()))
    }

    /// Quantises this built layer, and none inside it.
    fn quantize_alone(&self, config: &QuantizationConfig) -> Result<()> {
        let quantized = self.dtype_policy().quantized(config.mode).and_then(|policy| {
            config.check()?;
            tf::internal::on_host(|| self.extend(|layer, context| layer.quantize_weights(config, context)))?;
            Ok(policy)
        });
        let policy = quantized.map_err(|error| self.named_in(error))?;
        self.forget_lost_weights();
        let mut state = self.state();
        (state.policy, state.quantization) = (policy, Some(config.clone()));
        Ok(())
    }

    /// Quantises the layer now or as it is built, unless it is quantised already.
    pub(crate) fn quantize_when_built(&self, config: &QuantizationConfig) -> Result<()> {
        let policy = self.dtype_policy();
        if policy.quantization.is_some() {
            return Ok(());
        }
        if self.built() {
            return self.quantize_alone(config);
        }
        let policy = policy.quantized(config.mode)?;
        let mut state = self.state();
        (state.policy, state.quantization) = (policy, Some(config.clone()));
        Ok(())
    }

    /// Gives the layer a policy. Weights that it has keep their dtype, unless the policy quantises them.
    pub(crate) fn set_policy(&self, policy: DTypePolicy) -> Result<()> {
        let own = self.dtype_policy();
        if self.built() && own.quantization.is_some() {
            ensure!(own == policy, "layer {:?} is quantised as {own}, and cannot become {policy}", self.name());
            return Ok(());
        }
        {
            let mut state = self.changed_state();
            (state.policy, state.quantization) = (policy.without_quantization(), None);
        }
        policy.quantization.into_iter().try_for_each(|mode| self.quantize_when_built(&mode.into()))
    }
}

impl Model {
    /// Replaces the kernels of the `Dense` and `EinsumDense` layers, which include those of attention, and the tables of the
    /// embeddings, by codes of 8 or 4 bits with scales. Those are what Keras's `quantize` gives. Other layers, and those
    /// that are quantised already, stay as they are.
    ///
    /// The codes do not train, but biases, other layers and [LoRA](AnyLayer::enable_lora) do. The optimizer starts afresh.
    ///
    /// ```
    /// use ferroflow::{self as tf, keras, keras::layers::*};
    ///
    /// let model = keras::sequential![keras::Input::new([2]), Dense::new(1).use_bias(false)]?;
    /// model.set_weights([tf::constant([[0.5f32], [-2.]])])?;
    /// model.quantize("int8")?;
    /// assert_eq!(model.weights()[0].to_vec::<i8>()?, [32, -127]);
    /// assert!((model.predict(tf::ones([1, 2], ()), ())?[0].item::<f32>()? + 1.5).abs() < 0.01);
    /// # tf::Result::<()>::Ok(())
    /// ```
    ///
    /// # Errors
    /// If the mode is unknown or not supported, there is nothing to quantise, or a layer is not built or has weights that
    /// are not finite. As in Keras, int8 is refused for layers that compute in `float16`. No layer has changed then.
    pub fn quantize(&self, options: impl Into<Quantize>) -> Result<()> {
        let (layers, config) = self.layers_to_quantize(options.into())?;
        // What holds on to the float weights goes first, so that each is freed as soon as it is replaced.
        self.trainer.forget_weights();
        layers.iter().try_for_each(|layer| layer.quantize_alone(&config))
    }
}
