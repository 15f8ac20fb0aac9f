// ChooseDots: name the fastest instruction that can compute each dot.
//
// Requires: dots legalised.
// Ensures:  every dot has a `gpu.instruction`.
#include "gpu/Passes.h"
#include "gpu/analysis/Dots.h"

using namespace mlir;

namespace despina::gpu {

void chooseDots(func::FuncOp kernel, Context &context) {
  kernel.walk([&](tile::DotOp dot) {
    auto [instruction, why] = chooseInstruction(dot, context);
    attribute::Instruction.set(dot, InstructionAttr::get(dot.getContext(), instruction));
    switch (instruction) {
    case DotInstruction::Tcgen05:
      return context.remark(dot, fastpath::Tcgen05, "tcgen05", "uses tcgen05.mma");
    case DotInstruction::Wgmma:
      return context.remark(dot, fastpath::Wgmma, "wgmma", "uses wgmma");
    case DotInstruction::Mma:
      return context.decline(dot,
                             context.target.hasTensorMemory() ? fastpath::Tcgen05 : fastpath::Wgmma,
                             "uses mma.sync", *why);
    case DotInstruction::Fma:
      return context.decline(dot, fastpath::Mma, "uses scalar multiply-adds", *why);
    }
  });
}

} // namespace despina::gpu
