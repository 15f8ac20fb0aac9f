"""The class of the `_semantic` that Triton passes to a builtin, which libraries annotate with."""

from despina._base.unavailable import NO_TRITON_IR, unavailable

TritonSemantic = unavailable("TritonSemantic", NO_TRITON_IR)
