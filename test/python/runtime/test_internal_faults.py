"""A fault in the compiler raises CompilerBug, with a file that `despina-opt` replays.

No kernel is known to cause one, so these tests hand the back ends IR that the frontend never makes.
"""

import subprocess
from pathlib import Path

import pytest

from despina import _C
from despina._compile.lowering import TileProgram
from despina._compile.native import start_native
from despina._compile.options import parse_options
from despina._device.tensors import HOST
from despina.runtime.errors import CompilerBug

pytestmark = pytest.mark.backends("reference", "native", "sim:sm_90")

VALID = "%0 = tile.load %p : f32\ntile.store %p, %0 : f32"
FAULTS = {
    "malformed IR": "%0 = tile.load %p : f64",
    "Despina failed": """
        %0 = tile.load %p : f32
        %1 = tile.convert %0 : f32 -> f128
        %2 = arith.mulf %1, %1 : f128
        %3 = tile.convert %2 : f128 -> f32
        tile.store %p, %3 : f32""",
}


def start(body):
    text = f"func.func @faulty(%p: !tile.ptr<f32>) {{\n{body}\nreturn\n}}"
    options = parse_options({"num_warps": 2}, "faulty", None)
    program = TileProgram(text, ([0], [0], False, False), _C.Reads())
    return start_native("faulty", _C.target_for(HOST), options, program)


@pytest.fixture
def replay(request):
    tool = Path(request.config.getoption("--build-dir")) / "despina-opt"
    if not tool.exists():
        pytest.skip("despina-opt is not built")
    return lambda file: subprocess.run([tool, file], capture_output=True, text=True)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_raised_and_replayed(device, replay, fault):
    with pytest.raises(CompilerBug, match=fault) as caught:
        start(FAULTS[fault]).wait()
    start(VALID).wait()

    replayed = replay(caught.value.reproducer)
    assert replayed.returncode == 1
    assert replayed.stderr.splitlines()[0].removeprefix("error: ") in str(caught.value)


def test_a_replay_uses_the_recorded_options(device, backend, replay, tmp_path):
    with pytest.raises(CompilerBug) as caught:
        start(FAULTS["malformed IR"]).wait()
    mended = tmp_path / "mended.mlir"
    text = Path(caught.value.reproducer).read_text()
    mended.write_text(text.replace(FAULTS["malformed IR"], VALID))
    expected = {"reference": "tile.store", "native": "despina_kernel", "sim:sm_90": ".reqntid 64"}
    assert expected[backend] in replay(mended).stdout
