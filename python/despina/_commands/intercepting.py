"""Hands each launch of a program to a command, which may run it in another way."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from despina import _C
from despina._commands.watching import wrapped
from despina._compile.kernel import CompiledKernel
from despina._device.tensors import HOST, _device_of, default_device, launch_stream, tensors_in
from despina._launch.function import JITFunction

_launch = CompiledKernel._launch


class Launch(NamedTuple):
    kernel: CompiledKernel
    grid: Sequence[int]
    stream: int | None
    #: One for each of the function's parameters.
    args: tuple[Any, ...]

    def run(self) -> None:
        _launch(self.kernel, self.grid, self.stream, self.args)

    def device(self) -> int:
        if not self.kernel._target.is_card:
            return HOST
        cards = (card for card in map(_device_of, tensors_in(self.args)) if card >= 0)
        card = next(cards, None)
        return default_device() if card is None else card

    def stream_on(self, device: int) -> int:
        return launch_stream(self.args, device) if self.stream is None else self.stream

    def is_captured(self) -> bool:
        """Whether it goes into a CUDA graph, where nothing may wait for the GPU."""
        device = self.device()
        return device != HOST and _C.is_capturing(device, self.stream_on(device))


@contextlib.contextmanager
def intercepting(handle: Callable[[Launch], None]) -> Iterator[None]:
    def run(
        original: Callable[..., Any], fn: Any, /, *args: Any, grid: Any, warmup: bool, **kwargs: Any
    ) -> Any:
        if warmup:
            return original(fn, *args, grid=grid, warmup=True, **kwargs)
        kernel = _C.run(fn, grid, True, args, kwargs)
        if kernel is not None:
            given = dict(zip(fn.arg_names, args, strict=False)) | kwargs
            named = {each.name: given.get(each.name, each.default) for each in fn.params}
            values = tuple(named.values())
            handle(Launch(kernel, grid(named) if callable(grid) else grid, None, values))
        return kernel

    def launch(_: object, *parts: Any) -> None:
        handle(Launch(*parts))

    with wrapped(JITFunction, "run", run), wrapped(CompiledKernel, "_launch", launch):
        yield
