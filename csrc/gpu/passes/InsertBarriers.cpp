// InsertBarriers: make a program's memory accesses happen in program order.
//
// Two accesses to one address may come from different threads, so if either writes, a barrier
// must come between them. We walk forward with the accesses made since the last barrier, in
// shared and in global memory, and add a barrier before the first op that conflicts with one.
// Two different arguments conflict only if the launcher cannot be asked to check them.
//
// Requires: shared memory allocated.
#include "gpu/ir/SharedUse.h"
#include "gpu/passes/Passes.h"
#include "tile/analysis/Effects.h"

using namespace mlir;

namespace despina::gpu {
namespace {

struct SharedAccess {
  uint32_t begin, end;
  bool writes;
  /// Accesses with the same non-null keeper are ordered among themselves by other means.
  Operation *keeper;

  bool conflictsWith(const SharedAccess &other) const {
    return (writes || other.writes) && begin < other.end && other.begin < end &&
           !(keeper && keeper == other.keeper);
  }
  bool operator==(const SharedAccess &) const = default;
};

struct Accesses {
  SmallVector<SharedAccess> shared;
  tile::Targets reads, writes;
  /// Relaxed atomic additions whose results nobody reads. They commute with each other.
  tile::Targets additions;

  void merge(const Accesses &other) {
    for (const SharedAccess &access : other.shared)
      if (!llvm::is_contained(shared, access))
        shared.push_back(access);
    reads.merge(other.reads);
    writes.merge(other.writes);
    additions.merge(other.additions);
  }
  bool operator==(const Accesses &) const = default;
};

class BarrierPlacement {
public:
  BarrierPlacement(Context &context, bool hasProducer)
      : context(context), hasProducer(hasProducer) {}

  void visit(Region &region, Accesses &pending) {
    for (Operation &op : region.getOps())
      visit(&op, pending);
  }

private:
  void visit(Operation *op, Accesses &pending) {
    if (isa<tile::BarrierOp, SpecializeOp>(op)) {
      pending = {};
    } else if (auto branch = dyn_cast<scf::IfOp>(op)) {
      Accesses otherwise = pending;
      visit(branch.getThenRegion(), pending);
      visit(branch.getElseRegion(), otherwise);
      pending.merge(otherwise);
    } else if (isa<LoopLikeOpInterface>(op)) {
      visitLoop(op, pending);
    } else {
      visitAccess(op, pending);
    }
  }

  void visitLoop(Operation *loop, Accesses &pending) {
    for (bool changed = true; changed;) {
      Accesses before = pending, flowing = pending;
      for (Region &region : loop->getRegions()) {
        visit(region, flowing);
        // Nothing orders one program's global accesses with another's.
        if (loop->hasAttr(ProgramsAttr))
          flowing = {flowing.shared};
        pending.merge(flowing);
      }
      changed = pending != before;
    }
  }

  void visitAccess(Operation *op, Accesses &pending) {
    // A ring's schedule knows nothing of the last time that the ring was in use.
    if (isa<AllocOp>(op))
      for (SharedAccess &access : pending.shared)
        access.keeper = access.keeper == op ? nullptr : access.keeper;

    Accesses accesses = globalAccessesOf(op);
    bool waitsInside = addSharedAccesses(op, accesses.shared);
    if (conflict(pending, accesses)) {
      OpBuilder builder(op);
      tile::BarrierOp::create(builder, op->getLoc());
      pending = {};
    }
    if (waitsInside) {
      pending = {};
      accesses.shared.back().writes = false;
    }
    pending.merge(accesses);
  }

  Accesses globalAccessesOf(Operation *op) {
    if (auto copy = dyn_cast<AsyncCopyOp>(op))
      return {{}, targets.of(copy.getPointers())};
    if (isa<GpuDialect>(op->getDialect()) || isMemoryEffectFree(op))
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
    if (isa<StageOp, ViewOp, AllocOp, SignalsOp, SignalWaitOp, SignalArriveOp>(op))
      return false;
    for (Value operand : op->getOperands())
      if (AllocOp ring = allocationOf(operand))
        accesses.push_back(areaOf(ring, isa<SharedStoreOp, AsyncCopyOp>(op),
                                  ring.getScheduled() ? ring : nullptr));
    if (!op->hasAttr(OffsetAttr))
      return false;
    auto convert = dyn_cast<ConvertLayoutOp>(op);
    bool withinWarps =
        convert && staysWithinWarps(layoutOf(convert.getSource()), layoutOf(convert));
    accesses.push_back(areaOf(op, true, withinWarps ? op : nullptr));
    return !withinWarps;
  }

  SharedAccess areaOf(Operation *owner, bool writes, Operation *keeper) {
    auto [size, isNew] = sizes.try_emplace(owner);
    if (isNew)
      size->second = sharedUseOf(owner, context.target, context.options.numWarps).bytes;
    auto begin = uint32_t(owner->getAttrOfType<IntegerAttr>(OffsetAttr).getInt());
    return {begin, begin + size->second, writes, keeper};
  }

  bool conflict(const Accesses &earlier, const Accesses &later) {
    for (const SharedAccess &access : later.shared)
      if (llvm::any_of(earlier.shared, [&](const auto &old) { return old.conflictsWith(access); }))
        return true;
    if (later.reads.empty() && later.writes.empty() && later.additions.empty())
      return false;
    // A barrier that is needed anyway makes the guards pointless, so try them on a copy.
    // Nor is one barrier worth a guard whose failure would cost the kernel its producer.
    tile::GuardBuilder guards = hasProducer ? tile::GuardBuilder(false) : context.guards;
    auto oneWay = [&](const Accesses &first, const Accesses &second) {
      return tile::mayOverlap(first.writes, second.reads, guards) ||
             tile::mayOverlap(first.writes, second.additions, guards) ||
             tile::mayOverlap(first.additions, second.reads, guards);
    };
    if (tile::mayOverlap(earlier.writes, later.writes, guards) || oneWay(earlier, later) ||
        oneWay(later, earlier))
      return true;
    if (!hasProducer)
      context.guards = std::move(guards);
    return false;
  }

  Context &context;
  bool hasProducer;
  tile::TargetFinder targets;
  DenseMap<Operation *, uint32_t> sizes;
};

} // namespace

void insertBarriers(func::FuncOp kernel, Context &context) {
  Accesses pending;
  BarrierPlacement(context, !kernel.getOps<SpecializeOp>().empty())
      .visit(kernel.getBody(), pending);
}

} // namespace despina::gpu
