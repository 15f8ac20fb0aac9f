// Nests: loops over the rows of a tile, and over the vectors of each row.
//
// A row's body is written twice. The quick one has no masks and plain vector accesses, and runs for
// as long as speculation holds. The careful one assumes nothing, and takes a single vector:
//
//   for (at = 0; at < n;)
//     if (stretch = whole vectors for which addresses are affine and masks true from `at`)
//       quick(at .. at + stretch), at += stretch
//     else
//       careful(at), at += lanes
//
// So a full tile never sees a mask, an edge tile sees one only at its edge, and `i % n` costs one
// careful vector each time that it wraps.
#include "cpu/lower/Accesses.h"
#include "cpu/lower/Combining.h"
#include "cpu/lower/Speculation.h"
#include "cpu/lower/Steps.h"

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
      emitter.remark(nest.ops.back(), fastpath::Fusion,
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
  /// A reduction's next step waits for its last, so a light body keeps several going.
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

  Assumptions speculate(llvm::Value *start) {
    Extents spans(nest.extents.size(), 1);
    spans[laneCounter] = length;
    Speculation speculation(emitter, nest, countersAt(start), spans);
    Assumptions assumptions;
    for (Operation *op : nest.ops) {
      Access access(op);
      if (!access.pointers)
        continue;
      if (access.mask)
        speculation.assumeTrue(access.mask);
      llvm::Value *stride = nullptr;
      if (std::optional<Speculation::Affine> form = speculation.assumeAffine(access.pointers)) {
        stride = form->strides.empty() ? builder.getInt64(0) : form->strides.begin()->second;
        assumptions.addresses[op] = {form->base, stride};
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
    std::string slow = isa<tile::LoadOp>(op) ? "gathered: " : "scattered: ";
    emitter.remark(op, fastpath::FullVectors,
                   stride == builder.getInt64(1)
                       ? "contiguous vectors of " + std::to_string(count) + " elements"
                   : stride == builder.getInt64(0) ? "one address for each row"
                   : stride ? slow + "its stride is not known to be 1 along any axis"
                            : slow + "its addresses are not known to be evenly spaced");
  }

  void emitStretches() {
    llvm::BasicBlock *before = builder.GetInsertBlock(), *head = newBlock(builder, "stretch");
    builder.CreateBr(head);
    builder.SetInsertPoint(head);
    llvm::PHINode *at = builder.CreatePHI(builder.getInt64Ty(), 2, "at");
    at->addIncoming(builder.getInt64(0), before);

    Assumptions assumptions = speculate(at);
    llvm::Value *end = builder.getInt64(length);
    if (!assumptions.reach && length % longCount == 0)
      return emitQuick(builder.getInt64(0), end, assumptions);
    llvm::Value *stretch = builder.CreateSub(end, at);
    if (assumptions.reach)
      stretch = builder.CreateBinaryIntrinsic(llvm::Intrinsic::umin, stretch, assumptions.reach);
    stretch = builder.CreateAnd(stretch, builder.getInt64(-int64_t{longCount}));
    auto quick = [&] {
      emitQuick(at, stretch, assumptions);
      return stretch;
    };
    auto careful = [&] {
      emitCareful(at);
      return builder.getInt64(count);
    };
    llvm::Value *taken = emitBranch(builder, builder.CreateIsNotNull(stretch), quick, careful);

    llvm::Value *next = builder.CreateAdd(at, taken);
    at->addIncoming(next, builder.GetInsertBlock());
    llvm::BasicBlock *after = newBlock(builder, "row.end");
    builder.CreateCondBr(builder.CreateICmpULT(next, end), head, after);
    builder.SetInsertPoint(after);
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
    forEachCombining([&](Combining &combining) { combining.beginStretch(start, longCount); });
    emitLoop(builder, stretch, longCount, [&](llvm::Value *taken) {
      Lanes lanes(emitter, countersAt(builder.CreateAdd(start, taken)), laneCounter, longCount);
      prefetcher.prefetch(lanes);
      for (const Element &element : assumptions.trueElements)
        lanes.bind(element, builder.getTrue());
      emitBody(lanes, [&](Operation *op) -> std::optional<EvenAddresses> {
        auto found = assumptions.addresses.find(op);
        if (found == assumptions.addresses.end())
          return std::nullopt;
        auto [first, stride] = found->second;
        return EvenAddresses{builder.CreateGEP(emitter.pointeeType(Access(op).pointers), first,
                                               builder.CreateMul(taken, stride)),
                             stride};
      });
    });
    forEachCombining([](Combining &combining) { combining.endStretch(); });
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
    emitBody(lanes, [](Operation *) { return std::nullopt; });
  }

  void emitBody(Lanes &lanes, function_ref<std::optional<EvenAddresses>(Operation *)> addressesOf) {
    SmallVector<std::pair<Element, llvm::Value *>> held;
    for (Operation *op : nest.ops) {
      Position position = spanning(*nestShapeOf(op));
      Values results;
      if (isAtomic(op))
        results = {emitUpdate(lanes, op, addressesOf(op), *atomics)};
      else if (Access(op).pointers)
        results = {emitTransfer(lanes, op, addressesOf(op))};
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
