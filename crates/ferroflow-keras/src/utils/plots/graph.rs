//! A model's layers and their connections, from top to bottom.

use std::path::Path;

use super::svg::{LETTER, Svg};
use crate::Model;
use crate::models::functional::{Functional, Node};
use crate::prelude::*;

const LINE_HEIGHT: f64 = 16.0;
const GAP: f64 = 28.0;

options! {
    /// The options of [`plot_model`].
    PlotModel {
        /// Whether to show each layer's output shapes.
        show_shapes: bool = false,
        /// Whether to show each layer's name beside its class.
        show_layer_names: bool = false,
        /// Whether to show each layer's output dtypes.
        show_dtype: bool = false,
    }
}

/// Draws a functional or sequential model as an SVG file, with a box for each call of a layer.
///
/// ```
/// use ferroflow::keras::{self, layers::*, utils::{PlotModel, plot_model}};
///
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("model.svg");
/// let model = keras::sequential![keras::Input::new([4]), Dense::new(2)]?;
/// plot_model(&model, &path, PlotModel::new().show_shapes(true))?;
/// assert!(std::fs::read_to_string(path)?.contains(">(None, 2)<"));
/// # ferroflow::Result::<()>::Ok(())
/// ```
///
/// # Errors
/// If the model has no symbolic input, the name does not end in `.svg`, or the file cannot be written.
pub fn plot_model(model: &Model, to_file: impl AsRef<Path>, options: impl Into<PlotModel>) -> Result<()> {
    let options = options.into();
    model.read_graph(|graph| Ok(Layout::of(graph, &options)))?.draw(to_file.as_ref())
}

/// A place in a row: a layer's box or, with no lines, room for an edge to pass.
struct Cell {
    row: usize,
    lines: Vec<String>,
    parents: Vec<usize>,
    centre: f64,
}

struct Layout(Vec<Cell>);

impl PlotModel {
    fn lines(&self, node: &Node) -> Vec<String> {
        let (layer, class) = (&node.action.layer, node.action.layer.class_name());
        let title = if self.show_layer_names { format!("{} ({class})", layer.name()) } else { class };
        let each = |show: fn(&Tensor) -> String| node.outputs.iter().map(show).collect::<Vec<_>>().join(", ");
        let shapes = self.show_shapes.then(|| each(|output| output.shape().to_string()));
        let dtypes = self.show_dtype.then(|| each(|output| output.dtype().to_string()));
        [Some(title), shapes, dtypes].into_iter().flatten().collect()
    }
}

impl Cell {
    fn width(&self) -> f64 {
        self.lines.iter().map(|line| line.chars().count() + 3).max().unwrap_or(0) as f64 * LETTER
    }
}

impl Layout {
    fn of(graph: &Functional, options: &PlotModel) -> Self {
        // Each node's cell, and then those of the one lane that carries its outputs further down.
        let (mut cells, mut lanes) = (Vec::<Cell>::new(), Vec::<Vec<usize>>::new());
        for node in &graph.nodes {
            let row = node.parents().map(|parent| cells[lanes[parent][0]].row + 1).max().unwrap_or(0);
            let mut parents = Vec::new();
            for parent in node.parents() {
                let lane = &mut lanes[parent];
                let first_row = cells[lane[0]].row;
                for row in first_row + lane.len()..row {
                    cells.push(Cell { row, lines: Vec::new(), parents: vec![lane[lane.len() - 1]], centre: 0.0 });
                    lane.push(cells.len() - 1);
                }
                parents.push(lane[row - 1 - first_row]);
            }
            lanes.push(vec![cells.len()]);
            cells.push(Cell { row, lines: options.lines(node), parents, centre: 0.0 });
        }
        let mut layout = Self(cells);
        (0..layout.row_count()).for_each(|row| layout.arrange(row));
        layout
    }

    fn row_count(&self) -> usize {
        self.0.iter().map(|cell| cell.row + 1).max().unwrap_or(0)
    }

    /// Centres a row around 0, in the order of the cells' parents, so that few edges cross.
    fn arrange(&mut self, row: usize) {
        let pull =
            |cell: &Cell| cell.parents.iter().map(|&parent| self.0[parent].centre / cell.parents.len() as f64).sum();
        let in_row = self.0.iter().enumerate().filter(|(_, cell)| cell.row == row);
        let mut order: Vec<(f64, usize)> = in_row.map(|(index, cell)| (pull(cell), index)).collect();
        order.sort_by(|a, b| a.0.total_cmp(&b.0));
        let widest = self.0.iter().map(Cell::width).fold(0.0, f64::max);
        let room = |cell: &Cell| if cell.lines.is_empty() { GAP } else { widest + GAP };
        let mut left = -order.iter().map(|&(_, index)| room(&self.0[index])).sum::<f64>() / 2.0;
        for (_, index) in order {
            let cell = &mut self.0[index];
            cell.centre = left + room(cell) / 2.0;
            left += room(cell);
        }
    }

    fn draw(&self, path: &Path) -> Result<()> {
        let middle = self.0.iter().map(|cell| cell.centre.abs() + cell.width() / 2.0).fold(0.0, f64::max) + GAP;
        let height = (self.0.iter().map(|cell| cell.lines.len()).max().unwrap_or(0) + 1) as f64 * LINE_HEIGHT;
        let (top_of, mut svg) = (|row: usize| GAP + row as f64 * (height + GAP), Svg::default());
        for cell in &self.0 {
            let (x, top) = (middle + cell.centre, top_of(cell.row));
            for &parent in &cell.parents {
                svg.line("edge", &[(middle + self.0[parent].centre, top - GAP), (x, top - 8.0), (x, top)]);
            }
            if cell.lines.is_empty() {
                svg.line("edge", &[(x, top), (x, top + height)]);
                continue;
            }
            if !cell.parents.is_empty() {
                svg.line("arrow", &[(x - 4.0, top - 5.0), (x, top), (x + 4.0, top - 5.0)]);
            }
            svg.rectangle((x - cell.width() / 2.0, top), (cell.width(), height));
            for (index, line) in cell.lines.iter().enumerate() {
                let class = if index == 0 { "title" } else { "detail" };
                svg.text((x, top + (index as f64 + 1.25) * LINE_HEIGHT), "middle", class, line);
            }
        }
        svg.save(path, (2.0 * middle, top_of(self.row_count())))
    }
}
