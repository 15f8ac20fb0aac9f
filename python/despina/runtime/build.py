"""Builds a library's own C or C++ into a shared object or a Python module, and keeps it."""

from __future__ import annotations

import hashlib
import importlib.util
import os
import platform
import shlex
import subprocess
import sysconfig
import tempfile
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from despina.runtime.cache import get_cache_manager

__all__ = [
    "compile_module_from_file",
    "compile_module_from_src",
    "compile_so_from_file",
    "compile_so_from_src",
]


def compile_so_from_src(
    src: str,
    name: str,
    library_dirs: Sequence[str] | None = None,
    include_dirs: Sequence[str] | None = None,
    libraries: Sequence[str] | None = None,
    ccflags: Sequence[str] | None = None,
    language: str = "c",
) -> str:
    """The path of the shared object that `$CC`, or for "c++" `$CXX`, makes of `src`."""
    compiler = os.getenv("CC", "cc") if language == "c" else os.getenv("CXX", "c++")
    command = [*shlex.split(compiler), "-O3", "-shared", "-fPIC", "-x", language, "-", "-x", "none"]
    command += [f"-I{each}" for each in (*(include_dirs or ()), sysconfig.get_path("include"))]
    command += [f"-L{each}" for each in library_dirs or ()]
    command += [f"-l:{each}" if ".so" in each else f"-l{each}" for each in libraries or ()]
    command += ccflags or ()
    file = name + sysconfig.get_config_var("EXT_SUFFIX")
    identity = ascii([src, command, platform.libc_ver()])
    cache = get_cache_manager(hashlib.sha256(identity.encode()).hexdigest())
    if known := cache.get_file(file):
        return known
    with tempfile.TemporaryDirectory() as folder:
        built = Path(folder, file)
        subprocess.run([*command, "-o", built], input=src.encode(), check=True)
        return cache.put(built.read_bytes(), file)


def compile_so_from_file(
    src_path: str,
    name: str,
    library_dirs: Sequence[str] | None = None,
    include_dirs: Sequence[str] | None = None,
    libraries: Sequence[str] | None = None,
    ccflags: Sequence[str] | None = None,
) -> str:
    """As `compile_so_from_src`. The file is C if its name ends in ".c", and otherwise C++."""
    path = Path(src_path).absolute()
    folders = [str(path.parent), *(include_dirs or ())]
    language = "c" if path.suffix == ".c" else "c++"
    text = path.read_text(encoding="utf-8")
    return compile_so_from_src(text, name, library_dirs, folders, libraries, ccflags, language)


def compile_module_from_src(src: str, name: str, *args: Any, **kwargs: Any) -> ModuleType:
    """Imports the extension module that `compile_so_from_src` builds."""
    return _load(name, compile_so_from_src(src, name, *args, **kwargs))


def compile_module_from_file(src_path: str, name: str, *args: Any, **kwargs: Any) -> ModuleType:
    """Imports the extension module that `compile_so_from_file` builds."""
    return _load(name, compile_so_from_file(src_path, name, *args, **kwargs))


def _load(name: str, path: str) -> ModuleType:
    spec: Any = importlib.util.spec_from_file_location(name, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
