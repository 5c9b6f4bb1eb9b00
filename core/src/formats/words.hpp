#pragma once

#include <string>
#include <utility>
#include <vector>

#include <sluice/attributes.hpp>
#include <sluice/ranks.hpp>

#include "base/fail.hpp"
#include "base/index_box.hpp"
#include "base/sizes.hpp"

// Serialization to lists of 64-bit words, which ranks send each other and files store.
namespace sluice::detail {

inline void append(Words& words, std::initializer_list<std::uint64_t> more) {
  for (const std::uint64_t word : more) words.push_back(word);
}

inline void append_list(Words& words, std::span<const std::uint64_t> list) {
  words.push_back(list.size());
  words.insert(words.end(), list.begin(), list.end());
}

/// Appends only the last `rank` axes of the index.
inline void append_index(Words& words, const Index& index, std::size_t rank) {
  words.insert(words.end(), index.end() - static_cast<std::ptrdiff_t>(rank), index.end());
}

inline void append_text(Words& words, std::string_view text) {
  words.push_back(text.size());
  const std::size_t start = words.size();
  words.resize(start + divide_up(text.size(), sizeof words[0]));
  text.copy(reinterpret_cast<char*>(words.data() + start), text.size());
}

[[nodiscard]] inline std::string_view bytes_of(std::span<const std::uint64_t> words) {
  return {reinterpret_cast<const char*>(words.data()), words.size_bytes()};
}

/// Reads words in the order in which they were appended.
class WordReader {
 public:
  explicit WordReader(std::span<const std::uint64_t> words) : rest_(words) {}

  [[nodiscard]] std::size_t size() const { return rest_.size(); }
  [[nodiscard]] std::span<const std::uint64_t> next(std::size_t count) {
    if (count > rest_.size()) fail(ErrorKind::wrong_bytes, "a list of numbers is cut off");
    return std::exchange(rest_, rest_.subspan(count)).first(count);
  }
  [[nodiscard]] std::uint64_t next() { return next(1).front(); }
  [[nodiscard]] std::span<const std::uint64_t> list() { return next(next()); }
  [[nodiscard]] Index index(std::size_t rank, std::uint64_t filler) {
    return padded(next(rank), filler);
  }
  [[nodiscard]] IndexBox box(std::size_t rank) { return {index(rank, 0), index(rank, 1)}; }
  [[nodiscard]] std::string text() {
    const std::size_t size = next();
    return std::string(bytes_of(next(divide_up(size, sizeof rest_[0]))).substr(0, size));
  }

 private:
  std::span<const std::uint64_t> rest_;
};

inline void append_box(Words& words, const IndexBox& box, std::size_t rank) {
  append_index(words, box.start, rank);
  append_index(words, box.extents, rank);
}

void append_attributes(Words& words, const Attributes& attributes);
[[nodiscard]] Attributes take_attributes(WordReader& words);

}  // namespace sluice::detail
