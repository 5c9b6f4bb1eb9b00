// The orderings that a CachedArray guarantees.

#include "fencing/fencing_test.hpp"

namespace sluice::test {

template <class Machine>
class CachedArrayOrder : public FencingTest<Machine> {
 public:
  CachedArrayOrder() {
    // Warms up, since loading the two kernels synchronizes the device. Rewriting the file then
    // empties the cache.
    cached_->prefetch(0, 1);
    look_up();
    cached_->finish();
    this->start_over();
    (void)cached_->handle();
    this->close_gate(this->exec_);
  }
  ~CachedArrayOrder() override { this->open_gate(); }

  void look_up() { Machine::read_through_cache(this->exec_, cached_->handle(), this->view_); }
  [[nodiscard]] testing::AssertionResult shows(char value) const {
    return same_bytes(Machine::look(this->view_), this->all(value));
  }

  std::optional<CachedArray<char>> cached_{std::in_place, this->exec_, this->storage_, 0,
                                           this->size};
};
TYPED_TEST_SUITE(CachedArrayOrder, Machines, MachineName);

TYPED_TEST(CachedArrayOrder, TheHostSeesTheValuesAfterFinish) {
  this->look_up();
  this->call_and_open_gate([this] {
    EXPECT_EQ(this->cached_->finish().bytes(), this->size);
    EXPECT_TRUE(this->shows('f'));
  });
}

TYPED_TEST(CachedArrayOrder, ItsEndWaitsForItsKernels) {
  this->look_up();
  this->call_and_open_gate([this] {
    this->cached_.reset();
    EXPECT_TRUE(this->shows('f'));
  });
}

TYPED_TEST(CachedArrayOrder, APrefetchComesBeforeLaterKernelsAndDoesNotBlock) {
  this->cached_->prefetch(0, this->size);
  this->look_up();
  this->call_and_open_gate([this] { this->cached_->finish(); });
  EXPECT_EQ(this->cached_->statistics().prefetches, this->size / 4096);
  EXPECT_EQ(this->cached_->statistics().misses, 0);
  EXPECT_TRUE(this->shows('f'));
  this->start_over();
}

TYPED_TEST(CachedArrayOrder, AKernelSeesWhatWasWrittenSinceTheLastFinish) {
  this->look_up();
  this->call_and_open_gate([this] { this->cached_->finish(); });
  TypeParam::fill(this->exec_, this->seen_, 'k');
  write(this->exec_, this->storage_, this->seen_);
  this->look_up();
  EXPECT_EQ(this->cached_->finish().bytes(), this->size);
  EXPECT_TRUE(this->shows('k'));
}

TYPED_TEST(CachedArrayOrder, Control) {
  SLUICE_SKIP_WITHOUT_HAZARD();
  this->look_up();
  EXPECT_TRUE(this->shows('o'));
}

}  // namespace sluice::test
