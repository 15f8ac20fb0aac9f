// DeferRowSums: let each thread keep its own part of a running softmax's denominator.
//
//   for:                                        for:
//     total = total * decay + sum(p, 1)   ==>     parts = parts * decay + sum of own columns of p
//                                               total = sum(parts, 1)
//
// Four threads share each row of a `wgmma`'s result. Their shuffles would come last in every
// softmax, where the next product waits for them.
//
// Legal when the terms are exponentials, which cannot cancel, and `decay` is `exp(old - max(old,
// ..))`, which cannot make a part overflow. Only the rounding then differs, as it does between any
// two orders of a sum. `enable_fp_fusion=False` keeps the rounding as written.
//
// Requires: simplified IR; warps chosen.
#include "gpu/Passes.h"
#include "gpu/analysis/Dots.h"
#include "gpu/rewrite/Rewriting.h"
#include "tile/passes/Rewriting.h"

using namespace mlir;

namespace despina::gpu {
namespace {

constexpr int64_t ThreadsInRow = 4, AdjacentColumns = FragmentColumns / ThreadsInRow;

struct RunningSum {
  BlockArgument total;
  Value decay;
  tile::ReduceOp rows;
};

bool isExponential(Value value) {
  return isa_and_nonnull<math::ExpOp, math::Exp2Op>(value.getDefiningOp());
}

bool isAtMostOne(Value decay) {
  auto difference = isExponential(decay)
                        ? decay.getDefiningOp()->getOperand(0).getDefiningOp<arith::SubFOp>()
                        : nullptr;
  Operation *peak = difference ? difference.getRhs().getDefiningOp() : nullptr;
  return isa_and_nonnull<arith::MaxNumFOp, arith::MaximumFOp>(peak) &&
         llvm::is_contained(peak->getOperands(), difference.getLhs());
}

bool sumsExponentialRows(tile::ReduceOp reduce) {
  Block &combiner = reduce.getCombiner().front();
  Operation &sum = combiner.front();
  return reduce.getSources().size() == 1 && reduce.getAxis() == 1 &&
         isExponential(reduce.getSources().front()) && isa<arith::AddFOp>(sum) &&
         combiner.getOperations().size() == 2 &&
         combiner.back().getOperand(0) == sum.getResult(0) &&
         llvm::all_of(combiner.getArguments(), [](Value side) { return side.hasOneUse(); });
}

/// Whether `terms` lies as the result of a `wgmma` does whose warps each have whole rows.
bool isInFragments(Value terms, const Context &context) {
  const Axes axes = axesOf(terms);
  if (axes.isPadded() || axes.length(0) < FragmentRows * context.options.numWarps ||
      axes.length(1) <= FragmentColumns)
    return false;
  SetVector<Value> sources;
  sources.insert(terms);
  for (size_t next = 0; next < sources.size(); ++next) {
    Operation *op = sources[next].getDefiningOp();
    if (auto dot = dyn_cast_if_present<tile::DotOp>(op))
      return chooseInstruction(dot, context).instruction == DotInstruction::Wgmma;
    if (op && op->hasTrait<OpTrait::Elementwise>())
      sources.insert_range(op->getOperands());
  }
  return false;
}

/// The one use of `value`, if it is an `Op`, and that op's other operand.
template <typename Op>
std::pair<Value, Value> soleUse(Value value) {
  auto op = value && value.hasOneUse() ? dyn_cast<Op>(*value.user_begin()) : nullptr;
  if (!op)
    return {};
  return {op.getResult(), op.getLhs() == value ? op.getRhs() : op.getLhs()};
}

std::optional<RunningSum> runningSumOf(BlockArgument total, scf::ForOp loop) {
  auto [decayed, decay] = soleUse<arith::MulFOp>(total);
  auto [next, added] = soleUse<arith::AddFOp>(decayed);
  auto rows = added ? added.getDefiningOp<tile::ReduceOp>() : nullptr;
  if (!rows || !rows->hasOneUse() || !next.hasOneUse() ||
      loop.getTiedLoopYieldedValue(total)->get() != next || tileTypeOf(total).getRank() != 1 ||
      !tileTypeOf(total).getElementType().isF32() || !sumsExponentialRows(rows) ||
      !isAtMostOne(decay))
    return std::nullopt;
  return RunningSum{total, decay, rows};
}

void defer(scf::ForOp loop, const RunningSum &sum) {
  ImplicitLocOpBuilder builder(sum.rows->getLoc(), loop);
  const Value terms = tile::ReduceOp(sum.rows).getSources().front();
  const int64_t rows = tileTypeOf(terms).getDimSize(0), columns = tileTypeOf(terms).getDimSize(1);
  const RankedTensorType partsType = tileTypeOf(terms).clone({rows, ThreadsInRow});
  auto spread = [&](Value vector, ArrayRef<int64_t> shape) -> Value {
    Value reshaped = tile::ReshapeOp::create(builder, tileTypeOf(vector).clone(shape), vector);
    return tile::BroadcastOp::create(builder, tileTypeOf(vector).clone(partsType.getShape()),
                                     reshaped);
  };
  auto sumAlong = [&](Value tile, unsigned axis) -> Value {
    auto reduce = cast<tile::ReduceOp>(builder.clone(*sum.rows));
    reduce->setOperand(0, tile);
    reduce.setAxis(axis);
    reduce.getResult(0).setType(RankedTensorType::Builder(tileTypeOf(tile)).dropDim(axis));
    return reduce.getResult(0);
  };

  // The first thread's part starts with all that there was.
  auto threadsType = RankedTensorType::get({ThreadsInRow}, builder.getI32Type());
  Value isFirst = arith::CmpIOp::create(
      builder, arith::CmpIPredicate::eq, tile::IotaOp::create(builder, threadsType),
      arith::ConstantOp::create(builder, builder.getZeroAttr(threadsType)));
  OpOperand *initial = loop.getTiedLoopInit(sum.total);
  Value mask = spread(isFirst, {1, ThreadsInRow}), before = spread(initial->get(), {rows, 1});
  initial->set(arith::SelectOp::create(
      builder, mask, before, arith::ConstantOp::create(builder, builder.getZeroAttr(partsType))));

  Operation *decayed = *sum.total.user_begin(), *next = *decayed->user_begin();
  builder.setInsertionPoint(next);
  BlockArgument(sum.total).setType(partsType);
  Value kept = arith::MulFOp::create(builder, sum.total, spread(sum.decay, {rows, 1}));
  Value fragments = tile::ReshapeOp::create(
      builder, partsType.clone({rows, columns / FragmentColumns, ThreadsInRow, AdjacentColumns}),
      terms);
  tile::replace(next, {arith::AddFOp::create(builder, kept, sumAlong(sumAlong(fragments, 3), 1))});
  decayed->erase();

  builder.setInsertionPointAfter(loop);
  OpResult parts = loop.getTiedLoopResult(sum.total);
  parts.setType(partsType);
  Value total = sumAlong(parts, 1);
  parts.replaceAllUsesExcept(total, total.getDefiningOp());
  sum.rows->erase();
}

} // namespace

void deferRowSums(func::FuncOp kernel, Context &context) {
  if (!context.allows(fastpath::RowSums) || !context.options.fuseMultiplyAdd)
    return;
  kernel.walk([&](scf::ForOp loop) {
    for (BlockArgument carried : llvm::make_filter_range(loop.getRegionIterArgs(), isTile)) {
      std::optional<RunningSum> sum = runningSumOf(carried, loop);
      if (!sum || !isInFragments(sum->rows.getSources().front(), context))
        continue;
      context.remark(sum->rows, fastpath::RowSums, "sum-deferred",
                     "summed across threads only after the loop");
      defer(loop, *sum);
    }
  });
}

} // namespace despina::gpu
