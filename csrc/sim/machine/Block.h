// Block: one program of the grid, a CTA. It interleaves its warps in a seeded order, and lets
// asynchronous work finish only when no warp can go on without it.
#pragma once

#include "sim/machine/Barriers.h"
#include "sim/machine/Warp.h"

namespace despina::sim {

class Grid;

class Block {
public:
  /// Asynchronous work that signals an mbarrier.
  struct Signal {
    const Mbarrier *mbarrier;
    const Instruction *instruction;
    unsigned thread;
    bool isBulkLoad;
    std::function<void()> finish;
  };

  explicit Block(Grid &grid);
  Block(const Block &) = delete;

  /// Becomes program `number` of the grid, whose shared memory starts out as `fill`.
  void start(uint64_t number, std::byte fill);
  /// Returns true when the program has ended, and false when it seems to wait for another.
  bool run();

  NamedBarrier &barrier(uint64_t index);
  /// Zero `threads` means all of them.
  void arrive(Warp &warp, NamedBarrier &barrier, uint64_t threads, bool waits);

  // Each acts for the warp's current lane, and counts as an access to the mbarrier's bytes.
  Mbarrier &createMbarrier(Warp &warp, const Address &address);
  Mbarrier &mbarrierAt(Warp &warp, const Address &address);
  void invalidateMbarrier(Warp &warp, const Address &address);

  /// Tells sleeping warps that what they wait for may have happened.
  void wake();
  void noteSpin(const Warp &warp);
  /// A seeded number below `limit`.
  uint64_t random(uint64_t limit);

  Fault faultAt(const Violation &violation, const Instruction &instruction, unsigned thread) const;
  /// The report for a program that spins for ever.
  Fault spinFault() const;

  Grid &grid;
  uint64_t number = 0;
  std::array<uint32_t, 3> id{};
  std::deque<Warp> warps;
  SharedMemory shared;
  std::vector<Signal> signals;
  std::vector<const Mbarrier *> awaited; ///< by each warp, when it last slept
  int64_t freeRegisters = 0;             ///< per lane, in the pool that setmaxnreg draws on

private:
  Warp *chooseWarp();
  void takeTurn(Warp &warp);
  void releaseBarriers();
  bool finishOneSignal();
  void wakeSleepers();
  void end();
  Fault deadlock() const;

  std::array<NamedBarrier, 16> barriers;
  std::map<uint32_t, Mbarrier> mbarriers; ///< by address
  uint64_t randomState = 0;
  unsigned exitedWarps = 0;
  unsigned timeouts = 0; ///< since the last event
  unsigned spins = 0;    ///< in this call of run()
  const Instruction *spinningAt = nullptr;
  unsigned spinningThread = 0;
};

} // namespace despina::sim
