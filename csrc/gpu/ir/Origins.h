// Origins: where each element of a gather or slice comes from, as far as the compiler can tell.
//
// A slice's origins are known. So are a gather's if its indices are arithmetic on `tile.iota` and
// constants, as those of `tl.flip` are. Of any other gather only the row is known.
#pragma once

#include "gpu/ir/Gpu.h"

namespace despina::gpu {

/// What one register of the result needs from its own warp.
struct Pick {
  /// The source's registers that some thread wants.
  llvm::SmallVector<unsigned, 2> registers;
  bool crossesLanes = false;
};

class Origins {
public:
  /// Requires a gather or a slice, with layouts assigned.
  explicit Origins(mlir::Operation *op);

  /// The source's element for a real element of the result, but for the bits of `unknown()`.
  uint32_t operator()(uint32_t element) const;
  uint32_t unknown() const { return unknownBits; }

  /// One for each register of the result; nothing if an element may have to change warp.
  std::optional<llvm::SmallVector<Pick>> picks() const;

  /// Calls `visit` with each thread that holds a real element in that register, and its origin.
  void forEachThread(unsigned index, llvm::function_ref<void(uint32_t, uint32_t)> visit) const;

private:
  mlir::Operation *op;
  Axes from, to;
  uint32_t unknownBits = 0;
  /// A gather's indices, if they are known: that of `element` is `indices[toIndex(element)]`.
  llvm::SmallVector<uint32_t, 0> indices;
  LinearMap toIndex;
};

/// An index out of range wraps if the axis is a power of two, and otherwise gives its last element.
inline uint32_t indexWithin(const Axes &source, unsigned axis, uint32_t index) {
  return source.isPadded(axis) ? std::min(index, source.length(axis) - 1)
                               : index % source.extent(axis);
}

} // namespace despina::gpu
