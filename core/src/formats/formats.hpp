#pragma once

#include <span>

#include "formats/file_layout.hpp"

namespace sluice::detail {

enum class Format { hdf5, npy, safetensors };

/// By the extension, in any letter case.
[[nodiscard]] Format format_to_write(const std::string& name);
using ArrayNames = std::set<std::string>;
void require_storable_type(Format format, const std::string& name, ValueType type);
/// Throws unless the format is HDF5. `wish` follows the array's name in a sentence, and `feature`
/// is what the others lack.
void require_hdf5_for(Format format, const std::string& name, const char* wish,
                      const char* feature);
/// Throws if the format has no place for the array's name beside the `earlier` ones.
void require_writable(Format format, const std::string& name, const ArrayNames& earlier);
/// Throws unless HDF5 can hold it.
void require_hdf5_attribute(const std::string& name, const Attributes::Value& value);
/// Whether netCDF, the dimension scales or Sluice keep an array's attribute for themselves.
[[nodiscard]] bool is_reserved_attribute(const std::string& name, bool is_scale);
/// Throws unless it can name a netCDF dimension or variable in the root group, also in XDMF.
void require_netcdf_name(const std::string& name, const char* of_what);
/// Gives the boxes their places, and returns the frame of the file and of each data file. Only HDF5
/// takes several boxes of an array. Its frames go on to `place_chunks` and `finish_hdf5`.
[[nodiscard]] std::vector<FileFrame> lay_out(Format format, FileLayout& layout,
                                             const Attributes& attributes);

/// By the content. `name` may be a model's folder.
[[nodiscard]] Contents describe(const std::string& name, const OpenOptions& options = {});

// Each format's part of these.

inline constexpr std::string_view npy_magic = "\x93NUMPY";
[[nodiscard]] Contents describe_npy(const std::shared_ptr<const OpenFile>& file);
/// Takes the header from behind the magic, through `read`, in the order of its bytes. Returns where
/// the values lie. `subject` names the array if it holds no numbers, and it is then left out.
[[nodiscard]] Extent describe_npy_values(ArrayDescription& array,
                                         const std::function<std::string(Extent)>& read,
                                         const std::string& subject);
[[nodiscard]] Contents describe_npz(const std::shared_ptr<const OpenFile>& file);
[[nodiscard]] FileFrame lay_out_npy(PlannedArray& array);

[[nodiscard]] Contents describe_safetensors(const std::shared_ptr<const OpenFile>& file);
[[nodiscard]] FileFrame lay_out_safetensors(std::span<PlannedArray> arrays,
                                            const Attributes& attributes);
/// The index or the one file of the model in a folder.
[[nodiscard]] std::string model_in(const std::string& folder);
[[nodiscard]] Contents describe_shards(const OpenFile& index);
/// Throws unless the content says that it is safetensors.
[[nodiscard]] Contents describe_shard(const std::string& name, const OpenOptions& options);

inline constexpr std::string_view hdf5_magic = "\x89HDF\r\n\x1a\n";
/// Where the signature stands, if the file has one.
[[nodiscard]] std::optional<std::uint64_t> find_hdf5_signature(const OpenFile& file);
/// Throws `unavailable` in a build without libhdf5.
void require_hdf5();
[[nodiscard]] Contents describe_hdf5(const std::shared_ptr<const OpenFile>& file);
/// Small, so that a reader of a box or of another layout reads little that it does not want.
inline constexpr std::size_t hdf5_block_bytes = 8 * kib;
[[nodiscard]] std::vector<FileFrame> lay_out_hdf5(FileLayout& layout, const Attributes& attributes);
/// Puts the chunks of each writer together, behind the frame of its file: its plain boxes that are
/// chunks, and then room for its `compressed_bytes`. Returns the offset of each writer's room.
[[nodiscard]] std::vector<std::uint64_t> place_chunks(
    std::span<FileFrame> frames, FileLayout& layout,
    std::span<const std::uint64_t> compressed_bytes);
/// Once all chunks have their places, and the frames' sizes take them in. It calls no libhdf5.
void finish_hdf5(std::span<FileFrame> frames, const FileLayout& layout);
/// For a compressed box that a list has located in the file of `array`.
[[nodiscard]] std::shared_ptr<const ChunkGrid> listed_chunks(const ArrayDescription& array,
                                                             const StoredBox& stored);
/// For filters that Sluice's libhdf5 would not find by itself.
void add_hdf5_plugin_folder(const std::string& folder);
/// The group that holds what is Sluice's own.
inline constexpr std::string_view sluice_group = ".sluice";

}  // namespace sluice::detail
