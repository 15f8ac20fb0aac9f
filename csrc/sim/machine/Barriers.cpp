#include "sim/machine/Barriers.h"

#include "sim/machine/Block.h"

namespace despina::sim {

void NamedBarrier::arrive(Warp &warp, unsigned threads, bool waits) {
  if (arrived && threads != expected)
    violate(Check::IllegalInstruction, "this warp gives the barrier ", threads,
            " threads, but another gave it ", expected);
  expected = threads;
  arrived += warpSize;
  warp.knowledge.release(clock);
  if (waits) {
    waiting.push_back(&warp);
    warp.state = Warp::State::AtBarrier;
  }
}

void NamedBarrier::vote(LaneMask newAyes, LaneMask newVoters, Continuation continuation) {
  ayes += std::popcount(newAyes);
  voters += std::popcount(newVoters);
  continuations.push_back(std::move(continuation));
}

void NamedBarrier::completeIfFull(unsigned programThreads, unsigned exitedThreads) {
  if (!arrived || arrived + (expected == programThreads ? exitedThreads : 0) < expected)
    return;
  for (Warp *warp : waiting) {
    warp->knowledge.clock.join(clock);
    warp->state = Warp::State::Ready;
  }
  for (const Continuation &continuation : continuations)
    continuation(ayes, voters);
  *this = {};
}

std::string NamedBarrier::describe() const {
  return concat("a barrier that ", arrived, " of ", expected, " threads have reached");
}

/// Counts of arrivals and of bytes stay below this.
static constexpr int64_t countLimit = 1 << 20;

void Mbarrier::initialize(uint64_t count) {
  if (count == 0 || count >= countLimit)
    violate(Check::IllegalInstruction, "an mbarrier cannot expect ", count, " arrivals");
  expected = pending = count;
  phase = pendingBytes = 0;
  gathering = completed = {};
  ++time;
}

void Mbarrier::arrive(uint64_t count) {
  if (count == 0 || int64_t(count) > pending)
    violate(Check::IllegalInstruction, count, " more arrivals come to ", describe());
  pending -= count;
  endPhaseIfDone();
}

void Mbarrier::expectBytes(int64_t bytes) {
  pendingBytes += bytes;
  if (std::abs(pendingBytes) >= countLimit)
    violate(Check::IllegalInstruction, "an mbarrier cannot count ", pendingBytes, " bytes");
  endPhaseIfDone();
}

void Mbarrier::endPhaseIfDone() {
  if (pending || pendingBytes)
    return;
  gathering.advance(Stream::BulkLoad, id, time++);
  completed = gathering;
  pending = expected;
  ++phase;
  block.wake();
}

std::string Mbarrier::describe() const {
  return concat("an mbarrier whose phase ", phase, " lacks ", pending, " of ", expected,
                " arrivals and ", pendingBytes, " bytes");
}

} // namespace despina::sim
