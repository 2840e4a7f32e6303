//! Gathers and scatters.

use crate::support::*;

#[test]
fn gathers_and_their_gradients() -> Result<()> {
    check(6, |rng| {
        let dims = shape(rng, 3, 12);
        let (axis, batch_dims) = pick(rng, &[(0, 0), (1, 0), (2, 0), (1, 1), (2, 1)]);
        let picks = [&dims[..batch_dims], &[pick(rng, &[1, 7, 400])]].concat();
        let (picked, pairs) = (indices(rng, &picks, dims[axis]), indices(rng, &[9, 2], dims[0].min(dims[1])));
        let params = [floats(rng, &dims)];
        compare_with_gradients("GatherV2", &params, |x| {
            op("GatherV2").inputs([&x[0], &picked]).input(axis as i32).attr("batch_dims", batch_dims).output()
        })?;
        compare_with_gradients("GatherNd", &params, |x| tf::gather_nd(&x[0], &pairs))
    })
}

#[test]
fn scatters_with_repeated_and_skipped_rows() -> Result<()> {
    check(4, |rng| {
        let (rows, width, count) = (size(rng, 20), size(rng, 9), pick(rng, &[3, 500]));
        let (table, ids, values) =
            (floats(rng, &[rows, width]), indices(rng, &[count], rows), floats(rng, &[count, width]));
        compare("UnsortedSegmentSum", SUMS, || tf::math::unsorted_segment_sum(&values, &ids - 1, rows as i32))?;
        for how in ["Add", "Sub", "Update"] {
            compare(how, SUMS, || {
                let variable = Variable::new(&table)?;
                op(&format!("ResourceScatter{how}")).inputs([variable.handle(), &ids, &values]).run()?;
                let copy =
                    op(&format!("TensorScatter{how}")).input(&table).input(tf::expand_dims(&ids, 1)).input(&values);
                Ok(vec![variable.read_value()?, copy.output()?])
            })?;
        }
        Ok(())
    })
}

#[test]
fn an_index_out_of_range_is_the_cpus_error() -> Result<()> {
    check(1, |rng| {
        let (table, logits) = (Variable::new(floats(rng, &[5, 4]))?, floats(rng, &[2, 9]));
        let computed = || tf::argmax(tf::one_hot([1, 7], 9, ())? + &logits * 0.1, 1);
        let calls: [&dyn Fn() -> Result<Tensor>; 4] = [
            &|| table.sparse_read([0, 5]),
            &|| tf::gather(&table, computed(), ()),
            &|| table.scatter_add([-1], tf::ones([1, 4], ())).and_then(|()| table.read_value()),
            &|| {
                op("SparseSoftmaxCrossEntropyWithLogits")
                    .input(&logits)
                    .input([0, 9])
                    .outputs()
                    .map(|both| both[0].clone())
            },
        ];
        let before = table.to_vec::<f32>()?;
        for call in calls {
            let (got, want) = (on_gpu(call).unwrap_err(), on_cpu(call).unwrap_err());
            assert_eq!((got.kind(), got.message()), (want.kind(), want.message()));
        }
        assert_eq!(table.to_vec::<f32>()?, before);
        Ok(())
    })
}
