"""Follows PTX back to the source through its `.loc` directives."""

from __future__ import annotations

import codecs
import os
import re
from collections import Counter, defaultdict

from despina._inspect.explain.report import Place

#: The instructions that move data, multiply tiles, wait, or are far slower than an addition.
_NOTABLE = re.compile(
    r"[\s{]*(?:@!?%?\w+\s+)?((?:ld\.(?!param)|st\.(?!param)|atom\.|red\.|redux\.|cp\.async\.(?:c[ag]|bulk)"
    r"|ldmatrix|stmatrix|mma\.|wgmma\.mma|tcgen05\.(?:mma|ld|st)"
    r"|shfl\.|bar(?:rier)?\.(?:sync|cta)|div\.|rem\.|sqrt\.|rsqrt\."
    r"|rcp\.|ex2\.|lg2\.|sin\.|cos\.|tanh\.)[\w.:]*)"
)
#: Qualifiers that every instruction of its kind has.
_NOISE = re.compile(r"\.sync\.aligned|\.shared::cluster\.global\.\S*|\.row\.col|\.m8n8")


def places_of_lines(ptx: str) -> dict[int, Place]:
    """The place of each line of code, counted from 1."""
    files = {
        number: os.fsdecode(codecs.escape_decode(path.encode())[0])
        for number, path in re.findall(r'^\s*\.file\s+(\d+)\s+"(.*)"', ptx, re.MULTILINE)
    }
    places: dict[int, Place] = {}
    current = None
    for number, text in enumerate(ptx.split("\n"), 1):
        if match := re.match(r"\s*\.loc\s+(\d+)\s+(\d+)", text):
            current = Place(files[match[1]], int(match[2])) if match[2] != "0" else None
        elif re.match(r"\s*(\.(visible|extern|weak|entry|func|file|section)\b|// -- End)", text):
            current = None
        elif current and text.strip() and not text.endswith(":"):
            places[number] = current
    return places


def is_notable(line: str) -> bool:
    return _NOTABLE.match(line) is not None


def notable_instructions(ptx: str) -> dict[Place, Counter[str]]:
    lines = ptx.split("\n")
    found = defaultdict[Place, Counter[str]](Counter)
    for number, place in places_of_lines(ptx).items():
        for statement in lines[number - 1].split(";"):
            if match := _NOTABLE.match(statement):
                found[place][_NOISE.sub("", match[1])] += 1
    return found
