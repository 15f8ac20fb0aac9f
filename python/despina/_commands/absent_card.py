"""Lets a program that was written for a card run on a machine without one.

What it puts on "cuda" is made on the CPU, and its questions about the card get the answers of a
typical one. Only the program's own code is told so: PyTorch and the compilers see the CPU.
"""

from __future__ import annotations

import contextlib
import functools
import math
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from types import FrameType, SimpleNamespace
from typing import Any

import torch

from despina import _C
from despina._commands.watching import replaced, wrapped
from despina._device import tensors
from despina._device.driver import CpuDriver
from despina._device.target import GPUTarget
from despina._device.tensors import HOST
from despina._launch.tuning import session

_CARD = torch.device("cuda", 0)
# An H100's, whatever the chip. Libraries use them only to guess which configs are worth trying.
SM_MEGAHERTZ, _MEMORY_MEGAHERTZ, _MEMORY_BUS_BITS = 1980, 2619, 5120
_INSIDERS = ("torch", "despina", "triton")
#: Through these a program registers an operator, or asks about the card.
_GO_BETWEENS = (
    "functools",
    "torch._dynamo.device_interface",
    "torch._inductor.runtime.hints",
    "torch._library.custom_ops",
    "torch.library",
)
_SAID_OF_TENSORS = {torch.Tensor.is_cuda.__get__: True, torch.Tensor.device.__get__: _CARD}  # type: ignore[attr-defined]
_PRODUCTS = {
    getattr(owner, name) for owner in (torch, torch.Tensor) for name in ("matmul", "mm", "bmm")
} | {torch.Tensor.__matmul__, torch.nn.functional.linear}


def _is_asked_by_program(depth: int) -> bool:
    """Whether the frame `depth` above the caller's belongs to the program."""
    frame = sys._getframe(depth + 1)
    while _only_passes_on(frame) and frame.f_back:
        frame = frame.f_back
    return str(frame.f_globals.get("__name__")).partition(".")[0] not in _INSIDERS


def _only_passes_on(frame: FrameType) -> bool:
    is_go_between = frame.f_globals.get("__name__") in _GO_BETWEENS
    return is_go_between or frame.f_code.co_name == "__torch_function__"


def _on_cpu(device: Any) -> Any:
    """Leaves alone anything but the name or number of a card."""
    is_card = type(device) is int or (
        isinstance(device, str | torch.device) and str(device).startswith("cuda")
    )
    return "cpu" if is_card else device


class _TensorsOnCpu(torch.overrides.TorchFunctionMode):
    def __torch_function__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        kwargs = dict(kwargs or {})
        if func in _SAID_OF_TENSORS and _is_asked_by_program(1):
            return _SAID_OF_TENSORS[func]
        if func in (torch.Tensor.cuda, torch.Tensor.pin_memory):
            return args[0]
        if func in _PRODUCTS and _are_all_half(args) and not kwargs:
            # Most CPUs multiply float16 far more slowly, and a card sums in float32 too.
            return func(*(each.float() for each in args)).half()
        if func is torch.Tensor.to:
            args = [*map(_on_cpu, args[:2]), *args[2:]]
        elif func is torch._C._nn._parse_to:
            args = [*map(_on_cpu, args[:1]), *args[1:]]
        if "device" in kwargs:
            kwargs["device"] = _on_cpu(kwargs["device"])
        kwargs.pop("pin_memory", None)
        return func(*args, **kwargs)


def _are_all_half(args: Sequence[Any]) -> bool:
    return all(getattr(each, "dtype", None) == torch.float16 for each in args)


class SkippedProducts(torch.overrides.TorchFunctionMode):
    """For code whose results nobody reads. One large product can take a CPU minutes."""

    def __torch_function__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        is_plain = all(isinstance(each, torch.Tensor) and not each.requires_grad for each in args)
        if func in _PRODUCTS and is_plain and not kwargs:
            result = func(*(each.to("meta") for each in args))
            return torch.zeros_like(result, device="cpu")
        return func(*args, **(kwargs or {}))


class _Idle(contextlib.nullcontext[None]):
    """A stream, an event or a choice of device. With no card there is no time to report."""

    cuda_stream = 0

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()

    def record(self, *args: Any) -> None:
        pass

    synchronize = wait = wait_stream = wait_event = record

    def elapsed_time(self, other: object) -> float:
        return math.nan


def _answers(arch: int) -> dict[str, Any]:
    """What each function of `torch.cuda` returns."""
    chip = _C.chip_for(arch)
    major, minor = divmod(arch, 10)
    properties = SimpleNamespace(
        name=f"sm_{arch} (absent)",
        major=major,
        minor=minor,
        multi_processor_count=chip.processors,
        total_memory=chip.memory_bytes,
        max_threads_per_multi_processor=chip.threads,
        shared_memory_per_multiprocessor=chip.shared_bytes,
        shared_memory_per_block_optin=chip.shared_bytes_per_program,
        regs_per_multiprocessor=chip.registers,
        warp_size=32,
        shared_memory_per_block=48 << 10,
        L2_cache_size=50 << 20,
    )
    return {
        "is_available": True,
        "is_bf16_supported": True,
        "is_current_stream_capturing": False,
        "is_initialized": True,
        "mem_get_info": (chip.memory_bytes, chip.memory_bytes),
        "device_count": 1,
        "current_device": 0,
        "get_device_capability": (major, minor),
        "get_device_name": properties.name,
        "get_device_properties": properties,
        "current_stream": _Idle(),
        "default_stream": _Idle(),
        "stream": _Idle(),
        "set_device": None,
        "synchronize": None,
    }


def _answering(answer: Any) -> Callable[..., Any]:
    def ask(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        return answer if _is_asked_by_program(2) else original(*args, **kwargs)

    return ask


def _idle_for_program(original: Any) -> Any:
    """It stays a class, since PyTorch's own modules use it as one when they are imported."""

    def create(cls: type, *args: Any, **kwargs: Any) -> Any:
        return _Idle() if _is_asked_by_program(1) else original(*args, **kwargs)

    return type(original.__name__, (), {"__new__": create})


class _Generator(torch.Generator):
    def __new__(cls, device: Any = "cpu") -> Any:
        return torch._C.Generator(_on_cpu(device))


@contextlib.contextmanager
def torch_on_cpu(arch: int) -> Iterator[None]:
    mode = _TensorsOnCpu()

    moved: set[tuple[str, str]] = set()

    def in_mode(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        with mode:  # it is off while it runs `Tensor.backward`, or an operator
            return function(*args, **kwargs)

    def register(
        impl: Any, library: Any, op_name: Any, fn: Any, dispatch_key: str = "", **kwargs: Any
    ) -> None:
        """What implements an operator for the card does so for the CPU, in place of any other."""
        key, operator = dispatch_key or library.dispatch_key, (library.ns, str(op_name))
        if key == "CUDA" and _is_asked_by_program(2):
            moved.add(operator)
            kwargs["allow_override"] = True
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # that it overrides the library's own for the CPU
                impl(library, op_name, functools.partial(in_mode, fn), "CPU", **kwargs)
        elif key != "CPU" or operator not in moved:
            impl(library, op_name, fn, dispatch_key, **kwargs)

    with contextlib.ExitStack() as stack:
        for name, answer in _answers(arch).items():
            stack.enter_context(wrapped(torch.cuda, name, _answering(answer)))
        for name in ("Event", "Stream", "device"):
            stand_in = _idle_for_program(getattr(torch.cuda, name))
            stack.enter_context(replaced(torch.cuda, name, stand_in))
        stack.enter_context(replaced(torch, "Generator", _Generator))
        stack.enter_context(wrapped(torch, "set_default_device", lambda f, to: f(_on_cpu(to))))
        stack.enter_context(wrapped(torch.autograd.function.BackwardCFunction, "apply", in_mode))
        stack.enter_context(wrapped(torch.library.Library, "impl", register))
        # An object that wraps a tensor copies the device that the program was told of.
        stack.enter_context(wrapped(tensors, "_device_of", lambda f, of: min(f(of), HOST)))
        stack.enter_context(mode)
        yield


def untimed_tuning() -> Any:
    """A context in which Despina's autotuners take the first config that fits."""
    return replaced(session._Session, "choose", lambda search, *_: search.first_that_fits())


class AbsentDriver(CpuDriver):
    """Stands in for `driver.active`, in Despina or in Triton."""

    def __init__(self, arch: int) -> None:
        self._arch = arch

    def get_device_properties(self, device: Any) -> dict[str, int]:
        chip = _C.chip_for(self._arch)
        return {
            "max_shared_mem": chip.shared_bytes_per_program,
            "max_num_regs": chip.registers,
            "multiprocessor_count": chip.processors,
            "warpSize": 32,
            "sm_clock_rate": SM_MEGAHERTZ * 1000,
            "mem_clock_rate": _MEMORY_MEGAHERTZ * 1000,
            "mem_bus_width": _MEMORY_BUS_BITS,
        }

    def get_device_capability(self, device: int | None = None) -> tuple[int, int]:
        return divmod(self._arch, 10)

    def get_current_target(self) -> GPUTarget:
        return GPUTarget("cuda", self._arch)

    def get_active_torch_device(self) -> torch.device:
        return _CARD

    def get_device_interface(self) -> Any:
        return torch.cuda

    def get_benchmarker(self) -> Any:
        return no_time


def no_time(
    fn: object = None, *args: Any, quantiles: Sequence[float] | None = None, **kwargs: Any
) -> Any:
    """What `do_bench` would return, with NaN for each time."""
    if quantiles is None:
        return [math.nan] if kwargs.get("return_mode") == "all" else math.nan
    return [math.nan] * len(quantiles) if len(quantiles) > 1 else math.nan
