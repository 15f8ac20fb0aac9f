#include "tile/passes/WidenAddresses.h"

#include "tile/BuilderState.h"
#include "tile/analysis/Values.h"
#include "tile/passes/Rewriting.h"
#include "tile/passes/WideningPlan.h"

using namespace mlir;

namespace despina::tile {

namespace {

/// Makes the twins in program order, so that each op finds those of its operands.
class Widener {
public:
  explicit Widener(const WideningPlan &plan) : plan(plan) {}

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
    for (OpOperand &use : op->getOpOperands())
      if (plan.isDoubtful(use) && twins.contains(use.get()))
        assertExact(use);
    if (!slotsOf(op->getResults()).empty())
      makeTwins(op);
    if (plan.isLargeBox(op))
      TypeSwitch<Operation *>(op).Case<ReadOp, WriteOp>([&](auto box) { visitBox(box); });
    else
      redirect(op);
  }

  void visitRegions(Operation *op) {
    for (Region &region : op->getRegions())
      for (Block &block : region)
        visit(block);
  }

  void assertExact(OpOperand &use) {
    ImplicitLocOpBuilder builder(use.getOwner()->getLoc(), use.getOwner());
    const Value wrapped = use.get();
    auto equalsTwin = [&](Value wide) -> Value {
      return arith::CmpIOp::create(builder, arith::CmpIPredicate::eq, wide, twinOf(wrapped));
    };
    auto agreesUnsigned = [&] {
      return equalsTwin(arith::ExtUIOp::create(builder, wideType(wrapped), wrapped));
    };
    Value agree;
    if (isMark(wrapped.getDefiningOp(), UnsignedMark)) {
      agree = agreesUnsigned();
    } else if (integerBits(wrapped) != 32) {
      agree = equalsTwin(wrapped);
    } else {
      agree = equalsTwin(arith::ExtSIOp::create(builder, wideType(wrapped), wrapped));
      // A signed product that was cast loses nothing until it passes 2^32.
      if (isa<arith::ShRUIOp>(use.getOwner()))
        agree = arith::OrIOp::create(builder, agree, agreesUnsigned());
    }
    AssertOp::create(builder, agree,
                     "a 32-bit value has overflowed that could be either an offset into a large "
                     "tensor or a hash. Compute an offset from .to(tl.int64), or make a hash wrap "
                     "with .to(tl.int32, bitcast=True)");
  }

  static Value lowBitsOf(OpBuilder &builder, Value wide) {
    Type narrow = withElement(wide.getType(), builder.getI32Type());
    return builder.createOrFold<arith::TruncIOp>(wide.getLoc(), narrow, wide);
  }

  void redirect(Operation *op) {
    OpBuilder builder(op);
    auto changes = [&](OpOperand &use) { return plan.takesTwin(use) && twins.contains(use.get()); };
    bool anyChanges = llvm::any_of(op->getOpOperands(), changes);
    for (OpOperand &use : op->getOpOperands())
      if (anyChanges && plan.takesTwin(use))
        use.set(twinOf(use.get()));
      else if (plan.takesLowBits(use))
        use.set(lowBitsOf(builder, twinOf(use.get())));
  }

  /// Along an axis whose extent fits 32 bits, so does every offset that is in bounds. Along any
  /// other, the array is made to start close to the box.
  template <typename BoxOp>
  void visitBox(BoxOp box) {
    SmallVector<Value> farOffsets;
    for (auto [offset, extent] : llvm::zip_equal(box.getOffsets(), box.getExtents()))
      farOffsets.push_back(plan.ranges.fitsInt32(extent) ? Value() : twins.lookup(offset));
    redirect(box);

    ImplicitLocOpBuilder builder(box.getLoc(), box);
    auto constant = [&](int64_t value) { return integerConstant(builder, value, 64); };
    for (auto [axis, offset] : llvm::enumerate(farOffsets)) {
      if (!offset)
        continue;
      Value extent = box.getExtents()[axis];
      auto isHuge =
          arith::CmpIOp::create(builder, arith::CmpIPredicate::sgt, extent, constant(INT32_MAX));
      if (farOffsets.size() > 1)
        isHuge->setAttr(HugeExtentAttr, builder.getUnitAttr());
      Value start = arith::AndIOp::create(builder, offset, constant(INT32_MIN / 2));
      start = arith::MaxSIOp::create(builder, start, constant(0));
      start = arith::SelectOp::create(builder, isHuge, start, constant(0));
      Value distance = arith::MulIOp::create(builder, start, box.getStrides()[axis]);
      box.getBaseMutable().set(OffsetOp::create(builder, box.getBase(), distance));
      box.getExtentsMutable()[axis].set(arith::SubIOp::create(builder, extent, start));
      box.getOffsetsMutable()[axis].set(
          lowBitsOf(builder, arith::SubIOp::create(builder, offset, start)));
    }
  }

  /// What went below zero on the way is taken to have been meant to wrap.
  Value unsignedTwinOf(ImplicitLocOpBuilder &builder, Operation *op) {
    Value value = op->getOperand(0);
    Type type = wideType(value);
    Value extended = arith::ExtUIOp::create(builder, type, value), twin = twins.lookup(value);
    if (!twin || plan.stops(op))
      return extended;
    Value zero = arith::ConstantOp::create(builder, builder.getZeroAttr(type));
    Value isNegative = arith::CmpIOp::create(builder, arith::CmpIPredicate::slt, twin, zero);
    return arith::SelectOp::create(builder, isNegative, extended, twin);
  }

  void makeTwins(Operation *op) {
    ImplicitLocOpBuilder builder(op->getLoc(), op);
    Value source = op->getOperand(0);
    if (isa<arith::ExtUIOp>(op) || isMark(op, UnsignedMark))
      return keep(op->getResult(0), unsignedTwinOf(builder, op));
    if (isa<arith::ExtSIOp, arith::TruncIOp>(op))
      return keep(op->getResult(0), twinOf(source));

    Operation *wide = builder.clone(*op);
    for (OpOperand &operand : operandsPassed(wide))
      operand.set(twinOf(operand.get()));
    // A division of 64 bits is several times slower.
    auto fits = [&](Value operand) { return plan.ranges.fitsInt32(operand); };
    if (isa<arith::DivSIOp, arith::RemSIOp>(op) && integerBits(source) == 32 &&
        llvm::all_of(op->getOperands(), fits)) {
      builder.setInsertionPoint(wide);
      for (OpOperand &operand : wide->getOpOperands())
        operand.set(lowBitsOf(builder, operand.get()));
      return keep(op->getResult(0), twinOf(wide->getResult(0)));
    }
    if (Operation *combiner = plainCombinerOf(wide))
      for (Value value :
           {combiner->getOperand(0), combiner->getOperand(1), Value(combiner->getResult(0))})
        value.setType(builder.getI64Type());
    for (auto [result, twin] : llvm::zip_equal(op->getResults(), wide->getResults())) {
      twin.setType(wideType(result));
      keep(result, twin);
    }
  }

  void keep(Value value, Value twin) { twins[value] = twin; }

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

  const WideningPlan &plan;
  DenseMap<Value, Value> twins;
  /// What stands for the twin of a 32-bit value that cannot have wrapped.
  DenseMap<Value, Value> extensions;
};

/// The frontend counts in 64 bits wherever a bound might be widened, and most never need to.
void narrowLoops(func::FuncOp kernel) {
  ExactRanges ranges(kernel);
  kernel.walk([&](scf::ForOp loop) {
    Value index = loop.getInductionVar();
    MutableArrayRef<OpOperand> bounds = loop->getOpOperands().take_front(3);
    if (integerBits(index) == 32 ||
        !llvm::all_of(bounds, [&](OpOperand &use) { return ranges.fitsInt32(use.get()); }))
      return;
    ImplicitLocOpBuilder builder(loop.getLoc(), loop);
    for (OpOperand &use : bounds)
      use.set(builder.createOrFold<arith::TruncIOp>(builder.getI32Type(), use.get()));
    index.setType(builder.getI32Type());
    builder.setInsertionPointToStart(loop.getBody());
    auto wide = arith::ExtSIOp::create(builder, builder.getI64Type(), index);
    index.replaceAllUsesExcept(wide, wide);
  });
}

} // namespace

bool mayBeWidened(Builder::Value handle) {
  Value value = unwrap(handle);
  if (Operation *op = value.getDefiningOp())
    return !operandsPassed(op).empty() || isa<scf::ForOp, scf::WhileOp, scf::IfOp>(op);
  return !isa_and_nonnull<func::FuncOp>(value.getParentBlock()->getParentOp());
}

void widenAddresses(Module &module, std::span<const unsigned> largeParameters) {
  func::FuncOp kernel = module.kernel();
  Widener(WideningPlan(kernel, largeParameters)).visit(kernel.front());
  kernel.walk([](HintOp hint) {
    if (isMark(hint, SealedMark) || isMark(hint, UnsignedMark) || isMark(hint, ExactMark))
      replace(hint, hint.getSource());
  });
  narrowLoops(kernel);
  for (unsigned parameter : largeParameters)
    kernel.setArgAttr(parameter, LargeAttr, UnitAttr::get(kernel.getContext()));
}

} // namespace despina::tile
