#include "sim/machine/SharedMemory.h"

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
         (earlier.stream == Stream::Ordinary ||
          (earlier.stream == Stream::AsyncCopy && earlier.time <= knowledge.copiesAwaited));
}

/// Whether both are copies of a value that several threads hold.
bool redundant(const SharedAccess &earlier, const SharedAccess &later, bool storesSameValue) {
  if (earlier.kind != SharedAccess::Write || earlier.stream != later.stream)
    return false;
  return later.stream == Stream::AsyncCopy ? earlier.instruction == later.instruction
                                           : storesSameValue;
}

std::string partyOf(const SharedAccess &access) {
  const std::string thread =
      std::has_single_bit(access.lanes)
          ? concat("thread ", access.owner * warpSize + std::countr_zero(access.lanes))
          : concat("warp ", access.owner);
  switch (access.stream) {
  case Stream::AsyncCopy:
    return concat("a cp.async of ", thread);
  case Stream::Wgmma:
    return concat("a wgmma of ", thread);
  case Stream::BulkStore:
    return concat("a bulk store of ", thread);
  case Stream::BulkLoad:
    return "a bulk load";
  default:
    return concat(access.kind == SharedAccess::Read ? "a read by " : "a write by ", thread);
  }
}

[[noreturn]] void report(Check check, uint64_t address, const SharedAccess &earlier,
                         const SharedAccess &later) {
  const char *missing = check == Check::ProxyFence           ? "no fence.proxy.async"
                        : earlier.stream == Stream::Ordinary ? "no barrier"
                                                             : "no wait and barrier";
  throw Violation{check,
                  concat(missing, " orders this ",
                         later.kind == SharedAccess::Read ? "read" : "write", " of shared byte ",
                         address - sharedStart, " after ", partyOf(earlier)),
                  earlier.instruction};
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
  firstBlindRead = nullptr;
}

std::byte *SharedMemory::locate(uint64_t address, unsigned bytes) {
  const int64_t offset = address - sharedStart;
  if (address < sharedStart || address > data.size() || bytes > data.size() - address)
    violate(Check::OutOfBounds, "an access of ", bytes, " bytes at shared byte ", offset,
            " is outside the program's ", data.size() - sharedStart, " bytes");
  if (address & (bytes - 1))
    violate(Check::Misaligned, "shared byte ", offset, " is not aligned to ", bytes, " bytes");
  return &data[address];
}

std::byte *SharedMemory::access(uint64_t address, unsigned bytes, SharedAccess later,
                                const Knowledge &knowledge, const void *stored) {
  std::byte *place = locate(address, bytes);
  Chunk &chunk = chunks[address / chunkBytes];
  later.bytes = lowBits(bytes) << address % chunkBytes;
  if (later.kind != SharedAccess::Write && (later.bytes & ~chunk.written) && !firstBlindRead)
    firstBlindRead = later.instruction;
  if (later.kind != SharedAccess::Read)
    chunk.written |= later.bytes;

  for (SharedAccess &earlier : chunk.history) {
    if (!conflict(earlier, later)) {
      // A newer access of the same kind stands for an older one on its timeline.
      if (earlier.stream == later.stream && earlier.owner == later.owner &&
          earlier.time < later.time)
        earlier.bytes &= ~later.bytes;
    } else if (!ordered(earlier, later, knowledge)) {
      if (!redundant(earlier, later, stored && !std::memcmp(stored, place, bytes)))
        report(earlier.stream == Stream::Wgmma ? Check::WgmmaHazard : Check::SharedRace, address,
               earlier, later);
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

void SharedMemory::finishBulkLoad(uint32_t address, unsigned mbarrier, Time phase) {
  for (SharedAccess &access : chunks[address / chunkBytes].history)
    if (access.time == never) {
      access.owner = mbarrier;
      access.time = phase;
    }
}

} // namespace despina::sim
