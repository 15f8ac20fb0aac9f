#include "tile/instrument/LineTable.h"

#include "tile/instrument/Instrument.h"
#include "tile/instrument/Probes.h"

#include <llvm/ADT/SetVector.h>

using namespace mlir;

namespace despina::tile {

constexpr StringLiteral LinesAttr = "tile.profiled_lines", ClocksAttr = "tile.clocks_parameter";

SourcePosition userPosition(Location location) {
  std::vector<SourcePosition> stack = sourceStack(location);
  for (const SourcePosition &position : stack)
    if (!StringRef(position.file).contains("despina/language/"))
      return position;
  return stack.empty() ? SourcePosition{"<unknown>"} : stack.back();
}

static std::string keyOf(const SourcePosition &position) {
  return position.file + ":" + std::to_string(position.line);
}

std::vector<SourcePosition> markLines(Module &module, bool hasClocks) {
  func::FuncOp kernel = module.kernel();
  mlir::Builder builder(kernel.getContext());
  std::vector<SourcePosition> lines;
  llvm::SetVector<Attribute> keys;
  kernel->walk<WalkOrder::PreOrder>([&](Operation *op) {
    SourcePosition position = userPosition(op->getLoc());
    if ((position.line != 0 || lines.empty()) &&
        keys.insert(builder.getStringAttr(keyOf(position))))
      lines.push_back(std::move(position));
  });
  kernel->setAttr(LinesAttr, builder.getArrayAttr(keys.getArrayRef()));
  if (hasClocks) {
    kernel->setAttr(ClocksAttr, builder.getI32IntegerAttr(int32_t(kernel.getNumArguments())));
    addWords(kernel);
  }
  return lines;
}

std::optional<LineTable> LineTable::of(func::FuncOp kernel) {
  auto keys = kernel->getAttrOfType<ArrayAttr>(LinesAttr);
  if (!keys)
    return std::nullopt;
  LineTable table;
  for (const StringRef key : keys.getAsValueRange<StringAttr>())
    table.numbers.try_emplace(key, table.size());
  if (auto parameter = kernel->getAttrOfType<IntegerAttr>(ClocksAttr))
    table.clocks = kernel.getArgument(parameter.getInt());
  return table;
}

unsigned LineTable::numberOf(Location location) const {
  return numbers.lookup(keyOf(userPosition(location)));
}

} // namespace despina::tile
