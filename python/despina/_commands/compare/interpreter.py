"""Makes Triton's interpreter stand in for a card, as far as it can. Nothing is timed."""

from __future__ import annotations

import contextlib
import importlib
from collections.abc import Callable, Iterator
from typing import Any

from despina._commands import absent_card
from despina._commands.compare.trial import Launch
from despina._commands.compare.twins import Twins
from despina._commands.understudy import Understudy
from despina._commands.watching import replaced, wrapped

#: What the program is told of the card. It then asks for no feature of one chip.
_ARCH = 80


@contextlib.contextmanager
def standing_in() -> Iterator[None]:
    runtime: Any = importlib.import_module("triton.runtime")
    testing = importlib.import_module("triton.testing")
    interpreter = importlib.import_module("triton.runtime.interpreter")
    runtime.driver.set_active(absent_card.AbsentDriver(_ARCH))
    with contextlib.ExitStack() as stack:
        stack.enter_context(absent_card.torch_on_cpu(_ARCH))
        for name in ("do_bench", "do_bench_cudagraph"):
            stack.enter_context(replaced(testing, name, absent_card.no_time))
        stack.enter_context(absent_card.untimed_tuning())
        # With equal times, an autotuner takes its first config.
        stack.enter_context(replaced(runtime.Autotuner, "_bench", lambda *_, **__: [0.0] * 3))
        stack.enter_context(replaced(interpreter.InterpretedFunction, "warmup", _warmup))
        mends: dict[str, Callable[..., Any]] = {
            "_patch_lang_tensor": _allow_loop_bounds,
            "_implicit_cvt": _pass_float32,
        }
        for name in mends.keys() & vars(interpreter).keys():
            stack.enter_context(wrapped(interpreter, name, mends[name]))
        yield


def _warmup(kernel: Any, /, *args: Any, grid: Any, **kwargs: Any) -> Understudy:
    """The interpreter's own gives None, where programs expect a compiled kernel."""
    twin = Launch(kernel, grid, args, kwargs).mapped(Twins().of)
    compiled = twin.kernel.warmup(*twin.args, grid=grid, **twin.kwargs)
    options = {name: value for name, value in kwargs.items() if name not in kernel.arg_names}
    return Understudy(compiled, _ARCH, lambda grid, _, values: kernel[grid](*values, **options))


def _allow_loop_bounds(patch: Callable[..., None], tensor: Any, *rest: Any) -> None:
    """Triton 3.6 calls `int` on an array of one element, which recent NumPy refuses."""
    patch(tensor, *rest)
    tensor.__index__ = lambda scalar: int(scalar.handle.data.item())


def _pass_float32(convert: Callable[[Any], Any], argument: Any) -> Any:
    """The interpreter leaves a float as Python's, where a compiled kernel gets a tensor."""
    if not isinstance(argument, float):
        return convert(argument)
    interpreter: Any = importlib.import_module("triton.runtime.interpreter")
    float32 = interpreter.tl.float32
    handle = interpreter.TensorHandle(interpreter.np.array([argument], "float32"), float32)
    return interpreter.tl.tensor(handle, float32)
