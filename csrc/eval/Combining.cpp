// Reductions, scans and histograms.
//
// Elements are combined pairwise, in a balanced tree that keeps their order. Rounding errors then
// grow with the logarithm of the extent, as they do on a GPU, and the pairs of one level are
// independent, so the combiner runs on many at once.
#include "eval/Planner.h"

using namespace mlir;

namespace despina::eval {

namespace {

/// Copies of the sources, in which pairs of elements are combined in batches.
class Workspace {
public:
  Workspace(Frame &frame, const Routine &combiner, ArrayRef<Slot> sources)
      : frame(frame), combiner(combiner) {
    for (Slot source : sources)
      tiles.emplace_back(frame[source].begin(), frame[source].end());
  }

  /// By the next flush, element `right` will hold its combination with element `left`.
  void combine(size_t left, size_t right) {
    pairs.emplace_back(left, right);
    if (pairs.size() == combiner.inputs[0].size)
      flush();
  }

  void flush() {
    if (pairs.empty())
      return;
    for (auto [source, tile] : llvm::enumerate(tiles)) {
      std::span<uint64_t> lefts = frame[combiner.inputs[source]];
      std::span<uint64_t> rights = frame[combiner.inputs[tiles.size() + source]];
      for (auto [lane, pair] : llvm::enumerate(pairs)) {
        lefts[lane] = tile[pair.first];
        rights[lane] = tile[pair.second];
      }
    }
    frame.run(combiner.steps);
    for (auto [tile, output] : llvm::zip_equal(tiles, combiner.outputs))
      for (auto [pair, cell] : llvm::zip(pairs, frame[output]))
        tile[pair.second] = cell;
    pairs.clear();
  }

  std::vector<std::vector<uint64_t>> tiles;

private:
  Frame &frame;
  const Routine &combiner;
  std::vector<std::pair<size_t, size_t>> pairs;
};

} // namespace

static Routine planCombiner(Region &combiner, Planner &planner) {
  // Idle lanes compute on stale cells, which is harmless only for pure arithmetic.
  bool lanesAreIndependent = llvm::all_of(combiner.front().without_terminator(), [](Operation &op) {
    bool isArithmetic = op.hasTrait<OpTrait::Elementwise>() && !isa<tile::InlineAsmOp>(op);
    return (isArithmetic || isa<arith::ConstantOp>(op)) &&
           tile::shapeOf(op.getResult(0).getType()).empty();
  });
  return planner.planLanes(combiner.front(), lanesAreIndependent ? 32 : 1);
}

/// Combines positions `left` and `right` along the axis, in every line of the tile.
static void combineLines(Workspace &work, const AxisView &view, size_t left, size_t right) {
  for (size_t outer = 0; outer < view.outer; ++outer)
    for (size_t inner = 0; inner < view.inner; ++inner)
      work.combine(view.at(outer, left, inner), view.at(outer, right, inner));
}

// After each level, the last position of each run of `2 * half` holds the total of that run.
static Step planReduce(tile::ReduceOp op, Planner &planner) {
  AxisView view(op.getSources()[0].getType(), op.getAxis());
  return [view, sources = planner[op.getSources()], results = planner[op.getResults()],
          combiner = planCombiner(op.getCombiner(), planner)](Frame &frame) {
    Workspace work(frame, combiner, sources);
    for (size_t half = 1; half < view.along; half *= 2) {
      for (size_t middle = half; middle < view.along; middle += 2 * half)
        combineLines(work, view, middle - 1, std::min(middle + half, view.along) - 1);
      work.flush();
    }
    for (auto [tile, result] : llvm::zip_equal(work.tiles, results))
      for (auto [line, cell] : llvm::enumerate(frame[result]))
        cell = tile[view.at(line / view.inner, view.along - 1, line % view.inner)];
  };
}

// After each level, each run of `2 * half` positions holds its own prefixes.
static Step planScan(tile::ScanOp op, Planner &planner) {
  AxisView view(op.getSources()[0].getType(), op.getAxis());
  return [view, sources = planner[op.getSources()], results = planner[op.getResults()],
          combiner = planCombiner(op.getCombiner(), planner),
          reverse = op.getReverse()](Frame &frame) {
    Workspace work(frame, combiner, sources);
    auto position = [&](size_t met) { return reverse ? view.along - 1 - met : met; };
    for (size_t half = 1; half < view.along; half *= 2) {
      for (size_t met = half; met < view.along; ++met)
        if (met & half)
          combineLines(work, view, position((met & ~(half - 1)) - 1), position(met));
      work.flush();
    }
    for (auto [tile, result] : llvm::zip_equal(work.tiles, results))
      llvm::copy(tile, frame[result].begin());
  };
}

static Step planHistogram(tile::HistogramOp op, Planner &planner) {
  return [source = planner[op.getSource()], mask = planner[op.getMask()],
          result = planner[op.getResult()]](Frame &frame) {
    llvm::fill(frame[result], 0);
    for (auto [index, bin] : llvm::enumerate(frame[source]))
      if (bin < result.size && (mask.size == 0 || frame[mask][index]))
        ++frame[result][bin];
  };
}

Step planCombining(Operation *op, Planner &planner) {
  return TypeSwitch<Operation *, Step>(op)
      .Case([&](tile::ReduceOp reduce) { return planReduce(reduce, planner); })
      .Case([&](tile::ScanOp scan) { return planScan(scan, planner); })
      .Case([&](tile::HistogramOp histogram) { return planHistogram(histogram, planner); })
      .Default(Step());
}

} // namespace despina::eval
