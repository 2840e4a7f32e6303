//! Prefix beam search over the steps of one sequence. The last class is the blank.

use std::collections::{BTreeSet, HashMap};

use super::{NEVER, log_add};
use crate::prelude::*;

/// A wide beam grows exponentially with the steps, so the search stops here.
const MOST_PREFIXES: usize = 1 << 24;

/// The log probabilities of the paths that spell a prefix, by whether they end in a blank or in its last label.
#[derive(Clone, Copy)]
struct Score {
    blank: f64,
    label: f64,
    total: f64,
}

const DROPPED: Score = Score { blank: NEVER, label: NEVER, total: NEVER };

struct Prefix {
    /// The prefix without its last label, and that label. The empty prefix has none.
    origin: Option<(usize, usize)>,
    before: Score,
    now: Score,
}

impl Prefix {
    /// What the paths of the step before give to this prefix and one more label. A repeat needs a blank in between.
    fn leading_to(&self, label: usize) -> f64 {
        if self.origin.is_some_and(|(_, last)| last == label) { self.before.blank } else { self.before.total }
    }
}

struct Search {
    width: usize,
    prefixes: Vec<Prefix>,
    children: HashMap<(usize, usize), usize>,
    /// The prefixes in the beam, the least likely first.
    beam: BTreeSet<(i64, usize)>,
}

/// The prefixes that survive all steps, the likeliest first, each with its log probability.
pub(super) fn search(steps: &[&[f64]], width: usize, paths: usize) -> Result<Vec<(Vec<i64>, f64)>> {
    let empty = Prefix { origin: None, before: DROPPED, now: Score { blank: 0.0, label: NEVER, total: 0.0 } };
    let mut search = Search { width, prefixes: vec![empty], children: HashMap::new(), beam: BTreeSet::new() };
    search.admit(0);
    steps.iter().try_for_each(|classes| search.advance(classes))?;
    ensure!(search.beam.len() >= paths, "there are only {} paths, not {paths}", search.beam.len());
    let spelled = |&(_, index): &(i64, usize)| {
        let origins =
            std::iter::successors(search.prefixes[index].origin, |&(parent, _)| search.prefixes[parent].origin);
        let mut labels: Vec<_> = origins.map(|(_, label)| label as i64).collect();
        labels.reverse();
        (labels, search.prefixes[index].now.total)
    };
    Ok(search.beam.iter().rev().take(paths).map(spelled).collect())
}

impl Search {
    fn admit(&mut self, index: usize) {
        // These integers are in the order of the floats.
        let bits = self.prefixes[index].now.total.to_bits().cast_signed();
        self.beam.insert((if bits < 0 { bits ^ i64::MAX } else { bits }, index));
        if self.beam.len() > self.width
            && let Some((_, worst)) = self.beam.pop_first()
        {
            self.prefixes[worst].now = DROPPED;
        }
    }

    fn would_admit(&self, total: f64) -> bool {
        let worst = self.beam.first().filter(|_| self.beam.len() >= self.width);
        total > worst.map_or(NEVER, |&(_, index)| self.prefixes[index].now.total)
    }

    fn advance(&mut self, classes: &[f64]) -> Result<()> {
        let blank = classes.len() - 1;
        let kept: Vec<_> = std::mem::take(&mut self.beam).into_iter().rev().map(|(_, index)| index).collect();
        for &index in &kept {
            self.prefixes[index].before = self.prefixes[index].now;
        }
        for &index in &kept {
            let Prefix { origin, before, .. } = self.prefixes[index];
            let label = origin.map_or(NEVER, |(parent, label)| {
                let parent = &self.prefixes[parent];
                let arriving = if parent.now.total > NEVER { parent.leading_to(label) } else { NEVER };
                log_add(before.label, arriving) + classes[label]
            });
            let blank = before.total + classes[blank];
            self.prefixes[index].now = Score { blank, label, total: log_add(blank, label) };
            self.admit(index);
        }
        for parent in kept {
            if self.would_admit(self.prefixes[parent].before.total) {
                (0..blank).try_for_each(|label| self.extend(parent, label, classes[label]))?;
            }
        }
        Ok(())
    }

    fn extend(&mut self, parent: usize, label: usize, log_probability: f64) -> Result<()> {
        let total = self.prefixes[parent].leading_to(label) + log_probability;
        let known = self.children.get(&(parent, label)).copied();
        if known.is_some_and(|child| self.prefixes[child].now.total > NEVER) {
            return Ok(());
        }
        if !self.would_admit(total) {
            known.into_iter().for_each(|child| self.prefixes[child].before = DROPPED);
            return Ok(());
        }
        if self.prefixes.len() >= MOST_PREFIXES {
            return Err(error!(ResourceExhausted, "the search holds {MOST_PREFIXES} prefixes; narrow the beam"));
        }
        let child = *self.children.entry((parent, label)).or_insert_with(|| {
            self.prefixes.push(Prefix { origin: Some((parent, label)), before: DROPPED, now: DROPPED });
            self.prefixes.len() - 1
        });
        self.prefixes[child].now = Score { blank: NEVER, label: total, total };
        self.admit(child);
        Ok(())
    }
}
