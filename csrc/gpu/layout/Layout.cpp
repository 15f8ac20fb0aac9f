#include "gpu/layout/Layout.h"

#include "support/Error.h"

#include <llvm/Support/MathExtras.h>

#include <bit>

namespace despina::gpu {

Layout::Layout(unsigned bits, LinearMap lanes, LinearMap warps)
    : laneMap(std::move(lanes)), warpMap(std::move(warps)) {
  LinearMap spread = threads();
  uint32_t taken = spread.outputMask();
  require(laneMap.bits() == LaneBits && taken >> bits == 0 &&
              std::popcount(taken) + std::popcount(spread.ignoredMask()) == int(spread.bits()) &&
              llvm::all_of(spread.images(), [](uint32_t image) { return !(image & (image - 1)); }),
          "lanes and warps each take a different bit of the tile, or none");
  for (unsigned bit = 0; bit < bits; ++bit)
    if (!(taken >> bit & 1))
      registerMap.append(1U << bit);
}

Layout Layout::blocked(const LinearMap &memory, uint32_t vector, unsigned numWarps,
                       uint32_t shortest) {
  unsigned warpBits = llvm::Log2_32(numWarps);
  unsigned spareBits = memory.bits() - std::min(memory.bits(), LaneBits + warpBits);
  unsigned next = std::min(llvm::Log2_32(vector), std::max(spareBits, llvm::Log2_32(shortest)));
  auto take = [&](unsigned count) {
    LinearMap map;
    for (; map.bits() < count; ++next)
      map.append(next < memory.bits() ? memory[next] : 0);
    return map;
  };
  LinearMap lanes = take(LaneBits);
  return {memory.bits(), lanes, take(warpBits)};
}

unsigned Layout::bits() const { return registerMap.bits() + std::popcount(threads().outputMask()); }

unsigned Layout::registerOf(uint32_t element) const {
  unsigned index = 0;
  for (unsigned bit = 0; bit < registerMap.bits(); ++bit)
    if (element & registerMap[bit])
      index |= 1U << bit;
  return index;
}

Layout Layout::through(const LinearMap &map) const {
  return {static_cast<unsigned>(std::bit_width(map.outputMask())), laneMap.then(map),
          warpMap.then(map)};
}

} // namespace despina::gpu
