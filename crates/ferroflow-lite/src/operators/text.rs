//! `SKIP_GRAM`: the phrases of a sentence, in which some words may be left out.

use tf::ByteString;
use tf::internal::UNPACKED_BYTES;
use tf::internal::ops::{Call, OpDef};

use crate::prelude::*;

pub(super) fn skip_grams(node: &Node) -> Result<Tensor> {
    let sentence = tf::reshape(node.input(0)?, [-1])?.slice(s![0]);
    let call = op("LiteSkipGrams").input(sentence).attr("size", node.int(0)?).attr("skip", node.int(1)?);
    call.attr("include_shorter", node.flag(2)?).output()
}

pub(super) fn definition() -> OpDef {
    OpDef::new("LiteSkipGrams", "(sentence: string) -> (grams: string)")
        .attrs("size: int; skip: int; include_shorter: bool")
        .shape(|args| {
            let [] = args.ranked(0)?;
            ensure!(
                args.int("size") > 0 && args.int("skip") >= 0,
                "the size must be positive, and the skip not negative"
            );
            Ok(tf::TensorShape::of_rank(1))
        })
        .kernel(grams)
}

/// TensorFlow Lite takes a lone space at the start as part of the first word, and drops that unless it is also the last.
fn words(sentence: &[u8]) -> Vec<&[u8]> {
    let is_space = |byte: &u8| byte.is_ascii_whitespace() || *byte == b'\x0b';
    let words = sentence.split(is_space).filter(|word| !word.is_empty());
    match sentence {
        [first, rest @ ..] if is_space(first) && !rest.iter().any(is_space) => vec![sentence],
        [first, second, ..] if is_space(first) && !is_space(second) => words.skip(1).collect(),
        _ => words.collect(),
    }
}

/// Walks the tree of phrases depth first. A phrase comes after those that continue it.
fn grams(call: &mut Call) -> Result<Tensor> {
    let words = words(&call.input(0).strings()[0]);
    let size = call.int("size") as usize;
    let shortest = if call.flag("include_shorter") { 1 } else { size };
    let reach = (call.int("skip") as usize).saturating_add(1);
    let mut grams = Vec::new();
    let mut bytes_left = UNPACKED_BYTES.get();
    let mut phrase: Vec<usize> = Vec::new();
    let mut next = 0;
    while size <= words.len() {
        let is_near = phrase.last().is_none_or(|last| next - last <= reach);
        let words_needed = shortest.saturating_sub(phrase.len()).max(1);
        if phrase.len() < size && is_near && next + words_needed <= words.len() {
            phrase.push(next);
            next += 1;
            continue;
        }
        if phrase.len() >= shortest {
            let gram = Vec::from_iter(phrase.iter().map(|&word| words[word])).join(&b' ');
            // Their number can grow exponentially with the sentence.
            let too_many = || error!(ResourceExhausted, "the skip-grams take more than Limits::max_unpacked_bytes");
            bytes_left = bytes_left.checked_sub(gram.len() + size_of::<ByteString>()).ok_or_else(too_many)?;
            grams.push(ByteString::from(gram));
        }
        let Some(last) = phrase.pop() else { break };
        next = last + 1;
    }
    let count = grams.len();
    Ok(Tensor::from_strings(grams, &[count]))
}
