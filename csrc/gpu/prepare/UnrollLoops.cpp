// UnrollLoops: repeat a loop's body as many times as `loop_unroll_factor` asks for.
//
//                            for g in 0..groups:          groups = (end - start) / step / 2
//   for i in start..end  ==>   i = start + 2 * g * step; body(i); body(i + step)
//     body(i)                for i in start + 2 * groups * step..end: body(i)
//
// A group is counted only if all its steps fit before the end, so no index overflows. A loop that
// may be pipelined is left alone: its iterations overlap, and copies would multiply its stages.
#include "gpu/Passes.h"
#include "tile/analysis/Values.h"
#include "tile/ir/LoopAttributes.h"

using namespace mlir;

namespace despina::gpu {

/// Of the unrolled body. A larger factor is lowered. Not tuned: it only bounds the time to compile.
static constexpr int64_t MostOps = 1 << 13;

static void unroll(scf::ForOp loop, int64_t factor) {
  ImplicitLocOpBuilder builder(loop.getLoc(), loop);
  Value start = loop.getLowerBound(), step = loop.getStep();
  auto constant = [&](int64_t value) {
    return tile::integerConstant(builder, value, tile::elementBits(step.getType()));
  };
  Value end = arith::MaxSIOp::create(builder, loop.getUpperBound(), start);
  Value steps = arith::DivUIOp::create(builder, arith::SubIOp::create(builder, end, start), step);
  Value groups = arith::DivUIOp::create(builder, steps, constant(factor));
  Value stride = arith::MulIOp::create(builder, step, constant(factor));
  auto startOf = [&](Value group) -> Value {
    return arith::AddIOp::create(builder, start, arith::MulIOp::create(builder, group, stride));
  };
  Value rest = startOf(groups), zero = constant(0), one = constant(1);
  auto unrolled = scf::ForOp::create(builder, zero, groups, one, loop.getInitArgs(),
                                     [](OpBuilder &, Location, Value, ValueRange) {});

  builder.setInsertionPointToEnd(unrolled.getBody());
  Value index = startOf(unrolled.getInductionVar());
  SmallVector<Value> carried(unrolled.getRegionIterArgs());
  for (int64_t copy = 0; copy < factor; ++copy) {
    IRMapping values;
    values.map(loop.getInductionVar(), index);
    values.map(loop.getRegionIterArgs(), carried);
    for (Operation &op : loop.getBody()->without_terminator())
      builder.clone(op, values);
    carried = llvm::map_to_vector(loop.getYieldedValues(),
                                  [&](Value next) { return values.lookupOrDefault(next); });
    index = arith::AddIOp::create(builder, index, step);
  }
  scf::YieldOp::create(builder, carried);
  loop.setLowerBound(rest);
  loop.getInitArgsMutable().assign(unrolled.getResults());
}

void unrollLoops(func::FuncOp kernel, Context &context) {
  kernel.walk([&](scf::ForOp loop) {
    auto wish = dyn_cast_if_present<IntegerAttr>(loop->removeAttr(tile::UnrollAttr));
    if (!wish || !context.allows(fastpath::Unroll))
      return;
    int64_t ops = 0;
    bool mayPipeline = loop->hasAttr(tile::NumStagesAttr) && context.stagesFor(loop) > 1;
    loop.walk([&](Operation *op) {
      ++ops;
      mayPipeline |= isa<tile::DotOp>(op);
    });
    int64_t factor = std::min(wish.getInt(), MostOps / ops);
    if (mayPipeline || factor < 2)
      return context.decline(loop, fastpath::Unroll, "this loop is not unrolled",
                             mayPipeline ? reason::MayPipeline : reason::LongBody);
    context.remark(loop, fastpath::Unroll, "unrolled", "unrolled " + Twine(factor) + " times");
    unroll(loop, factor);
  });
}

} // namespace despina::gpu
