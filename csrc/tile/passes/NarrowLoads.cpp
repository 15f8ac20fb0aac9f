// NarrowLoads: load only the slices of a tile that are used.
//
//   x = load(p : 64x576)                       a = load(p[:, :512])
//   dot(q, x[:, :512]); dot(r, x[:, 512:])     b = load(p[:, 512:]); dot(q, a); dot(r, b)
//
// One slice is always worth it. Several are if each is the operand of a dot, which can then read
// it from a stage of its own. Otherwise one wide load is better than many narrow ones.
//
// Requires: simplified IR, with induction scalarized; `simplify` afterwards.
#include "tile/analysis/Values.h"
#include "tile/passes/IndexTiles.h"
#include "tile/passes/Passes.h"

using namespace mlir;

namespace despina::tile {

static bool onlyFeedsDots(Operation *op) {
  return llvm::all_of(op->getUses(), [](OpOperand &use) {
    return isa<PermuteOp>(use.getOwner())
               ? onlyFeedsDots(use.getOwner())
               : isa<DotOp>(use.getOwner()) && use.getOperandNumber() < 2;
  });
}

static bool isWorthNarrowing(Operation *access) {
  return llvm::all_of(access->getUsers(), [&](Operation *user) {
    auto slice = dyn_cast<SliceOp>(user);
    return slice && llvm::all_of(slice.getSteps(), [](int64_t step) { return step == 1; }) &&
           (access->hasOneUse() || onlyFeedsDots(slice));
  });
}

static bool canNarrow(LoadOp load) {
  return !load.getIsVolatile() && llvm::all_of(load->getOperands(), isIndexTile);
}

static bool canNarrow(ReadOp) { return true; }

static void narrow(LoadOp load, SliceOp slice) {
  ImplicitLocOpBuilder builder(slice.getLoc(), load);
  for (OpOperand &operand : load->getOpOperands()) {
    Type type = withElement(slice.getType(), getElementTypeOrSelf(operand.get()));
    operand.set(SliceOp::create(builder, type, operand.get(), slice.getStarts(), slice.getSteps()));
  }
}

static void narrow(ReadOp read, SliceOp slice) {
  ImplicitLocOpBuilder builder(slice.getLoc(), read);
  for (auto [offset, start] : llvm::zip_equal(read.getOffsetsMutable(), slice.getStarts()))
    offset.set(arith::AddIOp::create(builder, offset.get(), integerConstant(builder, start, 32)));
  if (slice.getStarts().back() * elementBytes(read.getType()) % 16 != 0)
    read.setAligned(false);
}

void narrowLoads(func::FuncOp kernel) {
  SmallVector<Operation *> accesses;
  kernel.walk([&](Operation *op) {
    if (isa<LoadOp, ReadOp>(op) && isWorthNarrowing(op))
      accesses.push_back(op);
  });
  for (Operation *op : accesses)
    TypeSwitch<Operation *>(op).Case<LoadOp, ReadOp>([](auto access) {
      if (!canNarrow(access))
        return;
      for (Operation *slice : llvm::to_vector(access->getUsers())) {
        auto copy = cast<decltype(access)>(OpBuilder(access).clone(*access));
        narrow(copy, cast<SliceOp>(slice));
        copy->getResult(0).setType(slice->getResult(0).getType());
        replace(slice, copy->getResults());
      }
    });
}

} // namespace despina::tile
