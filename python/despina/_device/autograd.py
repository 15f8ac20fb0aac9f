"""Tells autograd that a kernel writes a tensor, so that it refuses a backward pass that needs it.

A write counts as `add_` does, by raising the tensor's version. But a version stands for a whole
storage, and an `autograd.Function` may overwrite one part of a packed tensor while the others are
in use. Such a write is judged by its bytes (`parts.py`).

Inside an operator's implementation no write counts, as none of `add_`'s does: the dispatcher has
already told autograd what the operator's schema says.

The extension deals with the common cases itself, in TorchTensors.cpp.
"""

from __future__ import annotations

import sys
from typing import Any

from despina._device.parts import note_backward_write, note_forward_write
from despina._device.saved import is_saved_by, keep_for_next_pass
from despina._device.tensors import Range, span, storage_range


def note_write(tensor: Any, written: Range) -> None:
    """Called before the launch, with the bytes that it may write through `tensor`."""
    torch: Any = sys.modules["torch"]
    if not _counts(torch):
        return
    is_part = span(tensor) != storage_range(tensor)
    if is_part and _is_forward(torch):
        return note_forward_write(tensor, written)
    node = torch._C._current_autograd_node()
    is_own_part = is_part and is_saved_by(node, tensor)
    if is_own_part:
        note_backward_write(tensor, written, node)
    if node is not None and torch._C._autograd._get_current_graph_task_keep_graph():
        keep_for_next_pass(node, tensor)
    if not is_own_part:
        torch.autograd.graph.increment_version(tensor)


def note_versions(tensors: list[Any]) -> None:
    """Counts a write to each as `add_` does, whatever part of its storage it is."""
    torch: Any = sys.modules.get("torch")
    if tensors and _counts(torch):
        torch.autograd.graph.increment_version(tensors)


def _counts(torch: Any) -> bool:
    return not torch._C._dispatch_tls_is_dispatch_key_excluded(torch._C.DispatchKey.ADInplaceOrView)


def _is_forward(torch: Any) -> bool:
    """A Function's forward pass, unlike `no_grad`, also turns forward differentiation off."""
    return not torch._C._is_fwd_grad_enabled() and not torch.is_inference_mode_enabled()
