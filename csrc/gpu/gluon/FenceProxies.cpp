// FenceProxies: order what a role's threads did to some bytes before TMA and `wgmma` use them.
//
// Only the compiler knows which buffers and scratch areas share bytes, so it always fences what TMA
// overwrites, and the mbarriers that TMA counts on. It also fences what TMA and `wgmma` are to
// read, if the author has not. A fence that a loop or a fork needs on entry goes before it.
//
// Requires: shared memory allocated; barriers not yet inserted.
#include "gpu/Passes.h"
#include "gpu/gluon/Attributes.h"
#include "gpu/gluon/SharedAccesses.h"

using namespace mlir;

namespace despina::gpu {

static SharedAccessList touchedByThreads(Operation *op, const Target &target) {
  if (AreaAttr area = attribute::Area.of(op); area && !isa<AllocOp>(op))
    return {{area.getOffset(), area.getOffset() + area.getBytes(), true}};
  // A copy writes until it has been waited for.
  if (isa<AsyncWaitOp>(op))
    return sharedEffectsOf(op, target).recorded;
  if (!isa<SharedLoadOp, SharedStoreOp, SharedGatherOp, SharedScatterOp, ClusterLoadOp, AsyncCopyOp,
           MbarrierInitOp>(op))
    return {};
  return sharedEffectsOf(op, target).checked;
}

static bool needsFence(Operation *op, const SharedAccessList &unfenced, const Target &target) {
  const bool fencesReads = !attribute::KeepsFaults.of(op->getParentOfType<func::FuncOp>());
  auto check = [&](Operation *user) {
    if (!isa<TmaLoadOp>(user) && !(fencesReads && isa<TmaStoreOp, WgmmaOp, TensorMmaOp>(user)))
      return WalkResult::advance();
    for (const SharedAccess &access : sharedEffectsOf(user, target).checked)
      for (const SharedAccess &old : unfenced)
        if (old.overlaps(access) && (old.writes || access.writes))
          return WalkResult::interrupt();
    return WalkResult::advance();
  };
  return !unfenced.empty() && op->walk(check).wasInterrupted();
}

static void merge(SharedAccessList &all, const SharedAccessList &more) {
  for (const SharedAccess &access : more)
    if (!llvm::is_contained(all, access))
      all.push_back(access);
}

static void visit(Region &region, SharedAccessList &unfenced, const Target &target) {
  for (Operation &op : region.getOps()) {
    if (isa<ProxyFenceOp>(op))
      unfenced.clear();
    if (needsFence(&op, unfenced, target)) {
      // Before the `expect` that goes with it, so that the two stay together.
      Operation *first = &op;
      for (Operation *each = op.getPrevNode();
           each && (isMemoryEffectFree(each) || isa<MbarrierSignalOp>(each));
           each = each->getPrevNode())
        first = isa<MbarrierSignalOp>(each) ? each : first;
      OpBuilder builder(first);
      ProxyFenceOp::create(builder, op.getLoc());
      unfenced.clear();
    }
    const SharedAccessList before = unfenced;
    merge(unfenced, touchedByThreads(&op, target));
    for (size_t known = ~size_t(0); std::exchange(known, unfenced.size()) != unfenced.size();) {
      for (Region &nested : op.getRegions()) {
        SharedAccessList inside = isa<LoopLikeOpInterface>(op) ? unfenced : before;
        visit(nested, inside, target);
        merge(unfenced, inside);
      }
      if (!isa<LoopLikeOpInterface>(op))
        break;
    }
  }
}

void fenceProxies(func::FuncOp kernel, Context &context) {
  SharedAccessList unfenced;
  visit(kernel.getBody(), unfenced, context.target);
}

} // namespace despina::gpu
