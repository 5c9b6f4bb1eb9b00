#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "formats/hdf5/driver.hpp"
#include "formats/hdf5/raw_metadata.hpp"

namespace sluice::detail::hdf5 {

/// A group, a dataset or a named type, however many names it has.
struct Object {
  std::uint64_t address;
  H5O_type_t type;
  /// For a virtual dataset, the heap ID of its mappings.
  std::string mappings{};
};

/// `access` is a link access property list.
[[nodiscard]] Object examine(hid_t group, const std::string& name, hid_t access);

/// A link that does not resolve to an object in its own file.
struct UnresolvedLink {
  std::string path;
  /// Empty for a soft link.
  std::string file;
  std::string target;
};

/// An `OpenFile`, opened in libhdf5 too. No such object outlives a call into Sluice, since the
/// program may close the library.
class FileHandle {
 public:
  explicit FileHandle(const OpenFile& opened);

  [[nodiscard]] hid_t root() const { return id_; }
  /// Returns nullopt if the name does not resolve. External links are not followed.
  [[nodiscard]] std::optional<Object> find(const std::string& name) const;
  /// Like `find`, for a name whose parent groups exist. Throws for damage that `find` would mistake
  /// for a dangling link.
  [[nodiscard]] std::optional<Object> find_strictly(const std::string& name) const;
  [[nodiscard]] Id open(const Object& object) const;

  struct Links {
    std::vector<std::pair<std::string, Object>> to_datasets;
    std::vector<UnresolvedLink> open;
  };
  /// Lists all links. A group is entered once, even if several links lead to it.
  [[nodiscard]] Links walk() const;

  const OpenFile& file;
  const Superblock superblock{file};
  mutable GlobalHeap heap{file, superblock};
  mutable Driver driver{file};

 private:
  struct Link {
    std::string name;
    H5L_type_t kind;
    /// The target's address, for a hard link.
    std::uint64_t address;
    std::size_t value_bytes;
    std::optional<Object> target{};
    /// Set if there is no `target`. Its `path` is filled in later.
    UnresolvedLink open{};
  };
  [[nodiscard]] Object checked(hid_t group, const std::string& name) const;
  [[nodiscard]] std::optional<Object> follow(hid_t group, const std::string& name) const;
  [[nodiscard]] std::vector<Link> links_in(const Object& group) const;

  Id id_;
  Id in_this_file_{H5Pcreate(H5P_LINK_ACCESS)};
};

/// Throws if libhdf5 has the file open for writing, in this process or another. The newest values
/// may then still be in the writer's memory.
void require_no_writer(const OpenFile& file, const Superblock& superblock);

/// Translates a libhdf5 failure that occurred while reading `subject`, which is `file` or a part of
/// it.
[[nodiscard]] Error error_for(const Failure& failure, const OpenFile& file,
                              const std::string& subject);

/// Runs `use` inside a `Scope`, and translates a `Failure` with `error_for`.
template <class Use>
auto while_reading(const OpenFile& file, const std::string& subject, const Use& use) {
  const Scope scope;
  try {
    return use();
  } catch (const Failure& failure) {
    throw error_for(failure, file, subject);
  }
}

}  // namespace sluice::detail::hdf5
