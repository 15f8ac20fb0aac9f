#include "gpu/layout/Swizzle.h"

#include "gpu/layout/Layout.h"
#include "gpu/layout/TensorMemory.h"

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

// PTX ISA, "Matrix Descriptor Format". Before its swizzle, an operand is made of blocks of eight
// rows of `rowBytes`, and the descriptor has a stride between blocks along each axis.
static std::optional<MatrixDescriptor> matchMatrix(const Axes &axes, const LinearMap &offsets,
                                                   unsigned kAxis, unsigned elementBytes,
                                                   MatrixDescriptor matrix) {
  const unsigned outer = 1 - kAxis, inner = matrix.transposed ? outer : kAxis;
  const uint32_t width = matrix.rowBytes, row = width / elementBytes;
  auto byteAt = [&](unsigned axis, uint32_t coordinate) {
    return matrix.unswizzled(offsets(axes.at(axis, coordinate)) * elementBytes);
  };
  if (axes.extent(1 - inner) < RowsPerPattern || axes.extent(inner) * elementBytes < VectorBytes)
    return std::nullopt;
  for (unsigned axis : {0, 1}) {
    for (uint32_t step = 1; step < axes.extent(axis); step *= 2) {
      bool isInBlock = step < (axis == inner ? row : RowsPerPattern);
      uint32_t byte = byteAt(axis, step);
      if (isInBlock ? byte != step * (axis == inner ? elementBytes : width)
                    : !llvm::isPowerOf2_32(byte) || byte < RowsPerPattern * width)
        return std::nullopt;
    }
  }

  const uint32_t block = matrix.transposed ? row : RowsPerPattern;
  const uint64_t alongOuter = byteAt(outer, block);
  const uint64_t alongK = byteAt(kAxis, matrix.transposed ? RowsPerPattern : row);
  for (matrix.widest = std::min(block, axes.extent(outer));
       matrix.widest < axes.extent(outer) &&
       byteAt(outer, matrix.widest) == alongOuter * (matrix.widest / block);)
    matrix.widest *= 2;

  // A stride that no instruction follows gets the value that a larger tile would have.
  const uint64_t eightRows = RowsPerPattern * uint64_t(width);
  uint64_t leading = alongK, stride = alongOuter ? alongOuter : eightRows, mode = 0;
  if (width > VectorBytes) {
    mode = 1 + llvm::Log2_32(WidestSwizzle / width);
    leading = VectorBytes;
    if (matrix.transposed) {
      leading = alongOuter ? alongOuter : axes.extent(kAxis) * uint64_t(width);
      stride = alongK ? alongK : eightRows;
    }
  }
  matrix.bits = leading / 16 << 16 | stride / 16 << 32 | mode << 62;
  return matrix;
}

std::optional<MatrixDescriptor> findMatrix(const Axes &axes, const LinearMap &offsets,
                                           unsigned kAxis, unsigned elementBytes) {
  for (bool transposed : {false, true})
    for (unsigned width = WidestSwizzle; width >= VectorBytes; width /= 2)
      if (auto matrix = matchMatrix(axes, offsets, kAxis, elementBytes,
                                    {.transposed = transposed, .rowBytes = width});
          matrix && (!transposed || elementBytes == 2))
        return matrix;
  return std::nullopt;
}

std::optional<MatrixDescriptor> describeMatrix(const Axes &axes, const LinearMap &offsets,
                                               unsigned kAxis, unsigned elementBytes) {
  for (int32_t inner : {int32_t(kAxis), int32_t(1 - kAxis)}) {
    bool transposed = inner != int32_t(kAxis);
    unsigned width = swizzleBytes(axes, inner, elementBytes);
    if (width && (!transposed || elementBytes == 2) &&
        offsets == swizzledOffsets(axes, {inner, 1 - inner}, elementBytes))
      return matchMatrix(axes, offsets, kAxis, elementBytes,
                         {.transposed = transposed, .rowBytes = width});
  }
  return std::nullopt;
}

// PTX ISA, "Shared memory descriptor". It is that of `wgmma`, with a version.
std::optional<MatrixDescriptor> describeTensorOperand(const Axes &axes, const LinearMap &offsets,
                                                      unsigned kAxis, unsigned elementBytes,
                                                      bool isPacked) {
  constexpr uint64_t Version = uint64_t{1} << 46, LeadingOffset = 0x3FFF << 16;
  std::optional<MatrixDescriptor> matrix = findMatrix(axes, offsets, kAxis, elementBytes);
  // Bytes may be transposed too. Words would need a swizzle of their own.
  if (elementBytes == 1 && !isPacked)
    for (unsigned width = WidestSwizzle; !matrix && width >= VectorBytes; width /= 2)
      matrix = matchMatrix(axes, offsets, kAxis, 1, {.transposed = true, .rowBytes = width});
  if (!matrix)
    return std::nullopt;
  bool crossesSlabs =
      matrix->transposed && axes.extent(1 - kAxis) * elementBytes > matrix->rowBytes;
  if (matrix->rowBytes > VectorBytes && !crossesSlabs)
    matrix->bits &= ~LeadingOffset;
  matrix->bits |= Version;
  return matrix;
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
