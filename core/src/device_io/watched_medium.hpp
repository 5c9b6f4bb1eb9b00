#pragma once

#include <memory>
#include <optional>

#include "storage/canaries.hpp"
#include "storage/held_mapping.hpp"
#include "storage/volume_medium.hpp"

namespace sluice::detail {

/// What the software controller of a KernelReader works on. A kernel uses its bytes at once, and a
/// look at the file for each command would cost more than the command. So canaries watch for a
/// truncation while kernels run, and the few bytes that they cannot watch are checked as they are
/// read.
class WatchedMedium : public VolumeMedium {
 public:
  /// Reads come out of `held` as long as that is safe. If it is null, small ones come out of a
  /// mapping of the medium's own.
  WatchedMedium(const std::shared_ptr<Volume>& volume, std::shared_ptr<const HeldMapping> held);

  int read(std::byte* to, std::size_t size, std::uint64_t offset) override;
  int write(const std::byte* from, std::size_t size, std::uint64_t offset) override;

  /// Before kernels start, with no command in flight.
  void start_watching();
  /// Before each kernel, since the program may have installed a handler of SIGBUS at any time, and
  /// an overlay may have copied the file from under its mapping.
  void heed_the_guard();
  /// After the kernels have ended. Throws if a file is now too short, or has been replaced.
  void require_whole();
  /// Throws if a file has been truncated since the watching began.
  void require_untruncated() const;

 private:
  void set_canaries();

  std::shared_ptr<const HeldMapping> held_;
  std::optional<Canaries> canaries_;
  /// The canaries watch the volume up to here.
  std::uint64_t watched_bytes_ = 0;
};

}  // namespace sluice::detail
