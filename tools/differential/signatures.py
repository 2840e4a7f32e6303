"""Turns a constructor's signature into variations: each option by itself, with each value that is worth trying."""

import inspect
from collections.abc import Iterator
from typing import Any

Options = dict[str, Any]

# What to try for an option of that name. A callable gets the Keras module. Booleans are flipped, and other floats are
# set to 0.3.
VALUES: dict[str, list[Any]] = {
    "activation": [None, "hard_sigmoid"],
    "adam_lr_ratio": [0.5],
    "attention_axes": [1, -2],
    "average": ["micro", "macro", "weighted"],
    "axes": [1, -1, (1, 1), (-1, 2)],
    "axis": [1, -2, (1, 2), (-1, 1), None],
    "backward_layer": [lambda k: k.layers.GRU(2, return_sequences=True, go_backwards=True)],
    "bias_axes": ["d", "bd"],
    "bins": [16],
    "bounding_box_format": ["xywh"],
    "class_aggregation": ["variance_weighted_average", None],
    "class_id": [1],
    "clipnorm": [0.1],
    "clipvalue": [0.05],
    "cropping": [(1, 0), ((0, 1), (2, 0))],
    "curve": ["PR", "PRGAIN"],
    "data_format": ["channels_first"],
    "decay_steps": [2.5],
    "depth_multiplier": [2],
    "dilation_rate": [2, (1, 2)],
    "dynamic_growth_steps": [2],
    "ema_overwrite_frequency": [2],
    "encoding": ["latin-1"],
    "exclude_layers": [["hidden"]],
    "fft_length": [8],
    "fill_mode": ["constant"],
    "flash_attention": [False],
    "frame_length": [5],
    "frame_step": [2],
    "global_clipnorm": [0.1],
    "gradient_accumulation_steps": [2],
    "groups": [2, -1],
    "height": [8],
    "ignore_class": [0],
    "implementation": [2, 3],
    "input_length": [4],
    "interpolation": ["nearest", "bilinear", "bicubic", "area", "lanczos3", "gaussian"],
    "k": [2],
    "kernel_size": [3, (1, 3)],
    "label_smoothing": [0.3],
    "label_weights": [[1.0, 2.0, 0.0, 3.0]],
    "logit_soft_cap": [2.0],
    "lora_alpha": [4],
    "lora_rank": [2],
    "loss_scale_factor": [8.0],
    "mask_token": [0, "c"],
    "mask_value": [1],
    "max_freq": [3000.0],
    "max_tokens": [9],
    "max_value": [0.0, 0.7],
    "mean": [0.5],
    "merge_mode": ["sum", "mul", "ave", None],
    "ngrams": [2, (2,)],
    "ns_steps": [2],
    "num_labels": [4],
    "num_mel_bins": [2],
    "num_oov_indices": [3],
    "num_regressors": [1],
    "num_thresholds": [5],
    "offset": [0.3, [1.0, 2.0, 3.0, 4.0]],
    "oov_method": ["farmhash"],
    "oov_token": ["c"],
    "output_mode": ["one_hot", "multi_hot", "count"],
    "output_padding": [0],
    "output_sequence_length": [2, 7],
    "output_shape": [(5, 2)],
    "output_size": [1, (2, 4)],
    "padding": ["same", "causal", 2, (1, 2), ((0, 1), (2, 0))],
    "pool_size": [3, (1, 2)],
    "power_iterations": [3],
    "recurrent_activation": [None, "hard_sigmoid"],
    "reduction": ["sum", "mean_with_sample_weight", None],
    "renorm_clipping": [{"rmin": 0.9, "rmax": 1.1, "dmax": 0.1}],
    "reverse_dtype": ["float64"],
    "salt": [7, [7, 8]],
    "sampling_rate": [8000],
    "scaling": ["spectrum", None],
    "score_mode": ["concat"],
    "sequence_length": [11],
    "sequence_stride": [9],
    "shared_axes": [[1], [1, 2]],
    "size": [3, (1, 2)],
    "sliding_window": [2],
    "split": [None, "character"],
    "standardize": [None, "lower", "strip_punctuation"],
    "strides": [2, 3, (1, 2)],
    "summation_method": ["minoring", "majoring"],
    "target_class_ids": [[1]],
    "threshold": [0.3, 0.0],
    "thresholds": [0.3, [0.3]],
    "tile_grid_size": [(3, 1)],
    "top_k": [2],
    "use_cudnn": [False],
    "value_dim": [2],
    "vocabulary_dtype": ["int32"],
    "warmup_steps": [2],
    "warmup_target": [0.3],
    "weight_decay": [0.5],
    "width": [9],
    "window": ["hamming", None],
}
# Options that mean nothing without another.
COMPANIONS: dict[str, Options] = {
    "ema_momentum": {"use_ema": True},
    "ema_overwrite_frequency": {"use_ema": True},
    "lora_alpha": {"lora_rank": 2},
    "mean": {"variance": 2.0},
    "nesterov": {"momentum": 0.5},
    "num_labels": {"multi_label": True},
    "oov_method": {"num_oov_indices": 3},
    "pad_to_max_tokens": {"max_tokens": 9, "output_mode": "count"},
    "renorm_clipping": {"renorm": True},
    "renorm_momentum": {"renorm": True},
    "warmup_steps": {"warmup_target": 0.3},
    "warmup_target": {"warmup_steps": 1},
}
# Options by the last word of their names.
RULES: dict[str, list[Any]] = {
    "regularizer": [lambda k: k.regularizers.L2(0.5)],
    "constraint": [lambda k: k.constraints.NonNeg(), lambda k: k.constraints.MaxNorm(0.5, axis=None)],
}
UNTRIED = {
    "the recipes give them": "bin_boundaries num_bins num_tokens variance vocabulary",
    "they only steer random draws": "brightness_factor chain_depth contrast_factor fill_value hue_factor mode "
    "noise_shape num_chains num_ops saturation_factor scale seed value_range width_factor",
    "they only give first values": "idf_weights initializer weights",
    "they do not change what is computed": "args dtype kwargs name self",
    "a class or flag that is refused needs them": "quantization_config shape",
}


def parameters(cls: type) -> dict[str, inspect.Parameter]:
    return dict(inspect.signature(vars(cls).get("__init__") or inspect.getattr_static(cls, "__init__")).parameters)


def values_for(name: str, default: Any) -> list[Any]:
    if isinstance(default, bool):
        return VALUES.get(name, [not default])
    return RULES.get(name.split("_")[-1]) or VALUES.get(name, [0.3] if isinstance(default, float) else [])


def variations(cls: type) -> Iterator[Options]:
    """No option, and then each option with each of its other values."""
    yield {}
    for name, parameter in parameters(cls).items():
        for value in values_for(name, parameter.default):
            if value != parameter.default:
                yield COMPANIONS.get(name, {}) | {name: value}


def uncovered_options(cls: type) -> Iterator[str]:
    """The options that no variation tries, and that have no reason not to be."""
    excused = " ".join(UNTRIED.values()).split()
    for name, parameter in parameters(cls).items():
        is_excused = name in excused or name.split("_")[-1] == "initializer"
        if parameter.default is not parameter.empty and not is_excused and not values_for(name, parameter.default):
            yield f"the option {name} of {cls.__module__}.{cls.__name__}"


def subclasses(module: Any, base: type) -> list[type]:
    """A module's public classes of one kind, each once."""
    found = {cls for cls in vars(module).values() if inspect.isclass(cls) and issubclass(cls, base) and cls is not base}
    return sorted(found, key=lambda cls: cls.__name__)


def instance(k: Any, cls: type, options: Options, required: Options | None = None) -> Any:
    """An object with these options, and from `required` those arguments that have no default."""
    needed = {name for name, parameter in parameters(cls).items() if parameter.default is parameter.empty}
    given = {name: value for name, value in (required or {}).items() if name in needed} | options
    return cls(**{name: value(k) if callable(value) else value for name, value in given.items()})


def label(k: Any, cls: type, options: Options) -> str:
    def shown(name: str, value: Any) -> str:
        return f"{name}={type(value(k)).__name__}" if callable(value) else f"{name}={value!r}"

    return f"{cls.__name__}({', '.join(shown(name, value) for name, value in options.items())})"
