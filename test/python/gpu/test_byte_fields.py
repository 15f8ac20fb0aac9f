"""Bits that are cut out of bytes and converted to 16-bit floats, for every value of the byte."""

import random
import runpy

import pytest
import torch

pytestmark = pytest.mark.backends("reference", "sim:sm_80", "sim:sm_90", "cuda")

FIELDS = ["x << 4", "x >> 4", "x & 15", "x >> 4 & 15", "x << 4 >> 4", "x >> 1", "x << 7", "x & 96"]
WITH_ZERO_POINTS = ["(x & 15) - 8", "(x >> 2 & 3) - 3", "(x & 127) - 127"]
OTHERS = ["x & 5", "x & 0", "x >> 7 << 2", "(x & 3) - 4", "(x >> 4) - 1", "(x & 30) - 2"]


def chains(count):
    choose = random.Random(0)
    for _ in range(count):
        text = "x"
        for _ in range(choose.randint(1, 3)):
            mask = (2 ** choose.randint(1, 7) - 1) << choose.randint(0, 4) & 127
            count = choose.randrange(8)
            text = f"({text} {choose.choice([f'<< {count}', f'>> {count}', f'& {mask}'])})"
        yield text + choose.choice(["", "", f" - {choose.randrange(20)}"])


def convert(tmp_path, device, texts, integer, dtype):
    lines = [
        "import despina, despina.language as tl",
        "@despina.jit",
        "def fields(source, out):",
        "    i = tl.arange(0, 256)",
        "    x = tl.load(source + i)",
        *(
            f"    tl.store(out + {256 * row} + i, ({text}).to(out.dtype.element_ty))"
            for row, text in enumerate(texts)
        ),
    ]
    (tmp_path / "fields.py").write_text("\n".join(lines))
    fields = runpy.run_path(str(tmp_path / "fields.py"))["fields"]
    x, out = torch.arange(256).to(integer), torch.empty(len(texts), 256, dtype=dtype, device=device)
    kernel = fields[(1,)](x.to(device), out, num_warps=1)
    for text, row in zip(texts, out.cpu(), strict=True):
        expected = eval(text, {"x": x}).to(dtype)
        assert torch.equal(row.view(torch.int16), expected.view(torch.int16)), text
    return kernel


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("integer", [torch.int8, torch.uint8])
def test_every_byte(tmp_path, device, integer, dtype):
    convert(tmp_path, device, [*FIELDS, *WITH_ZERO_POINTS, *OTHERS, *chains(40)], integer, dtype)


@pytest.mark.backends("sim:sm_90")
@pytest.mark.parametrize("text", ["x << 4", "x & -16", "(x & 15) - 8"])
def test_a_pair_of_nibbles_takes_one_logic_instruction(tmp_path, device, text):
    kernel = convert(tmp_path, device, [text], torch.int8, torch.bfloat16)
    assert kernel.asm["ptx"].count("lop3") == 256 // 32 // 2
