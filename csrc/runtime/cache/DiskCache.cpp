#include "runtime/cache/DiskCache.h"

#include "runtime/Errors.h"
#include "runtime/Settings.h"
#include "runtime/cache/Digest.h"

#include <algorithm>
#include <chrono>
#include <dirent.h>
#include <fcntl.h>
#include <random>
#include <sys/file.h>
#include <sys/stat.h>
#include <thread>
#include <unistd.h>

using namespace std::chrono_literals;

namespace despina::runtime {

namespace {

constexpr std::string_view magic = "despina cache entry, format 1\n";
/// Each shard has an equal part of the size limit, so that a store need look at only one.
constexpr std::string_view shardNames = "0123456789abcdef";
/// How long to wait for another process's claim.
constexpr auto claimPatience = 60s;
/// A claim or a temporary file of this many seconds was left by a process that died.
constexpr time_t abandonedAge = 3600;

struct StoredFile {
  std::string path;
  bool isEntry;
  uint64_t bytes;
  timespec lastUsed;
};

bool isOurs(std::string_view name) {
  return name.find_first_not_of(shardNames) == digestLength && name[digestLength] == '.' &&
         (name.ends_with(".entry") || name.ends_with(".claim") || name.ends_with(".partial"));
}

std::vector<StoredFile> listShard(const std::string &shard) {
  std::vector<StoredFile> files;
  const std::unique_ptr<DIR, int (*)(DIR *)> listing(opendir(shard.c_str()), closedir);
  while (const dirent *item = listing ? readdir(listing.get()) : nullptr) {
    const std::string_view name = item->d_name;
    struct stat status;
    if (isOurs(name) && fstatat(dirfd(listing.get()), item->d_name, &status, 0) == 0)
      files.push_back({shard + "/" + item->d_name, name.ends_with(".entry"),
                       uint64_t(status.st_size), status.st_mtim});
  }
  return files;
}

std::string headerFor(const std::string &key, std::string_view contents) {
  return std::string(magic) + digest({key, contents});
}

} // namespace

DiskCache::DiskCache(const Settings &settings)
    : directory(settings.cacheDirectory), limit(settings.cacheBytes) {}

std::string DiskCache::shardOf(std::string_view key) const {
  return directory + "/despina-1/" + key.front();
}

/// Opens `path`, in the shard of `key`, making the shard if need be.
File DiskCache::create(const std::string &key, const std::string &path, int flags) const {
  if (directory.empty())
    return File();
  const auto attempt = [&] {
    return File(open(path.c_str(), flags | O_WRONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0644));
  };
  File file = attempt();
  if (!file && errno == ENOENT && makeDirectories(shardOf(key)))
    return attempt();
  return file;
}

std::optional<std::string> DiskCache::load(const std::string &key) const {
  if (directory.empty())
    return std::nullopt;
  const std::string path = shardOf(key) + "/" + key + ".entry";
  const File file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  std::optional<std::string> bytes = file ? file.read() : std::nullopt;
  const size_t headerSize = magic.size() + digestLength;
  if (!bytes || bytes->size() < headerSize ||
      !bytes->starts_with(headerFor(key, std::string_view(*bytes).substr(headerSize))))
    return std::nullopt;
  futimens(file.get(), nullptr); // eviction goes by the time of last use
  bytes->erase(0, headerSize);
  return bytes;
}

void DiskCache::store(const std::string &key, std::string_view contents) const {
  const std::string stem = shardOf(key) + "/" + key;
  std::random_device device;
  const auto random = std::uniform_int_distribution<uint64_t>()(device);
  const std::string partial = stem + "." + std::to_string(random) + ".partial";
  const File file = create(key, partial, O_EXCL);
  if (file && file.write(headerFor(key, contents)) && file.write(contents) &&
      rename(partial.c_str(), (stem + ".entry").c_str()) == 0) {
    // Listing a full shard takes milliseconds, so do it about once for each 1% that is written.
    if (random % (limit / shardNames.size() + 1) < contents.size() * 100)
      trim(shardOf(key));
    return;
  }

  const std::string reason = directory.empty()
                                 ? "there is no home directory"
                                 : directory + ": " + std::generic_category().message(errno);
  if (file)
    unlink(partial.c_str());
  warnOnce("cache " + directory, "Despina cannot write its cache (" + reason +
                                     "), so the next run will compile and tune again. Set "
                                     "DESPINA_CACHE_DIR to a writable folder.");
}

void DiskCache::trim(const std::string &shard) const {
  std::vector<StoredFile> files = listShard(shard);
  std::ranges::sort(files, std::greater(), [](const StoredFile &file) {
    return std::pair(file.lastUsed.tv_sec, file.lastUsed.tv_nsec);
  });
  const time_t now = time(nullptr);
  uint64_t newerBytes = 0;
  for (const StoredFile &file : files) {
    newerBytes += file.isEntry ? file.bytes : 0;
    if (file.isEntry ? newerBytes > limit / shardNames.size()
                     : now - file.lastUsed.tv_sec > abandonedAge)
      unlink(file.path.c_str());
  }
}

DiskCache::Usage DiskCache::usage() const {
  Usage usage;
  for (size_t shard = 0; shard < shardNames.size() && !directory.empty(); ++shard) {
    for (const StoredFile &file : listShard(shardOf(shardNames.substr(shard)))) {
      usage.entries += file.isEntry;
      usage.bytes += file.bytes;
    }
  }
  return usage;
}

void DiskCache::clear() const {
  for (size_t shard = 0; shard < shardNames.size() && !directory.empty(); ++shard)
    for (const StoredFile &file : listShard(shardOf(shardNames.substr(shard))))
      unlink(file.path.c_str());
}

DiskCache::Claim::Claim(const DiskCache &cache, const std::string &key)
    : path(cache.shardOf(key) + "/" + key + ".claim"), file(cache.create(key, path, 0)) {
  const auto deadline = std::chrono::steady_clock::now() + claimPatience;
  while (file && flock(file.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK &&
         std::chrono::steady_clock::now() < deadline)
    std::this_thread::sleep_for(2ms);
}

DiskCache::Claim::~Claim() {
  if (file)
    unlink(path.c_str());
}

} // namespace despina::runtime
