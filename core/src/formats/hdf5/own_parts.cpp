#include "formats/hdf5/own_parts.hpp"

#include <cstring>

#include "formats/formats.hpp"
#include "formats/hdf5/attributes.hpp"
#include "formats/hdf5/spaces.hpp"

namespace sluice::detail::hdf5 {

OwnParts::OwnParts(const Reopened& hdf5, const std::map<std::string, Object>& datasets)
    : file_(hdf5.file) {
  if (datasets.empty()) return;
  const auto group = hdf5.find(std::string(sluice_group));
  std::uint64_t version = 0;
  if (!group || !read_words(hdf5.open(*group), version_attribute, {&version, 1})) return;
  if (version > format_version) {
    fail(ErrorKind::unavailable, "{} has version {} of Sluice's format, and this Sluice knows {}",
         file_.name(), version, format_version);
  }
  const auto table = datasets.find(checksums_dataset);
  if (!file_.options().check || table == datasets.end()) return;
  // The table of a file with no values has no place.
  table_ = plain_extent(hdf5.open(table->second)).value_or(Extent{});
  if (const auto texts = datasets.find(texts_dataset); texts != datasets.end())
    read_text_checksums(hdf5.open(texts->second));
}

void OwnParts::read_text_checksums(hid_t dataset) {
  const auto extent = plain_extent(dataset);
  std::array<std::uint64_t, 2> noted{};
  if (!extent || !read_words(dataset, checksums_attribute, noted) || noted[0] != extent->offset)
    return;
  const std::string list = file_.read(*extent, "the checksums of its texts");
  if (checksum(list.data(), list.size()) != noted[1])
    file_.fail_damaged("the checksums of its texts are not intact");
  TextChecksum one{};
  for (std::size_t at = 0; at + sizeof one <= list.size(); at += sizeof one) {
    std::memcpy(&one, &list[at], sizeof one);
    texts_[one.reference] = one.text;
  }
}

std::optional<ChecksumTable> OwnParts::checksums_of(hid_t dataset, const StoredBox& box,
                                                    std::size_t cell_bytes) const {
  std::array<std::uint64_t, 3> words{};
  if (!table_ || table_->size == 0 || !read_words(dataset, checksums_attribute, words))
    return std::nullopt;
  const auto noted = std::bit_cast<ChecksumsAttribute>(words);
  if (noted.values_offset != box.offset) return std::nullopt;
  const std::uint64_t held = table_->size / sizeof noted.first;
  if (noted.first > held || noted.block_bytes > mib ||
      Blocks(box.cells.extents, cell_bytes, noted.block_bytes).count() > held - noted.first)
    file_.fail_damaged("its checksums do not fit its arrays");
  return ChecksumTable{table_->offset + noted.first * sizeof noted.first, noted.block_bytes};
}

void OwnParts::require_same_text(std::string_view reference, std::string_view text) const {
  const auto noted = texts_.find(checksum(reference.data(), reference.size()));
  if (noted != texts_.end() && noted->second != checksum(text.data(), text.size()))
    file_.fail_damaged("the text {} does not match its checksum", in_quotes(text));
}

}  // namespace sluice::detail::hdf5
