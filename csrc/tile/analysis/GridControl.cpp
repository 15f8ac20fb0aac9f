#include "tile/analysis/GridControl.h"

#include <llvm/Support/Regex.h>

using namespace mlir;

namespace despina::tile {

/// Inline PTX must have a result, so the instruction comes with a `mov` or a comment that names it.
static bool isOnly(Operation *op, StringRef action) {
  auto ptx = dyn_cast<InlineAsmOp>(op);
  if (!ptx || ptx.getPure() || !op->use_empty() || !ptx.getText().contains("griddepcontrol"))
    return false;
  const std::string form = "^[[:space:]]*griddepcontrol\\." + action.str() +
                           " *;[[:space:]]*(mov\\.[bsu]32 \\$0, *0 *;|//[^\n]*)?[[:space:]]*$";
  return llvm::Regex(form).match(ptx.getText());
}

bool awaitsPredecessor(Operation *op) { return isOnly(op, "wait"); }

bool releasesSuccessor(Operation *op) { return isOnly(op, "launch_dependents"); }

bool holdsOtherPtx(Operation *scope) {
  auto find = [](InlineAsmOp ptx) {
    return WalkResult(success(awaitsPredecessor(ptx) || releasesSuccessor(ptx)));
  };
  return scope->walk(find).wasInterrupted();
}

} // namespace despina::tile
