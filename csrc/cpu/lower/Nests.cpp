// Nests: loops over the rows of a tile, and over the vectors of each row.
//
// A row's body is written up to three times. The quick one has no masks and plain vector accesses,
// and runs for as long as speculation holds. The idle one has no accesses at all. The careful one
// assumes nothing, and takes a single vector:
//
//   for (at = 0; at < n;)
//     if (stretch = whole vectors for which addresses are affine and masks true from `at`)
//       quick(at .. at + stretch), at += stretch
//     else if (stretch = whole vectors for which every mask is false)
//       idle(at .. at + stretch), at += stretch
//     else
//       careful(at), at += lanes
//
// So a full tile never sees a mask, an edge tile sees one only at its edge, and `i % n` costs at
// most one careful vector each time that it wraps.
#include "cpu/lower/Accesses.h"
#include "cpu/lower/Combining.h"
#include "cpu/lower/Speculation.h"
#include "cpu/lower/Steps.h"
#include "support/Reasons.h"

using namespace mlir;

namespace despina::cpu::lower {

namespace {

class NestEmitter {
public:
  NestEmitter(Emitter &emitter, const Step &nest)
      : emitter(emitter), builder(emitter.builder), nest(nest), laneCounter(*nest.laneCounter),
        length(nest.extents[laneCounter]),
        count(std::min<int64_t>(emitter.plan.lanes, std::bit_floor<uint64_t>(length))),
        longCount(count * vectorsAtOnce()), prefetcher(emitter, nest) {}

  void emit() {
    if (nest.ops.size() > 1)
      emitter.remark(nest.ops.back(), fastpath::Fusion, "fused",
                     "fused " + std::to_string(nest.ops.size()) + " operations into one loop");
    if (llvm::any_of(nest.ops, isAtomic))
      atomics.emplace(emitter);
    Extents rows = nest.extents;
    rows[laneCounter] = 1;
    emitLoops(builder, rows, [&](ArrayRef<llvm::Value *> row) {
      counters.assign(row.begin(), row.end());
      emitRow();
    });
    if (atomics)
      atomics->finish();
  }

private:
  /// A reduction's next step waits for its last, so a light body keeps several going. The numbers
  /// are estimates.
  unsigned vectorsAtOnce() const {
    auto reduces = [&](Operation *op) { return Combining::reducesLanes(op, laneCounter); };
    auto isHeavy = [](Operation *op) {
      return isa<tile::ScanOp, tile::LibraryCallOp, tile::GatherOp>(op) ||
             isa<math::MathDialect>(op->getDialect());
    };
    if (llvm::none_of(nest.ops, reduces) || length < 16 * count || nest.ops.size() > 24)
      return 1;
    return llvm::any_of(nest.ops, isHeavy) || llvm::count_if(nest.ops, reduces) > 1 ? 2 : 4;
  }

  void emitRow() {
    prefetcher.beginRow(counters);
    for (Operation *op : nest.ops)
      if (isa<tile::ReduceOp, tile::ScanOp>(op))
        combinings.try_emplace(op, emitter, op, laneCounter, count);
    bool hasAccess = llvm::any_of(nest.ops, [](Operation *op) { return Access(op).pointers; });
    if (length == 1 || !emitter.options.allows(fastpath::FullVectors))
      emitLoop(builder, builder.getInt64(length), count, [&](llvm::Value *at) { emitCareful(at); });
    else if (!hasAccess && length % longCount == 0)
      emitQuick(builder.getInt64(0), builder.getInt64(length), Assumptions());
    else
      emitStretches();
    Lanes row(emitter, counters);
    forEachCombining([&](Combining &combining) { combining.endRow(row); });
  }

  /// What the quick body may take for granted.
  struct Assumptions {
    DenseMap<Operation *, EvenAddresses> addresses;
    std::vector<Element> trueElements;
    Speculation::Reach reach = nullptr;
  };

  Speculation speculateFrom(llvm::Value *start) {
    Extents spans(nest.extents.size(), 1);
    spans[laneCounter] = length;
    return {emitter, nest, countersAt(start), spans};
  }

  Assumptions assumeAll(Speculation &speculation) {
    Assumptions assumptions;
    for (Operation *op : nest.ops) {
      Access access(op);
      if (!access.pointers)
        continue;
      const bool isAllOn = !access.mask || speculation.assumeTrue(access.mask);
      llvm::Value *stride = nullptr;
      if (std::optional<Speculation::Affine> form = speculation.assumeAffine(access.pointers)) {
        stride = form->strides.empty() ? builder.getInt64(0) : form->strides.begin()->second;
        assumptions.addresses[op] = {form->base, stride, /*areChecked=*/isAllOn};
      }
      remarkOn(op, stride);
    }
    assumptions.trueElements = std::move(speculation.trueElements);
    assumptions.reach = speculation.reach;
    return assumptions;
  }

  void remarkOn(Operation *op, llvm::Value *stride) {
    if (!isa<tile::LoadOp, tile::StoreOp>(op))
      return;
    if (stride == builder.getInt64(1))
      emitter.remark(op, fastpath::FullVectors, "contiguous",
                     "contiguous vectors of " + std::to_string(count) + " elements");
    else if (stride == builder.getInt64(0))
      emitter.remark(op, fastpath::FullVectors, "one-address", "one address for each row");
    else
      emitter.decline(op, fastpath::FullVectors, isa<tile::LoadOp>(op) ? "gathered" : "scattered",
                      stride ? reason::NoDenseAxis : reason::UnevenAddresses);
  }

  void emitStretches() {
    llvm::BasicBlock *before = builder.GetInsertBlock(), *head = newBlock(builder, "stretch");
    builder.CreateBr(head);
    builder.SetInsertPoint(head);
    llvm::PHINode *at = builder.CreatePHI(builder.getInt64Ty(), 2, "at");
    at->addIncoming(builder.getInt64(0), before);

    Speculation speculation = speculateFrom(at);
    Assumptions assumptions = assumeAll(speculation);
    llvm::Value *end = builder.getInt64(length);
    if (!assumptions.reach && length % longCount == 0)
      return emitQuick(builder.getInt64(0), end, assumptions);
    llvm::Value *stretch = wholeVectors(at, assumptions.reach, longCount);
    auto quick = [&] {
      emitQuick(at, stretch, assumptions);
      return stretch;
    };
    llvm::Value *taken = emitBranch(builder, builder.CreateIsNotNull(stretch), quick,
                                    [&] { return emitIdleOrCareful(at, speculation); });

    llvm::Value *next = builder.CreateAdd(at, taken);
    at->addIncoming(next, builder.GetInsertBlock());
    llvm::BasicBlock *after = newBlock(builder, "row.end");
    builder.CreateCondBr(builder.CreateICmpULT(next, end), head, after);
    builder.SetInsertPoint(after);
  }

  /// The elements from `start` that are within `reach` and the row, in vectors of `size`.
  llvm::Value *wholeVectors(llvm::Value *start, Speculation::Reach reach, int64_t size) {
    llvm::Value *left = builder.CreateSub(builder.getInt64(length), start);
    if (reach)
      left = builder.CreateBinaryIntrinsic(llvm::Intrinsic::umin, left, reach);
    return builder.CreateAnd(left, builder.getInt64(-size));
  }

  /// Zero unless every access is known to be off for some vectors from `start`.
  llvm::Value *idleStretch(llvm::Value *start, Speculation &speculation) {
    llvm::Value *none = builder.getInt64(0), *stretch = nullptr;
    if (length == count || emitter.plan.savesCode)
      return none;
    for (Operation *op : nest.ops) {
      Access access(op);
      if (!access.pointers)
        continue;
      std::optional<Speculation::Reach> off =
          access.mask ? speculation.reachOfFalsity(access.mask) : std::nullopt;
      if (!off)
        return none;
      llvm::Value *own = wholeVectors(start, *off, count);
      stretch = stretch ? builder.CreateBinaryIntrinsic(llvm::Intrinsic::umin, stretch, own) : own;
    }
    return stretch ? stretch : none;
  }

  /// Gives the number of elements that it took.
  llvm::Value *emitIdleOrCareful(llvm::Value *start, Speculation &speculation) {
    llvm::Value *stretch = idleStretch(start, speculation);
    auto idle = [&] {
      emitIdle(start, stretch);
      return stretch;
    };
    auto careful = [&] {
      emitCareful(start);
      return builder.getInt64(count);
    };
    return emitBranch(builder, builder.CreateIsNotNull(stretch), idle, careful);
  }

  Values countersAt(llvm::Value *place) const {
    Values all = counters;
    all[laneCounter] = place;
    return all;
  }

  void forEachCombining(function_ref<void(Combining &)> visit) {
    for (Operation *op : nest.ops)
      if (auto found = combinings.find(op); found != combinings.end())
        visit(found->second);
  }

  void emitQuick(llvm::Value *start, llvm::Value *stretch, const Assumptions &assumptions) {
    for (Operation *op : nest.ops)
      if (const EvenAddresses even = assumptions.addresses.lookup(op); even.areChecked)
        if (Bounds bounds(emitter, op); bounds)
          bounds.checkRun(even, stretch);
    forEachCombining([&](Combining &combining) { combining.beginStretch(start, longCount); });
    emitLoop(builder, stretch, longCount, [&](llvm::Value *taken) {
      Lanes lanes(emitter, countersAt(builder.CreateAdd(start, taken)), laneCounter, longCount);
      prefetcher.prefetch(lanes);
      for (const Element &element : assumptions.trueElements)
        lanes.bind(element, builder.getTrue());
      emitBody(lanes, [&](Operation *op) {
        auto found = assumptions.addresses.find(op);
        if (found == assumptions.addresses.end())
          return emitAccess(lanes, op, std::nullopt);
        EvenAddresses even = found->second;
        even.first = builder.CreateGEP(emitter.pointeeType(Access(op).pointers), even.first,
                                       builder.CreateMul(taken, even.stride));
        return emitAccess(lanes, op, even);
      });
    });
    forEachCombining([](Combining &combining) { combining.endStretch(); });
  }

  void emitIdle(llvm::Value *start, llvm::Value *stretch) {
    auto hasOutput = [&](Operation *op) {
      auto isHeld = [&](Value result) { return emitter.plan.scratch.buffers.contains(result); };
      return combinings.contains(op) || llvm::any_of(op->getResults(), isHeld);
    };
    if (llvm::none_of(nest.ops, hasOutput))
      return;
    emitLoop(builder, stretch, count, [&](llvm::Value *taken) {
      Lanes lanes(emitter, countersAt(builder.CreateAdd(start, taken)), laneCounter, count);
      emitBody(lanes, [&](Operation *op) { return resultWhenOff(lanes, op); });
    });
  }

  void emitCareful(llvm::Value *start) {
    llvm::Value *active = nullptr;
    if (length % count != 0) {
      llvm::Value *left = builder.CreateSub(builder.getInt64(length), start);
      active = builder.CreateICmpULT(
          laneNumbers(builder.getInt32Ty(), count),
          spread(builder, builder.CreateTrunc(left, builder.getInt32Ty()), count));
    }
    Lanes lanes(emitter, countersAt(start), laneCounter, count, active);
    emitBody(lanes, [&](Operation *op) { return emitAccess(lanes, op, std::nullopt); });
  }

  llvm::Value *emitAccess(Lanes &lanes, Operation *op, std::optional<EvenAddresses> even) {
    return isAtomic(op) ? emitUpdate(lanes, op, even, *atomics) : emitTransfer(lanes, op, even);
  }

  void emitBody(Lanes &lanes, function_ref<llvm::Value *(Operation *)> access) {
    SmallVector<std::pair<Element, llvm::Value *>> held;
    for (Operation *op : nest.ops) {
      emitter.lines->enter(op);
      Position position = spanning(*nestShapeOf(op));
      Values results;
      if (Access(op).pointers)
        results = {access(op)};
      else if (auto found = combinings.find(op); found != combinings.end())
        results = found->second.absorb(lanes);
      else
        results = {lanes.compute(op, position)};
      for (auto [result, bits] : llvm::zip(op->getResults(), results)) {
        lanes.bind({result, position}, bits);
        if (emitter.plan.scratch.buffers.contains(result))
          held.emplace_back(Element(result, position), bits);
      }
    }
    // Last, since a result may take the place of an operand.
    for (const auto &[element, bits] : held)
      lanes.write(element, bits);
  }

  Emitter &emitter;
  llvm::IRBuilder<> &builder;
  const Step &nest;
  unsigned laneCounter;
  /// The elements in a row, in a careful vector and in a quick one.
  int64_t length;
  unsigned count;
  unsigned longCount;
  Prefetcher prefetcher;
  std::optional<Atomics> atomics;
  Values counters;
  std::map<Operation *, Combining> combinings;
};

} // namespace

void emitNest(Emitter &emitter, const Step &nest) { NestEmitter(emitter, nest).emit(); }

} // namespace despina::cpu::lower
