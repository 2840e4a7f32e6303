"""Records what real Keras computes for each operation of `keras.ops` between the inputs and outputs of a model.

Usage: python tools/keras_operation_records.py crates/ferroflow/tests/keras/records

A case is a Python expression over the names in `INPUTS`. The file also lists all of Keras's operations, so that a test can
tell which have no case.
"""

import gzip
import importlib
import json
import re
import sys
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

RNG = np.random.default_rng(0)


def normal(*shape: int) -> Any:
    return RNG.normal(size=shape).round(2).astype("float32")


def integers(low: int, high: int, *shape: int) -> Any:
    return RNG.integers(low, high, shape).astype("int32")


ODD = np.array([np.nan, np.inf, -np.inf, 0, 1.5, np.nan, -2, 0.25, np.nan, np.nan, np.nan, np.nan], "float32")
SQUARES = normal(2, 3, 3)
INPUTS = {
    "x": normal(2, 3, 4),
    "y": normal(2, 3, 4),
    "positive": abs(normal(2, 3, 4)) + 1,
    "unit": np.tanh(normal(2, 3, 4)).round(2) * np.float32(0.9),
    "odd": np.stack([ODD, ODD[::-1]]).reshape(2, 3, 4),
    "holes": np.where(np.isnan(ODD.reshape(3, 4)), np.float32("nan"), normal(2, 3, 4)),
    "i": integers(0, 4, 2, 3, 4),
    "j": integers(1, 13, 2, 3, 4),
    "ids": integers(0, 4, 2, 3),
    "table": normal(5, 3),
    "u": normal(5),
    "v": normal(3),
    "matrices": SQUARES @ SQUARES.transpose(0, 2, 1) + np.eye(3, dtype="float32"),
    "sound": normal(2, 24),
    "images": RNG.random((2, 6, 5, 3)).round(2).astype("float32"),
    "volumes": normal(1, 4, 4, 3, 2),
}


def calls(names: str, arguments: str) -> list[str]:
    return [f"{name}({arguments})" for name in names.split()]


def each(template: str, *choices: str) -> list[str]:
    return [template.replace("$", choice) for choice in choices]


REDUCTIONS = "sum prod mean max min amax amin ptp std var all any median logsumexp"
NAN_REDUCTIONS = "nansum nanprod nanmean nanvar nanstd nanmax nanmin nanmedian nanargmax nanargmin"
METHODS = ("linear", "lower", "higher", "midpoint", "nearest")
FILL_MODES = ("constant", "nearest", "wrap", "reflect")
KERNEL = "reshape(x, (2, 2, 3, 2))"

NUMPY = [
    *calls("abs absolute fabs arcsinh arctan cbrt ceil copy cos cosh deg2rad rad2deg exp exp2 expm1 floor i0", "x"),
    *calls("negative reciprocal sign sin sinh square tan tanh trunc round angle conj conjugate real imag", "x"),
    *calls("erf erfc ravel fliplr flipud ones_like zeros_like empty_like stop_gradient array convert_to_tensor", "x"),
    *calls("arccosh log log10 log1p log2 sqrt rsqrt lgamma", "positive"),
    *calls("arccos arcsin arctanh erfinv", "unit"),
    *calls("isfinite isinf isnan isneginf isposinf isreal nan_to_num", "odd"),
    *calls("sinc signbit logical_not bitwise_invert bitwise_not fabs trunc cbrt", "i - 1"),
    *calls("add subtract multiply divide true_divide divide_no_nan floor_divide mod fmod maximum minimum", "x, y"),
    *calls("arctan2 copysign hypot logaddexp logaddexp2 nextafter vdot inner", "x, y"),
    "kron(table, v)",
    *calls("equal not_equal greater greater_equal less less_equal logical_and logical_or logical_xor", "i, j - 2"),
    *calls("fmax fmin hypot logaddexp heaviside isclose", "odd, holes"),
    *calls("bitwise_and bitwise_or bitwise_xor left_shift right_shift bitwise_left_shift bitwise_right_shift", "j, i"),
    *calls("gcd lcm power float_power fmod arctan2 isin heaviside", "i - 1, j"),
    *calls("gammainc power", "positive, square(y) + 1"),
    "ldexp(x, i)",
    "isclose(odd, odd + 0.01, atol=0.1, equal_nan=True)",
    "allclose(x, x + 0.01, rtol=0.5, atol=0.1)",
    "nan_to_num(odd, 1.0, 2.0, -3.0)",
    "isin(x1=i, x2=ids[0], invert=True)",
    "round(x, 1)",
    "clip(x, -0.5, 0.25)",
    "cast(x * 3, 'int16')",
    "saturate_cast(x * 200, 'uint8')",
    "view_as_real(polar(positive, y))",
    *each("view(i, '$')", "int16", "uint32"),
    "view(cast(j, 'uint8'), 'int16')",
    *calls(REDUCTIONS, "x"),
    *calls(REDUCTIONS, "x, axis=(0, 2), keepdims=True"),
    *calls(NAN_REDUCTIONS, "holes, axis=-1"),
    *calls(NAN_REDUCTIONS, "holes, keepdims=True"),
    *calls("argmax argmin cumsum cumprod sort argsort count_nonzero", "i, axis=1"),
    *calls("nancumsum nancumprod median", "holes, axis=1"),
    *calls("max min", "x, axis=1, initial=0.25"),
    "max(x > 0, axis=1)",
    "argpartition(x, 2)",
    *each("average(x$)", "", ", axis=1, weights=v", ", axis=(1, 2), weights=positive"),
    *each("diff($)", "x", "x, 2, 1", "x > 0"),
    *each("trapezoid(x$)", "", ", dx=0.5"),
    "quantile(x, np.array([0.1, 0.5, 1], 'float32'), axis=(0, 1))",
    *each("percentile(x, np.array([12, 50, 100], 'float32'), axis=(0, 1), method='$')", *METHODS),
    *each("nanquantile(holes, 0.3, axis=1, method='$', keepdims=True)", *METHODS),
    *calls("percentile nanpercentile", "j, np.array([10, 75], 'float32'), axis=-1"),
    *calls("segment_sum segment_prod segment_max segment_min", "table, np.array([0, 1, 1, 2, 0]), 3"),
    "segment_sum(table, np.array([0, 0, 1, 2, 2]), sorted=True)",
    "top_k(x, 2)",
    "in_top_k(ids, x, 2)",
    *each("bincount(ids$)", "", ", minlength=6"),
    "digitize(x, np.array([-1, 0, 0.5]))",
    *each("searchsorted(sort(u), x, '$')", "left", "right"),
    *each("histogram(u$)", "", ", 3"),
    *each("unique(i$)", "", ", False, True, True, True", ", size=6, fill_value=9, return_counts=True"),
    "unique(reshape(i // 2, (-1, 2)), axis=0, return_index=True, return_inverse=True)",
    "full((2, 3), v)",
    "full_like(x, 3, 'int32')",
    *each("linspace(v, v + 2, 4$)", "", ", False", ", axis=1"),
    "logspace(v, v + 1, 3, base=2)",
    "geomspace(positive[0, 0], positive[1, 0], 3)",
    *each("meshgrid(u, v, indexing='$')", "xy", "ij"),
    *each("vander(v$)", "", ", 4, True"),
    "one_hot(i, 3, axis=1)",
    "multi_hot(ids, 5)",
    *calls("matmul dot", "table, matrices"),
    "outer(u, v)",
    "tensordot(x, y, [[0, 2], [0, 2]])",
    "einsum('bij,bkj->bik', x, y)",
    *each("cross($)", "x, y, axis=1", "table, v", "table[:, :2], v[:2,]", "table[:, :2], v, axisc=0"),
    *each("correlate(u, v, '$')", "valid", "same", "full"),
    "correlate(v[:2,], u, 'same')",
    *calls("cov corrcoef", "table"),
    *calls("cov corrcoef", "u"),
    "cdist(x, y)",
    "reshape(x, (-1, 6))",
    "broadcast_to(v, (2, 3))",
    "squeeze(expand_dims(x, (0, 2)), 0)",
    "transpose(x, (1, 0, 2))",
    "swapaxes(x, 0, -1)",
    *each("moveaxis(x, $)", "0, -1", "(0, 1), (-1, 0)"),
    "flip(x, 1)",
    *each("rot90(x, $, (2, 1))", "1", "2", "-1"),
    "roll(x, (1, 2), (1, 2))",
    "tile(x, (1, 2))",
    "repeat(x, 2, 1)",
    *each("pad(x, ((0, 0), (1, 2), (0, 1)), $)", "constant_values=3.0", "'reflect'"),
    *calls("concatenate stack vstack hstack dstack column_stack", "[x, i]"),
    *calls("dstack column_stack", "[v, v]"),
    "append(x, y, 1)",
    *calls("split vsplit dsplit", "x, 2"),
    "hsplit(x, [1, 2])",
    "array_split(x, 3, -1)",
    "unstack(x, axis=1)",
    "x[:, ::-1, None, 1:3]",
    "take(x, ids[0] - 1, 2)",
    "take_along_axis(x, i, 2)",
    "where(x > 0, x, 0.5)",
    "select([x > 0.5, y > 0], [x, y], -1.0)",
    "nonzero(i)",
    "unravel_index(j, (4, 5))",
    *calls("tril triu", "x, 1"),
    *calls("diag diagflat", "v, -1"),
    "diag(table, 1)",
    *calls("diagonal trace", "x, -1, 2, 1"),
    "diagonal(x, 7)",
    "slice(x, (0, 1, 1), (2, 2, 2))",
    "slice_update(x, (0, 2, 1), y[:, :2, :2])",
    "scatter(ids[:, :2], v[:2,], (4, 4))",
    *each("scatter_update(table, ids[0, :, None], matrices[0], $)", "'add'", "'max'", "'min'", "'mul'"),
    "scatter_update(table, np.array([[4, 1], [0, 2]]), v[:2,])",
    "rearrange(x, 'b n (h d) -> (b h) d n', h=2)",
]

NETWORKS = [
    *calls("relu relu6 sigmoid log_sigmoid sparse_sigmoid softplus sparse_plus squareplus softsign silu selu", "x"),
    *calls("hard_sigmoid hard_silu hard_tanh soft_shrink hard_shrink tanh_shrink leaky_relu elu celu gelu glu", "x"),
    *calls("squareplus soft_shrink hard_shrink leaky_relu elu celu", "x, 0.7"),
    *calls("softmax log_softmax sparsemax normalize rms_normalization layer_normalization", "x"),
    *calls("softmax log_softmax sparsemax normalize", "x, 1"),
    "threshold(x, 0.3, -2.0)",
    "moments(x, [0, 1])",
    "batch_normalization(x, v, square(v), 1, u[:3,], u[2:,], 0.01)",
    "batch_normalization(table, v, square(v), -1, scale=v)",
    "rms_normalization(x, y[0], (1, 2), 0.1)",
    *each("layer_normalization(x, $)", "v, u[:3,], 1, 0.1", "u[:4,], rms_scaling=True"),
    *each(
        "dot_product_attention(*[reshape(z, (2, 3, 2, 2)) for z in (x, y, unit)]$)",
        "",
        ", scale=0.3, is_causal=True",
        ", bias=v, mask=ids[:, None, None] > 0",
    ),
    "dot_product_attention(x[..., None], y[:, :, :2, None], unit[:, :, :2, None])",
    *each(f"conv(images, {KERNEL}$)", "", ", 2, 'same'", ", dilation_rate=(2, 1)"),
    "conv(x, reshape(y, (2, 4, 3)))",
    *calls("depthwise_conv", f"images, {KERNEL}, 2, 'same'"),
    f"separable_conv(images, {KERNEL}, reshape(y, (1, 1, 6, 4)))",
    *each("conv_transpose(images, reshape(x, (2, 2, 2, 3)), 2$)", "", ", 'same'", ", 'valid', 1"),
    *calls("max_pool average_pool adaptive_max_pool adaptive_average_pool", "images, (3, 2)"),
    *calls("max_pool average_pool", "x, 2, 1, 'same', 'channels_first'"),
    *calls("max_pool adaptive_average_pool", "volumes, 2"),
    "depth_to_space(space_to_depth(images[:, :, :4], 2), 2, 'channels_last')",
    "space_to_depth(images[:, :, :4, :2], 2, 'channels_first')",
    *each("unfold(images, $)", "2", "(2, 1), 2, 1, (1, 2)"),
    "fold(unfold(images, 2, 1, 1, 2), (5, 3), 2, 1, 1, 2)",
    *each("binary_crossentropy(abs(unit), $)", "abs(tanh(x))", "x, True"),
    *each("categorical_crossentropy(abs(unit), $)", "positive", "x, True, 1"),
    *each("sparse_categorical_crossentropy(ids, $)", "positive / 9", "x, True"),
    "psnr(x, y, 2.0)",
    "ctc_loss(ids[:, :2] % 2 + 1, x, np.array([2, 1]), np.array([3, 3]))",
    *each("ctc_decode(x, np.array([3, 2])$)", "", ", 'beam_search', 5, 2, mask_index=1"),
]

MATHEMATICS = [
    "extract_sequences(sound, 5, 3)",
    *calls("fft fft2 ifft2 irfft", "(x, y)"),
    *each("rfft(x$)", "", ", 6"),
    *each("stft(sound, 6, 3, 8$)", "", ", 'hamming', False", ", None"),
    *each("istft(stft(sound, 6, 3, 8), 6, 3, 8$)", "", ", 10, 'hamming', False", ", window=None"),
    *each("norm(x, $, 1)", "None", "0", "1", "3", "-1", "np.inf", "-np.inf"),
    *each("norm(x, $, (1, 2), True)", "'fro'", "'nuc'", "1", "-1", "2", "-2", "np.inf", "-np.inf"),
    *calls("cholesky det inv logdet slogdet pinv matrix_rank", "matrices"),
    *each("cholesky_inverse(cholesky(matrices, $), $)", "True", "False"),
    *each("[abs(part) for part in $]", "eigh(matrices)", "qr(table)", "svd(matrices)", "svd(x, False)"),
    "sort(real(eig(matrices)[0]))",
    "svd(x, compute_uv=False)",
    *calls("solve solve_triangular", "matrices, x"),
    "solve_triangular(matrices, x[..., 0], True)",
    "lstsq(table, u)",
    "lu_factor(table[1:4, :])",
    *each("matrix_power(matrices / 3, $)", "0", "5", "-2"),
]

IMAGES = [
    *calls("image.rgb_to_grayscale image.rgb_to_hsv image.hsv_to_rgb image.sobel_edges image.gaussian_blur", "images"),
    "image.rgb_to_hsv(transpose(images[0], (2, 0, 1)), 'channels_first')",
    "image.sobel_edges(images, 'channels_first')",
    "image.gaussian_blur(images, (4, 3), (0.5, 2.0))",
    "image.ssim(images, square(images), 1.0, 3)",
    *each("image.resize(images, (4, 7), $)", "'nearest'", "'bicubic'", "'lanczos3', True", "'area'"),
    *each("image.resize(images, (3, 8), $_to_aspect_ratio=True, fill_value=0.5)", "crop", "pad"),
    "image.pad_images(images, 1, 2, target_height=9, right_padding=0)",
    "image.crop_images(images[0], None, 1, 2, None, 3, 2)",
    *each("image.affine_transform(images, np.array([1, 0.2, -1, 0.1, 0.9, 1, 0, 0]), fill_mode='$')", *FILL_MODES),
    "image.perspective_transform(images[0], CORNERS, CORNERS * np.float32(0.8) + np.eye(4, 2, dtype='float32'))",
    *each("image.map_coordinates(table, x * 4, 1, '$', 2.0)", *FILL_MODES, "mirror"),
    "image.map_coordinates(ids, x * 2, 0)",
    "image.elastic_transform(images, 0.0, 1.0)",
    *each("image.scale_and_translate(images, (2, 4, 7, 3), *SCALING, (1, 2), '$')", "linear", "cubic", "lanczos3"),
    *each("image.extract_patches($)", "images, 2", "images[0], (3, 2), 1, 2, 'same'", "volumes, (2, 2, 1)"),
    *each("image.reconstruct_patches(image.extract_patches(images, 3, $, 1, 'same'), 3, (6, 5), $, 'same')", "3", "2"),
    "image.reconstruct_patches(image.extract_patches(images, 2, 1), 2, strides=1, reduction='sum')",
    "image.reconstruct_patches(image.extract_patches(volumes, (2, 2, 1)), (2, 2, 1))",
]

CONSTANTS = {
    "np": np,
    "CORNERS": np.array([[0, 0], [4, 0], [0, 5], [4, 5]], "float32"),
    "SCALING": (np.array([0.6, 1.5], "float32"), np.array([0.5, -1], "float32")),
}


def stored(value: Any) -> dict[str, Any]:
    """JSON has no NaN or infinity, so those are text."""
    array = np.asarray(value)
    values = [float(f"{number:.9g}") if np.isfinite(number) else str(number) for number in array.ravel().astype(float)]
    return {"dtype": array.dtype.name, "shape": array.shape, "values": values}


def record(case: str) -> dict[str, Any]:
    """The model is the one that Keras loads again, since it cannot save every argument that it can take."""
    used = [name for name in INPUTS if re.search(rf"(?<!['\w]){name}\b(?![('=])", case)]
    inputs = {name: keras.Input(batch_shape=INPUTS[name].shape, dtype=INPUTS[name].dtype, name=name) for name in used}
    outputs = eval(case, vars(keras.ops) | CONSTANTS | inputs)
    config = keras.Model(list(inputs.values()), keras.tree.flatten(outputs)).to_json()
    results = keras.models.model_from_json(config)([tf.constant(INPUTS[name]) for name in used])
    return {"name": case, "model": config, "inputs": used, "outputs": list(map(stored, keras.tree.flatten(results)))}


def classes() -> list[str]:
    modules = [f"keras.src.ops.{name}" for name in "numpy nn math linalg image core einops".split()]
    members = [(name, item) for name in modules for item in vars(importlib.import_module(name)).values()]
    own = [item for name, item in members if isinstance(item, type) and item.__module__ == name]
    return sorted(item.__name__ for item in own if issubclass(item, keras.Operation))


def main() -> None:
    records = {
        "classes": classes(),
        "inputs": {name: stored(value) for name, value in INPUTS.items()},
        "cases": [record(case) for case in NUMPY + NETWORKS + MATHEMATICS + IMAGES],
    }
    (Path(sys.argv[1]) / "operations.json.gz").write_bytes(gzip.compress(json.dumps(records).encode(), mtime=0))


if __name__ == "__main__":
    main()
