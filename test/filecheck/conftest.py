"""Make each .mlir file a test, which passes when the commands on its RUN lines do."""

import pytest
from run_lines import commands_of, run


def pytest_collect_file(file_path, parent):
    if file_path.suffix == ".mlir":
        return RunLines.from_parent(parent, path=file_path)
    return None


class RunLines(pytest.File):
    def collect(self):
        commands = commands_of(self.path)
        if not commands:
            raise self.CollectError(f"{self.path} has no RUN line")
        for number, command in enumerate(commands, 1):
            yield Command.from_parent(self, name=f"run{number}", text=command)


class Command(pytest.Item):
    def __init__(self, *, text, **options):
        super().__init__(**options)
        self.text = text

    def runtest(self):
        result = run(self.text, self.config)
        if result.returncode:
            message = f"$ {self.text}\n{result.stdout}exit status {result.returncode}"
            pytest.fail(message, pytrace=False)

    def reportinfo(self):
        return self.path, None, self.nodeid.replace(".mlir", "")
