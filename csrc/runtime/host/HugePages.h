// HugePages: asks Linux for 2 MB pages under the large outputs that a kernel fills.
//
// A new tensor has no memory yet. Taking it in pages of 4 KB costs more than all that a
// memory-bound kernel does, and most systems give larger ones only when asked. But a kernel that
// writes a few rows of a vast cache would then commit far more than it uses. So each output is
// watched first, and gets huge pages only up to a size that the kernel has been seen to fill.
#pragma once

#include "runtime/launch/Launch.h"
#include "tile/analysis/ParameterEffects.h"

#include <atomic>
#include <deque>

namespace despina::runtime {

class HugePages {
public:
  explicit HugePages(const tile::ParameterEffects &effects);

  /// Call this before `launch` runs. It gives the outputs to pass to `learn` afterwards, as bits.
  uint64_t advise(const Launch &launch);
  void learn(const Launch &launch, uint64_t watched);

private:
  struct Output {
    unsigned parameter;
    /// The largest new tensor that a launch has filled.
    std::atomic<uint64_t> filledBytes = 0;
    /// Whether one has left part of a new tensor untouched.
    std::atomic<bool> isSparse = false;
  };

  /// The parameters that are written and never read.
  std::deque<Output> outputs;
};

} // namespace despina::runtime
