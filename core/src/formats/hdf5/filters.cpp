#include "formats/hdf5/filters.hpp"

#include <libdeflate.h>
#include <zstd.h>

#include <array>
#include <cstring>

#include "formats/description.hpp"

namespace sluice::detail::hdf5 {
namespace {

// The filter IDs that are registered with The HDF Group.
constexpr H5Z_filter_t lzf_filter = 32000;
constexpr H5Z_filter_t zstd_filter = 32015;

bool is_built_in(const Filter& filter) {
  return std::ranges::count(std::array{H5Z_FILTER_DEFLATE, H5Z_FILTER_SHUFFLE,
                                       H5Z_FILTER_FLETCHER32, lzf_filter, zstd_filter},
                            filter.id) > 0;
}

std::uint32_t word_in(std::span<const std::byte> bytes) {
  std::uint32_t word = 0;
  std::memcpy(&word, bytes.data(), std::min(bytes.size(), sizeof word));
  return word;
}

/// HDF5's Fletcher-32: over big-endian pairs of bytes, with nonzero sums reduced to 1..65535.
std::uint32_t fletcher32(std::span<const std::byte> bytes) {
  constexpr std::size_t between_folds = 64 * kib;
  const auto fold = [](std::uint64_t sum) { return sum == 0 ? 0 : (sum - 1) % 0xffff + 1; };
  std::uint64_t plain = 0;
  std::uint64_t weighted = 0;
  for (std::size_t at = 0; at < bytes.size();) {
    for (const std::size_t end = std::min(at + between_folds, bytes.size()); at < end; at += 2) {
      const std::byte low = at + 1 < end ? bytes[at + 1] : std::byte{0};
      plain += std::to_integer<unsigned>(bytes[at]) << 8 | std::to_integer<unsigned>(low);
      weighted += plain;
    }
    plain = fold(plain);
    weighted = fold(weighted);
  }
  return static_cast<std::uint32_t>(weighted << 16 | plain);
}

bool matches_fletcher32(std::span<const std::byte> bytes, std::uint32_t stored) {
  const std::uint32_t sum = fletcher32(bytes);
  // Before 1.6.3, libhdf5 swapped the bytes of each half.
  return stored == sum || stored == ((sum & 0x00ff00ff) << 8 | (sum >> 8 & 0x00ff00ff));
}

/// The width is a template parameter so that the compiler vectorizes the loop.
template <std::size_t known_width>
void interleave(std::byte* __restrict to, const std::byte* __restrict planes, std::size_t count,
                std::size_t any_width) {
  const std::size_t width = known_width > 0 ? known_width : any_width;
  for (std::size_t value = 0; value < count; ++value) {
    for (std::size_t plane = 0; plane < width; ++plane)
      to[value * width + plane] = planes[plane * count + value];
  }
}

void unshuffle(std::byte* to, std::span<const std::byte> planes, std::size_t width) {
  const std::size_t count = planes.size() / width;
  (width == 2   ? interleave<2>
   : width == 4 ? interleave<4>
   : width == 8 ? interleave<8>
                : interleave<0>)(to, planes.data(), count, width);
  std::ranges::copy(planes.subspan(count * width), to + count * width);
}

// Each of the next three functions returns the decompressed size, or nullopt if the stream is
// damaged or the output does not fit.

std::optional<std::size_t> expand_zlib(std::span<std::byte> to, std::span<const std::byte> from) {
  const std::unique_ptr<libdeflate_decompressor, decltype(&libdeflate_free_decompressor)> state(
      libdeflate_alloc_decompressor(), libdeflate_free_decompressor);
  if (!state) throw std::bad_alloc();
  std::size_t size = 0;
  const auto result = libdeflate_zlib_decompress(state.get(), from.data(), from.size(), to.data(),
                                                 to.size(), &size);
  return result == LIBDEFLATE_SUCCESS ? std::optional(size) : std::nullopt;
}

std::optional<std::size_t> expand_zstd(std::span<std::byte> to, std::span<const std::byte> from) {
  const std::size_t size = ZSTD_decompress(to.data(), to.size(), from.data(), from.size());
  return ZSTD_isError(size) == 0 ? std::optional(size) : std::nullopt;
}

/// In LZF, a control byte below 32 precedes literals. Any other holds a match's length in its three
/// high bits.
std::optional<std::size_t> expand_lzf(std::span<std::byte> to, std::span<const std::byte> from) {
  std::size_t size = 0;
  for (std::size_t at = 0; at < from.size();) {
    const auto next = [&] { return std::to_integer<std::size_t>(from[at++]); };
    const std::size_t control = next();
    std::size_t length = control < 32 ? control + 1 : (control >> 5) + 2;
    if (control < 32) {
      if (length > from.size() - at || length > to.size() - size) return std::nullopt;
      std::memcpy(&to[size], &from[at], length);
      at += length;
      size += length;
      continue;
    }
    if (from.size() - at < (length == 9 ? 2U : 1U)) return std::nullopt;
    if (length == 9) length += next();
    const std::size_t distance = ((control & 31) << 8 | next()) + 1;
    if (distance > size || length > to.size() - size) return std::nullopt;
    for (; length > 0; --length, ++size) to[size] = to[size - distance];
  }
  return size;
}

/// The number of bytes that libhdf5's N-bit and scale-offset filters read, even if the chunk is
/// shorter.
std::uint64_t bytes_read_by(const Filter& filter, std::span<const std::byte> chunk) {
  const std::vector<unsigned>& given = filter.parameters;
  if (given.size() < 8) return 0;
  const std::uint64_t count = given[2];
  constexpr std::size_t scale_offset_header = 21;
  if (filter.id == H5Z_FILTER_SCALEOFFSET) {
    const bool keeps_all_bits = given[0] == H5Z_SO_INT && given[1] == 8 * given[4];
    return keeps_all_bits ? 0 : scale_offset_header + count * word_in(chunk) / 8;
  }
  const bool packs_numbers = filter.id == H5Z_FILTER_NBIT && given[1] == 0 && given[3] == 1;
  return packs_numbers ? count * given[6] / 8 : 0;
}

}  // namespace

Filters::Filters(hid_t creation, std::size_t chunk_bytes, std::string subject)
    : chunk_bytes_(chunk_bytes), subject_(std::move(subject)) {
  for (int index = 0; index < ok(H5Pget_nfilters(creation)); ++index) {
    std::array<char, 64> name{};
    // No libhdf5 call accepts more than 256 parameters.
    std::vector<unsigned> parameters(256);
    std::size_t count = parameters.size();
    const H5Z_filter_t id =
        ok(H5Pget_filter2(creation, static_cast<unsigned>(index), nullptr, &count,
                          parameters.data(), name.size() - 1, name.data(), nullptr));
    require(count <= parameters.size(), "has a filter with too many parameters");
    parameters.resize(count);
    filters_.push_back({id, name.data(), std::move(parameters)});
  }
}

bool Filters::need_library() const { return !std::ranges::all_of(filters_, is_built_in); }

bool Filters::are_shuffle_and_deflate(std::size_t element_bytes) const {
  return filters_.size() == 2 && filters_[0].id == H5Z_FILTER_SHUFFLE &&
         filters_[0].parameters == std::vector{static_cast<unsigned>(element_bytes)} &&
         filters_[1].id == H5Z_FILTER_DEFLATE;
}

void Filters::require(bool holds, const char* fault) const {
  if (!holds) fail(ErrorKind::wrong_bytes, "{} is damaged: a chunk {}", subject_, fault);
}

const std::byte* Filters::decode(std::span<const std::byte> chunk, std::uint32_t skipped,
                                 ChunkGrid::Buffers& buffers) const {
  for (std::size_t count = filters_.size(); count > 0; --count) {
    if ((skipped >> (count - 1) & 1) != 0) continue;
    ChunkBuffer& spare = buffers[chunk.data() == buffers[0].data() ? 1 : 0];
    if (!is_built_in(filters_[count - 1]))
      return undo_by_library(static_cast<std::uint32_t>((1UL << count) - 1) & ~skipped, chunk,
                             spare);
    chunk = undo(filters_[count - 1], chunk, spare);
  }
  require(chunk.size() == chunk_bytes_, "has another size than the dataset declares");
  return chunk.data();
}

std::span<const std::byte> Filters::undo(const Filter& filter, std::span<const std::byte> chunk,
                                         ChunkBuffer& spare) const {
  if (filter.id == H5Z_FILTER_FLETCHER32) {
    const std::span<const std::byte> summed =
        chunk.first(chunk.size() - std::min(chunk.size(), sizeof(std::uint32_t)));
    require(!summed.empty() && matches_fletcher32(summed, word_in(chunk.subspan(summed.size()))),
            "does not match its Fletcher-32 checksum");
    return summed;
  }
  if (filter.id == H5Z_FILTER_SHUFFLE) {
    require(filter.parameters.size() == 1 && filter.parameters[0] > 0, "is shuffled by no width");
    if (filter.parameters[0] == 1) return chunk;
    const std::span<std::byte> values = spare.ensure_size(chunk.size());
    unshuffle(values.data(), chunk, filter.parameters[0]);
    return values;
  }
  // An earlier filter in the pipeline may have made the data slightly longer than the values.
  const std::span<std::byte> room = spare.ensure_size(chunk_bytes_ + chunk_bytes_ / 8 + kib);
  const auto size = (filter.id == lzf_filter    ? expand_lzf
                     : filter.id == zstd_filter ? expand_zstd
                                                : expand_zlib)(room, chunk);
  require(size.has_value(), "does not inflate to the size that the dataset declares");
  return room.first(*size);
}

const std::byte* Filters::undo_by_library(std::uint32_t remaining, std::span<const std::byte> chunk,
                                          ChunkBuffer& spare) const {
  if (!library_ || remaining != in_library_) {
    std::vector<Filter> used;
    for (std::size_t index = 0; index < filters_.size(); ++index) {
      if ((remaining >> index & 1) == 0) continue;
      const Filter& filter = used.emplace_back(filters_[index]);
      // This is checked only now, since a dataset may name a filter that none of its chunks uses.
      if (H5Zfilter_avail(filter.id) > 0) continue;
      fail(ErrorKind::unavailable,
           "{} needs the filter {} ({}), which libhdf5 lacks; HDF5_PLUGIN_PATH names its plugins",
           subject_, in_quotes(filter.name), filter.id);
    }
    library_.emplace(used, chunk_bytes_);
    in_library_ = remaining;
  }
  const Filter& outermost = filters_[std::bit_width(remaining) - 1];
  require(chunk.size() >= bytes_read_by(outermost, chunk), "is too short");
  library_->decode(chunk, spare.ensure_size(chunk_bytes_).data());
  return spare.data();
}

}  // namespace sluice::detail::hdf5
