#include "gpu/emit/Workers.h"

#include "gpu/emit/ptx/Async.h"
#include "gpu/emit/ptx/Cluster.h"
#include "gpu/ir/Forks.h"
#include "gpu/layout/Fragments.h"

#include <llvm/Support/SaveAndRestore.h>

using namespace llvm;

namespace despina::gpu {
namespace {

/// What the mailbox says, when it has no fork's number.
enum Order : int32_t { Exit = -1, MeetCluster = -2 };

mlir::func::FuncOp kernelOf(mlir::Operation *op) {
  return op->getParentOfType<mlir::func::FuncOp>();
}

/// The mailbox's address is a constant, which workers have without running its allocation.
ptx::SharedAddress slotAt(Emitter &emitter, ForkOp fork, size_t number) {
  return {emitter.sharedAddress(fork.getMailbox().getDefiningOp()),
          uint32_t(number * MailboxSlotBytes)};
}

void post(Emitter &emitter, ptx::SharedAddress slot, Value *value) {
  Registers words = emitter.pack(value);
  ptx::storeShared(emitter.ir, slot, words, 4 * words.size(), emitter.isFirstThread());
}

Value *collect(Emitter &emitter, ptx::SharedAddress slot, Type *type) {
  unsigned bytes = type->isPointerTy() || type->getPrimitiveSizeInBits() > 32 ? 8 : 4;
  return emitter.unpack(ptx::loadShared(emitter.ir, slot, bytes), type, 1).front();
}

void give(Emitter &emitter, ForkOp fork, int32_t order) {
  post(emitter, slotAt(emitter, fork, 0), emitter.ir.getInt32(order));
  ptx::syncAllThreads(emitter.ir);
}

void changeRegisters(Emitter &emitter, unsigned from, unsigned to) {
  if (to != from)
    to < from ? ptx::shrinkRegisters(emitter.ir, to) : ptx::growRegisters(emitter.ir, to);
}

/// `role` is 0 for the kernel's own warps, and counts the regions from 1.
unsigned registersOf(const Emitter &emitter, ForkOp fork, unsigned role) {
  return fork.getRegisters() ? (*fork.getRegisters())[role] : emitter.options.maxRegisters;
}

/// Ends a fork for warps that have had `registers` during it.
void meetAfter(Emitter &emitter, ForkOp fork, unsigned registers) {
  if (isOnlyFork(fork)) {
    mlir::Operation *rejoin = rejoinOf(fork);
    if (!std::all_of(std::next(rejoin->getIterator()), rejoin->getBlock()->end(),
                     [](mlir::Operation &op) { return mlir::isMemoryEffectFree(&op); }))
      ptx::syncAllThreads(emitter.ir);
    return;
  }
  // Whoever has more than it started with must give them back before the others can take them.
  const unsigned atStart = emitter.options.maxRegisters;
  if (registers > atStart)
    changeRegisters(emitter, registers, atStart);
  ptx::syncAllThreads(emitter.ir);
  if (registers < atStart)
    changeRegisters(emitter, registers, atStart);
}

class Workers {
public:
  Workers(Emitter &emitter, mlir::func::FuncOp kernel)
      : emitter(emitter), ir(emitter.ir), kernel(kernel), forks(forksOf(kernel)) {}

  void emit() {
    kernel.walk([&](AllocOp ring) { emitter.set(ring, {emitter.sharedAddress(ring)}); });
    isOnlyFork(forks.front()) ? runOnce(forks.front()) : takeOrders();
  }

private:
  void runOnce(ForkOp fork) {
    for (ClusterBarrierOp barrier : kernel.getOps<ClusterBarrierOp>())
      if (barrier->isBeforeInBlock(fork))
        ptx::syncCluster(ir, barrier.getRelaxed());
    ptx::syncAllThreads(ir);
    run(fork, [&] { ir.CreateRetVoid(); });
  }

  void takeOrders() {
    BasicBlock *idle = emitter.newBlock("idle"), *exit = emitter.newBlock("exit");
    ir.CreateBr(idle);
    ir.SetInsertPoint(idle);
    ptx::syncAllThreads(ir);
    Value *order = collect(emitter, slotAt(emitter, forks.front(), 0), ir.getInt32Ty());
    // The shuffle tells the assembler that the branch is uniform.
    SwitchInst *choice = ir.CreateSwitch(emitter.shuffle(order, ir.getInt32(0)), exit);
    auto startCase = [&](int32_t number) {
      BasicBlock *block = emitter.newBlock("order");
      choice->addCase(ir.getInt32(number), block);
      ir.SetInsertPoint(block);
    };
    for (auto [number, fork] : enumerate(forks)) {
      startCase(int32_t(number));
      run(fork, [&] { ir.CreateBr(idle); });
    }
    if (clusterBlocksOf(kernel) > 1) {
      startCase(MeetCluster);
      ptx::syncCluster(ir, /*relaxed=*/false);
      ir.CreateBr(idle);
    }
    ir.SetInsertPoint(exit);
    ir.CreateRetVoid();
  }

  /// All the warps of a warpgroup must change their registers at one instruction, so they branch
  /// first by warpgroup and then by role.
  void run(ForkOp fork, function_ref<void()> leave) {
    const unsigned own = emitter.partition.warps;
    std::map<unsigned, SmallVector<Partition>> groups;
    unsigned end = own;
    for (mlir::Region &region : fork.getWorkers()) {
      Partition role = partitionAt(&region, own);
      groups[std::max<unsigned>(alignDown(role.firstWarp, WarpsPerGroup), own)].push_back(role);
      end = std::max<unsigned>(end, alignTo(role.firstWarp + role.warps, WarpsPerGroup));
    }
    groups.try_emplace(own);
    if (end * WarpSize < emitter.recipe.threads)
      groups.try_emplace(end);

    for (const auto &[first, roles] : reverse(groups)) {
      auto runGroup = [&] {
        unsigned registers =
            !roles.empty() ? registersOf(emitter, fork, 1 + roles[0].region->getRegionNumber())
            : fork.getRegisters() ? IdleRegisters
                                  : emitter.options.maxRegisters;
        changeRegisters(emitter, emitter.options.maxRegisters, registers);
        for (const Partition &role : roles)
          emitter.emitIf(role.warps >= WarpsPerGroup ? ir.getTrue() : isIn(role),
                         [&] { runRole(fork, role); });
        meetAfter(emitter, fork, registers);
        leave();
      };
      emitter.emitIf(first == own ? ir.getTrue()
                                  : ir.CreateICmpUGE(emitter.warp(), ir.getInt32(first)),
                     runGroup);
    }
  }

  Value *isIn(const Partition &role) {
    return ir.CreateICmpULT(ir.CreateSub(emitter.warp(), ir.getInt32(role.firstWarp)),
                            ir.getInt32(role.warps));
  }

  void runRole(ForkOp fork, const Partition &role) {
    SaveAndRestore inside(emitter.partition, role);
    for (auto [number, value] : enumerate(fork.getPassed()))
      if (any_of(value.getUsers(), [&](mlir::Operation *user) {
            return role.region->isAncestor(user->getParentRegion());
          }))
        emitter.set(value, {collect(emitter, slotAt(emitter, fork, 1 + number),
                                    emitter.typeOf(value.getType()))});
    emitter.emitBlock(role.region->front());
  }

  Emitter &emitter;
  IRBuilder<> &ir;
  mlir::func::FuncOp kernel;
  SmallVector<ForkOp, 1> forks;
};

} // namespace

void emitKernelBody(Emitter &emitter, mlir::func::FuncOp kernel) {
  SmallVector<ForkOp, 1> forks = forksOf(kernel);
  IRBuilder<> &ir = emitter.ir;
  if (!forks.empty())
    emitter.emitIf(ir.CreateICmpUGE(emitter.warp(), ir.getInt32(emitter.partition.warps)),
                   [&] { Workers(emitter, kernel).emit(); });
  emitter.emitBlock(kernel.front());
  if (!forks.empty() && !isOnlyFork(forks.front()))
    give(emitter, forks.front(), Exit);
}

void emitFork(Emitter &emitter, ForkOp op) {
  for (auto [number, value] : enumerate(op.getPassed()))
    post(emitter, slotAt(emitter, op, 1 + number), emitter.scalar(value));
  SmallVector<ForkOp, 1> forks = forksOf(kernelOf(op));
  if (isOnlyFork(op))
    ptx::syncAllThreads(emitter.ir);
  else
    give(emitter, op, int32_t(find(forks, op) - forks.begin()));
  changeRegisters(emitter, emitter.options.maxRegisters, registersOf(emitter, op, 0));
}

void emitRejoin(Emitter &emitter, RejoinOp op) {
  auto fork = op.getFork().getDefiningOp<ForkOp>();
  meetAfter(emitter, fork, registersOf(emitter, fork, 0));
}

void emitClusterBarrier(Emitter &emitter, ClusterBarrierOp op) {
  SmallVector<ForkOp, 1> forks = forksOf(kernelOf(op));
  const bool needsOrder = !forks.empty() && !isOnlyFork(forks.front());
  if (needsOrder)
    give(emitter, forks.front(), MeetCluster);
  ptx::syncCluster(emitter.ir, op.getRelaxed() && !needsOrder);
}

std::string describeRoles(mlir::func::FuncOp kernel) {
  SmallVector<ForkOp, 1> forks = forksOf(kernel);
  if (forks.size() != 1)
    return "";
  const unsigned own = attribute::Kernel.of(kernel).getWarps();
  std::string text;
  for (auto [number, name] : enumerate(forks[0].getRoles().getAsValueRange<mlir::StringAttr>())) {
    Partition role = partitionAt(number ? &forks[0].getWorkers()[number - 1] : nullptr, own);
    raw_string_ostream(text) << "// role " << name << " warps " << role.firstWarp << " "
                             << role.firstWarp + role.warps - 1 << "\n";
  }
  return text;
}

} // namespace despina::gpu
