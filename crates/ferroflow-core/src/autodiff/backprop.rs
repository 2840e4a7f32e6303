//! Walking recorded operations backwards.

use rustc_hash::{FxHashMap, FxHashSet};

use super::registered::registered_rule;
use crate::dispatch::{Derivative, PlainOp};
use crate::value::tensor::TensorId;
use crate::{Gradient, IntoTensor, Operation, Result, Tensor, ensure, error, op};

static ADD: PlainOp = PlainOp::new("AddV2");

/// The gradients that have reached each tensor so far.
#[derive(Default)]
struct Accumulator(FxHashMap<TensorId, Terms>);

/// Dense terms are added as they come, to free their memory. Sparse ones wait, so as to be joined only once.
#[derive(Default)]
struct Terms {
    dense: Option<Tensor>,
    sparse: Vec<Gradient>,
}

impl Accumulator {
    fn add(&mut self, tensor: &Tensor, gradient: Gradient) -> Result<()> {
        let terms = self.0.entry(tensor.id()).or_default();
        if gradient.as_indexed_slices().is_some() {
            terms.sparse.push(gradient);
        } else if !gradient.is_none() {
            terms.dense = Some(match terms.dense.take() {
                Some(sum) if sum.dtype() == crate::DType::Variant => {
                    op("TensorListAdd").input(sum).input(gradient).output()?
                }
                Some(sum) => ADD.call([sum.into_operand(), gradient.into_operand()])?,
                None => gradient.into_tensor()?,
            });
        }
        Ok(())
    }

    /// The total for a tensor that no further gradient can reach. `keep` leaves it there to be taken again.
    fn total(&mut self, tensor: &Tensor, keep: bool) -> Result<Gradient> {
        let Some(Terms { dense, mut sparse }) = self.0.remove(&tensor.id()) else { return Ok(Gradient::NONE) };
        let total = if sparse.is_empty() {
            dense.into()
        } else {
            sparse.extend(dense.map(Gradient::from));
            Gradient::sum(sparse)?
        };
        if keep {
            self.add(tensor, total.clone())?;
        }
        Ok(total)
    }
}

/// The gradient for each source, given `operations` in the order in which they ran and a gradient for each target.
/// Each operation is dropped as soon as it is passed.
pub fn backprop(
    mut operations: Vec<Operation>,
    seeds: Vec<(Tensor, Gradient)>,
    sources: &[Tensor],
) -> Result<Vec<Gradient>> {
    let wanted: FxHashSet<_> = sources.iter().map(Tensor::id).collect();
    let mut reached = wanted.clone();
    for operation in &operations {
        if operation.inputs().iter().any(|input| reached.contains(&input.id())) {
            reached
                .extend(operation.outputs().iter().filter(|output| output.dtype().carries_gradients()).map(Tensor::id));
        }
    }

    let mut accumulator = Accumulator::default();
    for (target, seed) in &seeds {
        accumulator.add(target, seed.clone())?;
    }
    let mut upstream = Vec::new();
    while let Some(operation) = operations.pop() {
        upstream.clear();
        for output in operation.outputs() {
            upstream.push(accumulator.total(output, wanted.contains(&output.id()))?);
        }
        let operation = operation.needing(|input| reached.contains(&input.id()));
        if upstream.iter().all(Gradient::is_none) || operation.skip_input_indices().len() == operation.inputs().len() {
            continue;
        }
        let in_context = |error: crate::Error| error.context(format_args!("the gradient of {}", operation.name()));
        for (index, gradient) in input_gradients(&operation, &upstream).map_err(in_context)?.into_iter().enumerate() {
            if operation.needs(index) {
                accumulator.add(operation.input(index), gradient).map_err(in_context)?;
            }
        }
    }
    sources.iter().map(|source| accumulator.total(source, true)).collect()
}

/// At most one gradient for each input.
fn input_gradients(operation: &Operation, upstream: &[Gradient]) -> Result<Vec<Gradient>> {
    let (op, name) = (operation.op(), operation.op_type());
    let users_rule = match (&op.custom_gradient, &op.def.derivative) {
        (Some(rule), _) => rule.clone(),
        (_, Derivative::None) => return Ok(Vec::new()),
        (_, Derivative::Joint(rule)) => return rule(operation, upstream),
        (_, Derivative::PerInput(rules)) => {
            let mut gradients = vec![Gradient::NONE; operation.inputs().len()];
            if !upstream[0].is_none() {
                let upstream = upstream[0].to_tensor()?;
                for (input, rule) in rules.iter().filter(|(input, _)| operation.needs(*input)) {
                    gradients[*input] = rule(operation, &upstream)?.into();
                }
            }
            return Ok(gradients);
        }
        (_, Derivative::Missing) => registered_rule(name).ok_or_else(|| {
            error!(Unimplemented, "{name} has no gradient; add one with register_gradient, or use stop_gradient")
        })?,
    };
    let gradients = users_rule(operation, upstream)?;
    check_fit(&gradients, operation.inputs())?;
    Ok(gradients)
}

/// Users' rules are checked, because a gradient of the wrong shape would otherwise be broadcast in silence.
pub(crate) fn check_fit(gradients: &[Gradient], inputs: &[Tensor]) -> Result<()> {
    ensure!(gradients.len() == inputs.len(), "{} gradients were given for {} tensors", gradients.len(), inputs.len());
    for (index, (gradient, input)) in gradients.iter().zip(inputs).enumerate() {
        if !gradient.is_none() && gradient.as_indexed_slices().is_none() && !input.dtype().is_handle() {
            let spec = input.spec();
            let given = gradient.to_tensor()?;
            ensure!(spec.is_compatible_with(&given), "gradient {index} is {}, but its tensor is {spec}", given.spec());
        }
    }
    Ok(())
}
