// Splits PTX text into tokens (ISA 4).
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace despina::sim {

/// A token is a quoted string, one punctuation mark, or a word. Words keep their dots, so that
/// `ld.shared::cta.b32`, `%tid.x` and `1.5` are one each. The end of the text is an empty token.
class Lexer {
public:
  explicit Lexer(std::string_view text) : rest(text) { next(); }

  std::string_view peek() const { return token; }
  std::string_view next();
  bool accept(std::string_view wanted);
  void expect(std::string_view wanted);

  bool atNumber() const { return !token.empty() && token[0] >= '0' && token[0] <= '9'; }
  uint64_t integer();
  std::string string();

  unsigned line() const { return lineNumber; }
  [[noreturn]] void fail(const std::string &problem) const;

private:
  void skipBlanks();
  size_t tokenLength() const;

  std::string_view rest;
  std::string_view token;
  unsigned lineNumber = 1;
};

} // namespace despina::sim
