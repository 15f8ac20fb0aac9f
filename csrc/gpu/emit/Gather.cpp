// tile.gather: the source goes to shared memory, where any thread can read any element.
#include "gpu/emit/Accesses.h"
#include "gpu/emit/DenseScratch.h"
#include "gpu/emit/Padding.h"
#include "gpu/emit/ScratchArrays.h"
#include "gpu/emit/TileOps.h"

using namespace llvm;

namespace despina::gpu {

/// From an element of the result to the start of its row in the source.
static LinearMap rowStarts(const Axes &result, const Axes &source, unsigned gathered) {
  LinearMap map;
  for (unsigned axis = result.rank(); axis--;)
    for (unsigned bit = 0; bit < result.bits(axis); ++bit)
      map.append(axis == gathered ? 0 : source.at(axis, 1U << bit));
  return map;
}

static void gatherFromPadded(Emitter &emitter, tile::GatherOp op) {
  IRBuilder<> &ir = emitter.ir;
  DenseScratch scratch(emitter, op);
  scratch.store(op.getSource());
  emitter.barrier();

  Axes source = axesOf(op.getSource());
  Value *last = ir.getInt32(source.length(op.getAxis()) - 1);
  Registers result(layoutOf(op).numRegisters());
  for (unsigned position : busyRegisters(op)) {
    Registers at = scratch.coordinatesOf(op, position);
    at[op.getAxis()] =
        ir.CreateBinaryIntrinsic(Intrinsic::umin, emitter.get(op.getIndices())[position], last);
    result[position] = scratch.load(source, at, 1, holdsReal(emitter, op, position)).front();
  }
  emitter.set(op, std::move(result));
}

void emit(Emitter &emitter, tile::GatherOp op) {
  if (hasPadding(op.getSource()))
    return gatherFromPadded(emitter, op);
  IRBuilder<> &ir = emitter.ir;
  ScratchArrays scratch(emitter, op);
  scratch.store(getTuples(emitter, op.getSource()), Slots::of(layoutOf(op.getSource())),
                emitter.isOwner(op.getSource()));
  emitter.barrier();

  Axes source = axesOf(op.getSource());
  LinearMap rows = rowStarts(axesOf(op), source, op.getAxis());
  const Layout &layout = layoutOf(op);
  Value *firstRow = emitter.apply(layout.threads().then(rows), emitter.thread());
  Type *type = emitter.typeOf(op.getType());
  unsigned bytes = tile::elementBytes(op.getType());
  ptx::Words zero = toWords(emitter, Constant::getNullValue(type));
  Registers result;
  for (auto [position, index] : enumerate(emitter.get(op.getIndices()))) {
    // An index out of range wraps, so that it stays within the scratch.
    Value *column = ir.CreateAnd(index, source.extent(op.getAxis()) - 1);
    Value *slot = ir.CreateOr(firstRow, ir.CreateShl(column, source.shift(op.getAxis())));
    int64_t offset = int64_t{rows(layout.registers()(position))} * bytes;
    ptx::Words words = ptx::load(ir, {scratch.addressOf(slot), offset, bytes, nullptr}, zero);
    result.append(fromWords(emitter, words, type, 1));
  }
  emitter.set(op, std::move(result));
}

} // namespace despina::gpu
