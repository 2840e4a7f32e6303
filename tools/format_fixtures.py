"""Writes the fixtures of ferroflow-formats with TensorFlow, tf_keras, NumPy and h5py.

Usage: python tools/format_fixtures.py
"""

import contextlib
import shutil
import tempfile
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import tensorflow as tf
import tf_keras

DATA = Path(__file__).resolve().parent.parent / "crates/ferroflow-formats/tests/data"
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
NUMERIC = ["bool", *INTEGERS, "float16", "float32", "float64", "complex64", "complex128"]
WORDS = [b"", b"one", "caf\u00e9".encode()]
BFLOAT16 = tf.bfloat16.as_numpy_dtype


def sample(dtype: Any) -> Any:
    """0 to 5 in two rows. Complex numbers have an imaginary part of 1."""
    values = np.arange(6).reshape(2, 3)
    return (values + 1j if np.dtype(dtype).kind == "c" else values).astype(dtype)


def write_numpy() -> None:
    arrays = {name: sample(name) for name in NUMERIC}
    np.savez("stored.npz", **arrays, string=np.array(WORDS))
    swapped = {name: np.asfortranarray(array.astype(array.dtype.newbyteorder(">"))) for name, array in arrays.items()}
    np.savez_compressed("big_endian_fortran.npz", **swapped, string=np.array([w.decode() for w in WORDS], ">U4"))
    for version in (1, 2, 3):
        with open(f"version{version}.npy", "wb") as file:
            cube = np.asfortranarray(np.arange(24, dtype="u1").reshape(2, 3, 4))
            np.lib.format.write_array(file, cube, (version, 0))
    np.save("object.npy", np.array([{}]))
    np.save("structured.npy", np.zeros(1, [("x", "f4")]))


def write_bundle() -> None:
    """Two shards: whole tensors in the first, and the slices of partitioned ones in the second."""
    whole = {name: sample(name) for name in NUMERIC} | {"bfloat16": sample(BFLOAT16), "string": WORDS}
    wide = (np.arange(400) % 251).astype("u1").reshape(2, 200)
    slices = [
        ("wide", "2 200 -:0,130", wide[:, :130]),
        ("wide", "2 200 -:130,70", wide[:, 130:]),
        ("words", "3 0,1", WORDS[:1]),
        ("words", "3 1,2", WORDS[1:]),
    ]
    with tempfile.TemporaryDirectory() as scratch:
        prefixes = [f"{scratch}/whole", f"{scratch}/sliced"]
        for prefix, rows in zip(prefixes, ([(name, "", value) for name, value in whole.items()], slices), strict=True):
            names, specs, values = zip(*rows, strict=True)
            tensors = [tf.constant(value) for value in values]
            tf.raw_ops.SaveV2(prefix=prefix, tensor_names=names, shape_and_slices=specs, tensors=tensors)
        tf.raw_ops.MergeV2Checkpoints(
            checkpoint_prefixes=prefixes, destination_prefix="./sharded", delete_old_dirs=False
        )
    state = tf.compat.v1.train.generate_checkpoint_state_proto(".", 'caf\u00e9 "2"', ["a"], [1.5, 2.5], 0.5)
    state.model_checkpoint_path = state.all_model_checkpoint_paths[-1]
    Path("checkpoint").write_text(str(state), encoding="utf-8")


def write_constants() -> None:
    """Each type packed, and as a list whose last value repeats."""
    graph = tf.compat.v1.GraphDef()
    for name in [*NUMERIC, "bfloat16", "string"]:
        values = np.array(WORDS, object) if name == "string" else sample(tf.as_dtype(name).as_numpy_dtype)
        tensors = {name: tf.make_tensor_proto(values)}
        tensors[f"{name}/repeated"] = tf.make_tensor_proto(values.ravel()[:2], shape=[5])
        for key, tensor in tensors.items():
            graph.node.add(name=key, op="Const").attr["value"].tensor.CopyFrom(tensor)
    Path("constants.pb").write_bytes(graph.SerializeToString(deterministic=True))


def write_saved_model() -> None:
    model = tf_keras.Sequential([tf_keras.layers.Dense(1, input_shape=[2], name="head")])
    model.set_weights([np.array([[2.0], [3.0]]), np.array([4.0])])
    model.save("saved_model")
    Path("saved_model/assets").rmdir()
    Path("saved_model/fingerprint.pb").unlink()


def write_records() -> None:
    example = tf.train.Example()
    example.features.feature["label"].int64_list.value.append(-7)
    example.features.feature["score"].float_list.value.append(0.5)
    example.features.feature["word"].bytes_list.value.append(b"one")
    for compression in ("", "GZIP", "ZLIB"):
        with tf.io.TFRecordWriter(f"{compression.lower() or 'plain'}.tfrecord", compression) as writer:
            writer.write(example.SerializeToString(deterministic=True))
            writer.write(b"")


def write_hdf5() -> None:
    with h5py.File("h5py.h5", "w") as file:
        file.attrs.update(text="caf\u00e9", fixed=np.bytes_("tensorflow"), count=3, rate=0.5, sizes=[1, 2], nothing=[])
        file.attrs.update(names=["a", "bc"], fixed_names=np.array([b"a", b"bc"]))
        for name in NUMERIC:
            file[f"types/{name}"] = sample(name)
        file["types/bfloat16"] = sample(BFLOAT16).view("V2")
        file["types/bfloat16"].attrs["dtype"] = "bfloat16"
        file["types/string"] = np.array(WORDS, h5py.string_dtype())
        file["fixed_strings"] = np.array(WORDS)
        file["big_endian"] = sample(">f4")
        file["scalar"] = np.int64(7)
        file.create_dataset("compressed", data=sample("f4"), chunks=(1, 2), compression="gzip", shuffle=True)
        file.create_dataset("unwritten", shape=(1 << 40,), dtype="f4")
        file.create_dataset("outside", shape=(4,), dtype="u1", external=[("version1.npy", 0, 4)])
        file["links/external"] = h5py.ExternalLink("h5py.h5", "/scalar")
        file["cycle/again"] = file.create_group("cycle")


def write_annotated_hdf5() -> None:
    """What other tools add to a model's file."""
    with h5py.File("annotated.h5", "w", userblock_size=4096) as file:
        file.attrs.update(text="kept", opaque=np.void(b"abc"), half=np.float16(1.5), pair=np.zeros((), "i4,f4"))
        file["layers/scalar"] = np.int64(7)
        file["alias"] = h5py.SoftLink("/layers")
        file["layers/dangling"] = h5py.SoftLink("/absent")


def main() -> None:
    shutil.rmtree(DATA, ignore_errors=True)
    DATA.mkdir(parents=True)
    with contextlib.chdir(DATA):
        for write in (write_numpy, write_bundle, write_constants, write_saved_model, write_records, write_hdf5):
            write()
        write_annotated_hdf5()


if __name__ == "__main__":
    main()
