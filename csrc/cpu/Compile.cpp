// The host pipeline, from top to bottom.
#include "cpu/Compile.h"

#include "cpu/emit/EmitObject.h"
#include "cpu/lower/Emitter.h"
#include "cpu/lower/Prepare.h"
#include "tile/passes/Passes.h"

#include <llvm/IR/Module.h>

using namespace mlir;

namespace despina::cpu {

static void optimize(tile::Module &module, const Options &options) {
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
}

Kernel compile(tile::Module &module, const Options &options) {
  optimize(module, options);
  module.kernel().walk([](tile::InlineAsmOp ptx) {
    throw KernelError("inline PTX cannot be compiled for a CPU", tile::sourceStack(ptx.getLoc()));
  });

  Kernel kernel;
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
