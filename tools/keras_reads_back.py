"""Has Keras 3 load what `ferroflow convert` writes from each test model, and compares the outputs.

Usage: keras_reads_back.py PATH_TO_FERROFLOW
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import keras
import numpy as np

FOLDER = Path(__file__).parent.parent / "crates/ferroflow/tests/data/keras"

# Keras 3 lacks what these need.
SKIPPED = ("shapes", "time_major", "custom")
# Keras 3 would treat the masks of this one otherwise than Keras 2 did.
REFUSED = "masked_keras2.keras"


def check_refusal(scratch: str) -> None:
    for ending in (".keras", ".h5"):
        subprocess.run([sys.argv[1], "convert", FOLDER / REFUSED, f"{scratch}/refused{ending}"], check=True)
        try:
            keras.models.load_model(f"{scratch}/refused{ending}")
        except (TypeError, ValueError) as error:
            assert "Keras 3 would" in str(error), error
        else:
            raise AssertionError(f"Keras loads {REFUSED} as {ending}, and would compute it otherwise")


def check_optimizers(scratch: str) -> None:
    """The state of optimizers whose variables have an unusual order, through a whole file and through shards."""
    by_path = keras.optimizers.OptimizerMap(keras.optimizers.Adam(), {".*/bias": keras.optimizers.Adam(0.1)})
    for optimizer in (
        keras.optimizers.Adafactor(gradient_accumulation_steps=2, use_ema=True),
        keras.optimizers.Muon(),
        keras.optimizers.LossScaleOptimizer(keras.optimizers.Nadam(), dynamic_growth_steps=2),
        keras.optimizers.LossScaleOptimizer(keras.optimizers.Adafactor()),
        keras.optimizers.MultiOptimizer(by_path),
    ):
        model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(3)])
        model.compile(optimizer, "mse", run_eagerly=True)
        model.fit(np.eye(3, 2), np.eye(3), batch_size=1, verbose=0)
        original, whole, index = (f"{scratch}/{name}" for name in ("theirs.keras", "ours.keras", "ours.weights.json"))
        model.save(original)
        subprocess.run([sys.argv[1], "convert", original, whole], check=True)
        subprocess.run([sys.argv[1], "convert", original, index, "--max-shard-size", str(40 / 2**30)], check=True)
        loaded, sharded = keras.models.load_model(whole), keras.models.load_model(whole)
        for variable in sharded.weights + sharded.optimizer.variables:
            variable.assign(np.zeros(variable.shape))
        sharded.load_weights(index)
        for copy in (loaded, sharded):
            pairs = zip(copy.weights + copy.optimizer.variables, model.weights + optimizer.variables, strict=True)
            for got, wanted in pairs:
                np.testing.assert_array_equal(got.numpy(), wanted.numpy(), f"{optimizer.name}: {wanted.path}")


def check_policies(scratch: str) -> None:
    """Quantised and mixed models keep their policies, their weights and the scale of their loss."""
    keras.mixed_precision.set_global_policy("mixed_float16")
    mixed = keras.Sequential([keras.Input((4,)), keras.layers.Dense(3), keras.layers.Dense(1, dtype="float32")])
    keras.mixed_precision.set_global_policy("float32")
    mixed.compile("adam", "mse", run_eagerly=True)
    mixed.fit(np.eye(4), np.ones(4), batch_size=1, verbose=0)
    mixed.save(f"{scratch}/mixed.keras")
    records, ids = FOLDER.parent.parent / "keras/records/policies", np.array([[3, 1, 0, 2]])
    quantized = [
        (path, keras.models.load_model(path)) for path in (records / "mapped.keras", records / "int8_bfloat16.keras")
    ]
    for original, theirs in [(Path(scratch, "mixed.keras"), mixed), *quantized]:
        for ending in (".keras", ".h5"):
            subprocess.run([sys.argv[1], "convert", original, f"{scratch}/policies{ending}"], check=True)
            ours = keras.models.load_model(f"{scratch}/policies{ending}")
            assert [layer.compute_dtype for layer in ours.layers] == [layer.compute_dtype for layer in theirs.layers]
            pairs = [(ours(ids), theirs(ids)), *zip(ours.weights, theirs.weights, strict=True)]
            if theirs.compiled and ending == ".keras":
                pairs += zip(ours.optimizer.variables, theirs.optimizer.variables, strict=True)
            for got, wanted in pairs:
                assert got.dtype == wanted.dtype, f"{original} as {ending}"
                np.testing.assert_array_equal(np.float64(got.numpy()), np.float64(wanted.numpy()), f"{original}")


def main() -> None:
    expected = np.load(FOLDER / "expected.npz")
    names = sorted({key.split("/")[0] for key in expected if not key.startswith(SKIPPED)} - {REFUSED})
    with tempfile.TemporaryDirectory() as scratch:
        check_refusal(scratch)
        check_optimizers(scratch)
        check_policies(scratch)
        for name in names:
            inputs = [expected[key] for key in expected if key.startswith(f"{name}/input_")]
            for ending in (".keras", ".h5", ".weights.h5"):
                subprocess.run([sys.argv[1], "convert", FOLDER / name, f"{scratch}/model{ending}"], check=True)
                if ending == ".weights.h5":
                    model = keras.models.load_model(f"{scratch}/model.keras")
                    model.set_weights([np.zeros_like(weight) for weight in model.get_weights()])
                    model.load_weights(f"{scratch}/model{ending}")
                else:
                    model = keras.models.load_model(f"{scratch}/model{ending}")
                named = {spec.name: array for spec, array in zip(model.inputs, inputs, strict=True)}
                for index, output in enumerate(keras.tree.flatten(model(named if len(inputs) > 1 else inputs[0]))):
                    wanted = expected[f"{name}/output_{index}"]
                    np.testing.assert_allclose(output, wanted, 1e-4, 1e-5, err_msg=f"{name} as {ending}")
                # Keras 3 builds a .h5 file's optimizer for no variables, so it cannot go on training from one, even its own.
                if f"{name}/y" in expected and ending != ".h5":
                    model.fit(inputs[0], expected[f"{name}/y"], shuffle=False, verbose=0)
                    for index, weight in enumerate(model.get_weights()):
                        wanted = expected[f"{name}/resumed_{index}"]
                        np.testing.assert_allclose(weight, wanted, 1e-4, 1e-5, err_msg=f"{name} as {ending}, resumed")
    print(f"Keras {keras.__version__} read back {len(names)} models in three formats")


if __name__ == "__main__":
    main()
