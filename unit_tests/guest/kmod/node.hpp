#pragma once

#include <sluice_uapi.h>
#include <sys/ioctl.h>

#include <cerrno>
#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "base/descriptor.hpp"

namespace sluice::test {

/// The memory is unmapped when the last pointer is destroyed. The pointer is null if mmap failed.
using Memory = std::shared_ptr<std::byte>;

[[nodiscard]] Memory map_memory(std::size_t size, int flags, int fd = -1, std::uint64_t offset = 0);

/// Runs `body` in a forked child, which exits with 0 unless a test's assertion has failed in it.
pid_t start_child(const std::function<void()>& body);
/// Returns the child's status from waitpid.
[[nodiscard]] int status_of(pid_t child);

/// The module's interface, without the library. Calls return 0 or the errno.
class Node {
 public:
  explicit Node(const std::string& controller);

  [[nodiscard]] int open_error() const { return open_error_; }
  [[nodiscard]] int fd() const { return fd_.get(); }

  int call_as_is(unsigned long command, void* request) const {
    return ioctl(fd(), command, request) == 0 ? 0 : errno;
  }
  template <class Request>
  int call(unsigned long command, Request&& request) const {
    request.header = {SLUICE_UAPI_VERSION, sizeof request};
    return call_as_is(command, &request);
  }
  [[nodiscard]] int stop() const;
  [[nodiscard]] int unmap(const sluice_map& mapping) const;
  [[nodiscard]] std::vector<sluice_segment> segments_of(const sluice_map& mapping) const;
  [[nodiscard]] Memory map(std::uint64_t offset, std::size_t size) const;

 private:
  detail::Descriptor fd_;
  int open_error_;
};

[[nodiscard]] sluice_map to_pin(const void* memory, std::uint64_t bytes,
                                std::uint32_t flags = SLUICE_MAP_WRITABLE);
[[nodiscard]] sluice_map to_import(int dma_buf, std::uint64_t start, std::uint64_t bytes,
                                   std::uint32_t flags = SLUICE_MAP_WRITABLE);

}  // namespace sluice::test
