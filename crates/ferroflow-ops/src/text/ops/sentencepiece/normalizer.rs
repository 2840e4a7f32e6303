//! What SentencePiece does to a text before it cuts it.

use ferroflow_formats::tokenizers::{NormalizerSpec, Replacements};

use super::SPACE_SYMBOL;
use super::vocabulary::{Vocabulary, character_len};
use crate::prelude::*;

const REPLACEMENT_CHARACTER: &[u8] = "\u{fffd}".as_bytes();

pub(super) struct Normalizer {
    pub spec: NormalizerSpec,
    /// Whether the space that is added goes after the text.
    pub has_space_as_suffix: bool,
}

#[derive(Default)]
pub(super) struct Normalized {
    pub text: Vec<u8>,
    /// The place in the original of each byte, and then of the end.
    pub origins: Vec<usize>,
}

impl Normalized {
    fn push(&mut self, bytes: &[u8], origin: usize) {
        self.text.extend(bytes);
        self.origins.resize(self.text.len(), origin);
    }
}

impl Normalizer {
    /// The user-defined pieces of `protected` are left as they are.
    pub(super) fn normalize(&self, text: &[u8], protected: Option<&Vocabulary>) -> Result<Normalized> {
        let rules = Replacements::of_charsmap(&self.spec.precompiled_charsmap)?;
        let removes_spaces = self.spec.remove_extra_whitespaces();
        let space = if self.spec.escape_whitespaces() { SPACE_SYMBOL } else { b" " };
        let adds_prefix = self.spec.add_dummy_prefix() && !self.has_space_as_suffix;
        let mut result = Normalized::default();
        let mut has_begun = false;
        let mut skips_spaces = removes_spaces;
        let mut position = 0;
        while position < text.len() {
            let origin = position;
            let (len, mut normal) = normalize_prefix(&text[position..], rules, protected)?;
            position += len;
            if !has_begun && removes_spaces && normal == b" " {
                continue;
            }
            if !has_begun && adds_prefix {
                result.push(space, origin);
            }
            has_begun = true;
            while let (true, [b' ', rest @ ..]) = (skips_spaces, normal) {
                normal = rest;
            }
            for byte in normal {
                result.push(if *byte == b' ' { space } else { std::slice::from_ref(byte) }, origin);
                skips_spaces = removes_spaces && *byte == b' ';
            }
        }
        while removes_spaces && result.text.ends_with(space) {
            let len = result.text.len() - space.len();
            position = result.origins[len];
            result.text.truncate(len);
            result.origins.truncate(len);
        }
        if has_begun && self.spec.add_dummy_prefix() && self.has_space_as_suffix {
            result.push(space, position);
        }
        result.origins.push(position);
        Ok(result)
    }
}

/// How many bytes at the start of a text go together, and their normal form.
fn normalize_prefix<'a>(
    text: &'a [u8],
    rules: Replacements<'a>,
    protected: Option<&Vocabulary>,
) -> Result<(usize, &'a [u8])> {
    if let Some(len) = protected.and_then(|vocabulary| vocabulary.user_defined_prefix(text)) {
        return Ok((len, &text[..len]));
    }
    Ok(rules.longest(text)?.unwrap_or_else(|| first_character(text)))
}

/// The length and bytes of a text's first character. A byte that starts none becomes the replacement character.
pub(super) fn first_character(text: &[u8]) -> (usize, &[u8]) {
    let character = &text[..character_len(text)];
    if str::from_utf8(character).is_ok() { (character.len(), character) } else { (1, REPLACEMENT_CHARACTER) }
}
