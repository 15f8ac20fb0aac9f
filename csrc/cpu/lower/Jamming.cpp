#include "cpu/lower/Jamming.h"

#include "cpu/Compile.h"
#include "cpu/lower/Plan.h"
#include "tile/analysis/Values.h"

#include <mlir/IR/IRMapping.h>

using namespace mlir;

namespace despina::cpu::lower {

namespace {

/// On a Zen 5, a matrix-vector product from main memory gained 13% with two, and 28% with four.
constexpr int64_t Trips = 4;
/// Estimates of what repays the time to compile the copies.
constexpr int64_t MinCarriedBytes = 4096;
constexpr unsigned MaxLoads = 2, MaxOps = 48;

bool isLight(Operation &op) {
  if (auto load = dyn_cast<tile::LoadOp>(op))
    return !load.getIsVolatile();
  return isa<arith::ArithDialect>(op.getDialect()) || isView(&op) ||
         isa<tile::SplatOp, tile::OffsetOp, tile::ConvertOp, math::AbsFOp>(op);
}

bool gainsFromJamming(scf::ForOp loop) {
  // Where the step is a tile's length, the trips that fit whole within the bound need no masks.
  const std::optional<int64_t> step = tile::constantInteger(loop.getStep());
  const unsigned bits = tile::elementBits(loop.getStep().getType());
  if (step.value_or(0) <= 1 || !llvm::isIntN(bits - Trips, *step) || loop.getUnsignedCmp())
    return false;
  int64_t carriedBytes = 0;
  for (Value carried : llvm::make_filter_range(loop.getResults(), tile::isTile))
    carriedBytes += llvm::product_of(shapeOf(carried)) * tile::elementBytes(carried.getType());
  const unsigned loads = countTileAccesses(loop);
  return carriedBytes >= MinCarriedBytes && loads != 0 && loads <= MaxLoads &&
         loop.getBody()->getOperations().size() <= MaxOps &&
         llvm::all_of(loop.getBody()->without_terminator(), isLight);
}

/// Puts a loop over whole groups of trips before `loop`, which is left with the rest.
void takeGroups(scf::ForOp loop) {
  ImplicitLocOpBuilder builder(loop.getLoc(), loop);
  auto steps = [&](int64_t count) {
    return tile::integerConstant(builder, count * *tile::constantInteger(loop.getStep()),
                                 tile::elementBits(loop.getStep().getType()));
  };
  const Value start = loop.getLowerBound(), groupStep = steps(Trips);
  const Value end = arith::MaxSIOp::create(builder, start, loop.getUpperBound());
  const Value span = arith::SubIOp::create(builder, end, start); // exact as an unsigned number
  const Value groupsEnd =
      arith::SubIOp::create(builder, end, arith::RemUIOp::create(builder, span, groupStep));
  auto groups = scf::ForOp::create(builder, start, groupsEnd, groupStep, loop.getInitArgs());

  builder.setInsertionPointToStart(groups.getBody());
  SmallVector<Value> carried(groups.getRegionIterArgs());
  for (int64_t trip = 0; trip < Trips; ++trip) {
    IRMapping copies;
    copies.map(loop.getInductionVar(),
               arith::AddIOp::create(builder, groups.getInductionVar(), steps(trip)));
    copies.map(loop.getRegionIterArgs(), carried);
    for (Operation &op : loop.getBody()->without_terminator())
      builder.clone(op, copies);
    carried = llvm::map_to_vector(loop.getYieldedValues(),
                                  [&](Value next) { return copies.lookupOrDefault(next); });
  }
  scf::YieldOp::create(builder, carried);
  loop.setLowerBound(groupsEnd);
  loop.getInitArgsMutable().assign(groups.getResults());
}

} // namespace

void jam(func::FuncOp kernel, std::vector<Remark> &remarks) {
  SmallVector<scf::ForOp> loops;
  kernel.walk([&](scf::ForOp loop) { loops.push_back(loop); });
  for (scf::ForOp loop : llvm::make_filter_range(loops, gainsFromJamming)) {
    if (countTileAccesses(kernel) + Trips * countTileAccesses(loop) > MaxAccessesInFull)
      continue;
    takeGroups(loop);
    remarks.push_back(Remark::doing(tile::sourceStack(loop.getLoc()), fastpath::Jamming, "jammed",
                                    "the loop accumulates " + std::to_string(Trips) +
                                        " iterations in each pass over what it carries"));
  }
}

} // namespace despina::cpu::lower
