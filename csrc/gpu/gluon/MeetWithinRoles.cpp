// MeetWithinRoles: let one role meet the same role of the other blocks.
//
// A cluster barrier waits for every warp of the cluster, and within a fork the other roles are
// busy. So each role that needs one gets an mbarrier, on which it arrives in every block:
//
//   cluster_barrier   ==>   signal all; wait 0; signal all; wait 1
//
// Two phases leave the parity as it was, so no count of meetings has to be carried.
//
// Requires: clusters split; shared memory not yet allocated.
#include "gpu/Passes.h"
#include "gpu/gluon/Attributes.h"
#include "gpu/ir/Forks.h"
#include "tile/analysis/Values.h"

using namespace mlir;

namespace despina::gpu {

using Meetings = SmallVector<ClusterBarrierOp>;

/// Those of each role that has any.
static SmallVector<Meetings> meetingsOfRoles(func::FuncOp kernel) {
  SmallVector<Meetings> roles;
  auto note = [&](ClusterBarrierOp barrier) { roles.back().push_back(barrier); };
  for (ForkOp fork : forksOf(kernel)) {
    for (Region &worker : fork.getWorkers()) {
      roles.emplace_back();
      worker.walk(note);
    }
    roles.emplace_back();
    for (Operation *op = fork->getNextNode(); op != rejoinOf(fork); op = op->getNextNode())
      op->walk(note);
  }
  llvm::erase_if(roles, [](const Meetings &role) { return role.empty(); });
  return roles;
}

static void meetOn(Value mbarrier, ClusterBarrierOp barrier, unsigned blocks) {
  ImplicitLocOpBuilder builder(barrier.getLoc(), barrier);
  auto integer = [&](unsigned value) { return tile::integerConstant(builder, value, 32); };
  for (unsigned parity : {0, 1}) {
    tile::BarrierOp::create(builder);
    for (unsigned block : llvm::seq(blocks)) {
      auto signal =
          MbarrierSignalOp::create(builder, mbarrier, integer(0), integer(block), 1, nullptr);
      if (parity == 0 && block == 0)
        attribute::OrdersCluster.set(signal);
    }
    auto wait = MbarrierWaitOp::create(builder, TypeRange(), mbarrier, integer(0), integer(parity),
                                       ValueRange());
    if (parity == 1)
      attribute::OrdersCluster.set(wait);
  }
  barrier.erase();
}

void meetWithinRoles(func::FuncOp kernel, Context &) {
  const SmallVector<Meetings> roles = meetingsOfRoles(kernel);
  if (roles.empty())
    return;
  const unsigned blocks = clusterBlocksOf(kernel);
  auto builder = ImplicitLocOpBuilder::atBlockBegin(kernel.getLoc(), &kernel.front());
  auto type =
      BufferType::get(kernel.getContext(), 1, MbarrierType::get(kernel.getContext()), LinearMap());
  SmallVector<Value> mbarriers;
  while (mbarriers.size() < roles.size()) {
    mbarriers.push_back(AllocOp::create(builder, type, false));
    MbarrierInitOp::create(builder, mbarriers.back(), blocks);
  }
  ClusterBarrierOp::create(builder);
  for (auto [role, mbarrier] : llvm::zip(roles, mbarriers))
    for (ClusterBarrierOp barrier : role)
      meetOn(mbarrier, barrier, blocks);
}

} // namespace despina::gpu
