"""FlagGems has its own tuner, and launches a compiled kernel itself from the second call on."""

import os

import pytest
import torch
from torch.nn import functional

from checks import expect_close, normal


@pytest.fixture(scope="module")
def gems(tmp_path_factory):
    os.environ["GEMS_VENDOR"] = "nvidia"
    os.environ["FLAGGEMS_CACHE_DIR"] = str(tmp_path_factory.mktemp("gems"))
    import flag_gems

    return flag_gems


def same(name, *args, **kwargs):
    """An op that PyTorch has under the same name, of one tensor and then `args`."""
    return lambda module, x, y: getattr(module, name)(x, *args, **kwargs)


def binary(name):
    return lambda module, x, y: getattr(module, name)(x, y)


OPS = {
    **{name: same(name) for name in ("abs", "exp", "sigmoid", "tanh", "sum", "mean", "max")},
    **{name: binary(name) for name in ("add", "mul", "maximum")},
    "softmax": same("softmax", -1),
    "log_softmax": same("log_softmax", -1),
    "cumsum": same("cumsum", 1),
    "argmax": same("argmax", 1),
    "amax": same("amax", [1]),
    "triu": same("triu", 1),
    "flip": same("flip", [1]),
    "topk": same("topk", 5),
    "sort": same("sort"),
    "var_mean": same("var_mean", [1]),
    "cat": lambda module, x, y: module.cat([x, y], 1),
    "mv": lambda module, x, y: module.mv(x, y[0]),
    "mm": lambda module, x, y: module.mm(x, y.T),
    "bmm": lambda module, x, y: module.bmm(x[None], y.T[None]),
    "addmm": lambda module, x, y: module.addmm(x[:, :48], x, y.T),
    "gelu": lambda module, x, y: (functional if module is torch else module).gelu(x),
    "rms_norm": lambda module, x, y: module.rms_norm(x, [200], y[0], 1e-5),
    "layer_norm": lambda module, x, y: (
        torch.native_layer_norm if module is torch else module.layer_norm
    )(x, [200], y[0], y[1], 1e-5)[0],
}


@pytest.mark.parametrize("name", OPS)
def test_an_op_is_right_twice(gems, name):
    for _ in range(2):
        x, y = normal(48, 200), normal(48, 200)
        expect_close(OPS[name](gems, x, y), OPS[name](torch, x, y), 2e-3 if "mm" in name else 1e-4)
