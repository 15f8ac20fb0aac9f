"""Launching and tuning kernels."""

from despina.runtime.autotuner import Autotuner, Config, Heuristics, autotune, heuristics
from despina.runtime.driver import driver
from despina.runtime.errors import InterpreterError, OutOfResources
from despina.runtime.jit import JITFunction, KernelInterface, MockTensor, TensorWrapper, reinterpret

__all__ = [
    "Autotuner",
    "Config",
    "Heuristics",
    "InterpreterError",
    "JITFunction",
    "KernelInterface",
    "MockTensor",
    "OutOfResources",
    "TensorWrapper",
    "autotune",
    "driver",
    "heuristics",
    "reinterpret",
]
