#include "formats/safetensors_checksums.hpp"

#include <algorithm>

namespace sluice::detail::safetensors {
namespace {

/// Version 1 has no checksum of the header.
constexpr char current_version = '2';
constexpr std::string_view json_closing = "\"}}";
/// safetensors' own writer pads to a multiple of 8, and so always with fewer spaces than this.
constexpr std::size_t min_padding = 8;

std::string key_text() { return fmt::format(R"("{}":")", checksums_key); }

std::string lead_text(char version, std::uint64_t header_bytes, std::size_t block_bytes) {
  return fmt::format("{}{} {:09} {:012} ", key_text(), version, header_bytes, block_bytes);
}

/// `covered` is the part of the header that precedes this text.
std::string header_checksum_text(std::string_view covered) {
  return fmt::format("{:016x} ", checksum(covered.data(), covered.size()));
}

/// Blocks are large, since every safetensors reader has to parse the digits of all checksums.
std::size_t block_bytes_for(std::uint64_t data_bytes) {
  constexpr std::size_t max_blocks = 1 << 18;
  return std::max(256 * kib, std::bit_ceil(data_bytes / max_blocks));
}

}  // namespace

bool looks_like_checksums(std::string_view text) {
  constexpr std::string_view pattern = "0 000000000 000000000000 ";
  return std::ranges::equal(text.substr(0, pattern.size()), pattern, [](char found, char kind) {
    return kind == ' ' ? found == ' ' : found >= '0' && found <= '9';
  });
}

std::uint64_t assign_tables(const Boxes& boxes, ChecksumTable next) {
  for (const auto& [stored, element_bytes] : boxes) {
    stored->checksums = next;
    const Blocks blocks(stored->box.extents, element_bytes, next.block_bytes);
    next.offset = next.range_of({0, blocks.count()}).end();
  }
  return next.offset;
}

std::optional<Checksums> find_checksums(const OpenFile& file, std::string_view header,
                                        std::uint64_t data_bytes) {
  // The JSON has been parsed, so it ends with a brace and then spaces or zeros.
  const std::string_view json =
      header.substr(0, header.substr(0, header.find('\0')).rfind('}') + 1);
  const std::size_t padding = header.size() - json.size();
  const std::size_t digits_end = json.size() - std::min(json.size(), json_closing.size());
  const std::size_t value = json.substr(0, digits_end).rfind('"') + 1;
  const std::size_t key = value - std::min(value, key_text().size());
  const bool ends_as_sluices =
      json.ends_with(json_closing) && padding >= min_padding &&
      (json.substr(key).starts_with(key_text()) || looks_like_checksums(json.substr(value)));
  // A single corruption cannot both change how the header ends and leave the file with the right
  // size.
  if (!ends_as_sluices && file.size() - length_bytes - header.size() == data_bytes)
    return std::nullopt;
  const char version = json[value];
  const std::size_t block_bytes = block_bytes_for(data_bytes);
  const std::string lead = lead_text(version, header.size(), block_bytes);
  std::size_t digits = key + lead.size();
  const auto require = [&](bool holds) {
    if (!holds) file.fail_damaged("its header does not match its checksum");
  };
  require(ends_as_sluices && json.substr(key).starts_with(lead) &&
          header.find_first_not_of(' ', json.size()) == std::string_view::npos);
  if (version != '1') {
    const std::string expected = header_checksum_text(json.substr(0, digits));
    require(json.substr(digits).starts_with(expected));
    digits += expected.size();
  }
  if (version > current_version) {
    fail(ErrorKind::unavailable, "{} has version {} of Sluice's format, and this Sluice knows {}",
         file.name(), version, current_version);
  }
  return Checksums{{length_bytes + digits, block_bytes, true}, length_bytes + digits_end};
}

FileFrame frame_with_checksums(const std::string& opening, const Boxes& boxes,
                               std::uint64_t data_bytes) {
  const std::size_t block_bytes = block_bytes_for(data_bytes);
  const std::uint64_t digits_start = length_bytes + opening.size() +
                                     lead_text(current_version, 0, block_bytes).size() +
                                     header_checksum_text("").size();
  const std::uint64_t digits_end = assign_tables(boxes, {digits_start, block_bytes, true});
  const std::uint64_t data_start =
      round_up(digits_end + json_closing.size() + min_padding, data_bytes >= mib ? 4 * kib : 64);
  const std::uint64_t length = data_start - length_bytes;
  require_at_most("the header of a safetensors file, in bytes,", length, max_header_bytes);
  for (const auto& [stored, element_bytes] : boxes) stored->offset += data_start;
  const std::string covered = opening + lead_text(current_version, length, block_bytes);
  std::string closing(json_closing);
  closing.resize(data_start - digits_end, ' ');
  const std::string length_field(reinterpret_cast<const char*>(&length), length_bytes);
  return {data_start + data_bytes,
          {{0, length_field + covered + header_checksum_text(covered)}, {digits_end, closing}}};
}

}  // namespace sluice::detail::safetensors
