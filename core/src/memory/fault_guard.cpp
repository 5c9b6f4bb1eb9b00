#include "memory/fault_guard.hpp"

#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include <cerrno>
#include <csignal>
#include <limits>
#include <string_view>

namespace sluice::detail {
namespace {

using GuardEntry = FaultGuard::Entry;

constexpr std::uintptr_t no_fault = std::numeric_limits<std::uintptr_t>::max();

// The signal handler cannot take a lock, so entries are reused and never freed. All changes to the
// lists are made under `lock_against_fork`.
constinit std::atomic<GuardEntry*> guard_entries = nullptr;
constinit GuardEntry* free_guard_entries = nullptr;
constinit bool has_installed_handler = false;
struct sigaction programs_action;

GuardEntry* entry_containing(std::uintptr_t address) {
  for (GuardEntry* entry = guard_entries; entry != nullptr; entry = entry->next) {
    const std::uintptr_t start = entry->start;
    // Reading `start` again confirms that `start` and `end` belong to the same mapping.
    if (start != 0 && start <= address && address < entry->end && entry->start == start)
      return entry;
  }
  return nullptr;
}

bool map_zeros_from(std::uintptr_t address, GuardEntry& entry) {
  const std::uintptr_t page = round_down(address, page_size());
  // Record the fault first, so that any thread that sees the zeros also sees the record.
  std::uintptr_t before = entry.faulted_from;
  while (page < before && !entry.faulted_from.compare_exchange_weak(before, page)) {
  }
  if (entry.announces && before == no_fault) {
    constexpr std::string_view words =
        "sluice: a file has lost bytes under a mapped_view, which now shows zeros for them\n";
    [[maybe_unused]] const ssize_t written = ::write(STDERR_FILENO, words.data(), words.size());
  }
  // Use the raw system call, since a library's wrapper of mmap may not be async-signal-safe.
  return syscall(SYS_mmap, page, entry.end - page, PROT_READ,
                 MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0) != -1;
}

void pass_to_the_program(int signal, siginfo_t* cause, void* context) {
  const struct sigaction action = programs_action;
  const bool is_fault = cause->si_code > 0;
  if (action.sa_handler == SIG_IGN && !is_fault) return;
  if (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN) {
    std::signal(signal, SIG_DFL);
    std::raise(signal);
    return;
  }
  if ((static_cast<unsigned>(action.sa_flags) & SA_RESETHAND) != 0)
    programs_action.sa_handler = SIG_DFL;
  (action.sa_flags & SA_SIGINFO) != 0 ? action.sa_sigaction(signal, cause, context)
                                      : action.sa_handler(signal);
}

void handle_bus_error(int signal, siginfo_t* cause, void* context) {
  const int code = errno;
  const std::uintptr_t address = address_of(cause->si_addr);
  GuardEntry* entry = cause->si_code == BUS_ADRERR ? entry_containing(address) : nullptr;
  const bool is_handled = entry != nullptr && map_zeros_from(address, *entry);
  errno = code;
  if (!is_handled) pass_to_the_program(signal, cause, context);
}

/// If another handler has replaced Sluice's, it is left in place. That handler may forward signals
/// to Sluice's, and after a reinstallation the two would call each other forever.
void install_handler() {
  struct sigaction action {};
  sigaction(SIGBUS, nullptr, &action);
  if (has_installed_handler && action.sa_handler != SIG_DFL) return;
  has_installed_handler = true;
  programs_action = action;
  action.sa_sigaction = handle_bus_error;
  action.sa_flags = (action.sa_flags & SA_NODEFER) | SA_SIGINFO | SA_ONSTACK | SA_RESTART;
  sigaction(SIGBUS, &action, nullptr);
}

GuardEntry& acquire_guard_entry() {
  const auto lock = lock_against_fork();
  install_handler();
  if (free_guard_entries != nullptr)
    return *std::exchange(free_guard_entries, free_guard_entries->next_free);
  guard_entries = new GuardEntry{.next = guard_entries};
  return *guard_entries;
}

}  // namespace

FaultGuard::FaultGuard(const Pages& pages) : entry_(acquire_guard_entry()) {
  entry_.faulted_from = no_fault;
  entry_.announces = false;
  entry_.end = address_of(pages.first_page()) + pages.page_bytes();
  entry_.start = address_of(pages.first_page());
}

FaultGuard::~FaultGuard() {
  entry_.start = 0;
  const auto lock = lock_against_fork();
  entry_.next_free = std::exchange(free_guard_entries, &entry_);
}

bool FaultGuard::is_installed() {
  struct sigaction action {};
  sigset_t blocked;
  return sigaction(SIGBUS, nullptr, &action) == 0 && action.sa_sigaction == handle_bus_error &&
         pthread_sigmask(SIG_BLOCK, nullptr, &blocked) == 0 && sigismember(&blocked, SIGBUS) == 0;
}

bool FaultGuard::install() {
  if (is_installed()) return true;
  const auto lock = lock_against_fork();
  install_handler();
  return is_installed();
}

int copy_without_signals(void* to, const void* from, std::size_t size) {
  const iovec destination{to, size};
  const iovec source{const_cast<void*>(from), size};
  const ssize_t copied = process_vm_readv(getpid(), &destination, 1, &source, 1, 0);
  if (copied < 0) return errno;
  return static_cast<std::size_t>(copied) == size ? 0 : EFAULT;
}

bool equals_without_signals(const std::uint32_t* word, std::uint32_t value) {
  // Linux compares the word first. The call then wakes no waiter and requeues no waiter.
  return syscall(SYS_futex, word, FUTEX_CMP_REQUEUE_PRIVATE, 0, 0L, word, value) == 0;
}

}  // namespace sluice::detail
