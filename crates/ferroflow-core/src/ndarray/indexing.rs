//! Reading and writing what NumPy's brackets select.

use super::promotion::stored_as;
use super::{NDArray, NDArrayView, compute, eagerly};
use crate::ops::region::{self, Region};
use crate::ops::slicing::{Bound, Positions};
use crate::value::dtype::with_width;
use crate::value::index::Item;
use crate::value::shape::{Dims, Show, broadcast, check_rank};
use crate::value::tensor::{Literal, Operand};
use crate::{DType, Index, IntoIndex, IntoTensor, Result, Tensor, ensure, error, where_true};

impl NDArray {
    /// NumPy's `self[index]`, for an index written with [`s!`](crate::s) or as a string.
    ///
    /// ```
    /// # use ferroflow_core::{self as tf, NDArray, s};
    /// let x = NDArray::new([[0, 1], [2, 3], [4, 5]])?;
    /// assert_eq!(x.slice(s![..;-1, 1])?, [5, 3, 1]);
    /// assert_eq!(x.slice(s![[0, -1], [1, 0]])?, [1, 4]);
    /// assert_eq!(x.slice(s![[false, true, false]])?, [[2, 3]]);
    /// # tf::Result::<()>::Ok(())
    /// ```
    ///
    /// # Errors
    /// If a position is out of range, a mask has another shape than the axes that it covers, or there are too many items.
    #[doc(alias = "get")]
    #[track_caller]
    pub fn slice(&self, index: impl IntoIndex) -> Result<NDArrayView> {
        compute(|| Selection::new(self.dims(), index.into_index()?)?.read(self)).map(NDArrayView)
    }

    /// NumPy's `self[index] = value`. The value is broadcast to the selection, and of two for one place the later wins.
    ///
    /// # Errors
    /// As [`slice`](Self::slice), and if the value does not fit in shape, or would lose more than a float's rounding in
    /// this array's dtype. The array is then unchanged.
    #[track_caller]
    pub fn set(&mut self, index: impl IntoIndex, value: impl IntoTensor) -> Result<()> {
        eagerly(|| Selection::new(self.dims(), index.into_index()?)?.write(&mut self.0, value.into_operand()?))
    }
}

pub(super) fn reserved<T>(len: usize) -> Result<Vec<T>> {
    let mut items = Vec::new();
    items.try_reserve_exact(len).map_err(|_| error!(ResourceExhausted, "cannot allocate a list of {len} items"))?;
    Ok(items)
}

/// What an index picks out, in offsets from the array's first element.
#[derive(Default)]
struct Selection {
    start: usize,
    /// The size and stride of each axis of the result that no index array makes.
    axes: Vec<(usize, isize)>,
    /// The offsets that the index arrays give together, and how many of `axes` come before their axes.
    picked: Option<(Tensor, usize)>,
}

/// The number of the array's axes that an item uses up.
fn covered(item: &Item) -> usize {
    match item {
        Item::NewAxis | Item::Ellipsis => 0,
        Item::Tensor(mask) if mask.dtype() == DType::Bool => mask.dims().len(),
        _ => 1,
    }
}

fn bound(bound: Option<Operand>) -> Result<Bound> {
    let Some(bound) = bound else { return Ok(Bound::Open) };
    if let Operand::Literal(Literal::Int(value, _)) = bound {
        return Ok(Bound::At(value.try_into().unwrap_or(i64::MAX)));
    }
    let bound = NDArray::new(bound)?;
    ensure!(
        bound.dtype().is_integer() && bound.ndim() == 0,
        "a slice's bound must be an integer, not {}",
        bound.spec()
    );
    Ok(Bound::At(bound.ints()[0]))
}

impl Selection {
    fn new(dims: &[usize], index: Vec<Index>) -> Result<Self> {
        let mut items = index.into_iter().map(|item| item.0).collect::<Result<Vec<_>>>()?;
        let given: usize = items.iter().map(covered).sum();
        ensure!(given <= dims.len(), "an index of {given} axes is too long for shape {}", Show(dims));
        match items.iter().filter(|item| matches!(item, Item::Ellipsis)).count() {
            0 => items.push(Item::Ellipsis),
            count => ensure!(count == 1, "an index can have only one ellipsis"),
        }
        // Beside index arrays, a single position counts as one. Their axes stay in place only if they stand together.
        let picks = |item: &Item| matches!(item, Item::At(_) | Item::Tensor(_));
        let are_together = items.chunk_by(|a, b| picks(a) == picks(b)).filter(|run| picks(&run[0])).count() == 1;

        let stride = |axis: usize| dims[axis + 1..].iter().product::<usize>();
        let (mut selection, mut axis) = (Self::default(), 0);
        for item in items {
            let next = axis + if matches!(item, Item::Ellipsis) { dims.len() - given } else { covered(&item) };
            match item {
                Item::NewAxis => selection.axes.push((1, 0)),
                Item::Ellipsis => selection.axes.extend((axis..next).map(|axis| (dims[axis], stride(axis) as isize))),
                Item::At(at) => {
                    selection.start += Positions::of_position(Some(at), axis, dims[axis])?.start * stride(axis)
                }
                Item::Range { start, end, step } => {
                    let range = Positions::of_range(bound(start)?, bound(end)?, step, dims[axis]);
                    let range = range.expect("an array's sizes and the bounds are known");
                    selection.start += if range.len > 0 { range.start * stride(axis) } else { 0 };
                    selection
                        .axes
                        .push((range.len, stride(axis) as isize * if range.len > 1 { range.step } else { 0 }));
                }
                Item::Tensor(array) => {
                    let positions = positions(array.try_into()?, &dims[axis..next], axis)?;
                    let offsets = positions * dims[next..].iter().product::<usize>();
                    let place = if are_together { selection.axes.len() } else { 0 };
                    selection.pick(offsets.eval()?, place)?;
                }
            }
            axis = next;
        }
        check_rank(selection.dims().len()).map(|()| selection)
    }

    fn pick(&mut self, mut offsets: Tensor, place: usize) -> Result<()> {
        if let Some((earlier, _)) = self.picked.take() {
            broadcast(earlier.dims(), offsets.dims()).map_err(|error| error.of("index arrays"))?;
            offsets = (earlier + offsets).eval()?;
        }
        self.picked = Some((offsets, place));
        Ok(())
    }

    fn dims(&self) -> Dims {
        let mut dims: Dims = self.axes.iter().map(|axis| axis.0).collect();
        if let Some((offsets, place)) = &self.picked {
            dims.insert_from_slice(*place, offsets.dims());
        }
        dims
    }

    fn read(&self, source: &Tensor) -> Result<Tensor> {
        let dims = self.dims();
        if self.picked.is_none() {
            return Region::new(self.start, &self.axes).read(source, &dims);
        }
        let mut target = Tensor::allocate(source.dtype(), &dims)?;
        with_width!(source.dtype(), T => {
            let (source, target) = (source.data::<T>(), target.data_mut::<T>());
            self.for_each_run(&mut |there, here, len| target[here..][..len].clone_from_slice(&source[there..][..len]))?;
        });
        Ok(target)
    }

    fn write(&self, target: &mut Tensor, value: Operand) -> Result<()> {
        let (dims, value) = (self.dims(), stored_as(value, target.dtype())?);
        let (extra, own) = value.dims().split_at(value.dims().len().saturating_sub(dims.len()));
        ensure!(
            extra.iter().all(|&size| size == 1) && broadcast(own, &dims).is_ok_and(|both| both == dims),
            "a value of shape {} cannot be assigned to a selection of shape {}",
            value.shape(),
            Show(&dims)
        );
        let own = Dims::from_slice(own);
        let mut value = value;
        if !target.is_unshared() {
            // If the value is a slice of the target, copying it spares a copy of the whole.
            value.unshare()?;
            target.unshare()?;
        }
        let spread = Region::whole(&own).broadcast(&dims);
        if self.picked.is_none() {
            return region::copy(&value, &spread, target, &Region::new(self.start, &self.axes));
        }
        let value = spread.read(&value, &dims)?;
        with_width!(target.dtype(), T => {
            let (source, target) = (value.data::<T>(), target.data_mut::<T>());
            self.for_each_run(&mut |there, here, len| target[there..][..len].clone_from_slice(&source[here..][..len]))
        })
    }

    /// Visits each run of neighbouring elements with its offset in the array, its offset in the selection and its length.
    fn for_each_run(&self, visit: &mut dyn FnMut(usize, usize, usize)) -> Result<()> {
        let Some((picked, place)) = self.picked.as_ref().filter(|_| !self.dims().contains(&0)) else { return Ok(()) };
        let ((outer, mut inner), mut len) = (self.axes.split_at(*place), 1);
        while let [rest @ .., (size, stride)] = inner
            && (*size == 1 || *stride == len as isize)
        {
            (inner, len) = (rest, len * size);
        }
        let (inner, mut done) = (offsets(inner)?, 0);
        for outer in offsets(outer)? {
            for &picked in picked.data::<i64>() {
                for inner in &inner {
                    visit(self.start.wrapping_add_signed(outer + picked as isize + inner), done, len);
                    done += len;
                }
            }
        }
        Ok(())
    }
}

/// Where an index array or a mask points among the axes of sizes `covered`, counted in row-major order, as int64.
fn positions(array: NDArray, covered: &[usize], axis: usize) -> Result<Tensor> {
    if array.dtype() == DType::Bool {
        ensure!(
            array.dims() == covered,
            "a mask of shape {} does not fit the sizes {} at axis {axis}",
            array.shape(),
            Show(covered)
        );
        return crate::reshape(where_true(array.ravel()), -1);
    }
    ensure!(array.dtype().is_integer(), "an index array holds integers or bools, not {}", array.dtype());
    let mut positions = Tensor::allocate(DType::Int64, array.dims())?;
    for (slot, position) in positions.data_mut::<i64>().iter_mut().zip(array.ints()) {
        *slot = Positions::of_position(Some(position), axis, covered[0])?.start as i64;
    }
    Ok(positions)
}

/// The offset of each position along some axes, in row-major order.
fn offsets(axes: &[(usize, isize)]) -> Result<Vec<isize>> {
    axes.iter().try_fold(vec![0], |outer, &(size, stride)| {
        let mut all = reserved(outer.len() * size)?;
        all.extend(outer.iter().flat_map(|outer| (0..size as isize).map(move |position| outer + position * stride)));
        Ok(all)
    })
}
