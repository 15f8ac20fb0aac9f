"""Make the installed Triton compile without a GPU, and hand each launch to a function."""

import contextlib
import functools
import importlib
import re
import struct
import tempfile
import types
from pathlib import Path
from unittest import mock

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.backends.nvidia.compiler import CUDABackend
from triton.backends.nvidia.driver import TMA_DTYPE_DEVICE_TO_HOST

import verify
from harness import catalog, loader
from ptx_launch import Launch, TensorMap, simulate

SCALAR_FORMATS = {"i1": "?", "u1": "?", "i32": "i", "u32": "I", "i64": "q", "u64": "Q", "fp32": "f"}
NULL = bytes(8)


def descriptor_arguments(descriptor, metadata):
    """Triton passes a descriptor as a tensor map, then its shape, then its strides."""
    tensor = descriptor.base
    swizzle_bytes = [0, 32, 64, 128][metadata["swizzle"]]
    byte_strides = [stride * tensor.element_size() for stride in descriptor.strides[-2::-1]]
    extents, box = list(descriptor.shape)[::-1], metadata["block_size"][::-1]
    extents[0] *= 2 if metadata["fp4_padded"] else 1
    data_type = TMA_DTYPE_DEVICE_TO_HOST[metadata["elem_type"]]
    fills_nan = descriptor.padding == "nan"
    yield TensorMap(tensor, extents, byte_strides, box, swizzle_bytes, data_type, fills_nan)
    yield from (struct.pack("i", extent) for extent in descriptor.shape)
    yield from (struct.pack("q", stride) for stride in descriptor.strides)


def kernel_arguments(signature, metadata, values, blocks):
    descriptors = iter(metadata.tensordesc_meta or [])
    for kind, value in zip(signature.values(), values, strict=True):
        if kind.startswith("tensordesc"):
            yield from descriptor_arguments(value, next(descriptors))
        elif kind.startswith("*"):
            yield value
        elif kind != "constexpr":
            yield struct.pack(SCALAR_FORMATS[kind], value)
    # Room for the tensor maps that the kernel builds, then the profiler's unused buffer.
    scratch = torch.empty(blocks * metadata.global_scratch_size + 128, dtype=torch.uint8)
    yield scratch[-scratch.data_ptr() % 128 :] if metadata.global_scratch_size else NULL
    yield NULL


def with_fence_after_allocation(ptx):
    """Triton lets TMA overwrite the word in which tensor memory's address arrived, unfenced."""
    return re.sub(r"@%p\d+ tcgen05\.relinquish", r"fence.proxy.async; \g<0>", ptx)


def offline_driver(arch, execute):
    def launcher(source, metadata):
        def launch(x, y, z, stream, ptx, packed, described, on_enter, on_exit, *values):
            x *= metadata.num_ctas
            arguments = list(kernel_arguments(source.signature, metadata, values, x * y * z))
            sizes = (x, y, z), 32 * metadata.num_warps, metadata.shared
            execute(
                Launch(
                    with_fence_after_allocation(ptx), arguments, *sizes, excuses_tensor_fences=True
                )
            )

        return launch

    return types.SimpleNamespace(
        get_current_device=lambda: execute,  # Triton keeps one kernel cache per device
        get_current_stream=lambda device: 0,
        get_current_target=lambda: GPUTarget("cuda", arch, 32),
        get_benchmarker=lambda: lambda call, quantiles: quantiles,  # every config ties
        launcher_cls=launcher,
        utils=types.SimpleNamespace(
            get_device_properties=lambda device: {"max_shared_mem": 232448},
            load_binary=lambda name, ptx, shared, device: (name, ptx.decode(), 0, 0, 1024),
        ),
    )


@functools.cache
def scratch_folder():
    return tempfile.TemporaryDirectory(prefix="triton-ptx-")


@contextlib.contextmanager
def launching_with(execute, arch=90):
    """Send Triton's launches to `execute`. The PTX stands in for the cubin, in a private cache."""
    with (
        mock.patch.object(triton.runtime.driver, "_active", offline_driver(arch, execute)),
        mock.patch.object(CUDABackend, "make_cubin", lambda self, ptx, *_: ptx.encode()),
        triton.knobs.cache.scope(),
    ):
        triton.knobs.cache.dir = scratch_folder().name
        yield


@contextlib.contextmanager
def simulating(arch, *instructions):
    """Run Triton's launches in the simulator, and check that their PTX has these instructions."""
    launched = []

    def execute(launch):
        launched.append(launch.ptx)
        simulate(launch, arch)

    with launching_with(execute, arch):
        yield
    assert [wanted for wanted in instructions if wanted not in "".join(launched)] == []


@functools.cache
def benchmark_cases(compiler="triton"):
    """Load the benchmark cases under a compiler, each with its first config."""
    root, module = Path(scratch_folder().name), importlib.import_module(compiler)
    with mock.patch.object(module, "autotune", module.autotune):
        verify.keep_one_config(compiler, 0)
        loader.stage(root, compiler)
        entries = catalog.discover(root, [compiler], ["*"])
    return {entry.name: entry.cases[compiler] for entry in entries}
