//! The shapes of patch, and which one suits a convolution.

use crate::conv::Conv;
use crate::window::Window;

/// The widest vector. The transforms need that many channels.
const FEWEST_CHANNELS: usize = 16;
/// With fewer tiles the time goes on reading the larger filter.
const FEWEST_TILES: usize = 48;

/// The inputs that are transformed together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Patch {
    /// 4 by 4, for a tile of 2 by 2.
    Small,
    /// 6 by 6, for a tile of 4 by 4.
    Large,
    /// 6 along a line, for 4 outputs of a filter of one line. They lie as far apart as its taps do.
    Line,
}

impl Patch {
    pub(super) fn points(self) -> usize {
        match self {
            Self::Small => 16,
            Self::Large => 36,
            Self::Line => 6,
        }
    }

    /// The height and the width of a tile.
    #[inline(always)]
    pub(super) fn tile(self) -> (usize, usize) {
        match self {
            Self::Small => (2, 2),
            Self::Large => (4, 4),
            Self::Line => (1, 4),
        }
    }

    /// The patch that the constants of a transform stand for.
    #[inline(always)]
    pub(super) fn of(side: usize, is_line: bool) -> Self {
        match side {
            _ if is_line => Self::Line,
            4 => Self::Small,
            _ => Self::Large,
        }
    }
}

/// Calls a function whose last constants are a patch's side and whether it is a line.
macro_rules! for_patch {
    ($patch:expr, $($function:ident)::+($($argument:expr),*)) => {
        match $patch {
            Patch::Small => $($function)::+::<_, 4, false>($($argument),*),
            Patch::Large => $($function)::+::<_, 6, false>($($argument),*),
            Patch::Line => $($function)::+::<_, 6, true>($($argument),*),
        }
    };
}
pub(super) use for_patch;

impl Conv {
    /// Whether the transforms of a patch can compute this.
    pub(super) fn admits(&self, patch: Patch) -> bool {
        let has_three_taps = |window: Window| (window.size, window.stride) == (3, 1);
        let is_dense = |window: Window| has_three_taps(window) && window.dilation == 1;
        let Window { size, stride, pad_before, input, output, .. } = self.rows;
        let fits = match patch {
            Patch::Small | Patch::Large => is_dense(self.rows) && is_dense(self.cols),
            Patch::Line => (size, stride, pad_before, output) == (1, 1, 0, input) && has_three_taps(self.cols),
        };
        fits && self.groups == 1 && self.in_channels.min(self.out_channels) >= FEWEST_CHANNELS
    }

    /// Whether the filter is one that [`Winograd`](super::Winograd) can transform.
    pub fn suits_winograd(&self) -> bool {
        self.admits(Patch::Large) || self.admits(Patch::Line)
    }

    /// The patch with which this is faster by [`Winograd`](super::Winograd), if it is.
    pub fn winograd_patch(&self) -> Option<Patch> {
        // Only the large patch saves enough multiplications to pay for a narrow layer's transforms.
        let is_wide = self.in_channels.min(self.out_channels) >= 2 * FEWEST_CHANNELS;
        let pays = |&patch: &Patch| {
            let (height, width) = patch.tile();
            let has_room =
                self.cols.output / self.cols.dilation >= 2 * width && (height == 1 || self.rows.output >= 2 * height);
            self.admits(patch)
                && has_room
                && (patch == Patch::Large || is_wide)
                && self.tile_count(patch) >= FEWEST_TILES
        };
        [Patch::Large, Patch::Small, Patch::Line].into_iter().find(pays)
    }
}
