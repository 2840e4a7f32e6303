"""Writing .tflite files operator by operator, since the converter never emits some of them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

RNG = np.random.default_rng(0)


def table(kind: str, **fields: Any) -> Any:
    """A table of the schema."""
    made = getattr(schema, f"{kind}T")()
    for name, value in fields.items():
        assert hasattr(made, name), f"{kind} has no field {name}"
        setattr(made, name, value)
    return made


def noise(*shape: int) -> Any:
    """Multiples of 1/16, which compress well."""
    return np.asarray(np.round(RNG.normal(size=shape) * 10) / 16, "float32")


@dataclass(eq=False)
class Tensor:
    dtype: str
    shape: Sequence[int] = ()
    # What a graph's input is given.
    given: Any = None
    data: bytes = b""
    # The other fields of its table.
    fields: dict[str, Any] = field(default_factory=dict)
    # For one that is quantised in blocks: their scales and their length.
    blocks: "tuple[Tensor, int] | None" = None

    def quantized(self, scale: Any, zero_point: int = 0) -> "Tensor":
        scales = np.float32(scale).reshape(-1)
        self.fields["quantization"] = table(
            "QuantizationParameters", scale=scales, zeroPoint=[zero_point] * len(scales)
        )
        return self


def as_array(value: Any, dtype: str | None) -> Any:
    """Python's numbers are 32 bits wide here."""
    array = np.asarray(value, dtype)
    is_typed = dtype or isinstance(value, np.ndarray | np.generic)
    return array if is_typed else array.astype({"f": "float32", "i": "int32"}.get(array.dtype.kind, array.dtype))


def given(value: Any, dtype: str | None = None) -> Tensor:
    array = as_array(value, dtype)
    return Tensor("string" if array.dtype.kind == "S" else array.dtype.name, array.shape, given=array)


def constant(value: Any, dtype: str | None = None) -> Tensor:
    array = as_array(value, dtype)
    if array.dtype.kind != "S":
        return Tensor(array.dtype.name, array.shape, data=array.tobytes())
    bounds = np.cumsum([4 * (array.size + 2), *map(len, array.flat)])
    return Tensor("string", array.shape, data=np.int32([array.size, *bounds]).tobytes() + b"".join(array.flat))


def state(*shape: int) -> Tensor:
    return Tensor("float32", shape, fields={"isVariable": True})


def floats(*shape: int) -> Tensor:
    """An output. LiteRT works out the shapes of most."""
    return Tensor("float32", shape)


@dataclass
class Operator:
    name: str
    inputs: Sequence[Tensor | None]
    outputs: Sequence[Tensor] = field(default_factory=lambda: [floats()])
    # A table for a builtin, and bytes for a custom operator.
    options: Any = None
    version: int = 1

    def code(self) -> Any:
        is_custom = isinstance(self.options, bytes)
        number = getattr(schema.BuiltinOperator, "CUSTOM" if is_custom else self.name)
        names = {"builtinCode": number, "deprecatedBuiltinCode": min(number, 127)}
        return table("OperatorCode", customCode=self.name if is_custom else None, version=self.version, **names)

    def option_fields(self) -> dict[str, Any]:
        if self.options is None:
            return {}
        if isinstance(self.options, bytes):
            return {"customOptions": list(self.options)}
        kind = type(self.options).__name__.removesuffix("T")
        if hasattr(schema.BuiltinOptions, kind):
            return {"builtinOptions": self.options, "builtinOptionsType": getattr(schema.BuiltinOptions, kind)}
        return {"builtinOptions2": self.options, "builtinOptions2Type": getattr(schema.BuiltinOptions2, kind)}


class Graph:
    """By default it takes the tensors that are given values, and returns the outputs that nothing uses."""

    def __init__(self, *operators: Operator, inputs: Sequence[Tensor] = (), outputs: Sequence[Tensor] = ()) -> None:
        used = [tensor for operator in operators for tensor in operator.inputs if tensor]
        made = [tensor for operator in operators for tensor in operator.outputs]
        scales = [tensor.blocks[0] for tensor in used if tensor.blocks]
        self.operators = operators
        self.tensors = list(dict.fromkeys([*inputs, *used, *made, *outputs, *scales]))
        self.inputs = inputs or [tensor for tensor in self.tensors if tensor.given is not None]
        self.outputs = outputs or [tensor for tensor in made if tensor not in used]

    def numbers(self, tensors: Sequence[Tensor | None]) -> list[int]:
        return [self.tensors.index(tensor) if tensor else -1 for tensor in tensors]

    def signature(self, key: str, number: int) -> Any:
        inputs, outputs = (
            [table("TensorMap", name=f"{stem}{at}", tensorIndex=tensor) for at, tensor in enumerate(self.numbers(side))]
            for stem, side in (("x", self.inputs), ("y", self.outputs))
        )
        return table("SignatureDef", signatureKey=key, subgraphIndex=number, inputs=inputs, outputs=outputs)

    def add_to(self, model: Any) -> None:
        subgraph = table("SubGraph", inputs=self.numbers(self.inputs), outputs=self.numbers(self.outputs))
        subgraph.tensors, subgraph.operators = [], []
        for tensor in self.tensors:
            fields = {"shape": list(tensor.shape), "type": getattr(schema.TensorType, tensor.dtype.upper())}
            if tensor.data:
                fields["buffer"] = len(model.buffers)
                model.buffers.append(table("Buffer", data=list(tensor.data)))
            if tensor.blocks:
                scales, length = tensor.blocks
                blocks = table(
                    "BlockwiseQuantization", scales=self.tensors.index(scales), zeroPoints=-1, blockSize=length
                )
                kind = schema.QuantizationDetails.BlockwiseQuantization
                fields["quantization"] = table("QuantizationParameters", details=blocks, detailsType=kind)
            subgraph.tensors.append(table("Tensor", name="", **fields, **tensor.fields))
        for operator in self.operators:
            ends = {"inputs": self.numbers(operator.inputs), "outputs": self.numbers(operator.outputs)}
            code = len(model.operatorCodes)
            subgraph.operators.append(table("Operator", opcodeIndex=code, **ends, **operator.option_fields()))
            model.operatorCodes.append(operator.code())
        model.subgraphs.append(subgraph)


@dataclass
class Case:
    name: str
    model: bytes
    inputs: Sequence[Any]
    # The error that is allowed, where LiteRT computes in integers.
    tolerance: float = 0
    needs_xnnpack: bool = False
    # The outputs of each call, for a model that LiteRT does not run by itself.
    calls: Sequence[Sequence[Any]] | None = None


def case(name: str, *parts: Operator | Graph, signatures: Sequence[str] = (), **settings: Any) -> Case:
    """A model of a main graph, which may be just its operators, and of other subgraphs, which may be signatures."""
    operators = [part for part in parts if isinstance(part, Operator)]
    graphs = [Graph(*operators)] * bool(operators) + [part for part in parts if isinstance(part, Graph)]
    model = table("Model", version=3, operatorCodes=[], subgraphs=[], buffers=[table("Buffer")])
    for graph in graphs:
        graph.add_to(model)
    model.signatureDefs = [graphs[number].signature(key, number) for number, key in enumerate(signatures)] or None
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return Case(name, bytes(builder.Output()), [tensor.given for tensor in graphs[0].inputs], **settings)
