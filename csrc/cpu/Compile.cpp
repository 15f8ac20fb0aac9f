// The host pipeline, from top to bottom.
#include "cpu/Compile.h"

#include "cpu/emit/EmitObject.h"
#include "cpu/lower/Emitter.h"
#include "cpu/lower/Jamming.h"
#include "cpu/lower/Prepare.h"
#include "cpu/lower/Trimming.h"
#include "tile/passes/Passes.h"

#include <llvm/IR/Module.h>

using namespace mlir;

namespace despina::cpu {

static void optimize(tile::Module &module, const Options &options, std::vector<Remark> &remarks) {
  auto run = [&](const char *name, function_ref<void(func::FuncOp)> pass) {
    pass(module.kernel());
    if (options.verifyEach)
      module.verify(name);
  };
  run("the frontend", [](func::FuncOp) {});
  run("expand-boxes", tile::expandBoxes);
  run("prepare", lower::prepare);
  run("simplify", tile::simplify);
  run("scalarize-induction", tile::scalarizeInduction);
  run("fuse-accumulators", tile::fuseAccumulators);
  run("simplify", tile::simplify);
  if (options.allows(fastpath::Trimming))
    run("trim", [&](func::FuncOp kernel) { lower::trim(kernel, remarks); });
  if (options.allows(fastpath::Jamming))
    run("jam", [&](func::FuncOp kernel) { lower::jam(kernel, remarks); });
  if (!remarks.empty()) // one of the two has changed the kernel
    run("simplify", tile::simplify);
}

Kernel compile(tile::Module &module, const Options &options) {
  Kernel kernel;
  optimize(module, options, kernel.remarks);
  module.kernel().walk([](tile::InlineAsmOp ptx) {
    throw KernelError("inline PTX cannot be compiled for a CPU", tile::sourceStack(ptx.getLoc()));
  });

  auto listing = [&](const char *stage) {
    return options.keepListings ? &kernel.listings[stage] : nullptr;
  };
  if (options.keepListings)
    *listing("tile") = module.print();

  const lower::Plan plan(module.kernel(), options);
  kernel.disjoint.assign(plan.schedule.disjoint.begin(), plan.schedule.disjoint.end());
  auto fill = [&](llvm::Module &code) {
    llvm::IRBuilder<> builder(code.getContext());
    Program program(code, builder, options.entry);
    lower::Emitter(builder, program, plan, options, kernel.remarks).emitKernel(module.kernel());
    kernel.manifest = program.finish(plan.scratch.bytes);
  };
  kernel.object = emitObject(options.target, fill, listing("llvm"), listing("asm"));
  return kernel;
}

} // namespace despina::cpu
