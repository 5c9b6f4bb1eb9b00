#include <fstream>
#include <random>

#include "memory/runtime.hpp"
#include "support/spaces.hpp"
#include "support/stripes.hpp"
#include "support/system_faults.hpp"

namespace sluice::test {
namespace {

using Offsets = std::vector<std::uint64_t>;

ConstSpan span_of(const Offsets& offsets) {
  return {offsets.data(), offsets.size() * sizeof(std::uint64_t), Space::host};
}

class Batch : public IoConfigTest {
 protected:
  /// Reads scattered rows, including the target's first and last, into memory between guard bytes.
  Receipt expect_rows(const Storage& storage, std::size_t count, std::size_t size, std::size_t step,
                      std::size_t shift) {
    SCOPED_TRACE(testing::Message()
                 << count << " rows of " << size << ", at multiples of " << step);
    Offsets offsets{stored_.size() - size, 0};
    while (offsets.size() < count)
      offsets.push_back(random_() % ((stored_.size() - size) / step) * step);
    Bytes expected(shift + count * size + 100, 'g');
    const Buffer buffer = buffer_with(space(), expected);
    const Buffer on_device = buffer_with(
        space(), Bytes(reinterpret_cast<const char*>(offsets.data()), span_of(offsets).size()));
    const Receipt receipt =
        read_batch(buffer.span(shift, count * size), storage, on_device, options());
    for (std::size_t i = 0; i < count; ++i)
      expected.replace(shift + i * size, size, stored_, offsets[i], size);
    EXPECT_TRUE(same_bytes(download(buffer), expected));
    EXPECT_EQ(receipt.bytes(), count * size);
    return receipt;
  }

  const Bytes stored_ = random_bytes(3 * mib);
  std::mt19937_64 random_;
};

TEST_P(Batch, FillsEachRowFromItsOffset) {
  const Storage storage = open(scratch_.file(stored_));
  // These two paths pay a setup cost per row.
  const std::size_t many = path() == Path::mapped || path() == Path::cufile ? 20 : 700;
  expect_rows(storage, many, 4096, 4096, 0);
  expect_rows(storage, many, 12288, 4096, 1);
  expect_rows(storage, 20, 1001, 1, 3);
  expect_rows(storage, 2, mib + 4096, 4096, 0);
  evict(data_file());
  expect_rows(storage, many, 4096, 4096, 0);
}

TEST_P(Batch, UsesARegistrationAndSaysSo) {
  const Storage storage = open(scratch_.file(stored_));
  const Registration registration(storage, space());
  expect_rows(storage, 50, 1001, 1, 3);
  const Receipt receipt = expect_rows(storage, 300, 4096, 4096, 0);
  if (path() != Path::automatic || emulated() || GetParam().page_cache == PageCache::bypass) return;
  EXPECT_EQ(receipt.route(), detail::is_host_memory(space()) ? Route::mapped : Route::staged);
}

TEST_P(Batch, RefusesBadInputBeforeMovingAnything) {
  const Storage storage = open(scratch_.file(stored_));
  const Buffer buffer = buffer_with(space(), Bytes(8192, 'g'));
  const auto reading = [&](const Offsets& offsets) {
    return [&, offsets] { read_batch(buffer, storage, span_of(offsets), options()); };
  };
  EXPECT_TRUE(fails_with(ErrorKind::out_of_range, "holds only", reading({0, 3 * mib - 4095})));
  EXPECT_TRUE(
      fails_with(ErrorKind::invalid_argument, "overflows", reading({~std::uint64_t{0}, 0})));
  EXPECT_TRUE(fails_with(ErrorKind::invalid_argument, "no equal rows", reading({0, 1, 2})));
  EXPECT_TRUE(fails_with(ErrorKind::invalid_argument, "no equal rows", reading({})));
  EXPECT_EQ(read_batch(buffer.span(0, 0), storage, span_of({}), options()).bytes(), 0);
  EXPECT_TRUE(same_bytes(download(buffer), Bytes(8192, 'g')));
}

TEST_P(Batch, ReachesRowsPastFourGibibytes) {
  const Offsets offsets{4 * gib + 4096, 0, 4 * gib - 4096};
  const std::size_t size = 8192;
  {
    std::ofstream sparse(data_file());
    for (std::size_t i = 0; i < offsets.size(); ++i)
      sparse.seekp(static_cast<std::streamoff>(offsets[i])) << stored_.substr(i * size, size);
  }
  const Buffer buffer(space(), offsets.size() * size);
  read_batch(buffer, open(data_file()), span_of(offsets), options());
  EXPECT_TRUE(same_bytes(download(buffer), stored_.substr(0, buffer.size())));
}

SLUICE_ON_EVERY_BACKEND(Batch, read_configs);

TEST(Batches, PastTheLimitAreRefusedBeforeTheOffsetsAreRead) {
  const Scratch scratch;
  const Storage storage(scratch.file("x"));
  // The spans claim far more memory than `word` has.
  std::uint64_t word = 0;
  EXPECT_TRUE(fails_with(ErrorKind::invalid_argument, "above the limit of 16777216", [&] {
    read_batch(Span(&word, max_batch + 1, Space::host), storage,
               ConstSpan(&word, (max_batch + 1) * sizeof word, Space::host));
  }));
}

TEST(Batches, FailIfOneRowDoes) {
  const Scratch scratch;
  const Storage storage(scratch.file(random_bytes(mib)));
  const Buffer buffer(Space::host, 3 * 4096);
  const auto decide = [](std::size_t size, off_t offset) {
    return offset == 8192 ? -EIO : static_cast<ssize_t>(size);
  };
  const SystemFaults faults(decide);
  const RingFaults ring_faults(decide);
  for (const Path path : {Path::automatic, Path::naive, Path::staged, Path::direct}) {
    if (storage.why_unavailable(path, Space::host)) continue;
    EXPECT_TRUE(fails_with(ErrorKind::io, "at offset 8192", [&] {
      read_batch(buffer, storage, span_of({65536, 8192, 0}), {path});
    }));
  }
}

TEST(Batches, NoticeTheTruncationOfAnyMemberThatTheyRead) {
  const Scratch scratch;
  const StripeFiles members(scratch, random_bytes(128 * kib), 2, 64 * kib);
  const Storage storage = Storage::striped(members.names(), members.stripe);
  const Buffer buffer(Space::host, 2 * 4096);
  const SystemFaults faults([](std::size_t size, off_t) { return static_cast<ssize_t>(size); },
                            [&] { std::filesystem::resize_file(members.files[0], 100); });
  EXPECT_TRUE(fails_with(ErrorKind::out_of_range, "member0", [&] {
    read_batch(buffer, storage, span_of({0, 64 * kib}), {.threads = 1});
  }));
}

}  // namespace
}  // namespace sluice::test
