#include "drive/file_access.hpp"

#include <linux/limits.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include <algorithm>
#include <cstring>
#include <string>
#include <tuple>
#include <vector>

#include "base/fail.hpp"

namespace sluice::detail {
namespace {

constexpr const char* posix_acl = "system.posix_acl_access";

/// Returns an extended attribute, or an empty string if the file does not have it.
std::string attribute_of(const std::filesystem::path& file, const char* attribute) {
  std::string value(XATTR_SIZE_MAX, '\0');
  const ssize_t size = getxattr(file.c_str(), attribute, value.data(), value.size());
  if (size < 0 && errno != ENODATA && errno != ENOTSUP)
    fail_system(ErrorKind::io, errno, "cannot read the permissions of {}", file.string());
  value.resize(static_cast<std::size_t>(std::max<ssize_t>(size, 0)));
  return value;
}

/// If the new file has a different owner or group, adds ACL entries that preserve the rights of the
/// former owner and group.
std::string with_former_owners(std::string acl, const struct stat& old, const struct stat& now) {
  using Entry = posix_acl_xattr_entry;
  constexpr std::size_t header = sizeof(posix_acl_xattr_header);
  std::vector<Entry> entries((acl.size() - header) / sizeof(Entry));
  std::memcpy(entries.data(), &acl[header], acl.size() - header);
  const auto rights_of = [&](std::uint16_t tag) -> auto& {
    return std::ranges::find(entries, tag, &Entry::e_tag)->e_perm;
  };
  const auto name = [&](Entry former) {
    std::erase_if(entries,
                  [&](Entry one) { return one.e_tag == former.e_tag && one.e_id == former.e_id; });
    entries.push_back(former);
  };
  if (now.st_uid != old.st_uid) name({ACL_USER, rights_of(ACL_USER_OBJ), old.st_uid});
  if (now.st_gid != old.st_gid) {
    name({ACL_GROUP, rights_of(ACL_GROUP_OBJ), old.st_gid});
    rights_of(ACL_GROUP_OBJ) &= rights_of(ACL_OTHER);
  }
  std::ranges::sort(entries, {}, [](Entry one) { return std::pair(one.e_tag, one.e_id); });
  acl.resize(header);
  return acl.append(reinterpret_cast<const char*>(entries.data()), entries.size() * sizeof(Entry));
}

}  // namespace

void copy_access(const std::filesystem::path& old, const Descriptor& file) {
  const int fd = file.get();
  struct stat before {};
  if (stat(old.c_str(), &before) != 0) return;
  if (fchown(fd, before.st_uid, before.st_gid) != 0) std::ignore = fchown(fd, -1, before.st_gid);
  struct stat now {};
  fstat(fd, &now);
  const auto set = [&](const char* attribute, const std::string& value) {
    if (fsetxattr(fd, attribute, value.data(), value.size(), 0) == 0) return;
    // All users and groups that a container cannot map appear as the same id. So Sluice cannot even
    // tell whether an inherited ACL matches the old one.
    const int code = errno;
    fail_system(ErrorKind::io, code, "cannot keep the access control list of {}{}", old.string(),
                code == EINVAL ? ", which names someone unknown in this container; remove the list "
                                 "with 'setfacl -b', or write under a new name"
                               : "");
  };

  if (const std::string acl = attribute_of(old, posix_acl); !acl.empty()) {
    // Setting the ACL also sets the mode.
    set(posix_acl, with_former_owners(acl, before, now));
  } else {
    // Remove any ACL that the file has inherited from its folder.
    fremovexattr(fd, posix_acl);
    mode_t mode = before.st_mode & ACCESSPERMS;
    // If the group has changed, the new group gets no more rights than all other users have.
    if (now.st_gid != before.st_gid) mode &= ~S_IRWXG | (mode & S_IRWXO) << 3;
    // Errors are ignored, because some file systems have no modes.
    fchmod(fd, mode);
  }
  constexpr const char* nfs_acl = "system.nfs4_acl";
  if (const std::string acl = attribute_of(old, nfs_acl); !acl.empty()) set(nfs_acl, acl);
}

}  // namespace sluice::detail
