// LinearMap: the algebra behind every layout.
//
// A tile's elements are numbered in row-major order. Its extents are powers of two, so each bit
// of that number belongs to one axis. In a 4x8 tile, bits 0 to 2 are the column and bits 3 and 4
// are the row.
//
// Everything that places those elements (which thread holds one, where it lies in shared memory,
// where a transpose sends it) turns out to be linear over GF(2): the image of a number is the XOR
// of the images of its bits. So a map is just one image per input bit, its basis.
//
//   identity on 4x8       [1, 2, 4, 8, 16]
//   transpose to 8x4      [4, 8, 16, 1, 2]     column bits move up, row bits move down
//   sum over the columns  [0, 0, 0, 1, 2]      column bits vanish
//   swizzle               [1, 2, 4, 9, 18]     each row XORs its number into the column
//
// Questions about layouts then become small matrix questions. Two threads hold the same element
// when a basis vector is zero; a shared access has no bank conflict when a map has full rank.
#pragma once

#include <llvm/ADT/ArrayRef.h>
#include <llvm/ADT/Hashing.h>
#include <llvm/ADT/SmallVector.h>

#include <cstdint>

namespace despina::gpu {

class LinearMap {
public:
  using Basis = llvm::SmallVector<uint32_t, 12>;

  LinearMap() = default;
  LinearMap(std::initializer_list<uint32_t> images) : basis(images) {}
  explicit LinearMap(llvm::ArrayRef<uint32_t> images) : basis(images) {}

  static LinearMap identity(unsigned bits);

  /// The number of input bits, and of inputs.
  unsigned bits() const { return basis.size(); }
  uint32_t size() const { return 1U << bits(); }

  /// The image of one input bit.
  uint32_t operator[](unsigned bit) const { return basis[bit]; }
  llvm::ArrayRef<uint32_t> images() const { return basis; }
  void append(uint32_t image) { basis.push_back(image); }

  uint32_t operator()(uint32_t input) const;

  /// This map, followed by `next`.
  LinearMap then(const LinearMap &next) const;
  /// A map whose low input bits are this one's and whose high input bits are `high`'s.
  LinearMap joined(const LinearMap &high) const;
  /// Requires a one-to-one map onto the numbers below `size()`.
  LinearMap inverse() const;

  /// The number of independent images.
  unsigned rank() const;
  /// Every output bit that some input can set.
  uint32_t outputMask() const;
  /// The input bits whose image is zero.
  uint32_t ignoredMask() const;
  bool contains(uint32_t image) const { return llvm::is_contained(basis, image); }
  /// The first input bit that has this image.
  unsigned positionOf(uint32_t image) const { return llvm::find(basis, image) - basis.begin(); }

  bool operator==(const LinearMap &) const = default;

private:
  Basis basis;
};

inline llvm::hash_code hash_value(const LinearMap &map) { // NOLINT(readability-identifier-naming)
  return llvm::hash_value(map.images());
}

} // namespace despina::gpu
