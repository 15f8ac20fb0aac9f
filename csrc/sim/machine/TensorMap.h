// The simulator's own format for tensor maps, which are opaque to kernels (ISA 5.5).
//
// Zero bytes are a blank map, whose fields `tensormap.replace` then sets one by one.
#pragma once

#include "sim/Simulator.h"
#include "sim/ptx/Type.h"

namespace despina::sim {

struct TensorMap {
  static constexpr unsigned maxRank = 5;
  static constexpr uint32_t validSignature = 0x70616d74;

  /// Throws Violation if the driver would not have made this map.
  void check() const;

  Type element() const;
  /// How many bytes of global memory fill a chunk of shared memory: fewer than 16 for the types
  /// that are padded on their way.
  unsigned packedBytes() const;
  /// In shared memory.
  uint64_t rowBytes() const;

  uint64_t base;
  std::array<uint64_t, maxRank> extents;
  std::array<uint64_t, maxRank - 1> byteStrides; ///< omits the innermost axis
  std::array<uint32_t, maxRank> box;
  uint32_t signature;
  uint32_t rank;
  uint32_t swizzleBytes;
  uint32_t elementType; ///< numbered as for `tensormap.replace`
  bool fillsNan;
  /// One bit for each element stride or mode that has a value which the simulator does not model.
  uint8_t unusualFields;
  std::array<uint8_t, 10> unused;
};

static_assert(sizeof(TensorMap) == sizeof(EncodedTensorMap));

} // namespace despina::sim
