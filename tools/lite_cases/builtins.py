"""Tables, text, random numbers, control flow, and the builtins that take more than TensorFlow's ops do."""

from collections.abc import Iterator
from itertools import product

from ai_edge_litert import schema_py_generated as schema

from .models import Case, Graph, Operator, Tensor, case, constant, floats, given, noise, table

TYPES = schema.TensorType


def arithmetic() -> Iterator[Case]:
    x = given(noise(2, 3, 2))
    yield case("fake_quant", Operator("FAKE_QUANT", [x], options=table("FakeQuantOptions", min=-0.7, max=1, numBits=4)))
    axes, kept = constant([1, -2, 0]), table("ReducerOptions", keepDims=True)
    yield case("repeated_axes", *(Operator(name, [x, axes], options=kept) for name in ("SUM", "MEAN", "REDUCE_MAX")))
    yield case("old_scalar", Operator("RESHAPE", [given([2.0])], options=table("ReshapeOptions", newShape=[0])))
    z = given([1 + 2j, -3j], "complex128")
    yield case("parts", *(Operator(name, [z], [Tensor("float64")]) for name in ("REAL", "IMAG", "COMPLEX_ABS")))
    ids = given([2, 0])
    yield case(
        "scalars_as_vectors",
        Operator("PADV2", [x, constant([[0, 1], [1, 0], [0, 0]]), constant([7.0])]),
        Operator("CUMSUM", [x, constant([1])], options=table("CumsumOptions", exclusive=True)),
        Operator("ONE_HOT", [ids, *map(constant, ([3], [5.0], [1.0]))], options=table("OneHotOptions", axis=0)),
        *(Operator(f"UNSORTED_SEGMENT_{how}", [x, ids, constant([3])]) for how in ("SUM", "PROD", "MAX", "MIN")),
    )
    yield case(
        "scalars_and_nothing",
        Operator("SUM", [given(2.0), constant([0])], options=kept),
        *(Operator(name, [given(noise(2, 0)), constant([1])], options=kept) for name in ("REDUCE_MAX", "REDUCE_MIN")),
        Operator("SELECT", [given([False]), given(1.0), given(2.0)]),
    )
    inputs = [ids, constant([4], "int64"), given(noise(2)), constant([9.0])]
    yield case("sparse_to_dense", Operator("SPARSE_TO_DENSE", inputs, options=table("SparseToDenseOptions")))
    for name, scale in [("plain", None), ("quantized", 0.3)]:
        pair = [given(noise(2, 2) * 60, "int8") for _ in range(2)]
        pair = [matrix.quantized(scale) if scale else matrix for matrix in pair]
        options = table("BatchMatMulOptions", adjY=True)
        yield case(f"wide_product_{name}", Operator("BATCH_MATMUL", pair, [Tensor("int32")], options))
    inputs = [given(abs(noise(1, 2, 2, 1)) * 100, "uint8"), constant([3, 5])]
    resizing = Operator("RESIZE_BILINEAR", inputs, [Tensor("uint8")], table("ResizeBilinearOptions"))
    yield case("resize_bytes", resizing, tolerance=1)
    for name, padding, dilation, shape in [
        ("same", 0, 1, [1, 4, 3, 6, 2]),
        ("valid", 1, 1, [1, 4, 5, 7, 2]),
        ("dilated", 1, 2, [1, 4, 7, 7, 2]),
    ]:
        steps = {"strideD": 2, "strideH": 1, "strideW": 3, "dilationHFactor": dilation}
        options = table("Conv3DOptions", padding=padding, fusedActivationFunction=1, **steps)
        inputs = [constant(shape), constant(noise(2, 3, 4, 2, 3)), given(noise(1, 2, 3, 2, 3)), constant(noise(2))]
        yield case(f"conv_3d_transpose_{name}", Operator("CONV_3D_TRANSPOSE", inputs, options=options))


def lookups() -> Iterator[Case]:
    words, numbers = [b"one", b"two", b"three"], [1, 20, 3]
    for name, keys, values, wanted, default in [
        ("of_words", constant(words), constant(numbers, "int64"), given([[b"two", b"x"]]), constant([-1], "int64")),
        ("of_numbers", constant(numbers, "int64"), constant(words), given([3, 4, 1], "int64"), constant([b"?"])),
    ]:
        dtypes = {"keyDtype": getattr(TYPES, keys.dtype.upper()), "valueDtype": getattr(TYPES, values.dtype.upper())}
        handle = Tensor("resource", [1])
        opening = Operator("HASHTABLE", [], [handle], table("HashtableOptions", tableId=5, **dtypes))
        yield case(
            f"table_{name}",
            Operator("CALL_ONCE", [], [], table("CallOnceOptions", initSubgraphIndex=1)),
            opening,
            Operator("HASHTABLE_FIND", [handle, wanted, default], [Tensor(values.dtype)]),
            Operator("HASHTABLE_SIZE", [handle], [Tensor("int64")]),
            Graph(opening, Operator("HASHTABLE_IMPORT", [handle, keys, values], [])),
        )
    for rows in (constant(noise(3, 2)), constant(words)):
        inputs = [given([7, -9, 0, 100, -4]), constant([-4, 0, 7]), rows]
        outputs = [Tensor(rows.dtype), Tensor("uint8")]
        yield case(f"sorted_lookup_{rows.dtype}", Operator("HASHTABLE_LOOKUP", inputs, outputs))

    for combiner, (indices, shape) in product(range(3), [([[0, 0], [2, 0], [2, 1]], [4, 2]), ([[0], [1], [3]], [4])]):
        inputs = [given([1, 3, 0]), given(indices), given(shape), given([1.0, 2.0, 0.5]), constant(noise(4, 2, 3))]
        options = table("EmbeddingLookupSparseOptions", combiner=combiner)
        lookup = Operator("EMBEDDING_LOOKUP_SPARSE", inputs, options=options)
        yield case(f"sparse_embedding_{combiner}_{len(shape)}", lookup)
    for kind, weights in product((1, 2), ([], [given(noise(4))])):
        inputs = [constant(noise(3, 5)), given([[12, 5], [7, 7], [-1, 90], [3, 4]]), *weights]
        projection = Operator("LSH_PROJECTION", inputs, [Tensor("int32")], table("LSHProjectionOptions", type=kind))
        yield case(f"lsh_{kind}_{len(weights)}", projection)


def skip_grams() -> Iterator[Case]:
    for name, sentence, size, skip, shorter in [
        ("pairs", b"the quick\tbrown  fox ", 2, 0, False),
        ("skipping", b"a b c d e f", 3, 2, False),
        ("shorter", b" a b c d e", 3, 1, True),
        ("none", b"a b", 3, 1, True),
    ]:
        options = table("SkipGramOptions", ngramSize=size, maxSkipSize=skip, includeAllNgrams=shorter)
        yield case(f"skip_gram_{name}", Operator("SKIP_GRAM", [given([sentence])], [Tensor("string")], options))


def random_numbers() -> Iterator[Case]:
    seeds = table("RandomOptions", seed=87654321, seed2=-3)
    for name in ("RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL"):
        yield case(name.lower(), Operator(name, [given([2, 5])], options=seeds))
    yield case("unseeded", Operator("RANDOM_UNIFORM", [given([2, 5])]), calls=[])
    logits = noise(3, 4)
    logits[1, 2] = float("-inf")
    for dtype in ("int32", "int64"):
        yield case(f"multinomial_{dtype}", Operator("MULTINOMIAL", [given(logits), given(5)], [Tensor(dtype)], seeds))


def control_flow() -> Iterator[Case]:
    def unary(name: str) -> Graph:
        x = floats(3)
        return Graph(Operator(name, [x], [floats(3)]), inputs=[x])

    x, branches = given(noise(3)), table("StablehloCaseOptions", branchSubgraphIndices=[1, 2, 3])
    for index in (1, -1):
        choice = Operator("STABLEHLO_CASE", [given(index), x], [floats(3)], branches)
        yield case(f"case_{index}", choice, *map(unary, ("NEG", "SQUARE", "EXP")))
    options = table("StableHLOCompositeOptions", name="my.sine", decompositionSubgraphIndex=1, compositeAttributes=[])
    yield case("composite", Operator("STABLEHLO_COMPOSITE", [x], [floats(3)], options), unary("SIN"))


def refused() -> Iterator[Case]:
    names = [name for name in vars(schema.BuiltinOperator) if name.isupper() and name != "CUSTOM"]
    yield case("refused_builtins", *(Operator(name, [], []) for name in names), calls=[])
    x = given(noise(2))
    callee = Graph(
        Operator("STABLEHLO_SORT", [x]),
        Operator("DEQUANTIZE", [Tensor("float8_e5m2", [1], data=b"\0")]),
        Operator("TransformLandmarks", [x], options=b""),
    )
    unused = Graph(Operator("CALL", [x]))
    operators = [
        Operator(name, [x], options=b"") for name in ("Mystery", "ADD", "ReadFile", "FlexWriteFile", "FlexOdd")
    ]
    once = Operator("CALL_ONCE", [], [], table("CallOnceOptions", initSubgraphIndex=1))
    yield case("refused_mixture", once, *operators, callee, unused, calls=[])
    saving = Graph(Operator("FlexSave", [x], options=b""))
    yield case("signatures", Operator("NEG", [x]), saving, signatures=["infer", "save"])


def growing_variable() -> Iterator[Case]:
    """LiteRT lets a read follow its variable's shape if it declares none of its own."""
    handle, before, longer = Tensor("resource"), floats(), floats()
    opening = Operator("VAR_HANDLE", [], [handle], table("VarHandleOptions", container="", sharedName="rows"))
    yield case(
        "growing_variable",
        Operator("CALL_ONCE", [], [], table("CallOnceOptions", initSubgraphIndex=1)),
        opening,
        Operator("READ_VARIABLE", [handle], [before]),
        Operator("CONCATENATION", [before, given([[3.0, 4.0]])], [longer], table("ConcatenationOptions")),
        Operator("ASSIGN_VARIABLE", [handle, longer], []),
        Operator("READ_VARIABLE", [handle]),
        Graph(opening, Operator("ASSIGN_VARIABLE", [handle, constant([[1.0, 2.0]])], [])),
    )


def cases() -> Iterator[Case]:
    for family in (arithmetic, lookups, skip_grams, random_numbers, control_flow, refused, growing_variable):
        yield from family()
