// ChooseChannels: settle which loads run ahead of their use, and by how many stages.
//
// PlanProducer has given some loads to a producer. In each innermost loop that has none of those,
// the warps that use a tile fetch it ahead themselves: by TMA where PlanConsumerTma has said so,
// and otherwise by cp.async. Each load is judged on its own.
//
// Requires: accesses annotated; programs made persistent, since that adds a loop.
// Ensures:  every `gpu.channel` has its depth.
#include "gpu/Passes.h"
#include "gpu/analysis/Staging.h"
#include "gpu/rewrite/Lookahead.h"
#include "gpu/rewrite/Rewriting.h"

using namespace mlir;

namespace despina::gpu {

static void setChannel(Operation *load, Transport transport, Issuer issuer, unsigned depth) {
  attribute::Channel.set(load, ChannelAttr::get(load->getContext(), transport, issuer, depth));
}

/// In an outer loop, one stage ahead is a whole inner loop ahead.
static unsigned depthForProducer(Operation *load, const Context &context) {
  auto loop = load->getParentOfType<scf::ForOp>();
  if (!loop)
    return 1;
  return hasInnerLoop(loop) ? 2 : std::max(context.stagesFor(loop), 2U);
}

/// Simplifying may have taken a read out of its loop. It then gets one of a single iteration.
static void keepInLoop(MappedReadOp read) {
  if (auto loop = dyn_cast<scf::ForOp>(read->getParentOp()); loop && !hasInnerLoop(loop))
    return;
  OpBuilder builder(read);
  Location loc = read.getLoc();
  Value zero = constantIndex(builder, loc, 0), one = constantIndex(builder, loc, 1);
  Value unread = arith::ConstantOp::create(builder, loc, builder.getZeroAttr(read.getType()));
  auto loop = scf::ForOp::create(builder, loc, zero, one, one, unread);
  attribute::Stages.set(loop, 2);
  read.replaceAllUsesWith(loop.getResult(0));
  builder.setInsertionPointToEnd(loop.getBody());
  read->moveBefore(scf::YieldOp::create(builder, loc, read.getResult()));
}

static void chooseCopies(scf::ForOp loop, Context &context) {
  unsigned depth = context.stagesFor(loop);
  for (MappedReadOp read : loop.getOps<MappedReadOp>())
    setChannel(read, Transport::Tma, Issuer::Consumer, std::max(depth, 2U));
  for (tile::LoadOp load : loop.getOps<tile::LoadOp>()) {
    if (!isWorthStaging(load))
      continue;
    const Reason *why = depth < 2           ? &reason::OneStage
                        : !isCopyable(load) ? &reason::NarrowCopy
                                            : whyNotAhead(load, loop, context.guards);
    if (why)
      context.decline(load, fastpath::Pipeline, "this load is not pipelined", *why);
    else
      setChannel(load, Transport::Copy, Issuer::Consumer, depth);
  }
}

/// `flatten` asks that loads keep running ahead from one pass of an inner loop to the next. A
/// producer does that for any nest, with no need to fuse the loops.
static void answerFlatten(scf::ForOp loop, Context &context) {
  if (hasProducedLoad(loop))
    context.remark(loop, fastpath::Pipeline, "flattened",
                   "flatten: the producer's loads run ahead from one inner loop into the next");
  else
    context.decline(loop, fastpath::Pipeline, "flatten has no effect without a producer",
                    reason::NoProducer);
}

void chooseChannels(func::FuncOp kernel, Context &context) {
  kernel.walk([&](MappedReadOp read) {
    if (!isProduced(read))
      keepInLoop(read);
  });
  kernel.walk([&](Operation *op) {
    if (!isProduced(op))
      return;
    // The final annotation may know less of a load than PlanProducer's did.
    if (auto load = dyn_cast<tile::LoadOp>(op); load && !isCopyable(load))
      return attribute::Channel.remove(op);
    setChannel(op, attribute::Channel.of(op).getTransport(), Issuer::Producer,
               depthForProducer(op, context));
  });
  kernel.walk([&](scf::ForOp loop) {
    if (hasInnerLoop(loop)) {
      if (loop->hasAttr(tile::FlattenAttr))
        answerFlatten(loop, context);
      return;
    }
    // The copies' barrier would tie together the warpgroups that a producer lets run freely.
    if (context.allows(fastpath::Pipeline) &&
        llvm::none_of(llvm::make_pointer_range(loop.getOps()), isProduced))
      chooseCopies(loop, context);
  });
}

} // namespace despina::gpu
