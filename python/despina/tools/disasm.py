"""The machine code of a cubin as text, by way of NVIDIA's `cuobjdump`."""

from __future__ import annotations

import os
import re
import subprocess
import tempfile

from despina import knobs

__all__ = ["extract", "get_sass", "path_to_cuobjdump"]

#: An instruction's address and text, and the second of its two words, which is on the next line.
_INSTRUCTION = re.compile(r"/\*([0-9a-f]{4,})\*/\s*([^;]*?)\s*;\s*/\* \w+ \*/\s*/\* (\w+) \*/")
_BRANCH = re.compile(r"(.*\bBRA(?:\.U)? )(0x\w+)")
_NO_BARRIER = 7


def path_to_cuobjdump() -> str:
    return str(knobs.nvidia.cuobjdump.path)


def get_sass(cubin_asm: bytes, fun: str | None = None) -> str:
    """As `extract`, for a cubin's bytes."""
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(cubin_asm)
        file.flush()
        return extract(file.name, fun)


def extract(file_path: str, fun: str | None) -> str:
    """The function `fun` of a cubin, or its first: scheduling and instruction on each line."""
    command = [path_to_cuobjdump(), "-sass", *(["-fun", fun] if fun else []), file_path]
    # cuobjdump runs nvdisasm, which lies beside it.
    environment = {"NVDISASM_PATH": os.path.dirname(knobs.nvidia.nvdisasm.path), **os.environ}
    functions = subprocess.check_output(command, text=True, env=environment).split("Function : ")
    if len(functions) < 2:
        raise ValueError(f"{file_path} has no function{f' named {fun}' if fun else ''}")
    name, _, listing = functions[1].partition("\n")
    instructions = _INSTRUCTION.findall(listing)
    targets = [int(found[2], 16) for _, text, _ in instructions if (found := _BRANCH.match(text))]
    labels = {address: f"LBB{number}" for number, address in enumerate(dict.fromkeys(targets))}

    lines = [f"Function:{name.strip()}"]
    for address, text, word in instructions:
        if label := labels.get(int(address, 16)):
            lines.append(f"{label}:")
        labelled = _BRANCH.sub(lambda found: found[1] + labels[int(found[2], 16)], text)
        lines.append(f"{_scheduling(int(word, 16))}\t{labelled};")
    return "\n".join(lines) + "\n\n"


def _scheduling(word: int) -> str:
    """The barriers waited for, those set on reading and on writing, yielding, and the stall."""
    bits = word >> 41
    stall, keeps_warp, waits = bits & 15, bits >> 4 & 1, bits >> 11 & 63
    read, written = ("-" if n == _NO_BARRIER else n for n in (bits >> 8 & 7, bits >> 5 & 7))
    return f"{f'{waits:02}' if waits else '--'}:{read}:{written}:{'Y-'[keeps_warp]}:{stall:x}"
