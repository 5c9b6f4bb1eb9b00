#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "formats/open_file.hpp"

// Helpers for the binary structures that Sluice parses or writes itself.
namespace sluice::detail {

/// Reads little-endian fields from a byte string. Past the end, it returns zeros.
class FieldReader {
 public:
  explicit FieldReader(std::string_view bytes) : rest_(bytes) {}

  [[nodiscard]] bool is_empty() const { return rest_.empty(); }
  [[nodiscard]] std::size_t size() const { return rest_.size(); }
  std::string_view take(std::uint64_t size) {
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(taken.size());
    return taken;
  }
  std::uint64_t number(std::size_t size) {
    std::uint64_t value = 0;
    take(size).copy(reinterpret_cast<char*>(&value), sizeof value);
    return value;
  }

 private:
  std::string_view rest_;
};

/// Appends a little-endian number of up to 8 bytes.
inline void append_number(std::string& bytes, std::uint64_t number, std::size_t size = 8) {
  bytes.append(reinterpret_cast<const char*>(&number), size);
}

/// Reads the part of `range` that is inside the file.
template <class File>
[[nodiscard]] std::string read_within(const File& file, Extent range) {
  if (range.offset >= file.size()) return {};
  return file.read({range.offset, std::min(range.size, file.size() - range.offset)}, "metadata");
}

}  // namespace sluice::detail
