#include "gpu/emit/LineClock.h"

#include "gpu/emit/TileOps.h"
#include "gpu/emit/ptx/Clock.h"
#include "gpu/emit/ptx/Memory.h"
#include "gpu/layout/Fragments.h"

#include <llvm/IR/Dominators.h>
#include <llvm/Transforms/Utils/PromoteMemToReg.h>

using namespace llvm;

namespace despina::gpu {

using clocks::Activity;

/// Whether it takes less time than reading the clock does. Such an op joins the line before it.
static bool isTrifling(mlir::Operation *op) {
  using namespace tile;
  if (isa<mlir::arith::ConstantOp, IotaOp, SplatOp, BroadcastOp, ReshapeOp, PermuteOp, HintOp,
          ItemOp, PadOp, AllocOp, IndexOp, ViewOp, AssumeOp>(op))
    return true;
  auto isScalarInteger = [](mlir::Type type) { return isa<mlir::IntegerType, PointerType>(type); };
  return op->getNumRegions() == 0 && mlir::isMemoryEffectFree(op) &&
         all_of(op->getResultTypes(), isScalarInteger) &&
         all_of(op->getOperandTypes(), isScalarInteger);
}

static bool readsGlobalMemory(mlir::Operation *op) {
  return isa_and_present<tile::LoadOp, tile::AtomicOp, tile::CompareExchangeOp>(op);
}

static Activity activityOf(mlir::Operation *op, const Partition &partition) {
  // A consumer waits for a stage to be filled, and a producer for it to be free.
  if (isa<MbarrierWaitOp>(op))
    return partition.region ? Activity::Barrier : Activity::Memory;
  if (readsGlobalMemory(op) ||
      isa<tile::StoreOp, WarpStoreOp, WarpStoreWaitOp, AsyncCopyOp, AsyncWaitOp, TmaLoadOp>(op))
    return Activity::Memory;
  return isa<tile::BarrierOp, BarrierSyncOp>(op) ? Activity::Barrier : Activity::Work;
}

LineClock::LineClock(Emitter &emitter, tile::LineTable table)
    : emitter(emitter), ir(emitter.ir), lines(std::move(table)) {
  constexpr unsigned GroupThreads = WarpsPerGroup * WarpSize;
  Value *group = ir.CreateUDiv(emitter.thread(), ir.getInt32(GroupThreads));
  keepsTime = emitter.threadLacks(GroupThreads - 1);
  auto rowOf = [&](Value *first, Value *row, unsigned length) {
    return ir.CreateGEP(ir.getInt64Ty(), first, ir.CreateMul(row, ir.getInt32(length)));
  };
  Value *words = emitter.scalar(lines.clocks);
  timeline = rowOf(words, group, clocks::TimelineLength);

  Value *x = programId(emitter, 0), *y = programId(emitter, 1), *z = programId(emitter, 2);
  Value *stripe = ir.CreateURem(ir.CreateAdd(ir.CreateAdd(x, y), z), ir.getInt32(clocks::Stripes));
  cycles = rowOf(rowOf(words, ir.getInt32(clocks::Warpgroups), clocks::TimelineLength),
                 ir.CreateAdd(ir.CreateMul(stripe, ir.getInt32(clocks::Warpgroups)), group),
                 lines.size() * clocks::Activities);

  Value *isTraced = ir.CreateAnd(keepsTime, ir.CreateIsNull(ir.CreateOr({x, y, z})));
  room = variable(ir.CreateSelect(isTraced, ir.getInt32(clocks::TimelineLength), ir.getInt32(0)));
  segment = variable(ir.getInt32(0));
  start = variable(ptx::readClock(ir));
  switchTo(0, Activity::Work);
}

AllocaInst *LineClock::variable(Value *initial) {
  auto *place = cast<AllocaInst>(emitter.allocateLocal(initial->getType()));
  ir.CreateStore(initial, place);
  return place;
}

void LineClock::enter(mlir::Operation *op) {
  // A combiner is emitted for every pair of elements, and counts as its reduction's line.
  if (op->getParentOfType<tile::ReduceOp>() || op->getParentOfType<tile::ScanOp>())
    return;
  for (mlir::Value operand : op->getOperands())
    if (readsGlobalMemory(operand.getDefiningOp()) && awaited.insert(operand).second)
      awaitLoad(operand);
  if (readsGlobalMemory(op))
    awaitOtherLines(op);
  if (!isTrifling(op))
    switchTo(lines.numberOf(op->getLoc()), activityOf(op, emitter.partition));
}

void LineClock::leave(mlir::Block &block) {
  if (isa<mlir::func::FuncOp, PartitionsOp>(block.getParentOp()))
    switchTo(lines.size(), Activity::Work);
}

/// A load returns at once, and its first use stalls. This is a first use that has the load's line.
void LineClock::awaitLoad(mlir::Value loaded) {
  switchTo(lines.numberOf(loaded.getLoc()), Activity::Memory);
  Value *digest = ir.getInt32(0);
  for (Value *word : emitter.pack(emitter.get(loaded)))
    digest = ir.CreateXor(word, digest);
  ptx::stallFor(ir, digest);
}

/// Loads that are in flight together share a scoreboard, so the first use of any waits for them
/// all. Those that a later iteration or an inner loop uses are meant to stay in flight, and do.
void LineClock::awaitOtherLines(mlir::Operation *load) {
  auto isUsedHere = [&](mlir::Operation *user) {
    return user->getBlock() == load->getBlock() && user->getNumRegions() == 0 &&
           !user->hasTrait<mlir::OpTrait::IsTerminator>();
  };
  for (mlir::Operation &earlier : make_range(load->getBlock()->begin(), load->getIterator()))
    if (readsGlobalMemory(&earlier) && !awaited.contains(earlier.getResult(0)) &&
        any_of(earlier.getUsers(), isUsedHere) &&
        lines.numberOf(earlier.getLoc()) != lines.numberOf(load->getLoc())) {
      awaited.insert(earlier.getResult(0));
      awaitLoad(earlier.getResult(0));
    }
}

void LineClock::timeBarrier(function_ref<void()> emit) {
  const auto before = latest;
  switchTo(before.line, Activity::Barrier);
  emit();
  switchTo(before.line, before.activity);
}

void LineClock::switchTo(unsigned line, Activity activity) {
  if (latest.block == ir.GetInsertBlock() && latest.line == line && latest.activity == activity)
    return;
  latest = {ir.GetInsertBlock(), line, activity};
  const unsigned next = line * clocks::Activities + unsigned(activity);
  auto read = [&](AllocaInst *place) { return ir.CreateLoad(ir.getInt32Ty(), place); };
  auto wordAt = [&](Value *first, Value *index, Value *enabled) {
    return ptx::Access{ir.CreateGEP(ir.getInt64Ty(), first, index), 0, sizeof(uint64_t), enabled};
  };

  Value *now = ptx::readClock(ir);
  // ptxas may take one reading by a slower instruction (S2UR), which the next can overtake.
  Value *elapsed =
      ir.CreateBinaryIntrinsic(Intrinsic::smax, ir.CreateSub(now, read(start)), ir.getInt32(0));
  elapsed = ir.CreateZExt(elapsed, ir.getInt64Ty());
  ptx::atomic(ir, wordAt(cycles, read(segment), keepsTime), tile::AtomicKind::Add, ir.getInt64Ty(),
              {elapsed}, {}, {tile::Ordering::Relaxed, tile::Scope::GPU});
  Value *hasRoom = ir.CreateIsNotNull(read(room));
  Value *slot = ir.CreateSub(read(room), ir.CreateZExt(hasRoom, ir.getInt32Ty()));
  ptx::store(ir, wordAt(timeline, slot, hasRoom), {now, ir.getInt32(next + 1)}, {});
  ir.CreateStore(slot, room);
  ir.CreateStore(ir.getInt32(next), segment);
  // A second reading keeps this bookkeeping out of every line's time.
  ir.CreateStore(ptx::readClock(ir), start);
}

void LineClock::finish() {
  DominatorTree dominators(*ir.GetInsertBlock()->getParent());
  PromoteMemToReg({segment, start, room}, dominators);
}

} // namespace despina::gpu
