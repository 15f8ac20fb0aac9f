#include "sim/machine/TensorMap.h"

#include "sim/Violation.h"

#include <bit>
#include <cstring>

namespace despina::sim {

static constexpr uint64_t validSignature = 0x70616d726f736e74;
static_assert(sizeof(TensorMap) <= sizeof(EncodedTensorMap));

static void demand(bool holds, const auto &...pieces) {
  if (!holds)
    throw Fault(Check::InvalidTensorMap, concat("invalid-tensor-map: ", pieces...));
}

/// The rules are those of cuTensorMapEncodeTiled in cuda.h.
EncodedTensorMap encodeTensorMap(const TensorMapArguments &arguments) {
  const auto &[elementBytes, swizzleBytes, base, extents, byteStrides, box] = arguments;
  const size_t rank = extents.size();
  demand(rank >= 1 && rank <= TensorMap::maxRank, "the rank is ", rank, ", not 1 to 5");
  demand(box.size() == rank && byteStrides.size() == rank - 1, rank, " extents come with ",
         box.size(), " box sides and ", byteStrides.size(), " strides");
  demand(std::has_single_bit(elementBytes) && elementBytes <= 8, "no element type has ",
         elementBytes, " bytes");
  demand(swizzleBytes == 0 || swizzleBytes == 32 || swizzleBytes == 64 || swizzleBytes == 128,
         "there is no swizzle of ", swizzleBytes, " bytes");
  demand(base % 16 == 0, "the base ", Hex{base}, " is not aligned to 16 bytes");

  TensorMap map{.signature = validSignature,
                .base = base,
                .rank = uint16_t(rank),
                .swizzleBytes = uint16_t(swizzleBytes)};
  for (size_t axis = 0; axis < rank; ++axis) {
    const uint64_t stride = axis ? byteStrides[axis - 1] : elementBytes;
    demand(extents[axis] >= 1 && extents[axis] <= uint64_t{1} << 32, "the extent of axis ", axis,
           " is ", extents[axis], ", not 1 to 2^32");
    demand(axis == 0 || (stride % 16 == 0 && stride < uint64_t{1} << 40), "the stride of axis ",
           axis, " is ", stride, " bytes, not a multiple of 16 below 2^40");
    demand(box[axis] >= 1 && box[axis] <= 256, "side ", axis, " of the box is ", box[axis],
           ", not 1 to 256");
    map.extents[axis] = extents[axis];
    map.byteStrides[axis] = stride;
    map.box[axis] = box[axis];
  }
  const uint32_t rowBytes = box[0] * elementBytes;
  demand(rowBytes % 16 == 0, "a row of the box has ", rowBytes, " bytes, not a multiple of 16");
  demand(!swizzleBytes || rowBytes <= swizzleBytes, "a row of the box has ", rowBytes,
         " bytes, more than the swizzle's ", swizzleBytes);

  EncodedTensorMap bytes{};
  std::memcpy(bytes.data(), &map, sizeof map);
  return bytes;
}

TensorMap TensorMap::decode(const EncodedTensorMap &bytes) {
  TensorMap map;
  std::memcpy(&map, bytes.data(), sizeof map);
  if (map.signature != validSignature || map.rank > maxRank)
    violate(Check::InvalidTensorMap, "the address does not hold a tensor map");
  return map;
}

} // namespace despina::sim
