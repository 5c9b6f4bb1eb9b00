#pragma once

#include <gtest/gtest.h>
#include <linux/aio_abi.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdint>

namespace sluice::test {

/// One write to the start of a file, by `io_submit`. The destructor waits for it.
class AioWrite {
 public:
  AioWrite(int fd, const void* data, std::size_t size) {
    iocb write{};
    write.aio_lio_opcode = IOCB_CMD_PWRITE;
    write.aio_fildes = static_cast<std::uint32_t>(fd);
    write.aio_buf = reinterpret_cast<std::uintptr_t>(data);
    write.aio_nbytes = size;
    iocb* list = &write;
    if (syscall(SYS_io_setup, 1, &context_) != 0) return;
    is_submitted_ = syscall(SYS_io_submit, context_, 1, &list) == 1;
    EXPECT_TRUE(is_submitted_) << "io_submit failed";
  }
  AioWrite(const AioWrite&) = delete;
  AioWrite& operator=(const AioWrite&) = delete;
  ~AioWrite() { syscall(SYS_io_destroy, context_); }

  [[nodiscard]] bool is_submitted() const { return is_submitted_; }

 private:
  aio_context_t context_ = 0;
  bool is_submitted_ = false;
};

}  // namespace sluice::test
