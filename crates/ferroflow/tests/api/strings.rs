//! `tf::strings`. The expected values are TensorFlow's.

use ferroflow::raw_ops::op;
use ferroflow::strings::{self, AsString, NGrams};
use ferroflow::{self as tf, ByteString, Result};

use crate::support::{assert_invalid, assert_same};

#[test]
fn case_length_and_substrings_count_bytes_or_characters() {
    assert_same(strings::lower("ÄB", ()), "Äb");
    assert_same(strings::lower("ÄB", "utf-8"), "äb");
    assert_same(strings::upper("straße", "utf-8"), "STRASSE");
    assert_same(strings::strip([" \ta b\n"]), ["a b"]);
    assert_same(strings::length(["wörld"], ()), [6]);
    assert_same(strings::length(["wörld"], "UTF8_CHAR"), [5]);
    assert_same(strings::substr("wörld", [1, -2], [2, 9], "UTF8_CHAR"), ["ör", "ld"]);
    assert_invalid(strings::substr("ab", 3, 1, ()), "pos 3");
}

#[test]
fn patterns_are_those_of_re2() {
    let punctuation = r##"[!"#$%&()\*\+,-\./:;<=>?@\[\\\]^_`{|}~\']"##;
    assert_same(strings::regex_replace("wö-rld, [a]", punctuation, "", ()), "wörld a");
    assert_same(strings::regex_replace("wörld x", r"(\w+)", r"<\1>", ()), "<w>ö<rld> <x>");
    assert_same(strings::regex_replace("aö", "", "-", ()), "-a-ö-");
    assert_same(strings::regex_replace("aa", "a", "$1", strings::RegexReplace::new().replace_global(false)), "$1a");
    assert_same(strings::regex_full_match(["a", "ab", "abc"], "a|ab"), [true, true, false]);
    assert_same(
        strings::regex_full_match(["[&", "]{x}", "a.", "ab"], r"[][&&]+({x})?|\Qa.\E"),
        [true, true, true, false],
    );
    assert_invalid(strings::regex_full_match("a", "a)(b"), "pattern");
    assert_invalid(strings::regex_replace("a", "a", r"\1", ()), "rewrite");
}

#[test]
fn joining_and_formatting() {
    assert_same(strings::join([tf::constant(["a", "b"]), tf::constant("c")], "-"), ["a-c", "b-c"]);
    assert_same(strings::reduce_join([["a", "b"], ["c", "d"]], " "), "a b c d");
    assert_same(strings::reduce_join([["a", "b"], ["c", "d"]], 0), ["ac", "bd"]);
    assert_same(strings::format("x = {}", tf::range(9), ()), "x = [0 1 2 ... 6 7 8]");
}

#[test]
fn numbers_and_their_text() {
    assert_same(strings::to_number([" 1.5", "-2e3"], ()), [1.5f32, -2000.]);
    assert_invalid(strings::to_number("1.5", tf::int32), "1.5");
    let floats = [1.5f32, -1234.5678];
    assert_same(strings::as_string(floats, AsString::new().precision(2).scientific(true)), ["1.50e+00", "-1.23e+03"]);
    assert_same(strings::as_string([1.5f32, 1e10], AsString::new().shortest(true)), ["1.5", "1e+10"]);
    assert_same(strings::as_string([7, -7], AsString::new().width(4).fill("0")), ["0007", "-007"]);
    assert_same(strings::as_string([7, -7], AsString::new().width(4)), ["   7", "  -7"]);
    assert_same(strings::as_string(true, ()), "true");
}

#[test]
fn hashes_are_tensorflows() {
    let words = ["a", "hello", "a somewhat longer text of more than sixty-four bytes, to reach the last branch"];
    assert_same(strings::to_hash_bucket_fast(words, 1000), [939i64, 296, 842]);
    assert_same(strings::to_hash_bucket_strong(words, 1000, [1, 2]), [646i64, 622, 150]);
    assert_same(op("StringToHashBucket").input(words).attr("num_buckets", 1000).output(), [868i64, 938, 395]);
    assert_invalid(strings::to_hash_bucket_fast(words, 0), "num_buckets");
}

#[test]
fn splitting_adds_a_ragged_axis() -> Result<()> {
    assert_same(strings::split([" a  b ", "", "c"], ())?.to_tensor(()), [["a", "b"], ["", ""], ["c", ""]]);
    assert_same(strings::split("a,,b,c", strings::Split::new().sep(",").maxsplit(2))?.flat_values(), ["a", "", "b,c"]);
    assert_same(strings::split([["a b"], ["c"]], ())?.to_tensor(()), [[["a", "b"]], [["c", ""]]]);
    let words = strings::split(["a b c", "d"], ())?;
    let padded = strings::ngrams(&words, 2, NGrams::new().pad_values(["<".into(), ">".into()]))?;
    assert_same(padded.flat_values(), ["< a", "a b", "b c", "c >", "< d", "d >"]);
    assert_same(strings::ngrams(&words, [2, 3], ())?.row_lengths(), [3i64, 0]);
    assert_same(strings::ngrams(["a"], 2, NGrams::new().preserve_short_sequences(true))?.flat_values(), ["a"]);
    Ok(())
}

#[test]
fn invalid_utf8_is_replaced_ignored_or_refused() -> Result<()> {
    let text = [ByteString::from(b"a\xc3\xb6\xffb")];
    let (points, offsets) = strings::unicode_decode_with_offsets(&text, "UTF-8", ())?;
    assert_same(points.flat_values(), [97, 246, 65533, 98]);
    assert_same(offsets.flat_values(), [0i64, 1, 3, 4]);
    assert_same(strings::unicode_split(&text, "UTF-8", "ignore")?.flat_values(), ["a", "ö", "b"]);
    assert_invalid(strings::unicode_decode(&text, "UTF-8", "strict"), "invalid");
    let wide = strings::unicode_encode([[97, 0x1f600]], "UTF-16-BE", ())?;
    assert_same(&wide, [ByteString::from(b"\x00a\xd8\x3d\xde\x00")]);
    assert_same(strings::unicode_decode(wide, "UTF-16-BE", ())?.flat_values(), [97, 0x1f600]);
    assert_same(strings::unicode_script([97, 0x65e5, -1]), [25, 17, -1]);
    Ok(())
}

#[test]
fn the_tokens_of_a_scalar_are_a_plain_vector() -> Result<()> {
    let parts = strings::split("a/b/c", "/")?;
    assert_same(parts.get(tf::s![-1]), "c");
    assert_same(parts.to_tensor(()), ["a", "b", "c"]);
    assert_same(parts.slice(tf::s![1..])?.to_tensor(()), ["b", "c"]);
    assert_same(strings::ngrams(&parts, 2, ())?.to_tensor(()), ["a b", "b c"]);
    assert_same(strings::unicode_split("aö", "UTF-8", ())?.get(tf::s![1]), "ö");
    assert_same(strings::unicode_encode(strings::unicode_decode("aö", "UTF-8", ())?, "UTF-8", ()), "aö");
    assert_same(tf::text::WhitespaceTokenizer::new().tokenize("a b")?.to_tensor(()), ["a", "b"]);
    let traced = tf::function(|path: tf::Tensor| strings::split(path, "/"));
    assert_same(traced.call(tf::constant("a/b"))?.get(tf::s![0]), "a");
    Ok(())
}
