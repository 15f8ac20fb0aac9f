"""The three things that Triton's interfaces make an early layer ask of a later one.

Each is declared here, and `despina._wiring` supplies it when Despina is imported.
"""

from collections.abc import Callable
from typing import Any

#: `CompiledKernel.explain(kernel, arch)`.
explain: Callable[[Any, str | None], Any]
#: `ASTSource.make_ir(source, target)`, which only PyTorch calls.
summarize: Callable[[Any, Any], Any]
#: Gives `testing.do_bench` as it is now: programs replace it.
current_do_bench: Callable[[], Callable[..., Any]]
