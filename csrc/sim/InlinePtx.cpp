// Runs inline PTX by wrapping it in a kernel in which each thread handles one row of operands.
#include "sim/machine/Grid.h"

#include <charconv>

namespace despina::sim {
namespace {

struct InlineOperand {
  std::string name; ///< a tied input has its output's
  std::string_view type;
  bool isOutput = false;
};

[[noreturn]] void refuse(const auto &...pieces) {
  throw Fault(Check::InvalidPtx, concat("invalid-ptx: ", pieces...));
}

std::string_view registerType(std::string_view letter) {
  static constexpr std::pair<std::string_view, std::string_view> types[] = {
      {"b", "pred"}, {"c", "b16"}, {"h", "b16"}, {"r", "b32"},
      {"f", "b32"},  {"l", "b64"}, {"d", "b64"}, {"N", "b64"}};
  for (const auto &[candidate, type] : types)
    if (candidate == letter)
      return type;
  refuse("the simulator does not know the constraint '", letter, "'");
}

std::vector<InlineOperand> parseConstraints(std::string_view constraints) {
  std::vector<InlineOperand> operands;
  while (!constraints.empty()) {
    std::string_view item = constraints.substr(0, constraints.find(','));
    constraints.remove_prefix(std::min(item.size() + 1, constraints.size()));
    const bool isOutput = item.find('=') != item.npos;
    item.remove_prefix(std::min(item.find_first_not_of(" =&"), item.size()));
    item = item.substr(0, item.find(' '));
    size_t tied = 0;
    if (item.starts_with('~'))
      continue;
    if (std::from_chars(item.begin(), item.end(), tied).ec != std::errc())
      operands.push_back({concat("%operand", operands.size()), registerType(item), isOutput});
    else if (tied < operands.size() && operands[tied].isOutput)
      operands.push_back({operands[tied].name, operands[tied].type});
    else
      refuse("the constraint '", item, "' names no output");
  }
  return operands;
}

/// Replaces `$0`, `${0}`, `${0:x}`, `${:uid}` and `$$`, as LLVM does.
std::string substitute(std::string_view snippet, const std::vector<InlineOperand> &operands) {
  std::string text;
  for (size_t at; (at = snippet.find('$')) != snippet.npos;) {
    text += snippet.substr(0, at);
    snippet.remove_prefix(at + 1);
    const bool braced = snippet.starts_with('{');
    size_t index = 0;
    const auto [end, error] = std::from_chars(snippet.begin() + braced, snippet.end(), index);
    if (snippet.starts_with('$'))
      text += '$';
    else if (snippet.starts_with("{:uid}"))
      text += '0';
    else if (error == std::errc() && index < operands.size())
      text += operands[index].name;
    else
      refuse("'$", snippet.substr(0, 3), "' names none of the ", operands.size(), " operands");
    snippet.remove_prefix(braced ? snippet.find('}') + 1
                                 : std::max<size_t>(end - snippet.begin(), 1));
  }
  return text.append(snippet);
}

std::string wrap(std::string_view snippet, const std::vector<InlineOperand> &operands,
                 size_t inputs, size_t outputs) {
  std::string declarations, loads, stores;
  size_t input = 0, output = 0;
  for (size_t index = 0; index < operands.size(); ++index) {
    const auto &[name, type, isOutput] = operands[index];
    if (name == concat("%operand", index))
      declarations += concat(".reg .", type, " ", name, "; ");
    if (isOutput)
      stores += concat(type == "pred" ? concat("selp.u64 %word, 1, 0, ", name)
                                      : concat("cvt.u64.u", type.substr(1), " %word, ", name),
                       "; st.global.b64 [%outputs+", 8 * output++, "], %word; ");
    else
      loads += concat("ld.global.b64 %word, [%inputs+", 8 * input++, "]; ",
                      type == "pred"
                          ? concat("and.b64 %word, %word, 1; setp.ne.u64 ", name, ", %word, 0; ")
                          : concat("cvt.u", type.substr(1), ".u64 ", name, ", %word; "));
  }
  // All on one line, so that a report gives the snippet's own line numbers.
  return concat(
      ".target sm_100a .entry snippet(.param .b64 %in, .param .b64 %out, .param .b64 %n) {"
      ".reg .b64 %inputs, %outputs, %row, %word; .reg .pred %past; ",
      declarations,
      "cvt.u64.u32 %row, %tid.x; mad.wide.u32 %row, %ctaid.x, %ntid.x, %row; "
      "ld.param.b64 %word, [%n]; setp.ge.u64 %past, %row, %word; @%past exit; "
      "ld.param.b64 %inputs, [%in]; mad.lo.u64 %inputs, %row, ",
      8 * inputs, ", %inputs; ld.param.b64 %outputs, [%out]; mad.lo.u64 %outputs, %row, ",
      8 * outputs, ", %outputs; ", loads, "{", substitute(snippet, operands), "\n}", stores, "}");
}

} // namespace

std::vector<uint64_t> runInlinePtx(std::string_view snippet, std::string_view constraints,
                                   std::span<const uint64_t> inputs, size_t count) {
  const std::vector<InlineOperand> operands = parseConstraints(constraints);
  const size_t outputsPerRow = std::ranges::count(operands, true, &InlineOperand::isOutput);
  const size_t inputsPerRow = operands.size() - outputsPerRow;
  if (inputs.size() != inputsPerRow * count)
    refuse("the constraints '", constraints, "' take ", inputsPerRow, " inputs, but there are ",
           inputs.size() / std::max<size_t>(count, 1));

  const Module module(wrap(snippet, operands, inputsPerRow, outputsPerRow));
  std::vector<uint64_t> outputs(outputsPerRow * count);
  const uint64_t values[] = {reinterpret_cast<uint64_t>(inputs.data()),
                             reinterpret_cast<uint64_t>(outputs.data()), count};
  const void *parameters[] = {&values[0], &values[1], &values[2]};
  constexpr uint32_t threads = 128;
  const Launch launch{.entry = "snippet",
                      .grid = {uint32_t((count + threads - 1) / threads), 1, 1},
                      .threads = threads,
                      .parameters = parameters,
                      .allocations = {{"inputs", values[0], inputs.size_bytes()},
                                      {"outputs", values[1], 8 * outputs.size()}},
                      .anyMappedMemory = true,
                      .arch = 100};
  Grid(module, launch).run();
  return outputs;
}

} // namespace despina::sim
