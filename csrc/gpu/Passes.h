// The GPU passes, in the order that they run. Each source file opens with what its pass does.
#pragma once

#include "gpu/Context.h"

namespace despina::gpu {

using Pass = void(mlir::func::FuncOp kernel, Context &context);

Pass liftGridWaits;
Pass chooseScaledDots;
Pass scoutExits;
Pass legalizeCombiners;
Pass unrollLoops;
Pass broadcastRepeats;
Pass narrowFloats;
Pass chooseWarps;
Pass transposeDots;
Pass deferRowSums;
Pass chooseStages;
Pass splitDots;
Pass legalizeDots;
Pass padTiles;
Pass planProducer;
Pass planConsumerTma;
Pass planTmaStores;
Pass decideComparisons;
Pass predicateLoads;
Pass inlineSingleTrips;
Pass stageScalars;
Pass thinFences;
Pass orderPrograms;
Pass persistPrograms;
Pass chooseChannels;
Pass chooseDots;
Pass expandChannels;
Pass lowerDots;
Pass keepAccumulators;
Pass assignLayouts;
Pass prefetchLoads;
Pass prefetchRows;
Pass issueLoadsEarly;
Pass sinkToUses;
Pass skipZeroSteps;
Pass pinLoads;
Pass hoistProducts;
Pass insertFences;
Pass scheduleWaits;
Pass splitOffIssuer;
Pass awaitProducts;
Pass chooseShuffles;
Pass trimStages;
Pass stageWrites;
Pass allocateTensorMemory;
Pass allocateShared;
Pass insertBarriers;
Pass alternateWarpgroups;
Pass staggerEpilogues;
Pass electIssuers;
Pass awaitPredecessor;
Pass budgetRegisters;
Pass recordGuards;

// For kernels that were written by hand.
Pass checkProducts;
Pass mergePredicates;
Pass orderCopies;
Pass placeTensorMaps;
Pass checkLifetimes;
Pass syncClusters;
Pass isolateRoles;
Pass splitClusters;
Pass meetWithinRoles;
Pass fuseCopies;
Pass fenceProxies;
Pass electRuns;
Pass shareRegisters;

struct NamedPass {
  llvm::StringLiteral name;
  Pass *run;
};

/// Every pass that a GPU kernel may go through, those of the tile dialect too.
llvm::ArrayRef<NamedPass> allPasses();
/// Null if there is none.
Pass *passNamed(llvm::StringRef name);

} // namespace despina::gpu
