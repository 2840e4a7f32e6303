//! Patterns, which are written as the expressions that they match.
//!
//! ```text
//! let x = any("x");
//! let swish = &x * call("Sigmoid", [&x]);
//! ```
//!
//! A name stands for one edge wherever it appears. `a | b` matches either, sums and products match in both orders, and the
//! search backtracks until all parts agree.

use std::ops::{Add, BitOr, Div, Mul, Neg, Sub};
use std::sync::Arc;

use super::analysis::Analysis;
use crate::graph::Edge;

/// A condition on the edge that a pattern has matched.
type Condition = fn(&Analysis, Edge) -> bool;

#[derive(Clone)]
pub(super) struct Pattern(Arc<Kind>);

enum Kind {
    Anything,
    Number(f32),
    /// A node of this op, whose first inputs match.
    Call(&'static str, Vec<Pattern>),
    Named(&'static str, Pattern),
    Either(Pattern, Pattern),
    Where(Pattern, Condition),
    /// The pattern times some constants, which count towards the named factor.
    Scaled(&'static str, Pattern),
    /// The pattern, in which the named factor comes to this number.
    WithFactor(&'static str, f32, Pattern),
}

fn pattern(kind: Kind) -> Pattern {
    Pattern(Arc::new(kind))
}

/// Any edge.
pub(super) fn any(name: &'static str) -> Pattern {
    pattern(Kind::Anything).named(name)
}

/// A constant of one float.
pub(super) fn scalar(name: &'static str) -> Pattern {
    any(name).when(|old, edge| old.scalar(edge).is_some())
}

/// An output of `op`, whose first inputs match `inputs`.
pub(super) fn call<const N: usize>(op: &'static str, inputs: [&Pattern; N]) -> Pattern {
    pattern(Kind::Call(op, inputs.map(Pattern::clone).into()))
}

/// `inner` times, or divided by, any constants. [`Match::factor`] gives the product of all that have this name.
pub(super) fn scaled(factor: &'static str, inner: impl Into<Pattern>) -> Pattern {
    pattern(Kind::Scaled(factor, inner.into()))
}

/// `inner`, reshaped or not.
pub(super) fn reshaped(inner: Pattern) -> Pattern {
    call("Reshape", [&inner]) | inner
}

impl Pattern {
    pub(super) fn named(self, name: &'static str) -> Self {
        pattern(Kind::Named(name, self))
    }

    pub(super) fn when(self, condition: Condition) -> Self {
        pattern(Kind::Where(self, condition))
    }

    /// Matches only if the constants that [`scaled`] has found under this name multiply to `value`.
    pub(super) fn with_factor(self, factor: &'static str, value: f32) -> Self {
        pattern(Kind::WithFactor(factor, value, self))
    }

    /// The first way in which the pattern matches `edge`, through nodes that can be fused.
    pub(super) fn find(&self, old: &Analysis, edge: Edge) -> Option<Match> {
        self.find_through(old, edge, &|node| old.is_fusable(node))
    }

    /// As [`find`](Self::find), through the nodes that `admits`.
    pub(super) fn find_through(&self, old: &Analysis, edge: Edge, admits: &dyn Fn(usize) -> bool) -> Option<Match> {
        let mut search = Search {
            old,
            admits,
            found: Match { root: edge, edges: Vec::new(), factors: Vec::new(), nodes: Vec::new() },
        };
        search.matches(self, edge, &mut |_| true).then_some(search.found)
    }
}

impl From<f32> for Pattern {
    fn from(number: f32) -> Self {
        pattern(Kind::Number(number))
    }
}

impl From<&Pattern> for Pattern {
    fn from(pattern: &Pattern) -> Self {
        pattern.clone()
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident: |$a:ident, $b:ident| $result:expr;)*) => {$(
        impl<T: Into<Pattern>> $trait<T> for Pattern {
            type Output = Pattern;

            fn $method(self, other: T) -> Pattern {
                let ($a, $b) = (self, other.into());
                $result
            }
        }

        impl<T: Into<Pattern>> $trait<T> for &Pattern {
            type Output = Pattern;

            fn $method(self, other: T) -> Pattern {
                self.clone().$method(other)
            }
        }
    )*};
}

operators! {
    Add add: |a, b| call("AddV2", [&a, &b]);
    Sub sub: |a, b| call("Sub", [&a, &b]);
    Mul mul: |a, b| call("Mul", [&a, &b]);
    Div div: |a, b| call("RealDiv", [&a, &b]);
    BitOr bitor: |a, b| pattern(Kind::Either(a, b));
}

impl Neg for &Pattern {
    type Output = Pattern;

    fn neg(self) -> Pattern {
        call("Neg", [self])
    }
}

/// What a pattern's names stand for.
pub(super) struct Match {
    pub root: Edge,
    edges: Vec<(&'static str, Edge)>,
    factors: Vec<(&'static str, f32)>,
    /// The nodes that the pattern's ops matched.
    pub nodes: Vec<usize>,
}

impl Match {
    /// The edge of a name that only some alternatives have.
    pub(super) fn get(&self, name: &str) -> Option<Edge> {
        self.edges.iter().find(|(known, _)| *known == name).map(|&(_, edge)| edge)
    }

    pub(super) fn factor(&self, name: &str) -> f32 {
        self.factors.iter().filter(|(known, _)| *known == name).map(|(_, factor)| factor).product()
    }

    /// The values inside the match that something outside it reads, so that fusing would not do away with them.
    pub(super) fn escaping_values(&self, old: &Analysis) -> impl Iterator<Item = Edge> {
        let inner = self.nodes.iter().filter(|&&node| !old.is_invariant(node));
        let values = inner.flat_map(|&node| (0..old.node(node).outputs.len()).map(move |output| Edge { node, output }));
        values.filter(|&value| value != self.root && old.users(value).iter().any(|user| !self.nodes.contains(user)))
    }
}

/// The edge of a name that every alternative has.
impl std::ops::Index<&str> for Match {
    type Output = Edge;

    fn index(&self, name: &str) -> &Edge {
        let named = self.edges.iter().find(|(known, _)| *known == name);
        &named.unwrap_or_else(|| unreachable!("the pattern has no {name:?}")).1
    }
}

/// Constants are often written with seven digits.
fn is_close(found: f32, wanted: f32) -> bool {
    (found - wanted).abs() <= 3e-7 * wanted.abs()
}

struct Search<'a> {
    old: &'a Analysis<'a>,
    admits: &'a dyn Fn(usize) -> bool,
    found: Match,
}

/// The rest of a search, which says whether it succeeded.
type Rest<'r, 'a> = &'r mut dyn FnMut(&mut Search<'a>) -> bool;

impl<'a> Search<'a> {
    /// Whether the pattern matches in a way for which `rest` succeeds. If not, nothing that it found is kept.
    fn matches(&mut self, pattern: &Pattern, edge: Edge, rest: Rest<'_, 'a>) -> bool {
        let lens = (self.found.edges.len(), self.found.factors.len(), self.found.nodes.len());
        let has_matched = match &*pattern.0 {
            Kind::Anything => rest(self),
            Kind::Number(number) => self.old.scalar(edge).is_some_and(|found| is_close(found, *number)) && rest(self),
            Kind::Call(op, inputs) => self.matches_call(op, inputs, edge, rest),
            Kind::Named(name, inner) => match self.found.get(name) {
                Some(known) => known == edge && rest(self),
                None => {
                    self.found.edges.push((name, edge));
                    self.matches(inner, edge, rest)
                }
            },
            Kind::Either(first, second) => self.matches(first, edge, rest) || self.matches(second, edge, rest),
            Kind::Where(inner, condition) => {
                self.matches(inner, edge, &mut |search| condition(search.old, edge) && rest(search))
            }
            Kind::Scaled(name, inner) => self.matches_scaled(name, inner, edge, 3, rest),
            Kind::WithFactor(name, value, inner) => {
                self.matches(inner, edge, &mut |search| is_close(search.found.factor(name), *value) && rest(search))
            }
        };
        if !has_matched {
            self.found.edges.truncate(lens.0);
            self.found.factors.truncate(lens.1);
            self.found.nodes.truncate(lens.2);
        }
        has_matched
    }

    fn matches_call(&mut self, op: &str, patterns: &[Pattern], edge: Edge, rest: Rest<'_, 'a>) -> bool {
        let node = self.old.node(edge.node);
        if node.op.name() != op || node.inputs.len() < patterns.len() || !(self.admits)(edge.node) {
            return false;
        }
        self.found.nodes.push(edge.node);
        let commutes = matches!(op, "AddV2" | "Mul" | "SquaredDifference" | "LogicalAnd");
        self.matches_all(patterns, &node.inputs, rest)
            || (commutes && self.matches_all(patterns, &[node.inputs[1], node.inputs[0]], rest))
    }

    fn matches_all(&mut self, patterns: &[Pattern], edges: &[Edge], rest: Rest<'_, 'a>) -> bool {
        let Some((first, others)) = patterns.split_first() else { return rest(self) };
        self.matches(first, edges[0], &mut |search| search.matches_all(others, &edges[1..], rest))
    }

    /// Takes as many as `most` constants off `edge`, and fewer if the rest does not match then.
    fn matches_scaled(
        &mut self,
        name: &'static str,
        inner: &Pattern,
        edge: Edge,
        most: usize,
        rest: Rest<'_, 'a>,
    ) -> bool {
        if let Some((unscaled, factor)) = self.without_factor(edge).filter(|_| most > 0) {
            self.found.factors.push((name, factor));
            self.found.nodes.push(edge.node);
            if self.matches_scaled(name, inner, unscaled, most - 1, rest) {
                return true;
            }
            self.found.factors.pop();
            self.found.nodes.pop();
        }
        self.matches(inner, edge, rest)
    }

    fn without_factor(&self, edge: Edge) -> Option<(Edge, f32)> {
        let (old, node) = (self.old, self.old.node(edge.node));
        let (x, factor) = match (node.op.name(), &node.inputs[..]) {
            ("Mul", &[a, b]) => old.scalar(b).map(|factor| (a, factor)).or_else(|| Some((b, old.scalar(a)?)))?,
            ("RealDiv", &[x, divisor]) => (x, old.scalar(divisor)?.recip()),
            ("Neg", &[x]) => (x, -1.),
            _ => return None,
        };
        ((self.admits)(edge.node) && old.sizes(x) == old.sizes(edge)).then_some((x, factor))
    }
}
