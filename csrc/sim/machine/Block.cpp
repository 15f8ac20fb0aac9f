#include "sim/machine/Block.h"

#include "sim/machine/Grid.h"

#include <cstring>

namespace despina::sim {

Block::Block(Cluster &cluster, unsigned rank)
    : grid(cluster.grid), cluster(cluster), rank(rank), window(rank << sharedWindowBits),
      shared(*this), tensorMemory(*this) {
  for (unsigned index = 0; index * warpSize < grid.launch.threads; ++index)
    warps.emplace_back(*this, index, cluster.warps.size() + index);
}

void Block::start(std::byte fill) {
  const std::array<uint32_t, 3> &shape = grid.kernel.clusterShape;
  id = coordinatesOf(rank, shape);
  for (unsigned axis = 0; axis < id.size(); ++axis)
    id[axis] += cluster.id[axis] * shape[axis];
  number = (uint64_t{id[2]} * grid.launch.grid[1] + id[1]) * grid.launch.grid[0] + id[0];
  shared.reset(grid.module.dynamicSharedStart + grid.launch.dynamicSharedBytes, fill);
  tensorMemory.reset(fill);
  barriers = {};
  mbarriers.clear();
  obligations.clear();
  acquiredMaps.clear();
  freeRegisters = exitedWarps = 0;
  for (Warp &warp : warps)
    warp.start();
}

void Block::retire(Warp &warp) {
  warp.copies.finishThrough(warp.copies.issued());
  lastExit = warp.deed();
  if (++exitedWarps == warps.size())
    end();
  releaseBarriers();
}

/// What a valid mbarrier's bytes hold, so that a stray write to them is noticed.
static constexpr uint64_t mbarrierMark = 0x726569727261626d;

Mbarrier &Block::createMbarrier(Warp &warp, uint32_t address) {
  std::memcpy(warp.accessShared(address, sizeof mbarrierMark, SharedAccess::Write,
                                Stream::MbarrierInit, warp.knowledge.now, 1u << warp.lane,
                                &mbarrierMark),
              &mbarrierMark, sizeof mbarrierMark);
  Mbarrier *&mbarrier = mbarriers[address];
  if (!mbarrier)
    mbarrier = &cluster.mbarriers.emplace_back(*this, address, cluster.mbarriers.size());
  return *mbarrier;
}

Mbarrier &Block::mbarrierAt(Warp &warp, uint32_t address) {
  const std::byte *mark = warp.accessShared(address, sizeof mbarrierMark, SharedAccess::Read,
                                            Stream::Progress, warp.knowledge.now, 1u << warp.lane);
  const Block &owner = ownerOf(address);
  const auto found = owner.mbarriers.find(address);
  const bool exists = found != owner.mbarriers.end();
  if (!exists || std::memcmp(mark, &mbarrierMark, sizeof mbarrierMark) != 0)
    throw Violation{Check::Uninitialized,
                    concat(owner.shared.nameOf(address), " holds no valid mbarrier"),
                    owner.shared.lastWriterOf(address)};
  return *found->second;
}

void Block::invalidateMbarrier(Warp &warp, uint32_t address) {
  if (const auto found = mbarriers.find(address); found != mbarriers.end())
    for (const Cluster::Signal &signal : cluster.signals)
      if (signal.mbarrier == found->second && signal.neededBlocks)
        throw Violation{Check::SharedRace,
                        concat("this invalidates an mbarrier that work in flight, from ",
                               nameOf(*signal.deed.warp), ", has yet to signal"),
                        signal.deed.instruction};
  const uint64_t zero = 0;
  warp.store({Space::Shared, address}, sizeof zero, &zero);
}

NamedBarrier &Block::barrier(uint64_t index) {
  if (index >= barriers.size())
    violate(Check::IllegalInstruction, "there is no barrier ", index);
  return barriers[index];
}

void Block::arrive(Warp &warp, NamedBarrier &barrier, uint64_t threads, bool waits) {
  const uint64_t programThreads = warps.size() * warpSize;
  if (threads % warpSize || threads > programThreads)
    violate(Check::IllegalInstruction, "a barrier cannot wait for ", threads, " of ",
            programThreads, " threads");
  barrier.arrive(warp, threads ? threads : programThreads, waits);
  warp.waitFor([&barrier] { return barrier.describe(); });
  releaseBarriers();
}

void Block::releaseBarriers() {
  for (NamedBarrier &barrier : barriers)
    barrier.completeIfFull(warps.size() * warpSize, exitedWarps * warpSize);
}

Block &Block::peerAt(uint64_t address) {
  const uint64_t peer = address >> sharedWindowBits;
  return peer < cluster.blocks.size() ? cluster.blocks[peer] : *this;
}

void Block::admit(const Warp &visitor) {
  if (exitedWarps == warps.size())
    reportEarlyEnd(visitor.deed());
  if (std::ranges::none_of(warps, [&](const Warp &warp) {
        return visitor.knowledge.clock.get(Stream::Progress, warp.id);
      }))
    violate(Check::SharedRace,
            "no cluster barrier orders this access to the shared memory of block ", rank,
            " after that block's start");
  mustOutlive(Stream::Progress, visitor.id, visitor.knowledge.now, visitor.deed());
}

void Block::mustOutlive(Stream stream, unsigned owner, Time time, const Deed &deed) {
  obligations[{stream, owner}] = {time, deed};
}

void Block::reportEarlyEnd(const Deed &unfinished) const {
  const std::string message =
      &unfinished.warp->block == this
          ? "the block ends without waiting for this to finish with its memory, which the next "
            "block may then own"
          : concat("nothing orders this access to the memory of block ", rank,
                   " before that block's end; a cluster barrier before the exit would");
  throw faultAt({.check = Check::SharedRace, .message = message, .notes = noteOn("exit", lastExit)},
                unfinished);
}

void Block::end() {
  tensorMemory.requireFreed();
  for (const Cluster::Signal &signal : cluster.signals)
    if (signal.neededBlocks >> rank & 1)
      reportEarlyEnd(signal.deed);
  Clock known;
  for (const Warp &warp : warps)
    known.join(warp.knowledge.clock);
  for (const auto &[timeline, point] : obligations)
    if (known.get(timeline.first, timeline.second) < point.first)
      reportEarlyEnd(point.second);
  for (Warp &warp : warps)
    warp.bulkStores.finishThrough(warp.bulkStores.issued());
}

} // namespace despina::sim
