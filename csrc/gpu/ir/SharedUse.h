// The shared memory that an op owns.
#pragma once

#include "gpu/ir/Gpu.h"
#include "gpu/layout/Exchange.h"
#include "gpu/target/Target.h"

namespace despina::gpu {

struct SharedUse {
  uint32_t bytes = 0;
  uint32_t alignment = 1;
};

/// A ring, a set of signals, or scratch.
SharedUse sharedUseOf(mlir::Operation *op, const Target &target, unsigned numWarps);

/// On a conversion, gather or slice: it moves elements by shuffles, and has no scratch.
inline constexpr llvm::StringLiteral ShuffledAttr = "gpu.shuffled";
inline bool isShuffled(mlir::Operation *op) { return op->hasAttr(ShuffledAttr); }

Exchange exchangeFor(ConvertLayoutOp convert, const Target &target);

/// From the start of one stage to the next. TMA writes only at multiples of 128 bytes.
uint32_t stageStride(AllocOp ring);
inline constexpr uint32_t SignalBytes = 8;

} // namespace despina::gpu
