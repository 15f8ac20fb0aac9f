"""Tells autograd that a kernel writes a tensor, so that it refuses a backward pass that needs it.

A write counts as `add_` does, by raising the tensor's version. But inside an `autograd.Function`
libraries overwrite what they know to be dead: a saved workspace, one part of a packed tensor, or a
saved input in a backward pass that a benchmark repeats. There a write counts only if it hits a
whole tensor that requires a gradient, and no graph is retained.

Inside an operator's implementation no write counts, as none of `add_`'s does: the dispatcher has
already told autograd what the operator's schema says.

The extension deals with the common cases itself, in TorchTensors.cpp.
"""

from __future__ import annotations

import sys
from typing import Any


def note_write(tensor: Any) -> None:
    torch: Any = sys.modules["torch"]
    if torch._C._dispatch_tls_is_dispatch_key_excluded(torch._C.DispatchKey.ADInplaceOrView):
        return
    is_backward = torch._C._current_graph_task_id() != -1
    # A Function's forward pass, unlike `no_grad`, also turns forward differentiation off.
    is_forward = not torch._C._is_fwd_grad_enabled() and not torch.is_inference_mode_enabled()
    if is_backward or is_forward:
        is_retained = is_backward and torch._C._autograd._get_current_graph_task_keep_graph()
        if is_retained or not tensor.requires_grad:
            return
        if tensor.numel() * tensor.element_size() < tensor.untyped_storage().nbytes():
            return
    torch.autograd.graph.increment_version(tensor)
