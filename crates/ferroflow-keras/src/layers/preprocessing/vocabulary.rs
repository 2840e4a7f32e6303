//! What the lookup layers share: numbering tokens, with the first indices kept for the mask and for unknown tokens.

use std::cmp::Reverse;
use std::fmt;
use std::sync::OnceLock;

use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::Value;
use tf::lookup::{KeyValueTensorInitializer, StaticHashTable};

use super::encoding::{OutputMode, hashed};
use crate::backend::floatx;
use crate::layers::prelude::*;

const MAX_OOV_INDICES: usize = 1 << 24;

/// A string or an integer in a vocabulary.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Token {
    /// A string.
    Text(String),
    /// An integer.
    Integer(i64),
}

impl From<&str> for Token {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

impl From<String> for Token {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl From<i64> for Token {
    fn from(number: i64) -> Self {
        Self::Integer(number)
    }
}

impl fmt::Display for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text(text) => text.fmt(f),
            Self::Integer(number) => number.fmt(f),
        }
    }
}

impl ConfigValue for Token {
    fn to_json(&self) -> Result<Value> {
        match self {
            Self::Text(text) => text.to_json(),
            Self::Integer(number) => number.to_json(),
        }
    }

    fn from_json(value: &Value) -> Result<Self> {
        String::from_json(value).map(Self::Text).or_else(|_| i64::from_json(value).map(Self::Integer))
    }
}

impl Token {
    pub(crate) fn integer(&self) -> Result<i64> {
        match self {
            Self::Integer(number) => Ok(*number),
            Self::Text(text) => text.parse().map_err(|_| error!(InvalidArgument, "the token {text:?} is no integer")),
        }
    }

    pub(super) fn all_in(tensor: &Tensor) -> Result<Vec<Self>> {
        if tensor.dtype() == DType::String {
            return tensor.as_slice::<tf::ByteString>()?.iter().map(|text| Ok(text.to_str()?.into())).collect();
        }
        Ok(tensor.as_slice()?.iter().copied().map(Self::Integer).collect())
    }
}

/// A list of tokens. It converts from an array or vector of strings or integers.
#[derive(Clone, Debug)]
pub struct Vocabulary(pub(crate) Vec<Token>);

impl Vocabulary {
    /// The tokens of a UTF-8 file, one on each line, without empty lines or the spaces around a token.
    ///
    /// ```
    /// use ferroflow::keras::layers::{IntegerLookup, Layer, StringLookup, Vocabulary};
    ///
    /// # let folder = tempfile::tempdir()?;
    /// # let path = folder.path().join("words.txt");
    /// std::fs::write(&path, "\u{feff}12 \r\n\r\n7\r\n")?;
    /// let words = StringLookup::new().vocabulary(Vocabulary::read(&path)?);
    /// assert_eq!(words.apply(ferroflow::constant(["7", "12"]))?[0].to_vec::<i64>()?, [2, 1]);
    /// let numbers = IntegerLookup::new().vocabulary(Vocabulary::read(&path)?);
    /// assert_eq!(numbers.apply(ferroflow::constant([7i64, 8]))?[0].to_vec::<i64>()?, [2, 0]);
    /// # ferroflow::Result::<()>::Ok(())
    /// ```
    ///
    /// # Errors
    /// If the file cannot be read, or is not UTF-8.
    pub fn read(path: impl AsRef<std::path::Path>) -> Result<Self> {
        let text =
            std::fs::read_to_string(&path).map_err(|cause| tf::Error::from(cause).context(path.as_ref().display()))?;
        let tokens = ferroflow_formats::text::lines(&text).map(str::trim).filter(|token| !token.is_empty());
        Ok(Self(tokens.map(Token::from).collect()))
    }
}

impl<T: Into<Token>> From<Vec<T>> for Vocabulary {
    fn from(tokens: Vec<T>) -> Self {
        Self(tokens.into_iter().map(Into::into).collect())
    }
}

impl<T: Into<Token>, const N: usize> From<[T; N]> for Vocabulary {
    fn from(tokens: [T; N]) -> Self {
        Vec::from(tokens).into()
    }
}

impl ConfigValue for Vocabulary {
    fn to_json(&self) -> Result<Value> {
        self.0.to_json()
    }

    fn from_json(value: &Value) -> Result<Self> {
        ensure!(
            !value.is_string(),
            "a vocabulary that is the name of a file is not read; give the tokens, or Vocabulary::read"
        );
        Vec::from_json(value).map(Self)
    }

    fn check(&self) -> Result<()> {
        Ok(())
    }
}

/// The table from tokens to indices, which is made on first use.
#[derive(Debug, Default)]
pub(crate) struct Table(OnceLock<StaticHashTable>);

tf::plain_data!(Token, Vocabulary, Table);

/// How often each token appears, and in how many samples.
#[derive(Default)]
pub(super) struct Census {
    counts: FxHashMap<Token, (u64, u64)>,
    samples: u64,
}

impl Census {
    pub(super) fn add(&mut self, sample: &[Token]) {
        let mut seen = FxHashSet::default();
        self.samples += 1;
        for token in sample {
            let (count, samples) = self.counts.entry(token.clone()).or_default();
            *count += 1;
            *samples += u64::from(seen.insert(token));
        }
    }
}

/// Where the tokens go that a vocabulary lacks.
pub(crate) struct Unknown<'a> {
    /// How many indices they have.
    pub indices: usize,
    /// Whether they are spread over those by hashes, rather than by remainders.
    pub is_hashed: bool,
    pub salt: Option<&'a [i64]>,
}

/// A lookup layer's options.
pub(crate) struct Index<'a> {
    pub dtype: DType,
    pub max_tokens: Option<usize>,
    pub unknown: Unknown<'a>,
    pub mask_token: Option<Token>,
    pub oov_token: Token,
    pub output_mode: &'a OutputMode,
    pub pad_to_max_tokens: bool,
    pub vocabulary: Option<&'a [Token]>,
    pub idf_weights: Option<&'a [f64]>,
    /// The size that a file's config gives, before the tokens are read.
    pub declared_size: Option<usize>,
    pub table: &'a Table,
}

impl Index<'_> {
    /// The tokens of the first indices. Only `Int` keeps one for the mask, which the other modes drop.
    fn special(&self) -> Result<Vec<Token>> {
        ensure!(self.unknown.indices <= MAX_OOV_INDICES, "num_oov_indices must be at most {MAX_OOV_INDICES}");
        let mask = self.mask_token.clone().filter(|_| *self.output_mode == OutputMode::Int);
        Ok(mask.into_iter().chain(vec![self.oov_token.clone(); self.unknown.indices]).collect())
    }

    /// The token of each index.
    pub(super) fn tokens(&self) -> Result<Vec<Token>> {
        let (special, given) = (self.special()?, self.vocabulary.unwrap_or_default());
        let (own, mut seen) = (given.strip_prefix(&special[..]).unwrap_or(given), FxHashSet::default());
        for token in own {
            ensure!(
                Some(token) != self.mask_token.as_ref(),
                "the vocabulary has the mask token {:?}",
                token.to_string()
            );
            ensure!(seen.insert(token), "the vocabulary has {:?} twice", token.to_string());
        }
        let (size, most) = (special.len() + own.len(), self.max_tokens.unwrap_or(usize::MAX));
        ensure!(size <= most, "the vocabulary has {size} tokens with the special ones, but max_tokens is {most}");
        Ok([&special, own].concat())
    }

    fn size(&self) -> Result<usize> {
        let Some(given) = self.vocabulary else {
            return self.declared_size.ok_or_else(|| error!(FailedPrecondition, "{NO_VOCABULARY}"));
        };
        let special = self.special()?;
        Ok(given.len() + if given.starts_with(&special) { 0 } else { special.len() })
    }

    fn depth(&self) -> Result<usize> {
        let needs_most = || error!(InvalidArgument, "pad_to_max_tokens needs max_tokens");
        if self.pad_to_max_tokens { self.max_tokens.ok_or_else(needs_most) } else { self.size() }
    }

    fn tensor(&self, tokens: &[Token]) -> Result<Tensor> {
        if self.dtype == DType::String {
            return Tensor::from_vec(
                tokens.iter().map(|token| tf::ByteString::from(token.to_string())).collect(),
                [tokens.len()],
            );
        }
        Tensor::from_vec(tokens.iter().map(Token::integer).collect::<Result<_>>()?, [tokens.len()])
    }

    fn table(&self) -> Result<&StaticHashTable> {
        if let Some(table) = self.table.0.get() {
            return Ok(table);
        }
        let (tokens, first) = (self.tokens()?, self.special()?.len());
        let indices = Tensor::from_vec((first as i64..tokens.len() as i64).collect(), [tokens.len() - first])?;
        let pairs = KeyValueTensorInitializer::new(self.tensor(&tokens[first..]), indices)?;
        let table = tf::init_scope(|| StaticHashTable::new(pairs, -1i64))?;
        Ok(self.table.0.get_or_init(|| table))
    }

    /// A model may be put together before its layers have vocabularies, so this fails only when it is run.
    fn require_vocabulary(&self, inputs: &Tensor) -> Result<()> {
        if self.vocabulary.is_some() {
            return Ok(());
        }
        tf::debugging::assert(tf::size(inputs, ())?.less(0), tf::constant(NO_VOCABULARY), ())
    }

    pub(super) fn keys(&self, inputs: &Tensor) -> Result<Tensor> {
        let is_text = |dtype| dtype == DType::String;
        ensure!(
            is_text(inputs.dtype()) == is_text(self.dtype),
            "expected {} inputs, not {}",
            self.dtype,
            inputs.dtype()
        );
        tf::cast(inputs, self.dtype)
    }

    pub(super) fn indices(&self, inputs: &Tensor) -> Result<Tensor> {
        let keys = self.keys(inputs)?;
        self.require_vocabulary(&keys)?;
        let (found, first_oov) = (self.table()?.lookup(&keys)?, self.special()?.len() - self.unknown.indices);
        let bucket = match self.unknown.indices {
            0 => tf::constant(-2i64)? - first_oov,
            1 => tf::constant(0i64)? + 0,
            count if self.dtype == DType::String => hashed(&keys, count, self.unknown.salt)? + 0,
            count if self.unknown.is_hashed => {
                hashed(&tf::strings::as_string(&keys, ())?, count, self.unknown.salt)? + 0
            }
            count => math::floormod(&keys, count)? + 0,
        };
        let mut indices = tf::where_(found.less(0), bucket + first_oov, &found)?;
        if let Some(mask) = &self.mask_token {
            let is_mask = keys.equal(self.tensor(std::slice::from_ref(mask))?.slice(s![0]));
            indices = tf::where_(is_mask, first_oov as i64 - 1, indices)?;
        }
        if self.unknown.indices == 0 {
            let message = tf::constant("a token is not in the vocabulary, and num_oov_indices is 0");
            tf::debugging::assert(tf::reduce_all(indices.greater(-2), ()), message, ())?;
        }
        Ok(indices)
    }

    pub(super) fn inverted(&self, indices: &Tensor) -> Result<Tensor> {
        ensure!(*self.output_mode == OutputMode::Int, "invert needs the output_mode int");
        self.require_vocabulary(indices)?;
        let (mut tokens, indices) = (self.tokens()?, tf::cast(indices, DType::Int64)?);
        let known =
            tf::where_(tf::logical_and(indices.greater_equal(0), indices.less(tokens.len())), &indices, tokens.len());
        tokens.push(self.oov_token.clone());
        tf::gather(self.tensor(&tokens), known, ())
    }

    pub(super) fn encoded(&self, indices: &Tensor, context: &CallContext) -> Result<Tensor> {
        match self.output_mode {
            OutputMode::Int => Ok(indices.clone()),
            OutputMode::TfIdf => {
                let counts = OutputMode::Count.encode(indices, self.depth()?, floatx())?;
                self.idf()?.map_or(Ok(counts.clone()), |weights| tf::multiply(&counts, weights))
            }
            mode if context.has(Quirk::EncodesAsFloats) => mode.encode(indices, self.depth()?, floatx()),
            mode => mode.encode(indices, self.depth()?, DType::Int64),
        }
    }

    /// A weight for each index of a `TfIdf` layer that has its vocabulary. Unknown tokens get the mean.
    pub(crate) fn idf(&self) -> Result<Option<Tensor>> {
        let Some(tokens) = self.vocabulary.filter(|_| *self.output_mode == OutputMode::TfIdf) else { return Ok(None) };
        let given = self.idf_weights.unwrap_or_default();
        ensure!(given.len() == tokens.len(), "tf_idf needs {} idf_weights, but has {}", tokens.len(), given.len());
        let (mean, depth) = (given.iter().sum::<f64>() / given.len().max(1) as f64, self.depth()?);
        let weights = [&vec![mean; self.size()? - given.len()], given].concat();
        let padding = [[0, depth.saturating_sub(weights.len())]];
        tf::cast(tf::pad(Tensor::from_vec(weights, [self.size()?]), padding, ()), floatx()).map(Some)
    }

    /// The tokens by falling count, and their weights for `TfIdf`.
    pub(super) fn learned(&self, Census { counts, samples }: Census) -> Result<(Vocabulary, Option<Vec<f64>>)> {
        let is_own = |token: &Token| *token != self.oov_token && Some(token) != self.mask_token.as_ref();
        let mut ranked: Vec<_> = counts.into_iter().filter(|(token, _)| is_own(token)).collect();
        ranked.sort_by_cached_key(|(token, (count, _))| Reverse((*count, token.clone())));
        ranked.truncate(self.max_tokens.unwrap_or(usize::MAX).saturating_sub(self.special()?.len()));
        ensure!(!ranked.is_empty(), "there are no tokens to learn, or max_tokens leaves no room for them");
        let idf = ranked.iter().map(|(_, (_, with_token))| (samples as f64 / (1 + with_token) as f64).ln_1p());
        let idf = (*self.output_mode == OutputMode::TfIdf).then(|| idf.collect());
        Ok((Vocabulary(ranked.into_iter().map(|(token, _)| token).collect()), idf))
    }
}

const NO_VOCABULARY: &str = "the layer has no vocabulary; give it one, or adapt it first";
