"""Whatever compilation read is noticed when it changes, in memory and on the disk."""

import collections
import configparser
import contextvars
import dataclasses
import functools
import gc
import importlib
import sys
import threading
import weakref

import numpy as np
import pytest
import torch

import despina
import despina.language as tl
from despina import _C
from host_array import HostArray

MODULE = """
    import collections, dataclasses, enum, functools, os, types
    import numpy as np
    import despina
    import despina.language as tl

    N = 1
    WRAPPED = tl.constexpr(1)
    TABLE = tl.constexpr({{"n": [1]}})
    SET = tl.constexpr({{1}})
    ARRAY = np.ones(1)
    settings = types.ModuleType("settings")
    settings.N = settings.N_0 = 1

    class Base:
        N = 1

    class Derived(Base):
        class Inner:
            N = 1

        @classmethod
        def get(cls):
            return cls.N

        @property
        def twice(self):
            return N

        def __getitem__(self, index):
            return self.N

    @dataclasses.dataclass(slots=True)
    class Slotted:
        n: int = 1

    OBJECT = tl.constexpr(Derived())
    SLOTTED = tl.constexpr(Slotted())
    SPACE = tl.constexpr(types.SimpleNamespace(n=1))

    def plain():
        return N

    def defaulted(n=1):
        return n

    def closure():
        n = 1
        return lambda: n

    held, partial, by_lambda = closure(), functools.partial(plain), lambda: plain()

    @despina.constexpr_function
    def computed():
        return plain()

    @despina.constexpr_function
    def from_environment():
        return int(os.environ.get("STALE_TEST", "1"))

    @despina.constexpr_function
    def from_array():
        return int(ARRAY[0])

    @despina.constexpr_function
    def by_name(number):
        return getattr(settings, f"N_{{number}}")

    @despina.jit
    def helper():
        return N

    @despina.jit
    def shadowing():
        N = N + 0
        return N

    @despina.aggregate
    class Holder:
        unused: tl.constexpr

        @despina.jit
        def get(self):
            return N

    @despina.jit
    def kernel(out, ARGUMENT: tl.constexpr):
        tl.store(out, {})
"""

#: What the kernel stores, and a statement that changes that from 1 to 2.
CHANGES = [
    ("N", "N = 2"),
    ("helper()", "N = 2"),
    ("helper()", "helper = computed; plain = lambda: 2"),
    ("helper()", "helper._unsafe_update_src(helper.src.replace('N', '2'))"),
    ("shadowing()", "N = 2"),
    ("computed()", "N = 2"),
    ("by_lambda()", "N = 2"),
    ("partial()", "N = 2"),
    ("Holder(0).get()", "N = 2"),
    ("held()", "held.__closure__[0].cell_contents = 2"),
    ("defaulted()", "defaulted.__defaults__ = (2,)"),
    ("plain()", "plain.__code__ = (lambda: 2).__code__"),
    ("abs(1)", "abs = lambda n: 2"),
    ("WRAPPED", "WRAPPED.value = 2"),
    ("TABLE['n'][0]", "TABLE.value['n'][0] = 2"),
    ("TABLE['n'][-1]", "TABLE.value['n'].append(2)"),
    ("TABLE.get('m', 1)", "TABLE.value['m'] = 2"),
    ("len(SET)", "SET.value.add(5)"),
    ("from_array()", "ARRAY[0] = 2"),
    ("from_environment()", "os.environ['STALE_TEST'] = '2'"),
    ("settings.N", "settings.N = 2"),
    ("getattr(settings, 'M', 1)", "settings.M = 2"),
    ("by_name(0)", "settings.N_0 = 2"),
    ("Derived.N", "Base.N = 2"),
    ("Derived.N", "Derived.N = 2"),
    ("Derived.Inner.N", "Derived.Inner.N = 2"),
    ("Derived.get()", "Base.N = 2"),
    ("OBJECT.N", "OBJECT.value.N = 2"),
    ("OBJECT[0]", "Base.N = 2"),
    ("OBJECT.twice", "N = 2"),
    ("SLOTTED.n", "SLOTTED.value.n = 2"),
    ("SPACE.n", "SPACE.value.n = 2"),
    ("ARGUMENT.N", "OBJECT.value.N = 2"),
    ("ARGUMENT.get()", "Base.N = 2"),
]


@pytest.fixture
def lowerings(cache, monkeypatch):
    functions, lower = [], _C.lower
    monkeypatch.setattr(_C, "lower", lambda *given: functions.append(given[0]) or lower(*given))
    return functions


@pytest.mark.parametrize(("expression", "change"), CHANGES)
def test_a_change_is_noticed(lowerings, load, monkeypatch, expression, change):
    def stored(module):
        out = HostArray(1)
        for _ in range(3):  # the third takes a shortcut
            module.kernel[(1,)](out, module.OBJECT)
        return out[0]

    monkeypatch.setenv("STALE_TEST", "1")
    module = load(MODULE.format(expression))
    assert (stored(module), len(lowerings)) == (1, 1)
    exec(change, vars(module))
    assert (stored(module), len(lowerings)) == (2, 2)


@pytest.mark.parametrize(("expression", "change"), CHANGES)
def test_the_disk_cache_does_not_hide_a_change(cache, load, monkeypatch, expression, change):
    monkeypatch.setenv("STALE_TEST", "1")
    out, keys = HostArray(1), []
    for statement, wanted in [("", 1), (change, 2)]:
        module = load(MODULE.format(expression))
        exec(statement, vars(module))
        keys.append(module.kernel.cache_key)
        module.kernel[(1,)](out, module.OBJECT if "ARGUMENT" in expression else None)
        assert out[0] == wanted
    assert keys[0] != keys[1] or expression.startswith(("ARGUMENT", "shadowing"))


def test_state_that_other_code_keeps_is_noticed(lowerings, request):
    model, local, variable = torch.nn.Module(), threading.local(), contextvars.ContextVar("n")
    model.register_buffer("gain", torch.ones(()))
    model.layer = torch.nn.Module()
    model.layer.n = local.n = 1
    request.addfinalizer(lambda: torch.set_default_dtype(torch.float32))
    request.addfinalizer(lambda: setattr(torch.backends.cuda.matmul, "allow_tf32", False))

    @despina.jit
    def kernel(out, READ: tl.constexpr):
        tl.store(out, READ())

    for read, change in [
        (lambda: int(model.gain), lambda: model.gain.add_(1)),
        (lambda: model.layer.n, lambda: setattr(model.layer, "n", 2)),
        (lambda: local.n, lambda: setattr(local, "n", 2)),
        (lambda: variable.get(1), lambda: variable.set(2)),
        (
            lambda: 1 + torch.backends.cuda.matmul.allow_tf32,
            lambda: setattr(torch.backends.cuda.matmul, "allow_tf32", True),
        ),
        (
            lambda: torch.get_default_dtype().itemsize // 4,
            lambda: torch.set_default_dtype(torch.float64),
        ),
    ]:
        out = HostArray(1)
        for wanted in (1, 1, 2, 2):
            if (out[0], wanted) == (1, 2):
                change()
            kernel[(1,)](out, read)
            assert out[0] == wanted
    assert len(lowerings) == 12


class One:
    n = 1


class Two:
    n = 2


def hidden_states():
    """For each kind of state, a function that gives 1, and a change after which it gives 2."""
    library = {"__name__": "library", "__file__": "/site-packages/library.py"}
    exec("N = 1\ndef get(): return N", library)
    parser, event, layers = configparser.ConfigParser(), threading.Event(), torch.nn.Sequential()
    parser.read_dict({"a": {"n": "1"}})
    target, turncoat, ordered = One(), One(), collections.OrderedDict(a=1, b=2)
    weak, get, gain, box = weakref.ref(target), library["get"], torch.ones(1), [1]
    overloaded = functools.singledispatch(lambda _: 0)
    overloaded.register(int, lambda _: box[0])
    return {
        "installed": (lambda: get(), lambda: library.update(N=2)),
        "parser": (lambda: parser.getint("a", "n"), lambda: parser.set("a", "n", "2")),
        "event": (lambda: 1 + event.is_set(), event.set),
        "length": (lambda: 1 + len(layers), lambda: layers.append(torch.nn.ReLU())),
        "weak": (lambda: weak().n, lambda: setattr(target, "n", 2)),
        "overload": (lambda: overloaded(0), lambda: box.insert(0, 2)),
        "order": (lambda: next(iter(ordered.values())), lambda: ordered.move_to_end("a")),
        "class": (lambda: turncoat.n, lambda: setattr(turncoat, "__class__", Two)),
        "data": (lambda: int(gain), lambda: gain.data.add_(1)),
        "numpy": (lambda: int(gain), lambda: gain.numpy().fill(2)),
    }


@pytest.mark.parametrize("wrap", [despina.constexpr_function, tl.constexpr])
@pytest.mark.parametrize("kind", hidden_states())
def test_hidden_state_is_noticed(lowerings, kind, wrap):
    read, change = hidden_states()[kind]
    read, out = wrap(read), HostArray(1)

    @despina.jit
    def kernel(out):
        tl.store(out, read())

    for wanted in (1, 2):
        for _ in range(3):
            kernel[(1,)](out)
        assert (out[0], len(lowerings)) == (wanted, wanted)
        change()


def test_a_call_is_repeated_only_for_hidden_state(lowerings):
    @dataclasses.dataclass(frozen=True)
    class Layout:
        n: int = 4

    layout, pair, event = Layout(), collections.namedtuple("pair", "a b")(1, 2), threading.Event()
    runs, hidden_runs = [], []

    @despina.constexpr_function
    def pure(n):
        runs.append(n)
        return despina.next_power_of_2(layout.n + pair.b) + tl.target_info.is_hip() + n

    @despina.constexpr_function
    def logging():
        hidden_runs.append(0)
        return int(event.is_set())

    @despina.jit
    def kernel(out):
        tl.store(out, pure(1) + logging())

    out = HostArray(1)
    for _ in range(3):
        kernel[(1,)](out)
    assert (out[0], runs, len(lowerings)) == (9, [1], 1)
    event.set()
    kernel[(1,)](out)
    assert out[0] == 10


@pytest.mark.parametrize(
    "form",
    [
        "lambda x: x * read()",
        "lambda x: tl.maximum(x[None], read()).to(x.dtype).sum()",
        "lambda x: x * read() if x.dtype == tl.int32 else x",
    ],
)
@pytest.mark.parametrize("kind", ["event", "data", "installed"])
def test_hidden_state_is_noticed_in_a_lambda_on_tiles(lowerings, kind, form):
    read, change = hidden_states()[kind]
    function, out = eval(form, {**globals(), "read": read}), HostArray(1)

    @despina.jit
    def kernel(out):
        tl.store(out, function(tl.full((), 1, tl.int32)))

    for wanted in (1, 2):
        for _ in range(3):
            kernel[(1,)](out)
        assert out[0] == wanted
        change()
    # Stand-ins do for the first two, so the frontend does not run at each launch.
    assert (len(lowerings) == 2) == (" if " not in form)


SYSTEM = """
    import datetime, io, itertools, json, os, pathlib, random, sys, time
    import numpy as np, torch
    import despina
    import despina.language as tl

    PATH = {path!r}
    GAIN = tl.constexpr(torch.ones(()))
    counter, rng, numbers = itertools.count(), random.Random(0), (n for n in range(9))
    generator, lines = np.random.default_rng(0), open(__file__)

    class Fresh:
        def __init__(self):
            self.n = int(open(PATH).read())

    class File:
        size = property(lambda self: os.path.getsize(PATH))
        __getitem__ = lambda self, index: [self.size][index]
        __bool__ = lambda self: self.size == 2
        __contains__ = lambda self, n: self.size == n

    FILE = tl.constexpr(File())

    @despina.constexpr_function
    def read():
        return {inner}

    @despina.jit
    def kernel(out):
        tl.store(out, {outer})
"""


@pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)
@pytest.mark.parametrize(
    ("inner", "outer"),
    [
        ("int(open(PATH).read())", "read()"),
        ("json.loads(pathlib.Path(PATH).read_text())", "read()"),
        ("int(np.loadtxt(PATH))", "read()"),
        ("os.path.getsize(PATH)", "read()"),
        ("Fresh()", "read().n"),
        ("int(GAIN.value) + 0 * int(time.time())", "read()"),
        ("print(file=sys.stderr) or int(GAIN.value)", "read()"),
        ("0", "os.stat(PATH)[6]"),
        ("0", "GAIN.item()"),
        ("0", "int(GAIN)"),
        ("0", "int(-GAIN * -1)"),
        ("0", "2 if GAIN > 1 else 1"),
        ("0", "GAIN[None].tolist()[0]"),
        ("0", "FILE.size"),
        ("0", "FILE[0]"),
        ("0", "2 if FILE else 1"),
        ("0", "1 + (2 in FILE)"),
        ("0", "[n for n in FILE][0]"),
    ],
)
def test_a_file_or_a_tensors_data_is_followed(cache, load, tmp_path, inner, outer):
    (path := tmp_path / "gain").write_text("1")
    module, out = load(SYSTEM.format(path=str(path), inner=inner, outer=outer)), HostArray(1)
    module.lines.close()
    for wanted in (1, 2):
        kernels = {module.kernel[(1,)](out) for _ in range(3)}
        assert (out[0], len(kernels)) == (wanted, 1)
        path.write_text("2\n")
        module.GAIN.value.data.fill_(2)


@pytest.mark.parametrize(
    ("inner", "outer"),
    [
        ("time.time_ns()", "read()"),
        ("datetime.datetime.now().microsecond", "read()"),
        ("next(counter)", "read()"),
        ("next(numbers)", "read()"),
        ("len(lines.readline())", "read()"),
        ("rng.choice([1, 2])", "read()"),
        ("random.randint(0, 1)", "read()"),
        ("int(generator.integers(2))", "read()"),
        ("torch.rand(()).item()", "read()"),
        ("0", "time.perf_counter_ns()"),
        ("0", "random.random()"),
    ],
)
def test_what_cannot_be_followed_is_refused(cache, load, inner, outer):
    module = load(SYSTEM.format(path="", inner=inner, outer=outer))
    with module.lines, pytest.raises(despina.CompilationError, match=r"(?s)py:30:.*on the host"):
        module.kernel[(1,)](HostArray(1))


def test_a_lambda_may_close_over_an_object_that_holds_itself(lowerings):
    parser, out, kernel = configparser.ConfigParser(), HostArray(1), despina.jit(apply.fn)
    for step in (1, 1, 2, 2):
        parser.read_dict({"a": {"n": step}})
        kernel[(1,)](out, lambda value: value + parser.getint("a", "n"))
        assert out[0] == 10 + step
    assert len(lowerings) == 2


def test_other_changes_compile_nothing(lowerings, load):
    module, out = load(MODULE.format("computed() + Derived.N + OBJECT.N")), HostArray(1)
    for step in range(3):
        module.out = module.store = module.Base.step = module.OBJECT.value.step = step
        module.N = int("1000")  # an equal number
        module.kernel[(1,)](out, None)
    assert (out[0], len(lowerings)) == (1002, 1)


def test_python_that_fills_a_cache_runs_once(lowerings):
    memo = {}

    @despina.constexpr_function
    def remembered(n):
        return memo.setdefault(n, n + 1)

    @despina.jit
    def kernel(out):
        tl.store(out, remembered(1))

    for _ in range(3):
        kernel[(1,)](HostArray(1))
    assert len(lowerings) == 1


def test_a_whole_program_within_reach_is_not_searched(lowerings):
    class Link:
        def __init__(self):
            self.n = 1

        def __getattr__(self, name):
            return getattr(pytest, name)

    chain = [Link() for _ in range(20000)]

    @despina.constexpr_function
    def first():
        assert chain
        return chain[0].n

    @despina.jit
    def kernel(out):
        tl.store(out, first())

    out = HostArray(1)
    for chain[0].n in (1, 1, 2):
        kernel[(1,)](out)
        assert out[0] == chain[0].n
    assert len(lowerings) == 2


@pytest.mark.parametrize("way", ["attribute", "call", "result", "helper", "string"])
def test_a_change_beyond_the_limits_of_the_search_is_noticed(lowerings, way):
    class Far:
        n = 1

    crowd = [type("Near", (), {})() for _ in range(3000)]
    words = [f"word{number}" for number in range(300)]
    far, name = tl.constexpr([[[Far]]]), tl.constexpr([[["n"]]])
    far_helper = despina.jit(_far_helper)
    helpers = tl.constexpr([[[type("Helpers", (), {"get": far_helper})]]])

    @despina.constexpr_function
    def wander():
        return len(words if way == "string" else crowd) * 0

    if way == "string":
        crowd = None

    @despina.constexpr_function
    def read(as_class):
        return far[0][0][0] if as_class else far[0][0][0].n

    @despina.jit
    def attribute(out):
        tl.store(out, wander() + far[0][0][0].n)

    @despina.jit
    def call(out):
        tl.store(out, wander() + read(False))

    @despina.jit
    def result(out):
        tl.store(out, wander() + read(True).n)

    @despina.jit
    def helper(out):
        tl.store(out, wander() + helpers[0][0][0].get(Far))

    @despina.jit
    def string(out):
        tl.store(out, wander() + getattr(Far, name[0][0][0]))

    kernel, out = locals()[way], HostArray(1)
    for n in (1, 1, 1, 2, 2, 3):
        if Far.n != n:
            Far.n = n
        kernel[(1,)](out)
        assert out[0] == n
    assert len(lowerings) == 3


@pytest.mark.parametrize("state", ["argv", "inference", "bases"])
def test_a_change_that_python_does_not_report_is_noticed(monkeypatch, state):
    first, second = (type("Base", (), {"n": n}) for n in (0, 1))
    derived = type("Derived", (first,), {})
    monkeypatch.setattr(sys, "argv", [])
    read = despina.constexpr_function(
        {
            "argv": lambda: len(sys.argv),
            "inference": lambda: int(torch.is_inference_mode_enabled()),
            "bases": lambda: derived.n,
        }[state]
    )

    @despina.jit
    def kernel(out):
        tl.store(out, read())

    kernel[(1,)](out := HostArray(1))
    assert out[0] == 0
    sys.argv.append("--flag")
    derived.__bases__ = (second,)
    with torch.inference_mode():
        kernel[(1,)](out)
    assert out[0] == 1


def test_a_submodule_that_is_loaded_on_demand_is_searched(monkeypatch):
    importlib.import_module("numpy.random")
    monkeypatch.delitem(vars(np), "random")

    def load(name):  # as NumPy's own does, where the search cannot see it
        return vars(np).setdefault(name, sys.modules[f"numpy.{name}"])

    monkeypatch.setitem(
        vars(np),
        "__getattr__",
        eval("lambda name: load(name)", {"__name__": "numpy", "load": load}),
    )

    @despina.constexpr_function
    def draw():
        return int(np.random.randint(10))

    @despina.jit
    def kernel(out):
        tl.store(out, draw())

    with pytest.raises(despina.CompilationError, match="random generator"):
        kernel[(1,)](HostArray(1))


def _far_helper(holder: tl.constexpr):
    return holder.n


@despina.jit
def apply(out, FUNCTION: tl.constexpr):
    tl.store(out, FUNCTION(tl.full((), 10, tl.int32)))


@dataclasses.dataclass
class Adder:
    step: int = dataclasses.field(repr=False)

    def __call__(self, value):
        return value + self.step


MAKERS = {
    "closure": lambda step: lambda value: value + step,
    "default": lambda step: lambda value, step=step: value + step,
    "list in a closure": lambda step: (lambda steps: lambda value: value + steps[0])([step]),
    "nested": lambda step: (lambda inner: lambda value: inner(value))(lambda value: value + step),
    "partial": lambda step: functools.partial(lambda value, by: value + by, by=step),
    "unhashable": Adder,
}


@pytest.mark.parametrize("maker", MAKERS)
def test_a_function_made_at_the_launch_is_compiled_once_for_each_value(lowerings, maker):
    out, kernel = HostArray(1), despina.jit(apply.fn)
    for step in [1, 2, 1, 2, 2, 1]:
        kernel[(1,)](out, MAKERS[maker](step))
        assert out[0] == 10 + step
    assert len(lowerings) == 2


def test_a_lambda_follows_the_variable_of_a_loop(lowerings):
    out, kernel = HostArray(1), despina.jit(apply.fn)

    def steps():
        for step in (1, 2):
            kernel[(1,)](out, lambda value: value + step)  # noqa: B023
            yield out[0]

    assert [*steps(), *steps()] == [11, 12, 11, 12]
    assert len(lowerings) == 2


def test_a_lambda_may_hold_itself(cache):
    out = HostArray(1)
    power = lambda value, n=2: value * power(value, n - 1) if n else 1  # noqa: E731
    apply[(1,)](out, power)
    assert out[0] == 100


def test_a_kernel_is_collected_with_what_it_read(cache, load):
    module = load(MODULE.format("helper() + computed()"))
    module.kernel[(1,)](HostArray(1), None)
    kernel = weakref.ref(module.kernel)
    vars(module).clear()
    gc.collect()
    assert kernel() is None
