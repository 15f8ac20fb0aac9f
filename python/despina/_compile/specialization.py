"""A kernel's specialisation as JSON, so that another process can compile it ahead of its launch."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from despina._compile.function import KernelFunction
from despina._compile.source import ASTSource
from despina.language import constexpr, dtype, str_to_ty

_FORMAT = 1


def serialize_specialization_data(
    name: str,
    signature: Mapping[str, Any],
    constants: Mapping[Any, Any],
    attrs: Mapping[Any, Any],
    options: Any,
    key: object = None,
    target: object = None,
) -> str | None:
    """What `preload` takes. None if a constant, such as a function, has no form in JSON."""
    try:
        tables = [_encode(list(table.items())) for table in (signature, constants, attrs)]
    except TypeError:
        return None
    fields = options._asdict() if isinstance(options, tuple) else vars(options)  # type: ignore[attr-defined]
    short_name = name.rpartition(".")[2]
    return json.dumps({"format": _FORMAT, "name": short_name, "tables": tables, "options": fields})


def loads(fn: KernelFunction, text: str) -> tuple[ASTSource, dict[str, Any]]:
    record = json.loads(text)
    if record.get("format") != _FORMAT or record["name"] != fn.__name__:
        raise ValueError(
            f"kernel '{fn.__name__}' needs its own specialization data, of format {_FORMAT}. "
            f"Got that of '{record.get('name')}', of format {record.get('format')}"
        )
    return ASTSource(fn, *(dict(_decode(table)) for table in record["tables"])), record["options"]


def _encode(value: Any) -> Any:
    if isinstance(value, constexpr):
        return _encode(value.value)
    if type(value) in (tuple, list):
        items = [_encode(item) for item in value]
        return {"tuple": items} if type(value) is tuple else items
    if type(value) is dtype:
        return {"dtype": value.mangle()}
    if value is None or type(value) in (bool, int, float, str):
        return value
    raise TypeError(value)


def _decode(value: Any) -> Any:
    if isinstance(value, list):
        return [_decode(item) for item in value]
    if not isinstance(value, dict):
        return value
    return tuple(_decode(value["tuple"])) if "tuple" in value else str_to_ty(value["dtype"])
