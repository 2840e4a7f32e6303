//! Questions about the letters, digits and signs of a word.

use ferroflow_core::{IntoTensor, Result, Tensor};

use crate::strings;

macro_rules! word_shapes {
    ($($(#[$doc:meta])* $name:ident = $pattern:literal,)*) => {
        /// What [`wordshape`] can ask of a word.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum WordShape {
            $($(#[$doc])* $name,)*
        }

        /// Whether each word has a shape.
        ///
        /// # Errors
        /// If the input is not strings.
        pub fn wordshape(input_tensor: impl IntoTensor, pattern: WordShape) -> Result<Tensor> {
            strings::regex_full_match(input_tensor, match pattern { $(WordShape::$name => $pattern,)* })
        }
    };
}

word_shapes! {
    /// It has no digit.
    HasNoDigits = r"\P{Nd}*",
    /// It has digits, and something else.
    HasSomeDigits = r"(?s).*(\P{Nd}\p{Nd}|\p{Nd}\P{Nd}).*",
    /// It is digits alone.
    HasOnlyDigits = r"\p{Nd}+",
    /// It has a dash.
    HasPunctuationDash = r"(?s).*\p{Pd}.*",
    /// It has a currency's sign.
    HasCurrencySymbol = r"(?s).*\p{Sc}.*",
    /// It has a mathematical sign.
    HasMathSymbol = r"(?s).*\p{Sm}.*",
    /// It has something other than a letter.
    HasNonLetter = r"(?s).*\P{L}.*",
    /// It has no punctuation or symbol.
    HasNoPunctOrSymbol = r"[^\p{P}\p{S}]*",
    /// It has punctuation or a symbol, and something else.
    HasSomePunctOrSymbol = r"(?s).*([^\p{P}\p{S}][\p{P}\p{S}]|[\p{P}\p{S}][^\p{P}\p{S}]).*",
    /// It is punctuation and symbols alone.
    IsPunctOrSymbol = r"[\p{P}\p{S}]+",
    /// It is punctuation alone.
    IsPunctuation = r"\p{P}+",
    /// It is white space alone.
    IsWhitespace = r"\p{Z}+",
    /// It starts with punctuation or a symbol.
    BeginsWithPunctOrSymbol = r"(?s)[\p{P}\p{S}].*",
    /// It ends with punctuation or a symbol.
    EndsWithPunctOrSymbol = r"(?s).*[\p{P}\p{S}]",
    /// It is capitals, each with a full stop after it.
    IsAcronymWithPeriods = r"(\p{Lu}\.)+",
    /// It is capitals alone.
    IsUppercase = r"\p{Lu}+",
    /// It is small letters alone.
    IsLowercase = r"\p{Ll}+",
    /// It has both capitals and small letters.
    HasMixedCase = r"(?s).*(\p{Lu}.*\p{Ll}|\p{Ll}.*\p{Lu}).*",
    /// Its first letter is a capital, and a small one follows.
    HasTitleCase = r"(?s)\P{L}*[\p{Lu}\p{Lt}]\p{Ll}.*",
}
