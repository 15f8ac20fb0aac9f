#include "gpu/emit/Accesses.h"

#include "gpu/emit/Displacement.h"
#include "gpu/emit/ScratchArrays.h"
#include "gpu/emit/TileOps.h"
#include "gpu/ir/Scratch.h"
#include "gpu/layout/Vectors.h"
#include "tile/analysis/Accesses.h"

using namespace llvm;

namespace despina::gpu {

SmallVector<RegisterGroup> vectorsOf(mlir::Operation *access, mlir::Value values,
                                     unsigned maxBytes) {
  if (!isTile(values))
    return {RegisterGroup{0}};
  const Layout &layout = layoutOf(values);
  Axes axes = axesOf(values);
  unsigned bytes = tile::elementBytes(values.getType());
  VectorShape vector =
      longestVector(layout, axes, tile::accessShapeOf(access, axes.rank()).vector, bytes);
  vector.length = std::clamp(maxBytes / bytes, 1U, vector.length);
  return groupRegisters(layout, axes, vector);
}

ptx::Access accessAt(Value *address, unsigned bytes, Value *enabled) {
  Displacement place = Displacement::of(address);
  if (!place.base || !isInt<32>(place.delta))
    return {address, 0, bytes, enabled};
  return {place.base, place.delta, bytes, enabled};
}

static bool isWide(Type *type) { return type->isPointerTy() || type->getScalarSizeInBits() == 64; }

ptx::Words toWords(Emitter &emitter, ArrayRef<Value *> values) {
  if (!isWide(values.front()->getType()))
    return emitter.pack(values);
  return map_to_vector<8>(values, [&](Value *value) {
    return emitter.ir.CreateBitOrPointerCast(value, emitter.ir.getInt64Ty());
  });
}

Registers fromWords(Emitter &emitter, const ptx::Words &words, Type *type, unsigned count) {
  if (!isWide(type))
    return emitter.unpack(words, type, count);
  return map_to_vector<8>(
      words, [&](Value *word) { return emitter.ir.CreateBitOrPointerCast(word, type); });
}

void shareResult(Emitter &emitter, mlir::Operation *op, Registers seen) {
  mlir::Value result = op->getResult(0);
  if (result.use_empty())
    return;
  uint32_t copies = isTile(result) ? layoutOf(result).lanes().ignoredMask() : WarpSize - 1;
  bool acrossWarps = scratchSlots(op, emitter.options.numWarps);
  if (copies && !acrossWarps) {
    Value *owner = emitter.ir.CreateAnd(emitter.lane(), ~copies);
    for (Value *&value : seen)
      value = emitter.shuffle(value, owner);
  }
  emitter.set(result, std::move(seen));
  if (!acrossWarps)
    return;
  ScratchArrays scratch(emitter, op);
  Slots slots = isTile(result) ? Slots::of(layoutOf(result)) : Slots{};
  scratch.store(getTuples(emitter, result), slots, emitter.isOwner(result));
  emitter.barrier();
  setTuples(emitter, result, scratch.load(slots));
}

void emit(Emitter &emitter, tile::LoadOp op) {
  // Memory that changes must still look the same to all that hold a copy: a spin loop's threads
  // would otherwise part ways.
  Value *reads = op.getIsVolatile() ? emitter.isOwner(op.getResult()) : nullptr;
  Type *type = emitter.typeOf(op.getType());
  const Registers &pointers = emitter.get(op.getPointers());
  Registers result = op.getOther() ? emitter.get(op.getOther())
                                   : Registers(pointers.size(), Constant::getNullValue(type));
  for (const RegisterGroup &group : vectorsOf(op, op)) {
    Value *mask = op.getMask() ? emitter.get(op.getMask())[group[0]] : nullptr;
    ptx::Access access =
        accessAt(pointers[group[0]], group.size() * tile::elementBytes(op.getType()),
                 emitter.both(reads, mask));
    ptx::Words words = ptx::load(emitter.ir, access, toWords(emitter, pick(result, group)),
                                 {op.getCache(), op.getEviction(), op.getIsVolatile()});
    place(result, group, fromWords(emitter, words, type, group.size()));
  }
  if (op->hasAttr(PinnedAttr))
    ptx::schedulingFence(emitter.ir);
  if (op.getIsVolatile())
    return shareResult(emitter, op, std::move(result));
  emitter.set(op, std::move(result));
}

void emit(Emitter &emitter, tile::StoreOp op) {
  mlir::Value value = op.getValue();
  Value *isOwner = emitter.isOwner(value);
  for (const RegisterGroup &group : vectorsOf(op, value)) {
    Value *mask = op.getMask() ? emitter.get(op.getMask())[group[0]] : nullptr;
    ptx::Access access =
        accessAt(emitter.get(op.getPointers())[group[0]],
                 group.size() * tile::elementBytes(value.getType()), emitter.both(isOwner, mask));
    ptx::store(emitter.ir, access, toWords(emitter, pick(emitter.get(value), group)),
               {op.getCache(), op.getEviction()});
  }
}

} // namespace despina::gpu
