// Asynchronous copies that complete in order, in groups (ISA 9.7.9.25.1).
#pragma once

#include "sim/machine/Clock.h"

#include <deque>
#include <functional>

namespace despina::sim {

/// A copy completes only when something waits for it, which is as late as is legal.
class AsyncQueue {
public:
  /// Copies count from 1.
  Time issued() const { return finished + pending.size(); }
  void issue(std::function<void()> copy) { pending.push_back(std::move(copy)); }
  void commit() { groupEnds.push_back(issued()); }

  /// The last copy that is not in the newest `groups` groups, or in no group yet.
  Time lastBefore(uint64_t groups) const {
    return groups < groupEnds.size() ? groupEnds[groupEnds.size() - 1 - groups] : 0;
  }

  void finishThrough(Time copy) {
    for (; finished < copy; ++finished) {
      pending.front()();
      pending.pop_front();
    }
  }

private:
  std::deque<std::function<void()>> pending;
  std::vector<Time> groupEnds;
  Time finished = 0;
};

} // namespace despina::sim
