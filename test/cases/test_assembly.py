"""The check that every case's PTX assembles cleanly must see that PTX, and be able to fail."""

import pytest
import torch
import triton
import triton.language as tl

from assembly import expect_clean_assembly

# The `add` touches an accumulator that a wgmma still owns, so the assembler inserts a wait.
SERIALIZED = """
.version 8.0
.target sm_90a
.address_size 64
.visible .entry serialized(.param .u64 out, .param .u64 descriptor) {
  .reg .f32 %f<4>;
  .reg .u64 %out, %d;
  ld.param.u64 %out, [out];
  ld.param.u64 %d, [descriptor];
  wgmma.fence.sync.aligned;
  wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%f0, %f1, %f2, %f3}, %d, %d, 0, 1, 1, 0, 0;
  add.f32 %f0, %f0, 1.0;
  wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%f0, %f1, %f2, %f3}, %d, %d, 1, 1, 1, 0, 0;
  wgmma.commit_group.sync.aligned;
  wgmma.wait_group.sync.aligned 0;
  st.global.v4.f32 [%out], {%f0, %f1, %f2, %f3};
  ret;
}
"""


def test_serialized_wgmma_is_noticed(tmp_path):
    (tmp_path / "serialized.ptx").write_text(SERIALIZED)
    with pytest.raises(pytest.fail.Exception, match=r"C75\d\d"):
        expect_clean_assembly(tmp_path / "serialized.ptx")


@triton.jit
def store_one(out):
    tl.store(out, 1.0)


@pytest.mark.backends("sim:sm_80", "sim:sm_89", "sim:sm_90")
def test_simulated_ptx_is_collected(device, backend, ptx_folder):
    store_one[(1,)](torch.zeros(1, device=device))
    (path,) = ptx_folder.glob("*.ptx")
    assert f".target {backend.removeprefix('sim:')}" in path.read_text()
