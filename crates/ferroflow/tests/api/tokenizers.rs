//! BERT's tokenizer and SentencePiece, against what `tools/text_fixtures.py` recorded from TensorFlow Text.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use ferroflow::text::{self, BertTokenizer, SentencepieceTokenizer, Vocabulary};
use ferroflow::{self as tf, ErrorKind, RaggedTensor, Result, Tensor, TensorSpec, Tensors};
use serde_json::Value;

use crate::saved_model::assert_saves;
use crate::support::{assert_fails, assert_invalid, assert_same};

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/api/text").join(name)
}

fn sentencepiece(model: &str) -> Result<SentencepieceTokenizer> {
    SentencepieceTokenizer::new(std::fs::read(fixture(&format!("{model}.model")))?)
}

fn bert() -> Result<BertTokenizer> {
    Vocabulary::from_file(fixture("vocab.txt")).map(BertTokenizer::new)
}

/// The texts, and the cases of one tokenizer.
fn recorded(tokenizer: &str) -> Result<(Tensor, Vec<Value>)> {
    let all: Value = serde_json::from_slice(&std::fs::read(fixture("expected.json"))?).unwrap();
    let texts: Vec<_> = all["texts"].as_array().unwrap().iter().map(|text| text.as_str().unwrap()).collect();
    Ok((tf::constant(texts)?, all[tokenizer].as_array().unwrap().clone()))
}

fn as_json(tensor: &Tensor) -> Value {
    match tensor.as_slice::<tf::ByteString>() {
        Ok(texts) => texts.iter().map(|text| text.to_str().unwrap()).collect(),
        Err(_) => tf::cast(tensor, tf::int64).unwrap().to_vec::<i64>().unwrap().into(),
    }
}

fn compare(
    case: &Value,
    with_offsets: (RaggedTensor, RaggedTensor, RaggedTensor),
    pieces: RaggedTensor,
    detokenized: RaggedTensor,
) {
    let (ids, starts, ends) = with_offsets;
    let context = format!("{} {}", case["model"], case["options"]);
    assert_eq!(as_json(ids.nested_row_splits().last().unwrap()), case["splits"], "splits of {context}");
    for (name, rows) in
        [("pieces", pieces), ("ids", ids), ("starts", starts), ("ends", ends), ("detokenized", detokenized)]
    {
        assert_eq!(as_json(rows.flat_values()), case[name], "{name} of {context}");
    }
}

#[test]
fn sentencepiece_cuts_as_tensorflow_text_does() -> Result<()> {
    let (texts, cases) = recorded("sentencepiece")?;
    for case in cases {
        let flag = |name: &str| case["options"][name] == true;
        let tokenizer = sentencepiece(case["model"].as_str().unwrap())?
            .add_bos(flag("add_bos"))
            .add_eos(flag("add_eos"))
            .reverse(flag("reverse"))
            .return_nbest(flag("return_nbest"))
            .nbest_size(case["options"]["nbest_size"].as_i64().unwrap_or(0) as i32);
        let with_offsets = tokenizer.tokenize_with_offsets(&texts)?;
        let detokenized = tokenizer.detokenize(&with_offsets.0)?;
        compare(&case, with_offsets, tokenizer.out_type(tf::string).tokenize(&texts)?, detokenized);
    }
    Ok(())
}

#[test]
fn berts_tokenizer_cuts_as_tensorflow_text_does() -> Result<()> {
    let (texts, cases) = recorded("bert")?;
    for case in cases {
        let options = &case["options"];
        let mut tokenizer = bert()?
            .lower_case(options["lower_case"] == true)
            .keep_whitespace(options["keep_whitespace"] == true)
            .preserve_unused_token(options["preserve_unused_token"] == true)
            .split_unknown_characters(options["split_unknown_characters"] == true)
            .unknown_token(options["unknown_token"].as_str().unwrap_or("[UNK]"))
            .max_chars_per_token(options["max_chars_per_token"].as_u64().unwrap_or(0) as usize)
            .max_bytes_per_word(options["max_bytes_per_word"].as_u64().unwrap_or(100) as usize);
        if let Some(form) = options["normalization_form"].as_str() {
            tokenizer = tokenizer.normalization_form(form);
        }
        let with_offsets = tokenizer.tokenize_with_offsets(&texts)?;
        let detokenized = tokenizer.detokenize(&with_offsets.0)?;
        compare(&case, with_offsets, tokenizer.token_out_type(tf::string).tokenize(&texts)?, detokenized);
    }
    Ok(())
}

/// How often each way to cut a text comes up in 400 draws.
fn draws(tokenizer: &SentencepieceTokenizer, text: &str) -> Result<BTreeMap<Vec<i32>, usize>> {
    let rows = tokenizer.tokenize(vec![text; 400])?;
    assert_same(tokenizer.detokenize(&rows)?.flat_values(), vec![text; 400]);
    let (ids, splits) = (rows.flat_values().to_vec::<i32>()?, rows.row_splits().to_vec::<i64>()?);
    let mut counts = BTreeMap::new();
    splits.windows(2).for_each(|row| *counts.entry(ids[row[0] as usize..row[1] as usize].to_vec()).or_default() += 1);
    Ok(counts)
}

#[test]
fn samples_spell_the_text_and_gather_on_the_best_way_as_alpha_grows() -> Result<()> {
    let (unigram, text) = (sentencepiece("unigram")?, "the other foxes");
    let best = unigram.tokenize(text)?.flat_values().to_vec::<i32>()?;
    assert_eq!(draws(&unigram.clone().nbest_size(3).alpha(0.0), text)?.len(), 3);
    assert!(draws(&unigram.clone().nbest_size(-1).alpha(0.0), text)?.len() > 3);
    assert_eq!(draws(&unigram.nbest_size(-1).alpha(1000.0), text)?[&best], 400);

    let byte_pairs = sentencepiece("bpe")?.nbest_size(-1);
    assert_eq!(draws(&byte_pairs.clone().alpha(0.0), text)?.len(), 1);
    assert!(draws(&byte_pairs.clone().alpha(0.5), text)?.len() > 3);
    assert_eq!(byte_pairs.alpha(1.0).tokenize(text)?.flat_values().count(), text.len() + 1);
    Ok(())
}

#[test]
fn tokenizers_are_saved_with_the_function_that_uses_them() -> Result<()> {
    let (unigram, byte_pairs, bert) = (sentencepiece("unigram")?, sentencepiece("bpe")?, bert()?.lower_case(true));
    let serve = tf::function(|texts: Tensor| {
        let words = bert.detokenize(bert.tokenize(&texts)?)?;
        Tensors::named([
            ("unigram", unigram.tokenize(&texts)?.to_tensor(())),
            ("byte_pairs", byte_pairs.tokenize(&texts)?.to_tensor(())),
            ("word_lengths", tf::strings::length(words.flat_values(), ())),
        ])
    });
    let serve = serve.get_concrete_function([TensorSpec::new([-1], tf::string)])?;
    let inputs = Tensors::named([("args_0", tf::constant(["The fine foxes", "a dog!"]))])?;
    let save =
        |path: &Path| tf::saved_model::save(&Vec::<tf::Variable>::new(), path, [("serving_default", serve.clone())]);
    assert_saves("tokenizers", &inputs, &serve.call(&inputs)?, save).map(drop)
}

#[test]
fn bad_models_ids_and_patterns_are_named() -> Result<()> {
    assert_invalid(SentencepieceTokenizer::new(b""), "exactly one unknown piece");
    assert_fails(sentencepiece("char")?.detokenize([3, 9999]), ErrorKind::OutOfRange, "9999 is not one of");
    assert_invalid(sentencepiece("word")?.nbest_size(2).tokenize(["a"]), "only one way");
    assert_invalid(text::regex_split(["ab"], "x*", ()), "matches an empty string");
    assert_invalid(bert()?.lower_case(true).normalization_form("NFC").tokenize(["a"]), "can only be NFD");
    Ok(())
}

#[test]
fn offsets_lead_back_through_a_normalisation() -> Result<()> {
    use tf::raw_ops::op;
    let normalize = |texts: Tensor, form: &str| {
        op("NormalizeUTF8WithOffsetsMap").input(texts).attr("normalization_form", form).outputs()
    };
    let cases: Vec<Value> = serde_json::from_slice(&std::fs::read(fixture("offsets.json"))?).unwrap();
    for case in cases {
        let normal = normalize(tf::constant([case["source"].as_str().unwrap()])?, case["form"].as_str().unwrap())?;
        assert_eq!(as_json(&normal[0])[0], case["normal"]);
        let count = case["offsets"].as_array().unwrap().len() as i64;
        let call = op("FindSourceOffsets").input(&normal[1]).input(Vec::from_iter(-1..count - 1)).input([0, count]);
        assert_eq!(as_json(&call.output()?), case["offsets"], "{} of {}", case["form"], case["source"]);
    }

    // The text is the plain op's, whatever marks meet.
    let alphabet = Vec::from_iter("aeqاون\u{928}\u{dd9}\u{9c7}かᄀ\u{1161}\u{11a8}가ﬁ\u{64e}\u{650}\u{654}\u{655}\u{93c}\u{94d}\u{dca}\u{9be}\u{309a}\u{ff9f}\u{301}\u{323}\u{334}\u{f73}".chars());
    let mut rng = fastrand::Rng::with_seed(1);
    let texts =
        Vec::from_iter((0..1500).map(|_| String::from_iter((0..6).map(|_| alphabet[rng.usize(..alphabet.len())]))));
    let texts =
        tf::constant([texts, vec!["\u{627}\u{64e}\u{654}".to_owned(), "\u{928}\u{94d}\u{93c}".to_owned()]].concat())?;
    for form in ["NFC", "NFD", "NFKC", "NFKD"] {
        assert_same(
            &normalize(texts.clone(), form)?[0],
            op("NormalizeUTF8").input(&texts).attr("normalization_form", form).output(),
        );
    }

    let find = tf::function(|(texts, splits): (Tensor, Tensor)| {
        let maps = tf::reshape(&normalize(texts, "NFKC")?[1], [-1]);
        op("FindSourceOffsets").input(maps).input([0i64, 1, 2, 0, 1, 2]).input(splits).output()
    });
    let texts = tf::constant([["株式会社"], ["ＫＡＤＯＫＡＷＡ"]])?;
    assert_same(find.call((texts.clone(), tf::constant([0i64, 3, 6])?)), [0i64, 1, 2, 0, 3, 6]);
    assert_invalid(find.call((texts, tf::constant([0i64, 6])?)), "but 2 maps");
    Ok(())
}
