"""The package is in layers, and no module imports itself by any route.

Every import counts: those inside functions, those for type checkers, and `import_module("...")`.
"""

import ast
import graphlib
from pathlib import Path

import despina

#: A module may import those of its own layer and of earlier ones. "" is `despina` itself.
LAYERS = [
    *("_C", "_base", "knobs", "_device", "language", "_alias", "_compile", "_launch"),
    *("_torch", "_export", "_inspect"),
    # Triton's names
    *("errors", "_utils", "backends", "runtime", "compiler", "tools", "experimental"),
    *("_perf_report", "testing"),
    *("_wiring", "", "_demo", "_commands", "__main__"),
]

ROOT = Path(despina.__file__).parent
FILES = {
    ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in ROOT.rglob("*.py")
    # The rest are the package `triton`, and text that goes into exports.
    if (path.parent / "__init__.py").exists() and ROOT / "_alias/path" not in path.parents
}


def names_imported(tree):
    for node in ast.walk(tree):
        match node:
            case ast.Import(names):
                yield from (each.name for each in names)
            case ast.ImportFrom(module, names, level):
                assert level == 0, "imports are absolute"
                for name in (f"{module}.{each.name}" for each in names):
                    yield name if name in FILES or name == "despina._C" else module
            case ast.Call(ast.Attribute(attr="import_module"), [ast.Constant(name)]):
                yield name


def graph():
    return {
        module: {
            name
            for name in names_imported(ast.parse(path.read_text()))
            if name.partition(".")[0] == "despina"
        }
        for module, path in FILES.items()
    }


def rank(module):
    return LAYERS.index(f"{module}.".split(".")[1])


def test_each_layer_imports_only_earlier_ones():
    imports = [(module, name) for module, names in graph().items() for name in names]
    assert len(imports) > len(FILES)
    assert [(module, name) for module, name in imports if rank(name) > rank(module)] == []


def test_there_is_no_cycle():
    assert set(graphlib.TopologicalSorter(graph()).static_order()) >= set(FILES)
