//! All that happens around a layer's `call`: casts, the first build, masks and losses.

use std::thread;

use tf::internal::{Step, autocast, variables_made_while_tracing};

use super::dtypes::{is_half, widened};
use super::notes::{mask_of, rows_of, with_mask};
use super::precision::cast_where;
use super::{Argument, DtypeRule, Precision, RaggedRule, Scope, ragged, symbolic};
use crate::dialect::Quirk;
use crate::mixed_precision::DTypePolicy;
use crate::prelude::*;
use crate::regularizers::AnyRegularizer;
use crate::{AnyLayer, BuildContext, Call, CallContext, Layer};

impl AnyLayer {
    /// Python's `layer(inputs)`, building the layer first if need be.
    ///
    /// On tensors with values it computes the outputs. Inside another layer's `call` it shares that call's `training` and
    /// losses. On tensors that come from an [`Input`](crate::Input) it adds the layer to a functional model.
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
        let inputs = inputs.into_tensors()?;
        if inputs.iter().chain(call.flat()).any(|input| Step::of(input).is_some()) {
            return symbolic::record(self, &inputs, &call);
        }
        match Scope::current() {
            Some(caller) => self.invoke(inputs, &caller, call),
            None => self.apply_alone(inputs, call),
        }
    }

    /// Calls the layer from inside another layer's `call`, whose context it shares.
    ///
    /// # Errors
    /// As [`apply`](Self::apply).
    pub fn call(&self, inputs: impl IntoTensors, context: &CallContext) -> Result<Tensors> {
        self.invoke(inputs.into_tensors()?, &context.scope, Call::new())
    }

    /// [`call`](Self::call) with keyword arguments.
    ///
    /// # Errors
    /// As [`apply_with`](Self::apply_with).
    pub fn call_with(&self, inputs: impl IntoTensors, context: &CallContext, call: Call) -> Result<Tensors> {
        self.invoke(inputs.into_tensors()?, &context.scope, call)
    }

    /// Makes all weights for a floating-point input of this shape, which includes the batch axis.
    ///
    /// # Errors
    /// As [`apply`](Self::apply).
    pub fn build(&self, input_shape: impl Into<TensorShape>) -> Result<()> {
        self.apply(crate::Input::from_batch_shape(input_shape).dtype(self.variable_dtype()).name("input")).map(drop)
    }

    /// Applies the layer as the outermost, even inside another's call.
    pub(crate) fn apply_alone(&self, inputs: Tensors, call: Call) -> Result<Tensors> {
        let (outputs, losses) = self.call_outermost(inputs, Scope::default(), call)?;
        let (thread, mut state) = (thread::current().id(), self.state());
        if losses.is_empty() {
            state.losses.remove(&thread);
        } else {
            state.losses.insert(thread, losses);
        }
        Ok(outputs)
    }

    /// The outputs, and the losses that layers added.
    pub(crate) fn call_outermost(&self, inputs: Tensors, scope: Scope, call: Call) -> Result<(Tensors, Vec<Tensor>)> {
        let made_before = variables_made_while_tracing();
        let weights_before = (!tf::executing_eagerly()).then(|| self.weights().len());
        let outputs = Scope::enter(Some(scope.clone()), || self.invoke(inputs, &scope, call))?;
        let made = (variables_made_while_tracing() - made_before) as usize;
        ensure!(
            made == 0 || weights_before.is_none_or(|before| self.weights().len() >= before + made),
            "layer {:?} made a variable inside its call, where it would not be trained or saved; make it in build, and \
             keep it in a field",
            self.name()
        );
        let mut strays = scope.gathered.newly_built.take();
        strays.retain(|layer| layer != self && !layer.weights().is_empty());
        if !strays.is_empty() {
            let own = self.flattened();
            strays.retain(|layer| !own.contains(layer));
        }
        if let Some(stray) = strays.first() {
            bail!(
                "layer {:?} made the weights of a {} inside its call, where they would not be trained or saved; make \
                 that layer once, with shared(), and keep it in a field",
                self.name(),
                stray.class_name()
            );
        }
        Ok((outputs, scope.gathered.losses.take()))
    }

    pub(crate) fn invoke(&self, inputs: Tensors, caller: &Scope, call: Call) -> Result<Tensors> {
        let outputs = tf::name_scope(self.name(), || self.run(inputs, caller, call));
        outputs.map_err(|error| error.context(format_args!("layer {:?}", self.name())))
    }

    fn run(&self, inputs: Tensors, caller: &Scope, mut call: Call) -> Result<Tensors> {
        call.error.take().map_or(Ok(()), Err)?;
        let policy = self.checked_policy()?;
        let (mut inputs, mut call) = (ragged::pack(inputs)?, call.map(ragged::pack)?);
        for name in self.read().parameters().iter().skip(inputs.len()) {
            let Some(Argument::Tensors(given)) = call.take(name) else { break };
            inputs.extend(given);
        }
        let given_dtype = inputs.first().map(Tensor::dtype);
        let dialect = caller.dialect_of(self);
        let training = call.training.or(caller.training);
        let dtype_rule = self.read().dtype_rule().when(training, !inputs.names().is_empty(), dialect);
        let is_untouched = matches!(dtype_rule, DtypeRule::Untouched);
        let precision = if is_untouched { Precision::Policy } else { self.read().precision() };
        dtype_rule.cast_inputs(&mut inputs, precision.input_dtype(policy), dialect)?;
        if !is_untouched && is_half(policy.compute_dtype()) {
            call = call.map(|tensors| cast_where(tensors, DType::is_floating, policy.compute_dtype()))?;
        }
        let is_mask_given = attach_masks(&mut inputs, call.take("mask"))?;
        let ragged_rule = RaggedRule::of(&*self.read(), &inputs)?;
        if call.flat().any(ragged::is_ragged) {
            let takes_parts =
                call.flat().filter(|x| ragged::is_ragged(x)).all(|x| self.read().ragged_rule(x) == RaggedRule::Parts);
            ensure!(takes_parts, "the layer takes no ragged tensor as a keyword argument");
            call = call.map(ragged::unpack)?;
        }
        if !self.built() {
            self.state().ragged_ranks = inputs.iter().map(ragged::ragged_rank).collect();
            self.build_once(&Vec::from_iter(inputs.iter().map(ragged::whole_spec)))?;
        }

        let context = CallContext {
            scope: Scope { training, ..caller.clone() },
            dialect,
            is_mask_given: is_mask_given || matches!(ragged_rule, Some(RaggedRule::Masked { .. })),
            is_frozen: !self.trainable(),
            compute_dtype: Some(policy.compute_dtype()),
            call,
            asked: Default::default(),
        };
        let layer = self.read();
        let mut outputs = precision.run(policy, &inputs, |inputs| {
            let call_layer = || match ragged_rule {
                Some(rule) => rule.call(&*layer, inputs, &context),
                None => layer.call(inputs, &context),
            };
            ragged::pack(Scope::enter(Some(context.scope.clone()), || self.stream().during(call_layer))?)
        })?;
        context.refuse_unasked()?;
        if let Some(given) = given_dtype.filter(|dtype| dtype.is_integer()) {
            outputs = outputs.map(|output| dtype_rule.cast_output(output, given, context.dialect))?;
        }
        if layer.loses_masks_with().is_some_and(|quirk| context.has(quirk)) {
            outputs = outputs.map(|output| with_mask(output, None))?;
        } else if let Some(mask) = inputs.first().and_then(mask_of).filter(|_| layer.supports_masking()) {
            let fits = |output: &Tensor| ragged::ragged_rank(output) == ragged::ragged_rank(&inputs[0]);
            outputs = outputs.map(|output| with_mask(output, mask_of(output).or(fits(output).then_some(mask))))?;
        }
        let activity_regularizer = self.state().activity_regularizer.clone();
        if let Some(regularizer) = activity_regularizer {
            outputs.iter().try_for_each(|output| add_activity_penalty(&regularizer, output, &context))?;
        }
        ragged::unpack(outputs)
    }

    fn checked_policy(&self) -> Result<DTypePolicy> {
        let state = self.state();
        state.refused_policy.clone().map_or(Ok(state.policy), Err)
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
        let context = self.build_context(specs);
        layer.check_options()?;
        self.checked_policy()?;
        let quantization = self.quantization_config();
        quantization.check()?;
        let build = || {
            layer.build(&context)?;
            quantization.iter().try_for_each(|config| layer.quantize_weights(config, &context))
        };
        tf::init_scope(|| autocast(None, || Scope::enter(None, build)))?;
        self.waiting_restore().fill(&*layer)?;
        self.state().built_for = Some(context.specs);
        drop(layer);
        let part_policies = self.state().part_policies.take();
        part_policies.iter().try_for_each(|policies| policies.hand_down(self))?;
        if !self.trainable() {
            self.set_trainable(false);
        }
        if !self.dialect().is_built_here() {
            self.set_dialect(self.dialect());
        }
        self.report_built();
        Ok(())
    }

    fn build_context(&self, specs: Vec<TensorSpec>) -> BuildContext {
        let (path, ragged_ranks) = (self.name().to_owned(), self.state().ragged_ranks.clone());
        let policy = self.dtype_policy().without_quantization();
        BuildContext { path, specs, ragged_ranks, policy, dialect: self.dialect() }
    }

    /// Lets a layer that is built make further weights.
    pub(crate) fn extend(&self, add: impl FnOnce(&mut dyn Layer, &BuildContext) -> Result<()>) -> Result<()> {
        let Some(specs) = self.changed_state().built_for.clone() else {
            return Err(error!(FailedPrecondition, "the layer is not built; apply it first"));
        };
        let context = self.build_context(specs);
        tf::init_scope(|| autocast(None, || add(&mut *self.write(), &context)))?;
        if !self.trainable() {
            self.set_trainable(false);
        }
        Ok(())
    }

    /// Lets the outermost call check that it owns this layer.
    pub(super) fn report_built(&self) {
        if let Some(scope) = Scope::current() {
            scope.gathered.newly_built.borrow_mut().push(self.clone());
        }
    }
}

/// Puts a call's `mask` on its inputs, and tells whether it had one.
fn attach_masks(inputs: &mut Tensors, argument: Option<Argument>) -> Result<bool> {
    let Some(Argument::Tensors(masks)) = argument else { return Ok(false) };
    ensure!(masks.len() <= inputs.len(), "{} masks were given for {} inputs", masks.len(), inputs.len());
    // Where only some of a list's inputs have masks, those are named by their positions.
    let positions = masks.names();
    for (index, mask) in masks.iter().enumerate() {
        let position = positions.get(index).and_then(|name| name.parse().ok()).unwrap_or(index);
        let Some(input) = inputs.get_mut(position) else { bail!("there is no input {position} to mask") };
        match (rows_of(input), rows_of(mask)) {
            (Some(rows), Some(own)) => rows.check_same(own, "the mask's rows must have the lengths of the input's")?,
            (rows, own) => ensure!(rows.is_none() && own.is_none(), "a mask must be ragged just if its input is"),
        }
        *input = with_mask(input, Some(&tf::cast(mask, DType::Bool)?))?;
    }
    Ok(true)
}

/// The penalty is for one sample, so that its strength does not depend on the batch size.
pub(crate) fn add_activity_penalty(regularizer: &AnyRegularizer, output: &Tensor, context: &CallContext) -> Result<()> {
    let penalty = regularizer.get()?.call(&widened(output)?)?;
    if output.rank() == Some(0) || context.has(Quirk::SumsActivityPenalties) {
        return context.add_loss(penalty);
    }
    let samples = rows_of(output).map_or_else(|| tf::shape(output, ())?.slice(s![0]), ragged::Rows::samples);
    context.add_loss(math::divide_no_nan(&penalty, tf::cast(samples, penalty.dtype())))
}
