// The GPU passes, in the order that they run. Each source file opens with what its pass does.
#pragma once

#include "gpu/Context.h"

namespace despina::gpu {

using Pass = void(mlir::func::FuncOp kernel, Context &context);

Pass scoutExits;
Pass legalizeCombiners;
Pass unrollLoops;
Pass broadcastRepeats;
Pass narrowFloats;
Pass chooseWarps;
Pass transposeDots;
Pass chooseStages;
Pass splitDots;
Pass legalizeDots;
Pass padTiles;
/// Returns whether it succeeded. If not, the kernel and the guards are in no state to go on with.
bool planProducer(mlir::func::FuncOp kernel, Context &context);
Pass decideComparisons;
Pass predicateLoads;
Pass inlineSingleTrips;
Pass persistPrograms;
Pass specializeWarps;
Pass pipelineLoops;
Pass lowerDots;
Pass assignLayouts;
Pass prefetchLoads;
Pass prefetchRows;
Pass issueLoadsEarly;
Pass sinkToUses;
Pass pinLoads;
Pass hoistProducts;
Pass insertFences;
Pass scheduleWaits;
Pass chooseShuffles;
Pass trimStages;
Pass allocateShared;
Pass insertBarriers;
Pass alternateWarpgroups;
Pass budgetRegisters;

struct NamedPass {
  llvm::StringLiteral name;
  Pass *run;
};

/// Every pass that a GPU kernel may go through, those of the tile dialect too.
llvm::ArrayRef<NamedPass> allPasses();
/// Null if there is none.
Pass *passNamed(llvm::StringRef name);

/// Checks what `assignLayouts` promises to emission. Throws CompilerBug.
void verifyLayouts(mlir::func::FuncOp kernel, unsigned numWarps);

} // namespace despina::gpu
