// Subnormals: whether a product of `bf16` could meet one, which `vdpbf16ps` and `bfdot` take as
// zero.
#pragma once

#include "cpu/dot/Plan.h"

namespace despina::cpu {

/// An `i1` that is false only if no operand, and no sum of their products, is subnormal.
llvm::Value *emitMayMeetSubnormals(llvm::IRBuilder<> &builder, const DotPlan &plan,
                                   const DotOperands &operands, llvm::Value *batch);

} // namespace despina::cpu
