// InsertBarriers: make a program's memory accesses happen in program order.
//
// Two accesses to one address may come from different threads, so if either writes, a barrier
// must come between them. We walk forward with the accesses made since the last barrier, in
// shared and in global memory, and add a barrier before the first op that conflicts with one.
// Two different arguments conflict only if the launcher cannot be asked to check them, and two
// accesses to one argument do not if each address belongs to one thread: see Ownership.h.
// Code that only some threads may run is the subject of DivergentCode.h, and the buffers of a
// kernel that was written by hand that of SharedAccesses.h.
//
// Requires: shared memory allocated.
#include "gpu/Passes.h"
#include "gpu/analysis/Ownership.h"
#include "gpu/finish/DivergentCode.h"
#include "gpu/gluon/SharedAccesses.h"
#include "gpu/ir/Partition.h"
#include "gpu/ir/SharedUse.h"
#include "tile/analysis/Effects.h"
#include "tile/analysis/GridControl.h"
#include "tile/analysis/Threads.h"

using namespace mlir;

namespace despina::gpu {
namespace {

/// A load or a store in which each address has one owner.
struct OwnedAccess {
  Ownerships::Id ownership;
  tile::Targets reads, writes;

  bool operator==(const OwnedAccess &) const = default;
};

struct Accesses {
  SmallVector<SharedAccess> shared;
  tile::Targets reads, writes;
  /// Relaxed atomic additions whose results nobody reads. They commute with each other.
  tile::Targets additions;
  /// These are left out of `reads` and `writes`.
  SmallVector<OwnedAccess, 0> owned;
  /// Whether divergent code has touched memory. Any later access waits for it, but more such code
  /// does not, since one thread may be waiting for what another does there.
  bool hasDiverged = false;

  void merge(const Accesses &other) {
    for (const SharedAccess &access : other.shared)
      if (!llvm::is_contained(shared, access))
        shared.push_back(access);
    reads.merge(other.reads);
    writes.merge(other.writes);
    additions.merge(other.additions);
    hasDiverged |= other.hasDiverged;
    for (const OwnedAccess &access : other.owned)
      if (!llvm::is_contained(owned, access))
        owned.push_back(access);
  }

  /// Counts the owned accesses that `isKept` refuses among the others.
  void disown(function_ref<bool(Ownerships::Id)> isKept) {
    llvm::erase_if(owned, [&](const OwnedAccess &access) {
      if (isKept(access.ownership))
        return false;
      reads.merge(access.reads);
      writes.merge(access.writes);
      return true;
    });
  }

  bool operator==(const Accesses &) const = default;
};

class BarrierPlacement {
public:
  BarrierPlacement(func::FuncOp kernel, Context &context)
      : context(context), divergent(kernel, context), hasProducer(partitionsOf(kernel) != nullptr),
        isByHand(attribute::ByHand.of(kernel)), written(tile::effectsOf(kernel).writes) {}

  void visit(Region &region, Accesses &pending) {
    for (Operation &op : region.getOps())
      visit(&op, pending);
  }

  void finish() {
    for (Operation *op : followsOwner)
      if (!isa_and_nonnull<tile::BarrierOp>(op->getPrevNode()))
        context.remark(op, fastpath::Ownership, "owned",
                       "needs no barrier, as each address has one thread");
    divergent.addVotes(inserted);
  }

private:
  void visit(Operation *op, Accesses &pending) {
    auto cluster = dyn_cast<ClusterBarrierOp>(op);
    if (isa<tile::BarrierOp, PartitionsOp, ForkOp, RejoinOp>(op) ||
        (cluster && !cluster.getRelaxed())) {
      // Only their mbarriers order one partition's accesses with another's.
      for (Region &partition : op->getRegions()) {
        Accesses own;
        visit(partition, own);
      }
      pending = {};
    } else if (divergent.isPerThread(op)) {
      if (touchesMemory(op) && !(pending.reads.empty() && pending.writes.empty() &&
                                 pending.additions.empty() && pending.owned.empty()))
        insertBefore(op, pending);
    } else if (auto branch = dyn_cast<scf::IfOp>(op)) {
      Accesses otherwise = pending;
      visitArm(branch.getThenRegion(), pending);
      visitArm(branch.getElseRegion(), otherwise);
      pending.merge(otherwise);
    } else if (isa<LoopLikeOpInterface>(op)) {
      visitLoop(op, pending);
    } else {
      visitAccess(op, pending);
    }
    if (divergent.isPerThread(op) || divergent.needsVote(op))
      pending.hasDiverged |= touchesMemory(op);
  }

  bool touchesMemory(Operation *op) {
    tile::Effects effects = tile::effectsOf(op, targets);
    return effects.synchronizes || !effects.reads.empty() || !effects.writes.empty();
  }

  /// Every later access must wait for an op that synchronises. A barrier within its arm spares the
  /// other arm.
  void visitArm(Region &arm, Accesses &pending) {
    bool wasOpen = pending.writes.unknown;
    visit(arm, pending);
    Operation *next = arm.getParentOp()->getNextNode();
    if (!wasOpen && pending.writes.unknown && !next->hasTrait<OpTrait::IsTerminator>())
      insertBefore(arm.front().getTerminator(), pending);
  }

  void insertBefore(Operation *op, Accesses &pending) {
    OpBuilder builder(op);
    inserted.insert(tile::BarrierOp::create(builder, op->getLoc()));
    pending = {};
  }

  void visitLoop(Operation *loop, Accesses &pending) {
    // Otherwise every iteration would wait for what only the first needs.
    auto waitsForEntry = [&](Operation *op) {
      const Accesses later{sharedEffectsOf(op, context.target).checked};
      return WalkResult(failure(conflict(pending, later, std::nullopt)));
    };
    if (isByHand && loop->walk(waitsForEntry).wasInterrupted())
      insertBefore(loop, pending);
    for (bool changed = true; changed;) {
      Accesses before = pending, flowing = pending;
      for (Region &region : loop->getRegions()) {
        visit(region, flowing);
        // Nothing orders one program's global accesses with another's.
        if (attribute::Programs.of(loop))
          flowing = {flowing.shared};
        flowing.disown([&](Ownerships::Id id) { return ownerships.lastsThrough(id, loop); });
        pending.merge(flowing);
      }
      changed = pending != before;
    }
  }

  void visitAccess(Operation *op, Accesses &pending) {
    // A ring's schedule knows nothing of the last time that the ring was in use.
    if (isa<AllocOp>(op) && !isByHand)
      for (SharedAccess &access : pending.shared)
        access.keeper = access.keeper == op ? nullptr : access.keeper;

    const SharedAccessList byHand = isByHand ? orderByHand(op, pending) : SharedAccessList();
    Accesses accesses = globalAccessesOf(op);
    bool waitsInside = addSharedAccesses(op, accesses.shared);
    std::optional<Ownerships::Id> ownership = ownershipOf(op, accesses);
    if (conflict(pending, accesses, ownership))
      insertBefore(op, pending);
    if (llvm::any_of(pending.owned, [&](const OwnedAccess &earlier) {
          return earlier.ownership == ownership &&
                 !(earlier.writes.empty() && accesses.writes.empty());
        }))
      followsOwner.insert(op);
    if (waitsInside) {
      pending = {};
      // An atomic or a volatile load is over before the wait that shares its result, but a
      // combiner runs again after it.
      if (!op->getNumRegions())
        accesses = {accesses.shared};
      accesses.shared.back().writes = false;
    } else if (ownership) {
      accesses = {.owned = {{*ownership, accesses.reads, accesses.writes}}};
    }
    pending.merge(accesses);
    pending.merge({byHand});
  }

  /// Returns the accesses that later ones must wait for.
  SharedAccessList orderByHand(Operation *op, Accesses &pending) {
    const SharedEffects effects = sharedEffectsOf(op, context.target);
    auto isByOthers = [](const SharedAccess &access) {
      return !isa_and_nonnull<func::FuncOp>(access.keeper);
    };
    const bool othersHaveActed =
        llvm::any_of(pending.shared, isByOthers) || pending != Accesses{pending.shared};
    if (conflict(pending, {effects.checked}, std::nullopt) ||
        (effects.handsOver && othersHaveActed))
      insertBefore(op, pending);
    return effects.recorded;
  }

  std::optional<Ownerships::Id> ownershipOf(Operation *op, const Accesses &accesses) {
    bool mayMatter = !accesses.writes.empty() || accesses.reads.unknown || written.unknown ||
                     llvm::any_of(accesses.reads.parameters, [&](unsigned parameter) {
                       return written.parameters.contains(parameter);
                     });
    return mayMatter && context.allows(fastpath::Ownership) ? ownerships.of(op) : std::nullopt;
  }

  Accesses globalAccessesOf(Operation *op) {
    if (auto copy = dyn_cast<AsyncCopyOp>(op))
      return {{}, targets.of(copy.getPointers())};
    if (auto store = dyn_cast<WarpStoreOp>(op))
      return store.getAdds() ? Accesses{.additions = targets.of(store.getTarget())}
                             : Accesses{.writes = targets.of(store.getTarget())};
    if (isa<GpuDialect>(op->getDialect()) || isMemoryEffectFree(op) || tile::awaitsPredecessor(op))
      return {};
    // Reading the thread's index is no access, even if the user has not called it pure.
    if (auto ptx = dyn_cast<tile::InlineAsmOp>(op);
        ptx && op->getNumOperands() == 0 && tile::identifiesThread(ptx.getText()))
      return {};
    tile::Effects effects = tile::effectsOf(op, targets);
    if (effects.synchronizes)
      return {{}, {{}, true}, {{}, true}};
    auto atomic = dyn_cast<tile::AtomicOp>(op);
    if (atomic && atomic.getKind() == tile::AtomicKind::Add && atomic->use_empty())
      return {{}, {}, {}, effects.writes};
    return {{}, effects.reads, effects.writes};
  }

  /// Returns whether the op makes all threads wait between writing and reading its scratch.
  bool addSharedAccesses(Operation *op, SmallVectorImpl<SharedAccess> &accesses) {
    if (isa<IndexOp, ViewOp, AllocOp, MbarrierWaitOp, MbarrierArriveOp>(op) ||
        op->hasTrait<OpTrait::IsTerminator>())
      return false;
    for (Value operand : op->getOperands())
      if (AllocOp ring = isByHand ? nullptr : allocationOf(operand))
        accesses.push_back(areaOf(ring, isa<SharedStoreOp, AsyncCopyOp, WarpStoreOp>(op),
                                  ring.getScheduled() ? ring : nullptr));
    if (!attribute::Area.of(op))
      return false;
    auto convert = dyn_cast<ConvertLayoutOp>(op);
    bool withinWarps = convert && exchangeFor(convert, context.target).withinWarps;
    accesses.push_back(areaOf(op, true, withinWarps ? op : nullptr));
    return !withinWarps;
  }

  static SharedAccess areaOf(Operation *owner, bool writes, Operation *keeper) {
    AreaAttr area = attribute::Area.of(owner);
    require(area != nullptr, "shared memory is allocated before barriers are inserted");
    return {area.getOffset(), area.getOffset() + area.getBytes(), writes, keeper};
  }

  bool conflict(const Accesses &pending, const Accesses &later,
                std::optional<Ownerships::Id> ownership) {
    for (const SharedAccess &access : later.shared)
      if (llvm::any_of(pending.shared, [&](const auto &old) { return old.conflictsWith(access); }))
        return true;
    if (later.reads.empty() && later.writes.empty() && later.additions.empty())
      return false;
    if (pending.hasDiverged)
      return true;
    Accesses earlier = pending;
    earlier.disown([&](Ownerships::Id id) { return id == ownership; });
    // A barrier that is needed anyway makes the guards pointless, so try them on a copy.
    tile::GuardBuilder guards = context.guards;
    auto oneWay = [&](const Accesses &first, const Accesses &second) {
      return tile::mayOverlap(first.writes, second.reads, guards) ||
             tile::mayOverlap(first.writes, second.additions, guards) ||
             tile::mayOverlap(first.additions, second.reads, guards);
    };
    if (tile::mayOverlap(earlier.writes, later.writes, guards) || oneWay(earlier, later) ||
        oneWay(later, earlier))
      return true;
    // Nor is one barrier worth a new guard, whose failure would cost the kernel its producer.
    if (hasProducer && guards.countDisjoint() > context.guards.countDisjoint())
      return true;
    context.guards = std::move(guards);
    return false;
  }

  Context &context;
  DivergentCode divergent;
  bool hasProducer, isByHand;
  DenseSet<Operation *> inserted;
  tile::TargetFinder targets;
  tile::Targets written;
  Ownerships ownerships;
  /// Accesses that only their ownership orders after an earlier one.
  SetVector<Operation *> followsOwner;
};

} // namespace

void insertBarriers(func::FuncOp kernel, Context &context) {
  Accesses pending;
  BarrierPlacement placement(kernel, context);
  placement.visit(kernel.getBody(), pending);
  placement.finish();
}

} // namespace despina::gpu
