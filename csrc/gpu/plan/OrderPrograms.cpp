// OrderPrograms: run the longest programs first, where their lengths follow a program id.
//
// Blocks start in the order of their numbers, x fastest. In causal attention x picks the rows and
// y the head, so the last head's longest program starts when the others are nearly done, and runs
// alone. We renumber the programs of several heads at a time by length:
//
//   4 3 2 1  4 3 2 1  4 3 2 1  4 3 2 1   ==>   1 1 2 2 3 3 4 4  4 4 3 3 2 2 1 1
//
// A group is small enough for its heads to stay in L2. The last group runs from long to short, and
// the others alternate, so that the length never jumps. Blocks that take every nth program then
// get equal work too. If the length follows y or z, only that axis may need reversing.
//
// Legal unless a program may wait for another, or asks the hardware which one it is.
//
// Requires: every guard that bounds a program id has been made.
#include "gpu/Passes.h"
#include "gpu/analysis/Programs.h"
#include "gpu/rewrite/Rewriting.h"

using namespace mlir;

namespace despina::gpu {
namespace {

/// About two for each SM. On an H200, groups of 512 made causal attention 1% slower.
constexpr unsigned GroupPrograms = 256;

using Coordinates = std::array<Value, 3>;

struct Trend {
  scf::ForOp loop;
  unsigned axis;
  bool grows;
};

/// The one axis along which the iterations of the kernel's matmul loops change.
std::optional<Trend> findTrend(func::FuncOp kernel) {
  SetVector<scf::ForOp> loops;
  kernel.walk([&](tile::DotOp dot) {
    if (auto loop = dot->getParentOfType<scf::ForOp>())
      loops.insert(loop);
  });
  std::optional<Trend> found;
  for (unsigned axis = 0; axis < 3; ++axis) {
    double total = 0;
    for (scf::ForOp loop : loops)
      total += tripsPerStep(loop, axis).value_or(std::numeric_limits<double>::quiet_NaN());
    if (std::isnan(total) || (total && found))
      return std::nullopt;
    if (total)
      found = Trend{loops.front(), axis, total > 0};
  }
  return found;
}

class Renumbering {
public:
  explicit Renumbering(func::FuncOp kernel)
      : builder(ImplicitLocOpBuilder::atBlockBegin(kernel.getLoc(), &kernel.front())) {
    for (unsigned axis = 0; axis < 3; ++axis) {
      ids[axis] = tile::ProgramIdOp::create(builder, axis);
      grid[axis] = tile::NumProgramsOp::create(builder, axis);
    }
  }

  Coordinates reversed(unsigned axis) {
    Coordinates result = ids;
    result[axis] = fromEnd(ids[axis], grid[axis]);
    return result;
  }

  // No product overflows: y and z are below 2^16, and a group of several rows is short.
  Coordinates grouped(bool grows) {
    using namespace arith;
    Value one = number(1), rows = make<MulIOp>(grid[1], grid[2]);
    Value row = make<AddIOp>(ids[1], make<MulIOp>(ids[2], grid[1]));
    // Groups are counted from the end, so that the last is whole.
    Value later = fromEnd(row, rows);
    Value most = make<MaxUIOp>(make<DivUIOp>(number(GroupPrograms), grid[0]), one);
    Value group = make<DivUIOp>(later, most), after = make<MulIOp>(group, most);
    Value height = make<MinUIOp>(most, make<SubIOp>(rows, after));
    Value top = make<SubIOp>(make<SubIOp>(rows, after), height);
    Value place = make<AddIOp>(make<MulIOp>(make<SubIOp>(row, top), grid[0]), ids[0]);
    Value rank = make<DivUIOp>(place, height);
    Value isBackward =
        CmpIOp::create(builder, CmpIPredicate::ne, make<AndIOp>(group, one), number(grows));
    Value taken = make<AddIOp>(top, make<RemUIOp>(place, height));
    return {SelectOp::create(builder, isBackward, fromEnd(rank, grid[0]), rank),
            make<RemUIOp>(taken, grid[1]), make<DivUIOp>(taken, grid[1])};
  }

private:
  template <typename Op>
  Value make(Value lhs, Value rhs) {
    return Op::create(builder, lhs, rhs);
  }
  Value number(int64_t value) { return constantIndex(builder, builder.getLoc(), value); }
  Value fromEnd(Value index, Value count) {
    return make<arith::SubIOp>(make<arith::SubIOp>(count, number(1)), index);
  }

  ImplicitLocOpBuilder builder;
  Coordinates ids, grid;
};

} // namespace

void orderPrograms(func::FuncOp kernel, Context &context) {
  if (!context.allows(fastpath::LongestFirst))
    return;
  const std::optional<Trend> trend = findTrend(kernel);
  if (!trend || (trend->axis != 0 && !trend->grows))
    return;
  if (const Reason *why = whyProgramsStay(kernel))
    return context.decline(trend->loop, fastpath::LongestFirst, "programs keep their order", *why);

  SmallVector<tile::ProgramIdOp> asked;
  kernel.walk([&](tile::ProgramIdOp id) { asked.push_back(id); });
  Renumbering renumbering(kernel);
  const Coordinates ids =
      trend->axis == 0 ? renumbering.grouped(trend->grows) : renumbering.reversed(trend->axis);
  for (tile::ProgramIdOp id : asked)
    id.replaceAllUsesWith(ids[id.getAxis()]);
  if (trend->axis == 0)
    attribute::Balanced.set(kernel);
  eraseDeadCode(kernel);
  context.remark(trend->loop, fastpath::LongestFirst, "longest-first",
                 "the programs with the most iterations run first");
}

} // namespace despina::gpu
