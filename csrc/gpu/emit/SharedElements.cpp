#include "gpu/emit/SharedElements.h"

#include "gpu/emit/Accesses.h"
#include "gpu/emit/Padding.h"
#include "gpu/emit/SharedTile.h"
#include "gpu/emit/ptx/Cluster.h"

using namespace llvm;

namespace despina::gpu {

void emitSharedGather(Emitter &emitter, SharedGatherOp op) {
  SharedTile source(emitter, op.getSource());
  Registers values;
  for (Value *number : emitter.get(op.getElements())) {
    ptx::Words words =
        ptx::loadShared(emitter.ir, {source.addressOf(number)}, tile::elementBytes(op.getType()));
    values.push_back(emitter.unpack(words, emitter.typeOf(op.getType()), 1).front());
  }
  emitter.set(op, values);
}

void emitSharedScatter(Emitter &emitter, SharedScatterOp op) {
  SharedTile destination(emitter, op.getDestination());
  Type *type = emitter.typeOf(op.getValue().getType());
  Value *isOwner = emitter.isOwner(op.getValue());
  Registers old;
  for (auto [index, number, value, mask] : enumerate(
           emitter.get(op.getElements()), emitter.get(op.getValue()), emitter.get(op.getMask()))) {
    Value *enabled =
        emitter.both(emitter.both(isOwner, mask), holdsReal(emitter, op.getValue(), index));
    ptx::Access access{destination.addressOf(number), 0,
                       tile::elementBytes(op.getValue().getType()), enabled};
    if (!op.getKind()) {
      ptx::store(emitter.ir, access, toWords(emitter, value));
      continue;
    }
    ptx::Words words =
        ptx::atomic(emitter.ir, access,
                    tile::symbolizeAtomicKind(*op.getKind()).value_or(tile::AtomicKind::Add), type,
                    toWords(emitter, value), toWords(emitter, Constant::getNullValue(type)),
                    {tile::Ordering::Relaxed, tile::Scope::CTA});
    old.push_back(fromWords(emitter, words, type, 1).front());
  }
  if (op.getResult())
    emitter.set(op.getResult(), old);
}

static LinearMap mapOf(ArrayRef<int32_t> images) {
  return LinearMap(SmallVector<uint32_t>(images.begin(), images.end()));
}

void emitClusterLoad(Emitter &emitter, ClusterLoadOp op) {
  IRBuilder<> &ir = emitter.ir;
  const Layout &layout = layoutOf(op);
  const LinearMap places = mapOf(op.getPlaces());
  SharedTile source(emitter, op.getSource());
  Value *first = ir.CreateXor(emitter.apply(layout.threads().then(places), emitter.thread()),
                              emitter.apply(mapOf(op.getShifts()), ptx::blockRank(ir)));
  Registers values;
  for (unsigned index = 0; index < layout.numRegisters(); ++index) {
    Value *place = ir.CreateXor(first, places(layout.registers()(index)));
    Value *block = ir.CreateLShr(place, axesOf(op.getSource()).bits());
    ptx::Words words = ptx::loadFromBlock(ir, ptx::inBlock(ir, {source.addressOf(place)}, block),
                                          tile::elementBytes(op.getType()));
    values.push_back(emitter.unpack(words, emitter.typeOf(op.getType()), 1).front());
  }
  emitter.set(op, values);
}

} // namespace despina::gpu
