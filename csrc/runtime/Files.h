// Small helpers over the operating system's files and environment.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace despina::runtime {

/// Owns a file descriptor, which is negative if opening failed.
class File {
public:
  explicit File(int descriptor = -1) : descriptor(descriptor) {}
  File(File &&other) noexcept : descriptor(std::exchange(other.descriptor, -1)) {}
  File &operator=(File &&other) noexcept {
    std::swap(descriptor, other.descriptor);
    return *this;
  }
  ~File();

  explicit operator bool() const { return descriptor >= 0; }
  int get() const { return descriptor; }

  /// The whole file, from its start.
  std::optional<std::string> read() const;
  /// On failure, `errno` says why.
  [[nodiscard]] bool write(std::string_view bytes) const;

private:
  int descriptor;
};

/// Makes `path` and its missing parents, private to the user. On failure, `errno` says why.
[[nodiscard]] bool makeDirectories(const std::string &path);

/// Empty if it is not set.
std::string environmentVariable(const std::string &name);

/// The pieces of `text` between any of the `separators`, without the empty ones.
std::vector<std::string> split(std::string_view text, std::string_view separators);

} // namespace despina::runtime
