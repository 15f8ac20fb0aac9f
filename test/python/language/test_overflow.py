"""Debug mode reports integers that wrap, and only the kernel's own."""

import pytest
import torch

from despina.runtime.errors import ExecutionError
from kernels import kernel_of

# A failed assertion would leave a card unusable for later tests.
pytestmark = pytest.mark.backends("reference", "native", "sim:sm_90")


def run(statement, dtype, x, y, **options):
    kernel = kernel_of("p", f"x, y = tl.load(p), tl.load(p + 1)\n{statement}\ntl.store(p, x)")
    data = torch.tensor([x, y], dtype=dtype)
    kernel[(1,)](data, **options)
    return data[0].item()


@pytest.mark.parametrize(
    ("statement", "dtype", "x", "fits", "wraps", "message"),
    [
        ("x = x + y", torch.int32, 2**31 - 2, 1, 2, "int32 overflow detected for operation add"),
        ("x -= y", torch.uint8, 3, 3, 4, "int8 overflow detected for operation sub"),
        ("x = tl.mul(x, y)", torch.int16, -128, 256, 257, "int16 .* operation mul"),
        ("x = x * y", torch.uint32, 2**32 - 1, 1, 2**32 - 1, "int32 .* operation mul"),
    ],
)
def test_wrapping_is_reported_at_its_line(device, statement, dtype, x, fits, wraps, message):
    assert run(statement, dtype, x, fits, debug=True) == run(statement, dtype, x, fits)
    with pytest.raises(ExecutionError, match=rf"(?s):4:\d+: .*{message}"):
        run(statement, dtype, x, wraps, debug=True)
    unchecked = run(statement, dtype, x, wraps, debug=True, sanitize_overflow=False)
    assert unchecked == run(statement, dtype, x, wraps)


@pytest.mark.parametrize("statement", ["x = tl.add(x, y, False)", "x = tl.randint(x, y)"])
def test_what_is_meant_to_wrap_may(device, statement):
    arguments = statement, torch.int32, 2**31 - 1, 5
    assert run(*arguments, debug=True) == run(*arguments)
