// Multiplier: the loops of one product, as Plan.h lays them out.
#pragma once

#include "cpu/dot/Dot.h"

namespace despina::cpu {

/// Emits them in place. Every matrix must have its `batchStride`, and `depth` is ignored.
void emitProduct(llvm::IRBuilder<> &builder, const Target &target, const DotShape &shape,
                 const DotOperands &operands);

} // namespace despina::cpu
