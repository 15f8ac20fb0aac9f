"""Names the launches on the CPU in `torch.profiler`. A GPU's have their names from the driver."""

from __future__ import annotations

import importlib
from typing import Any

from despina import knobs


def name_launches(profiler: Any) -> None:
    """Launches learn when a profiler starts, so that they need not ask."""
    set_enabled = profiler._set_is_profiler_enabled
    scope = importlib.import_module("torch._C._profiler")._RecordFunctionFast

    def tell_launches(enable: bool) -> None:
        set_enabled(enable)
        knobs._set_launch_scope(scope if enable else None)

    profiler._set_is_profiler_enabled = tell_launches
    tell_launches(profiler._is_profiler_enabled)
