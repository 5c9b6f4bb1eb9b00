// Tests the guarantees of sluice_uapi.h, ioctl by ioctl.

#include <linux/capability.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <array>

#include "base/sizes.hpp"
#include "guest/kmod/exporter.hpp"
#include "guest/kmod/machine.hpp"
#include "guest/kmod/node.hpp"

namespace sluice::test {
namespace {

constexpr std::size_t status_register = 0x1c;
constexpr std::size_t version_register = 0x08;
constexpr std::uint16_t bus_master = 1 << 2;
constexpr std::uint16_t intx_disabled = 1 << 10;

std::uint16_t pci_command() {
  std::ifstream space("/sys/bus/pci/devices/" + controller_a + "/config", std::ios::binary);
  std::array<std::uint16_t, 3> words{};
  space.read(reinterpret_cast<char*>(words.data()), sizeof words);
  return words[2];
}

volatile std::uint32_t& word_at(const Memory& memory, std::size_t offset) {
  return *reinterpret_cast<volatile std::uint32_t*>(memory.get() + offset);
}

void drop_capability(int capability) {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> sets{};
  ASSERT_EQ(syscall(SYS_capget, &header, sets.data()), 0);
  sets.at(CAP_TO_INDEX(capability)).effective &= ~CAP_TO_MASK(capability);
  ASSERT_EQ(syscall(SYS_capset, &header, sets.data()), 0);
}

class Interface : public testing::Test {
 protected:
  void SetUp() override { ASSERT_EQ(node_.open_error(), 0); }

  const Node node_{controller_a};
  const Memory memory_ = map_memory(megabyte, MAP_PRIVATE);
};

TEST(Opening, NeedsTheCapabilityAndTheNode) {
  const pid_t nobody = start_child([] {
    ASSERT_EQ(setuid(65534), 0);
    EXPECT_EQ(Node(controller_a).open_error(), EACCES);
  });
  EXPECT_EQ(status_of(nobody), 0);
  const pid_t limited_root = start_child([] {
    drop_capability(CAP_SYS_RAWIO);
    EXPECT_EQ(Node(controller_a).open_error(), EPERM);
  });
  EXPECT_EQ(status_of(limited_root), 0);
}

TEST(Opening, AllowsDmaToOneOpenerUntilItStopsOrCloses) {
  EXPECT_EQ(pci_command() & (bus_master | intx_disabled), intx_disabled);
  for (const bool stops : {true, false}) {
    const Node node(controller_a);
    ASSERT_EQ(node.open_error(), 0);
    EXPECT_EQ(Node(controller_a).open_error(), EBUSY);
    EXPECT_EQ(status_of(start_child([] { EXPECT_EQ(Node(controller_a).open_error(), EBUSY); })), 0);
    EXPECT_EQ(pci_command() & (bus_master | intx_disabled), bus_master | intx_disabled);
    if (!stops) continue;
    EXPECT_EQ(node.stop(), 0);
    EXPECT_EQ(pci_command() & bus_master, 0);
  }
  EXPECT_EQ(pci_command() & bus_master, 0);
}

TEST(Opening, ClosingReleasesWhatWasNotUnmapped) {
  const Memory memory = map_memory(megabyte, MAP_PRIVATE);
  const int live_unmaps = exporter_count("live_unmaps");
  {
    const Node node(controller_a);
    const auto dma_buf = export_dma_buf({0, megabyte, EXPORTER_PEER, 0});
    ASSERT_EQ(node.call(SLUICE_IOC_PIN, to_pin(memory.get(), megabyte)), 0);
    ASSERT_EQ(node.call(SLUICE_IOC_IMPORT, to_import(dma_buf.get(), 0, megabyte)), 0);
    EXPECT_EQ(pages_pinned(), megabyte / page);
  }
  EXPECT_EQ(pages_pinned(), 0);
  EXPECT_EQ(bytes_charged(), 0);
  EXPECT_EQ(exporter_count("buffers"), 0);
  EXPECT_EQ(exporter_count("live_unmaps"), live_unmaps);
}

TEST_F(Interface, RefusesAWrongVersionSizeOrCommand) {
  for (const unsigned long command :
       std::array<unsigned long, 6>{SLUICE_IOC_INFO, SLUICE_IOC_PIN, SLUICE_IOC_IMPORT,
                                    SLUICE_IOC_SEGMENTS, SLUICE_IOC_UNMAP, SLUICE_IOC_STOP}) {
    SCOPED_TRACE(_IOC_NR(command));
    const auto error_of = [&](unsigned long sent, std::uint32_t version, std::uint32_t size) {
      std::array<sluice_header, 32> request{{{version, size}}};
      return node_.call_as_is(sent, request.data());
    };
    const std::uint32_t size = _IOC_SIZE(command);
    const unsigned long grown = command + (8 << _IOC_SIZESHIFT);
    EXPECT_EQ(error_of(command, 0, size), EPROTO);
    EXPECT_EQ(error_of(grown, SLUICE_UAPI_VERSION + 1, size + 8), EPROTO);
    EXPECT_EQ(error_of(command, SLUICE_UAPI_VERSION, size - 4), EINVAL);
    EXPECT_EQ(error_of(command, SLUICE_UAPI_VERSION, ~0U), EINVAL);
    EXPECT_EQ(error_of(grown, SLUICE_UAPI_VERSION, size + 8), EINVAL);
    EXPECT_EQ(node_.call_as_is(command, nullptr), EFAULT);
  }
  EXPECT_EQ(node_.call(_IOWR(SLUICE_IOC_TYPE, 99, sluice_info), sluice_info{}), ENOTTY);
  EXPECT_EQ(node_.call(_IOWR(SLUICE_IOC_TYPE + 1, 0, sluice_info), sluice_info{}), ENOTTY);
}

TEST_F(Interface, RefusesAWrongRangeOfMemory) {
  std::byte* const start = memory_.get();
  const auto error_of = [&](sluice_map request) { return node_.call(SLUICE_IOC_PIN, request); };
  EXPECT_EQ(error_of(to_pin(start, 0)), EINVAL);
  EXPECT_EQ(error_of(to_pin(start + 1, page)), EINVAL);
  EXPECT_EQ(error_of(to_pin(start, page + 1)), EINVAL);
  EXPECT_EQ(error_of(to_pin(start, 1ULL << 62)), EINVAL);
  EXPECT_EQ(error_of(to_import(-1, -page, 2 * page)), EINVAL);
  EXPECT_EQ(error_of(to_pin(start, page, 2)), EINVAL);
  EXPECT_EQ(error_of(to_pin(nullptr, page)), EFAULT);
  EXPECT_EQ(error_of(to_import(-1, 1ULL << 63, page)), EFAULT);
  EXPECT_EQ(error_of(to_pin(node_.map(SLUICE_MMAP_REGISTERS, page).get(), page)), EFAULT);

  // The next calls fail after half of the pages have been pinned.
  ASSERT_EQ(mprotect(start + megabyte / 2, page, PROT_READ), 0);
  EXPECT_EQ(error_of(to_pin(start, megabyte)), EFAULT);
  sluice_map read_only = to_pin(start, megabyte, 0);
  ASSERT_EQ(node_.call(SLUICE_IOC_PIN, read_only), 0);
  EXPECT_EQ(node_.unmap(read_only), 0);
  ASSERT_EQ(munmap(start + megabyte / 2, page), 0);
  EXPECT_EQ(error_of(to_pin(start, megabyte, 0)), EFAULT);

  // The next call fails when the module writes its result back.
  new (start) sluice_map(to_pin(start + page, page));
  ASSERT_EQ(mprotect(start, page, PROT_READ), 0);
  EXPECT_EQ(node_.call_as_is(SLUICE_IOC_PIN, start), EFAULT);
  EXPECT_EQ(bytes_charged(), 0);
  EXPECT_EQ(pages_pinned(), 0);
}

TEST_F(Interface, RefusesAWrongDescriptorOrRangeOfADmaBuf) {
  const auto error_of = [&](sluice_map request) { return node_.call(SLUICE_IOC_IMPORT, request); };
  for (const int fd : {-1, 1000, STDIN_FILENO, node_.fd()})
    EXPECT_EQ(error_of(to_import(fd, 0, page)), EBADF) << fd;

  const auto dma_buf = export_dma_buf({0, megabyte, EXPORTER_PEER, 0});
  EXPECT_EQ(error_of(to_import(dma_buf.get(), 0, 0)), EINVAL);
  EXPECT_EQ(error_of(to_import(dma_buf.get(), 128, page)), EINVAL);
  EXPECT_EQ(error_of(to_import(dma_buf.get(), page, megabyte)), EINVAL);
  EXPECT_EQ(error_of(to_import(dma_buf.get(), -page, 2 * page)), EINVAL);
  for (const exporter_mode mode :
       {EXPORTER_REFUSES_ATTACH, EXPORTER_REFUSES_PIN, EXPORTER_REFUSES_MAP}) {
    EXPECT_EQ(error_of(to_import(export_dma_buf({0, page, mode, 0}).get(), 0, page)), EOPNOTSUPP);
  }
  const auto read_only = export_dma_buf({0, page, EXPORTER_PEER, 1});
  EXPECT_EQ(error_of(to_import(read_only.get(), 0, page)), EBADF);
  EXPECT_EQ(exporter_count("attachments"), 0);
  EXPECT_EQ(error_of(to_import(read_only.get(), 0, page, 0)), 0);
}

TEST_F(Interface, RefusesAWrongHandleOrCount) {
  sluice_map pinned = to_pin(memory_.get(), page);
  ASSERT_EQ(node_.call(SLUICE_IOC_PIN, pinned), 0);
  const auto error_of = [&](std::uint32_t handle, std::uint32_t count, const void* to) {
    return node_.call(SLUICE_IOC_SEGMENTS,
                      sluice_segments{{}, handle, count, detail::address_of(to)});
  };
  EXPECT_EQ(error_of(pinned.handle + 1, 1, memory_.get()), ENOENT);
  EXPECT_EQ(error_of(pinned.handle, 0, memory_.get()), EINVAL);
  EXPECT_EQ(error_of(pinned.handle, ~0U, memory_.get()), EINVAL);
  EXPECT_EQ(error_of(pinned.handle, 1, nullptr), EFAULT);
  EXPECT_EQ(node_.call(SLUICE_IOC_UNMAP, sluice_unmap{{}, pinned.handle, 1}), EINVAL);
  EXPECT_EQ(node_.unmap(pinned), 0);
  EXPECT_EQ(node_.unmap(pinned), ENOENT);
}

TEST_F(Interface, RefusesAWrongMmap) {
  sluice_info info{};
  ASSERT_EQ(node_.call(SLUICE_IOC_INFO, info), 0);
  const auto error_of = [&](std::uint64_t offset, std::size_t size, int flags = MAP_SHARED) {
    return map_memory(size, flags, node_.fd(), offset) ? 0 : errno;
  };
  EXPECT_EQ(error_of(SLUICE_MMAP_REGISTERS, info.register_bytes), 0);
  EXPECT_EQ(error_of(SLUICE_MMAP_REGISTERS, info.register_bytes + page), EINVAL);
  EXPECT_EQ(error_of(info.register_bytes, page), EINVAL);
  EXPECT_EQ(error_of(SLUICE_MMAP_REGISTERS, page, MAP_PRIVATE), EINVAL);
  EXPECT_EQ(error_of(SLUICE_MMAP_RINGS, SLUICE_MAX_RING_BYTES + page), EINVAL);
  EXPECT_EQ(error_of(SLUICE_MMAP_RINGS + page, page), EINVAL);
}

TEST_F(Interface, RingsAreZeroedAndHaveConsecutiveBusAddresses) {
  for (const std::size_t size : {page, 5 * page, std::size_t{SLUICE_MAX_RING_BYTES}, 5 * page}) {
    const Memory rings = node_.map(SLUICE_MMAP_RINGS, size);
    ASSERT_TRUE(rings);
    EXPECT_TRUE(same_bytes(bytes_at(rings.get(), size), Bytes(size, '\0')));
    std::fill_n(rings.get(), size, std::byte{1});
    sluice_map pinned = to_pin(rings.get(), size);
    ASSERT_EQ(node_.call(SLUICE_IOC_PIN, pinned), 0);
    ASSERT_EQ(pinned.segments, 1);
    EXPECT_EQ(node_.segments_of(pinned)[0].bytes, size);
    EXPECT_EQ(pinned.device_bytes, 0);
    EXPECT_EQ(node_.unmap(pinned), 0);
  }
}

TEST_F(Interface, CountsTheBytesThatAreADevices) {
  // The range is as long as four exporter pages, and starts one system page into the first.
  constexpr std::uint64_t size = 4 * EXPORTER_PAGE;
  for (const auto& [mode, device_bytes] :
       {std::pair{EXPORTER_PEER, size}, {EXPORTER_SYSTEM, 0}, {EXPORTER_MIXED, size / 2}}) {
    sluice_map imported = to_import(-1, page, size);
    const auto dma_buf = export_dma_buf({0, megabyte, mode, 0});
    imported.dma_buf = dma_buf.get();
    ASSERT_EQ(node_.call(SLUICE_IOC_IMPORT, imported), 0);
    EXPECT_EQ(imported.device_bytes, device_bytes) << mode;
    std::uint64_t covered = 0;
    for (const sluice_segment& segment : node_.segments_of(imported)) covered += segment.bytes;
    EXPECT_EQ(covered, size);
  }
}

TEST_F(Interface, ChargesPinsToTheMemlockLimit) {
  const rlimit limit{megabyte, megabyte};
  ASSERT_EQ(setrlimit(RLIMIT_MEMLOCK, &limit), 0);
  sluice_map all = to_pin(memory_.get(), megabyte);
  sluice_map one_more = to_pin(memory_.get(), page);
  ASSERT_EQ(node_.call(SLUICE_IOC_PIN, all), 0);
  ASSERT_EQ(node_.call(SLUICE_IOC_PIN, one_more), 0) << "CAP_IPC_LOCK lifts the limit";
  EXPECT_EQ(bytes_charged(), megabyte + page);
  EXPECT_EQ(node_.unmap(one_more), 0);

  drop_capability(CAP_IPC_LOCK);
  EXPECT_EQ(node_.call(SLUICE_IOC_PIN, one_more), ENOMEM);
  EXPECT_EQ(bytes_charged(), megabyte);
  EXPECT_EQ(node_.unmap(all), 0);
  EXPECT_EQ(bytes_charged(), 0);
  EXPECT_EQ(node_.call(SLUICE_IOC_PIN, all), 0);
}

TEST_F(Interface, KeepsADmaBufThatWasFreedEarly) {
  auto dma_buf = export_dma_buf({0, megabyte, EXPORTER_PEER, 0});
  sluice_map imported = to_import(dma_buf.get(), 0, megabyte);
  ASSERT_EQ(node_.call(SLUICE_IOC_IMPORT, imported), 0);
  dma_buf = {};
  EXPECT_EQ(exporter_count("buffers"), 1);
  EXPECT_GE(exporter_count("pins"), 1);
  const int live_unmaps = exporter_count("live_unmaps");
  EXPECT_EQ(node_.unmap(imported), 0);
  EXPECT_EQ(exporter_count("buffers"), 0);
  EXPECT_EQ(exporter_count("live_unmaps"), live_unmaps + 1) << "unmapping stops nothing";
}

TEST_F(Interface, GivesAForkedChildNothing) {
  const Memory registers = node_.map(SLUICE_MMAP_REGISTERS, page);
  const Memory rings = node_.map(SLUICE_MMAP_RINGS, page);
  sluice_map pinned = to_pin(rings.get(), page);
  ASSERT_EQ(node_.call(SLUICE_IOC_PIN, pinned), 0);
  const pid_t child = start_child([&] {
    for (const Memory& memory : {registers, rings}) {
      unsigned char resident = 0;
      EXPECT_EQ(mincore(memory.get(), page, &resident) == 0 ? 0 : errno, ENOMEM);
    }
    EXPECT_EQ(node_.map(SLUICE_MMAP_REGISTERS, page) ? 0 : errno, EPERM);
    EXPECT_EQ(node_.call(SLUICE_IOC_PIN, to_pin(memory_.get(), page)), EPERM);
    EXPECT_EQ(node_.unmap(pinned), EPERM);
    EXPECT_EQ(node_.stop(), EPERM);
    EXPECT_EQ(bytes_charged(), 0);
  });
  EXPECT_EQ(status_of(child), 0);
  EXPECT_NE(pci_command() & bus_master, 0);
  EXPECT_EQ(node_.unmap(pinned), 0);
}

TEST_F(Interface, ShowsAnUnboundControllerAsVanished) {
  const Memory registers = node_.map(SLUICE_MMAP_REGISTERS, 2 * page);
  ASSERT_EQ(word_at(registers, version_register) >> 16, 1);
  ASSERT_TRUE(tell_driver("unbind", controller_a));
  ASSERT_TRUE(tell_driver("bind", controller_a));
  const Node successor(controller_a);
  EXPECT_EQ(successor.open_error(), 0);

  word_at(registers, page + status_register) = 0;
  EXPECT_EQ(word_at(registers, status_register), ~0U);
  EXPECT_EQ(word_at(registers, version_register), ~0U);
  EXPECT_EQ(node_.call(SLUICE_IOC_INFO, sluice_info{}), ENODEV);
  EXPECT_EQ(node_.call(SLUICE_IOC_PIN, to_pin(memory_.get(), page)), ENODEV);
  EXPECT_EQ(node_.map(SLUICE_MMAP_RINGS, page) ? 0 : errno, ENODEV);
  EXPECT_EQ(node_.stop(), ENODEV);
  EXPECT_NE(pci_command() & bus_master, 0) << "the successor's";
}

}  // namespace
}  // namespace sluice::test
