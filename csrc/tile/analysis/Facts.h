// Facts: what is known of the elements of an integer or pointer value.
//
// Write an element's coordinates in binary. Setting one of those index bits, and keeping the
// others, moves to another element. The facts say how much each such move changes the value,
// what the first element is, and what range all of them lie in:
//
//   pid * 64 + iota(8)     origin 0 mod 64    strides 1, 2, 4
//   ... times 4, plus n    origin anything    strides 4, 8, 16
//   iota(8) / 4            origin 0           strides 0, 0, 1
//   (... + iota(32)) % n   origin 0 mod 16    strides 1, 2, 4, 8, 0 mod 16   if 16 divides n
//
// The usual three measures can be read off. A run is contiguous while the strides go 1, 2, 4, ...,
// and constant while they are zero. Runs start at multiples of whatever divides the origin and all
// the other strides. Unlike those measures, the facts pass through reshapes without loss.
//
// A stride is a difference in the type's own wrapping arithmetic, so `+`, `-` and `*` keep it true
// whatever the values. Widening, division and comparison look at the true integers. They keep a
// stride only where the range, or the alignment, shows that it does not cross a boundary.
#pragma once

#include "support/IntervalArithmetic.h"
#include "tile/analysis/Congruence.h"

#include <llvm/ADT/ArrayRef.h>
#include <llvm/ADT/SmallVector.h>

#include <optional>

namespace despina::tile {

struct Stride {
  /// A guess for values about which nothing is known, such as loaded indices.
  static constexpr float scattered = 64;

  /// In bytes, for pointers.
  Congruence change;
  /// The likely size of the change, even where none is proved. It only steers coalescing.
  float guess = scattered;

  bool isZero() const { return change.is(0); }
};

using Shape = llvm::ArrayRef<int64_t>;

/// How many index bits a tile of this shape has.
unsigned indexBits(Shape shape);

struct Facts {
  static Facts unknown(unsigned width, Shape shape);
  /// The same value in every element.
  static Facts splat(const Facts &scalar, size_t indexBits);
  static Facts constant(unsigned width, int64_t value, size_t indexBits);
  static Facts iota(int64_t extent);

  /// The strides of one axis, from its lowest index bit up.
  llvm::ArrayRef<Stride> along(Shape shape, unsigned axis) const;
  llvm::MutableArrayRef<Stride> along(Shape shape, unsigned axis);

  /// What holds of every element.
  Congruence elements() const;
  std::optional<int64_t> asConstant() const;
  bool isNonNegative() const { return range.low >= 0; }

  /// The longest aligned runs along `axis` whose elements rise by `unit`, or stay the same.
  int64_t contiguity(Shape shape, unsigned axis, int64_t unit = 1) const;
  int64_t constancy(Shape shape, unsigned axis) const { return contiguity(shape, axis, 0); }
  /// A power of two that divides the first element of each aligned run of `length` along `axis`.
  int64_t divisibility(Shape shape, unsigned axis, int64_t length) const;

  /// Whether these prove exactly what `other` does.
  bool provesSame(const Facts &other) const;
  /// The first element, in row-major order, that contradicts these facts.
  std::optional<size_t> findCounterexample(Shape shape, llvm::ArrayRef<uint64_t> cells) const;
  std::string describe(Shape shape) const;

  unsigned width = 64;
  Congruence origin;
  /// One for each index bit. The last axis comes first.
  llvm::SmallVector<Stride, 0> strides;
  /// Of the elements as signed integers.
  Interval range;
};

} // namespace despina::tile
