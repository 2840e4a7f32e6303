//! Finding everything in a config that nothing here stands for, before any of it is made.

use std::path::Path;

use rustc_hash::FxHashSet;
use serde_json::Value;

use super::json::items;
use crate::Layer;
use crate::activations::AnyActivation;
use crate::config::{Family, describe, is_known, registered_class, unwrapped};
use crate::constraints::Constraint;
use crate::initializers::Initializer;
use crate::layers::Lambda;
use crate::losses::Loss;
use crate::metrics::{self, Metric};
use crate::models::operations;
use crate::optimizers::UpdateRule;
use crate::optimizers::schedules::Schedule;
use crate::prelude::*;
use crate::regularizers::Regularizer;

/// The options that hold a layer, or a list of layers.
const LAYER_OPTIONS: [&str; 5] = ["layers", "layer", "backward_layer", "cell", "cells"];

const LAMBDA: &str = "Lambda layer";
const OPERATION: &str = "operation";

/// A class, function or operation of a file that is neither built in nor registered.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct MissingObject {
    /// Such as `layer`, `Lambda layer`, `activation`, `operation` or `loss`.
    pub kind: &'static str,
    /// The name of the class or function, and for a `Lambda` that of the layer.
    pub name: String,
    /// Whether the model loads and predicts without it.
    pub is_for_training: bool,
}

/// What a file lacks, in the order of the file.
#[derive(Default)]
pub(super) struct Missing {
    objects: Vec<MissingObject>,
    seen: FxHashSet<MissingObject>,
    is_in_compile_settings: bool,
}

impl Missing {
    pub(super) fn in_model(model: &Value) -> Self {
        let mut missing = Self::default();
        missing.layer(model);
        missing
    }

    /// Adds what the compile settings lack.
    pub(super) fn with_settings(mut self, settings: &Value) -> Self {
        self.is_in_compile_settings = true;
        self.optimizer(&settings["optimizer"]);
        objectives(&settings["loss"]).into_iter().for_each(|loss| self.object::<dyn Loss>(loss));
        for key in ["metrics", "weighted_metrics"] {
            objectives(&settings[key]).into_iter().for_each(|metric| self.metric(metric));
        }
        self
    }

    pub(super) fn is_empty(&self) -> bool {
        self.objects.is_empty()
    }

    pub(super) fn into_objects(self) -> Vec<MissingObject> {
        self.objects
    }

    fn add(&mut self, kind: &'static str, name: &str) {
        let object = MissingObject { kind, name: name.to_owned(), is_for_training: self.is_in_compile_settings };
        if self.seen.insert(object.clone()) {
            self.objects.push(object);
        }
    }

    /// What is no object at all is left for the reader to refuse.
    fn object<T: Family + ?Sized>(&mut self, saved: &Value) {
        if let Some(object) = describe(saved).ok().filter(|object| !is_known::<T>(object)) {
            self.add(T::KIND, object.class);
        }
    }

    fn layer(&mut self, entry: &Value) {
        let (Some(class), options) = (entry["class_name"].as_str(), &entry["config"]) else { return };
        // Describing a model with its options would copy all its layers.
        let mut bare = serde_json::json!({"class_name": class});
        for key in ["module", "registered_name"] {
            if let Some(value) = entry.get(key) {
                bare[key] = value.clone();
            }
        }
        let (Ok(layer), name) = (describe(&bare), options["name"].as_str()) else { return };
        let has_stand_in = Lambda::stand_in(layer.class, name, &Config::new()).is_some();
        if has_stand_in || registered_class::<dyn Layer>(layer.class).is_some() {
            return;
        }
        let is_structure = ["InputLayer", "Sequential"].contains(&class) || options.get("input_layers").is_some();
        if operations::is_operation(entry) {
            operations::unsupported(entry).into_iter().for_each(|operation| self.add(OPERATION, operation));
            return;
        } else if !is_structure && !is_known::<dyn Layer>(&layer) {
            self.add(<dyn Layer>::KIND, layer.class);
        } else if class == "Lambda" {
            self.add(LAMBDA, name.unwrap_or_default());
        } else {
            options.as_object().into_iter().flatten().for_each(|(key, value)| self.option(key, value));
        }
        for option in LAYER_OPTIONS.iter().filter_map(|key| options.get(key)) {
            items(option).iter().chain([option]).for_each(|inner| self.layer(inner));
        }
    }

    /// An option of a built-in layer, whose last word tells what it holds.
    fn option(&mut self, key: &str, value: &Value) {
        match key.rsplit('_').next() {
            // These are the kernels that `RandomFourierFeatures` approximates.
            Some("initializer") if value == "gaussian" || value == "laplacian" => {}
            Some("initializer") => self.object::<dyn Initializer>(value),
            Some("regularizer") => self.object::<dyn Regularizer>(value),
            Some("constraint") => self.object::<dyn Constraint>(value),
            Some("activation") if value["config"].is_object() => self.layer(value),
            Some("activation") => {
                let unknown = describe(value).ok().filter(|_| !AnyActivation::is_known(value));
                unknown.into_iter().for_each(|function| self.add("activation", function.class));
            }
            _ => {}
        }
    }

    fn optimizer(&mut self, saved: &Value) {
        if saved.is_null() {
            return;
        }
        self.object::<dyn UpdateRule>(saved);
        let options = &saved["config"];
        self.object::<dyn Schedule>(&options["learning_rate"]);
        let map = &options["optimizer_map"]["config"];
        let mapped = map["optimizer_map"].as_object().into_iter().flat_map(|patterns| patterns.values());
        mapped.chain([&map["default_optimizer"], &options["inner_optimizer"]]).for_each(|inner| self.optimizer(inner));
    }

    fn metric(&mut self, saved: &Value) {
        if metrics::from_saved(saved).is_ok() {
            return;
        }
        let wrapped = saved["config"].get("fn").filter(|_| saved["class_name"] == "MeanMetricWrapper");
        let Ok(metric) = describe(wrapped.unwrap_or(saved)) else { return };
        // A known class has failed on an option, which the reader names.
        let is_known_class = is_known::<dyn Metric>(&metric) || is_known::<dyn Loss>(&metric);
        if !is_known_class || metric.is_function || wrapped.is_some_and(Value::is_string) {
            self.add(<dyn Metric>::KIND, metric.class);
        }
    }

    fn names(&self, is_wanted: impl Fn(&MissingObject) -> bool) -> Vec<&str> {
        self.objects.iter().filter(|object| is_wanted(object)).map(|object| object.name.as_str()).collect()
    }

    /// Such as `unknown layer "Gate", "Pooler"; unknown activation "snake"`.
    fn listed(&self, is_for_training: bool) -> String {
        let mut kinds = Vec::new();
        for object in self.objects.iter().filter(|object| object.is_for_training == is_for_training) {
            if !kinds.contains(&object.kind) {
                kinds.push(object.kind);
            }
        }
        let of_kind = |kind: &str| {
            let names = Vec::from_iter(self.names(|object| object.kind == kind).iter().map(|name| format!("{name:?}")));
            let adjective = if kind == OPERATION { "unsupported" } else { "unknown" };
            format!("{adjective} {kind} {}", names.join(", "))
        };
        Vec::from_iter(kinds.into_iter().map(of_kind)).join("; ")
    }

    /// The Python that writes a SavedModel from the file, which opens without any of this.
    fn export_line(&self, file: &Path, is_of_keras_2: bool) -> String {
        let mut arguments = vec![Value::from(file.to_string_lossy()).to_string(), "compile=False".to_owned()];
        let classes = self.names(|object| !object.is_for_training && ![LAMBDA, OPERATION].contains(&object.kind));
        if !classes.is_empty() {
            // The line is for pasting, so nothing from the file may be more than a name in it.
            let identifier = |name: &str| name.replace(|letter: char| !letter.is_alphanumeric(), "_");
            let entries = classes.into_iter().map(identifier).map(|name| format!("\"{name}\": {name}"));
            arguments.push(format!("custom_objects={{{}}}", Vec::from_iter(entries).join(", ")));
        }
        if self.objects.iter().any(|object| object.kind == LAMBDA) {
            arguments.push("safe_mode=False".to_owned());
        }
        let package = if is_of_keras_2 { "tf_keras" } else { "keras" };
        format!("{package}.models.load_model({}).export(\"exported\")", arguments.join(", "))
    }

    /// Why the model cannot be made, and the ways out. `file` is where its config came from.
    pub(super) fn refusal(&self, file: Option<&Path>, is_of_keras_2: bool) -> tf::Error {
        let mut message = self.listed(false);
        let for_training = self.listed(true);
        if !for_training.is_empty() {
            message += &format!("; and for training alone, {for_training}");
        }
        let needs_code = self.objects.iter().any(|object| !object.is_for_training && object.kind != OPERATION);
        if needs_code {
            message += ". Python code is never run; keras::saving::CustomObjects takes Rust in its place";
        }
        message += &match file {
            Some(folder) if folder.join("saved_model.pb").is_file() => {
                ". tf::saved_model::load opens the folder as it is, for predictions".to_owned()
            }
            _ => {
                let line =
                    file.map_or("model.export(\"exported\")".into(), |file| self.export_line(file, is_of_keras_2));
                format!(
                    ". If you trust the model, this line of Python writes a SavedModel that opens here:\n    {line}"
                )
            }
        };
        if needs_code { error!(InvalidArgument, "{message}") } else { error!(Unimplemented, "{message}") }
    }

    /// Fails if the compile settings lack anything.
    pub(super) fn check_settings(&self) -> Result<()> {
        ensure!(
            self.is_empty(),
            "{}; keras::saving::CustomObjects takes Rust in place of Python code",
            self.listed(true)
        );
        Ok(())
    }
}

/// The losses or metrics in a value, which may hold them in lists and by the names of outputs.
fn objectives(value: &Value) -> Vec<&Value> {
    match unwrapped(value) {
        Value::Array(items) => items.iter().flat_map(objectives).collect(),
        Value::Object(fields) if !fields.contains_key("class_name") => fields.values().flat_map(objectives).collect(),
        Value::Null => Vec::new(),
        one => vec![one],
    }
}
