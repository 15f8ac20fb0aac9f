#include "cpu/lower/Prepare.h"

#include "cpu/lower/Position.h"
#include "tile/analysis/Values.h"
#include "tile/passes/Rewriting.h"

using namespace mlir;

namespace despina::cpu::lower {

/// Replaces each source of `op` with `before` of it, and each result with `after` of it.
static void surround(Operation *op, function_ref<Value(ImplicitLocOpBuilder &, Value)> before,
                     function_ref<Value(ImplicitLocOpBuilder &, Value)> after) {
  ImplicitLocOpBuilder builder(op->getLoc(), op);
  for (OpOperand &source : op->getOpOperands())
    source.set(before(builder, source.get()));
  builder.setInsertionPointAfter(op);
  for (Value result : op->getResults()) {
    Value changed = after(builder, result);
    result.replaceAllUsesExcept(changed, changed.getDefiningOp());
  }
}

//   scan reverse (x)  ==>  flip(scan(flip(x)))
static void runForward(tile::ScanOp scan) {
  auto flip = [&](ImplicitLocOpBuilder &builder, Value value) -> Value {
    Extents starts(shapeOf(value).size(), 0), steps(starts.size(), 1);
    starts[scan.getAxis()] = shapeOf(value)[scan.getAxis()] - 1;
    steps[scan.getAxis()] = -1;
    return tile::SliceOp::create(builder, value.getType(), value, starts, steps);
  };
  surround(scan, flip, flip);
  scan.setReverse(false);
}

/// A lane adds its elements one after another, which 11 bits or 8 do not survive.
static void widenSum(Operation *op) {
  Block &combiner = op->getRegion(0).front();
  auto sum = dyn_cast<arith::AddFOp>(combiner.front());
  if (!sum || tile::elementBits(sum.getType()) != 16 || op->getNumOperands() != 1 ||
      combiner.getOperations().size() != 2 ||
      !llvm::all_of(sum->getOperands(), [&](Value v) { return v.getParentBlock() == &combiner; }))
    return;
  Type narrow = sum.getType(), wide = Float32Type::get(op->getContext());
  auto convertTo = [](Type element) {
    return [element](ImplicitLocOpBuilder &builder, Value value) -> Value {
      return tile::ConvertOp::create(builder, tile::withElement(value.getType(), element), value);
    };
  };
  op->getResult(0).setType(tile::withElement(op->getResult(0).getType(), wide));
  for (Value value : {Value(combiner.getArgument(0)), Value(combiner.getArgument(1)), Value(sum)})
    value.setType(wide);
  surround(op, convertTo(wide), convertTo(narrow));
}

static void dropCombining(Operation *op) {
  ImplicitLocOpBuilder builder(op->getLoc(), op);
  SmallVector<Value> results;
  for (auto [source, result] : llvm::zip_equal(op->getOperands(), op->getResults()))
    if (tile::isTile(result))
      results.push_back(tile::ReshapeOp::create(builder, result.getType(), source));
    else
      results.push_back(tile::ItemOp::create(builder, result.getType(), source));
  tile::replace(op, results);
}

template <typename CombiningOp>
static void prepareCombining(CombiningOp op) {
  if (shapeOf(op.getSources()[0])[op.getAxis()] == 1)
    return dropCombining(op);
  if constexpr (std::is_same_v<CombiningOp, tile::ScanOp>)
    if (op.getReverse())
      runForward(op);
  widenSum(op);
}

void prepare(func::FuncOp kernel) {
  SmallVector<Operation *> ops;
  kernel.walk([&](Operation *op) { ops.push_back(op); });
  for (Operation *op : ops)
    TypeSwitch<Operation *>(op)
        .Case([](tile::HintOp hint) { tile::replace(hint, hint.getSource()); })
        .Case([](tile::AssumeOp promise) { promise.erase(); })
        .Case<tile::ReduceOp, tile::ScanOp>([](auto combining) { prepareCombining(combining); });
}

} // namespace despina::cpu::lower
