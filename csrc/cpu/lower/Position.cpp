#include "cpu/lower/Position.h"

using namespace mlir;

namespace despina::cpu::lower {

int64_t Index::stepAlong(unsigned counter) const {
  auto found = steps.find(counter);
  return found == steps.end() ? 0 : found->second;
}

void Index::add(const Index &other, int64_t factor) {
  start += factor * other.start;
  for (auto [counter, step] : other.steps)
    if ((steps[counter] += factor * step) == 0)
      steps.erase(counter);
}

Extents countersFor(ArrayRef<int64_t> shape) {
  Extents counters(llvm::make_filter_range(shape, [](int64_t extent) { return extent != 1; }));
  return counters.empty() ? Extents{1} : counters;
}

Position spanning(ArrayRef<int64_t> shape) {
  Position position(shape.size());
  unsigned counter = 0;
  for (auto [index, extent] : llvm::zip_equal(position, shape))
    if (extent != 1)
      index.steps[counter++] = 1;
  return position;
}

Index flatten(const Position &position, ArrayRef<int64_t> strides) {
  Index distance;
  for (auto [index, stride] : llvm::zip_equal(position, strides))
    distance.add(index, stride);
  return distance;
}

Extents rowMajorStrides(ArrayRef<int64_t> shape) {
  Extents strides(shape.size());
  int64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0; stride *= shape[axis])
    strides[axis] = stride;
  return strides;
}

/// Each axis of the source must be a run of whole axes of the result.
static std::optional<Position> throughReshape(tile::ReshapeOp op, const Position &position) {
  ArrayRef<int64_t> from = shapeOf(op.getSource()), to = shapeOf(op.getResult());
  Position source(from.size());
  size_t next = to.size();
  for (size_t axis = from.size(); axis-- > 0;) {
    int64_t covered = 1;
    for (; covered < from[axis]; covered *= to[next])
      source[axis].add(position[--next], covered);
    if (covered != from[axis])
      return std::nullopt;
  }
  return source;
}

bool isView(Operation *op) {
  if (auto reshape = dyn_cast_if_present<tile::ReshapeOp>(op))
    return throughReshape(reshape, spanning(shapeOf(reshape.getResult()))).has_value();
  return isa_and_nonnull<tile::BroadcastOp, tile::PermuteOp, tile::SliceOp, tile::SplitOp>(op);
}

Element throughView(const Element &element) {
  const auto &[value, position] = element;
  Operation *op = value.getDefiningOp();
  Value source = op->getOperand(0);
  if (auto reshape = dyn_cast<tile::ReshapeOp>(op))
    return {source, *throughReshape(reshape, position)};

  Position moved(shapeOf(source).size());
  for (auto [axis, index] : llvm::enumerate(position)) {
    if (auto permute = dyn_cast<tile::PermuteOp>(op)) {
      moved[permute.getOrder()[axis]] = index;
    } else if (auto slice = dyn_cast<tile::SliceOp>(op)) {
      moved[axis].start = slice.getStarts()[axis];
      moved[axis].add(index, slice.getSteps()[axis]);
    } else if (shapeOf(source)[axis] != 1) {
      moved[axis] = index;
    }
  }
  if (isa<tile::SplitOp>(op))
    moved.back().start = cast<OpResult>(value).getResultNumber();
  return {source, moved};
}

Element throughViews(Element element, function_ref<bool(Value)> mayPass) {
  while (isView(element.first.getDefiningOp()) && mayPass(element.first))
    element = throughView(element);
  return element;
}

Position operandPosition(Operation *op, Value operand, const Position &position) {
  if (shapeOf(operand).empty())
    return {};
  return isa<tile::JoinOp>(op) ? Position(position.begin(), position.end() - 1) : position;
}

} // namespace despina::cpu::lower
