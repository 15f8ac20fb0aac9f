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
  /// The most rows or columns, along M or N, that one instruction can take.
  uint32_t widest = 0;
  /// The bytes in a row of the swizzle's pattern; 16 if there is none.
  unsigned rowBytes = 0;

  /// The address that the swizzle turns into `byte`. A descriptor starts at one of these.
  uint32_t unswizzled(uint32_t byte) const { return byte ^ (byte / 128 * 16 % rowBytes); }
};

/// Nothing if `wgmma` cannot read a rank-2 operand that lies at `offsets`, in any of its modes.
std::optional<MatrixDescriptor> findMatrix(const Axes &axes, const LinearMap &offsets,
                                           unsigned kAxis, unsigned elementBytes);

/// The same, but only for a tile that `swizzledOffsets` has swizzled.
std::optional<MatrixDescriptor> describeMatrix(const Axes &axes, const LinearMap &offsets,
                                               unsigned kAxis, unsigned elementBytes);

/// The extents of the largest box that one TMA copy can write into a swizzled tile, if any can.
/// Where a side does not divide its axis, the last box reaches into the padding.
std::optional<llvm::SmallVector<uint32_t, 4>>
copyBox(const Axes &axes, llvm::ArrayRef<int32_t> order, unsigned elementBytes);

} // namespace despina::gpu
