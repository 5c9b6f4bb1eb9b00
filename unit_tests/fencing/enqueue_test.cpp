// The orderings that enqueue_read and enqueue_write guarantee, with negative controls, and their
// freedom from deadlock.

#include "fencing/fencing_test.hpp"

// These tests avoid an unnamed namespace, because nvcc rejects kernels there.
namespace sluice::test {

template <class Machine>
class InStream : public FencingTest<Machine> {
 public:
  /// Creates a gate per instance in advance, since creating a gate may synchronize the device.
  InStream() {
    this->close_gate(this->exec_);
    this->call_and_open_gate([this] {
      std::array requests{enqueue_read(this->exec_, this->view_, this->storage_),
                          enqueue_read(this->other_, this->seen_, this->storage_)};
      wait_all(requests);
    });
    this->start_over();
  }

  void expect_seen(char value) {
    EXPECT_TRUE(same_bytes(Machine::look(this->seen_), this->all(value)));
  }
};

template <class Machine>
class EnqueueRead : public InStream<Machine> {};
TYPED_TEST_SUITE(EnqueueRead, Machines, MachineName);

TYPED_TEST(EnqueueRead, FollowsEarlierKernelsAndReturnsAtOnce) {
  this->close_gate(this->exec_);
  TypeParam::copy(this->exec_, this->seen_, this->view_);
  const Request request = enqueue_read(this->exec_, this->view_, this->storage_);
  EXPECT_TRUE(TypeParam::why_no_hazard() || !request.test());
  this->open_gate();
  this->exec_.fence();
  this->expect_seen('o');
  EXPECT_TRUE(same_bytes(TypeParam::look(this->view_), this->all('f')));
}

TYPED_TEST(EnqueueRead, ControlOfEarlierKernels) {
  SLUICE_SKIP_WITHOUT_HAZARD();
  this->close_gate(this->exec_);
  TypeParam::copy(this->exec_, this->seen_, this->view_);
  enqueue_read(this->other_, this->view_, this->storage_).wait();
  this->open_gate();
  this->exec_.fence();
  this->expect_seen('f');
}

TYPED_TEST(EnqueueRead, PrecedesLaterKernels) {
  this->close_gate(this->exec_);
  const Request request = enqueue_read(this->exec_, this->view_, this->storage_);
  TypeParam::copy(this->exec_, this->seen_, this->view_);
  this->open_gate();
  this->exec_.fence();
  this->expect_seen('f');
}

TYPED_TEST(EnqueueRead, ControlOfLaterKernels) {
  SLUICE_SKIP_WITHOUT_HAZARD();
  this->close_gate(this->other_);
  const Request request = enqueue_read(this->other_, this->view_, this->storage_);
  TypeParam::copy(this->exec_, this->seen_, this->view_);
  this->exec_.fence();
  this->expect_seen('o');
  this->open_gate();
}

template <class Machine>
class EnqueueWrite : public InStream<Machine> {};
TYPED_TEST_SUITE(EnqueueWrite, Machines, MachineName);

TYPED_TEST(EnqueueWrite, ComesBetweenTheKernelsAroundIt) {
  this->close_gate(this->exec_);
  TypeParam::fill(this->exec_, this->view_, 'k');
  const Request request = enqueue_write(this->exec_, this->storage_, this->view_);
  TypeParam::fill(this->exec_, this->view_, 'l');
  this->open_gate();
  this->exec_.fence();
  EXPECT_TRUE(same_bytes(this->stored(), this->all('k')));
}

TYPED_TEST(EnqueueWrite, ControlOfEarlierKernels) {
  SLUICE_SKIP_WITHOUT_HAZARD();
  this->close_gate(this->exec_);
  TypeParam::fill(this->exec_, this->view_, 'k');
  enqueue_write(this->other_, this->storage_, this->view_).wait();
  EXPECT_TRUE(same_bytes(this->stored(), this->all('o')));
}

TYPED_TEST(EnqueueWrite, ControlOfLaterKernels) {
  SLUICE_SKIP_WITHOUT_HAZARD();
  this->close_gate(this->other_);
  Request request = enqueue_write(this->other_, this->storage_, this->view_);
  TypeParam::fill(this->exec_, this->view_, 'l');
  this->exec_.fence();
  this->open_gate();
  request.wait();
  EXPECT_TRUE(same_bytes(this->stored(), this->all('l')));
}

/// In each test, the program makes a call that synchronizes the device and blocks all other runtime
/// calls, while a request is still pending in its stream.
template <class Machine>
class EnqueueNoDeadlock : public InStream<Machine> {
 public:
  /// The data fill a gate's buffer several times.
  static constexpr std::size_t large = 101 << 20;

  void with_a_request_ahead(const std::function<void()>& call) {
    const Storage storage(this->scratch_.file(Bytes(large, 'f'), "large"));
    const auto memory = Machine::make_view(large);
    this->close_gate(this->exec_);
    std::vector<Request> requests;
    requests.push_back(enqueue_read(this->exec_, memory, storage));
    requests.push_back(enqueue_read(this->exec_, this->view_, this->storage_));
    this->call_and_open_gate(call);
    this->exec_.fence();
    EXPECT_EQ(wait_all(requests).bytes(), large + this->size);
    EXPECT_TRUE(same_bytes(Machine::look(memory), Bytes(large, 'f')));
  }
};
TYPED_TEST_SUITE(EnqueueNoDeadlock, Machines, MachineName);

TYPED_TEST(EnqueueNoDeadlock, WithTheFirstLaunchOfAKernelBehindIt) {
  this->with_a_request_ahead(
      [this] { TypeParam::copy_by_a_new_kernel(this->exec_, this->seen_, this->view_); });
  this->expect_seen('f');
}

TYPED_TEST(EnqueueNoDeadlock, WithAFreeAndAnUnpinningMeanwhile) {
  std::optional<Buffer> doomed(std::in_place, TypeParam::space, this->size);
  this->with_a_request_ahead([&] {
    TypeParam::free(doomed);
    release_idle_resources();
  });
}

TYPED_TEST(EnqueueNoDeadlock, WithAReadThatFails) {
  SLUICE_SKIP_WITHOUT_HAZARD();
  this->close_gate(this->exec_);
  Request request = enqueue_read(this->exec_, this->view_, this->storage_);
  TypeParam::fill(this->exec_, this->seen_, 'k');
  put_file(this->file_, "short");
  this->open_gate();
  this->exec_.fence();
  this->expect_seen('k');
  EXPECT_TRUE(fails_with(ErrorKind::out_of_range, "holds only 5", [&] { request.wait(); }));
}

}  // namespace sluice::test
