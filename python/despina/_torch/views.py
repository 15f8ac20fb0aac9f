"""Launches a kernel that is given views on their bases, when Despina is `triton`.

`bases.py` says why. A generated kernel finds the views again:

    bump[grid](y[:2], y[2:], 32)   ==>   def bump_on_views(base0, N): bump(base0, base0 + 32, N)
"""

from __future__ import annotations

import functools
import hashlib
import importlib
import linecache
from typing import Any

from despina import language
from despina._device.autograd import note_versions
from despina._device.tensors import type_spelling
from despina._launch.autotuner import Autotuner
from despina._launch.function import JITFunction, innermost
from despina._torch.bases import (
    is_functional,
    is_in_partial_input,
    is_updated,
    offset_in,
    shared_bases,
)
from despina._torch.dynamo import effects_of_node, explain_opaque, kernel_nodes
from despina._torch.strays import note_input_view, note_symbols


def launch_on_bases(nodes: Any) -> None:
    """`nodes` is PyTorch's module for launches in its graphs."""
    operator = nodes.TritonKernelWrapperMutation
    call = operator.__call__

    @functools.wraps(call)
    def call_on_bases(self: Any, *args: Any, **node: Any) -> Any:
        if not args:  # Dynamo has not seen a launch in a `triton_op`
            kernel = nodes.kernel_side_table.get_kernel(node["kernel_idx"])
            note_symbols(innermost(kernel).__name__, node["kwargs"].values())
        if not args and any(map(is_functional, node["kwargs"].values())):
            node = _on_bases(node)
        return call(self, *args, **node)

    operator.__call__ = call_on_bases


def _on_bases(node: dict[str, Any]) -> dict[str, Any]:
    table = kernel_nodes().kernel_side_table
    kernel = table.get_kernel(node["kernel_idx"])
    tensors = {name: value for name, value in node["kwargs"].items() if is_functional(value)}
    fakes = {name: tensor.from_functional() for name, tensor in tensors.items()}
    effects = effects_of_node(node, node["kwargs"] | fakes)
    if effects is None:
        return node
    if effects.is_opaque:
        raise RuntimeError(explain_opaque(kernel))

    written = {kernel.arg_names[path[0]] for path in effects.written}
    # A graph hides a kernel's writes from autograd, which would then use the new values.
    note_versions([tensors[name] for name in written & tensors.keys()])
    # A descriptor keeps its loads within its view.
    read = {kernel.arg_names[path[0]] for path in effects.read} - {*node["tma_descriptor_metadata"]}
    for name in read & tensors.keys():  # Dynamo has not seen a launch in a `triton_op`
        if is_in_partial_input(tensors[name]):
            note_input_view(innermost(kernel).__name__, name, is_updated(tensors[name]))
    wrapper = _Wrapper(kernel, node, table.get_constant_args(node["constant_args_idx"]))
    for base, names in shared_bases(tensors, read, written):
        wrapper.rebase(names, base)
    return wrapper.node() if wrapper.bases else node


class _Wrapper:
    """The generated kernel, and its node."""

    def __init__(self, kernel: Any, node: dict[str, Any], constants: dict[str, Any]) -> None:
        self._kernel = kernel
        self._function = innermost(kernel)
        self._node = node
        self._constants = dict(constants)
        self._arguments = dict(node["kwargs"])
        self._descriptors = dict(node["tma_descriptor_metadata"])
        #: The parameters that are added: these, and the views' offsets and extents that vary.
        self.bases: list[str] = []
        self._integers: list[str] = []
        #: For each of the user's parameters that is no longer passed, what stands for it.
        self._expressions: dict[str, str] = {}

    def rebase(self, names: list[str], base: Any) -> None:
        parameter = f"despina_base{len(self.bases)}"
        self.bases.append(parameter)
        if base.is_complex():
            base = importlib.import_module("torch").view_as_real(base)
        elif not type_spelling(base.dtype):  # such as packed 4-bit floats
            base = base.view(importlib.import_module("torch").uint8)
        self._arguments[parameter] = base
        for name in names:
            view = self._arguments.pop(name)
            start = parameter
            if view.dtype != base.dtype:
                start += f".to(tl.pointer_type({_type_name(view.dtype)}))"
            offset = offset_in(base, view)
            self._expressions[name] = self._described(name, view, f"{start} + {self._int(offset)}")

    def node(self) -> dict[str, Any]:
        table = kernel_nodes().kernel_side_table
        kernel: Any = JITFunction(
            self._define(),
            do_not_specialize=[p.name for p in self._function.params if p.do_not_specialize],
            debug=self._function.debug,
        )
        if isinstance(self._kernel, Autotuner):
            # Zeroing a base would erase more than the view.
            zeroed = [name for name in self._kernel.reset_to_zero if name in kernel.arg_names]
            keys = self._kernel.keys
            kernel = Autotuner(kernel, kernel.arg_names, self._kernel.configs, keys, zeroed, None)
        node = self._node | {
            "kernel_idx": table.add_kernel(kernel),
            "constant_args_idx": table.add_constant_args(self._constants),
            "tma_descriptor_metadata": self._descriptors,
            "kwargs": self._arguments,
        }
        if keywords := node.get("launch_kwargs"):  # PyTorch passes these by name, after 2.11
            node["launch_kwargs"] = tuple(n for n in keywords if n not in self._expressions)
        return node

    def _int(self, value: Any) -> str:
        """A constant keeps its alignment for the compiler."""
        if isinstance(value, int):
            return str(value)
        self._integers.append(f"despina_int{len(self._integers)}")
        self._arguments[self._integers[-1]] = value
        return self._integers[-1]

    def _described(self, name: str, view: Any, pointer: str) -> str:
        if name not in self._descriptors:
            return pointer
        block = kernel_nodes().maybe_unpack_tma_stable_metadata(self._descriptors.pop(name))[0]
        shape, strides = (", ".join(map(self._int, each)) for each in (view.shape, view.stride()))
        return f"tl.make_tensor_descriptor({pointer}, [{shape}], [{strides}], {list(block)})"

    def _define(self) -> Any:
        inner = self._function.__name__
        parameters = [*self.bases, *self._integers]
        for each in self._function.params:
            if each.name in self._expressions:
                continue
            name = each.name
            if name == inner:  # it would hide the kernel, which Inductor knows only by that name
                name = self._expressions[inner] = f"despina_{inner}"
                for given in (self._arguments, self._constants, self._descriptors):
                    if inner in given:
                        given[name] = given.pop(inner)
            parameters.append(name + _declaration(each))
        passed = [self._expressions.get(name, name) for name in self._function.arg_names]
        text = f"def {inner}_on_views({', '.join(parameters)}):\n    {inner}({', '.join(passed)})\n"
        file = f"<despina {hashlib.sha1(text.encode()).hexdigest()[:16]}>"
        linecache.cache[file] = len(text), None, text.splitlines(keepends=True), file
        scope = {"__name__": __name__, "tl": language, inner: self._function}
        exec(compile(text, file, "exec", dont_inherit=True), scope)
        return scope[f"{inner}_on_views"]


def _declaration(parameter: Any) -> str:
    """What follows a parameter's name."""
    text = ""
    if parameter.is_constexpr:
        text = ": tl.constexpr"
    elif type_spelling(parameter.annotation):
        text = f": {_type_name(parameter.annotation)}"
    if parameter.has_default:
        default = getattr(parameter.default, "value", parameter.default)
        is_type = isinstance(default, language.dtype)
        text += f" = {_type_name(default) if is_type else repr(default)}"
    return text


def _type_name(dtype: Any) -> str:
    spelling = type_spelling(dtype) or ""
    return f"tl.{language.str_to_ty(spelling).codegen_name()}"
