// HugePages: asks Linux for 2 MB pages under the large outputs that a kernel fills.
//
// A new tensor has no memory yet. Taking it in pages of 4 KB costs more than all that a
// memory-bound kernel does, and most systems give larger ones only when asked. But a kernel that
// writes a few rows of a vast cache would then commit far more than it uses. So each output is
// watched first. It gets huge pages only in a launch that has as much work for each byte as one
// that was seen to fill it.
#pragma once

#include "runtime/launch/Launch.h"
#include "tile/analysis/ParameterEffects.h"

#include <atomic>
#include <deque>
#include <mutex>

namespace despina::runtime {

class HugePages {
public:
  explicit HugePages(const tile::ParameterEffects &effects);

  /// Call this before `launch` runs. It gives the outputs to pass to `learn` afterwards, as bits.
  uint64_t advise(const Launch &launch);
  void learn(const Launch &launch, uint64_t watched);

private:
  struct Output {
    /// Whether a launch with these `counts` does enough to fill `bytes`.
    bool isFilledBy(std::span<const uint64_t> counts, uint64_t bytes) const;

    unsigned parameter;
    /// Of the last launch that was seen to fill a new tensor: its size, and the launch's counts.
    uint64_t filledBytes = 0;
    std::vector<uint64_t> filledBy;
    /// Whether one has left part of a new tensor untouched.
    std::atomic<bool> isSparse = false;
  };

  /// The parameters that are written and never read.
  std::deque<Output> outputs;
  /// Guards what filled them. Nobody waits for it, since a forked child may find it held.
  std::mutex mutex;
};

} // namespace despina::runtime
