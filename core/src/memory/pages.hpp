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
  /// Allocates zeroed memory, on huge pages if Linux grants them. Huge pages are faster to pin, and
  /// need fewer DMA segments.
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
  /// A shared, writable mapping of whole pages of a device. A forked child may not inherit it.
  [[nodiscard]] static Pages of_device(int fd, Extent range, const std::string& name);

  Pages(Pages&& other) noexcept;
  Pages& operator=(Pages&&) = delete;
  ~Pages();

  /// The bytes that were asked for.
  [[nodiscard]] std::byte* data() const { return data_; }
  [[nodiscard]] std::size_t size() const { return size_; }
  /// The whole pages that contain the requested bytes.
  [[nodiscard]] std::byte* first_page() const { return data_ - address_of(data_) % page_size(); }
  [[nodiscard]] std::size_t page_bytes() const { return pages_around(data_, size_).size; }

  /// Keeps forked children from inheriting the pages. Use this for memory that a device accesses.
  /// Otherwise the parent's first store after a fork would trigger copy-on-write, and the device
  /// would keep using the old page.
  void keep_from_children();

  /// Disables read-ahead, so that a load from an uncached page reads only that page.
  void expect_random_loads() const;
  /// Faults in the pages of anonymous memory, by writing to each page.
  void touch(Extent part) const;
  void touch() const { touch({0, size_}); }

  /// Returns the fraction of `part` that is resident in memory. Linux reports every page as
  /// resident if the user neither owns the file nor may write to it.
  [[nodiscard]] double resident_fraction(Extent part) const;
  /// Faults in `part` ahead of use. Returns false if a load from `part` would raise SIGBUS.
  [[nodiscard]] bool populate(Extent part) const;

 private:
  Pages(void* mapping, std::size_t mapped, std::byte* data, std::size_t size)
      : mapping_(mapping), mapped_(mapped), data_(data), size_(size) {}

  void* mapping_;
  std::size_t mapped_;
  std::byte* data_;
  std::size_t size_;
  /// Set for pages that a forked child does not inherit. The child must not unmap their address
  /// range, where it may have mapped something else.
  std::optional<ProcessMark> owner_;
};

}  // namespace sluice::detail
