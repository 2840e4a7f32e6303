//! The handle that owns a layer's name, flags and weights.

use std::any::Any;
use std::fmt;
use std::sync::Arc;
use std::thread::{self, ThreadId};

use parking_lot::{MappedRwLockReadGuard, MappedRwLockWriteGuard, Mutex, RwLock, RwLockReadGuard, RwLockWriteGuard};
use rustc_hash::{FxHashMap, FxHashSet};
use tf::NDArray;
use tf::internal::Deferred;
use tf::internal::{OwnStream, Role};

use super::revision::Revision;
use super::{WeightRules, naming};
use crate::Layer;
use crate::dialect::{Dialect, Quirk};
use crate::mixed_precision::parts::PartPolicies;
use crate::mixed_precision::{DTypePolicy, global_policy};
use crate::prelude::*;
use crate::quantizers::{QuantizationConfig, check_groups};
use crate::regularizers::AnyRegularizer;

/// A layer or model of any type. Clones are handles to the same layer, and share its weights.
///
/// [`Shared`](crate::Shared), [`Model`](crate::Model) and [`Sequential`](crate::Sequential) dereference to it.
#[derive(Clone)]
pub struct AnyLayer(Arc<Handle>);

struct Handle {
    name: String,
    layer: RwLock<Box<dyn Layer>>,
    state: Mutex<State>,
    deferred: Deferred,
    stream: OwnStream,
    revision: Revision,
}

pub(crate) struct State {
    /// The name that its class was registered and loaded under, which it is also saved under.
    pub class: Option<String>,
    dialect: Dialect,
    pub trainable: bool,
    /// The weights that freezing made untrainable, and that thawing gives back.
    frozen: Vec<Variable>,
    pub policy: DTypePolicy,
    /// Why it could not have the policy that it was given, for its next call to report.
    pub refused_policy: Option<tf::Error>,
    /// What a quantised policy leaves unsaid, if that is known.
    pub quantization: Option<QuantizationConfig>,
    /// What waits for the layers that `build` makes.
    pub part_policies: Option<PartPolicies>,
    pub activity_regularizer: Option<AnyRegularizer>,
    /// The inputs that it was built for.
    pub built_for: Option<Vec<TensorSpec>>,
    /// How many ragged axes each of those had.
    pub ragged_ranks: Vec<usize>,
    /// For each thread, what the layers added during its last call in which this was the outermost.
    pub(super) losses: FxHashMap<ThreadId, Vec<Tensor>>,
}

/// What a layer holds itself, each under the path of fields that leads to it.
#[derive(Default)]
pub(crate) struct Parts {
    pub variables: Vec<(String, Variable)>,
    pub layers: Vec<(String, AnyLayer)>,
}

impl Parts {
    fn gather(&mut self, path: &str, module: &dyn Module) {
        module.visit(&mut |name, child| {
            let path = if path.is_empty() { name.to_owned() } else { format!("{path}/{name}") };
            match child.role() {
                Role::Variable(variable) => self.variables.push((path, variable.clone())),
                Role::Known(known) if known.is::<AnyLayer>() => {
                    self.layers.extend(known.downcast_ref::<AnyLayer>().map(|layer| (path, layer.clone())));
                }
                _ => self.gather(&path, child),
            }
        });
    }
}

impl AnyLayer {
    pub(crate) fn wrap(layer: Box<dyn Layer>, name: Option<String>) -> Self {
        let name = name.unwrap_or_else(|| naming::fresh(&layer.class_name()));
        let state = State {
            class: None,
            dialect: Dialect::default(),
            trainable: true,
            frozen: Vec::new(),
            policy: global_policy(),
            refused_policy: None,
            quantization: None,
            part_policies: None,
            activity_regularizer: None,
            built_for: None,
            ragged_ranks: Vec::new(),
            losses: FxHashMap::default(),
        };
        Self(Arc::new(Handle {
            name,
            layer: RwLock::new(layer),
            state: Mutex::new(state),
            deferred: Deferred::default(),
            stream: OwnStream::unused(),
            revision: Revision::default(),
        }))
    }

    pub(crate) fn state(&self) -> parking_lot::MutexGuard<'_, State> {
        self.0.state.lock()
    }

    /// The state, for a change that traces of the layer must follow.
    pub(crate) fn changed_state(&self) -> parking_lot::MutexGuard<'_, State> {
        self.0.revision.advance();
        self.state()
    }

    pub(crate) fn read(&self) -> MappedRwLockReadGuard<'_, dyn Layer> {
        self.0.revision.note_read();
        RwLockReadGuard::map(self.0.layer.read_recursive(), |layer| &**layer)
    }

    pub(super) fn write(&self) -> MappedRwLockWriteGuard<'_, dyn Layer> {
        RwLockWriteGuard::map(self.0.layer.write(), |layer| &mut **layer)
    }

    /// The layer itself, if it is an `L`.
    pub(crate) fn get<L: Layer>(&self) -> Option<MappedRwLockReadGuard<'_, L>> {
        MappedRwLockReadGuard::try_map(self.read(), |layer| (layer as &dyn Any).downcast_ref()).ok()
    }

    pub(crate) fn get_mut<L: Layer>(&self) -> Option<MappedRwLockWriteGuard<'_, L>> {
        self.0.revision.advance();
        MappedRwLockWriteGuard::try_map(self.write(), |layer| (layer as &mut dyn Any).downcast_mut()).ok()
    }

    pub(crate) fn is_operation(&self) -> bool {
        self.read().is_operation()
    }

    pub(crate) fn dialect(&self) -> Dialect {
        self.state().dialect
    }

    /// Sets the dialect of the layer and of those that it is made of. The layers of a model have their own.
    pub(crate) fn set_dialect(&self, dialect: Dialect) {
        self.state().dialect = dialect;
        if !self.is_model() {
            self.parts().layers.iter().for_each(|(_, part)| part.set_dialect(dialect));
        }
    }

    pub(super) fn stream(&self) -> OwnStream {
        self.0.stream
    }

    pub(super) fn waiting_restore(&self) -> &Deferred {
        &self.0.deferred
    }

    pub(crate) fn parts(&self) -> Parts {
        let mut parts = Parts::default();
        parts.gather("", self);
        parts
    }

    pub(crate) fn address(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    /// The name, such as `dense_1`.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The name of the layer's type, such as `Dense`.
    pub fn class_name(&self) -> String {
        let registered = self.state().class.clone();
        registered.unwrap_or_else(|| self.read().class_name())
    }

    /// Whether the layer has made its weights.
    pub fn built(&self) -> bool {
        self.state().built_for.is_some()
    }

    /// The dtypes of its weights and of its computations.
    pub fn dtype_policy(&self) -> DTypePolicy {
        self.state().policy
    }

    /// The dtype in which it computes.
    pub fn compute_dtype(&self) -> DType {
        self.dtype_policy().compute_dtype()
    }

    /// The dtype of its weights, unless they are quantised.
    pub fn variable_dtype(&self) -> DType {
        self.dtype_policy().variable_dtype()
    }

    /// Lets go of frozen weights that the layer has replaced.
    pub(crate) fn forget_lost_weights(&self) {
        let own = self.parts().variables;
        self.state().frozen.retain(|frozen| own.iter().any(|(_, weight)| weight == frozen));
    }

    /// Whether training may change the weights.
    pub fn trainable(&self) -> bool {
        self.state().trainable
    }

    /// Freezes or thaws the layer and all layers inside it. It takes effect at once, without another `compile`.
    pub fn set_trainable(&self, trainable: bool) {
        self.0.revision.advance();
        let Parts { variables, layers } = self.parts();
        let mut state = self.state();
        state.trainable = trainable;
        if trainable {
            state.frozen.drain(..).for_each(|weight| weight.set_trainable(true));
        } else {
            state.frozen.extend(variables.into_iter().map(|(_, weight)| weight).filter(Variable::trainable));
            state.frozen.iter().for_each(|weight| weight.set_trainable(false));
        }
        drop(state);
        layers.iter().for_each(|(_, layer)| layer.set_trainable(trainable));
    }

    /// The layers directly inside this one, in Keras's order.
    pub fn layers(&self) -> Vec<AnyLayer> {
        let mut seen = FxHashSet::default();
        let layers = self.parts().layers.into_iter().map(|(_, layer)| layer);
        layers.filter(|layer| !layer.is_operation() && seen.insert(layer.address())).collect()
    }

    /// The layer of this name among the [`layers`](Self::layers).
    ///
    /// # Errors
    /// `NotFound`, listing the names that there are.
    pub fn get_layer(&self, name: &str) -> Result<AnyLayer> {
        let layers = self.layers();
        layers.iter().find(|layer| layer.name() == name).cloned().ok_or_else(|| {
            let names: Vec<_> = layers.iter().map(Self::name).collect();
            error!(NotFound, "{:?} has no layer {name:?}; its layers are {}", self.name(), names.join(", "))
        })
    }

    /// This layer and all that are inside it at any depth, each once, outer ones first.
    pub(crate) fn flattened(&self) -> Vec<AnyLayer> {
        let (mut found, mut pending, mut seen) = (Vec::new(), vec![self.clone()], FxHashSet::default());
        while let Some(layer) = pending.pop() {
            if seen.insert(layer.address()) {
                pending.extend(layer.parts().layers.into_iter().rev().map(|(_, layer)| layer));
                found.push(layer);
            }
        }
        found
    }

    /// All weights in Keras's order: the layer's own, and then those of each layer inside it.
    pub fn weights(&self) -> Vec<Variable> {
        let mut seen = FxHashSet::default();
        let all = self.flattened().into_iter().flat_map(|layer| layer.parts().variables).map(|(_, weight)| weight);
        all.filter(|weight| seen.insert(weight.handle().id())).collect()
    }

    /// The weights that training changes.
    pub fn trainable_weights(&self) -> Vec<Variable> {
        self.weights().into_iter().filter(Variable::trainable).collect()
    }

    /// Python's other name for [`trainable_weights`](Self::trainable_weights).
    pub fn trainable_variables(&self) -> Vec<Variable> {
        self.trainable_weights()
    }

    /// The weights that training leaves to the layer, such as moving averages, and frozen ones.
    pub fn non_trainable_weights(&self) -> Vec<Variable> {
        self.weights().into_iter().filter(|weight| !weight.trainable()).collect()
    }

    /// The number of values in the weights.
    pub fn count_params(&self) -> usize {
        self.weights().iter().filter_map(|weight| weight.shape().num_elements()).sum()
    }

    /// The values of the [`weights`](Self::weights).
    ///
    /// # Errors
    /// While tracing.
    pub fn get_weights(&self) -> Result<Vec<NDArray>> {
        self.weights().iter().map(Variable::numpy).collect()
    }

    /// Replaces the values of the [`weights`](Self::weights), casting between floating-point dtypes.
    ///
    /// # Errors
    /// If their number or a shape differs. No weight has changed then.
    pub fn set_weights(&self, values: impl IntoIterator<Item = impl IntoTensor>) -> Result<()> {
        let values = values.into_iter().map(IntoTensor::into_tensor).collect::<Result<Vec<_>>>()?;
        let weights = self.weights();
        let (name, needed, given) = (self.name(), weights.len(), values.len());
        ensure!(given == needed, "layer {name:?} has {needed} weights, but {given} values were given");
        Self::assign_all(weights.into_iter().zip(values).collect())
    }

    /// Assigns to all the weights, or to none.
    pub(crate) fn assign_all(mut pairs: Vec<(Variable, Tensor)>) -> Result<()> {
        for (weight, value) in &mut pairs {
            let (name, shape) = (weight.name(), weight.shape());
            ensure!(
                shape.is_compatible_with(value.shape()),
                "weight {name:?} has shape {shape}, not {}",
                value.shape()
            );
            *value = tf::convert_to_tensor(value.numpy(), weight.dtype())?;
            check_groups(weight, || Ok(value.clone()))?;
        }
        pairs.into_iter().try_for_each(|(weight, value)| weight.assign(value))
    }

    /// The penalties of the weights' regularizers, and what layers added to the loss when this thread last applied it.
    ///
    /// # Errors
    /// What a regularizer returns.
    pub fn losses(&self) -> Result<Vec<Tensor>> {
        let mut losses = self.state().losses.get(&thread::current().id()).cloned().unwrap_or_default();
        let mut seen = FxHashSet::default();
        for layer in self.flattened() {
            let counts_frozen = layer.dialect().has(Quirk::PenalizesFrozenWeights);
            for (_, weight) in layer.parts().variables {
                if let Some(WeightRules { regularizer: Some(regularizer), .. }) = weight.note()
                    && (weight.trainable() || counts_frozen)
                    && seen.insert(weight.handle().id())
                {
                    losses.push(regularizer.get()?.call(&weight.read_value()?)?);
                }
            }
        }
        Ok(losses)
    }
}

impl Module for AnyLayer {
    fn visit(&self, visitor: &mut dyn FnMut(&str, &dyn Module)) {
        self.read().visit(visitor);
    }

    fn role(&self) -> Role<'_> {
        Role::Known(self)
    }

    fn deferred(&self) -> Option<&Deferred> {
        (!self.built()).then(|| self.waiting_restore())
    }
}

impl<L: Layer> From<L> for AnyLayer {
    fn from(layer: L) -> Self {
        Self::wrap(Box::new(layer), None)
    }
}

impl From<&AnyLayer> for AnyLayer {
    fn from(layer: &AnyLayer) -> Self {
        layer.clone()
    }
}

/// Whether the two are handles to one layer.
impl PartialEq for AnyLayer {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for AnyLayer {}

impl fmt::Debug for AnyLayer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "<{} name={}, built={}>", self.class_name(), self.name(), self.built())
    }
}
