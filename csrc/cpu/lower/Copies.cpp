// Copies of tiles within the scratch area, which may change their layout.
#include "cpu/lower/Building.h"
#include "cpu/lower/Steps.h"

#include <llvm/Analysis/VectorUtils.h>

using namespace mlir;

namespace despina::cpu::lower {

/// An estimate of how many rows are quicker to interleave than to transpose in squares.
static constexpr int64_t MaxInterleaved = 4;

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

namespace {

/// Copies a tile in blocks, of which the last along each axis may overlap the one before it.
class Copier {
public:
  Copier(Emitter &emitter, Value tile, const Buffer &from, const Buffer &to)
      : emitter(emitter), builder(emitter.builder), shape(shapeOf(tile)), from(from), to(to),
        element(builder.getIntNTy(8 * tile::elementBytes(tile.getType()))), block(shape.size(), 1) {
  }

  void emit() {
    std::optional<unsigned> read = adjacentAxis(from), written = adjacentAxis(to);
    if (!read || !written)
      return copyRuns(1);
    if (read == written)
      return copyRuns(block[*read] = vectorLength(*read));
    if (shape[*written] <= MaxInterleaved && to.strides[*read] == shape[*written])
      return interleave(*read, *written);
    transposeSquares(*read, *written);
  }

private:
  int64_t vectorLength(unsigned axis) const {
    return static_cast<int64_t>(
        std::bit_floor<uint64_t>(std::min(emitter.plan.lanes, shape[axis])));
  }

  void copyRuns(int64_t length) {
    forEachBlock([&] { store(0, load(0, length)); });
  }

  /// Makes a few long lines into many short ones that follow each other, as `tl.interleave` does.
  void interleave(unsigned read, unsigned written) {
    int length = static_cast<int>(block[read] = vectorLength(read));
    int count = static_cast<int>(block[written] = shape[written]);
    forEachBlock([&] {
      Values lines;
      for (int line = 0; line < count; ++line)
        lines.push_back(load(line * from.strides[written], length));
      store(0, shuffle(builder, llvm::concatenateVectors(builder, lines), nullptr, count * length,
                       [&](int lane) { return lane % count * length + lane / count; }));
    });
  }

  void transposeSquares(unsigned read, unsigned written) {
    int64_t side = block[read] = block[written] =
        std::min(vectorLength(read), vectorLength(written));
    forEachBlock([&] {
      Values lines;
      for (int64_t line = 0; line < side; ++line)
        lines.push_back(load(line * from.strides[written], side));
      for (auto [line, bits] : llvm::enumerate(transpose(builder, lines)))
        store(static_cast<int64_t>(line) * to.strides[read], bits);
    });
  }

  void forEachBlock(function_ref<void()> copy) {
    Extents blocks;
    for (auto [extent, size] : llvm::zip_equal(shape, block))
      blocks.push_back(llvm::divideCeilSigned(extent, size));
    emitLoops(builder, blocks, [&](ArrayRef<llvm::Value *> numbers) {
      source = cornerIn(from, numbers);
      target = cornerIn(to, numbers);
      copy();
    });
  }

  llvm::Value *cornerIn(const Buffer &buffer, ArrayRef<llvm::Value *> numbers) {
    llvm::Value *distance = builder.getInt64(0);
    for (auto [number, size, extent, stride] : llvm::zip(numbers, block, shape, buffer.strides)) {
      llvm::Value *index = builder.CreateMul(number, builder.getInt64(size));
      if (extent % size != 0)
        index = builder.CreateBinaryIntrinsic(llvm::Intrinsic::umin, index,
                                              builder.getInt64(extent - size));
      distance = builder.CreateAdd(distance, builder.CreateMul(index, builder.getInt64(stride)));
    }
    return builder.CreateGEP(element, emitter.scratchAt(buffer.offset), distance);
  }

  llvm::Value *load(int64_t distance, int64_t length) {
    return builder.CreateAlignedLoad(llvm::FixedVectorType::get(element, length),
                                     builder.CreateConstGEP1_64(element, source, distance),
                                     llvm::Align(1));
  }

  void store(int64_t distance, llvm::Value *bits) {
    builder.CreateAlignedStore(bits, builder.CreateConstGEP1_64(element, target, distance),
                               llvm::Align(1));
  }

  Emitter &emitter;
  llvm::IRBuilder<> &builder;
  ArrayRef<int64_t> shape;
  const Buffer &from;
  const Buffer &to;
  llvm::Type *element;
  Extents block;
  /// The current block's first element.
  llvm::Value *source = nullptr;
  llvm::Value *target = nullptr;
};

} // namespace

void emitCopy(Emitter &emitter, Value tile, const Buffer &from, const Buffer &to) {
  if (from.strides != to.strides)
    return Copier(emitter, tile, from, to).emit();
  if (from.offset != to.offset)
    emitter.builder.CreateMemCpy(
        emitter.scratchAt(to.offset), llvm::Align(1), emitter.scratchAt(from.offset),
        llvm::Align(1), llvm::product_of(shapeOf(tile)) * tile::elementBytes(tile.getType()));
}

} // namespace despina::cpu::lower
