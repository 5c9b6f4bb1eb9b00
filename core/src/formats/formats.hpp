#pragma once

#include <span>

#include "formats/file_layout.hpp"

namespace sluice::detail {

enum class Format { hdf5, npy, safetensors };

/// Chooses the format by the name's extension, ignoring case.
[[nodiscard]] Format format_to_write(const std::string& name);
using ArrayNames = std::set<std::string>;
void require_storable_type(Format format, const std::string& name, ValueType type);
/// Throws unless the format is HDF5. The message is "NAME cannot `action`, since FORMAT has no
/// `feature`".
void require_hdf5_for(Format format, const std::string& name, const char* action,
                      const char* feature);
/// Throws if the format cannot store an array of this name in addition to the `earlier` ones.
void require_writable(Format format, const std::string& name, const ArrayNames& earlier);
/// Throws unless HDF5 can store the attribute.
void require_hdf5_attribute(const std::string& name, const Attributes::Value& value);
/// Whether netCDF, HDF5's dimension scales or Sluice reserve this attribute name on an array.
[[nodiscard]] bool is_reserved_attribute(const std::string& name, bool is_scale);
/// Throws unless `name` is valid for a netCDF dimension or variable in the root group, and in XDMF.
void require_netcdf_name(const std::string& name, const char* of_what);
/// Assigns the boxes their file offsets, and returns the frames of the main file and of each data
/// file. Only HDF5 supports several boxes per array. HDF5 frames must then pass through
/// `place_chunks` and `finish_hdf5`.
[[nodiscard]] std::vector<FileFrame> lay_out(Format format, FileLayout& layout,
                                             const Attributes& attributes);

/// Opens and describes a file, and detects the format from its content. `name` may be a model's
/// folder.
[[nodiscard]] Contents describe(const std::string& name, const OpenOptions& options = {});

// The per-format implementations of `describe` and `lay_out`.

inline constexpr std::string_view npy_magic = "\x93NUMPY";
[[nodiscard]] Contents describe_npy(const std::shared_ptr<const OpenFile>& file);
/// Parses a .npy header after the magic, calling `read` with ascending ranges. Returns the range of
/// the values. If the values are not numbers, the array is left out, with a message that names
/// `subject`.
[[nodiscard]] Extent describe_npy_values(ArrayDescription& array,
                                         const std::function<std::string(Extent)>& read,
                                         const std::string& subject);
[[nodiscard]] Contents describe_npz(const std::shared_ptr<const OpenFile>& file);
[[nodiscard]] FileFrame lay_out_npy(PlannedArray& array);

[[nodiscard]] Contents describe_safetensors(const std::shared_ptr<const OpenFile>& file);
[[nodiscard]] FileFrame lay_out_safetensors(std::span<PlannedArray> arrays,
                                            const Attributes& attributes);
/// The path of the index, or of the single file, of the model in a folder.
[[nodiscard]] std::string model_in(const std::string& folder);
[[nodiscard]] Contents describe_shards(const OpenFile& index);
/// Throws unless the file's content is safetensors.
[[nodiscard]] Contents describe_shard(const std::string& name, const OpenOptions& options);

inline constexpr std::string_view hdf5_magic = "\x89HDF\r\n\x1a\n";
/// The offset of the HDF5 signature, if the file has one.
[[nodiscard]] std::optional<std::uint64_t> find_hdf5_signature(const OpenFile& file);
/// Throws `unavailable` in a build without libhdf5.
void require_hdf5();
[[nodiscard]] Contents describe_hdf5(const std::shared_ptr<const OpenFile>& file);
/// The checksum block size. It is small, so that reading a sub-box or another layout reads few
/// unwanted bytes.
inline constexpr std::size_t hdf5_block_bytes = 8 * kib;
[[nodiscard]] std::vector<FileFrame> lay_out_hdf5(FileLayout& layout, const Attributes& attributes);
/// Places each writer's chunks contiguously after the frame of its file: first its uncompressed
/// boxes that are stored as chunks, and then space for its `compressed_bytes`. Returns the offset
/// of that space for each writer.
[[nodiscard]] std::vector<std::uint64_t> place_chunks(
    std::span<FileFrame> frames, FileLayout& layout,
    std::span<const std::uint64_t> compressed_bytes);
/// Completes the frames. Call it once all chunks have their offsets and the frames' sizes include
/// them. It does not call libhdf5.
void finish_hdf5(std::span<FileFrame> frames, const FileLayout& layout);
/// The chunk grid of a compressed box from a box list, in the file of `array`.
[[nodiscard]] std::shared_ptr<const ChunkGrid> listed_chunks(const ArrayDescription& array,
                                                             const StoredBox& stored);
/// Adds a folder of filter plugins that Sluice's libhdf5 would not search by default.
void add_hdf5_plugin_folder(const std::string& folder);
/// The HDF5 group that holds Sluice's own data.
inline constexpr std::string_view sluice_group = ".sluice";

}  // namespace sluice::detail
