// Axes: which bits of an element's number belong to each axis of a tile.
//
// An axis whose length is no power of two is padded up to one. See Padding.h.
#pragma once

#include "gpu/layout/LinearMap.h"

namespace despina::gpu {

class Axes {
public:
  /// `shape` is the logical shape. Each axis gets the bits of the next power of two.
  explicit Axes(llvm::ArrayRef<int64_t> shape);

  unsigned rank() const { return widths.size(); }
  unsigned bits() const;
  unsigned bits(unsigned axis) const { return widths[axis]; }
  uint32_t extent(unsigned axis) const { return 1U << bits(axis); }
  /// The logical extent. Coordinates from there up to `extent` are padding.
  uint32_t length(unsigned axis) const { return lengths[axis]; }
  bool isPadded(unsigned axis) const { return length(axis) != extent(axis); }
  bool isPadded() const;
  unsigned shift(unsigned axis) const;
  uint32_t mask(unsigned axis) const { return (extent(axis) - 1) << shift(axis); }

  /// The number of the element at `coordinate` along one axis and 0 along the others. Coordinates
  /// wrap at the extent, so an instruction wider than its tile sees the tile repeated.
  uint32_t at(unsigned axis, uint32_t coordinate) const {
    return (coordinate << shift(axis)) & mask(axis);
  }
  uint32_t coordinate(uint32_t element, unsigned axis) const {
    return (element & mask(axis)) >> shift(axis);
  }

  /// From a position in memory to the element there, when `order` lists the axes fastest first.
  LinearMap inOrder(llvm::ArrayRef<int32_t> order) const;
  /// From an element of `tile.permute`'s result to the element of this tile that it came from.
  LinearMap unpermute(llvm::ArrayRef<int32_t> order) const;

  /// From an element to its number once the bits in `dropped` are gone: what a reduction does,
  /// and a broadcast undoes.
  LinearMap dropping(uint32_t dropped) const;
  /// The bits of the axes along which `source` is broadcast to make this tile.
  uint32_t broadcastMask(llvm::ArrayRef<int64_t> source) const;

private:
  llvm::SmallVector<unsigned, 4> widths;
  llvm::SmallVector<uint32_t, 4> lengths;
};

} // namespace despina::gpu
