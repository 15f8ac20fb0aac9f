// The strings that select a variant of an operation, such as `sem="relaxed"`.
#pragma once

#include "frontend/semantics/Types.h"

namespace despina::frontend {

/// How the language spells a choice, and how the IR does.
using Keyword = std::pair<std::string_view, std::string_view>;

/// The IR's word for `given`, the value of `parameter`. An empty string picks the first choice.
inline std::string_view choose(std::string_view parameter, std::string_view given,
                               std::initializer_list<Keyword> choices) {
  for (auto [spelling, meaning] : choices)
    if (given == spelling || given.empty())
      return meaning;
  std::string known;
  for (auto [spelling, meaning] : choices)
    known += sentence(known.empty() ? "'" : ", '", spelling, "'");
  throw Mistake(parameter, " must be one of ", known, ", got '", given, "'");
}

} // namespace despina::frontend
