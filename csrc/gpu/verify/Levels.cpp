#include "gpu/verify/Levels.h"

#include "gpu/ir/Partition.h"
#include "gpu/ir/SharedUse.h"
#include "gpu/layout/Fragments.h"

using namespace mlir;

namespace despina::gpu {
namespace {

class Level {
public:
  explicit Level(const char *name) : name(name) {}

  void check(Operation *op, bool holds, const char *fault) const {
    if (holds)
      return;
    std::string text;
    llvm::raw_string_ostream(text)
        << "invalid " << name << " IR at " << op->getLoc() << ": " << op->getName() << " " << fault;
    throw CompilerBug(text);
  }

  /// No op of the explicit level, and no layout.
  void checkUnlowered(Operation *op) const {
    auto hasLayout = [](Value value) { return isTile(value) && tileTypeOf(value).getEncoding(); };
    check(op,
          (!isa<GpuDialect>(op->getDialect()) || isa<PadOp, MappedReadOp>(op)) &&
              llvm::none_of(op->getResults(), hasLayout) && !attribute::Area.of(op),
          "belongs to the explicit level");
  }

private:
  const char *name;
};

/// A result that is still in flight may only be waited for, accumulated into, or carried round.
bool isAwaited(OpOperand &use) {
  Operation *user = use.getOwner();
  return isa<WgmmaWaitOp>(user) || (isa<WgmmaOp>(user) && use.getOperandNumber() == 2) ||
         (isa<scf::YieldOp>(user) && isa<scf::ForOp>(user->getParentOp()));
}

class ExplicitLevel : Level {
public:
  explicit ExplicitLevel(func::FuncOp kernel)
      : Level("explicit"), kernel(kernel), traits(attribute::Kernel.of(kernel)) {
    check(kernel, traits && llvm::isPowerOf2_32(traits.getWarps()),
          "needs a gpu.kernel with a power of two of warps");
    target = {traits.getArch()};
  }

  void verify() {
    constexpr unsigned MostThreads = 1024;
    check(kernel, threadsOf(kernel, traits.getWarps()) <= MostThreads, "has more than 32 warps");
    check(kernel, sharedBytesOf(kernel) <= target.sharedBytes(),
          "has more shared memory than its chip");
    verifyLaunchSteps();
    if (PartitionsOp partitions = partitionsOf(kernel))
      verifyPartitions(partitions);
    kernel.getBody().walk([&](Operation *op) { verifyOp(op); });
  }

private:
  void verifyLaunchSteps() {
    GuardsAttr guards = attribute::Guards.of(kernel);
    size_t steps = guards ? guards.getValue().program.size() : 0;
    auto isStep = [&](uint32_t step) { return step < steps; };
    check(kernel, !guards || llvm::all_of(guards.getValue().nonNegative, isStep),
          "checks a step that gpu.guards lacks");
    for (const TensorMapRecipe &map : tensorMapsOf(kernel))
      check(kernel,
            isStep(map.base) && llvm::all_of(map.extents, isStep) &&
                llvm::all_of(map.byteStrides, isStep),
            "has a tensor map with a step that gpu.guards lacks");
  }

  void verifyPartitions(PartitionsOp partitions) {
    SmallVector<unsigned> warps{traits.getWarps()};
    for (Region &region : partitions->getRegions()) {
      Partition partition = partitionAt(&region, traits.getWarps());
      check(partitions, partition.firstWarp % partition.warps == 0,
            "has a region that does not start at a multiple of its warps");
      warps.push_back(partition.warps);
    }
    // Two more are left for named barriers.
    check(partitions, warps.size() + 3 <= NamedBarriers,
          "has more regions than there are barriers");
    if (!partitions.getRegisters())
      return;
    check(partitions, target.isHopper(), "needs sm_90 to move registers");
    unsigned wanted = 0;
    for (auto [count, registers] : llvm::zip(warps, *partitions.getRegisters())) {
      check(partitions, count % WarpsPerGroup == 0,
            "can move registers only between whole warpgroups");
      wanted += count * registers;
    }
    check(partitions, wanted <= llvm::sum_of(warps) * traits.getRegisters(),
          "hands out more registers than the block starts with");
  }

  void verifyOp(Operation *op) {
    check(op,
          !isa<tile::DotOp, tile::ReadOp, tile::WriteOp, MappedReadOp>(op) &&
              !attribute::Channel.of(op),
          "has not been lowered");
    Partition partition = partitionAt(op->getParentRegion(), traits.getWarps());
    check(op, layoutsAgree(op, partition.warps), "has layouts that disagree");
    check(op, target.isHopper() || !isa<WgmmaOp, WgmmaWaitOp>(op), "needs sm_90");
    check(op,
          target.hasSm90Instructions() ||
              !isa<TmaLoadOp, PrefetchTensorMapOp, ProxyFenceOp, MbarrierExpectOp, MbarrierWaitOp>(
                  op),
          "needs sm_90 or later");
    if (isa<MbarrierInitOp, MbarrierInvalidateOp, MbarrierExpectOp, TmaLoadOp>(op))
      check(op, op->getParentOfType<OneThreadOp>() != nullptr, "is not in a gpu.one_thread");
    if (isa<WgmmaOp>(op)) {
      check(op, partition.warps % WarpsPerGroup == 0, "needs whole warpgroups");
      check(op, llvm::all_of(op->getUses(), isAwaited),
            "has its result used before a gpu.wgmma_wait");
    }
    if (auto ring = dyn_cast<AllocOp>(op))
      verifyRing(ring);
    for (Value operand : op->getOperands())
      if (auto buffer = dyn_cast<BufferType>(operand.getType()); buffer && !buffer.holdsMbarriers())
        check(op, allocationOf(operand) != nullptr,
              "takes a buffer that may come from several allocations");
  }

  void verifyRing(AllocOp ring) {
    SharedUse use = sharedUseOf(ring, target, traits.getWarps());
    AreaAttr area = attribute::Area.of(ring);
    check(ring, area && area.getBytes() >= use.bytes && area.getOffset() % use.alignment == 0,
          "needs a gpu.area of its size and alignment");
    if (ring.getType().holdsMbarriers())
      check(ring, llvm::count_if(ring->getUsers(), llvm::IsaPred<MbarrierInitOp>) == 1,
            "needs one gpu.mbarrier_init");
  }

  func::FuncOp kernel;
  KernelAttr traits;
  Target target;
};

} // namespace

void verifyTile(func::FuncOp kernel) {
  const Level level("tile");
  kernel.getBody().walk([&](Operation *op) {
    level.checkUnlowered(op);
    level.check(op,
                !isa<GpuDialect>(op->getDialect()) && !attribute::Channel.of(op) &&
                    !attribute::Instruction.of(op),
                "belongs to the staged level");
  });
}

void verifyStaged(func::FuncOp kernel) {
  const Level level("staged");
  DenseMap<Operation *, unsigned> copyDepths;
  kernel.getBody().walk([&](Operation *op) {
    level.checkUnlowered(op);
    level.check(op, !isa<tile::ReadOp, tile::WriteOp>(op), "has neither a tensor map nor pointers");
    level.check(op, !isa<tile::DotOp>(op) || attribute::Instruction.of(op),
                "has no gpu.instruction");
    ChannelAttr channel = attribute::Channel.of(op);
    level.check(op, channel ? channel.getDepth() > 0 : !isa<MappedReadOp>(op),
                "has no channel with a depth");
    if (channel && channel.getIssuer() == Issuer::Consumer)
      level.check(op,
                  copyDepths.try_emplace(op->getParentOp(), channel.getDepth()).first->second ==
                      channel.getDepth(),
                  "differs in depth from the copies that share its wait");
  });
}

void verifyExplicit(func::FuncOp kernel) { ExplicitLevel(kernel).verify(); }

} // namespace despina::gpu
