#include "sim/machine/Cluster.h"

#include "sim/machine/Grid.h"

namespace despina::sim {

/// A wait on an mbarrier may time out and do something else. After this many in a row, with
/// nothing happening in between, it is taken to be a loop that never ends.
static constexpr unsigned timeoutLimit = 1000;

Cluster::Cluster(Grid &grid) : grid(grid), barrier(*this) {
  for (unsigned rank = 0; rank < grid.kernel.blocksPerCluster(); ++rank)
    for (Warp &warp : blocks.emplace_back(*this, rank).warps)
      warps.push_back(&warp);
}

void Cluster::start(uint64_t clusterNumber, std::byte fill) {
  number = clusterNumber;
  id = coordinatesOf(number, grid.clusters);
  randomState = grid.launch.seed * 0xd1342543de82ef95 + number;
  signals.clear();
  mbarriers.clear();
  barrier.reset();
  firstBlindRead = nullptr;
  bulkLoads = exitedWarps = timeouts = 0;
  for (Block &block : blocks)
    block.start(fill);
}

Block &Cluster::blockRanked(uint64_t rank) {
  if (rank >= blocks.size())
    violate(Check::OutOfBounds, "a cluster of ", blocks.size(), " has no block ", rank);
  return blocks[rank];
}

std::vector<Block *> Cluster::blocksIn(uint64_t mask) {
  std::vector<Block *> chosen;
  for (; mask; mask &= mask - 1)
    chosen.push_back(&blockRanked(std::countr_zero(mask)));
  return chosen;
}

/// SplitMix64.
uint64_t Cluster::random(uint64_t limit) {
  uint64_t bits = randomState += 0x9e3779b97f4a7c15;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  return (bits ^ bits >> 31) % limit;
}

Warp *Cluster::chooseWarp() {
  const size_t first = random(warps.size());
  for (size_t step = 0; step < warps.size(); ++step)
    if (Warp *warp = warps[(first + step) % warps.size()]; warp->state == Warp::State::Ready)
      return warp;
  return nullptr;
}

bool Cluster::run() {
  constexpr unsigned spinsBeforeYielding = 8;
  for (spins = 0; exitedWarps < warps.size();) {
    grid.pollHost();
    if (spins >= spinsBeforeYielding) {
      finishOneSignal();
      wakeSleepers();
      return false;
    }
    if (Warp *warp = chooseWarp()) {
      takeTurn(*warp);
    } else if (!finishOneSignal()) {
      if (++timeouts > timeoutLimit)
        throw deadlockIn(*this);
      wakeSleepers();
    }
  }
  grid.races.finish(*this);
  return true;
}

void Cluster::takeTurn(Warp &warp) {
  try {
    // Short turns interleave warps finely; long ones let a warp run far ahead.
    warp.run(16u << random(11));
    if (warp.state == Warp::State::Exited) {
      ++exitedWarps;
      warp.block.retire(warp);
      barrier.excuse(warp);
    }
  } catch (const Violation &violation) {
    throw faultAt(violation, warp.deed());
  }
}

void Cluster::wakeSleepers() {
  for (Warp *warp : warps)
    if (warp->state == Warp::State::Asleep)
      warp->state = Warp::State::Ready;
}

void Cluster::wake() {
  timeouts = 0;
  wakeSleepers();
}

void Cluster::noteSpin(const Warp &warp) {
  ++spins;
  lastSpin = warp.deed();
}

bool Cluster::finishOneSignal() {
  if (signals.empty())
    return false;
  std::vector<size_t> wanted;
  for (size_t index = 0; index < signals.size(); ++index)
    if (std::ranges::count(warps, signals[index].mbarrier, &Warp::awaited))
      wanted.push_back(index);
  auto chosen = signals.begin() + (wanted.empty() ? 0 : wanted[random(wanted.size())]);
  if (chosen->staysInOrder)
    chosen = std::ranges::find_if(signals, [&](const Signal &other) {
      return other.staysInOrder && other.deed.warp == chosen->deed.warp;
    });
  const Signal signal = std::move(*chosen);
  signals.erase(chosen);
  try {
    signal.finish();
  } catch (const Violation &violation) {
    throw faultAt(violation, signal.deed);
  }
  return true;
}

Fault Cluster::spinFault() const {
  return faultAt({Check::Deadlock, "every program that fits on the GPU spins on memory that "
                                   "none of them changes"},
                 lastSpin);
}

} // namespace despina::sim
