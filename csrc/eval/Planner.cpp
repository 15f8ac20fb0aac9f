#include "eval/Planner.h"

#include "eval/FactChecker.h"
#include "tile/analysis/Polling.h"

#include <mlir/Transforms/RegionUtils.h>

using namespace mlir;

namespace despina::eval {

Slot Planner::allocate(size_t size) {
  std::vector<Slot> &unused = spare[size];
  if (unused.empty())
    return {std::exchange(cells, cells + size), size};
  Slot slot = unused.back();
  unused.pop_back();
  return slot;
}

std::vector<Slot> Planner::define(ValueRange values) {
  for (Value value : values) {
    auto tile = dyn_cast<RankedTensorType>(value.getType());
    slots[value] = allocate(tile ? tile.getNumElements() : lanes);
  }
  return (*this)[values];
}

std::vector<Slot> Planner::operator[](ValueRange values) const {
  std::vector<Slot> found;
  for (Value value : values)
    found.push_back((*this)[value]);
  return found;
}

/// The last op of the value's own block that uses it, directly or in a region.
static Operation *lastUser(OpResult value) {
  Operation *last = value.getOwner();
  for (Operation *user : value.getUsers())
    if (Operation *ancestor = last->getBlock()->findAncestorOpInBlock(*user);
        last->isBeforeInBlock(ancestor))
      last = ancestor;
  return last;
}

void Planner::check(ValueRange values, Steps &steps) {
  if (!checker || lanes != 1)
    return;
  for (Value value : values)
    if (Step step = checker->check(value, (*this)[value]))
      steps.push_back(std::move(step));
}

Routine Planner::plan(Block &block) {
  std::vector<Slot> inputs = define(block.getArguments());
  Steps steps;
  check(block.getArguments(), steps);
  DenseMap<Operation *, SmallVector<Slot, 2>> dyingAt;
  for (Operation &op : block.without_terminator()) {
    define(op.getResults());
    steps.push_back(planOp(&op));
    if (const tile::Polling polling = tile::pollingOf(&op); polling != tile::Polling::None)
      steps.emplace_back([isRetry = polling == tile::Polling::Retrying](Frame &frame) {
        frame.countTry(isRetry);
      });
    check(op.getResults(), steps);
    for (OpResult result : op.getResults())
      dyingAt[lastUser(result)].push_back((*this)[result]);
    for (Slot slot : dyingAt.lookup(&op))
      spare[slot.size].push_back(slot);
  }
  return {std::move(inputs), std::move(steps), (*this)[block.getTerminator()->getOperands()]};
}

Routine Planner::planLanes(Block &block, size_t width) {
  size_t outerLanes = std::exchange(lanes, width);

  // Within the block, a scalar from outside it stands in every lane.
  SetVector<Value> captured;
  if (width != 1)
    getUsedValuesDefinedAbove(*block.getParent(), captured);
  std::vector<Slot> scalars = (*this)[captured.getArrayRef()];
  Steps steps;
  for (auto [scalar, wide] : llvm::zip_equal(scalars, define(captured.getArrayRef())))
    steps.emplace_back(
        [from = scalar, to = wide](Frame &frame) { llvm::fill(frame[to], frame[from][0]); });

  Routine routine = plan(block);
  routine.steps.insert(routine.steps.begin(), steps.begin(), steps.end());
  for (auto [value, scalar] : llvm::zip_equal(captured, scalars))
    slots[value] = scalar;
  lanes = outerLanes;
  return routine;
}

Step Planner::planOp(Operation *op) {
  for (auto family :
       {planArithmetic, planShape, planMemory, planControlFlow, planCombining, planProgram})
    if (Step step = family(op, *this))
      return step;
  throw CompilerBug("the evaluator does not know " + op->getName().getStringRef().str());
}

AxisView::AxisView(Type tile, unsigned axis) {
  for (auto [index, extent] : llvm::enumerate(tile::shapeOf(tile))) {
    if (index < axis)
      outer *= extent;
    else if (index == axis)
      along = extent;
    else
      inner *= extent;
  }
}

SmallVector<int64_t> coordinatesOf(size_t index, ArrayRef<int64_t> shape) {
  SmallVector<int64_t> coordinates(shape.size());
  for (size_t axis = shape.size(); axis-- > 0; index /= shape[axis])
    coordinates[axis] = static_cast<int64_t>(index % shape[axis]);
  return coordinates;
}

std::string atElement(size_t index, ArrayRef<int64_t> shape) {
  if (shape.empty())
    return "";
  auto text = [](int64_t coordinate) { return std::to_string(coordinate); };
  return " at element [" + llvm::join(llvm::map_range(coordinatesOf(index, shape), text), ", ") +
         "]";
}

} // namespace despina::eval
