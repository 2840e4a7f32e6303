//! Keras's lists of public names, from 3.16 and 2.21, against what is built in.

use std::collections::BTreeSet;

use ferroflow::Result;
use ferroflow::keras::activations::Activation;
use ferroflow::keras::optimizers::{Optimizer, schedules::Schedule};
use ferroflow::keras::{AnyLayer, Choice, Config, ConfigValue, losses::AnyLoss, metrics::AnyMetric};

use crate::records::{RECORDS, list};

/// The names that cannot be chosen by name, of each kind and with the reason.
const EXCEPTIONS: &[(&str, &str, &str)] = &[
    ("layer", "AbstractRNNCell Layer Wrapper", "it is a base class, for which there is the trait Layer"),
    ("layer", SECOND_NAMES, "it is a type alias, and Keras saves the layer under its first name"),
    ("layer", "InputSpec", "it is no layer"),
    ("layer", "InputLayer", "it is keras::Input, and loads as part of a model"),
    ("layer", "FlaxLayer JaxLayer TorchModuleWrapper", "it holds Python code"),
    ("layer", "DenseFeatures", "it needs Keras 2's feature columns, which FeatureSpace replaces"),
    ("layer", "ThresholdedReLU", "it loads from Keras 2's files as a ReLU with a threshold"),
    ("activation", "threshold", "it has no defaults, so it is only the function activations::threshold"),
    ("loss", "Loss", "it is a base class, for which there is the trait"),
    ("loss", "Reduction", "it is the type of an option"),
    ("metric", "Metric", "it is a base class, for which there is the trait"),
    ("metric", "Mean MeanTensor Sum", "it takes values and no targets, so it is a type that cannot be compiled in"),
    ("metric", "MeanMetricWrapper", "it needs a function, and loads from files with one"),
    ("optimizer", "Optimizer", "it is a base class, for which there is the trait UpdateRule"),
    ("optimizer", "OptimizerMap", "it is the argument of a MultiOptimizer"),
    ("schedule", "LearningRateSchedule", "it is a base class, for which there is the trait Schedule"),
];

const SECOND_NAMES: &str = "AvgPool1D AvgPool2D AvgPool3D Convolution1D Convolution1DTranspose Convolution2D \
    Convolution2DTranspose Convolution3D Convolution3DTranspose GlobalAvgPool1D GlobalAvgPool2D GlobalAvgPool3D \
    GlobalMaxPool1D GlobalMaxPool2D GlobalMaxPool3D MaxPool1D MaxPool2D MaxPool3D SeparableConvolution1D \
    SeparableConvolution2D";

/// A class that is built in may still fail for lack of its arguments.
fn is_known<T>(made: Result<T>) -> bool {
    made.err().is_none_or(|error| !error.message().contains("unknown "))
}

fn is_built_in(kind: &str, name: &str) -> bool {
    let is_loss = || is_known(AnyLoss::from(name).check());
    match kind {
        "layer" => is_known(AnyLayer::from_config(name, &Config::new())),
        "activation" => is_known(Activation::from(name).check()),
        "loss" => is_loss(),
        // A loss's function is a metric by way of MeanMetricWrapper.
        "metric" => is_known(AnyMetric::from(name).check()) || name.starts_with(char::is_lowercase) && is_loss(),
        "optimizer" => is_known(<Optimizer>::from_json(&name.into())),
        _ => is_known(Choice::<dyn Schedule>::from(name).check()),
    }
}

#[test]
fn all_of_keras_is_there_but_for_the_exceptions() {
    let mut absent = BTreeSet::new();
    for (kind, names) in RECORDS["names"].as_object().unwrap() {
        let names = list(names).iter().map(|name| name.as_str().unwrap());
        absent.extend(names.filter(|name| !is_built_in(kind, name)).map(|name| (kind.as_str(), name)));
    }
    let excepted = EXCEPTIONS.iter().flat_map(|&(kind, names, _)| names.split(' ').map(move |name| (kind, name)));
    let unexplained = Vec::from_iter(absent.symmetric_difference(&excepted.collect()).copied());
    assert!(unexplained.is_empty(), "{unexplained:?}");
}
