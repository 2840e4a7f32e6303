//! What `fit` notes in a model about its data, so that later files are read as those were.

use anyhow::{Context, Result, anyhow};
use clap::ValueEnum;
use ferroflow::keras;
use ferroflow_model::Model;
use serde_json::{Value, json};

use crate::inputs::pictures::Range;

/// The key among a model's metadata.
const KEY: &str = "data_schema";

#[derive(Clone, Default, PartialEq)]
pub struct Schema {
    /// The names of the columns that feed the model, in its order.
    pub columns: Vec<String>,
    /// Their numbers from 1, unless they are all the columns beside the targets, in the table's order.
    pub column_numbers: Vec<String>,
    /// How many columns the table had in which those numbers count.
    pub width: Option<usize>,
    /// The names of the columns that it predicts.
    pub targets: Vec<String>,
    /// Their numbers from 1, for a table without a header.
    pub target_numbers: Vec<String>,
    /// The names of the classes, in the order of their numbers.
    pub classes: Vec<String>,
    pub pixels: Option<Range>,
}

impl Schema {
    pub fn of(model: &dyn Model) -> Result<Self> {
        Self::parse(model.metadata(KEY)?.as_deref())
    }

    fn parse(text: Option<&str>) -> Result<Self> {
        let stored = json_or_null(text)?;
        let damaged = |key: &str| anyhow!("the model's note of its {key} is damaged");
        let names = |key: &str| {
            let names: Option<_> = serde_json::from_value(stored[key].clone()).map_err(|_| damaged(key))?;
            anyhow::Ok(names.unwrap_or_default())
        };
        let pixels = stored["pixels"].as_str().map(|name| Range::from_str(name, false).map_err(|_| damaged("pixels")));
        Ok(Self {
            columns: names("columns")?,
            column_numbers: names("column_numbers")?,
            width: serde_json::from_value(stored["width"].clone()).map_err(|_| damaged("width"))?,
            targets: names("targets")?,
            target_numbers: names("target_numbers")?,
            classes: names("classes")?,
            pixels: pixels.transpose()?,
        })
    }

    pub fn to_json(&self) -> Value {
        let pixels = self.pixels.map(|range| range.to_string());
        json!({
            "columns": self.columns,
            "column_numbers": self.column_numbers,
            "width": self.width,
            "targets": self.targets,
            "target_numbers": self.target_numbers,
            "classes": self.classes,
            "pixels": pixels,
        })
    }

    pub fn store_in(&self, model: &keras::Model) {
        if *self != Self::of(model).unwrap_or_default() {
            model.set_metadata(KEY, &self.to_json().to_string());
        }
    }
}

fn json_or_null(text: Option<&str>) -> Result<Value> {
    text.map_or(Ok(Value::Null), serde_json::from_str).context("the model's metadata is damaged")
}
