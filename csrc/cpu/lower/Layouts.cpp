#include "cpu/lower/Layouts.h"

#include "tile/analysis/Values.h"

using namespace mlir;

namespace despina::cpu::lower {

/// An estimate: blocks with a shorter side take longer to transpose than to gather.
static constexpr int64_t MinTransposedExtent = 8;

Extents stridesWithInner(ArrayRef<int64_t> shape, unsigned inner) {
  Extents others(shape);
  others[inner] = 1;
  Extents strides = rowMajorStrides(others);
  for (auto [axis, stride] : llvm::enumerate(strides))
    stride = shape[axis] == 1 ? 0 : axis == inner ? 1 : stride * shape[inner];
  return strides;
}

Layouts::Layouts(func::FuncOp kernel, Schedule &schedule, int64_t lanes) : lanes(lanes) {
  visit(kernel.front(), schedule);
}

Extents Layouts::stridesOf(Value tile) const {
  return stridesWithInner(shapeOf(tile), innerAxes.lookup_or(tile, shapeOf(tile).size() - 1));
}

void Layouts::visit(Block &block, Schedule &schedule) {
  for (Step &step : schedule.stepsOf(block)) {
    if (step.isNest()) {
      visitNest(step);
      continue;
    }
    for (std::unique_ptr<Step> &load : step.operandLoads)
      if (load)
        visitNest(*load);
    for (Region &region : step.ops[0]->getRegions())
      for (Block &nested : region)
        visit(nested, schedule);
  }
}

/// The reads that go to the scratch area.
static SmallVector<Element> readsFromOutside(const Step &nest) {
  DenseSet<Operation *> own(nest.ops.begin(), nest.ops.end());
  SmallVector<Element> elements;
  for (const Step::Read &read : nest.reads)
    if (!own.contains(read.element.first.getDefiningOp()))
      elements.push_back(read.element);
  return elements;
}

unsigned Layouts::chooseLaneCounter(const Step &nest) const {
  unsigned best = 0;
  double bestScore = 0;
  for (auto [counter, extent] : llvm::enumerate(nest.extents)) {
    // A vector that is read across the grain costs as much as a few that are not.
    double cost = 1;
    for (const auto &[tile, position] : readsFromOutside(nest))
      if (std::abs(flatten(position, stridesOf(tile)).stepAlong(counter)) > 1)
        cost += 3;
    double score = static_cast<double>(std::min(extent, lanes)) / cost;
    if (score >= bestScore)
      std::tie(best, bestScore) = std::pair(counter, score);
  }
  return best;
}

void Layouts::visitNest(Step &nest) {
  if (!nest.laneCounter)
    nest.laneCounter = chooseLaneCounter(nest);
  for (Operation *op : nest.ops) {
    Position position = spanning(*nestShapeOf(op));
    if (auto reduce = dyn_cast<tile::ReduceOp>(op))
      position.erase(position.begin() + reduce.getAxis());
    auto inner = llvm::find_if(
        position, [&](const Index &index) { return index.stepAlong(*nest.laneCounter) != 0; });
    auto varies = [](const Index &index) { return !index.steps.empty(); };
    if (inner != position.end() && std::any_of(inner + 1, position.end(), varies))
      for (Value result : op->getResults())
        innerAxes[result] = inner - position.begin();
  }
}

SmallVector<std::pair<Value, Extents>> Layouts::transposedFor(const Step &nest) const {
  llvm::MapVector<Value, Extents> wanted;
  DenseSet<Value> readAlongGrain;
  for (const auto &[tile, position] : readsFromOutside(nest)) {
    Extents strides = stridesOf(tile);
    int64_t step = flatten(position, strides).stepAlong(*nest.laneCounter);
    if (step == 1)
      readAlongGrain.insert(tile);
    if (step < MinTransposedExtent)
      continue;
    ArrayRef<int64_t> shape = shapeOf(tile);
    int64_t grain = shape[llvm::find(strides, 1) - strides.begin()];
    for (auto [axis, index] : llvm::enumerate(position))
      if (index.stepAlong(*nest.laneCounter) == 1 &&
          std::min(shape[axis], grain) >= MinTransposedExtent)
        wanted.try_emplace(tile, stridesWithInner(shape, axis));
  }
  wanted.remove_if([&](const auto &entry) { return readAlongGrain.contains(entry.first); });
  return SmallVector<std::pair<Value, Extents>>(wanted.begin(), wanted.end());
}

} // namespace despina::cpu::lower
