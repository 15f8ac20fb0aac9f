#include "gpu/emit/Tma.h"

#include "gpu/emit/Warps.h"
#include "gpu/emit/ptx/Async.h"
#include "gpu/emit/ptx/Tma.h"
#include "gpu/ir/SharedUse.h"

#include <llvm/IR/Module.h>

using namespace llvm;

namespace despina::gpu {

// A pointer holds the bits of a generic address, which for global memory is the same number.
void emitTensorMapAddress(Emitter &emitter, TensorMapAddressOp op) {
  IRBuilder<> &ir = emitter.ir;
  Value *address = ir.CreatePtrToInt(emitter.tensorMap(op.getMap()), ir.getInt64Ty());
  emitter.set(op, {ir.CreateIntToPtr(address, emitter.typeOf(op.getType()))});
}

void emitGlobalTable(Emitter &emitter, GlobalTableOp op) {
  Module &module = *emitter.ir.GetInsertBlock()->getModule();
  auto *type = ArrayType::get(emitter.ir.getInt8Ty(), op.getBytes());
  auto *table = new GlobalVariable(
      module, type, /*isConstant=*/false, GlobalValue::InternalLinkage,
      Constant::getNullValue(type), "__despina_table" + Twine(module.global_size()), nullptr,
      GlobalValue::NotThreadLocal, emitter.typeOf(op.getType())->getPointerAddressSpace());
  table->setAlignment(Align(TensorMapBytes));
  emitter.set(op, {table});
}

void emitBuildTensorMap(Emitter &emitter, BuildTensorMapOp op) {
  IRBuilder<> &ir = emitter.ir;
  Value *draft = emitter.sharedAddress(op), *slot = emitter.scalar(op.getSlot());
  auto sizes = map_to_vector(op.getSizes(), [&](mlir::Value size) { return emitter.scalar(size); });
  emitter.emitIf(ir.CreateICmpEQ(emitter.warp(), ir.getInt32(emitter.partition.firstWarp)), [&] {
    ptx::storeShared(ir, {ir.CreateAdd(draft, ir.CreateShl(emitter.lane(), 2))}, ir.getInt32(0), 4,
                     nullptr);
    ptx::syncWarp(ir);
    emitter.emitIf(ir.CreateIsNull(emitter.lane()), [&] {
      ptx::draftTensorMap(ir, draft, op.getForm().getValue(), emitter.scalar(op.getBase()), sizes);
    });
    ptx::syncWarp(ir);
    ptx::publishTensorMap(ir, slot, draft);
  });
  emitter.barrier();
  emitter.set(op, {slot});
}

static Value *mapOf(Emitter &emitter, auto op) {
  return op.getDescribed() ? emitter.scalar(op.getDescribed()) : emitter.tensorMap(op.getMap());
}

void emitPrefetchTensorMap(Emitter &emitter, PrefetchTensorMapOp op) {
  ptx::prefetchTensorMap(emitter.ir, mapOf(emitter, op));
}

static void forEachBox(Emitter &emitter, auto op,
                       function_ref<void(ptx::SharedAddress, ArrayRef<Value *>)> copy,
                       uint32_t notAlong = 0) {
  IRBuilder<> &ir = emitter.ir;
  BufferType type = op.getTile().getType();
  Axes axes = axesOf(op.getTile());
  for (uint32_t corner : op.getCorners()) {
    if (corner & notAlong)
      continue;
    Registers coordinates;
    for (mlir::Value coordinate : op.getCoordinates())
      coordinates.push_back(emitter.scalar(coordinate));
    for (auto [axis, mapAxis] : enumerate(op.getAxes()))
      coordinates[mapAxis] =
          ir.CreateAdd(coordinates[mapAxis], ir.getInt32(axes.coordinate(corner, axis)));
    uint32_t offset = type.getOffsets()(corner) * tile::elementBytes(type.getTile());
    copy({emitter.scalar(op.getTile()), offset}, coordinates);
  }
}

static void loadBox(Emitter &emitter, TmaLoadOp op, Value *map, ptx::SharedAddress box,
                    ArrayRef<Value *> coordinates) {
  // For sm_120, ptxas makes a call of a copy that might go to another block.
  ptx::loadBox(emitter.ir, box, map, coordinates,
               mbarrierAt(emitter, op.getMbarriers(), op.getIndex()),
               emitter.options.target.has(ScaledWarpProducts),
               op.getMulticast() ? emitter.scalar(op.getMulticast()) : nullptr);
}

/// The `i64` number of elements from the tile's start along `mapAxis` to the tensor's end.
static Value *distanceToEdge(Emitter &emitter, TmaLoadOp op, unsigned mapAxis) {
  IRBuilder<> &ir = emitter.ir;
  const LaunchStep &step =
      emitter.recipe.guards.program.at(tensorMapAt(op, op.getMap()).extents[mapAxis]);
  auto kernel = op->getParentOfType<mlir::func::FuncOp>();
  Value *extent = step.op == LaunchStep::Op::Parameter
                      ? emitter.scalar(kernel.getArgument(step.immediate))
                      : ir.getInt64(step.immediate);
  return ir.CreateSub(ir.CreateSExt(extent, ir.getInt64Ty()),
                      ir.CreateSExt(emitter.scalar(op.getCoordinates()[mapAxis]), ir.getInt64Ty()));
}

/// Loads the pieces along `axis` that start below `inside`, which is an `i32`.
static void loadPieces(Emitter &emitter, TmaLoadOp op, unsigned axis, unsigned map, Value *inside) {
  IRBuilder<> &ir = emitter.ir;
  const Axes axes = axesOf(op.getTile());
  const BufferType type = op.getTile().getType();
  const unsigned mapAxis = op.getAxes()[axis], side = tensorMapAt(op, map).box[mapAxis];
  const uint32_t pitch =
      type.getOffsets()(axes.at(axis, side)) * tile::elementBytes(type.getTile());
  BasicBlock *before = ir.GetInsertBlock();
  auto newBlock = [&](const char *name) {
    return BasicBlock::Create(ir.getContext(), name, before->getParent());
  };
  BasicBlock *head = newBlock("pieces"), *body = newBlock("piece"), *done = newBlock("edge");
  ir.CreateBr(head);
  ir.SetInsertPoint(head);
  PHINode *piece = ir.CreatePHI(ir.getInt32Ty(), 2);
  piece->addIncoming(ir.getInt32(0), before);
  Value *start = ir.CreateMul(piece, ir.getInt32(side));
  ir.CreateCondBr(ir.CreateICmpSLT(start, inside), body, done);

  ir.SetInsertPoint(body);
  forEachBox(
      emitter, op,
      [&](ptx::SharedAddress box, ArrayRef<Value *> corner) {
        Registers coordinates(corner);
        coordinates[mapAxis] = ir.CreateAdd(coordinates[mapAxis], start);
        box.base = ir.CreateAdd(box.base, ir.CreateMul(piece, ir.getInt32(pitch)));
        loadBox(emitter, op, emitter.tensorMap(map), box, coordinates);
      },
      /*notAlong=*/axes.mask(axis));
  piece->addIncoming(ir.CreateAdd(piece, ir.getInt32(1)), ir.GetInsertBlock());
  ir.CreateBr(head);

  ir.SetInsertPoint(done);
  const uint32_t pieces = axes.length(axis) / side;
  ptx::forgoBytes(
      ir, mbarrierAt(emitter, op.getMbarriers(), op.getIndex()),
      ir.CreateMul(ir.CreateSub(ir.getInt32(pieces), piece), ir.getInt32(op.getBytes() / pieces)));
}

void emitTmaLoad(Emitter &emitter, TmaLoadOp op) {
  auto loadWhole = [&] {
    forEachBox(emitter, op, [&](ptx::SharedAddress box, ArrayRef<Value *> coordinates) {
      loadBox(emitter, op, mapOf(emitter, op), box, coordinates);
    });
  };
  mlir::DenseI32ArrayAttr edge = attribute::Edge.of(op);
  if (!edge)
    return loadWhole();
  IRBuilder<> &ir = emitter.ir;
  const unsigned axis = edge[0], map = edge[1], mapAxis = op.getAxes()[axis];
  Value *inside = distanceToEdge(emitter, op, mapAxis);
  Value *needsAll = ir.CreateICmpSGT(
      inside, ir.getInt64(axesOf(op.getTile()).length(axis) - tensorMapAt(op, map).box[mapAxis]));
  emitter.emitIf(needsAll, loadWhole);
  emitter.emitIf(ir.CreateNot(needsAll), [&] {
    loadPieces(emitter, op, axis, map, ir.CreateTrunc(inside, ir.getInt32Ty()));
  });
}

void emitTmaStore(Emitter &emitter, TmaStoreOp op) {
  std::optional<Reduction> reduction = op.getReduction();
  forEachBox(emitter, op, [&](ptx::SharedAddress box, ArrayRef<Value *> coordinates) {
    ptx::storeBox(emitter.ir, mapOf(emitter, op), coordinates, box,
                  reduction ? stringifyReduction(*reduction) : "");
  });
  ptx::commitStores(emitter.ir);
}

} // namespace despina::gpu
