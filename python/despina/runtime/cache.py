"""What other libraries' caches need to know of this compiler, and folders for their own files.

Despina keeps its kernels in its own format, and not through these classes.
"""

from __future__ import annotations

import json
import os

from despina import _C, knobs
from despina.language._rules import rules

__all__ = ["CacheManager", "FileCacheManager", "get_cache_manager", "knobs", "triton_key"]


def triton_key() -> str:
    """Text that changes with Despina's build and typing rules, and is never Triton's."""
    return "despina-" + _C.digest(rules().version)


class CacheManager:
    """The base of a class that `knobs.cache.manager_class` may name."""

    def __init__(self, key: str, override: bool = False, dump: bool = False) -> None:
        self.key = key


class FileCacheManager(CacheManager):
    """The files of one key, in a folder of the cache."""

    def __init__(self, key: str, override: bool = False, dump: bool = False) -> None:
        super().__init__(key)
        root = knobs.cache.dump_dir if dump else knobs.cache.dir
        if not root:
            raise RuntimeError(f"there is no folder: set DESPINA_{'DUMP' if dump else 'CACHE'}_DIR")
        os.makedirs(root, mode=0o700, exist_ok=True)
        self.cache_dir = os.path.join(root, key)
        self.lock_path = self._make_path("lock")
        os.makedirs(self.cache_dir, exist_ok=True)

    def has_file(self, filename: str) -> bool:
        return os.path.exists(self._make_path(filename))

    def get_file(self, filename: str) -> str | None:
        """The file's path, if it is there."""
        return self._make_path(filename) if self.has_file(filename) else None

    def put(self, data: object, filename: str, binary: bool = True) -> str:
        """Writes bytes, or the text of anything else, so that no reader sees a part of it."""
        import tempfile  # only here, to keep `import triton` quick

        with tempfile.TemporaryDirectory(prefix="tmp.pid_", dir=self.cache_dir) as folder:
            with open(os.path.join(folder, "draft"), "wb") as draft:
                draft.write(data if isinstance(data, bytes) else str(data).encode())
            os.replace(draft.name, self._make_path(filename))
        return self._make_path(filename)

    def put_group(self, filename: str, group: dict[str, str]) -> str:
        """Records the paths, by name, of files that belong together."""
        return self.put(json.dumps({"child_paths": group}), f"__grp__{filename}")

    def get_group(self, filename: str) -> dict[str, str] | None:
        """What `put_group` recorded, unless that or one of its files is gone."""
        try:
            with open(self._make_path(f"__grp__{filename}"), "rb") as record:
                group = dict[str, str](json.load(record)["child_paths"])
        except (OSError, ValueError, LookupError, TypeError):
            return None
        return group if all(map(os.path.exists, group.values())) else None

    def _make_path(self, filename: str) -> str:
        return os.path.join(self.cache_dir, filename)


def get_cache_manager(key: str) -> FileCacheManager:
    """The files that are kept under `key`, a digest in hexadecimal."""
    manager: FileCacheManager = (knobs.cache.manager_class or FileCacheManager)(f"files-{key}")
    return manager
