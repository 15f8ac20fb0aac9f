"""Read and run the commands on the RUN lines of an .mlir file."""

import functools
import os
import re
import shlex
import subprocess


def commands_of(path):
    lines = re.findall(r"^\s*// RUN:(.*)$", path.read_text(), re.MULTILINE)
    commands = "\n".join(lines).replace("\\\n", " ").splitlines()
    return [command.strip().replace("%s", shlex.quote(str(path))) for command in commands]


@functools.cache
def llvm_folder():
    """FileCheck, `not` and split-file lie beside llvm-config."""
    return subprocess.check_output(["llvm-config-22", "--bindir"], text=True).strip()


def run(command, config):
    folders = [str(config.getoption("--build-dir")), llvm_folder(), os.environ["PATH"]]
    return subprocess.run(
        ["bash", "-o", "pipefail", "-c", command],
        env={**os.environ, "PATH": os.pathsep.join(folders)},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
