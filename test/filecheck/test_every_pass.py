"""Each pass has a file of tests that is named after it, and that fails without it."""

from pathlib import Path

from run_lines import commands_of, run


def is_tested(name, config):
    """A verifier's tests are the inputs that it rejects."""
    file = name.replace("verify-", "invalid-") + ".mlir"
    return any(
        run(command.replace(f" --{name} ", " "), config).returncode
        for path in Path(__file__).parent.rglob(file)
        for command in commands_of(path)
        if f" --{name} " in command
    )


def test_each_pass_has_a_test_that_needs_it(pytestconfig):
    usage = run("despina-opt --help", pytestconfig).stdout
    passes = usage.partition("The passes are ")[2].strip().split(", ")
    assert "simplify" in passes
    assert [name for name in passes if not is_tested(name, pytestconfig)] == []
