#include "sim/ptx/Lexer.h"

#include "sim/Violation.h"

#include <algorithm>
#include <charconv>

namespace despina::sim {

static bool isDigit(char c) { return c >= '0' && c <= '9'; }

static bool isWordCharacter(char c) {
  return isDigit(c) || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || c == '$' ||
         c == '%' || c == '.';
}

void Lexer::skipBlanks() {
  while (!rest.empty()) {
    size_t length = 1;
    if (rest.starts_with("//"))
      length = std::min(rest.find('\n'), rest.size());
    else if (rest.starts_with("/*"))
      length = std::min(rest.find("*/", 2), rest.size() - 2) + 2;
    else if (uint8_t(rest[0]) > ' ')
      return;
    lineNumber += std::count(rest.begin(), rest.begin() + length, '\n');
    rest.remove_prefix(length);
  }
}

size_t Lexer::tokenLength() const {
  if (rest.empty())
    return 0;
  size_t end = 1;
  if (rest[0] == '"') {
    while (end < rest.size() && rest[end] != '"')
      end += rest[end] == '\\' ? 2 : 1;
    return std::min(end + 1, rest.size());
  }
  if (!isWordCharacter(rest[0]))
    return 1;
  while (end < rest.size()) {
    const bool exponentSign = isDigit(rest[0]) && (rest[end] == '-' || rest[end] == '+') &&
                              (rest[end - 1] | ' ') == 'e' && rest.find('.') < end;
    if (rest[0] == '.' && rest[end] == '.')
      break; // directives may touch, as in `.reg.b32`
    if (rest.substr(end, 2) == "::")
      end += 2;
    else if (isWordCharacter(rest[end]) || exponentSign)
      ++end;
    else
      break;
  }
  return end;
}

std::string_view Lexer::next() {
  const std::string_view previous = token;
  skipBlanks();
  token = rest.substr(0, tokenLength());
  rest.remove_prefix(token.size());
  return previous;
}

bool Lexer::accept(std::string_view wanted) {
  if (token != wanted)
    return false;
  next();
  return true;
}

void Lexer::expect(std::string_view wanted) {
  if (!accept(wanted))
    fail(concat("expected '", wanted, "'"));
}

uint64_t Lexer::integer() {
  std::string_view digits = token;
  digits.remove_suffix(digits.ends_with('U'));
  int base = 10;
  if (digits.size() > 1 && digits[0] == '0') {
    const char marker = digits[1] | ' ';
    base = marker == 'x' ? 16 : marker == 'b' ? 2 : 8;
    digits.remove_prefix(base == 8 ? 1 : 2);
  }
  uint64_t value = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value, base);
  if (error != std::errc() || end != digits.end())
    fail("expected an integer");
  next();
  return value;
}

std::string Lexer::string() {
  if (token.size() < 2 || token[0] != '"')
    fail("expected a string");
  const std::string_view quoted = next();
  std::string text;
  for (size_t at = 1; at + 1 < quoted.size(); ++at) {
    const bool escaped = quoted[at] == '\\';
    at += escaped;
    if (escaped && isDigit(quoted[at])) {
      const std::string_view octal = quoted.substr(at, 3);
      unsigned code = 0;
      std::from_chars(octal.begin(), octal.end(), code, 8);
      text += char(code);
      at += 2;
    } else {
      text += quoted[at];
    }
  }
  return text;
}

void Lexer::fail(const std::string &problem) const {
  throw Fault(Check::InvalidPtx,
              concat("invalid-ptx: ", problem, " at '", token, "' on line ", lineNumber));
}

} // namespace despina::sim
