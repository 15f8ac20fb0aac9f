#include "gpu/layout/Swizzle.h"

#include "gpu/layout/Layout.h"

#include <llvm/Support/MathExtras.h>

#include <numeric>

namespace despina::gpu {

static constexpr unsigned WidestSwizzle = 128;
static constexpr unsigned NarrowestSwizzle = 32;
static constexpr unsigned RowsPerPattern = 8;
static constexpr uint32_t LongestBoxSide = 256;

unsigned swizzleBytes(const Axes &axes, unsigned innerAxis, unsigned elementBytes) {
  unsigned width = std::min(axes.extent(innerAxis) * elementBytes, WidestSwizzle);
  // Narrower slabs may hold a padded row exactly: 96 16-bit elements fill three of 64 bytes.
  if (uint32_t rowBytes = axes.length(innerAxis) * elementBytes; rowBytes % NarrowestSwizzle == 0)
    width = std::gcd(width, rowBytes);
  uint32_t rows = 1U << (axes.bits() - axes.bits(innerAxis));
  return width > VectorBytes && rows >= RowsPerPattern ? width : 0;
}

LinearMap swizzledOffsets(const Axes &axes, llvm::ArrayRef<int32_t> order, unsigned elementBytes) {
  LinearMap memory = axes.inOrder(order);
  unsigned width = swizzleBytes(axes, order.front(), elementBytes);
  if (!width)
    return memory.inverse();

  LinearMap::Basis slabs(memory.images());
  std::rotate(slabs.begin() + llvm::Log2_32(width / elementBytes),
              slabs.begin() + axes.bits(order.front()), slabs.end());
  LinearMap swizzle;
  for (unsigned bit = 0; bit < axes.bits(); ++bit) {
    uint32_t byte = elementBytes << bit;
    swizzle.append((byte ^ (byte / WidestSwizzle * VectorBytes % width)) / elementBytes);
  }
  return LinearMap(slabs).inverse().then(swizzle);
}

// PTX ISA, "Matrix Descriptor Format".
std::optional<MatrixDescriptor> describeMatrix(const Axes &axes, const LinearMap &offsets,
                                               unsigned kAxis, unsigned elementBytes) {
  for (int32_t inner : {int32_t(kAxis), int32_t(1 - kAxis)}) {
    bool transposed = inner != int32_t(kAxis);
    unsigned width = swizzleBytes(axes, inner, elementBytes);
    if (!width || (transposed && elementBytes != 2) ||
        offsets != swizzledOffsets(axes, {inner, 1 - inner}, elementBytes))
      continue;
    uint64_t nextSlab = transposed ? axes.extent(kAxis) * width : VectorBytes;
    uint64_t nextEightRows = RowsPerPattern * uint64_t(width);
    uint64_t mode = 1 + llvm::Log2_32(WidestSwizzle / width);
    return MatrixDescriptor{transposed,
                            nextSlab / 16 << 16 | nextEightRows / 16 << 32 | mode << 62};
  }
  return std::nullopt;
}

/// A box's side that divides `length`, if that takes few boxes.
static uint32_t exactSide(uint32_t length) {
  return length <= LongestBoxSide ? length
                                  : std::max(std::gcd(length, LongestBoxSide), LongestBoxSide / 8);
}

std::optional<llvm::SmallVector<uint32_t, 4>>
copyBox(const Axes &axes, llvm::ArrayRef<int32_t> order, unsigned elementBytes) {
  if (axes.extent(order.front()) * elementBytes < VectorBytes)
    return std::nullopt;
  // A box is written densely, so once one axis has been cut, the slower ones take one step each.
  llvm::SmallVector<uint32_t, 4> box(axes.rank(), 1);
  unsigned bits = 0;
  for (int32_t axis : order) {
    unsigned width = axis == order.front() ? swizzleBytes(axes, axis, elementBytes) : 0;
    box[axis] = width ? width / elementBytes : std::min(axes.extent(axis), LongestBoxSide);
    // Nothing follows the slowest axis, so it can end where the tile does.
    bits += axes.bits(axis);
    if (axis != order.front() && bits == axes.bits())
      box[axis] = exactSide(axes.length(axis));
    if (!width && box[axis] < axes.extent(axis))
      break;
  }
  return box;
}

} // namespace despina::gpu
