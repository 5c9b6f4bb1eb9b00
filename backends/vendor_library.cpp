#include "vendor_library.hpp"

#include <dlfcn.h>
#include <fcntl.h>

#include "base/fail.hpp"

namespace sluice::detail {
namespace {

void* load_library(const std::string& name, const char* file) {
  void* library = dlopen(file, RTLD_NOW | RTLD_LOCAL);
  // NOLINTNEXTLINE(concurrency-mt-unsafe): glibc keeps the message per thread
  if (library == nullptr) fail(ErrorKind::unavailable, "cannot load {}: {}", name, dlerror());
  return library;
}

bool turns_direct(int fd) {
  const int flags = fcntl(fd, F_GETFL);
  return (flags & O_DIRECT) == 0 && fcntl(fd, F_SETFL, flags | O_DIRECT) == 0;
}

}  // namespace

class VendorLibrary::Handle : public File {
 public:
  Handle(VendorLibrary& library, int fd, std::string name)
      : library_(library), name_(std::move(name)) {
    constexpr int wrong_flags = 5019;
    constexpr int not_direct = 5020;
    FileDescription description{.handle = {.fd = fd}};
    int error = library.register_file_(&handle_, &description).error;
    // The cuFile of CUDA 12.0 and 12.1 accepts only descriptors with O_DIRECT.
    if ((error == wrong_flags || error == not_direct) && turns_direct(fd)) {
      library.takes_only_o_direct_ = true;
      error = library.register_file_(&handle_, &description).error;
    }
    if (error == 0) return;
    fail(ErrorKind::unavailable, "{} refuses {}: {}{}", library.prefix_, name_,
         library.describe(error), library.why_it_refuses_files(error));
  }
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;
  ~Handle() override { library_.deregister_file_(handle_); }

  std::size_t move(Direction direction, std::byte* base, std::size_t within, std::size_t size,
                   std::uint64_t offset) override {
    const bool reads = direction == Direction::read;
    errno = 0;
    const ssize_t moved = (reads ? library_.read_ : library_.write_)(
        handle_, base, size, static_cast<off_t>(offset), static_cast<off_t>(within));
    if (moved >= 0) return static_cast<std::size_t>(moved);
    const int code = errno;
    const std::string what = fmt::format("{} cannot {} {} at offset {}", library_.prefix_,
                                         reads ? "read" : "write", name_, offset);
    if (-moved < first_own_error) fail_system(ErrorKind::io, code != 0 ? code : EIO, "{}", what);
    fail(ErrorKind::io, "{}: {}", what, library_.describe(static_cast<int>(-moved)));
  }

 private:
  const VendorLibrary& library_;
  std::string name_;
  void* handle_ = nullptr;
};

VendorLibrary::VendorLibrary(std::string prefix, const char* file)
    : prefix_(std::move(prefix)), library_(load_library(prefix_, file)) {}

void* VendorLibrary::address_of_call(const char* call, bool is_needed) const {
  void* address = dlsym(library_, (prefix_ + call).c_str());
  if (address != nullptr || !is_needed) return address;
  fail(ErrorKind::unavailable, "this {0} is too old: it has no {0}{1}", prefix_, call);
}

std::string VendorLibrary::describe(int error) const {
  return fmt::format("{} ({})", error_text(error), error);
}

std::unique_ptr<VendorIo::File> VendorLibrary::open(int fd, const std::string& name) {
  return std::make_unique<Handle>(*this, fd, name);
}

std::shared_ptr<void> VendorLibrary::register_buffer(void* memory, std::size_t size) {
  auto* deregister = require<Outcome(const void*)>("BufDeregister");
  if (const int error =
          require<Outcome(const void*, std::size_t, int)>("BufRegister")(memory, size, 0).error)
    fail(ErrorKind::unavailable, "{} cannot register the buffer: {}", prefix_, describe(error));
  return {memory, deregister};
}

}  // namespace sluice::detail
