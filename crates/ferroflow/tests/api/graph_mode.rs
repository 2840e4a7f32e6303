//! TensorFlow 1's graph mode.

use ferroflow::compat::v1::train::{AdamOptimizer, GradientDescentOptimizer, Optimizer, Saver};
use ferroflow::compat::v1::{self, train};
use ferroflow::{self as tf, ErrorKind, Graph, GraphDef, Result, Session, Tensor, Tensors, Variable};

use crate::support::{assert_close, assert_fails, assert_invalid, assert_same, for_read_back};

/// A line through the origin, and its loss against a slope of 3.
fn regression() -> Result<(Tensor, Variable, Tensor, Session)> {
    v1::reset_default_graph();
    let (x, weight) =
        (v1::placeholder(tf::float32, [-1], "x")?, tf::name_scope("line", || Variable::with_options(1f32, "weight"))?);
    let loss = tf::reduce_mean(tf::square(v1::named(&x * &weight, "Identity") - &x * 3), ())?;
    Ok((x, weight, loss, Session::new(&v1::get_default_graph()?)))
}

#[test]
fn a_session_runs_only_what_is_asked_for() -> Result<()> {
    assert_fails(v1::placeholder(tf::int32, (), "x"), ErrorKind::FailedPrecondition, "no default graph");
    v1::disable_eager_execution();
    let (count, step) = (Variable::new(10)?, v1::placeholder_with_default(1, (), "step")?);
    let (up, down, set) = (v1::assign_add(&count, &step)?, v1::assign_sub(&count, 3)?, v1::assign(&count, 0)?);
    let (after_up, both) = (tf::control_dependencies([&up], || (&count * 2).eval())?, tf::group([&up, &down])?);
    let (init, nothing, session) =
        (v1::global_variables_initializer()?, tf::no_op()?, Session::new(&v1::get_default_graph()?));
    v1::enable_eager_execution();

    assert_same(session.eval(&up, ()), 11);
    assert_same(session.eval(after_up, [(&step, 5)]), 32);
    session.run([both, nothing], ())?;
    assert_same(&count, 14);
    assert_same(session.eval(set, ()), 0);
    session.run([init], ())?;
    assert_same(&count, 10);
    Ok(())
}

#[test]
fn gradients_are_ops_of_the_graph() -> Result<()> {
    let (x, weight, loss, session) = regression()?;
    let (by_weight, by_x) = v1::gradients(&loss, (&weight, &x))?;
    let second = v1::gradients(&by_weight, &weight)?;
    let values = session.run([by_weight.to_tensor()?, by_x.to_tensor()?, second.to_tensor()?], [(&x, [1f32, 2.])])?;
    v1::enable_eager_execution();
    assert_close(tf::concat(values.iter().map(|value| tf::reshape(value, [-1])), 0), [-10., 4., 8., 5.]);
    assert_eq!(
        x.consumers().first().map(|(consumer, input)| (consumer.op_type().to_owned(), *input)),
        Some(("Mul".into(), 0))
    );
    Ok(())
}

#[test]
fn the_optimizers_train_and_count_their_steps() -> Result<()> {
    let (x, weight, loss, session) = regression()?;
    let step = train::get_or_create_global_step()?;
    let rate = train::polynomial_decay(0.1, &step, 2, train::PolynomialDecay::new().end_learning_rate(0.))?;
    let (descent, adam) = (GradientDescentOptimizer::new(rate).minimize(&loss, step.clone())?, AdamOptimizer::new(0.1));
    let adam = adam.apply_gradients(adam.compute_gradients(&loss, None)?, Some(&step))?;
    assert_eq!((v1::trainable_variables()?, v1::global_variables()?.len()), (vec![weight.clone()], 6));
    v1::enable_eager_execution();
    for (operation, expected) in [(&descent, 2.), (&descent, 2.25), (&descent, 2.25), (&adam, 2.35), (&adam, 2.449_351)]
    {
        session.run([operation], [(&x, [1f32, 2.])])?;
        assert_close(&weight, expected);
    }
    assert_same(step, 5i64);
    Ok(())
}

#[test]
fn a_saver_and_its_meta_graph_carry_a_model_into_another_graph() -> Result<()> {
    let (folder, (x, weight, loss, session)) = (tempfile::tempdir()?, regression()?);
    let training = GradientDescentOptimizer::new(0.1).minimize(&loss, ())?;
    session.graph().add_to_collection("losses", &loss)?;
    session.run([&training], [(&x, [1f32, 2.])])?;
    let saver = Saver::new()?;
    let path = saver.save(&session, folder.path().join("model"), 7)?;
    assert_eq!(train::latest_checkpoint(folder.path())?, Some(folder.path().join("model-7")));
    assert_invalid(v1::convert_variables_to_constants(&session, &[&training.name()]), "cannot become a constant");
    v1::enable_eager_execution();
    weight.assign(0).and_then(|()| saver.restore(&session, &path))?;
    assert_close(weight, 2.);

    let other = Session::new(&Graph::new());
    let restorer = other.graph().as_default(|| train::import_meta_graph(folder.path().join("model-7.meta")))?;
    assert_fails(other.run(["Identity:0"], [("x", [1f32])]), ErrorKind::FailedPrecondition, "line/weight");
    restorer.restore(&other, &path)?;
    other.run([training.name()], [("x", [1f32, 2.])])?;
    assert_close(other.run(other.graph().get_collection("losses"), [("x", [2f32])]), 1.);
    assert_eq!(other.graph().as_default(v1::trainable_variables)?.len(), 1);

    let frozen =
        for_read_back("graph_mode.pb", &Tensors::named([("x", tf::constant([4f32]))])?, &tf::constant([8f32])?.into())?;
    v1::freeze_graph(&path, &["Identity"], &frozen)?;
    assert_close(
        Session::new(&Graph::from_graph_def(GraphDef::read(frozen)?)?).run(["Identity:0"], [("x", [4f32])]),
        [8.],
    );
    Ok(())
}

#[test]
fn a_saved_model_loads_into_a_session() -> Result<()> {
    let session = Session::new(&Graph::new());
    let model = v1::load_saved_model(&session, concat!(env!("CARGO_MANIFEST_DIR"), "/tests/api/graphs/version_1"), ())?;
    assert_close(session.run(["weights:0"], ()), model.variable("weights"));
    assert_close(session.run(["rows:0"], [("x", [[-1f32, 2.]])]), [[2., -1.]]);
    Ok(())
}

#[test]
fn a_graph_is_inspected_and_written() -> Result<()> {
    let (folder, (x, weight, _, session)) = (tempfile::tempdir()?, regression()?);
    let (graph, reset) = (session.graph(), v1::variables_initializer(std::slice::from_ref(&weight))?);
    train::export_meta_graph(folder.path().join("model.meta"))?;
    v1::enable_eager_execution();
    weight.assign(7).and_then(|()| session.run([reset], ()))?;
    assert_same(weight, 1f32);

    assert_eq!(graph.get_tensor_by_name("x:0")?.spec(), x.spec());
    let mean: tf::Operation = graph.get_operations().into_iter().find(|node| node.op_type() == "Mean").unwrap();
    assert_eq!((mean.inputs().len(), mean.outputs().len(), mean.get_attr::<bool>("keep_dims")?), (2, 1, false));

    let path = tf::io::write_graph(&graph.as_graph_def()?, folder.path().join("new"), "graph.pb")?;
    assert_eq!(path, folder.path().join("new/graph.pb"));
    assert!(GraphDef::read(path)?.nodes().any(|node| node == ("x", "Placeholder")));
    let other = Graph::new();
    other.as_default(|| train::import_meta_graph(folder.path().join("model.meta")))?;
    assert_eq!(other.as_default(v1::trainable_variables)?[0].name(), "line/weight");
    Ok(())
}

#[test]
fn gradients_reach_a_variable_inside_a_branch_or_loop() -> Result<()> {
    v1::reset_default_graph();
    let (w, flag) = (Variable::new(3f32)?, v1::placeholder(tf::bool, (), "flag")?);
    let branch = tf::cond(&flag, || tf::square(&w), || w.read_value())? + &w;
    let times_w = |(i, power): (Tensor, Tensor)| Ok(((i + 1).eval()?, (power * &w).eval()?));
    let (_, cube) = tf::while_loop(|(i, _): &(Tensor, Tensor)| i.less(2), times_w, (0, w.read_value()))?;
    let slopes = [v1::gradients(branch, &w)?.to_tensor()?, v1::gradients(cube, &w)?.to_tensor()?];
    let noisy = tf::cond(&flag, || (&w * tf::random::normal((), ())).eval(), || w.read_value())?;
    assert_fails(v1::gradients(noisy, &w), ErrorKind::Unimplemented, "GradientTape");

    let session = Session::new(&v1::get_default_graph()?);
    v1::enable_eager_execution();
    assert_close(session.run([&slopes[0]], [(&flag, true)]), 7.);
    assert_close(session.run([&slopes[0]], [(&flag, false)]), 2.);
    assert_close(session.run([&slopes[1]], ()), 27.);
    Ok(())
}

#[test]
fn a_scope_makes_no_second_global_step() -> Result<()> {
    v1::reset_default_graph();
    let step = tf::name_scope("train", train::get_or_create_global_step)?;
    assert_eq!(step, train::get_or_create_global_step()?);
    Ok(())
}

#[test]
fn moving_averages_start_at_their_initialised_variables_and_are_saved() -> Result<()> {
    v1::reset_default_graph();
    let weights = [Variable::new(tf::random::normal([2], ()))?, Variable::new([1f32])?];
    let averages = tf::train::ExponentialMovingAverage::new(0.999);
    v1::operation("average", || averages.apply(&weights))?;
    let (session, saver, folder) = (Session::new(&v1::get_default_graph()?), Saver::new()?, tempfile::tempdir()?);
    session.run([&v1::global_variables_initializer()?], ())?;
    tf::init_scope(|| averages.average(&weights[0]).map(|average| assert_same(average, &weights[0])))?;

    let saved = [0, 1].map(|step| saver.save(&session, folder.path().join("model"), step).unwrap());
    assert!(tf::train::load_checkpoint(&saved[1])?.has_tensor("Variable_1/ExponentialMovingAverage"));
    assert_eq!(tf::train::get_checkpoint_state(folder.path())?.unwrap().all_model_checkpoint_paths(), saved);
    Ok(())
}
