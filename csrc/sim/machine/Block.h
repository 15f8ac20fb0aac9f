// Block: one CTA, with its warps, its memories and its barriers.
#pragma once

#include "sim/machine/Barriers.h"
#include "sim/machine/TensorMemory.h"
#include "sim/machine/Warp.h"

namespace despina::sim {

class Cluster;
class Grid;

/// As on a card, a shared address holds its block's rank in the cluster above this many bits.
inline constexpr unsigned sharedWindowBits = 24;

class Block {
public:
  Block(Cluster &cluster, unsigned rank);
  Block(const Block &) = delete;

  /// Its shared memory starts out as `fill`.
  void start(std::byte fill);
  /// Takes note that one of its warps has exited. The last one ends the block.
  void retire(Warp &warp);

  NamedBarrier &barrier(uint64_t index);
  /// Zero `threads` means all of them.
  void arrive(Warp &warp, NamedBarrier &barrier, uint64_t threads, bool waits);

  // Each acts for the warp's current lane, and counts as an access to the mbarrier's bytes.
  Mbarrier &createMbarrier(Warp &warp, uint32_t address);
  /// The address may be in any block of the cluster.
  Mbarrier &mbarrierAt(Warp &warp, uint32_t address);
  void invalidateMbarrier(Warp &warp, uint32_t address);

  /// The block of the cluster that a shared address points into; this one if it points into none.
  Block &ownerOf(uint64_t address) {
    return address >> sharedWindowBits == rank ? *this : peerAt(address);
  }
  /// The address in this block that has the same offset as `address` has in its own.
  uint32_t map(uint64_t address) const { return window | (address & lowBits(sharedWindowBits)); }
  /// Checks that this block exists for as long as `visitor`, of another block, accesses it.
  void admit(const Warp &visitor);
  /// Makes it a fault for the block to end before one of its warps knows of this point in time.
  void mustOutlive(Stream stream, unsigned owner, Time time, const Deed &deed);

  Grid &grid;
  Cluster &cluster;
  const unsigned rank;
  const uint32_t window; ///< the shared address of its byte zero
  uint64_t number = 0;
  std::array<uint32_t, 3> id{};
  std::deque<Warp> warps;
  SharedMemory shared;
  TensorMemory tensorMemory;
  int64_t freeRegisters = 0; ///< per lane, in the pool that setmaxnreg draws on

  /// A fence that has acquired a tensor map which the kernel built.
  struct Acquisition {
    uint64_t version;
    unsigned warp;
    Time time;
  };
  std::multimap<uint64_t, Acquisition> acquiredMaps; ///< by address

private:
  Block &peerAt(uint64_t address);
  void releaseBarriers();
  void end();
  [[noreturn]] void reportEarlyEnd(const Deed &unfinished) const;

  std::array<NamedBarrier, 16> barriers;
  std::map<uint32_t, Mbarrier *> mbarriers; ///< by address
  std::map<std::pair<Stream, unsigned>, std::pair<Time, Deed>> obligations;
  unsigned exitedWarps = 0;
  Deed lastExit;
};

} // namespace despina::sim
