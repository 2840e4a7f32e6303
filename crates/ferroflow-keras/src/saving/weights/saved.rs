//! Arrays that stay in their file until their weights are ready for them, so that a model is never in memory twice.

use std::rc::Rc;

use ferroflow_formats::{Info, RawArray, bundle, hdf5};
use tf::internal::{from_data_type, from_raw};
use tf::{TensorShape, TensorSpec};

use crate::Input;
use crate::dialect::Dialect;
use crate::optimizers::Optimizer;
use crate::prelude::*;

/// An array that has been checked for damage, so that only a failing disk or a changed file can stop it being read.
#[derive(Clone)]
pub(in crate::saving) struct Saved {
    spec: TensorSpec,
    read: Rc<dyn Fn() -> Result<Tensor>>,
}

/// Variables, each with the array of its shape that it is to get.
pub(in crate::saving) type Assignments = Vec<(Variable, Saved)>;

impl Saved {
    pub(super) fn in_hdf5(group: &hdf5::Group, path: &str) -> Result<Self> {
        let (group, path) = (group.clone(), path.to_owned());
        Self::new(group.check_dataset(&path)?, move || group.dataset(&path))
    }

    pub(super) fn in_checkpoint(checkpoint: &Rc<bundle::Reader>, key: &str) -> Result<Self> {
        let (checkpoint, key) = (checkpoint.clone(), key.to_owned());
        Self::new(checkpoint.check(&key)?, move || checkpoint.read(&key))
    }

    fn new(info: Info, read: impl Fn() -> ferroflow_formats::Result<RawArray> + 'static) -> Result<Self> {
        let spec = TensorSpec::new(info.shape, from_data_type(info.dtype)?);
        Ok(Self { spec, read: Rc::new(move || from_raw(read()?)) })
    }

    pub(in crate::saving) fn shape(&self) -> &TensorShape {
        &self.spec.shape
    }

    pub(super) fn dtype(&self) -> DType {
        self.spec.dtype
    }

    pub(in crate::saving) fn read(&self) -> Result<Tensor> {
        (self.read)()
    }

    /// The array as `convert` will give it, which must keep its shape and dtype.
    pub(in crate::saving) fn map(&self, convert: impl Fn(Tensor) -> Result<Tensor> + 'static) -> Self {
        let read = self.read.clone();
        Self { spec: self.spec.clone(), read: Rc::new(move || convert(read()?)) }
    }

    /// Fails unless the array can be cast to `dtype`.
    pub(super) fn check_cast(&self, dtype: DType) -> Result<()> {
        tf::cast(tf::zeros([0], self.spec.dtype), dtype).map(drop)
    }

    fn is_scalar(&self) -> bool {
        self.shape().rank() == Some(0)
    }

    /// A scalar itself, and for any other array a symbolic tensor of its shape.
    fn stand_in(&self) -> Result<Tensor> {
        if self.is_scalar() {
            return self.read();
        }
        Input::of(self.spec.clone(), Some("saved".into())).into_tensor()
    }
}

impl From<Tensor> for Saved {
    fn from(tensor: Tensor) -> Self {
        Self { spec: tensor.spec().clone(), read: Rc::new(move || Ok(tensor.clone())) }
    }
}

/// Each of an optimizer's variables with its array in a saved `state`, which is listed as `layout` lists it.
pub(in crate::saving) fn matched_state(
    optimizer: &Optimizer,
    weights: &[Variable],
    state: &[Saved],
    layout: Dialect,
) -> Result<Assignments> {
    let stand_ins = state.iter().map(Saved::stand_in).collect::<Result<Vec<_>>>()?;
    // The optimizer may drop or add scalars, and takes the other arrays in the file's order.
    let mut arrays = state.iter().filter(|saved| !saved.is_scalar());
    let resolve = |(variable, value): (Variable, Tensor)| {
        let saved = if value.is_symbolic() { arrays.next().cloned() } else { Some(value.into()) };
        Ok((variable, saved.ok_or_else(|| error!(DataLoss, "the optimizer's saved state is too short"))?))
    };
    optimizer.matched_state(weights, &stand_ins, layout)?.into_iter().map(resolve).collect()
}

/// Reads the arrays one at a time, each in place of its variable's old value.
pub(in crate::saving) fn assign(assignments: Assignments) -> Result<()> {
    for (variable, saved) in assignments {
        // The variable is locked meanwhile, and a GPU's backup would wait for it.
        let read = || tf::internal::on_host(|| tf::cast(saved.read(), variable.dtype()));
        variable.reload(|| tf::init_scope(read))?;
    }
    Ok(())
}
