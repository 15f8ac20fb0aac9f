#include "sim/machine/Barriers.h"

#include "sim/machine/Cluster.h"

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

void ClusterBarrier::reset() {
  completions = 0;
  hasArrivals = false;
  arrivals.assign(cluster.warps.size(), 0);
  waits = arrivals;
  gathering = completed = {};
}

void ClusterBarrier::arrive(Warp &warp, bool releases) {
  if (arrivals[warp.id] > waits[warp.id])
    violate(Check::IllegalInstruction,
            "this warp arrives at the cluster's barrier again, without having waited for it");
  ++arrivals[warp.id];
  hasArrivals = true;
  warp.knowledge.arrive(gathering, releases);
  completeIfFull();
}

bool ClusterBarrier::wait(Warp &warp) {
  if (waits[warp.id] == completions)
    return false;
  ++waits[warp.id];
  warp.knowledge.clock.join(completed);
  return true;
}

void ClusterBarrier::excuse(Warp &warp) {
  warp.knowledge.arrive(gathering, /*releases=*/false);
  completeIfFull();
}

bool ClusterBarrier::isMissing(const Warp *warp) const {
  return warp->state != Warp::State::Exited && arrivals[warp->id] == completions;
}

void ClusterBarrier::completeIfFull() {
  if (!hasArrivals ||
      std::ranges::any_of(cluster.warps, [&](const Warp *warp) { return isMissing(warp); }))
    return;
  ++completions;
  hasArrivals = false;
  completed = gathering;
  cluster.wake();
}

std::string ClusterBarrier::describe() const {
  const auto missing = [&](const Warp *warp) { return isMissing(warp); };
  return concat("the cluster's barrier, which lacks ",
                std::ranges::count_if(cluster.warps, missing), " of ", cluster.warps.size(),
                " warps, such as ", nameOf(**std::ranges::find_if(cluster.warps, missing)));
}

/// Counts of arrivals and of bytes stay below this.
static constexpr int64_t countLimit = 1 << 20;

void Mbarrier::initialize(uint64_t count, const Deed &deed) {
  if (count == 0 || count >= countLimit)
    violate(Check::IllegalInstruction, "an mbarrier cannot expect ", count, " arrivals");
  expected = pending = count;
  phase = expectedBytes = arrivedBytes = 0;
  gathering = completed = {};
  ++time;
  initialization = deed;
  lastArrival = lastExpectation = lastCompletion = {};
}

void Mbarrier::arrive(uint64_t count, const Deed &deed) {
  if (count == 0 || int64_t(count) > pending)
    throw Violation{.check = Check::IllegalInstruction,
                    .message = concat("this brings ", count, count == 1 ? " arrival" : " arrivals",
                                      " to ", describe()),
                    .notes = history()};
  pending -= count;
  lastArrival = deed;
  endPhaseIfDone();
}

void Mbarrier::expectBytes(uint64_t bytes, const Deed &deed) {
  expectedBytes += bytes;
  lastExpectation = deed;
  lastExpectedBytes = bytes;
  endPhaseIfDone();
}

void Mbarrier::completeBytes(uint64_t bytes, const Deed &deed) {
  arrivedBytes += bytes;
  lastCompletion = deed;
  lastCompletedBytes = bytes;
  endPhaseIfDone();
}

void Mbarrier::endPhaseIfDone() {
  if (std::abs(expectedBytes - arrivedBytes) >= countLimit)
    violate(Check::IllegalInstruction, "an mbarrier cannot count ", expectedBytes - arrivedBytes,
            " bytes");
  if (pending || expectedBytes != arrivedBytes)
    return;
  gathering.advance(Stream::BulkLoad, id, time++);
  completed = gathering;
  pending = expected;
  expectedBytes = arrivedBytes = 0;
  ++phase;
  block.cluster.wake();
}

std::string Mbarrier::describe() const {
  std::string text =
      concat("the mbarrier at ", block.shared.nameOf(address), ", whose phase ", phase, " (parity ",
             phase % 2, ") has had ", expected - pending, " of ", expected, " arrivals");
  if (arrivedBytes > expectedBytes)
    text += concat(", and ", arrivedBytes, " bytes where only ", expectedBytes, " were expected");
  else if (expectedBytes)
    text += concat(" and ", arrivedBytes, " of ", expectedBytes, " expected bytes");
  return text;
}

std::string Mbarrier::history() const {
  const bool arrivedByExpecting = lastArrival.instruction == lastExpectation.instruction;
  return noteOn("initialised", initialization) +
         noteOn(concat("last expect, of ", lastExpectedBytes, " bytes,"), lastExpectation) +
         noteOn(concat("last copy, of ", lastCompletedBytes, " bytes,"), lastCompletion) +
         noteOn("last arrival", arrivedByExpecting ? Deed() : lastArrival);
}

} // namespace despina::sim
