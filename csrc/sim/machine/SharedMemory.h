// One block's shared memory, with the history that finds races in it.
//
// Every 16 bytes keep the accesses that a later one could still race with. A race is reported when
// nothing orders two accesses, whichever way the warps happened to interleave.
#pragma once

#include "sim/Module.h"
#include "sim/machine/Clock.h"

namespace despina::sim {

class Block;

inline constexpr unsigned chunkBytes = 16;

struct SharedAccess {
  enum Kind : uint8_t { Read, Write, Atomic };

  const Instruction *instruction;
  Kind kind;
  Stream stream;
  uint16_t warp; ///< that executed the instruction
  Time time;
  LaneMask lanes;
  uint16_t owner;     ///< of the timeline: the warp, or for a bulk load its mbarrier
  uint16_t bytes = 0; ///< one bit per byte of the chunk
};

class SharedMemory {
public:
  explicit SharedMemory(Block &block) : block(block) {}

  /// Starts a block: offsets below `end` exist, and hold `fill`.
  void reset(uint32_t end, std::byte fill);

  /// Checks bounds and alignment only.
  std::byte *locate(uint64_t address, unsigned bytes);

  /// Checks an access of at most one chunk against earlier ones, and records it. `stored` is what
  /// an ordinary write is about to store: threads may race to store the same value.
  std::byte *access(uint64_t address, unsigned bytes, SharedAccess access,
                    const Knowledge &knowledge, const void *stored = nullptr);

  /// Ties a bulk load's access to a chunk to the phase of its mbarrier that counted it.
  void finishBulkLoad(uint32_t address, Time timeInFlight, Time phase);

  std::string nameOf(uint64_t address) const;
  /// Null if the history no longer says.
  const Instruction *lastWriterOf(uint32_t address) const;

private:
  struct Chunk {
    uint16_t written = 0;
    std::vector<SharedAccess> history;
  };

  [[noreturn]] void report(Check check, uint64_t address, const SharedAccess &earlier,
                           const SharedAccess &later) const;

  Block &block;
  std::vector<std::byte> data;
  std::vector<Chunk> chunks;
};

/// Where a swizzle of `width` bytes (0, 32, 64 or 128) puts an address: the number of its 128-byte
/// row is XORed into the number of its chunk (ISA 5.5.7).
inline uint32_t swizzle(uint32_t address, unsigned width) {
  return width ? address ^ (address >> 3 & (width - chunkBytes)) : address;
}

} // namespace despina::sim
