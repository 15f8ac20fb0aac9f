#include "cpu/emit/LineNumbers.h"

#include <llvm/IR/DIBuilder.h>
#include <llvm/IR/Module.h>

using namespace llvm;

namespace despina::cpu {

LineNumbers::LineNumbers(IRBuilder<> &builder, mlir::func::FuncOp kernel)
    : builder(builder), table(tile::LineTable::of(kernel)) {
  if (!table)
    return;
  Function &function = *builder.GetInsertBlock()->getParent();
  DIBuilder debug(*function.getParent());
  DIFile *file = debug.createFile("lines", "");
  debug.createCompileUnit(dwarf::DW_LANG_C, file, "Despina", /*isOptimized=*/true, "", 0, "",
                          DICompileUnit::LineTablesOnly);
  scope = debug.createFunction(file, function.getName(), "", file, 1,
                               debug.createSubroutineType(debug.getOrCreateTypeArray({})), 1,
                               DINode::FlagZero,
                               DISubprogram::SPFlagDefinition | DISubprogram::SPFlagOptimized);
  function.setSubprogram(scope);
  function.getParent()->addModuleFlag(Module::Warning, "Debug Info Version",
                                      DEBUG_METADATA_VERSION);
  debug.finalize();
  enter(kernel);
}

void LineNumbers::enter(mlir::Operation *op) const {
  if (table)
    builder.SetCurrentDebugLocation(
        DILocation::get(builder.getContext(), table->numberOf(op->getLoc()) + 1, 0, scope));
}

} // namespace despina::cpu
