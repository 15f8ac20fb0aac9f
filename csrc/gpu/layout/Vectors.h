// Vectors: the registers that one global memory instruction can move together.
#pragma once

#include "gpu/layout/Layout.h"

namespace despina::gpu {

/// The axis along which a layout's registers allow the longest vector, and its elements.
struct VectorShape {
  unsigned axis = 0;
  uint32_t length = 1;
};

/// `allowed` is the longest vector that memory allows along each axis.
VectorShape longestVector(const Layout &layout, const Axes &axes, llvm::ArrayRef<int64_t> allowed,
                          unsigned elementBytes);

/// Splits a thread's registers into such vectors, each in memory order.
llvm::SmallVector<llvm::SmallVector<unsigned, 8>>
groupRegisters(const Layout &layout, const Axes &axes, VectorShape vector);

} // namespace despina::gpu
