// Ops that take the elements of a tile one at a time.
#include "cpu/lower/Combining.h"
#include "cpu/lower/Steps.h"
#include "tile/analysis/Values.h"

using namespace mlir;

namespace despina::cpu::lower {

/// Combines the line of elements that passes through `counters`, in order.
static void combineLine(Emitter &emitter, Operation *op, Values counters) {
  llvm::IRBuilder<> &builder = emitter.builder;
  Block &combiner = op->getRegion(0).front();
  unsigned axis = combinedAxis(op), sources = op->getNumOperands();
  ArrayRef<int64_t> shape = shapeOf(op->getOperand(0));
  Position position = spanning(shape);
  unsigned counter = position[axis].steps.begin()->first;
  SmallVector<Variable> totals;
  for (Value source : op->getOperands())
    totals.emplace_back(builder, llvm::Constant::getNullValue(emitter.registerType(source)));
  auto writeTotals = [&] {
    for (auto [result, total] : llvm::zip_equal(op->getResults(), totals))
      if (tile::isTile(result))
        Lanes(emitter, counters).write({result, position}, total.get());
      else
        emitter.bind(result, total.get());
  };

  emitLoop(builder, builder.getInt64(shape[axis]), 1, [&](llvm::Value *place) {
    counters[counter] = place;
    Lanes here(emitter, counters);
    for (auto [number, total] : llvm::enumerate(totals)) {
      llvm::Value *next = here.of(op->getOperand(number));
      emitter.bind(combiner.getArgument(number), total.get());
      emitter.bind(combiner.getArgument(sources + number), next);
      total.set(next);
    }
    emitIf(builder, builder.CreateIsNotNull(place), [&] {
      emitter.emitBlock(combiner);
      for (auto [total, value] : llvm::zip_equal(totals, combiner.getTerminator()->getOperands()))
        total.set(emitter.scalar(value));
    });
    if (isa<tile::ScanOp>(op))
      writeTotals();
  });
  if (isa<tile::ReduceOp>(op)) {
    position.erase(position.begin() + axis);
    writeTotals();
  }
}

void emitSerialCombining(Emitter &emitter, Operation *op) {
  ArrayRef<int64_t> shape = shapeOf(op->getOperand(0));
  Extents lines = countersFor(shape);
  lines[spanning(shape)[combinedAxis(op)].steps.begin()->first] = 1;
  emitLoops(emitter.builder, lines,
            [&](ArrayRef<llvm::Value *> counters) { combineLine(emitter, op, Values(counters)); });
}

void emitHistogram(Emitter &emitter, tile::HistogramOp op) {
  llvm::IRBuilder<> &builder = emitter.builder;
  llvm::Type *word = builder.getInt32Ty();
  llvm::Value *counts = emitter.scratchAt(emitter.bufferOf(op).offset);
  int64_t bins = op.getType().getNumElements();
  builder.CreateMemSet(counts, builder.getInt8(0), bins * sizeof(uint32_t), llvm::Align(1));
  emitLoops(builder, countersFor(shapeOf(op.getSource())), [&](ArrayRef<llvm::Value *> counters) {
    Lanes here(emitter, counters);
    llvm::Value *bin = here.of(op.getSource());
    llvm::Value *isCounted = builder.CreateICmpULT(bin, builder.getInt32(bins));
    if (op.getMask())
      isCounted = builder.CreateAnd(isCounted, here.of(op.getMask()));
    emitIf(builder, isCounted, [&] {
      llvm::Value *address = builder.CreateGEP(word, counts, bin);
      builder.CreateStore(builder.CreateAdd(builder.CreateLoad(word, address), builder.getInt32(1)),
                          address);
    });
  });
}

} // namespace despina::cpu::lower
