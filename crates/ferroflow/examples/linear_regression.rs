//! Fits a line by gradient descent, with a tape and no Keras.

use ferroflow as tf;

fn main() -> tf::Result<()> {
    tf::random::set_seed(0);
    let x = tf::random::normal([1000], ())?;
    let y = (3 * &x + 2 + tf::random::normal([1000], tf::random::Normal::new().stddev(0.1))).eval()?;

    let (w, b) = (tf::Variable::new(0f32)?, tf::Variable::new(0f32)?);
    for step in 0..=100 {
        let tape = tf::GradientTape::new();
        let loss = tf::reduce_mean(tf::square(&w * &x + &b - &y), ())?;
        let [dw, db] = tape.gradient(&loss, [&w, &b])?;
        w.assign_sub(0.1 * dw)?;
        b.assign_sub(0.1 * db)?;
        if step % 20 == 0 {
            println!("step {step:3}: loss {:.4}", loss.item::<f32>()?);
        }
    }
    println!("y = {:.2} x + {:.2}", w.item::<f32>()?, b.item::<f32>()?);
    Ok(())
}
