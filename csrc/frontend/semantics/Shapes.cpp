#include "frontend/semantics/Shapes.h"

#include "frontend/Limits.h"
#include "frontend/semantics/Arithmetic.h"
#include "frontend/semantics/Conversions.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace despina::frontend {

static Shape withRank(Shape shape, size_t rank) {
  shape.insert(shape.begin(), rank - shape.size(), 1);
  return shape;
}

void checkShape(const Shape &shape) {
  if (shape.size() > MaxRank)
    throw Mistake("a tile may have at most ", MaxRank, " axes, the limit on rank, got ",
                  shape.size());
  int64_t count = 1;
  for (int64_t extent : shape) {
    if (extent < 1)
      throw Mistake("a tile's extents must be positive, got shape ", shape);
    uint64_t padded = std::bit_ceil(static_cast<uint64_t>(extent));
    if (std::cmp_greater(padded, MaxTileElements / count))
      throw Mistake("a tile may have at most ", MaxTileElements,
                    " elements, the limit on tile size, got shape ", shape,
                    std::ranges::all_of(shape, std::has_single_bit<uint64_t>)
                        ? ""
                        : "\nnote: each extent counts as the next power of 2");
    count *= static_cast<int64_t>(padded);
  }
}

unsigned checkAxis(int64_t axis, const Value &value) {
  auto rank = std::ssize(value.shape);
  if (axis < -rank || axis >= rank)
    throw Mistake("invalid axis ", axis, " for ", value, ", which has rank ", rank);
  return axis < 0 ? axis + rank : axis;
}

Value arange(int64_t start, int64_t end) {
  if (end <= start)
    throw Mistake("tl.arange needs an end greater than its start, got ", start, " and ", end);
  if (!std::in_range<int32_t>(start) || !std::in_range<int32_t>(end - 1))
    throw Mistake("tl.arange must fit in int32, got ", start, " and ", end);
  Shape shape{end - start};
  checkShape(shape);
  Value fromZero = apply("tile.iota", {}, Scalar::Int32, shape);
  return start == 0 ? fromZero : add(fromZero, Literal::ofInteger(start));
}

Shape commonShape(const Shape &a, const Shape &b) {
  if (a == b || b.empty())
    return a;
  size_t rank = std::max(a.size(), b.size());
  Shape common = withRank(a, rank), other = withRank(b, rank);
  for (size_t axis = 0; axis < rank; ++axis) {
    if (common[axis] != other[axis] && common[axis] != 1 && other[axis] != 1)
      throw Mistake("cannot broadcast shapes ", a, " and ", b, " together");
    common[axis] = std::max(common[axis], other[axis]);
  }
  return common;
}

Shape commonShape(const std::vector<Value> &values) {
  Shape common;
  for (const Value &value : values)
    common = commonShape(common, value.shape);
  return common;
}

Value broadcastTo(const Value &value, const Shape &shape) {
  if (value.shape == shape)
    return value;
  checkShape(shape);
  if (value.isScalar())
    return apply("tile.splat", {value.handle}, value.dtype, shape);
  auto expands = [](int64_t from, int64_t to) { return from == to || from == 1; };
  if (value.shape.size() > shape.size() ||
      !std::equal(value.shape.rbegin(), value.shape.rend(), shape.rbegin(), expands))
    throw Mistake("cannot broadcast ", value, " to shape ", shape);
  Value aligned = reshape(value, withRank(value.shape, shape.size()));
  if (aligned.shape == shape)
    return aligned;
  return apply("tile.broadcast", {aligned.handle}, value.dtype, shape);
}

std::vector<Value> broadcastTogether(std::vector<Value> values) {
  Shape common = commonShape(values);
  for (Value &value : values)
    value = broadcastTo(value, common);
  return values;
}

Value reshape(const Value &value, const Shape &shape) {
  if (value.shape == shape)
    return value;
  checkShape(shape);
  if (elementCount(shape) != elementCount(value.shape))
    throw Mistake("cannot reshape ", value, ", of ", elementCount(value.shape), " elements, to ",
                  shape, ", of ", elementCount(shape));
  if (value.isScalar())
    return broadcastTo(value, shape);
  return apply(shape.empty() ? "tile.item" : "tile.reshape", {value.handle}, value.dtype, shape);
}

Value permute(const Value &value, const std::vector<int64_t> &order) {
  std::vector<int32_t> axes;
  Shape shape;
  for (int64_t axis : order) {
    axes.push_back(static_cast<int32_t>(checkAxis(axis, value)));
    shape.push_back(value.shape[axes.back()]);
  }
  auto isRepeated = [&](int32_t axis) { return std::ranges::count(axes, axis) > 1; };
  if (axes.size() != value.shape.size() || std::ranges::any_of(axes, isRepeated))
    throw Mistake("a permutation must name each axis of ", value, " once, got ", order);
  if (std::ranges::is_sorted(axes))
    return value;
  return {builder().permute(value.handle, axes, irType(value.dtype, shape)), value.dtype, shape};
}

Value slice(const Value &value, const Shape &starts, const Shape &steps, const Shape &counts) {
  return {builder().slice(value.handle, starts, steps, irType(value.dtype, counts)), value.dtype,
          counts};
}

/// Whether `0 <= index < extent`, in the form that `tile::proveIndices` knows.
static Value isBelow(const Value &index, int64_t extent) {
  DType natural = index.dtype.bits() > 32 ? Scalar::UInt64 : Scalar::UInt32;
  return compare(Relation::Less, cast(index, natural), integerConstant(extent, natural));
}

static void assertInRange(Value isInRange, unsigned axis, const Value &tile) {
  if (const std::optional<Value> &reached = Session::current().activeElements;
      reached && isInRange.isScalar())
    isInRange = bitwiseOr(isInRange, logicalNot(*reached));
  builder().assertThat(isInRange.handle,
                       sentence("the index is out of range for axis ", axis, " of ", tile));
}

/// `indices` are `int32`. One that is out of range gives any value.
static Value gatherUnchecked(const Value &source, const Value &indices, unsigned axis) {
  return {
      builder().gather(source.handle, indices.handle, axis, irType(source.dtype, indices.shape)),
      source.dtype, indices.shape};
}

Value take(const Value &value, const Value &index, unsigned axis) {
  if (!index.isScalar() || !index.dtype.isInteger() || index.dtype == Scalar::Bool)
    throw Mistake("an index must be an integer scalar, got ", index,
                  index.isScalar() ? "" : "\nhelp: tl.gather takes a tile of indices");
  int64_t extent = value.shape[axis];
  Value position = cast(index, Scalar::Int32);
  if (index.dtype.isSigned()) {
    Literal length = Literal::ofInteger(extent);
    assertInRange(isBelow(add(cast(index, Scalar::Int64), length), 2 * extent), axis, value);
    Value isNegative = compare(Relation::Less, position, integerConstant(0, Scalar::Int32));
    position = where(isNegative, add(position, length), position);
  } else {
    assertInRange(isBelow(index, extent), axis, value);
  }
  Shape shape = value.shape;
  shape[axis] = 1;
  // An element that tl.map_elementwise has sent another way fails no assertion.
  position = where(isBelow(position, extent), position, Literal::ofInteger(0));
  return gatherUnchecked(value, broadcastTo(position, shape), axis);
}

Value join(const Value &first, const Value &second) {
  if (first.dtype != second.dtype)
    throw Mistake("tl.join needs operands of one type, got ", first, " and ", second);
  Shape half = commonShape(first.shape, second.shape);
  if (half.empty())
    return reshape(join(reshape(first, {1}), second), {2});
  Shape whole = half;
  whole.push_back(2);
  checkShape(whole);
  return apply("tile.join", handlesOf(broadcastTogether({first, second})), first.dtype, whole);
}

std::pair<Value, Value> split(const Value &value) {
  if (value.isScalar() || value.shape.back() != 2)
    throw Mistake("tl.split needs a last axis of extent 2, got ", value);
  if (value.shape.size() == 1) {
    auto [first, second] = split(reshape(value, {1, 2}));
    return {reshape(first, {}), reshape(second, {})};
  }
  Shape half(value.shape.begin(), value.shape.end() - 1);
  auto [first, second] = builder().split(value.handle, irType(value.dtype, half));
  return {{first, value.dtype, half}, {second, value.dtype, half}};
}

Value gather(const Value &source, const Value &indices, int64_t axis) {
  unsigned along = checkAxis(axis, source);
  if (!indices.dtype.isInteger())
    throw Mistake("tl.gather needs integer indices, got ", indices);
  Shape expected = source.shape;
  if (indices.shape.size() == expected.size())
    expected[along] = indices.shape[along];
  if (indices.shape != expected)
    throw Mistake("tl.gather needs indices shaped like the source on every axis but ", along,
                  ", got ", indices, " for ", source);
  Value isInRange = isBelow(indices, source.shape[along]);
  if (Session::current().options.debug)
    assertInRange(isInRange, along, source);
  Value result = gatherUnchecked(source, cast(indices, Scalar::Int32), along);
  return where(isInRange, result, integerConstant(0, source.dtype));
}

} // namespace despina::frontend
