//! The cost of eager ops on tiny tensors, as JSON. `benchmarks/eager.py` sets it beside TensorFlow's.

use std::hint::black_box;
use std::time::Instant;

use ferroflow as tf;

fn median_seconds(mut work: impl FnMut() -> tf::Result<()>) -> tf::Result<f64> {
    const CALLS: u32 = 2000;
    let mut rounds = Vec::new();
    for _ in 0..51 {
        let start = Instant::now();
        (0..CALLS).try_for_each(|_| work())?;
        rounds.push((start.elapsed() / CALLS).as_secs_f64());
    }
    rounds.sort_by(f64::total_cmp);
    Ok(rounds[rounds.len() / 2])
}

fn main() -> tf::Result<()> {
    let (x, y) = (tf::constant([1f32, 2., 3., 4.])?, tf::constant([5f32, 8., 11., 14.])?);
    let add = median_seconds(|| (black_box(&x) + &y).eval().map(drop))?;

    let (w, b) = (tf::Variable::new(0f32)?, tf::Variable::new(0f32)?);
    let step = median_seconds(|| {
        let tape = tf::GradientTape::new();
        let loss = tf::reduce_mean(tf::square(&w * &x + &b - &y), ())?;
        let [dw, db] = tape.gradient(&loss, [&w, &b])?;
        w.assign_sub(0.01 * dw)?;
        b.assign_sub(0.01 * db)
    })?;
    println!(r#"{{"add": {add:e}, "tape step": {step:e}}}"#);
    Ok(())
}
