//! Files of several versions of Keras compute and train as they did there. `tools/keras_versions.py` writes them.

use std::path::{Path, PathBuf};

use ferroflow::keras::Model;
use ferroflow::keras::models::load_model;
use ferroflow::{self as tf, Result, Tensor, Tensors, np};

use crate::support::numbers;

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/versions").join(name)
}

#[track_caller]
fn assert_near(what: &str, actual: &[f64], expected: &[f64]) {
    let is_near = |(a, b): (&f64, &f64)| (a - b).abs() <= 2e-4 * (1.0 + b.abs());
    assert!(
        actual.len() == expected.len() && actual.iter().zip(expected).all(is_near),
        "{what}: {actual:?} is not {expected:?}"
    );
}

fn check(model: &Model, file: &str) -> Result<()> {
    let arrays = np::load_npz(fixture("expected.npz"))?;
    let recorded = |key: &str| arrays.get(&format!("{file}/{key}")).and_then(tf::constant);
    let numbered =
        |prefix: &str| -> Vec<Tensor> { (0..).map_while(|index| recorded(&format!("{prefix}{index}")).ok()).collect() };
    let x = Tensors::from(numbered("x"));
    let check_outputs = |prefix: &str| {
        let (outputs, expected) = (model.predict(&x, ())?, numbered(prefix));
        assert_eq!(outputs.len(), expected.len());
        for (output, expected) in outputs.iter().zip(&expected) {
            assert_eq!(output.spec(), expected.spec());
            assert_near(prefix, &numbers(output), &numbers(expected));
        }
        Result::<_>::Ok(())
    };
    check_outputs("output_")?;
    let Ok(y) = recorded("y") else { return Ok(()) };
    for step in 0..3 {
        for (name, value) in model.train_on_batch(&x, &y, ())?.iter() {
            assert_near(name, &[value], &numbers(recorded(name))[step..=step]);
        }
    }
    check_outputs("trained output_")
}

/// Checks the model, and then the same model once it has been saved here.
fn check_file(file: &str) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let (model, copy) = (load_model(fixture(file), ())?, folder.path().join("copy.keras"));
    model.save(&copy)?;
    check(&model, file)?;
    check(&load_model(copy, ())?, file)
}

#[test]
fn keras_2_s_ops_keep_tensorflow_s_meaning() -> Result<()> {
    // Keras 3 has no operation for this model's `where`, so it cannot be saved again.
    let file = "integer_ops_2.21.h5";
    check(&load_model(fixture(file), ())?, file)
}

#[test]
fn a_virtual_batch_size_must_divide_the_batch() -> Result<()> {
    let model = load_model(fixture("virtual_batches_2.21.keras"), ())?;
    let odd = tf::ones([3, 3, 2], ())?;
    model.predict(&odd, ())?;
    crate::support::assert_invalid(
        model.apply_with(odd, tf::keras::Call::new().training(true)),
        "cannot be reshaped to [2, -1, 3, 2]",
    );
    Ok(())
}

macro_rules! files {
    ($($test:ident: $($file:literal)+;)*) => {$(
        #[test]
        fn $test() -> Result<()> {
            [$($file),+].into_iter().try_for_each(check_file)
        }
    )*};
}

files! {
    float_layers_take_integers: "integers_2.21.keras" "integers_3.16.keras";
    an_encoding_is_averaged_in_floats: "pooled_encoding_2.21.keras" "pooled_encoding_3.16.keras";
    keras_2_s_encodings_are_floats: "normalized_encoding_2.21.keras";
    unnamed_ops_follow_their_version: "integer_mean_3.10.keras";
    merging_layers_promote_dtypes: "joined_encoding_2.21.keras" "joined_encoding_3.16.keras" "flags_multiply_3.16.keras";
    keras_3_s_ops_widen_integers: "integer_ops_3.16.keras";

    group_norm_ignores_masks: "masked_group_norm_3.16.keras";
    rescaling_passes_masks_by_version: "masked_rescaling_2.21.keras" "masked_rescaling_3.16.keras";
    softmax_broadcasts_its_mask: "masked_softmax_2.21.keras" "masked_softmax_3.16.keras";
    a_masked_infinity_does_not_spread: "masked_infinity_3.16.keras";
    attention_to_nothing_goes_by_version: "all_masked_attention_2.21.keras" "all_masked_attention_3.16.keras";
    masks_merge_by_version: "merged_masks_2.21.keras" "merged_masks_3.3.keras" "merged_masks_3.16.keras";
    time_distributed_passes_the_masks_of_its_layer: "masked_sentences_2.21.keras";
    recurrent_layers_pass_masks_by_version: "stacked_recurrence_2.21.keras" "stacked_recurrence_3.16.keras";

    an_axis_of_none_is_all_axes: "no_axis_3.16.keras" "no_cosine_axis_3.16.keras" "no_constraint_axis_3.16.keras";
    a_reduction_of_none_is_no_reduction: "no_reduction_3.16.keras";

    tiny_vectors_are_normalised_by_version: "tiny_unit_norm_2.21.keras" "tiny_unit_norm_3.16.keras";
    a_random_crop_resizes_outside_of_training: "random_crop_2.21.keras" "random_crop_3.3.keras";
    a_recorded_default_does_not_augment_predictions: "augmented_3.10.keras";
    a_newline_is_a_character: "newline_character_3.16.keras";
    a_call_s_own_training_counts_by_version: "fine_tuned_2.21.keras" "fine_tuned_3.10.keras" "fine_tuned_3.16.keras";
    keras_2_keeps_the_unbiased_variance_of_images: "image_batch_norm_2.21.keras";
    batch_norm_over_steps_goes_by_version: "batch_norm_by_step_2.21.keras" "batch_norm_by_step_3.16.keras";
    frozen_weights_are_penalised_by_version: "frozen_penalty_2.21.keras" "frozen_penalty_3.16.keras";
    activity_is_penalised_by_version: "activity_penalty_3.10.keras" "activity_penalty_3.16.keras";

    keras_2_s_boundaries_come_from_a_summary: "adapted_bins_2.21.keras" "adapted_bins_2.21.h5" "nested_bins_2.21.h5";
    a_summary_decides_the_number_of_bins: "unplanned_bins_2.21.keras" "unplanned_bins_2.21.h5";
    virtual_batches_have_their_own_statistics: "virtual_batches_2.21.keras";
    a_cap_on_attention_does_nothing_as_on_tensorflow: "capped_attention_3.16.keras";
    keras_2_s_conv_lstm_takes_any_size: "conv_lstm_of_any_size_2.21.keras";

    grouped_attention_and_rms_norm_train: "decoder_block_3.10.keras" "decoder_block_3.16.keras" "gated_attention_3.16.keras";

    logits_are_found_behind_either_activation: "sigmoid_logits_3.16.keras" "softmax_logits_3.16.keras";
    losses_serve_as_metrics: "losses_as_metrics_2.21.keras" "losses_as_metrics_3.16.keras";
    keras_2_adjusts_r2_by_the_count_of_values: "adjusted_r2_2.21.keras";
    a_vector_of_targets_fits_a_column: "dice_of_a_vector_3.16.keras";

    legacy_rmsprop_adds_epsilon_to_the_root: "tiny_gradients_2.21.h5";
    keras_2_sums_repeated_rows_first: "repeated_rows_2.21.keras";
    an_optimizer_given_by_name_resumes: "named_optimizer_2.21.keras" "named_optimizer_3.3.keras";
    nadam_resumes_by_version: "legacy_nadam_2.21.h5" "nadam_3.6.keras";
    the_state_inside_loss_scaling_resumes: "loss_scaling_3.16.keras";
}
