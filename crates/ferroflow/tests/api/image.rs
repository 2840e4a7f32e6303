//! `tf::image`. The expected values are TensorFlow's.

use std::collections::BTreeSet;

use ferroflow::image::{self, Resize, Suppression};
use ferroflow::{self as tf, IntoTensor, Result, Tensor};

use crate::support::{assert_close, assert_fails, assert_invalid, assert_same, numbers};

const COLORS: [[[u8; 3]; 2]; 1] = [[[200, 100, 50], [10, 20, 250]]];

fn grey(pixels: impl IntoTensor) -> Tensor {
    tf::expand_dims(tf::cast(pixels, tf::float32), -1).unwrap()
}

fn ramp() -> Tensor {
    grey([[0, 1, 2], [3, 4, 5]])
}

fn waves(frequency: f32) -> Result<Tensor> {
    tf::reshape(tf::sin(tf::range(1150f32)? * frequency)? * 0.5 + 0.5, [23, 25, 2])
}

#[test]
fn lossless_files_decode_exactly() -> Result<()> {
    let png = image::encode_png(COLORS)?;
    assert_same(image::decode_png(&png, ()), COLORS);
    assert_same(image::decode_png(&png, 1), [[[124u8], [43]]]);
    assert_same(image::decode_image(&png, 4)?.slice("0, 0"), [200u8, 100, 50, 255]);
    assert_same(
        image::decode_png(image::encode_png([[[513u16]]]), image::Decode::new().dtype(tf::uint16)),
        [[[513u16]]],
    );
    let bmp = "Qk0-AAAAAAAAADYAAAAoAAAAAgAAAAEAAAABABgAAAAAAAgAAADEDgAAxA4AAAAAAAAAAAAAMmTI-hQKAAA";
    assert_same(image::decode_bmp(tf::io::decode_base64(bmp), ()), COLORS);
    let gif = tf::io::decode_base64(
        "R0lGODdhAgABAIEAAMhkMgoU-gAAAAAAACwAAAAAAgABAAAIBQABBAgIACH5BAEAAAEALAAAAAACAAEAgQECAwAAAAAAAAAAAAgFAAEACAgAOw",
    )?;
    assert_same(image::decode_gif(&gif), [COLORS, [[[1, 2, 3]; 2]]]);
    assert_same(image::decode_image(&gif, image::Decode::new().expand_animations(false)), COLORS);
    Ok(())
}

#[test]
fn jpeg_loses_more_at_a_lower_quality() -> Result<()> {
    let original = image::convert_image_dtype(image::grayscale_to_rgb(waves(0.05)?.slice("..., :1")), tf::uint8, ())?;
    let jpeg = image::encode_jpeg(&original, ())?;
    assert_same(image::is_jpeg((&jpeg, image::encode_png(COLORS), "")), [true, false, false]);
    let decibels = |copy| numbers(image::psnr(&original, copy, 255.0))[0];
    assert!(decibels(image::decode_jpeg(&jpeg, ())) > 40.0);
    assert!((15.0..35.0).contains(&decibels(image::adjust_jpeg_quality(&original, 10))));
    assert_same(image::random_jpeg_quality(&original, 10, 11, ()), image::adjust_jpeg_quality(&original, 10));
    assert_invalid(image::decode_jpeg(tf::strings::substr(&jpeg, 0, 700, ()), ()), "cut short");
    assert_invalid(image::decode_image("GIF89a, and then some text", ()), "image");
    assert_invalid(image::encode_jpeg([[[1u8, 2]]], ()), "cannot hold");
    Ok(())
}

#[test]
fn dtypes_and_colour_spaces() -> Result<()> {
    assert_same(image::convert_image_dtype([200u8], tf::uint16, ()), [51200u16]);
    assert_same(image::convert_image_dtype([200u8], tf::int8, ()), [100i8]);
    assert_same(
        image::convert_image_dtype([0.5f32, 2.], tf::uint8, image::ConvertDType::new().saturate(true)),
        [127u8, 255],
    );
    assert_same(image::rgb_to_grayscale(COLORS), [[[124u8], [43]]]);
    let rgb = image::convert_image_dtype(COLORS[0][0], tf::float32, ())?;
    assert_close(image::rgb_to_yiq(&rgb), [0.487059, 0.296695, 0.021907]);
    assert_close(image::rgb_to_yuv(&rgb), [0.487059, -0.143195, 0.260777]);
    assert_close(image::rgb_to_hsv(&rgb), [0.055556, 0.75, 0.784314]);
    assert_close(tf::round(image::yiq_to_rgb(image::rgb_to_yiq(&rgb))? * 255), COLORS[0][0]);
    assert_close(image::yuv_to_rgb(image::rgb_to_yuv(&rgb)), &rgb);
    assert_close(image::hsv_to_rgb(image::rgb_to_hsv(&rgb)), &rgb);
    Ok(())
}

#[test]
fn adjustments() {
    assert_same(image::adjust_brightness(COLORS, 0.2), [[[251u8, 151, 101], [61, 71, 255]]]);
    assert_same(image::adjust_contrast(COLORS, 0.5), [[[152u8, 80, 100], [57, 40, 200]]]);
    assert_same(image::adjust_hue(COLORS, 0.3), [[[50u8, 200, 70], [250, 10, 68]]]);
    assert_same(image::adjust_saturation(COLORS, 0.4), [[[200u8, 160, 140], [154, 158, 250]]]);
    assert_same(image::adjust_gamma(COLORS, 2.0, 0.5), [[[78u8, 19, 4], [0, 0, 122]]]);
    assert_close(
        image::per_image_standardization(COLORS),
        [[[1.047504, -0.055132, -0.60645], [-1.047504, -0.93724, 1.598822]]],
    );
}

#[test]
fn random_adjustments_draw_their_amount_from_its_range() -> Result<()> {
    let rgb = image::convert_image_dtype(COLORS, tf::float32, ())?;
    let amount = |minval, maxval| {
        tf::random::set_seed(1);
        let amount = tf::random::uniform((), tf::random::Uniform::new().minval(minval).maxval(maxval));
        tf::random::set_seed(1);
        amount
    };
    assert_close(image::adjust_brightness(&rgb, amount(-0.2, 0.2)), image::random_brightness(&rgb, 0.2, ()));
    assert_close(image::adjust_hue(&rgb, amount(-0.2, 0.2)), image::random_hue(&rgb, 0.2, ()));
    assert_close(image::adjust_contrast(&rgb, amount(0.2, 0.9)), image::random_contrast(&rgb, 0.2, 0.9, ()));
    assert_close(image::adjust_saturation(&rgb, amount(0.2, 0.9)), image::random_saturation(&rgb, 0.2, 0.9, ()));
    assert_invalid(image::random_contrast(&rgb, 2.0, 1.0, ()), "empty");
    Ok(())
}

#[test]
fn flips_turns_crops_and_pads() {
    assert_close(image::flip_left_right(ramp()), grey([[2, 1, 0], [5, 4, 3]]));
    assert_close(image::flip_up_down([ramp()]), grey([[[3, 4, 5], [0, 1, 2]]]));
    assert_close(image::transpose(ramp()), grey([[0, 3], [1, 4], [2, 5]]));
    assert_close(image::rot90(ramp(), 1), grey([[2, 5], [1, 4], [0, 3]]));
    assert_close(image::rot90(ramp(), -1), grey([[3, 0], [4, 1], [5, 2]]));
    assert_close(image::central_crop(ramp(), 0.3), grey([[1], [4]]));
    assert_close(image::crop_to_bounding_box(ramp(), 1, 1, 1, 2), grey([[4, 5]]));
    assert_close(image::pad_to_bounding_box(ramp(), 1, 0, 3, 4), grey([[0; 4], [0, 1, 2, 0], [3, 4, 5, 0]]));
    assert_close(image::resize_with_crop_or_pad(ramp(), 3, 2), grey([[0, 1], [3, 4], [0, 0]]));
    let corner = image::Glimpse::new().centered(false).normalized(false).noise("zero");
    assert_close(image::extract_glimpse([ramp()], [1, 2], [[1f32, 2.]], corner), grey([[[5, 0]]]));
    assert_close(
        image::extract_patches([ramp()], [1, 2, 2, 1], [1; 4], [1; 4], "VALID"),
        [[[[0, 1, 3, 4], [1, 2, 4, 5]]]],
    );
    assert_invalid(image::pad_to_bounding_box(ramp(), 1, 0, 2, 3), "does not fit");
    assert_invalid(image::flip_up_down([[1]]), "rank 3 or 4");
}

#[test]
fn random_geometry_reaches_every_outcome() -> Result<()> {
    tf::random::set_seed(2);
    let corners = |draw: &dyn Fn() -> Result<Tensor>| {
        Vec::from_iter((0..40).map(|_| numbers(draw())[0] as i32).collect::<BTreeSet<_>>())
    };
    assert_eq!(corners(&|| image::random_flip_left_right(ramp(), ())), [0, 2]);
    assert_eq!(corners(&|| image::random_flip_up_down(ramp(), ())), [0, 3]);
    assert_eq!(corners(&|| image::random_crop(ramp(), [1, 2, 1], ())), [0, 1, 3, 4]);
    assert_eq!(corners(&|| image::extract_glimpse([ramp()], [1, 1], [[9f32, 9.]], ())), [0, 1, 2, 3, 4]);
    for _ in 0..20 {
        let options = image::DistortedBox::new().min_object_covered(1).area_range([0.2, 0.5]);
        let (begin, size, shares) =
            image::sample_distorted_bounding_box([100, 100, 3], [[[0.4f32, 0.4, 0.6, 0.6]]], options)?;
        let ([top, left, bottom, right], size) = (numbers(shares).try_into().unwrap(), numbers(size));
        assert!(top.max(left) < 0.41 && bottom.min(right) > 0.59 && (2000.0..=5000.0).contains(&(size[0] * size[1])));
        assert_close(begin, [top * 100.0, left * 100.0, 0.0]);
    }
    Ok(())
}

#[test]
fn every_resizing_method() -> Result<()> {
    let first_pixels = [
        ("bilinear", [1.75, 1.875]),
        ("bicubic", [1.667883, 1.809791]),
        ("area", [1.833333; 2]),
        ("lanczos3", [1.623214, 1.77395]),
        ("lanczos5", [1.574596, 1.759234]),
        ("gaussian", [1.768941, 1.956049]),
        ("mitchellcubic", [1.721374, 1.88175]),
    ];
    for (method, pixels) in first_pixels {
        for (antialias, first) in [false, true].into_iter().zip(pixels) {
            assert_close(
                image::resize(ramp(), [1, 2], Resize::from(method).antialias(antialias)),
                grey([[first, 5.0 - first]]),
            );
        }
    }
    assert_same(image::resize(COLORS, [1, 1], "nearest"), [[COLORS[0][1]]]);
    assert_eq!(image::resize(ramp(), [4, 9], Resize::new().preserve_aspect_ratio(true))?.shape(), [4, 6, 1]);
    let padded = tf::function(|x: Tensor| image::resize_with_pad(x, 4, 3, ()));
    let padded = padded.input_signature([tf::TensorSpec::new([-1, -1, 1], tf::float32)]);
    assert_close(padded.call(ramp()), grey([[0; 3], [0, 1, 2], [3, 4, 5], [0; 3]]));
    assert_close(
        image::crop_and_resize([ramp()], [[0f32, 0.25, 1., 1.]], [0], [2, 2], ()),
        grey([[[0.5, 2.], [3.5, 5.]]]),
    );
    assert_invalid(image::resize(ramp(), [1, 1], "cubic"), "cubic");
    Ok(())
}

#[test]
fn boxes_are_suppressed_and_drawn() -> Result<()> {
    let (boxes, scores) = ([[0f32, 0., 1., 0.5], [0., 0., 1., 0.4], [0., 0.6, 1., 1.]], [0.8f32, 0.9, 0.3]);
    assert_same(image::non_max_suppression(boxes, scores, 5, ()), [1, 2]);
    assert_same(image::non_max_suppression(boxes, scores, 5, Suppression::from(0.9).score_threshold(0.5)), [1, 0]);
    let (padded, count) =
        image::non_max_suppression_padded(boxes, scores, 3, Suppression::new().pad_to_max_output_size(true))?;
    assert_same(padded, [1, 2, 0]);
    assert_same(count, 2);
    let softened = image::non_max_suppression_with_scores(boxes, scores, 5, Suppression::new().soft_nms_sigma(0.5))?;
    assert_close(softened.1, [0.9, 0.8 * (-0.64f64).exp(), 0.3]);
    assert_same(image::non_max_suppression_overlaps([[1f32, 0.6], [0.6, 1.]], [1f32, 2.], 2, ()), [1]);
    let combined = image::combined_non_max_suppression(tf::reshape(boxes, [1, 3, 1, 4]), grey([scores]), 3, 3, ())?;
    assert_close(combined.1, [[0.9, 0.3, 0.]]);
    let drawn = image::draw_bounding_boxes(tf::zeros([1, 3, 3, 1], ()), [[[0f32, 0., 1., 1.]]], [[7f32]]);
    assert_close(drawn, grey([[[7; 3], [7, 0, 7], [7; 3]]]));
    Ok(())
}

#[test]
fn measures() -> Result<()> {
    assert_close(image::total_variation(ramp()), 13);
    assert_close(image::image_gradients([ramp()]), grey([[[[3; 3], [0; 3]]], [[[1, 1, 0]; 2]]]));
    assert_close(image::sobel_edges([ramp()]), [[[[[0, 0]], [[0, 8]], [[0, 0]]]; 2]]);
    let (a, b) = (waves(0.1)?, waves(0.1001)?);
    assert_close(image::psnr(&a, &b, 1.0), 32.632694);
    assert_close(image::ssim(&a, [&b, &a], 1.0, ()), [0.998133, 1.]);
    assert_close(image::ssim_multiscale(&a, &b, 1.0, image::Ssim::new().power_factors([0.4, 0.6])), 0.998146);
    assert_invalid(image::ssim_multiscale(&a, &b, 1.0, ()), "smaller than the filter");
    Ok(())
}

#[test]
fn each_jpeg_option_reaches_the_file_or_is_refused() -> Result<()> {
    let original = image::convert_image_dtype(tf::gather(waves(0.05), [0, 1, 0], -1), tf::uint8, ())?;
    let encode = |options: image::EncodeJpeg| -> Result<Vec<u8>> {
        let file = image::encode_jpeg(&original, options)?;
        assert!(numbers(image::psnr(&original, image::decode_jpeg(&file, ()), 255.0))[0] > 25.0);
        Ok(file.item::<tf::ByteString>()?.to_vec())
    };
    let has = |file: &[u8], part: &[u8]| file.windows(part.len()).any(|window| window == part);
    let (defaults, plain) = (image::EncodeJpeg::new, encode(().into())?);
    assert!(has(&plain, b"JFIF\0\x01\x02\x01\x01\x2c\x01\x2c") && !has(&plain, b"\xff\xc2"));
    assert!(has(&encode(defaults().density_unit("cm").x_density(7).y_density(9))?, b"\x02\0\x07\0\x09"));
    assert!(has(&encode(defaults().progressive(true))?, b"\xff\xc2"));
    assert!(has(&encode(defaults().xmp_metadata("<packet/>"))?, b"xap/1.0/\0<packet/>"));
    assert!(encode(defaults().optimize_size(true))?.len() < plain.len());
    assert!(encode(defaults().chroma_downsampling(false))?.len() > plain.len());

    let decode = || tf::raw_ops::op("DecodeJpeg").input(tf::ByteString::from(plain.clone()));
    assert_eq!(decode().attr("dct_method", "INTEGER_ACCURATE").output()?.shape(), original.shape());
    assert_invalid(decode().attr("dct_method", "FLOAT").output(), "dct_method");
    assert_fails(decode().attr("fancy_upscaling", false).output(), tf::ErrorKind::Unimplemented, "fancy_upscaling");
    Ok(())
}

#[test]
fn padded_suppression_passes_over_empty_boxes() -> Result<()> {
    let boxes = [[0f32, 0., 0., 0.], [0., 0., 1., 1.], [0., 0., 1., 2.], [2., 2., 3., 3.]];
    let padding = Suppression::new().pad_to_max_output_size(true);
    let (indices, count) = image::non_max_suppression_padded(boxes, [0.9f32, 0.8, 0.7, 0.6], 4, padding)?;
    assert_same(indices, [1, 3, 0, 0]);
    assert_same(count, 2);
    Ok(())
}

#[test]
fn amounts_out_of_range_are_refused() {
    assert_invalid(image::random_contrast(COLORS, -0.2, 0.2, ()), "negative");
    assert_invalid(image::random_saturation(COLORS, -0.2, 0.2, ()), "negative");
    assert_invalid(image::random_hue(COLORS, 0.9, ()), "0.5");
    assert_invalid(image::adjust_hue(COLORS, 30), "from -1 to 1");
    assert_invalid(image::resize(COLORS, [2.5, 2.5], ()), "integers");
}
