"""Importing this builds an exported kernel's operator, once, and registers it in `torch.ops`.

It needs PyTorch, ninja and a C++ compiler. `operator` is the result.
"""

from __future__ import annotations

import json
import shlex
from pathlib import Path
from typing import Any

import torch
import torch.utils.cpp_extension


def _load() -> Any:
    here = Path(__file__).resolve()
    folder, name = here.parent, here.stem.removesuffix("_operator")
    manifest = json.loads((folder / f"{name}.json").read_text())
    operators = getattr(torch.ops, manifest["namespace"])
    # The digest keeps a library that was built from an earlier export from being reused.
    library = f"{name}_{manifest['digest']}"
    if not hasattr(operators, name):
        torch._C.parse_schema(manifest["schema"])  # in the library, a bad one would abort
        objects = [shlex.quote(str(folder / file)) for file in manifest["objects"]]
        torch.utils.cpp_extension.load(
            library,
            [str(folder / f"{name}_operator.cpp"), str(folder / f"{name}.c")],
            extra_cflags=["-O1"],
            extra_ldflags=[*objects, "-ldl", "-pthread"],
            is_python_module=False,
        )
    elif not any(Path(path).stem == library for path in torch.ops.loaded_libraries):
        raise RuntimeError(
            f"another operator is already registered as {manifest['namespace']}::{name}, and "
            "PyTorch cannot replace it. Start a new process, or export under another name"
        )
    return getattr(operators, name)


operator = _load()
