//! One copy of each weight that is derived from others, for all plans, shapes, traces and threads.
//!
//! A derived weight, such as a packed filter with a batch norm folded in, is known by the expression that makes it. It is
//! made again when one of that expression's variables has been assigned, and freed with the last plan that reads it.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, Weak};

use parking_lot::{Mutex, RwLock};
use rustc_hash::{FxHashMap, FxHashSet};

use super::schedule::{Ports, Schedule};
use crate::backend::Target;
use crate::backend::cpu::kernel_of;
use crate::compile::{Analysis, Binding};
use crate::dispatch::route::Inputs;
use crate::graph::{Edge, Node, Program};
use crate::{AttrValue, Result, Tensor, Variable};

/// A hash of an expression, so wide that no two will meet.
type Fingerprint = [u64; 2];

/// A value, and the sum of the versions of the variables that it was made from. Versions only grow.
type Slot = RwLock<Option<(u64, Tensor)>>;

#[derive(Default)]
pub(super) struct WeightStore(Mutex<FxHashMap<Fingerprint, Weak<Slot>>>);

impl WeightStore {
    fn slot(&self, fingerprint: Fingerprint) -> Arc<Slot> {
        let mut slots = self.0.lock();
        if slots.len() == slots.capacity() {
            slots.retain(|_, slot| slot.strong_count() > 0);
            let len = slots.len();
            slots.reserve(len);
        }
        let entry = slots.entry(fingerprint).or_default();
        let slot = entry.upgrade().unwrap_or_default();
        *entry = Arc::downgrade(&slot);
        slot
    }
}

struct DerivedWeight {
    slot: Arc<Slot>,
    edge: Edge,
    variables: Vec<Variable>,
}

impl DerivedWeight {
    fn version(&self) -> u64 {
        self.variables.iter().map(Variable::version).sum()
    }

    fn value_at(&self, version: u64) -> Option<Tensor> {
        self.slot.read().as_ref().filter(|(made_at, _)| *made_at == version).map(|(_, value)| value.clone())
    }
}

/// The derived weights of one plan.
pub(super) struct DerivedWeights {
    // Fingerprints hold addresses of the program's constants, so the slots are dropped before those can be reused.
    weights: Vec<DerivedWeight>,
    program: Program,
    /// Held while they are made, so that the plan's callers make them once.
    deriving: Mutex<()>,
    target: Target,
}

impl DerivedWeights {
    pub(super) fn new(store: &WeightStore, analysis: &Analysis, edges: &[Edge], target: Target) -> Self {
        let program = Program { outputs: edges.to_vec(), ..analysis.program.clone() };
        let mut fingerprints = FxHashMap::default();
        for index in needed_nodes(&program) {
            let node = &program.nodes[index];
            let inputs = Vec::from_iter(node.inputs.iter().map(|&edge| of_output(fingerprints[&edge.node], edge)));
            fingerprints.insert(index, fingerprint(node, &inputs, target));
        }
        let weight = |&edge: &Edge| {
            let slot = store.slot(of_output(fingerprints[&edge.node], edge));
            DerivedWeight { slot, edge, variables: variables_behind(&program, edge) }
        };
        Self { weights: edges.iter().map(weight).collect(), program, deriving: Mutex::default(), target }
    }

    /// The weights for the variables' values of now.
    pub(super) fn current(&self) -> Result<Inputs> {
        self.weights
            .iter()
            .map(|weight| weight.value_at(weight.version()))
            .collect::<Option<_>>()
            .map_or_else(|| self.derive(), Ok)
    }

    #[cold]
    fn derive(&self) -> Result<Inputs> {
        let _turn = self.deriving.lock();
        // The versions are read first, so that an assignment meanwhile makes a result stale rather than wrong.
        let versions: Vec<_> = self.weights.iter().map(DerivedWeight::version).collect();
        let mut values: Vec<_> =
            self.weights.iter().zip(&versions).map(|(weight, &version)| weight.value_at(version)).collect();
        let stale: Vec<_> = (0..values.len()).filter(|&index| values[index].is_none()).collect();
        stale.iter().for_each(|&index| *self.weights[index].slot.write() = None);

        let program =
            Program { outputs: stale.iter().map(|&index| self.weights[index].edge).collect(), ..self.program.clone() };
        let ports = Ports { arguments: &[], weights: &[], results: &program.outputs };
        let schedule = Schedule::new(&program, None, &needed_nodes(&program), ports, self.target);
        let made = schedule.run(Inputs::new(), &[], &Binding::default())?;
        // Only what a device has accepted may be kept.
        self.target.iter().try_for_each(|device| device.submit_pending())?;
        for (index, value) in stale.into_iter().zip(made) {
            // Another plan may have been quicker, and then its copy is the one that is kept.
            let value = self.weights[index].value_at(versions[index]).unwrap_or(value);
            *self.weights[index].slot.write() = Some((versions[index], value.clone()));
            values[index] = Some(value);
        }
        Ok(values.into_iter().flatten().collect())
    }
}

fn needed_nodes(program: &Program) -> Vec<usize> {
    let needed = program.needed_by(std::iter::empty());
    (0..needed.len()).filter(|&index| needed[index]).collect()
}

/// The variables that an edge is computed from.
fn variables_behind(program: &Program, edge: Edge) -> Vec<Variable> {
    let (mut variables, mut waiting, mut seen) = (Vec::new(), vec![edge.node], FxHashSet::default());
    while let Some(index) = waiting.pop() {
        let node = &program.nodes[index];
        variables.extend(node.constant().and_then(Variable::from_handle));
        waiting.extend(node.inputs.iter().map(|input| input.node).filter(|&input| seen.insert(input)));
    }
    variables
}

fn of_output([first, second]: Fingerprint, edge: Edge) -> Fingerprint {
    [first, second.wrapping_add(edge.output as u64)]
}

fn fingerprint(node: &Node, inputs: &[Fingerprint], target: Target) -> Fingerprint {
    let mut hasher = DefaultHasher::new();
    (node.op.name(), inputs, target.map(|device| device.name())).hash(&mut hasher);
    match kernel_of(node) {
        Some(kernel) => kernel.identify(&mut hasher),
        None => node.op.attrs.iter().for_each(|(name, value)| hash_attr(name, value, &mut hasher)),
    }
    let first = hasher.finish();
    hasher.write_u8(1);
    [first, hasher.finish()]
}

fn hash_attr(name: &str, value: &AttrValue, hasher: &mut DefaultHasher) {
    name.hash(hasher);
    match value {
        AttrValue::Tensor(tensor) => hash_tensor(tensor, hasher),
        AttrValue::Tensors(tensors) => tensors.iter().for_each(|tensor| hash_tensor(tensor, hasher)),
        AttrValue::Func(function) => function.graph().address().hash(hasher),
        AttrValue::Funcs(functions) => functions.iter().for_each(|function| function.graph().address().hash(hasher)),
        plain => format!("{plain:?}").hash(hasher),
    }
}

/// Each compilation folds small constants anew, so those count by their contents. All share the large ones.
fn hash_tensor(tensor: &Tensor, hasher: &mut DefaultHasher) {
    const MOST_BYTES: usize = 64 << 10;
    match tensor.as_bytes().ok().filter(|bytes| bytes.len() <= MOST_BYTES) {
        Some(bytes) => (tensor.spec(), bytes).hash(hasher),
        None => tensor.id().hash(hasher),
    }
}
