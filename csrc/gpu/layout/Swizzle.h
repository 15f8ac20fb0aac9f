// The arrangement of a tile in shared memory that TMA writes and `wgmma` reads.
//
// The inner axis is cut into slabs of at most 128 bytes. Each slab holds all the rows, and the
// 16-byte chunks of a row are XORed with the row's place in a 1024-byte block. Eight rows of one
// chunk then lie in different banks, so `ldmatrix` and plain vectors meet no conflicts either.
// (PTX ISA, "Shared Memory Matrix Layout".)
#pragma once

#include "gpu/layout/Axes.h"

#include <optional>

namespace despina::gpu {

/// The bytes in a row of one slab, when the tile is swizzled: 32, 64 or 128. Otherwise 0.
unsigned swizzleBytes(const Axes &axes, unsigned innerAxis, unsigned elementBytes);

/// From element to offset, for a tile whose axes lie in `order`, fastest first.
LinearMap swizzledOffsets(const Axes &axes, llvm::ArrayRef<int32_t> order, unsigned elementBytes);

/// How a `wgmma` matrix descriptor describes an operand.
struct MatrixDescriptor {
  /// The operand is contiguous along M or N, not along K.
  bool transposed = false;
  /// The descriptor's bits, but for the start address.
  uint64_t bits = 0;
};

/// Nothing if `wgmma` cannot read a rank-2 operand that lies at `offsets`.
std::optional<MatrixDescriptor> describeMatrix(const Axes &axes, const LinearMap &offsets,
                                               unsigned kAxis, unsigned elementBytes);

/// The extents of the largest box that one TMA copy can write into a swizzled tile, if any can.
/// Where a side does not divide its axis, the last box reaches into the padding.
std::optional<llvm::SmallVector<uint32_t, 4>>
copyBox(const Axes &axes, llvm::ArrayRef<int32_t> order, unsigned elementBytes);

} // namespace despina::gpu
