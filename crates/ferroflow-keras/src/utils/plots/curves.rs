//! Training curves.

use std::path::Path;

use super::svg::{LETTER, Point, Svg};
use crate::History;
use crate::prelude::*;

const PANEL: Point = (640.0, 260.0);
const AXES: Point = (540.0, 170.0);
const MARGIN: Point = (80.0, 44.0);

/// Draws each figure of a training run by epoch, beside its validation figure, as an SVG file.
///
/// # Errors
/// If the history is empty, the name does not end in `.svg`, or the file cannot be written.
pub fn plot_history(history: &History, to_file: impl AsRef<Path>) -> Result<()> {
    let has_own_panel = |name: &&str| name.strip_prefix("val_").is_none_or(|base| history.get(base).is_err());
    let mut names: Vec<_> = history.iter().map(|(name, _)| name).filter(has_own_panel).collect();
    ensure!(!names.is_empty(), "the history has no epochs to draw");
    names.sort_by_key(|name| *name != "loss");
    let mut svg = Svg::default();
    for (index, name) in names.iter().enumerate() {
        draw_panel(&mut svg, history, name, index as f64 * PANEL.1 + MARGIN.1);
    }
    svg.save(to_file.as_ref(), (PANEL.0, names.len() as f64 * PANEL.1))
}

/// A range of values that ends at round numbers.
struct Scale {
    low: f64,
    step: f64,
    steps: usize,
}

impl Scale {
    fn covering(values: impl Iterator<Item = f64>, least_step: f64) -> Self {
        let ends = values.map(|value| (value, value)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
        let (low, high) = ends.unwrap_or((0.0, 1.0));
        let rough = (high / 5.0 - low / 5.0).max(high.abs() * 1e-3).max(least_step);
        let unit = 10f64.powf(rough.log10().floor());
        let step = unit * [1.0, 2.0, 5.0].into_iter().find(|factor| unit * factor >= rough).unwrap_or(10.0);
        let (first, last) = ((low / step).floor(), (high / step).ceil());
        Self { low: first * step, step, steps: ((last - first) as usize).clamp(1, 10) }
    }

    fn share(&self, value: f64) -> f64 {
        (value - self.low) / (self.step * self.steps as f64)
    }

    fn ticks(&self) -> impl Iterator<Item = (f64, String)> {
        let decimals = (-self.step.log10().floor()).max(0.0) as usize;
        (0..=self.steps).map(move |index| {
            let value = self.low + self.step * index as f64;
            let is_long = decimals > 6 || self.step >= 1e6;
            (value, if is_long { format!("{value:.2e}") } else { format!("{value:.decimals$}") })
        })
    }
}

fn finite_points(history: &History, name: &str) -> Option<Vec<Point>> {
    let points = history.logged_at.get(name)?.iter().zip(history.get(name).ok()?);
    Some(points.map(|(&epoch, &value)| (epoch as f64 + 1.0, value)).filter(|(_, value)| value.is_finite()).collect())
}

fn draw_panel(svg: &mut Svg, history: &History, name: &str, top: f64) {
    let curve = |(class, name): (_, String)| Some((class, finite_points(history, &name)?, name));
    let curves: Vec<_> =
        [("training", name.to_owned()), ("validation", format!("val_{name}"))].into_iter().filter_map(curve).collect();
    let epochs = Scale::covering(history.epochs().iter().map(|&epoch| epoch as f64 + 1.0), 1.0);
    let values = Scale::covering(curves.iter().flat_map(|(_, points, _)| points).map(|point| point.1), 1e-12);
    let (left, bottom) = (MARGIN.0, top + AXES.1);
    let (x_of, y_of) = (|epoch| left + epochs.share(epoch) * AXES.0, |value| bottom - values.share(value) * AXES.1);

    for (value, label) in values.ticks() {
        svg.line("grid", &[(left, y_of(value)), (left + AXES.0, y_of(value))]);
        svg.text((left - 8.0, y_of(value) + 4.0), "end", "tick", &label);
    }
    epochs.ticks().for_each(|(epoch, label)| svg.text((x_of(epoch), bottom + 18.0), "middle", "tick", &label));
    svg.text((left + AXES.0 / 2.0, bottom + 36.0), "middle", "tick", "epoch");

    let mut legend = left;
    for (class, points, name) in &curves {
        svg.line(class, &[(legend, top - 20.0), (legend + 20.0, top - 20.0)]);
        svg.text((legend + 26.0, top - 16.0), "start", "title", name);
        legend += 50.0 + name.chars().count() as f64 * LETTER;
        match &points.iter().map(|&(epoch, value)| (x_of(epoch), y_of(value))).collect::<Vec<_>>()[..] {
            [] => {}
            &[only] => svg.line(&format!("{class} dot"), &[only; 2]),
            points => svg.line(class, points),
        }
    }
}
