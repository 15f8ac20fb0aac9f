// Cluster: the blocks that run together, which is just one unless the kernel asks for more. It
// interleaves their warps in a seeded order, and lets asynchronous work finish only when no warp
// can go on without it.
#pragma once

#include "sim/machine/Block.h"

namespace despina::sim {

class Cluster {
public:
  /// Asynchronous work that signals an mbarrier.
  struct Signal {
    const Mbarrier *mbarrier;
    Deed deed;
    /// The blocks, by rank, that must not end before it does.
    uint32_t neededBlocks;
    std::function<void()> finish;
    /// It cannot overtake its warp's earlier signals of this kind.
    bool staysInOrder = false;
  };

  explicit Cluster(Grid &grid);
  Cluster(const Cluster &) = delete;

  /// Becomes cluster `number` of the grid, whose shared memory starts out as `fill`.
  void start(uint64_t number, std::byte fill);
  /// Returns true when all blocks have ended, and false when they seem to wait for another cluster.
  bool run();

  Block &blockRanked(uint64_t rank);
  /// The blocks whose bits are set in a multicast's mask.
  std::vector<Block *> blocksIn(uint64_t mask);

  /// Tells sleeping warps that what they wait for may have happened.
  void wake();
  void noteSpin(const Warp &warp);
  /// A seeded number below `limit`.
  uint64_t random(uint64_t limit);

  /// The report for a cluster that spins for ever.
  Fault spinFault() const;
  /// Whether it last polled at system scope, as one that waits for another device or the host does.
  bool awaitsOutside() const {
    return lastSpin && lastSpin.instruction->text.find(".sys.") != std::string_view::npos;
  }

  Grid &grid;
  uint64_t number = 0;
  std::array<uint32_t, 3> id{};
  std::deque<Block> blocks;
  std::vector<Warp *> warps;      ///< by Warp::id
  std::deque<Mbarrier> mbarriers; ///< by Mbarrier::id
  ClusterBarrier barrier;
  std::vector<Signal> signals;
  Time bulkLoads = 0; ///< issued so far
  /// The first instruction that read shared or tensor memory before anything wrote it.
  const Instruction *firstBlindRead = nullptr;

private:
  Warp *chooseWarp();
  void takeTurn(Warp &warp);
  bool finishOneSignal();
  void wakeSleepers();

  uint64_t randomState = 0;
  unsigned exitedWarps = 0;
  unsigned timeouts = 0; ///< since the last event
  unsigned spins = 0;    ///< in this call of run()
  Deed lastSpin;
};

} // namespace despina::sim
