//! Between image files and pixels. As in TensorFlow, each decoder takes a file of any of the formats.

use ferroflow_core::internal::ops::IMAGE_BYTES;
use ferroflow_core::internal::{from_raw, to_raw};
use ferroflow_formats as formats;
use ferroflow_formats::picture::{self, Encoding, Jpeg};

use crate::prelude::*;

pub(super) fn ops() -> Vec<OpDef> {
    const TO_BYTES: &str = "(contents: string) -> (image: uint8)";
    const TO_DTYPE: &str = "(contents: string) -> (image: dtype)";
    const JPEG: &str = "ratio: int = 1; fancy_upscaling: bool = true; try_recover_truncated: bool = false;
        acceptable_fraction: float = 1; dct_method: string = ''";
    let still = |name, signature| decoder(name, signature, |_| Some(3)).attrs("channels: int = 0");
    let ops = [
        still("DecodePng", TO_DTYPE).attrs("dtype in uint8 | uint16 = uint8"),
        still("DecodeBmp", TO_BYTES),
        still("DecodeJpeg", TO_BYTES).attrs(JPEG),
        OpDef::new("DecodeAndCropJpeg", "(contents: string, crop_window: int32) -> (image: uint8)")
            .attrs("channels: int = 0")
            .attrs(JPEG)
            .shape(|args| {
                args.ranked::<0>(0).and(args.input(1).shape().merge_with(&[4].into()))?;
                Ok(TensorShape::from([None, None, wanted_channels(args)?]))
            })
            .composed(|call| {
                let window = call.input(1).ints();
                ensure!(window[2] > 0 && window[3] > 0, "the crop window {window:?} is empty");
                let image = op("DecodeJpeg").input(call.input(0)).attrs_of(call).output();
                tf::slice(image, [window[0], window[1], 0], [window[2], window[3], -1])
            }),
        OpDef::new("ExtractJpegShape", "(contents: string) -> (image_shape: output_type)")
            .attrs("output_type in index = int32")
            .shape(|args| Ok(args.ranked::<0>(0).map(|[]| [3])?))
            .kernel(|call| {
                let dims = picture::jpeg_shape(&call.input(0).strings()[0]).map_err(refusal)?;
                shape_vector(&dims, call.specs[0].dtype)
            }),
        decoder("DecodeWebP", TO_DTYPE, |_| Some(4)).attrs("channels: int = 0; dtype in uint8 = uint8"),
        decoder("DecodeGif", TO_BYTES, |_| Some(4)),
        decoder("DecodeImage", TO_DTYPE, |op| (!op.flag("expand_animations")).then_some(3))
            .attrs("channels: int = 0; dtype in uint8 | uint16 | float32 = uint8; expand_animations: bool = true"),
        OpDef::new("EncodePng", "(image: T) -> (contents: string)")
            .attrs("T in uint8 | uint16 = uint8; compression: int = -1")
            .shape(|args| {
                ensure!((-1..=9).contains(&args.int("compression")), "compression must be from -1 to 9");
                Ok(TensorShape::from(args.at_least(0, 3).map(|dims| &dims[..dims.len() - 3])?))
            })
            .kernel(|call| encode(call, Encoding::Png(call.int("compression").try_into().ok()))),
        OpDef::new("EncodeJpeg", "(image: uint8) -> (contents: string)")
            .attrs("format: string = ''; quality: int = 95; progressive: bool = false; optimize_size: bool = false")
            .attrs("chroma_downsampling: bool = true; density_unit: string = 'in'; x_density: int = 300")
            .attrs("y_density: int = 300; xmp_metadata: string = ''")
            .shape(|args| Ok(args.ranked::<3>(0).map(drop)?))
            .kernel(|call| {
                let format = call.text("format");
                let channels = call.input(0).dims()[2];
                ensure!(
                    matches!((format, channels), ("", _) | ("grayscale", 1) | ("rgb", 3)),
                    "format {format:?} cannot hold {channels} channels"
                );
                let unit = call.text("density_unit");
                let density = |name| u16::try_from(call.int(name)).ok();
                ensure!(unit == "in" || unit == "cm", "density_unit must be in or cm, not {unit:?}");
                let Some(density) = density("x_density").zip(density("y_density")) else {
                    bail!("a density must be from 0 to 65535")
                };
                let jpeg = Jpeg {
                    progressive: call.flag("progressive"),
                    optimize_size: call.flag("optimize_size"),
                    chroma_downsampling: call.flag("chroma_downsampling"),
                    density,
                    is_metric: unit == "cm",
                    xmp_metadata: call.raw_text("xmp_metadata"),
                    ..jpeg(call.int("quality"))?
                };
                encode(call, Encoding::Jpeg(jpeg))
            }),
        OpDef::new("EncodeJpegVariableQuality", "(images: uint8, quality: int32) -> (contents: string)")
            .shape(|args| Ok(args.ranked::<3>(0).and(args.ranked::<0>(1)).map(drop)?))
            .kernel(|call| encode(call, Encoding::Jpeg(jpeg(call.input(1).ints()[0])?))),
    ];
    ops.map(OpDef::not_differentiable).into()
}

/// TensorFlow's defaults, at a quality.
fn jpeg(quality: i64) -> Result<Jpeg<'static>> {
    ensure!((0..=100).contains(&quality), "quality must be from 0 to 100, not {quality}");
    Ok(Jpeg {
        quality: quality as u8,
        progressive: false,
        optimize_size: false,
        chroma_downsampling: true,
        density: (300, 300),
        is_metric: false,
        xmp_metadata: &[],
    })
}

/// Refuses what the decoder cannot do. `dct_method` is only a hint, as in TensorFlow.
fn check_jpeg_options(call: &Call) -> Result<()> {
    let method = call.text("dct_method");
    ensure!(["", "INTEGER_FAST", "INTEGER_ACCURATE"].contains(&method), "{method:?} is not a dct_method");
    let asked =
        [("a ratio other than 1", call.int("ratio") != 1), ("fancy_upscaling = false", !call.flag("fancy_upscaling"))];
    asked
        .iter()
        .find(|(_, is_asked)| *is_asked)
        .map_or(Ok(()), |(what, _)| Err(error!(Unimplemented, "{what} is not supported")))
}

fn encode(call: &Call, encoding: Encoding) -> Result<Tensor> {
    let images = call.input(0);
    let mut files = call.allocate(0)?;
    let dims = &images.dims()[images.dims().len() - 3..];
    for (index, file) in files.strings_mut().iter_mut().enumerate() {
        *file = picture::encode(&to_raw(&images.view(index * dim::product(dims), dims))?, encoding)?.into();
    }
    Ok(files)
}

/// The number of channels to convert to, unless it is the file's own.
fn wanted_channels(op: &Op) -> Result<Option<usize>> {
    match op.attr("channels").map_or(3, |_| op.int("channels")) {
        0 => Ok(None),
        channels @ (1 | 3 | 4) => Ok(Some(channels as usize)),
        other => bail!("channels must be 0, 1, 3 or 4, not {other}"),
    }
}

/// A broken image is a wrong argument, as in TensorFlow.
fn refusal(cause: formats::Error) -> tf::Error {
    match cause.kind() {
        formats::ErrorKind::Corrupt => error!(InvalidArgument, "{cause}"),
        _ => cause.into(),
    }
}

/// `rank` is the output's, unless that depends on whether the file is an animation.
fn decoder(name: &'static str, signature: &'static str, rank: fn(&Op) -> Option<usize>) -> OpDef {
    OpDef::new(name, signature)
        .shape(move |args| {
            let [] = args.ranked(0)?;
            let channels = wanted_channels(args)?;
            Ok(rank(args)
                .map_or(TensorShape::unknown(), |rank| TensorShape::of_rank(rank - 1).concatenate(&[channels].into())))
        })
        .composed(move |call| {
            if name == "DecodeJpeg" {
                check_jpeg_options(call)?;
            }
            let decoded = picture::decode(&call.input(0).strings()[0], wanted_channels(call)?, IMAGE_BYTES.get());
            let pixels = from_raw(decoded.map_err(refusal)?)?;
            let has_frames = pixels.dims().len() == 4;
            ensure!(!has_frames || pixels.dims()[0] > 0, "the animation has no frame");
            let pixels = match (has_frames, rank(call)) {
                (true, Some(3)) if name == "DecodeImage" || pixels.dims()[0] == 1 => pixels.slice(s![0])?,
                (true, Some(3)) => bail!("the file is an animation; use decode_gif or decode_image"),
                (false, Some(4)) => tf::expand_dims(pixels, 0)?,
                _ => pixels,
            };
            match (pixels.dtype(), call.specs[0].dtype) {
                (DType::UInt8, DType::UInt16) => (tf::cast(pixels, DType::UInt16)? * 257).eval(),
                (_, dtype) => crate::image::convert_image_dtype(pixels, dtype, ()),
            }
        })
}
