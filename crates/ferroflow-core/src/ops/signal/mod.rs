//! Signals and sounds.

mod audio;
mod fourier;

use super::prelude::*;

pub(super) fn ops() -> Vec<OpDef> {
    fourier::ops().into_iter().chain(audio::ops()).collect()
}
