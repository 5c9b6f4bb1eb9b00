#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "base/process.hpp"
#include "base/sizes.hpp"
#include "base/topology.hpp"

namespace sluice::detail {

inline constexpr std::size_t huge_page_size = 2 * mib;

/// Owns a range of the address space.
class Pages {
 public:
  /// Zeroed memory, on huge pages where the kernel grants them: they pin faster, and reach a drive
  /// as fewer segments.
  [[nodiscard]] static Pages anonymous(std::size_t size, int node = any_node);
  struct FilePart {
    int fd;
    Extent range;
  };
  /// A private, writable mapping of the page of a file at `offset`.
  [[nodiscard]] static Pages copy_of_page(int fd, std::uint64_t offset, const std::string& name);
  /// A shared, read-only mapping of parts of files, back to back. They meet at page boundaries.
  /// `name` is for messages.
  [[nodiscard]] static Pages of_files(std::span<const FilePart> parts, const std::string& name);
  /// A shared, writable mapping of whole pages of a device, which a forked child may lack.
  [[nodiscard]] static Pages of_device(int fd, Extent range, const std::string& name);

  Pages(Pages&& other) noexcept;
  Pages& operator=(Pages&&) = delete;
  ~Pages();

  /// The bytes that were asked for.
  [[nodiscard]] std::byte* data() const { return data_; }
  [[nodiscard]] std::size_t size() const { return size_; }
  /// The whole pages around them.
  [[nodiscard]] std::byte* first_page() const { return data_ - address_of(data_) % page_size(); }
  [[nodiscard]] std::size_t page_bytes() const { return pages_around(data_, size_).size; }

  /// For memory that a device reaches. After a fork, the parent's next store would otherwise move
  /// it to a copy of the page, which the device knows nothing of.
  void keep_from_children();

  /// A load from a page that is not cached then reads only that page.
  void expect_random_loads() const;
  /// Gives anonymous memory its pages.
  void touch(Extent part) const;
  void touch() const { touch({0, size_}); }

  /// The share of a part that is in memory. The kernel claims all of a file that the user neither
  /// owns nor may write.
  [[nodiscard]] double resident_fraction(Extent part) const;
  /// Faults a part in ahead of use. False if the file does not have it, where a load would SIGBUS.
  [[nodiscard]] bool populate(Extent part) const;

 private:
  Pages(void* mapping, std::size_t mapped, std::byte* data, std::size_t size)
      : mapping_(mapping), mapped_(mapped), data_(data), size_(size) {}

  void* mapping_;
  std::size_t mapped_;
  std::byte* data_;
  std::size_t size_;
  /// Set for pages that a child lacks, where something else may have come to lie at their address.
  std::optional<ProcessMark> owner_;
};

}  // namespace sluice::detail
