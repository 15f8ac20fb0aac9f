#include "gpu/layout/Twist.h"

#include <llvm/ADT/STLExtras.h>

namespace despina::gpu {

static LinearMap registersWhere(const Layout &layout, const Layout &other, bool otherHasThem) {
  LinearMap bits;
  for (uint32_t bit : layout.registers().images())
    if (other.registers().contains(bit) == otherHasThem)
      bits.append(bit);
  return bits;
}

LinearMap commonRegisters(const Layout &layout, const Layout &other) {
  return registersWhere(layout, other, true);
}

LinearMap leavingRegisters(const Layout &layout, const Layout &other) {
  return registersWhere(layout, other, false);
}

bool warpsHaveTheirShare(const Layout &from, const Layout &to) {
  return llvm::all_of_zip(from.warps().images(), to.warps().images(),
                          [](uint32_t held, uint32_t wanted) { return !held || held == wanted; });
}

} // namespace despina::gpu
