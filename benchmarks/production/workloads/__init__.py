"""The workloads of every module in this folder. Each imports its library only when it runs."""

import importlib
import pkgutil

from workloads.common import WORKLOADS, Size

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")

__all__ = ["WORKLOADS", "Size"]
