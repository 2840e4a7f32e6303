//! Following the offsets in a normalised text back to the text that was given.

use std::ops::Range;
use std::sync::Arc;

use ferroflow_core::ByteString;

use super::normalizing::{Form, unicode};
use super::rows;
use crate::prelude::*;

pub(super) fn ops() -> Vec<OpDef> {
    vec![
        OpDef::new("NormalizeUTF8WithOffsetsMap", "(input: string) -> (output: string, offsets_map: variant)")
            .attrs("normalization_form: string")
            .shape_of_input(0)
            .kernel(normalize),
        OpDef::new(
            "FindSourceOffsets",
            "(offsets_map: variant, input_offsets_values: int64, input_offsets_splits: Tsplits) \
             -> (output_offsets_values: int64)",
        )
        .attrs("Tsplits in index = int64")
        .shape(|args| Ok(TensorShape::from([args.input(1).shape().num_elements()])))
        .kernel(find_source_offsets),
    ]
}

/// Bytes of the source that became other bytes of the normal form.
struct Change {
    source: Range<usize>,
    normal: Range<usize>,
}

struct OffsetsMap {
    changes: Vec<Change>,
    source_len: usize,
}

impl OffsetsMap {
    /// Gives the normal form too. Bytes that are not UTF-8 pass through.
    fn of(text: &[u8], form: Form) -> Result<(Self, Vec<u8>)> {
        let (mut changes, mut normal, mut at) = (Vec::new(), Vec::new(), 0);
        for chunk in text.utf8_chunks() {
            for old in unicode::segments(chunk.valid(), form)? {
                let new = unicode::normalize(old, form)?;
                if new != old {
                    changes.push(Change { source: at..at + old.len(), normal: normal.len()..normal.len() + new.len() });
                }
                normal.extend(new.bytes());
                at += old.len();
            }
            normal.extend(chunk.invalid());
            at += chunk.invalid().len();
        }
        Ok((Self { changes, source_len: text.len() }, normal))
    }

    /// As in ICU, an offset inside a change goes to that change's end, and one outside the text to its nearer end.
    fn source_offset(&self, offset: i64) -> usize {
        let offset = usize::try_from(offset).unwrap_or(0);
        let begun = &self.changes[..self.changes.partition_point(|change| change.normal.start < offset)];
        let source = begun.last().map_or(offset, |last| last.source.end + offset.saturating_sub(last.normal.end));
        source.min(self.source_len)
    }
}

fn normalize(call: &mut Call) -> Result<[Tensor; 2]> {
    let form = Form::named(call.text("normalization_form"))?;
    let (mut texts, mut maps) = (Vec::new(), Vec::new());
    for text in call.input(0).strings() {
        let (map, normal) = OffsetsMap::of(text, form)?;
        texts.push(ByteString::from(normal));
        maps.push(Tensor::from_object(DType::Variant, Arc::new(map)));
    }
    let dims = call.input(0).dims();
    Ok([Tensor::from_strings(texts, dims), Tensor::from_variants(maps, dims)])
}

fn find_source_offsets(call: &mut Call) -> Result<Tensor> {
    let maps = call.input(0).variants();
    let offsets = call.input(1).data::<i64>();
    let mut rows = rows(call.input(2), offsets.len())?;
    // In TensorFlow Text, a row without offsets takes no map.
    rows.retain(|row| !row.is_empty());
    ensure!(rows.len() == maps.len(), "there are {} rows with offsets, but {} maps", rows.len(), maps.len());
    let mut found = vec![0; offsets.len()];
    for (row, map) in rows.into_iter().zip(maps) {
        let map: &OffsetsMap =
            map.object().ok_or_else(|| error!(InvalidArgument, "the variant is no map of offsets"))?;
        for at in row {
            found[at] = map.source_offset(offsets[at]) as i64;
        }
    }
    found.into_tensor()
}
