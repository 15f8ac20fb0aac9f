"""The commands' help and their mistakes, and `doctor`."""

import re
import sys
from pathlib import Path

import pytest

from despina.__main__ import _COMMANDS, main


@pytest.mark.parametrize("name", _COMMANDS)
def test_every_command_has_help(name, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([name, "--help"])
    assert capsys.readouterr().out.startswith(f"usage: despina {name}")


def test_the_console_command_is_the_same_entry_point():
    project = (Path(__file__).parents[3] / "pyproject.toml").read_text()
    assert f'despina = "{main.__module__}:{main.__name__}"' in project


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("", "required: command"),
        ("explain", "name a script"),
        ("explain absent.py", "no such script: absent.py"),
        ("explain --arhc sm_90 script.py", "unknown option: --arhc"),
        ("explain --arch hopper script.py", 'such as "sm_90"'),
        ("explain script.py --html absent/page.html", "cannot write absent/page.html"),
        ("profile script.py --trace script.py/trace", "cannot write script.py/trace"),
        ("compare --json script.py", "script.py is a script"),
        ("compare script.py --limit many", "whole number"),
    ],
)
def test_a_mistake_is_reported_before_anything_runs(
    words, complaint, capsys, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    Path("script.py").write_text("raise AssertionError")
    with pytest.raises(SystemExit, match="2"):
        main(words.split())
    assert complaint in capsys.readouterr().err


def test_doctor_finds_this_machine_in_order(capsys):
    assert main(["doctor"]) == 0
    report = capsys.readouterr().out
    for subject in ("Driver", "Assembler", "libdevice", "CPU", "Cache"):
        assert re.search(f"^{subject} +(ok|absent)", report, re.MULTILINE)
    assert "runs a test kernel" in report and "compiles and assembles for sm_" in report


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    ("variable", "value", "complaint"),
    [
        ("DESPINA_CACHE_DIR", "file/cache", r"Cache +PROBLEM +cannot write[\s\S]*Set DESPINA_"),
        ("DESPINA_LIBCUDA", "absent.so", r"Driver +PROBLEM .*absent.so[\s\S]*NVIDIA's driver"),
        ("DESPINA_PTXAS_PATH", "absent", r"Assembler +PROBLEM .*DESPINA_PTXAS_PATH must name"),
        ("DESPINA_BACKEND", "tpu", r"Settings +PROBLEM .*DESPINA_BACKEND"),
    ],
    ids=["cache", "driver", "assembler", "setting"],
)  # fmt: skip
def test_doctor_names_what_is_broken(variable, value, complaint, capsys, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv(variable, str(tmp_path / value))
    assert main(["doctor"]) == 1
    assert re.search(complaint, capsys.readouterr().out)


@pytest.mark.parametrize(("words", "status"), [("demo", 2), ("compare .", 2), ("doctor", 1)])
def test_a_python_without_pytorch_is_named(words, status, capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    monkeypatch.setattr(sys, "argv", [])
    monkeypatch.setattr(sys, "path", list(sys.path))
    assert main(words.split()) == status
    said = " ".join("".join(capsys.readouterr()).split())
    assert f"{sys.executable} -m pip install torch" in said and said.count("PROBLEM") <= 1


def test_compare_without_triton_says_what_to_install(capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "triton", None)
    monkeypatch.setattr(sys, "argv", [])
    monkeypatch.setattr(sys, "path", list(sys.path))
    assert main(["compare", "."]) == 2
    assert "pip install triton" in capsys.readouterr().err


@pytest.mark.parametrize(
    "words", ["explain s.py --html data.csv", "explain s.py --html", "compare s.py --json data.csv"]
)
def test_a_report_never_replaces_another_file(words, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files = {"s.py": "raise AssertionError", "data.csv": "1,2", "explain.html": "<!DOCTYPE html>\n"}
    for name, text in files.items():
        Path(name).write_text(text)
    with pytest.raises(SystemExit, match="2"):
        main(words.split())
    assert "will not overwrite" in capsys.readouterr().err
    assert {name: Path(name).read_text() for name in files} == files


def test_a_page_replaces_an_earlier_one_but_not_the_programs_output(command, tmp_path):
    (tmp_path / "s.py").write_text(
        "import sys, numpy, triton, triton.language as tl\n"
        "@triton.jit\n"
        "def put(out):\n"
        "    tl.store(out, 1)\n"
        "put[(1,)](numpy.zeros(1))\n"
        "if sys.argv[1:]:\n"
        "    open('p.html', 'w').write('results')\n"
    )
    command("explain", "s.py", "--html", "p.html")
    assert "Wrote " + str(tmp_path / "p.html") in command("explain", "s.py", "--html=p.html").stdout
    assert "p-2.html" in command("explain", "s.py", "--html", "p.html", "write").stdout
    assert (tmp_path / "p.html").read_text() == "results"
