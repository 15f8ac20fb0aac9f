// PlanProducer: choose the tile loads that a producer warpgroup will issue.
//
// A box that a tensor map describes goes through TMA. Any other tile, such as gathered rows, is
// copied by the producer's threads. Legal when the load's address and its loops need no exchange
// between threads, and the kernel writes nothing first that they read. Chosen when the user asks
// for a producer, uses descriptors or runs `wgmma` in a loop, and every large operand can go this
// way.
//
// Requires: dots legalised; no layouts assigned.
// Ensures:  those loads have a `gpu.channel`; those for TMA are `gpu.mapped_read`s.
#include "gpu/Passes.h"
#include "gpu/analysis/Registers.h"
#include "gpu/analysis/Staging.h"
#include "gpu/plan/Transports.h"
#include "gpu/rewrite/Rewriting.h"
#include "tile/analysis/Accesses.h"
#include "tile/passes/Passes.h"

using namespace mlir;

namespace despina::gpu {
namespace {

const Reason *whyNotKernel(func::FuncOp kernel, const Context &context) {
  if (const Reason *why = whyKeptInOrder(kernel, context))
    return why;
  if (context.options.numWarps != WarpsPerGroup && context.options.numWarps != 2 * WarpsPerGroup)
    return &reason::UnevenWarps;
  return context.options.maxRegisters ? &reason::FixedRegisters : nullptr;
}

class CopyPlanner {
public:
  CopyPlanner(func::FuncOp kernel, const Transports &transports, Context &context)
      : kernel(kernel), transports(transports), context(context) {}

  /// Has the producer copy `load`, or returns why not. Requires accesses annotated.
  const Reason *plan(tile::LoadOp load) {
    if (!context.allows(fastpath::ProducerCopies) || !load->getParentOfType<scf::ForOp>())
      return &reason::NotStrided;
    if (!isCopyable(load))
      return &reason::NarrowCopy;
    if (isa<scf::IfOp>(load->getParentOp()))
      return &reason::Conditional;
    unsigned vectors = copiedVectors + vectorsPerThread(load, WarpsPerGroup);
    unsigned programs = programsBeside(registersForCopies(vectors));
    if (!programs)
      return &reason::NoProducerRegisters;
    if (!isSmallRead(load) &&
        programs < programsWithoutProducer(load->getParentOfType<scf::ForOp>()))
      return &reason::CostsOccupancy;
    if (const Reason *why = transports.whyNotApart(load, load->getOperands(), true, context.guards))
      return why;
    copiedVectors = vectors;
    attribute::Channel.set(
        load, ChannelAttr::get(load.getContext(), Transport::Copy, Issuer::Producer, 0));
    return nullptr;
  }

private:
  /// How many programs fit an SM's registers, if each thread of their producers has that many.
  unsigned programsBeside(unsigned producerRegisters) const {
    return RegistersPerProcessor / WarpSize /
           (WarpsPerGroup * producerRegisters + context.options.numWarps * consumerRegisters);
  }

  unsigned programsWithoutProducer(scf::ForOp loop) const {
    uint64_t bytes = context.stagesFor(loop) * stageBytes(loop) +
                     bytesBesideStages(loop, context.options.numWarps);
    return std::min<uint64_t>(programsByRegisters(kernel, context),
                              context.target.sharedBytes() / bytes);
  }

  func::FuncOp kernel;
  const Transports &transports;
  Context &context;
  unsigned consumerRegisters = estimateRegisters(kernel, context);
  /// By each thread of the producer, for the loads planned so far.
  unsigned copiedVectors = 0;
};

void decline(Operation *op, const Reason &why, Context &context) {
  context.decline(op, fastpath::Producer, "no producer warp", why);
}

/// Returns whether the producer has work enough. If not, the kernel is left half rewritten.
bool planReads(func::FuncOp kernel, scf::ForOp candidate, Context &context) {
  Transports transports(kernel, context);
  // Beside a second output, a vector may well be updated in place, and so fail its guard.
  const bool takesVectors = (context.target.hasWgmma() || context.target.hasTensorMemory()) &&
                            context.allows(fastpath::EpilogueVectors) &&
                            tile::effectsOf(kernel).writes.parameters.size() == 1;
  auto isWanted = [&](Operation *op) {
    return suitsSharedMemory(op) || (takesVectors && isEpilogueVector(op));
  };
  if (context.allows(fastpath::Raise))
    tile::raiseAccesses(kernel, context.guards, context.allows(fastpath::Windows), isWanted,
                        [&](Operation *op, const Reason &why) {
                          context.decline(op, fastpath::Raise,
                                          "this load is not known to read a strided block", why);
                        });

  // This only asks what the later annotation will find, so its guards are not kept.
  tile::GuardBuilder trial = context.guards;
  tile::annotateAccesses(kernel, trial);

  SmallVector<Operation *> wanted;
  kernel.walk([&](Operation *op) {
    if (isWanted(op))
      wanted.push_back(op);
  });
  // A producer that also copies has no time to spare. On an H200, pieces made the decoding matmuls
  // with copied scales take 19% and 40% longer.
  transports.cutsEdges = llvm::none_of(wanted, [](Operation *op) {
    return isa<tile::LoadOp>(op) && op->getParentOfType<scf::ForOp>();
  });
  CopyPlanner copies(kernel, transports, context);
  bool feedsLoop = false;
  for (Operation *op : wanted) {
    bool inLoop = op->getParentOfType<scf::ForOp>() != nullptr, isLarge = isLargeLoopLoad(op);
    const bool isVector = !suitsSharedMemory(op);
    auto read = dyn_cast<tile::ReadOp>(op);
    Operation *next = op->getNextNode();
    const Reason *why =
        read ? transports.useTma(read, Issuer::Producer) : copies.plan(cast<tile::LoadOp>(op));
    if (why && isLarge) {
      decline(op, *why, context);
      return false;
    }
    if (isVector && !why)
      context.remark(next->getPrevNode(), fastpath::EpilogueVectors, "vector-ahead",
                     "loaded while the loop before it still runs");
    feedsLoop |= inLoop && !why && (read || isLarge);
  }
  if (!feedsLoop)
    decline(candidate, reason::NothingToProduce, context);
  return feedsLoop;
}

} // namespace

void planProducer(func::FuncOp kernel, Context &context) {
  if (!context.target.hasTma() || !context.allows(fastpath::Tma) ||
      !context.allows(fastpath::Producer))
    return;
  scf::ForOp candidate = findLoopForTma(kernel, context);
  if (!candidate)
    return;
  if (const Reason *why = whyNotKernel(kernel, context))
    return decline(candidate, *why, context);

  // A load that has been raised in vain would come back with other addresses than the user's.
  OwningOpRef<func::FuncOp> original = kernel.clone();
  tile::GuardBuilder guards = context.guards;
  if (planReads(kernel, candidate, context))
    return;
  kernel.getBody().takeBody(original->getBody());
  attribute::TensorMaps.remove(kernel);
  context.guards = std::move(guards);
}

} // namespace despina::gpu
