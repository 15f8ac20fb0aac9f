// The user's inline PTX, which the caller's runner executes.
//
// One run takes `pack` consecutive elements of each operand. Elements narrower than 32 bits share
// registers, the first in the lowest bits.
#include "eval/Planner.h"

using namespace mlir;

namespace despina::eval {

namespace {

/// Where the elements of a list of values lie in a row of registers.
class RegisterRow {
public:
  RegisterRow(ValueRange values, unsigned pack, Planner &planner) : pack(pack) {
    for (Value value : values) {
      Integer type(value.getType());
      unsigned sharing = type.bits == 1 ? 1 : std::clamp(32 / type.bits, 1U, pack);
      fields.push_back({planner[value], type, width, sharing});
      width += llvm::divideCeil(pack, sharing);
    }
  }

  /// Calls `visit` with each element's cell, its type, its register's number and its shift.
  void forEach(Frame &frame, auto visit) const {
    for (const Field &field : fields)
      for (auto [element, cell] : llvm::enumerate(frame[field.slot])) {
        size_t run = element / pack, position = element % pack;
        visit(cell, field.type, run * width + field.firstRegister + position / field.sharing,
              position % field.sharing * field.type.bits);
      }
  }

  size_t width = 0;

private:
  struct Field {
    Slot slot;
    Integer type;
    size_t firstRegister;
    unsigned sharing;
  };

  unsigned pack;
  std::vector<Field> fields;
};

/// The runner has a grid of its own, so the registers that describe this one become numbers.
std::string withPosition(std::string text, const Frame &frame, uint32_t threads) {
  const std::pair<const char *, std::array<uint32_t, 3>> registers[] = {
      {"%ctaid.", frame.programId},
      {"%clusterid.", frame.programId},
      {"%nctaid.", frame.launch.grid},
      {"%nclusterid.", frame.launch.grid},
      {"%ntid.", {threads, 1, 1}}};
  for (const auto &[prefix, values] : registers) {
    for (auto [axis, value] : llvm::zip(StringRef("xyz"), values)) {
      const std::string name = prefix + std::string(1, axis);
      for (size_t at = 0; (at = text.find(name, at)) != std::string::npos;)
        text.replace(at, name.size(), std::to_string(value));
    }
  }
  return text;
}

} // namespace

Step planInlinePtx(tile::InlineAsmOp op, Planner &planner) {
  std::vector<SourcePosition> where = tile::sourceStack(op.getLoc());
  if (!planner.options.runInlinePtx)
    throw KernelError("inline PTX cannot run on this back end", where);
  size_t elements = op->getNumResults() ? planner[op->getResult(0)].size : 1;
  if (op->getNumOperands() != 0)
    elements = planner[op->getOperand(0)].size;
  return [where, inputs = RegisterRow(op.getArguments(), op.getPack(), planner),
          outputs = RegisterRow(op.getResults(), op.getPack(), planner),
          runs = llvm::divideCeil(elements, op.getPack()), runner = planner.options.runInlinePtx,
          threads = planner.options.threads, text = op.getText().str(),
          constraints = op.getConstraints().str()](Frame &frame) {
    std::vector<uint64_t> registers(runs * inputs.width);
    inputs.forEach(frame, [&](uint64_t cell, Integer, size_t number, size_t shift) {
      registers[number] |= cell << shift;
    });
    try {
      registers = runner(withPosition(text, frame, threads), constraints, registers, runs);
    } catch (const std::runtime_error &fault) {
      throw KernelError(std::string("in inline PTX: ") + fault.what(), where);
    }
    if (registers.size() != runs * outputs.width)
      throw KernelError("the constraints \"" + constraints + "\" must name " +
                            std::to_string(outputs.width) + " output registers",
                        where);
    outputs.forEach(frame, [&](uint64_t &cell, Integer type, size_t number, size_t shift) {
      cell = type.wrap(registers[number] >> shift);
    });
  };
}

} // namespace despina::eval
