"""Reduces a failing kernel to a small one that fails in the same way."""

import collections
import dataclasses

from fuzz_program import VARIABLE, block_end, indentation


def shrink(program, still_fails):
    """Drops blocks and statements, or makes tiles simple, for as long as the failure stays."""

    def attempt(**changes):
        nonlocal program
        candidate = dataclasses.replace(program, **changes)
        if succeeded := candidate != program and parses(candidate) and still_fails(candidate):
            program = candidate
        return succeeded

    attempt(disabled=())
    attempt(widens=False)
    attempt(lines=without_unused(program.lines))
    for _ in range(3):
        before, position = program.lines, 1  # counted from the end, where the stores are
        while position <= len(program.lines):
            first = len(program.lines) - position
            after = len(program.lines) - block_end(program.lines, first)
            if any(attempt(lines=without_unused(lines)) for lines in simpler(program, first)):
                position = min(position, after + 1)
            else:
                position += 1
        if program.lines == before:
            break
    return program


def parses(program):
    try:
        compile(program.source(), "<candidate>", "exec")
    except (SyntaxError, IndexError):
        return False
    return True


def simpler(program, first):
    """The kernel's lines with the statement at `first` made simpler in each way."""
    lines = program.lines
    statement, end = lines[first].strip(), block_end(lines, first)
    name, margin = statement.split()[0], " " * indentation(lines[first])
    if "turn" in statement and not statement.startswith("while"):  # the loop would never end
        return
    is_defined_here = name in program.stand_ins and not any(
        line.strip().startswith(f"{name} =") for line in lines[:first]
    )
    if is_defined_here:
        forms = [f"{name} = {value}" for value in program.stand_ins[name]]
        for form in forms[: forms.index(statement)] if statement in forms else forms:
            yield (*lines[:first], margin + form, *lines[end:])
    elif name != "pid" and not (VARIABLE.fullmatch(name) and name not in program.stand_ins):
        yield lines[:first] + lines[end:]
        if statement != "pass":
            yield (*lines[:first], margin + "pass", *lines[end:])
    if name == "if" and end > first + 1:
        yield (*lines[:first], *(line[4:] for line in lines[first + 1 : end]), *lines[end:])


def without_unused(lines):
    """Drops the definitions of variables and functions that nothing names."""
    lines = list(lines)
    for first in reversed(range(len(lines))):
        uses = collections.Counter(VARIABLE.findall(" ".join(lines)))
        name, *rest = lines[first].split()
        if name == "def" and " ".join(lines).count(f" {rest[0][:-1]}") == 1:
            del lines[first : block_end(lines, first)]
        elif uses[name] == 1 and rest[0] == "=" and "atomic" not in lines[first]:
            is_alone = lines[first - 1].endswith(":") and block_end(lines, first - 1) == first + 1
            if "()" not in lines[first].replace("((), ", "") and not is_alone:
                del lines[first]
    return tuple(lines)
