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
  const auto &[skew, padding, blocks] = getPlacement();
  if (skew)
    printer << " skew " << skew;
  for (auto [interval, unused] : padding)
    printList(printer, " padding", {interval, unused});
  if (blocks.bits())
    printList(printer, " blocks", blocks.images());
  printer << ">";
}

static ParseResult parsePlacement(AsmParser &parser, Placement &placement) {
  if (succeeded(parser.parseOptionalKeyword("skew")) && parser.parseInteger(placement.skew))
    return failure();
  while (succeeded(parser.parseOptionalKeyword("padding"))) {
    auto &[interval, unused] = placement.padding.emplace_back();
    if (parser.parseLSquare() || parser.parseInteger(interval) || parser.parseComma() ||
        parser.parseInteger(unused) || parser.parseRSquare())
      return failure();
  }
  if (failed(parser.parseOptionalKeyword("blocks")))
    return success();
  return parser.parseCommaSeparatedList(AsmParser::Delimiter::Square, [&] {
    uint32_t image = 0;
    ParseResult result = parser.parseInteger(image);
    placement.blocks.append(image);
    return result;
  });
}

Type BufferType::parse(AsmParser &parser) {
  unsigned stages = 0;
  Type content;
  LinearMap offsets;
  Placement placement;
  if (parser.parseLess() ||
      (parser.parseOptionalInteger(stages).has_value() && parser.parseKeyword("x")) ||
      parser.parseType(content) ||
      (!isa<MbarrierType>(content) && parseMap(parser, "offsets", offsets)) ||
      parsePlacement(parser, placement) || parser.parseGreater())
    return {};
  return parser.getChecked<BufferType>(parser.getContext(), stages, content, offsets, placement);
}

static ParseResult parseFormat(AsmParser &parser, TensorMapFormat &format) {
  uint8_t element = 0;
  if (succeeded(parser.parseOptionalKeyword("data_type")) && parser.parseInteger(element))
    return failure();
  format.element = TensorMapFormat::Element(element);
  format.fillsWithNan = succeeded(parser.parseOptionalKeyword("nan_fill"));
  return failure(succeeded(parser.parseOptionalKeyword("promotion")) &&
                 parser.parseInteger(format.promotionBytes));
}

void TensorMapAttr::print(AsmPrinter &printer) const {
  const TensorMapRecipe &map = getValue();
  printer << "<element_bytes " << map.elementBytes << " swizzle " << map.swizzleBytes << " base "
          << map.base;
  printList(printer, " extents", map.extents);
  printList(printer, " strides", map.byteStrides);
  printList(printer, " box", map.box);
  if (map.format.element != TensorMapFormat::Element::Bits)
    printer << " data_type " << unsigned(map.format.element);
  if (map.format.fillsWithNan)
    printer << " nan_fill";
  if (map.format.promotionBytes != TensorMapFormat().promotionBytes)
    printer << " promotion " << map.format.promotionBytes;
  printer << ">";
}

Attribute TensorMapAttr::parse(AsmParser &parser, Type) {
  TensorMapRecipe map;
  if (parser.parseLess() || parseNumber(parser, "element_bytes", map.elementBytes) ||
      parseNumber(parser, "swizzle", map.swizzleBytes) || parseNumber(parser, "base", map.base) ||
      parseList(parser, "extents", map.extents) || parseList(parser, "strides", map.byteStrides) ||
      parseList(parser, "box", map.box) || parseFormat(parser, map.format) || parser.parseGreater())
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
