#include "gpu/emit/SourceLines.h"

#include <llvm/IR/Module.h>

using namespace llvm;

namespace despina::gpu {

SourceLines::SourceLines(Function &kernel, mlir::Location definition)
    : builder(*kernel.getParent()) {
  SourcePosition position = userPosition(definition);
  DIFile *file = builder.createFile(position.file, "");
  // Directives alone: DWARF sections would slow the assembler and switch off its optimisations.
  builder.createCompileUnit(dwarf::DW_LANG_C, file, "Despina", /*isOptimized=*/true, "", 0, "",
                            DICompileUnit::DebugDirectivesOnly);
  subprogram = builder.createFunction(
      file, kernel.getName(), "", file, position.line,
      builder.createSubroutineType(builder.getOrCreateTypeArray({})), position.line,
      DINode::FlagZero, DISubprogram::SPFlagDefinition | DISubprogram::SPFlagOptimized);
  kernel.setSubprogram(subprogram);
  kernel.getParent()->addModuleFlag(Module::Warning, "Debug Info Version", DEBUG_METADATA_VERSION);
  scopesByFile[position.file] = subprogram;
}

DILocation *SourceLines::locate(mlir::Location location) {
  DILocation *&found = located[location];
  if (!found) {
    SourcePosition position = userPosition(location);
    DILocalScope *&scope = scopesByFile[position.file];
    if (!scope)
      scope = builder.createLexicalBlockFile(subprogram, builder.createFile(position.file, ""));
    found = DILocation::get(subprogram->getContext(), position.line, position.column, scope);
  }
  return found;
}

} // namespace despina::gpu
