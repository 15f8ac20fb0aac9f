// BroadcastRepeats: where a tile repeats its elements, say so with a broadcast.
//
//   load(p + k // 2 : 32)   ==>  repeat(load(p + j : 16), 2)      k = 2 j
//   join(x, x)              ==>  repeat(x, 2)
//
// This is how kernels read packed weights and the scales of groups. The smaller load has wider
// vectors and can be pipelined, and a broadcast takes any layout at no cost, so the values are
// unpacked by the threads that use them.
//
// Legal when the address analysis proves that pointers, mask and fill are constant over the runs.
//
// Requires: simplified IR, with induction scalarized; `simplify` afterwards.
#include "gpu/Passes.h"
#include "tile/analysis/Assumptions.h"
#include "tile/passes/IndexTiles.h"

using namespace mlir;

namespace despina::gpu {
namespace {

using Shape = SmallVector<int64_t, 4>;

/// Repeats each element of `tile` `runs[axis]` times along each axis.
Value repeat(ImplicitLocOpBuilder &builder, Value tile, ArrayRef<int64_t> runs) {
  RankedTensorType type = tileTypeOf(tile);
  Shape single, repeated, whole;
  for (auto [extent, run] : llvm::zip_equal(type.getShape(), runs)) {
    whole.push_back(extent * run);
    single.push_back(extent);
    repeated.push_back(extent == 1 ? run : extent);
    if (extent > 1 && run > 1) {
      single.push_back(1);
      repeated.push_back(run);
    }
  }
  tile = tile::ReshapeOp::create(builder, type.clone(single), tile);
  tile = tile::BroadcastOp::create(builder, type.clone(repeated), tile);
  return tile::ReshapeOp::create(builder, type.clone(whole), tile);
}

/// Builds the first element of each run of a tile, from those of the tiles that it is made of.
class FirstOfRuns {
public:
  FirstOfRuns(ImplicitLocOpBuilder &builder, ArrayRef<int64_t> runs)
      : builder(builder), runs(runs) {}

  /// Null if that would take an exchange between threads.
  Value of(Value tile) {
    if (!isTile(tile))
      return tile;
    if (auto found = known.find(tile); found != known.end())
      return found->second;
    Value first = build(tile);
    return known[tile] = first;
  }

private:
  Value build(Value tile) {
    RankedTensorType type = tileTypeOf(tile);
    Shape shape, steps;
    for (auto [extent, run] : llvm::zip_equal(type.getShape(), runs)) {
      steps.push_back(std::min(extent, run));
      shape.push_back(extent / steps.back());
    }
    if (type.getShape() == ArrayRef(shape))
      return tile;
    Operation *op = tile.getDefiningOp();
    bool passesThrough = op && (isa<tile::BroadcastOp>(op) || op->hasTrait<OpTrait::Elementwise>());
    if (!passesThrough || isa<tile::InlineAsmOp, tile::HintOp>(op)) {
      if (!tile::isIndexTile(tile))
        return {};
      return tile::SliceOp::create(builder, type.clone(shape), tile, Shape(shape.size()), steps);
    }
    auto operands = llvm::map_to_vector(op->getOperands(), [&](Value from) { return of(from); });
    if (llvm::is_contained(operands, Value()))
      return {};
    Operation *copy = builder.clone(*op);
    copy->setOperands(operands);
    copy->getResult(0).setType(type.clone(shape));
    return copy->getResult(0);
  }

  ImplicitLocOpBuilder &builder;
  ArrayRef<int64_t> runs;
  DenseMap<Value, Value> known;
};

int64_t runAlong(unsigned axis, tile::LoadOp load, const tile::FactAnalysis &facts) {
  ArrayRef<int64_t> shape = tileTypeOf(load).getShape();
  int64_t run = shape[axis] & -shape[axis];
  for (Value operand : load->getOperands())
    if (run > 1 && !tile::isUniform(operand))
      run = std::min(run, facts.of(operand).constancy(shape, axis));
  return run;
}

bool compact(tile::LoadOp load, ArrayRef<int64_t> runs) {
  ImplicitLocOpBuilder builder(load.getLoc(), load);
  FirstOfRuns first(builder, runs);
  auto operands = llvm::map_to_vector(load->getOperands(), [&](Value x) { return first.of(x); });
  if (llvm::is_contained(operands, Value()))
    return false;
  Type type = tile::withElement(operands.front().getType(), getElementTypeOrSelf(load.getType()));
  Value compacted = tile::rebuild(load, operands, type)->getResult(0);
  load.replaceAllUsesWith(repeat(builder, compacted, runs));
  return true;
}

/// An index from which something is subtracted, such as a convolution's padding, is often negative
/// and masked. A guard that it is not would fail at every launch.
bool onlyAdds(Value index, unsigned depth = 0) {
  // Not tuned: it only bounds the search.
  constexpr unsigned Deepest = 8;
  Operation *op = index.getDefiningOp();
  if (APInt constant; matchPattern(index, m_ConstantInt(&constant)))
    return constant.isNonNegative();
  if (!isa_and_nonnull<arith::AddIOp, arith::MulIOp, arith::ExtSIOp, tile::SplatOp,
                       tile::BroadcastOp, tile::ReshapeOp>(op))
    return !isa_and_nonnull<arith::SubIOp>(op);
  return depth < Deepest &&
         llvm::all_of(op->getOperands(), [&](Value term) { return onlyAdds(term, depth + 1); });
}

void compactLoads(func::FuncOp kernel, Context &context) {
  SmallVector<tile::LoadOp> loads;
  kernel.walk([&](tile::LoadOp load) {
    if (isTile(load) && !load.getIsVolatile() && !hasPadding(load))
      loads.push_back(load);
  });
  tile::Findings all = tile::findWithGuards(
      kernel, context.guards,
      [&](const tile::FactAnalysis &facts) {
        tile::Findings runs;
        for (tile::LoadOp load : loads)
          for (unsigned axis : llvm::seq(axesOf(load).rank()))
            runs.push_back(runAlong(axis, load, facts));
        return runs;
      },
      [](Value index) { return onlyAdds(index); });
  ArrayRef<int64_t> rest = all;
  for (tile::LoadOp load : loads) {
    ArrayRef<int64_t> runs = rest.take_front(axesOf(load).rank());
    rest = rest.drop_front(runs.size());
    if (int64_t times = llvm::product_of(runs); times > 1 && compact(load, runs))
      context.remark(load, fastpath::Repeats, "read-once",
                     "reads each address once, where the kernel names it " + Twine(times) +
                         " times");
  }
}

} // namespace

void broadcastRepeats(func::FuncOp kernel, Context &context) {
  if (!context.allows(fastpath::Repeats))
    return;
  compactLoads(kernel, context);
  kernel.walk([](tile::JoinOp join) {
    if (join.getFirst() != join.getSecond())
      return;
    ImplicitLocOpBuilder builder(join.getLoc(), join);
    Shape single(join.getType().getShape());
    single.back() = 1;
    Value column = tile::ReshapeOp::create(builder, join.getType().clone(single), join.getFirst());
    tile::replace(join, tile::BroadcastOp::create(builder, join.getType(), column).getResult());
  });
}

} // namespace despina::gpu
