// The GPU pipeline, from top to bottom.
#include "gpu/Compile.h"

#include "gpu/emit/EmitPtx.h"
#include "gpu/passes/Passes.h"
#include "tile/analysis/Accesses.h"
#include "tile/passes/Passes.h"

using namespace mlir;

namespace despina::gpu {
namespace {

class Pipeline {
public:
  Pipeline(tile::Module &module, const Options &options) : module(module), options(options) {}

  Kernel compile() {
    run("the frontend", [](func::FuncOp) {});
    run("simplify", tile::simplify);
    run("scalarize-induction", tile::scalarizeInduction);
    run("fuse-accumulators", tile::fuseAccumulators);
    run("simplify", tile::simplify);
    list("tile");

    // Stages are a wish: when the kernel does not fit, lower it again with fewer.
    OwningOpRef<func::FuncOp> simplified = module.kernel().clone();
    for (unsigned stageLimit = ~0U;;) {
      lowerToGpu(*simplified, stageLimit);
      uint32_t needed = context->recipe.sharedBytes, available = context->target.sharedBytes();
      if (needed <= available)
        return emit();
      stageLimit = deepestRing() - 1;
      if (stageLimit == 0)
        throw OutOfResources(needed, available, "shared memory");
      restore(*simplified);
    }
  }

private:
  void lowerToGpu(func::FuncOp simplified, unsigned stageLimit) {
    auto begin = [&] {
      context.emplace(options);
      context->stageLimit = stageLimit;
      run("legalize-dots", legalizeDots);
    };
    begin();
    run("expand-boxes", tile::expandBoxes);
    run("simplify", tile::simplify);
    run("annotate-accesses",
        [&](func::FuncOp kernel) { tile::annotateAccesses(kernel, context->guards); });
    run("pipeline-loops", pipelineLoops);
    run("lower-dots", lowerDots);
    run("assign-layouts", assignLayouts);
    run("prefetch-loads", prefetchLoads);
    run("sink-to-uses", sinkToUses);
    run("pin-loads", pinLoads);
    run("schedule-waits", scheduleWaits);
    run("allocate-shared", allocateShared);
    run("insert-barriers", insertBarriers);
    run("budget-registers", budgetRegisters);
  }

  Kernel emit() {
    verifyLayouts(module.kernel(), options.numWarps);
    list("gpu");
    kernel.target = context->target.name();
    kernel.remarks = std::move(context->remarks);
    kernel.recipe = std::move(context->recipe);
    kernel.recipe.entry = entryNameFor(module.kernel().getName());
    kernel.recipe.guards = context->guards.finish(kernel.recipe.tensorMaps);
    EmitOptions emitOptions{context->target, options.numWarps, context->maxRegisters,
                            options.fuseMultiplyAdd};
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

  void restore(func::FuncOp saved) { module.setKernel(saved.clone()); }

  void list(const char *stage) {
    if (options.keepListings)
      kernel.listings[stage] = module.print();
  }

  unsigned deepestRing() {
    unsigned stages = 1;
    module.kernel().walk(
        [&](AllocOp ring) { stages = std::max(stages, ring.getType().getStages()); });
    return stages;
  }

  tile::Module &module;
  const Options &options;
  std::optional<Context> context;
  Kernel kernel;
};

} // namespace

Kernel compile(tile::Module &module, const Options &options) {
  require(llvm::isPowerOf2_32(options.numWarps) && options.numWarps <= WarpSize,
          "num_warps is a power of two up to 32");
  module.context().loadDialect<GpuDialect>();
  return Pipeline(module, options).compile();
}

} // namespace despina::gpu
