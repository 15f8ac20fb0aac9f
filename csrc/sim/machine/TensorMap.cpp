#include "sim/machine/TensorMap.h"

#include "sim/Violation.h"

#include <bit>

namespace despina::sim {

static constexpr std::string_view elementTypes[] = {
    "u8", "u16", "u32", "s32", "u64", "s64", "f16", "f32", "f32", "f64", "bf16", "tf32", "tf32"};
/// The types that follow those, in groups of 16 elements (ISA 5.5.1.1.1).
enum SubByteType : uint8_t { Dense4 = std::size(elementTypes), Padded4, Padded6 };

static void demand(bool holds, const auto &...pieces) {
  if (!holds)
    violate(Check::InvalidTensorMap, pieces...);
}

Type TensorMap::element() const {
  if (elementType >= Dense4)
    return {Type::Bits, elementType == Padded6 ? 6u : 4u};
  return Type::named(elementTypes[elementType]).value_or(u32);
}

unsigned TensorMap::packedBytes() const { return elementType > Dense4 ? 2 * element().bits : 16; }

uint64_t TensorMap::rowBytes() const {
  return uint64_t{box[0]} * (elementType > Dense4 ? 8 : element().bits) / 8;
}

/// The rules are those of cuTensorMapEncodeTiled in cuda.h.
void TensorMap::check() const {
  demand(signature == validSignature, "the address does not hold a tensor map");
  demand(rank >= 1 && rank <= maxRank, "the rank is ", rank, ", not 1 to 5");
  demand(elementType <= Padded6, "there is no element type ", elementType);
  demand(!unusualFields, "the simulator does not model interleaving, element strides, or a swizzle "
                         "of anything but 16 bytes");
  demand(swizzleBytes == 0 || swizzleBytes == 32 || swizzleBytes == 64 || swizzleBytes == 128,
         "there is no swizzle of ", swizzleBytes, " bytes");
  const bool isPadded = elementType > Dense4;
  const unsigned alignment = isPadded ? 32 : 16;
  demand(base % alignment == 0, "the base ", Hex{base}, " is not aligned to ", alignment, " bytes");
  for (size_t axis = 0; axis < rank; ++axis) {
    const uint64_t stride = axis ? byteStrides[axis - 1] : 0;
    demand(extents[axis] >= 1 && extents[axis] <= uint64_t{1} << 32, "the extent of axis ", axis,
           " is ", extents[axis], ", not 1 to 2^32");
    demand(stride % alignment == 0 && stride < uint64_t{1} << 40, "the stride of axis ", axis,
           " is ", stride, " bytes, not a multiple of ", alignment, " below 2^40");
    demand(box[axis] >= 1 && box[axis] <= 256, "side ", axis, " of the box is ", box[axis],
           ", not 1 to 256");
  }
  demand(!isPadded || (box[0] == 128 && extents[0] % 128 == 0),
         "a padded type needs a box of 128 elements a row, and rows that are a multiple of that");
  demand(rowBytes() % 16 == 0, "a row of the box has ", rowBytes(), " bytes, not a multiple of 16");
  demand(!swizzleBytes || rowBytes() <= swizzleBytes, "a row of the box has ", rowBytes(),
         " bytes, more than the swizzle's ", swizzleBytes);
  demand(!fillsNan || element().isFloat(), "only a float type can be filled with NaN");
}

/// The driver numbers three of the types in another order than PTX does.
static uint32_t elementTypeOf(const TensorMapArguments &arguments) {
  if (const std::optional<uint32_t> type = arguments.dataType)
    return *type == 8 ? 9 : *type == 9 ? 10 : *type == 10 ? 8 : *type;
  const uint32_t bytes = arguments.elementBytes;
  demand(std::has_single_bit(bytes) && bytes <= 8, "no element type has ", bytes, " bytes");
  return bytes / 2;
}

EncodedTensorMap encodeTensorMap(const TensorMapArguments &arguments) {
  try {
    const size_t rank = arguments.extents.size();
    demand(rank >= 1 && rank <= TensorMap::maxRank, "the rank is ", rank, ", not 1 to 5");
    demand(arguments.box.size() == rank && arguments.byteStrides.size() == rank - 1, rank,
           " extents come with ", arguments.box.size(), " box sides and ",
           arguments.byteStrides.size(), " strides");
    TensorMap map{.base = arguments.base,
                  .signature = TensorMap::validSignature,
                  .rank = uint32_t(rank),
                  .swizzleBytes = arguments.swizzleBytes,
                  .elementType = elementTypeOf(arguments),
                  .fillsNan = arguments.fillsNan};
    std::ranges::copy(arguments.extents, map.extents.begin());
    std::ranges::copy(arguments.byteStrides, map.byteStrides.begin());
    std::ranges::copy(arguments.box, map.box.begin());
    map.check();
    return std::bit_cast<EncodedTensorMap>(map);
  } catch (const Violation &violation) {
    throw Fault(violation.check, concat(nameOf(violation.check), ": ", violation.message));
  }
}

} // namespace despina::sim
