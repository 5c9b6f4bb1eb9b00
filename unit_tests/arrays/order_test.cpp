// Ordering between a background save and a later load, a later save, or the program's exit.

#include <thread>

#include "arrays/solver.hpp"
#include "support/system_faults.hpp"

namespace sluice::test {
namespace {

class BackgroundSaves : public testing::Test {
 protected:
  void SetUp() override { SLUICE_SKIP_WITHOUT_HDF5(); }

  [[nodiscard]] Request start_save(const std::string& name, const MockView& view) const {
    SpanWriter writer(scratch_.path(name), {});
    writer.add("u", view.span());
    return writer.commit_async({});
  }

  /// Delays each write on a background thread, and fails the write if `error` is not 0.
  static SystemFaults in_background(int error = 0) {
    return SystemFaults([error, caller = gettid()](std::size_t size, off_t) {
      if (gettid() == caller) return static_cast<ssize_t>(size);
      usleep(20'000);
      return error != 0 ? -error : static_cast<ssize_t>(size);
    });
  }

  Scratch scratch_;
  const MockView old_{Space::host, ValueType::uint8, {3}, {0}};
  const MockView new_{Space::host, ValueType::uint8, {5}, {0}};
};

TEST_F(BackgroundSaves, ALoadByAnyNameWaitsForThem) {
  std::filesystem::create_symlink("model.safetensors", scratch_.path("link"));
  for (const char* name : {"model.safetensors", "./link", ""}) {
    save_one(scratch_.path("model.safetensors"), old_);
    const SystemFaults slow = in_background();
    const Request saving = start_save("model.safetensors", new_);
    EXPECT_EQ(ArrayFile(scratch_.path(name))["u"].shape(), Counts{5}) << name;
  }
}

TEST_F(BackgroundSaves, AStorageWaitsForThem) {
  const SystemFaults slow = in_background();
  const Request saving = start_save("u.npy", new_);
  EXPECT_EQ(Storage(scratch_.path("u.npy")).size(), 128 + 5);
}

TEST_F(BackgroundSaves, ALaterSaveOfTheNameWins) {
  const SystemFaults slow = in_background();
  Request earlier = start_save("u.h5", old_);
  save_one(scratch_.path("u.h5"), new_);
  earlier.wait();
  EXPECT_EQ(ArrayFile(scratch_.path("u.h5"))["u"].shape(), Counts{5});
}

TEST_F(BackgroundSaves, AnotherCheckpointOfTheProcessRestoresThem) {
  const SystemFaults slow = in_background();
  Solver solver(scratch_);
  solver.save(7);
  EXPECT_EQ(ArrayFile(file_of_step(scratch_, 7)).get<int>("step"), 7);
  solver.save(8);
  Solver(scratch_).expect_restored(8);
}

// NOLINTBEGIN(concurrency-mt-unsafe): exit is what these test
class ForkedExit : public BackgroundSaves {};

TEST_F(ForkedExit, FinishesSavesAndWrites) {
  for (const bool on_another_thread : {false, true}) {
    std::filesystem::remove(scratch_.path("u.npy"));
    const std::string raw = scratch_.file("old");
    EXPECT_EQ(0, in_child([&] {
                const SystemFaults slow = in_background();
                Solver solver(scratch_);
                solver.save(on_another_thread ? 2 : 1);
                const Request saving = start_save("u.npy", new_);
                const Request writing =
                    write_async({}, Storage(raw, Mode::update), {"new", 3, Space::host});
                on_another_thread ? std::thread([] { std::exit(0); }).join() : std::exit(0);
              }));
    Solver(scratch_).expect_restored(on_another_thread ? 2 : 1);
    EXPECT_EQ(ArrayFile(scratch_.path("u.npy"))["u"].shape(), Counts{5});
    EXPECT_EQ(contents_of(raw), "new");
  }
}

TEST_F(ForkedExit, PrintsAFailureThatNobodyHasSeen) {
  const std::string said = printed_by([&] {
    EXPECT_EQ(0, in_child([&] {
                const SystemFaults full = in_background(ENOSPC);
                const Request saving = start_save("u.npy", new_);
                while (!saving.test()) usleep(1000);
                std::exit(0);
              }));
  });
  EXPECT_NE(said.find("No space left"), std::string::npos) << said;
}
// NOLINTEND(concurrency-mt-unsafe)

}  // namespace
}  // namespace sluice::test
