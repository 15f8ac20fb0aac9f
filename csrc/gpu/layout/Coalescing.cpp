#include "gpu/layout/Coalescing.h"

#include <llvm/Support/MathExtras.h>

namespace despina::gpu {

static constexpr unsigned SectorBytes = 32;
static constexpr unsigned CacheLineBytes = 128;

bool MemoryPattern::suits(const Layout &layout, bool bySectors) const {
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
  if (covered() == run || covered() * elementBytes > SectorBytes)
    return true;
  // Single sectors will do only if the same warp goes on to the next.
  return bySectors && covered() * elementBytes == SectorBytes &&
         !layout.warps().contains(order[bit]);
}

LinearMap MemoryPattern::orderByLines() const {
  LinearMap::Basis bits(order.images());
  unsigned lineBits = llvm::Log2_32(std::min(run, CacheLineBytes / elementBytes));
  std::rotate(bits.begin() + lineBits, bits.begin() + llvm::Log2_32(run), bits.end());
  return LinearMap(bits);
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

Layout MemoryPattern::layoutAlong(uint32_t axis, unsigned numWarps, uint32_t length,
                                  bool consecutive) const {
  unsigned vectorBits = llvm::Log2_32(length);
  unsigned lineBits = std::min(llvm::Log2_32(CacheLineBytes / elementBytes), vectorBits + LaneBits);
  LinearMap lanes(order.images().slice(vectorBits, lineBits - vectorBits));
  LinearMap::Basis others, along;
  for (uint32_t bit : order.images().drop_front(lineBits))
    (bit & axis ? along : others).push_back(bit);

  auto take = [](LinearMap::Basis &taken, unsigned count, LinearMap::Basis &from, bool highest) {
    while (taken.size() < count && !from.empty()) {
      uint32_t *next = highest ? &from.back() : from.begin();
      taken.push_back(*next);
      from.erase(next);
    }
  };
  LinearMap::Basis warps, rest;
  take(warps, llvm::Log2_32(numWarps), others, true);
  take(warps, llvm::Log2_32(numWarps), along, true);
  take(rest, LaneBits - lanes.bits(), others, false);
  take(rest, LaneBits - lanes.bits(), along, consecutive);
  llvm::sort(warps);
  llvm::sort(rest);
  return {order.bits(), lanes.joined(LinearMap(rest)), LinearMap(warps)};
}

} // namespace despina::gpu
