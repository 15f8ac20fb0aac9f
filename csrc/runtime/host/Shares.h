// Shares: hands out a grid's programs to the threads of a team.
//
// Each thread starts on a contiguous share of its own, so that it meets the same memory as in the
// last launch, and as in a PyTorch operator. When that is done it takes from the others' shares.
#pragma once

#include <algorithm>
#include <atomic>
#include <memory>
#include <optional>

namespace despina::runtime {

/// The programs numbered from `first` up to, but not including, `last`.
struct ProgramRange {
  uint64_t first;
  uint64_t last;
};

class Shares {
public:
  Shares(ProgramRange programs, unsigned count)
      : count(count), shares(std::make_unique<Share[]>(count)) {
    const uint64_t total = programs.last - programs.first;
    uint64_t next = programs.first;
    for (unsigned index = 0; index < count; ++index) {
      shares[index].next.store(next, std::memory_order_relaxed);
      shares[index].end = next += total / count + (index < total % count);
    }
  }

  /// Up to `most` programs, from share number `current` or else from a later one, to which it moves
  /// `current`. Ranges shrink towards the end of a share, so that threads finish together.
  std::optional<ProgramRange> take(unsigned &current, uint64_t most) {
    for (unsigned tried = 0; tried < count; ++tried, ++current) {
      Share &share = shares[current % count];
      const uint64_t seen = share.next.load(std::memory_order_relaxed);
      if (seen >= share.end)
        continue;
      const uint64_t size = std::clamp<uint64_t>((share.end - seen) / 2, 1, most);
      const uint64_t first = share.next.fetch_add(size, std::memory_order_relaxed);
      if (first < share.end)
        return ProgramRange{first, std::min(first + size, share.end)};
    }
    return std::nullopt;
  }

private:
  struct alignas(128) Share {
    std::atomic<uint64_t> next;
    uint64_t end = 0;
  };

  unsigned count;
  // NOLINTNEXTLINE(modernize-avoid-c-arrays): atomics cannot be moved into a vector.
  std::unique_ptr<Share[]> shares;
};

} // namespace despina::runtime
