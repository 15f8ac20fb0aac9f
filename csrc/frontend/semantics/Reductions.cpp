#include "frontend/semantics/Reductions.h"

#include "frontend/semantics/Arithmetic.h"
#include "frontend/semantics/Conversions.h"
#include "frontend/semantics/Keywords.h"
#include "frontend/semantics/Shapes.h"

namespace despina::frontend {

namespace {

unsigned checkSources(const std::vector<Value> &sources, int64_t axis) {
  if (sources.empty())
    throw Mistake("a reduction or scan needs at least one input");
  for (const Value &source : sources)
    if (source.shape != sources[0].shape)
      throw Mistake("the inputs of a reduction or scan need one shape, got ", sources[0], " and ",
                    source);
  return checkAxis(axis, sources[0]);
}

Builder::Body buildCombiner(const std::vector<Value> &sources, const Combiner &combine) {
  Builder &ir = builder();
  Builder::Block block = ir.newBlock();
  Builder::Inside inside(ir, block);
  std::vector<Value> arguments;
  for (size_t index = 0; index < 2 * sources.size(); ++index) {
    DType dtype = sources[index % sources.size()].dtype;
    arguments.push_back({ir.addArgument(block, irType(dtype)), dtype, {}});
  }
  std::vector<Value> results = combine(arguments);
  if (results.size() != sources.size())
    throw Mistake("the combining function must return ", sources.size(), " values, got ",
                  results.size());
  for (size_t index = 0; index < results.size(); ++index) {
    Value &result = results[index];
    DType dtype = sources[index].dtype;
    // The language's own promotions, as of bfloat16 by tl.maximum, are undone.
    if (!result.isScalar() || result.dtype.isFloat() != dtype.isFloat())
      throw Mistake("the combining function must return ", dtype, ", got ", result);
    result = cast(result, dtype);
  }
  return {block, handlesOf(results)};
}

std::vector<Value> withHandles(std::vector<Value> values, const Builder::Values &handles) {
  for (size_t index = 0; index < values.size(); ++index)
    values[index].handle = handles[index];
  return values;
}

Shape productShape(const Value &a, const Value &b) {
  size_t rank = a.shape.size();
  if (rank < 2 || b.shape.size() != rank)
    throw Mistake("tl.dot needs two tiles of equal rank, 2 or more, got ", a, " and ", b);
  if (!std::equal(a.shape.begin(), a.shape.end() - 2, b.shape.begin()))
    throw Mistake("tl.dot needs equal batch dimensions, got ", a, " and ", b);
  if (a.shape.back() != b.shape[rank - 2])
    throw Mistake("tl.dot needs equal inner dimensions, got ", a.shape.back(), " and ",
                  b.shape[rank - 2],
                  a.shape.back() == b.shape.back()
                      ? "\nhelp: did you mean to transpose the second operand, with tl.trans?"
                      : "");
  Shape shape = a.shape;
  shape.back() = b.shape.back();
  checkShape(shape);
  return shape;
}

DType productType(DType a, DType b, DType wish) {
  if (a != b && !(a.isFloat8() && b.isFloat8()))
    throw Mistake("tl.dot needs operands of one type, got ", a, " and ", b);
  if (a == Scalar::Int8)
    return Scalar::Int32;
  if (!a.isFloat())
    throw Mistake("tl.dot needs floats or int8, got ", a);
  if (wish == Scalar::BFloat16)
    throw Mistake("tl.dot cannot accumulate in bfloat16\n"
                  "help: accumulate in float32, and convert the result with .to(tl.bfloat16)");
  if (a == Scalar::Float64)
    return a;
  bool mayBeHalf = a == Scalar::Float16 || a.isFloat8();
  return mayBeHalf && wish == Scalar::Float16 ? wish : Scalar::Float32;
}

/// The IR has one batch axis at most.
Value withOneBatchAxis(const Value &value) {
  if (value.shape.size() <= 3)
    return value;
  int64_t rows = value.shape.end()[-2], columns = value.shape.back();
  return reshape(value, {elementCount(value.shape) / (rows * columns), rows, columns});
}

} // namespace

std::vector<Value> reduce(const std::vector<Value> &sources, int64_t axis,
                          const Combiner &combine) {
  unsigned along = checkSources(sources, axis);
  Builder::Body combiner = buildCombiner(sources, combine);
  std::vector<Value> results =
      withHandles(sources, builder().reduce(handlesOf(sources), along, combiner));
  for (Value &result : results)
    result.shape.erase(result.shape.begin() + along);
  return results;
}

std::vector<Value> scan(const std::vector<Value> &sources, int64_t axis, const Combiner &combine,
                        bool reverse) {
  unsigned along = checkSources(sources, axis);
  Builder::Body combiner = buildCombiner(sources, combine);
  return withHandles(sources, builder().scan(handlesOf(sources), along, reverse, combiner));
}

Value histogram(const Value &source, int64_t bins, const std::optional<Value> &mask) {
  if (source.shape.size() != 1 || !source.dtype.isInteger())
    throw Mistake("tl.histogram needs integers of rank 1, got ", source);
  if (mask && mask->dtype != Scalar::Bool)
    throw Mistake("a mask must be boolean, got ", *mask);
  checkShape({bins});
  Value bounded = source;
  if (source.dtype.bits() > 32) // Truncation must not bring a far value into range.
    bounded = minimum(cast(source, Scalar::UInt64), Literal::ofInteger(bins), false);
  Builder::Values operands{cast(bounded, Scalar::Int32).handle};
  if (mask)
    operands.push_back(broadcastTo(*mask, source.shape).handle);
  return apply("tile.histogram", operands, Scalar::Int32, {bins});
}

Value dot(const Value &a, const Value &b, const std::optional<Value> &acc,
          const std::string &precision, std::optional<int64_t> maxImpreciseAcc, DType result) {
  if (a.dtype.isFloat8() && b.dtype.isFloat8() &&
      (a.dtype == Scalar::Float8E4B15 || b.dtype == Scalar::Float8E4B15))
    return dot(cast(a, Scalar::Float16), cast(b, Scalar::Float16), acc, precision, {}, result);

  Shape shape = productShape(a, b);
  DType dtype = productType(a.dtype, b.dtype, acc ? acc->dtype : result);
  if (acc && (acc->dtype != dtype || acc->shape != shape))
    throw Mistake("tl.dot of ", a, " and ", b, " needs an accumulator of ", dtype, shape, ", got ",
                  *acc);
  std::string_view asked = choose("input_precision", precision,
                                  {{"tf32", "tf32"},
                                   {"ieee", "ieee"},
                                   {"tf32x3", "tf32x3"},
                                   {"bf16x3", "bf16x3"},
                                   {"bf16x6", "bf16x6"}});
  std::optional<unsigned> imprecise;
  if (maxImpreciseAcc && a.dtype.isFloat8()) {
    if (*maxImpreciseAcc < 0 || *maxImpreciseAcc > a.shape.back())
      throw Mistake("max_num_imprecise_acc must be between 0 and the inner dimension, ",
                    a.shape.back(), ", got ", *maxImpreciseAcc);
    imprecise = *maxImpreciseAcc;
  }

  Value left = withOneBatchAxis(a), right = withOneBatchAxis(b);
  Value sum = withOneBatchAxis(acc ? *acc : broadcastTo(integerConstant(0, dtype), shape));
  sum.handle = builder().dot(left.handle, right.handle, sum.handle,
                             a.dtype == Scalar::Float32 ? asked : "ieee", imprecise);
  return reshape(sum, shape);
}

Value dotScaled(const Value &a, const Value &b, const Value &acc, const Value &aScales,
                const Value &bScales, Value expanded) {
  expanded.handle = builder().dotScaled(a.handle, b.handle, acc.handle, aScales.handle,
                                        bScales.handle, expanded.handle);
  return expanded;
}

} // namespace despina::frontend
