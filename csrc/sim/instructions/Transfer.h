// Transfer: the bytes that an asynchronous copy moves between global and shared memory.
//
// A copy is checked, and claims its shared memory, when it is issued. It completes later.
#pragma once

#include "sim/machine/SharedMemory.h"

namespace despina::sim {

/// Up to 16 bytes of shared memory, of which the first `validBytes` have a place in global memory.
struct Piece {
  uint32_t shared;
  unsigned bytes;
  std::byte *global;
  unsigned validBytes;
};

struct Transfer {
  /// Loads the pieces, to the same offsets in `block` whichever block they name.
  void fill(Block &block) const;
  /// A load may read its source at any time until it completes. Half of them do so at once, so that
  /// a store which a prefetch has overtaken shows as surely as one which overtakes a load.
  bool fillsEarly(Block &block) const;
  /// Tells the detector of races in global memory.
  void noteLoads(Warp &warp) const;

  std::vector<Piece> pieces;
  /// The rest is set only by a tensor map.
  Type element;
  bool fillsNan = false;
  /// The bytes of global memory that make up one chunk; the rest of it is padding.
  unsigned packedBytes = chunkBytes;
};

void requireAligned(const char *what, uint64_t address, unsigned alignment);

} // namespace despina::sim
