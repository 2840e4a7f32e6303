//! Reading a tensor at places between its elements, and beyond its edges.

use super::geometry::{rank_of, size, size_of};
use crate::prelude::*;

/// Where along one axis the points lie, and how they are read there.
pub(crate) enum Coordinate {
    Nearest(Tensor),
    Linear(Tensor),
}

impl Coordinate {
    /// The indices that each point is blended from, and their weights.
    fn taps(&self, dtype: DType) -> Result<Vec<(Tensor, Tensor)>> {
        let tap = |index: Result<Tensor>, weight: Result<Tensor>| {
            Ok((tf::cast(index, DType::Int32)?, tf::cast(weight, dtype)?))
        };
        match self {
            Self::Nearest(places) => [tap(tf::round(places), size(1))].into_iter().collect(),
            Self::Linear(places) => {
                let below = tf::floor(places)?;
                let share = tf::subtract(places, &below)?;
                [tap(Ok(below.clone()), tf::subtract(1, &share)), tap(tf::add(below, 1), Ok(share))]
                    .into_iter()
                    .collect()
            }
        }
    }
}

/// The index inside an axis that stands for one that may lie outside it.
fn inside(index: &Tensor, length: &Tensor, fill_mode: &str) -> Result<Tensor> {
    let folded = |period: Tensor, turn: Tensor| {
        let phase = math::floormod(index, period)?;
        tf::minimum(&phase, turn - &phase)
    };
    match fill_mode {
        "constant" | "nearest" => tf::minimum(tf::maximum(index, 0), length - 1),
        "wrap" => math::floormod(index, length),
        "reflect" => folded((length * 2).eval()?, (length * 2 - 1).eval()?),
        "mirror" => folded(tf::maximum(length * 2 - 2, 1)?, (length * 2 - 2).eval()?),
        _ => bail!("fill_mode must be constant, nearest, wrap, mirror or reflect, not {fill_mode:?}"),
    }
}

/// One of the elements that a point is blended from, as far as its axes are known.
struct Neighbour {
    /// In the flattened tensor.
    position: Tensor,
    is_inside: Tensor,
    weight: Tensor,
}

/// The values of `x` at points that have a coordinate for each of its axes.
pub(crate) fn interpolate(x: &Tensor, coordinates: Vec<Coordinate>, fill_mode: &str, filler: f64) -> Result<Tensor> {
    /// Each axis doubles the neighbours.
    const HIGHEST_RANK: usize = 8;
    let fits = x.rank() == Some(coordinates.len()) && (1..=HIGHEST_RANK).contains(&coordinates.len());
    ensure!(fits, "{} coordinates do not fit an input of shape {}", coordinates.len(), x.shape());
    let dtype = if x.dtype().is_floating() { x.dtype() } else { DType::Float32 };

    let mut neighbours =
        vec![Neighbour { position: size(0)?, is_inside: tf::constant(true)?, weight: tf::cast(1, dtype)? }];
    for (axis, coordinate) in (0..).zip(&coordinates) {
        let length = size_of(x, axis)?;
        let mut extended = Vec::new();
        for (index, weight) in coordinate.taps(dtype)? {
            let moved = inside(&index, &length, fill_mode)?;
            for known in &neighbours {
                extended.push(Neighbour {
                    position: (&known.position * &length + &moved).eval()?,
                    is_inside: tf::logical_and(&known.is_inside, moved.equal(&index))?,
                    weight: tf::multiply(&known.weight, &weight)?,
                });
            }
        }
        neighbours = extended;
    }
    let elements = tf::cast(tf::reshape(x, [-1]), dtype)?;
    let share = |Neighbour { position, is_inside, weight }: Neighbour| {
        let values = tf::gather(&elements, position, 0)?;
        tf::multiply(if fill_mode == "constant" { tf::where_(is_inside, values, filler)? } else { values }, weight)
    };
    let blended = tf::add_n(neighbours.into_iter().map(share))?;
    tf::cast(if x.dtype().is_integer() { tf::round(blended)? } else { blended }, x.dtype())
}

/// The indices along one axis of `x`, in a shape that broadcasts to `x`.
pub(crate) fn positions(x: &Tensor, axis: i64) -> Result<Tensor> {
    let later_axes = axis + 1..rank_of(x.shape())? as i64;
    later_axes.into_iter().try_fold(tf::range(size_of(x, axis)?)?, |indices, _| tf::expand_dims(indices, -1))
}

/// Images with their channels last, read at a row and a column for each pixel. Those have an axis of size 1 for the channels.
pub(crate) fn sample_pixels(
    images: &Tensor,
    places: [Tensor; 2],
    is_nearest: bool,
    fill_mode: &str,
    filler: f64,
) -> Result<Tensor> {
    let [rows, columns] = places.map(if is_nearest { Coordinate::Nearest } else { Coordinate::Linear });
    let [image, channel] = [positions(images, 0)?, positions(images, 3)?].map(Coordinate::Nearest);
    tf::ensure_shape(interpolate(images, vec![image, rows, columns, channel], fill_mode, filler), images.shape())
}
