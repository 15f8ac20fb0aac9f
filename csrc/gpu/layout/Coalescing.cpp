#include "gpu/layout/Coalescing.h"

#include <llvm/Support/MathExtras.h>

namespace despina::gpu {

static constexpr unsigned SectorBytes = 32;
static constexpr unsigned CacheLineBytes = 128;

bool MemoryPattern::suits(const Layout &layout) const {
  // A few accesses per thread cost less than any conversion.
  if (layout.numRegisters() <= 2)
    return true;
  // Two full vectors in a row fill a sector between them.
  uint32_t perThread = vector * elementBytes == VectorBytes ? 2 * vector : vector;
  unsigned bit = 0;
  auto covered = [&] { return 1U << bit; };
  while (covered() < std::min(perThread, run) && layout.registers().contains(order[bit]))
    ++bit;
  while (covered() < run && layout.lanes().contains(order[bit]))
    ++bit;
  return covered() == run || covered() * elementBytes >= SectorBytes;
}

Layout MemoryPattern::layoutNear(const Layout &other) const {
  unsigned vectorBits = llvm::Log2_32(vector);
  unsigned lineBits = llvm::Log2_32(std::min(run, CacheLineBytes / elementBytes));
  llvm::ArrayRef<uint32_t> line = order.images().take_front(lineBits);
  uint32_t taken = other.warps().outputMask();
  if (other.hasCopies() || (taken & LinearMap(line).outputMask()) ||
      other.registers().bits() < vectorBits)
    return bestLayout(other.numWarps());

  taken |= LinearMap(line.take_front(vectorBits)).outputMask();
  LinearMap lanes;
  for (llvm::ArrayRef<uint32_t> candidates : {line, other.lanes().images(), order.images()}) {
    for (uint32_t bit : candidates) {
      if (lanes.bits() < LaneBits && !(taken & bit)) {
        lanes.append(bit);
        taken |= bit;
      }
    }
  }
  return {order.bits(), lanes, other.warps()};
}

} // namespace despina::gpu
