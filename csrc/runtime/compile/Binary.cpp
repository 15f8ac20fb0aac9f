#include "runtime/compile/Binary.h"

#include <cstring>

namespace despina::runtime {

namespace {

constexpr uint32_t manifestVersion = 1;

template <typename T, typename Record>
concept Is = std::same_as<std::remove_const_t<T>, Record>;

template <typename T>
concept Plain = std::is_arithmetic_v<T> || std::is_enum_v<T>;

/// Passes all of a record's fields to `visit`. The bindings fail to compile if one is left out.
template <typename T, typename Visit>
void visitFields(T &record, Visit &visit) {
  if constexpr (Is<T, SourcePosition> || Is<T, LaunchGuards> || Is<T, TensorMapFormat>) {
    auto &[a, b, c] = record;
    visit(a, b, c);
  } else if constexpr (Is<T, Assembly> || Is<T, cpu::Assertion>) {
    auto &[a, b, c, d] = record;
    visit(a, b, c, d);
  } else if constexpr (Is<T, gpu::Kernel> || Is<T, LaunchStep> || Is<T, cpu::Kernel>) {
    auto &[a, b, c, d, e] = record;
    visit(a, b, c, d, e);
  } else if constexpr (Is<T, Remark>) {
    auto &[a, b, c, d, e, f] = record;
    visit(a, b, c, d, e, f);
  } else if constexpr (Is<T, TensorMapRecipe>) {
    auto &[a, b, c, d, e, f, g] = record;
    visit(a, b, c, d, e, f, g);
  } else if constexpr (Is<T, cpu::Manifest>) {
    auto &[a, b, c, d, e, f, g, h] = record;
    visit(a, b, c, d, e, f, g, h);
  } else if constexpr (Is<T, LaunchRecipe>) {
    auto &[a, b, c, d, e, f, g, h, i] = record;
    visit(a, b, c, d, e, f, g, h, i);
  } else {
    auto &[a, b] = record;
    visit(a, b);
  }
}

struct Writer {
  std::string bytes;

  void operator()(const auto &...values) { (write(values), ...); }

  template <typename T>
  void write(const T &value) {
    if constexpr (Plain<T>) {
      bytes.append(reinterpret_cast<const char *>(&value), sizeof value);
    } else if constexpr (Is<T, std::string>) {
      write(uint64_t{value.size()});
      bytes += value;
    } else if constexpr (std::ranges::range<T>) {
      write(uint64_t{value.size()});
      for (const auto &element : value)
        write(element);
    } else {
      visitFields(value, *this);
    }
  }
};

struct Reader {
  std::string_view rest;
  bool failed = false;

  void operator()(auto &...values) { (read(values), ...); }

  std::string_view take(size_t size) {
    failed |= size > rest.size();
    const std::string_view taken = rest.substr(0, size);
    rest.remove_prefix(taken.size());
    return taken;
  }

  template <typename T>
  T next() {
    T value{};
    read(value);
    return value;
  }

  template <typename T>
  void read(T &value) {
    if constexpr (Plain<T>) {
      const std::string_view taken = take(sizeof value);
      std::memcpy(&value, taken.data(), taken.size());
    } else if constexpr (Is<T, std::string>) {
      value = take(next<uint64_t>());
    } else if constexpr (requires { typename T::mapped_type; }) {
      for (auto count = next<uint64_t>(); count > 0 && !failed; --count)
        value.insert(next<std::pair<typename T::key_type, typename T::mapped_type>>());
    } else if constexpr (std::ranges::range<T>) {
      for (auto count = next<uint64_t>(); count > 0 && !failed; --count)
        value.push_back(next<typename T::value_type>());
    } else {
      visitFields(value, *this);
    }
  }
};

std::string withVersion(const auto &binary) {
  Writer writer;
  writer(manifestVersion, binary);
  return std::move(writer.bytes);
}

} // namespace

std::string serialize(const Binary &binary) { return withVersion(binary); }
std::string serialize(const HostBinary &binary) { return withVersion(binary); }

template <typename T>
std::optional<T> deserialize(std::string_view bytes) {
  Reader reader{bytes};
  if (reader.next<uint32_t>() != manifestVersion)
    return std::nullopt;
  auto binary = reader.next<T>();
  if (reader.failed || !reader.rest.empty())
    return std::nullopt;
  return binary;
}

template std::optional<Binary> deserialize(std::string_view);
template std::optional<HostBinary> deserialize(std::string_view);

} // namespace despina::runtime
