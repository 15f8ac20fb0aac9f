// Footprints: the memory that one launch of a kernel may touch through each of its parameters.
//
// Most launches are given tensors in separate storages, and never ask. So the kernel's reach is
// worked out when it is first needed, and is no part of a binary.
#pragma once

#include "runtime/compile/Pipeline.h"
#include "runtime/launch/Launch.h"
#include "tile/analysis/Reach.h"

#include <algorithm>
#include <mutex>

namespace despina::runtime {

inline bool overlap(const MemoryRange &first, const MemoryRange &second) {
  return std::max(first.begin, second.begin) < std::min(first.end, second.end);
}

using eval::Footprint;

class Footprints {
public:
  using Pairs = std::span<const std::pair<uint32_t, uint32_t>>;

  explicit Footprints(const Compilation &compilation) : compilation(compilation) {}

  const tile::Reach &reach(Poll poll);

  /// One for each parameter, whatever its storage. What has no bound is `anyMemory`.
  std::vector<Footprint> of(const Launch &launch);

  /// The parameters through which it loads addresses to write to, each with the bytes that hold
  /// those.
  std::vector<std::pair<size_t, MemoryRange>> tablesOf(const Launch &launch);

  /// Whether, in each pair of parameters, neither is written where the other is read or written.
  bool areApart(Pairs pairs, const Launch &launch) {
    if (!launch.lenders.empty()) [[unlikely]]
      if (!areBorrowedApart(pairs, launch))
        return false;
    for (const auto &[first, second] : pairs)
      if (mayShareStorage(launch, first, second)) [[unlikely]]
        return areApartInOneStorage(pairs, launch);
    return true;
  }

private:
  /// A tensor whose storage is not known is in another's only if it starts there.
  static bool mayShareStorage(const Launch &launch, size_t first, size_t second) {
    const auto admits = [&](size_t known, size_t other) {
      const auto [begin, end] = launch.storage[known];
      const uint64_t address = launch.parameters[other];
      return launch.storage[other].end != anyMemory.end || (begin <= address && address <= end);
    };
    return overlap(launch.storage[first], launch.storage[second]) && admits(first, second) &&
           admits(second, first);
  }

  bool areBorrowedApart(Pairs pairs, const Launch &launch);
  bool areApartInOneStorage(Pairs pairs, const Launch &launch);
  /// Runs the reach's program for this launch. Its results last as long as the lock that it gives.
  std::unique_lock<std::mutex> evaluateFor(const Launch &launch);
  MemoryRange range(const Launch &launch, size_t parameter, std::optional<uint32_t> step) const;
  Footprint footprint(const Launch &launch, size_t parameter) const;
  bool collide(const Launch &launch, size_t first, size_t second) const;

  const Compilation &compilation;
  /// Set once `pending` is ready.
  std::atomic<const tile::Reach *> ready = nullptr;

  /// Guards the rest. It is never held while waiting for the analysis.
  std::mutex mutex;
  std::shared_future<tile::Reach> pending;
  /// The program's results for the latest launch. They seldom depend on addresses, so the next
  /// launch often has the same `grid` and `inputs`, which are parameters' numbers and bits.
  std::vector<Interval> steps;
  std::array<uint32_t, 3> grid{};
  std::vector<std::pair<size_t, uint64_t>> inputs;
};

} // namespace despina::runtime
