//! The little of SVG that the drawings need.

use std::path::Path;

use crate::prelude::*;

pub(super) type Point = (f64, f64);

/// The width of a letter in the drawings' font.
pub(super) const LETTER: f64 = 7.3;

const STYLE: &str = "text{font:12px monospace;fill:#222}.title{font-weight:bold}\
    rect{fill:#f4f6fa;stroke:#556}path{fill:none;stroke:#556}.grid{stroke:#dde}\
    .training,.validation{stroke-width:2;stroke-linejoin:round;stroke-linecap:round}\
    .training{stroke:#1f6fb4}.validation{stroke:#d95f02}.dot{stroke-width:5}";

#[derive(Default)]
pub(super) struct Svg(Vec<String>);

impl Svg {
    /// `anchor` is `start`, `middle` or `end`. Whatever `text` holds stays text.
    pub(super) fn text(&mut self, (x, y): Point, anchor: &str, class: &str, text: &str) {
        let is_forbidden = |letter: char| letter.is_control() || matches!(letter, '\u{fffe}' | '\u{ffff}');
        let text =
            text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace(is_forbidden, "\u{fffd}");
        self.0.push(format!(r#"<text x="{x:.1}" y="{y:.1}" text-anchor="{anchor}" class="{class}">{text}</text>"#));
    }

    pub(super) fn rectangle(&mut self, (x, y): Point, (width, height): Point) {
        self.0.push(format!(r#"<rect x="{x:.1}" y="{y:.1}" width="{width:.1}" height="{height:.1}" rx="4"/>"#));
    }

    pub(super) fn line(&mut self, class: &str, points: &[Point]) {
        let points: Vec<_> = points.iter().map(|(x, y)| format!("{x:.1},{y:.1}")).collect();
        self.0.push(format!(r#"<path class="{class}" d="M{}"/>"#, points.join(" L")));
    }

    pub(super) fn save(self, path: &Path, (width, height): Point) -> Result<()> {
        let is_svg = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("svg"));
        ensure!(is_svg, "drawings are SVG, so the name {} must end in .svg", path.display());
        let size = format!(r#"width="{width:.0}" height="{height:.0}" viewBox="0 0 {width:.0} {height:.0}""#);
        let page = format!(
            "<svg xmlns=\"http://www.w3.org/2000/svg\" {size} style=\"background:#fff\">\n<style>{STYLE}</style>\n{}\n</svg>\n",
            self.0.join("\n")
        );
        Ok(ferroflow_formats::atomic::write(path, page.as_bytes())?)
    }
}
