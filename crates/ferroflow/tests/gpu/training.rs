//! Keras on a GPU.

use ferroflow::keras::{self, Sequential, layers::*};

use crate::support::*;

pub fn classifier() -> Result<Sequential> {
    keras::utils::set_random_seed(3);
    let input = keras::Input::new([6]).dtype(tf::int32);
    let (embedding, hidden) = (Embedding::new(20, 8).mask_zero(true), Dense::new(8).activation("relu"));
    let mut model = keras::sequential![
        input,
        embedding,
        LSTM::new(8),
        hidden,
        BatchNormalization::new(),
        Dropout::new(0.2),
        Dense::new(3)
    ]?;
    model.compile("adam", keras::losses::SparseCategoricalCrossentropy::new().from_logits(true), ["accuracy"])?;
    Ok(model)
}

pub fn samples(rng: &mut Rng, count: usize) -> (Tensor, Tensor) {
    (indices(rng, &[count, 6], 20), indices(rng, &[count], 3))
}

pub fn values_of(variables: &[Variable]) -> Result<Vec<Vec<f64>>> {
    on_cpu(|| variables.iter().map(|variable| tf::cast(variable, tf::float64)?.to_vec()).collect())
}

#[derive(Default)]
struct BatchLosses(Vec<f64>);

impl keras::callbacks::Callback for BatchLosses {
    fn on_train_batch_end(
        &mut self,
        step: usize,
        logs: &keras::Logs,
        _: &mut keras::callbacks::Training,
    ) -> Result<()> {
        // The steps between are left unread.
        self.0.extend((step % 5 == 4).then(|| logs.get("loss")).transpose()?);
        Ok(())
    }
}

#[test]
fn fit_gives_the_cpus_figures_and_weights_with_no_trip() -> Result<()> {
    check(1, |rng| {
        let (x, y) = samples(rng, 80);
        let train = || {
            let (model, mut losses) = (classifier()?, BatchLosses::default());
            let options = keras::Fit::new().epochs(2).batch_size(8).verbose(0).callback(&mut losses);
            let history = model.fit(&x, &y, options)?;
            let figures = [&losses.0[..], history.get("loss")?, history.get("accuracy")?].concat();
            Ok((model, tf::constant(figures)?))
        };
        let ((model, figures), (cpu_model, cpu_figures)) = (on_gpu(train)?, on_cpu(train)?);
        assert_agree("the figures", &figures, &cpu_figures, Tolerance::Each(1e-4));
        for (got, want) in model.weights().iter().zip(cpu_model.weights()) {
            assert_agree(got.name(), &got.read_value()?, &want.read_value()?, Tolerance::OfLargest(2e-3));
        }
        let (logs, profile) =
            tf::profiler::profile(|| on_gpu(|| model.train_on_batch(x.slice(s![..8]), y.slice(s![..8]), ())));
        assert!(logs?.get("loss")? > 0.0 && profile.trips().is_empty(), "{profile}");
        Ok(())
    })
}

#[test]
fn weights_on_the_gpu_are_saved_and_restored() -> Result<()> {
    check(1, |rng| {
        let ((x, y), folder) = (samples(rng, 8), tempfile::tempdir()?);
        on_gpu(|| {
            let (model, path) = (classifier()?, folder.path().join("model.keras"));
            model.train_on_batch(&x, &y, ())?;
            assert_eq!(model.weights()[0].read_value()?.device(), GPU);
            model.save(&path)?;
            let checkpoint = tf::train::Checkpoint::new().with("model", &model);
            let prefix = checkpoint.save(folder.path().join("checkpoint"))?;
            let saved = values_of(&model.weights())?;

            model.train_on_batch(&x, &y, ())?;
            assert_ne!(values_of(&model.weights())?, saved);
            checkpoint.restore(&prefix)?;
            assert_eq!(values_of(&model.weights())?, saved);
            let loaded = keras::models::load_model(&path, ())?;
            assert_eq!(values_of(&loaded.weights())?, saved);
            assert_agree("predictions", &loaded.predict(&x, ())?[0], &on_cpu(|| model.predict(&x, ()))?[0], SUMS);
            Ok(())
        })
    })
}
