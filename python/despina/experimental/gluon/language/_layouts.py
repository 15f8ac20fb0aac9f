"""Gluon's layouts, in registers and in shared memory."""

from despina.language._gluon.layouts import (
    AutoLayout,
    BlockedLayout,
    CoalescedLayout,
    DistributedLayout,
    DistributedLinearLayout,
    DotOperandLayout,
    NVMMADistributedLayout,
    SliceLayout,
    bases_per_dim,
    warps_per_cta,
)
from despina.language._gluon.shared_layouts import (
    NVMMASharedLayout,
    PaddedSharedLayout,
    SharedLayout,
    SharedLinearLayout,
    SwizzledSharedLayout,
)

__all__ = [
    "AutoLayout", "BlockedLayout", "CoalescedLayout", "DistributedLayout",
    "DistributedLinearLayout", "DotOperandLayout", "NVMMADistributedLayout",
    "NVMMASharedLayout", "PaddedSharedLayout", "SharedLayout", "SharedLinearLayout",
    "SliceLayout", "SwizzledSharedLayout", "bases_per_dim", "warps_per_cta",
]  # fmt: skip
