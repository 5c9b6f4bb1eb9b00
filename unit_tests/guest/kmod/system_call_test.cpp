#include <linux/prctl.h>
#include <sys/prctl.h>
#include <ucontext.h>

#include <csignal>

#include <sluice/core.hpp>

#include "guest/kmod/machine.hpp"
#include "guest/kmod/peer_gpu.hpp"

namespace sluice::test {
namespace {

volatile char dispatch = SYSCALL_DISPATCH_FILTER_ALLOW;
volatile std::sig_atomic_t first_call = -1;

void note_and_retry(int /*signal*/, siginfo_t* call, void* context) {
  constexpr int syscall_instruction_bytes = 2;
  dispatch = SYSCALL_DISPATCH_FILTER_ALLOW;
  first_call = call->si_syscall;
  static_cast<ucontext_t*>(context)->uc_mcontext.gregs[REG_RIP] -= syscall_instruction_bytes;
}

/// The number of the first system call that this thread makes in `action`, or -1.
template <class Action>
int first_system_call_of(Action action) {
  first_call = -1;
  dispatch = SYSCALL_DISPATCH_FILTER_BLOCK;
  action();
  dispatch = SYSCALL_DISPATCH_FILTER_ALLOW;
  return first_call;
}

class SystemCalls : public testing::TestWithParam<Space> {
 protected:
  void SetUp() override {
    struct sigaction handler {};
    handler.sa_sigaction = note_and_retry;
    handler.sa_flags = SA_SIGINFO;
    ASSERT_EQ(sigaction(SIGSYS, &handler, nullptr), 0);
    ASSERT_EQ(prctl(PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_ON, 0, 0, &dispatch), 0);
  }
};

TEST_P(SystemCalls, NoneInARequestWithAHeldRegistration) {
  using Clock = std::chrono::steady_clock;
  ASSERT_EQ(first_system_call_of([] { (void)Clock::now(); }), -1) << "the guest has no vDSO clock";
  const Storage drive("nvme:" + controller_a + "/3", Mode::update);
  // The buffer takes four commands on this controller.
  const Buffer memory(GetParam(), 16 * page);
  const auto request = [&](Direction direction, Span span) {
    const Options direct{.path = Path::direct};
    direction == Direction::read ? read(span, drive, 0, direct) : write(drive, span, 0, direct);
  };
  request(Direction::read, memory);
  request(Direction::write, memory);
  EXPECT_NE(first_system_call_of([&] { request(Direction::read, memory); }), -1);

  const Registration held(drive, memory);
  for (const Direction direction : {Direction::read, Direction::write}) {
    for (const std::size_t size : {page, memory.size()}) {
      // A request that waits for 10 ms may sleep, and an emulated drive is sometimes that slow.
      int prompt = 0;
      for (int tries = 0; prompt < 50 && tries < 1000; ++tries) {
        const auto start = Clock::now();
        const int call = first_system_call_of([&] { request(direction, memory.span(0, size)); });
        if (Clock::now() - start >= std::chrono::milliseconds(10)) continue;
        ASSERT_EQ(call, -1) << size << " bytes, request " << tries;
        ++prompt;
      }
      EXPECT_EQ(prompt, 50);
    }
  }
  EXPECT_TRUE(same_bytes(bytes_at(PeerGpu::get().window_on(memory.data()), memory.size()),
                         expected("a3", 0, memory.size())));
}

INSTANTIATE_TEST_SUITE_P(Into, SystemCalls, testing::Values(Space::host, Space::cuda),
                         [](const auto& space) { return std::string(to_string(space.param)); });

}  // namespace
}  // namespace sluice::test
