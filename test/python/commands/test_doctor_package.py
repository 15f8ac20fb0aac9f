"""`despina doctor PACKAGE` on a package that uses Triton in each of the ways that it knows."""

FILES = {
    "__init__.py": "raise AssertionError('none of it may run')",
    "compat.py": "import triton\nimport triton.language as tl\n",
    "template.py": "import triton {% if",
    "kernels.py": """\
from .compat import tl, triton
from triton.experimental.gluon.language import inline_asm
from triton.compiler.code_generator import CodeGenerator

def kernel(x):
    tl.load(x), tl.no_such_function(x), triton.runtime.driver.active.clear_cache

def shadowing(tl):
    tl.not_the_language

try:
    import triton.profiler
except ImportError:
    pass
""",
}


def sections(text):
    blocks = [block.strip().splitlines() for block in text.split("\n\n")]
    return {
        block[0].split(".")[0]: [line.split() for line in block[1:]] for block in blocks if block
    }


def test_each_name_gets_its_verdict(command, tmp_path):
    (tmp_path / "some_kernels").mkdir()
    for name, text in FILES.items():
        (tmp_path / "some_kernels" / name).write_text(text)
    report = sections(command("doctor", "some-kernels").stdout)
    place = "some_kernels/kernels.py:"
    assert report["Not offered"] == [
        ["triton.compiler.code_generator.CodeGenerator", place + "3"],
        ["triton.experimental.gluon.language.inline_asm", place + "2"],
    ]
    assert report["Missing, but the package checks for them:"] == [
        ["triton.profiler", place + "12"]
    ]
    (foreign,) = (lines for title, lines in report.items() if "installed Triton either" in title)
    assert foreign == [["triton.language.no_such_function", place + "6"]]
    assert "Missing" not in report


def test_a_missing_name_or_package_is_a_problem(command, tmp_path):
    (tmp_path / "profiled.py").write_text("import triton.profiler as proton\nproton.start()\n")
    report = sections(command("doctor", "profiled", status=1).stdout)
    assert report["Missing"] == [["triton.profiler", "profiled.py:1"]]
    assert "absent: not installed" in command("doctor", "absent", status=1).stdout
