//! Unicode's normal forms, case folding, and BERT's normalisation from a table.

use ferroflow_core::ByteString;
use ferroflow_formats::tokenizers::FastBertNormalizer;

use super::characters;
use crate::prelude::*;
use crate::ragged::ops::splits_of;
use crate::strings::ops::each_string;

pub(super) fn ops() -> Vec<OpDef> {
    vec![
        each_string("CaseFoldUTF8", |_, text| map_valid(text, unicode::case_fold)),
        each_string("NormalizeUTF8", |call, text| {
            let form = Form::named(call.text("normalization_form"))?;
            map_valid(text, |valid| unicode::normalize(valid, form))
        })
        .attrs("normalization_form: string"),
        OpDef::new(
            "FastBertNormalize",
            "(input_values: string, fast_bert_normalizer_model: uint8) \
             -> (output_values: string, output_offsets: int64, output_row_splits: int64)",
        )
        .attrs("get_offsets: bool = false")
        .shape(|args| Ok(vec![args.ranked::<1>(0)?.into(), TensorShape::of_rank(1), TensorShape::of_rank(1)]))
        .kernel(fast_bert_normalize),
    ]
}

#[derive(Clone, Copy)]
pub(in crate::text) enum Form {
    Nfc,
    Nfd,
    Nfkc,
    Nfkd,
}

impl Form {
    pub(super) fn named(name: &str) -> Result<Self> {
        let forms = [("NFC", Self::Nfc), ("NFD", Self::Nfd), ("NFKC", Self::Nfkc), ("NFKD", Self::Nfkd)];
        let found = forms.into_iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
        let Some((_, form)) = found else { bail!("normalization_form must be NFC, NFD, NFKC or NFKD, not {name:?}") };
        Ok(form)
    }
}

/// Bytes that are not UTF-8 pass through, as they do in ICU.
fn map_valid(text: &[u8], function: impl Fn(&str) -> Result<String>) -> Result<ByteString> {
    let mut result = Vec::with_capacity(text.len());
    for chunk in text.utf8_chunks() {
        result.extend(function(chunk.valid())?.bytes());
        result.extend(chunk.invalid());
    }
    Ok(result.into())
}

#[cfg(feature = "unicode-normalization")]
pub(super) mod unicode {
    use icu_casemap::CaseMapper;
    use icu_normalizer::properties::{CanonicalCombiningClassMap, CanonicalComposition};
    use icu_normalizer::{ComposingNormalizer, DecomposingNormalizer};
    use icu_properties::props::{BinaryProperty, ChangesWhenNfkcCasefolded, DefaultIgnorableCodePoint};

    use super::{Form, Result};

    pub(in crate::text) fn normalize(text: &str, form: Form) -> Result<String> {
        let normal = match form {
            Form::Nfc => ComposingNormalizer::new_nfc().normalize(text),
            Form::Nfd => DecomposingNormalizer::new_nfd().normalize(text),
            Form::Nfkc => ComposingNormalizer::new_nfkc().normalize(text),
            Form::Nfkd => DecomposingNormalizer::new_nfkd().normalize(text),
        };
        Ok(normal.into_owned())
    }

    /// Cuts a text into the pieces that ICU normalises one by one: mostly a letter with its marks.
    pub(in crate::text) fn segments(text: &str, form: Form) -> Result<Vec<&str>> {
        let composes = matches!(form, Form::Nfc | Form::Nfkc);
        let decomposed = if matches!(form, Form::Nfc | Form::Nfd) { Form::Nfd } else { Form::Nfkd };
        let is_mark = |character: char| CanonicalCombiningClassMap::new().get_u8(character) != 0;
        let join = |first: char, second: char| composes && CanonicalComposition::new().compose(first, second).is_some();
        // Whether no mark could change or move what the normal form of a character ends in.
        let is_closed = |character: &str| {
            let is_base = |last: char| ('\u{300}'..='\u{36f}').chain(['\u{3099}']).any(|mark| join(last, mark));
            let ends_in_mark = normalize(character, decomposed)?.ends_with(is_mark);
            Result::<_>::Ok(!ends_in_mark && !normalize(character, form)?.ends_with(is_base))
        };
        // A later mark may compose with a letter past those before it, as Arabic's hamza does past a vowel.
        let stays_apart = |letter: &str, rest: &str| {
            let is_letter =
                |next: char| normalize(&next.to_string(), decomposed).is_ok_and(|parts| !parts.starts_with(is_mark));
            let marks = &rest[..rest.find(is_letter).unwrap_or(rest.len())];
            Result::<_>::Ok(
                normalize(&[letter, marks].concat(), form)? == normalize(letter, form)? + &normalize(marks, form)?,
            )
        };

        let (mut segments, mut start) = (Vec::new(), 0);
        for (at, character) in text.char_indices().skip(1) {
            let (before, end) = (&text[start..at], at + character.len_utf8());
            let first = normalize(&text[at..end], decomposed)?.chars().next().unwrap_or(character);
            let is_apart = || Result::<_>::Ok(!normalize(before, form)?.ends_with(|last| join(last, first)));
            let is_boundary = match is_mark(first) {
                true => before.chars().nth(1).is_none() && is_closed(before)? && stays_apart(before, &text[at..])?,
                false => character.is_ascii() || is_apart()?,
            };
            if is_boundary {
                segments.push(before);
                start = at;
            }
        }
        segments.push(&text[start..]);
        Ok(segments)
    }

    /// Unicode's NFKC_Casefold, which maps each character by itself and composes the result.
    pub(super) fn case_fold(text: &str) -> Result<String> {
        if text.is_ascii() {
            return Ok(text.to_ascii_lowercase());
        }
        let mut folded = String::with_capacity(text.len());
        for character in text.chars() {
            if ChangesWhenNfkcCasefolded::for_char(character) {
                folded += &fold_until_stable(character.into())?;
            } else {
                folded.push(character);
            }
        }
        normalize(&folded, Form::Nfc)
    }

    fn fold_until_stable(text: String) -> Result<String> {
        let mut folded = normalize(&CaseMapper::new().fold_string(&text), Form::Nfkc)?;
        folded.retain(|character| !DefaultIgnorableCodePoint::for_char(character));
        if folded == text { Ok(folded) } else { fold_until_stable(folded) }
    }
}

#[cfg(not(feature = "unicode-normalization"))]
pub(super) mod unicode {
    use super::{Form, Result, error};

    pub(in crate::text) fn normalize(_: &str, _: Form) -> Result<String> {
        Err(error!(Unimplemented, "it needs Ferroflow's cargo feature \"unicode-normalization\""))
    }

    pub(in crate::text) fn segments(text: &str, _: Form) -> Result<Vec<&str>> {
        Ok(vec![text])
    }

    pub(super) fn case_fold(text: &str) -> Result<String> {
        normalize(text, Form::Nfkc)
    }
}

/// The offsets give the place in the input of each byte of the output, and then of its end.
fn fast_bert_normalize(call: &mut Call) -> Result<[Tensor; 3]> {
    let model = FastBertNormalizer::read(call.input(1).bytes())?;
    let mut texts = Vec::new();
    let mut offsets = Vec::new();
    for text in call.input(0).strings() {
        let mut normal = Vec::with_capacity(text.len());
        for (span, character) in characters(text) {
            let bytes = &text[span.clone()];
            let replacement = if character.is_some() { model.replacement(bytes)? } else { None };
            match replacement {
                Some(replacement) => offsets.extend(std::iter::repeat_n(span.start, replacement.len())),
                None => offsets.extend(span),
            }
            normal.extend(replacement.unwrap_or(bytes));
        }
        offsets.push(text.len());
        texts.push(ByteString::from(normal));
    }
    let (offsets, splits) = if call.flag("get_offsets") {
        (offsets.into_tensor()?, splits_of(texts.iter().map(|text| text.len() + 1), DType::Int64)?)
    } else {
        (Tensor::zeros(DType::Int64, &[0])?, Tensor::zeros(DType::Int64, &[texts.len() + 1])?)
    };
    Ok([texts.into_tensor()?, offsets, splits])
}
