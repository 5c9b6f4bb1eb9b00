#include "formats/hdf5/driver.hpp"

#include <cstring>

namespace sluice::detail::hdf5 {

struct Driver::Callbacks {
  struct Handle : H5FD_t {
    Driver* driver;
    haddr_t size;
    haddr_t allocated;
  };

  static H5FD_t* open(const char* /*name*/, unsigned /*flags*/, hid_t access, haddr_t /*largest*/) {
    // libhdf5 passes no `Driver` when it tries to open a source of a virtual dataset. Fail, since
    // Sluice opens those itself.
    const auto* given = static_cast<Driver* const*>(H5Pget_driver_info(access));
    if (given == nullptr) return nullptr;
    Driver* driver = *given;
    return new (std::nothrow) Handle{{}, driver, driver->file_.size(), 0};
  }

  static herr_t read(H5FD_t* file, H5FD_mem_t kind, hid_t /*transfer*/, haddr_t offset,
                     std::size_t size, void* to) noexcept try {
    const Handle& handle = *static_cast<Handle*>(file);
    const Driver& driver = *handle.driver;
    if (kind == H5FD_MEM_DRAW && driver.raw_range != nullptr) {
      *driver.raw_range = {offset, size};
      return 0;
    }
    // libhdf5 reads ahead, even past the end of a short file.
    const std::size_t held = std::min<haddr_t>(size, handle.size - std::min(handle.size, offset));
    auto* bytes = static_cast<std::byte*>(to);
    if (held > 0 && kind != H5FD_MEM_DRAW) driver.file_.read_into({offset, held}, bytes);
    if (held > 0 && kind == H5FD_MEM_DRAW) driver.file_.read_values_into({offset, held}, bytes);
    std::memset(bytes + held, 0, size - held);
    return 0;
  } catch (...) {
    throw_from_next_failure(current_error());
    return -1;
  }

  static H5FD_class_t table() {
    H5FD_class_t all{};
#ifdef H5FD_CLASS_VERSION
    all.version = H5FD_CLASS_VERSION;
    all.value = H5_VFD_RESERVED;
#endif
    all.name = "sluice";
    all.maxaddr = std::numeric_limits<off_t>::max();
    all.fc_degree = H5F_CLOSE_WEAK;
    all.fapl_size = sizeof(void*);
    all.open = open;
    all.close = [](H5FD_t* file) -> herr_t {
      delete static_cast<Handle*>(file);
      return 0;
    };
    all.query = [](const H5FD_t*, unsigned long* features) -> herr_t {
      *features = H5FD_FEAT_DATA_SIEVE;
      return 0;
    };
    all.get_eoa = [](const H5FD_t* file, H5FD_mem_t) {
      return static_cast<const Handle*>(file)->allocated;
    };
    all.set_eoa = [](H5FD_t* file, H5FD_mem_t, haddr_t end) -> herr_t {
      static_cast<Handle*>(file)->allocated = end;
      return 0;
    };
    all.get_eof = [](const H5FD_t* file, H5FD_mem_t) {
      return static_cast<const Handle*>(file)->size;
    };
    all.read = read;
    all.write = [](H5FD_t*, H5FD_mem_t, hid_t, haddr_t, std::size_t, const void*) -> herr_t {
      return -1;
    };
    return all;
  }
};

// The driver is registered anew for each open, since the program may call H5close in between.
Driver::Driver(const OpenFile& file) : file_(file) {
  const H5FD_class_t table = Callbacks::table();
  id_ = ok(H5FDregister(&table));
}

Driver::~Driver() { H5FDunregister(id_); }

Id Driver::open() {
  const Id access(H5Pcreate(H5P_FILE_ACCESS));
  Driver* const self = this;
  ok(H5Pset_driver(access, id_, static_cast<const void*>(&self)));
  return Id(H5Fopen(file_.path().c_str(), H5F_ACC_RDONLY, access));
}

}  // namespace sluice::detail::hdf5
