// ExpandChannels: turn each load's channel into a ring, the copies that fill it, and the waits.
//
// Whoever issues it, the load becomes a `gpu.shared_load` from the current stage of a ring. The
// issuer decides how that stage is known to be full, and later free: see ProducerChannels.cpp
// and ConsumerChannels.cpp.
//
// Requires: the staged level.
#include "gpu/Passes.h"
#include "gpu/lower/Channels.h"
#include "gpu/rewrite/Rewriting.h"
#include "tile/analysis/Accesses.h"

using namespace mlir;

namespace despina::gpu {

BufferType mbarriersType(MLIRContext *context, unsigned stages) {
  return BufferType::get(context, stages, MbarrierType::get(context), LinearMap());
}

std::array<Operation *, 2> startTma(OpBuilder &builder, MappedReadOp read, ValueRange coordinates,
                                    Value tile, Value full, Value stage) {
  auto expect = MbarrierExpectOp::create(builder, read.getLoc(), full, stage, 0);
  auto load = TmaLoadOp::create(builder, read.getLoc(), tile, full, stage, coordinates,
                                read.getMap(), read.getAxes());
  if (DenseI32ArrayAttr edge = attribute::Edge.of(read))
    attribute::Edge.set(load, edge);
  expect.setBytes(load.getBytes());
  return {expect, load};
}

static StagedLoad stage(Operation *load, Context &context) {
  ChannelAttr channel = attribute::Channel.of(load);
  std::string depth = " through " + std::to_string(channel.getDepth()) + " stages";
  if (channel.getTransport() == Transport::Tma && channel.getIssuer() == Issuer::Consumer)
    context.remark(load, fastpath::ConsumerTma, "consumer-tma",
                   "loaded by the same warps with TMA" + depth);
  else if (channel.getTransport() == Transport::Tma)
    context.remark(load, fastpath::Tma, "tma", "loaded by a producer warp with TMA" + depth);
  else if (channel.getIssuer() == Issuer::Producer)
    context.remark(load, fastpath::ProducerCopies, "producer-copy",
                   "copied by a producer with cp.async" + depth);
  else
    context.remark(load, fastpath::Pipeline, "copy", "copied by cp.async" + depth);

  if (attribute::Edge.of(load))
    context.remark(load, fastpath::MaskedEdges, "edge-left-out",
                   "what lies past the tensor's edge is not loaded, since nothing stores it");

  Value tile = load->getResult(0);
  auto mapped = dyn_cast<MappedReadOp>(load);
  SmallVector<int32_t, 4> order = mapped ? MappedReadOp::orderOf(mapped.getAxes())
                                         : tile::accessShapeOf(load, axesOf(tile).rank()).order;
  return {load, bufferTypeFor(tile.getType(), order).withStages(channel.getDepth())};
}

void expandChannels(func::FuncOp kernel, Context &context) {
  SmallVector<StagedLoad> produced;
  kernel.walk([&](Operation *op) {
    if (isProduced(op))
      produced.push_back(stage(op, context));
  });
  if (!produced.empty()) {
    buildProducerChannels(kernel, produced, context.options.numWarps);
    eraseDeadCode(kernel);
  }

  llvm::MapVector<Operation *, SmallVector<StagedLoad>> copiedIn;
  kernel.walk([&](Operation *load) {
    // The producer has its own copy of any load that its addresses need.
    if (attribute::Channel.of(load) && !load->getParentOfType<PartitionsOp>())
      copiedIn[load->getParentOp()].push_back(stage(load, context));
    attribute::Channel.remove(load);
  });
  for (auto &[loop, loads] : copiedIn)
    buildConsumerChannels(cast<scf::ForOp>(loop), loads, context);
  eraseDeadCode(kernel);
}

} // namespace despina::gpu
