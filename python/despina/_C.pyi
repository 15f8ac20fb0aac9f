"""The extension, built from csrc/python. It is private: any release may change it."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from despina._base.source import SourceFunction
from despina._compile.kernel import CompiledKernel

semantics: Any
sim: Any

# The frontend

def scalar_types() -> list[tuple[str, str, str, str, int, int, int]]: ...

class RuntimeArgument:
    def __init__(self, type: str, divisibility: int = 1) -> None: ...

class DescriptorArgument:
    def __init__(
        self,
        element_type: str,
        block_shape: Sequence[int],
        divisibility: Sequence[int],
        pad_with_nan: bool = False,
        rounds_to_tf32: bool = False,
        layout: str = "",
    ) -> None: ...

class FrontendOptions:
    def __init__(
        self,
        debug: bool = False,
        num_warps: int = 4,
        capability: int = 0,
        default_dot_precision: str = "",
        checks_overflow: bool = False,
        large_parameters: Sequence[int] = (),
        triton_minor: int = 7,
        name: str = "",
    ) -> None: ...

class Lowered:
    def text(self, locations: bool = False) -> str: ...
    #: Each that was looked up, with the function that did.
    globals: set[tuple[SourceFunction, str]]

def lower(
    function: SourceFunction,
    arguments: Sequence[object],
    options: FrontendOptions,
    gluon: object = None,
) -> Lowered: ...

# Settings and devices

class Settings:
    host_target_is_chosen: bool
    self_test: bool
    debug: bool
    fuse_multiply_add: bool
    dot_precision: str
    cache_directory: str
    cache_bytes: int
    cache_autotuning: bool
    print_autotuning: bool

class Target:
    name: str
    is_card: bool
    #: For native code: its "name", "triple", "level", "features" and "vector_bits".
    processor: dict[str, Any] | None
    arch: int
    chip: int

def settings() -> Settings: ...
def target_for(device: int, /) -> Target: ...
def reference_target() -> Target: ...
def native_target(level: str = "") -> Target:
    """For this processor, or for a level such as "x86-64-v3", whatever DESPINA_BACKEND says."""

def host_threads() -> int: ...
def card_target(capability: int, /) -> Target: ...
def card_properties(device: int, /) -> dict[str, int]: ...
def card_identity(device: int, /) -> tuple[str, int, int]:
    """The card's name, its number of processors and the bytes of its L2."""

def is_capturing(device: int, stream: int, /) -> bool: ...

# The cache

def digest(text: str, /) -> str:
    """A cache key for `text` under this build."""

def cache_load(key: str, /) -> bytes | None: ...
def cache_store(key: str, contents: bytes, /) -> None: ...
def cache_usage() -> tuple[int, int]:
    """The number of entries, and their bytes."""

def cache_clear() -> None: ...
def take_warnings() -> list[str]: ...

# Compiling

class Compilation:
    def __init__(
        self,
        name: str,
        target: Target,
        num_warps: int,
        num_stages: int,
        max_registers: int,
        fuse_multiply_add: bool,
        flush_denormals: bool,
        withheld: set[str] = ...,
    ) -> None: ...

class Kernel:
    key: str
    tile: str
    #: The parameters read and written, then whether unknown memory is read, and written.
    effects: tuple[list[int], list[int], bool, bool]
    general_launches: int
    is_host_code: bool
    holds_inline_ptx: bool
    def __init__(
        self,
        compilation: Compilation,
        text: str,
        effects: Sequence[Any],
        reads: Reads,
        holds_inline_ptx: bool,
        cooperative: bool,
        dependent: bool,
        /,
    ) -> None: ...
    def wait(self) -> None: ...
    def binary(self, general: bool, listings: bool) -> dict[str, Any]: ...
    def tile_lines(self) -> tuple[str, dict[int, tuple[str, int]]]:
        """The IR without locations, and the file and line that each of its lines came from."""
    def fewest_fraction_bits(self) -> int:
        """Of the floats that it converts to, and of TF32 if a dot uses that. Otherwise 0."""
    def reach(self) -> tuple[list[tuple[int, ...]], list[tuple[int | None, int | None]]]:
        """Launch steps, and for each parameter those that bound its reads and its writes."""
    def footprints(
        self, signature: Signature, grid: Sequence[int], values: tuple[Any, ...], /
    ) -> list[tuple[int, Any, tuple[int, int], tuple[int, int], tuple[int, int]]]:
        """Each tensor, after its parameter's number: its storage, and what is read and written."""
    def load(self, general: bool, device: int, stream: int, /) -> tuple[int, ...]:
        """The module, the function, its registers, its local bytes and its most threads."""

def summarize(lowered: Lowered, /) -> tuple[str, Sequence[Any], bool]:
    """The IR's text, its effects, and whether it holds inline PTX."""

class Reads:
    def add_item(self, holder: type | dict[str, Any], name: str, /) -> None: ...
    def add_contents(self, container: object, /) -> None: ...
    def add_probe(self, probe: Callable[[], object], /) -> None: ...
    def forget_changed(self) -> None: ...
    def are_current(self) -> bool: ...

def instances_of(kind: type, generation: int | None, is_tracked: bool, /) -> list[Any]: ...
def note_autograd_use() -> None: ...

# Chips and assemblers

OLDEST_ARCH: int

class Chip:
    """The limits of one SM. `processors` and `memory_bytes` describe a typical card."""

    shared_bytes: int
    shared_bytes_per_program: int
    threads: int
    programs: int
    registers: int
    processors: int
    memory_bytes: int

def chip_for(arch: int, /) -> Chip: ...
def has_tensor_memory(arch: int, for_integers: bool, /) -> bool: ...
def parse_arch(name: str, /) -> int | None:
    """The compute capability, times ten, in a name such as "sm_90a", "sm90" or "90"."""

def toolchain() -> dict[str, Any]:
    """The path and version of every "ptxas" that was found, and the "driver" library's name."""

def ptxas(chip: int = 90) -> tuple[str, str] | None:
    """The path and the version, such as "13.0.88", of the one that is chosen for `chip`."""

def ptxas_path() -> str: ...
def assemble(ptx: str, target: str) -> tuple[bytes, str]:
    """The cubin and the assembler's log."""

# Launching

class Parameter:
    def __init__(
        self,
        name: str,
        default: tuple[object, ...],
        annotation: str,
        specializes_one: bool,
        specializes_alignment: bool,
    ) -> None: ...

class Signature:
    def __init__(self, kernel_name: str, parameters: Sequence[Parameter], /) -> None: ...
    def describe(self, args: tuple[object, ...], /) -> list[Any]: ...
    def key(self, args: tuple[object, ...], /) -> object:
        """Equal for two calls that the launcher would give the same code."""

    def tuning_key(
        self, keys: Iterable[str], args: tuple[object, ...], kwargs: dict[str, Any], /
    ) -> tuple[tuple[Any, ...], int]:
        """The key, and the device that the call will run on."""

class Launchable:
    def __getitem__(self, grid: Any, /) -> Callable[..., Any]: ...

def run(
    function: object, grid: object, warmup: bool, args: tuple[Any, ...], kwargs: dict[str, Any], /
) -> CompiledKernel: ...
def run_tuned(
    tuner: object, grid: object, args: tuple[Any, ...], kwargs: dict[str, Any], /
) -> Any: ...
def run_compiled(
    compiled: CompiledKernel,
    signature: Signature,
    divisors: Sequence[int],
    grid: Sequence[int],
    stream: int | None,
    args: tuple[object, ...],
    /,
) -> None: ...
def set_stock_runs(
    function: Callable[..., Any], heuristics: Callable[..., Any], autotuner: Callable[..., Any], /
) -> None: ...
def observe_launches(observed: bool, /) -> None: ...

# Inspecting

def passes_guards(
    kernel: Kernel, signature: Signature, grid: Sequence[int], args: tuple[object, ...], /
) -> bool: ...
def simulator_target(arch: int, /) -> Target: ...
def launch_rules() -> str:
    """The C with which the launcher checks guards and packs parameters."""

# Instrumenting. Each rewrite gives a kernel's new text, its effects, and a legend.

OVERRUN_OFFSET_BITS: int
DOT_COUNTERS: int
#: The numbers of activities, of warpgroups, of entries in a timeline, and of stripes.
CLOCK_LAYOUT: tuple[int, int, int, int]

def check_bounds(
    kernel: Kernel, levels: dict[int, int], suspects: set[int], are_aligned: bool, /
) -> tuple[str, Sequence[Any], list[Any]]: ...
def count_work(kernel: Kernel, /) -> tuple[str, Sequence[Any], None]: ...
def mark_lines(kernel: Kernel, has_clocks: bool, /) -> tuple[str, Sequence[Any], list[Any]]: ...
def sample_lines(
    marked: Kernel, general: bool, nanoseconds: int, work: Callable[[], object], /
) -> list[int]: ...
