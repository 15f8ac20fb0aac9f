"""An export's files on disk, and the manifest that lists them."""

from __future__ import annotations

import hashlib
import json
import os
import runpy
from collections.abc import Mapping
from pathlib import Path
from typing import Any

#: A later release adds fields to the manifest, or else raises this and still reads the old form.
FORMAT = 1
_MARK = "despina_export"


class Export:
    """The files that `despina.export` wrote to `folder` under `name`, in any release."""

    def __init__(self, folder: str | os.PathLike[str], name: str) -> None:
        self.folder = Path(folder).resolve()
        self.name = name
        manifest = _read_manifest(self.folder / f"{name}.json")
        self.header = self.folder / f"{name}.h"
        #: What a C program is compiled and linked with.
        self.sources = [self.folder / file for file in (f"{name}.c", *manifest["objects"])]
        #: Everything that was written.
        self.files = [self.folder / file for file in manifest["files"]]
        self.targets: list[str] = manifest["targets"]
        #: The PyTorch operator's, with its namespace.
        self.schema = f"{manifest['namespace']}::{manifest['schema']}"

    def __repr__(self) -> str:
        return f"Export({str(self.folder)!r}, {self.name!r})"

    def load(self) -> Any:
        """Builds the PyTorch operator if need be, registers it, and returns it."""
        return runpy.run_path(str(self.folder / f"{self.name}_operator.py"))["operator"]


def _read_manifest(path: Path) -> dict[str, Any]:
    try:
        manifest: dict[str, Any] = json.loads(path.read_bytes())
        version = int(manifest[_MARK])
    except (KeyError, TypeError, ValueError):
        raise ValueError(f"{path} is not the manifest of an exported kernel") from None
    if version > FORMAT:
        raise ValueError(
            f"{path} has format {version}, and this release of Despina reads up to {FORMAT}"
        )
    return manifest


def write(folder: Path, name: str, files: Mapping[str, bytes], facts: Mapping[str, Any]) -> Export:
    """Replaces an earlier export of this name, and no other file."""
    listing = f"{name}.json"
    earlier = _read_manifest(folder / listing)["files"] if (folder / listing).exists() else []
    if foreign := [file for file in files if file not in earlier and (folder / file).exists()]:
        raise FileExistsError(
            f"{folder / foreign[0]} exists, and is no part of an earlier export. "
            "Choose another folder or name"
        )
    digest = hashlib.sha256(b"".join(files.values())).hexdigest()[:16]
    objects = [file for file in files if file.endswith(".o")]
    manifest = {_MARK: FORMAT, **facts, "digest": digest, "objects": objects}

    def record(names: list[str]) -> None:
        text = json.dumps({**manifest, "files": [*names, listing]}, indent=1)
        (folder / listing).write_text(text + "\n")

    # The manifest comes first, so that the files of an interrupted export can be replaced.
    stale = [file for file in earlier if file not in (*files, listing)]
    folder.mkdir(parents=True, exist_ok=True)
    record([*files, *stale])
    for file, contents in files.items():
        (folder / file).write_bytes(contents)
    for file in stale:
        (folder / Path(file).name).unlink(missing_ok=True)
    record(list(files))
    return Export(folder, name)
