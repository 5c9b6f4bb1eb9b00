#include "guest/kmod/node.hpp"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "base/sizes.hpp"

namespace sluice::test {

Memory map_memory(std::size_t size, int flags, int fd, std::uint64_t offset) {
  void* memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, flags | (fd < 0 ? MAP_ANONYMOUS : 0),
                      fd, static_cast<off_t>(offset));
  if (memory == MAP_FAILED) return nullptr;
  return {static_cast<std::byte*>(memory), [size](std::byte* mapped) { munmap(mapped, size); }};
}

pid_t start_child(const std::function<void()>& body) {
  std::fflush(stdout);
  const pid_t child = fork();
  if (child < 0) throw std::runtime_error("cannot fork");
  if (child > 0) return child;
  EXPECT_NO_THROW(body());
  std::fflush(stdout);
  _exit(testing::Test::HasFailure() ? 1 : 0);
}

int status_of(pid_t child) {
  int status = -1;
  waitpid(child, &status, WUNTRACED);
  return status;
}

Node::Node(const std::string& controller)
    : fd_(open(("/dev/" SLUICE_NODE_PREFIX + controller).c_str(), O_RDWR | O_CLOEXEC)),
      open_error_(fd_ ? 0 : errno) {}

int Node::stop() const {
  sluice_header request{SLUICE_UAPI_VERSION, sizeof request};
  return call_as_is(SLUICE_IOC_STOP, &request);
}

int Node::unmap(const sluice_map& mapping) const {
  return call(SLUICE_IOC_UNMAP, sluice_unmap{{}, mapping.handle, 0});
}

std::vector<sluice_segment> Node::segments_of(const sluice_map& mapping) const {
  std::vector<sluice_segment> segments(mapping.segments);
  const std::uint64_t address = detail::address_of(segments.data());
  EXPECT_EQ(
      call(SLUICE_IOC_SEGMENTS, sluice_segments{{}, mapping.handle, mapping.segments, address}), 0);
  return segments;
}

Memory Node::map(std::uint64_t offset, std::size_t size) const {
  return map_memory(size, MAP_SHARED, fd(), offset);
}

sluice_map to_pin(const void* memory, std::uint64_t bytes, std::uint32_t flags) {
  return to_import(-1, detail::address_of(memory), bytes, flags);
}

sluice_map to_import(int dma_buf, std::uint64_t start, std::uint64_t bytes, std::uint32_t flags) {
  return {{SLUICE_UAPI_VERSION, sizeof(sluice_map)}, start, bytes, dma_buf, flags, 0, 0, 0};
}

}  // namespace sluice::test
