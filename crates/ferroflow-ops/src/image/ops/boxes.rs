//! Drawing boxes, and sampling crops around them. A box is `[top, left, bottom, right]`, as shares of the image.

use ferroflow_core::internal::ops::{Draws, stateful};

use super::{images, number};
use crate::prelude::*;

/// TensorFlow's colours, for when none are given.
const PALETTE: [[f32; 4]; 10] = [
    [1., 1., 0., 1.],
    [0., 0., 1., 1.],
    [1., 0., 0., 1.],
    [0., 1., 0., 1.],
    [0.5, 0., 0.5, 1.],
    [0.5, 0.5, 0., 1.],
    [0.5, 0., 0., 1.],
    [0., 0., 0.5, 1.],
    [0., 1., 1., 1.],
    [1., 0., 1., 1.],
];

pub(super) fn ops() -> Vec<OpDef> {
    vec![
        drawer("DrawBoundingBoxes", "(images: T, boxes: float32) -> (output: T)"),
        drawer("DrawBoundingBoxesV2", "(images: T, boxes: float32, colors: float32) -> (output: T)"),
        stateful(
            "SampleDistortedBoundingBoxV2",
            "(image_size: T, bounding_boxes: float32, min_object_covered: float32)
                -> (begin: T, size: T, bboxes: float32)",
        )
        .attrs("T in ints; aspect_ratio_range: floats = [0.75, 1.33]; area_range: floats = [0.05, 1]")
        .attrs("max_attempts: int = 100; use_image_if_no_bounding_boxes: bool = false")
        .shape(|args| {
            args.input(0).shape().merge_with(&[3].into())?;
            args.input(1).shape().merge_with(&[-1, -1, 4].into())?;
            Ok(vec![[3].into(), [3].into(), [1, 1, 4].into()])
        })
        .kernel(sample_crop),
    ]
}

fn drawer(name: &'static str, signature: &'static str) -> OpDef {
    OpDef::new(name, signature)
        .attrs("T in float16 | float32 = float32")
        .shape(|args| {
            let dims @ [batch, _, _, channels] = images(args, 0)?;
            ensure!([1, 3, 4, dim::UNKNOWN].contains(&channels), "the images must have 1, 3 or 4 channels");
            args.input(1).shape().merge_with(&[batch, dim::UNKNOWN, 4].into())?;
            Ok(dims)
        })
        .kernel(draw)
        .not_differentiable()
}

fn draw(call: &mut Call) -> Result<Tensor> {
    let [_, height, width, channels] = call.args().ranked(0)?;
    let count = call.input(1).dims()[1];
    let mut colors: Vec<&[f32]> = PALETTE.iter().map(|color| &color[..]).collect();
    if call.inputs.get(2).is_some_and(|given| given.count() > 0) {
        let [_, depth] = call.args().ranked(2)?;
        ensure!(depth >= channels, "each colour must have {channels} channels or more");
        colors = call.input(2).data().chunks(depth).collect();
    }
    let mut output = call.input(0).clone();
    output.unshare()?;
    let pixels = output.data_mut::<f32>();
    for (index, corners) in call.input(1).data::<f32>().as_chunks::<4>().0.iter().enumerate() {
        let [top, left, bottom, right] =
            [0, 1, 2, 3].map(|side| (corners[side] * ([height, width][side % 2] - 1) as f32) as i64);
        let (rows, columns) = (top.max(0)..=bottom.min(height as i64 - 1), left.max(0)..=right.min(width as i64 - 1));
        let across =
            [top, bottom].into_iter().filter(|y| rows.contains(y)).flat_map(|y| columns.clone().map(move |x| (y, x)));
        let down =
            [left, right].into_iter().filter(|x| columns.contains(x)).flat_map(|x| rows.clone().map(move |y| (y, x)));
        for (y, x) in across.chain(down) {
            let pixel = (index / count * height + y as usize) * width + x as usize;
            pixels[pixel * channels..][..channels].copy_from_slice(&colors[index % count % colors.len()][..channels]);
        }
    }
    Ok(output)
}

fn sample_crop(call: &mut Call) -> Result<[Tensor; 3]> {
    let size = call.input(0).ints();
    let covered = f64::from(number(call, 2)?);
    let [height, width] = [size[0] as f64, size[1] as f64];
    let range = |name| match *call.float_list(name) {
        [low, high] if 0.0 < low && low <= high => Ok([low, high].map(f64::from)),
        _ => Err(error!(InvalidArgument, "{name} must be two positive numbers in rising order")),
    };
    let aspects = range("aspect_ratio_range")?;
    let areas = range("area_range")?.map(|share| share * height * width);
    let given = call.input(1).data::<f32>();
    ensure!(height > 0.0 && width > 0.0, "the image must have pixels");
    ensure!(given.iter().all(|at| (0.0..=1.0).contains(at)), "the boxes' coordinates must be from 0 to 1");
    ensure!(
        !given.is_empty() || call.flag("use_image_if_no_bounding_boxes"),
        "there are no boxes; set use_image_if_no_bounding_boxes"
    );
    let objects = if given.is_empty() { &[0., 0., 1., 1.] } else { given }.as_chunks::<4>().0;
    let covers = |crop: &[f64; 4], object: &[f32; 4]| {
        let object = [0, 1, 2, 3].map(|side| (f64::from(object[side]) * [height, width][side % 2]).floor());
        let [rows, columns] =
            [0, 1].map(|axis| (crop[axis + 2].min(object[axis + 2]) - crop[axis].max(object[axis])).max(0.0));
        let area = (object[2] - object[0]) * (object[3] - object[1]);
        area >= 1.0 && rows * columns >= covered * area
    };
    let mut draws = Draws::of(call);
    let mut between = |low: f64, high: f64| low + (high - low) * draws.uniform();
    let attempt = |_| {
        let aspect = between(aspects[0], aspects[1]);
        let [least, most] = areas.map(|area| (area / aspect).sqrt().round());
        let most = most.min(height).min(((width + 0.5) / aspect).floor());
        let rows = between(least.min(most), most + 1.0).floor();
        let columns = (rows * aspect).round();
        let (top, left) = (between(0.0, height - rows + 1.0).floor(), between(0.0, width - columns + 1.0).floor());
        let crop = [top, left, top + rows, left + columns];
        let fits = columns <= width && (areas[0]..=areas[1]).contains(&(rows * columns));
        (fits && objects.iter().any(|object| covers(&crop, object))).then_some(crop)
    };
    let [top, left, bottom, right] =
        (0..call.int("max_attempts")).find_map(attempt).unwrap_or([0.0, 0.0, height, width]);
    let ints = |values: [f64; 3]| Tensor::from_indices(values.map(|value| value as i64), call.specs[0].dtype, &[3]);
    let shares = [top / height, left / width, bottom / height, right / width].map(|share| share as f32);
    Ok([ints([top, left, 0.0])?, ints([bottom - top, right - left, -1.0])?, [[shares]].into_tensor()?])
}
