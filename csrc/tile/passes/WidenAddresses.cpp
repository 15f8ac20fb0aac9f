#include "tile/passes/WidenAddresses.h"

#include "tile/BuilderState.h"
#include "tile/analysis/Incoming.h"
#include "tile/analysis/Values.h"
#include "tile/passes/Rewriting.h"

using namespace mlir;

namespace despina::tile {

namespace {

/// The width of a value's integers; 0 if it holds none.
unsigned integerBits(Value value) {
  auto type = dyn_cast<IntegerType>(getElementTypeOrSelf(value));
  return type ? type.getWidth() : 0;
}

bool isMark(Operation *op, StringRef mark) {
  return isa_and_nonnull<HintOp>(op) && op->hasAttr(mark);
}

bool isArithmetic(Operation *op) {
  return isa_and_nonnull<arith::AddIOp, arith::SubIOp, arith::MulIOp>(op);
}

bool truncatesExact(Operation *op) {
  return isa_and_nonnull<arith::TruncIOp>(op) &&
         isMark(op->getOperand(0).getDefiningOp(), ExactMark);
}

/// The operands that widening goes on to from the op's results.
MutableArrayRef<OpOperand> operandsPassed(Operation *op) {
  if (isMark(op, SealedMark) || isMark(op, ExactMark))
    return {};
  if (isArithmetic(op) || isa<arith::MinSIOp, arith::MaxSIOp, SplatOp, ItemOp, BroadcastOp,
                              ReshapeOp, PermuteOp, SliceOp, JoinOp, SplitOp, HintOp>(op))
    return op->getOpOperands();
  if (isa<arith::SelectOp>(op))
    return op->getOpOperands().drop_front();
  if (isa<GatherOp>(op) || (isa<arith::ExtSIOp>(op) && integerBits(op->getOperand(0)) == 32))
    return op->getOpOperands().take_front();
  return {};
}

SmallVector<Value> sourcesOf(Value value) {
  SmallVector<Value> sources = incomingValues(value);
  if (Operation *op = value.getDefiningOp())
    for (OpOperand &operand : operandsPassed(op))
      sources.push_back(operand.get());
  return sources;
}

/// Decides what to widen. Every search is a work list, since chains can be deeper than the stack.
class Plan {
public:
  explicit Plan(func::FuncOp kernel) {
    kernel.walk([&](Operation *op) { survey(op); });
    mayWrap = computedFrom(std::move(mayWrap));
    followMasks();
    followPaths();
    SetVector<Value> offsets;
    offsets.insert_range(make_filter_range(paths, [&](Value each) { return needsTwin(each); }));
    fromOffsets = computedFrom(std::move(offsets));
    while (followConditions())
      followPaths();
  }

  bool needsTwin(Value value) const { return paths.contains(value) && mayWrap.contains(value); }
  /// Whether `use` is to take the twin of its value.
  bool takesTwin(OpOperand &use) const { return roots.contains(&use); }

private:
  void survey(Operation *op) {
    for (Value result : op->getResults())
      noteSources(result);
    for (Region &region : op->getRegions())
      for (Block &block : region)
        for (Value argument : block.getArguments())
          noteSources(argument);
    if ((isArithmetic(op) && integerBits(op->getResult(0)) == 32) || truncatesExact(op))
      mayWrap.insert(op->getResult(0));
    if (isMark(op, ExactMark))
      addRoot(op->getOpOperand(0));

    TypeSwitch<Operation *>(op)
        .Case([&](OffsetOp offset) { addRoot(offset.getOffsetMutable()); })
        .Case<ReadOp, WriteOp>([&](auto box) {
          for (MutableOperandRange group : {box.getExtentsMutable(), box.getStridesMutable()})
            for (OpOperand &use : group)
              addRoot(use);
        })
        .Case<LoadOp, StoreOp, AtomicOp>([&](auto access) {
          if (Value mask = access.getMask())
            masks.insert(mask);
        })
        .Case<scf::IfOp, scf::ConditionOp, AssertOp, AssumeOp>(
            [&](auto test) { conditions.insert(test.getCondition()); })
        .Case([&](arith::SelectOp select) {
          if (holdsPointers(select))
            conditions.insert(select.getCondition());
        });
  }

  void noteSources(Value value) {
    if (integerBits(value) >= 32)
      for (Value source : sourcesOf(value))
        users[source].push_back(value);
  }

  SetVector<Value> computedFrom(SetVector<Value> values) const {
    for (size_t next = 0; next < values.size(); ++next)
      if (auto found = users.find(values[next]); found != users.end())
        values.insert_range(found->second);
    return values;
  }

  void addRoot(OpOperand &use) {
    roots.insert(&use);
    paths.insert(use.get());
  }

  void followPaths() {
    for (; nextPath < paths.size(); ++nextPath) {
      Value value = paths[nextPath];
      paths.insert_range(sourcesOf(value));
      if (auto select = value.getDefiningOp<arith::SelectOp>())
        conditions.insert(select.getCondition());
    }
  }

  /// Follows a boolean one step back. Gives the comparison that makes it, if that may be widened.
  static arith::CmpIOp stepBack(Value boolean, SetVector<Value> &pending) {
    pending.insert_range(incomingValues(boolean));
    Operation *op = boolean.getDefiningOp();
    if (auto comparison = dyn_cast_if_present<arith::CmpIOp>(op);
        comparison && integerBits(comparison.getLhs()) >= 32)
      return comparison;
    if (op && (!operandsPassed(op).empty() ||
               isa<arith::AndIOp, arith::OrIOp, arith::XOrIOp, arith::CmpIOp>(op)))
      for (Value operand : op->getOperands())
        if (integerBits(operand) == 1)
          pending.insert(operand);
    return {};
  }

  void widen(arith::CmpIOp comparison) {
    addRoot(comparison.getLhsMutable());
    addRoot(comparison.getRhsMutable());
  }

  void followMasks() {
    for (size_t next = 0; next < masks.size(); ++next)
      if (arith::CmpIOp comparison = stepBack(masks[next], masks)) {
        if (orders(comparison))
          widen(comparison);
        else // An equality is no bound, and may well match a key against a hash.
          conditions.insert(comparison);
      }
  }

  static bool orders(arith::CmpIOp comparison) {
    return comparison.getPredicate() != arith::CmpIPredicate::eq &&
           comparison.getPredicate() != arith::CmpIPredicate::ne;
  }

  /// A condition may as well test a hash, which must go on wrapping.
  bool concernsAddresses(arith::CmpIOp comparison) const {
    return (orders(comparison) && integerBits(comparison.getLhs()) == 64) ||
           fromOffsets.contains(comparison.getLhs()) || fromOffsets.contains(comparison.getRhs());
  }

  /// Returns whether there are new paths to follow.
  bool followConditions() {
    for (; nextCondition < conditions.size(); ++nextCondition)
      if (arith::CmpIOp comparison = stepBack(conditions[nextCondition], conditions);
          comparison && concernsAddresses(comparison))
        widen(comparison);
    return nextPath < paths.size();
  }

  DenseMap<Value, SmallVector<Value, 2>> users;
  /// The integers that would have another value if 32-bit arithmetic did not wrap.
  SetVector<Value> mayWrap;
  DenseSet<OpOperand *> roots;
  /// The integers that lead to a root.
  SetVector<Value> paths;
  SetVector<Value> fromOffsets;
  SetVector<Value> masks, conditions;
  size_t nextPath = 0, nextCondition = 0;
};

/// Makes the twins in program order, so that each op finds those of its operands.
class Widener {
public:
  explicit Widener(const Plan &plan) : plan(plan) {}

  void visit(Block &block) {
    // The plan knows nothing of the ops that are made on the way.
    for (Operation *op : llvm::to_vector(llvm::make_pointer_range(block)))
      visit(op);
  }

private:
  static Type wideType(Value value) {
    return withElement(value.getType(), IntegerType::get(value.getContext(), 64));
  }

  Value twinOf(Value value) {
    if (Value twin = twins.lookup(value))
      return twin;
    if (integerBits(value) == 64)
      return value;
    OpBuilder builder(value.getContext());
    builder.setInsertionPointAfterValue(value);
    Value &extended = extensions[value];
    if (!extended)
      extended = arith::ExtSIOp::create(builder, value.getLoc(), wideType(value), value);
    return extended;
  }

  void visit(Operation *op) {
    if (auto loop = dyn_cast<scf::ForOp>(op))
      return visitFor(loop);
    if (auto loop = dyn_cast<scf::WhileOp>(op))
      return visitWhile(loop);
    if (auto branch = dyn_cast<scf::IfOp>(op))
      return visitIf(branch);
    visitRegions(op);
    if (!slotsOf(op->getResults()).empty())
      makeTwins(op);
    redirect(op);
  }

  void visitRegions(Operation *op) {
    for (Region &region : op->getRegions())
      for (Block &block : region)
        visit(block);
  }

  void redirect(Operation *op) {
    auto changes = [&](OpOperand &use) { return plan.takesTwin(use) && twins.contains(use.get()); };
    if (llvm::none_of(op->getOpOperands(), changes))
      return;
    for (OpOperand &use : op->getOpOperands())
      if (plan.takesTwin(use))
        use.set(twinOf(use.get()));
  }

  void makeTwins(Operation *op) {
    if (isa<arith::ExtSIOp, arith::TruncIOp>(op)) {
      Value twin = twinOf(op->getOperand(0));
      twins[op->getResult(0)] = twin;
      return;
    }
    Operation *wide = OpBuilder(op).clone(*op);
    for (OpOperand &operand : operandsPassed(wide))
      operand.set(twinOf(operand.get()));
    for (auto [result, twin] : llvm::zip_equal(op->getResults(), wide->getResults())) {
      twin.setType(wideType(result));
      twins[result] = twin;
    }
  }

  /// The positions at which `values`, or else `alike`, need a twin.
  SmallVector<unsigned> slotsOf(ValueRange values, ValueRange alike = {}) const {
    SmallVector<unsigned> slots;
    for (unsigned slot : llvm::seq(values.size()))
      if (plan.needsTwin(values[slot]) || (!alike.empty() && plan.needsTwin(alike[slot])))
        slots.push_back(slot);
    return slots;
  }

  void addTwinArguments(Block *block, ArrayRef<unsigned> slots, unsigned first = 0) {
    for (unsigned slot : slots) {
      Value argument = block->getArgument(first + slot);
      twins[argument] = block->addArgument(wideType(argument), argument.getLoc());
    }
  }

  void addTwinOperands(Operation *op, ArrayRef<unsigned> slots, unsigned first = 0) {
    for (unsigned slot : slots)
      op->insertOperands(op->getNumOperands(), twinOf(op->getOperand(first + slot)));
  }

  void addTwinResults(Operation *op, ArrayRef<unsigned> slots) {
    if (slots.empty())
      return;
    SmallVector<Type> types(op->getResultTypes());
    unsigned count = types.size();
    for (unsigned slot : slots)
      types.push_back(wideType(op->getResult(slot)));
    Operation *larger = rebuild(op, op->getOperands(), types);
    for (auto [slot, twin] : llvm::zip_equal(slots, larger->getResults().drop_front(count)))
      twins[larger->getResult(slot)] = twin;
    replace(op, larger->getResults().take_front(count));
  }

  void visitFor(scf::ForOp loop) {
    SmallVector<unsigned> slots = slotsOf(loop.getResults(), loop.getRegionIterArgs());
    addTwinArguments(loop.getBody(), slots, 1);
    visitRegions(loop);
    addTwinOperands(loop, slots, loop.getNumControlOperands());
    addTwinOperands(loop.getBody()->getTerminator(), slots);
    addTwinResults(loop, slots);
  }

  void visitWhile(scf::WhileOp loop) {
    SmallVector<unsigned> entering = slotsOf(loop.getBeforeArguments());
    SmallVector<unsigned> leaving = slotsOf(loop.getResults(), loop.getAfterArguments());
    addTwinArguments(loop.getBeforeBody(), entering);
    addTwinArguments(loop.getAfterBody(), leaving);
    visitRegions(loop);
    addTwinOperands(loop, entering);
    addTwinOperands(loop.getYieldOp(), entering);
    addTwinOperands(loop.getConditionOp(), leaving, 1);
    addTwinResults(loop, leaving);
  }

  void visitIf(scf::IfOp branch) {
    SmallVector<unsigned> slots = slotsOf(branch.getResults());
    visitRegions(branch);
    for (Region &region : branch->getRegions())
      for (Block &block : region)
        addTwinOperands(block.getTerminator(), slots);
    addTwinResults(branch, slots);
  }

  const Plan &plan;
  DenseMap<Value, Value> twins;
  /// What stands for the twin of a 32-bit value that cannot have wrapped.
  DenseMap<Value, Value> extensions;
};

} // namespace

bool mayBeWidened(Builder::Value handle) {
  Value value = unwrap(handle);
  if (Operation *op = value.getDefiningOp())
    return !operandsPassed(op).empty() || truncatesExact(op) ||
           isa<scf::ForOp, scf::WhileOp, scf::IfOp>(op);
  return !isa_and_nonnull<func::FuncOp>(value.getParentBlock()->getParentOp());
}

void widenAddresses(Module &module) {
  func::FuncOp kernel = module.kernel();
  Widener(Plan(kernel)).visit(kernel.front());
  kernel.walk([](HintOp hint) {
    if (isMark(hint, SealedMark) || isMark(hint, ExactMark))
      replace(hint, hint.getSource());
  });
}

} // namespace despina::tile
