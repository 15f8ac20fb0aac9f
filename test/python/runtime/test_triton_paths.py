"""Modules with Triton's names re-export the layers, and programs still patch and pickle by them."""

import importlib
import pickle

import pytest

import despina
from despina.backends.compiler import GPUTarget
from despina.runtime import driver


def nothing(x):
    pass


@pytest.mark.parametrize(
    ("module", "name", "decorate"),
    [
        ("jit", "JITFunction", lambda: despina.jit(nothing)),
        ("autotuner", "Autotuner", lambda: despina.autotune([], [])(despina.jit(nothing))),
        ("autotuner", "Heuristics", lambda: despina.heuristics({})(despina.jit(nothing))),
    ],
)
def test_a_decorator_makes_the_class_that_its_module_now_has(monkeypatch, module, name, decorate):
    home = importlib.import_module(f"despina.runtime.{module}")
    replacement = type("Replacement", (getattr(home, name),), {})
    monkeypatch.setattr(home, name, replacement)
    assert type(decorate()) is replacement


def test_a_replaced_do_bench_is_the_default(monkeypatch):
    tuner = despina.autotune([], [])(despina.jit(nothing))
    monkeypatch.setattr(despina.testing, "do_bench", nothing)
    assert tuner.do_bench is driver.active.get_benchmarker() is nothing


@pytest.mark.parametrize(
    ("value", "module"),
    [
        (despina.Config({"BLOCK": 64}), "despina.runtime.autotuner"),
        (GPUTarget("cuda", 90, 32), "despina.backends.compiler"),
        (despina.OutOfResources(2, 1, "threads"), "despina.runtime.errors"),
        (despina.CompilationError(None, None, "no"), "despina.compiler.errors"),
    ],
)
def test_a_pickle_names_the_public_module(value, module):
    stored = pickle.dumps(value)
    assert module.encode() in stored
    assert repr(pickle.loads(stored)) == repr(value)
