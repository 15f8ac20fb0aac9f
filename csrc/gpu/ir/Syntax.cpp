// The text of the attributes and types that hold C++ values.
#include "gpu/ir/Gpu.h"

#include <mlir/IR/DialectImplementation.h>

#include <bit>

using namespace mlir;

namespace despina {

llvm::hash_code hash_value(const TensorMapRecipe &map) {
  return llvm::hash_combine(map.base, llvm::hash_combine_range(map.box));
}

llvm::hash_code hash_value(const LaunchGuards &guards) {
  return llvm::hash_combine(guards.program.size(), llvm::hash_combine_range(guards.nonNegative));
}

} // namespace despina

namespace despina::gpu {

static void printList(AsmPrinter &printer, StringRef name, ArrayRef<uint32_t> numbers) {
  printer << name << " [";
  llvm::interleaveComma(numbers, printer);
  printer << "]";
}

static ParseResult parseEach(AsmParser &parser, StringRef name, function_ref<ParseResult()> one) {
  return failure(parser.parseKeyword(name) ||
                 parser.parseCommaSeparatedList(AsmParser::Delimiter::Square, one));
}

static ParseResult parseList(AsmParser &parser, StringRef name, std::vector<uint32_t> &numbers) {
  return parseEach(parser, name, [&] { return parser.parseInteger(numbers.emplace_back()); });
}

static ParseResult parseMap(AsmParser &parser, StringRef name, LinearMap &map) {
  std::vector<uint32_t> images;
  ParseResult result = parseList(parser, name, images);
  map = LinearMap(images);
  return result;
}

static ParseResult parseNumber(AsmParser &parser, StringRef name, uint32_t &number) {
  return failure(parser.parseKeyword(name) || parser.parseInteger(number));
}

void LayoutAttr::print(AsmPrinter &printer) const {
  printList(printer, "<registers", getValue().registers().images());
  printList(printer, " lanes", getValue().lanes().images());
  printList(printer, " warps", getValue().warps().images());
  printer << ">";
}

Attribute LayoutAttr::parse(AsmParser &parser, Type) {
  LinearMap registers, lanes, warps;
  if (parser.parseLess() || parseMap(parser, "registers", registers) ||
      parseMap(parser, "lanes", lanes) || parseMap(parser, "warps", warps) || parser.parseGreater())
    return {};
  unsigned bits = std::bit_width(registers.joined(lanes).joined(warps).outputMask());
  Layout layout(bits, lanes, warps);
  if (layout.registers() != registers) {
    parser.emitError(parser.getNameLoc(),
                     "a layout's registers take the other bits, in rising order");
    return {};
  }
  return get(parser.getContext(), layout);
}

void BufferType::print(AsmPrinter &printer) const {
  printer << "<";
  if (getStages())
    printer << getStages() << " x ";
  printer << getContent();
  if (!holdsMbarriers())
    printList(printer, " offsets", getOffsets().images());
  printer << ">";
}

Type BufferType::parse(AsmParser &parser) {
  unsigned stages = 0;
  Type content;
  LinearMap offsets;
  if (parser.parseLess() ||
      (parser.parseOptionalInteger(stages).has_value() && parser.parseKeyword("x")) ||
      parser.parseType(content) ||
      (!isa<MbarrierType>(content) && parseMap(parser, "offsets", offsets)) ||
      parser.parseGreater())
    return {};
  return parser.getChecked<BufferType>(parser.getContext(), stages, content, offsets);
}

void TensorMapAttr::print(AsmPrinter &printer) const {
  const TensorMapRecipe &map = getValue();
  printer << "<element_bytes " << map.elementBytes << " swizzle " << map.swizzleBytes << " base "
          << map.base;
  printList(printer, " extents", map.extents);
  printList(printer, " strides", map.byteStrides);
  printList(printer, " box", map.box);
  printer << ">";
}

Attribute TensorMapAttr::parse(AsmParser &parser, Type) {
  TensorMapRecipe map;
  if (parser.parseLess() || parseNumber(parser, "element_bytes", map.elementBytes) ||
      parseNumber(parser, "swizzle", map.swizzleBytes) || parseNumber(parser, "base", map.base) ||
      parseList(parser, "extents", map.extents) || parseList(parser, "strides", map.byteStrides) ||
      parseList(parser, "box", map.box) || parser.parseGreater())
    return {};
  return get(parser.getContext(), map);
}

/// In the order of LaunchStep::Op. The first three have an immediate, and the rest two operands.
static constexpr std::array<llvm::StringLiteral, 11> StepNames{
    "constant", "parameter", "num_programs", "between", "add", "subtract",
    "multiply", "divide",    "remainder",    "min",     "max"};

static bool hasImmediate(const LaunchStep &step) { return step.op <= LaunchStep::Op::NumPrograms; }

static void printStep(AsmPrinter &printer, const LaunchStep &step) {
  printer << StepNames[size_t(step.op)] << " ";
  if (hasImmediate(step))
    printer << step.immediate;
  else
    printer << step.lhs << " " << step.rhs;
  if (step.bits != LaunchStep().bits)
    printer << " bits " << unsigned(step.bits);
}

static ParseResult parseStep(AsmParser &parser, LaunchStep &step) {
  StringRef name;
  if (parser.parseKeyword(&name))
    return failure();
  const auto *found = llvm::find(StepNames, name);
  if (found == StepNames.end())
    return parser.emitError(parser.getCurrentLocation(), "there is no step named ") << name;
  step.op = LaunchStep::Op(found - StepNames.begin());
  return failure(
      (hasImmediate(step) ? failed(parser.parseInteger(step.immediate))
                          : parser.parseInteger(step.lhs) || parser.parseInteger(step.rhs)) ||
      (succeeded(parser.parseOptionalKeyword("bits")) && parser.parseInteger(step.bits)));
}

void GuardsAttr::print(AsmPrinter &printer) const {
  const LaunchGuards &guards = getValue();
  printer << "<steps [";
  llvm::interleaveComma(guards.program, printer,
                        [&](const LaunchStep &step) { printStep(printer, step); });
  printList(printer, "] non_negative", guards.nonNegative);
  printer << " disjoint [";
  llvm::interleaveComma(guards.disjoint, printer,
                        [&](auto pair) { printer << pair.first << " " << pair.second; });
  printer << "]>";
}

Attribute GuardsAttr::parse(AsmParser &parser, Type) {
  LaunchGuards guards;
  auto parsePair = [&] {
    auto &[first, second] = guards.disjoint.emplace_back();
    return ParseResult(failure(parser.parseInteger(first) || parser.parseInteger(second)));
  };
  if (parser.parseLess() ||
      parseEach(parser, "steps",
                [&] { return parseStep(parser, guards.program.emplace_back()); }) ||
      parseList(parser, "non_negative", guards.nonNegative) ||
      parseEach(parser, "disjoint", parsePair) || parser.parseGreater())
    return {};
  return get(parser.getContext(), guards);
}

} // namespace despina::gpu
