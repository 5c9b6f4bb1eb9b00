#include "formats/hdf5/open.hpp"

namespace sluice::detail::hdf5 {
namespace {

[[noreturn]] void fail_as_replaced(const OpenFile& file) {
  fail(ErrorKind::replaced, "{} was replaced or removed since it was opened; open it again",
       file.name());
}

Id open_by_name(const OpenFile& file) {
  if (std::error_code unseen; !std::filesystem::exists(file.path(), unseen)) fail_as_replaced(file);
  return Id(H5Fopen(file.path().c_str(), H5F_ACC_RDONLY, H5P_DEFAULT));
}

}  // namespace

Reopened::Reopened(const OpenFile& file) : id_(open_by_name(file)) {
  void* fd = nullptr;
  ok(H5Fget_vfd_handle(id_, H5P_DEFAULT, &fd));
  if (!file.is_behind(*static_cast<int*>(fd))) fail_as_replaced(file);
  const auto refuse = [](const char*, const char*, const char*, const char*, unsigned*, hid_t,
                         void*) -> herr_t { return -1; };
  ok(H5Pset_elink_cb(in_this_file_, refuse, nullptr));
}

Id Reopened::open(const std::string& name) const {
  return Id(H5Oopen(id_, name.c_str(), in_this_file_));
}

bool Reopened::has(const std::string& name) const {
  return H5Lexists(id_, name.c_str(), in_this_file_) > 0;
}

}  // namespace sluice::detail::hdf5
