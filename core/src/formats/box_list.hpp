#pragma once

#include "formats/description.hpp"
#include "formats/words.hpp"

// A *box list* serializes the locations of an array's boxes as 64-bit words. A file that several
// ranks wrote stores such lists, and rank 0 sends them to the ranks that read some of the boxes.
namespace sluice::detail {

/// Every box must have checksums, and a compressed box must have its `chunks`.
void append_box_list(Words& words, std::size_t rank, std::span<const BoxSource> sources,
                     std::span<const StoredBox> boxes);
/// The number of words that one box takes in a box list.
[[nodiscard]] inline std::uint64_t words_for(const StoredBox& stored, std::size_t rank) {
  return 2 * rank + 4 + (stored.chunk_extents ? rank + 2 * stored.chunk_count() : 0);
}
/// Reads a box list into `array`, whose shape must be set. Throws `wrong_bytes` for a box that no
/// valid file could have.
void take_box_list(WordReader& words, ArrayDescription& array);

/// A copy of `array` with everything that a box list needs. Null unless Sluice wrote the array and
/// can verify it.
[[nodiscard]] std::shared_ptr<const ArrayDescription> listable_copy(const ArrayDescription& array);
/// Serializes a `listable_copy`: its name, type, shape and dimensions, and the boxes with these
/// indices.
void append_array(Words& words, const ArrayDescription& array, std::span<const std::size_t> boxes);
[[nodiscard]] std::shared_ptr<ArrayDescription> take_array(WordReader& words,
                                                           std::shared_ptr<const OpenFile> file);

/// Opens a file that another rank has described. Throws `replaced` unless the file still has
/// `version`.
[[nodiscard]] std::shared_ptr<const OpenFile> open_as_described(const std::string& name,
                                                                const FileVersion& version);

/// Throws `wrong_bytes` if the source's chunk index in `file` is damaged or another program has
/// changed it.
void require_as_listed(const BoxSource& source, const OpenFile& file, const std::string& array);
/// Throws `wrong_bytes` if the data file is missing.
[[nodiscard]] std::shared_ptr<const OpenFile> open_data_file(const OpenFile& main,
                                                             const std::string& name);

}  // namespace sluice::detail
