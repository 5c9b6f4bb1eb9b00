#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <thread>

#include "support/files.hpp"

namespace sluice::test {

/// During this object's lifetime, a thread keeps truncating a file and writing the same bytes back.
class TruncatedFile {
 public:
  /// The file contains no zero byte, so any zero in a read's result is wrong.
  TruncatedFile(const Scratch& scratch, std::size_t size, std::chrono::microseconds rest)
      : bytes(without_zeros(random_bytes(size))),
        name(scratch.file(bytes, "restless")),
        changer_([this, rest, fd = open(name.c_str(), O_WRONLY)](const std::stop_token& stop) {
          for (std::size_t turn = 0; !stop.stop_requested(); ++turn) {
            // Truncates sometimes inside the last page, and sometimes far before it.
            const std::size_t lost = turn % 4 != 0 ? 4000 : bytes.size() / 2 + 100;
            const auto cut = static_cast<off_t>(bytes.size() - lost);
            // Uses write, since the tests make pwrite fail.
            EXPECT_TRUE(ftruncate(fd, cut) == 0 && lseek(fd, cut, SEEK_SET) == cut &&
                        ::write(fd, &bytes[bytes.size() - lost], lost) ==
                            static_cast<ssize_t>(lost));
            std::this_thread::sleep_for(rest);
          }
          close(fd);
        }) {}

  const Bytes bytes;
  const std::string name;

 private:
  static Bytes without_zeros(Bytes some) {
    for (char& byte : some) byte |= 1;
    return some;
  }

  std::jthread changer_;
};

}  // namespace sluice::test
