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

Targets targetsOf(Value pointers) {
  Targets targets;
  SetVector<Value> reached;
  reached.insert(pointers);
  for (size_t i = 0; i < reached.size(); ++i) {
    if (std::optional<unsigned> number = parameterNumber(reached[i])) {
      targets.parameters.insert(*number);
      continue;
    }
    SmallVector<Value> sources = sourcesOf(reached[i]);
    targets.unknown |= sources.empty();
    reached.insert_range(sources);
  }
  return targets;
}

static Targets targetsOfOperands(Operation *op) {
  Targets targets;
  for (Value pointers : pointerOperands(op))
    targets.merge(targetsOf(pointers));
  return targets;
}

static Effects effectsOfInlinePtx(InlineAsmOp op) {
  Targets targets = targetsOfOperands(op);
  if (op.getPure())
    return {targets, {}, false};
  // Any 64-bit integer may be an address.
  targets.unknown |= llvm::any_of(
      op->getOperandTypes(), [](Type type) { return getElementTypeOrSelf(type).isInteger(64); });
  return {targets, targets, true};
}

/// Leaves out what is nested in the op.
static Effects ownEffects(Operation *op) {
  return TypeSwitch<Operation *, Effects>(op)
      .Case([](LoadOp load) {
        return Effects{targetsOf(load.getPointers()), {}, load.getIsVolatile()};
      })
      .Case([](StoreOp store) { return Effects{{}, targetsOf(store.getPointers())}; })
      .Case([](ReadOp read) { return Effects{targetsOf(read.getBase()), {}}; })
      .Case([](WriteOp write) { return Effects{{}, targetsOf(write.getBase())}; })
      .Case<AtomicOp, CompareExchangeOp>([](auto atomic) {
        Targets targets = targetsOf(atomic.getPointers());
        return Effects{targets, targets, atomic.getOrdering() != Ordering::Relaxed};
      })
      .Case([](BarrierOp) { return Effects{{}, {}, true}; })
      .Case([](InlineAsmOp ptx) { return effectsOfInlinePtx(ptx); })
      .Default([](Operation *other) {
        Effects effects;
        if (auto described = dyn_cast<MemoryEffectOpInterface>(other)) {
          if (described.hasEffect<MemoryEffects::Read>())
            effects.reads = targetsOfOperands(other);
          if (described.hasEffect<MemoryEffects::Write>())
            effects.writes = targetsOfOperands(other);
        }
        return effects;
      });
}

Effects effectsOf(Operation *op) {
  Effects all;
  op->walk([&](Operation *nested) {
    Effects own = ownEffects(nested);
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
