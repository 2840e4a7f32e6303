//! Adam's update of an embedding table, from a gradient that is a list of rows.
//!
//! `FusedSparseAdam(table, momentum, velocity, indices, values, rate)` is an [`Adam`], whose fields are its attributes. The
//! first three inputs are variables. It leaves alone the rows whose averages are zero, which the rule would not change.

use ferroflow_ir::adam::Adam;
use ferroflow_kernels::adam::{MovingRows, RowUpdate, Table};
use parking_lot::Mutex;

use super::run_expansion;
use crate::dispatch::Op;
use crate::ops::prelude::*;
use crate::ops::rows::{self, Skip};
use crate::ops::variables::variable;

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
        .kernel(update)
        .writes_state()
        .not_differentiable()
        .expands_to(expanded),
    ]
}

fn settings(op: &Op) -> Adam {
    Adam {
        momentum_rate: op.float("momentum_rate"),
        velocity_rate: op.float("velocity_rate"),
        epsilon: op.float("epsilon"),
    }
}

fn update(call: &mut Call) -> Result<Vec<Tensor>> {
    let cells = [variable(call.input(0))?, variable(call.input(1))?, variable(call.input(2))?];
    let are_apart = (0..3).all(|index| !std::ptr::eq(cells[index], cells[(index + 1) % 3]));
    ensure!(are_apart, "the table and its averages must be three variables");
    let (settings, width) = (settings(call), call.input(VALUES).dims()[1]);
    // Otherwise a row whose averages are zero would not stay as it is.
    let rests = settings.epsilon > 0.0 && settings.momentum_rate.is_finite() && settings.velocity_rate.is_finite();
    let memory = cells[1].note_or_default::<Memory>().filter(|_| rests && width > 0);
    let Some(mut memory) = memory.map(Mutex::lock) else { return run_expansion(call) };

    let [mut weights, mut momentum, mut velocity] = cells.map(|cell| cell.write());
    let shape = TensorShape::from([weights.dims().first().copied().unwrap_or(0), width]);
    for array in [&mut *weights, &mut *momentum, &mut *velocity] {
        let fits = array.dtype() == DType::Float32 && *array.shape() == shape;
        ensure!(fits, "the variables must be float32 of shape {shape}, not {}", array.spec());
        array.unshare()?;
    }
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

fn expanded(adam: &Op, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    let Adam { momentum_rate, velocity_rate, epsilon } = settings(adam);
    let average = |handle: &Tensor, terms: &Tensor, rate: f32| {
        let old = op("ReadVariableOp").input(handle).attr("dtype", DType::Float32).output()?;
        let sums = math::unsorted_segment_sum(terms, &inputs[INDICES], tf::shape(&old, ())?.slice(s![0]))?;
        let new = (&old + (sums - &old) * rate).eval()?;
        op("AssignVariableOp").inputs([handle, &new]).run().map(|_| new)
    };
    let momentum = average(&inputs[1], &inputs[VALUES], momentum_rate)?;
    let velocity = average(&inputs[2], &tf::square(&inputs[VALUES])?, velocity_rate)?;
    let step = momentum * &inputs[RATE] / (tf::sqrt(velocity)? + epsilon);
    op("AssignSubVariableOp").input(&inputs[0]).input(step).run()?;
    Ok(Vec::new())
}
