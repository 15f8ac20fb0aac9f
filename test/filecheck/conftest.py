"""Make each .mlir file a test, which passes when the commands on its RUN lines do."""

import os
import re
import shlex
import subprocess

import pytest


def pytest_collect_file(file_path, parent):
    if file_path.suffix == ".mlir":
        return RunLines.from_parent(parent, path=file_path)
    return None


class RunLines(pytest.File):
    def collect(self):
        lines = re.findall(r"^\s*// RUN:(.*)$", self.path.read_text(), re.MULTILINE)
        commands = "\n".join(lines).replace("\\\n", " ").splitlines()
        if not commands:
            raise self.CollectError(f"{self.path} has no RUN line")
        for number, command in enumerate(commands, 1):
            yield Command.from_parent(self, name=f"run{number}", text=command.strip())


class Command(pytest.Item):
    def __init__(self, *, text, **options):
        super().__init__(**options)
        self.text = text.replace("%s", shlex.quote(str(self.path)))

    def runtest(self):
        # FileCheck, `not` and split-file lie beside llvm-config.
        llvm = subprocess.check_output(["llvm-config-22", "--bindir"], text=True).strip()
        folders = [str(self.config.getoption("--build-dir")), llvm, os.environ["PATH"]]
        result = subprocess.run(
            ["bash", "-o", "pipefail", "-c", self.text],
            env={**os.environ, "PATH": os.pathsep.join(folders)},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        if result.returncode:
            message = f"$ {self.text}\n{result.stdout}exit status {result.returncode}"
            pytest.fail(message, pytrace=False)

    def reportinfo(self):
        return self.path, None, self.nodeid.replace(".mlir", "")
