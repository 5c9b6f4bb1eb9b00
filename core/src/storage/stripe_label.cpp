#include "storage/stripe_label.hpp"

#include <fcntl.h>
#include <sys/xattr.h>

#include <array>
#include <cinttypes>
#include <cstdio>

#include "base/fail.hpp"

namespace sluice::detail {
namespace {

constexpr const char* label_attribute = "user.sluice.stripe";
constexpr unsigned label_version = 1;
/// Every label is padded to this size, so that one write replaces it completely.
constexpr std::size_t label_bytes = 128;

std::filesystem::path label_file(const File& member) {
  const std::filesystem::path path = member.resolved_name();
  return path.parent_path() / fmt::format(".{}.sluice-stripe", path.filename().string());
}

bool has_attributes(const File& member) {
  return fgetxattr(member.fd(), label_attribute, nullptr, 0) >= 0 || errno != ENOTSUP;
}

/// Returns the number of bytes read, or -1 with errno set.
ssize_t read_label(const File& member, char* text) {
  if (has_attributes(member)) return fgetxattr(member.fd(), label_attribute, text, label_bytes);
  const Descriptor file = Descriptor::open(label_file(member), O_RDONLY | O_NONBLOCK);
  return file ? pread(file.get(), text, label_bytes, 0) : -1;
}

/// Only a member's first label must be durable, since an older, smaller size is still correct.
bool write_label(const File& member, const std::string& text, bool replaces, bool is_first) {
  if (has_attributes(member)) {
    return fsetxattr(member.fd(), label_attribute, text.data(), text.size(),
                     replaces ? 0 : XATTR_CREATE) == 0;
  }
  const int flags =
      O_WRONLY | O_CREAT | O_NOFOLLOW | (is_first ? O_DSYNC : 0) | (replaces ? 0 : O_EXCL);
  const Descriptor file = Descriptor::open(label_file(member), flags, DEFFILEMODE);
  return file && ::write(file.get(), text.data(), text.size()) == static_cast<ssize_t>(text.size());
}

}  // namespace

std::optional<StripeLabel> StripeLabel::of(const File& member) {
  std::array<char, label_bytes + 1> text{};
  const ssize_t size = read_label(member, text.data());
  // An empty label is one that another process is still creating.
  if (size == 0 || (size < 0 && (errno == ENODATA || errno == ENOENT))) return std::nullopt;
  if (size < 0) fail_system(ErrorKind::io, errno, "cannot read {}", describe_location(member));
  StripeLabel label;
  unsigned version = 0;
  const int fields = std::sscanf(text.data(),
                                 "sluice-stripe %u set=%" SCNx64 " member=%" SCNu64 " of=%" SCNu64
                                 " stripe=%" SCNu64 " size=%" SCNu64,
                                 &version, &label.set, &label.position, &label.members,
                                 &label.stripe, &label.size);
  if (fields > 0 && version > label_version) {
    fail(ErrorKind::unavailable, "{} has version {}, and this Sluice reads {}",
         describe_location(member), version, label_version);
  }
  if (fields != 6) fail(ErrorKind::io, "{} is damaged", describe_location(member));
  return label;
}

std::string StripeLabel::describe_location(const File& member) {
  return has_attributes(member)
             ? fmt::format("the attribute {} of {}", label_attribute, member.name())
             : "the label " + label_file(member).string();
}

bool StripeLabel::put_on(const File& member, Existing existing) const {
  std::string text = fmt::format("sluice-stripe {} set={:016x} member={} of={} stripe={} size={}",
                                 label_version, set, position, members, stripe, size);
  text.resize(label_bytes, ' ');
  if (write_label(member, text, existing == Existing::replace, size == 0) || errno == EEXIST)
    return true;
  const int code = errno;
  if (code == EACCES || code == EPERM || code == ENOTSUP) return false;
  fail_system(ErrorKind::io, code, "cannot write {}", describe_location(member));
}

}  // namespace sluice::detail
