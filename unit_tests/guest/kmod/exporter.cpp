#include "guest/kmod/exporter.hpp"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include <fstream>

#include "base/fail.hpp"

namespace sluice::test {
namespace {

int node() {
  static const detail::Descriptor opened(open("/dev/" EXPORTER_NODE, O_RDWR | O_CLOEXEC));
  return opened.get();
}

}  // namespace

detail::Descriptor export_dma_buf(exporter_request request) {
  const int fd = ioctl(node(), EXPORTER_IOC_EXPORT, &request);
  if (fd < 0) detail::fail_system(ErrorKind::runtime, errno, "the test exporter cannot export");
  return detail::Descriptor(fd);
}

std::byte* exporter_memory(exporter_mode mode) {
  static void* const all_modes =
      mmap(nullptr, EXPORTER_MODES * EXPORTER_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, node(), 0);
  if (all_modes == MAP_FAILED) detail::fail(ErrorKind::runtime, "the test exporter is not loaded");
  return static_cast<std::byte*>(all_modes) + mode * EXPORTER_BYTES;
}

int exporter_count(const std::string& name) {
  std::ifstream parameter("/sys/module/test_exporter/parameters/" + name);
  int count = 0;
  if (!(parameter >> count)) detail::fail(ErrorKind::runtime, "the test exporter has no {}", name);
  return count;
}

}  // namespace sluice::test
