// A program's named barriers (ISA 9.7.13.1) and mbarriers (ISA 9.7.13.15).
#pragma once

#include "sim/Module.h"
#include "sim/machine/Clock.h"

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

class Mbarrier {
public:
  /// `id` names this barrier's timeline.
  Mbarrier(Block &block, unsigned id) : id(id), block(block) {}

  void initialize(uint64_t count);
  void arrive(uint64_t count);
  void expectBytes(int64_t bytes);
  void expectArrival() { ++pending; }
  void drop(uint64_t count) { expected -= count; }

  std::string describe() const;

  const unsigned id;
  uint64_t phase = 0;
  /// The current phase on the timeline, which runs on when the barrier is initialised again.
  Time time = 0;
  Clock gathering; ///< what the arrivals so far knew
  Clock completed; ///< what a successful wait learns

private:
  void endPhaseIfDone();

  Block &block;
  int64_t expected = 0;
  int64_t pending = 0;
  int64_t pendingBytes = 0;
};

} // namespace despina::sim
