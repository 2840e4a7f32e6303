//! Picture files of every kind decode to the pixels that TensorFlow gives.

use std::io::Write;

use ferroflow::{self as tf, ByteString, Result, Tensor, image};

use crate::support::{assert_invalid, assert_same};

const COLORS: [u8; 18] = [255, 0, 0, 0, 255, 0, 0, 0, 255, 10, 200, 90, 77, 77, 77, 3, 1, 2];

fn decode(file: impl Into<ByteString>, channels: i64) -> Result<Tensor> {
    image::decode_image(file.into(), channels)
}

fn chunk(name: &str, data: &[u8]) -> Vec<u8> {
    let body = [name.as_bytes(), data].concat();
    let mut crc = flate2::Crc::new();
    crc.update(&body);
    [&(data.len() as u32).to_be_bytes()[..], &body, &crc.sum().to_be_bytes()].concat()
}

/// A PNG file of one row of 8-bit samples, with further chunks before them.
fn png(color_type: u8, width: u8, row: &[u8], chunks: &[u8]) -> Vec<u8> {
    let mut pixels = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::default());
    pixels.write_all(&[&[0], row].concat()).unwrap();
    let header = chunk("IHDR", &[0, 0, 0, width, 0, 0, 0, 1, 8, color_type, 0, 0, 0]);
    [b"\x89PNG\r\n\x1a\n", &header[..], chunks, &chunk("IDAT", &pixels.finish().unwrap()), &chunk("IEND", &[])].concat()
}

/// A BMP file of one pixel.
fn bmp(bits: u32, pixel: [u8; 4], palette: &[u8]) -> Vec<u8> {
    let (start, colors) = (54 + palette.len() as u32, palette.len() as u32 / 4);
    let header = [start + 4, 0, start, 40, 1, 1, bits << 16 | 1, 0, 4, 0, 0, colors, 0].map(u32::to_le_bytes);
    [b"BM", header.as_flattened(), palette, &pixel].concat()
}

#[test]
fn a_png_turns_grey_in_the_light_that_it_declares() {
    let gamma = |gamma: u32| chunk("gAMA", &gamma.to_be_bytes());
    for (chunks, greys) in [
        (Vec::new(), [76u8, 149, 29, 130, 77, 1]),
        (gamma(97_000), [76, 149, 29, 130, 77, 1]),
        (gamma(45_455), [147, 200, 95, 159, 77, 0]),
        (gamma(55_555), [130, 190, 76, 153, 77, 0]),
        (chunk("sRGB", &[0]), [147, 200, 95, 159, 77, 0]),
    ] {
        assert_same(tf::reshape(decode(png(2, 6, &COLORS, &chunks), 1), -1), greys);
    }
}

#[test]
fn load_img_turns_a_png_grey_by_its_stored_values() -> Result<()> {
    let file = tempfile::NamedTempFile::new()?;
    std::fs::write(file.path(), png(2, 6, &COLORS, &chunk("sRGB", &[0])))?;
    let grey = tf::keras::utils::load_img(file.path(), tf::keras::utils::LoadImg::new().color_mode("grayscale"));
    assert_same(tf::reshape(grey, -1), [76u8, 150, 29, 131, 77, 2]);
    Ok(())
}

#[test]
fn a_file_keeps_the_number_of_channels_that_it_stores() {
    let keyed = png(2, 1, &COLORS[..3], &chunk("tRNS", &[0, 255, 0, 0, 0, 0]));
    assert_same(decode(keyed.clone(), 0), [[[255u8, 0, 0]]]);
    assert_same(decode(keyed, 4), [[[255u8, 0, 0, 0]]]);
    assert_same(decode(png(0, 1, &[1], &chunk("tRNS", &[0, 1])), 0), [[[1u8]]]);
    assert_same(
        decode(png(3, 1, &[0], &[chunk("PLTE", &COLORS), chunk("tRNS", &[9])].concat()), 0),
        [[[255u8, 0, 0, 9]]],
    );

    let greys: Vec<u8> = (0..=255).flat_map(|grey| [grey, grey, grey, 0]).collect();
    assert_same(decode(bmp(8, [7, 0, 0, 0], &greys), 0), [[[7u8]]]);
    assert_same(decode(bmp(32, [1, 2, 3, 4], &[]), 0), [[[3u8, 2, 1, 4]]]);
    assert_same(decode(bmp(32, [1, 2, 3, 4], &[]), 3), [[[3u8, 2, 1]]]);
}

#[test]
fn other_data_may_follow_a_jpeg() -> Result<()> {
    let file = image::encode_jpeg(tf::reshape(COLORS, [2, 3, 3]), ())?.item::<ByteString>()?;
    let mut random = fastrand::Rng::with_seed(1);
    let trailer = Vec::from_iter(std::iter::repeat_with(|| random.u8(..)).take(400_000).chain([0xff, 0xda]));
    assert_same(decode([&file[..], &trailer].concat(), 0), decode(file.clone(), 0));
    assert_invalid(decode(&file[..file.len() - 4], 0), "cut short");
    Ok(())
}

#[test]
fn webp_decodes_with_an_axis_of_frames() {
    let file = ByteString::from(
        b"RIFF\x1e\0\0\0WEBPVP8L\x11\0\0\0\x2f\x01\0\0\0\x0f\xb0\xff\xf3\x1f\xf3\x1f\x15\x32\xa2\xff\x01\0",
    );
    let pixels = [[[255u8, 0, 0], [0, 255, 0]]];
    assert_same(image::decode_image(&file, ()), [pixels]);
    assert_same(image::decode_webp(&file, ()), [pixels]);
    assert_same(image::decode_image(&file, image::Decode::new().expand_animations(false)), pixels);
}
