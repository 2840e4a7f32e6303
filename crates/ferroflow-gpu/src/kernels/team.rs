//! The threads of a workgroup that work on one result together.

use crate::adapter::Abilities;
use crate::shader::{Shader, THREADS};

/// About how many workgroups keep a large GPU busy.
pub(super) const BUSY_WORKGROUPS: usize = 512;

/// Both numbers are powers of two.
#[derive(Clone, Copy)]
pub(super) struct Team {
    size: usize,
    /// How far apart its threads are.
    spacing: usize,
}

impl Team {
    /// For a row of `len` neighbouring values, which neighbouring threads read.
    pub(super) fn along_row(len: usize) -> Self {
        Self { size: len.div_ceil(2).next_power_of_two().min(THREADS), spacing: 1 }
    }

    /// For one of `columns` columns of `len` values. Neighbouring threads read neighbouring columns, 128 bytes at least.
    pub(super) fn down_column(len: usize, columns: usize, lanes: usize) -> Self {
        let least_spacing = columns.next_power_of_two().min(32 / lanes);
        let fills_the_gpu = (BUSY_WORKGROUPS * THREADS / columns).next_power_of_two();
        let size = len.div_ceil(4).next_power_of_two().min(THREADS / least_spacing).min(fills_the_gpu);
        Self { size, spacing: THREADS / size }
    }

    pub(super) fn workgroups(self, results: usize) -> usize {
        results.div_ceil(THREADS / self.size)
    }

    /// Among how many teams each of `results` long sums is split. That takes a second launch, so short ones are not.
    pub(super) fn splits(self, len: usize, results: usize) -> usize {
        const SHORT: usize = 32;
        const LEAST_SHARE: usize = 8;
        match len.div_ceil(self.size) {
            0..=SHORT => 1,
            rounds => (BUSY_WORKGROUPS / self.workgroups(results)).clamp(1, rounds / LEAST_SHARE),
        }
    }
}

impl Shader<'_> {
    /// Adds the functions of `team.wgsl`. The template defines `Share`, the type that the threads pass to each other.
    pub(super) fn team(self, team: Team, abilities: &Abilities) -> Self {
        let shuffle = match abilities.subgroup {
            1 => "fn shuffle(share: Share, step: u32) -> Share { return share; }",
            _ => "fn shuffle(share: Share, step: u32) -> Share { return subgroupShuffleXor(share, step); }",
        };
        self.size("TEAM", team.size).size("SPACING", team.spacing).text(shuffle).text(include_str!("team.wgsl"))
    }
}
