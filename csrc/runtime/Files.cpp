#include "runtime/Files.h"

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <sys/stat.h>
#include <unistd.h>

namespace despina::runtime {

File::~File() {
  const int earlierError = errno;
  if (descriptor >= 0)
    close(descriptor);
  errno = earlierError;
}

std::optional<std::string> File::read() const {
  struct stat status;
  if (fstat(descriptor, &status) != 0 || !S_ISREG(status.st_mode))
    return std::nullopt;
  std::string bytes(status.st_size, '\0');
  for (size_t done = 0; done < bytes.size();) {
    const ssize_t count = pread(descriptor, &bytes[done], bytes.size() - done, off_t(done));
    if (count > 0)
      done += count;
    else if (count == 0 || errno != EINTR)
      return std::nullopt;
  }
  return bytes;
}

bool File::write(std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = ::write(descriptor, bytes.data(), bytes.size());
    if (count >= 0)
      bytes.remove_prefix(count);
    else if (errno != EINTR)
      return false;
  }
  return true;
}

bool makeDirectories(const std::string &path) {
  const auto make = [&] { return mkdir(path.c_str(), S_IRWXU) == 0 || errno == EEXIST; };
  if (make())
    return true;
  const size_t slash = path.rfind('/');
  return errno == ENOENT && slash != std::string::npos && slash != 0 &&
         makeDirectories(path.substr(0, slash)) && make();
}

std::string environmentVariable(const std::string &name) {
  const char *value = std::getenv(name.c_str());
  return value ? value : "";
}

std::vector<std::string> split(std::string_view text, std::string_view separators) {
  std::vector<std::string> pieces;
  for (size_t begin = 0; begin < text.size();) {
    const size_t end = std::min(text.find_first_of(separators, begin), text.size());
    if (end > begin)
      pieces.emplace_back(text.substr(begin, end - begin));
    begin = end + 1;
  }
  return pieces;
}

} // namespace despina::runtime
