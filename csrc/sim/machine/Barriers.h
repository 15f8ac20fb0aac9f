// Named barriers (ISA 9.7.13.1), the cluster's barrier (9.7.13.3) and mbarriers (9.7.13.15).
#pragma once

#include "sim/Module.h"
#include "sim/machine/Clock.h"
#include "sim/machine/Reports.h"

namespace despina::sim {

class Block;

class NamedBarrier {
public:
  /// Told how many threads voted true, and how many voted.
  using Continuation = std::function<void(unsigned ayes, unsigned voters)>;

  /// `threads` is the barrier's size. A warp that `waits` stops until the barrier completes.
  void arrive(Warp &warp, unsigned threads, bool waits);
  void vote(LaneMask ayes, LaneMask voters, Continuation continuation);
  /// Releases the waiting warps if all have come. A barrier of the whole program excuses those
  /// that have exited.
  void completeIfFull(unsigned programThreads, unsigned exitedThreads);

  std::string describe() const;

private:
  unsigned expected = 0;
  unsigned arrived = 0;
  unsigned ayes = 0;
  unsigned voters = 0;
  Clock clock;
  std::vector<Warp *> waiting;
  std::vector<Continuation> continuations;
};

class ClusterBarrier {
public:
  explicit ClusterBarrier(Cluster &cluster) : cluster(cluster) {}

  void reset();
  void arrive(Warp &warp, bool releases);
  /// Returns false if the warp must try again.
  bool wait(Warp &warp);
  /// A warp that has exited is not waited for.
  void excuse(Warp &warp);

  std::string describe() const;

private:
  bool isMissing(const Warp *warp) const;
  void completeIfFull();

  Cluster &cluster;
  uint64_t completions = 0;
  bool hasArrivals = false;
  std::vector<uint64_t> arrivals, waits; ///< so far, by Warp::id
  Clock gathering, completed;
};

class Mbarrier {
public:
  /// `id` names this barrier's timeline.
  Mbarrier(Block &block, uint32_t address, unsigned id) : block(block), address(address), id(id) {}

  void initialize(uint64_t count, const Deed &deed);
  void arrive(uint64_t count, const Deed &deed);
  void expectBytes(uint64_t bytes, const Deed &deed);
  void completeBytes(uint64_t bytes, const Deed &deed);
  void expectArrival() { ++pending; }
  void drop(uint64_t count) { expected -= count; }
  bool lacksArrivals() const { return pending; }

  /// Its name and its state, in one phrase.
  std::string describe() const;
  /// Lines that say who last did what to it.
  std::string history() const;

  Block &block;
  const uint32_t address;
  const unsigned id;
  uint64_t phase = 0;
  /// The current phase on the timeline, which runs on when the barrier is initialised again.
  Time time = 0;
  Clock gathering; ///< what the arrivals so far knew
  Clock completed; ///< what a successful wait learns

private:
  void endPhaseIfDone();

  int64_t expected = 0;
  int64_t pending = 0;
  int64_t expectedBytes = 0, arrivedBytes = 0; ///< in this phase
  Deed initialization, lastArrival, lastExpectation, lastCompletion;
  uint64_t lastExpectedBytes = 0, lastCompletedBytes = 0;
};

} // namespace despina::sim
