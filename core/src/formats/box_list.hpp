#pragma once

#include "formats/description.hpp"
#include "formats/words.hpp"

// The places of an array's boxes, as numbers. A file of several ranks stores them so, and rank 0
// sends them so to a rank that is to read some of them.
namespace sluice::detail {

/// Each box has checksums, and a compressed one has its `chunks`.
void append_box_list(Words& words, std::size_t rank, std::span<const BoxSource> sources,
                     std::span<const StoredBox> boxes);
/// How many of those words a box takes.
[[nodiscard]] inline std::uint64_t words_for(const StoredBox& stored, std::size_t rank) {
  return 2 * rank + 4 + (stored.chunk_extents ? rank + 2 * stored.chunk_count() : 0);
}
/// For an array that has its shape. Throws `wrong_bytes` for a box that no file could have.
void take_box_list(WordReader& words, ArrayDescription& array);

/// A copy whose boxes can be listed. Null unless Sluice has written the array and can check it.
[[nodiscard]] std::shared_ptr<const ArrayDescription> listable_copy(const ArrayDescription& array);
/// The name, type, shape and dimensions of such a copy, and its boxes with these numbers.
void append_array(Words& words, const ArrayDescription& array, std::span<const std::size_t> boxes);
[[nodiscard]] std::shared_ptr<ArrayDescription> take_array(WordReader& words,
                                                           std::shared_ptr<const OpenFile> file);

/// Opens a file that another rank has described. Throws `replaced` unless it has that version.
[[nodiscard]] std::shared_ptr<const OpenFile> open_as_described(const std::string& name,
                                                                const FileVersion& version);

/// Throws `wrong_bytes` if the index of its chunks in `file` is damaged, or another program has
/// changed it.
void require_as_listed(const BoxSource& source, const OpenFile& file, const std::string& array);
/// Throws `wrong_bytes` if the data file is missing.
[[nodiscard]] std::shared_ptr<const OpenFile> open_data_file(const OpenFile& main,
                                                             const std::string& name);

}  // namespace sluice::detail
