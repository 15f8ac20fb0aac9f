#include "sim/instructions/Transfer.h"

#include "sim/machine/Grid.h"

#include <cstring>

namespace despina::sim {

void Transfer::fill(Block &block) const {
  // Repeated, these two bytes are a NaN in every float type.
  constexpr std::byte nan[] = {std::byte{0xf7}, std::byte{0x7f}};
  for (const Piece &piece : pieces) {
    std::byte *destination = block.shared.locate(block.map(piece.shared), piece.bytes);
    std::copy_n(piece.global, piece.validBytes, destination);
    for (unsigned at = piece.validBytes; at < std::min(piece.bytes, packedBytes); ++at)
      destination[at] = fillsNan ? nan[at % 2] : std::byte{0};
    if (element != tf32)
      continue;
    for (unsigned at = 0; at < piece.validBytes; at += sizeof(float)) {
      float value;
      std::memcpy(&value, destination + at, sizeof value);
      const uint32_t rounded = fromDouble(value, tf32);
      std::memcpy(destination + at, &rounded, sizeof rounded);
    }
  }
}

bool Transfer::fillsEarly(Block &block) const {
  const bool early = block.cluster.random(2);
  if (early)
    fill(block);
  return early;
}

void Transfer::noteLoads(Warp &warp) const {
  GlobalRaces &log = warp.block.grid.races;
  log.enter(warp, races::Kind::Load);
  for (const Piece &piece : pieces)
    log.touch(warp, std::bit_cast<uint64_t>(piece.global), piece.validBytes);
}

void requireAligned(const char *what, uint64_t address, unsigned alignment) {
  if (address % alignment)
    violate(Check::Misaligned, what, " ", Hex{address}, " is not a multiple of ", alignment);
}

} // namespace despina::sim
