// What mma and wgmma share: one warp multiplies 16 rows of A by N columns of B.
//
// Their fragments follow one pattern (ISA 9.7.14.5, 9.7.15.5.1.1). With g = lane / 4 and
// q = lane % 4, and counting K in registers' worth of elements:
//
//   register r of A:      row g + 8 (r % 2),      K position q + 4 (r / 2)
//   register r of B:      column g,               K position q + 4 r
//   element i of C or D:  row g + 8 (i / 2 % 2),  column 2 q + i % 2 + 8 (i / 4)
#pragma once

#include "sim/instructions/Decoder.h"
#include "sim/machine/Warp.h"

namespace despina::sim {

/// An instruction marked `.sync.aligned`, which all 32 lanes execute as one.
Action wholeWarp(Decoder &decoder, std::function<void(Warp &warp)> body);

/// Takes the modifiers of a block-scaled product, and returns how many scales each row has. `kind`
/// counts mxf8f6f4, mxf4 and mxf4nvf4 from zero.
unsigned takeScalesPerRow(Decoder &decoder, unsigned kind);

class TensorCore {
public:
  static constexpr unsigned maxRows = 16, maxColumns = 256, maxDepth = 64;

  TensorCore(unsigned rows, unsigned columns, unsigned depth)
      : rows(rows), columns(columns), depth(depth) {}

  /// The value of a multiplicand's element, from the low bits of `bits`.
  static double valueOf(uint64_t bits, Type type);
  /// How a sum becomes an element of the result.
  static uint64_t bitsOf(double sum, Type type, bool saturates);
  static unsigned perRegister(Type type) { return std::max(1u, 32 / type.bits); }

  void loadA(const Warp &warp, std::span<const Source> fragment, Type type);
  void loadB(const Warp &warp, std::span<const Source> fragment, Type type);
  /// Lanes outside `lanes` start from zero.
  void loadAccumulator(const Warp &warp, std::span<const Source> fragment, Type type,
                       LaneMask lanes);
  /// Adds `scale` * A * B. Products of narrow types are exact, and are summed in double precision.
  void multiply(double scale);
  void storeAccumulator(Warp &warp, std::span<const Slot> fragment, Type type,
                        bool saturates) const;

  double a[maxRows][maxDepth];
  double b[maxDepth][maxColumns];

private:
  const unsigned rows, columns, depth;
  double sums[maxRows][maxColumns];
};

} // namespace despina::sim
