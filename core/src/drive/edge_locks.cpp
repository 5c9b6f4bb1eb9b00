#include "drive/edge_locks.hpp"

#include <array>
#include <atomic>
#include <chrono>

#include "base/backoff.hpp"
#include "base/fail.hpp"

namespace sluice::detail {
namespace {

/// There is one table per process, because two Storages may refer to the same namespace.
struct EdgeTable {
  EdgeTable() { flags.keep_from_children(); }

  [[nodiscard]] std::uint32_t* row(std::size_t lock) const {
    return reinterpret_cast<std::uint32_t*>(flags.data()) + lock * edge_parties;
  }

  Pages flags = Pages::anonymous(sizeof(std::uint32_t) * edge_parties * edge_lock_count);
  std::array<std::mutex, edge_lock_count> among_threads;
  /// The host is party 0.
  std::array<std::atomic<bool>, edge_parties> is_taken{};
};

}  // namespace

EdgeLock::EdgeLock(std::uint64_t block, const std::string& target)
    : among_threads_(process_wide<EdgeTable>().among_threads.at(block % edge_lock_count)),
      flags_(process_wide<EdgeTable>().row(block % edge_lock_count)) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(30);
  raise_flag(flags_);
  for (Backoff backoff; has_other_flag(flags_, 0); backoff.pause()) {
    if (std::chrono::steady_clock::now() < deadline) continue;
    store_release(flags_, 0);
    fail(ErrorKind::io,
         "cannot write a part of block {} of {}: a kernel has kept it locked for 30 s", block,
         target);
  }
}

EdgeLock::~EdgeLock() { store_release(flags_, 0); }

EdgeParty::EdgeParty() {
  for (; number_ < edge_parties; ++number_) {
    if (!process_wide<EdgeTable>().is_taken.at(number_).exchange(true)) return;
  }
  fail(ErrorKind::unavailable, "at most {} KernelReaders can write to drives at once",
       edge_parties - 1);
}

EdgeParty::~EdgeParty() {
  auto& table = process_wide<EdgeTable>();
  // A kernel that was killed may have left flags raised.
  for (std::size_t lock = 0; lock < edge_lock_count; ++lock)
    store_release(table.row(lock) + number_, 0);
  table.is_taken.at(number_) = false;
}

const Pages& EdgeParty::flags() { return process_wide<EdgeTable>().flags; }

}  // namespace sluice::detail
