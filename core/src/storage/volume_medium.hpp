#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <utility>

#include "base/fail.hpp"
#include "nvme/software/software_controller.hpp"
#include "storage/cached_bytes.hpp"

namespace sluice::detail {

/// Presents the first `size` bytes of a volume as the backing store of a software controller's
/// namespace.
class VolumeMedium : public nvme::Medium {
 public:
  VolumeMedium(std::shared_ptr<Volume> volume, std::uint64_t size)
      : volume_(std::move(volume)), size_(size) {}

  [[nodiscard]] std::uint64_t size() const override { return size_; }

  int read(std::byte* to, std::size_t size, std::uint64_t offset) override {
    return errno_of([&] {
      move_bypassing_emulation(*volume_, {Direction::read, to, size, offset});
    });
  }

  int write(const std::byte* from, std::size_t size, std::uint64_t offset) override {
    return errno_of([&] {
      move_bypassing_emulation(*volume_,
                               {Direction::write, const_cast<std::byte*>(from), size, offset});
    });
  }

  int flush() override {
    const int code = errno_of([&] { volume_->sync(); });
    // `Storage::sync` syncs the file before it sends a flush, so only the flush at shutdown can
    // fail here. Nobody checks the status of that flush, and Linux will not report the loss again.
    if (code != 0) print_warning(take_failure());
    return code;
  }

  /// Returns the message of the first failure since the last call, or an empty string. An NVMe
  /// status cannot carry the message.
  [[nodiscard]] std::string take_failure() {
    const std::lock_guard lock(mutex_);
    return std::exchange(failure_, {});
  }

 protected:
  [[nodiscard]] Volume& volume() const { return *volume_; }

  template <class Action>
  int errno_of(const Action& action) {
    try {
      action();
      return 0;
    } catch (const Error& error) {
      const std::lock_guard lock(mutex_);
      if (failure_.empty()) failure_ = error.what();
      return error.system_error() != 0 ? error.system_error() : EIO;
    }
  }

 private:
  std::shared_ptr<Volume> volume_;
  std::uint64_t size_;
  std::mutex mutex_;
  std::string failure_;
};

}  // namespace sluice::detail
