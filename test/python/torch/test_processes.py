"""Whole programs under `python -m despina run`, where Triton is not installed."""

import os
import subprocess
import sysconfig
import textwrap
import venv
from pathlib import Path

import pytest


@pytest.fixture
def run_without_triton(tmp_path):
    """Runs a script in an environment that has all of this one's packages but Triton."""
    home = tmp_path / "environment"
    venv.create(home, symlinks=True)
    (packages,) = home.glob("lib/*/site-packages")
    for entry in Path(sysconfig.get_path("purelib")).iterdir():
        if "triton" not in entry.name:
            (packages / entry.name).symlink_to(entry)
    inherited = os.environ["PYTHONPATH"].split(os.pathsep)
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(entry for entry in inherited if "_alias" not in entry),
        "DESPINA_CACHE_DIR": str(tmp_path / "cache"),
        "DESPINA_BACKEND": "sim:sm_80",
        "GLOO_SOCKET_IFNAME": "lo",
    }

    def python(*words):
        command = [home / "bin/python", *words]
        return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)

    def run(text, *launcher):
        script = tmp_path / "program.py"
        script.write_text(textwrap.dedent(text))
        result = python("-m", "despina", "run", *launcher, script)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    assert "No module named 'triton'" in python("-c", "import triton").stderr
    return run


RANK = """
    import os, pathlib
    import torch, torch.distributed as group
    import triton, triton.language as tl

    @triton.jit
    def fill(out, VALUE: tl.constexpr):
        tl.store(out + tl.arange(0, 64), VALUE)

    def filled(value):
        out = torch.zeros(64, device=device)
        fill[(1,)](out, value)
        return out.cpu()

    def entries():
        group.barrier()
        files = pathlib.Path(os.environ["DESPINA_CACHE_DIR"]).rglob("*")
        found = {(file, file.stat().st_ino) for file in files}
        group.barrier()
        return found

    group.init_process_group("gloo")
    rank, cards = group.get_rank(), torch.cuda.device_count()
    device = f"cuda:{rank % cards}" if cards else "cpu"
    total = filled(100)  # both compile it at once
    common = entries()
    total += filled(1 + rank)
    compiled = entries()
    total += 10 * filled(2 - rank)  # which the other rank has compiled
    assert common < compiled == entries()
    group.all_reduce(total)
    os.write(1, f"{set(total.tolist())}\\n".encode())
    group.destroy_process_group()
"""


def test_two_torchrun_ranks_share_one_cache(run_without_triton):
    torchrun = ["-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1"]
    assert run_without_triton(RANK, *torchrun, "--nproc-per-node", "2") == "{233.0}\n" * 2


COMPILE = """
    import torch
    from torch._inductor.utils import run_and_get_code

    device = "cuda" if torch.cuda.is_available() else "cpu"
    options = {"cpu_backend": "triton", "compile_threads": 1, "cpp.vec_isa_ok": False}
    x = torch.randn(5, 40, device=device)
    result, (code,) = run_and_get_code(torch.compile(lambda x: x.softmax(1), options=options), x)
    torch.testing.assert_close(result, x.softmax(1))
    print("@triton.jit" in code)
"""


@pytest.mark.slow
def test_inductor_needs_no_triton(run_without_triton):
    assert run_without_triton(COMPILE) == "True\n"
