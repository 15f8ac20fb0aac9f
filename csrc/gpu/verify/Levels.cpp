#include "gpu/verify/Levels.h"

#include "gpu/analysis/SharedAreas.h"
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
          (!isa<GpuDialect>(op->getDialect()) || isa<PadOp, MappedReadOp>(op)) &&
              llvm::none_of(op->getResults(), hasLayout) && !attribute::Area.of(op),
          "belongs to the explicit level");
  }

private:
  const char *name;
};

/// A result that is still in flight may only be waited for, accumulated into, or carried round.
bool isAwaited(Value result) {
  llvm::SmallSetVector<Value, 4> inFlight;
  inFlight.insert(result);
  for (size_t next = 0; next < inFlight.size(); ++next) {
    for (OpOperand &use : inFlight[next].getUses()) {
      Operation *user = use.getOwner();
      unsigned number = use.getOperandNumber();
      if (auto loop = dyn_cast<scf::ForOp>(user->getParentOp()); loop && isa<scf::YieldOp>(user))
        inFlight.insert_range(
            ArrayRef<Value>{loop.getRegionIterArg(number), loop.getResult(number)});
      else if (!isa<WgmmaWaitOp>(user) && !(isa<WgmmaOp>(user) && number == 2))
        return false;
    }
  }
  return true;
}

/// Whether each vector has the 4 bytes that `cp.async` needs, and lies whole in the buffer too.
bool copiesWholeVectors(AsyncCopyOp copy) {
  BufferType buffer = copy.getDestination().getType();
  auto [axis, length] = vectorOf(copy);
  unsigned shift = axesOf(copy.getPointers()).shift(axis);
  auto keepsVector = [&](unsigned bit) {
    uint32_t step = (1U << bit >> shift) % length, offset = buffer.getOffsets()[bit];
    return step ? offset == step : offset % length == 0;
  };
  return length * tile::elementBytes(buffer.getTile()) >= 4 &&
         llvm::all_of(llvm::seq(buffer.getOffsets().bits()), keepsVector);
}

bool needsSm90(Operation *op) {
  if (auto one = dyn_cast<OneThreadOp>(op))
    return one.getElected();
  return isa<TmaLoadOp, PrefetchTensorMapOp, ProxyFenceOp, MbarrierExpectOp, MbarrierWaitOp>(op);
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

  void verifyOp(Operation *op) {
    check(op,
          !isa<tile::DotOp, tile::ReadOp, tile::WriteOp, MappedReadOp>(op) &&
              !attribute::Channel.of(op),
          "has not been lowered");
    Partition partition = partitionAt(op->getParentRegion(), traits.getWarps());
    check(op, layoutsAgree(op, partition.warps), "has layouts that disagree");
    check(op, target.hasWgmma() || !isa<WgmmaOp, WgmmaWaitOp>(op), "needs sm_90");
    check(op, target.hasSm90Instructions() || !needsSm90(op), "needs sm_90 or later");
    if (isa<MbarrierInitOp, MbarrierInvalidateOp, MbarrierExpectOp, TmaLoadOp>(op))
      check(op, op->getParentOfType<OneThreadOp>() != nullptr, "is not in a gpu.one_thread");
    if (const char *fault = tensorMemoryFault(op, target))
      check(op, false, fault);
    if (isa<WgmmaOp>(op)) {
      check(op, partition.warps % WarpsPerGroup == 0, "needs whole warpgroups");
      check(op, isAwaited(op->getResult(0)), "has its result used before a gpu.wgmma_wait");
    }
    if (auto copy = dyn_cast<AsyncCopyOp>(op))
      check(op, copiesWholeVectors(copy),
            "needs vectors of 4 bytes or more, which its buffer keeps together");
    if (auto sync = dyn_cast<BarrierSyncOp>(op))
      verifyNamedBarrier(sync);
    if (auto arrive = dyn_cast<BarrierArriveOp>(op))
      verifyNamedBarrier(arrive);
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
