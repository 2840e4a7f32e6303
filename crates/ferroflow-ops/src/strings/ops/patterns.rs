//! Regular expressions, in the dialect of RE2, which TensorFlow uses.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use regex::bytes::{Captures, Regex, RegexBuilder};

use super::{map, starts_character};
use crate::prelude::*;

const CACHED_PATTERNS: usize = 64;
/// RE2 takes a Unicode class that is repeated some hundred times, which is past the `regex` crate's default.
const COMPILED_BYTES: usize = 32 << 20;

pub(super) fn ops() -> Vec<OpDef> {
    let with_scalars = |args: &Args| {
        (1..args.inputs.len()).try_for_each(|index| args.ranked::<0>(index).map(drop))?;
        Ok(args.input(0).shape().clone())
    };
    vec![
        OpDef::new("StaticRegexFullMatch", "(input: string) -> (output: bool)")
            .attrs("pattern: string")
            .shape_of_input(0)
            .kernel(|call| full_match(call, call.raw_text("pattern"))),
        OpDef::new("RegexFullMatch", "(input: string, pattern: string) -> (output: bool)")
            .shape(with_scalars)
            .kernel(|call| full_match(call, &call.input(1).strings()[0])),
        OpDef::new("StaticRegexReplace", "(input: string) -> (output: string)")
            .attrs("pattern: string; rewrite: string; replace_global: bool = true")
            .shape_of_input(0)
            .kernel(|call| replace(call, call.raw_text("pattern"), call.raw_text("rewrite"))),
        OpDef::new("RegexReplace", "(input: string, pattern: string, rewrite: string) -> (output: string)")
            .attrs("replace_global: bool = true")
            .shape(with_scalars)
            .kernel(|call| replace(call, &call.input(1).strings()[0], &call.input(2).strings()[0])),
    ]
}

fn full_match(call: &Call, pattern: &[u8]) -> Result<Tensor> {
    let regex = compile_full_match(pattern)?;
    map(call, |text| Ok(u8::from(regex.is_match(text))))
}

fn replace(call: &Call, pattern: &[u8], rewrite: &[u8]) -> Result<Tensor> {
    let regex = compile(pattern)?;
    let limit = if call.flag("replace_global") { usize::MAX } else { 1 };
    map(call, |text| {
        let mut result = Vec::with_capacity(text.len());
        let mut copied = 0;
        let splits_a_character = |at: usize| text.get(at).is_some_and(|&byte| !starts_character(byte));
        let found = regex.captures_iter(text).map(|groups| (groups.get_match().range(), groups));
        for (span, groups) in found.filter(|(span, _)| !(span.is_empty() && splits_a_character(span.start))).take(limit)
        {
            result.extend_from_slice(&text[copied..span.start]);
            expand(rewrite, &groups, &mut result)?;
            copied = span.end;
        }
        result.extend_from_slice(&text[copied..]);
        Ok(tf::ByteString::from(result))
    })
}

/// Appends `rewrite`, in which `\1` stands for the first group.
fn expand(rewrite: &[u8], groups: &Captures, result: &mut Vec<u8>) -> Result<()> {
    let mut bytes = rewrite.iter().copied();
    while let Some(byte) = bytes.next() {
        match if byte == b'\\' { bytes.next() } else { Some(b'\\') } {
            Some(b'\\') => result.push(byte),
            Some(digit @ b'0'..=b'9') if usize::from(digit - b'0') < groups.len() => {
                result.extend(groups.get(usize::from(digit - b'0')).map_or(&[][..], |group| group.as_bytes()));
            }
            _ => bail!("in the rewrite, a backslash must come before another or the number of a group"),
        }
    }
    Ok(())
}

pub(crate) fn compile(pattern: &[u8]) -> Result<Arc<Regex>> {
    compile_between(pattern, ["", ""])
}

/// An expression that matches only a whole text.
pub(crate) fn compile_full_match(pattern: &[u8]) -> Result<Arc<Regex>> {
    // Compiled bare first, so that an unbalanced bracket cannot pair up with those around it.
    compile(pattern)?;
    compile_between(pattern, [r"\A(?:", r")\z"])
}

fn compile_between(pattern: &[u8], [before, after]: [&str; 2]) -> Result<Arc<Regex>> {
    static CACHE: Mutex<BTreeMap<String, Arc<Regex>>> = Mutex::new(BTreeMap::new());
    let pattern = str::from_utf8(pattern).map_err(|_| error!(InvalidArgument, "the pattern is not UTF-8"))?;
    let translated = [before, &translate(pattern), after].concat();
    if let Some(regex) = CACHE.lock().get(&translated) {
        return Ok(regex.clone());
    }
    let regex = RegexBuilder::new(&translated).octal(true).size_limit(COMPILED_BYTES).build();
    let regex = Arc::new(regex.map_err(|cause| error!(InvalidArgument, "invalid pattern {pattern:?}: {cause}"))?);
    let mut cache = CACHE.lock();
    if cache.len() >= CACHED_PATTERNS {
        cache.clear();
    }
    cache.insert(translated, regex.clone());
    Ok(regex)
}

/// Respells an RE2 pattern for the `regex` crate. In RE2 the classes such as `\w` are ASCII, classes neither nest nor
/// have set operators, and a brace that starts no count is itself.
fn translate(pattern: &str) -> String {
    let mut result = String::new();
    let mut rest = pattern;
    // Where the items of the open class start in the result.
    let mut class = None;
    while let Some(first) = rest.chars().next() {
        let until = |end: &str| rest.find(end).map_or(rest.len(), |at| at + end.len());
        let len = match (first, rest[first.len_utf8()..].chars().next()) {
            ('\\', Some('Q')) => until(r"\E"),
            ('\\', Some('p' | 'P' | 'x')) if rest[2..].starts_with('{') => until("}"),
            ('\\', Some(second)) => 1 + second.len_utf8(),
            ('[', Some('^')) if class.is_none() => 2,
            ('[', Some(':')) if class.is_some() && rest.contains(":]") => until(":]"),
            _ => first.len_utf8(),
        };
        let token;
        (token, rest) = rest.split_at(len);
        match token {
            r"\d" | r"\D" | r"\w" | r"\W" | r"\s" | r"\S" => {
                let items = [("dD", "0-9"), ("wW", "0-9A-Za-z_"), ("sS", r"\t\n\f\r ")];
                let (names, items) =
                    items.into_iter().find(|(names, _)| names.contains(&token[1..])).unwrap_or_default();
                result += &format!("[{}{items}]", if names.ends_with(&token[1..]) { "^" } else { "" });
            }
            r"\b" | r"\B" => result += &format!("(?-u:{token})"),
            r"\C" => result += "(?s-u:.)",
            r"\<" | r"\>" => result += &token[1..],
            _ if token.starts_with(r"\p{^") => result += &token.replacen("p{^", "P{", 1),
            _ if token.starts_with(r"\P{^") => result += &token.replacen("P{^", "p{", 1),
            _ if token.starts_with(r"\Q") => {
                result += &regex::escape(token[2..].strip_suffix(r"\E").unwrap_or(&token[2..]))
            }
            "[" | "[^" if class.is_none() => {
                result += token;
                class = Some(result.len());
            }
            "]" if class.is_some_and(|start| start < result.len()) => {
                result += token;
                class = None;
            }
            "[" | "]" | "&" | "~" if class.is_some() => result += &format!(r"\{token}"),
            "-" if class
                .is_some_and(|start| start == result.len() || result.ends_with('-') && !result.ends_with(r"\-")) =>
            {
                result += r"\-";
            }
            "{" if !starts_with_count(rest) => result += r"\{",
            _ => result += token,
        }
    }
    result
}

/// Whether the text after a brace is like `2}`, `2,}` or `2,5}`.
fn starts_with_count(text: &str) -> bool {
    let is_digits = |part: &str| part.bytes().all(|byte| byte.is_ascii_digit());
    text.split_once('}').is_some_and(|(count, _)| {
        let (least, most) = count.split_once(',').unwrap_or((count, ""));
        !least.is_empty() && is_digits(least) && is_digits(most)
    })
}
