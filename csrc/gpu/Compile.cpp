// The GPU pipeline, from top to bottom.
#include "gpu/Compile.h"

#include "gpu/FastPaths.h"
#include "gpu/emit/EmitPtx.h"
#include "gpu/passes/Dots.h"
#include "gpu/passes/Passes.h"
#include "gpu/report/Report.h"
#include "tile/analysis/Accesses.h"
#include "tile/passes/Passes.h"

using namespace mlir;

namespace despina::gpu {
namespace {

class Pipeline {
public:
  Pipeline(tile::Module &module, const Options &options) : module(module), options(options) {
    if (options.keepListings)
      report.emplace();
  }

  Kernel compile() {
    run("the frontend", [](func::FuncOp) {});
    context.emplace(options);
    run("attach-hints", tile::attachHints);
    run("scout-exits", scoutExits);
    run("simplify", tile::simplify);
    run("legalize-combiners", legalizeCombiners);
    run("scalarize-induction", tile::scalarizeInduction);
    run("narrow-loads", tile::narrowLoads);
    run("fuse-accumulators", tile::fuseAccumulators);
    run("unroll-loops", unrollLoops);
    run("simplify", tile::simplify);
    earlyRemarks = std::move(context->remarks);
    list("tile");

    OwningOpRef<func::FuncOp> simplified = module.kernel().clone();
    lowerToFit(*simplified, true);
    if (hasLoneConsumer()) {
      bool spills = estimateRegisters(module.kernel(), options.numWarps) > context->maxRegisters;
      lowerToFit(*simplified, false);
      if (spills || context->recipe.sharedBytes < context->target.sharedBytes() / 2)
        context->remark(module.kernel(), fastpath::Tma,
                        "no TMA or producer warp: they would leave one warpgroup per processor");
      else
        lowerToFit(*simplified, true);
    }
    return emit();
  }

private:
  /// Stages are a wish: when the kernel does not fit, lower it again more frugally.
  void lowerToFit(func::FuncOp simplified, bool mayProduce) {
    Frugality frugality;
    lowerToGpu(simplified, frugality, mayProduce);
    uint32_t wished = context->recipe.sharedBytes, available = context->target.sharedBytes();
    while (context->recipe.sharedBytes > available) {
      if (!tighten(frugality))
        throw OutOfResources(context->recipe.sharedBytes, available, "shared memory");
      lowerToGpu(simplified, frugality, mayProduce);
    }
    if (frugality.stageLimit != Frugality().stageLimit)
      context->remark(module.kernel(), fastpath::Pipeline,
                      "fewer stages than num_stages asks for: those need " + Twine(wished) +
                          " bytes of shared memory, and a program can have " + Twine(available));
  }

  bool hasProcessorToItself() {
    return context->recipe.threads > options.numWarps * WarpSize &&
           2 * context->maxRegisters * context->recipe.threads > RegistersPerProcessor;
  }

  /// A producer's rings all exist at once. If that leaves a single consumer on each processor,
  /// with nothing to overlap, a second program or more registers are worth more than the producer.
  bool hasLoneConsumer() {
    auto asks = [](scf::ForOp loop) {
      return WalkResult(failure(loop->hasAttr(tile::WarpSpecializeAttr)));
    };
    return options.numWarps == WarpsPerGroup && hasProcessorToItself() &&
           !module.kernel().walk(asks).wasInterrupted();
  }

  /// Gives up a stage or, once two are left, persistence. Returns false if nothing is left to give.
  bool tighten(Frugality &frugality) {
    unsigned stages = 1;
    module.kernel().walk(
        [&](AllocOp ring) { stages = std::max(stages, ring.getType().getStages()); });
    if (stages <= 2 && context->recipe.residentPrograms)
      frugality = {.mayPersist = false};
    else
      frugality.stageLimit = stages - 1;
    return frugality.stageLimit > 0;
  }

  void lowerToGpu(func::FuncOp simplified, Frugality frugality, bool mayProduce) {
    auto begin = [&] {
      module.setKernel(simplified.clone());
      context.emplace(options, frugality);
      context->remarks = earlyRemarks;
      run("legalize-dots", legalizeDots);
      run("pad-tiles", padTiles);
    };
    begin();
    if (mayProduce && context->target.isHopper() && !planProducer(module.kernel(), *context)) {
      std::vector<Remark> reasons = std::move(context->remarks);
      begin();
      context->remarks = std::move(reasons);
    }
    run("expand-boxes", tile::expandBoxes);
    run("simplify", tile::simplify);
    run("inline-single-trips", inlineSingleTrips);
    run("annotate-accesses", [&](func::FuncOp kernel) {
      tile::annotateAccesses(kernel, context->guards, context->allows(fastpath::PartialVectors));
      kernel.walk([&](Operation *op) {
        if (tile::AccessShape shape = tile::accessShapeOf(op, 0); shape.piece != shape.vector)
          context->remark(op, fastpath::PartialVectors, "uses whole vectors up to its mask's end");
      });
    });
    if (report)
      report->noteAccesses(module.kernel(), *context);
    run("mark-exact-offsets",
        [&](func::FuncOp kernel) { tile::markExactOffsets(kernel, context->guards); });
    run("persist-programs", persistPrograms);
    run("specialize-warps", specializeWarps);
    run("pipeline-loops", pipelineLoops);
    run("lower-dots", lowerDots);
    run("assign-layouts", assignLayouts);
    run("prefetch-loads", prefetchLoads);
    run("sink-to-uses", sinkToUses);
    run("pin-loads", pinLoads);
    run("hoist-products", hoistProducts);
    run("schedule-waits", scheduleWaits);
    run("trim-stages", trimStages);
    run("allocate-shared", allocateShared);
    run("insert-barriers", insertBarriers);
    run("alternate-warpgroups", alternateWarpgroups);
    run("budget-registers", budgetRegisters);
  }

  Kernel emit() {
    verifyLayouts(module.kernel(), options.numWarps);
    list("gpu");
    if (report)
      kernel.listings["report"] = report->finish(module.kernel(), *context);
    kernel.target = context->target.name();
    kernel.remarks = std::move(context->remarks);
    kernel.recipe = std::move(context->recipe);
    kernel.recipe.entry = entryNameFor(module.kernel().getName());
    kernel.recipe.guards = context->guards.finish(kernel.recipe.tensorMaps);
    EmitOptions emitOptions{context->target, options.numWarps, context->maxRegisters,
                            options.fuseMultiplyAdd, options.flushDenormals};
    kernel.ptx = emitPtx(module.kernel(), kernel.recipe, emitOptions,
                         options.keepListings ? &kernel.listings["llvm"] : nullptr);
    return std::move(kernel);
  }

  template <typename Function>
  void run(const char *name, Function &&pass) {
    if constexpr (std::is_invocable_v<Function, func::FuncOp>)
      pass(module.kernel());
    else
      pass(module.kernel(), *context);
    if (options.verifyEach)
      module.verify(name);
  }

  void list(const char *stage) {
    if (!report)
      return;
    kernel.listings[stage] = module.print();
    report->traceListing(module.kernel(), stage);
  }

  tile::Module &module;
  const Options &options;
  std::optional<Context> context;
  /// Only if the listings are kept.
  std::optional<Report> report;
  /// Those of the passes that run once, however often the kernel is lowered.
  std::vector<Remark> earlyRemarks;
  Kernel kernel;
};

} // namespace

std::span<const std::string_view> fastPaths() { return fastpath::All; }

Kernel compile(tile::Module &module, const Options &options) {
  require(llvm::isPowerOf2_32(options.numWarps) && options.numWarps <= WarpSize,
          "num_warps is a power of two up to 32");
  module.context().loadDialect<GpuDialect>();
  return Pipeline(module, options).compile();
}

} // namespace despina::gpu
