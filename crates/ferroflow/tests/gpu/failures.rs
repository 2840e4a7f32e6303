//! A GPU that runs out of memory or is lost. Each test spoils its device, so it runs in a process of its own.

use ferroflow::ErrorKind;

use crate::support::*;
use crate::training::{classifier, samples, values_of};

/// Runs `test` by starting this test again, with these environment variables.
fn in_own_process(variables: &[(&str, &str)], test: impl FnOnce(&mut Rng) -> Result<()>) -> Result<()> {
    const MARK: &str = "FERROFLOW_TEST_IS_ALONE";
    if std::env::var_os(MARK).is_some() {
        return test(&mut Rng::with_seed(0));
    }
    check(1, |_| {
        let mut command = std::process::Command::new(std::env::current_exe()?);
        command
            .args(["--exact", std::thread::current().name().unwrap()])
            .env(MARK, "1")
            .envs(variables.iter().copied());
        let printed = String::from_utf8_lossy(&command.output()?.stdout).into_owned();
        assert!(printed.contains("1 passed"), "{printed}");
        Ok(())
    })
}

#[test]
fn a_step_that_does_not_fit_changes_nothing() -> Result<()> {
    in_own_process(&[("FERROFLOW_GPU_MEMORY", "4"), ("FERROFLOW_DEVICE", "gpu")], |rng| {
        let (model, (x, y)) = (classifier()?, samples(rng, 8));
        let state = || Result::<_>::Ok([model.weights(), model.optimizer()?.variables()?].concat());
        // First the weights are on the host, and then only on the GPU. The largest batch does not even upload.
        for count in [20_000, 20_000, 400_000] {
            let (many_x, many_y) = samples(rng, count);
            model.optimizer()?.build(&model.trainable_weights())?;
            let before = state()?.iter().map(|variable| tf::identity(variable)).collect::<Result<Vec<_>>>()?;
            let error = model.train_on_batch(many_x, many_y, ()).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::ResourceExhausted, "{error}");
            assert!(error.message().contains("out of memory"), "{error}");
            state()?
                .iter()
                .zip(&before)
                .for_each(|(now, before)| assert_agree(now.name(), &now.read_value().unwrap(), before, EXACT));
            assert!(model.train_on_batch(&x, &y, ())?.get("loss")?.is_finite());
        }
        Ok(())
    })
}

#[test]
fn a_lost_gpu_leaves_the_variables_of_the_last_backup() -> Result<()> {
    in_own_process(&[("FERROFLOW_DEVICE", "gpu")], |rng| {
        let (model, (x, y), folder) = (classifier()?, samples(rng, 8), tempfile::tempdir()?);
        let step = || model.train_on_batch(&x, &y, ());
        step()?;
        tf::internal::back_up_gpu(0)?;
        // The optimizer's first variable is its count of steps, which is on the host.
        let variables = [&model.weights()[..], &model.optimizer()?.variables()?[1..]].concat();
        let backed_up = values_of(&variables)?;
        step()?;
        // Reading one weight must not leave it a step ahead of the others.
        assert_ne!(values_of(&variables[..1])?, backed_up[..1]);
        step()?;
        let unread = tf::exp(floats(rng, &[300]))?;

        tf::internal::lose_gpu(0)?;
        let error = step().unwrap_err();
        assert!(error.kind() == ErrorKind::DataLoss && error.message().contains("was lost"), "{error}");
        assert_eq!(unread.to_vec::<f32>().unwrap_err().kind(), ErrorKind::DataLoss);
        assert_eq!(values_of(&variables)?, backed_up);
        model.save(folder.path().join("rescued.keras"))?;
        model.export(folder.path().join("rescued"))?;
        assert!(on_cpu(step)?.get("loss")?.is_finite());
        Ok(())
    })
}

#[test]
fn eager_work_that_does_not_fit_spoils_no_variable() -> Result<()> {
    in_own_process(&[("FERROFLOW_GPU_MEMORY", "4")], |_| {
        let [pending, reassigned, outside] = [(); 3].map(|()| Variable::new([1f32, 2.]).unwrap());
        let too_much = || tf::reduce_sum(tf::ones([2, 1 << 21], ()), 1);
        let sums = on_gpu(|| {
            let sums = too_much()?;
            [&pending, &reassigned].into_iter().try_for_each(|variable| variable.assign(&sums)).map(|()| sums)
        })?;
        reassigned.assign([5f32, 6.])?;
        assert_eq!(outside.assign(&sums).unwrap_err().kind(), ErrorKind::ResourceExhausted);
        assert_eq!(on_gpu(|| outside.assign(&sums)).unwrap_err().kind(), ErrorKind::ResourceExhausted);
        assert_eq!(values_of(&[pending, reassigned, outside])?, [[1., 2.], [5., 6.], [1., 2.]]);
        Ok(())
    })
}

#[test]
fn uploads_do_not_pile_up() -> Result<()> {
    in_own_process(&[("FERROFLOW_GPU_MEMORY", "4")], |rng| {
        let parts = Vec::from_iter((0..3).map(|_| floats(rng, &[1 << 16])));
        compare("many uploads", SUMS, || {
            let copies =
                parts.iter().cycle().take(60).map(|part| Tensor::from_vec(part.to_vec::<f32>()?, part.shape()));
            copies.reduce(tf::add).unwrap()
        })
    })
}

#[test]
fn a_tensor_over_the_binding_limit_is_refused_by_name() -> Result<()> {
    check(1, |_| {
        let error = on_gpu(|| tf::fill([1 << 20, 1025], 1f32)).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::ResourceExhausted);
        assert!(error.to_string().contains("Fill") && error.message().contains("binding limit"), "{error}");
        Ok(())
    })
}
