#include "sim/instructions/SystemCalls.h"

#include "sim/machine/Grid.h"

#include <cstdio>

namespace despina::sim {
namespace {

std::string readString(Warp &warp, uint64_t address) {
  for (std::string text;;) {
    char next;
    warp.load(placeOfGeneric(address++), 1, &next);
    if (!next)
      return text;
    text += next;
  }
}

std::string formatOne(const std::string &specifier, auto value) {
  std::string text(std::max(0, std::snprintf(nullptr, 0, specifier.c_str(), value)), '\0');
  std::snprintf(text.data(), text.size() + 1, specifier.c_str(), value);
  return text;
}

/// The values lie one after another, each aligned to its size.
uint64_t print(Warp &warp, std::span<const uint64_t> arguments) {
  const std::string format = readString(warp, arguments[0]);
  uint64_t cursor = arguments[1], values = 0;
  const auto take = [&](unsigned bytes) {
    uint64_t value = 0;
    cursor += -cursor % bytes;
    warp.load(placeOfGeneric(cursor), bytes, &value);
    cursor += bytes;
    ++values;
    return value;
  };
  const auto convert = [&](const std::string &specifier) -> std::string {
    const auto isOneOf = [&](std::string_view letters) {
      return letters.find(specifier.back()) != letters.npos;
    };
    if (specifier == "%%")
      return "%";
    if (isOneOf("fFeEgGaA"))
      return formatOne(specifier, std::bit_cast<double>(take(8)));
    if (isOneOf("s"))
      return formatOne(specifier, readString(warp, take(8)).c_str());
    if (isOneOf("p"))
      return formatOne(specifier, reinterpret_cast<void *>(take(8)));
    if (!isOneOf("cdiouxX"))
      return specifier;
    return specifier.find('l') != specifier.npos ? formatOne(specifier, take(8))
                                                 : formatOne(specifier, unsigned(take(4)));
  };

  std::string text;
  for (size_t at = 0; at < format.size(); ++at) {
    const size_t end =
        format[at] == '%' ? format.find_first_not_of("-+ #0123456789.hl", at + 1) : at;
    if (end == at || end == format.npos) {
      text += format[at];
    } else {
      text += convert(format.substr(at, end + 1 - at));
      at = end;
    }
  }
  warp.block.grid.print(text);
  return values;
}

uint64_t failAssertion(Warp &warp, std::span<const uint64_t> arguments) {
  violate(Check::Assertion, readString(warp, arguments[0]), " (", readString(warp, arguments[1]),
          ":", arguments[2], ")");
}

} // namespace

const SystemCall *findSystemCall(std::string_view name) {
  static constexpr SystemCall calls[] = {{"vprintf", 2, print}, {"__assertfail", 5, failAssertion}};
  const SystemCall *call = std::ranges::find(calls, name, &SystemCall::name);
  return call == std::end(calls) ? nullptr : call;
}

} // namespace despina::sim
