// FuseCopies: make each `cp.async` that the author asked for.
//
//   shared_store(load(p, mask), buffer) {copied}  ==>  async_copy(p, buffer, mask)
//
// Until here it is a load, so that every analysis of addresses sees it. One that cannot move 4
// bytes at a time stays a load and a store, which are over before any wait for them.
//
// Requires: layouts assigned; accesses annotated.
#include "gpu/Passes.h"
#include "gpu/ir/SharedUse.h"
#include "gpu/rewrite/Rewriting.h"
#include "tile/analysis/Accesses.h"

using namespace mlir;

namespace despina::gpu {

static constexpr Reason NarrowCopy{
    "narrow-copy", "no thread has 4 bytes that are adjacent and aligned in both memories",
    "give each thread more elements along the axis that is contiguous in the tensor and the "
    "buffer"};

static bool fuse(tile::LoadOp load, SharedStoreOp store) {
  OpBuilder builder(store);
  Location loc = store.getLoc();
  auto copy = AsyncCopyOp::create(builder, loc, load.getPointers(), store.getDestination(),
                                  constantFlag(builder, loc, true), load.getMask());
  tile::AccessShape shape = tile::accessShapeOf(load, axesOf(load).rank());
  const int32_t axis = shape.order.front();
  for (int64_t &length = shape.vector[axis]; length > 0; length /= 2) {
    shape.piece[axis] = std::min(shape.piece[axis], length);
    tile::setAccessShape(copy, shape);
    if (copiesWholeVectors(copy)) {
      store.erase();
      load.erase();
      return true;
    }
  }
  copy.erase();
  return false;
}

void fuseCopies(func::FuncOp kernel, Context &context) {
  kernel.walk([&](SharedStoreOp store) {
    auto load = store.getValue().getDefiningOp<tile::LoadOp>();
    if (!attribute::Copied.of(store))
      return;
    attribute::Copied.remove(store);
    if (load && load->hasOneUse() && !load.getIsVolatile() && !fuse(load, store))
      context.decline(store, fastpath::Pipeline, "copied through registers", NarrowCopy);
  });
}

} // namespace despina::gpu
