#include "tile/analysis/Combiners.h"

#include "tile/BuilderState.h"

using namespace mlir;

namespace despina::tile {

const char *collectiveWorkIn(Builder::Block block) {
  auto isShared = [](Type type) { return llvm::product_of(shapeOf(type)) > 1; };
  const char *found = nullptr;
  unwrap(block)->walk([&](Operation *op) {
    if (llvm::any_of(op->getOperandTypes(), isShared))
      found = "a tile";
    else if (isa<BarrierOp>(op))
      found = "a barrier";
    else if (isa<AtomicOp, CompareExchangeOp>(op))
      found = "an atomic";
  });
  return found;
}

} // namespace despina::tile
