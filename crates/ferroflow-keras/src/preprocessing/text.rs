//! Texts as words and numbers, outside a model. Inside one, use [`TextVectorization`](crate::layers::TextVectorization).

use std::collections::{BTreeMap, HashMap, HashSet};

use tf::NDArray;

use crate::prelude::*;

options! {
    /// How a text is cut into words.
    Splitting {
        /// The characters that count as `split`; by default tabs, line ends and all punctuation but `'`.
        filters: String as into = "!\"#$%&()*+,-./:;<=>?@[\\]^_`{|}~\t\n".into(),
        /// Whether to turn the text to lower case, as by default.
        lower: bool = true,
        /// What is between words; by default a space.
        split: String as into = " ".into(),
    }
}

/// The words of a text.
///
/// ```
/// use ferroflow::keras::preprocessing::text::text_to_word_sequence;
///
/// assert_eq!(text_to_word_sequence("It's here, at last!", ()), ["it's", "here", "at", "last"]);
/// ```
pub fn text_to_word_sequence(input_text: &str, options: impl Into<Splitting>) -> Vec<String> {
    options.into().words(input_text)
}

impl Splitting {
    fn cased(&self, text: &str) -> String {
        if self.lower { text.to_lowercase() } else { text.to_owned() }
    }

    fn words(&self, text: &str) -> Vec<String> {
        let text = self.cased(text).replace(|letter| self.filters.contains(letter), &self.split);
        text.split(&self.split).filter(|word| !word.is_empty()).map(str::to_owned).collect()
    }
}

named_enum! {
    /// What a matrix holds for a word in a text.
    MatrixMode "mode" {
        /// 1 if it occurs.
        Binary = "binary",
        /// How often it occurs.
        Count = "count",
        /// Its share of the text.
        Freq = "freq",
        /// More the oftener it occurs, and the fewer texts have it.
        Tfidf = "tfidf",
    }
}

#[derive(Clone, Debug, Default)]
struct Tally {
    first_seen: usize,
    occurrences: usize,
    documents: usize,
}

/// Numbers words from 1, the commonest first.
///
/// ```
/// use ferroflow::keras::preprocessing::text::Tokenizer;
///
/// let mut tokenizer = Tokenizer::new().oov_token("?");
/// tokenizer.fit_on_texts(["a cat", "the cat"]);
/// assert_eq!(tokenizer.texts_to_sequences(["The cat sat"]), [[4, 2, 1]]);
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Tokenizer {
    num_words: Option<usize>,
    splitting: Splitting,
    char_level: bool,
    oov_token: Option<String>,
    tallies: HashMap<String, Tally>,
    document_count: usize,
    word_index: HashMap<String, usize>,
    index_word: BTreeMap<usize, String>,
}

impl Tokenizer {
    /// Makes one that knows no words yet.
    pub fn new() -> Self {
        Self::default()
    }

    setter!(
        /// Words whose numbers are this or more are out of the vocabulary.
        num_words: usize as some
    );
    setter!(
        /// How texts are cut into words.
        splitting: Splitting
    );
    setter!(
        /// Whether each character is a word.
        char_level: bool
    );
    setter!(
        /// The word, numbered 1, that stands for those out of the vocabulary. Without one, they are dropped.
        oov_token: String as some_into
    );

    /// Each word's number.
    pub fn word_index(&self) -> &HashMap<String, usize> {
        &self.word_index
    }

    /// Each number's word.
    pub fn index_word(&self) -> &BTreeMap<usize, String> {
        &self.index_word
    }

    /// How many texts it has been fitted on.
    pub fn document_count(&self) -> usize {
        self.document_count
    }

    /// How often each word has occurred.
    pub fn word_counts(&self) -> HashMap<&str, usize> {
        self.tallies.iter().map(|(word, tally)| (word.as_str(), tally.occurrences)).collect()
    }

    fn words(&self, text: &str) -> Vec<String> {
        if self.char_level {
            self.splitting.cased(text).chars().map(String::from).collect()
        } else {
            self.splitting.words(text)
        }
    }

    /// Counts the words of more texts, and numbers all words anew.
    pub fn fit_on_texts(&mut self, texts: impl IntoIterator<Item = impl AsRef<str>>) {
        for text in texts {
            self.document_count += 1;
            let mut seen = HashSet::new();
            for word in self.words(text.as_ref()) {
                let first_seen = self.tallies.len();
                let tally = self.tallies.entry(word).or_insert(Tally { first_seen, ..Tally::default() });
                tally.occurrences += 1;
                tally.documents += usize::from(seen.insert(tally.first_seen));
            }
        }
        let mut ranked: Vec<_> = self.tallies.iter().collect();
        ranked.sort_by_key(|(_, tally)| (std::cmp::Reverse(tally.occurrences), tally.first_seen));
        self.word_index =
            self.oov_token.iter().chain(ranked.into_iter().map(|(word, _)| word)).cloned().zip(1..).collect();
        self.index_word = self.word_index.iter().map(|(word, &number)| (number, word.clone())).collect();
    }

    /// A word's number if it is in the vocabulary, and otherwise that of the word for the others.
    fn limited(&self, number: Option<usize>) -> Option<usize> {
        let known = number.filter(|&number| self.num_words.is_none_or(|limit| number < limit));
        known.or_else(|| self.word_index.get(self.oov_token.as_ref()?).copied())
    }

    /// The numbers of each text's words.
    pub fn texts_to_sequences(&self, texts: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<Vec<usize>> {
        let number = |word: String| self.limited(self.word_index.get(&word).copied());
        texts.into_iter().map(|text| self.words(text.as_ref()).into_iter().filter_map(number).collect()).collect()
    }

    /// Each sequence's words, with spaces between them.
    pub fn sequences_to_texts(&self, sequences: impl IntoIterator<Item = impl AsRef<[usize]>>) -> Vec<String> {
        let word = |number: &usize| {
            let number = self.limited(self.index_word.contains_key(number).then_some(*number))?;
            self.index_word.get(&number).map(String::as_str)
        };
        sequences
            .into_iter()
            .map(|numbers| numbers.as_ref().iter().filter_map(word).collect::<Vec<_>>().join(" "))
            .collect()
    }

    /// [`sequences_to_matrix`](Self::sequences_to_matrix) of the texts' sequences.
    ///
    /// # Errors
    /// As `sequences_to_matrix`.
    pub fn texts_to_matrix(
        &self,
        texts: impl IntoIterator<Item = impl AsRef<str>>,
        mode: impl Into<MatrixMode>,
    ) -> Result<NDArray> {
        self.sequences_to_matrix(self.texts_to_sequences(texts), mode)
    }

    /// A `float64` matrix with a row for each sequence and a column for each number.
    ///
    /// # Errors
    /// If the mode is unknown, or the tokenizer has not been fitted and needs to be.
    pub fn sequences_to_matrix(
        &self,
        sequences: impl IntoIterator<Item = impl AsRef<[usize]>>,
        mode: impl Into<MatrixMode>,
    ) -> Result<NDArray> {
        let sequences: Vec<_> = sequences.into_iter().collect();
        self.matrix(&sequences.iter().map(AsRef::as_ref).collect::<Vec<_>>(), &mode.into())
    }

    fn matrix(&self, sequences: &[&[usize]], mode: &MatrixMode) -> Result<NDArray> {
        mode.check()?;
        if self.document_count == 0 && (self.num_words.is_none() || *mode == MatrixMode::Tfidf) {
            return Err(error!(FailedPrecondition, "the tokenizer needs fit_on_texts first"));
        }
        let width = self.num_words.unwrap_or(self.word_index.len() + 1);
        let mut matrix = ferroflow_numpy::zeros([sequences.len(), width], DType::Float64)?;
        for (row, sequence) in matrix.as_mut_slice::<f64>()?.chunks_mut(width.max(1)).zip(sequences) {
            sequence.iter().filter(|&&number| number < width).for_each(|&number| row[number] += 1.0);
            for (number, count) in row.iter_mut().enumerate().filter(|(_, count)| **count > 0.0) {
                *count = match mode {
                    MatrixMode::Binary => 1.0,
                    MatrixMode::Freq => *count / sequence.len() as f64,
                    MatrixMode::Tfidf => (1.0 + count.ln()) * self.rarity(number),
                    _ => *count,
                };
            }
        }
        Ok(matrix)
    }

    fn rarity(&self, number: usize) -> f64 {
        let documents =
            self.index_word.get(&number).and_then(|word| self.tallies.get(word)).map_or(0, |tally| tally.documents);
        (self.document_count as f64 / (1 + documents) as f64).ln_1p()
    }
}
