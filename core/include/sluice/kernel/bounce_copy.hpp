#pragma once

// A team's copy between the bounce buffer of a round, which is in host memory, and the team's
// tiles.

#include <cstring>

#include <sluice/kernel/ring_set.hpp>

namespace sluice::detail {

/// The widest unit that a GPU thread can load or store in one access.
struct alignas(16) Chunk {
  std::uint64_t low;
  std::uint64_t high;
};

struct BouncedRound {
  const TeamCommand* commands;
  std::byte* bounce;
  Claim claim;
};

/// Maps the chunks of a round's bounce buffer to addresses in the tiles. Call `find` with
/// increasing offsets.
class ChunkFinder {
 public:
  /// The chunk's bytes in [`first`, `end`) belong at `memory`.
  struct Place {
    std::byte* memory;
    std::int32_t first;
    std::int32_t end;

    SLUICE_FUNCTION bool is_whole() const { return first == 0 && end == sizeof(Chunk); }
    SLUICE_FUNCTION bool is_aligned() const {
      return is_whole() && reinterpret_cast<std::uintptr_t>(memory) % sizeof(Chunk) == 0;
    }
  };

  SLUICE_FUNCTION ChunkFinder(const RingSet& set, const TeamCommand* commands, std::uint32_t count)
      : set_(set), commands_(commands), count_(count), command_(commands[0]) {}

  SLUICE_FUNCTION Place find(std::uint32_t at) {
    if (at >= command_.bounce_end) {
      ++index_;
      for (std::uint32_t last = count_ - 1; index_ < last;) {
        const std::uint32_t middle = (index_ + last) / 2;
        if (at < commands_[middle].bounce_end) {
          last = middle;
        } else {
          index_ = middle + 1;
        }
      }
      command_ = commands_[index_];
    }
    constexpr std::int32_t whole = sizeof(Chunk);
    const auto within =
        static_cast<std::int32_t>(at - command_.bounce_start - set_.lead(command_.offset));
    const std::int32_t first = within < 0 ? -within : 0;
    const std::int32_t left = static_cast<std::int32_t>(command_.size) - within;
    return {command_.memory + (within + first), first, left < whole ? left : whole};
  }

 private:
  const RingSet& set_;
  const TeamCommand* commands_;
  std::uint32_t count_;
  std::uint32_t index_ = 0;
  TeamCommand command_;
};

/// Copies from the bounce buffer to the tiles. Neighbouring threads take neighbouring chunks, so
/// that the accesses over PCIe are coalesced.
template <class Team>
SLUICE_FUNCTION void copy_chunks_out(const Team& team, const RingSet& set,
                                     const BouncedRound& round) {
  // A load over PCIe takes about a microsecond, so each thread keeps several in flight.
  constexpr std::uint32_t unroll = 4;
  const std::uint32_t stride = team.size() * sizeof(Chunk);
  const std::uint32_t total = round.claim.bounce_bytes();
  ChunkFinder finder(set, round.commands, round.claim.commands());
  for (std::uint32_t at = team.rank() * sizeof(Chunk); at < total; at += unroll * stride) {
    Chunk chunks[unroll];  // NOLINT(modernize-avoid-c-arrays): std::array is host-only
    for (std::uint32_t i = 0; i < unroll; ++i) {
      if (at + i * stride < total)
        chunks[i] = *reinterpret_cast<const Chunk*>(round.bounce + at + i * stride);
    }
    for (std::uint32_t i = 0; i < unroll; ++i) {
      if (at + i * stride >= total) continue;
      const ChunkFinder::Place place = finder.find(at + i * stride);
      if (place.is_aligned()) {
        *reinterpret_cast<Chunk*>(place.memory) = chunks[i];
        continue;
      }
      for (std::int32_t byte = place.first; byte < place.end; ++byte) {
        place.memory[byte - place.first] =
            static_cast<std::byte>((byte < 8 ? chunks[i].low : chunks[i].high) >> byte % 8 * 8);
      }
    }
  }
}

template <class Team>
SLUICE_FUNCTION void copy_chunks_in(const Team& team, const RingSet& set,
                                    const BouncedRound& round) {
  ChunkFinder finder(set, round.commands, round.claim.commands());
  for (std::uint32_t at = team.rank() * sizeof(Chunk); at < round.claim.bounce_bytes();
       at += team.size() * sizeof(Chunk)) {
    const ChunkFinder::Place place = finder.find(at);
    auto& chunk = *reinterpret_cast<Chunk*>(round.bounce + at);
    if (place.is_aligned()) {
      chunk = *reinterpret_cast<const Chunk*>(place.memory);
    } else if (place.is_whole()) {
      Chunk gathered{};
      for (int byte = 0; byte < 8; ++byte) {
        gathered.low |= static_cast<std::uint64_t>(place.memory[byte]) << byte * 8;
        gathered.high |= static_cast<std::uint64_t>(place.memory[byte + 8]) << byte * 8;
      }
      chunk = gathered;
    } else {
      for (std::int32_t byte = place.first; byte < place.end; ++byte)
        round.bounce[at + byte] = place.memory[byte - place.first];
    }
  }
}

/// Copies out of the bounce buffer after a read, or into it before a write. The caller must put a
/// barrier before and after the call.
template <class Team>
SLUICE_FUNCTION void copy_bounced(const Team& team, const RingSet& set, const BouncedRound& round,
                                  bool out) {
  if (round.claim.bounce_bytes() == 0) return;
#if SLUICE_ON_DEVICE
  out ? copy_chunks_out(team, set, round) : copy_chunks_in(team, set, round);
#else
  for (std::uint32_t index = team.rank(); index < round.claim.commands(); index += team.size()) {
    const TeamCommand& command = round.commands[index];
    if (command.bounce_start == command.bounce_end) continue;
    std::byte* bounced = round.bounce + command.bounce_start + set.lead(command.offset);
    std::memcpy(out ? command.memory : bounced, out ? bounced : command.memory, command.size);
  }
#endif
}

}  // namespace sluice::detail
