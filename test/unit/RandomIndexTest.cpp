// Random index arithmetic, full of negatives and wrap-around. The evaluator checks every fact and
// launch bound against the real values, and the passes must not change what is stored.
#include "TileHarness.h"
#include "tile/passes/Passes.h"

#include <gtest/gtest.h>
#include <mlir/IR/ImplicitLocOpBuilder.h>

#include <random>

using namespace mlir;

namespace despina::test {
namespace {

using Shape = SmallVector<int64_t>;

constexpr const char *emptyKernel = R"(
  func.func @random(%in: !tile.ptr<i64> {tile.divisibility = 16}, %out: !tile.ptr<i64>,
                    %any: i32, %aligned: i32 {tile.divisibility = 16},
                    %wide: i64 {tile.divisibility = 16}) { return })";

class Generator {
public:
  Generator(func::FuncOp kernel, std::mt19937_64 &random)
      : kernel(kernel), random(random), builder(kernel.getLoc(), &kernel.front().back()) {}

  void build() {
    Shape shape = pick<Shape>({{32}, {64}, {4, 16}, {8, 1, 8}, {12}, {6, 8}, {3, 2, 4}, {16, 2}});
    Value value = widen(expression(shape, someWidth(), 4), 64);
    int64_t count = llvm::product_of(shape);
    Value first =
        arith::MulIOp::create(builder, tile::ProgramIdOp::create(builder, 0), constant(count, 32));
    Value position =
        arith::AddIOp::create(builder, splat(shape, first), reshape(iota(count), shape));
    tile::StoreOp::create(
        builder, tile::OffsetOp::create(builder, splat(shape, kernel.getArgument(1)), position),
        value, Value());
  }

private:
  template <typename T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[random() % choices.size()];
  }

  unsigned someWidth() { return pick({32, 32, 32, 32, 64, 8}); }
  Type typeOf(const Shape &shape, Type element) {
    return shape.empty() ? element : RankedTensorType::get(shape, element);
  }
  Value constant(int64_t value, unsigned bits) {
    return arith::ConstantIntOp::create(builder, llvm::SignExtend64(value, bits), bits);
  }
  Value iota(int64_t extent) {
    return tile::IotaOp::create(builder, typeOf({extent}, builder.getI32Type()));
  }

  Value splat(const Shape &shape, Value scalar) {
    return shape.empty() ? scalar
                         : tile::SplatOp::create(builder, typeOf(shape, scalar.getType()), scalar);
  }

  template <typename Op>
  Value rearrange(Value source, const Shape &shape) {
    return Op::create(builder, typeOf(shape, getElementTypeOrSelf(source)), source);
  }
  Value reshape(Value source, const Shape &shape) {
    return rearrange<tile::ReshapeOp>(source, shape);
  }

  Value widen(Value value, unsigned bits) {
    Type type = tile::withElement(value.getType(), builder.getIntegerType(bits));
    if (type == value.getType())
      return value;
    if (bits < tile::elementBits(value.getType()))
      return arith::TruncIOp::create(builder, type, value);
    if (random() % 4 == 0)
      return arith::ExtUIOp::create(builder, type, value);
    return arith::ExtSIOp::create(builder, type, value);
  }

  Value scalarLeaf(unsigned bits) {
    if (!indices.empty() && random() % 3 == 0)
      return widen(indices[random() % indices.size()], bits);
    if (random() % 6 == 0)
      return widen(tile::ProgramIdOp::create(builder, 0), bits);
    if (random() % 3 == 0)
      return widen(kernel.getArgument(2 + random() % 3), bits);
    return constant(pick<int64_t>({0,
                                   1,
                                   1,
                                   2,
                                   3,
                                   4,
                                   4,
                                   7,
                                   8,
                                   15,
                                   16,
                                   16,
                                   31,
                                   48,
                                   64,
                                   -1,
                                   -4,
                                   -16,
                                   -24,
                                   120,
                                   1 << 27,
                                   INT32_MAX,
                                   INT32_MAX - 7,
                                   INT32_MIN,
                                   INT64_MAX - 3,
                                   INT64_MIN}),
                    bits);
  }

  Value leaf(const Shape &shape, unsigned bits) {
    if (shape.empty() || random() % 4 == 0)
      return splat(shape, scalarLeaf(bits));
    Shape line(shape.size(), 1);
    size_t axis = random() % shape.size();
    line[axis] = shape[axis];
    Value index =
        rearrange<tile::BroadcastOp>(widen(reshape(iota(shape[axis]), line), bits), shape);
    return random() % 2 ? index
                        : arith::AddIOp::create(builder, index, splat(shape, scalarLeaf(bits)));
  }

  Value operand(const Shape &shape, unsigned bits, int depth) {
    return random() % 3 ? splat(shape, expression({}, bits, static_cast<int>(random() % 2)))
                        : expression(shape, bits, depth);
  }

  Value binary(StringRef name, Value a, Value b) {
    if (random() % 5 == 0)
      std::swap(a, b);
    return builder
        .create(builder.getLoc(), builder.getStringAttr("arith." + name), {a, b}, a.getType())
        ->getResult(0);
  }

  Value condition(const Shape &shape, int depth) {
    unsigned bits = someWidth();
    Value a = expression(shape, bits, depth), b = operand(shape, bits, depth);
    return arith::CmpIOp::create(builder, static_cast<arith::CmpIPredicate>(random() % 10), a, b);
  }

  Value rearranged(const Shape &shape, unsigned bits, int depth) {
    Shape source = shape;
    switch (random() % 5) {
    case 0:
      std::ranges::shuffle(source, random);
      return reshape(
          expression(random() % 2 ? source : Shape{llvm::product_of(shape)}, bits, depth), shape);
    case 1: {
      auto order = llvm::to_vector(llvm::seq(static_cast<int32_t>(shape.size())));
      std::ranges::shuffle(order, random);
      for (auto [extent, axis] : llvm::zip_equal(shape, order))
        source[axis] = extent;
      return tile::PermuteOp::create(builder, typeOf(shape, builder.getIntegerType(bits)),
                                     expression(source, bits, depth), order);
    }
    case 2: {
      source.push_back(2);
      Type half = typeOf(shape, builder.getIntegerType(bits));
      return tile::SplitOp::create(builder, half, half, expression(source, bits, depth))
          ->getResult(random() % 2);
    }
    case 3:
      if (int64_t half = llvm::product_of(shape) / 2; shape.back() % 2 == 0) {
        Value first = expression({half}, bits, depth);
        Value second = binary("addi", first, operand({half}, bits, depth));
        return reshape(tile::JoinOp::create(
                           builder, typeOf({half, 2}, builder.getIntegerType(bits)), first, second),
                       shape);
      }
      [[fallthrough]];
    default:
      source[random() % source.size()] = 1;
      return rearrange<tile::BroadcastOp>(expression(source, bits, depth), shape);
    }
  }

  Value branch(llvm::function_ref<Value()> make) {
    auto body = [&](OpBuilder &nested, Location loc) {
      OpBuilder::InsertionGuard guard(builder);
      builder.restoreInsertionPoint(nested.saveInsertionPoint());
      scf::YieldOp::create(builder, make());
    };
    return scf::IfOp::create(builder, condition({}, 1), body, body).getResult(0);
  }

  /// The next value of something that a loop carries.
  Value advance(Value carried, int depth) {
    Shape shape(tile::shapeOf(carried.getType()));
    unsigned bits = tile::elementBits(carried.getType());
    if (depth > 0 && random() % 2)
      return random() % 2 ? loop(advance(carried, depth - 1), depth - 1)
                          : branch([&] { return advance(carried, depth - 1); });
    if (isa<tile::PointerType>(getElementTypeOrSelf(carried)))
      return tile::OffsetOp::create(builder, carried, operand(shape, pick({32, 64}), 0));
    return binary(pick({"addi", "addi", "addi", "subi", "muli", "shrsi"}), carried,
                  operand(shape, bits, 1));
  }

  Value loop(Value initial, int depth) {
    Value lower = binary("addi", scalarLeaf(32), scalarLeaf(32)),
          step = constant(pick({1, 4, 16}), 32);
    Value upper = arith::AddIOp::create(
        builder, lower, constant(pick({0, 1, 3, 5}) * *getConstantIntValue(step), 32));
    auto op = scf::ForOp::create(builder, lower, upper, step, initial);
    OpBuilder::InsertionGuard guard(builder);
    builder.setInsertionPointToStart(op.getBody());
    indices.push_back(op.getInductionVar());
    scf::YieldOp::create(builder, advance(op.getRegionIterArg(0), depth));
    indices.pop_back();
    return op.getResult(0);
  }

  /// How far some pointers have moved from the input.
  Value pointerDistance(const Shape &shape, int depth) {
    Value start = splat(shape, kernel.getArgument(0));
    Value end = tile::OffsetOp::create(builder, start, expression(shape, pick({32, 64}), depth));
    auto address = [&](Value pointers) -> Value {
      return tile::PointerCastOp::create(builder, typeOf(shape, builder.getI64Type()), pointers);
    };
    return arith::SubIOp::create(builder, address(random() % 2 ? end : loop(end, 2)),
                                 address(start));
  }

  Value expression(const Shape &shape, unsigned bits, int depth) {
    if (depth-- <= 0)
      return leaf(shape, bits);
    switch (random() % 16) {
    case 0:
      return widen(expression(shape, someWidth(), depth), bits);
    case 1:
      return widen(condition(shape, depth), bits);
    case 2: {
      Value choice = condition(shape, depth), first = expression(shape, bits, depth);
      return arith::SelectOp::create(builder, choice, first, operand(shape, bits, depth));
    }
    case 3:
    case 4:
      return shape.empty() ? leaf(shape, bits) : rearranged(shape, bits, depth);
    case 5:
      return branch([&] { return expression(shape, bits, depth); });
    case 6:
      return loop(expression(shape, bits, depth), depth);
    case 7:
      return widen(pointerDistance(shape, depth), bits);
    default:
      Value first = expression(shape, bits, depth);
      return binary(pick({"addi",  "addi",  "addi",  "subi",  "muli",  "muli", "divsi", "divsi",
                          "remsi", "remsi", "divui", "remui", "andi",  "ori",  "xori",  "shli",
                          "shrsi", "shrui", "minsi", "maxsi", "minui", "maxui"}),
                    first, operand(shape, bits, depth));
    }
  }

  func::FuncOp kernel;
  std::mt19937_64 &random;
  ImplicitLocOpBuilder builder;
  /// Of the enclosing loops.
  SmallVector<Value> indices;
};

void checkSeed(uint64_t seed, tile::Module &module) {
  std::mt19937_64 random(seed);
  module.parse(emptyKernel);
  Generator(module.kernel(), random).build();
  module.verify("generating");
  SCOPED_TRACE("seed " + std::to_string(seed) + "\n" + module.print());

  constexpr std::array<int32_t, 8> edges = {0, 16, 48, -32, 5, -7, INT32_MAX - 9, INT32_MIN + 3};
  auto edge = [&]() -> int64_t { return edges[random() % edges.size()]; };
  TileLaunch launch({edge(), edge() & -16, (edge() & -16) << (random() % 2 * 32)}, 3);
  std::vector<int64_t> expected, actual;
  ASSERT_NO_THROW(expected = launch.run(module));
  for (auto pass : {tile::simplify, tile::scalarizeInduction, tile::simplify}) {
    pass(module.kernel());
    module.verify("a pass");
    ASSERT_NO_THROW(actual = launch.run(module)) << module.print();
    ASSERT_TRUE(actual == expected) << module.print();
  }
}

// --gtest_random_seed=N tries other programs.
TEST(RandomIndex, FactsHoldAndPassesKeepMeaning) {
  constexpr uint64_t programs = 2000;
  uint64_t first = programs * GTEST_FLAG_GET(random_seed);
  tile::Module module;
  for (uint64_t seed = first; seed < first + programs && !HasFailure(); ++seed)
    checkSeed(seed, module);
}

} // namespace
} // namespace despina::test
