"""Fits a compiled kernel to the way in which Inductor is going to run it.

Inductor's options to `compile` do not say, but the object that its decorator made does. Usually it
calls Despina's launcher: its own static launcher needs a cubin in Triton's cache, and finds none.
"""

from __future__ import annotations

from typing import Any

from despina._compile.kernel import CompiledKernel


def fit(kernel: CompiledKernel) -> CompiledKernel:
    """Returns `kernel` as it is unless Inductor defined its function."""
    function = kernel.src.fn
    tuner: Any = function.__globals__.get(function.__name__)
    if not hasattr(tuner, "inductor_meta"):
        return kernel
    keeps_cubin = kernel._target.is_card and tuner.inductor_meta.get("store_cubin")
    return _with_plain_convention(kernel) if keeps_cubin else kernel


def _with_plain_convention(kernel: CompiledKernel) -> CompiledKernel:
    """The variant for AOTInductor and cpp_wrapper, which launch the cubin themselves.

    They check no guard and pass no hidden parameter, so only the general variant will do.
    """
    if any(leaf.type.startswith("tensordesc") for leaf in kernel._leaves):
        raise NotImplementedError(
            f"kernel '{kernel.name}' takes a tensor descriptor, which AOTInductor and cpp_wrapper "
            "cannot pass to Despina's kernels. Call tl.make_tensor_descriptor in the kernel instead"
        )
    general = kernel.general
    recipe = general.recipe
    duties = ("non_negative", "disjoint", "tensor_maps", "resident_programs")
    needed = [duty for duty in duties if recipe[duty]]
    if needed := needed + ["cluster_blocks"] * (recipe["cluster_blocks"] > 1):
        raise NotImplementedError(
            f"kernel '{kernel.name}' needs Despina's launcher (for {', '.join(needed)}), so "
            "AOTInductor and cpp_wrapper cannot launch it"
        )
    general.metadata.name = recipe["entry"]
    return general
