#pragma once

#include <span>

#include "formats/description.hpp"

namespace sluice::detail {

enum class Format { hdf5, npy, safetensors };

/// By the extension, in any letter case.
[[nodiscard]] Format format_to_write(const std::string& name);
/// The arrays that a file is to have, each with its number.
using ArrayNumbers = std::map<std::string, std::size_t>;
void require_storable_type(Format format, const std::string& name, ValueType type);
void require_compressible(Format format, const std::string& name);
/// Throws if the format has no place for the array's name beside the `earlier` ones.
void require_writable(Format format, const ArrayHeading& array, const ArrayNumbers& earlier);
/// Throws unless HDF5 can hold it.
void require_hdf5_attribute(const std::string& name, const Attributes::Value& value);
/// Gives every box its place in the file. Only HDF5 takes the boxes of several ranks.
[[nodiscard]] FileFrame lay_out(Format format, std::span<PlannedArray> arrays,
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
/// A file with all of its datasets, and no attributes yet.
struct KeptLayout {
  std::vector<PlannedArray> arrays;
  /// Empty before the first layout.
  FileFrame frame;
  /// The ranges that are left for values and checksums.
  std::vector<Extent> holes;
};
/// With `kept`, libhdf5 lays the datasets out only if they are others than the last time. If any
/// box has chunks, the frame is unfinished: they go behind it.
[[nodiscard]] FileFrame lay_out_hdf5(std::span<PlannedArray> arrays, const Attributes& attributes,
                                     KeptLayout* kept = nullptr);
/// Once the chunks have their places, and the frame's size takes them in. It calls no libhdf5.
void finish_hdf5(FileFrame& frame, std::span<const PlannedArray> arrays);
/// For filters that Sluice's libhdf5 would not find by itself.
void add_hdf5_plugin_folder(const std::string& folder);
/// The group that holds what is Sluice's own.
inline constexpr std::string_view sluice_group = ".sluice";

}  // namespace sluice::detail
