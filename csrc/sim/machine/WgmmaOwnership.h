// Which of a warp's registers belong to a wgmma that has not been waited for (ISA 9.7.15.7).
//
// A wgmma computes its result at once, and any look at it before the wait is a fault. Compilers
// leave plain copies of accumulators in flight, which ptxas coalesces away, so a `mov` passes
// ownership on instead.
#pragma once

#include "sim/Module.h"
#include "sim/machine/Clock.h"

namespace despina::sim {

class WgmmaOwnership {
public:
  void reset(Slot slots);

  /// Call before any other instruction runs.
  void inspect(const Instruction &instruction);
  void issue(const Instruction &wgmma, std::span<const Slot> accumulator,
             std::span<const Source> multiplicand);
  void fence() { ++fences; }

  /// Groups count from 1.
  Time committed = 0;
  Time retired = 0;

private:
  struct Claim {
    Time writtenUntil = 0; ///< the group that accumulates into the register
    Time readUntil = 0;    ///< the group that reads it as part of A
    /// The number of fences that a wgmma must come after to use the register.
    uint32_t fencesNeeded = 0;
    const Instruction *by = nullptr;
  };

  void requireFenced(Slot slot) const;

  std::vector<Claim> claims;
  uint32_t fences = 0;
};

} // namespace despina::sim
