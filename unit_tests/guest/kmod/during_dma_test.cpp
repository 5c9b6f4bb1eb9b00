// Faults that occur while the slow controller has commands in flight.

#include <sys/mman.h>
#include <sys/wait.h>

#include <csignal>
#include <future>
#include <optional>

#include <sluice/core.hpp>

#include "guest/kmod/machine.hpp"
#include "guest/kmod/node.hpp"
#include "guest/kmod/peer_gpu.hpp"

namespace sluice::test {
namespace {

/// Each page takes one command, and the controller serves 50 commands per second.
constexpr unsigned depth = 120;
constexpr Options page_by_page{.path = Path::direct, .threads = 1, .depth = depth, .piece = page};
constexpr char poison = 'p';

/// Memory that a test can watch, even after a forked child that was reading into it has died.
class Watched {
 public:
  Watched(std::byte* memory, std::size_t pages) : memory_(memory), pages_(pages) { fill(); }

  void fill() const { std::fill_n(memory_, pages_ * page, std::byte{poison}); }

  [[nodiscard]] std::size_t pages_arrived() const {
    std::size_t count = 0;
    for (std::size_t i = 0; i < pages_; ++i)
      count += bytes_at(memory_ + i * page, 16) != Bytes(16, poison) ? 1 : 0;
    return count;
  }

  /// Waits for one more page, then returns whether fewer than `commands` pages have arrived.
  [[nodiscard]] bool is_being_written(std::size_t commands) const {
    const std::size_t before = pages_arrived();
    return eventually([&] { return pages_arrived() > before; }) && pages_arrived() < commands;
  }

  /// Overwrites the memory as a new owner would, and checks that no page arrives in the time of ten
  /// commands.
  [[nodiscard]] bool is_left_alone() const {
    fill();
    std::this_thread::sleep_for(std::chrono::milliseconds(200));
    return pages_arrived() == 0;
  }

 private:
  std::byte* memory_;
  std::size_t pages_;
};

class DuringDma : public testing::TestWithParam<Space> {
 protected:
  /// More pages than can be in flight, so that the request cannot complete while it is being
  /// stopped.
  static constexpr std::size_t pages = 2 * depth;
  static constexpr std::size_t size = pages * page;

  [[nodiscard]] bool on_host() const { return GetParam() == Space::host; }

  void read_slowly(const Storage& drive) const {
    // This buffer lets the exporter see whether the controller still runs when mappings are
    // released.
    const Buffer sentinel(Space::cuda, page);
    const Registration held_sentinel(drive, sentinel);
    const Registration held(drive, span_);
    read(span_, drive, 0, page_by_page);
  }

  /// Freezes the reader first, to show that the pages that still arrive were in flight.
  void kill_during_dma(pid_t reader) {
    EXPECT_TRUE(watched_.is_being_written(depth));
    kill(reader, SIGSTOP);
    EXPECT_TRUE(WIFSTOPPED(status_of(reader)));
    EXPECT_TRUE(watched_.is_being_written(depth));
    EXPECT_GT(pages_pinned(), on_host() ? pages : 0);
    live_unmaps_ = exporter_count("live_unmaps");
    kill(reader, SIGKILL);
    EXPECT_EQ(status_of(reader), SIGKILL);
  }

  void expect_stopped_and_then_released() const {
    EXPECT_TRUE(watched_.is_left_alone());
    EXPECT_EQ(exporter_count("live_unmaps"), live_unmaps_);
    EXPECT_EQ(exporter_count("attachments"), 0);
    EXPECT_EQ(pages_pinned(), 0);
  }

  void expect_usable() const {
    read({span_.data(), 2 * page, GetParam()}, Storage("nvme:" + slow_controller), 0, page_by_page);
    EXPECT_TRUE(same_bytes(bytes_at(window_, 2 * page), expected("d1", 0, 2 * page)));
  }

  const Memory shared_ = map_memory(size, MAP_SHARED);
  /// Avoids `Buffer`, since a child may not use a GPU that Sluice has used before the fork.
  const Memory device_{
      static_cast<std::byte*>(PeerGpu::get().allocate(detail::MemoryKind::device, size)),
      [](std::byte* memory) { PeerGpu::get().release(detail::MemoryKind::device, memory); }};
  const Span span_{on_host() ? shared_.get() : device_.get(), size, GetParam()};
  std::byte* const window_ = PeerGpu::get().window_on(span_.data());
  const Watched watched_{window_, pages};
  int live_unmaps_ = 0;
};

TEST_P(DuringDma, Sigkill) {
  kill_during_dma(start_child([&] { read_slowly(Storage("nvme:" + slow_controller)); }));
  expect_stopped_and_then_released();
  expect_usable();
}

TEST_P(DuringDma, SigkillWhileAChildHoldsTheDescriptor) {
  const Memory mailbox = map_memory(page, MAP_SHARED);
  auto& holder = *reinterpret_cast<volatile pid_t*>(mailbox.get());
  kill_during_dma(start_child([&] {
    const Storage drive("nvme:" + slow_controller);
    holder = start_child([] { std::this_thread::sleep_for(std::chrono::seconds(50)); });
    read_slowly(drive);
  }));
  ASSERT_GT(holder, 0);
  EXPECT_TRUE(contents_of("/sys/module/sluice/refcnt").starts_with("1\n"))
      << "the file is still open";
  expect_stopped_and_then_released();
  expect_usable();
  EXPECT_EQ(kill(holder, SIGKILL), 0);
}

TEST_P(DuringDma, Unbind) {
  {
    const Storage drive("nvme:" + slow_controller);
    const Registration held(drive, span_);
    auto reading = std::async(std::launch::async, [&] { read(span_, drive, 0, page_by_page); });
    EXPECT_TRUE(watched_.is_being_written(depth));
    live_unmaps_ = exporter_count("live_unmaps");
    ASSERT_TRUE(tell_driver("unbind", slow_controller));
    expect_stopped_and_then_released();
    EXPECT_EQ(bytes_charged(), 0);
    EXPECT_TRUE(fails_with(ErrorKind::controller, "all ones", [&] { reading.get(); }));
  }
  ASSERT_TRUE(tell_driver("bind", slow_controller));
  expect_usable();
}

INSTANTIATE_TEST_SUITE_P(Into, DuringDma, testing::Values(Space::host, Space::cuda),
                         [](const auto& space) { return std::string(to_string(space.param)); });

class PrivateMemoryDuringDma : public testing::Test {
 protected:
  static constexpr std::size_t pages = 100;
  static constexpr std::size_t size = pages * page;

  const Storage drive_{"nvme:" + slow_controller};
  const Memory memory_ = map_memory(size, MAP_PRIVATE);
  const Watched watched_{memory_.get(), pages};
  std::future<Receipt> reading_ = std::async(std::launch::async, [this] {
    return read({memory_.get(), size, Space::host}, drive_, 0, page_by_page);
  });
};

TEST_F(PrivateMemoryDuringDma, FreedEarlyStaysPinnedAndIsNotReused) {
  ASSERT_TRUE(watched_.is_being_written(pages / 2));
  const std::size_t charged = bytes_charged();
  // Linux reuses the most recently freed pages first, so this mapping would get the same pages.
  ASSERT_EQ(mmap(memory_.get(), size, PROT_READ | PROT_WRITE,
                 MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0),
            memory_.get());
  watched_.fill();
  EXPECT_EQ(reading_.wait_for(std::chrono::seconds(0)), std::future_status::timeout);
  EXPECT_EQ(reading_.get().bytes(Route::dma), size);
  EXPECT_EQ(watched_.pages_arrived(), 0);
  EXPECT_EQ(bytes_charged(), charged - size);
}

TEST_F(PrivateMemoryDuringDma, StaysTheParentsAcrossAFork) {
  ASSERT_TRUE(watched_.is_being_written(pages / 2));
  const pid_t child = start_child([&] {
    const std::size_t at_the_fork = watched_.pages_arrived();
    EXPECT_LT(at_the_fork, pages);
    raise(SIGSTOP);
    EXPECT_EQ(watched_.pages_arrived(), at_the_fork);
  });
  // If the page were shared with the child, copy-on-write would detach the parent from the DMA.
  memory_.get()[size - 1] = std::byte{poison};
  EXPECT_LT(watched_.pages_arrived(), pages);
  EXPECT_TRUE(WIFSTOPPED(status_of(child)));
  reading_.get();
  EXPECT_TRUE(same_bytes(bytes_at(memory_.get(), size), expected("d1", 0, size)));
  kill(child, SIGCONT);
  EXPECT_EQ(status_of(child), 0);
}

}  // namespace
}  // namespace sluice::test
