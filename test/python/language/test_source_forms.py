"""However a kernel's source is written or loaded, it gives the same result and the right line."""

import importlib
import linecache
import os
import subprocess
import sys
import zipfile

import pytest

import despina
from despina import _C

HEADER = "import despina\nimport despina.language as tl\n"
PLAIN = (
    HEADER + "@despina.jit\ndef kernel(p, BAD):\n    tl.store(p, 7)\n    if BAD:\n        oops\n"
)

FORMS = {
    "CRLF": PLAIN.replace("\n", "\r\n").encode(),
    "tabs": PLAIN.replace("    ", "\t").encode(),
    "BOM": b"\xef\xbb\xbf" + PLAIN.encode(),
    "no final newline": PLAIN.rstrip().encode(),
    "latin-1": ("# coding: latin-1\n" + PLAIN.replace("7)", "7)  # café")).encode("latin-1"),
    "form feed": PLAIN.replace("    if", "\f    if").replace("@despina", "\f@despina").encode(),
    "non-ASCII names": PLAIN.replace("tl.store(p, 7)", "größe = 7; tl.store(p, größe)")
    .replace("oops", "'日本語', oops")
    .encode(),
    "aliases": PLAIN.replace("as tl", "as lang\nfrom despina.language import store as put")
    .replace("tl.store", "put")
    .encode(),
    "nested": (
        HEADER
        + '''
class Outer:
    @staticmethod
    def make():
        @(lambda inner: inner)
        @despina.jit(
            do_not_specialize=[
"p"],
        )
# a comment at the margin
        def kernel(
            p,
            BAD,
        ):
            """A docstring
def at_the_margin(): pass
            """
# another
            tl.store(p,
7)
            if BAD: \\
                oops
        return kernel
kernel = Outer.make()
'''
    ).encode(),
}


def compiled(kernel, bad=False):
    return _C.lower(kernel, [_C.RuntimeArgument("*i32"), bad], _C.FrontendOptions()).text()


def check(kernel, text):
    ir = compiled(kernel)
    assert "arith.constant 7 : i32" in ir
    assert "tile.store" in ir
    number, line = next(pair for pair in enumerate(text.split("\n"), 1) if "oops" in pair[1])
    with pytest.raises(despina.CompilationError) as caught:
        compiled(kernel, bad=True)
    heading, quoted, marker = str(caught.value).splitlines()[:3]
    assert f":{number}:{line.index('oops') + 1}: error: name 'oops' is not defined" in heading
    assert quoted[marker.index("^") :] == "oops"


@pytest.fixture
def load(monkeypatch):
    def load(location):
        monkeypatch.syspath_prepend(location)
        monkeypatch.setattr(sys, "dont_write_bytecode", True)
        try:
            return importlib.import_module("written")
        finally:
            sys.modules.pop("written", None)

    return load


@pytest.mark.parametrize("form", FORMS)
def test_file(form, tmp_path, load):
    folder = tmp_path / "with spaces"
    folder.mkdir()
    (folder / "written.py").write_bytes(FORMS[form])
    check(load(folder).kernel, FORMS[form].decode("latin-1" if form == "latin-1" else "utf-8"))


def test_zip_import(tmp_path, load):
    with zipfile.ZipFile(tmp_path / "kernels.zip", "w") as archive:
        archive.writestr("written.py", PLAIN)
    check(load(tmp_path / "kernels.zip").kernel, PLAIN)


def test_notebook_cell(monkeypatch):
    name = "/tmp/ipykernel_1/12345.py"  # IPython registers cells so, and writes no file.
    monkeypatch.setitem(linecache.cache, name, (len(PLAIN), None, PLAIN.splitlines(True), name))
    scope = {}
    exec(compile(PLAIN, name, "exec"), scope)
    check(scope["kernel"], PLAIN)


def test_command_line():
    program = PLAIN + "from despina import _C\n"
    program += "_C.lower(kernel, [_C.RuntimeArgument('*i32'), True], _C.FrontendOptions())"
    run = subprocess.run([sys.executable, "-c", program, "arg"], capture_output=True, text=True)
    assert "<string>:7:9: error: name 'oops' is not defined\n    oops\n" in run.stderr


def test_an_edit_after_decoration_changes_nothing(tmp_path, load):
    (tmp_path / "written.py").write_text(PLAIN)
    kernel = load(tmp_path).kernel
    (tmp_path / "written.py").write_text("\n\n" + PLAIN.replace("7", "8"))
    linecache.clearcache()
    check(kernel, PLAIN)


@pytest.mark.parametrize("edit", [("7", "8"), ("def", "\n\ndef"), ("if BAD", "if BAD BAD")])
def test_an_edit_before_decoration_is_noticed(edit, tmp_path, load):
    source = PLAIN.replace("@despina.jit\n", "")
    (tmp_path / "written.py").write_text(source)
    function = load(tmp_path).kernel
    (tmp_path / "written.py").write_text(source.replace(*edit))
    with pytest.raises(despina.CompilationError, match="'kernel' has changed since"):
        compiled(despina.jit(function))


def test_missing_source_is_explained():
    scope = {}
    exec(compile(PLAIN, os.path.join("nowhere", "gone.py"), "exec"), scope)
    with pytest.raises(despina.CompilationError, match=r"gone\.py:3: .*'kernel' cannot be found"):
        compiled(scope["kernel"])


def test_a_lambda_is_explained():
    with pytest.raises(despina.CompilationError, match="is a lambda"):
        compiled(despina.jit(lambda p, bad: None))


def test_src_is_the_text_from_def_on(tmp_path, load):
    (tmp_path / "written.py").write_text(PLAIN + "\n\n# After it\nx = 1\n")
    assert load(tmp_path).kernel.src == PLAIN[PLAIN.index("def") :]


def test_a_real_ipython_cell(tmp_path):
    pytest.importorskip("IPython")
    lower = "_C.lower(kernel, [_C.RuntimeArgument('*i32'), True], _C.FrontendOptions())"
    cells = ["%colors nocolor\n" + PLAIN, f"from despina import _C\n{lower}"]
    program = "import IPython\nshell = IPython.InteractiveShell.instance()\n"
    program += "".join(f"shell.run_cell({cell!r}, store_history=True)\n" for cell in cells)
    environment = os.environ | {"IPYTHONDIR": str(tmp_path)}
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, env=environment)
    assert b":8:9: error: name 'oops' is not defined\n    oops\n" in run.stdout
