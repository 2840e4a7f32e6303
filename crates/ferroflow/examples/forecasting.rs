//! A GRU forecasts a noisy hourly series six hours ahead, from windows of the last day.

use std::f64::consts::TAU;

use ferroflow::keras::utils::{Timeseries, timeseries_dataset_from_array};
use ferroflow::keras::{self, callbacks::EarlyStopping, layers::*};
use ferroflow::{self as tf, s};

const WINDOW: usize = 24;
const AHEAD: usize = 6;

fn main() -> tf::Result<()> {
    keras::utils::set_random_seed(0);
    let hours = tf::expand_dims(tf::cast(tf::range(1500), tf::float32), -1)?;
    let cycles = tf::math::sin(&hours * (TAU / 24.0))? + 0.5 * tf::math::sin(&hours * (TAU / 168.0))?;
    let series = (cycles + 0.1 * tf::random::normal([1500, 1], ())?).eval()?;

    let targets = series.slice(s![WINDOW + AHEAD - 1..])?;
    let windows = |options| timeseries_dataset_from_array(&series, &targets, WINDOW, options);
    let past = windows(Timeseries::new().end_index(1200).batch_size(32).shuffle(true))?;
    let future = windows(Timeseries::new().start_index(1200))?;

    let mut model = keras::sequential![keras::Input::new([WINDOW, 1]), GRU::new(16), Dense::new(1)]?;
    model.compile(keras::optimizers::Adam::new().learning_rate(0.01), "mae", ())?;
    let stopping = EarlyStopping::new().patience(2).restore_best_weights(true);
    model.fit_dataset(past, keras::Fit::new().epochs(10).validation_dataset(&future).callback(stopping))?;

    let error = model.evaluate_dataset(&future, ())?.get("loss")?;
    let unchanged = tf::reduce_mean(tf::abs(series.slice(s![AHEAD..])? - series.slice(s![..-(AHEAD as i64)])?), ())?;
    println!("mean error: {error:.3}; assuming no change gives {:.3}", unchanged.item::<f32>()?);
    Ok(())
}
