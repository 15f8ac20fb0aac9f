#include "sim/machine/GlobalRaces.h"

#include "sim/machine/Cluster.h"
#include "support/races/Detector.h"

#include <algorithm>
#include <cstring>

namespace despina::sim {

/// A cluster goes by the number of its first block.
static uint64_t programOf(const Cluster &cluster) { return cluster.blocks.front().number; }

GlobalRaces::GlobalRaces(const Module &module, const Launch &launch)
    : detector(launch.races), module(module), launch(launch) {
  if (!detector)
    return;
  isSlotRead.resize(module.slots);
  for (const Instruction &instruction : module.code)
    for (const Slot slot : instruction.reads)
      isSlotRead[slot] = true;
}

void GlobalRaces::enterSite(const Warp &warp, races::Kind kind, races::Order order) {
  const auto [entry, isNew] = sites.try_emplace(warp.current);
  races::Site &site = entry->second;
  if (isNew) {
    site = {.kind = kind,
            .order = order,
            .isObserved = std::ranges::any_of(warp.current->writes,
                                              [&](Slot slot) { return bool(isSlotRead[slot]); }),
            .where = module.stackOf(*warp.current),
            .namePart = [](const races::Site &, uint32_t part) { return concat("thread ", part); }};
    site.accumulates = kind == races::Kind::Store && !site.where.empty() && launch.accumulatesAt &&
                       launch.accumulatesAt(site.where.front());
  }
  current = &site;
  // One store of the kernel is several instructions, which share a position.
  const unsigned position = site.where.empty()
                                ? warp.current->line
                                : site.where.front().line << 8 | site.where.front().column;
  detector->enter(programOf(warp.block.cluster), site,
                  (warp.knowledge.now * 0x9e3779b1 + position) << 1 | 1);
}

void GlobalRaces::touchWords(const Warp &warp, uint64_t address, unsigned bytes, const void *before,
                             const void *after) {
  // An atomic on one byte is a compare-and-swap of two, which leaves its neighbour as it is.
  const bool mayBeNarrower = current->kind == races::Kind::CompareExchange && bytes == 2;
  const unsigned width = mayBeNarrower ? 1 : sizeof(uint64_t);
  for (unsigned at = 0; at < bytes; at += width) {
    const unsigned size = std::min(width, bytes - at);
    uint64_t old = 0, value = 0;
    if (before) {
      std::memcpy(&old, static_cast<const std::byte *>(before) + at, size);
      std::memcpy(&value, static_cast<const std::byte *>(after) + at, size);
    }
    detector->touch(address + at, size, old, value, warp.id * warpSize + warp.lane);
  }
}

void GlobalRaces::fence(const Warp &warp) {
  if (detector)
    detector->fence(programOf(warp.block.cluster));
}

void GlobalRaces::finish(const Cluster &cluster) {
  if (detector)
    detector->finish(programOf(cluster));
}

} // namespace despina::sim
