// HoistProducts: start a product that depends on nothing computed together with the one before it.
//
//   s = wgmma(q, k)                s = wgmma(q, k)
//   p = exp2(s)           ==>      d = wgmma(dout, v)
//   d = wgmma(dout, v)             p = exp2(s)
//
// The tensor cores then work on the second while the first's result is processed. It costs the
// second accumulator's registers for that time, so it stops where they would run out.
//
// Requires: layouts assigned; waits not yet scheduled.
#include "gpu/Passes.h"
#include "gpu/layout/Padding.h"

using namespace mlir;

namespace despina::gpu {

/// An estimate: a consumer's 240, less 40 for addresses and temporaries. On an H100, the dq kernel
/// of attention_bwd_causal takes 1.12 times as long without this pass.
static constexpr unsigned ProductRegisters = 200;

/// Collects what must move for `op` to come after `anchor`, operands first. Fails if any of that
/// is more than a constant or a way to name a stage.
static bool collectMovable(Operation *op, Operation *anchor, SetVector<Operation *> &moving) {
  for (Value operand : op->getOperands()) {
    Operation *source = operand.getDefiningOp();
    if (!source || source->getBlock() != anchor->getBlock() || source->isBeforeInBlock(anchor))
      continue;
    bool isCheap = isa<arith::ConstantOp, IndexOp, ViewOp, MbarrierWaitOp>(source);
    if (!isCheap || !collectMovable(source, anchor, moving))
      return false;
  }
  moving.insert(op);
  return true;
}

static void hoistIn(Block &body, Context &context) {
  SmallVector<WgmmaOp> products(body.getOps<WgmmaOp>());
  unsigned registers = 0;
  for (WgmmaOp product : products)
    for (Value tile : {product.getA(), Value(product)})
      if (isTile(tile))
        registers +=
            registersInUse(layoutOf(tile), axesOf(tile)) * tile::elementBytes(tile.getType()) / 4;
  if (products.size() < 2 || registers > ProductRegisters)
    return;

  auto readsSettledTiles = [&](WgmmaOp product) {
    return llvm::all_of(product->getOperands().take_front(2), [&](Value operand) {
      AllocOp ring = allocationOf(operand);
      return ring && (ring.getScheduled() || ring->getBlock() != &body);
    });
  };
  Operation *anchor = nullptr;
  for (Operation *next : llvm::to_vector(llvm::make_pointer_range(body))) {
    // The producer cannot reach a later tile until an inner loop has given back its stages.
    if (isa<RegionBranchOpInterface>(next))
      anchor = nullptr;
    auto product = dyn_cast<WgmmaOp>(next);
    if (!product)
      continue;
    if (!anchor) {
      anchor = product;
      continue;
    }
    SetVector<Operation *> moving;
    if (!product.getAcc().getDefiningOp<arith::ConstantOp>() || !readsSettledTiles(product) ||
        !collectMovable(product, anchor, moving))
      continue;
    for (Operation *op : moving)
      op->moveAfter(std::exchange(anchor, op));
    context.remark(product, fastpath::Hoist, "hoisted", "started together with the dot before it");
  }
}

void hoistProducts(func::FuncOp kernel, Context &context) {
  if (context.allows(fastpath::Hoist) && context.allows(fastpath::AsyncWgmma))
    kernel.walk([&](scf::ForOp loop) { hoistIn(*loop.getBody(), context); });
}

} // namespace despina::gpu
