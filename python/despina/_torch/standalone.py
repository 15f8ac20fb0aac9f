"""Binaries that PyTorch launches itself, from AOTInductor or its C++ wrapper.

Such a launch checks no guard and passes no hidden parameter, so only the general variant will do.
Inductor's other way to do so, its static launcher, needs a cubin in Triton's cache. Despina puts
none there, and so Inductor calls Despina's launcher.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from despina.compiler._kernel import CompiledKernel
    from despina.runtime.jit import JITFunction


def wants_binary(fn: JITFunction[Any]) -> bool:
    """Whether Inductor will take the cubin of `fn` away. Its options to `compile` do not say."""
    decorated = fn.__globals__.get(fn.__name__)
    return bool(getattr(decorated, "inductor_meta", {}).get("store_cubin"))


def with_plain_convention(kernel: CompiledKernel) -> CompiledKernel:
    """The variant of `kernel` that takes just its signature's arguments, for any values."""
    if any(leaf.type.startswith("tensordesc") for leaf in kernel._leaves):
        raise NotImplementedError(
            f"kernel '{kernel.name}' takes a tensor descriptor, which AOTInductor and cpp_wrapper "
            "cannot pass to Despina's kernels. Call tl.make_tensor_descriptor in the kernel instead"
        )
    general = kernel.general
    recipe = general.recipe
    duties = ("non_negative", "disjoint", "tensor_maps", "resident_programs")
    if needed := [duty for duty in duties if recipe[duty]]:
        raise NotImplementedError(
            f"kernel '{kernel.name}' needs Despina's launcher (for {', '.join(needed)}), so "
            "AOTInductor and cpp_wrapper cannot launch it"
        )
    general.metadata.name = recipe["entry"]
    return general
