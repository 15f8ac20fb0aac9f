// ChooseShuffles: move elements between lanes directly, where that beats shared memory.
//
// A layout conversion, gather or slice qualifies if every warp already holds all the elements that
// it needs. Shuffles cost more for each word than 16-byte accesses do, but need no addresses, no
// scratch and no waiting, so they win on small tiles and on those that barely move.
//
// Requires: layouts assigned.
// Ensures:  the ops that are to use shuffles have `gpu.shuffled`.
#include "gpu/Passes.h"
#include "gpu/ir/Origins.h"
#include "gpu/ir/SharedUse.h"
#include "gpu/ir/Slicing.h"
#include "gpu/layout/Shuffle.h"
#include "gpu/layout/Transfer.h"

using namespace mlir;

namespace despina::gpu {
namespace {

struct Comparison {
  unsigned shuffles, sharedMemory;
  bool crossesLanes;
};

std::optional<Comparison> compare(ConvertLayoutOp convert, const Target &target) {
  std::optional<Shuffle> shuffle = planShuffle(layoutOf(convert.getSource()), layoutOf(convert),
                                               tile::elementBytes(convert.getType()));
  if (!shuffle)
    return std::nullopt;
  return Comparison{shuffle->cost, exchangeFor(convert, target).cost,
                    !shuffle->staysWithinThreads()};
}

std::optional<Comparison> compare(Operation *gatherOrSlice) {
  std::optional<SmallVector<Pick>> picks = Origins(gatherOrSlice).picks();
  if (!picks)
    return std::nullopt;
  const Layout &source = layoutOf(gatherOrSlice->getOperand(0));
  unsigned bytes = tile::elementBytes(gatherOrSlice->getResult(0).getType());
  unsigned words = std::max(bytes / BankBytes, 1U);
  // Shared memory takes the source in vectors, and gives each element back from its own address.
  unsigned stores = planTransfer(source, LinearMap::identity(source.bits()), bytes, false).cost;
  Comparison comparison{0, stores + 2 * BarrierCost, false};
  for (const Pick &pick : *picks) {
    unsigned offered = pick.registers.size(), selects = offered ? offered - 1 : 0;
    comparison.shuffles +=
        (pick.crossesLanes ? offered * words * ShuffleCost : 0) + selects * (1 + words);
    comparison.sharedMemory += 2 + words;
    comparison.crossesLanes |= pick.crossesLanes;
  }
  return comparison;
}

} // namespace

void chooseShuffles(func::FuncOp kernel, Context &context) {
  if (!context.allows(fastpath::Shuffles))
    return;
  kernel.walk([&](Operation *op) {
    std::optional<Comparison> comparison;
    if (auto convert = dyn_cast<ConvertLayoutOp>(op))
      comparison = compare(convert, context.target);
    else if (auto slice = dyn_cast<tile::SliceOp>(op);
             slice ? !staysInRegisters(slice) : isa<tile::GatherOp>(op))
      comparison = compare(op);
    if (!comparison || comparison->shuffles > comparison->sharedMemory)
      return;
    attribute::Shuffled.set(op);
    context.remark(op, fastpath::Shuffles, "shuffled",
                   comparison->crossesLanes ? "moves elements within warps, by shuffles"
                                            : "moves no element out of its thread");
  });
}

} // namespace despina::gpu
