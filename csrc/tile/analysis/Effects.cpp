#include "tile/analysis/Effects.h"

#include "tile/analysis/Guards.h"
#include "tile/analysis/Incoming.h"
#include "tile/analysis/ParameterEffects.h"
#include "tile/analysis/Values.h"

using namespace mlir;

namespace despina::tile {

void Targets::merge(const Targets &other) {
  parameters.insert(other.parameters.begin(), other.parameters.end());
  unknown |= other.unknown;
}

static SmallVector<Value> pointerOperands(Operation *op) {
  return llvm::filter_to_vector(SmallVector<Value>(op->getOperands()), holdsPointers);
}

/// The pointers that a pointer is derived from; none if it may be anything.
static SmallVector<Value> sourcesOf(Value pointers) {
  Operation *op = pointers.getDefiningOp();
  if (!op || op->getNumRegions() != 0)
    return incomingValues(pointers);
  bool onlyMovesPointers = isMemoryEffectFree(op) && !isa<InlineAsmOp>(op);
  return onlyMovesPointers ? pointerOperands(op) : SmallVector<Value>();
}

Targets TargetFinder::of(Value pointers) {
  // The links that have one source, and so its targets, are remembered along with their end.
  SmallVector<Value> chain{pointers};
  while (!known.contains(chain.back()) && chain.back().getDefiningOp()) {
    SmallVector<Value> sources = sourcesOf(chain.back());
    if (sources.size() != 1)
      break;
    chain.push_back(sources.front());
  }

  Targets targets;
  SetVector<Value> reached;
  reached.insert(chain.back());
  for (size_t i = 0; i < reached.size(); ++i) {
    if (auto found = known.find(reached[i]); found != known.end()) {
      targets.merge(found->second);
    } else if (std::optional<unsigned> number = parameterNumber(reached[i])) {
      targets.parameters.insert(*number);
    } else {
      SmallVector<Value> sources = sourcesOf(reached[i]);
      targets.unknown |= sources.empty();
      reached.insert_range(sources);
    }
  }
  for (Value link : chain)
    known[link] = targets;
  return targets;
}

Targets targetsOf(Value pointers) { return TargetFinder().of(pointers); }

static Targets targetsOfOperands(Operation *op, TargetFinder &finder) {
  Targets targets;
  for (Value pointers : pointerOperands(op))
    targets.merge(finder.of(pointers));
  return targets;
}

static Effects effectsOfInlinePtx(InlineAsmOp op, TargetFinder &finder) {
  Targets targets = targetsOfOperands(op, finder);
  if (op.getPure())
    return {targets, {}, false};
  // Any 64-bit integer may be an address.
  targets.unknown |= llvm::any_of(
      op->getOperandTypes(), [](Type type) { return getElementTypeOrSelf(type).isInteger(64); });
  return {targets, targets, true};
}

/// Leaves out what is nested in the op.
static Effects ownEffects(Operation *op, TargetFinder &finder) {
  return TypeSwitch<Operation *, Effects>(op)
      .Case([&](LoadOp load) {
        return Effects{finder.of(load.getPointers()), {}, load.getIsVolatile()};
      })
      .Case([&](StoreOp store) { return Effects{{}, finder.of(store.getPointers())}; })
      .Case([&](ReadOp read) { return Effects{finder.of(read.getBase()), {}}; })
      .Case([&](WriteOp write) { return Effects{{}, finder.of(write.getBase())}; })
      .Case<AtomicOp, CompareExchangeOp>([&](auto atomic) {
        Targets targets = finder.of(atomic.getPointers());
        return Effects{targets, targets, atomic.getOrdering() != Ordering::Relaxed};
      })
      .Case([](BarrierOp) { return Effects{{}, {}, true}; })
      .Case([&](InlineAsmOp ptx) { return effectsOfInlinePtx(ptx, finder); })
      .Default([&](Operation *other) {
        Effects effects;
        if (auto described = dyn_cast<MemoryEffectOpInterface>(other)) {
          if (described.hasEffect<MemoryEffects::Read>())
            effects.reads = targetsOfOperands(other, finder);
          if (described.hasEffect<MemoryEffects::Write>())
            effects.writes = targetsOfOperands(other, finder);
        }
        return effects;
      });
}

Effects effectsOf(Operation *op) {
  TargetFinder finder;
  return effectsOf(op, finder);
}

Effects effectsOf(Operation *op, TargetFinder &finder) {
  Effects all;
  op->walk([&](Operation *nested) {
    Effects own = ownEffects(nested, finder);
    all.reads.merge(own.reads);
    all.writes.merge(own.writes);
    all.synchronizes |= own.synchronizes;
  });
  return all;
}

bool mayOverlap(const Targets &first, const Targets &second, GuardBuilder &guards) {
  if (first.empty() || second.empty())
    return false;
  auto isShared = [&](unsigned parameter) { return second.parameters.contains(parameter); };
  if (first.unknown || second.unknown || !guards.isEnabled() ||
      llvm::any_of(first.parameters, isShared))
    return true;
  for (unsigned a : first.parameters)
    for (unsigned b : second.parameters)
      guards.assumeDisjoint(a, b);
  return false;
}

ParameterEffects parameterEffects(const Module &module) {
  auto [reads, writes, synchronizes] = effectsOf(module.kernel());
  return {{reads.parameters.begin(), reads.parameters.end()},
          {writes.parameters.begin(), writes.parameters.end()},
          reads.unknown,
          writes.unknown};
}

} // namespace despina::tile
