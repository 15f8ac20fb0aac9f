// tile.histogram, by atomic additions to counters in shared memory.
#include "gpu/emit/Accesses.h"
#include "gpu/emit/Padding.h"
#include "gpu/emit/ScratchArrays.h"
#include "gpu/emit/TileOps.h"

using namespace llvm;

namespace despina::gpu {

void emit(Emitter &emitter, tile::HistogramOp op) {
  IRBuilder<> &ir = emitter.ir;
  ScratchArrays scratch(emitter, op);
  Slots counters = Slots::of(layoutOf(op));
  scratch.store(Tuples(counters.registers.size(), {ir.getInt32(0)}), counters,
                emitter.isOwner(op.getResult()));
  emitter.barrier();

  Value *isOwner = emitter.isOwner(op.getSource());
  for (auto [index, value] : enumerate(emitter.get(op.getSource()))) {
    Value *counts = ir.CreateICmpULT(value, ir.getInt32(op.getType().getDimSize(0)));
    counts = emitter.both(counts, op.getMask() ? emitter.get(op.getMask())[index] : nullptr);
    counts = emitter.both(counts, holdsReal(emitter, op.getSource(), index));
    ptx::atomic(ir, accessAt(scratch.addressOf(value), 4, emitter.both(counts, isOwner)),
                tile::AtomicKind::Add, ir.getInt32Ty(), {ir.getInt32(1)}, {},
                {tile::Ordering::Relaxed, tile::Scope::CTA});
  }
  emitter.barrier();
  setTuples(emitter, op.getResult(), scratch.load(counters));
}

} // namespace despina::gpu
