#include "gpu/layout/Padding.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/Support/MathExtras.h>

namespace despina::gpu {

static bool liesPastEnd(const Axes &axes, uint32_t element, uint32_t granule) {
  for (unsigned axis = 0; axis < axes.rank(); ++axis)
    if (axes.isPadded(axis) &&
        axes.coordinate(element, axis) >= llvm::alignTo(axes.length(axis), granule))
      return true;
  return false;
}

bool isPadding(const Axes &axes, uint32_t element) { return liesPastEnd(axes, element, 1); }

bool isIdle(const Axes &axes, uint32_t element) { return liesPastEnd(axes, element, IdleGranule); }

unsigned registersInUse(const Layout &layout, const Axes &axes) {
  unsigned count = layout.numRegisters();
  for (unsigned index = 0; axes.isPadded() && index < layout.numRegisters(); ++index)
    count -= isIdle(axes, layout.registers()(index));
  return count;
}

/// Merges each axis that has no padding into the one before it, which changes no element's number.
/// The last axis comes first.
static llvm::SmallVector<int64_t, 4> mergedShape(llvm::ArrayRef<int64_t> shape) {
  llvm::SmallVector<int64_t, 4> merged{1};
  for (int64_t extent : llvm::reverse(shape)) {
    merged.back() *= extent;
    if (!llvm::isPowerOf2_64(extent))
      merged.push_back(1);
  }
  return merged;
}

bool keepsNumbering(llvm::ArrayRef<int64_t> from, llvm::ArrayRef<int64_t> to) {
  return mergedShape(from) == mergedShape(to);
}

} // namespace despina::gpu
