//! Tensors from and to their bytes.

use std::io::Read;

use ferroflow_core::internal::{UNPACKED_BYTES, from_raw, to_raw};
use ferroflow_formats::proto;

use crate::prelude::*;

pub(super) fn ops() -> Vec<OpDef> {
    const RAW: &str = "out_type in numbers | bool; little_endian: bool = true";
    let one_more_axis = |args: &Args| Ok(args.input(0).shape().concatenate(&TensorShape::of_rank(1)));
    vec![
        OpDef::new("DecodeRaw", "(bytes: string) -> (output: out_type)").attrs(RAW).shape(one_more_axis).kernel(
            |call| {
                let strings = call.input(0).strings();
                let len = strings.first().map_or(0, |first| first.len());
                ensure!(strings.iter().all(|string| string.len() == len), "the strings must all have the same length");
                decode(call, len)
            },
        ),
        OpDef::new("DecodePaddedRaw", "(input_bytes: string, fixed_length: int32) -> (output: out_type)")
            .attrs(RAW)
            .shape(|args| {
                let len = dim::known(args.size(1)?).map(|len| len / args.dtype("out_type").size());
                Ok(args.input(0).shape().concatenate(&[len].into()))
            })
            .kernel(|call| decode(call, call.args().size(1)?)),
        OpDef::new("DecodeCompressed", "(bytes: string) -> (output: string)")
            .attrs("compression_type: string = ''")
            .shape_of_input(0)
            .kernel(|call| {
                let texts = call.input(0).strings().iter();
                let mut room = UNPACKED_BYTES.get();
                let unpacked = texts.map(|text| decompress(text, call.text("compression_type"), &mut room));
                Ok(Tensor::from_strings(unpacked.collect::<Result<_>>()?, call.output_dims(0)))
            }),
        OpDef::new("SerializeTensor", "(tensor: T) -> (serialized: string)")
            .attrs("T in data")
            .shape(|_| Ok(()))
            .kernel(|call| {
                let message = proto::TensorProto::from_array(to_raw(call.input(0))?)?;
                tf::ByteString::from(proto::encode(&message)).into_tensor()
            }),
        OpDef::new("ParseTensor", "(serialized: string) -> (output: out_type)")
            .shape(|args| Ok(args.ranked::<0>(0).map(|_| TensorShape::unknown())?))
            .kernel(|call| {
                let message = proto::decode::<proto::TensorProto>(&call.input(0).strings()[0]);
                let array = message.and_then(|message| message.to_array(UNPACKED_BYTES.get()));
                let tensor =
                    from_raw(array.map_err(|cause| error!(InvalidArgument, "not a serialized tensor: {cause}"))?)?;
                ensure!(
                    tensor.dtype() == call.specs[0].dtype,
                    "it holds {}, not {}",
                    tensor.dtype(),
                    call.specs[0].dtype
                );
                Ok(tensor)
            }),
    ]
}

/// Unpacks one string, which takes its length from the `room` that all of a call's strings have together.
fn decompress(text: &tf::ByteString, compression: &str, room: &mut usize) -> Result<tf::ByteString> {
    let reader: Box<dyn Read> = match compression {
        "" => return Ok(text.clone()),
        "ZLIB" => Box::new(flate2::read::ZlibDecoder::new(&text[..])),
        "GZIP" => Box::new(flate2::read::MultiGzDecoder::new(&text[..])),
        other => return Err(error!(Unimplemented, "the compression {other:?} is not supported")),
    };
    let mut bytes = Vec::new();
    let read = reader.take((*room as u64).saturating_add(1)).read_to_end(&mut bytes);
    read.map_err(|cause| error!(DataLoss, "the string is not in {compression} format: {cause}"))?;
    *room = room
        .checked_sub(bytes.len())
        .ok_or_else(|| error!(ResourceExhausted, "the strings unpack to more than {} bytes", UNPACKED_BYTES.get()))?;
    Ok(bytes.into())
}

/// Reads each string, cut or padded with zeros to `len` bytes, as a row of numbers.
fn decode(call: &Call, len: usize) -> Result<Tensor> {
    let strings = call.input(0);
    let dtype = call.specs[0].dtype;
    ensure!(len.is_multiple_of(dtype.size()), "{len} bytes are not a whole number of {dtype} values");
    let mut output = Tensor::zeros(dtype, &[strings.dims(), &[len / dtype.size()]].concat())?;
    let bytes = output.bytes_mut();
    for (row, string) in bytes.chunks_mut(len.max(1)).zip(strings.strings()) {
        row[..len.min(string.len())].copy_from_slice(&string[..len.min(string.len())]);
    }
    if !call.flag("little_endian") {
        bytes.chunks_mut(dtype.real_dtype().size()).for_each(<[u8]>::reverse);
    }
    if dtype == DType::Bool {
        bytes.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
    }
    Ok(output)
}
