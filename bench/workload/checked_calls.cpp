#include "workload/checked_calls.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/fail.hpp"

namespace sluice::bench {
namespace {

Extent common_part(Extent one, Extent other) {
  const std::uint64_t start = std::max(one.offset, other.offset);
  return {start, std::max(std::min(one.end(), other.end()), start) - start};
}

std::vector<std::byte> bytes_of(const Content& content, Extent range) {
  std::vector<std::byte> bytes(range.size);
  content(range, bytes.data());
  return bytes;
}

void require_stored(const Content& stored, Extent range, const std::vector<std::byte>& expected,
                    const char* otherwise) {
  const std::vector<std::byte> found = bytes_of(stored, range);
  if (found == expected) return;
  detail::fail(ErrorKind::wrong_bytes, "the byte at offset {} {}",
               range.offset + (std::ranges::mismatch(found, expected).in1 - found.begin()),
               otherwise);
}

}  // namespace

CheckedCalls::CheckedCalls(const Workload& workload, std::span<const Call> calls) {
  for (const Call& call : calls) {
    for (const Extent range : workload.ranges_of(call)) {
      // Align the memory as a program that uses direct I/O would.
      const std::uint64_t start =
          detail::round_up(memory_bytes_, std::min(std::bit_ceil(range.size), buffer_alignment));
      places_.push_back({{start, range.size}, range.offset, call.kind == Call::Kind::write});
      if (places_.back().is_written) written_.push_back(range);
      memory_bytes_ = start + range.size;
      moved_bytes_ += range.size;
    }
    first_segments_.push_back(places_.size());
  }
  written_ = merged(std::move(written_));
}

template <class Visit>
void CheckedCalls::for_each_place_in(Extent piece, const Visit& visit) const {
  auto place = std::ranges::upper_bound(places_, piece.offset, {},
                                        [](const Place& one) { return one.in_memory.end(); });
  for (; place != places_.end() && place->in_memory.offset < piece.end(); ++place) {
    const Extent part = common_part(place->in_memory, piece);
    visit(*place, Extent{place->offset + (part.offset - place->in_memory.offset), part.size},
          part.offset - piece.offset);
  }
}

void CheckedCalls::prepare(Span memory, const Storage& storage, Inspector& inspector,
                           std::uint64_t seed) {
  memory_ = memory;
  for (const Place& place : places_) {
    auto* start = static_cast<std::byte*>(memory.data()) + place.in_memory.offset;
    segments_.push_back({{start, place.in_memory.size, memory.space()}, place.offset});
  }
  fresh_ = random_content(seed);
  // The poison is not derived from the stored bytes, because reading them would load them into the
  // CPU's caches.
  const Content poison = random_content(~seed);
  inspector.fill(memory, [&](Extent piece, std::byte* out) {
    for_each_place_in(piece, [&](const Place& place, Extent range, std::uint64_t within) {
      (place.is_written ? fresh_ : poison)(range, out + within);
    });
  });
  note_earlier_bytes(storage);
}

void CheckedCalls::note_earlier_bytes(const Storage& storage) {
  const Content stored = stored_content(storage, 0);
  const auto note = [&](std::vector<Earlier>& notes, Extent range) {
    if (range.size > 0) notes.push_back({range, bytes_of(stored, range)});
  };
  std::vector<Extent> read;
  for (const Place& place : places_) {
    if (!place.is_written) read.push_back({place.offset, place.in_memory.size});
  }
  for (const Extent range : merged(std::move(read))) {
    auto written = std::ranges::upper_bound(written_, range.offset, {}, &Extent::end);
    for (; written != written_.end() && written->offset < range.end(); ++written)
      note(contested_, common_part(range, *written));
  }
  const std::uint64_t size = storage.size();
  for (std::size_t index = 0; index < written_.size(); ++index) {
    const Extent range = written_[index];
    const std::uint64_t before = std::max(detail::round_down(range.offset, detail::page_size()),
                                          index > 0 ? written_[index - 1].end() : 0);
    const std::uint64_t after =
        std::min(detail::round_up(range.end(), detail::page_size()),
                 index + 1 < written_.size() ? written_[index + 1].offset : size);
    note(margins_, {before, range.offset - before});
    note(margins_, {range.end(), after - range.end()});
  }
}

bool CheckedCalls::held_earlier(std::uint64_t offset, std::byte value) const {
  const auto found = std::ranges::upper_bound(contested_, offset, {},
                                              [](const Earlier& one) { return one.range.end(); });
  return found != contested_.end() && found->range.offset <= offset &&
         found->bytes[offset - found->range.offset] == value;
}

void CheckedCalls::check(const Storage& storage, Inspector& inspector) const {
  check_writes(storage);
  check_reads(storage, inspector);
}

void CheckedCalls::check_writes(const Storage& storage) const {
  const Content stored = stored_content(storage, 0);
  for (const Extent range : written_) {
    for (std::uint64_t at = range.offset; at < range.end(); at += detail::mib) {
      const Extent piece = common_part(range, {at, detail::mib});
      require_stored(stored, piece, bytes_of(fresh_, piece), "is not what was written there");
    }
  }
  for (const Earlier& margin : margins_)
    require_stored(stored, margin.range, margin.bytes, "was changed by a write beside it");
}

void CheckedCalls::check_reads(const Storage& storage, Inspector& inspector) const {
  const Content stored = stored_content(storage, 0);
  inspector.examine(memory_, [&](Extent piece, const std::byte* found, std::byte* held) {
    for_each_place_in(piece, [&](const Place& place, Extent range, std::uint64_t within) {
      if (place.is_written) return;
      stored(range, held);
      if (std::memcmp(found + within, held, range.size) == 0) return;
      for (std::uint64_t at = 0; at < range.size; ++at) {
        if (found[within + at] == held[at] || held_earlier(range.offset + at, found[within + at]))
          continue;
        detail::fail(ErrorKind::wrong_bytes,
                     "a read gave a byte for offset {} that was never there", range.offset + at);
      }
    });
  });
}

}  // namespace sluice::bench
