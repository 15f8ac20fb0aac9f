// DiskCache: bytes kept between runs, under the digest of everything that produced them.
//
//   <directory>/despina-1/<first digit of the key>/<key>.entry
//
// An entry is written under a temporary name and renamed, and holds a checksum of its key and
// contents, so a reader gets all of the right bytes or nothing. Any number of processes may share
// the directory, and other programs may too: only files named as above are ever deleted. No
// failure is an error. The first one in a directory leaves a warning.
#pragma once

#include "runtime/Files.h"

#include <cstdint>

namespace despina::runtime {

struct Settings;

class DiskCache {
public:
  explicit DiskCache(const Settings &settings);

  /// `key` is a digest.
  std::optional<std::string> load(const std::string &key) const;
  /// May evict the entries that were used longest ago.
  void store(const std::string &key, std::string_view contents) const;

  /// Makes other processes wait while one produces an entry. It only saves work: it dies with its
  /// process, and is passed over if it cannot be had or its holder is stuck.
  class Claim {
  public:
    Claim(const DiskCache &cache, const std::string &key);
    ~Claim();

  private:
    std::string path;
    File file;
  };

  struct Usage {
    uint64_t entries = 0;
    uint64_t bytes = 0;
  };
  Usage usage() const;
  void clear() const;

private:
  std::string shardOf(std::string_view key) const;
  File create(const std::string &key, const std::string &path, int flags) const;
  void trim(const std::string &shard) const;

  std::string directory;
  uint64_t limit;
};

} // namespace despina::runtime
