//! The tiled convolutions against their naive twins.

use fastrand::Rng;

use super::{Conv, naive};
use crate::Weights;
use crate::testing::{AnyEpilogue, AnyMap, assert_close, check, integers, output, pick, window};
use crate::window::Window;

fn compare(rng: &mut Rng, conv: &Conv) {
    println!("{conv:?}");
    let [x, filter, dy] = &conv.lens().map(|len| integers(rng, len));
    let want = output(x.len(), |dx| naive::backward_input(conv, dy, filter, dx));
    assert_close(&output(x.len(), |dx| conv.backward_input(dy, filter, dx)), &want, 0.);
    let want = output(filter.len(), |dfilter| naive::backward_filter(conv, x, dy, dfilter));
    assert_close(&output(filter.len(), |dfilter| conv.backward_filter(x, dy, dfilter)), &want, 0.);
    let mut want = output(dy.len(), |out| naive::forward(conv, x, filter, out));
    assert_close(&output(dy.len(), |out| conv.forward(x, filter, out)), &want, 0.);

    let (mut epilogue, packed) = (AnyEpilogue::new(rng, conv.out_channels, dy.len()), conv.pack(filter).unwrap());
    if rng.u8(..4) == 0 {
        epilogue.map = Some(AnyMap::activation(rng));
    }
    let weights = pick(rng, &[Weights::Plain(filter), Weights::Packed(&packed)]);
    epilogue.get().naive(conv.out_channels, &mut want);
    assert_close(&output(dy.len(), |out| conv.forward_fused(x, weights, &epilogue.get(), out)), &want, 0.);

    if conv.groups == 1 {
        let (epilogue, packed) =
            (AnyEpilogue::new(rng, conv.in_channels, x.len()), conv.pack_transposed(filter).unwrap());
        let weights = pick(rng, &[Weights::Plain(filter), Weights::Packed(&packed)]);
        let mut want = output(x.len(), |dx| naive::backward_input(conv, dy, filter, dx));
        epilogue.get().naive(conv.in_channels, &mut want);
        assert_close(&output(x.len(), |dx| conv.transposed_fused(dy, weights, &epilogue.get(), dx)), &want, 0.);
    }
}

#[test]
fn depthwise_convolutions_with_the_usual_filters_match() {
    check(150, |rng| {
        let (size, stride, input) = (pick(rng, &[3, 5, 7]), rng.usize(1..=2), rng.usize(1..30));
        let (pad_before, channels) = (rng.usize(..size), pick(rng, &[16, 17, 40, 65, 72, 200]));
        let cols = Window { input, output: input.div_ceil(stride), size, stride, dilation: 1, pad_before };
        let rows = if rng.bool() { window(rng, 20) } else { cols };
        let batch = rng.usize(1..3);
        compare(rng, &Conv { batch, rows, cols, in_channels: channels, out_channels: channels, groups: channels });
    });
}

#[test]
fn a_padded_line_by_hand() {
    let rows = Window { input: 1, output: 1, size: 1, stride: 1, dilation: 1, pad_before: 0 };
    let cols = Window { input: 4, output: 2, size: 3, stride: 2, dilation: 1, pad_before: 1 };
    let conv = Conv { batch: 1, rows, cols, in_channels: 1, out_channels: 1, groups: 1 };
    let (x, filter, dy) = ([1., 2., 3., 4.], [1., 10., 100.], [1., 2.]);
    assert_eq!(output(2, |out| conv.forward(&x, &filter, out)), [210., 432.]);
    assert_eq!(output(4, |dx| conv.backward_input(&dy, &filter, dx)), [10., 102., 20., 200.]);
    assert_eq!(output(3, |dfilter| conv.backward_filter(&x, &dy, dfilter)), [4., 7., 10.]);
}

#[test]
fn any_geometry_matches_the_naive_twins() {
    check(500, |rng| {
        let (groups, group_in, group_out) = match rng.usize(..4) {
            0 => (pick(rng, &[2, 5, 16, 35, 64, 83]), 1, pick(rng, &[0, 1, 1, 1, 2, 3])),
            1 => (rng.usize(2..5), pick(rng, &[2, 3, 17]), pick(rng, &[1, 4, 16, 19])),
            _ => (1, pick(rng, &[0, 1, 3, 16, 21, 70]), pick(rng, &[0, 1, 10, 32, 48, 64, 77])),
        };
        let (batch, rows, cols) = (pick(rng, &[0, 1, 1, 2, 2, 3]), window(rng, 10), window(rng, 12));
        compare(
            rng,
            &Conv { batch, rows, cols, in_channels: groups * group_in, out_channels: groups * group_out, groups },
        );
    });
}

#[test]
fn convolutions_that_are_cut_into_blocks_match() {
    check(1, |rng| {
        for (batch, side, stride, in_channels, out_channels, groups) in
            [(5, 31, 1, 3, 20, 1), (1, 7, 1, 200, 150, 1), (9, 33, 2, 24, 24, 24), (7, 19, 1, 8, 6, 2)]
        {
            let axis =
                Window { input: side, output: side.div_ceil(stride), size: 3, stride, dilation: 1, pad_before: 1 };
            compare(rng, &Conv { batch, rows: axis, cols: axis, in_channels, out_channels, groups });
        }
    });
}
