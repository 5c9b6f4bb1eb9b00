#pragma once

#include <memory>
#include <string>
#include <vector>

#include "formats/open_file.hpp"

// The subset of the ZIP format that NumPy's archives use.
struct z_stream_s;

namespace sluice::detail {

struct ZipMember {
  std::string name;
  Extent stored;
  std::uint64_t size = 0;
  std::uint32_t crc = 0;
  bool is_deflated = false;
  /// Why the member cannot be read. Empty if it can.
  std::string why_unreadable{};
};

[[nodiscard]] std::vector<ZipMember> list_zip(const OpenFile& file);

/// Reads a member's bytes sequentially, in bounded memory. The file and the member must outlive the
/// reader.
class ZipReader {
 public:
  ZipReader(const OpenFile& file, const ZipMember& member);
  ZipReader(const ZipReader&) = delete;
  ZipReader& operator=(const ZipReader&) = delete;
  ~ZipReader();

  [[nodiscard]] std::uint64_t position() const { return position_; }
  /// `range` must not begin before the end of the previous read.
  void read(Extent range, std::byte* bytes);
  /// Reads to the end, and throws `wrong_bytes` unless the member matches its CRC-32.
  void finish(const Progress& progress);

 private:
  void skip_to(std::uint64_t position, const Progress& progress);
  void take(std::byte* bytes, std::size_t size);
  void inflate_into(std::byte* bytes, std::size_t size);

  const OpenFile& file_;
  const ZipMember& member_;
  std::unique_ptr<z_stream_s> stream_;
  Extent unread_ = member_.stored;
  std::string input_;
  std::uint64_t position_ = 0;
  std::uint32_t crc_ = 0;
};

/// Checks the CRC-32 of an uncompressed member, using all threads.
void verify_stored_member(const OpenFile& file, const ZipMember& member);

}  // namespace sluice::detail
