// StageScalars: let the scalars of a loop that asks for stages travel with its tiles.
//
//   for r in range(num_stages=3):           for r in range(num_stages=3):
//     x = load(row(r))               ==>      x = load(row(r))
//     mean = load(means + r)                  mean = item(load(splat(means + r)))
//
// In a register a scalar is only one iteration ahead, and its load queues behind the copies for
// later ones. To wait for it is then to wait for those. A tile of one element gets a channel.
//
// Requires: no later simplification; accesses not yet annotated.
#include "gpu/Passes.h"
#include "gpu/analysis/Dots.h"
#include "gpu/analysis/Staging.h"
#include "gpu/rewrite/Lookahead.h"
#include "gpu/rewrite/Rewriting.h"

using namespace mlir;

namespace despina::gpu {

/// The least that `cp.async` moves.
static constexpr unsigned LeastBytes = 4;

static void loadAsTile(tile::LoadOp load) {
  ImplicitLocOpBuilder builder(load.getLoc(), load);
  const Type scalar = load.getType();
  for (OpOperand &operand : load->getOpOperands())
    operand.set(tile::SplatOp::create(builder, RankedTensorType::get({1}, operand.get().getType()),
                                      operand.get()));
  load.getResult().setType(RankedTensorType::get({1}, scalar));
  builder.setInsertionPointAfter(load);
  auto item = tile::ItemOp::create(builder, scalar, load);
  load.getResult().replaceAllUsesExcept(item, item);
}

void stageScalars(func::FuncOp kernel, Context &context) {
  if (!context.allows(fastpath::Pipeline) || !context.allows(fastpath::StagedScalars))
    return;
  kernel.walk([&](scf::ForOp loop) {
    auto loads = llvm::to_vector(loop.getOps<tile::LoadOp>());
    if (!loop->hasAttr(tile::NumStagesAttr) || context.stagesFor(loop) < 3 || hasInnerLoop(loop) ||
        holds<tile::DotOp, MappedReadOp>(loop.getRegion()) || llvm::none_of(loads, isWorthStaging))
      return;
    for (tile::LoadOp load : loads) {
      tile::GuardBuilder trial = context.guards;
      if (isTile(load) || load.getIsVolatile() || !load.getType().isIntOrFloat() ||
          tile::elementBytes(load.getType()) < LeastBytes || feedsLoad(load) ||
          whyNotAhead(load, loop, trial))
        continue;
      loadAsTile(load);
      context.remark(load, fastpath::StagedScalars, "scalar-staged",
                     "loaded as far ahead as the loop's tiles");
    }
  });
}

} // namespace despina::gpu
