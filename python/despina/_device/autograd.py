"""Tells autograd that a kernel writes a tensor, so that it refuses a backward pass that needs it.

A write counts as `add_` does, by raising the tensor's version. But a version stands for a whole
storage, and inside an `autograd.Function` libraries overwrite what they know to be dead: a saved
workspace, or one part of a packed tensor. There a write counts only if the tensor requires a
gradient, and either fills its storage or was saved by the node that made it.

Inside an operator's implementation no write counts, as none of `add_`'s does: the dispatcher has
already told autograd what the operator's schema says.

The extension deals with the common cases itself, in TorchTensors.cpp.
"""

from __future__ import annotations

import sys
from typing import Any

from despina._device.saved import is_saved_by, keep_for_next_pass


def note_write(tensor: Any) -> None:
    """Called before the launch."""
    torch: Any = sys.modules["torch"]
    if _is_backward(torch) and torch._C._autograd._get_current_graph_task_keep_graph():
        keep_for_next_pass(torch._C._current_autograd_node(), tensor)
    is_whole = tensor.numel() * tensor.element_size() >= tensor.untyped_storage().nbytes()
    raise_version(tensor, tensor if tensor._base is None else tensor._base, is_whole)


def raise_version(tensor: Any, base: Any, is_whole: bool) -> None:
    """Does so if a write to `tensor`, which is a view of `base` or is `base`, counts."""
    torch: Any = sys.modules["torch"]
    if torch._C._dispatch_tls_is_dispatch_key_excluded(torch._C.DispatchKey.ADInplaceOrView):
        return
    # A Function's forward pass, unlike `no_grad`, also turns forward differentiation off.
    is_forward = not torch._C._is_fwd_grad_enabled() and not torch.is_inference_mode_enabled()
    is_in_function = is_forward or _is_backward(torch)
    if not is_in_function or (
        tensor.requires_grad and (is_whole or is_saved_by(base.grad_fn, tensor))
    ):
        torch.autograd.graph.increment_version(tensor)


def _is_backward(torch: Any) -> bool:
    return bool(torch._C._current_graph_task_id() != -1)
