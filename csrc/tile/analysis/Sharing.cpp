#include "tile/analysis/Sharing.h"

#include "tile/analysis/Effects.h"
#include "tile/analysis/Values.h"
#include "tile/instrument/LineTable.h"

using namespace mlir;

namespace despina::tile {

/// Enough for an address that a kernel spells out twice.
constexpr unsigned MaxComparedDepth = 8;

static bool areSame(Value first, Value second, unsigned depth = 0) {
  if (first == second)
    return true;
  Operation *left = first.getDefiningOp(), *right = second.getDefiningOp();
  if (!left || !right || depth == MaxComparedDepth || left->getNumRegions() != 0 ||
      left->getNumResults() != 1 || !isMemoryEffectFree(left))
    return false;
  return OperationEquivalence::isEquivalentTo(
      left, right, [&](Value a, Value b) { return success(areSame(a, b, depth + 1)); }, nullptr,
      OperationEquivalence::IgnoreLocations);
}

static Operation *originOf(Value value) {
  Operation *op = value.getDefiningOp();
  while (isa_and_present<ConvertOp, arith::ExtSIOp, arith::ExtUIOp, arith::TruncIOp>(op))
    op = op->getOperand(0).getDefiningOp();
  return op;
}

bool accumulates(Operation *op) {
  auto store = dyn_cast<StoreOp>(op);
  Operation *sum = store ? originOf(store.getValue()) : nullptr;
  if (!isa_and_present<arith::AddIOp, arith::AddFOp, arith::SubIOp, arith::SubFOp>(sum))
    return false;
  return llvm::any_of(sum->getOperands(), [&](Value term) {
    auto load = dyn_cast_if_present<LoadOp>(originOf(term));
    return load && areSame(load.getPointers(), store.getPointers());
  });
}

static bool synchronizes(InlineAsmOp ptx) {
  constexpr StringLiteral words[] = {"fence", "membar", "atom.", "red.", ".acquire", ".release"};
  return llvm::any_of(words, [&](StringRef word) { return ptx.getText().contains(word); });
}

static std::vector<bool> findOnlyReduced(func::FuncOp kernel) {
  Targets touched;
  TargetFinder finder;
  kernel.walk([&](Operation *op) {
    auto atomic = dyn_cast<AtomicOp>(op);
    if (op->getNumRegions() != 0 || (atomic && op->use_empty() && atomic.getScope() != Scope::CTA))
      return;
    const Effects effects = effectsOf(op, finder);
    touched.merge(effects.reads);
    touched.merge(effects.writes);
  });
  std::vector<bool> isOnlyReduced;
  for (unsigned parameter = 0; parameter < kernel.getNumArguments(); ++parameter)
    isOnlyReduced.push_back(!touched.unknown && !touched.parameters.contains(parameter));
  return isOnlyReduced;
}

Sharing sharingOf(const Module &module) {
  Sharing sharing{.isOnlyReduced = findOnlyReduced(module.kernel())};
  for (Value parameter : module.kernel().getArguments())
    sharing.elementBytes.push_back(holdsPointers(parameter) ? pointeeBytes(parameter) : 0);
  module.kernel().walk([&](Operation *op) {
    if (auto ptx = dyn_cast<InlineAsmOp>(op))
      sharing.synchronizesInPtx |= synchronizes(ptx);
    if (accumulates(op)) {
      const SourcePosition position = userPosition(op->getLoc());
      sharing.accumulatingLines.emplace(position.file, position.line);
    }
  });
  return sharing;
}

} // namespace despina::tile
