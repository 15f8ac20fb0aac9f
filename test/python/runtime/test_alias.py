"""`import triton` gives Despina on request, and `import despina` stays light."""

import pytest

SCRIPT = """
    import subprocess, sys
    import triton
    import triton.language as tl
    from triton.runtime.driver import driver
    from triton.tools.tensor_descriptor import TensorDescriptor
    from triton.language.extra import libdevice
    import triton.testing
    import despina, neighbour

    assert triton.jit is despina.jit and tl is despina.language
    assert triton.runtime.driver is driver and triton.testing is despina.testing
    assert triton.__version__ == "3.7.1" != despina.__version__
    assert not hasattr(triton, "absent")
    try:
        import triton.tools.experimental_descriptor
    except ModuleNotFoundError:
        print(__name__, *sys.argv[1:], flush=True)
    child = "import triton.language as tl; print(tl.__name__)"
    subprocess.run([sys.executable, "-c", child], check=True)
    sys.exit(3)
"""


@pytest.mark.parametrize("as_module", [False, True])
def test_run_gives_a_program_and_its_children_despina(write, python, monkeypatch, as_module):
    write("neighbour.py", "")
    script = write("program.py", SCRIPT)
    monkeypatch.chdir(script.parent if as_module else "/")
    command = ["-m", "program"] if as_module else [script]
    result = python("-m", "despina", "run", *command, "-h", "--flag", status=3)
    assert result.stdout == "__main__ -h --flag\ndespina.language\n"


def test_run_explains_a_bad_command(python):
    assert "usage" in python("-m", "despina", "run", status=2).stderr
    assert (
        "no such script: absent.py" in python("-m", "despina", "run", "absent.py", status=2).stderr
    )


def test_the_alias_refuses_to_replace_an_imported_triton(python):
    program = "import sys, despina; sys.modules['triton'] = sys; despina.install_as_triton()"
    assert "already imported" in python("-c", program, status=1).stderr


def test_importing_despina_loads_no_other_library(python):
    heavy = "{'torch', 'numpy', 'triton'}"
    program = f"import sys, despina.language; print({heavy} & set(sys.modules))"
    assert python("-c", program).stdout == "set()\n"


def test_pytorch_imports_its_compiler_under_the_alias(python):
    program = (
        "import despina; despina.install_as_triton(); import torch, torch._dynamo, triton;"
        "torch.use_deterministic_algorithms(True);"
        "print(torch.compile(lambda x: x + 1, backend='eager')(torch.ones(1)).item())"
    )
    assert python("-c", program).stdout == "2.0\n"


def test_the_alias_refuses_to_follow_pytorchs_compiler(python):
    program = "import sys, despina; sys.modules['torch._dynamo'] = sys; despina.install_as_triton()"
    assert "'torch._dynamo' is already imported" in python("-c", program, status=1).stderr
