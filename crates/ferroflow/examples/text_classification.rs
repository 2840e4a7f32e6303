//! An LSTM learns from raw text whether a review is positive, which depends on where its "not" stands.

use ferroflow as tf;
use ferroflow::keras::{self, layers::*};

/// Every review of the form "the plot was not good and the cast was dull", labelled by what it says first.
fn reviews() -> (Vec<String>, Vec<f32>) {
    let mut opinions = Vec::new();
    for (word, is_praise) in [("good", true), ("superb", true), ("bad", false), ("dull", false)] {
        opinions
            .extend(["", "very ", "not "].map(|adverb| (format!("{adverb}{word}"), is_praise != (adverb == "not "))));
    }
    let mut reviews = Vec::new();
    for subject in ["plot", "film", "music", "ending", "script"] {
        for (first, is_positive) in &opinions {
            let text = |second| format!("The {subject} was {first}, and the cast was {second}.");
            reviews.extend(opinions.iter().map(|(second, _)| (text(second), f32::from(*is_positive))));
        }
    }
    reviews.into_iter().unzip()
}

fn main() -> tf::Result<()> {
    keras::utils::set_random_seed(0);
    let (texts, labels) = reviews();
    let texts = tf::constant(texts)?;
    let vectorize = TextVectorization::new().output_sequence_length(12).shared();
    vectorize.adapt(&texts)?;

    let mut model = keras::sequential![
        keras::Input::new(()).dtype(tf::string),
        vectorize,
        Embedding::new(32, 16).mask_zero(true),
        LSTM::new(32),
        Dense::new(1).activation("sigmoid"),
    ]?;
    model.compile(keras::optimizers::Adam::new().learning_rate(0.01), "binary_crossentropy", ["accuracy"])?;
    model.fit(texts, tf::constant(labels), keras::Fit::new().epochs(12).validation_split(0.2))?;

    let review = "The script was not dull, and the cast was bad.";
    println!("{review} Positive: {:.2}", model.predict(tf::constant([review]), ())?[0].item::<f32>()?);
    Ok(())
}
