// The GPU pipeline, from top to bottom.
#include "gpu/Compile.h"

#include "gpu/FastPaths.h"
#include "gpu/Passes.h"
#include "gpu/analysis/Registers.h"
#include "gpu/emit/EmitPtx.h"
#include "gpu/report/Report.h"

using namespace mlir;

namespace despina::gpu {
namespace {

using Names = std::initializer_list<const char *>;

// These run once, on tile IR.
constexpr Names Prepare{"attach-hints",
                        "scout-exits",
                        "simplify",
                        "legalize-combiners",
                        "scalarize-induction",
                        "narrow-loads",
                        "fuse-accumulators",
                        "unroll-loops",
                        "simplify",
                        "broadcast-repeats",
                        "simplify",
                        "narrow-floats",
                        "choose-warps",
                        "transpose-dots",
                        "simplify",
                        "choose-stages"};
// Then come these, `planProducer` and the rest, again if the kernel turns out not to fit.
constexpr Names Legalize{"assume-small-extents", "split-dots", "legalize-dots", "pad-tiles"};
constexpr Names Annotate{"expand-boxes",        "simplify",
                         "decide-comparisons",  "predicate-loads",
                         "inline-single-trips", "annotate-accesses"};
constexpr Names Lower{"mark-exact-offsets", "persist-programs", "specialize-warps",
                      "pipeline-loops",     "lower-dots",       "assign-layouts"};
constexpr Names Schedule{"prefetch-loads", "prefetch-rows",  "issue-loads-early", "sink-to-uses",
                         "pin-loads",      "hoist-products", "insert-fences",     "schedule-waits"};
constexpr Names Finish{"choose-shuffles", "trim-stages",          "allocate-shared",
                       "insert-barriers", "alternate-warpgroups", "budget-registers"};

class Pipeline {
public:
  Pipeline(tile::Module &module, const Options &options) : module(module), context(options) {
    if (options.keepListings)
      report.emplace();
  }

  Kernel compile() {
    verifyAfter("the frontend");
    run(Prepare);
    list("tile");

    const Prepared prepared{module.kernel().clone(), context};
    lowerToFit(prepared, true);
    if (hasLoneConsumer()) {
      bool spills = estimateRegisters(module.kernel(), context) > context.maxRegisters;
      lowerToFit(prepared, false);
      if (spills || context.recipe.sharedBytes < context.target.sharedBytes() / 2)
        context.remark(module.kernel(), fastpath::Tma,
                       "no TMA or producer warp: they would leave one warpgroup per processor");
      else
        lowerToFit(prepared, true);
    }
    return emit();
  }

private:
  /// Where each lowering starts.
  struct Prepared {
    OwningOpRef<func::FuncOp> kernel;
    Context context;
  };

  /// Stages are a wish: when the kernel does not fit, lower it again more frugally.
  void lowerToFit(const Prepared &prepared, bool mayProduce) {
    Frugality frugality;
    lowerToGpu(prepared, frugality, mayProduce);
    uint32_t wished = context.recipe.sharedBytes, available = context.target.sharedBytes();
    while (context.recipe.sharedBytes > available) {
      if (!tighten(frugality))
        throw OutOfResources(context.recipe.sharedBytes, available, "shared memory");
      lowerToGpu(prepared, frugality, mayProduce);
    }
    if (frugality.stageLimit != Frugality().stageLimit)
      context.remark(module.kernel(), fastpath::Pipeline,
                     "fewer stages than num_stages asks for: those need " + Twine(wished) +
                         " bytes of shared memory, and a program can have " + Twine(available));
  }

  bool hasProcessorToItself() {
    return context.recipe.threads > options.numWarps * WarpSize &&
           2 * context.maxRegisters * context.recipe.threads > RegistersPerProcessor;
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

  /// Gives up a stage or, once two are left, persistence. With no stage left it starts again
  /// without split dots. Returns false if nothing is left to give.
  bool tighten(Frugality &frugality) {
    unsigned stages = 1;
    module.kernel().walk(
        [&](AllocOp ring) { stages = std::max(stages, ring.getType().getStages()); });
    if (stages <= 2 && context.recipe.residentPrograms)
      frugality = {.mayPersist = false, .maySplitDots = frugality.maySplitDots};
    else if (stages == 1 && frugality.maySplitDots)
      frugality = {.maySplitDots = false};
    else
      frugality.stageLimit = stages - 1;
    return frugality.stageLimit > 0;
  }

  void lowerToGpu(const Prepared &prepared, Frugality frugality, bool mayProduce) {
    auto begin = [&] {
      module.setKernel(prepared.kernel.get().clone());
      context = prepared.context;
      context.frugality = frugality;
      run(Legalize);
    };
    begin();
    if (mayProduce && context.target.isHopper() && !planProducer(module.kernel(), context)) {
      std::vector<Remark> reasons = std::move(context.remarks);
      begin();
      context.remarks = std::move(reasons);
    }
    run(Annotate);
    if (report)
      report->noteAccesses(module.kernel(), context);
    run(Lower);
    run(Schedule);
    run(Finish);
  }

  Kernel emit() {
    verifyLayouts(module.kernel(), options.numWarps);
    list("gpu");
    if (report)
      kernel.listings["report"] = report->finish(module.kernel(), context);
    kernel.target = context.target.name();
    kernel.remarks = std::move(context.remarks);
    kernel.recipe = std::move(context.recipe);
    kernel.recipe.entry = entryNameFor(module.kernel().getName());
    kernel.recipe.guards = context.guards.finish(kernel.recipe.tensorMaps);
    EmitOptions emitOptions{context.target, options.numWarps, context.maxRegisters,
                            options.fuseMultiplyAdd, options.flushDenormals};
    kernel.ptx = emitPtx(module.kernel(), kernel.recipe, emitOptions,
                         options.keepListings ? &kernel.listings["llvm"] : nullptr);
    return std::move(kernel);
  }

  void run(Names passes) {
    for (const char *name : passes) {
      passNamed(name)(module.kernel(), context);
      verifyAfter(name);
    }
  }

  void verifyAfter(const char *step) {
    if (options.verifyEach)
      module.verify(step);
  }

  void list(const char *stage) {
    if (!report)
      return;
    kernel.listings[stage] = module.print();
    report->traceListing(module.kernel(), stage);
  }

  tile::Module &module;
  Context context;
  const Options &options = context.options;
  /// Only if the listings are kept.
  std::optional<Report> report;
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
