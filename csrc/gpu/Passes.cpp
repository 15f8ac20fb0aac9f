// The table of passes, which the compiler and despina-opt share.
#include "gpu/Passes.h"

#include "gpu/verify/Levels.h"
#include "tile/analysis/Accesses.h"
#include "tile/passes/AssumeSmallExtents.h"
#include "tile/passes/Passes.h"

using namespace mlir;

namespace despina::gpu {

template <void (*pass)(func::FuncOp)>
static void withoutContext(func::FuncOp kernel, Context &) {
  pass(kernel);
}

static void annotateAccesses(func::FuncOp kernel, Context &context) {
  tile::annotateAccesses(kernel, context.guards, context.allows(fastpath::PartialVectors));
  kernel.walk([&](Operation *op) {
    if (tile::AccessShape shape = tile::accessShapeOf(op, 0); shape.piece != shape.vector)
      context.remark(op, fastpath::PartialVectors, "partial-vectors",
                     "uses whole vectors up to its mask's end");
  });
}

static void fuseAccumulators(func::FuncOp kernel, Context &context) {
  context.target.hasTensorMemory() ? tile::fuseFloat8AccumulatorsToo(kernel)
                                   : tile::fuseAccumulators(kernel);
}

static void assumeSmallExtents(func::FuncOp kernel, Context &context) {
  tile::assumeSmallExtents(kernel, context.guards);
}

static void markExactOffsets(func::FuncOp kernel, Context &context) {
  tile::markExactOffsets(kernel, context.guards);
}

/// On its own it raises every access. `planProducer` raises only those that it wants.
static void raiseAccesses(func::FuncOp kernel, Context &context) {
  tile::raiseAccesses(
      kernel, context.guards, context.allows(fastpath::Windows), [](Operation *) { return true; },
      [&](Operation *op, const Reason &why) {
        context.decline(op, fastpath::Raise, "not raised", why);
      });
}

static constexpr NamedPass Table[] = {
    {"choose-scaled-dots", chooseScaledDots},
    {"attach-hints", withoutContext<tile::attachHints>},
    {"lift-grid-waits", liftGridWaits},
    {"scout-exits", scoutExits},
    {"simplify", withoutContext<tile::simplify>},
    {"legalize-combiners", legalizeCombiners},
    {"scalarize-induction", withoutContext<tile::scalarizeInduction>},
    {"narrow-loads", withoutContext<tile::narrowLoads>},
    {"fuse-accumulators", fuseAccumulators},
    {"unroll-loops", unrollLoops},
    {"broadcast-repeats", broadcastRepeats},
    {"narrow-floats", narrowFloats},
    {"choose-warps", chooseWarps},
    {"transpose-dots", transposeDots},
    {"defer-row-sums", deferRowSums},
    {"choose-stages", chooseStages},
    {"verify-tile", withoutContext<verifyTile>},
    {"split-dots", splitDots},
    {"assume-small-extents", assumeSmallExtents},
    {"legalize-dots", legalizeDots},
    {"pad-tiles", padTiles},
    {"raise-accesses", raiseAccesses},
    {"plan-producer", planProducer},
    {"plan-consumer-tma", planConsumerTma},
    {"plan-tma-stores", planTmaStores},
    {"expand-boxes", withoutContext<tile::expandBoxes>},
    {"decide-comparisons", decideComparisons},
    {"predicate-loads", predicateLoads},
    {"inline-single-trips", inlineSingleTrips},
    {"stage-scalars", stageScalars},
    {"annotate-accesses", annotateAccesses},
    {"mark-exact-offsets", markExactOffsets},
    {"thin-fences", thinFences},
    {"order-programs", orderPrograms},
    {"persist-programs", persistPrograms},
    {"choose-channels", chooseChannels},
    {"choose-dots", chooseDots},
    {"verify-staged", withoutContext<verifyStaged>},
    {"expand-channels", expandChannels},
    {"lower-dots", lowerDots},
    {"keep-accumulators", keepAccumulators},
    {"assign-layouts", assignLayouts},
    {"prefetch-loads", prefetchLoads},
    {"prefetch-rows", prefetchRows},
    {"issue-loads-early", issueLoadsEarly},
    {"sink-to-uses", sinkToUses},
    {"skip-zero-steps", skipZeroSteps},
    {"pin-loads", pinLoads},
    {"hoist-products", hoistProducts},
    {"insert-fences", insertFences},
    {"schedule-waits", scheduleWaits},
    {"split-off-issuer", splitOffIssuer},
    {"await-products", awaitProducts},
    {"choose-shuffles", chooseShuffles},
    {"trim-stages", trimStages},
    {"stage-writes", stageWrites},
    {"allocate-tensor-memory", allocateTensorMemory},
    {"allocate-shared", allocateShared},
    {"insert-barriers", insertBarriers},
    {"alternate-warpgroups", alternateWarpgroups},
    {"stagger-epilogues", staggerEpilogues},
    {"elect-issuers", electIssuers},
    {"await-predecessor", awaitPredecessor},
    {"budget-registers", budgetRegisters},
    {"record-guards", recordGuards},
    {"check-products", checkProducts},
    {"merge-predicates", mergePredicates},
    {"order-copies", orderCopies},
    {"place-tensor-maps", placeTensorMaps},
    {"check-lifetimes", checkLifetimes},
    {"sync-clusters", syncClusters},
    {"isolate-roles", isolateRoles},
    {"split-clusters", splitClusters},
    {"meet-within-roles", meetWithinRoles},
    {"fuse-copies", fuseCopies},
    {"fence-proxies", fenceProxies},
    {"elect-runs", electRuns},
    {"share-registers", shareRegisters},
    {"verify-explicit", withoutContext<verifyExplicit>},
};

ArrayRef<NamedPass> allPasses() { return Table; }

Pass *passNamed(StringRef name) {
  const NamedPass *found = std::ranges::find(Table, name, &NamedPass::name);
  return found == std::end(Table) ? nullptr : found->run;
}

} // namespace despina::gpu
