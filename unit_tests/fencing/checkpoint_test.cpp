// The orderings that a checkpoint's save and restore guarantee, with negative controls.

#include "fencing/fencing_test.hpp"

// These tests avoid an unnamed namespace, because nvcc rejects kernels there.
namespace sluice::test {

template <class Machine>
class CheckpointOrder : public FencingTest<Machine> {
 public:
  void SetUp() override { SLUICE_SKIP_WITHOUT_HDF5(); }

  /// Returns a checkpoint that has saved 'o's as step 1. The warm-up is needed because allocating a
  /// snapshot may synchronize the device.
  Checkpoint warmed_up(Snapshot snapshot = Snapshot::pinned, bool compresses = false) {
    Checkpoint checkpoint(this->scratch_.path(std::to_string(++folders_)),
                          {.snapshot = snapshot, .compress = compresses});
    this->start_over();
    checkpoint.add("u", this->view_);
    checkpoint.save(this->exec_, 1);
    EXPECT_EQ(checkpoint.restore(this->exec_), 1);
    return checkpoint;
  }

  void expect_saved(Checkpoint& checkpoint, char value) {
    checkpoint.wait();
    this->start_over();
    EXPECT_EQ(checkpoint.restore(this->exec_), 2);
    EXPECT_TRUE(same_bytes(Machine::look(this->view_), this->all(value)));
  }

 private:
  int folders_ = 0;
};
TYPED_TEST_SUITE(CheckpointOrder, Machines, MachineName);

TYPED_TEST(CheckpointOrder, SaveComesBetweenTheKernelsAroundIt) {
  for (const Snapshot snapshot : {Snapshot::pinned, Snapshot::device, Snapshot::none}) {
    Checkpoint checkpoint = this->warmed_up(snapshot);
    this->close_gate(this->exec_);
    TypeParam::fill(this->exec_, this->view_, 'k');
    const auto save_and_go_on = [&] {
      checkpoint.save(this->exec_, 2);
      TypeParam::fill(this->exec_, this->view_, 'l');
    };
    // If a save blocked unnecessarily, the gate would time out.
    const bool blocks = snapshot == Snapshot::none || detail::is_host_memory(TypeParam::space);
    blocks ? this->call_and_open_gate(save_and_go_on) : save_and_go_on();
    this->open_gate();
    this->expect_saved(checkpoint, 'k');
  }
}

TYPED_TEST(CheckpointOrder, ACompressedSaveComesBetweenTheKernelsAroundIt) {
  Checkpoint checkpoint = this->warmed_up(Snapshot::pinned, true);
  this->close_gate(this->exec_);
  TypeParam::fill(this->exec_, this->view_, 'k');
  this->call_and_open_gate([&] {
    checkpoint.save(this->exec_, 2);
    TypeParam::fill(this->exec_, this->view_, 'l');
  });
  this->expect_saved(checkpoint, 'k');
}

TYPED_TEST(CheckpointOrder, ControlOfSave) {
  SLUICE_SKIP_WITHOUT_HAZARD();
  Checkpoint checkpoint = this->warmed_up();
  this->close_gate(this->exec_);
  TypeParam::fill(this->exec_, this->view_, 'k');
  checkpoint.save(this->other_, 2);
  this->expect_saved(checkpoint, 'o');
}

TYPED_TEST(CheckpointOrder, RestoreFollowsEarlierKernelsAndPrecedesLaterOnes) {
  Checkpoint checkpoint = this->warmed_up();
  this->close_gate(this->exec_);
  TypeParam::fill(this->exec_, this->view_, 'k');
  this->call_and_open_gate([&] { checkpoint.restore(this->exec_); });
  TypeParam::copy(this->other_, this->seen_, this->view_);
  Kokkos::fence();
  EXPECT_TRUE(same_bytes(TypeParam::look(this->seen_), this->all('o')));
  EXPECT_TRUE(same_bytes(TypeParam::look(this->view_), this->all('o')));
}

TYPED_TEST(CheckpointOrder, ControlOfRestore) {
  SLUICE_SKIP_WITHOUT_HAZARD();
  Checkpoint checkpoint = this->warmed_up();
  this->close_gate(this->exec_);
  TypeParam::fill(this->exec_, this->view_, 'k');
  checkpoint.restore(this->other_);
  this->open_gate();
  this->exec_.fence();
  EXPECT_TRUE(same_bytes(TypeParam::look(this->view_), this->all('k')));
}

}  // namespace sluice::test
