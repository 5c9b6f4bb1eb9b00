#pragma once

#include <gtest/gtest.h>

#include <chrono>
#include <cstdint>
#include <fstream>
#include <stdexcept>
#include <string>
#include <thread>

#include "support/files.hpp"

// The guest that ci/guest builds; lib.sh describes its drives.
namespace sluice::test {

inline constexpr std::size_t page = 4096;
inline constexpr std::size_t megabyte = 1 << 20;

inline const std::string controller_a = "0000:00:04.0";
inline const std::string controller_b = "0000:00:05.0";
inline const std::string slow_controller = "0000:00:07.0";

inline std::fstream open_expected(const std::string& image, std::uint64_t offset) {
  std::fstream file;
  file.exceptions(std::ios::failbit | std::ios::badbit);
  file.open("/run/shared/expected/" + image, std::ios::in | std::ios::out | std::ios::binary);
  file.seekp(static_cast<std::streamoff>(offset));
  return file;
}

/// Returns what an image should hold. The real image is compared with the same data after
/// power-off.
inline Bytes expected(const std::string& image, std::uint64_t offset, std::size_t size) {
  Bytes bytes(size, '\0');
  open_expected(image, offset).read(bytes.data(), static_cast<std::streamsize>(size));
  return bytes;
}

inline void record(const std::string& image, std::uint64_t offset, const Bytes& bytes) {
  open_expected(image, offset).write(bytes.data(), static_cast<std::streamsize>(bytes.size()));
}

inline std::string_view bytes_at(const std::byte* memory, std::size_t size) {
  return {reinterpret_cast<const char*>(memory), size};
}

/// The number after `name`, in a file of /proc.
inline std::size_t number_in(const std::string& file, const std::string& name) {
  std::ifstream words(file);
  std::size_t number = 0;
  for (std::string word; words >> word;) {
    if (word == name && words >> number) return number;
  }
  throw std::runtime_error(file + " has no " + name);
}

inline std::size_t bytes_charged() { return number_in("/proc/self/status", "VmPin:") * 1024; }

/// Counts the pages that all processes together have pinned.
inline std::size_t pages_pinned() {
  std::ofstream("/proc/sys/vm/stat_refresh") << 1;
  return number_in("/proc/vmstat", "nr_foll_pin_acquired") -
         number_in("/proc/vmstat", "nr_foll_pin_released");
}

/// `action` is bind or unbind.
inline bool tell_driver(const std::string& action, const std::string& controller) {
  return (std::ofstream("/sys/bus/pci/drivers/sluice/" + action) << controller << std::flush)
      .good();
}

template <class Condition>
[[nodiscard]] bool eventually(Condition condition) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(20);
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  return true;
}

}  // namespace sluice::test
