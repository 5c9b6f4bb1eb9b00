#include <chrono>
#include <filesystem>
#include <fstream>

#include "nvme/rig.hpp"
#include "storage/volume.hpp"
#include "support/stripes.hpp"

namespace sluice::test {
namespace {

class Striped : public IoConfigTest {
 protected:
  static constexpr std::size_t stripe = 64 * kib;

  [[nodiscard]] Storage open_members(Mode mode = Mode::read) const {
    return Storage::striped(members_.names(emulated() ? 3 : 0), stripe, mode);
  }

  Bytes model_ = random_bytes(20 * stripe + 777);
  StripeFiles members_{scratch_, model_, 3, stripe};
  const std::vector<std::size_t> sizes_{0,          1,          4096,           stripe - 1,
                                        stripe + 1, 3 * stripe, 11 * stripe + 5};
  const std::vector<std::size_t> offsets_{0, 1, stripe - 512, 2 * stripe, 3 * stripe - 1};
};

TEST_P(Striped, ReadsAnyRange) {
  const Storage storage = open_members();
  ASSERT_EQ(storage.size(), model_.size());
  for (const std::size_t size : sizes_) {
    for (const std::size_t offset : offsets_) {
      Bytes expected(size + 8192, 'g');
      const Buffer buffer = buffer_with(space(), expected);
      const std::size_t place = offset % 2 == 0 ? 4096 : 3;
      const Receipt receipt =
          read(buffer.span(place, size), storage, offset, options(offset % 3 * 40960));
      EXPECT_EQ(emulated() ? receipt.bytes(Route::emulated) : receipt.bytes(), size);
      ASSERT_TRUE(same_bytes(download(buffer), expected.replace(place, size, model_, offset, size)))
          << size << " bytes at " << offset;
    }
  }
}

TEST_P(Striped, TakesTheRouteOfOneMemberWithAndWithoutARegistration) {
  const Storage storage = open_members();
  const Storage one = open(members_.files[0]);
  const Buffer buffer(space(), 6 * stripe);
  for (const bool held : {false, true}) {
    std::vector<Registration> registrations;
    for (const Storage& each : {storage, one}) {
      if (held && path() == Path::direct) registrations.emplace_back(each, buffer);
      if (held && path() != Path::direct) registrations.emplace_back(each, space());
    }
    const Receipt alone = read(buffer, one, 0, options());
    const Receipt together = read(buffer, storage, stripe / 2, options());
    EXPECT_TRUE(same_bytes(download(buffer), model_.substr(stripe / 2, buffer.size())));
    EXPECT_EQ(together.bytes(alone.route().value()), buffer.size());
    EXPECT_EQ(together.uncached_bytes(), alone.uncached_bytes());
  }
}

TEST_P(Striped, WritesAnyRangeAndKeepsItsNeighbours) {
  if (path() == Path::mapped) {
    EXPECT_TRUE(open_members(Mode::update).why_unavailable(path(), space(), Direction::write));
    return;
  }
  const Storage storage = open_members(Mode::update);
  const Bytes fresh = random_bytes(16 * stripe, 2);
  const Buffer buffer = buffer_with(space(), fresh);
  std::size_t from = 0;
  for (const std::size_t size : sizes_) {
    for (const std::size_t offset : offsets_) {
      from += 4096;
      EXPECT_EQ(write(storage, buffer.span(from, size), offset, options()).bytes(), size);
      ASSERT_TRUE(same_bytes(members_.collect(), model_.replace(offset, size, fresh, from, size)))
          << size << " bytes at " << offset;
    }
  }
  storage.sync();
}

TEST_P(Striped, ReadsABatchWhoseRowsCrossStripes) {
  const Storage storage = open_members();
  for (const std::size_t row : {8192, 1000}) {
    std::vector<std::uint64_t> offsets;
    Bytes expected;
    for (std::size_t i = 19; i > 0; --i)
      expected += model_.substr(offsets.emplace_back(i * stripe - row / 2), row);
    const Buffer rows(space(), expected.size());
    const ConstSpan list(offsets.data(), offsets.size() * sizeof(std::uint64_t), Space::host);
    EXPECT_EQ(read_batch(rows, storage, list, options()).bytes(), expected.size());
    EXPECT_TRUE(same_bytes(download(rows), expected));
  }
}

TEST_P(Striped, ReachesPastFourGibibytesInEachMember) {
  const std::uint64_t skipped = 4 * gib;
  for (const std::string& file : members_.files) {
    const Bytes held = contents_of(file);
    std::ofstream(file).seekp(skipped) << held;
  }
  const Buffer buffer(space(), model_.size() - 1);
  read(buffer, open_members(), 3 * skipped + 1, options());
  EXPECT_TRUE(same_bytes(download(buffer), model_.substr(1)));
}

TEST_P(Striped, NamesAMemberThatHasBecomeTooShort) {
  const Storage storage = open_members();
  std::filesystem::resize_file(members_.files[1], 2 * stripe);
  const Buffer buffer(space(), 12 * stripe);
  EXPECT_TRUE(
      fails_with(ErrorKind::out_of_range, "member1", [&] { read(buffer, storage, 0, options()); }));
  read(buffer.span(0, 7 * stripe), storage, 0, options());
  EXPECT_TRUE(same_bytes(download(buffer.span(0, 7 * stripe)), model_.substr(0, 7 * stripe)));
}

SLUICE_ON_EVERY_BACKEND(Striped, read_configs);

class Stripes : public testing::Test {
 protected:
  static constexpr std::size_t stripe = 64 * kib;

  Scratch scratch_;
  Bytes model_ = random_bytes(12 * stripe);
  StripeFiles members_{scratch_, model_, 3, stripe};
  Buffer buffer_{Space::host, model_.size()};
};

TEST_F(Stripes, OfSeveralKindsGiveEachMembersRoute) {
  const Storage storage = Storage::striped(members_.names(1), stripe);
  EXPECT_TRUE(storage.why_unavailable(Path::mapped, Space::host));
  if (const auto reason = storage.why_unavailable(Path::direct, Space::host))
    GTEST_SKIP() << *reason;
  for (const Path path : {Path::direct, Path::staged, Path::automatic}) {
    upload(buffer_, Bytes(model_.size(), 'g'));
    const Receipt receipt = read(buffer_.span(0, 4 * stripe), storage, 0, {path});
    EXPECT_TRUE(same_bytes(download(buffer_.span(0, 4 * stripe)), model_.substr(0, 4 * stripe)));
    EXPECT_EQ(receipt.bytes(Route::emulated), 2 * stripe);
    EXPECT_EQ(receipt.bytes(path == Path::staged ? Route::staged : Route::o_direct), 2 * stripe);
    EXPECT_EQ(receipt.uncached_bytes(), 2 * stripe);
  }
  const std::array<std::uint64_t, 3> offsets{stripe, 3 * stripe, 5 * stripe};
  const Receipt receipt = read_batch(buffer_.span(0, 3 * page), storage,
                                     {offsets.data(), sizeof offsets, Space::host}, {Path::direct});
  EXPECT_EQ(receipt.bytes(Route::emulated), page);
  EXPECT_EQ(receipt.bytes(Route::o_direct), 2 * page);
}

TEST_F(Stripes, BesideAControllerAFileWithNoDirectAccessStillServesAuto) {
  const Scratch memory("/dev/shm");
  const std::string file = memory.file(contents_of(members_.files[1]));
  const Storage storage = Storage::striped({members_.names(1)[0], file, members_.files[2]}, stripe);
  EXPECT_TRUE(storage.why_unavailable(Path::direct, Space::host));
  const Receipt receipt = read(buffer_, storage);
  EXPECT_TRUE(same_bytes(download(buffer_), model_));
  EXPECT_EQ(receipt.bytes(Route::staged), 8 * stripe);
  EXPECT_EQ(receipt.uncached_bytes(), 0);
}

TEST_F(Stripes, AreOneRangeInARegistration) {
  const Storage storage = Storage::striped(members_.files, stripe);
  const Registration registration(storage, Space::host, 1001, 9 * stripe);
  EXPECT_TRUE(same_bytes(download(registration.mapping()), model_.substr(1001, 9 * stripe)));
}

TEST_F(Stripes, GrowAndLeaveZerosInAGapAsAFileDoes) {
  for (const std::string& file : members_.files) std::filesystem::remove(file);
  const Storage storage = Storage::striped(members_.files, stripe, Mode::create);
  EXPECT_EQ(storage.size(), 0);
  write(storage, {model_.data(), 100, Space::host}, 4 * stripe + 5);
  EXPECT_EQ(storage.size(), 4 * stripe + 105);
  EXPECT_TRUE(same_bytes(members_.collect(), Bytes(4 * stripe + 5, '\0') + model_.substr(0, 100)));
}

TEST_F(Stripes, RefuseWhatWouldLoseData) {
  const auto refused = [&](const std::string& words, const std::vector<std::string>& names,
                           std::size_t size = stripe, Mode mode = Mode::read) {
    return fails_with(ErrorKind::invalid_argument, words,
                      [&] { (void)Storage::striped(names, size, mode); });
  };
  const std::string& first = members_.files[0];
  std::filesystem::create_hard_link(first, scratch_.path("link"));
  EXPECT_TRUE(refused("same file", {first, members_.files[1], scratch_.path("link")}));
  EXPECT_TRUE(refused("same file", {first, "emulated:" + first}));
  EXPECT_TRUE(refused("1 to 64 members", {}));
  EXPECT_TRUE(refused("1 to 64 members", std::vector(65, first)));
  for (const std::size_t size : {0UL, 1000UL, 2 * max_stripe})
    EXPECT_TRUE(refused("multiple of", members_.files, size));
  EXPECT_TRUE(refused("all at once", members_.files, stripe, Mode::replace));
  EXPECT_TRUE(fails_with(ErrorKind::io, "absent", [&] {
    (void)Storage::striped({first, scratch_.path("absent")});
  }));
  EXPECT_TRUE(same_bytes(members_.collect(), model_));
}

TEST_F(Stripes, Of4KiBAreReadWhateverThePageSize) {
  const Scratch other;
  const StripeFiles small(other, model_, 3, 4 * kib);
  const Storage storage = Storage::striped(small.files, small.stripe);
  const Buffer buffer(Space::host, model_.size() - 100);
  const auto expect_to_read_by = [&](Path path) {
    upload(buffer, Bytes(buffer.size(), 'g'));
    read(buffer, storage, 100, {path});
    EXPECT_TRUE(same_bytes(download(buffer), model_.substr(100)));
  };
  for (const Path path : {Path::automatic, Path::naive, Path::staged}) expect_to_read_by(path);
  if (detail::page_size() == small.stripe) return expect_to_read_by(Path::mapped);
  EXPECT_TRUE(fails_with(ErrorKind::unavailable, "not whole pages",
                         [&] { expect_to_read_by(Path::mapped); }));
  EXPECT_TRUE(fails_with(ErrorKind::invalid_argument, "multiple of",
                         [&] { (void)Storage::striped(small.files, small.stripe, Mode::update); }));
}

TEST_F(Stripes, OneFailingControllerFailsTheRequestAndIsNamed) {
  for (const Fault fault : {Fault::media_error, Fault::stall, Fault::fatal_status}) {
    for (const Path path : {Path::direct, Path::staged}) {
      detail::Drives drives;
      std::vector<FaultyController*> software;
      for (const char* name : {"north", "east", "south"}) {
        auto transport = std::make_unique<FaultyController>(nvme::SoftwareSettings{
            .namespaces = {{std::make_shared<MemoryMedium>(model_)}}, .scatters_pages = true});
        software.push_back(transport.get());
        drives.push_back(std::make_unique<detail::NvmeDrive>(
            name,
            std::make_shared<nvme::Controller>(name, std::move(transport),
                                               std::chrono::milliseconds(100)),
            std::nullopt));
      }
      const Storage storage =
          detail::storage_of(std::move(drives), Mode::read, {3, stripe}, detail::Labels::checked);
      read(buffer_, storage, 0, {path});
      software[1]->inject(fault, 2);
      try {
        read(buffer_, storage, 0, {path});
        ADD_FAILURE() << "it succeeded";
      } catch (const Error& error) {
        const std::string message = error.what();
        EXPECT_NE(message.find("east"), std::string::npos) << message;
        EXPECT_EQ(message.find("north"), std::string::npos) << message;
      }
      read(buffer_.span(0, stripe), storage, 2 * stripe, {Path::direct});
      EXPECT_TRUE(same_bytes(download(buffer_.span(0, stripe)), model_.substr(0, stripe)));
    }
  }
}

// A slow machine cannot break this bound, since it can only make the read take longer.
TEST_F(Stripes, AHeldControllerIsNeverFasterThanItsRate) {
  const Storage storage("emulated@10:" + members_.files[0]);
  const auto start = std::chrono::steady_clock::now();
  read(buffer_.span(0, 4 * stripe), storage, 0, {.threads = 2, .piece = stripe / 4});
  EXPECT_GE(std::chrono::steady_clock::now() - start, std::chrono::microseconds(4 * stripe / 10));
  EXPECT_TRUE(same_bytes(download(buffer_.span(0, 4 * stripe)), contents_of(members_.files[0])));
  for (const char* name :
       {"emulated@:x", "emulated@0:x", "emulated@-1:x", "emulated@2M:x", "emulated@200"})
    EXPECT_TRUE(
        fails_with(ErrorKind::invalid_argument, "emulated@200:FILE", [&] { Storage{name}; }));
}

}  // namespace
}  // namespace sluice::test
