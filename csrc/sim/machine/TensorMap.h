// The simulator's own format for tensor maps, which are opaque to kernels (ISA 5.5).
#pragma once

#include "sim/Simulator.h"

namespace despina::sim {

struct TensorMap {
  static constexpr unsigned maxRank = 5;

  /// Throws Violation unless `encodeTensorMap` made these bytes.
  static TensorMap decode(const EncodedTensorMap &bytes);

  uint64_t signature;
  uint64_t base;
  std::array<uint64_t, maxRank> extents;
  std::array<uint64_t, maxRank> byteStrides; ///< the first is the element's size
  std::array<uint16_t, maxRank> box;
  uint16_t rank;
  uint16_t swizzleBytes;
};

} // namespace despina::sim
