#include "sim/Module.h"

#include "sim/instructions/Decoder.h"

#include <charconv>

namespace despina::sim {

static std::vector<Module::Role> rolesIn(std::string_view text) {
  constexpr std::string_view opening = "// role ", middle = " warps ";
  std::vector<Module::Role> roles;
  for (size_t at = 0; (at = text.find(opening, at)) != text.npos;) {
    at += opening.size();
    const std::string_view line = text.substr(at, text.find('\n', at) - at);
    const size_t split = line.rfind(middle);
    if (split == line.npos)
      continue;
    Module::Role role{line.substr(0, split)};
    const char *rest =
        std::from_chars(line.begin() + split + middle.size(), line.end(), role.firstWarp).ptr;
    if (rest != line.end() &&
        std::from_chars(rest + 1, line.end(), role.lastWarp).ec == std::errc())
      roles.push_back(role);
  }
  return roles;
}

Module::Module(std::string_view ptx) : text(ptx), roles(rolesIn(text)) {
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
  std::string source;
  for (const SourcePosition &position : stackOf(instruction))
    source += concat(source.empty() ? "" : "called from ", position.file, ":", position.line, ", ");
  return concat(source, "PTX line ", instruction.line, ": ", ptx);
}

} // namespace despina::sim
