#include "harness/inspector.hpp"

#include <algorithm>
#include <cstring>
#include <mutex>
#include <span>

#include "base/fail.hpp"
#include "base/workers.hpp"
#include "harness/scramble.hpp"
#include "memory/copy_stream.hpp"
#include "storage/cached_bytes.hpp"
#include "storage/storage_state.hpp"

namespace sluice::bench {
namespace {

using detail::CopyStream;
using detail::Device;
using detail::is_host_memory;

constexpr std::size_t piece_size = detail::mib;

Space bounce_space(Space space) {
  return is_host_memory(space) ? Space::host
                               : detail::space_with(backend_of(space), detail::MemoryKind::pinned);
}

/// Whether the wrong bytes look like poison: they start with a run of one value, or with the
/// complement of the expected bytes.
bool looks_untouched(std::span<const std::byte> found, const std::byte* wanted) {
  constexpr std::size_t telling = 32;
  if (found.size() < telling) return false;
  const auto run = found.first(telling);
  return std::count(run.begin(), run.end(), run[0]) == telling ||
         std::equal(run.begin(), run.end(), wanted,
                    [](std::byte is, std::byte due) { return is == ~due; });
}

}  // namespace

Content random_content(std::uint64_t seed) {
  return [base = scramble(seed + 1)](Extent piece, std::byte* out) {
    constexpr std::size_t word = sizeof(std::uint64_t);
    for (std::uint64_t at = piece.offset; at < piece.end();) {
      const std::uint64_t value = scramble(base + at / word * 0x9e3779b97f4a7c15);
      const std::size_t taken = std::min(word - at % word, piece.end() - at);
      if (taken == word) {
        std::memcpy(out, &value, word);
      } else {
        std::memcpy(out, reinterpret_cast<const std::byte*>(&value) + at % word, taken);
      }
      out += taken;
      at += taken;
    }
  };
}

Content stored_content(const Storage& storage, std::uint64_t offset) {
  return [storage, offset](Extent piece, std::byte* out) {
    // Read the emulated controller's image file directly, so that the reference bytes do not depend
    // on the controller.
    move_bypassing_emulation(storage.state()->volume,
                             {Direction::read, out, piece.size, offset + piece.offset});
  };
}

Content complement_of(Content content) {
  return [original = std::move(content)](Extent piece, std::byte* out) {
    original(piece, out);
    std::transform(out, out + piece.size, out, [](std::byte value) { return ~value; });
  };
}

Content complement_in_rows(Content content, std::uint64_t pitch, Extent part,
                           std::function<bool(std::uint64_t)> is_chosen) {
  return [original = std::move(content), pitch, part, chooses = std::move(is_chosen)](
             Extent piece, std::byte* out) {
    original(piece, out);
    for (std::uint64_t row = piece.offset / pitch; row * pitch < piece.end(); ++row) {
      if (!chooses(row)) continue;
      const std::uint64_t end = std::min(row * pitch + part.end(), piece.end());
      for (std::uint64_t at = std::max(row * pitch + part.offset, piece.offset); at < end; ++at)
        out[at - piece.offset] = ~out[at - piece.offset];
    }
  };
}

Inspector::Inspector(Space space)
    : threads_(detail::default_threads(detail::any_node)),
      bounce_(bounce_space(space), threads_ * piece_size),
      spare_(Space::host, threads_ * piece_size) {}

void Inspector::visit_pieces(ConstSpan memory, const Visit& visit) {
  detail::Pieces pieces(memory.size(), piece_size);
  detail::run_threads(pieces, {threads_, detail::any_node}, [&](unsigned thread) {
    while (const auto piece = pieces.claim()) {
      visit(*piece, bounce_.data() + thread * piece_size, spare_.data() + thread * piece_size);
    }
  });
}

void Inspector::fill(Span memory, const Content& content) {
  visit_pieces(memory, [&](Extent piece, std::byte* bounce, std::byte* /*spare*/) {
    std::byte* place = static_cast<std::byte*>(memory.data()) + piece.offset;
    if (is_host_memory(memory.space())) return content(piece, place);
    content(piece, bounce);
    copy_and_wait(Device::owning(memory), place, bounce, piece.size);
  });
}

void Inspector::poison(Span memory, std::byte first_expected) {
  const std::byte value = ~first_expected;
  if (is_host_memory(memory.space())) {
    return fill(memory, [&](Extent piece, std::byte* out) { std::fill_n(out, piece.size, value); });
  }
  CopyStream stream(Device::owning(memory));
  stream.fill(memory.data(), value, memory.size());
  stream.finish();
}

void Inspector::examine(ConstSpan memory,
                        const std::function<void(Extent, const std::byte*, std::byte*)>& look) {
  visit_pieces(memory, [&](Extent piece, std::byte* bounce, std::byte* spare) {
    const std::byte* found = static_cast<const std::byte*>(memory.data()) + piece.offset;
    if (is_host_memory(memory.space())) return look(piece, found, spare);
    copy_and_wait(Device::owning(memory), bounce, found, piece.size);
    look(piece, bounce, spare);
  });
}

void Inspector::expect(ConstSpan memory, const Content& expected, std::uint64_t base) {
  expect(memory, expected, [base](std::uint64_t at) { return base + at; });
}

void Inspector::expect(ConstSpan memory, const Content& expected,
                       const std::function<std::uint64_t(std::uint64_t)>& offset_of) {
  struct Difference {
    std::uint64_t offset;
    std::byte found;
    std::byte wanted;
    bool untouched;
  };
  std::mutex mutex;
  std::optional<Difference> first;
  examine(memory, [&](Extent piece, const std::byte* found, std::byte* wanted) {
    expected(piece, wanted);
    if (std::memcmp(found, wanted, piece.size) == 0) return;
    const auto wrong = std::mismatch(found, found + piece.size, wanted);
    const std::uint64_t offset = piece.offset + static_cast<std::size_t>(wrong.first - found);
    const std::lock_guard lock(mutex);
    if (!first || offset < first->offset)
      first = Difference{offset, *wrong.first, *wrong.second,
                         looks_untouched({wrong.first, found + piece.size}, wrong.second)};
  });
  if (!first) return;
  detail::fail(
      ErrorKind::wrong_bytes, "the first wrong byte is at offset {}: {:#04x}, not {:#04x}{}",
      offset_of(first->offset), std::to_integer<int>(first->found),
      std::to_integer<int>(first->wanted),
      first->untouched ? "; from there the memory holds its poison or reads all 0xFF, so the bytes "
                         "never arrived (for DMA, suspect the IOMMU or ACS, and see dmesg)"
                       : "");
}

void migrate(ConstSpan managed, bool to_device) {
  const Device device = Device::owning(managed);
  CopyStream stream(device);
  stream.prefetch(managed.data(), managed.size(),
                  to_device ? std::optional(device.index) : std::nullopt);
  stream.finish();
}

}  // namespace sluice::bench
