"""The cost of eager ops on tiny tensors, beside TensorFlow's. Run it from the project's root."""

import json
import statistics
import subprocess
import timeit
from collections.abc import Callable

import tensorflow as tf


def median_seconds(work: Callable[[], object], calls: int) -> float:
    return statistics.median(timeit.repeat(work, number=calls, repeat=11)) / calls


def tensorflow_seconds() -> dict[str, float]:
    x, y = tf.constant([1.0, 2, 3, 4]), tf.constant([5.0, 8, 11, 14])
    w, b = tf.Variable(0.0), tf.Variable(0.0)

    def step() -> None:
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.square(w * x + b - y))
        dw, db = tape.gradient(loss, [w, b])
        w.assign_sub(0.01 * dw)
        b.assign_sub(0.01 * db)

    return {"add": median_seconds(lambda: x + y, 2000), "tape step": median_seconds(step, 100)}


def main() -> None:
    ours = json.loads(subprocess.check_output(["cargo", "bench", "-q", "--workspace", "--bench", "eager"]))
    for name, theirs in tensorflow_seconds().items():
        ratio = theirs / ours[name]
        print(
            f"{name}: Ferroflow {ours[name] * 1e6:.2f} µs, TensorFlow {theirs * 1e6:.1f} µs, {ratio:.0f} times faster"
        )


if __name__ == "__main__":
    main()
