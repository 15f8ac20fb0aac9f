// ShareRegisters: turn the register counts that a fork asks for into ones that `setmaxnreg` takes.
//
// Every warp starts with `maxnreg`, or with as many as let the block start. A warpgroup has one
// count, the greatest of its roles'. The roles that ask for none share what is left.
//
// Requires: roles isolated.
// Ensures:  the kernel has a `gpu.kernel`.
#include "gpu/Passes.h"
#include "gpu/ir/Forks.h"
#include "gpu/ir/Partition.h"
#include "gpu/layout/Fragments.h"

using namespace mlir;

namespace despina::gpu {

static constexpr unsigned RegisterStep = 8, MostAtStart = 248, MostAfterwards = 256;

/// For each role. Nothing if the block does not start with enough.
static std::optional<SmallVector<int32_t>> share(ForkOp fork, ArrayRef<int32_t> asked,
                                                 unsigned ownWarps, unsigned allWarps,
                                                 unsigned atStart) {
  auto roleAt = [&](size_t number) {
    return partitionAt(number ? &fork.getWorkers()[number - 1] : nullptr, ownWarps);
  };
  constexpr unsigned Rest = ~0U;
  SmallVector<unsigned> groups(allWarps / WarpsPerGroup, IdleRegisters);
  for (auto [number, count] : llvm::enumerate(asked)) {
    Partition role = roleAt(number);
    for (unsigned warp = role.firstWarp; warp < role.firstWarp + role.warps; ++warp) {
      unsigned &group = groups[warp / WarpsPerGroup];
      group = std::max(group, count ? unsigned(llvm::alignTo(count, RegisterStep)) : Rest);
    }
  }
  int left = int(groups.size() * atStart);
  for (unsigned count : groups)
    left -= count == Rest ? 0 : int(count);
  const int each = left / std::max(int(llvm::count(groups, Rest)), 1);
  if (each < (llvm::is_contained(groups, Rest) ? int(IdleRegisters) : 0))
    return std::nullopt;
  return llvm::map_to_vector(llvm::seq(asked.size()), [&](size_t number) {
    unsigned count = groups[roleAt(number).firstWarp / WarpsPerGroup];
    return int32_t(
        std::min(count == Rest ? each / RegisterStep * RegisterStep : count, MostAfterwards));
  });
}

void shareRegisters(func::FuncOp kernel, Context &context) {
  const Options &options = context.options;
  const unsigned threads = threadsOf(kernel, options.numWarps);
  const unsigned most = llvm::alignDown(
      std::min({Chip::Registers / unsigned(llvm::alignTo(threads, WarpsPerGroup * WarpSize)),
                options.maxRegisters ? options.maxRegisters : MostAtStart, MostAtStart}),
      RegisterStep);
  unsigned atStart = std::min(options.maxRegisters, Chip::Registers / threads);
  for (ForkOp fork : forksOf(kernel)) {
    std::optional<ArrayRef<int32_t>> asked = fork.getRegisters();
    fork.removeRegistersAttr();
    if (!asked || !context.target.movesRegisters() || options.numWarps < WarpsPerGroup ||
        threads % (WarpsPerGroup * WarpSize))
      continue;
    std::optional<SmallVector<int32_t>> counts =
        share(fork, *asked, options.numWarps, threads / WarpSize, most);
    if (!counts)
      throw KernelError("the workers ask for more registers than the block has: its " +
                            std::to_string(threads) + " threads start with " +
                            std::to_string(most) +
                            " each\nhelp: lower worker_num_regs, or raise maxnreg",
                        tile::sourceStack(fork.getLoc()));
    fork.setRegisters(ArrayRef(*counts));
    atStart = most;
  }
  attribute::Kernel.set(kernel,
                        KernelAttr::get(kernel.getContext(), options.arch, options.numWarps,
                                        atStart, options.fuseMultiplyAdd, options.flushDenormals));
}

} // namespace despina::gpu
