// What a replacement file inherits from the old file, and what is left in the folder.

#include <fcntl.h>
#include <grp.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <sys/xattr.h>

#include <csignal>
#include <fstream>

#include "support/spaces.hpp"
#include "support/system_faults.hpp"

namespace sluice::test {
namespace {

constexpr const char* access_list = "system.posix_acl_access";
constexpr std::uint32_t nobody_named = ~0U;
constexpr uid_t colleague = 12345;

Bytes acl_of(const std::vector<posix_acl_xattr_entry>& entries) {
  return Bytes("\2\0\0\0", 4)
      .append(reinterpret_cast<const char*>(entries.data()), entries.size() * sizeof entries[0]);
}

class Replaced : public testing::Test {
 protected:
  void replace() const {
    const Storage storage(file_, Mode::replace);
    write(storage, ConstSpan("new", 3, Space::host));
    storage.commit();
  }

  [[nodiscard]] Bytes acl() const {
    Bytes found(256, 0);
    found.resize(std::max<ssize_t>(getxattr(file_.c_str(), access_list, found.data(), 256), 0));
    return found;
  }

  [[nodiscard]] mode_t mode() const {
    return static_cast<mode_t>(std::filesystem::status(file_).permissions());
  }

  [[nodiscard]] bool share(const std::string& path, const char* kind = access_list) const {
    return setxattr(path.c_str(), kind, shared_.data(), shared_.size(), 0) == 0;
  }

  Scratch scratch_;
  const std::string file_ = scratch_.file("old");
  const Bytes shared_ = acl_of({{ACL_USER_OBJ, 6, nobody_named},
                                {ACL_USER, 6, colleague},
                                {ACL_GROUP_OBJ, 4, nobody_named},
                                {ACL_MASK, 6, nobody_named},
                                {ACL_OTHER, 0, nobody_named}});
};

TEST_F(Replaced, KeepsItsAccessListAndGainsNone) {
  if (!share(file_)) GTEST_SKIP() << "this file system has no access control lists";
  replace();
  EXPECT_EQ(acl(), shared_);

  ASSERT_EQ(removexattr(file_.c_str(), access_list), 0);
  ASSERT_EQ(chmod(file_.c_str(), 0640), 0);
  ASSERT_TRUE(share(scratch_.directory(), "system.posix_acl_default"));
  replace();
  EXPECT_EQ(acl(), "");
  EXPECT_EQ(mode(), 0640);
}

TEST_F(Replaced, HasTheAccessThatTheOldFileHadAtTheCommit) {
  const Storage storage(file_, Mode::replace);
  ASSERT_EQ(chmod(file_.c_str(), 0600), 0);
  storage.commit();
  EXPECT_EQ(mode(), 0600);
}

using ForkedReplaced = Replaced;

TEST_F(ForkedReplaced, ByAColleagueStaysOpenToItsOwnerAndToNobodyNew) {
  if (geteuid() != 0) GTEST_SKIP() << "needs root, to be another user";
  if (!share(file_)) GTEST_SKIP() << "this file system has no access control lists";
  ASSERT_EQ(chmod(scratch_.directory().c_str(), 0777), 0);
  const auto replace_as_colleague = [&] {
    return in_child([&] {
      ASSERT_TRUE(setgroups(0, nullptr) == 0 && setgid(colleague) == 0 && setuid(colleague) == 0);
      if (access(file_.c_str(), F_OK) != 0) _exit(77);
      replace();
    });
  };
  const int status = replace_as_colleague();
  if (WEXITSTATUS(status) == 77) GTEST_SKIP() << "other users cannot reach this folder";
  ASSERT_EQ(status, 0);
  EXPECT_EQ(acl(), acl_of({{ACL_USER_OBJ, 6, nobody_named},
                           {ACL_USER, 6, 0},
                           {ACL_USER, 6, colleague},
                           {ACL_GROUP_OBJ, 0, nobody_named},
                           {ACL_GROUP, 4, 0},
                           {ACL_MASK, 6, nobody_named},
                           {ACL_OTHER, 0, nobody_named}}));

  ASSERT_EQ(removexattr(file_.c_str(), access_list), 0);
  ASSERT_TRUE(chown(file_.c_str(), colleague, 0) == 0 && chmod(file_.c_str(), 0664) == 0);
  ASSERT_EQ(replace_as_colleague(), 0);
  EXPECT_EQ(mode(), 0644) << "the colleague's own group may not write";
}

TEST_F(ForkedReplaced, InAContainerIsRefusedIfItsListNamesAStranger) {
  if (!share(scratch_.directory(), "system.posix_acl_default") || !share(file_))
    GTEST_SKIP() << "this file system has no access control lists";
  const auto in_container = [](const std::function<void()>& body) {
    return in_child([&, user = geteuid(), group = getegid()] {
      if (unshare(CLONE_NEWUSER) != 0) _exit(77);
      std::ofstream("/proc/self/setgroups") << "deny";
      std::ofstream("/proc/self/uid_map") << "0 " + std::to_string(user) + " 1";
      std::ofstream("/proc/self/gid_map") << "0 " + std::to_string(group) + " 1";
      body();
    });
  };
  const Bytes before = contents_of(file_);
  const int status = in_container([&] {
    EXPECT_TRUE(fails_with(ErrorKind::io, "unknown in this container", [&] { replace(); }));
  });
  if (WEXITSTATUS(status) == 77) GTEST_SKIP() << "there are no user namespaces here";
  EXPECT_EQ(status, 0);
  EXPECT_EQ(contents_of(file_), before);
  EXPECT_EQ(acl(), shared_);
  ASSERT_EQ(removexattr(file_.c_str(), "system.posix_acl_access"), 0);
  EXPECT_EQ(0, in_container([&] { replace(); }));
  EXPECT_EQ(contents_of(file_), "new");
}

TEST_F(ForkedReplaced, ClearsWhatAKilledWriterLeftAndNothingThatIsInUse) {
  const MockFileSystem network({.has_nameless_files = false});
  const Storage in_use(scratch_.path("in use"), Mode::replace);
  write(in_use, ConstSpan("kept", 4, Space::host));
  EXPECT_TRUE(WIFSIGNALED(in_child([&] {
    const Storage doomed(scratch_.path("another name"), Mode::replace);
    write(doomed, ConstSpan("lost", 4, Space::host));
    raise(SIGKILL);
  })));
  EXPECT_EQ(entries_in(scratch_.directory()), 3);
  replace();
  EXPECT_EQ(entries_in(scratch_.directory()), 2);
  in_use.commit();
  EXPECT_EQ(contents_of(in_use.name()), "kept");
}

TEST_F(ForkedReplaced, IsNotRemovedByAChildThatLetsGoOfIt) {
  const MockFileSystem network({.has_nameless_files = false});
  std::optional<Storage> storage(std::in_place, file_, Mode::replace);
  write(*storage, ConstSpan("new", 3, Space::host));
  EXPECT_EQ(0, in_child([&] { EXPECT_EQ(printed_by([&] { storage.reset(); }), ""); }));
  storage->commit();
  EXPECT_EQ(contents_of(file_), "new");
}

TEST_F(Replaced, HasNoNameOnceDiscardedAndStaysUsable) {
  const MockFileSystem network({.has_nameless_files = false});
  const Storage storage(file_, Mode::replace);
  storage.discard();
  EXPECT_EQ(entries_in(scratch_.directory()), 1);
  write(storage, ConstSpan("scratch", 7, Space::host));
  EXPECT_EQ(storage.size(), 7);
}

}  // namespace
}  // namespace sluice::test
