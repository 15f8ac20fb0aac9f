// Remark: what a fast path did at one line of the user's kernel, or why it declined.
#pragma once

#include "support/Error.h"

#include <string_view>

namespace despina {

/// Why a fast path declined, in the user's terms. Reasons.h has them all.
struct Reason {
  std::string_view id, text;
  /// Empty where the choice is for the best, or nothing would change it.
  std::string_view remedy;
};

struct Remark {
  SourcePosition position;
  /// Its name in DESPINA_DISABLE.
  std::string fastPath;
  /// Names what was done, or the reason. Programs read this, and only people read the message.
  std::string id;
  std::string message;
  bool declined = false;
  std::string remedy;

  /// `stack` is the line, and then the calls that led to it.
  static Remark doing(const std::vector<SourcePosition> &stack, std::string_view fastPath,
                      std::string_view id, std::string message) {
    return {stack.empty() ? SourcePosition() : stack.front(), std::string(fastPath),
            std::string(id), std::move(message)};
  }

  /// `outcome` says what happens instead.
  static Remark declining(const std::vector<SourcePosition> &stack, std::string_view fastPath,
                          const std::string &outcome, const Reason &why) {
    Remark remark = doing(stack, fastPath, why.id, outcome + ": " + std::string(why.text));
    remark.declined = true;
    remark.remedy = why.remedy;
    return remark;
  }
};

} // namespace despina
