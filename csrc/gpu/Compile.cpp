// The GPU pipeline, from top to bottom.
#include "gpu/Compile.h"

#include "gpu/FastPaths.h"
#include "gpu/Passes.h"
#include "gpu/analysis/Dots.h"
#include "gpu/analysis/Registers.h"
#include "gpu/emit/EmitPtx.h"
#include "gpu/ir/Partition.h"
#include "gpu/ir/SharedUse.h"
#include "gpu/plan/FitStages.h"
#include "gpu/report/Report.h"
#include "gpu/rewrite/Rewriting.h"
#include "tile/ir/DotAttributes.h"

using namespace mlir;

namespace despina::gpu {
namespace {

using Names = std::initializer_list<const char *>;

// clang-format off
// The tile level: what the kernel computes.
constexpr Names Prepare{
    "choose-scaled-dots", "lift-grid-waits",
    "attach-hints", "scout-exits", "simplify", "legalize-combiners", "scalarize-induction",
    "narrow-loads", "fuse-accumulators", "unroll-loops", "simplify", "broadcast-repeats", "simplify",
    "narrow-floats", "choose-warps", "transpose-dots", "defer-row-sums", "simplify", "choose-stages",
    "verify-tile"};

// To the staged level: how each load travels, and which instruction each dot takes.
constexpr Names PlanAccesses{
    "assume-small-extents", "split-dots", "legalize-dots", "pad-tiles", "plan-producer",
    "plan-consumer-tma", "plan-tma-stores", "expand-boxes", "simplify", "decide-comparisons",
    "predicate-loads", "inline-single-trips", "stage-scalars", "annotate-accesses"};
constexpr Names PlanLoops{
    "mark-exact-offsets", "thin-fences", "order-programs", "persist-programs", "choose-channels",
    "choose-dots", "verify-staged"};

// To the explicit level: layouts, buffers, warp roles and every wait.
constexpr Names Lower{"expand-channels", "lower-dots", "keep-accumulators", "assign-layouts"};
constexpr Names Schedule{
    "prefetch-loads", "prefetch-rows", "issue-loads-early", "sink-to-uses", "pin-loads",
    "hoist-products", "skip-zero-steps", "insert-fences", "schedule-waits", "split-off-issuer",
    "await-products"};
constexpr Names Allocate{
    "choose-shuffles", "trim-stages", "stage-writes", "allocate-tensor-memory", "allocate-shared"};
constexpr Names Finish{
    "insert-barriers", "alternate-warpgroups", "stagger-epilogues", "elect-issuers",
    "await-predecessor", "budget-registers", "record-guards", "verify-explicit"};

// A kernel that was written by hand, in Gluon, has made most of those decisions itself.
constexpr Names PrepareByHand{
    "attach-hints", "simplify", "legalize-combiners", "scalarize-induction", "unroll-loops",
    "pad-tiles", "expand-boxes", "simplify", "check-products", "merge-predicates",
    "decide-comparisons", "annotate-accesses", "mark-exact-offsets", "thin-fences"};
constexpr Names LowerByHand{
    "place-tensor-maps", "check-lifetimes", "sync-clusters", "allocate-tensor-memory",
    "isolate-roles", "assign-layouts", "split-clusters", "meet-within-roles", "fuse-copies",
    "choose-shuffles", "allocate-shared"};
constexpr Names FinishByHand{
    "order-copies", "fence-proxies", "insert-barriers", "elect-runs", "share-registers",
    "record-guards", "verify-explicit"};
// clang-format on

bool anyOp(func::FuncOp kernel, function_ref<bool(Operation *)> test) {
  return kernel.walk([&](Operation *op) { return WalkResult(failure(test(op))); }).wasInterrupted();
}

class Pipeline {
public:
  Pipeline(tile::Module &module, const Options &options) : module(module), context(options) {
    if (options.keepListings)
      report.emplace();
  }

  Kernel compile() {
    verifyAfter("the frontend");
    if (attribute::ByHand.of(kernel()))
      return compileByHand();
    if (context.target.hasTensorMemory() && holds<tile::DotOp>(kernel().getBody()))
      return compileWithTensorMemory();
    return compileAsPlanned();
  }

private:
  Kernel compileAsPlanned() {
    run(Prepare);
    list("tile");
    const Snapshot tile = save();
    lowerToFit(tile);
    if (holds<WarpStoreOp>(kernel().getBody()))
      weighStores(tile);
    if (hasLoneConsumer())
      weighProducer(tile, reason::LoneConsumer, spills());
    else if (hasLonePair())
      weighProducer(tile, reason::CostsOccupancy, /*mustGo=*/false);
    return emit();
  }

  /// A kernel whose tiles do not fit first keeps its accumulators in registers between products,
  /// and then uses `mma.sync`.
  Kernel compileWithTensorMemory() {
    context.withoutTensorMemory = whyNoTensorMemory(kernel());
    while (!context.withoutTensorMemory && context.allows(fastpath::Tcgen05)) {
      const Snapshot source = save();
      try {
        return compileAsPlanned();
      } catch (const OutOfResources &) {
        restore(source);
      }
      if (context.options.disabled.emplace(fastpath::ResidentAccumulators).second)
        context.decline(kernel(), fastpath::ResidentAccumulators,
                        "accumulators do not stay in tensor memory", reason::TensorMemoryFull);
      else
        context.withoutTensorMemory = &reason::TensorMemoryFull;
    }
    return compileAsPlanned();
  }

  struct Snapshot {
    OwningOpRef<func::FuncOp> kernel;
    Context context;
    std::optional<Report> report;
    std::map<std::string, std::string> listings;
  };

  Kernel compileByHand() {
    list("tile");
    run(PrepareByHand);
    if (report)
      report->noteAccesses(kernel(), context);
    list("staged");
    run(LowerByHand);
    if (uint32_t bytes = sharedBytesOf(kernel()); bytes > context.target.sharedBytes())
      throw OutOfResources(bytes, context.target.sharedBytes(), "shared memory");
    run(FinishByHand);
    return emit();
  }

  Snapshot save() const { return {kernel().clone(), context, report, listings}; }

  void restore(const Snapshot &snapshot) {
    module.setKernel(snapshot.kernel.get().clone());
    context = snapshot.context;
    report = snapshot.report;
    listings = snapshot.listings;
  }

  /// Takes the kernel from the tile level to the explicit one, with as many stages as fit. Returns
  /// false if two are too many.
  bool lower() {
    run(PlanAccesses);
    if (report)
      report->noteAccesses(kernel(), context);
    run(PlanLoops);
    const Snapshot staged = save();
    allocate();
    if (sharedBytesOf(kernel()) > context.target.sharedBytes()) {
      unsigned depth = depthThatFits(kernel(), context), wanted = sharedBytesOf(kernel());
      if (depth < 2)
        return false;
      restore(staged);
      limitDepth(kernel(), depth);
      remarkOnFewerStages(wanted);
      allocate();
    }
    if (sharedBytesOf(kernel()) > context.target.sharedBytes())
      return false;
    run(Finish);
    return true;
  }

  void allocate() {
    list("staged");
    run(Lower);
    run(Schedule);
    run(Allocate);
  }

  /// A kernel without room for two stages gives up persistence, then its producer, then all stages,
  /// and then split dots.
  void lowerToFit(const Snapshot &tile) {
    restore(tile);
    if (lower())
      return;
    uint32_t wanted = sharedBytesOf(kernel());
    if (attribute::ResidentPrograms.of(kernel())) {
      restore(tile);
      context.options.disabled.emplace(fastpath::Persist);
      context.decline(kernel(), fastpath::Persist, "not made persistent", reason::SharedMemoryFull);
      if (lower())
        return;
    }
    // Stages matter more than a producer, without which their rings can overlap.
    if (partitionsOf(kernel())) {
      restore(tile);
      context.options.disabled.emplace(fastpath::Producer);
      context.decline(kernel(), fastpath::Producer, "no producer warp", reason::SharedMemoryFull);
      if (lower())
        return;
    }
    if (holds<AsyncCopyOp, TmaLoadOp>(kernel().getBody())) {
      restore(tile);
      kernel().walk([](scf::ForOp loop) { attribute::Stages.set(loop, 1); });
      context.options.numStages = 1;
      remarkOnFewerStages(wanted);
      if (lower())
        return;
    }
    wanted = sharedBytesOf(kernel());
    restore(tile);
    if (!unsplitDots())
      throw OutOfResources(wanted, context.target.sharedBytes(), "shared memory");
    lowerToFit(save());
  }

  void remarkOnFewerStages(uint32_t wanted) {
    context.decline(kernel(), fastpath::Pipeline,
                    "fewer stages than num_stages asks for, which need " + Twine(wanted) +
                        " bytes of the " + Twine(context.target.sharedBytes()) +
                        " that a program can have",
                    reason::SharedMemoryFull);
  }

  /// Returns whether there were any.
  bool unsplitDots() {
    bool found = false;
    kernel().walk([&](tile::DotOp dot) {
      if (auto scheme = cast_if_present<StringAttr>(dot->removeAttr(tile::SplitAttr))) {
        context.decline(dot, fastpath::SplitDots, scheme.getValue() + " uses plain float32",
                        reason::PartsTooLarge);
        found = true;
      }
    });
    return found;
  }

  /// A TMA store is not worth a program or a stage, if an ordinary store would leave room for one.
  void weighStores(const Snapshot &tile) {
    const Room room = roomOf(kernel(), context);
    if (roomWithoutStores(kernel(), context) <= room)
      return;
    const Snapshot withStores = save();
    restore(tile);
    context.options.disabled.emplace(fastpath::TmaStores);
    context.options.disabled.emplace(fastpath::BulkReductions);
    lowerToFit(save());
    if (roomOf(kernel(), context) > room)
      context.decline(kernel(), fastpath::TmaStores, "not stored by TMA", reason::SharedMemoryFull);
    else
      restore(withStores);
  }

  /// A producer's rings all exist at once. If that leaves a single consumer on each SM, with
  /// nothing to overlap, a second program or more registers may be worth more than the producer.
  bool hasLoneConsumer() const {
    return isAloneWithProducer() && context.options.numWarps == WarpsPerGroup;
  }

  /// Two consumers that take turns at small tiles mostly wait for their own softmax. Two programs
  /// without a producer hide more of that: on an H200, heads of 64 take a fifth less time.
  bool hasLonePair() const {
    const bool takeTurns = !kernel().getOps<BarrierSyncOp>().empty();
    return takeTurns && holds<math::ExpOp, math::Exp2Op>(kernel().getBody()) &&
           isAloneWithProducer() && programsByRegisters(kernel(), context) > 1;
  }

  bool isAloneWithProducer() const {
    KernelAttr traits = attribute::Kernel.of(kernel());
    return partitionsOf(kernel()) && partitionsOf(kernel()).getNumRegions() == 1 &&
           2 * traits.getRegisters() * threadsOf(kernel(), traits.getWarps()) > Chip::Registers &&
           !anyOp(kernel(), [](Operation *op) { return op->hasAttr(tile::WarpSpecializeAttr); });
  }

  bool spills() const {
    return estimateRegisters(kernel(), context) > attribute::Kernel.of(kernel()).getRegisters();
  }

  void weighProducer(const Snapshot &tile, const Reason &why, bool mustGo) {
    const Snapshot withProducer = save();
    restore(tile);
    context.options.disabled.emplace(fastpath::Producer);
    lowerToFit(save());
    if (mustGo || sharedBytesOf(kernel()) < context.target.sharedBytes() / 2)
      context.decline(kernel(), fastpath::Producer, "no producer warp", why);
    else
      restore(withProducer);
  }

  Kernel emit() {
    list("gpu");
    if (report)
      listings["report"] = report->finish(kernel(), context);
    Kernel emitted = emitKernel(kernel(), context);
    emitted.remarks = std::move(context.remarks);
    emitted.listings.merge(listings);
    return emitted;
  }

  void run(Names passes) {
    for (const char *name : passes) {
      passNamed(name)(kernel(), context);
      verifyAfter(name);
    }
  }

  void verifyAfter(const char *step) const {
    if (context.options.verifyEach)
      module.verify(step);
  }

  void list(const char *level) {
    if (!report)
      return;
    listings[level] = module.print();
    report->traceListing(kernel(), level);
  }

  func::FuncOp kernel() const { return module.kernel(); }

  tile::Module &module;
  Context context;
  /// These two only if the listings are kept.
  std::optional<Report> report;
  std::map<std::string, std::string> listings;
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
