//! Ragged tensors in Keras. `tools/keras_ragged.py` writes the files, with what Keras computed from them.

use std::path::{Path, PathBuf};

use ferroflow::keras::layers::*;
use ferroflow::keras::models::load_model;
use ferroflow::keras::{self, Fit, Model, OnBatch, Predict};
use ferroflow::{self as tf, DType, IntoTensors, Module, RaggedTensor, Result, Tensor, Tensors, np, s};

use crate::support::{assert_close, assert_invalid, assert_same, for_read_back, numbers};

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/ragged").join(name)
}

#[track_caller]
fn assert_near(what: &str, actual: &[f64], expected: &[f64]) {
    let is_near = |(a, b): (&f64, &f64)| (a - b).abs() <= 2e-5 * (1.0 + b.abs()) || a.is_nan() && b.is_nan();
    let are_near = actual.len() == expected.len() && actual.iter().zip(expected).all(is_near);
    assert!(are_near, "{what}: {actual:?} is not {expected:?}");
}

/// Compares values, splits, and which values are ragged.
#[track_caller]
fn assert_alike(what: &str, actual: &Tensors, expected: &[Tensors]) {
    assert_eq!(actual.values().len(), expected.len(), "{what}");
    for (index, (actual, expected)) in actual.values().iter().zip(expected).enumerate() {
        let specs = |value: &Tensors| Vec::from_iter(value.iter().map(|part| part.spec().clone()));
        assert_eq!(specs(actual), specs(expected), "{what} {index}");
        for (actual, expected) in actual.iter().zip(expected) {
            assert_near(&format!("{what} {index}"), &numbers(actual), &numbers(expected));
        }
    }
}

fn check(model: &Model, file: &str) -> Result<()> {
    let arrays = np::load_npz(fixture("expected.npz"))?;
    let array = |key: &str| arrays.get(&format!("{file}/{key}")).and_then(tf::constant);
    let value = |key: &str| {
        let parts: Vec<Tensor> = (0..).map_while(|part| array(&format!("{key}/{part}")).ok()).collect();
        Tensors::from(parts).unpack::<RaggedTensor>().into_iter().flat_map(IntoTensors::into_tensors).next()
    };
    let numbered = |prefix: &str| Vec::from_iter((0..).map_while(|index| value(&format!("{prefix}{index}"))));
    let x: Tensors = numbered("x").into_iter().collect();
    assert_alike("called", &model.apply(&x)?, &numbered("output_"));
    assert_alike("predicted", &model.predict(&x, ())?, &numbered("output_"));
    let Some(y) = value("y") else { return Ok(()) };
    for step in 0..3 {
        let options = OnBatch::new().sample_weight(value("w").unwrap_or_default());
        for (name, figure) in model.train_on_batch(&x, &y, options)?.iter() {
            assert_near(name, &[figure], &numbers(array(name))[step..=step]);
        }
    }
    assert_alike("trained", &model.predict(&x, Predict::new().batch_size(3))?, &numbered("trained output_"));
    Ok(())
}

/// Declares tests that check each file's model, and then the same model once it has been saved here.
macro_rules! files {
    ($($name:ident: $($file:literal)*;)*) => {$(
        #[test]
        fn $name() -> Result<()> {
            for file in [$($file),*] {
                let folder = tempfile::tempdir()?;
                let (model, copy) = (load_model(fixture(file), ())?, folder.path().join("copy.keras"));
                model.save(&copy)?;
                check(&model, file)?;
                check(&load_model(copy, ())?, file)?;
            }
            Ok(())
        }
    )*};
}

files! {
    layers_work_on_each_step_or_pool_them: "steps_2.21.keras" "steps_3.16.keras";
    recurrent_layers_and_attention_skip_padding: "sequences_2.21.keras";
    tokens_are_looked_up_and_counted: "tokens_2.21.keras" "tokens_3.16.keras";
    texts_give_ragged_indices: "texts_2.21.keras" "texts_3.16.keras";
    operations_work_between_layers: "operations_2.21.keras" "operations_3.16.keras";
    a_ragged_mask_counts_in_a_mean: "masks_2.21.keras";
    two_axes_may_be_ragged: "documents_2.21.keras" "documents_3.16.keras" "documents_3.16.h5";
    a_text_classifier_trains: "classifier_2.21.keras" "classifier_3.16.keras";
    a_ragged_input_trains: "bag_2.21.keras" "bag_2.21.h5" "bag_3.16.keras";
    ragged_targets_train: "tagger_2.21.keras" "regression_2.21.keras";
}

fn ids() -> Result<RaggedTensor> {
    tf::ragged::constant([vec![1i64, 2, 3], vec![], vec![4], vec![2, 1], vec![3]])
}

fn ids_input() -> Input {
    Input::new([-1]).dtype(DType::Int64).ragged(true).name("ids")
}

fn tagger() -> Result<keras::Sequential> {
    keras::sequential![ids_input(), Embedding::new(5, 4), GRU::new(4).return_sequences(true), Dense::new(2)]
}

#[test]
fn batches_of_any_size_give_each_row_what_it_gets_alone() -> Result<()> {
    let (model, ids) = (tagger()?, ids()?);
    for batch_size in [1, 2, 5] {
        let tags: RaggedTensor = model.predict(&ids, Predict::new().batch_size(batch_size))?.unpack()?;
        assert_same(tags.row_splits(), ids.row_splits());
        assert_close(&model.predict_dataset(vec![(&ids).into_tensors()?], ())?[0], tags.flat_values());
        for row in [0, 2, 3, 4] {
            let alone = model.apply(tf::expand_dims(ids.get(s![row]), 0))?;
            assert_close(tags.get(s![row]), alone.single()?.slice(s![0]));
        }
    }
    Ok(())
}

#[test]
fn fit_shuffles_and_splits_ragged_samples() -> Result<()> {
    tf::random::set_seed(1);
    let (mut model, ids) = (tagger()?, ids()?);
    let parities = ids.with_flat_values(tf::math::floormod(ids.flat_values(), 2))?;
    let loss = keras::losses::SparseCategoricalCrossentropy::new().from_logits(true);
    model.compile(keras::optimizers::Adam::new().learning_rate(0.05), loss, ["accuracy"])?;
    model.fit(&ids, &parities, Fit::new().epochs(30).batch_size(2).validation_split(0.2).verbose(0))?;
    assert_eq!(model.evaluate(&ids, &parities, ())?.get("accuracy")?, 1.0);

    let batches = tf::data::Dataset::from_tensors((&ids, &parities))?;
    assert_eq!(model.evaluate_dataset(&batches, ())?.get("accuracy")?, 1.0);
    Ok(())
}

#[test]
fn targets_must_have_the_rows_of_their_output() -> Result<()> {
    let (mut model, ids) = (tagger()?, ids()?);
    model.compile("sgd", "sparse_categorical_crossentropy", ())?;
    let other_rows = RaggedTensor::from_row_lengths([0i64; 7], [1, 1, 1, 1, 3])?;
    assert_invalid(model.test_on_batch(&ids, &other_rows, ()), "rows of the same lengths");
    assert_invalid(model.test_on_batch(&ids, tf::zeros([5, 3], ()), ()), "must be ragged");
    assert_invalid(model.fit(&ids, ids.slice(s![..4])?, ()), "x has 5 samples, but y has shape (4, None)");
    Ok(())
}

#[test]
fn a_layer_that_would_see_padding_refuses() -> Result<()> {
    let steps = RaggedTensor::from_row_lengths(tf::ones([3, 2], ()), [2, 1])?;
    let input = Input::new([-1, 2]).ragged(true);
    for x in [steps.clone().into_tensors()?, Tensors::from(&input)] {
        let convolved = Conv1D::new(1, 1).name("conv").apply(&x);
        assert!(convolved.as_ref().is_err_and(|error| error.to_string().contains("in layer \"conv\"")));
        assert_invalid(convolved, "this Conv1D cannot take a ragged");
        assert_invalid(Flatten::new().apply(&x), "Flatten cannot take a ragged");
        assert_invalid(MultiHeadAttention::new(1, 2).apply((&x, &x)), "MultiHeadAttention cannot take a ragged");
        assert_invalid(UnitNormalization::new().axis(1).apply(&x), "cannot work along these axes");
    }
    assert_invalid(Model::new(&input, tf::reduce_mean(&input, 1)), "the plain op Mean cannot take a ragged");
    assert_invalid(Identity::new().apply(Input::new([0usize; 0]).ragged(true)), "needs an axis after the batch");

    let others = RaggedTensor::from_row_lengths(tf::ones([3, 2], ()), [1, 2])?;
    assert_invalid(Add::new().apply((&steps, &others)), "must have the same lengths");
    assert_invalid(Attention::new().apply((&steps, &steps, &others)), "must have the same rows");
    assert_invalid(Attention::new().apply((&steps, &steps, tf::ones([2, 2, 2], ())?)), "must both be ragged");
    let with_scores = keras::Call::new().return_attention_scores(true);
    assert_invalid(Attention::new().apply_with((&steps, &steps), with_scores), "needs dense values");
    assert_invalid(Add::new().apply((&steps, tf::ones([2, 2, 2], ())?)), "does not fit a ragged one");
    assert_invalid(
        TextVectorization::new().ragged(true).output_mode("count").apply(tf::constant(["a"])),
        "ragged needs",
    );
    Ok(())
}

/// Keeps the first two steps of each sample, and projects them.
#[derive(Module)]
struct Head {
    projection: Shared<Dense>,
}

impl Layer for Head {
    fn call(&self, inputs: &Tensors, context: &CallContext) -> Result<Tensors> {
        let steps: RaggedTensor = inputs.clone().unpack()?;
        self.projection.call(steps.slice(s![.., ..2])?, context)
    }
}

#[test]
fn a_user_s_layer_takes_and_gives_ragged_tensors() -> Result<()> {
    let head = Head { projection: Dense::new(1).kernel_initializer("ones").shared() };
    let pad = Lambda::new(|x| x.clone().unpack::<RaggedTensor>()?.to_tensor(()));
    let model = keras::sequential![Input::new([-1, 2]).ragged(true), head, pad]?;
    let steps = RaggedTensor::from_row_lengths([[1f32, 2.], [3., 4.], [5., 6.], [7., 8.]], [3, 1])?;
    assert_close(model.predict(&steps, ()), [[[3f32], [7.]], [[15.], [0.]]]);
    Ok(())
}

#[test]
fn time_distributed_hands_on_the_inner_ragged_axis() -> Result<()> {
    let words = RaggedTensor::from_row_lengths([[1f32], [3.], [5.], [8.]], [2, 1, 1])?;
    let documents = RaggedTensor::from_row_lengths(words, [2, 1])?;
    let of_sentences = TimeDistributed::new(GlobalAveragePooling1D::new());
    let model = keras::sequential![Input::new([-1, -1, 1]).ragged(true), of_sentences, GlobalAveragePooling1D::new()]?;
    assert_close(model.predict(&documents, Predict::new().batch_size(1)), [[3.5f32], [8.]]);
    Ok(())
}

#[test]
fn masked_steps_of_a_ragged_sequence_are_skipped() -> Result<()> {
    let embedding = Embedding::new(5, 2).mask_zero(true);
    let model = keras::sequential![ids_input(), embedding, TimeDistributed::new(Dense::new(2)), LSTM::new(2)]?;
    let outputs = model.predict(tf::ragged::constant([vec![0i64, 3, 0, 1], vec![3, 1]])?, ())?;
    assert_close(outputs[0].slice(s![0]), outputs[0].slice(s![1]));
    Ok(())
}

#[test]
fn joined_rows_keep_their_masks_and_a_dense_input_joins_each_step() -> Result<()> {
    let embedding = Embedding::new(5, 2).mask_zero(true).shared();
    let embed = |ids: [Vec<i64>; 2]| embedding.apply(tf::ragged::constant(ids)?);
    let (first, second) = (embed([vec![3, 0], vec![3]])?, embed([vec![0, 1], vec![1]])?);
    let outputs = LSTM::new(2).apply(Concatenate::new().axis(1).apply((first, second))?)?;
    assert_close(outputs[0].slice(s![0]), outputs[0].slice(s![1]));

    let steps = RaggedTensor::from_row_lengths([[1f32], [2.], [3.]], [2, 1])?;
    let joined: RaggedTensor = Concatenate::new().apply((&steps, tf::constant([[7f32], [8.]])?))?.unpack()?;
    assert_close(joined.flat_values(), [[1f32, 7.], [2., 7.], [3., 8.]]);
    Ok(())
}

#[test]
fn the_steps_of_a_row_can_share_their_dropout() -> Result<()> {
    let steps = RaggedTensor::from_row_lengths(tf::ones([3, 40], ()), [2, 1])?;
    let dropped =
        Dropout::new(0.5).noise_shape([-1, 1, -1]).seed(1).apply_with(&steps, keras::Call::new().training(true))?;
    let values = dropped.unpack::<RaggedTensor>()?.flat_values().clone();
    assert_same(values.slice(s![0]), values.slice(s![1]));
    assert_ne!(numbers(values.slice(s![0])), numbers(values.slice(s![2])));
    Ok(())
}

#[test]
fn a_batch_of_empty_rows_has_no_loss() -> Result<()> {
    let mut model = tagger()?;
    model.compile("sgd", "mse", ())?;
    let (x, y) = (RaggedTensor::from_row_lengths(tf::zeros([0], DType::Int64), [0])?, tf::zeros([0, 2], ())?);
    let logs = model.train_on_batch(x, RaggedTensor::from_row_lengths(y, [0])?, ())?;
    assert_eq!(Vec::from_iter(logs.iter().map(|(_, figure)| figure)), [0.]);
    Ok(())
}

#[test]
fn an_activity_penalty_counts_real_steps_for_each_sample() -> Result<()> {
    let dense = Dense::new(1).kernel_initializer("ones").bias_initializer("ones");
    let dense = dense.activity_regularizer(keras::regularizers::L1L2::new().l1(1.0));
    dense.apply(RaggedTensor::from_row_lengths([[1f32], [2.], [3.]], [3, 0])?)?;
    assert_close(&dense.losses()?[0], (2f32 + 3. + 4.) / 2.);
    Ok(())
}

#[test]
fn layers_adapt_to_ragged_batches() -> Result<()> {
    let lookup = StringLookup::new().shared();
    lookup.adapt_dataset(vec![tf::ragged::constant([vec!["a", "b", "b"], vec!["b"]])?.into_tensors()?])?;
    assert_eq!(lookup.get_vocabulary()?, ["[UNK]", "b", "a"]);

    let (normalize, steps) = (Normalization::new().shared(), RaggedTensor::from_row_lengths([[1f32], [5.]], [2, 0])?);
    normalize.adapt_dataset(vec![steps.clone().into_tensors()?])?;
    assert_close(normalize.apply(&steps)?.unpack::<RaggedTensor>()?.flat_values(), [[-1f32], [1.]]);
    Ok(())
}

#[test]
fn a_stack_without_an_input_remembers_that_its_data_was_ragged() -> Result<()> {
    let model = keras::sequential![Embedding::new(5, 2), GlobalMaxPooling1D::new()]?;
    model.apply(ids()?)?;
    assert!(model.to_json()?.replace(' ', "").contains("\"ragged\":true"));
    Ok(())
}

#[test]
fn an_export_takes_and_gives_values_and_splits() -> Result<()> {
    let (model, ids) = (tagger()?, ids()?);
    let tags: RaggedTensor = model.predict(&ids, ())?.unpack()?;
    let inputs = Tensors::named([("ids_0", ids.flat_values()), ("ids_1", ids.row_splits())])?;
    let outputs = Tensors::named([("output_0", tags.flat_values()), ("output_1", tags.row_splits())])?;
    let folder = for_read_back("ragged_keras.saved_model", &inputs, &outputs)?;
    model.export(&folder)?;
    let served = tf::saved_model::load(&folder, ())?.signature("serving_default")?.call(inputs)?;
    assert_close(served.field("output_0"), tags.flat_values());
    assert_same(served.field("output_1"), tags.row_splits());
    Ok(())
}
