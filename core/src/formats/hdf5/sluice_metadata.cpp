#include "formats/hdf5/sluice_metadata.hpp"

#include <cstring>

#include "formats/box_list.hpp"
#include "formats/formats.hpp"
#include "formats/hdf5/attributes.hpp"
#include "formats/hdf5/object_header.hpp"
#include "formats/hdf5/spaces.hpp"

namespace sluice::detail::hdf5 {

SluiceMetadata::SluiceMetadata(const FileHandle& hdf5)
    : file_(hdf5.file), superblock_(hdf5.superblock) {
  const auto group = hdf5.find_strictly(std::string(sluice_group));
  std::uint64_t version = 0;
  if (!group || !read_words(hdf5.open(*group), version_attribute, {&version, 1})) return;
  if (version > format_version) {
    fail(ErrorKind::unavailable, "{} has version {} of Sluice's format, and this Sluice knows {}",
         file_.name(), version, format_version);
  }
  const auto table = hdf5.find_strictly(checksums_dataset);
  if (!file_.options().check || !table) return;
  // In a file without values, the table has no storage allocated.
  table_ = plain_extent(hdf5.open(*table)).value_or(Extent{});
  if (const auto lists = hdf5.find_strictly(lists_dataset))
    lists_ = plain_extent(hdf5.open(*lists));
  if (const auto texts = hdf5.find_strictly(texts_dataset)) read_text_checksums(hdf5.open(*texts));
}

void SluiceMetadata::read_text_checksums(hid_t dataset) {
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

std::optional<ChecksumTable> SluiceMetadata::checksums_of(hid_t dataset, const StoredBox& stored,
                                                          std::size_t element_bytes) const {
  std::array<std::uint64_t, 3> words{};
  if (!table_ || table_->size == 0 || !read_words(dataset, checksums_attribute, words))
    return std::nullopt;
  const auto noted = std::bit_cast<ChecksumsAttribute>(words);
  if (noted.values_offset != stored.offset) return std::nullopt;
  const std::uint64_t held = table_->size / sizeof noted.first;
  const Blocks blocks(stored.box.extents, element_bytes, noted.block_bytes);
  const bool fits = noted.first <= held && noted.block_bytes <= mib &&
                    blocks.count() + stored.chunk_count() <= held - noted.first;
  if (!fits && !stored.chunk_extents) file_.fail_damaged("its checksums do not fit its arrays");
  // Another program may recreate a dataset with other chunks, and leave its header at the same
  // address.
  if (stored.chunk_extents && !(fits && stored.has_whole_blocks(element_bytes, noted.block_bytes)))
    return std::nullopt;
  return ChecksumTable{table_->offset + noted.first * sizeof noted.first, noted.block_bytes};
}

bool SluiceMetadata::take_listed_boxes(hid_t dataset, const Object& object,
                                       ArrayDescription& array) const {
  std::array<std::uint64_t, 4> attribute{};
  if (!lists_ || !read_words(dataset, checksums_attribute, attribute)) return false;
  const auto noted = std::bit_cast<ListAttribute>(attribute);
  if (noted.address != object.address || noted.lists_offset != lists_->offset) return false;
  const auto require = [&](bool holds) {
    if (!holds)
      file_.fail_damaged("the list of the boxes of {} is not intact", in_quotes(array.name));
  };
  constexpr std::size_t word_bytes = sizeof noted.count;
  const std::uint64_t held = lists_->size / word_bytes;
  require(noted.first <= held && noted.count > 1 && noted.count <= held - noted.first);
  const std::string bytes = file_.read(
      {lists_->offset + noted.first * word_bytes, noted.count * word_bytes}, "a list of boxes");
  Words list(noted.count);
  std::memcpy(list.data(), bytes.data(), bytes.size());
  require(checksum(bytes.data(), bytes.size() - word_bytes) == list.back());
  WordReader words(list);
  const std::string layout = ObjectHeader(file_, superblock_, object.address).layout;
  if (words.next() != checksum(layout.data(), layout.size())) return false;
  ArrayDescription listed = array;
  take_box_list(words, listed);
  std::uint64_t covered = 0;
  for (const StoredBox& stored : listed.boxes) covered += cover_hash(stored.box);
  require(covered == cover_hash(array.box()));
  for (const BoxSource& source : listed.sources) {
    if (source.file.empty()) require_as_listed(source, file_, array.name);
    if (!source.file.empty()) listed.other_files.insert(file_.path().parent_path() / source.file);
  }
  array = std::move(listed);
  return true;
}

void SluiceMetadata::verify_blocks(hid_t dataset, const IndexBox& all, const IndexBox& wanted,
                                   std::size_t element_bytes, const std::string& title) const {
  const auto extent = plain_extent(dataset);
  const auto table = extent
                         ? checksums_of(dataset, {all, extent->offset, extent->size}, element_bytes)
                         : std::nullopt;
  if (!table) return;
  const Blocks blocks(all.extents, element_bytes, table->block_bytes);
  wanted.from_multiple_of(blocks.extents).for_each(blocks.extents, [&](const Index& start) {
    const std::uint64_t number = blocks.number_at(start);
    const std::string values =
        file_.read_values({extent->offset + offset_by(row_major(all.extents, element_bytes), start),
                           IndexBox{start, blocks.extents}.within(all).count() * element_bytes},
                          title);
    if (table->decode(file_.read(table->range_of({number, 1}), "a checksum")).front() !=
        checksum(values.data(), values.size(), number))
      fail(ErrorKind::wrong_bytes, "{} is damaged: a block of values does not match its checksum",
           title);
  });
}

void SluiceMetadata::require_same_text(std::string_view reference, std::string_view text) const {
  const auto noted = texts_.find(checksum(reference.data(), reference.size()));
  if (noted != texts_.end() && noted->second != checksum(text.data(), text.size()))
    file_.fail_damaged("the text {} does not match its checksum", in_quotes(text));
}

}  // namespace sluice::detail::hdf5
