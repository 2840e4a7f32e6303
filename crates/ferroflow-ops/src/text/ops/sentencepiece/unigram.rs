//! The unigram language model (Kudo, 2018): the likeliest ways to cut a text, or one drawn by its likelihood.

use ferroflow_core::internal::ops::Draws;
use ferroflow_formats::tokenizers::PieceType;
use smallvec::SmallVec;

use super::vocabulary::{Cut, Vocabulary, character_len};

/// The scores of the pieces that have none of their own.
pub(super) struct Unigram {
    unknown_score: f32,
    user_defined_score_per_byte: f32,
}

/// One of the best ways to reach a place in the text.
#[derive(Clone, Copy, Default)]
struct Arrival {
    score: f32,
    /// Where the last piece starts, its id, and which of the ways to its start this continues.
    start: usize,
    id: i32,
    rank: usize,
}

impl Unigram {
    pub(super) fn new(vocabulary: &Vocabulary) -> Self {
        let learned = vocabulary.pieces().iter().filter(|piece| piece.kind() == PieceType::Normal);
        let scores = learned.map(|piece| piece.score);
        Self {
            unknown_score: scores.clone().fold(f32::MAX, f32::min) - 10.0,
            user_defined_score_per_byte: scores.fold(f32::MIN_POSITIVE, f32::max),
        }
    }

    /// The pieces that can start at a place, with their scores. A character that is no piece is the unknown one.
    fn edges(&self, vocabulary: &Vocabulary, text: &[u8], start: usize) -> SmallVec<[(Cut, f64); 8]> {
        let edge = |id| {
            let piece = vocabulary.piece(id);
            let score = match piece.kind() {
                PieceType::Unused => return None,
                PieceType::UserDefined => f64::from(piece.piece.len() as f32 * self.user_defined_score_per_byte) - 0.1,
                _ => piece.score.into(),
            };
            Some((Cut { span: start..start + piece.piece.len(), id }, score))
        };
        let mut edges: SmallVec<_> = vocabulary.prefixes(&text[start..]).filter_map(edge).collect();
        let span = start..start + character_len(&text[start..]);
        if edges.iter().all(|(cut, _): &(Cut, f64)| cut.span != span) {
            edges.push((Cut { span, id: vocabulary.unknown_id }, self.unknown_score.into()));
        }
        edges
    }

    /// Up to `count` ways to cut the text with their scores, best first, by Viterbi's algorithm.
    pub(super) fn best(&self, vocabulary: &Vocabulary, text: &[u8], count: usize) -> Vec<(Vec<Cut>, f32)> {
        let mut arrivals = vec![SmallVec::<[Arrival; 1]>::new(); text.len() + 1];
        arrivals[0].push(Arrival::default());
        let mut start = 0;
        while start < text.len() {
            let (reached, ahead) = arrivals.split_at_mut(start + 1);
            for (cut, score) in self.edges(vocabulary, text, start) {
                let rivals = &mut ahead[cut.span.len() - 1];
                for (rank, before) in reached[start].iter().enumerate() {
                    // Summed in double precision and kept in single, as in SentencePiece, so that ties fall alike.
                    let score = f64::from(before.score) + score;
                    let place = rivals.partition_point(|rival| f64::from(rival.score) >= score);
                    if place == count {
                        break;
                    }
                    rivals.truncate(count - 1);
                    rivals.insert(place, Arrival { score: score as f32, start, id: cut.id, rank });
                }
            }
            start += character_len(&text[start..]);
        }
        let trace_back = |last: &Arrival| {
            let (mut cuts, mut end, mut arrival) = (Vec::new(), text.len(), last);
            while end > 0 {
                cuts.push(Cut { span: arrival.start..end, id: arrival.id });
                end = arrival.start;
                arrival = &arrivals[end][arrival.rank];
            }
            cuts.reverse();
            (cuts, last.score)
        };
        arrivals[text.len()].iter().map(trace_back).collect()
    }

    /// A draw from all ways to cut the text, each as likely as its probability to the power of `alpha`.
    pub(super) fn sample(&self, vocabulary: &Vocabulary, text: &[u8], alpha: f64, draws: &mut Draws) -> Vec<Cut> {
        let weighted = |start: usize, log_totals: &[f64]| -> Vec<(Cut, f64)> {
            let edges = self.edges(vocabulary, text, start).into_iter();
            edges.map(|(cut, score)| (cut.clone(), alpha * score + log_totals[cut.span.end])).collect()
        };
        // For each place, the logarithm of the weight of all ways from there to the end.
        let mut log_totals = vec![0.0; text.len() + 1];
        for start in (0..text.len()).rev() {
            log_totals[start] = log_sum_exp(&weighted(start, &log_totals));
        }
        let mut cuts = Vec::new();
        let mut start = 0;
        while start < text.len() {
            let cut = choose(weighted(start, &log_totals), draws);
            start = cut.span.end;
            cuts.push(cut);
        }
        cuts
    }
}

fn log_sum_exp<T>(choices: &[(T, f64)]) -> f64 {
    let largest = choices.iter().map(|(_, log_weight)| *log_weight).fold(f64::MIN, f64::max);
    largest + choices.iter().map(|(_, log_weight)| (log_weight - largest).exp()).sum::<f64>().ln()
}

/// Draws one of at least one choice, given the logarithms of their weights.
pub(super) fn choose<T>(mut choices: Vec<(T, f64)>, draws: &mut Draws) -> T {
    let log_total = log_sum_exp(&choices);
    let mut rest = draws.uniform();
    let chosen = choices.iter().position(|(_, log_weight)| {
        rest -= (log_weight - log_total).exp();
        rest < 0.0
    });
    choices.swap_remove(chosen.unwrap_or(0)).0
}
