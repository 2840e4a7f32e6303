//! Byte-pair encoding (Sennrich et al., 2016): neighbours are merged, the pair with the best score first.

use std::cmp::{Ordering, Reverse};
use std::collections::{BinaryHeap, HashMap};
use std::ops::Range;

use ferroflow_formats::tokenizers::PieceType;

use super::vocabulary::{Cut, Vocabulary};

/// A part of the text, in a linked list. One that was merged into its left neighbour is empty.
struct Symbol {
    span: Range<usize>,
    previous: Option<usize>,
    next: usize,
    /// User-defined pieces are never merged.
    is_frozen: bool,
}

#[derive(PartialEq)]
struct Score(f32);

impl Eq for Score {}

impl PartialOrd for Score {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Score {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.total_cmp(&other.0)
    }
}

/// Ordered so that the best score comes first, and of equal ones the leftmost.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Pair {
    score: Score,
    left: Reverse<usize>,
    /// Where the right symbol ended when the pair was found. If it has grown since, the pair is stale.
    end: usize,
}

struct Merger<'a> {
    vocabulary: &'a Vocabulary,
    text: &'a [u8],
    symbols: Vec<Symbol>,
    agenda: BinaryHeap<Pair>,
    /// For each unused piece that a pair spells, the length of its left part.
    unused: HashMap<i32, usize>,
}

/// `drops_merge` is asked before each merge, for dropout (Provilkov et al., 2020).
pub(super) fn encode(vocabulary: &Vocabulary, text: &[u8], mut drops_merge: impl FnMut() -> bool) -> Vec<Cut> {
    let symbol = |(index, (span, is_frozen)): (usize, _)| Symbol {
        span,
        previous: index.checked_sub(1),
        next: index + 1,
        is_frozen,
    };
    let symbols = vocabulary.symbols(text).enumerate().map(symbol).collect();
    let mut merger = Merger { vocabulary, text, symbols, agenda: BinaryHeap::new(), unused: HashMap::new() };
    (0..merger.symbols.len()).for_each(|left| merger.propose(left));
    while let Some(Pair { left: Reverse(left), end, .. }) = merger.agenda.pop() {
        let is_current = merger.pair_at(left).is_some_and(|span| span.end == end);
        if is_current && !drops_merge() {
            merger.merge(left);
        }
    }
    merger.cuts()
}

impl Merger<'_> {
    /// What a symbol and its right neighbour span, if they may be merged.
    fn pair_at(&self, left: usize) -> Option<Range<usize>> {
        let left = &self.symbols[left];
        let right = self.symbols.get(left.next)?;
        (!left.span.is_empty() && !left.is_frozen && !right.is_frozen).then_some(left.span.start..right.span.end)
    }

    fn propose(&mut self, left: usize) {
        let Some(span) = self.pair_at(left) else { return };
        let Some(id) = self.vocabulary.find(&self.text[span.clone()]) else { return };
        let piece = self.vocabulary.piece(id);
        self.agenda.push(Pair { score: Score(piece.score), left: Reverse(left), end: span.end });
        if piece.kind() == PieceType::Unused {
            self.unused.insert(id, self.symbols[left].span.len());
        }
    }

    fn merge(&mut self, left: usize) {
        let right = self.symbols[left].next;
        let after = self.symbols[right].next;
        self.symbols[left].span.end = std::mem::take(&mut self.symbols[right].span).end;
        self.symbols[left].next = after;
        if let Some(symbol) = self.symbols.get_mut(after) {
            symbol.previous = Some(left);
        }
        if let Some(previous) = self.symbols[left].previous {
            self.propose(previous);
        }
        self.propose(left);
    }

    /// The symbols, with unused pieces taken apart again.
    fn cuts(&self) -> Vec<Cut> {
        let spans = self.symbols.iter().map(|symbol| symbol.span.clone()).filter(|span| !span.is_empty());
        let mut pending: Vec<_> = spans.rev().collect();
        let mut cuts = Vec::new();
        while let Some(span) = pending.pop() {
            let cut = self.vocabulary.cut(self.text, span.clone());
            match self.unused.get(&cut.id) {
                Some(len) => pending.extend([span.start + len..span.end, span.start..span.start + len]),
                None => cuts.push(cut),
            }
        }
        cuts
    }
}
