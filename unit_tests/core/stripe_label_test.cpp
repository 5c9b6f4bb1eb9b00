// A stripe set is rejected unless it is opened with its own layout, and never turns lost bytes into
// zeros.

#include <sys/xattr.h>

#include <thread>

#include "support/spaces.hpp"
#include "support/stripes.hpp"
#include "support/system_faults.hpp"

namespace sluice::test {
namespace {

namespace fs = std::filesystem;
using Names = std::vector<std::string>;

/// The parameter says whether the file system has extended attributes.
class Labelled : public testing::TestWithParam<bool> {
 protected:
  static constexpr std::size_t stripe = 64 * kib;

  static void write_all(const Names& names, const Bytes& bytes, std::size_t size = stripe) {
    write(Storage::striped(names, size, Mode::create),
          ConstSpan(bytes.data(), bytes.size(), Space::host));
  }

  static Bytes read_all(const Storage& storage) {
    Bytes bytes(storage.size(), 0);
    read(Span(bytes.data(), bytes.size(), Space::host), storage);
    return bytes;
  }

  static testing::AssertionResult is_refused(const Names& names, const std::string& words,
                                             std::size_t size = stripe) {
    return fails_with(ErrorKind::invalid_argument, words,
                      [&] { (void)Storage::striped(names, size); });
  }

  void expect_append_refused(const Storage& storage) const {
    EXPECT_TRUE(fails_with(ErrorKind::io, "has been cut", [&] {
      write(storage, ConstSpan("more", 4, Space::host), stored_.size() + stripe);
    }));
    EXPECT_LT(storage.size(), stored_.size());
  }

  const MockFileSystem file_system_{{.has_attributes = GetParam()}};
  Scratch scratch_;
  const std::string a_ = scratch_.path("a");
  const std::string b_ = scratch_.path("b");
  const std::string c_ = scratch_.path("c");
  const Names names_{a_, b_, c_};
  const Bytes stored_ = random_bytes(9 * stripe);
};

TEST_P(Labelled, AnotherOrderStripeOrNumberOfMembersIsRefused) {
  write_all(names_, stored_);
  EXPECT_TRUE(is_refused({b_, a_, c_}, "written as member 2 of 3"));
  EXPECT_TRUE(is_refused({"emulated:" + a_, "emulated:" + c_, b_}, "written as member 3 of 3"));
  EXPECT_TRUE(is_refused(names_, "a stripe of 65536 bytes", 2 * stripe));
  EXPECT_TRUE(is_refused({a_, b_}, "member 1 of 2"));
  EXPECT_TRUE(is_refused({a_}, "member 1 of 1"));
  EXPECT_TRUE(same_bytes(read_all(Storage::striped(names_, stripe)), stored_));
  EXPECT_EQ(contents_of(b_).substr(0, stripe), stored_.substr(stripe, stripe)) << "no header";
}

TEST_P(Labelled, AMemberOfAnotherSetOrOfNoneIsRefused) {
  const Names others{scratch_.path("x"), scratch_.path("y"), scratch_.path("z")};
  write_all(names_, stored_);
  write_all(others, stored_);
  EXPECT_TRUE(is_refused({a_, others[1], c_}, "different stripe sets"));
  EXPECT_TRUE(is_refused({a_, scratch_.file(contents_of(b_)), c_}, "has no stripe label"));
}

TEST_P(Labelled, ASetThatWasEmptyAtTheOpeningIsCheckedOnceItIsNot) {
  const Storage right = Storage::striped(names_, stripe, Mode::create);
  const Storage wrong = Storage::striped({b_, a_, c_}, stripe);
  write(right, ConstSpan(stored_.data(), stored_.size(), Space::host));
  EXPECT_TRUE(fails_with(ErrorKind::invalid_argument, "written as", [&] { read_all(wrong); }));
}

TEST_P(Labelled, ALostMemberIsNotMadeAgain) {
  write_all(names_, stored_);
  fs::remove(b_);
  EXPECT_TRUE(fails_with(ErrorKind::io, "lost member", [&] { write_all(names_, stored_); }));
  EXPECT_FALSE(fs::exists(b_));
}

TEST_P(Labelled, TheBytesOfACutMemberStayLostUntilTheyAreWrittenAgain) {
  // Without a label, the last member could lose a whole stripe undetectably.
  for (const std::string& member : names_) {
    write_all(names_, stored_);
    const Storage open_before = Storage::striped(names_, stripe, Mode::update);
    fs::resize_file(member, 2 * stripe);
    expect_append_refused(open_before);
    expect_append_refused(Storage::striped(names_, stripe, Mode::update));
  }
  write_all(names_, stored_);
  const Storage mended = Storage::striped(names_, stripe, Mode::update);
  write(mended, ConstSpan("more", 4, Space::host), stored_.size() + stripe);
  EXPECT_TRUE(same_bytes(read_all(mended), stored_ + Bytes(stripe, 0) + "more"));
}

TEST_P(Labelled, MembersThatAreAllEmptiedOrRemovedStartANewSet) {
  write_all(names_, stored_);
  for (const std::string& member : names_) fs::resize_file(member, 0);
  write_all({c_, b_, a_}, "small", 2 * stripe);
  EXPECT_EQ(read_all(Storage::striped({c_, b_, a_}, 2 * stripe)), "small");
  for (const std::string& member : names_) fs::remove(member);
  write_all(names_, stored_);
  EXPECT_TRUE(same_bytes(read_all(Storage::striped(names_, stripe)), stored_));
}

TEST_P(Labelled, ANewSetInEmptiedMembersIsAnotherSet) {
  const Names old{a_, b_, c_, scratch_.path("d")};
  write_all(old, "small");
  for (const std::string& member : old) fs::resize_file(member, 0);
  write_all({a_, b_}, stored_);
  write_all({c_, old[3]}, stored_);
  EXPECT_TRUE(is_refused({a_, old[3]}, "different stripe sets"));
}

TEST_P(Labelled, ALostMemberThatHeldTheWholeSetIsNotMadeAgain) {
  write_all(names_, "small");
  fs::remove(a_);
  EXPECT_TRUE(fails_with(ErrorKind::io, "lost member", [&] { write_all(names_, stored_); }));
  EXPECT_FALSE(fs::exists(a_));
}

TEST_P(Labelled, ASetIsGuardedBeforeItsWriterHasSyncedOrClosedIt) {
  const Storage unfinished = Storage::striped(names_, stripe, Mode::create);
  write(unfinished, ConstSpan(stored_.data(), stored_.size(), Space::host));
  EXPECT_TRUE(is_refused({a_, scratch_.file(contents_of(b_)), c_}, "has no stripe label"));
  fs::resize_file(b_, 0);
  expect_append_refused(Storage::striped(names_, stripe, Mode::update));
}

TEST_P(Labelled, MembersThatWereAllocatedAheadAreNotTakenForCut) {
  for (const std::string& member : names_) put_file(member, Bytes(stripe + 100, 0));
  const Storage storage = Storage::striped(names_, stripe, Mode::update);
  write(storage, ConstSpan("more", 4, Space::host), 6 * stripe);
  EXPECT_TRUE(same_bytes(read_all(storage), Bytes("more").insert(0, 6 * stripe, 0)));
}

TEST_P(Labelled, SeveralWritersCanStartOneSetAtOnce) {
  std::vector<std::jthread> writers;
  for (std::size_t part = 0; part < 9; ++part) {
    writers.emplace_back([&, part] {
      const std::size_t offset = (8 - part) * stripe;
      EXPECT_NO_THROW(write(Storage::striped(names_, stripe, Mode::create),
                            ConstSpan(&stored_[offset], stripe, Space::host), offset));
    });
  }
  writers.clear();
  EXPECT_TRUE(same_bytes(read_all(Storage::striped(names_, stripe)), stored_));
}

TEST_P(Labelled, ASetWithNoLabelsOpensWholeAndGetsThemWhenItIsWritten) {
  const StripeFiles files(scratch_, stored_, 3, stripe);
  const Names swapped{files.files[1], files.files[0], files.files[2]};
  // Reading with the wrong member order must not prevent opening with the right order later.
  read_all(Storage::striped(swapped, stripe, Mode::update));
  const Storage storage = Storage::striped(files.names(), stripe, Mode::update);
  EXPECT_TRUE(same_bytes(read_all(storage), stored_));
  write(storage, ConstSpan("more", 4, Space::host), stored_.size());
  EXPECT_TRUE(same_bytes(files.collect(), stored_ + "more"));
  EXPECT_TRUE(is_refused(swapped, "written as"));
}

TEST_P(Labelled, ASetWithNoLabelsKeepsItsLossesToo) {
  const StripeFiles files(scratch_, stored_, 3, stripe);
  fs::resize_file(files.files[1], stripe);
  expect_append_refused(Storage::striped(files.names(), stripe, Mode::update));
  fs::remove(files.files[1]);
  EXPECT_TRUE(fails_with(ErrorKind::io, "lost member", [&] { write_all(files.names(), stored_); }));
}

INSTANTIATE_TEST_SUITE_P(labels, Labelled, testing::Bool(), testing::PrintToStringParamName());

TEST(StripeLabels, OfVersionOneAreReadAndNewerOrDamagedOnesAreNamed) {
  const Scratch scratch;
  const Names names{scratch.file("a", "a"), scratch.file("", "b")};
  const auto label = [&](std::size_t member, const std::string& text) {
    return setxattr(names[member].c_str(), "user.sluice.stripe", text.data(), text.size(), 0) == 0;
  };
  if (!label(0, "sluice-stripe 1 set=00000000000000ab member=0 of=2 stripe=65536 size=1"))
    GTEST_SKIP() << "this file system has no extended attributes";
  label(1, "sluice-stripe 1 set=00000000000000ab member=1 of=2 stripe=65536 size=1");
  const auto open = [&] { return Storage::striped(names, 65536).size(); };
  EXPECT_EQ(open(), 1);
  label(1, "sluice-stripe 2 whatever");
  EXPECT_TRUE(fails_with(ErrorKind::unavailable, "has version 2", open));
  label(1, "sluice-stripe 1 set=");
  EXPECT_TRUE(fails_with(ErrorKind::io, "is damaged", open));
}

}  // namespace
}  // namespace sluice::test
