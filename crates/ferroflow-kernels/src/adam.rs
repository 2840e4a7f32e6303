//! Adam's update in one pass, from a whole gradient or from some rows of an embedding table's.
//!
//! A row that has had a gradient keeps moving, since its averages decay. One whose averages are still zero stays exactly
//! as it is, so only the others are touched.

use fearless_simd::prelude::*;
use ferroflow_ir::adam::Adam;

use crate::parallel::{self, part};
use crate::scratch::Scratch;
use crate::shared::Shared;
use crate::simd::dispatch;
use crate::simd::vector::{Vector, lanes, lanes_of, load, map, store};

/// A table and its two averages, which have its shape.
pub struct Table<'a> {
    /// The length of a row, which is not zero.
    pub width: usize,
    /// The weights.
    pub weights: &'a mut [f32],
    /// The gradient's average.
    pub momentum: &'a mut [f32],
    /// The average of its square.
    pub velocity: &'a mut [f32],
}

/// One step of [`Adam`] at this learning `rate`. The arrays are the weights and their two averages, as long as the gradient.
pub fn update_all(settings: Adam, rate: f32, gradient: &[f32], arrays: [&mut [f32]; 3]) {
    let len = gradient.len();
    assert!(arrays.iter().all(|array| array.len() == len), "the gradient does not match the weights");
    let arrays = arrays.map(Shared::new);
    let task_len = len.div_ceil(parallel::tasks_for(len)).next_multiple_of(64).max(1);
    parallel::for_each(len.div_ceil(task_len), &|task| {
        let gradient = &gradient[task * task_len..len.min((task + 1) * task_len)];
        // SAFETY: tasks take ranges apart.
        let [weights, momenta, velocities] =
            arrays.each_ref().map(|array| unsafe { array.piece_mut(task * task_len, gradient.len()) });
        dispatch!(simd => for at in (0..gradient.len()).step_by(lanes_of(simd)) {
            let terms = load(simd, &gradient[at..]);
            let arrays = [&mut weights[at..], &mut momenta[at..], &mut velocities[at..]];
            update_vector(simd, settings, rate, [terms, terms * terms], arrays);
        });
    });
}

/// Updates the first vector of each array, given the gradient and its square.
#[inline(always)]
fn update_vector<S: Simd>(simd: S, settings: Adam, rate: f32, [sum, square]: [Vector<S>; 2], arrays: [&mut [f32]; 3]) {
    let [weights, momenta, velocities] = arrays;
    let (momentum, velocity) = (load(simd, momenta), load(simd, velocities));
    let momentum = momentum + (sum - momentum) * settings.momentum_rate;
    let velocity = velocity + (square - velocity) * settings.velocity_rate;
    let step = momentum * rate / (velocity.sqrt() + settings.epsilon);
    store::<S>(momentum, momenta);
    store::<S>(velocity, velocities);
    store::<S>(load(simd, weights) - step, weights);
}

/// One step of [`Adam`] for a table.
pub struct RowUpdate<'a> {
    /// What is computed.
    pub settings: Adam,
    /// The learning rate, corrected for the step's number.
    pub rate: f32,
    /// The table's row for each of the gradient's.
    pub rows: &'a [usize],
    /// The gradient's rows.
    pub gradient: &'a [f32],
}

/// The rows of a table whose averages may be other than zero, as a bit for each.
pub struct MovingRows(Vec<u64>);

impl MovingRows {
    /// Finds them by reading all of the averages.
    pub fn of(table: &Table) -> Self {
        let is_moving = |averages: &[f32]| averages.iter().fold(0, |bits, average| bits | average.to_bits()) != 0;
        let mut found = Self(vec![0; (table.weights.len() / table.width).div_ceil(64)]);
        let rows = table.momentum.chunks_exact(table.width).zip(table.velocity.chunks_exact(table.width));
        for (row, (momentum, velocity)) in rows.enumerate() {
            if is_moving(momentum) || is_moving(velocity) {
                found.insert(row);
            }
        }
        found
    }

    fn insert(&mut self, row: usize) {
        self.0[row / 64] |= 1 << (row % 64);
    }

    /// The rows, in rising order.
    fn list(&self) -> Scratch<usize> {
        let rows = self.0.iter().enumerate().flat_map(|(index, &word)| {
            let without_lowest = |&rest: &u64| Some(rest & rest.wrapping_sub(1));
            let rests = std::iter::successors(Some(word), without_lowest).take_while(|&rest| rest != 0);
            rests.map(move |rest| 64 * index + rest.trailing_zeros() as usize)
        });
        Scratch::collect(self.0.iter().map(|word| word.count_ones() as usize).sum(), rows)
    }
}

impl RowUpdate<'_> {
    /// Updates the `moving` rows of `table`, to which it adds those of the gradient.
    pub fn apply(&self, table: Table, moving: &mut MovingRows) {
        let width = table.width;
        self.rows.iter().for_each(|&row| moving.insert(row));
        if !self.rate.is_finite() {
            // Even a zero average then spoils its weights.
            (0..table.weights.len() / width).for_each(|row| moving.insert(row));
        }
        let moving = moving.list();
        // Each of the table's rows with the place of a gradient for it. Those that repeat stay in their order.
        let mut given =
            Scratch::collect(self.rows.len(), self.rows.iter().enumerate().map(|(place, &row)| [row, place]));
        given.sort_unstable();

        let arrays = [table.weights, table.momentum, table.velocity].map(Shared::new);
        let tasks = parallel::tasks_for(moving.len() * width).min(moving.len());
        parallel::for_each(tasks, &|task| {
            let own = &moving[part(moving.len(), tasks, task)];
            let mut given = &given[given.partition_point(|&[row, _]| row < own[0])..];
            let mut sums = Scratch::new(2 * width);
            dispatch!(simd => for &row in own {
                let count = given.iter().take_while(|&&[other, _]| other == row).count();
                // SAFETY: the list has each row once, and this part of it is the task's.
                let rows = arrays.each_ref().map(|array| unsafe { array.piece_mut(row * width, width) });
                self.update_row(simd, &given[..count], &mut sums, rows);
                given = &given[count..];
            });
        });
    }

    #[inline(always)]
    fn update_row<S: Simd>(&self, simd: S, given: &[[usize; 2]], sums: &mut [f32], rows: [&mut [f32]; 3]) {
        let [weights, momenta, velocities] = rows;
        let (sums, squares) = sums.split_at_mut(weights.len());
        if !given.is_empty() {
            sums.fill(0.);
            squares.fill(0.);
        }
        for &[_, place] in given {
            let gradient = &self.gradient[place * weights.len()..][..weights.len()];
            map!(simd, sum in &mut *sums, |gradient| sum + gradient);
            map!(simd, sum in &mut *squares, |gradient| sum + gradient * gradient);
        }
        for at in (0..weights.len()).step_by(lanes::<S>()) {
            let (sum, square): (&[f32], &[f32]) =
                if given.is_empty() { (&[], &[]) } else { (&sums[at..], &squares[at..]) };
            let arrays = [&mut weights[at..], &mut momenta[at..], &mut velocities[at..]];
            update_vector(simd, self.settings, self.rate, [load(simd, sum), load(simd, square)], arrays);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{check, integers, pick};

    /// The step over the whole table.
    fn naive(update: &RowUpdate, width: usize, [weights, momentum, velocity]: &mut [Vec<f32>; 3]) {
        let Adam { momentum_rate, velocity_rate, epsilon } = update.settings;
        for at in 0..weights.len() {
            let places = (0..update.rows.len()).filter(|&place| update.rows[place] == at / width);
            let terms = places.map(|place| update.gradient[place * width + at % width]);
            momentum[at] += (terms.clone().sum::<f32>() - momentum[at]) * momentum_rate;
            velocity[at] += (terms.map(|term| term * term).sum::<f32>() - velocity[at]) * velocity_rate;
            weights[at] -= momentum[at] * update.rate / (velocity[at].sqrt() + epsilon);
        }
    }

    #[test]
    fn a_whole_gradient_is_a_list_of_one_row() {
        check(30, |rng| {
            let len = pick(rng, &[1, 16, 77, 70_001]);
            let mut arrays = [integers(rng, len), integers(rng, len), vec![0.25; len]];
            let (mut want, gradient) = (arrays.clone(), integers(rng, len));
            let settings = Adam { momentum_rate: 0.1, velocity_rate: 0.001, epsilon: 1e-7 };
            update_all(settings, 0.01, &gradient, arrays.each_mut().map(Vec::as_mut_slice));
            naive(&RowUpdate { settings, rate: 0.01, rows: &[0], gradient: &gradient }, len, &mut want);
            assert_eq!(arrays, want);
        });
    }

    #[test]
    fn matches_the_naive_twin_to_the_bit() {
        check(30, |rng| {
            let (count, width) = (pick(rng, &[1, 70, 300]), pick(rng, &[1, 16, 77]));
            let mut arrays = [integers(rng, count * width), vec![0.; count * width], vec![0.; count * width]];
            arrays[1][rng.usize(..count * width)] = 0.5;
            arrays[2][rng.usize(..count * width)] = 0.25;
            let (mut want, mut moving) = (arrays.clone(), None);
            for _ in 0..3 {
                let rows = Vec::from_iter((0..pick(rng, &[0, 5, 150])).map(|_| rng.usize(..count)));
                let gradient = integers(rng, rows.len() * width);
                let settings = Adam { momentum_rate: 0.1, velocity_rate: 0.001, epsilon: 1e-7 };
                let update = RowUpdate { settings, rate: 0.01, rows: &rows, gradient: &gradient };
                let [weights, momentum, velocity] = &mut arrays;
                let table = Table { width, weights, momentum, velocity };
                let moving = moving.get_or_insert_with(|| MovingRows::of(&table));
                update.apply(table, moving);
                naive(&update, width, &mut want);
                assert_eq!(arrays, want);
            }
        });
    }
}
