// How tiles lie in tensor memory, and which threads can reach them there.
//
// Tensor memory has 128 lanes of 512 columns, each of 32 bits. An element's *place* has its lane in
// the upper 16 bits, and in the lower its position along that lane, counted in elements. Like every
// other arrangement, this is a linear map from the element's number:
//
//   128 rows or more   row r is lane r % 128, and each further 128 rows take further columns
//   64 rows            each 16 rows fill the first half of 32 lanes
//   scales             row r is lane r % 32, and each quarter of the lanes has a copy
//
// Warp w reaches only the lanes from 32 * (w % 4). (PTX ISA, "Tensor Memory", "Data Path Layout
// Organization" and "Block Scaling".)
#pragma once

#include "gpu/layout/Layout.h"
#include "gpu/layout/Swizzle.h"

namespace despina::gpu {

inline constexpr uint32_t TensorLanes = 128, TensorColumns = 512, ColumnBytes = 4;
/// The place of lane 1, and its address.
inline constexpr uint32_t NextLane = 1U << 16;
/// The fewest columns that a block can reserve.
inline constexpr uint32_t FewestTensorColumns = 32;
/// The most columns of a result that one `tcgen05.mma` computes, and what it takes them in steps
/// of.
inline constexpr uint32_t WidestTensorProduct = 256, NarrowestTensorProduct = 16;
/// With fewer, the scales of a step along K could start at an odd column.
inline constexpr uint32_t NarrowestScaledProduct = 64;

/// Of an accumulator or a left operand, which has at least 64 rows.
LinearMap matrixPlaces(const Axes &axes);
/// Of the scales of at least 32 rows or columns, which has a byte for each of at least 4 groups.
LinearMap scalePlaces(const Axes &axes);

/// What `place` adds to a tile's address.
inline uint32_t tensorAddress(uint32_t place, unsigned elementBytes) {
  return place / NextLane * NextLane + place % NextLane * elementBytes / ColumnBytes;
}

/// Each thread holds a row. Where there are more threads than rows, they cut the rows in pieces.
Layout tensorMemoryLayout(const LinearMap &places, unsigned elementBytes, unsigned numWarps);
/// Whether `tcgen05.ld` and `tcgen05.st` can move a tile between `layout` and `places`.
bool reachesTensorMemory(const Layout &layout, const LinearMap &places, unsigned elementBytes);

/// Nothing if `tcgen05.mma` cannot read an operand that lies at `offsets` in shared memory. A byte
/// that `isPacked` holds two elements along K.
std::optional<MatrixDescriptor> describeTensorOperand(const Axes &axes, const LinearMap &offsets,
                                                      unsigned kAxis, unsigned elementBytes,
                                                      bool isPacked);

} // namespace despina::gpu
