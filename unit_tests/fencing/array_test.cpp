// How the kernels of an array's read or save are ordered with other work, with negative controls.
// The array is checksummed and transposed, so both kernels run.

#include "fencing/fencing_test.hpp"

// These tests avoid an unnamed namespace, because nvcc rejects kernels there.
namespace sluice::test {

template <class Machine>
class ArrayOrder : public FencingTest<Machine> {
 public:
  /// Warms up, since loading the kernels and creating a gate may synchronize the device.
  ArrayOrder() {
    Machine::fill(this->exec_, this->view_, 'f');
    save().commit(this->stream());
    stored_.emplace(ArrayFile(name_)["u"]);
    this->close_gate(this->exec_);
    this->call_and_open_gate([this] {
      std::array requests{enqueue_read(this->stream(), array(), *stored_),
                          enqueue_read(other_stream(), array(), *stored_)};
      wait_all(requests);
    });
    this->start_over();
  }

  [[nodiscard]] ArraySpan array() const {
    return {this->view_.data(), Machine::space, {1024, 1024}, {1, 1024}};
  }
  [[nodiscard]] Stream other_stream() const { return detail::stream_of(this->other_); }
  [[nodiscard]] SpanWriter save() const {
    SpanWriter writer(name_);
    writer.add("u", array());
    return writer;
  }

  void expect_seen(char value) {
    this->open_gate();
    Kokkos::fence();
    EXPECT_TRUE(same_bytes(Machine::look(this->seen_), this->all(value)));
  }
  void expect_saved(char value) {
    this->start_over();
    read(array(), ArrayFile(name_)["u"]);
    EXPECT_TRUE(same_bytes(Machine::look(this->view_), this->all(value)));
  }

  const std::string name_ = this->scratch_.path("u.safetensors");
  std::optional<StoredArray> stored_;
};
TYPED_TEST_SUITE(ArrayOrder, Machines, MachineName);

TYPED_TEST(ArrayOrder, AReadFollowsEarlierKernels) {
  this->close_gate(this->exec_);
  TypeParam::copy(this->exec_, this->seen_, this->view_);
  this->call_and_open_gate(
      [&] { read_async(this->stream(), this->array(), *this->stored_).wait(); });
  this->expect_seen('o');
}

TYPED_TEST(ArrayOrder, ControlOfRead) {
  SLUICE_SKIP_WITHOUT_HAZARD();
  this->close_gate(this->exec_);
  TypeParam::copy(this->exec_, this->seen_, this->view_);
  read_async(this->other_stream(), this->array(), *this->stored_).wait();
  this->expect_seen('f');
}

TYPED_TEST(ArrayOrder, AReadsKernelsHaveEndedWhenItReturns) {
  read(this->stream(), this->array(), *this->stored_);
  EXPECT_TRUE(same_bytes(TypeParam::look(this->view_), this->all('f')));
}

TYPED_TEST(ArrayOrder, AnEnqueuedReadReturnsAtOnceAndFollowsEarlierKernels) {
  this->close_gate(this->exec_);
  TypeParam::copy(this->exec_, this->seen_, this->view_);
  const Request request = enqueue_read(this->stream(), this->array(), *this->stored_);
  EXPECT_TRUE(TypeParam::why_no_hazard() || !request.test());
  this->expect_seen('o');
}

TYPED_TEST(ArrayOrder, AnEnqueuedReadPrecedesLaterKernels) {
  this->close_gate(this->exec_);
  const Request request = enqueue_read(this->stream(), this->array(), *this->stored_);
  TypeParam::copy(this->exec_, this->seen_, this->view_);
  this->expect_seen('f');
}

TYPED_TEST(ArrayOrder, ControlOfEnqueuedRead) {
  SLUICE_SKIP_WITHOUT_HAZARD();
  this->close_gate(this->other_);
  const Request request = enqueue_read(this->other_stream(), this->array(), *this->stored_);
  TypeParam::copy(this->exec_, this->seen_, this->view_);
  this->exec_.fence();
  this->expect_seen('o');
}

TYPED_TEST(ArrayOrder, ASaveFollowsEarlierKernels) {
  this->close_gate(this->exec_);
  TypeParam::fill(this->exec_, this->view_, 'k');
  Request request = this->save().commit_async(this->stream());
  this->call_and_open_gate([&] { request.wait(); });
  this->expect_saved('k');
}

TYPED_TEST(ArrayOrder, ControlOfSave) {
  SLUICE_SKIP_WITHOUT_HAZARD();
  this->close_gate(this->exec_);
  TypeParam::fill(this->exec_, this->view_, 'k');
  this->save().commit(this->other_stream());
  this->expect_saved('o');
}

}  // namespace sluice::test
