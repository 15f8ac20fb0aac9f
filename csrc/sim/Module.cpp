#include "sim/Module.h"

#include "sim/instructions/Decoder.h"

namespace despina::sim {

Module::Module(std::string_view ptx) : text(ptx) {
  Syntax syntax = parse(*this);
  Decoder decoder(*this, syntax);
  for (uint32_t index = 0; index < code.size(); ++index) {
    try {
      decoder.decode(index);
    } catch (const Violation &violation) {
      throw Fault(violation.check,
                  concat(nameOf(violation.check), ": ", violation.message, "\n  at ",
                         describe(code[index])),
                  stackOf(code[index]));
    }
  }
}

std::vector<SourcePosition> Module::stackOf(const Instruction &instruction) const {
  std::vector<SourcePosition> stack;
  for (int index = instruction.location; index >= 0; index = locations[index].inlinedAt) {
    const Location &location = locations[index];
    std::string path(location.fileName);
    for (const auto &[number, known] : files)
      if (location.fileName.empty() ? number == location.file
                                    : known.ends_with(concat("/", location.fileName)))
        path = known;
    if (!path.empty())
      stack.push_back({path, unsigned(location.line), unsigned(location.column)});
  }
  return stack;
}

std::string Module::describe(const Instruction &instruction) const {
  std::string ptx;
  for (const char c : instruction.text)
    if (c > ' ' || !ptx.ends_with(' '))
      ptx += std::max(c, ' ');
  if (ptx.size() > 160)
    ptx = ptx.substr(0, 90) + " ... " + ptx.substr(ptx.size() - 60);
  const std::vector<SourcePosition> stack = stackOf(instruction);
  return concat(stack.empty() ? "" : concat(stack[0].file, ":", stack[0].line, ", "), "PTX line ",
                instruction.line, ": ", ptx);
}

} // namespace despina::sim
