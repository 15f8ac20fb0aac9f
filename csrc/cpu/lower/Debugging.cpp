// Assertions and printing, in the evaluator's words.
#include "cpu/lower/Building.h"
#include "cpu/lower/Lanes.h"
#include "cpu/lower/Steps.h"
#include "cpu/math/Conversions.h"

using namespace mlir;

namespace despina::cpu::lower {

static void forEachElement(Emitter &emitter, Value value, function_ref<void(Lanes &)> visit) {
  emitLoops(emitter.builder, countersFor(shapeOf(value)), [&](ArrayRef<llvm::Value *> counters) {
    Lanes here(emitter, counters);
    visit(here);
  });
}

void emitAssert(Emitter &emitter, tile::AssertOp op) {
  ArrayRef<int64_t> shape = shapeOf(op.getCondition());
  forEachElement(emitter, op.getCondition(), [&](Lanes &here) {
    llvm::Value *element = here.first(flatten(spanning(shape), rowMajorStrides(shape)));
    emitter.program.emitAssert(
        here.of(op.getCondition()), element,
        {op.getMessage().str(), shape.vec(), tile::sourceStack(op.getLoc())});
  });
}

namespace {

/// A call of `printf` in the making.
struct Line {
  explicit Line(Emitter &emitter) : emitter(emitter), format("pid (%u, %u, %u)") {
    for (unsigned axis = 0; axis < 3; ++axis)
      arguments.push_back(emitter.program.programId(axis));
  }

  void add(const std::string &conversion, llvm::Value *argument) {
    format += conversion;
    arguments.push_back(argument);
  }

  void addText(StringRef text) { add("%s", emitter.builder.CreateGlobalString(text)); }

  void addValue(Type type, llvm::Value *bits, bool isSigned, bool asHex) {
    llvm::IRBuilder<> &builder = emitter.builder;
    unsigned width = tile::elementBits(type);
    asHex |= isa<tile::PointerType>(type);
    if (isa<FloatType>(type) && !asHex)
      return add("%f", emitConvert(builder, emitter.options.target, bits, type,
                                   Float64Type::get(type.getContext())));
    isSigned &= width > 1 && !asHex;
    bits = builder.CreateBitOrPointerCast(bits, builder.getIntNTy(width));
    std::string hex = "0x%0" + std::to_string(llvm::divideCeil(width, 4)) + "llx";
    add(asHex      ? hex
        : isSigned ? "%lld"
                   : "%llu",
        builder.CreateIntCast(bits, builder.getInt64Ty(), isSigned));
  }

  void print() { emitter.program.emitPrint(format + "\n", arguments); }

  Emitter &emitter;
  std::string format;
  Values arguments;
};

} // namespace

void emitPrint(Emitter &emitter, tile::PrintOp op) {
  if (op.getValues().empty()) {
    Line line(emitter);
    line.addText(op.getPrefix());
    return line.print();
  }
  for (auto [number, value] : llvm::enumerate(op.getValues()))
    forEachElement(emitter, value, [&](Lanes &here) {
      Line line(emitter);
      line.format += " idx (";
      llvm::ListSeparator comma;
      for (auto [index, extent] : llvm::zip_equal(spanning(shapeOf(value)), shapeOf(value))) {
        size_t width = std::to_string(extent - 1).size();
        line.add(StringRef(comma).str() + "%" + std::to_string(width) + "lld", here.first(index));
      }
      line.format += ")";
      line.addText(op.getPrefix());
      if (op.getValues().size() > 1)
        line.format += "(operand " + std::to_string(number) + ") ";
      line.addValue(getElementTypeOrSelf(value), here.of(value), op.getIsSigned()[number],
                    op.getHex());
      line.print();
    });
}

} // namespace despina::cpu::lower
