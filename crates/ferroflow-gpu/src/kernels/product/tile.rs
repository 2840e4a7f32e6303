//! The loop over the terms of one tile, written out for the tile's sizes.
//!
//! A workgroup brings `depth` terms of both factors into shared memory, and fetches the next ones while it multiplies those.

use super::geometry::{Extents, Side};
use crate::Array;
use crate::shader::Shader;

/// How a workgroup divides its part of the result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Tile {
    /// Its rows and its columns.
    pub extents: [usize; 2],
    /// How many blocks down and across a worker sums. A worker is a thread, or with matrix units a subgroup.
    pub blocks: [usize; 2],
    pub depth: usize,
    pub uses_matrix_units: bool,
}

fn for_both_sides(Template(template): &Template) -> String {
    let [a, b] = [("a", "A"), ("b", "B")]
        .map(|(lower, upper)| template.replace("side_", &format!("{lower}_")).replace("SIDE_", &format!("{upper}_")));
    a + &b
}

/// Counts by where it is, which is quicker to compare than all its text.
#[derive(Clone, Copy)]
struct Template(&'static str);

impl std::hash::Hash for Template {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        std::ptr::hash(self.0, state);
    }
}

impl Tile {
    /// How many workers there are down and across.
    fn workers(&self) -> [usize; 2] {
        let block = if self.uses_matrix_units { 16 } else { 4 };
        [0, 1].map(|side| self.extents[side] / (block * self.blocks[side]))
    }

    pub(super) fn threads(&self) -> usize {
        self.workers().iter().product::<usize>() * if self.uses_matrix_units { 32 } else { 1 }
    }

    /// At most, whichever way the factors run.
    pub(super) fn shared_bytes(&self) -> usize {
        let edge = self.extents[0] + self.extents[1];
        if self.uses_matrix_units {
            2 * edge * (self.depth + 8) + 32 * self.threads()
        } else {
            4 * edge * (self.depth + 4) + 512
        }
    }

    /// How many cover the result.
    pub(super) fn count(&self, extents: &Extents) -> usize {
        extents.batches * extents.rows.div_ceil(self.extents[0]) * extents.columns.div_ceil(self.extents[1])
    }

    pub(super) fn shader<'a>(self, [a, b]: [Side; 2]) -> Shader<'a> {
        let [directives, staging, sums] = match self.uses_matrix_units {
            true => [
                "enable f16; enable wgpu_cooperative_matrix;",
                include_str!("staging_halves.wgsl"),
                include_str!("matrix_units.wgsl"),
            ],
            false => ["", include_str!("staging.wgsl"), include_str!("registers.wgsl")],
        };
        Shader::new("product")
            .threads(self.threads())
            .text(directives)
            .text(sums)
            .generated(Template(include_str!("fetch.wgsl")), for_both_sides)
            .generated(Template(staging), for_both_sides)
            .generated(self, Self::main)
            .size("A_EXTENT", self.extents[0])
            .size("B_EXTENT", self.extents[1])
            .size("DEPTH", self.depth)
            .flag("A_ALONG_TERMS", a.runs_along_terms)
            .flag("B_ALONG_TERMS", b.runs_along_terms)
    }

    /// Each sum and each fetched quad has a name of its own, which keeps it in registers on every driver.
    fn main(&self) -> String {
        let [down, across] = self.workers();
        let quads = |side: usize| (self.extents[side] * self.depth / 4).div_ceil(self.threads());
        let fetched = Vec::from_iter(
            [("a", 0), ("b", 1)].into_iter().flat_map(|(name, side)| (0..quads(side)).map(move |i| (name, i))),
        );
        let each_quad =
            |line: &dyn Fn(&str, usize) -> String| String::from_iter(fetched.iter().map(|&(name, i)| line(name, i)));
        let each_block = |line: &dyn Fn(usize, usize) -> String| {
            String::from_iter(
                (0..self.blocks[0] * self.blocks[1]).map(|i| line(i / self.blocks[1], i % self.blocks[1])),
            )
        };

        let first_fetch = each_quad(&|side, i| {
            format!("var {side}_quad{i} = {side}_fetch(task, thread + {i}u * THREADS, task.first_term);\n")
        });
        let stage = each_quad(&|side, i| format!("{side}_stage(thread + {i}u * THREADS, {side}_quad{i});\n"));
        let next_fetch = each_quad(&|side, i| {
            format!("{side}_quad{i} = {side}_fetch(task, thread + {i}u * THREADS, term + DEPTH);\n")
        });
        let declare = each_block(&|i, j| format!("var sums{i}_{j} = empty_block();\n"));
        let a_blocks = String::from_iter(
            (0..self.blocks[0]).map(|i| format!("let a{i} = a_block(down + {i}u * {down}u, deep);\n")),
        );
        let b_blocks = String::from_iter(
            (0..self.blocks[1]).map(|j| format!("let b{j} = b_block(across + {j}u * {across}u, deep);\n")),
        );
        let accumulate = each_block(&|i, j| format!("sums{i}_{j} = accumulate(sums{i}_{j}, a{i}, b{j});\n"));
        let store = each_block(&|i, j| {
            format!("store_block(task, thread, down + {i}u * {down}u, across + {j}u * {across}u, sums{i}_{j});\n")
        });
        format!(
            "fn main(group: u32, thread: u32) {{
                let task = task_of(group);
                let down = thread / MEMBERS / {across}u;
                let across = thread / MEMBERS % {across}u;
                {declare}{first_fetch}
                for (var term = task.first_term; term < task.end_term; term += DEPTH) {{
                    {stage}
                    workgroupBarrier();
                    {next_fetch}
                    for (var deep = 0u; deep < DEPTH / BLOCK; deep++) {{
                        {a_blocks}{b_blocks}{accumulate}
                    }}
                    workgroupBarrier();
                }}
                {store}
            }}"
        )
    }
}

impl<'a> Shader<'a> {
    pub(super) fn factors(self, arrays: &'a [Array; 2], [a, b]: [Side; 2]) -> Self {
        let element = |side: Side| if side.lanes == 4 { "vec4f" } else { "f32" };
        let shader = self.size("A_LANES", a.lanes).size("B_LANES", b.lanes);
        shader.reads("a_factor", element(a), &arrays[0]).reads("b_factor", element(b), &arrays[1])
    }
}
