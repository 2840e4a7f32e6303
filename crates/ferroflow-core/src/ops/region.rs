//! Strided parts of tensors. Slicing, joining, padding, tiling and transposing are all copies between them.

use ferroflow_kernels::strided::{self, Layout};
use smallvec::SmallVec;

use super::prelude::*;

/// Some of a tensor's elements, in the order in which they are read or written.
#[derive(Clone)]
pub(crate) struct Region {
    pub dims: Dims,
    offset: usize,
    strides: SmallVec<[isize; 5]>,
}

impl Region {
    /// All of a tensor of this shape, in row-major order.
    pub(crate) fn whole(dims: &[usize]) -> Self {
        let mut strides = SmallVec::from_elem(1, dims.len());
        for axis in (1..dims.len()).rev() {
            strides[axis - 1] = strides[axis] * dims[axis] as isize;
        }
        Self { dims: Dims::from_slice(dims), offset: 0, strides }
    }

    /// From an offset on, with a size and a stride for each axis.
    pub(crate) fn new(offset: usize, axes: &[(usize, isize)]) -> Self {
        let (dims, strides) = axes.iter().copied().unzip();
        Self { dims, offset, strides }
    }

    /// `len` positions along an axis, from `start` on.
    pub(crate) fn narrow(self, axis: usize, start: usize, len: usize) -> Self {
        self.step(axis, start, len, 1)
    }

    /// `len` positions along an axis, `step` apart from `start` on.
    pub(crate) fn step(mut self, axis: usize, start: usize, len: usize, step: isize) -> Self {
        if len > 0 {
            self.offset = self.offset.wrapping_add_signed(start as isize * self.strides[axis]);
        }
        // With one position the step is never taken, and may be too large to scale.
        self.strides[axis] *= if len > 1 { step } else { 1 };
        self.dims[axis] = len;
        self
    }

    pub(crate) fn reverse(self, axis: usize) -> Self {
        let len = self.dims[axis];
        self.step(axis, len.saturating_sub(1), len, -1)
    }

    /// Axis `order[i]` in place `i`.
    pub(crate) fn permute(self, order: &[usize]) -> Self {
        let dims = order.iter().map(|&axis| self.dims[axis]).collect();
        Self { dims, offset: self.offset, strides: order.iter().map(|&axis| self.strides[axis]).collect() }
    }

    /// Axis `i` as axis `targets[i]`. Axes that share a target, whose sizes must agree, move together, and one without
    /// a target stays at its first position.
    pub(crate) fn diagonal(self, targets: &[Option<usize>]) -> Self {
        let rank = targets.iter().flatten().max().map_or(0, |last| last + 1);
        let (mut dims, mut strides) = (Dims::from_elem(0, rank), SmallVec::from_elem(0, rank));
        for (axis, target) in targets.iter().enumerate().filter_map(|(axis, target)| Some((axis, (*target)?))) {
            dims[target] = self.dims[axis];
            strides[target] += self.strides[axis];
        }
        Self { dims, offset: self.offset, strides }
    }

    /// Repeated as broadcasting to `dims` would, which must be possible.
    pub(crate) fn broadcast(self, dims: &[usize]) -> Self {
        let mut strides = SmallVec::from_elem(0, dims.len() - self.dims.len());
        strides.extend(self.dims.iter().zip(self.strides).map(|(&size, stride)| if size == 1 { 0 } else { stride }));
        Self { dims: Dims::from_slice(dims), offset: self.offset, strides }
    }

    /// The same elements in the same order, without the axes of size 1.
    pub(crate) fn squeeze(self) -> Self {
        let (dims, strides) = self.dims.into_iter().zip(self.strides).filter(|&(size, _)| size != 1).unzip();
        Self { dims, offset: self.offset, strides }
    }

    #[cfg(feature = "gpu")]
    pub(crate) fn offset(&self) -> usize {
        self.offset
    }

    /// The size and the stride of each axis.
    pub(crate) fn axes(&self) -> impl DoubleEndedIterator<Item = (usize, isize)> {
        self.dims.iter().copied().zip(self.strides.iter().copied())
    }

    fn is_contiguous(&self) -> bool {
        let mut axes = self.dims.iter().zip(&self.strides).rev().filter(|(size, _)| **size != 1);
        axes.try_fold(1, |run, (&size, &stride)| (stride == run).then(|| run * size as isize)).is_some()
    }

    /// Where the elements begin, if they are one run.
    pub(crate) fn start_of_run(&self) -> Option<usize> {
        self.is_contiguous().then_some(self.offset)
    }

    /// The elements of `source` here, as a tensor of shape `dims`. One run of them is shared rather than copied.
    ///
    /// A tensor that is only on a GPU is read there.
    pub(crate) fn read(&self, source: &Tensor, dims: &[usize]) -> Result<Tensor> {
        if let Some(resident) = source.only_resident().filter(|_| !dims.contains(&0)) {
            let in_place = resident.read_strided(self.offset, &Vec::from_iter(self.axes()), dims);
            return in_place.unwrap_or_else(|| self.read(source.at_home()?, dims));
        }
        if self.is_contiguous() && !dims.contains(&0) {
            return Ok(source.view(self.offset, dims));
        }
        let mut target = Tensor::allocate(source.dtype(), dims)?;
        copy(source, self, &mut target, &Self::whole(&self.dims))?;
        Ok(target)
    }

    /// Writes all of `source`, which has as many elements, to this region of an unshared `target`.
    pub(crate) fn write(&self, target: &mut Tensor, source: &Tensor) -> Result<()> {
        copy(source, &Self::whole(&self.dims), target, self)
    }

    /// Sets this region of an unshared `target` to the only element of `value`.
    pub(crate) fn fill(&self, target: &mut Tensor, value: &Tensor) -> Result<()> {
        copy(value, &Self::whole(&[]).broadcast(&self.dims), target, self)
    }
}

/// Copies between two regions of the same sizes. `target` must be unshared.
pub(crate) fn copy(source: &Tensor, from: &Region, target: &mut Tensor, to: &Region) -> Result<()> {
    if !from.dims.contains(&0) {
        let [from_layout, to_layout] =
            [from, to].map(|region| Layout { offset: region.offset, strides: &region.strides });
        with_width!(source.dtype(), T => strided::copy::<T>(&from.dims, source.data(), from_layout, target.data_mut(), to_layout));
    }
    Ok(())
}

/// An eager tensor expanded to a shape that it can be broadcast to.
pub fn broadcast(source: &Tensor, dims: &[usize]) -> Result<Tensor> {
    Region::whole(source.dims()).broadcast(dims).read(source, dims)
}

/// An eager tensor with axis `order[i]` in place `i`.
pub fn transpose(source: &Tensor, order: &[usize]) -> Result<Tensor> {
    let region = Region::whole(source.dims()).permute(order);
    region.read(source, &region.dims)
}

/// The sizes before an axis multiplied, the axis's own, and those after it multiplied.
pub fn around(dims: &[usize], axis: usize) -> [usize; 3] {
    [dims[..axis].iter().product(), dims[axis], dims[axis + 1..].iter().product()]
}
