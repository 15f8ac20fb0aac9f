#include "gpu/target/PtxHeader.h"

#include <llvm/ADT/StringExtras.h>

using llvm::StringRef;

namespace despina::gpu {

/// The word after the first `directive`, as a piece of `text`.
static StringRef valueOf(StringRef directive, StringRef text) {
  return text.split(directive).second.ltrim().take_while(
      [](char letter) { return llvm::isAlnum(letter) || letter == '_' || letter == '.'; });
}

static unsigned parseVersion(StringRef text) {
  unsigned whole = 0, tenths = 0;
  bool isBad =
      text.consumeInteger(10, whole) || !text.consume_front(".") || text.consumeInteger(10, tenths);
  return isBad ? 0 : 10 * whole + tenths;
}

PtxHeader PtxHeader::of(std::string_view ptx) {
  return {parseVersion(valueOf(".version", ptx)), valueOf(".target", ptx).str()};
}

void PtxHeader::writeTo(std::string &ptx) const {
  auto set = [&](StringRef directive, const std::string &value) {
    if (StringRef old = valueOf(directive, ptx); !old.empty())
      ptx.replace(old.begin() - ptx.data(), old.size(), value);
  };
  set(".version", std::to_string(version / 10) + "." + std::to_string(version % 10));
  set(".target", target);
}

bool raiseVersionAsAsked(std::string &ptx, std::string_view log) {
  PtxHeader header = PtxHeader::of(ptx);
  unsigned stated = header.version;
  for (StringRef line : llvm::split(log, '\n'))
    header.version = std::max(header.version, parseVersion(valueOf("PTX ISA .version", line)));
  if (header.version == stated)
    return false;
  header.writeTo(ptx);
  return true;
}

} // namespace despina::gpu
