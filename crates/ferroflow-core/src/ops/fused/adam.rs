//! Adam's update in one pass.
//!
//! Each op is an [`Adam`], whose fields are its attributes, and its first three inputs are variables. `FusedAdam` takes a whole
//! gradient. `FusedSparseAdam` takes a list of rows, and leaves alone those whose averages are zero, which would not change.

use ferroflow_ir::adam::Adam;
use ferroflow_kernels::adam::{self, MovingRows, RowUpdate, Table};
use parking_lot::Mutex;

use super::run_expansion;
use crate::dispatch::Op;
use crate::ops::prelude::*;
use crate::ops::rows::{self, Skip};
use crate::ops::variables::variable;
use crate::value::variable::VariableCell;

const GRADIENT: usize = 3;
const DENSE_RATE: usize = 4;

const INDICES: usize = 3;
const VALUES: usize = 4;
const RATE: usize = 5;

/// What the last update knew. It is a note on the momentum's variable.
type Memory = Mutex<Option<Known>>;

struct Known {
    moving: MovingRows,
    velocity: Option<tf::Variable>,
    /// How often the two averages had been written. After any other write, the rows are found anew.
    versions: [u64; 2],
}

pub(super) fn ops() -> Vec<OpDef> {
    vec![
        OpDef::new("FusedAdam", "(weights: resource, momentum: resource, velocity: resource, gradient: float32, rate: float32)")
            .attrs("momentum_rate: float; velocity_rate: float; epsilon: float")
            .shape(|args| Ok(args.ranked::<0>(DENSE_RATE).map(drop)?))
            .kernel(update_all)
            .writes_state()
            .not_differentiable()
            .expands_to(|adam, inputs| expanded(adam, inputs, &inputs[GRADIENT], &inputs[DENSE_RATE], None)),
        OpDef::new(
            "FusedSparseAdam",
            "(table: resource, momentum: resource, velocity: resource, indices: Tindices, values: float32, rate: float32)",
        )
        .attrs("Tindices in index; momentum_rate: float; velocity_rate: float; epsilon: float")
        .shape(|args| {
            let ([count], [rows, _], []) = (args.ranked(INDICES)?, args.ranked(VALUES)?, args.ranked(RATE)?);
            ensure!(dim::agree(count, rows), "there are {count} indices for {rows} rows");
            Ok(())
        })
        .kernel(update_rows)
        .writes_state()
        .not_differentiable()
        .expands_to(|adam, inputs| expanded(adam, inputs, &inputs[VALUES], &inputs[RATE], Some(&inputs[INDICES]))),
    ]
}

pub(crate) fn settings(op: &Op) -> Adam {
    Adam {
        momentum_rate: op.float("momentum_rate"),
        velocity_rate: op.float("velocity_rate"),
        epsilon: op.float("epsilon"),
    }
}

fn cells<'a>(call: &'a Call) -> Result<[&'a VariableCell; 3]> {
    let cells = [variable(call.input(0))?, variable(call.input(1))?, variable(call.input(2))?];
    let are_apart = (0..3).all(|index| !std::ptr::eq(cells[index], cells[(index + 1) % 3]));
    ensure!(are_apart, "the weights and their averages must be three variables");
    Ok(cells)
}

/// Checks the variables' values, and makes them safe to overwrite.
fn prepare(arrays: [&mut Tensor; 3], shape: &TensorShape) -> Result<()> {
    for array in arrays {
        let fits = array.dtype() == DType::Float32 && array.shape() == shape;
        ensure!(fits, "the variables must be float32 of shape {shape}, not {}", array.spec());
        array.unshare()?;
    }
    Ok(())
}

fn update_all(call: &mut Call) -> Result<Vec<Tensor>> {
    let (gradient, rate) = (call.input(GRADIENT), call.input(DENSE_RATE).data::<f32>()[0]);
    let [mut weights, mut momentum, mut velocity] = cells(call)?.map(|cell| cell.write());
    prepare([&mut weights, &mut momentum, &mut velocity], gradient.shape())?;
    let arrays = [weights.data_mut(), momentum.data_mut(), velocity.data_mut()];
    adam::update_all(settings(call), rate, gradient.data(), arrays);
    Ok(Vec::new())
}

fn update_rows(call: &mut Call) -> Result<Vec<Tensor>> {
    let cells = cells(call)?;
    let (settings, width) = (settings(call), call.input(VALUES).dims()[1]);
    // Otherwise a row whose averages are zero would not stay as it is.
    let rests = settings.epsilon > 0.0 && settings.momentum_rate.is_finite() && settings.velocity_rate.is_finite();
    let memory = cells[1].note_or_default::<Memory>().filter(|_| rests && width > 0);
    let Some(mut memory) = memory.map(Mutex::lock) else { return run_expansion(call) };

    let [mut weights, mut momentum, mut velocity] = cells.map(|cell| cell.write());
    let shape = TensorShape::from([weights.dims().first().copied().unwrap_or(0), width]);
    prepare([&mut weights, &mut momentum, &mut velocity], &shape)?;
    let rows = rows::positions(call.input(INDICES), &shape.raw()[..1], Skip::Nothing)?;

    let table =
        Table { width, weights: weights.data_mut(), momentum: momentum.data_mut(), velocity: velocity.data_mut() };
    // Taking the values to be written has counted as one write.
    let versions = [cells[1].version(), cells[2].version()];
    let velocity = tf::Variable::from_handle(call.input(2));
    let is_current =
        |known: &Known| known.velocity == velocity && known.versions == versions.map(|version| version - 1);
    let known = memory.take().filter(is_current);
    let mut moving = known.map_or_else(|| MovingRows::of(&table), |known| known.moving);
    let (rate, gradient) = (call.input(RATE).data::<f32>()[0], call.input(VALUES).data());
    RowUpdate { settings, rate, rows: &rows, gradient }.apply(table, &mut moving);
    *memory = Some(Known { moving, velocity, versions });
    Ok(Vec::new())
}

/// With `rows`, the gradient is those rows of the whole one.
fn expanded(
    adam: &Op,
    inputs: &[Tensor],
    gradient: &Tensor,
    rate: &Tensor,
    rows: Option<&Tensor>,
) -> Result<Vec<Tensor>> {
    let Adam { momentum_rate, velocity_rate, epsilon } = settings(adam);
    let average = |handle: &Tensor, terms: &Tensor, rate: f32| {
        let old = op("ReadVariableOp").input(handle).attr("dtype", DType::Float32).output()?;
        let sums = match rows {
            Some(rows) => math::unsorted_segment_sum(terms, rows, tf::shape(&old, ())?.slice(s![0]))?,
            None => terms.clone(),
        };
        let new = (&old + (sums - &old) * rate).eval()?;
        op("AssignVariableOp").inputs([handle, &new]).run().map(|_| new)
    };
    let momentum = average(&inputs[1], gradient, momentum_rate)?;
    let velocity = average(&inputs[2], &tf::square(gradient)?, velocity_rate)?;
    let step = momentum * rate / (tf::sqrt(velocity)? + epsilon);
    op("AssignSubVariableOp").input(&inputs[0]).input(step).run()?;
    Ok(Vec::new())
}
