//! The datasets of texts, in which a word is a number that grows as it gets rarer.

use std::collections::HashMap;
use std::path::Path;

use ferroflow_numpy::{Npz, load_npz};
use tf::NDArray;

use super::{Source, Splits, training_count};
use crate::prelude::*;
use crate::utils::numpy_permutations;

options! {
    /// The options of [`imdb::load_data`] and [`reuters::load_data`].
    Words {
        /// Numbers from this on are out of the vocabulary. By default, as in Keras, only the highest is.
        num_words: usize as some = None,
        /// Numbers below this are out of the vocabulary.
        skip_top: usize = 0,
        /// Texts of this length or more are left out.
        maxlen: usize as some = None,
        /// The seed of the shuffle; by default 113.
        seed: u64 = 113,
        /// What starts each text; by default 1.
        start_char: Option<i64> as into = Some(1),
        /// What stands for a word out of the vocabulary; by default 2. With `None`, such words are dropped.
        oov_char: Option<i64> as into = Some(2),
        /// What is added to each word's rank; by default 3.
        index_from: i64 = 3,
        /// The share of Reuters that is for testing; by default 0.2. IMDB's split is fixed.
        test_split: f64 as some = None,
        /// Where the file comes from.
        source: Source as into = Source::new(),
    }
    from usize => num_words
    from Source, &Path => source
}

/// IMDB: 25,000 and 25,000 film reviews, labelled 1 if they are positive.
pub mod imdb {
    use super::*;

    /// The reviews and their labels, from `imdb.npz`.
    ///
    /// # Errors
    /// If the file cannot be fetched or read, or `maxlen` leaves nothing.
    pub fn load_data(options: impl Into<Words>) -> Result<Splits<Vec<Vec<i64>>>> {
        let words = options.into();
        ensure!(words.test_split.is_none(), "IMDB's split is fixed, so it takes no test_split");
        words.source.read("imdb.npz", "69664113be75683a8fe16e3ed0ab59fda8886cb3cd7ada244f7d9544e4676b9f", |path| {
            let (arrays, mut permutation) = (load_npz(path)?, numpy_permutations(words.seed)?);
            let training = words.samples(&arrays, "_train", &mut permutation)?;
            let count = training.len();
            words.split([training, words.samples(&arrays, "_test", &mut permutation)?].concat(), count)
        })
    }

    /// Each word's rank, from `imdb_word_index.json`. In the reviews, `index_from` is added to it.
    ///
    /// # Errors
    /// If the file cannot be fetched or read.
    pub fn get_word_index(source: impl Into<Source>) -> Result<HashMap<String, i64>> {
        source.into().read("imdb_word_index.json", "bfafd718b763782e994055a2d397834f", read_ranks)
    }
}

/// Reuters: 11,228 news items in 46 topics.
pub mod reuters {
    use super::*;

    /// The items and their topics, from `reuters.npz`.
    ///
    /// # Errors
    /// If the file cannot be fetched or read, `maxlen` leaves nothing, or `test_split` is out of range.
    pub fn load_data(options: impl Into<Words>) -> Result<Splits<Vec<Vec<i64>>>> {
        let words = options.into();
        words.source.read("reuters.npz", "d6586e694ee56d7a4e65172e12b3e987c03096cb01eab99753921ef915959916", |path| {
            let samples = words.samples(&load_npz(path)?, "", &mut numpy_permutations(words.seed)?)?;
            let count = training_count(samples.len(), words.test_split.unwrap_or(0.2))?;
            words.split(samples, count)
        })
    }

    /// Each word's rank, from `reuters_word_index.json`. In the items, `index_from` is added to it.
    ///
    /// # Errors
    /// If the file cannot be fetched or read.
    pub fn get_word_index(source: impl Into<Source>) -> Result<HashMap<String, i64>> {
        source.into().read("reuters_word_index.json", "4d44cc38712099c9e383dc6e5f11a921", read_ranks)
    }
}

fn read_ranks(path: &Path) -> Result<HashMap<String, i64>> {
    serde_json::from_slice(&std::fs::read(path)?)
        .map_err(|cause| error!(DataLoss, "this is no index of words: {cause}"))
}

/// A text and its label.
type Sample = (Vec<i64>, i64);

impl Words {
    fn samples(
        &self,
        arrays: &Npz,
        suffix: &str,
        permutation: &mut dyn FnMut(usize) -> Vec<usize>,
    ) -> Result<Vec<Sample>> {
        let integers = |array: &NDArray| array.astype(DType::Int64)?.to_vec::<i64>();
        let (texts, labels) = (arrays.objects(&format!("x{suffix}"))?, integers(&arrays.get(&format!("y{suffix}"))?)?);
        ensure!(texts.len() == labels.len(), "there are {} texts, but {} labels", texts.len(), labels.len());
        let mut samples = Vec::new();
        for row in permutation(texts.len()) {
            let shifted = integers(&texts[row])?.into_iter().map(|word| word.saturating_add(self.index_from));
            samples.push((self.start_char.into_iter().chain(shifted).collect::<Vec<_>>(), labels[row]));
        }
        samples.retain(|(text, _)| self.maxlen.is_none_or(|maxlen| text.len() < maxlen));
        ensure!(!samples.is_empty(), "no text is shorter than maxlen");
        Ok(samples)
    }

    fn split(&self, mut samples: Vec<Sample>, training_count: usize) -> Result<Splits<Vec<Vec<i64>>>> {
        let highest = || samples.iter().flat_map(|(text, _)| text).max().map_or(0, |&word| word as usize);
        let vocabulary = self.skip_top..self.num_words.unwrap_or_else(highest);
        let known = |word: i64| if vocabulary.contains(&(word as usize)) { Some(word) } else { self.oov_char };
        let finish = |samples: Vec<Sample>| {
            let limited =
                samples.into_iter().map(|(text, label)| (text.into_iter().filter_map(known).collect(), label));
            let (texts, labels): (Vec<Vec<i64>>, Vec<i64>) = limited.unzip();
            NDArray::new(labels).map(|labels| (texts, labels))
        };
        let test = samples.split_off(training_count);
        Ok((finish(samples)?, finish(test)?))
    }
}
