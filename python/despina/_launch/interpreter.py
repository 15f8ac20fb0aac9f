"""Interpreter mode: kernels run on the reference evaluator, where `print` and `pdb` see values."""

from __future__ import annotations

import copy
import importlib
from functools import cached_property
from types import SimpleNamespace
from typing import Any, TypeVar

from despina import _C
from despina._base.arrays import ArrayTensor, as_tensor
from despina._compile.kernel import CompiledKernel, start_compiling
from despina._compile.options import Options
from despina._compile.source import ASTSource
from despina._device.descriptor import TensorDescriptor
from despina._device.tensors import TensorWrapper, storage_range
from despina._launch.function import JITFunction
from despina.language import _debugger, _observers

_T = TypeVar("_T")


class InterpretedFunction(JITFunction[_T]):
    """What `@jit` makes under `DESPINA_INTERPRET=1`. Tensors on a card are copied to the host."""

    def run(self, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> CompiledKernel:
        copies = _HostCopies()
        host_kwargs = {name: copies.of(value) for name, value in kwargs.items()}
        try:
            return super().run(*copies.of(args), grid=grid, warmup=warmup, **host_kwargs)
        finally:
            _debugger.stop_stepping()
            copies.write_back()

    @cached_property
    def _recordings(self) -> list[_observers.Recording]:
        return []

    def _start(self, source: ASTSource, options: Options, device: int) -> CompiledKernel:
        # Reporting before every statement is slow, so only a kernel with a breakpoint does.
        for observes_statements in (False, True):
            with _observers.record(observes_statements) as recording:
                kernel = start_compiling(source, _C.reference_target(), options, device)
            if not recording.has_breakpoint:
                break
        self._recordings.append(recording)
        return kernel


class _HostCopies:
    """Copies whole storages, each once, so that views of one tensor still overlap."""

    def __init__(self) -> None:
        self._storages: dict[int, tuple[Any, Any]] = {}

    def of(self, value: Any) -> Any:
        if isinstance(value, tuple | list):
            return getattr(value, "_make", tuple)([self.of(part) for part in value])
        if isinstance(value, TensorWrapper):
            return TensorWrapper(self.of(value.base), value.dtype)
        if isinstance(value, TensorDescriptor):
            moved = copy.copy(value)
            moved.base = self.of(value.base)
            return moved
        tensor = as_tensor(value)
        if isinstance(tensor, ArrayTensor) and tensor.is_on_card:
            torch: Any = importlib.import_module("torch")
            begin, end = storage_range(tensor)
            memory = {"data": (begin, False), "shape": (end - begin,), "typestr": "|u1"}
            whole = torch.as_tensor(SimpleNamespace(__cuda_array_interface__=memory), device="cuda")
            return self._view(whole.untyped_storage(), tensor, getattr(torch, str(tensor.dtype)))
        if getattr(value, "is_cuda", False) is True and hasattr(value, "untyped_storage"):
            return self._view(value.untyped_storage(), value, value.dtype)
        return value

    def _view(self, storage: Any, tensor: Any, dtype: Any) -> Any:
        if storage.data_ptr() not in self._storages:
            self._storages[storage.data_ptr()] = storage, storage.cpu()
        host = self._storages[storage.data_ptr()][1]
        view = importlib.import_module("torch").empty(0, dtype=dtype, device="cpu")
        if 0 in tensor.shape:
            return view
        offset = (tensor.data_ptr() - storage.data_ptr()) // tensor.element_size()
        # PyTorch has no negative strides, and a kernel sees only the address.
        strides = [max(stride, 0) for stride in tensor.stride()]
        return view.set_(host, offset, tensor.shape, strides)

    def write_back(self) -> None:
        for storage, host in self._storages.values():
            storage.copy_(host)
