// Causality: which moments of other programs happen before a program's present.
//
// A vector clock for each atomic's address would take memory in proportion to the addresses times
// the programs. Here a clock is a node of a graph instead, which stands for its own moment and all
// that its two parents stand for. Releasing and acquiring each add one node. A program explores
// what it has acquired only when a conflict asks, and only as far back as the conflict.
#pragma once

#include <cstdint>
#include <queue>
#include <unordered_map>
#include <unordered_set>
#include <vector>

namespace despina::races {

/// A node of the graph. Zero stands for no moment at all.
using Clock = uint32_t;

/// The time between two releases of one program.
struct Moment {
  uint64_t program = 0;
  uint32_t time = 0;
  /// No older node stands for this moment.
  Clock firstClock = 0;
};

/// One running program's view of the graph.
struct Observer {
  Moment now;
  Clock acquired = 0;
  std::priority_queue<Clock> unexplored;
  std::unordered_set<Clock> explored;
  /// The latest time of each program that the explored nodes stand for.
  std::unordered_map<uint64_t, uint32_t> latest;
};

class Causality {
public:
  Moment start(uint64_t program) const { return {program, 1, Clock(nodes.size())}; }

  Clock join(Clock first, Clock second);
  /// Ends the observer's moment, and returns a clock for it and all that happened before it.
  Clock release(Observer &observer);
  void acquire(Observer &observer, Clock clock);
  bool hasSeen(Observer &observer, const Moment &moment) const;

private:
  struct Node {
    Clock first = 0, second = 0;
    uint64_t program = 0;
    uint32_t time = 0; ///< zero if it only joins its parents
  };

  std::vector<Node> nodes{1};
};

} // namespace despina::races
