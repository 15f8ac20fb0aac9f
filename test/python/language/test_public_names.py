"""Each of Triton's public names exists, takes Triton's parameters, and is typed and documented."""

import functools
import inspect
import re
from pathlib import Path

import pytest

import despina
import despina.language as tl
from kernels import lower

HERE = Path(__file__).parent
LINES = [line.split() for line in (HERE / "public_names.txt").read_text().splitlines()[1:]]
PROPERTY = property | functools.cached_property
PARAMETERS = {name: parameters for name, *parameters in LINES}


def find(name):
    return functools.reduce(getattr, name.split("."), despina)


def is_defined_by_us(value):
    is_code = inspect.isfunction(value) or inspect.isclass(value)
    return is_code and value.__module__.startswith("despina")


def test_each_is_documented():
    values = {name: find(name) for name in PARAMETERS}
    needs_text = {n: v for n, v in values.items() if is_defined_by_us(v) or isinstance(v, PROPERTY)}
    assert [name for name, value in needs_text.items() if not value.__doc__] == []


def test_each_takes_tritons_parameters_in_order():
    wrong = {}
    for name, wanted in PARAMETERS.items():
        if wanted:
            taken = inspect.signature(find(name)).parameters.values()
            names = [p.name for p in taken if p.kind != p.VAR_POSITIONAL and p.name != "self"]
            is_method = name.startswith("language.tensor.") and names[:1] != wanted[:1]
            if names[is_method:][: len(wanted)] != wanted:
                wrong[name] = names
    assert wrong == {}


def test_each_function_is_typed():
    def is_typed(function):
        signature = inspect.signature(function)
        notes = [p.annotation for p in signature.parameters.values() if p.name != "self"]
        return signature.empty not in [*notes, signature.return_annotation]

    functions = {name: find(name) for name in PARAMETERS if inspect.isfunction(find(name))}
    assert [name for name, function in functions.items() if not is_typed(function)] == []


def test_each_operation_is_used_by_a_test_that_runs_on_every_back_end():
    sources = [path.read_text() for path in HERE.parent.glob("*/test_*.py")]
    text = "".join(source for source in sources if re.search(r"def test\w+\(device", source))
    operations = [
        name
        for module in (tl, tl.extra.cuda)
        for name in module.__all__
        if hasattr(getattr(module, name), "_is_primitive")
    ]
    assert [name for name in operations if not re.search(rf"\b{name}\b", text)] == []


@pytest.mark.parametrize("spelling", ["u1", "u16", "i64", "bf16", "fp32", "fp8e4nv", "fp8e4b15"])
def test_a_type_knows_its_spelling_in_the_ir(spelling):
    pointer = tl.str_to_ty(f"*{spelling}")
    ir = lower("i = tl.arange(0, 4)\ntl.device_print('', tl.load(p + i))", p=f"*{spelling}")
    for element in (pointer, pointer.element_ty):
        assert tl.block_type(element, [4]).to_ir(None) in ir
