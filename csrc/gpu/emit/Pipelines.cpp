#include "gpu/emit/Pipelines.h"

#include "gpu/emit/Padding.h"
#include "gpu/emit/SharedTile.h"
#include "gpu/emit/ptx/Async.h"
#include "gpu/ir/SharedUse.h"
#include "gpu/layout/Vectors.h"
#include "tile/analysis/Accesses.h"

namespace despina::gpu {

/// Splits a vector's masks into a condition that they all have, such as their row's, and the rest,
/// which all rows of a column then share. The condition is null if they have none.
static std::pair<llvm::Value *, Registers> splitCommon(llvm::ArrayRef<llvm::Value *> masks) {
  auto operand = [](llvm::Value *mask, unsigned number) {
    auto *both = llvm::dyn_cast<llvm::BinaryOperator>(mask);
    return both && both->getOpcode() == llvm::Instruction::And ? both->getOperand(number) : nullptr;
  };
  for (unsigned side : {0, 1}) {
    llvm::Value *common = operand(masks.front(), side);
    if (masks.size() == 1 || !common ||
        llvm::any_of(masks, [&](llvm::Value *mask) { return operand(mask, side) != common; }))
      continue;
    Registers rest;
    for (llvm::Value *mask : masks)
      rest.push_back(operand(mask, 1 - side));
    return {common, rest};
  }
  return {nullptr, Registers(masks)};
}

/// The bytes in the pieces of a vector whose masks are true. Those pieces come first.
static llvm::Value *bytesEnabled(llvm::IRBuilder<> &ir, llvm::ArrayRef<llvm::Value *> masks,
                                 unsigned pieceBytes) {
  if (auto [common, rest] = splitCommon(masks); common)
    return ir.CreateSelect(common, bytesEnabled(ir, rest, pieceBytes), ir.getInt32(0));
  llvm::Value *bytes = ir.getInt32(0);
  for (auto [piece, mask] : llvm::enumerate(masks))
    bytes = ir.CreateSelect(mask, ir.getInt32((piece + 1) * pieceBytes), bytes);
  return bytes;
}

/// True if a mask ends within the vector, and perhaps also if its row is masked off.
static llvm::Value *mayBePartial(llvm::IRBuilder<> &ir, llvm::ArrayRef<llvm::Value *> masks) {
  if (auto [common, rest] = splitCommon(masks); common)
    return mayBePartial(ir, rest);
  return ir.CreateAnd(masks.front(), ir.CreateNot(masks.back()));
}

void emitAsyncCopy(Emitter &emitter, AsyncCopyOp op) {
  llvm::IRBuilder<> &ir = emitter.ir;
  const Layout &layout = layoutOf(op.getPointers());
  Axes axes = axesOf(op.getPointers());
  unsigned elementBytes = tile::elementBytes(tileTypeOf(op.getDestination()));
  // The vector must run along the axis that is contiguous in shared memory too.
  tile::AccessShape shape = tile::accessShapeOf(op, axes.rank());
  for (int32_t axis : llvm::drop_begin(shape.order))
    shape.vector[axis] = 1;
  VectorShape vector = longestVector(layout, axes, shape.vector, elementBytes);

  auto piece = std::min<unsigned>(vector.length, shape.piece[vector.axis]);

  llvm::Value *enabled = emitter.scalar(op.getEnabled());
  if (layout.hasCopies())
    enabled = ir.CreateAnd(enabled, emitter.isOwner(layout));
  SharedTile destination(emitter, op.getDestination());
  SharedTile::Addresses addresses(destination, layout.threads());
  struct Copy {
    ptx::SharedAddress to;
    llvm::Value *from, *enabled;
    /// One for each piece.
    Registers masks;
  };
  llvm::SmallVector<Copy, 0> copies;
  for (const auto &group : groupRegisters(layout, axes, vector)) {
    unsigned first = group.front();
    llvm::Value *isReal = holdsReal(emitter, op.getPointers(), first);
    if (isReal == ir.getFalse())
      continue;
    Copy &copy = copies.emplace_back(Copy{addresses.of(layout.registers()(first)),
                                          emitter.get(op.getPointers())[first],
                                          isReal ? emitter.both(enabled, isReal) : enabled});
    for (unsigned start = 0; op.getMask() && start < vector.length; start += piece)
      copy.masks.push_back(emitter.get(op.getMask())[group[start]]);
  }
  auto start = [&](unsigned pieceLength) {
    for (const Copy &copy : copies) {
      auto masks = llvm::ArrayRef(copy.masks).take_back(vector.length / pieceLength);
      llvm::Value *part = masks.empty()       ? nullptr
                          : masks.size() == 1 ? ir.CreateNot(masks.front())
                                              : bytesEnabled(ir, masks, pieceLength * elementBytes);
      ptx::copyAsync(ir, copy.to, copy.from, vector.length * elementBytes, copy.enabled, part);
    }
  };
  if (!op.getMask() || piece == vector.length)
    return start(vector.length);

  // ptxas spends six instructions on a copy whose size may be other than all or nothing.
  llvm::Value *anyIsPartial = ir.getFalse();
  for (const Copy &copy : copies)
    anyIsPartial = ir.CreateOr(mayBePartial(ir, copy.masks), anyIsPartial);
  emitter.emitIf(ir.CreateNot(anyIsPartial), [&] { start(vector.length); });
  emitter.emitIf(anyIsPartial, [&] { start(piece); });
}

static void initializeSignals(Emitter &emitter, mlir::Block &kernel) {
  llvm::IRBuilder<> &ir = emitter.ir;
  emitter.emitIf(ir.CreateICmpEQ(emitter.thread(), ir.getInt32(0)), [&] {
    for (unsigned map = 0; map < emitter.recipe.tensorMaps.size(); ++map)
      ptx::prefetchTensorMap(ir, emitter.tensorMap(map));
    for (SignalsOp signals : kernel.getOps<SignalsOp>())
      for (unsigned stage = 0; stage < signals.getType().getStages(); ++stage)
        ptx::initSignal(ir, {emitter.scalar(signals), stage * SignalBytes}, signals.getArrivals());
    ptx::fenceAsyncProxy(ir);
  });
  ptx::syncAllThreads(ir);
}

static void onOneProducerThread(Emitter &emitter, llvm::function_ref<void()> body) {
  llvm::IRBuilder<> &ir = emitter.ir;
  emitter.emitIf(ir.CreateICmpEQ(emitter.warp(), ir.getInt32(emitter.options.numWarps)),
                 [&] { emitter.emitIf(ptx::electLane(ir), body); });
}

void emitSpecialize(Emitter &emitter, SpecializeOp op) {
  llvm::IRBuilder<> &ir = emitter.ir;
  initializeSignals(emitter, *op->getBlock());

  llvm::BasicBlock *producer = emitter.newBlock("producer");
  llvm::BasicBlock *consumers = emitter.newBlock("consumers");
  llvm::Value *firstProducer = ir.getInt32(emitter.options.numWarps);
  ir.CreateCondBr(ir.CreateICmpUGE(emitter.warp(), firstProducer), producer, consumers);

  ir.SetInsertPoint(producer);
  if (op.getProducerRegisters())
    ptx::shrinkRegisters(ir, op.getProducerRegisters());
  if (makesCopies(op)) {
    emitter.emitBlock(op.getProducer().front());
    ptx::commitCopies(ir);
    ptx::waitForCopies(ir, 0);
  } else {
    onOneProducerThread(emitter, [&] { emitter.emitBlock(op.getProducer().front()); });
  }
  ir.CreateRetVoid();

  consumers->moveAfter(ir.GetInsertBlock());
  ir.SetInsertPoint(consumers);
  if (op.getConsumerRegisters())
    ptx::growRegisters(ir, op.getConsumerRegisters());
}

template <typename SignalOp>
static ptx::SharedAddress signalOf(Emitter &emitter, SignalOp op) {
  llvm::IRBuilder<> &ir = emitter.ir;
  return {ir.CreateAdd(emitter.scalar(op.getSignals()),
                       ir.CreateMul(emitter.scalar(op.getIndex()), ir.getInt32(SignalBytes)))};
}

void emitSignalWait(Emitter &emitter, SignalWaitOp op) {
  ptx::waitForSignal(emitter.ir, signalOf(emitter, op), emitter.scalar(op.getParity()));
  for (auto [result, tile] : llvm::zip(op.getResults(), op.getTiles()))
    emitter.set(result, {emitter.scalar(tile)});
}

void emitSignalArrive(Emitter &emitter, SignalArriveOp op) {
  llvm::IRBuilder<> &ir = emitter.ir;
  // One lane speaks for the warp, so the others' reads must be over.
  ptx::syncWarp(ir);
  llvm::Value *speaks = ir.CreateICmpEQ(emitter.lane(), ir.getInt32(0));
  ptx::arrive(ir, signalOf(emitter, op), ir.CreateAnd(speaks, emitter.scalar(op.getEnabled())));
}

void emitAsyncArrive(Emitter &emitter, AsyncArriveOp op) {
  ptx::arriveAfterCopies(emitter.ir, signalOf(emitter, op));
}

// Barriers 0 and 1 are taken. Warpgroup g waits for its turn at barrier 2 + g.
void emitTurn(Emitter &emitter, TurnOp op) {
  llvm::IRBuilder<> &ir = emitter.ir;
  llvm::Value *group = ir.CreateLShr(emitter.warp(), 2);
  llvm::Value *own = ir.CreateOr(group, 2), *other = ir.CreateXor(own, 1);
  switch (op.getStep()) {
  case TurnStep::Begin:
    return ptx::signalWarpgroup(ir, other, ir.CreateIsNotNull(group));
  case TurnStep::Take:
    return ptx::waitForWarpgroup(ir, own, nullptr);
  case TurnStep::Pass:
    return ptx::signalWarpgroup(ir, other, nullptr);
  case TurnStep::End:
    return ptx::waitForWarpgroup(ir, own, ir.CreateIsNull(group));
  }
}

static void loadBoxes(Emitter &emitter, TmaLoadOp op) {
  llvm::IRBuilder<> &ir = emitter.ir;
  SharedType type = op.getTile().getType();
  const TensorMapRecipe &map = emitter.recipe.tensorMaps[op.getMap()];
  ptx::SharedAddress signal = signalOf(emitter, op);

  Axes axes = axesOf(op.getTile());
  LinearMap boxes;
  for (auto [axis, mapAxis] : llvm::enumerate(op.getAxes()))
    for (uint32_t start = map.box[mapAxis]; start < axes.length(axis); start *= 2)
      boxes.append(axes.at(axis, start));
  auto corners = llvm::map_to_vector(llvm::seq(boxes.size()), boxes);
  llvm::erase_if(corners, [&](uint32_t corner) { return isPadding(axes, corner); });
  ptx::arriveExpecting(ir, signal, corners.size() * llvm::product_of(map.box) * map.elementBytes);

  for (uint32_t corner : corners) {
    Registers coordinates;
    for (mlir::Value coordinate : op.getCoordinates())
      coordinates.push_back(emitter.scalar(coordinate));
    for (auto [axis, mapAxis] : llvm::enumerate(op.getAxes()))
      coordinates[mapAxis] =
          ir.CreateAdd(coordinates[mapAxis], ir.getInt32(axes.coordinate(corner, axis)));
    uint32_t offset = type.getOffsets()(corner) * map.elementBytes;
    ptx::loadBox(ir, {emitter.scalar(op.getTile()), offset}, emitter.tensorMap(op.getMap()),
                 coordinates, signal);
  }
}

void emitTmaLoad(Emitter &emitter, TmaLoadOp op) {
  if (makesCopies(op->getParentOfType<SpecializeOp>()))
    onOneProducerThread(emitter, [&] { loadBoxes(emitter, op); });
  else
    loadBoxes(emitter, op);
}

} // namespace despina::gpu
