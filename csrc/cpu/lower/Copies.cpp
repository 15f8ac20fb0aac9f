// Copies of tiles within the scratch area, which may change their layout.
#include "cpu/lower/Building.h"
#include "cpu/lower/Steps.h"

using namespace mlir;

namespace despina::cpu::lower {

/// Transposes a square whose side is a power of two. Each round interleaves the rows of the upper
/// half with those of the lower, which rotates the bits of every element's number by one.
static Values transpose(llvm::IRBuilder<> &builder, Values rows) {
  int side = static_cast<int>(rows.size()), half = side / 2;
  for (int round = 1; round < side; round *= 2) {
    Values mixed;
    for (int row = 0; row < half; ++row)
      for (int start : {0, half})
        mixed.push_back(shuffle(builder, rows[row], rows[half + row], side,
                                [&](int lane) { return lane % 2 * side + start + lane / 2; }));
    rows = mixed;
  }
  return rows;
}

static std::optional<unsigned> adjacentAxis(const Buffer &buffer) {
  const auto *found = llvm::find(buffer.strides, 1);
  return found == buffer.strides.end() ? std::nullopt
                                       : std::optional<unsigned>(found - buffer.strides.begin());
}

void emitCopy(Emitter &emitter, Value tile, const Buffer &from, const Buffer &to) {
  if (from == to)
    return;
  llvm::IRBuilder<> &builder = emitter.builder;
  ArrayRef<int64_t> shape = shapeOf(tile);
  unsigned bytes = tile::elementBytes(tile.getType());
  if (from.strides == to.strides) {
    builder.CreateMemCpy(emitter.scratchAt(to.offset), llvm::Align(1),
                         emitter.scratchAt(from.offset), llvm::Align(1),
                         llvm::product_of(shape) * bytes);
    return;
  }

  // Each trip moves a run that is adjacent on both sides, or a square, or else a single element.
  std::optional<unsigned> readAxis = adjacentAxis(from), writeAxis = adjacentAxis(to);
  Extents block(shape.size(), 1);
  int64_t side = 1;
  if (readAxis && writeAxis) {
    side = std::min({emitter.plan.lanes, shape[*readAxis], shape[*writeAxis]});
    block[*readAxis] = block[*writeAxis] = side = std::bit_floor<uint64_t>(side);
  }
  bool transposes = side > 1 && readAxis != writeAxis;
  Extents blocks;
  for (auto [extent, size] : llvm::zip_equal(shape, block))
    blocks.push_back(llvm::divideCeilSigned(extent, size));

  llvm::Type *element = builder.getIntNTy(8 * bytes);
  emitLoops(builder, blocks, [&](ArrayRef<llvm::Value *> numbers) {
    auto address = [&](const Buffer &buffer, int64_t further) {
      llvm::Value *distance = builder.getInt64(further);
      for (auto [number, size, extent, stride] : llvm::zip(numbers, block, shape, buffer.strides)) {
        llvm::Value *index = builder.CreateMul(number, builder.getInt64(size));
        if (extent % size != 0) // The last block overlaps the one before it.
          index = builder.CreateBinaryIntrinsic(llvm::Intrinsic::umin, index,
                                                builder.getInt64(extent - size));
        distance = builder.CreateAdd(distance, builder.CreateMul(index, builder.getInt64(stride)));
      }
      return builder.CreateGEP(element, emitter.scratchAt(buffer.offset), distance);
    };
    Values lines;
    for (int64_t line = 0; line < (transposes ? side : 1); ++line)
      lines.push_back(builder.CreateAlignedLoad(
          llvm::FixedVectorType::get(element, side),
          address(from, transposes ? line * from.strides[*writeAxis] : 0), llvm::Align(1)));
    for (auto [line, bits] : llvm::enumerate(transpose(builder, lines)))
      builder.CreateAlignedStore(bits, address(to, transposes ? line * to.strides[*readAxis] : 0),
                                 llvm::Align(1));
  });
}

} // namespace despina::cpu::lower
