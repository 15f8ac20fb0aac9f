#include "cpu/lower/Schedule.h"

#include "tile/analysis/Values.h"

using namespace mlir;

namespace despina::cpu::lower {

static bool isScalarArithmetic(Operation *op) {
  return (op->hasTrait<OpTrait::Elementwise>() || isa<arith::ConstantOp>(op)) &&
         !tile::isTile(op->getResult(0));
}

/// Whether a combiner can run on whole vectors, taking both sides of each branch.
static bool worksOnLanes(Region &combiner) {
  auto check = [](Operation *op) {
    bool suits = isScalarArithmetic(op) || isa<scf::IfOp, scf::YieldOp, tile::YieldOp>(op);
    return WalkResult(success(suits && llvm::none_of(op->getOperands(), tile::isTile)));
  };
  return !combiner.walk(check).wasInterrupted();
}

std::optional<ArrayRef<int64_t>> nestShapeOf(Operation *op) {
  Value spanned = Access(op).pointers;
  if (isa<tile::ReduceOp, tile::ScanOp>(op) && worksOnLanes(op->getRegion(0)))
    spanned = op->getOperand(0);
  else if (op->hasTrait<OpTrait::Elementwise>() || isa<tile::JoinOp, tile::GatherOp>(op))
    spanned = op->getResult(0);
  if (!spanned || !tile::isTile(spanned))
    return std::nullopt;
  return shapeOf(spanned);
}

class Scheduler {
public:
  Scheduler(Schedule &schedule, const Recomputation &recomputation, const Options &options)
      : schedule(schedule), recomputation(recomputation), options(options) {}

  void scheduleBlock(Block &block, Step *parent) {
    schedule.steps[&block];
    for (Operation &op : llvm::reverse(block)) {
      if (op.getNumResults() != 0 && recomputation.contains(op.getResult(0)))
        continue;
      if (isScalarArithmetic(&op))
        sinkScalar(&op);
      else if (std::optional<ArrayRef<int64_t>> shape = nestShapeOf(&op))
        placeInNest(&op, *shape, parent);
      else
        placeAlone(&op, parent);
    }
  }

private:
  struct Reader {
    Step *step;
    bool isElementwise;
  };

  Step &prependStep(Block *block, Step *parent) {
    std::list<Step> &steps = schedule.stepsOf(*block);
    steps.push_front({.block = block, .parent = parent, .followers = steps.size()});
    return steps.front();
  }

  /// `mayShare` says that `step` handles `element` alone while it stands at its position.
  void noteRead(Step &step, const Element &element, bool mayShare) {
    recomputation.forEachSource(element, [&](const Element &source) {
      Value value = source.first;
      bool isElementwise = mayShare && tile::isTile(value) &&
                           source.second == spanning(shapeOf(value)) &&
                           (!step.isNest() || step.extents == countersFor(shapeOf(value)));
      if (tile::isTile(value))
        step.reads.push_back({source, isElementwise});
      Step *reader = &step;
      while (reader && reader->block != value.getParentBlock())
        reader = reader->parent;
      if (reader)
        readers[value].push_back({reader, isElementwise && reader == &step});
    });
  }

  void noteWholeRead(Step &step, Value value, bool mayShare) {
    noteRead(step, {value, spanning(shapeOf(value))}, mayShare);
  }

  SmallVector<Reader> readersOf(Operation *op) {
    SmallVector<Reader> all;
    for (Value result : op->getResults())
      llvm::append_range(all, readers[result]);
    return all;
  }

  static Step *earliest(ArrayRef<Reader> all) {
    auto isLater = [](Reader a, Reader b) { return a.step->followers < b.step->followers; };
    return all.empty() ? nullptr : llvm::max_element(all, isLater)->step;
  }

  /// Left where it was, it would stand between nests that could have been one.
  void sinkScalar(Operation *op) {
    Step *step = earliest(readersOf(op));
    if (!step)
      return;
    step->scalars.insert(step->scalars.begin(), op);
    for (Value operand : op->getOperands())
      noteWholeRead(*step, operand, false);
  }

  void placeAlone(Operation *op, Step *parent) {
    Step &step = prependStep(op->getBlock(), parent);
    step.ops = {op};
    step.effects = tile::effectsOf(op);
    if (op->walk([](tile::AssertOp) { return WalkResult::interrupt(); }).wasInterrupted())
      mayStop.insert(&step);
    bool movesTiles =
        isa<scf::ForOp, scf::WhileOp, scf::YieldOp, scf::ConditionOp, tile::ReshapeOp>(op);
    for (OpOperand &use : op->getOpOperands()) {
      bool isAddend = isa<tile::DotOp>(op) && use.getOperandNumber() == 2;
      noteWholeRead(step, use.get(), movesTiles || isAddend);
    }
    if (auto dot = dyn_cast<tile::DotOp>(op); dot && options.allows(fastpath::Trimming))
      step.stored = findStoredPart(dot, recomputation);
    for (const Element &condition : llvm::concat<Element>(step.stored[0], step.stored[1]))
      noteRead(step, condition, false);
    for (Region &region : op->getRegions())
      for (Block &block : region)
        scheduleBlock(block, &step);
  }

  /// The counter along which an access seems to be contiguous.
  std::optional<unsigned> contiguousCounter(Operation *op, ArrayRef<int64_t> shape) const {
    if (Value pointers = Access(op).pointers)
      for (unsigned counter : llvm::reverse(llvm::seq<unsigned>(countersFor(shape).size())))
        if (recomputation.likelyStride({pointers, spanning(shape)}, counter) == 1)
          return counter;
    return std::nullopt;
  }

  void placeInNest(Operation *op, ArrayRef<int64_t> shape, Step *parent) {
    std::optional<unsigned> counter = contiguousCounter(op, shape);
    tile::Effects effects = tile::effectsOf(op);
    if (placeInDot(op, counter, effects))
      return;

    Step *nest = options.allows(fastpath::Fusion) ? nestToJoin(op, countersFor(shape)) : nullptr;
    if (!nest || (counter && nest->laneCounter && counter != nest->laneCounter) ||
        !mayDelay(effects, *nest)) {
      nest = &prependStep(op->getBlock(), parent);
      nest->extents = countersFor(shape);
    }
    nest->ops.insert(nest->ops.begin(), op);
    if (counter)
      nest->laneCounter = counter;
    absorb(*nest, effects);
    for (Value result : op->getResults())
      if (llvm::any_of(readers[result], [&](Reader reader) { return reader.step != nest; }))
        schedule.escaping.insert(result);
    noteOperands(*nest, op, shape);
  }

  void noteOperands(Step &nest, Operation *op, ArrayRef<int64_t> shape) {
    for (OpOperand &use : op->getOpOperands())
      if (isa<tile::GatherOp>(op) && use.getOperandNumber() == 0)
        noteWholeRead(nest, use.get(), false);
      else
        noteRead(nest, {use.get(), operandPosition(op, use.get(), spanning(shape))}, true);
    op->walk([&](Operation *nested) {
      for (Value operand : nested->getOperands())
        if (nested != op && !op->isAncestor(operand.getParentBlock()->getParentOp()))
          noteWholeRead(nest, operand, false);
    });
  }

  Step *nestToJoin(Operation *op, const Extents &extents) {
    SmallVector<Reader> all = readersOf(op);
    Step *first = earliest(all);
    if (!isa<tile::StoreOp, tile::ReduceOp>(op)) {
      auto suits = [&](Reader reader) { return reader.step != first || reader.isElementwise; };
      return first && first->extents == extents && llvm::all_of(all, suits) ? first : nullptr;
    }
    std::list<Step> &steps = schedule.stepsOf(*op->getBlock());
    auto next = llvm::find_if(steps, [](const Step &step) { return step.isNest(); });
    bool suits = next != steps.end() && next->extents == extents &&
                 (!first || first->followers < next->followers);
    return suits ? &*next : nullptr;
  }

  /// A load that only a dot reads is left to the dot, which may read the tensor itself.
  bool placeInDot(Operation *op, std::optional<unsigned> counter, const tile::Effects &effects) {
    if (!isa<tile::LoadOp>(op) || !counter || !options.allows(fastpath::DirectOperands))
      return false;
    Value loaded = op->getResult(0), operand = loaded;
    if (operand.hasOneUse() && isa<tile::PermuteOp>(*operand.user_begin()))
      operand = operand.user_begin()->getResult(0);
    if (!operand.hasOneUse() || shapeOf(loaded).size() != 2 ||
        countersFor(shapeOf(loaded)).size() != 2)
      return false;
    OpOperand &use = *operand.use_begin();
    if (!isa<tile::DotOp>(use.getOwner()) || use.getOperandNumber() == 2 ||
        use.getOwner()->getBlock() != op->getBlock())
      return false;
    Step &dot = *readers[loaded].front().step;
    if (!mayDelay(effects, dot))
      return false;

    dot.operandLoads[use.getOperandNumber()] = std::make_unique<Step>(
        Step{.ops = {op}, .extents = countersFor(shapeOf(loaded)), .laneCounter = counter});
    absorb(dot, effects);
    schedule.escaping.insert(loaded);
    for (Value source : op->getOperands())
      noteWholeRead(dot, source, false);
    return true;
  }

  static void absorb(Step &step, const tile::Effects &effects) {
    step.effects.reads.merge(effects.reads);
    step.effects.writes.merge(effects.writes);
    step.effects.synchronizes |= effects.synchronizes;
  }

  /// Whether an op with these effects may run as late as `target`. If it may only because some
  /// parameters do not overlap, that is recorded.
  bool mayDelay(const tile::Effects &effects, const Step &target) {
    if (effects.reads.empty() && effects.writes.empty())
      return true;
    std::set<std::pair<uint32_t, uint32_t>> assumed;
    auto areApart = [&](const tile::Targets &first, const tile::Targets &second) {
      if (first.empty() || second.empty())
        return true;
      for (unsigned a : first.parameters)
        for (unsigned b : second.parameters)
          assumed.insert(std::minmax(a, b));
      return !first.unknown && !second.unknown && !options.general &&
             options.allows(fastpath::Guards);
    };
    for (const Step &step : schedule.stepsOf(*target.block)) {
      const tile::Effects &crossed = step.effects;
      if (effects.synchronizes || crossed.synchronizes ||
          !areApart(effects.reads, crossed.writes) || !areApart(effects.writes, crossed.reads) ||
          !areApart(effects.writes, crossed.writes))
        return false;
      if (!effects.writes.empty() && mayStop.contains(&step))
        return false;
      if (&step == &target)
        break;
    }
    if (llvm::any_of(assumed, [](auto pair) { return pair.first == pair.second; }))
      return false;
    schedule.disjoint.merge(assumed);
    return true;
  }

  Schedule &schedule;
  const Recomputation &recomputation;
  const Options &options;
  /// The steps of a value's own block that read it.
  DenseMap<Value, SmallVector<Reader, 2>> readers;
  /// The steps that hold an assertion. Whoever sees it fail expects the earlier writes to be done.
  DenseSet<const Step *> mayStop;
};

Schedule::Schedule(func::FuncOp kernel, const Recomputation &recomputation,
                   const Options &options) {
  Scheduler(*this, recomputation, options).scheduleBlock(kernel.front(), nullptr);
}

} // namespace despina::cpu::lower
