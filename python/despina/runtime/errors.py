"""What can go wrong after a kernel's source has been accepted."""

from despina._base.errors import (
    AutotunerError,
    CompilerBug,
    DriverError,
    ExecutionError,
    InterpreterError,
    NotOfferedError,
    OutOfResources,
    PTXASError,
    RaceError,
    TritonError,
    UnknownArgumentError,
)
from despina._base.names import publish

__all__ = [
    "AutotunerError",
    "CompilerBug",
    "DriverError",
    "ExecutionError",
    "InterpreterError",
    "NotOfferedError",
    "OutOfResources",
    "PTXASError",
    "RaceError",
    "TritonError",
    "UnknownArgumentError",
]
publish(
    __name__,
    AutotunerError,
    CompilerBug,
    DriverError,
    ExecutionError,
    InterpreterError,
    NotOfferedError,
    OutOfResources,
    PTXASError,
    RaceError,
    UnknownArgumentError,
)
