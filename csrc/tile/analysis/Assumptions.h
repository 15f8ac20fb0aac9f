// Facts that hold once the launcher has checked that some values are not negative.
#pragma once

#include "tile/analysis/FactAnalysis.h"

namespace despina::tile {

class GuardBuilder;

/// What a pass makes of the facts, as numbers that can be compared.
using Findings = llvm::SmallVector<int64_t>;

/// The findings under the best facts that `guards` can make true. Only the assumptions that change
/// them become guards, since a guard that fails costs the whole fast variant. The first call
/// of `find` is the one with the best facts. `isLikely` may rule out more assumptions.
Findings findWithGuards(mlir::func::FuncOp kernel, GuardBuilder &guards,
                        llvm::function_ref<Findings(const FactAnalysis &)> find,
                        FactAnalysis::MayAssume isLikely = nullptr);

} // namespace despina::tile
