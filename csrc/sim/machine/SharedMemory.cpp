#include "sim/machine/SharedMemory.h"

#include "sim/machine/Cluster.h"

#include <cstring>

namespace despina::sim {
namespace {

bool usesAsyncProxy(const SharedAccess &access) { return access.stream >= Stream::Wgmma; }

bool conflict(const SharedAccess &earlier, const SharedAccess &later) {
  return (earlier.bytes & later.bytes) &&
         (earlier.kind != later.kind || later.kind == SharedAccess::Write);
}

bool ordered(const SharedAccess &earlier, const SharedAccess &later, const Knowledge &knowledge) {
  if (earlier.time <= knowledge.clock.get(earlier.stream, earlier.owner))
    return true;
  const bool sameThread = earlier.owner == later.owner && earlier.lanes == later.lanes &&
                          std::has_single_bit(later.lanes);
  return sameThread &&
         (earlier.stream <= Stream::MbarrierInit ||
          (earlier.stream == Stream::AsyncCopy && earlier.time <= knowledge.copiesAwaited));
}

/// Whether both are copies of a value that several threads hold.
bool redundant(const SharedAccess &earlier, const SharedAccess &later, bool storesSameValue) {
  if (earlier.kind != SharedAccess::Write || earlier.stream != later.stream)
    return false;
  return later.stream == Stream::AsyncCopy ? earlier.instruction == later.instruction
                                           : storesSameValue;
}

/// What an access is called, and what would order a later one after it.
std::pair<const char *, const char *> wordsFor(const SharedAccess &access) {
  switch (access.stream) {
  case Stream::Progress:
    return {"a use of the mbarrier", "no barrier"};
  case Stream::MbarrierInit:
    return {"the mbarrier's initialisation", "no barrier"};
  case Stream::AsyncCopy:
    return {"a cp.async", "no cp.async wait and barrier"};
  case Stream::Wgmma:
    return {"a wgmma", "no wgmma wait and barrier"};
  case Stream::TensorOp:
    return {"a tcgen05 product or copy", "no tcgen05.commit and mbarrier wait"};
  case Stream::BulkStore:
    return {"a TMA store", "no store wait and barrier"};
  case Stream::BulkLoad:
    return {"a TMA copy", "no mbarrier wait"};
  default:
    return {access.kind == SharedAccess::Read ? "a read" : "a write", "no barrier"};
  }
}

/// Adds `later` to a chunk's history, merged with a like access by other lanes if there is one.
void record(std::vector<SharedAccess> &history, const SharedAccess &later) {
  std::erase_if(history, [](const SharedAccess &earlier) { return !earlier.bytes; });
  for (SharedAccess &earlier : history)
    if (earlier.kind == later.kind && earlier.stream == later.stream &&
        earlier.time == later.time && earlier.owner == later.owner &&
        earlier.bytes == later.bytes) {
      earlier.lanes |= later.lanes;
      return;
    }
  history.push_back(later);
}

} // namespace

void SharedMemory::reset(uint32_t end, std::byte fill) {
  data.assign(end, fill);
  chunks.resize((end + chunkBytes - 1) / chunkBytes);
  for (Chunk &chunk : chunks) {
    chunk.written = 0;
    chunk.history.clear();
  }
}

std::string SharedMemory::nameOf(uint64_t address) const {
  return concat("shared byte ", int64_t(address - block.window - sharedStart),
                block.cluster.blocks.size() > 1 ? concat(" of block ", block.rank) : "");
}

const Instruction *SharedMemory::lastWriterOf(uint32_t address) const {
  for (const SharedAccess &access : chunks[(address - block.window) / chunkBytes].history)
    if (access.kind != SharedAccess::Read && access.bytes >> address % chunkBytes & 1)
      return access.instruction;
  return nullptr;
}

void SharedMemory::report(Check check, uint64_t address, const SharedAccess &earlier,
                          const SharedAccess &later) const {
  const Cluster &cluster = block.cluster;
  const Warp &first = *cluster.warps[earlier.warp], &second = *cluster.warps[later.warp];
  const auto [deed, remedy] = wordsFor(earlier);
  const std::string party =
      std::has_single_bit(earlier.lanes)
          ? concat("thread ", first.index * warpSize + std::countr_zero(earlier.lanes),
                   affiliationOf(first))
          : sim::nameOf(first);
  Violation violation{check,
                      concat(check == Check::ProxyFence ? "no fence.proxy.async" : remedy,
                             " orders this ", later.kind == SharedAccess::Read ? "read" : "write",
                             " of ", nameOf(address), " after ", deed, " by ", party),
                      earlier.instruction};
  if (earlier.stream == Stream::BulkLoad) {
    const Mbarrier &mbarrier = cluster.mbarriers[earlier.owner];
    violation.notes = concat("\n  that copy signals ", mbarrier.describe(), mbarrier.history());
  }
  if (check != Check::ProxyFence)
    violation.notes += second.describeLastWait();
  throw std::move(violation);
}

std::byte *SharedMemory::locate(uint64_t address, unsigned bytes) {
  const uint64_t offset = address - block.window;
  if (offset < sharedStart || offset > data.size() || bytes > data.size() - offset)
    violate(Check::OutOfBounds, "an access of ", bytes, " bytes at ", nameOf(address),
            " is outside the program's ", data.size() - sharedStart, " bytes");
  if (address & (bytes - 1))
    violate(Check::Misaligned, nameOf(address), " is not aligned to ", bytes, " bytes");
  return &data[offset];
}

std::byte *SharedMemory::access(uint64_t address, unsigned bytes, SharedAccess later,
                                const Knowledge &knowledge, const void *stored) {
  std::byte *place = locate(address, bytes);
  Chunk &chunk = chunks[(address - block.window) / chunkBytes];
  later.bytes = lowBits(bytes) << address % chunkBytes;
  if (later.kind != SharedAccess::Write && (later.bytes & ~chunk.written) &&
      !block.cluster.firstBlindRead)
    block.cluster.firstBlindRead = later.instruction;
  if (later.kind != SharedAccess::Read)
    chunk.written |= later.bytes;

  for (SharedAccess &earlier : chunk.history) {
    if (!conflict(earlier, later)) {
      // A newer access of the same kind stands for an older one on its timeline.
      if (earlier.stream == later.stream && earlier.owner == later.owner &&
          earlier.time < later.time && later.time < inFlight)
        earlier.bytes &= ~later.bytes;
    } else if (!ordered(earlier, later, knowledge)) {
      if (!redundant(earlier, later, stored && !std::memcmp(stored, place, bytes)))
        report(earlier.stream == Stream::Wgmma      ? Check::WgmmaHazard
               : earlier.stream == Stream::TensorOp ? Check::Tcgen05Hazard
                                                    : Check::SharedRace,
               address, earlier, later);
    } else if (usesAsyncProxy(later) && earlier.stream == Stream::Ordinary &&
               earlier.time > knowledge.clock.get(Stream::Fenced, earlier.owner)) {
      report(Check::ProxyFence, address, earlier, later);
    } else if (later.kind == SharedAccess::Write) {
      earlier.bytes &= ~later.bytes;
    }
  }
  record(chunk.history, later);
  return place;
}

void SharedMemory::finishBulkLoad(uint32_t address, Time timeInFlight, Time phase) {
  for (SharedAccess &access : chunks[(address - block.window) / chunkBytes].history)
    if (access.time == timeInFlight)
      access.time = phase;
}

} // namespace despina::sim
