"""One compiled specialisation of a kernel."""

from __future__ import annotations

import contextlib
import functools
import re
import warnings
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from functools import cached_property
from types import SimpleNamespace
from typing import Any

from despina import _C, knobs
from despina._base import ports
from despina._base.errors import NotOfferedError
from despina._base.messages import at_caller
from despina._compile.lowering import lower
from despina._compile.native import PortableKernel, start_native
from despina._compile.options import Options, parse_options
from despina._compile.reach import Reach
from despina._compile.relaunch import Relaunch, Snapshot, follow, picker
from despina._compile.remarks import Remark, remark_from
from despina._compile.source import ASTSource, Leaf
from despina._compile.verdicts import Use
from despina._device.driver import driver
from despina._device.target import GPUTarget
from despina._device.tensors import HOST, current_stream, default_device, tensors_in

_IGNORED_BY_RUN = 5
_GLUON_ARCH = 90
_is_deferring: ContextVar[bool] = ContextVar("despina_is_deferring", default=False)


@contextlib.contextmanager
def compiling_in_background() -> Iterator[None]:
    """Inside it, `warmup` starts a compilation and returns. `_finish` later waits for it."""
    token = _is_deferring.set(True)
    try:
        yield
    finally:
        _is_deferring.reset(token)


class LazyDict:
    """A launch's metadata. `get` works it out, calling the kernel's `launch_metadata`."""

    def __init__(self, compute: Callable[[], dict[str, Any]]) -> None:
        self.get = functools.cache(compute)


class _Listings(Mapping[str, Any]):
    """A kernel's text at each stage, and its cubin. Each is made when it is first read."""

    def __init__(self, makers: dict[str, Callable[[], Any]]) -> None:
        self._makers = makers

    def __getitem__(self, stage: str) -> Any:
        return self._makers[stage]()

    def __contains__(self, stage: object) -> bool:
        return stage in self._makers

    def __iter__(self) -> Iterator[str]:
        return iter(self._makers)

    def __len__(self) -> int:
        return len(self._makers)


class CompiledKernel:
    """What a launch, `warmup` and `compile` return. `compiled[grid](*arguments)` launches it."""

    # Outside Gluon, a program is one thread block. Without these, Unsloth patches the constructor
    # to read `metadata`, which would wait for each compilation in turn.
    num_ctas = 1
    cluster_dims = (1, 1, 1)

    def __init__(
        self,
        src: ASTSource,
        name: str,
        options: Options,
        target: _C.Target,
        native: _C.Kernel,
        device: int | None,
        is_general: bool = False,
    ) -> None:
        self.src = src
        self.name = name
        self._options = options
        self._target = target
        self._native = native
        self._device = device
        self._is_general = is_general
        self._snapshot = Snapshot(src.constants)

    def __repr__(self) -> str:
        return f"<CompiledKernel {self.name} for {self._target.name}>"

    def __getitem__(self, grid: Sequence[int]) -> Callable[..., None]:
        """The launcher takes the arguments by position, with all the constexprs or none.

        It raises ValueError for one that the code was not made for.
        """

        def launch(*args: Any, stream: int | None = None) -> None:
            self._launch(grid, stream, self._relaunch.arguments(args))

        return launch

    @property
    def run(self) -> Callable[..., None]:
        """Triton's low-level launcher. It finds its own handles and hooks, and ignores these:

        `run(x, y, z, stream, function, packed_metadata, launch_metadata, enter, exit, *args)`
        """
        return self._run  # as a property, it survives PyTorch's clearing of it for pickling

    @cached_property
    def hash(self) -> str:
        return self._native.key

    @cached_property
    def metadata(self) -> SimpleNamespace:
        """The options, `name`, `target`, `hash`, and the bytes of `shared` memory."""
        chip = self._target.chip
        target = GPUTarget("cuda", chip) if chip else GPUTarget("cpu", "")
        fields = self._options._asdict()
        fields.update(name=self.name, target=target, hash=self.hash, shared=0)
        if chip:  # a producer's warps count too
            recipe = self.recipe
            fields.update(shared=recipe["shared_bytes"], num_warps=recipe["threads"] // 32)
            fields.update(name=recipe["entry"])  # what the cubin calls it
        return SimpleNamespace(**fields)

    @property
    def packed_metadata(self) -> tuple[int, int, int]:
        return self.metadata.num_warps, self.metadata.num_ctas, self.metadata.shared

    @packed_metadata.setter
    def packed_metadata(self, value: Sequence[int]) -> None:
        if tuple(value) != self.packed_metadata:
            reason = "it launches a kernel with the threads and memory that it was compiled for"
            raise NotOfferedError("changes to packed_metadata", reason)

    @property
    def asm(self) -> Mapping[str, Any]:
        """Has "tile", "llvm", and "staged", "gpu", "ptx" and "cubin", or "asm" and "object"."""
        makers: dict[str, Callable[[], Any]] = {"tile": lambda: self._native.tile}
        if self._target.chip:
            makers["staged"] = lambda: self._listings["staged"]
            makers["gpu"] = lambda: self._listings["gpu"]
            makers["llvm"] = lambda: self._listings["llvm"]
            makers["ptx"] = lambda: self._binary["ptx"]
            makers["cubin"] = lambda: self._assembly[0]
        elif self._native.is_host_code:
            makers["llvm"] = lambda: self._listings["llvm"]
            makers["asm"] = lambda: self._listings["asm"]
            makers["object"] = lambda: self._binary["object"]
        return _Listings(makers)

    @property
    def remarks(self) -> list[Remark]:
        """What each fast path did, or why it did not apply."""
        return list(map(remark_from, self._binary["remarks"])) if self._has_binary else []

    @property
    def recipe(self) -> dict[str, Any]:
        """What the launcher must do: guards, and threads and tensor maps, or scratch bytes."""
        return dict(self._binary["recipe"])

    @property
    def assembler_log(self) -> str:
        """What `ptxas -v` says of the kernel: registers, spills and C75xx notes."""
        return self._assembly[1]

    @cached_property
    def general(self) -> CompiledKernel:
        """The variant that runs when a launch guard fails, to inspect. Reading it compiles it."""
        general = CompiledKernel(
            self.src,
            self.name,
            self._options,
            self._target,
            self._native,
            self._device,
            is_general=True,
        )
        general._snapshot = self._snapshot
        return general

    @property
    def general_launches(self) -> int:
        """How many launches have failed a guard, and so have run the general variant."""
        return self._native.general_launches if self._has_binary else 0

    @property
    def module(self) -> int:
        return self._handles[0]

    @property
    def function(self) -> int:
        return self._handles[1]

    @property
    def n_regs(self) -> int:
        """Registers per thread. Like the next two, it is 0 unless the kernel runs on a GPU."""
        return self._handles[2]

    @property
    def n_spills(self) -> int:
        """Words of local memory per thread."""
        return self._handles[3] // 4

    @property
    def n_max_threads(self) -> int:
        return self._handles[4]

    def explain(self, arch: str | None = None) -> Any:
        """The kernel's source, with what the compiler did on each line and what it could not.

        The result is a string, which also has `write_html(path)`. `arch`, such as "sm_90", explains
        the same specialisation as it is compiled for that architecture, which needs no GPU.
        """
        return ports.explain(self, arch)

    def launch_metadata(self, grid: Sequence[int], stream: int, *args: Any) -> LazyDict:
        """What the launch hooks get for these arguments."""

        def compute() -> dict[str, Any]:
            facts = {"name": self.name, "function": self.function, "stream": stream}
            if describe := self.src.fn.launch_metadata:
                named = dict(zip(self.src.fn.arg_names, args, strict=False))
                facts.update(describe(grid, self.metadata, named))
            return facts

        return LazyDict(compute)

    def _init_handles(self) -> tuple[int, ...]:
        """Loads the kernel on its GPU. Raises OutOfResources if it does not fit."""
        return self._handles

    def _finish(self) -> None:
        """Waits for the compilation, and raises what it raised."""
        if not _is_deferring.get():
            self._native.wait()
            show_warnings()
            group = knobs.runtime
            hooks = (
                group.kernel_load_start_hook,
                group.kernel_load_end_hook,
                group.kernel_unload_hook,
            )
            if (
                any(hooks) and self._device is not None
            ):  # otherwise the first launch loads it, unseen
                self._init_handles()

    def _announce(
        self, grid: Sequence[int], stream: int, named: Mapping[str, Any]
    ) -> Callable[[], object]:
        """Calls the hook that precedes a launch, and returns the call that follows it."""
        args = [named.get(name) for name in self.src.fn.arg_names]
        metadata = self.launch_metadata(tuple(grid), stream, *args)
        enter, leave = knobs.runtime.launch_enter_hook, knobs.runtime.launch_exit_hook
        if enter:
            enter(metadata)
        scopes = contextlib.ExitStack()
        if leave:
            scopes.callback(leave, metadata)
        if knobs._launch_scope and not self._target.is_card:
            scopes.enter_context(knobs._launch_scope(self.name))
        return scopes.close

    def _run(self, x: int, y: int, z: int, stream: int | None, *rest: Any) -> None:
        self._launch((x, y, z), stream, self._rerun.arguments(rest[_IGNORED_BY_RUN:]))

    def _launch(self, grid: Sequence[int], stream: int | None, args: tuple[Any, ...]) -> None:
        signature, divisors = self._expectations
        _C.run_compiled(self, signature, divisors, grid, stream, self._select(args))

    def _reach(self, grid: Sequence[int], args: Sequence[Any]) -> list[Reach]:
        """What a launch would touch through each tensor. It takes what `self[grid]` does."""
        found = self._native.footprints(self._expectations[0], grid, self._select(tuple(args)))
        return [Reach.of(*each) for each in found]

    def _touched(self, named: Mapping[str, Any]) -> tuple[list[Any], list[Any]]:
        """The tensors among a call's arguments that the kernel may read, and may write."""
        args = [named.get(name) for name in self.src.fn.arg_names]
        # The numbers count kernel parameters, and a descriptor makes several.
        owners = [leaf for leaf in self._leaves for _ in leaf.divisors]
        read, written, reads_unknown, writes_unknown = self._native.effects

        def tensors(numbers: list[int], is_unknown: bool) -> list[Any]:
            paths = [owners[number].path for number in numbers]
            # A tensor that a heuristic supplies may be a view of any other.
            is_unknown = is_unknown or any(args[path[0]] is None for path in paths)
            values = args if is_unknown else [follow(args, path) for path in paths]
            return list(tensors_in(values))

        return tensors(read, reads_unknown), tensors(written, writes_unknown)

    def _widened(self, large: tuple[int, ...]) -> CompiledKernel:
        """The variant for a launch in which those kernel parameters have large tensors."""
        if large not in self._wide_variants:
            wide = self
            if not set(large) <= set(self.src._large_parameters()):
                source = self.src._widened(large)
                wide = start_compiling(source, self._target, self._options, self._device)
                wide._finish()
            self._wide_variants[large] = wide
        return self._wide_variants[large]

    @cached_property
    def _wide_variants(self) -> dict[tuple[int, ...], CompiledKernel]:
        return {}

    @cached_property
    def _leaves(self) -> list[Leaf]:
        return list(self.src._leaves())

    @cached_property
    def _select(self) -> Callable[[tuple[Any, ...]], tuple[Any, ...]]:
        """Takes the values that are not constants from a launch's arguments."""
        return picker([leaf.path for leaf in self._leaves])

    @cached_property
    def _relaunch(self) -> Relaunch:
        return Relaunch(
            self.src,
            self.name,
            self._snapshot,
            checks_all=True,
            was_launched=self._device is not None,
        )

    @cached_property
    def _rerun(self) -> Relaunch:
        """The callers of `run` have their own caches, and call it to save the host's time."""
        return Relaunch(self.src, self.name, self._snapshot, checks_all=False, was_launched=False)

    @cached_property
    def _expectations(self) -> tuple[_C.Signature, list[int]]:
        names = self.src.fn.arg_names
        parameters = [
            _C.Parameter(names[leaf.path[0]], (), leaf.type, False, False) for leaf in self._leaves
        ]
        divisors = [divisor for leaf in self._leaves for divisor in leaf.divisors]
        return _C.Signature(self.name, parameters), divisors

    @property
    def _has_binary(self) -> bool:
        return bool(self._target.chip) or self._native.is_host_code

    @cached_property
    def _binary(self) -> dict[str, Any]:
        return self._native.binary(general=self._is_general, listings=False)

    @cached_property
    def _listings(self) -> Any:
        return self._native.binary(general=self._is_general, listings=True)["listings"]

    @cached_property
    def _assembly(self) -> tuple[bytes, str]:
        if self._native.is_host_code:
            raise ValueError(f"kernel '{self.name}' is compiled for a CPU, so it has no PTX")
        binary = self._binary
        if binary["cubin"]:
            return binary["cubin"], binary["log"]
        return _C.assemble(binary["ptx"], binary["target"])

    @cached_property
    def _handles(self) -> tuple[int, ...]:
        if starting := knobs.runtime.kernel_load_start_hook:
            starting(None, None, self.name, {}, self.hash)
        handles: tuple[int, ...] = (0,) * 5
        if self._target.is_card:
            device = driver.active.get_current_device() if self._device is None else self._device
            handles = self._native.load(self._is_general, device, current_stream(device))
        if ending := knobs.runtime.kernel_load_end_hook:
            ending(handles[0], handles[1], self.name, {}, self.hash)
        unloaded = handles[0], handles[1], self.name, dict[str, str](), self.hash
        weakref.finalize(self, _announce_unloading, *unloaded).atexit = False
        return handles


def start_from_source(
    src: ASTSource, target: GPUTarget | str | None, options: Mapping[str, Any] | None
) -> CompiledKernel:
    """Starts what `compile` does, for no launch in particular."""
    if not isinstance(src, ASTSource):
        raise TypeError(f"compile() takes an ASTSource, got {src!r}")
    parsed = parse_options(options or {}, src.name, src.fn.debug)
    return start_compiling(src, resolve_target(target), parsed, None)


def resolve_target(target: GPUTarget | str | None) -> _C.Target:
    if target is None:
        return _C.target_for(default_device())
    if isinstance(target, str):
        if arch := _C.parse_arch(target):
            return _C.card_target(arch)
        if target == "native" or target.startswith(("x86-64", "armv")):
            return _C.native_target(target.removeprefix("native"))
    elif target.backend == "cpu":
        return _C.target_for(HOST)
    elif target.backend == "cuda":
        return _C.card_target(int(target.arch))
    raise ValueError(f'a target is such as "sm_90" or GPUTarget("cuda", 90, 32), got {target!r}')


def target_for_kernel(function: Any, target: _C.Target, arch: int = 0) -> _C.Target:
    """Gluon needs warps and shared memory, which on the host only the simulator has."""
    is_simulated = function.is_gluon() and not target.arch
    return _C.simulator_target(arch or _GLUON_ARCH) if is_simulated else target


def start_compiling(
    src: ASTSource, target: _C.Target, options: Options, device: int | None, use: Use = Use.READING
) -> CompiledKernel:
    """Runs the frontend, and leaves the rest to a worker thread. A `device` overrides `use`."""
    target = target_for_kernel(src.fn, target, options.arch)
    if options.num_ctas > 1 and 0 < (options.arch or target.chip) < 90:
        raise ValueError(at_caller("num_ctas > 1 requires NVIDIA SM90+ (Hopper)"))
    if options.arch and target.is_card:
        target = _C.card_target(options.arch)
    name = src._compiled_name()
    if name != src.name:
        name = re.sub(r"\W", "_", name, flags=re.ASCII)
    program = lower(src, options, target, name)
    native = (
        PortableKernel(name, target, options, program, use)
        if device is None
        else start_native(name, target, options, program, device)
    )
    return CompiledKernel(src, name, options, target, native, device)


def _announce_unloading(*facts: object) -> None:
    if hook := knobs.runtime.kernel_unload_hook:
        hook(*facts)


def show_warnings() -> None:
    """Issues the warnings that the compiler's threads have queued."""
    for message in _C.take_warnings():
        warnings.warn(message, RuntimeWarning, stacklevel=2)
