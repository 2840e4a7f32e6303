"""Exports small functions from JAX as StableHLO, each with inputs and the outputs that JAX gives.

Usage: python tools/jax_fixtures.py

It needs `jax` 0.10. The result is a compressed `.npz`, whose keys are `NAME/module`, `NAME/RUN/input/N` and
`NAME/RUN/output/N`. `NAME/RUN/gradient/0` is that of the first output's squares for the first input.
"""

import io
import lzma
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxlib.mlir.dialects import stablehlo

OUTPUT = Path(__file__).resolve().parent.parent / "crates/ferroflow/tests/api/jax/modules.npz.xz"
RNG = np.random.default_rng(0)
# What the symbols stand for in each run. The third run of a traced function uses a plan for any sizes.
SIZES = [{"b": 2, "n": 5}, {"b": 3, "n": 7}, {"b": 4, "n": 6}]
SOLVERS = [
    partial(lax.linalg.triangular_solve, left_side=left, lower=lower, transpose_a=flips, unit_diagonal=left == flips)
    for left, lower, flips in [(True, True, False), (True, False, True), (False, True, True), (False, False, False)]
]
RESIZINGS = ["linear", "nearest"]


@dataclass
class Case:
    """`inputs` reads as `b,4 int32:n`: the sizes of each input, after its dtype if that is not float32."""

    name: str
    inputs: str
    function: Callable[..., Any]
    has_gradient: bool = False
    # The release of StableHLO to write for, which decides the version of the bytecode too.
    target: str | None = None
    # For the CPU, JAX writes linear algebra as calls of LAPACK.
    platform: str = "cpu"


def arithmetic() -> Iterator[Case]:
    unary = (
        "abs ceil cos sin tan tanh exp expm1 floor negative sign cbrt round arctan sinh cosh arcsinh isfinite square"
    )
    yield Case("unary", "b,4", lambda x: [getattr(jnp, name)(3 * x) for name in unary.split()])
    yield Case(
        "positive", "b,4", lambda x: [f(x * x + 1) for f in (jnp.log, jnp.log1p, jnp.sqrt, lax.rsqrt, lax.lgamma)]
    )
    yield Case(
        "special", "b,4", lambda x: [f(jnp.tanh(x)) for f in (lax.erf, lax.erfc, lax.erf_inv, lax.asin, lax.atanh)]
    )
    yield Case(
        "binary", "b,4 4", lambda x, y: [x / y, jnp.fmod(x, y), x % y, abs(x) ** y, jnp.arctan2(x, y), x**3], True
    )
    yield Case("activations", "b,4", lambda x: [f(x) for f in (jax.nn.gelu, jax.nn.silu, jax.nn.elu, jax.nn.softplus)])
    yield Case("rounding", "3", lambda x: lax.round(jnp.concatenate([x, jnp.array([0.5, -2.5, 0.49999997])])))
    yield Case("clamp", "b,4", lambda x: [lax.clamp(-0.5, x, 0.25), lax.reduce_precision(x, 8, 7)])
    yield Case(
        "integers", "int32:b,6 int32:b,6", lambda x, y: [lax.div(x, y * (y > 0)), lax.rem(x, y * (y > 0)), x // 3]
    )
    shifts = (lax.shift_left, lax.shift_right_logical, lax.shift_right_arithmetic)
    yield Case("shifts", "int32:b,6 int32:b,6", lambda x, y: [shift(x, 6 * y) for shift in shifts])
    yield Case(
        "bits", "int32:b,6 uint8:4", lambda x, y: [lax.clz(x), lax.population_count(x), ~x & 5 | x ^ 3, -y, lax.clz(y)]
    )
    yield Case(
        "bools", "b,4", lambda x: [(x > 0) ^ np.array([True, False, True, True]), (x > 0) < (x > 1), (x > 0).any(1)]
    )
    extremes = np.array([np.nan, np.inf, -1e20, 300.7, -0.9], "float32")
    yield Case("casts", "5", lambda x: [(x + extremes).astype(dtype) for dtype in ("int32", "uint8", "bool")])
    yield Case("bitcast", "b,2", lambda x: [lax.bitcast_convert_type(x, dtype) for dtype in (jnp.uint8, jnp.int32)])
    yield Case("halves", "b,4", lambda x: abs(x.astype(jnp.bfloat16) * 2).astype("float32"))
    yield Case("complex", "b,8", lambda x: [abs(jnp.fft.rfft(x)), jnp.fft.ifft(x + 2j).imag, jnp.fft.irfft(x + 0j)])
    yield Case("random", "b,3", lambda x: x + jax.random.normal(jax.random.key(3), (3,)))


def layout() -> Iterator[Case]:
    yield Case("shapes", "b,n,4", lambda x: [x.reshape(-1, 2).T, jnp.tile(x, (2, 1, 1))[::-1], x.swapaxes(0, 2)], True)
    yield Case(
        "broadcasts", "n,3", lambda x: lax.broadcast_in_dim(x, (2, x.shape[0], 4, 3), (1, 3)).transpose(3, 0, 2, 1)
    )
    yield Case("iotas", "b,n", lambda x: [jnp.tril(x), jnp.arange(x.shape[1]) * 2, jnp.eye(x.shape[0]), x / x.size])
    yield Case(
        "slices", "b,n,6", lambda x: [x[:, 1:, ::2], x[:, -1], jnp.roll(x, 2, 2), jnp.concatenate([x, x], 1)], True
    )
    yield Case("pads", "b,n", lambda x: [lax.pad(x, 7.0, [(1, 0, 2), (-1, 2, 1)]), jnp.pad(x, 1)], True)
    yield Case("static_pads", "2,5", lambda x: [lax.pad(x, 7.0, [(0, 0, 1), (-1, -2, 0)]), jnp.pad(x, 2, "reflect")])
    yield Case("dynamic_slice", "b,6 int32:", lambda x, i: lax.dynamic_slice(x, (0, 2 * i), (x.shape[0], 3)), True)
    yield Case("update_slice", "4,6 2,3 int32:2", lambda x, u, i: lax.dynamic_update_slice(x, u, (i[0], i[1])), True)


def indexing() -> Iterator[Case]:
    yield Case("take", "6,3 int32:b,n", lambda x, i: jnp.take(x, i, 0, mode="clip"), True)
    yield Case("take_or_fill", "b,6 int32:n", lambda x, i: jnp.take(x, i, 1, fill_value=9))
    yield Case("take_along_axis", "b,6 int32:b,2", lambda x, i: jnp.take_along_axis(x, i % 6, 1), True)
    yield Case("fancy", "5,3,6 int32:b int32:b", lambda x, i, j: [x[i, :, j], x[1:4, i, 2], x[i[:, None], :2, j]])
    yield Case("windows", "b,7,3 int32:b", jax.vmap(lambda x, i: lax.dynamic_slice(x, (i, 1), (3, 2))))
    yield Case("scatter_add", "6,3 int32:n n,3", lambda x, i, u: x.at[i].add(u), True)
    yield Case("scatters", "b,6 int32:4", lambda x, i: [x.at[:, i].max(0.5), x.at[0, i].min(0), x.at[:, i].mul(2.0)])
    yield Case("scatter_set", "b,6,2", lambda x: [x.at[:, np.array([4, 9, 1])].set(1), x.at[0, 1:3].set(-x[0, 3:5])])
    yield Case("scatter_windows", "b,7 b,3 int32:b", jax.vmap(lambda x, u, i: lax.dynamic_update_slice(x, u, (i,))))
    yield Case("segments", "n,2 int32:n", lambda x, i: [jax.ops.segment_sum(x, i, 4), jax.nn.one_hot(i, 3)])


def convolution(**options: Any) -> Callable[..., Any]:
    defaults = {"window_strides": (1, 1), "padding": "SAME", "dimension_numbers": ("NHWC", "HWIO", "NHWC")}
    return lambda x, w: lax.conv_general_dilated(x, w, **(defaults | options))


def products() -> Iterator[Case]:
    yield Case("dots", "b,n,4 4,3", lambda x, w: [x @ w, jnp.einsum("bnk,bmk->mbn", x, x), jnp.outer(w[0], w[1])], True)
    yield Case("int8_dot", "int8:b,4 int8:4,3", lambda x, w: jnp.dot(9 * x, 9 * w, preferred_element_type=jnp.int32))
    yield Case("conv", "b,7,6,3 3,3,3,4", convolution(window_strides=(2, 1)), True)
    yield Case("conv_any_size", "b,n,n,2 3,3,2,2", convolution(window_strides=(2, 2)))
    yield Case("conv_dilated", "b,7,7,4 2,3,2,6", convolution(rhs_dilation=(2, 1), feature_group_count=2))
    yield Case("conv_depthwise", "b,5,5,3 3,3,1,6", convolution(feature_group_count=3), True)
    yield Case("conv_cropped", "b,3,6,6 2,3,2,2", convolution(padding=[(-1, -1), (0, -2)], dimension_numbers=None))
    yield Case("conv_spread", "b,3,4,2 2,2,2,3", convolution(padding=[(3, 1), (0, 0)], lhs_dilation=(2, 3)))
    yield Case("conv_1d", "b,2,n 3,2,3", lambda x, w: lax.conv(x, w, (1,), "SAME"))
    yield Case("conv_3d", "b,2,4,4,4 3,2,2,3,2", lambda x, w: lax.conv(x, w, (1, 2, 1), "SAME"))
    transposed = partial(lax.conv_transpose, strides=(2, 2), padding="SAME")
    for size in (1, 3, 4):
        yield Case(f"conv_transposed_{size}", f"b,3,n,2 {size},{size},2,3", transposed, True)
    yield Case(
        "triangular", "b,3,3 b,3,3", lambda a, b: [solve(a + 5 * np.eye(3), b) for solve in SOLVERS], platform="tpu"
    )
    yield Case("cholesky", "b,3,3", lambda a: jnp.linalg.cholesky(a @ a.mT + np.eye(3)), platform="tpu")
    yield Case("resize", "b,4,4,2", lambda x: [jax.image.resize(x, (x.shape[0], 6, 3, 2), how) for how in RESIZINGS])


def maximum_pool(x: Any, *window: Any) -> Any:
    return lax.reduce_window(x, -jnp.inf, lax.max, *window)


def sum_pool(x: Any, *window: Any) -> Any:
    return lax.reduce_window(x, 0.0, lax.add, *window)


def pools(x: Any, sizes: tuple[int, ...]) -> list[Any]:
    strides = tuple(min(size, 2) for size in sizes)
    return [
        lax.reduce_window(x, start, how, sizes, strides, "SAME") for start, how in [(0.0, lax.add), (-np.inf, lax.max)]
    ]


def reductions() -> Iterator[Case]:
    yield Case("reductions", "b,n,3", lambda x: [x.std(1), x.prod((0, 2)), x.max(), x.min(-1, initial=-0.5)], True)
    yield Case("argmax", "b,n,3", lambda x: [x.argmax(1), x.round().argmin(-1), x.argmax(), jnp.log(x).argmax(0)])
    yield Case("reduce_bits", "int32:b,n", lambda x: lax.reduce(x, 0, lax.bitwise_xor, (1,)))
    yield Case(
        "cumulative", "b,5", lambda x: [x.cumsum(1), lax.cumprod(x, 1, True), lax.cummax(x, 1), x.cumsum(0)], True
    )
    yield Case("max_pool", "b,n,5,2", lambda x: maximum_pool(x, (1, 3, 2, 1), (1, 2, 2, 1), "SAME"), True)
    yield Case(
        "pools", "b,2,5,6", lambda x: [f(x, (1, 1, 3, 2), (1, 1, 2, 1), "SAME") for f in (maximum_pool, sum_pool)]
    )
    yield Case("pool_1d", "b,7,2", lambda x: sum_pool(x, (1, 3, 1), (1, 2, 1), "VALID"))
    yield Case("odd_pool", "b,7", lambda x: maximum_pool(x, (1, 3), (1, 2), [(0, 0), (2, 1)], (1, 2), (1, 3)))
    yield Case("sort", "b,n", lambda x: [jnp.sort(jnp.log(x)), jnp.argsort(x.round(), 0), x.argsort(descending=True)])
    yield Case("sort_by_two_keys", "int32:b,n b,n", lambda x, y: lax.sort((x % 2, y.round(), y), num_keys=2))
    yield Case("top_k_of_nans", "b,6", lambda x: lax.top_k(x.at[:, 1].set(-np.nan), 2))
    yield Case("volumes", "b,5,4,6,2", partial(pools, sizes=(1, 2, 3, 2, 1)), True)
    yield Case("open_images", "b,n,n,2", partial(pools, sizes=(1, 3, 3, 1)))
    yield Case("top_k", "b,6", lambda x: [*lax.top_k(x, 2), *lax.approx_max_k(x, 3), jnp.median(x, 1)])


def attention(x: Any, w: Any) -> Any:
    query, key, value = (jnp.einsum("bnd,dhk->bnhk", x, w[index]) for index in range(3))
    weights = jax.nn.softmax(jnp.einsum("bqhd,bkhd->bhqk", query / 2, key))
    return jnp.einsum("bhqk,bkhd->bqhd", weights, value)


def layer_norm(x: Any, scale: Any) -> Any:
    mean = x.mean(-1)
    variance = jnp.maximum(0, jnp.square(x).mean(-1) - jnp.square(mean))
    return (x - mean[..., None]) * (lax.rsqrt(variance[..., None] + 1e-6) * scale) + scale


def recurrence(x: Any, w: Any) -> Any:
    def step(state: Any, row: Any) -> Any:
        return (jnp.tanh(state @ w + row),) * 2

    return lax.scan(step, jnp.zeros_like(x[0]), x)[::-1]


def programs() -> Iterator[Case]:
    yield Case("dense", "b,20 20,16 16", lambda x, w, bias: jax.nn.relu(x @ w + bias), True)
    yield Case("attention", "b,n,8 3,8,2,4", attention, True)
    yield Case("layer_norm", "b,n,8 8", layer_norm, True)
    yield Case("scan", "n,b,3 3,3", recurrence, True)
    yield Case("while", "b,3", lambda x: lax.while_loop(lambda y: abs(y).sum() < 50, lambda y: y * 2 + x, x))
    yield Case("cond", "b,3", lambda x: lax.cond(x.sum() > 0, jnp.sin, lambda y: y * x, x), True)
    yield Case("switch", "b,3 int32:", lambda x, i: lax.switch(i, [jnp.sin, jnp.cos, jnp.exp], x))
    yield Case("checkpoint", "b,3", lambda x: lax.optimization_barrier(jax.checkpoint(jnp.sin)(x)))
    for target in ("0.9.0", "0.12.0", "0.14.0", "1.0.0"):
        yield Case(f"scan_{target}", "4,2,3 3,3", recurrence, target=target)
        yield Case(f"take_{target}", "6,3 int32:4", lambda x, i: [x[i].argmax(1), x.at[i].add(1)], target=target)


def refused() -> Iterator[Case]:
    def unsupported(x: Any) -> Any:
        pooling_gradient = jax.grad(lambda y: maximum_pool(y, (2, 2), (1, 1), "VALID").sum())(x)
        narrow = x.astype(jnp.float8_e4m3fn).astype(x.dtype)
        return jnp.linalg.inv(x), pooling_gradient, narrow, x.at[jnp.array([0, 0])].apply(jnp.sin)

    yield Case("unsupported", "3,3", unsupported)
    yield Case("equal_sizes", "b,2 b", lambda x, y: x.sum(1) + y)


def oversized_windows() -> Iterator[Case]:
    yield Case("conv_oversized", "b,2,5,2 4,2,2,3", convolution(padding="VALID", window_strides=(1, 2)))
    yield Case("conv_1d_oversized", "b,2,3 3,2,6", lambda x, w: lax.conv(x, w, (1,), [(1, 0)]))
    window = ((1, 4, 2, 1), (1, 1, 2, 1), "VALID")
    yield Case("pools_oversized", "b,2,5,2", lambda x: [f(x, *window) for f in (maximum_pool, sum_pool)])


def example(dtype: str, sizes: str, symbols: dict[str, int]) -> Any:
    shape = [symbols.get(size) or int(size) for size in sizes.split(",") if size]
    values = RNG.normal(size=shape).round(2) if dtype == "float32" else RNG.integers(-3, 8, shape)
    return np.asarray(values).astype(dtype)


def arrays(case: Case) -> Iterator[tuple[str, Any]]:
    inputs = [(text.rpartition(":")[0] or "float32", text.rpartition(":")[2]) for text in case.inputs.split()]
    scope = jax.export.SymbolicScope()
    specs = [jax.ShapeDtypeStruct(jax.export.symbolic_shape(sizes, scope=scope), dtype) for dtype, sizes in inputs]
    function = jax.jit(case.function, keep_unused=True)
    module = jax.export.export(function, platforms=[case.platform])(*specs).mlir_module_serialized
    if case.target:
        module = stablehlo.serialize_portable_artifact_str(
            stablehlo.deserialize_portable_artifact_str(module), case.target
        )
    yield "module", np.frombuffer(module, "uint8")

    def loss(*arguments: Any) -> Any:
        return jnp.square(jax.tree.leaves(case.function(*arguments))[0]).sum()

    has_symbols = any(size in SIZES[0] for _, sizes in inputs for size in sizes.split(","))
    for run, symbols in enumerate(SIZES if has_symbols else SIZES[:1]):
        arguments = [example(dtype, sizes, symbols) for dtype, sizes in inputs]
        gradients = [jax.jit(jax.grad(loss))(*arguments)] if case.has_gradient and run == 0 else []
        kinds = {"input": arguments, "output": jax.tree.leaves(function(*arguments)), "gradient": gradients}
        for kind, values in kinds.items():
            yield from ((f"{run}/{kind}/{index}", np.asarray(value)) for index, value in enumerate(values))


def main() -> None:
    # A module would otherwise name the files that it came from.
    jax.config.update("jax_traceback_in_locations_limit", 0)
    families = (arithmetic, layout, indexing, products, reductions, programs, refused, oversized_windows)
    cases = [case for family in families for case in family()]
    archive = io.BytesIO()
    np.savez(archive, **{f"{case.name}/{key}": value for case in cases for key, value in arrays(case)})
    OUTPUT.write_bytes(lzma.compress(archive.getvalue()))


if __name__ == "__main__":
    main()
