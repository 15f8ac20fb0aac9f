// A program's place in the grid, its promises, assertions and printing.
#include "eval/Planner.h"

#include <llvm/Support/Format.h>

#include <cstdio>

using namespace mlir;

namespace despina::eval {

static Step planAssert(tile::AssertOp op, Planner &planner) {
  return [condition = planner[op.getCondition()], message = op.getMessage().str(),
          shape = tile::shapeOf(op.getCondition().getType()).vec(),
          where = tile::sourceStack(op.getLoc())](Frame &frame) {
    for (auto [element, holds] : llvm::enumerate(frame[condition]))
      if (!holds)
        throw KernelError("assertion failed" + atElement(element, shape) + ", in program " +
                              frame.programName() + (message.empty() ? "" : ": " + message),
                          where);
  };
}

namespace {

/// One operand of `tile.print`.
struct Printed {
  Printed(Value value, Slot slot, bool isSigned, bool asHex)
      : slot(slot), shape(tile::shapeOf(value.getType())), integer(value.getType()),
        isSigned(isSigned), asHex(asHex || isa<tile::PointerType>(getElementTypeOrSelf(value))) {
    if (isa<FloatType>(getElementTypeOrSelf(value)))
      real = Float(value.getType());
  }

  /// Each coordinate is padded to the width of its axis's extent.
  void printIndex(raw_ostream &out, size_t element) const {
    llvm::ListSeparator comma;
    for (auto [coordinate, extent] : llvm::zip_equal(coordinatesOf(element, shape), shape))
      out << comma << llvm::format_decimal(coordinate, std::to_string(extent - 1).size());
  }

  void printValue(raw_ostream &out, uint64_t cell) const {
    if (asHex)
      out << llvm::format_hex(cell, 2 + llvm::divideCeil(integer.bits, 4));
    else if (real)
      out << llvm::format("%f", real->decode(cell));
    else if (isSigned && integer.bits > 1)
      out << integer.asSigned(cell);
    else
      out << cell;
  }

  Slot slot;
  SmallVector<int64_t> shape;
  Integer integer;
  std::optional<Float> real;
  bool isSigned;
  bool asHex;
};

} // namespace

static Step planPrint(tile::PrintOp op, Planner &planner) {
  std::vector<Printed> operands;
  for (auto [value, isSigned] : llvm::zip_equal(op.getValues(), op.getIsSigned()))
    operands.emplace_back(value, planner[value], isSigned, op.getHex());
  return [operands, prefix = op.getPrefix().str()](Frame &frame) {
    std::string text;
    llvm::raw_string_ostream out(text);
    if (operands.empty())
      out << "pid " << frame.programName() << prefix << "\n";
    for (auto [number, operand] : llvm::enumerate(operands)) {
      for (auto [element, cell] : llvm::enumerate(frame[operand.slot])) {
        out << "pid " << frame.programName() << " idx (";
        operand.printIndex(out, element);
        out << ")" << prefix;
        if (operands.size() > 1)
          out << "(operand " << number << ") ";
        operand.printValue(out, cell);
        out << "\n";
      }
    }
    if (frame.launch.print)
      return frame.launch.print(text);
    std::fputs(text.c_str(), stdout);
    std::fflush(stdout);
  };
}

Step planProgram(Operation *op, Planner &planner) {
  return TypeSwitch<Operation *, Step>(op)
      .Case([&](tile::ProgramIdOp id) {
        return [result = planner[id.getResult()], axis = id.getAxis()](Frame &frame) {
          frame[result][0] = frame.programId[axis];
        };
      })
      .Case([&](tile::NumProgramsOp count) {
        return [result = planner[count.getResult()], axis = count.getAxis()](Frame &frame) {
          frame[result][0] = frame.launch.grid[axis];
        };
      })
      .Case([&](tile::AssumeOp assume) {
        return [condition = planner[assume.getCondition()]](Frame &frame) {
          frame.keptPromises &= frame[condition][0] != 0;
        };
      })
      .Case([](tile::BarrierOp) { return [](Frame &) {}; })
      .Case([&](tile::AssertOp check) { return planAssert(check, planner); })
      .Case([&](tile::PrintOp print) { return planPrint(print, planner); })
      .Default(Step());
}

} // namespace despina::eval
