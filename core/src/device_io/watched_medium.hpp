#pragma once

#include <memory>
#include <optional>

#include "storage/canaries.hpp"
#include "storage/file_mapping.hpp"
#include "storage/volume_medium.hpp"

namespace sluice::detail {

/// The backing store of a KernelReader's software controller. A kernel uses data as soon as it
/// arrives, and a status query per command would cost more than the command. So canaries watch for
/// a truncation while kernels run, and the few bytes that canaries cannot watch are checked as they
/// are read.
class WatchedMedium : public VolumeMedium {
 public:
  /// Reads copy from the mapping `held` while that is safe. If `held` is null, small reads use a
  /// mapping that the medium creates.
  WatchedMedium(const std::shared_ptr<Volume>& volume, std::shared_ptr<const FileMapping> held);

  int read(std::byte* to, std::size_t size, std::uint64_t offset) override;
  int write(const std::byte* from, std::size_t size, std::uint64_t offset) override;

  /// Call this before kernels start, with no command in flight.
  void start_watching();
  /// Disables the mapping if it is unsafe. Call this before each kernel: the program may have
  /// installed a SIGBUS handler at any time, and overlayfs may have copied the file up.
  void disable_mapping_if_unsafe();
  /// Throws if a file is now too short, or has been replaced. Call this after the kernels have
  /// finished.
  void require_full_size();
  /// Throws if a file has been truncated since `start_watching`.
  void require_untruncated() const;

 private:
  void set_canaries();

  std::shared_ptr<const FileMapping> held_;
  std::optional<Canaries> canaries_;
  /// The canaries watch the volume up to this offset.
  std::uint64_t watched_bytes_ = 0;
};

}  // namespace sluice::detail
