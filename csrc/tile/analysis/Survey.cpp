#include "tile/analysis/Survey.h"

#include "tile/ir/Tile.h"

#include <mlir/IR/AsmState.h>

using namespace mlir;

namespace despina::tile {

bool holdsInlinePtx(const Module &module) {
  return module.kernel().walk([](InlineAsmOp) { return WalkResult::interrupt(); }).wasInterrupted();
}

unsigned fewestFractionBits(const Module &module) {
  constexpr unsigned tf32FractionBits = 10;
  unsigned fewest = 0;
  const auto note = [&](unsigned bits) { fewest = fewest ? std::min(fewest, bits) : bits; };
  module.kernel().walk([&](ConvertOp convert) {
    // The width counts the implicit leading bit.
    note(cast<FloatType>(getElementTypeOrSelf(convert.getType())).getFPMantissaWidth() - 1);
  });
  module.kernel().walk([&](DotOp dot) {
    if (dot.getPrecision() == Precision::TF32 && getElementTypeOrSelf(dot.getA()).isF32())
      note(tf32FractionBits);
  });
  return fewest;
}

std::map<unsigned, SourcePosition> sourcesOfLines(const Module &module) {
  func::FuncOp kernel = module.kernel();
  AsmState::LocationMap printedAt;
  AsmState printer(kernel, OpPrintingFlags(), &printedAt);
  llvm::raw_null_ostream nowhere;
  kernel->print(nowhere, printer);
  std::map<unsigned, SourcePosition> sources;
  for (const auto &[op, place] : printedAt)
    if (const std::vector<SourcePosition> stack = sourceStack(op->getLoc()); !stack.empty())
      sources[place.first] = stack.front();
  return sources;
}

} // namespace despina::tile
