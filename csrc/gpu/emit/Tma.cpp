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
                       function_ref<void(ptx::SharedAddress, ArrayRef<Value *>)> copy) {
  IRBuilder<> &ir = emitter.ir;
  BufferType type = op.getTile().getType();
  Axes axes = axesOf(op.getTile());
  for (uint32_t corner : op.getCorners()) {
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

void emitTmaLoad(Emitter &emitter, TmaLoadOp op) {
  ptx::SharedAddress mbarrier = mbarrierAt(emitter, op.getMbarriers(), op.getIndex());
  Value *multicast = op.getMulticast() ? emitter.scalar(op.getMulticast()) : nullptr;
  forEachBox(emitter, op, [&](ptx::SharedAddress box, ArrayRef<Value *> coordinates) {
    // For sm_120, ptxas makes a call of a copy that might go to another block.
    ptx::loadBox(emitter.ir, box, mapOf(emitter, op), coordinates, mbarrier,
                 emitter.options.target.has(ScaledWarpProducts), multicast);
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
