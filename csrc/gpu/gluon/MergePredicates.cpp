// MergePredicates: put neighbouring ops that have one predicate under one branch.
//
//   if p: expect(full)                 i = stage
//   i = stage                   ==>    if p: expect(full); tma_load(a[i])
//   if p: tma_load(a[i])
//
// They then share one barrier and one election.
#include "gpu/Passes.h"

using namespace mlir;

namespace despina::gpu {

static bool isPredicate(scf::IfOp branch) { return branch && branch.getElseRegion().empty(); }

void mergePredicates(func::FuncOp kernel, Context &) {
  kernel.walk([](scf::IfOp later) {
    Operation *previous = later->getPrevNode();
    while (previous && isMemoryEffectFree(previous))
      previous = previous->getPrevNode();
    auto earlier = dyn_cast_if_present<scf::IfOp>(previous);
    if (!isPredicate(later) || !isPredicate(earlier) ||
        earlier.getCondition() != later.getCondition())
      return;
    auto &merged = later.thenBlock()->getOperations();
    merged.splice(merged.begin(), earlier.thenBlock()->getOperations(),
                  earlier.thenBlock()->begin(), earlier.thenYield()->getIterator());
    earlier.erase();
  });
}

} // namespace despina::gpu
