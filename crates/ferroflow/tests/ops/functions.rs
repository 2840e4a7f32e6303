//! The functions that put the serving ops under Python's names, and the ops whose state no recorded call can hold.

use ferroflow::io::Feature;
use ferroflow::lookup::experimental::DenseHashTable;
use ferroflow::raw_ops::op;
use ferroflow::{self as tf, DType, RaggedTensor, Result, Tensor, nn};

fn assert_near(ours: &Tensor, expected: &[f32]) {
    crate::replay::compare(&tf::reshape(ours, [-1]).unwrap(), &tf::constant(expected).unwrap(), 1.0).unwrap();
}

#[test]
fn a_dense_table_keeps_vector_keys_through_its_buckets() -> Result<()> {
    let empty = || DenseHashTable::new(DType::Int32, DType::Float32, [0f32, -1.], [0, 0], [-1, -1]);
    let table = empty()?;
    table.insert([[1, 2], [2, 1], [0, 5]], [[1f32, 2.], [3., 4.], [5., 6.]])?;
    table.remove([[2, 1]])?;
    assert!(table.lookup([[0, 0]]).is_err() && table.insert([[-1, -1]], [[0f32, 0.]]).is_err());

    let (keys, values) = table.export()?;
    assert_eq!(keys.shape(), [131072, 2]);
    let restored = empty()?;
    op("LookupTableImportV2").input(restored.resource_handle()).inputs([keys, values]).outputs()?;
    assert_eq!(restored.size()?.item::<i64>()?, 2);
    assert_near(&restored.lookup([[0, 5], [2, 1], [1, 2]])?, &[5., 6., 0., -1., 1., 2.]);
    Ok(())
}

#[test]
fn a_dense_table_exports_keys_where_tensorflow_probes() -> Result<()> {
    let call = op("AnonymousMutableDenseHashTable").inputs([-1i64, -2].map(tf::constant));
    let table = call.attr("value_dtype", DType::Int64).attr("initial_num_buckets", 8).output()?;
    op("LookupTableInsertV2").input(&table).inputs([[1i64, 9, 17]; 2].map(tf::constant)).outputs()?;
    let export = op("LookupTableExportV2").input(&table).attr("Tkeys", DType::Int64).attr("Tvalues", DType::Int64);
    assert_eq!(export.outputs()?[0].to_vec::<i64>()?, [-1, 1, 9, -1, 17, -1, -1, -1]);
    Ok(())
}

#[test]
fn ragged_rows_pass_through_a_list() -> Result<()> {
    let call =
        op("RaggedTensorToVariant").inputs([[0i64, 2, 2, 3], [0, 1, 3, 4]].map(tf::constant)).input([5, 6, 7, 8]);
    let list = op("TensorListFromTensor").input(call.attr("batched_input", true).output()).input(-1).output()?;
    let picked = op("TensorListGather").input(list).input([2, 1, 0]).input(-1).attr("element_dtype", DType::Variant);
    let call = op("RaggedTensorFromVariant").input(picked.output()).attr("Tvalues", DType::Int32);
    let parts = call.attr("input_ragged_rank", -1).attr("output_ragged_rank", 2).outputs()?;
    assert_eq!([parts[0].to_vec::<i64>()?, parts[1].to_vec()?], [[0, 1, 1, 3], [0, 1, 2, 4]]);
    assert_eq!(parts[2].to_vec::<i32>()?, [8, 5, 6, 7]);
    Ok(())
}

#[test]
fn samplers_draw_as_often_as_they_expect() -> Result<()> {
    let unigrams = || op("FixedUnigramCandidateSampler").attr("unigrams", vec![4f32, 1., 2., 3.]);
    let samplers = || [op("UniformCandidateSampler"), op("LogUniformCandidateSampler"), unigrams()];
    let draw = |sampler: tf::raw_ops::OpBuilder, count: i64, unique: bool| {
        let call = sampler.input([[0i64, 1, 2, 3]]).attr("num_true", 4).attr("range_max", 4).attr("seed", 1);
        call.attr("num_sampled", count).attr("unique", unique).outputs()
    };
    for sampler in samplers() {
        let outputs = draw(sampler, 10_000, false)?;
        let classes = outputs[0].to_vec::<i64>()?;
        for (class, expected) in (0..).zip(outputs[1].to_vec::<f32>()?) {
            let count = classes.iter().filter(|&&drawn| drawn == class).count();
            assert!((count as f32 - expected).abs() < 200.0, "{count} draws of {class}, for {expected}");
        }
    }
    for sampler in samplers() {
        assert_eq!(tf::sort(&draw(sampler, 4, true)?[0], ())?.to_vec::<i64>()?, [0, 1, 2, 3]);
    }
    let [classes, ..] = tf::random::fixed_unigram_candidate_sampler([[1]], 1, 2, true, &[0., 1., 0., 3.], 0.75)?;
    assert_eq!(tf::sort(classes, ())?.to_vec::<i64>()?, [1, 3]);
    assert!(tf::random::fixed_unigram_candidate_sampler([[1]], 1, 2, true, &[0., 1.], 1.0).is_err());
    Ok(())
}

#[test]
fn a_learning_sampler_counts_the_true_classes_of_its_own_node() -> Result<()> {
    for name in ["LearnedUnigramCandidateSampler", "ThreadUnsafeUnigramCandidateSampler"] {
        let traced = || {
            tf::function(move |classes: tf::Tensor| {
                let call = op(name).input(classes).attr("num_true", 4).attr("range_max", 4).attr("seed", 1);
                call.attr("num_sampled", 9600).attr("unique", false).outputs()
            })
        };
        let (sampler, classes) = (traced(), tf::constant([[0i64, 3, 3, 3]])?);
        // What TensorFlow expects of the classes 0 and 3 in three calls.
        for (first, last) in [(2400., 2400.), (2400., 4800.), (2400., 5600.)] {
            let outputs = sampler.call(&classes)?;
            assert_eq!(outputs[1].to_vec::<f32>()?, [first, last, last, last]);
            let count = outputs[0].to_vec::<i64>()?.into_iter().filter(|&class| class == 3).count();
            assert!((count as f32 - last).abs() < 200.0, "{count} draws for {last}");
        }
        assert_eq!(traced().call(&classes)?[1].to_vec::<f32>()?, [2400.; 4]);
    }
    Ok(())
}

#[test]
fn a_fixed_sampler_reads_its_counts_from_a_file() -> Result<()> {
    let file = tempfile::NamedTempFile::new()?;
    let expected_counts = |lines: &str| {
        std::fs::write(&file, lines)?;
        let call = op("FixedUnigramCandidateSampler").input([[0i64, 1, 2]]).attr("num_true", 3).attr("range_max", 3);
        let call = call.attr("vocab_file", file.path().to_str().unwrap());
        call.attr("num_sampled", 16).attr("unique", false).outputs()?[1].to_vec::<f32>()
    };
    assert_eq!(expected_counts("the,5\r\n\na,b, 2\n1")?, [10., 4., 2.]);
    assert!(expected_counts("the,5\nof,many\n1").unwrap_err().message().contains("line 2"));
    Ok(())
}

#[test]
fn sampled_losses_leave_out_hits_only_when_asked() -> Result<()> {
    let sample = [tf::constant([1i64, 2])?, tf::ones([1, 1], ())?, tf::ones([2], ())?];
    let options = || nn::Sampled::new().sampled_values(sample.clone());
    let (weights, biases) = (tf::zeros([3, 1], ())?, tf::zeros([3], ())?);
    assert_near(&nn::sampled_softmax_loss(&weights, &biases, [[1]], [[1f32]], 2, 3, options())?, &[2f32.ln()]);
    assert_near(&nn::nce_loss(&weights, &biases, [[1]], [[1f32]], 2, 3, options())?, &[8f32.ln()]);
    Ok(())
}

#[test]
fn ctc_sums_over_alignments() -> Result<()> {
    // Over two steps, a label is spelled by three of the four paths: twice, or beside a blank.
    let logits = tf::math::log([[[0.4f32, 0.6]], [[0.3, 0.7]]])?;
    assert_near(&nn::ctc_loss(tf::constant([[1, 1]]), &logits, [1], [2], ())?, &[-0.88f32.ln()]);
    let (paths, scores) = nn::ctc_beam_search_decoder(&logits, [2], nn::BeamSearch::new().top_paths(2))?;
    assert_eq!([paths[0].values().to_vec::<i64>()?, paths[1].values().to_vec()?], [vec![0], vec![]]);
    assert_near(&tf::exp(scores)?, &[0.58, 0.42]);
    Ok(())
}

#[test]
fn windows_find_their_extremes() -> Result<()> {
    let image = tf::reshape([1f32, 9., 4., 3.], [1, 2, 2, 1])?;
    let weights = tf::reshape([0f32, 1.], [1, 2, 1])?;
    assert_near(&nn::dilation2d(&image, &weights, 1, "VALID", 1)?, &[10., 4.]);
    assert_near(&nn::erosion2d(&image, &weights, 1, "VALID", 1)?, &[0., 3.]);
    assert_eq!(nn::max_pool_with_argmax(&image, [1, 2], 1, "VALID", ())?.1.to_vec::<i64>()?, [1, 2]);
    assert_near(&nn::fractional_avg_pool(&image, [1.5, 1.0], ())?[0], &[2.5, 6.]);
    assert_eq!(tf::math::approx_min_k([3f32, 1., 2.], 2, ())?.1.to_vec::<i32>()?, [1, 2]);
    Ok(())
}

#[test]
fn a_sparse_set_can_come_before_a_dense_one() -> Result<()> {
    let sparse = tf::sparse::from_dense([[1, 2, 0, 2]])?;
    assert_eq!(tf::sets::difference(&sparse, tf::constant([[2, 3]]), ())?.values().to_vec::<i32>()?, [1]);
    assert_eq!(tf::sets::size(&sparse, ())?.to_vec::<i32>()?, [2]);
    assert_near(&tf::edit_distance(&sparse, &tf::sparse::from_dense([[1, 2]])?, true)?, &[0.5]);
    Ok(())
}

#[test]
fn sequence_examples_are_parsed_by_name() -> Result<()> {
    // No context, and the list "x" with the steps [1] and [2, 3].
    let bytes = b"\x12\x16\x0a\x14\x0a\x01x\x12\x0f\x0a\x05\x1a\x03\x0a\x01\x01\x0a\x06\x1a\x04\x0a\x02\x02\x03";
    let context = [("id", Feature::fixed_len((), DType::Int64).default_value(7))];
    let absent = Feature::fixed_len_sequence([2], DType::Float32).allow_missing(true);
    let lists = [("x", Feature::ragged(DType::Int64)), ("y", absent)];
    let (context, lists) = tf::io::parse_single_sequence_example(tf::ByteString::from(&bytes[..]), context, lists)?;
    assert_eq!(context.field("id")?.single()?.item::<i64>()?, 7);
    assert_eq!(lists.field("x")?.unpack::<RaggedTensor>()?.row_lengths()?.to_vec::<i64>()?, [1, 2]);
    assert_eq!(lists.field("y")?.single()?.shape(), [0, 2]);
    Ok(())
}

/// TensorFlow 2.21 no longer has this op's kernel, but models from TensorFlow Transform still hold it.
#[test]
fn a_value_gets_the_first_boundary_that_is_not_below_it() -> Result<()> {
    let buckets = op("BoostedTreesBucketize").input([-1f32, 1., 1.5, 9.]).input([1f32, 2., 3.]).output()?;
    assert_eq!(buckets.to_vec::<i32>()?, [0, 0, 1, 2]);
    Ok(())
}

#[test]
fn a_ragged_row_that_is_not_read_has_a_gradient_of_zeros() -> Result<()> {
    let values = tf::Variable::new([1f32, 2., 3.])?;
    let tape = tf::GradientTape::new();
    let rows = op("RaggedTensorToVariant").input([0i64, 1, 3]).input(&values).attr("batched_input", true).output();
    let list = op("TensorListFromTensor").input(rows).input(-1).output();
    let row = op("TensorListGetItem").input(list).input(1).input(-1).attr("element_dtype", DType::Variant).output();
    let call = op("RaggedTensorFromVariant").input(row).attr("Tvalues", DType::Float32);
    let row = call.attr("input_ragged_rank", 0).attr("output_ragged_rank", 0).output();
    assert_near(&tape.gradient(tf::square(row)?, &values)?.to_tensor()?, &[0., 4., 6.]);
    Ok(())
}
