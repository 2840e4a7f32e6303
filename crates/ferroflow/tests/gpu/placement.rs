//! What runs where.

use crate::support::*;

#[test]
fn the_cpu_stays_the_default() -> Result<()> {
    check(1, |_| {
        let listed = tf::config::list_physical_devices("GPU")?;
        assert_eq!(listed[0].name(), GPU);
        let there = on_gpu(|| tf::add([1f32, 2.], 1))?;
        let here = tf::add(&there, 1)?;
        assert_eq!((there.device(), here.device()), (GPU, "/device:CPU:0"));
        assert_eq!(here.to_vec::<f32>()?, [3., 4.]);
        Ok(())
    })
}

#[test]
fn a_gpu_that_is_not_there_is_named() {
    let error = tf::device("gpu:99", || Ok(())).unwrap_err();
    assert_eq!(error.kind(), tf::ErrorKind::NotFound);
    assert!(error.message().contains("\"gpu:99\"") && error.message().contains("FERROFLOW_GPU=software"), "{error}");
}

#[test]
fn an_op_without_a_shader_is_a_trip_that_the_profile_shows() -> Result<()> {
    check(1, |rng| {
        let (x, function) = (floats(rng, &[30]), tf::function(|x: Tensor| tf::exp(tf::math::lgamma(tf::exp(x)))));
        let (got, profile) = tf::profiler::profile(|| on_gpu(|| function.call(&x)));
        assert_agree("Lgamma", &got?, &on_cpu(|| function.call(&x))?, SUMS);
        assert_eq!(Vec::from_iter(profile.trips().iter().map(|trip| trip.op())), ["Lgamma"]);
        assert!(profile.to_string().ends_with("A trip to the CPU: Lgamma, because it has no shader."), "{profile}");
        Ok(())
    })
}

#[test]
fn wide_numbers_and_empty_tensors_stay_right() -> Result<()> {
    check(1, |rng| {
        let (large, x) = (tf::constant([1i64 << 40, 3])?, floats(rng, &[2, 3]));
        let work = || {
            let chosen = tf::where_(tf::greater(tf::reduce_max(tf::abs(&x), 1), 0), &large, tf::argmax(&x, 1))?;
            let nothing = tf::exp(&x)?.slice(s![.., ..0])?;
            let of_nothing = [tf::reduce_sum(&nothing, 1)?, tf::matmul(&nothing, tf::transpose(&nothing, [1, 0]), ())?];
            Ok([[chosen, tf::exp(tf::cast(tf::negative(&x), tf::float64))?], of_nothing].concat())
        };
        on_gpu(work)?.iter().zip(on_cpu(work)?).for_each(|(got, want)| assert_agree("a fallback", got, &want, EXACT));
        Ok(())
    })
}

#[test]
fn threads_share_a_gpu() -> Result<()> {
    check(1, |_| {
        let (total, double) = (Variable::new([0f32; 8])?, tf::function(|x: Tensor| (x * 2).eval()));
        let add_up = || on_gpu(|| (0..25).try_for_each(|_| total.assign_add(double.call(tf::ones([8], ()))?)));
        std::thread::scope(|scope| {
            [(); 4].map(|()| scope.spawn(add_up)).into_iter().try_for_each(|thread| thread.join().unwrap())
        })?;
        assert_eq!(total.to_vec::<f32>()?, [200.; 8]);
        Ok(())
    })
}
