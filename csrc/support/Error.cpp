#include "support/Error.h"

#include <string_view>

namespace despina {

static std::string describe(const std::source_location &where) {
  std::string_view path = where.file_name();
  return std::string(path.substr(path.rfind('/') + 1)) + ":" + std::to_string(where.line());
}

CompilerBug::CompilerBug(const std::string &message, std::source_location where)
    : std::logic_error(message + " (" + describe(where) + ")") {}

} // namespace despina
