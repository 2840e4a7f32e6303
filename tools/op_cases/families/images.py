"""Resampling, boxes and codecs."""

from collections.abc import Iterator

import numpy as np
import tensorflow as tf

from ..calls import RNG, Call, call, normal, unit


def calls() -> Iterator[Call]:
    batch = unit(2, 5, 6, 2)
    for kernel in ("lanczos1", "lanczos3", "lanczos5", "gaussian", "box", "triangle", "keyscubic", "mitchellcubic"):
        place = {"size": [4, 9], "scale": [0.6, 1.5], "translation": [0.3, -1.0]}
        yield call("ScaleAndTranslate", images=batch, kernel_type=kernel, antialias=kernel != "lanczos1", **place)
    yield call("ResizeArea", images=batch, size=[3, 8], align_corners=True)
    for mode in ("CONSTANT", "REFLECT", "WRAP", "NEAREST"):
        for interpolation in ("NEAREST", "BILINEAR"):
            warp = {"transforms": [[1.7, -2.1, 0.33, 2.3, 1.9, -7.77, 0.01, 0.02]], "fill_value": 0.5}
            style = {"interpolation": interpolation, "fill_mode": mode}
            yield call(
                "ImageProjectiveTransformV3", images=batch, output_shape=[8, 9], **warp, **style
            ).without_gradients()
    for padding in ("SAME", "VALID"):
        window = {"ksizes": [1, 2, 3, 1], "strides": [1, 2, 1, 1], "rates": [1, 1, 2, 1]}
        yield call("ExtractImagePatches", images=batch, padding=padding, **window)
    crops = {"boxes": [[-0.2, 0.1, 0.9, 1.3], [0.8, 0.7, 0.1, 0.25]], "box_ind": [1, 0]}
    yield call("CropAndResize", image=batch, crop_size=[1, 4], extrapolation_value=7.0, **crops)
    yield call("CropAndResize", image=batch, crop_size=[3, 3], **crops)
    for op in ("ExtractGlimpse", "ExtractGlimpseV2"):
        for centered in (False, True):
            flags = {"centered": centered, "normalized": not centered, "uniform_noise": False, "noise": "zero"}
            yield call(op, input=batch, size=[3, 4], offsets=[[0.1, 0.9], [-0.7, 0.4]], **flags)
    yield call("DrawBoundingBoxes", images=unit(1, 6, 6, 3), boxes=[[[0.2, -0.5, 0.7, 0.8], [0.4, 0.4, 1.5, 1.0]]])
    best = {"scores": unit(12), "max_output_size": 10}
    yield call("NonMaxSuppression", boxes=unit(12, 4), iou_threshold=0.1, **best)
    yield call("NonMaxSuppressionV2", boxes=unit(12, 4), iou_threshold=0.1, **best)
    limits = {"iou_threshold": 0.2, "score_threshold": 0.3}
    yield call("NonMaxSuppressionV4", boxes=unit(12, 4), pad_to_max_output_size=True, **limits, **best)
    yield call("NonMaxSuppressionV5", boxes=unit(12, 4), soft_nms_sigma=0.05, **limits, **best)
    yield call("NonMaxSuppressionWithOverlaps", overlaps=unit(12, 12), overlap_threshold=0.7, score_threshold=0, **best)
    sizes = {"max_output_size_per_class": 2, "max_total_size": 9, "pad_per_class": True}
    yield call("CombinedNonMaxSuppression", boxes=normal(2, 6, 3, 4), scores=unit(2, 6, 3), **sizes, **limits)
    for given in (1, 2, 3, 4):
        png = tf.io.encode_png(RNG.integers(256, size=(2, 3, given), dtype="uint8")).numpy()
        yield call("DecodePng", contents=png, channels=3)
    yield call("DecodePng", contents=png[:40])
    yield call("DecodeImage", contents=tf.io.encode_png(np.array([[[513], [65535]]], "uint16")).numpy())
