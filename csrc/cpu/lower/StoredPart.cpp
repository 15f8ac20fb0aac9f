#include "cpu/lower/StoredPart.h"

#include "tile/analysis/Values.h"

using namespace mlir;

namespace despina::cpu::lower {

/// A smaller product is one block of registers. A longer axis would take much code to search.
static constexpr int64_t LeastExtent = 16, MostExtent = 1024;

/// The one access that `dot` reaches, if each element reaches only its own place in what that
/// writes.
static Operation *soleStoreOf(tile::DotOp dot) {
  Operation *store = nullptr;
  SetVector<Value> reached;
  reached.insert(dot);
  for (size_t next = 0; next < reached.size(); ++next) {
    for (OpOperand &use : reached[next].getUses()) {
      Operation *user = use.getOwner();
      const unsigned number = use.getOperandNumber();
      auto loop = dyn_cast<scf::ForOp>(user->getParentOp());
      if (loop && isa<scf::YieldOp>(user)) {
        reached.insert(loop.getRegionIterArg(number));
        reached.insert(loop.getResult(number));
      } else if ((isa<tile::DotOp>(user) && number == 2) ||
                 (user->hasTrait<OpTrait::Elementwise>() && isMemoryEffectFree(user))) {
        reached.insert_range(user->getResults());
      } else if (isa<tile::StoreOp, tile::AtomicOp>(user) && user->use_empty() && !store &&
                 use.get() != Access(user).pointers && use.get() != Access(user).mask) {
        store = user;
      } else {
        return nullptr;
      }
    }
  }
  // A sum that goes round the store's own loop is stored again, under a later trip's mask.
  auto comesRound = [&](Value value) {
    return isa<BlockArgument>(value) && value.getParentRegion()->findAncestorOpInRegion(*store);
  };
  return store && llvm::none_of(reached, comesRound) ? store : nullptr;
}

static bool isSettledBefore(Value scalar, Operation *dot) {
  Operation *place = scalar.getParentBlock()->findAncestorOpInBlock(*dot);
  Operation *definition = scalar.getDefiningOp();
  return !tile::isTile(scalar) && place && (!definition || definition->isBeforeInBlock(place));
}

StoredPart findStoredPart(tile::DotOp dot, const Recomputation &recomputation) {
  auto suits = [](int64_t extent) { return LeastExtent <= extent && extent <= MostExtent; };
  Operation *store =
      shapeOf(dot).size() == 2 && llvm::all_of(shapeOf(dot), suits) ? soleStoreOf(dot) : nullptr;
  StoredPart part;
  if (!store || !Access(store).mask)
    return part;
  for (SmallVector<Element> pending{{Access(store).mask, spanning(shapeOf(dot))}};
       !pending.empty();) {
    const auto [condition, position] = recomputation.viewed(pending.pop_back_val());
    if (auto both = condition.getDefiningOp<arith::AndIOp>();
        both && recomputation.contains(both)) {
      pending.append({{both.getLhs(), position}, {both.getRhs(), position}});
      continue;
    }
    bool isSettled = true;
    recomputation.forEachSource({condition, position}, [&](const Element &source) {
      isSettled &= isSettledBefore(source.first, dot);
    });
    for (unsigned axis : {0, 1}) {
      auto follows = [&](unsigned counter) {
        return llvm::any_of(position, [&](const Index &index) { return index.stepAlong(counter); });
      };
      if (isSettled && follows(axis) && !follows(1 - axis))
        part[axis].emplace_back(condition, position);
    }
  }
  return part;
}

} // namespace despina::cpu::lower
