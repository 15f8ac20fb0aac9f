"""A repeated launch skips its look-ups, yet every change to a kernel must show at once."""

import gc

import hypothesis
import pytest
import torch
from hypothesis import strategies as st

import despina
import despina.language as tl
from despina.runtime.autotuner import Autotuner
from despina.runtime.jit import JITFunction


def add_to(out, n, ADDED: tl.constexpr = 1000):
    tl.store(out, n + ADDED)


def subtract_from(out, n, ADDED: tl.constexpr = 1000):
    tl.store(out, n - ADDED)


@pytest.fixture(autouse=True)
def on_reference(monkeypatch):
    monkeypatch.setenv("DESPINA_BACKEND", "reference")


def result(kernel, n=2, dtype=torch.int32, **keywords):
    out = torch.zeros(1, dtype=dtype)
    kernel[(1,)](out, n, **keywords)
    return out.item()


def settled(kernel, *args, **keywords):
    """The result of enough launches for the last to have taken a shortcut."""
    (only,) = {result(kernel, *args, **keywords) for _ in range(4)}
    return only


def tuned():
    configs = [despina.Config({"ADDED": added}) for added in (100, 200)]
    return despina.autotune(configs, key=["n"])(despina.jit(add_to))


def choose_second(tuner):
    for key in tuner.cache:
        tuner.cache[key] = tuner.configs[1]


def keep_only_second(tuner):
    del tuner.configs[0]


def zero_in_a_hook(tuner):
    tuner.fn.pre_run_hooks.append(lambda out, *_, **__: out.set_(torch.zeros_like(out)))
    tuner.configs[0].kwargs["ADDED"] = 7


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        (choose_second, 202),
        (keep_only_second, 202),
        (zero_in_a_hook, 9),
        (lambda tuner: tuner.configs[0].kwargs.update(ADDED=5), 7),
        (lambda tuner: tuner.configs[0].kwargs.clear(), 1002),
        (lambda tuner: setattr(tuner.configs[0], "kwargs", {"ADDED": 6}), 8),
        (lambda tuner: setattr(tuner, "configs", tuner.configs[1:]), 202),
        (lambda tuner: setattr(tuner, "fn", despina.jit(subtract_from)), -98),
        (lambda tuner: vars(tuner).update(fn=despina.jit(subtract_from)), -98),
        (lambda tuner: setattr(tuner.fn, "run", lambda *_, **__: None), 0),
    ],
)
def test_an_edit_shows_at_the_next_launch(edit, expected):
    tuner = tuned()
    assert settled(tuner) == 102
    edit(tuner)
    assert settled(tuner) == expected


@pytest.mark.parametrize("kind", [JITFunction, Autotuner])
def test_a_patched_class_shows_at_the_next_launch(kind, monkeypatch):
    tuner = tuned()
    assert settled(tuner) == 102
    with monkeypatch.context() as patch:
        patch.setattr(kind, "run", lambda *_, **__: None)
        assert settled(tuner) == 0
    assert settled(tuner) == 102


def test_a_class_may_be_patched_more_often_than_python_numbers_its_versions(monkeypatch):
    kernel = despina.jit(add_to)
    for count in range(1100):
        monkeypatch.setattr(JITFunction, "patches", count, raising=False)
        assert kernel.patches == count
    assert settled(kernel) == 1002
    monkeypatch.setattr(JITFunction, "run", lambda *_, **__: None)
    assert settled(kernel) == 0


@pytest.mark.parametrize(
    ("pick", "method", "expected"),
    [
        (lambda tuner: tuner, "run", 0),
        (lambda tuner: tuner.fn, "run", 0),
        (lambda tuner: tuner.configs[0], "all_kwargs", 7),
    ],
)
def test_a_change_of_class_shows_at_the_next_launch(pick, method, expected):
    tuner = tuned()
    changed = pick(tuner)
    subclass = type("Subclass", (type(changed),), {method: lambda *_, **__: {"ADDED": 5}})
    assert settled(tuner) == 102
    changed.__class__ = subclass
    assert settled(tuner) == expected


def test_a_new_dictionary_of_attributes_shows_at_the_next_launch():
    tuner = tuned()
    config = tuner.configs[0]
    assert settled(tuner) == 102
    old = config.__dict__
    config.__dict__ = {**old, "kwargs": {"ADDED": 5}}
    assert settled(tuner) == 7


def test_a_parameter_may_share_its_name_with_an_attribute_of_the_autotuner():
    @despina.autotune([despina.Config({"nargs": 100})], key=[])
    @despina.jit
    def kernel(out, n, nargs: tl.constexpr):
        tl.store(out, n + nargs)

    assert settled(kernel) == 102
    kernel.configs[0].kwargs["nargs"] = 5
    assert settled(kernel) == 7


def test_hooks_that_are_added_late_hear_of_every_launch():
    tuner, heard = tuned(), []
    settled(tuner)
    tuner.fn.pre_run_hooks.append(lambda *_, **__: heard.append("function"))
    settled(tuner)
    tuner.fn.pre_run_hooks.clear()
    settled(tuner)
    tuner.configs[0].pre_hook = lambda _: heard.append("config")
    settled(tuner)
    assert heard == ["function"] * 4 + ["config"] * 4


def test_a_new_key_of_the_autotuner_is_followed():
    tuner = tuned()
    tuner.keys.clear()
    assert settled(tuner) == 102
    tuner.keys.append("n")
    settled(tuner)
    assert len(tuner.cache) == 2


def test_best_config_follows_the_key_and_the_type():
    tuner = tuned()
    settled(tuner, 2)
    choose_second(tuner)
    for _ in range(4):
        for n, dtype, added in [
            (2, torch.int32, 200),
            (3, torch.int32, 100),
            (2, torch.int64, 100),
        ]:
            assert result(tuner, n, dtype) == n + added
            assert tuner.best_config.kwargs == {"ADDED": added}


@pytest.mark.parametrize(
    "drop", [lambda caches: caches.clear(), lambda caches: caches[0][0].clear()]
)
def test_dropped_kernels_are_compiled_again(drop):
    kernel, out = despina.jit(add_to), torch.zeros(1, dtype=torch.int32)
    settled(kernel)
    before = kernel[(1,)](out, 2)
    drop(kernel.device_caches)
    assert kernel[(1,)](out, 2) is not before


def test_a_grid_function_may_drop_the_kernel():
    kernel, out = despina.jit(add_to), torch.zeros(1, dtype=torch.int32)
    settled(kernel)

    def grid(_):
        kernel.device_caches.clear()
        gc.collect()
        return (1,)

    kernel[grid](out, 2)
    assert out.item() == 1002


def test_a_kernel_at_the_address_of_a_dead_one_is_itself():
    functions, attributes = [despina.jit(add_to), despina.jit(subtract_from)], []
    for function in functions:
        settled(function, ADDED=100)
    config = despina.Config({"ADDED": 100}, num_warps=None, num_stages=None, num_ctas=None)
    for index in range(8):
        tuner = despina.autotune([config], key=[])(functions[index % 2])
        assert settled(tuner) == (102, -98)[index % 2]
        attributes.append(vars(tuner))  # Its dictionary outlives it.
        del tuner


REUSED = despina.jit(add_to)
CALLS = st.tuples(
    st.sampled_from([1, 2, 16, 1000, 2**33]),
    st.sampled_from([{}, {"ADDED": 1}, {"ADDED": 2}, {"ADDED": 2, "num_warps": 8}]),
    st.sampled_from([torch.int64, torch.float64]),
    st.booleans(),
)


@hypothesis.given(st.lists(CALLS, max_size=40))
@hypothesis.settings(max_examples=30, suppress_health_check=list(hypothesis.HealthCheck))
def test_any_sequence_of_calls_selects_what_run_selects(calls):
    kernel = REUSED
    for n, keywords, dtype, by_name in calls * 2:
        out = torch.zeros(1, dtype=dtype)
        args, named = ((out,), {"n": n, **keywords}) if by_name else ((out, n), keywords)
        compiled = kernel[(1,)](*args, **named)
        assert out.item() == n + keywords.get("ADDED", 1000)
        assert compiled is kernel.run(*args, grid=(1,), warmup=True, **named)


class Subclass(Autotuner):
    def run(self, out, n, **keywords):
        return super().run(out, n=n + self.shift(), **keywords)


def layered(form, shift):
    """A kernel that adds 100 and `shift()` to n, by way of the user's code at each launch."""
    rule = despina.heuristics({"n": lambda named: named["n"] + shift()})
    configs = [despina.Config({"ADDED": added}) for added in (100, 200)]
    tune, function = despina.autotune(configs, key=["n"]), despina.jit(add_to)
    if form == "subclass":
        kernel = Subclass(function, function.arg_names, configs, ["n"], None, None)
        kernel.shift = shift
        return kernel
    return rule(tune(function)) if form == "above" else tune(rule(function))


@pytest.mark.parametrize("form", ["above", "beneath", "subclass"])
def test_the_users_code_runs_once_at_each_launch_and_may_depend_on_anything(form):
    shifts = []
    kernel, out = layered(form, lambda: shifts[-1]), torch.zeros(1, dtype=torch.int64)
    for shift in [0, 0, 0, -1, -1, 14, 14, 2**33, 0] * 2:
        shifts.append(shift)
        kernel[(1,)](out, n=2)
        assert out.item() == 102 + shift
    kernel = layered(form, lambda: shifts.append(0) or 0)
    kernel[(1,)](out, n=2)
    shifts.clear()
    for _ in range(4):
        kernel[(1,)](out, n=2)
    assert len(shifts) == 4


def test_edits_to_heuristics_show_at_the_next_launch():
    kernel = despina.heuristics({"ADDED": lambda _: 5})(despina.jit(add_to))
    assert settled(kernel) == settled(kernel, ADDED=9) == 7
    kernel.values["ADDED"] = lambda _: 6
    assert settled(kernel) == 8
    kernel.fn = despina.jit(subtract_from)
    assert settled(kernel) == -4


@pytest.mark.parametrize("form", ["beneath", "subclass"])
def test_setting_what_a_config_sets_is_an_error_after_tuning_too(form):
    kernel, out = layered(form, lambda: 0), torch.zeros(1)
    kernel[(1,)](out, n=2)
    with pytest.raises(ValueError, match="is given ADDED, which its autotuner sets"):
        kernel[(1,)](out, n=2, ADDED=1)
