// StageWrites: give each `gpu.mapped_write` the shared memory that it goes through.
//
//   for tile:                        ring = alloc
//     acc = matmul           ==>     for tile:
//     mapped_write acc                 acc = matmul; warp_store acc, ring
//                                    warp_store_wait ring
//
// A warp is free as soon as its last box is in the ring. So it gets as many stages as it has boxes,
// or as fit without costing the SM a program. It needs only one, which is what a conversion takes.
//
// Requires: waits scheduled; stages trimmed.
#include "gpu/Passes.h"
#include "gpu/analysis/SharedAreas.h"
#include "gpu/ir/Partition.h"
#include "gpu/layout/Fragments.h"
#include "gpu/rewrite/Rewriting.h"
#include "tile/analysis/Effects.h"

using namespace mlir;

namespace despina::gpu {
namespace {

/// A ring, which writes share if their boxes are alike.
struct Staging {
  AllocOp ring;
  /// The fewest boxes that a warp has in any of them. It divides the others' numbers.
  unsigned boxes;
};

/// In the user's own loop, an access may follow the store of the iteration before.
void awaitEarlierIteration(WarpStoreOp store) {
  auto loop = store->getParentOfType<scf::ForOp>();
  if (!loop || attribute::Programs.of(loop) || store.getAdds())
    return;
  Operation &first = *llvm::find_if(loop.getOps(), [&](Operation &op) {
    return op.isAncestor(store) || !tile::effectsOf(&op).reads.empty();
  });
  OpBuilder builder(&first);
  WarpStoreWaitOp::create(builder, store.getLoc(), store.getRing(), /*written=*/true);
  tile::BarrierOp::create(builder, store.getLoc());
}

class Stager {
public:
  Stager(func::FuncOp kernel, Context &context)
      : kernel(kernel), context(context), warps(context.options.numWarps) {}

  void stage(MappedWriteOp write) {
    const std::vector<uint32_t> &sides = tensorMapAt(write, write.getMap()).box;
    TypedValue<RankedTensorType> value = write.getValue();
    auto box = RankedTensorType::get({sides[1], sides[0]}, value.getType().getElementType());
    Staging &staging = stagingFor(write, bufferTypeFor(box, lastAxisFirst(2)).withStages(warps));
    staging.boxes = std::min<unsigned>(staging.boxes, value.getType().getNumElements() /
                                                          box.getNumElements() / warps);

    OpBuilder builder(write);
    if (!WarpStoreOp::suits(value, box))
      value = ConvertLayoutOp::create(
          builder, write.getLoc(),
          withLayout(value.getType(), accumulatorByRows(axesOf(value), warps)), value);
    awaitEarlierIteration(WarpStoreOp::create(builder, write.getLoc(), value, staging.ring,
                                              write.getTarget(), write.getCoordinates(),
                                              write.getMap(), write.getAdds()));
    if (write.getAdds())
      context.remark(write, fastpath::BulkReductions, "bulk-reduction",
                     "added by TMA, while the warps go on");
    else
      context.remark(write, fastpath::TmaStores, "tma-store",
                     "stored by TMA, while the warps go on");
    write.erase();
  }

  void deepen() {
    const unsigned programs = programsThatFit();
    for (auto [ring, boxes] : stagings) {
      auto resize = [&](unsigned stages) {
        ring.getResult().setType(ring.getType().withStages(stages * warps));
      };
      unsigned stages = programs ? boxes : 1;
      for (resize(stages); stages > 1 && programsThatFit() < programs; resize(stages))
        stages /= 2;
    }
  }

private:
  /// A ring is made as late as it can be. Outside a loop it may then lie over the producer's.
  Staging &stagingFor(Operation *write, BufferType type) {
    Operation *scope = write;
    while (auto loop = scope->getParentOfType<scf::ForOp>())
      scope = loop;
    for (Staging &staging : stagings)
      if (staging.ring.getType() == type && staging.ring->getBlock()->findAncestorOpInBlock(*write))
        return staging;
    OpBuilder builder(scope);
    auto ring = AllocOp::create(builder, write->getLoc(), type, /*scheduled=*/true);
    builder.setInsertionPoint(scope->getBlock()->getTerminator());
    WarpStoreWaitOp::create(builder, write->getLoc(), ring, /*written=*/false);
    return stagings.emplace_back(Staging{ring, ~0U});
  }

  unsigned programsThatFit() {
    SmallVector<SharedArea> areas = findSharedAreas(kernel, context.target, warps);
    return context.target.chip().sharedBytes /
           (placeSharedAreas(areas) + Chip::ReservedSharedBytes);
  }

  func::FuncOp kernel;
  Context &context;
  unsigned warps;
  SmallVector<Staging> stagings;
};

} // namespace

void stageWrites(func::FuncOp kernel, Context &context) {
  SmallVector<MappedWriteOp> writes;
  kernel.walk([&](MappedWriteOp write) { writes.push_back(write); });
  if (writes.empty())
    return;
  Stager stager(kernel, context);
  for (MappedWriteOp write : writes)
    stager.stage(write);
  stager.deepen();
}

} // namespace despina::gpu
