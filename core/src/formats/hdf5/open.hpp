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
  /// Their heap ID, for a virtual dataset.
  std::string mappings{};
};

/// `access` is a list of properties for following links.
[[nodiscard]] Object examine(hid_t group, const std::string& name, hid_t access);

/// A link that leads to no object of its own file.
struct OpenLink {
  std::string path;
  /// Empty for a soft link.
  std::string file;
  std::string target;
};

/// The same file, open in libhdf5. None lasts beyond a call of Sluice's, since the program may
/// close the library.
class Reopened {
 public:
  explicit Reopened(const OpenFile& opened);

  [[nodiscard]] hid_t root() const { return id_; }
  /// Nothing if the name leads nowhere. It follows no link to another file.
  [[nodiscard]] std::optional<Object> find(const std::string& name) const;
  /// The same for a name whose groups exist. It throws where `find` would take damage for a link
  /// that leads nowhere.
  [[nodiscard]] std::optional<Object> find_strictly(const std::string& name) const;
  [[nodiscard]] Id open(const Object& object) const;

  struct Links {
    std::vector<std::pair<std::string, Object>> to_datasets;
    std::vector<OpenLink> open;
  };
  /// A group is entered once, however many links lead to it.
  [[nodiscard]] Links walk() const;

  const OpenFile& file;
  const Superblock superblock{file};
  mutable GlobalHeap heap{file, superblock};
  mutable Driver driver{file};

 private:
  struct Link {
    std::string name;
    H5L_type_t kind;
    /// Of a hard link.
    std::uint64_t address;
    std::size_t value_bytes;
    std::optional<Object> target{};
    /// For one with no target. It has no path yet.
    OpenLink open{};
  };
  [[nodiscard]] Object checked(hid_t group, const std::string& name) const;
  [[nodiscard]] std::optional<Object> follow(hid_t group, const std::string& name) const;
  [[nodiscard]] std::vector<Link> links_in(const Object& group) const;

  Id id_;
  Id in_this_file_{H5Pcreate(H5P_LINK_ACCESS)};
};

/// Throws if libhdf5 has the file open for writing, in this process or in another. Its newest
/// values may then be in the writer's memory.
void require_no_writer(const OpenFile& file, const Superblock& superblock);

/// What a failure of libhdf5 means while it reads `subject`, which is or lies in `file`.
[[nodiscard]] Error error_for(const Failure& failure, const OpenFile& file,
                              const std::string& subject);

/// Runs `use` inside a `Scope`, and turns a failure of libhdf5 into such an `Error`.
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
