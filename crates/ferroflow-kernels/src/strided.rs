//! Copies between strided views, which is all that slicing, padding, joining, tiling and transposing do.

use std::cmp::Reverse;

use smallvec::SmallVec;

use crate::parallel::{self, Disjoint};

/// The side of the squares in which a transposition goes, so that both sides use whole cache lines.
const BLOCK: usize = 16;

/// Where the elements of a view lie in a slice, counted in elements.
#[derive(Clone, Copy, Debug)]
pub struct Layout<'a> {
    /// The position of the first element.
    pub offset: usize,
    /// The step along each dimension, which may be negative or zero.
    pub strides: &'a [isize],
}

impl Layout<'_> {
    fn assert_within(&self, dims: &[usize], len: usize) {
        assert_eq!(self.strides.len(), dims.len(), "a layout needs one stride for each dimension");
        let (mut low, mut high) = (self.offset as i128, self.offset as i128);
        for (&dim, &stride) in dims.iter().zip(self.strides) {
            let reach = (dim - 1) as i128 * stride as i128;
            (low, high) = (low.saturating_add(reach.min(0)), high.saturating_add(reach.max(0)));
        }
        assert!(low >= 0 && high < len as i128, "{self:?} of shape {dims:?} leaves a slice of {len}");
    }
}

#[derive(Clone, Copy)]
struct Axis {
    size: usize,
    from: isize,
    to: isize,
}

/// A copy reduced to as few axes as possible, outermost first.
struct Plan {
    axes: SmallVec<[Axis; 6]>,
    tasks: usize,
    /// The axis that the tasks share out.
    split: usize,
}

impl Plan {
    fn new(dims: &[usize], from: Layout, to: Layout, width: usize) -> Self {
        let all = dims.iter().zip(from.strides).zip(to.strides).map(|((&size, &from), &to)| Axis { size, from, to });
        let mut axes: SmallVec<[Axis; 6]> = all.filter(|axis| axis.size > 1).collect();
        axes.sort_by_key(|axis| Reverse(axis.to.unsigned_abs()));
        axes.dedup_by(|inner, outer| {
            let size = inner.size as isize;
            let continues = outer.from == inner.from * size && outer.to == inner.to * size;
            if continues {
                *outer = Axis { size: outer.size * inner.size, ..*inner };
            }
            continues
        });
        // Threads may share the target only if each axis steps over everything that the inner ones reach.
        let apart = axes.iter().rev().try_fold(0, |reach, axis| {
            (axis.to.unsigned_abs() > reach).then(|| reach + (axis.size - 1) * axis.to.unsigned_abs())
        });
        let contiguous = axes.last().is_none_or(|inner| inner.from == 1 && inner.to == 1);
        let tasks = apart.map_or(1, |_| {
            let len: usize = axes.iter().map(|axis| axis.size).product();
            parallel::tasks_for(if contiguous { len * width / 16 } else { len })
        });
        // The source's own innermost axis goes next to the target's, for `walk` to take the two in squares.
        if let Some(index) = (0..axes.len()).rfind(|&index| axes[index].from.abs() == 1) {
            let last = axes.len() - 1;
            if index < last {
                axes[index..last].rotate_left(1);
            }
        }
        let split = (0..axes.len()).min_by_key(|&index| Reverse(axes[index].size.min(4 * tasks))).unwrap_or(0);
        Self { tasks: axes.get(split).map_or(1, |axis| axis.size.min(tasks)), axes, split }
    }
}

/// Copies a view of shape `dims` from `source` to `target`, whose other elements stay as they are.
pub fn copy<T: Clone + Send + Sync>(dims: &[usize], source: &[T], from: Layout, target: &mut [T], to: Layout) {
    if dims.contains(&0) {
        return;
    }
    from.assert_within(dims, source.len());
    to.assert_within(dims, target.len());
    let (plan, target) = (Plan::new(dims, from, to, size_of::<T>()), Disjoint(target.as_mut_ptr()));
    parallel::for_each(plan.tasks, &|task| {
        let mut axes = SmallVec::<[Axis; 6]>::from_slice(&plan.axes);
        let (mut from, mut to) = (from.offset as isize, to.offset as isize);
        if let Some(axis) = axes.get_mut(plan.split) {
            let part = parallel::part(axis.size, plan.tasks, task);
            axis.size = part.len();
            (from, to) = (from + part.start as isize * axis.from, to + part.start as isize * axis.to);
        }
        // SAFETY: both views were checked to lie in their slices, and there are several tasks only where no two
        // positions of the target coincide.
        unsafe { walk(&axes, source.as_ptr().offset(from), target.get().offset(to)) }
    });
}

/// # Safety
/// Every position that the axes reach must be valid from both pointers, and those of `target` not otherwise in use.
unsafe fn walk<T: Clone>(axes: &[Axis], source: *const T, target: *mut T) {
    // SAFETY: each arm visits only positions that the axes reach.
    unsafe {
        match *axes {
            [] => (*target).clone_from(&*source),
            [axis] => run(axis, source, target),
            [rows, columns] => {
                let transposes = rows.from.abs() == 1 && columns.from.abs() > 1;
                let (height, width) = if transposes { (BLOCK, BLOCK) } else { (rows.size, columns.size) };
                for top in (0..rows.size).step_by(height) {
                    for left in (0..columns.size).step_by(width) {
                        let (axis, left) = (Axis { size: width.min(columns.size - left), ..columns }, left as isize);
                        for row in top as isize..rows.size.min(top + height) as isize {
                            let (from, to) = (row * rows.from + left * axis.from, row * rows.to + left * axis.to);
                            run(axis, source.offset(from), target.offset(to));
                        }
                    }
                }
            }
            [outer, ref inner @ ..] => {
                for i in 0..outer.size as isize {
                    walk(inner, source.offset(i * outer.from), target.offset(i * outer.to));
                }
            }
        }
    }
}

/// # Safety
/// As for [`walk`].
#[inline(always)]
unsafe fn run<T: Clone>(Axis { size, from, to }: Axis, source: *const T, target: *mut T) {
    use std::slice::{from_raw_parts, from_raw_parts_mut};
    // SAFETY: a stride of one makes the axis a slice; otherwise its positions are visited one by one.
    unsafe {
        match (from, to) {
            (1, 1) => from_raw_parts_mut(target, size).clone_from_slice(from_raw_parts(source, size)),
            (0, 1) => from_raw_parts_mut(target, size).fill((*source).clone()),
            _ => (0..size as isize).for_each(|i| (*target.offset(i * to)).clone_from(&*source.offset(i * from))),
        }
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;
    use crate::testing::pick;

    /// The offset, strides and slice length of a permuted view that steps by one of `steps` along each dimension.
    fn view(rng: &mut Rng, dims: &[usize], steps: &[isize]) -> (usize, Vec<isize>, usize) {
        let (mut order, mut strides) = (Vec::from_iter((0..dims.len()).rev()), vec![0; dims.len()]);
        if rng.bool() {
            rng.shuffle(&mut order);
        }
        let (mut offset, mut len) = (rng.usize(..3), 1);
        for axis in order {
            let step = pick(rng, steps);
            strides[axis] = step * len as isize;
            offset += dims[axis].saturating_sub(1) * (-strides[axis]).max(0) as usize;
            len *= (dims[axis] * step.unsigned_abs()).max(1);
        }
        (offset, strides, len + 2)
    }

    #[test]
    fn copies_exactly_the_addressed_elements() {
        for seed in 0..600 {
            let rng = &mut Rng::with_seed(seed);
            let dims: Vec<_> = (0..rng.usize(..5)).map(|_| pick(rng, &[0, 1, 2, 3, 3, 5, 17, 17, 35])).collect();
            let (from, to) = (view(rng, &dims, &[1, 1, 1, 1, 0, -1, 2]), view(rng, &dims, &[1, 1, 1, 1, 1, -1, 2]));
            let (source, mut got, mut want) = (Vec::from_iter(1..=from.2), vec![0; to.2], vec![0; to.2]);
            let (from, to) = (Layout { offset: from.0, strides: &from.1 }, Layout { offset: to.0, strides: &to.1 });
            copy(&dims, &source, from, &mut got, to);
            for position in 0..dims.iter().product() {
                let place = |layout: Layout| {
                    let step = |(at, rest): (isize, usize), (dim, stride): (&usize, &isize)| {
                        (at + (rest % dim) as isize * stride, rest / dim)
                    };
                    dims.iter().zip(layout.strides).fold((layout.offset as isize, position), step).0 as usize
                };
                want[place(to)] = source[place(from)];
            }
            assert!(got == want, "seed {seed}");
        }
    }

    #[test]
    #[should_panic(expected = "leaves a slice of 3")]
    fn a_view_outside_its_slice_is_refused() {
        let backwards = Layout { offset: 1, strides: &[-1] };
        copy(&[3], &[1, 2, 3], backwards, &mut [0; 3], Layout { offset: 0, strides: &[1] });
    }
}
