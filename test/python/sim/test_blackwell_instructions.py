"""Blackwell's arithmetic and conversions, against values worked out from the ISA."""

import math

import pytest
import torch

from despina._C import sim
from ptx_launch import Launch, kernel, registers, simulate

E2M1 = [0, 0.5, 1, 1.5, 2, 3, 4, 6]


def run(body, inputs, words, target="sm_100a", arch=100):
    """Each thread finds its row of `inputs` in %r0 and on, and leaves `words` from %r20 on."""
    inputs = inputs.contiguous().view(torch.int32)
    threads, count = inputs.shape
    out = torch.zeros(threads, words, dtype=torch.int32)
    ptx = f"mad.wide.u32 %d0, %t, {4 * count}, %x; mad.wide.u32 %d1, %t, {4 * words}, %out;"
    ptx += "".join(f"ld.global.b32 %r{i}, [%d0+{4 * i}];" for i in range(count)) + body
    ptx += "".join(f"st.global.b32 [%d1+{4 * i}], %r{20 + i};" for i in range(words))
    ptx = kernel(ptx, ("x", "out"), target=target)
    simulate(Launch(ptx, [inputs, out], threads=threads, shared_bytes=512), arch)
    return out


def test_packed_and_mixed_arithmetic():
    x = torch.randn(32, 6)
    body = """mov.b64 %d2, {%r0, %r1}; mov.b64 %d3, {%r2, %r3}; mov.b64 %d4, {%r4, %r5};
    fma.rn.f32x2 %d5, %d2, %d3, %d4; mov.b64 {%r20, %r21}, %d5;
    sub.f32x2 %d5, %d2, %d3; mov.b64 {%r22, %r23}, %d5;
    cvt.rn.bf16.f32 %h0, %r0; add.f32.bf16 %r24, %h0, %r1; fma.rn.f32.bf16 %r25, %h0, %h0, %r1;"""
    wide, narrow = x.double(), x[:, :1].bfloat16().double()
    expected = [
        wide[:, :2] * wide[:, 2:4] + wide[:, 4:],
        wide[:, :2] - wide[:, 2:4],
        narrow + wide[:, 1:2],
        narrow * narrow + wide[:, 1:2],
    ]
    assert torch.equal(run(body, x, 6).view(torch.float32), torch.cat(expected, 1).float())
    with pytest.raises(sim.Fault, match="needs sm_100"):
        run(body, x, 6, "sm_90a", 90)


def test_extremes_of_three_and_of_a_warp():
    x = torch.randn(32, 3)
    x[5, 1] = math.nan
    body = """max.f32 %r20, %r0, %r1, %r2; min.NaN.abs.f32 %r21, %r0, %r1, %r2;
    redux.sync.max.abs.f32 %r22, %r1, -1; redux.sync.min.NaN.f32 %r23, %r1, -1;"""
    expected = [
        x.nan_to_num(-math.inf).amax(1),
        x.abs().amin(1),
        x[:, 1].abs().nan_to_num(0).max().expand(32),
        torch.full((32,), math.nan),
    ]
    out = run(body, x, 4).view(torch.float32)
    torch.testing.assert_close(out, torch.stack(expected, 1), rtol=0, atol=0, equal_nan=True)


def test_e2m1_rounds_to_even_and_saturates():
    cases = {0.25: 0, 0.26: 1, 0.75: 2, 1.25: 2, 1.75: 4, 2.5: 4, 3.5: 6, 5: 6, 5.1: 7, 1e9: 7}
    x = torch.tensor([[value, -value] for value in cases])
    body = """{ .reg .b8 pair; cvt.rn.satfinite.e2m1x2.f32 pair, %r1, %r0;
    cvt.u32.u8 %r20, pair; cvt.rn.f16x2.e2m1x2 %r21, pair; }"""
    out = run(body, x, 2, "sm_120a", 120)
    assert out[:, 0].tolist() == [code | (8 + code) << 4 for code in cases.values()]
    assert out.view(torch.half)[:, 2:].tolist() == [[E2M1[c], -E2M1[c]] for c in cases.values()]


def test_six_bit_floats():
    x = torch.tensor([[0.125, -7.5], [0.0625, 28], [1.3, 99]])
    body = """cvt.rn.satfinite.e2m3x2.f32 %h0, %r1, %r0; cvt.rn.f16x2.e2m3x2 %r20, %h0;
    cvt.rn.satfinite.e3m2x2.f32 %h0, %r1, %r0; cvt.rn.f16x2.e3m2x2 %r21, %h0;"""
    expected = [[0.125, -7.5, 0.125, -8], [0, 7.5, 0.0625, 28], [1.25, 7.5, 1.25, 28]]
    assert run(body, x, 2).view(torch.half).tolist() == expected


def test_ue8m0():
    x = torch.tensor([[1.0], [1.5], [0.0], [3e38], [math.nan]])
    body = """cvt.rz.ue8m0x2.f32 %h0, %r0, %r0; cvt.rp.satfinite.ue8m0x2.f32 %h1, %r0, %r0;
    mov.b32 %r20, {%h0, %h1}; cvt.rn.bf16x2.ue8m0x2 %r21, %h1;"""
    out = run(body, x, 2)
    codes = [[127, 127], [127, 128], [0, 0], [254, 254], [255, 255]]
    assert out.view(torch.uint8)[:, [0, 2]].tolist() == codes
    assert out.view(torch.bfloat16)[:4, 2].tolist() == [1, 2, 2.0**-127, 2.0**127]


def test_accesses_of_256_bits():
    x = torch.randn(4, 8)
    body = f"""ld.global.L2::evict_first.v8.b32 {registers(8, 8)}, [%d0];
    st.global.v8.b32 [%d1], {registers(8, 8)};
    ld.global.v4.b64 {registers(2, 4, "%d")}, [%d1];"""
    body += "".join(f"mov.b64 {registers(20 + 2 * i, 2)}, %d{2 + i};" for i in range(4))
    assert torch.equal(run(body, x, 8).view(torch.float32), x)
    with pytest.raises(sim.Fault, match="not aligned to 32"):
        run(body.replace("[%d0]", "[%d0+16]"), x, 8)


def test_four_bit_operands_are_widened_to_bytes_and_multiplied():
    """Rows of 16 padded nibbles come from shared memory, and move to the middle of their bytes."""
    codes = torch.randint(16, (32, 16), dtype=torch.uint8)
    values = torch.tensor(E2M1 + [-value for value in E2M1])[codes.long()]
    body = """mad.lo.u32 %r2, %t, 16, %s; st.shared.v4.b32 [%r2], {%r0, %r1, -1, -1}; bar.sync 0;
    ldmatrix.sync.aligned.m8n16.x4.shared.b8x16.b4x16_p64 {%r4, %r5, %r6, %r7}, [%r2];"""
    body += "".join(f"shl.b32 %r{i}, %r{i}, 2;" for i in range(4, 8))
    body += """mov.b32 %r3, 0; mma.sync.aligned.m16n8k32.row.col.kind::f8f6f4.f32.e2m1.e2m1.f32
    {%r20, %r21, %r22, %r23}, {%r4, %r5, %r6, %r7}, {%r4, %r6}, {%r3, %r3, %r3, %r3};"""
    out = run(body, codes[:, ::2] | codes[:, 1::2] << 4, 4, "sm_120a", 120).view(torch.float32)
    a = torch.cat([values[:16], values[16:]], 1)
    assert torch.equal(out.view(8, 4, 2, 2).permute(2, 0, 1, 3).reshape(16, 8), a @ a[:8].T)
