//! The image layers in training: against Keras where they can be made repeatable, and otherwise by what must hold.

use ferroflow::keras::{self, AnyLayer, ConfigValue, layers::*};
use ferroflow::{self as tf, Result, Tensor, Tensors, s};
use serde_json::Value;

use crate::records::{RECORDS, compare, list, tensor};
use crate::support::assert_close;

/// Named tensors from a record, which may nest.
pub fn named(stored: &Value) -> Result<Tensors> {
    if stored.get("dtype").is_some() {
        return Ok(tensor(stored).into());
    }
    Tensors::named(stored.as_object().unwrap().iter().map(|(name, field)| (name, named(field))))
}

/// Four images of one value each, which is also their class and fills their masks.
fn flat_images() -> Result<Tensors> {
    let images = tf::broadcast_to(tf::reshape([0f32, 1., 2., 3.], [4, 1, 1, 1]), [4, 40, 40, 1])?;
    Tensors::named([("images", images.clone()), ("segmentation_masks", images), ("labels", tf::eye(4, ())?)])
}

fn field(sample: &Tensors, name: &str) -> Result<Tensor> {
    sample.field(name)?.single().cloned()
}

fn largest_gap(left: &Tensor, right: &Tensor) -> Result<f32> {
    tf::reduce_max(tf::abs(left - right), ())?.item()
}

#[test]
fn masks_and_boxes_follow_their_images_as_in_keras() -> Result<()> {
    for record in list(&RECORDS["samples"]) {
        let outputs = AnyLayer::from_json(&record["object"])?.apply(named(&record["inputs"])?)?;
        compare(&record["name"].to_string(), &outputs, &named(&record["outputs"])?)?;
    }
    Ok(())
}

#[test]
fn mixed_labels_are_the_shares_of_the_pixels() -> Result<()> {
    let layers: [AnyLayer; 3] = [
        MixUp::new().alpha(2.0).seed(1).into(),
        CutMix::new().factor([1, 1]).seed(1).into(),
        Mosaic::new().seed(1).into(),
    ];
    for layer in layers {
        let mut has_mixed = false;
        for _ in 0..4 {
            let mixed = layer.apply(flat_images()?)?;
            let (images, labels) = (field(&mixed, "images")?, field(&mixed, "labels")?);
            let mean_class = tf::reduce_sum(&labels * tf::constant([0f32, 1., 2., 3.]), 1)?;
            // CutMix's rectangle is rounded to whole pixels, and its labels are not.
            assert!(largest_gap(&tf::reduce_mean(&images, [1, 2, 3])?, &mean_class)? < 0.16, "{layer:?}");
            assert_close(tf::reduce_sum(&labels, 1), [1.0; 4]);
            assert_eq!(largest_gap(&images, &field(&mixed, "segmentation_masks")?)?, 0.0);
            has_mixed |= largest_gap(&labels, &tf::eye(4, ())?)? > 0.1;
        }
        assert!(has_mixed, "{layer:?}");
    }
    Ok(())
}

#[test]
fn a_box_stays_around_its_object() -> Result<()> {
    let object = tf::pad(tf::ones([8, 8, 12, 1], ()), [[0, 0], [10, 22], [8, 20], [0, 0]], ())?;
    let boxes = tf::tile([[[8f32, 10., 20., 18.]]], [8, 1, 1])?;
    let boxes = Tensors::named([("boxes", boxes), ("labels", tf::ones([8, 1], tf::int32)?)])?;
    let sample = Tensors::named([("images", object.into()), ("bounding_boxes", boxes)])?;
    let layers: [AnyLayer; 5] = [
        RandomFlip::new().bounding_box_format("xyxy").into(),
        RandomShear::new().x_factor(0.2).y_factor(0.2).fill_mode("constant").bounding_box_format("xyxy").into(),
        RandomPerspective::new().factor([1, 1]).scale(0.4).bounding_box_format("xyxy").into(),
        RandomCrop::new(34, 34).bounding_box_format("xyxy").into(),
        Resizing::new(30, 40).pad_to_aspect_ratio(true).bounding_box_format("xyxy").into(),
    ];
    for layer in layers {
        let moved = layer.apply(&sample)?;
        let is_object = field(&moved, "images")?.slice(s![.., .., .., 0])?.greater(0.2)?;
        let span = |other_axis: i64| {
            let is_covered = tf::reduce_any(&is_object, other_axis)?;
            let places = tf::cast(tf::range(is_covered.shape().dim(1)? as i32), tf::float32)?;
            let first = tf::reduce_min(tf::where_(&is_covered, &places, 99), 1)?;
            Result::<_>::Ok([first, tf::reduce_max(tf::where_(&is_covered, &places + 1, 0), 1)?])
        };
        let ([left, right], [top, bottom]) = (span(1)?, span(2)?);
        let found = field(&moved.field("bounding_boxes")?, "boxes")?.slice(s![.., 0])?;
        assert!(largest_gap(&found, &tf::stack([left, top, right, bottom], 1)?)? < 2.0, "{layer:?}: {found}");
    }
    let refusal = CutMix::new().bounding_box_format("xyxy").apply(&sample).unwrap_err();
    assert!(refusal.message().contains("takes no bounding_boxes"), "{refusal}");
    assert!(RandomFlip::new().apply(&sample).unwrap_err().message().contains("bounding_box_format"));
    Ok(())
}

#[test]
fn a_shear_slides_each_row_by_its_factor() -> Result<()> {
    let ramp = tf::broadcast_to(tf::reshape([0f32, 1., 2., 3., 4.], [5, 1]), [16, 2, 5, 1])?;
    let sheared = RandomShear::new().x_factor([0.5, 0.5]).seed(3).apply(ramp)?;
    let slides = (sheared.slice(s![.., 1, 2, 0])? - sheared.slice(s![.., 0, 2, 0])).eval()?;
    assert_close(tf::abs(&slides), [0.5; 16]);
    assert_close(tf::stack([tf::reduce_min(&slides, ()), tf::reduce_max(&slides, ())], 0), [-0.5, 0.5]);
    Ok(())
}

#[test]
fn erasing_covers_its_share_and_solarization_starts_at_its_threshold() -> Result<()> {
    let erasing = RandomErasing::new().factor([1, 1]).scale([0.25, 0.25]).fill_value(1.0);
    assert_close(tf::reduce_mean(erasing.apply(tf::zeros([3, 8, 12, 2], ()))?, [1, 2, 3]), [0.25; 3]);
    let solarization =
        Solarization::new().addition_factor([0.2, 0.2]).threshold_factor([0.5, 0.5]).value_range([0., 1.]);
    assert_close(solarization.apply(tf::constant([[[0.1f32, 0.5]]]))?.slice(s![0, 0]), [0.3, 0.3]);
    Ok(())
}

#[test]
fn an_elastic_transform_moves_pixels_a_little_and_masks_alike() -> Result<()> {
    let ramp = tf::broadcast_to(tf::reshape(tf::cast(tf::range(48), tf::float32), [48, 1]), [2, 48, 48, 1])?;
    let sample = Tensors::named([("images", ramp.clone()), ("segmentation_masks", tf::cast(&ramp, tf::int32)?)])?;
    let rippled = RandomElasticTransform::new().factor([1, 1]).scale([1, 1]).seed(1).apply(sample)?;
    let images = field(&rippled, "images")?;
    // The noise has a deviation of σ = 2.4, which the blur lowers to 1 / (2√π), and α is 4.8.
    let deviation = tf::math::reduce_std(&images - ramp, ())?.item::<f32>()?;
    assert!((0.9..1.7).contains(&deviation), "{deviation}");
    assert!(largest_gap(&images, &tf::cast(field(&rippled, "segmentation_masks"), tf::float32)?)? <= 0.501);
    Ok(())
}

#[test]
fn policies_change_images_within_their_range_and_train() -> Result<()> {
    let images = tf::random::uniform([4, 8, 8, 3], tf::random::Uniform::new().seed(1))?;
    let range = [0.0, 1.0];
    let layers: [AnyLayer; 2] = [
        RandAugment::new().value_range(range).seed(1).into(),
        AugMix::new().num_chains(2).chain_depth(2).value_range(range).seed(1).into(),
    ];
    for layer in layers {
        let results = (0..6).map(|_| layer.apply(&images)?.single().cloned()).collect::<Result<Vec<_>>>()?;
        assert!(largest_gap(&results[0], &results[1])? > 0.01, "{layer:?}");
        assert!(largest_gap(&tf::stack(results, 0)?, &tf::constant(0.5f32)?)? <= 0.5001, "{layer:?}");

        let pooling = GlobalAveragePooling2D::new();
        let mut model = keras::sequential![keras::Input::new([-1, -1, 3]), layer, pooling, Dense::new(1)]?;
        model.compile("sgd", "mse", ())?;
        let before = model.weights()[0].read_value()?;
        model.train_on_batch(&images, tf::fill([4, 1], 9f32), ())?;
        assert!(largest_gap(&before, &model.weights()[0].read_value()?)? > 0.01);
    }
    Ok(())
}
