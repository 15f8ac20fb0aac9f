#include "tile/analysis/Effects.h"

#include "tile/analysis/GridControl.h"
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

/// The pointers whose addresses an integer is computed from. A remainder says only how one is
/// aligned, and a comparison which way to go.
static SmallVector<Value> addressesIn(Value integers) {
  SmallVector<Value> addresses;
  SetVector<Value> reached;
  reached.insert(integers);
  for (size_t i = 0; i < reached.size(); ++i) {
    Operation *op = reached[i].getDefiningOp();
    if (holdsPointers(reached[i]))
      addresses.push_back(reached[i]);
    else if (!op || op->getNumRegions() != 0)
      reached.insert_range(incomingValues(reached[i]));
    else if (auto mask = dyn_cast<arith::AndIOp>(op); mask && constantInteger(mask.getRhs()) >= 0)
      continue;
    else if (isMemoryEffectFree(op) && !isa<arith::RemSIOp, arith::RemUIOp, arith::CmpIOp>(op))
      reached.insert_range(op->getOperands());
  }
  return addresses;
}

/// The pointer, if an integer is its address plus numbers that come from no other.
static Value advancedPointer(Value integers) {
  while (Operation *op = integers.getDefiningOp()) {
    if (auto cast = dyn_cast<PointerCastOp>(op))
      return cast.getSource();
    if (isa<SplatOp, BroadcastOp, ReshapeOp, HintOp>(op)) {
      integers = op->getOperand(0);
      continue;
    }
    if (!isa<arith::AddIOp, arith::SubIOp>(op))
      break;
    const bool isOnLeft = addressesIn(op->getOperand(1)).empty();
    if (!isOnLeft && (isa<arith::SubIOp>(op) || !addressesIn(op->getOperand(0)).empty()))
      break;
    integers = op->getOperand(isOnLeft ? 0 : 1);
  }
  return {};
}

namespace {

/// The pointers that a pointer is derived from.
struct Sources {
  SmallVector<Value> pointers;
  /// It may also lie in a tensor that none of them does.
  bool strays = pointers.empty();
};

} // namespace

static Sources sourcesOf(Value pointers) {
  Operation *op = pointers.getDefiningOp();
  if (!op || op->getNumRegions() != 0)
    return {incomingValues(pointers)};
  if (!isMemoryEffectFree(op) || isa<InlineAsmOp>(op))
    return {};
  if (auto cast = dyn_cast<PointerCastOp>(op); cast && !holdsPointers(cast.getSource())) {
    const Value advanced = advancedPointer(cast.getSource());
    return advanced ? Sources{{advanced}} : Sources{addressesIn(cast.getSource()), true};
  }
  Sources sources{pointerOperands(op)};
  if (auto offset = dyn_cast<OffsetOp>(op)) { // `a + (b - a)` is in `b`
    const SmallVector<Value> others = addressesIn(offset.getOffset());
    sources.pointers.append(others);
    sources.strays = !others.empty();
  }
  return sources;
}

Targets TargetFinder::of(Value pointers) {
  // The links that have one source, and so its targets, are remembered along with their end.
  SmallVector<Value> chain{pointers};
  while (!known.contains(chain.back()) && chain.back().getDefiningOp()) {
    const auto [sources, strays] = sourcesOf(chain.back());
    if (strays || sources.size() != 1)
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
      const auto [sources, strays] = sourcesOf(reached[i]);
      targets.unknown |= strays;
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
  if (releasesSuccessor(op))
    return {};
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
          SmallVector<MemoryEffects::EffectInstance> global;
          described.getEffectsOnResource(SideEffects::DefaultResource::get(), global);
          for (const MemoryEffects::EffectInstance &each : global)
            (isa<MemoryEffects::Write>(each.getEffect()) ? effects.writes : effects.reads) =
                targetsOfOperands(other, finder);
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
