//! Changing, cutting, measuring and joining strings.

use base64::Engine;
use base64::engine::general_purpose::{URL_SAFE, URL_SAFE_NO_PAD};
use ferroflow_core::ByteString;
use ferroflow_core::internal::ops::region;

use super::{each_string, map, starts_character, trim};
use crate::prelude::*;

const UNIT: &str = "unit: one of BYTE UTF8_CHAR = BYTE";

pub(super) fn ops() -> Vec<OpDef> {
    vec![
        each_string("StringLower", |call, text| change_case(call, text, <[u8]>::to_ascii_lowercase, str::to_lowercase))
            .attrs("encoding: string = ''"),
        each_string("StringUpper", |call, text| change_case(call, text, <[u8]>::to_ascii_uppercase, str::to_uppercase))
            .attrs("encoding: string = ''"),
        each_string("StringStrip", |_, text| Ok(trim(text).into())),
        each_string("EncodeBase64", |call, bytes| {
            Ok(if call.flag("pad") { URL_SAFE } else { URL_SAFE_NO_PAD }.encode(bytes).into())
        })
        .attrs("pad: bool = false"),
        each_string("DecodeBase64", |_, text| {
            let bytes = if text.ends_with(b"=") { URL_SAFE } else { URL_SAFE_NO_PAD }.decode(text);
            Ok(bytes.map_err(|cause| error!(InvalidArgument, "not web-safe base64: {cause}"))?.into())
        }),
        OpDef::new("StringLength", "(input: string) -> (output: int32)").attrs(UNIT).shape_of_input(0).kernel(|call| {
            let in_bytes = call.text("unit") == "BYTE";
            map(call, |text| {
                let len =
                    if in_bytes { text.len() } else { text.iter().filter(|&&byte| starts_character(byte)).count() };
                i32::try_from(len).map_err(|_| error!(InvalidArgument, "the length {len} does not fit in int32"))
            })
        }),
        OpDef::new("Substr", "(input: string, pos: T, len: T) -> (output: string)")
            .attrs("T in index")
            .attrs(UNIT)
            .shape(|args| {
                args.same_shape(1..3)?;
                args.broadcast_shape()
            })
            .kernel(substrings),
        OpDef::new("StringJoin", "(inputs: N * string) -> (output: string)")
            .attrs("separator: string = ''")
            .shape(|args| {
                let ranks = (0..args.inputs.len()).map(|index| args.dims(index).map(<[_]>::len));
                let ranks = ranks.collect::<Inferred<Vec<_>>>()?;
                let arrays = (0..ranks.len()).filter(|&index| ranks[index] > 0);
                Ok(if arrays.clone().count() == 0 { TensorShape::scalar() } else { args.same_shape(arrays)? })
            })
            .kernel(|call| {
                let mut output = call.allocate(0)?;
                for (index, out) in output.strings_mut().iter_mut().enumerate() {
                    let parts = call.inputs.iter().map(|input| &input.strings()[index % input.count()]);
                    *out = join(parts, call.raw_text("separator"));
                }
                Ok(output)
            }),
        OpDef::new("ReduceJoin", "(inputs: string, reduction_indices: int32) -> (output: string)")
            .attrs("keep_dims: bool = false; separator: string = ''")
            .shape(|args| {
                let dims = args.dims(0)?;
                let axes = joined_axes(args)?;
                let size =
                    |axis| if axes.contains(&axis) { args.flag("keep_dims").then_some(1) } else { Some(dims[axis]) };
                Ok((0..dims.len()).filter_map(size).collect::<Dims>())
            })
            .kernel(|call| {
                let axes = joined_axes(&call.args())?;
                let mut output = call.allocate(0)?;
                // The axis that is named first is joined first, and so is the innermost.
                let kept = (0..call.input(0).dims().len()).filter(|axis| !axes.contains(axis));
                let grouped =
                    region::transpose(call.input(0), &kept.chain(axes.iter().rev().copied()).collect::<Dims>())?;
                let groups = grouped.strings().chunks((grouped.count() / output.count()).max(1));
                for (out, group) in output.strings_mut().iter_mut().zip(groups) {
                    *out = join(group, call.raw_text("separator"));
                }
                Ok(output)
            }),
    ]
}

pub(super) fn join<'a>(parts: impl IntoIterator<Item = &'a ByteString>, separator: &[u8]) -> ByteString {
    parts.into_iter().map(|part| &**part).collect::<Vec<_>>().join(separator).into()
}

fn joined_axes(args: &Args) -> Inferred<Dims> {
    let rank = args.dims(0)?.len();
    let mut axes = Dims::new();
    for axis in args.ints(1).ok_or_else(Stop::unknown)? {
        let axis = resolve_axis(axis, rank)?;
        ensure!(!axes.contains(&axis), "axis {axis} is given twice");
        axes.push(axis);
    }
    Ok(axes)
}

fn change_case(
    call: &Call,
    text: &[u8],
    ascii: fn(&[u8]) -> Vec<u8>,
    unicode: fn(&str) -> String,
) -> Result<ByteString> {
    match call.text("encoding") {
        "" => Ok(ascii(text).into()),
        "utf-8" => Ok(unicode(&String::from_utf8_lossy(text)).into()),
        other => bail!("encoding must be empty, for ASCII, or utf-8, not {other:?}"),
    }
}

fn substrings(call: &mut Call) -> Result<Tensor> {
    let expand = |index| region::broadcast(call.input(index), call.output_dims(0));
    let texts = expand(0)?;
    let spans = expand(1)?.ints().into_iter().zip(expand(2)?.ints());
    let mut output = call.allocate(0)?;
    let in_bytes = call.text("unit") == "BYTE";
    for ((out, text), (pos, len)) in output.strings_mut().iter_mut().zip(texts.strings()).zip(spans) {
        let starts = || (0..text.len()).filter(|&at| at == 0 || starts_character(text[at]));
        let units = if in_bytes { text.len() } else { starts().count() } as i64;
        ensure!((-units..=units).contains(&pos), "pos {pos} is out of range for {text:?}");
        let first = if pos < 0 { pos + units } else { pos };
        let end = if len < 0 { units } else { first.saturating_add(len).min(units) };
        let offset =
            |unit: i64| if in_bytes { unit as usize } else { starts().nth(unit as usize).unwrap_or(text.len()) };
        *out = text[offset(first)..offset(end)].into();
    }
    Ok(output)
}
