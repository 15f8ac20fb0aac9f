"""Triton's walk from Python to its IR. Despina's frontend is C++, and makes another IR."""

from despina._base.unavailable import NO_TRITON_IR, unavailable

CodeGenerator = unavailable("CodeGenerator", NO_TRITON_IR)
ast_to_ttir = unavailable("ast_to_ttir", NO_TRITON_IR)
flatten_values_to_ir = unavailable("flatten_values_to_ir", NO_TRITON_IR)
