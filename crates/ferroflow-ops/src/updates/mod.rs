//! Ops that update variables by a formula: the optimizers' steps, and the rarer scatters.
//!
//! Each is spelled as reads, arithmetic and assignments. The compiler sees that spelling, and fuses it.

mod rules;

use crate::prelude::*;

/// New values for the variables of a step, from their old ones and its other inputs, in the op's order.
type Rule = fn(&Op, &[Tensor], &[Tensor]) -> Result<Vec<Tensor>>;

pub(crate) fn ops() -> Vec<OpDef> {
    let mut ops = rules::ops();
    ops.extend([
        scatter_nd("ResourceScatterNdUpdate", "TensorScatterUpdate"),
        scatter_nd("ResourceScatterNdAdd", "TensorScatterAdd"),
        scatter_nd("ResourceScatterNdSub", "TensorScatterSub"),
        scatter_nd("ResourceScatterNdMin", "TensorScatterMin"),
        scatter_nd("ResourceScatterNdMax", "TensorScatterMax"),
        updater("ResourceScatterDiv", "(resource: resource, indices: Tindices, updates: dtype)", divide_rows)
            .attrs("dtype in numbers; Tindices in index"),
    ]);
    ops
}

fn updater(
    name: &'static str,
    signature: &'static str,
    update: impl Fn(&Op, &[Tensor]) -> Result<()> + Copy + Send + Sync + 'static,
) -> OpDef {
    OpDef::new(name, signature)
        .shape(|_| Ok(()))
        .composed(move |call| update(call.op, call.inputs))
        .replays(move |op, inputs| update(op, inputs).map(|()| Vec::new()))
        .writes_state()
        .not_differentiable()
}

fn read(handle: &Tensor, dtype: DType) -> Result<Tensor> {
    op("ReadVariableOp").input(handle).attr("dtype", dtype).output()
}

fn assign(handle: &Tensor, value: Tensor) -> Result<()> {
    op("AssignVariableOp").input(handle).input(value).run().map(drop)
}

fn scatter_nd(name: &'static str, on_tensors: &'static str) -> OpDef {
    updater(name, "(ref: resource, indices: Tindices, updates: T)", move |call, inputs| {
        let old = read(&inputs[0], inputs[2].dtype())?;
        assign(&inputs[0], op(on_tensors).input(old).inputs(&inputs[1..]).attrs_of(call).output()?)
    })
    .attrs("T in data; Tindices in index; use_locking: bool = true; bad_indices_policy: string = ''")
}

/// A row that is named twice is divided by both of its updates.
fn divide_rows(_: &Op, inputs: &[Tensor]) -> Result<()> {
    let [handle, indices, updates] = [&inputs[0], &inputs[1], &inputs[2]];
    let old = read(handle, updates.dtype())?;
    let divisors = tf::broadcast_to(updates, tf::shape(tf::gather(&old, indices, 0), ()))?;
    let products = math::unsorted_segment_prod(divisors, indices, tf::shape(&old, ())?.slice(s![0]))?;
    assign(handle, op("Div").inputs([old, products]).output()?)
}

/// An optimizer's step. With an input `indices`, the rule sees and replaces only those rows of each variable.
fn step(name: &'static str, signature: &'static str, rule: Rule) -> OpDef {
    let def = updater(name, signature, move |call, inputs| apply(call, inputs, rule))
        .attrs("T in floats | complex; use_locking: bool = false");
    if signature.contains("Tindices") { def.attrs("Tindices in index") } else { def }
}

fn apply(call: &Op, inputs: &[Tensor], rule: Rule) -> Result<()> {
    let named = |wanted: &[&str]| call.schema().inputs.iter().position(|arg| wanted.contains(&arg.name));
    let handles = &inputs[..inputs.iter().take_while(|input| input.dtype() == DType::Resource).count()];
    let gradient = named(&["grad", "delta"]).expect("a step has a gradient");
    let indices = named(&["indices"]);
    let mut operands = Vec::new();
    for index in (handles.len()..inputs.len()).filter(|&index| Some(index) != indices) {
        let is_fit = index == gradient || inputs[index].rank().is_none_or(|rank| rank == 0);
        ensure!(is_fit, "{} must be a scalar", call.schema().inputs[index].name);
        operands.push(inputs[index].clone());
    }
    let gradient = &inputs[gradient];
    let indices = indices.map(|index| &inputs[index]);
    let current = |handle: &Tensor| {
        let value = match indices {
            Some(indices) => op("ResourceGather").inputs([handle, indices]).attr("dtype", gradient.dtype()).output()?,
            None => read(handle, gradient.dtype())?,
        };
        let fits = value.shape().is_compatible_with(gradient.shape());
        ensure!(fits, "a gradient of shape {} does not fit values of shape {}", gradient.shape(), value.shape());
        Result::Ok(value)
    };
    let Some(indices) = indices else {
        let old = handles.iter().map(current).collect::<Result<Vec<_>>>()?;
        return handles.iter().zip(rule(call, &old, &operands)?).try_for_each(|(handle, new)| assign(handle, new));
    };
    ensure!(indices.rank().is_none_or(|rank| rank == 1), "indices must be a vector, not of shape {}", indices.shape());
    let old = handles.iter().map(current).collect::<Result<Vec<_>>>()?;
    // TensorFlow would take one step after another for a repeated row. Its optimizers sum those rows first.
    let (distinct, _) = tf::unique(indices, ())?;
    tf::debugging::assert_equal(tf::size(distinct, ()), tf::size(indices, ()), "indices must not repeat")?;
    let replace = |(handle, rows)| op("ResourceScatterUpdate").inputs([handle, indices]).input(rows).run().map(drop);
    handles.iter().zip(rule(call, &old, &operands)?).try_for_each(replace)
}
