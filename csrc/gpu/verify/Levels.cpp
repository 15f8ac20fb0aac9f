#include "gpu/verify/Levels.h"

#include "gpu/analysis/SharedAreas.h"
#include "gpu/ir/Forks.h"
#include "gpu/ir/InFlight.h"
#include "gpu/ir/Partition.h"
#include "gpu/ir/SharedUse.h"
#include "gpu/layout/Fragments.h"
#include "gpu/verify/TensorMemory.h"
#include "tile/analysis/Values.h"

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
          (!isa<GpuDialect>(op->getDialect()) || isa<PadOp, MappedReadOp, MappedWriteOp>(op)) &&
              llvm::none_of(op->getResults(), hasLayout) && !attribute::Area.of(op),
          "belongs to the explicit level");
  }

private:
  const char *name;
};

bool needsSm90(Operation *op) {
  if (auto one = dyn_cast<OneThreadOp>(op))
    return one.getElected();
  if (auto signal = dyn_cast<MbarrierSignalOp>(op))
    return signal.getBlock() || signal.getBytes() || signal.getCount() > 1;
  return isa<TmaLoadOp, TmaStoreOp, TmaStoreWaitOp, BuildTensorMapOp, PrefetchTensorMapOp,
             ProxyFenceOp, MbarrierExpectOp, BlockRankOp, ClusterBarrierOp, ClusterLoadOp,
             GridWaitOp, WarpStoreOp, WarpStoreWaitOp>(op);
}

class ExplicitLevel : Level {
public:
  explicit ExplicitLevel(func::FuncOp kernel)
      : Level("explicit"), kernel(kernel), traits(attribute::Kernel.of(kernel)) {
    check(kernel, traits && llvm::isPowerOf2_32(traits.getWarps()),
          "needs a gpu.kernel with a power of two of warps");
    check(kernel, traits.getArch() >= OldestArch, "needs sm_80 or later");
    target = {traits.getArch()};
  }

  void verify() {
    constexpr unsigned MostThreads = 1024;
    check(kernel, threadsOf(kernel, traits.getWarps()) <= MostThreads, "has more than 32 warps");
    verifyLaunchSteps();
    if (PartitionsOp partitions = partitionsOf(kernel))
      verifyPartitions(partitions);
    kernel.getBody().walk([&](Operation *op) { verifyOp(op); });
    verifyAreas();
    check(kernel, llvm::none_of(kernel.getArgumentTypes(), llvm::IsaPred<TensorType, BufferType>),
          "has a parameter that is not a scalar");
  }

private:
  void verifyLaunchSteps() {
    GuardsAttr guards = attribute::Guards.of(kernel);
    size_t steps = guards ? guards.getValue().program.size() : 0;
    auto isStep = [&](uint32_t step) { return step < steps; };
    check(kernel, !guards || llvm::all_of(guards.getValue().nonNegative, isStep),
          "checks a step that gpu.guards lacks");
    for (size_t number = 0; number < steps; ++number)
      check(kernel, readsWhatExists(guards.getValue().program[number], number),
            "has a step that reads a later one, or a parameter or an axis that it lacks");
    for (const TensorMapRecipe &map : tensorMapsOf(kernel)) {
      size_t rank = map.box.size();
      check(kernel, rank <= 5 && map.extents.size() == rank && map.byteStrides.size() + 1 == rank,
            "has a tensor map without one to five axes, each with an extent and a stride");
      check(kernel,
            isStep(map.base) && llvm::all_of(map.extents, isStep) &&
                llvm::all_of(map.byteStrides, isStep),
            "has a tensor map with a step that gpu.guards lacks");
    }
  }

  bool readsWhatExists(const LaunchStep &step, size_t number) {
    switch (step.op) {
    case LaunchStep::Op::Constant:
      return true;
    case LaunchStep::Op::Parameter:
      return uint64_t(step.immediate) < kernel.getNumArguments();
    case LaunchStep::Op::NumPrograms:
      return uint64_t(step.immediate) < 3;
    default:
      return step.lhs < number && step.rhs < number;
    }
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
    check(partitions, target.movesRegisters(), "needs sm_90 to move registers");
    unsigned wanted = 0;
    for (auto [count, registers] : llvm::zip(warps, *partitions.getRegisters())) {
      check(partitions, count % WarpsPerGroup == 0,
            "can move registers only between whole warpgroups");
      wanted += count * registers;
    }
    check(partitions, wanted <= llvm::sum_of(warps) * traits.getRegisters(),
          "hands out more registers than the block starts with");
  }

  void verifyFork(ForkOp fork) {
    check(fork, fork.getStarts() && !partitionsOf(kernel), "needs starts, and no gpu.partitions");
    check(fork, fork.getMailbox() || (isOnlyFork(fork) && fork.getPassed().empty()),
          "needs a mailbox");
    for (Region &region : fork.getWorkers()) {
      Partition role = partitionAt(&region, traits.getWarps());
      check(fork,
            role.firstWarp >= traits.getWarps() &&
                role.firstWarp % std::min(role.warps, WarpsPerGroup) == 0 &&
                (role.firstWarp + role.warps) * WarpSize <= threadsOf(kernel, traits.getWarps()),
            "has a region that is misaligned, or outside the gpu.worker_warps");
    }
    fork.walk([&](Operation *op) {
      for (Value used : op->getOperands())
        check(op,
              fork->isAncestor(used.getParentRegion()->getParentOp()) ||
                  used.getDefiningOp<AllocOp>() || tile::parameterNumber(used) ||
                  llvm::is_contained(fork.getPassed(), used),
              "uses a value that its fork does not pass");
    });
  }

  void verifyOp(Operation *op) {
    check(op,
          !isa<tile::DotOp, tile::ReadOp, tile::WriteOp, MappedReadOp, MappedWriteOp, DescribeOp>(
              op) &&
              !attribute::Channel.of(op),
          "has not been lowered");
    Partition partition = partitionAt(op->getParentRegion(), traits.getWarps());
    check(op, layoutsAgree(op, partition.warps), "has layouts that disagree");
    check(op, target.hasWgmma() || !isa<WgmmaOp, WgmmaWaitOp>(op), "needs sm_90");
    check(op, target.hasSm90Instructions() || !needsSm90(op), "needs sm_90 or later");
    if (needsOneThread(op))
      check(op, op->getParentOfType<OneThreadOp>() != nullptr, "is not in a gpu.one_thread");
    if (const char *fault = tensorMemoryFault(op, target))
      check(op, false, fault);
    if (isa<WgmmaOp>(op)) {
      check(op, partition.warps % WarpsPerGroup == 0, "needs whole warpgroups");
      check(op, !earlyUserOf(cast<WgmmaOp>(op)), "has its result used before a gpu.wgmma_wait");
    }
    if (auto copy = dyn_cast<AsyncCopyOp>(op))
      check(op, copiesWholeVectors(copy),
            "needs vectors of 4 bytes or more, which its buffer keeps together");
    if (auto sync = dyn_cast<BarrierSyncOp>(op))
      verifyNamedBarrier(sync);
    if (auto arrive = dyn_cast<BarrierArriveOp>(op))
      verifyNamedBarrier(arrive);
    if (auto fork = dyn_cast<ForkOp>(op))
      verifyFork(fork);
    if (attribute::ByHand.of(kernel))
      return;
    if (auto ring = dyn_cast<AllocOp>(op))
      verifyRing(ring);
    for (Value operand : op->getOperands())
      if (auto buffer = dyn_cast<BufferType>(operand.getType()); buffer && !buffer.holdsMbarriers())
        check(op, allocationOf(operand) != nullptr,
              "takes a buffer that may come from several allocations");
  }

  template <typename Op>
  void verifyNamedBarrier(Op op) {
    PartitionsOp partitions = partitionsOf(kernel);
    check(op,
          tile::constantInteger(op.getBarrier()).value_or(0) <
              NamedBarriers - (partitions ? partitions.getNumRegions() : 0),
          "takes the barrier of a partition");
    check(op, op.getThreads() <= threadsOf(kernel, traits.getWarps()),
          "counts more threads than the block has");
  }

  /// Requires layouts that agree.
  void verifyAreas() {
    SmallVector<SharedArea> areas = findSharedAreas(kernel, target, traits.getWarps());
    for (auto [index, area] : llvm::enumerate(areas)) {
      AreaAttr given = attribute::Area.of(area.owner);
      check(area.owner,
            given && given.getBytes() >= area.use.bytes &&
                given.getOffset() % area.use.alignment == 0,
            "needs a gpu.area of its size and alignment");
      area.offset = given.getOffset();
      check(area.owner, uint64_t{area.offset} + given.getBytes() <= target.sharedBytes(),
            "has more shared memory than its chip");
      for (const SharedArea &other : ArrayRef(areas).take_front(index))
        check(area.owner,
              !areInUseTogether(area, other) || area.offset >= other.offset + other.use.bytes ||
                  other.offset >= area.offset + area.use.bytes,
              "overlaps an area that is still in use");
    }
  }

  void verifyRing(AllocOp ring) {
    auto isInside = [&](Operation *op) { return ring->getBlock()->findAncestorOpInBlock(*op); };
    check(ring, llvm::all_of(accessorsOf(ring), isInside), "is used outside its block");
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
