//! Between encoded text and code points.

use ferroflow_core::ByteString;

use super::each_string;
use crate::prelude::*;
use crate::ragged::ops::row_splits;

const ERRORS: &str = "errors: one of strict replace ignore = replace; replacement_char: int = 65533";
const INPUT: &str = "input_encoding: string; replace_control_characters: bool = false";
const OUTPUT: &str = "output_encoding: one of UTF-8 UTF-16-BE UTF-32-BE";

pub(super) fn ops() -> Vec<OpDef> {
    vec![
        decoder("UnicodeDecode", "(input: string) -> (row_splits: Tsplits, char_values: int32)"),
        decoder(
            "UnicodeDecodeWithOffsets",
            "(input: string) -> (row_splits: Tsplits, char_values: int32, char_to_byte_starts: int64)",
        ),
        OpDef::new("UnicodeEncode", "(input_values: int32, input_splits: Tsplits) -> (output: string)")
            .attrs(ERRORS)
            .attrs(OUTPUT)
            .attrs("Tsplits in index = int64")
            .shape(|args| {
                let ([_], [splits]) = (args.ranked(0)?, args.ranked(1)?);
                Ok([crate::ragged::ops::row_count(splits)?])
            })
            .kernel(|call| {
                let points = call.input(0).data::<i32>();
                let row = |bounds: &[usize]| {
                    let characters =
                        points[bounds[0]..bounds[1]].iter().map(|point| char::from_u32(point.cast_unsigned()));
                    let mended = characters.filter_map(|character| mend(call, character).transpose());
                    Ok(encode(call, &mended.collect::<Result<String>>()?))
                };
                row_splits(call.input(1), points.len())?.windows(2).map(row).collect::<Result<Vec<_>>>().into_tensor()
            }),
        each_string("UnicodeTranscode", |call, text| {
            Ok(encode(call, &decode(call, text)?.into_iter().map(|(_, character)| character).collect::<String>()))
        })
        .attrs(ERRORS)
        .attrs(INPUT)
        .attrs(OUTPUT),
        OpDef::new("UnicodeScript", "(input: int32) -> (output: int32)")
            .shape_of_input(0)
            .kernel(|call| Tensor::from_vec(scripts_of(call.input(0).data())?, call.output_dims(0))),
    ]
}

#[cfg(feature = "unicode-script")]
#[allow(deprecated, reason = "the op's results are ICU's own numbers, which have no other accessor")]
pub(crate) fn scripts_of(points: &[i32]) -> Result<Vec<i32>> {
    let table = icu_properties::CodePointMapData::<icu_properties::props::Script>::new();
    let script = |&point: &i32| match point {
        0..=0x10_ffff => table.get32(point.cast_unsigned()).to_icu4c_value().into(),
        _ => -1,
    };
    Ok(points.iter().map(script).collect())
}

#[cfg(not(feature = "unicode-script"))]
pub(crate) fn scripts_of(_: &[i32]) -> Result<Vec<i32>> {
    Err(error!(Unimplemented, "it needs Ferroflow's cargo feature \"unicode-script\""))
}

fn decoder(name: &'static str, signature: &'static str) -> OpDef {
    OpDef::new(name, signature)
        .attrs(ERRORS)
        .attrs(INPUT)
        .attrs("Tsplits in index = int64")
        .shape(|args| {
            let mut shapes = vec![TensorShape::of_rank(1); args.schema().outputs.len()];
            shapes[0] = [args.input(0).shape().num_elements().map(|count| count + 1)].into();
            Ok(shapes)
        })
        .kernel(|call| {
            let mut splits = vec![0];
            let mut characters = Vec::new();
            for text in call.input(0).strings() {
                characters.extend(decode(call, text)?);
                splits.push(characters.len() as i64);
            }
            let (starts, points): (Vec<usize>, Vec<i32>) = characters.into_iter().map(|(at, c)| (at, c as i32)).unzip();
            let splits = Tensor::from_indices(splits, call.specs[0].dtype, call.output_dims(0));
            [splits, points.into_tensor(), starts.into_tensor()]
                .into_iter()
                .take(call.specs.len())
                .collect::<Result<Vec<_>>>()
        })
}

/// Applies the `errors` policy to what may be no character.
fn mend(call: &Call, character: Option<char>) -> Result<Option<char>> {
    if character.is_some() {
        return Ok(character);
    }
    match (call.text("errors"), u32::try_from(call.int("replacement_char")).ok().and_then(char::from_u32)) {
        ("ignore", _) => Ok(None),
        ("strict", _) => bail!("the text holds an invalid character"),
        (_, None) => bail!("replacement_char {} is not a character", call.int("replacement_char")),
        (_, replacement) => Ok(replacement),
    }
}

/// Each character with the offset of its first byte.
fn decode(call: &Call, text: &[u8]) -> Result<Vec<(usize, char)>> {
    let name = call.text("input_encoding").to_ascii_uppercase().replace(['-', '_'], "");
    let word = |bytes: &[u8]| {
        let append = |word, &byte| word << 8 | u32::from(byte);
        if name.ends_with("LE") { bytes.iter().rev().fold(0, append) } else { bytes.iter().fold(0, append) }
    };
    // The length in bytes of each character, or of what stands in the place of one.
    let mut units: Vec<(usize, Option<char>)> = Vec::with_capacity(text.len());
    match name.as_str() {
        "UTF8" => text.utf8_chunks().for_each(|chunk| {
            units.extend(chunk.valid().chars().map(|character| (character.len_utf8(), Some(character))));
            units.extend((!chunk.invalid().is_empty()).then_some((chunk.invalid().len(), None)));
        }),
        "UTF16BE" | "UTF16LE" => {
            let characters = char::decode_utf16(text.chunks_exact(2).map(|pair| word(pair) as u16)).map(Result::ok);
            units.extend(characters.map(|character| (2 * character.map_or(1, char::len_utf16), character)));
            units.extend((text.len() % 2 == 1).then_some((1, None)));
        }
        "UTF32BE" | "UTF32LE" => {
            units.extend(text.chunks(4).map(|bytes| (4, char::from_u32(word(bytes)).filter(|_| bytes.len() == 4))));
        }
        "ISO88591" | "LATIN1" => units.extend(text.iter().map(|&byte| (1, Some(char::from(byte))))),
        "USASCII" | "ASCII" => units.extend(text.iter().map(|&byte| (1, byte.is_ascii().then_some(char::from(byte))))),
        _ => return Err(error!(Unimplemented, "the encoding {:?} is not supported", call.text("input_encoding"))),
    }
    let mut characters = Vec::new();
    let mut offset = 0;
    let refuses_controls = call.flag("replace_control_characters");
    for (len, character) in units {
        let character = mend(call, character.filter(|&character| !(refuses_controls && character < ' ')))?;
        characters.extend(character.map(|character| (offset, character)));
        offset += len;
    }
    Ok(characters)
}

fn encode(call: &Call, text: &str) -> ByteString {
    match call.text("output_encoding") {
        "UTF-8" => text.into(),
        "UTF-16-BE" => text.encode_utf16().flat_map(u16::to_be_bytes).collect::<Vec<_>>().into(),
        _ => text.chars().flat_map(|character| u32::from(character).to_be_bytes()).collect::<Vec<_>>().into(),
    }
}
