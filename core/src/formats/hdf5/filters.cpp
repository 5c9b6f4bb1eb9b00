#include "formats/hdf5/filters.hpp"

#include <zlib.h>

#include <array>
#include <cstring>

#include "formats/description.hpp"

namespace sluice::detail::hdf5 {
namespace {

std::uint32_t word_in(std::span<const std::byte> bytes) {
  std::uint32_t word = 0;
  std::memcpy(&word, bytes.data(), std::min(bytes.size(), sizeof word));
  return word;
}

/// Over big-endian pairs of bytes, with HDF5's sums from 1 to 65535.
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

void unshuffle(std::byte* to, std::span<const std::byte> planes, std::size_t width) {
  const std::size_t count = planes.size() / width;
  for (std::size_t plane = 0; count > 0 && plane < width; ++plane) {
    const std::byte* from = &planes[plane * count];
    for (std::size_t value = 0; value < count; ++value) to[value * width + plane] = from[value];
  }
  std::ranges::copy(planes.subspan(count * width), to + count * width);
}

/// libhdf5's two filters that pack bits read this many bytes, however few the chunk has.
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

std::span<std::byte> ChunkBuffer::resize(std::size_t size) {
  if (size > capacity_) {
    capacity_ = 0;
    memory_ = std::make_unique_for_overwrite<std::byte[]>(size);  // NOLINT(*-avoid-c-arrays)
    capacity_ = size;
  }
  size_ = size;
  return bytes();
}

/// libhdf5 runs its filters and plugins only for a dataset. This is one of a single chunk, in
/// memory, with a further filter in front that refuses a chunk of the wrong size.
class Filters::LibraryPipeline {
 public:
  LibraryPipeline(std::span<const Filter> filters, std::size_t chunk_bytes)
      : file_(with_filters(filters, chunk_bytes)) {}

  void decode(std::span<const std::byte> stored, std::byte* values) const {
    // Opened for each call, since libhdf5 remembers the size of the last chunk.
    const auto dataset = [this] { return Id(H5Dopen2(file_, "chunk", H5P_DEFAULT)); };
    const hsize_t start = 0;
    ok(H5Dwrite_chunk(dataset(), H5P_DEFAULT, 0, &start, stored.size(), stored.data()));
    ok(H5Dread(dataset(), H5T_NATIVE_UINT8, H5S_ALL, H5S_ALL, H5P_DEFAULT, values));
  }

 private:
  /// From here on, HDF5 leaves the numbers of filters to private use.
  static constexpr H5Z_filter_t size_check = 0xfe00;

  static void register_size_check() {
    const auto check = [](unsigned, std::size_t, const unsigned* wanted, std::size_t bytes,
                          std::size_t*, void**) { return bytes == *wanted ? bytes : 0; };
    const H5Z_class2_t filter{H5Z_CLASS_T_VERS, size_check, 1, 1, "size", nullptr, nullptr, check};
    ok(H5Zregister(&filter));
  }

  static Id in_memory() {
    Id access(H5Pcreate(H5P_FILE_ACCESS));
    ok(H5Pset_fapl_core(access, 64 * kib, false));
    // The headers of this version have no checksums.
    ok(H5Pset_libver_bounds(access, H5F_LIBVER_EARLIEST, H5F_LIBVER_LATEST));
    return access;
  }

  /// A filter rewrites its parameters when a dataset is made, and some cannot do that twice. So the
  /// dataset is made with placeholders, and the real numbers are then put into the file's image.
  static std::string image_with(std::span<const Filter> filters, std::size_t chunk_bytes) {
    const hsize_t extent = chunk_bytes;
    const auto wanted = static_cast<unsigned>(chunk_bytes);
    const Id creation(H5Pcreate(H5P_DATASET_CREATE));
    ok(H5Pset_chunk(creation, 1, &extent));
    ok(H5Pset_filter(creation, size_check, H5Z_FLAG_MANDATORY, 1, &wanted));
    for (const Filter& filter : filters) {
      ok(H5Pset_filter(creation, size_check + 1, H5Z_FLAG_OPTIONAL, filter.parameters.size(),
                       filter.parameters.data()));
    }
    const Id file(H5Fcreate(file_name, H5F_ACC_TRUNC, H5P_DEFAULT, in_memory()));
    const Id dataset(H5Dcreate2(file, "chunk", H5T_NATIVE_UINT8,
                                Id(H5Screate_simple(1, &extent, nullptr)), H5P_DEFAULT, creation,
                                H5P_DEFAULT));
    ok(H5Fflush(file, H5F_SCOPE_LOCAL));
    std::string image(static_cast<std::size_t>(ok(H5Fget_file_image(file, nullptr, 0))), '\0');
    ok(H5Fget_file_image(file, image.data(), image.size()));
    std::size_t at = 0;
    for (const Filter& filter : filters) {
      // The number, the length of the name, the flags, and the count of parameters.
      const std::array<std::uint16_t, 4> entry{
          size_check + 1, 0, H5Z_FLAG_OPTIONAL,
          static_cast<std::uint16_t>(filter.parameters.size())};
      at = image.find(reinterpret_cast<const char*>(entry.data()), at, sizeof entry);
      if (at == std::string::npos) throw_failure();
      std::memcpy(&image[at], &filter.id, sizeof entry[0]);
      at += sizeof entry + filter.parameters.size() * sizeof(std::uint32_t);
    }
    return image;
  }

  static Id with_filters(std::span<const Filter> filters, std::size_t chunk_bytes) {
    register_size_check();
    std::string image = image_with(filters, chunk_bytes);
    const Id access = in_memory();
    ok(H5Pset_file_image(access, image.data(), image.size()));
    return Id(H5Fopen(file_name, H5F_ACC_RDWR, access));
  }

  /// libhdf5 looks for a file of this name, and none can have it.
  static constexpr const char* file_name = "/dev/null/sluice-chunk";

  Id file_;
};

Filters::Filters(hid_t creation, std::size_t chunk_bytes, std::string subject)
    : chunk_bytes_(chunk_bytes), subject_(std::move(subject)) {
  for (int index = 0; index < ok(H5Pget_nfilters(creation)); ++index) {
    std::array<char, 64> name{};
    // No call of libhdf5 takes more.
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

Filters::~Filters() = default;

void Filters::require(bool holds, const char* fault) const {
  if (!holds) fail(ErrorKind::wrong_bytes, "{} is damaged: a chunk {}", subject_, fault);
}

void Filters::decode(ChunkBuffer& chunk, std::uint32_t skipped) {
  for (std::size_t count = filters_.size(); count > 0; --count) {
    if ((skipped >> (count - 1) & 1) != 0 || undo(filters_[count - 1], chunk)) continue;
    return undo_by_library(static_cast<std::uint32_t>((1UL << count) - 1) & ~skipped, chunk);
  }
  require(chunk.bytes().size() == chunk_bytes_, "has another size than the dataset declares");
}

bool Filters::undo(const Filter& filter, ChunkBuffer& chunk) {
  const std::span<const std::byte> stored = chunk.bytes();
  if (filter.id == H5Z_FILTER_FLETCHER32) {
    constexpr std::size_t sum_bytes = sizeof(std::uint32_t);
    require(
        stored.size() >= sum_bytes && matches_fletcher32(chunk.resize(stored.size() - sum_bytes),
                                                         word_in(stored.last(sum_bytes))),
        "does not match its Fletcher-32 checksum");
    return true;
  }
  if (filter.id == H5Z_FILTER_SHUFFLE) {
    require(filter.parameters.size() == 1 && filter.parameters[0] > 0, "is shuffled by no width");
    unshuffle(spare_.resize(stored.size()).data(), stored, filter.parameters[0]);
  } else if (filter.id == H5Z_FILTER_DEFLATE) {
    // An earlier filter may have made the values a little longer.
    uLongf size = chunk_bytes_ + chunk_bytes_ / 8 + kib;
    const int result = uncompress(reinterpret_cast<Bytef*>(spare_.resize(size).data()), &size,
                                  reinterpret_cast<const Bytef*>(stored.data()), stored.size());
    if (result == Z_MEM_ERROR) throw std::bad_alloc();
    require(result == Z_OK, "does not inflate to the size that the dataset declares");
    spare_.resize(size);
  } else {
    return false;
  }
  std::swap(chunk, spare_);
  return true;
}

void Filters::undo_by_library(std::uint32_t remaining, ChunkBuffer& chunk) {
  if (!library_ || remaining != in_library_) {
    std::vector<Filter> used;
    for (std::size_t index = 0; index < filters_.size(); ++index) {
      if ((remaining >> index & 1) == 0) continue;
      const Filter& filter = used.emplace_back(filters_[index]);
      // Not earlier, since a dataset may name a filter that none of its chunks has used.
      if (H5Zfilter_avail(filter.id) > 0) continue;
      fail(ErrorKind::unavailable,
           "{} needs the filter {} ({}), which libhdf5 lacks; HDF5_PLUGIN_PATH names its plugins",
           subject_, in_quotes(filter.name), filter.id);
    }
    library_.reset();
    library_ = std::make_unique<LibraryPipeline>(used, chunk_bytes_);
    in_library_ = remaining;
  }
  const Filter& outermost = filters_[std::bit_width(remaining) - 1];
  require(chunk.bytes().size() >= bytes_read_by(outermost, chunk.bytes()), "is too short");
  library_->decode(chunk.bytes(), spare_.resize(chunk_bytes_).data());
  std::swap(chunk, spare_);
}

}  // namespace sluice::detail::hdf5
