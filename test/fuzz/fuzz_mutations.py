"""Makes one mistake in the text of a valid kernel."""

import ast
import inspect
import random
import re
from typing import NamedTuple

import despina.language as tl
from despina.language.extra import libdevice

#: Statements that no kernel may hold, whatever tensor `{v}` is.
INVALID = {
    "name": ["{v} + nowhere", "tl.laod({v})", "{v}.shpae", "libdevice.sine({v})", "tl.math.x"],
    "type": [
        *("{v} + None", "{v}.to('float32')", "tl.load(({v}).to(tl.int1))", "{v} @ 2", "{v}()"),
        *("~tl.zeros_like({v}).to(tl.float32)", "tl.arange(0, 1.5)", "'text' * {v}.to(tl.float32)"),
    ],
    "shape": [
        *("tl.reshape({v}, {v}.numel + 1)", "tl.sum({v}, 9)", "tl.zeros((0,), {v}.dtype)"),
        *("tl.arange(0, 3) + tl.arange(0, 5)", "tl.dot({v}.ravel(), {v})", "a, b = {v}"),
        *("tl.permute({v}, 0, 0)", "tl.zeros((2**11, 2**10), tl.int8)", "tl.arange(0, 4)[4]"),
    ],
    "argument": [
        *("tl.store({v})", "tl.where({v}, {v})", "tl.sum({v}, axes=0)", "tl.program_id(3)"),
        *("tl.reduce(tl.arange(0, 4), 0, lambda a: a)", "tl.abs({v}, {v}, {v})"),
    ],
    "syntax": [
        *("raise ValueError", "del {v}", "{v}.T[0] = 1", "{v}.field = 1", "with {v}: pass"),
        *("{{1: {v}}}", "{{{v}}}", "def inner(): pass", "class Inner: pass", "global anywhere"),
        *("from math import pi", "yield {v}", "tl.abs(**{v})", "{{k: k for k in (1,)}}"),
        *("try: pass\nfinally: pass", "match {v}:\n    case _: pass", "for k in {v}: pass"),
        *("while False: pass\nelse: pass", "{v}.shape[0] += 1", "async def inner(): pass"),
    ],
}
#: Values that fit few places.
ODD_VALUES = [
    *("None", "True", "0", "1", "-1", "2", "3", "64", "2**31", "2**63", "-2**63", "2**70", "0.5"),
    *("float('nan')", "1e300", "1j", "'text'", "''", "b'x'", "...", "()", "(0,)", "(1, 0)"),
    *("(4, 4)", "(-1, 2)", "((1,),)", "(None,)", "tl", "tl.int1", "tl.float16", "tl.float8e5"),
    *("tl.uint64", "tl.void", "tl.pi32_t", "tl.block_type(tl.int8, [2])", "tl.sum", "range(3)"),
    *("slice(1)", "(lambda a, b: a)", "(lambda *a: a)", "(lambda *a: tl.sum(tl.arange(0, 4)))"),
    *("tl.arange(0, 1)", "tl.arange(0, 6)", "(tl.arange(0, 4) < 2)", "tl.program_id(0)"),
    *("tl.full((16, 16), 1, tl.float16)", "tl.full((2, 1, 2), 1, tl.float8e4nv)"),
    *("tl.full((), 1, tl.float64)", "tl.full((4, 2), 1, tl.uint8)", "tl.full((4,), 0, tl.pi32_t)"),
]
OPERATORS = ["+", "-", "*", "/", "//", "%", "**", "<<", ">>", "&", "|", "^", "<", "==", "in", "and"]
FUNCTIONS = [
    f"{prefix}.{name}"
    for prefix, module in (("tl", tl), ("libdevice", libdevice))
    for name in sorted(dir(module))[:: 1 if module is tl else 12]
    if name[0] != "_" and callable(getattr(module, name)) and name != "static_print"
]
# Whatever an inserted expression gives is printed, so that a back end has to compile it.
USE = """\
odd = {expression}
for part in (odd if isinstance(odd, tuple) else (odd,)):
    if isinstance(part, tl.tensor): tl.device_print('', part)
return"""


class Mutant(NamedTuple):
    source: str
    kind: str
    line: int
    #: The same kernel with a failing assertion in place of the mistake, if that is sure to be one.
    #: A mistake in code that is never compiled is none.
    probe: str | None = None


class Mutator:
    def __init__(self, source, seed):
        self.lines, self.random = source.splitlines(), random.Random(seed)
        self.kernel = ast.parse(source).body[-1]
        # Only these begin their line, and are in neither an `else` nor a one-line block.
        statements = [
            node
            for node in ast.walk(self.kernel)
            if isinstance(node, ast.Assign | ast.Expr)
            and not self.lines[node.lineno - 1][: node.col_offset].strip()
        ]
        self.place = self.random.choice(statements)

    def mutate(self):
        edits = [self.invalid_statement, self.odd_call, self.odd_statement, self.odd_expression]
        edits += [self.other_operator, self.other_function, self.other_arguments]
        (edit,) = self.random.choices(edits, [3, 6, 2, 4, 1, 1, 1])
        return edit() or self.odd_call()

    def variables(self):
        """Those that have a value before the chosen statement, but for some that loops assign."""
        names = [argument.arg for argument in self.kernel.args.args]
        for node in self.kernel.body:
            if node.lineno < self.place.lineno and isinstance(node, ast.Assign):
                names += [target.id for target in node.targets if isinstance(target, ast.Name)]
        return names

    def value(self):
        """A variable, the later the likelier, or an odd value."""
        names = self.variables()
        if not names or self.random.random() < 0.45:
            return self.random.choice(ODD_VALUES)
        return self.random.choice(names[-4:] if self.random.random() < 0.7 else names)

    def tile(self):
        tiles = [name for name in self.variables() if re.fullmatch(r"v\d+", name)]
        return self.random.choice(tiles) if tiles else "tl.arange(0, 4)"

    def inserted(self, text):
        at, indent = self.place.lineno - 1, " " * self.place.col_offset
        lines = [*self.lines[:at], *(indent + line for line in text.split("\n")), *self.lines[at:]]
        return "\n".join(lines) + "\n"

    def replaced(self, kind, classes, text_for):
        """Rewrites one of the chosen statement's nodes of these classes."""
        nodes = [node for node in ast.walk(self.place.value) if isinstance(node, classes)]
        if not nodes or self.place.end_lineno != self.place.lineno:
            return None
        node, lines = self.random.choice(nodes), list(self.lines)
        line = lines[node.lineno - 1]
        lines[node.lineno - 1] = (
            line[: node.col_offset] + text_for(node) + line[node.end_col_offset :]
        )
        return Mutant("\n".join(lines) + "\n", kind, node.lineno)

    def invalid_statement(self):
        kind = self.random.choice(list(INVALID))
        mistake = self.random.choice(INVALID[kind]).format(v="tile")
        text = f"tile = tl.to_tensor({self.tile()})\n{mistake}"
        probe = self.inserted("tl.static_assert(False)")
        return Mutant(self.inserted(text), kind, self.place.lineno + 1, probe)

    def odd_call(self):
        name = self.random.choice(FUNCTIONS)
        try:
            parameters = inspect.signature(eval(name)).parameters.values()
        except ValueError:
            parameters = []
        arguments = []
        for each in parameters:
            if each.kind is each.VAR_POSITIONAL:
                arguments += [self.value() for _ in range(self.random.randrange(4))]
            elif each.default is each.empty and each.kind is not each.VAR_KEYWORD:
                is_tile = not arguments and self.random.random() < 0.6
                arguments.append(self.tile() if is_tile else self.value())
            elif self.random.random() < 0.2:
                arguments.append(f"{each.name}={self.value()}")
        text = USE.format(expression=f"{name}({', '.join(arguments)})")
        return Mutant(self.inserted(text), "call", self.place.lineno)

    def odd_statement(self):
        tile, b, c = self.tile(), self.value(), self.value()
        a = self.random.choice([tile, self.value()])
        template = self.random.choice(
            [
                *(f"({a})[{b}]", f"({a})[{b}:{c}]", f"({a})[::{b}, {c}]", f"{a} if {b} else {c}"),
                *(f"({a}) {self.random.choice(OPERATORS)} ({b})", f"not -({a})", f"max({a}, {b})"),
                f"[k for k in {a} if {b}]",
                f"tl.reduce({tile}, 0, lambda x, y: x + ({b}))",
                f"tl.associative_scan({tile}, 0, lambda x, y: x if y > x else tl.sum({b}))",
                f"tl.reduce({tile}, 0, lambda x, y: (tl.store({b}, x), y)[1])",
                f"tl.map_elementwise(lambda x: {b} if x else x, {tile})",
                *(f"{a}\nfor k in range({b}, {c}): odd = {b}", f"{a}\nwhile {b}: odd += {c}"),
                f"{a}\nif {b}: odd = {c}",
            ]
        )
        return Mutant(self.inserted(USE.format(expression=template)), "form", self.place.lineno)

    def odd_expression(self):
        return self.replaced("operand", ast.Name | ast.Constant, lambda _: f"({self.value()})")

    def other_operator(self):
        def text(node):
            symbol = self.random.choice(OPERATORS)
            return f"(({ast.unparse(node.left)}) {symbol} ({ast.unparse(node.right)}))"

        return self.replaced("operator", ast.BinOp, text)

    def other_function(self):
        def text(node):
            arguments = ", ".join(map(ast.unparse, node.args))
            return f"{self.random.choice(FUNCTIONS)}({arguments})"

        return self.replaced("function", ast.Call, text)

    def other_arguments(self):
        def text(node):
            arguments = [ast.unparse(each) for each in node.args]
            self.random.shuffle(arguments)
            kept = arguments[self.random.randrange(2) :] + [ast.unparse(k) for k in node.keywords]
            return f"({ast.unparse(node.func)})({', '.join(kept)})"

        return self.replaced("argument order", ast.Call, text)
