//! The kernels on int8 tensors beside the FMA peak, and products with small weights beside those with `f32`.

use ferroflow_ir::quantized::{Format, Layout, Rounding};
use ferroflow_kernels::conv::Conv;
use ferroflow_kernels::integer::{self, Filter, Grid, Input, Output, Requantization, Saturation};
use ferroflow_kernels::matmul::{self, Product};
use ferroflow_kernels::quantized::QuantizedMatrix;
use ferroflow_kernels::window::Window;
use ferroflow_kernels::{Epilogue, Weights};

use crate::{Data, rate, time};

/// Layers of MobileNetV2 and of a small residual network: the image's side, the filter's, the stride, and the channels.
/// No output channels means depthwise.
const LAYERS: [[usize; 5]; 17] = [
    [224, 3, 2, 3, 32],
    [112, 1, 1, 16, 96],
    [56, 1, 1, 24, 144],
    [56, 1, 1, 144, 24],
    [14, 1, 1, 64, 384],
    [14, 1, 1, 576, 96],
    [7, 1, 1, 160, 960],
    [7, 1, 1, 960, 160],
    [1, 1, 1, 1280, 1000],
    [32, 3, 1, 16, 16],
    [16, 3, 1, 32, 32],
    [8, 3, 1, 64, 64],
    [112, 3, 1, 32, 0],
    [112, 3, 2, 96, 0],
    [56, 3, 1, 144, 0],
    [14, 3, 1, 384, 0],
    [7, 3, 1, 960, 0],
];

pub fn integer() {
    for layer @ [side, size, stride, in_channels, filters] in LAYERS {
        let window = Window { input: side, output: side / stride, size, stride, dilation: 1, pad_before: size / 2 };
        let (out_channels, groups) = if filters == 0 { (in_channels, in_channels) } else { (filters, 1) };
        let conv = Conv { batch: 1, rows: window, cols: window, in_channels, out_channels, groups };
        let (x, weights) = (vec![3; side * side * in_channels], vec![5; size * size * in_channels * filters.max(1)]);
        let (bias, multipliers) = (vec![7; out_channels], vec![0.01; out_channels]);
        let requantization = Requantization { bias: &bias, multipliers: &multipliers, saturation: Saturation::new(-9) };
        let (input, filter) = (Input { values: &x, grids: &[Grid::INTEGERS] }, Filter::signed(&weights, filters > 0));
        let mut out = vec![0; window.output * window.output * out_channels];
        let seconds = time(|| match filters {
            0 => integer::depthwise(&conv, input, filter, requantization, &mut out),
            _ => integer::convolve(&conv, input, filter, Output::Int8(&mut out, requantization)),
        });
        println!("{:24} {}", format!("{layer:?}"), rate(window.output * window.output * weights.len(), seconds));
    }
}

/// A call goes through so many layers that their weights come from memory.
pub fn quantized() {
    const LAYERS: usize = 64;
    let (k, n) = (1024, 2048);
    let (weights, scales) = (Data::new(LAYERS * k * n), vec![0.5; k / 128 * n]);
    let bytes = vec![0x3C; 2 * LAYERS * k * n];
    for rows in [1, 4, 16, 128] {
        let layers = if rows > 4 { LAYERS / 8 } else { LAYERS };
        let (x, mut out) = (Data::new(rows * k), Data::new(rows * n));
        let product = Product { m: rows, n, k, transpose_a: false, transpose_b: false };
        let packed =
            Vec::from_iter(weights.chunks(k * n).take(layers).filter_map(|layer| matmul::pack(product, layer)));
        let plain = time(|| {
            for layer in &packed {
                matmul::matmul_fused(product, &x, Weights::Packed(layer), &Epilogue::default(), &mut out);
            }
        });
        println!("{rows} rows in f32: {:.1} GB/s of weights", (4 * layers * k * n) as f64 / plain / 1e9);
        let formats = [Format::BFloat16, Format::Float16, Format::Int8, Format::Int4].map(|format| (format, None));
        for (format, rounding) in formats.into_iter().chain([(Format::Int8, Some(Rounding::Symmetric))]) {
            let [as_rows, as_columns] = [false, true].map(|is_transposed| {
                let layout =
                    Layout { format, k, n, is_transposed, group_len: if format == Format::Int4 { 128 } else { k } };
                let scales = &scales[..if format.bits() == 16 { 0 } else { layout.groups() * n }];
                plain
                    / time(|| {
                        for codes in bytes.chunks(k * n * format.bits() / 8).take(layers) {
                            QuantizedMatrix { layout, codes, scales, zero_points: &[] }
                                .multiply(&x, rounding, &mut out);
                        }
                    })
            });
            let name = format!("{format:?}{}", if rounding.is_some() { ", rounded input" } else { "" });
            println!("  {name:20} {as_rows:5.2} times as fast, and transposed {as_columns:5.2}");
        }
    }
}
