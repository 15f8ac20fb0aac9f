// The sizes, in elements, from which a tensor's offsets are computed in 64 bits.
#pragma once

#include <cstdint>

namespace despina {

/// From here on, a tile that overhangs a tensor may have offsets past 2^31.
inline constexpr uint64_t LargeElements = (uint64_t{1} << 31) - (1 << 20);

/// If 32-bit offsets wrap within a tile of at most this span, its elements lie so far apart that
/// only a large storage holds them.
inline constexpr int64_t WidestWrappingTile = int64_t{1} << 27;
inline constexpr uint64_t LargeStorageElements = (uint64_t{1} << 32) - WidestWrappingTile;

} // namespace despina
