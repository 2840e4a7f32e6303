//! Reading and writing variables in the dtype in which a Keras layer computes.

use std::cell::Cell;

use super::op;
use crate::{DType, Result, Tensor, Variable};

thread_local! {
    static COMPUTE_DTYPE: Cell<Option<DType>> = const { Cell::new(None) };
}

/// While `work` runs, this thread reads floating-point variables as `dtype`, and may assign them values of it. With `None`
/// they keep their own. Those of `float64` always do, since no policy mixes that with another dtype.
pub fn autocast<R>(dtype: Option<DType>, work: impl FnOnce() -> R) -> R {
    struct Restore(Option<DType>);
    impl Drop for Restore {
        fn drop(&mut self) {
            COMPUTE_DTYPE.set(self.0);
        }
    }
    let _restore = Restore(COMPUTE_DTYPE.replace(dtype));
    work()
}

impl Variable {
    /// The dtype that stands for its own just now, if that is another.
    fn compute_dtype(&self) -> Option<DType> {
        let own = self.dtype();
        COMPUTE_DTYPE.get().filter(|&dtype| dtype != own && own.is_floating() && own != DType::Float64)
    }

    #[track_caller]
    pub(super) fn cast_after_read(&self, value: Tensor) -> Result<Tensor> {
        match self.compute_dtype().filter(|_| self.autocasts()) {
            Some(dtype) => op("Cast").input(value).attr("DstT", dtype).output(),
            None => Ok(value),
        }
    }

    #[track_caller]
    pub(super) fn cast_before_write(&self, value: Tensor) -> Result<Tensor> {
        if self.compute_dtype() != Some(value.dtype()) {
            return Ok(value);
        }
        op("Cast").input(value).attr("DstT", self.dtype()).output()
    }
}
