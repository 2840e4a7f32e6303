//! The custom operators with which MediaPipe's models look closer at a part of an image, such as an eye.
//!
//! Coarse landmarks give a matrix from a crop's pixels to the image's. The crop is sampled through that matrix, and the
//! landmarks that are found in it go back through it too.

use super::custom::Options;
use crate::prelude::*;

/// The coordinates across and down of some points.
type Points = [Tensor; 2];

/// The points turned about the origin by the angle of this cosine and sine.
fn turned([x, y]: &Points, cos: &Tensor, sin: &Tensor) -> Result<Points> {
    Ok([(cos * x - sin * y).eval()?, (sin * x + cos * y).eval()?])
}

/// The matrix of the smallest crop around some landmarks, in which the line between two others has a given angle.
pub(super) fn crop_matrix(node: &Node) -> Result<Tensor> {
    let options = Options::of(node)?;
    let landmarks = tf::reshape(node.input(0)?, [-1, 3])?;
    let chosen = |indices: Tensor| -> Result<Points> {
        let coordinates = tf::unstack(tf::gather(&landmarks, indices, ()), -1)?;
        Ok([coordinates[0].clone(), coordinates[1].clone()])
    };
    let [left_x, left_y] = chosen(tf::constant(options.int("left_rotation_idx")?)?)?;
    let [right_x, right_y] = chosen(tf::constant(options.int("right_rotation_idx")?)?)?;
    let slope = tf::atan2(right_y - left_y, right_x - left_x)?;
    let angle = tf::subtract(options.float("target_rotation_radians")?, slope)?;
    let (cos, sin) = (tf::cos(&angle)?, tf::sin(&angle)?);
    let turned_back = |points: Points| turned(&points, &cos, &tf::negative(&sin)?);

    // The crop's first corner along one of its axes, and the size of its pixels there.
    let extent = |coordinates: &Tensor, scale: &str, pixels: &str| {
        let pixels = options.int(pixels)?;
        ensure!(pixels > 0, "the crop cannot have {pixels} pixels along a side");
        let (least, greatest) = (tf::reduce_min(coordinates, 0)?, tf::reduce_max(coordinates, 0)?);
        let size = ((&greatest - &least) * options.float(scale)?).eval()?;
        Result::<_>::Ok((((least + greatest - &size) / 2).eval()?, (size / pixels).eval()?))
    };
    let [x, y] = turned(&chosen(tf::constant(options.ints("subset_idxs")?)?)?, &cos, &sin)?;
    let (left, pixel_width) = extent(&x, "scale_x", "output_width")?;
    let (top, pixel_height) = extent(&y, "scale_y", "output_height")?;

    let zero = tf::constant(0f32)?;
    let across = turned_back([pixel_width, zero.clone()])?;
    let down = turned_back([zero.clone(), pixel_height])?;
    let corner = turned_back([left, top])?;
    let row = |axis: usize| tf::stack([&across[axis], &down[axis], &zero, &corner[axis]], 0);
    let unchanged = tf::constant([0f32, 0., 1., 0., 0., 0., 0., 1.]);
    tf::reshape(tf::concat([row(0), row(1), unchanged], 0), [1, 4, 4])
}

/// The points through a 4 by 4 matrix, of which only the part for the plane counts.
fn transformed([x, y]: &Points, matrix: &Tensor) -> Result<Points> {
    let entries = tf::unstack(tf::reshape(matrix, [16]), 0)?;
    let along = |row: usize| (&entries[4 * row] * x + &entries[4 * row + 1] * y + &entries[4 * row + 3]).eval();
    Ok([along(0)?, along(1)?])
}

/// A landmark's depth, if it has one, stays as it is.
pub(super) fn transform_points(node: &Node) -> Result<Tensor> {
    let landmarks = node.input(0)?;
    let [_, _, dimensions] = node.sizes(0)?;
    ensure!(matches!(dimensions, 2 | 3), "a landmark must have two or three coordinates, not {dimensions}");
    let points = [landmarks.slice(s![.., .., 0..1])?, landmarks.slice(s![.., .., 1..2])?];
    let [x, y] = transformed(&points, node.input(1)?)?;
    tf::concat([x, y, landmarks.slice(s![.., .., 2..])?], 2)
}

/// The crop that a matrix describes. It is zero wherever it reaches past the centres of the image's outer pixels.
pub(super) fn transform_image(node: &Node) -> Result<Tensor> {
    let options = Options::of(node)?;
    let [_, height, width, _] = node.sizes(0)?;
    let centres = |name, shape: [i32; 3]| {
        tf::reshape(tf::add(tf::cast(tf::range(options.int(name)?), DType::Float32), 0.5), shape)
    };
    let centres = [centres("output_width", [1, 1, -1])?, centres("output_height", [1, -1, 1])?];
    let [x, y] = transformed(&centres, node.input(1)?)?;
    let points = [tf::subtract(x, 0.5)?, tf::subtract(y, 0.5)?];

    let is_within =
        |at: &Tensor, len: usize| tf::logical_and(tf::greater_equal(at, 0), tf::less_equal(at, len as f32 - 1.));
    let is_inside = tf::logical_and(is_within(&points[0], width), is_within(&points[1], height));
    tf::where_(tf::expand_dims(is_inside, -1), sample(node, &points), 0)
}

pub(super) fn resample(node: &Node) -> Result<Tensor> {
    let warp = node.input(1)?;
    sample(node, &[warp.slice(s![.., .., .., 0])?, warp.slice(s![.., .., .., 1])?])
}

/// The images of input 0 at a grid of points in each, by bilinear interpolation with zeros all around.
fn sample(node: &Node, [x, y]: &Points) -> Result<Tensor> {
    let [batch, height, width, channels] = node.sizes(0)?.map(|size| size as i64);
    let padded = tf::pad(node.input(0)?, [[0, 0], [1, 2], [1, 2], [0, 0]], ());
    let pixels = tf::reshape(padded, [batch, -1, channels])?;
    // The pixel of the padded image before each point, and how far past that the point is.
    let split = |at: &Tensor, len: i64| {
        let at = tf::minimum(tf::maximum(at, -1), len)?;
        let before = tf::floor(&at)?;
        Result::<_>::Ok((tf::add(tf::cast(&before, DType::Int64), 1)?, tf::expand_dims(at - before, -1)?))
    };
    let (column, past_column) = split(x, width)?;
    let (row, past_row) = split(y, height)?;
    let row_len = width + 3;
    let first = (row * row_len + column).eval()?;

    let pixel =
        |offset: i64| op("GatherV2").input(&pixels).input(&first + offset).input(1).attr("batch_dims", 1).output();
    let blend = |a: Tensor, b: Tensor, share: &Tensor| (&a + (b - &a) * share).eval();
    let upper = blend(pixel(0)?, pixel(1)?, &past_column)?;
    let lower = blend(pixel(row_len)?, pixel(row_len + 1)?, &past_column)?;
    blend(upper, lower, &past_row)
}
