//! The compiler: from a traced program and the shapes of a call to fused steps that any back end can lower.
//!
//! | Pass | What it does |
//! |---|---|
//! | [`specialize`] | Works out constants and shape arithmetic, inlines known branches, and fuses or unrolls loops |
//! | [`canonicalize`] | Says the same in fewer kinds of op, so that patterns have few spellings to know |
//! | [`fusions`] | Finds activations, norms, attention and padded or dilated convolutions by [patterns](pattern) |
//! | [`contractions`] | Gives products and convolutions the elementwise work before and after them |
//! | [`chains`] | Joins the elementwise work that is left |
//!
//! Each pass reads an [`Analysis`] of one program and builds the next through a [`Rewriter`]. Nothing differentiates
//! the result. Sizes that change between calls are [symbols](symbols).

mod analysis;
mod canonicalize;
mod chains;
mod contractions;
mod deduplicate;
mod elementwise;
pub(crate) mod expansion;
mod facts;
mod fusions;
mod pattern;
mod products;
mod report;
mod rewriter;
mod simplify;
mod specialize;
mod statistics;
mod step;
mod symbols;

pub(crate) use analysis::Analysis;
use facts::Facts;
use report::Report;
pub(crate) use rewriter::Rewriter;
pub(crate) use step::{Output, varying_value, work_of};
pub(crate) use symbols::{Binding, Guards, Symbols};

use crate::graph::Program;
use crate::profiler::Unfused;
use crate::{Result, Tensor, TensorSpec};

/// A rewrite of a whole program.
pub(crate) type Pass = fn(&mut Rewriter) -> Result<()>;

/// A program on its way through the passes.
pub(crate) struct Compilation {
    program: Program,
    facts: Facts,
    symbols: Symbols,
    report: Report,
}

impl Compilation {
    /// Compiles for `arguments`. Each size in which one of the `earlier` calls differs becomes a symbol.
    ///
    /// # Errors
    /// What an op returns for these shapes. With earlier calls, also if they cannot share a plan with this one.
    pub(crate) fn new(program: &Program, arguments: &[Tensor], earlier: &[Vec<TensorSpec>]) -> Result<Self> {
        let (symbols, report) = (Symbols::new(arguments, earlier), Report::default());
        let program = specialize::specialize(program, arguments, &symbols, &report)?;
        let mut compilation = Self::simplified(program, symbols, report)?;
        for pass in [canonicalize::canonicalize, fusions::fuse, contractions::fuse, chains::fuse] {
            compilation = compilation.rewritten(pass)?;
        }
        Ok(compilation)
    }

    fn simplified(mut program: Program, symbols: Symbols, report: Report) -> Result<Self> {
        let facts = Facts::of(&program, &symbols);
        symbols.check_examples()?;
        simplify::bypass_no_ops(&mut program, &facts);
        deduplicate::merge_equal_nodes(&mut program);
        Ok(Self { program, facts, symbols, report })
    }

    /// Runs one more pass, such as a back end's lowering.
    pub(crate) fn rewritten(self, pass: Pass) -> Result<Self> {
        let program = Rewriter::run(&self.analysis(), &self.report, pass)?;
        Self::simplified(program, self.symbols, self.report)
    }

    pub(crate) fn analysis(&self) -> Analysis<'_> {
        Analysis::new(&self.program, &self.facts, &self.symbols)
    }

    /// What a call must meet to run this, and what did not fuse.
    pub(crate) fn finish(self) -> (Guards, Vec<Unfused>) {
        let unfused = self.report.unfused(&self.analysis());
        (self.symbols.into_guards(), unfused)
    }
}
