#include "tile/analysis/Assumptions.h"

#include "tile/analysis/Guards.h"

using namespace mlir;

namespace despina::tile {

static SmallVector<Value> fewestThatSuffice(ArrayRef<Value> all,
                                            function_ref<bool(ArrayRef<Value>)> suffices) {
  if (all.empty() || suffices({}))
    return {};
  // Each trial analyses the whole kernel. Many assumptions mean an unrolled loop, where they are
  // alike.
  constexpr size_t mostTrials = 8;
  SmallVector<Value> needed(all);
  for (Value candidate : all.take_back(mostTrials)) {
    SmallVector<Value> others = needed;
    llvm::erase(others, candidate);
    if (!others.empty() && suffices(others))
      needed = others;
  }
  return needed;
}

Findings findWithGuards(func::FuncOp kernel, GuardBuilder &guards,
                        function_ref<Findings(const FactAnalysis &)> find,
                        FactAnalysis::MayAssume isLikely) {
  FactAnalysis hopeful(kernel, [&](Value value) {
    return (!isLikely || isLikely(value)) && guards.bound(value).has_value();
  });
  Findings best = find(hopeful);
  auto suffices = [&](ArrayRef<Value> kept) {
    auto isKept = [&](Value value) { return llvm::is_contained(kept, value); };
    return find(FactAnalysis(kernel, isKept)) == best;
  };
  for (Value value : fewestThatSuffice(hopeful.assumptions(), suffices))
    if (std::optional<uint32_t> bound = guards.bound(value))
      guards.assumeNonNegative(*bound);
  return best;
}

} // namespace despina::tile
