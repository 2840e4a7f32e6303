//! Drawings, as SVG files.

mod curves;
mod graph;
mod svg;

pub use curves::plot_history;
pub use graph::{PlotModel, plot_model};
