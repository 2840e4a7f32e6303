//! The operators with which MediaPipe's text models turn a sentence into numbers.

use tf::internal::ops::{Call, OpDef};

use super::custom::Options;
use crate::prelude::*;

/// `TFSentencepieceTokenizeOp`, which is the fast tokenizer of TensorFlow Text.
pub(super) fn sentence_pieces(node: &Node) -> Result<Tensors> {
    let call = op("TFText>FastSentencepieceTokenize").input(node.stored(0)).input(tf::reshape(node.input(1)?, [-1]));
    // It never samples, so it does not read the two inputs that say how.
    call.input(0).input(0f32).inputs((4..7).map(|flag| node.scalar(flag))).outputs()
}

/// `KmeansEmbeddingLookup`: the mean embedding of the tokens before the first zero. The table lists, for each token, the
/// rows of the codebook that its embedding is joined from.
pub(super) fn mean_embedding(node: &Node) -> Result<Tensor> {
    let tokens = node.input(0)?;
    let is_row = tokens.rank() == Some(2) && tokens.shape().get(0).is_none_or(|batch| batch == 1);
    ensure!(is_row, "the tokens must be one row, not of shape {}", tokens.shape());
    let tokens = tf::squeeze(tokens, [0])?;
    let zeros_so_far = tf::cumsum(tf::cast(tokens.equal(0), DType::Int32), 0)?;
    let count = tf::reduce_sum(tf::cast(zeros_so_far.equal(0), DType::Int32), ())?;
    let tokens = tf::gather(tokens, tf::range(&count), ())?;
    let codes = tf::cast(tf::gather(node.stored(1), tokens, ()), DType::Int32)?;
    let sum = tf::reduce_sum(tf::gather(node.input(2)?, codes, ()), 0)?;
    tf::reshape(tf::divide(sum, tf::cast(tf::maximum(count, 1), DType::Float32)), [1, -1])
}

/// `NGramHash`: for each length, the hash of the run of characters that starts at each place of the first string.
pub(super) fn ngram_hashes(node: &Node) -> Result<Tensor> {
    const DEFAULT_MAX_SPLITS: i32 = 128;
    let options = Options::of(node)?;
    let sentence = tf::reshape(node.input(0)?, [-1])?.slice(s![0]);
    op("LiteNGramHashes")
        .input(sentence)
        .attr("key", options.long_or("seed", 0)?)
        .attr("ngram_lengths", options.ints("ngram_lengths")?)
        .attr("vocab_sizes", options.ints("vocab_sizes")?)
        .attr("max_splits", options.int_or("max_splits", DEFAULT_MAX_SPLITS)?)
        .attr("lowercase", options.int_or("lowercase_input", 1)? != 0)
        .output()
}

pub(super) fn definition() -> OpDef {
    OpDef::new("LiteNGramHashes", "(sentence: string) -> (hashes: int32)")
        .attrs("key: int; ngram_lengths: ints; vocab_sizes: ints; max_splits: int; lowercase: bool")
        .shape(|args| {
            let [] = args.ranked(0)?;
            let (lengths, sizes) = (args.int_list("ngram_lengths"), args.int_list("vocab_sizes"));
            ensure!(
                !sizes.is_empty() && lengths.len() == sizes.len(),
                "each of ngram_lengths needs one of vocab_sizes"
            );
            let is_positive = lengths.iter().chain(sizes).all(|&number| number > 0) && args.int("max_splits") > 0;
            ensure!(is_positive, "ngram_lengths, vocab_sizes and max_splits must be positive");
            Ok(tf::TensorShape::from([Some(1), Some(sizes.len()), None]))
        })
        .composed(hashes)
}

/// MediaPipe reads as many bytes as the sentence had before, so a shorter result gains blanks and a longer one is cut.
fn lowercase(sentence: &str) -> String {
    let mut lower = String::from_iter(sentence.chars().filter_map(|character| character.to_lowercase().next()));
    while lower.len() < sentence.len() {
        lower.push(' ');
    }
    while lower.len() > sentence.len() {
        lower.pop();
    }
    lower
}

fn hashes(call: &mut Call) -> Result<Tensor> {
    let sentence = String::from_utf8_lossy(&call.input(0).strings()[0]);
    let sentence = if call.flag("lowercase") { lowercase(&sentence) } else { sentence.into_owned() };
    let room = (call.int("max_splits") as usize).saturating_sub(2);
    let kept = String::from_iter(sentence.chars().take(room));
    let blanked = op("RegexReplace").input(kept).input(r"[^\p{L}]").input(" ").output()?;
    let text = format!("^{}$", String::from_utf8_lossy(&blanked.strings()[0]));

    let starts = Vec::from_iter(text.char_indices().map(|(start, _)| start));
    let (lengths, sizes) = (call.int_list("ngram_lengths"), call.int_list("vocab_sizes"));
    let mut hashes = Tensor::zeros(DType::Int32, &[1, sizes.len(), starts.len()])?;
    for ((row, &length), &size) in hashes.data_mut::<i32>().chunks_mut(starts.len()).zip(lengths).zip(sizes) {
        for (place, slot) in row.iter_mut().enumerate() {
            let end = starts.get(place + length as usize).copied().unwrap_or(text.len());
            let hash = murmur(&text.as_bytes()[starts[place]..end], call.int("key").cast_unsigned());
            // Zero ends a row of tokens.
            *slot = (hash % size as u64) as i32 + 1;
        }
    }
    Ok(hashes)
}

/// Austin Appleby's MurmurHash64A.
fn murmur(bytes: &[u8], seed: u64) -> u64 {
    let scaled = |word: u64| word.wrapping_mul(0xc6a4_a793_5bd1_e995);
    let folded = |word: u64| word ^ (word >> 47);
    let absorb = |hash: u64, chunk: &[u8]| {
        let word = chunk.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte));
        scaled(hash ^ if chunk.len() == 8 { scaled(folded(scaled(word))) } else { word })
    };
    folded(scaled(folded(bytes.chunks(8).fold(seed ^ scaled(bytes.len() as u64), absorb))))
}
