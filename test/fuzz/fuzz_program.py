"""A generated kernel, with its arguments and its launch."""

import dataclasses
import re
from typing import NamedTuple

from fuzz_types import Buffer

#: The generator names each variable with a stem and a serial number.
VARIABLE = re.compile(r"(?<![\w.'])(?:pid|[a-z]+\d+)\b(?!\()")


class Descriptor(NamedTuple):
    """An argument that is a tensor descriptor, made on the host."""

    buffer: Buffer
    shape: list
    strides: list
    block_shape: list


@dataclasses.dataclass(frozen=True)
class Program:
    seed: int
    lines: tuple  # the kernel's body, in which a function is a nested `def` with no parameters
    arguments: dict  # from a name to a number, a Buffer or a Descriptor
    grid: tuple
    options: dict
    disabled: tuple = ()
    helpers: tuple = ()  # the texts of functions that the body may name
    stand_ins: dict = dataclasses.field(default_factory=dict)  # simpler values for each variable
    loose_zeros: bool = False  # whether the language leaves the sign of some zero open
    widens: bool = False  # whether to compile it as for tensors past 2**31 elements
    portable: bool = False  # whether it keeps to what Triton defines

    def used_arguments(self):
        words = set(VARIABLE.findall(" ".join(self.lines)))
        return {name: value for name, value in self.arguments.items() if name in words}

    def source(self):
        """A module that defines `kernel`, given the globals `jit`, `tl` and `libdevice`."""
        lines, text = list(self.lines), " ".join(self.lines)
        functions = [each for each in self.helpers if re.match(r"def (\w+)", each)[1] in text]
        for first in reversed(range(len(lines))):
            if match := re.fullmatch(r" *def (\w+)\(\):", lines[first]):
                end = block_end(lines, first)
                body = [line[indentation(lines[first + 1]) :] for line in lines[first + 1 : end]]
                call = f"{match[1]}({', '.join(self.free_variables(match[1], body))})"
                functions.append(definition(call, body))
                lines[first:] = [line.replace(f"{match[1]}()", call) for line in lines[end:]]
        functions.append(definition(f"kernel({', '.join(self.used_arguments())})", lines))
        return "\n".join(f"@jit\n{function}" for function in functions)

    def free_variables(self, function, body):
        names = dict.fromkeys(VARIABLE.findall(" ".join(body)))
        return [name for name in names if name in self.arguments or serial(name) < serial(function)]

    def describe(self):
        notes = [f"seed {self.seed}, grid {self.grid}, {self.options}"]
        notes += [f"DESPINA_DISABLE={','.join(self.disabled)}"] * bool(self.disabled)
        notes += ["with 64-bit addresses"] * self.widens
        notes += [f"{name} = {value}" for name, value in self.used_arguments().items()]
        return "".join(f"# {note}\n" for note in notes) + self.source()


def definition(header, body):
    return f"def {header}:\n" + "".join(f"    {line}\n" for line in body)


def serial(name):
    return int(name.lstrip("abcdefghijklmnopqrstuvwxyz") or -1)


def indentation(line):
    return len(line) - len(line.lstrip())


def block_end(lines, first):
    """The number of the line after the statement that begins at `first`."""
    end = first + 1
    while end < len(lines) and indentation(lines[end]) > indentation(lines[first]):
        end += 1
    return end
