//! The tokenizers, word shapes and n-grams.

use ferroflow::text::{self, Reduction, UnicodeScriptTokenizer, WhitespaceTokenizer, WordShape, ngrams, wordshape};
use ferroflow::{self as tf, RaggedTensor, Result, Tensor};

use crate::support::assert_same;

const LINES: [&str; 3] = ["everything not saved will be lost.", "", " Sad☹\u{3000}"];

#[test]
fn tokens_end_at_white_space_or_at_a_change_of_script() -> Result<()> {
    let (tokens, starts, ends) = WhitespaceTokenizer::new().tokenize_with_offsets(LINES)?;
    assert_same(tokens.flat_values(), ["everything", "not", "saved", "will", "be", "lost.", "Sad☹"]);
    assert_same(tokens.row_lengths(), [6i64, 0, 1]);
    assert_same(starts.flat_values(), [0i64, 11, 15, 21, 26, 29, 1]);
    assert_same(ends.flat_values(), [10i64, 14, 20, 25, 28, 34, 7]);

    let traced =
        tf::function(|lines: Tensor| UnicodeScriptTokenizer::new().tokenize(lines)?.flat_values().slice(tf::s![5..]));
    assert_same(traced.call(tf::constant(LINES)), ["lost", ".", "Sad", "☹"]);
    assert_same(
        UnicodeScriptTokenizer::new().keep_whitespace(true).tokenize([[" a  b"]])?.flat_values(),
        [" ", "a", "  ", "b"],
    );
    let (tokens, starts, ends) = UnicodeScriptTokenizer::new().tokenize_with_offsets(["Hello, (world) 1 2 "])?;
    assert_same(tokens.flat_values(), ["Hello", ",(", "world", ")12"]);
    assert_same(starts.flat_values(), [0i64, 5, 8, 13]);
    assert_same(ends.flat_values(), [5i64, 8, 13, 18]);
    assert_same(WhitespaceTokenizer::new().tokenize([""])?.row_lengths(), [0i64]);
    Ok(())
}

#[test]
fn words_have_shapes() {
    let words = ["Everything", "NOT", "lost.", "4ever", "☹"];
    assert_same(wordshape(words, WordShape::HasTitleCase), [true, false, false, false, false]);
    assert_same(wordshape(words, WordShape::IsUppercase), [false, true, false, false, false]);
    assert_same(wordshape(words, WordShape::HasSomePunctOrSymbol), [false, false, true, false, false]);
    assert_same(wordshape(words, WordShape::HasSomeDigits), [false, false, false, true, false]);
}

#[test]
fn ngrams_stay_within_their_rows() -> Result<()> {
    let pairs =
        ngrams(&WhitespaceTokenizer::new().tokenize(["a b c", "d", "e f"])?, 2, Reduction::StringJoin(" ".into()))?;
    assert_same(pairs.flat_values(), ["a b", "b c", "e f"]);
    assert_same(pairs.row_lengths(), [2i64, 0, 1]);
    let numbers = RaggedTensor::from_row_lengths([1f32, 2., 4., 8.], [3i64, 1])?;
    assert_same(ngrams(&numbers, 2, Reduction::Sum)?.flat_values(), [3f32, 6.]);
    assert_same(ngrams(&numbers, 2, Reduction::Mean)?.flat_values(), [1.5f32, 3.]);
    Ok(())
}

#[test]
fn wordpieces_are_the_longest_that_the_vocabulary_has() -> Result<()> {
    let pieces = ["[UNK]", "they", "##'", "##re", "the", "great", "##est", "##e", "é", "##é"];
    let entries = tf::lookup::KeyValueTensorInitializer::new(pieces, tf::range(10i64))?;
    let ids = text::WordpieceTokenizer::new(&tf::lookup::StaticHashTable::new(entries, 0)?).max_bytes_per_word(8);
    let words = ["they're", "greatest", "greater", "", "éé", "greatestest"];

    let (tokens, starts, ends) = ids.clone().token_out_type(tf::string).tokenize_with_offsets(words)?;
    assert_same(tokens.flat_values(), ["they", "##'", "##re", "great", "##est", "[UNK]", "é", "##é", "[UNK]"]);
    assert_same(tokens.row_lengths(), [3i64, 2, 1, 0, 2, 1]);
    assert_same(starts.flat_values(), [0i64, 4, 5, 0, 5, 0, 0, 2, 0]);
    // As in Python, a word that is too long ends where "[UNK]" would.
    assert_same(ends.flat_values(), [4i64, 5, 7, 5, 8, 7, 2, 4, 5]);

    let traced = tf::function(|lines: tf::Tensor| {
        Ok(ids.tokenize(text::WhitespaceTokenizer::new().tokenize(lines)?)?.flat_values().clone())
    });
    assert_same(traced.call(tf::constant(["the greatest", "x"])), [4i64, 5, 6, 0]);
    assert_same(traced.call(tf::constant([" "])), tf::zeros([0], tf::int64));
    Ok(())
}

#[test]
fn title_case_is_a_capital_and_then_a_small_letter() {
    assert_same(wordshape(["I", "McDonald", "Hello World"], WordShape::HasTitleCase), [false, true, true]);
}
