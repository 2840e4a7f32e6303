//! All that happens around a layer's `call`: casts, the first build, masks and losses.

use std::rc::Rc;

use tf::internal::Step;

use super::notes::{self, mask_of, with_mask};
use super::{Argument, symbolic};
use crate::prelude::*;
use crate::{AnyLayer, BuildContext, Call, CallContext};

impl AnyLayer {
    /// Python's `layer(inputs)`, building the layer first if need be.
    ///
    /// On tensors with values it computes the outputs, as in inference. On tensors that come from an
    /// [`Input`](crate::Input) it adds the layer to a functional model under construction.
    ///
    /// # Errors
    /// If an option is invalid, or the layer cannot take these inputs. The error names the layer.
    pub fn apply(&self, inputs: impl IntoTensors) -> Result<Tensors> {
        self.apply_with(inputs, Call::new())
    }

    /// [`apply`](Self::apply) with keyword arguments, such as `Call::new().training(true)`.
    ///
    /// # Errors
    /// As `apply`, and if the layer does not take one of the arguments.
    pub fn apply_with(&self, inputs: impl IntoTensors, call: Call) -> Result<Tensors> {
        self.call_outermost(inputs.into_tensors()?, call)
    }

    /// Calls the layer from inside another layer's `call`, whose context it shares.
    ///
    /// # Errors
    /// As [`apply`](Self::apply).
    pub fn call(&self, inputs: impl IntoTensors, context: &CallContext) -> Result<Tensors> {
        self.invoke(inputs.into_tensors()?, context, Call::new())
    }

    /// [`call`](Self::call) with keyword arguments.
    ///
    /// # Errors
    /// As [`apply_with`](Self::apply_with).
    pub fn call_with(&self, inputs: impl IntoTensors, context: &CallContext, call: Call) -> Result<Tensors> {
        self.invoke(inputs.into_tensors()?, context, call)
    }

    /// Makes all weights for a floating-point input of this shape, which includes the batch axis.
    ///
    /// # Errors
    /// As [`apply`](Self::apply).
    pub fn build(&self, input_shape: impl Into<TensorShape>) -> Result<()> {
        self.apply(crate::Input::from_batch_shape(input_shape).dtype(self.compute_dtype()).name("input")).map(drop)
    }

    fn call_outermost(&self, inputs: Tensors, call: Call) -> Result<Tensors> {
        if inputs.iter().chain(call.flat()).any(|input| Step::of(input).is_some()) {
            return symbolic::record(self, &inputs, &call);
        }
        let context = CallContext::default();
        let outputs = self.invoke(inputs, &context, call)?;
        self.state().losses = context.losses.take();
        Ok(outputs)
    }

    pub(crate) fn invoke(&self, inputs: Tensors, caller: &CallContext, call: Call) -> Result<Tensors> {
        let outputs = tf::name_scope(self.name(), || self.run(inputs, caller, call));
        outputs.map_err(|error| error.context(format_args!("layer {:?}", self.name())))
    }

    fn run(&self, mut inputs: Tensors, caller: &CallContext, mut call: Call) -> Result<Tensors> {
        call.error.take().map_or(Ok(()), Err)?;
        for name in self.habits().parameters.iter().skip(inputs.len()) {
            let Some(Argument::Tensors(given)) = call.take(name) else { break };
            inputs.extend(given);
        }
        let (dtype, is_frozen, activity_regularizer) = {
            let state = self.state();
            (state.dtype, !state.trainable, state.activity_regularizer.clone())
        };
        if dtype.is_floating() && !self.habits().keeps_input_dtypes {
            for input in inputs.iter_mut().filter(|input| input.dtype().is_floating()) {
                *input = notes::cast(input, dtype)?;
            }
        }
        if let Some(Argument::Tensors(masks)) = call.take("mask") {
            ensure!(masks.len() <= inputs.len(), "{} masks were given for {} inputs", masks.len(), inputs.len());
            // Where only some of a list's inputs have masks, those are named by their positions.
            let positions = masks.names();
            for (index, mask) in masks.iter().enumerate() {
                let position = positions.get(index).and_then(|name| name.parse().ok()).unwrap_or(index);
                let Some(input) = inputs.get_mut(position) else { bail!("there is no input {position} to mask") };
                *input = with_mask(input, Some(&tf::cast(mask, DType::Bool)?))?;
            }
        }
        self.build_once(inputs.iter().map(Tensor::spec))?;

        let training = call.training.unwrap_or(caller.training);
        let context =
            CallContext { training, is_frozen, call, asked: Default::default(), losses: Rc::clone(&caller.losses) };
        let layer = self.read();
        let mut outputs = layer.call(&inputs, &context)?;
        context.refuse_unasked()?;
        if let Some(mask) = inputs.first().and_then(mask_of).filter(|_| layer.supports_masking()) {
            outputs = outputs.map(|output| with_mask(output, mask_of(output).or(Some(mask))))?;
        }
        if self.state().drops == Some(super::DroppedMasks::OfOutputs) {
            outputs = outputs.map(|output| with_mask(output, None))?;
        }
        if let Some(regularizer) = activity_regularizer {
            for output in &outputs {
                // The penalty is for one sample, so that its strength does not depend on the batch size.
                let loss = regularizer.get()?.call(output)?;
                let samples =
                    if output.rank() == Some(0) { tf::constant(1) } else { tf::shape(output, ())?.slice(s![0]) };
                context.add_loss(math::divide_no_nan(&loss, tf::cast(samples, loss.dtype())))?;
            }
        }
        Ok(outputs)
    }

    /// Runs the layer's own `build`, unless that has been done.
    pub(crate) fn build_once<'a>(&self, specs: impl IntoIterator<Item = &'a TensorSpec>) -> Result<()> {
        if self.built() {
            return Ok(());
        }
        let mut layer = self.write();
        // Another thread may have built it while this one waited.
        if self.built() {
            return Ok(());
        }
        let specs = specs.into_iter().cloned().collect();
        let context = BuildContext { path: self.name().to_owned(), specs, dtype: self.compute_dtype() };
        layer.check_options()?;
        tf::init_scope(|| layer.build(&context))?;
        self.state().built_for = Some(context.specs);
        drop(layer);
        if !self.trainable() {
            self.set_trainable(false);
        }
        Ok(())
    }
}
