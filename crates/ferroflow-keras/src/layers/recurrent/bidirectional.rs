//! Reading a sequence in both directions.

use super::sweep::heeds_mask;
use crate::Call;
use crate::engine::notes::reversed_in_time;
use crate::layers::prelude::*;

named_enum! {
    /// How [`Bidirectional`] combines the outputs of its two directions.
    MergeMode "merge_mode" {
        /// Joined along the last axis.
        Concat = "concat",
        /// Added.
        Sum = "sum",
        /// Multiplied.
        Mul = "mul",
        /// Averaged.
        Ave = "ave",
        /// Both are returned: Python's `None`.
        Separate = "none",
    }
}

/// Runs two copies of a recurrent layer over a sequence, one in each direction.
#[derive(Debug, Module)]
#[must_use]
pub struct Bidirectional {
    forward_layer: Option<AnyLayer>,
    backward_layer: Option<AnyLayer>,
    merge_mode: MergeMode,
    failure: Option<tf::Error>,
}

/// A new layer like `layer`, for one direction.
fn directed(layer: &AnyLayer, direction: &str, flips: bool) -> Result<AnyLayer> {
    let config = layer.get_config()?;
    ensure!(config.contains("go_backwards"), "{:?} is not a recurrent layer", layer.name());
    let name = format!("{direction}_{}", layer.name().trim_start_matches("forward_").trim_start_matches("backward_"));
    let (go_backwards, return_sequences) =
        (config.get::<bool>("go_backwards")?, config.get::<bool>("return_sequences")?);
    let config = config.with("name", name)?.with("go_backwards", go_backwards != flips)?;
    AnyLayer::from_config(&layer.class_name(), &config.with("zero_output_for_mask", return_sequences)?)
}

impl Bidirectional {
    /// Makes both directions from the config of `layer`, each with weights of its own.
    pub fn new(layer: impl Into<AnyLayer>) -> Self {
        let (layer, mut both) = (
            layer.into(),
            Self { forward_layer: None, backward_layer: None, merge_mode: MergeMode::Concat, failure: None },
        );
        both.forward_layer = both.keep(directed(&layer, "forward", false));
        both.backward_layer = both.keep(directed(&layer, "backward", true));
        both
    }

    fn keep(&mut self, made: Result<AnyLayer>) -> Option<AnyLayer> {
        made.map_err(|error| self.failure = Some(error)).ok()
    }

    /// Another layer for the second direction, which must go the opposite way.
    pub fn backward_layer(mut self, layer: impl Into<AnyLayer>) -> Self {
        self.backward_layer = self.keep(directed(&layer.into(), "backward", false));
        self
    }

    setter! {
        /// By default the outputs are concatenated.
        merge_mode: MergeMode as into
    }

    fn layers(&self) -> Result<[&AnyLayer; 2]> {
        self.failure.clone().map_or(Ok(()), Err)?;
        Ok([built(&self.forward_layer)?, built(&self.backward_layer)?])
    }
}

impl FromConfig for Bidirectional {
    fn from_config(config: &Config) -> Result<Self> {
        config.refuse_unknown(&["layer", "backward_layer", "merge_mode"], &["num_constants=0"])?;
        let merge_mode = config.get_or("merge_mode", || Some(MergeMode::Concat))?.unwrap_or(MergeMode::Separate);
        let both = Self::new(config.get::<AnyLayer>("layer")?).merge_mode(merge_mode);
        Ok(config.get::<Option<AnyLayer>>("backward_layer")?.into_iter().fold(both, Self::backward_layer))
    }
}

impl Layer for Bidirectional {
    precision!(Wrapper);
    loses_masks_with!(RecurrenceLosesMasks);
    // The outputs of both directions are in the order of the first.
    ragged_rule!(|both, x| both
        .forward_layer
        .as_ref()
        .map_or(RaggedRule::Refused, |first| first.read().ragged_rule(x)));

    fn config(&self) -> Result<Config> {
        let ([forward, backward], mode) = (self.layers()?, Some(self.merge_mode.clone()));
        let config = Config::new().with("merge_mode", mode.filter(|mode| *mode != MergeMode::Separate))?;
        config.with("layer", forward.clone())?.with("backward_layer", backward.clone())
    }

    fn build(&mut self, context: &BuildContext) -> Result<()> {
        self.merge_mode.check()?;
        let [forward, backward] = self.layers()?.map(|layer| layer.get_config());
        let (forward, backward) = (forward?, backward?);
        let agree = |key: &str| forward.0.get(key) == backward.0.get(key);
        ensure!(!agree("go_backwards"), "the two layers must go in opposite directions");
        ensure!(agree("return_sequences") && agree("return_state"), "the two layers must return the same things");
        self.layers()?.into_iter().try_for_each(|layer| layer.build_once(context.inputs()))
    }

    fn call(&self, inputs: &Tensors, context: &CallContext) -> Result<Tensors> {
        let (x, following) = inputs.split_first().ok_or_else(|| error!(InvalidArgument, "the layer needs an input"))?;
        let given = context.tensors("initial_state")?.map_or(following, |states| states);
        let ([forward, backward], (first, second)) = (self.layers()?, given.split_at(given.len() / 2));
        let mask = mask_of(x).filter(|_| heeds_mask(given, context));
        let (steps, call) = (with_mask(x, None)?, mask.into_iter().fold(Call::new(), Call::mask));
        let run = |layer: &AnyLayer, states: &[Tensor]| {
            layer.call_with([std::slice::from_ref(&steps), states].concat(), context, call.clone())
        };
        let time_axis = i64::from(!forward.read().config()?.get_or("time_major", || false)?);
        let (forward, backward) = (run(forward, first)?, run(backward, second)?);

        let is_sequence = forward[0].rank() == x.rank();
        let (ahead, back) =
            (&forward[0], if is_sequence { reversed_in_time(&backward[0], time_axis)? } else { backward[0].clone() });
        let merged = match self.merge_mode {
            MergeMode::Sum => vec![tf::add(ahead, back)?],
            MergeMode::Mul => vec![tf::multiply(ahead, back)?],
            MergeMode::Ave => vec![((ahead + back) / 2).eval()?],
            MergeMode::Separate => vec![ahead.clone(), back],
            _ => vec![tf::concat([ahead, &back], -1)?],
        };
        let masked = merged.iter().map(|output| with_mask(output, mask_of(x).filter(|_| is_sequence)));
        let mut outputs = masked.collect::<Result<Vec<_>>>()?;
        outputs.extend(forward[1..].iter().chain(&backward[1..]).cloned());
        Ok(if outputs.len() == 1 { outputs.remove(0).into() } else { outputs.into() })
    }
}
