#include "formats/box_list.hpp"

namespace sluice::detail {
namespace {

bool is_within_folder(const std::filesystem::path& name) {
  return name.is_relative() && std::ranges::count(name, "..") == 0 &&
         name.native().find('\0') == std::string::npos;
}

bool is_inside(const IndexBox& box, const Index& whole) {
  for (unsigned axis = 0; axis < max_rank; ++axis) {
    if (box.start[axis] >= whole[axis] || box.extents[axis] - 1 >= whole[axis] - box.start[axis])
      return false;
  }
  return true;
}

}  // namespace

void append_box_list(Words& words, std::size_t rank, std::span<const BoxSource> sources,
                     std::span<const StoredBox> boxes) {
  append(words, {sources.size(), boxes.size()});
  for (const BoxSource& source : sources) {
    append_text(words, source.file);
    append(words, {source.index.offset, source.index.size, source.index_checksum});
  }
  for (const StoredBox& stored : boxes) {
    append_box(words, stored.box, rank);
    append(words, {stored.source, stored.checksums->offset, stored.checksums->block_bytes,
                   stored.chunk_extents ? 0 : stored.offset});
    if (!stored.chunk_extents) continue;
    append_index(words, *stored.chunk_extents, rank);
    for (const StoredChunk& chunk : stored.chunks) append(words, {chunk.offset, chunk.size});
  }
}

void take_box_list(WordReader& words, ArrayDescription& array) {
  constexpr std::uint64_t largest_offset = std::uint64_t{1} << 62;
  const auto require = [&](bool holds) {
    if (!holds)
      array.file->fail_damaged("the list of the boxes of {} is not intact", in_quotes(array.name));
  };
  const auto up_to = [&](std::uint64_t most) {
    const std::uint64_t number = words.next();
    require(number <= most);
    return number;
  };
  const std::size_t rank = array.shape.size();
  const Index whole = array.box().extents;
  array.sources.resize(up_to(words.size()));
  array.boxes.resize(up_to(words.size() / 4));
  for (BoxSource& source : array.sources) {
    source = {words.text(), {up_to(largest_offset), up_to(largest_offset)}, words.next()};
    require(is_within_folder(source.file));
  }
  for (StoredBox& stored : array.boxes) {
    stored.box = words.box(rank);
    stored.source = static_cast<unsigned>(up_to(array.sources.size()));
    require(is_inside(stored.box, whole) && stored.source < array.sources.size());
    stored.size = stored.box.count() * array.element_bytes();
    stored.checksums = {up_to(largest_offset), up_to(mib)};
    stored.offset = up_to(largest_offset);
    if (stored.offset != 0) continue;
    std::uint64_t chunk_bytes = array.element_bytes();
    for (const std::uint64_t extent : stored.chunk_extents.emplace(words.index(rank, 1)))
      require(extent > 0 && extent <= mib && (chunk_bytes *= extent) <= mib);
    require(stored.has_whole_blocks(array.element_bytes(), stored.checksums->block_bytes) &&
            stored.chunk_count() <= words.size());
    stored.chunks.resize(stored.chunk_count());
    for (StoredChunk& chunk : stored.chunks)
      chunk = {up_to(largest_offset), static_cast<std::uint32_t>(up_to(2 * mib))};
    stored.offset = stored.chunks.front().offset;
  }
  array.index_boxes();
}

std::shared_ptr<const ArrayDescription> listable_copy(const ArrayDescription& array) {
  if (array.refusal || array.packing || array.is_big_endian ||
      (array.box().count() > 0 && !array.has_checksums()))
    return nullptr;
  auto copy = std::make_shared<ArrayDescription>(array);
  if (copy->sources.empty()) copy->sources.emplace_back();
  for (StoredBox& stored : copy->boxes) {
    if (!stored.grid) continue;
    if (!stored.grid->side_index_list) return nullptr;
    stored.chunks = stored.grid->locate({{}, stored.box.extents})->all;
  }
  return copy;
}

void append_array(Words& words, const ArrayDescription& array, std::span<const std::size_t> boxes) {
  append_text(words, array.name);
  append(words, {static_cast<std::uint64_t>(array.type), array.dimensions.size()});
  append_list(words, array.shape);
  for (const std::string& dimension : array.dimensions) append_text(words, dimension);
  std::vector<BoxSource> sources;
  std::vector<StoredBox> chosen;
  std::map<unsigned, unsigned> renumbered;
  for (const std::size_t number : boxes) {
    unsigned& source = chosen.emplace_back(array.boxes[number]).source;
    const auto [entry, is_new] = renumbered.try_emplace(source, sources.size());
    if (is_new) sources.push_back(array.sources[source]);
    source = entry->second;
  }
  append_box_list(words, array.shape.size(), sources, chosen);
}

std::shared_ptr<ArrayDescription> take_array(WordReader& words,
                                             std::shared_ptr<const OpenFile> file) {
  auto array = std::make_shared<ArrayDescription>(std::move(file), words.text());
  const auto type = static_cast<ValueType>(words.next());
  array->dimensions.resize(words.next());
  const auto shape = words.list();
  array->set_values(type, {shape.begin(), shape.end()});
  for (std::string& dimension : array->dimensions) dimension = words.text();
  take_box_list(words, *array);
  return array;
}

std::shared_ptr<const OpenFile> open_as_described(const std::string& name,
                                                  const FileVersion& version) {
  auto file = std::make_shared<const OpenFile>(name);
  if (!version.matches(file->version()) && !file->version().matches(version))
    fail(ErrorKind::replaced, "{} has changed since rank 0 opened it", name);
  file->enable_lock_checks();
  return file;
}

void require_as_listed(const BoxSource& source, const OpenFile& file, const std::string& array) {
  if (source.index.size == 0) return;
  const std::string index = file.read(source.index, "an index of chunks");
  if (checksum(index.data(), index.size()) != source.index_checksum)
    file.fail_damaged("the chunks of {} are not where they were saved", in_quotes(array));
}

std::shared_ptr<const OpenFile> open_data_file(const OpenFile& main, const std::string& name) try {
  const bool is_linked = is_symlink(main.path());
  const std::filesystem::path beside = is_linked ? main.resolved_path() : main.path();
  auto file = std::make_shared<const OpenFile>(beside.parent_path() / name, main.options());
  file->enable_lock_checks();
  return file;
} catch (const Error& error) {
  if (error.system_error() != ENOENT) throw;
  main.fail_damaged("its data file {} is missing", in_quotes(name));
}

}  // namespace sluice::detail
