"""Run each GoogleTest suite of despina-unit-tests as one test."""

import re
import subprocess


def program(config):
    return config.getoption("--build-dir") / "despina-unit-tests"


def pytest_generate_tests(metafunc):
    listing = subprocess.check_output([program(metafunc.config), "--gtest_list_tests"], text=True)
    metafunc.parametrize("suite", re.findall(r"^(\S+)\.(?:\s|$)", listing, re.MULTILINE))


def test_suite(pytestconfig, suite):
    command = [program(pytestconfig), f"--gtest_filter={suite}.*", "--gtest_brief=1"]
    assert subprocess.run(command).returncode == 0
