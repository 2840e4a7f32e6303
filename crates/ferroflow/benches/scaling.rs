//! What ten times the rows, steps or graph nodes cost in time and in peak memory, with planning included.

use std::error::Error;
use std::process::Command;
use std::time::Instant;

use ferroflow::keras::{self, layers::*};
use ferroflow::{self as tf, Result, Tensor};

/// The most that ten times the work may multiply the time by.
const LIMIT: f64 = 12.;
const TURNS: usize = 3;

type Workload = fn(usize) -> Result<()>;

fn fit(mut model: keras::Sequential, x: Tensor) -> Result<()> {
    model.compile("adam", "mse", ())?;
    model.fit(&x, tf::ones([x.shape().dim(0)?, 64], ()), keras::Fit::new().verbose(0)).map(drop)
}

fn rows(scale: usize) -> Result<()> {
    fit(
        keras::sequential![Dense::new(256).activation("relu"), Dense::new(64)]?,
        tf::random::normal([20_000 * scale, 200], ())?,
    )
}

fn lstm_steps(scale: usize) -> Result<()> {
    fit(keras::sequential![LSTM::new(64)]?, tf::random::normal([640, 100 * scale, 16], ())?)
}

fn gru_steps(scale: usize) -> Result<()> {
    fit(keras::sequential![GRU::new(64)]?, tf::random::normal([320, 300 * scale, 16], ())?)
}

fn masked_steps(scale: usize) -> Result<()> {
    let both_ways = Bidirectional::new(GRU::new(32).recurrent_dropout(0.1).return_sequences(true));
    let model = keras::sequential![Masking::new(), both_ways, LSTM::new(64).go_backwards(true)]?;
    let padding = tf::constant([[0, 0], [0, 25 * scale], [0, 0]])?;
    fit(model, tf::pad(tf::random::normal([640, 75 * scale, 16], ()), padding, ())?)
}

fn nodes(scale: usize) -> Result<()> {
    let matrix = tf::eye(4, ())?;
    let deep = tf::function(|x: Tensor| (0..5000 * scale).try_fold(x, |x, _| tf::tanh(x.matmul(&matrix)? * 0.5 + x)));
    deep.call(tf::ones([4, 4], ())).map(drop)
}

/// Linux's record of this process's peak, in kB.
fn peak_memory() -> Option<f64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next()?.parse().ok())
}

fn main() -> Result<(), Box<dyn Error>> {
    let workloads: [(&str, Workload); _] = [
        ("rows", rows),
        ("LSTM steps", lstm_steps),
        ("GRU steps", gru_steps),
        ("masked steps", masked_steps),
        ("graph nodes", nodes),
    ];
    if let [_, index, scale] = &std::env::args().collect::<Vec<_>>()[..] {
        let start = Instant::now();
        workloads[index.parse::<usize>()?].1(scale.parse()?)?;
        println!("[{}, {}]", start.elapsed().as_secs_f64(), peak_memory().unwrap_or(0.));
        return Ok(());
    }
    let mut over_limit: Vec<&str> = Vec::new();
    for (index, (name, _)) in workloads.iter().enumerate() {
        // Each size runs in a process of its own, for its own peak.
        let run = |scale: &str| -> Result<[f64; 2], Box<dyn Error>> {
            Ok(serde_json::from_slice(
                &Command::new(std::env::current_exe()?).args([&index.to_string(), scale]).output()?.stdout,
            )?)
        };
        // The fastest of a few turns is the one that the machine disturbed least.
        let turns = (0..TURNS).map(|_| Ok([run("1")?, run("10")?])).collect::<Result<Vec<_>, Box<dyn Error>>>()?;
        let fastest = |size: usize| turns.iter().map(|turn| turn[size]).min_by(|a, b| a[0].total_cmp(&b[0]));
        let (small, large) = fastest(0).zip(fastest(1)).ok_or("nothing ran")?;
        println!(
            "10 times the {name}: {:.1} times the time, {:.1} times the memory",
            large[0] / small[0],
            large[1] / small[1]
        );
        over_limit.extend((large[0] > LIMIT * small[0]).then_some(*name));
    }
    if over_limit.is_empty() { Ok(()) } else { Err(format!("over {LIMIT} times the time: {over_limit:?}").into()) }
}
