//! Hashing strings into buckets, with the same functions as TensorFlow, since models' weights depend on them.

use siphasher::sip::SipHasher24;

use super::map;
use crate::prelude::*;

pub(super) fn ops() -> Vec<OpDef> {
    vec![
        bucketed("StringToHashBucket", |_, text| Ok(murmur(text))),
        bucketed("StringToHashBucketFast", |_, text| Ok(farmhash::fingerprint64(text))),
        bucketed("StringToHashBucketStrong", |call, text| match *call.int_list("key") {
            [low, high] => Ok(SipHasher24::new_with_keys(low.cast_unsigned(), high.cast_unsigned()).hash(text)),
            ref key => bail!("key must have 2 numbers, not {}", key.len()),
        })
        .attrs("key: ints"),
    ]
}

fn bucketed(name: &'static str, hash: fn(&Call, &[u8]) -> Result<u64>) -> OpDef {
    OpDef::new(name, "(input: string) -> (output: int64)")
        .attrs("num_buckets: int")
        .shape(|args| {
            ensure!(args.int("num_buckets") > 0, "num_buckets must be positive, not {}", args.int("num_buckets"));
            Ok(args.input(0).shape().clone())
        })
        .kernel(move |call| map(call, |text| Ok(hash(call, text)? % call.int("num_buckets").cast_unsigned())))
}

const MULTIPLIER: u64 = 0xc6a4_a793_5bd1_e995;

fn fold_down(word: u64) -> u64 {
    word ^ word >> 47
}

fn absorb(hash: u64, word: u64) -> u64 {
    (hash ^ fold_down(word.wrapping_mul(MULTIPLIER)).wrapping_mul(MULTIPLIER)).wrapping_mul(MULTIPLIER)
}

fn finish(hash: u64) -> u64 {
    fold_down(fold_down(hash).wrapping_mul(MULTIPLIER))
}

/// Appleby's MurmurHash64A, with TensorFlow's seed.
pub(crate) fn murmur(text: &[u8]) -> u64 {
    let (words, tail) = text.as_chunks::<8>();
    let start = 0xDE_CAFC_AFFE ^ (text.len() as u64).wrapping_mul(MULTIPLIER);
    let hash = words.iter().map(|&word| u64::from_le_bytes(word)).fold(start, absorb);
    let last = tail.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte));
    finish(if tail.is_empty() { hash } else { (hash ^ last).wrapping_mul(MULTIPLIER) })
}

/// One fingerprint of two, as feature crosses combine them.
pub(crate) fn combine_fingerprints(first: u64, second: u64) -> u64 {
    finish(absorb(first ^ MULTIPLIER, second))
}
